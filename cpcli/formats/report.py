"""The result of `evaluate`, which every view shows. A rate of 0 out of 0 is null."""

from typing import Literal, NamedTuple, TypeAlias

from msgspec import field

from cpcli.choices import GateName
from cpcli.formats.codec import Record
from cpcli.messages import one_decimal

Interval: TypeAlias = tuple[float, float]


class Check(Record, frozen=True, omit_defaults=False):
    """One gated rate or mean."""

    name: str
    value: float | None
    limit: float
    passed: bool
    message: str
    count: int | float | None = None
    """The sum of the rows' losses, which is whole where each is 0 or 1."""
    n: int | None = None
    interval: Interval | None = None
    upper_bound: float | None = None
    p_value: float | None = None
    range: Interval | None = None
    """Where the value lies, if the table does not show it."""


class Gate(Record, frozen=True):
    name: GateName | None
    passed: bool | None
    """Null when nothing was gated."""
    message: str
    verdicts: dict[GateName, bool | None]
    """What each gate would say of the rates. Null where the table cannot decide."""
    checks: list[Check]


class Finding(Record, frozen=True, omit_defaults=False):
    """Something that needs attention, and what addresses it."""

    problem: str
    remedy: str
    flags: list[str] | None = None
    """Where the remedy is another calibration: all of its flags."""
    command: str | None = None
    """That calibration as a command line, with which `remedy` ends."""

    @property
    def advice(self) -> str:
        """The remedy's words, without its command."""
        return self.remedy.removesuffix(self.command or "").rstrip()


class Price(NamedTuple):
    """What caution costs, in the terms that a user of the kind cares about most."""

    name: str
    value: float | None
    is_share: bool = False


class Spread(Record, frozen=True):
    """The mean, and the 5th and 95th percentiles, over resampled calibration sets."""

    mean: float
    low: float
    high: float


class Coverage(Record, frozen=True, kw_only=True):
    """Coverage in one slice of the rows, such as a class or a group."""

    name: str
    column: str | None
    n: int
    covered: int
    coverage: float | None
    interval: Interval | None
    short: bool
    """Significantly below the target, allowing for the number of slices looked at."""
    target: float | None = None
    """The target, if not 1 − α: the class's own, or the mean over the rows' classes."""


class GroupRate(Record, frozen=True):
    """A gated rate within one group."""

    column: str
    name: str
    tier: str | None
    n: int
    count: int | float
    violation_rate: float | None
    interval: Interval | None
    over: bool
    """Significantly above α, allowing for the number of groups looked at."""
    range: Interval | None = None
    """Where the rate lies, if the table does not show it."""
    limit: float | None = None
    """If it is not α."""


class FoundSlice(Record, frozen=True, kw_only=True):
    """Rows on which the promise fails. The figures are of rows that the search did not see."""

    where: str
    """A condition for `--where`."""
    n: int
    violation_rate: float
    interval: Interval
    limit: float
    rate: str | None
    """Which rate, where each tier or label has its own."""
    cuts: dict[str, list[float]]
    """The condition's columns, each with the numbers at which it is cut."""


class Count(Record, frozen=True):
    """A cell of a confusion table, and the interval of its mean in tables of this size."""

    n: int
    interval: Interval


class Confusion(Record, frozen=True):
    true_positives: Count
    false_negatives: Count
    false_positives: Count
    true_negatives: Count


class OperatingPoint(Record, frozen=True, kw_only=True):
    """One class or label as a yes-or-no test, on all rows or in a group, with 95% intervals."""

    class_: str = field(name="class")
    column: str | None
    group: str | None
    cutoff: float | None
    """The least probability that is flagged. Null where these rows have several."""
    target: float | None
    """The sensitivity that is gated on, where `--sensitivity` asked for one."""
    n: int
    sensitivity: float | None
    """The mean over units, where calibration had units. All else is of rows."""
    specificity: float | None
    ppv: float | None
    npv: float | None
    flagged_share: float
    sensitivity_interval: Interval | None
    specificity_interval: Interval | None
    ppv_interval: Interval | None
    npv_interval: Interval | None
    flagged_share_interval: Interval
    confusion: Confusion
    roc: list[tuple[float, float]] = field(default_factory=list)
    """Pairs of 1 − specificity and sensitivity: for all rows, and for a few calibrated groups."""


class Input(Record, frozen=True):
    name: str
    sha256: str | None
    """The hash of the file's bytes. Null where they could not be read again."""


class Rule(Record, frozen=True):
    """A threshold in words, and the calibration rows or units behind it."""

    name: str
    rule: str
    n: int


class Provenance(Record, frozen=True, kw_only=True):
    """What a report needs to stand as a record. It holds no time, so that it can be made again."""

    title: str | None
    meta: dict[str, str]
    tool: str
    calibration: str
    command: str
    inputs: list[Input]
    thresholds: list[Rule]
    assumptions: list[str]


class Report(Record, frozen=True, kw_only=True, tag_field="kind"):
    """What every kind reports. Its own type has the tag `<kind>-report`."""

    format_version: Literal[1]
    tool_version: str
    headline: str
    """What is gained and what is risked, in plain sentences."""
    n: int
    alpha: float
    """The limit that is gated on."""
    calibrated_alpha: float
    guarantee: str
    violation_rate: float | None
    unit: str | None
    gate: Gate
    findings: list[Finding]
    units: int | None = None
    unit_violation_rate: float | None = None
    """With units: the mean of their own rates. This or the next is `violation_rate`."""
    pooled_violation_rate: float | None = None
    """With units: the rate over all rows."""
    mean_over: Literal["rows", "units"] = "rows"
    """What the promised rates are means over. Counts are of rows, except under `whole_unit`."""
    whole_unit: bool = False
    """Rates, and the counts beside them, are of units: one is lost if any of its rows is. A unit
    counts once in each class or group that has a promise of its own."""
    whole_unit_in_groups: bool = False
    """With `whole_unit`: there are several such classes or groups."""
    basis: Literal["measured", "assumed", "bounded"] = "measured"
    """Of `violation_rate`. A bounded one is null, and lies within `violation_range`."""
    violation_range: Interval | None = None
    mean_limit: float | None = None
    """Where groups have levels of their own: the mean of those over these rows."""
    leaked_share: float | None = None
    """About what share of the rows were calibration rows too, where any were found."""
    void: str | None = None
    """Why the guarantee is known not to hold."""
    slices: list[FoundSlice] | None = None
    """With `--slices`, worst first."""
    searched_columns: list[str] | None = None
    record: Provenance | None = None
    """With `--title` or `--meta`."""

    @property
    def limit(self) -> float:
        """What `violation_rate` is held against."""
        return self.alpha if self.mean_limit is None else float(f"{self.mean_limit:.3g}")

    def in_own_units(self, rate: float, apart_from: float | None = None) -> str:
        """A gated rate, as the user thinks of it."""
        return one_decimal(rate, apart_from)

    @property
    def price(self) -> Price | None:
        return None

    @property
    def is_over_units(self) -> bool:
        """Whether a rate is a mean of units' rates, and so not the share of the count beside it."""
        return self.mean_over == "units" and not self.whole_unit
