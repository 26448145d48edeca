"""The history in words and tables."""

from __future__ import annotations

from cpcli.formats.history import History, Point
from cpcli.formats.state import TestKind
from cpcli.messages import counted, printable
from cpcli.monitor import summary
from cpcli.monitor.cautions import CHOSEN_LABELS
from cpcli.reports.document import (
    NOT_KNOWN,
    Document,
    Grid,
    amount,
    how_units_count,
    rate,
    shown,
    span,
)

TESTS: dict[TestKind, str] = {"violation": "with labels", "shift": "of outputs"}


def describe(history: History, memory: str) -> Document:
    stream = f"{counted(history.n, 'row')} in {counted(history.batches, 'batch', 'batches')}"
    figures = [("Stream", stream)]
    figures += [
        (
            f"The {promised.name}",
            f"{rate(promised.violation_rate)} in {counted(promised.n, 'labelled row')}; "
            f"the limit is {rate(promised.limit)}",
        )
        for promised in history.rates
        if promised.n
    ]
    if history.whole_unit:
        figures.append(("Units", how_units_count(history.unit)))
    elif history.unit_violation_rate is not None:
        both = f"{rate(history.unit_violation_rate)} over units of {history.unit}"
        figures.append(("Units", f"{both}; {rate(history.pooled_violation_rate)} pooled over rows"))
    if history.updates:
        figures.append(("Adaptation", f"The thresholds are at update {history.updates}."))
    if any(promised.n for promised in history.rates):
        figures.append(("Labels", CHOSEN_LABELS))
    figures.append(("Memory", memory))
    independent = f"units of {history.unit}" if history.unit else "rows"
    return Document(
        history,
        "Monitor history",
        printable(history.headline),
        "",
        history.gate,
        printable(history.guarantee),
        shown(history.findings),
        [(printable(label), printable(value)) for label, value in figures],
        [grid for grid in (_alarms(history), _periods(history), _adapted(history)) if grid.rows],
        "cpcli.monitor.charts:charts",
        ""
        if len(history.periods) > 1
        else "To see how one file changes, give --time COL or --in-order.",
        printable(f"Made by cpcli {history.tool_version}. Tests assume independent {independent}."),
        command="monitor",
    )


def period_name(point: Point, among: History) -> str:
    """By times, or by batches where each period has its own, or else by rows."""
    if point.times:
        return printable(" to ".join(dict.fromkeys(point.times)))
    noun, ends = ("Batch", point.batches) if has_whole_batches(among) else ("Rows", point.rows)
    return f"{noun} " + " to ".join(f"{end:,}" for end in dict.fromkeys(ends))


def has_whole_batches(history: History) -> bool:
    return len({point.batches[0] for point in history.periods}) == len(history.periods)


def _alarms(history: History) -> Grid:
    rows = [[printable(alarm.name), *summary.places(alarm)] for alarm in history.alarms]
    return Grid("alarms", "Alarms", ["Test", "Raised", "Likely start"], rows)


def _periods(history: History) -> Grid:
    points = history.periods[::-1]
    columns = {"Period": [period_name(point, history) for point in points]}
    columns["Rows"] = [f"{point.rows[1] - point.rows[0] + 1:,}" for point in points]
    for index, overall in enumerate(history.rates):
        by_period = [point.rates[index] for point in points]
        if overall.n and len(history.rates) == 1:
            if overall.n < history.n:
                columns["Labelled"] = [f"{each.n:,}" for each in by_period]
            columns["Rate"] = [rate(each.violation_rate) for each in by_period]
            columns["95% interval"] = [span(each.interval) for each in by_period]
        elif overall.n:
            columns[printable(overall.name)] = [rate(each.violation_rate) for each in by_period]
    if any(point.price is not None or point.unbounded for point in points):
        prices = ["unbounded" if point.unbounded else amount(point.price) for point in points]
        columns[history.price_name.capitalize()] = prices
    kinds = [kind for kind in TESTS if any(kind in point.evidence for point in points)]
    for kind in kinds:
        name = f"Evidence {TESTS[kind]}" if len(kinds) > 1 else "Evidence"
        columns[name] = [_evidence(point.evidence.get(kind)) for point in points]
    note = "Latest first. Evidence is the most that a test had, as a share of what an alarm takes."
    return Grid(
        "periods", "Periods", list(columns), list(zip(*columns.values(), strict=True)), note=note
    )


def _evidence(power: float | None) -> str:
    if power is None:
        return NOT_KNOWN
    return "alarm" if power >= 0 else "<1%" if power < -2 else f"{int(100 * 10**power)}%"


def _adapted(history: History) -> Grid:
    rows = [
        [
            period_name(point, history),
            *("null" if t is None else f"{t:.6g}" for t in point.thresholds),
        ]
        for point in history.periods[::-1]
        if point.thresholds
    ]
    columns = ["Period", *map(printable, history.threshold_names)]
    return Grid(
        "thresholds", "Adapted thresholds", columns, rows, note="Those in force, latest first."
    )
