"""What `monitor` remembers between runs."""

from typing import Annotated, Literal

from msgspec import Meta

from cpcli.formats.codec import Record, require
from cpcli.formats.thresholds import Count, OpenShare

BETS = 7


class Test(Record, frozen=True, kw_only=True):
    """The evidence so far that one rate has risen. The lists have an item for each bet."""

    n: Count
    events: Count
    log_wealth: list[float]
    """The logarithm of the stakes placed so far, with what they have won or lost."""
    run: list[float]
    """The log-likelihood ratio of the best recent stretch."""
    run_start: list[Count]
    """The row of the stream at which that stretch begins, from 0."""

    def __post_init__(self) -> None:
        lengths = {len(self.log_wealth), len(self.run), len(self.run_start)}
        require(lengths == {BETS}, f"a test needs {BETS} bets")


class Alarm(Record, frozen=True, kw_only=True):
    kind: Literal["violation", "shift"]
    name: str
    row: Count
    """The row of the stream that raised it, from 1."""
    change_row: Count
    """About where the change began."""


class SeenBatch(Record, frozen=True):
    hash: str
    rows: Count


class Adaptation(Record, frozen=True, kw_only=True):
    updates: Count
    batches: list[SeenBatch]
    """Those that moved the levels. A reset keeps them, so that none does so twice."""
    levels: list[OpenShare]
    """For each threshold, the α that it is taken at."""
    thresholds: list[float | None]
    largest_batch: list[Count]
    n: list[Count]
    violations: list[Count]


class MonitorState(Record, frozen=True, kw_only=True, tag="monitor-state", tag_field="kind"):
    """Rows are numbered through all batches since the last reset."""

    format_version: Literal[1]
    tool_version: str
    origin: str
    """The digest of the calibrated thresholds."""
    false_alarms: OpenShare
    unit: str | None
    rows: Count
    batches: list[SeenBatch]
    violation_rate: float | None
    """Over all labelled rows, under the thresholds in force at the time; the worst of the rates."""
    alarm: Alarm | None
    tests: dict[str, Test]
    totals: dict[str, tuple[Count, Count]]
    """For each promised rate, its violations and rows, whatever their units."""
    adaptation: Adaptation | None
    units_seen: dict[str, Annotated[bytes, Meta(description="Hashes of 8 bytes, in base64")]]

    def __post_init__(self) -> None:
        require(all(len(seen) % 8 == 0 for seen in self.units_seen.values()), "units are cut short")
