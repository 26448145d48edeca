"""A backtest as words and tables."""

from collections.abc import Sequence

from msgspec.structs import replace

from cpcli.backtesting.ledger import worst_first
from cpcli.backtesting.report import excess, margin
from cpcli.formats.backtest import Backtest, Period, Result, Run
from cpcli.messages import counted, one_decimal, percent, printable, quoted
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

_BRIEF_GROUPS = 6


def describe(found: Backtest) -> Document:
    headline, gate = _headline(found), found.gate
    verdict = {None: "", True: "Gate passed (strict).", False: "Gate FAILED (strict)."}[gate.passed]
    grids = [_summary(found), _steps(found), _groups(found), _periods(found)]
    return Document(
        replace(found, headline=headline),
        "Backtest",
        printable(headline),
        verdict,
        gate,
        "",
        shown(found.findings),
        [(label, printable(text)) for label, text in _figures(found)],
        [grid for grid in grids if grid.rows],
        "cpcli.backtesting.charts:charts",
        footer=f"Made by cpcli {found.tool_version}.",
        command="backtest",
    )


def policy_name(found: Backtest) -> str:
    return "adapted" if found.step else "recalibrated"


def scale(found: Backtest) -> float:
    """What turns a rate into the user's units: 1, unless it is a share of a cost."""
    return found.budget / found.alpha if found.budget else 1.0


def _rate(found: Backtest, result: Result) -> str:
    if result.violation_rate is None:
        return NOT_KNOWN
    if found.budget:
        return amount(result.violation_rate * scale(found))
    return one_decimal(result.violation_rate, result.limit)


def _price(found: Backtest, result: Result) -> str:
    if result.price is None and found.has_price:
        return "infinite"
    return rate(result.price) if found.price_name.startswith("share") else amount(result.price)


def _headline(found: Backtest) -> str:
    once, verdict = found.baseline, "was worth it" if found.worth_it else "was not worth it"
    if found.worth_it and excess(found) > margin(found):
        verdict = "helped, but not enough"
    elif excess(found) > excess(once) + margin(found):
        verdict = "did harm"
    limit = f"{found.budget:g}" if found.budget else percent(float(f"{found.limit:.3g}"))
    said = (
        f"{'Adapting' if found.step else 'Recalibrating'} {verdict}: the {found.rate_name} was "
        f"{_rate(found, found)}, against {_rate(found, once)} with one calibration at the start "
        f"and a limit of {limit}."
    )
    if found.budget or not found.has_price:
        return said
    prices = f"{_price(found, found)}, against {_price(found, once)}"
    return f"{said} The {found.price_name} was {prices}."


def _figures(found: Backtest) -> list[tuple[str, str]]:
    rows = f"{counted(found.n, 'row')} in {counted(len(found.periods), 'period')}"
    rows += f", from {found.start} to {found.periods[-1].last_time}"
    if found.period_length:
        rows += f". There are many times, so a period is {found.period_length}"
    labels = f"all labels whose {quoted(found.known)} was before it"
    if found.window:
        times = counted(found.window, "value")
        labels = f"the labels of the last {times} of {quoted(found.known)} before it"
        labels += ", in each group" if found.groups else ""
    method = f"Each period was decided by a calibration on {labels}."
    if found.step:
        method = (
            f"The first calibration was adapted before each period, with --step {found.step:g}, "
            f"to {labels}."
        )
    figures = [("Tested", f"{rows}."), ("Method", method)]
    if found.unit:
        said = f"Rates are means over units of {found.unit}."
        if found.whole_unit:
            said = how_units_count(found.unit)
        figures.append(("Units", said))
    limits = "This is a measurement of the past, and not a promise about the future."
    return [*figures, ("Limits", limits)]


def _when(period: Period) -> str:
    return period.time if period.time == period.last_time else f"from {period.time}"


def _summary(found: Backtest) -> Grid:
    def line(name: str, run: Run) -> list[str]:
        worst = run.worst_period
        of_worst = f"{_rate(found, worst)} ({_when(worst)})" if worst else NOT_KNOWN
        return [name, _rate(found, run), _price(found, run), of_worst]

    rows = [line(policy_name(found), found), line("calibrated once", found.baseline)]
    columns = ["thresholds", found.rate_name, found.price_name, "worst period"]
    return _grid("summary", "Over all periods", columns, rows, brief=2, leads=True)


def _steps(found: Backtest) -> Grid:
    rows = [
        [
            f"{each.step:g}{' (used)' if each.step == found.step else ''}",
            _rate(found, each),
            span(each.period_rates),
            _price(found, each),
        ]
        for each in found.steps
    ]
    columns = ["--step", found.rate_name, "in 9 of 10 periods", found.price_name]
    note = (
        "The step is how far one period's errors may move the thresholds. A high one follows a "
        "change sooner. It also overshoots, most where labels come late, so that periods swing."
    )
    return _grid("steps", "Other steps", columns, rows, note=note, brief=len(rows))


def _beside_once(found: Backtest, first: str) -> list[str]:
    return [first, "rows", found.rate_name, "once", found.price_name, "once"]


def _line(found: Backtest, name: str, result: Result, once: Result | None) -> list[str]:
    rates = [_rate(found, each) if each else NOT_KNOWN for each in (result, once)]
    prices = [_price(found, each) if each else NOT_KNOWN for each in (result, once)]
    return [name, f"{result.n:,}", *rates, *prices]


_ONCE = "“Once” is the same figure with one calibration at the start. The worst come first."


def _groups(found: Backtest) -> Grid:
    once = {each.name: each for each in found.baseline.groups}
    rows = [_line(found, each.name, each, once.get(each.name)) for each in found.groups]
    columns = _beside_once(found, "group")
    return _grid("groups", "Each group", columns, rows, note=_ONCE, brief=_BRIEF_GROUPS)


def _periods(found: Backtest) -> Grid:
    once = {each.time: each for each in found.baseline.periods}
    rows = [_line(found, _when(each), each, once[each.time]) for each in worst_first(found.periods)]
    return _grid("periods", "Each period", _beside_once(found, "period"), rows, note=_ONCE)


def _grid(
    key: str,
    title: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[str]],
    note: str = "",
    brief: int = 0,
    leads: bool = False,
) -> Grid:
    lines = [list(map(printable, row)) for row in rows]
    return Grid(key, title, list(map(printable, columns)), lines, (), note, brief, leads)
