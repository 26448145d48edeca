"""A report as words and tables. Every view lays out this one, so all give the same numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cpcli.formats.codec import Record
from cpcli.formats.report import (
    Check,
    Finding,
    FoundSlice,
    Gate,
    Interval,
    Provenance,
    Report,
    Spread,
)
from cpcli.messages import one_decimal, percent, printable
from cpcli.stats.rank import complement

NOT_KNOWN = "n/a"


@dataclass(frozen=True)
class Grid:
    key: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Worst first, where that means something. The first cell names the row."""
    flagged: Sequence[bool] = ()
    note: str = ""
    brief: int = 0
    """How many rows a view with little room shows."""
    leads: bool = False
    """Whether this is the main table, which is shown before the charts."""
    lines: int = 1
    """How many consecutive rows make one entry, such as a figure and its interval."""

    def flags(self) -> Sequence[bool]:
        return self.flagged or [False] * len(self.rows)


@dataclass(frozen=True)
class Document:
    data: Record
    """What the JSON view writes."""
    title: str
    headline: str
    """What is gained and what is risked. Every view begins with it."""
    verdict: str
    """The gate's result in a line, or nothing if none was asked for."""
    gate: Gate
    guarantee: str
    findings: Sequence[Finding]
    figures: Sequence[tuple[str, str]]
    grids: Sequence[Grid]
    charts: str | None
    """The function that draws charts of `data`, as `module:name`: its library is slow to import."""
    hint: str = ""
    """A suggestion of flags that would add to the report."""
    tip: str = ""
    """One line about a next step, which every view shows."""
    found_slices: Sequence[FoundSlice] = ()
    """For their chart, which comes before the kind's own."""
    footer: str = ""
    command: str = "evaluate"
    is_brief: bool = False
    """Whether the terminal leaves the promise and the figures to the other views."""
    record: Provenance | None = None

    @property
    def heading(self) -> str:
        return (self.record and self.record.title) or self.title

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The keys and values given with `--meta`."""
        return list(self.record.meta.items()) if self.record else []

    @property
    def explanation(self) -> str:
        return printable(self.gate.message)


def document(
    report: Report,
    title: str,
    headline: str,
    figures: Sequence[tuple[str, str]],
    grids: Sequence[Grid] = (),
    charts: str | None = None,
    command: str = "evaluate",
) -> Document:
    gate = report.gate
    if report.mean_limit is not None:
        headline += " Groups have levels of their own, of which that is the mean."
    grids = [grid for grid in grids if grid.rows]
    hint = "To try each remedy, and other levels of α, evaluate with `--calibration FILE`."
    independent = f"units of {report.unit}" if report.unit else "rows"
    if report.units and not report.violation_range:
        rates = (
            f"{report.units:,} of {report.unit}; violation rate {rate(report.unit_violation_rate)} "
            f"as a mean over units, and {rate(report.pooled_violation_rate)} with their rows pooled"
        )
        if report.whole_unit:
            rates = (
                f"{report.units:,} of {report.unit}. Rates count whole {whole_units(report)} "
                f"as lost if any row is; of the rows, {rate(report.pooled_violation_rate)} "
                "are lost"
            )
        figures = [*figures[:1], ("Units", rates), *figures[1:]]
    return Document(
        replace(report, headline=headline),
        title,
        printable(headline),
        printable(verdict(report)),
        gate,
        printable(report.guarantee),
        shown(report.findings),
        [(label, printable(value)) for label, value in figures],
        grids,
        charts,
        "" if any(grid.key == "sensitivity" for grid in grids) else hint,
        printable(
            f"Made by cpcli {report.tool_version}. Intervals assume independent {independent}."
        ),
        command=command,
        is_brief=True,
    )


def shown(findings: Sequence[Finding]) -> list[Finding]:
    return [
        Finding(
            printable(f.problem), printable(f.remedy), f.flags, f.command and printable(f.command)
        )
        for f in findings
    ]


def verdict(report: Report) -> str:
    """A failed gate is followed by its whole message. A passed one says why in a few words."""
    gate = report.gate
    if gate.passed is None:
        return ""
    named = f" ({gate.name})" if gate.name else ""
    if not gate.passed:
        return f"Gate FAILED{named}."
    rates = [c for c in gate.checks if c.p_value is not None and c.value is not None]
    reasons = [check.message for check in gate.checks if check.p_value is None]
    if rates:
        worst = max(rates, key=lambda check: (check.value or 0) - check.limit)
        if rates[0].name == "overall" and gate.name != "significant":
            worst = rates[0]  # other parts are held only to the test of significance
        reasons.insert(0, _why_passed(worst, gate.name, report.in_own_units, len(rates) > 1))
    return " ".join([f"Gate passed{named}{':' if rates else '.'}", *reasons])


def _why_passed(
    check: Check,
    gate: str | None,
    spelled: Callable[[float, float | None], str],
    is_one_of_several: bool,
) -> str:
    value, limit = check.value or 0, spelled(check.limit, None).replace(".0%", "%")
    said = spelled(value, check.limit)
    if check.name != "overall" and is_one_of_several:
        said += f" ({check.name})"
    if value > check.limit:
        return f"{said} is above the limit of {limit}, but by no more than chance explains."
    if gate == "certified" and check.upper_bound is not None and check.upper_bound <= check.limit:
        bound = spelled(check.upper_bound, check.limit)
        return f"{said} is within the limit of {limit}, and so is its 95% upper bound, {bound}."
    return f"{said} is within the limit of {limit}."


def against_target(report: Report, coverage: float) -> str:
    """Such as "89.1% …, within noise of the 90% target", with `{}` where the dots are."""
    target = complement(report.limit)
    relation = "which meets"
    if coverage < target:
        relation = "within noise of" if report.gate.verdicts.get("significant") else "short of"
    said = f"{one_decimal(coverage, target)} {{}}{'' if report.whole_unit else as_mean(report)}"
    return f"{said}, {relation} the {percent(target)} target"


def how_units_count(unit: str | None) -> str:
    """For a monitor's or a backtest's report under `--whole-unit`."""
    return (
        f"Rates count whole units of {unit}. A unit is lost if any of its rows is, and counts once "
        "in each class or group that has a promise of its own."
    )


def whole_units(report: Report) -> str:
    """What a rate is a share of, under `--whole-unit`."""
    if report.whole_unit_in_groups:
        return "units, taken in each class or group separately,"
    return "units"


def as_mean(report: Report) -> str:
    """Follows a promised rate, so that it is not taken for a share of the rows."""
    if report.whole_unit:
        return " (counting whole units)"
    return " as a mean over units" if report.is_over_units else ""


def what_if_grids(
    columns: Sequence[str], levels: Sequence[Sequence[str]], sizes: Sequence[Sequence[str]]
) -> list[Grid]:
    """For `--alphas` and `--sizes`. Each row starts with its α or its size."""
    note = "The mean, and the 5th to 95th percentile, over resamples."
    return [
        Grid("sensitivity", "Other levels of α", ["α", *columns], levels, brief=len(levels)),
        Grid("samples", "Other calibration sizes", ["rows", *columns], sizes, (), note, len(sizes)),
    ]


def rate(value: float | None) -> str:
    return NOT_KNOWN if value is None else one_decimal(value)


def amount(value: float | None) -> str:
    if value is None:
        return NOT_KNOWN
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def difference(value: float, bounds: Interval, name: str = "") -> str:
    """Format a difference and its interval, rounded so that the interval's width has two
    significant digits."""
    width = bounds[1] - bounds[0]
    digits = f"+,.{min(9, max(0, 1 - math.floor(math.log10(width))))}f" if width else "+.3g"
    return f"{value:{digits}} ({name}{bounds[0]:{digits}} to {bounds[1]:{digits}})"


def span(bounds: Interval | None) -> str:
    return NOT_KNOWN if bounds is None else f"{rate(bounds[0])[:-1]}–{rate(bounds[1])}"


def spread(values: Spread | None, digits: str = ".1%") -> str:
    if values is None:
        return NOT_KNOWN
    return f"{values.mean:{digits}} ({values.low:{digits}}–{values.high:{digits}})"
