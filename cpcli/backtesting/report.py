"""What a backtest found: whether renewing the thresholds paid, the gate, and what needs a look."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import asdict, replace

from cpcli import __version__
from cpcli.backtesting.ledger import Ledger
from cpcli.backtesting.timeline import Timeline
from cpcli.formats.backtest import Backtest, Run, Step
from cpcli.formats.report import Check, Finding, Gate
from cpcli.kinds.protocol import AnyFitted
from cpcli.messages import counted, one_decimal, percent
from cpcli.stats.losses import OVERALL
from cpcli.tables.checking.label_times import TimeColumns

_CHEAPER = 0.98
"""A price below this share of the baseline's is a saving."""
_FEW_ROWS = 100


def report(
    first: AnyFitted,
    columns: TimeColumns,
    timeline: Timeline,
    renewed: Ledger,
    baseline: Ledger,
    step: float | None,
    steps: Mapping[float, Ledger],
) -> Backtest:
    """`first` is the calibration at the start."""
    thresholds, [rate, *others] = first.thresholds, first.promises.rates
    run, once = renewed.run(timeline), baseline.run(timeline)
    rate_name = "miss rate" if rate == OVERALL else f"{rate} rate"
    return Backtest(
        **asdict(run),
        format_version=1,
        tool_version=__version__,
        headline="",  # the document writes it
        time=columns.time,
        known=columns.known,
        start=run.periods[0].time,
        window=first.settings.window,
        step=step,
        period_length=timeline.period_length,
        alpha=thresholds.alpha,
        budget=thresholds.budget,
        rate_name="mean cost" if thresholds.budget else "worst rate" if others else rate_name,
        price_name=first.kind.facts.price,
        has_price=renewed.has_price,
        unit=first.unit,
        whole_unit=thresholds.settings.whole_unit,
        worth_it=_is_worth_it(run, once),
        baseline=once,
        steps=[_step(each, ledger.run(timeline)) for each, ledger in sorted(steps.items())],
        gate=_gate(first, renewed),
        findings=list(_findings(first, renewed, run, bool(step))),
    )


def excess(run: Run) -> float:
    return max(0.0, (run.violation_rate or 0) - run.limit)


def margin(run: Run) -> float:
    """The least difference in a rate that is worth naming: a tenth of the limit, or two standard
    errors of independent rows if that is more."""
    return max(run.limit / 10, 2 * math.sqrt(run.limit * (1 - run.limit) / run.n))


def _is_worth_it(run: Run, baseline: Run) -> bool:
    """It came nearer to the limit from above, or was cheaper without straying further."""
    if run.price is None and baseline.price is not None:
        return False  # an infinite interval keeps any limit
    gain = excess(baseline) - excess(run)
    if abs(gain) > margin(run):
        return gain > 0
    if gain < -run.limit / 10:
        return False  # this may be noise, but then so may the saving
    return run.price is not None and run.price < _CHEAPER * (baseline.price or math.inf)


def _step(step: float, run: Run) -> Step:
    rates = [each.violation_rate for each in run.periods if each.violation_rate is not None]
    low, high = np.quantile(rates or [0], [0.05, 0.95]).tolist()
    return Step(
        n=run.n,
        violation_rate=run.violation_rate,
        limit=run.limit,
        price=run.price,
        step=step,
        period_rates=(low, high) if rates else None,
    )


def _gate(first: AnyFitted, ledger: Ledger) -> Gate:
    """Only what was observed is held against the limit. A test would assume independent rows."""
    flags, choices = first.settings, first.thresholds.settings
    slices = [ledger.evaluation.overall]
    if flags.gate_each or choices.alpha_for or choices.group_alpha:
        slices += ledger.parts
    checks = []
    for item in (item for each in slices for item in each.evidence if item.rate is not None):
        said = (
            f"The violation rate ({item.name}) was {one_decimal(item.rate or 0, item.limit)}; the "
            f"limit is {percent(float(f'{item.limit:.3g}'))}."
        )
        checks.append(
            Check(item.name, item.rate, item.limit, not item.exceeds(), said, item.count, item.n)
        )
    passed = bool(checks) and all(check.passed for check in checks)
    gate = Gate(None, None, "", {"strict": passed, "significant": None, "certified": None}, [])
    if not flags.gate:
        return gate
    worst = max(checks, key=lambda check: (check.value or 0) - check.limit, default=None)
    message = worst.message if worst else "No row counts towards the promised rate."
    return replace(gate, name="strict", passed=passed, message=message, checks=checks)


def _findings(first: AnyFitted, ledger: Ledger, run: Run, is_adapted: bool) -> Iterator[Finding]:
    for reason in list(ledger.voids)[:1]:
        yield Finding(f"`calibrate` would have voided its guarantee. {reason}", "")
    if excess(run) > margin(run):
        other = "another --step" if is_adapted else "another --window"
        yield Finding(
            "Over all periods, the rate stayed over its limit.",
            f"The rows may change faster than the thresholds follow. Try {other}, or calibrate "
            "for a lower limit than you need.",
        )
    if ledger.without_threshold:
        yield Finding(
            f"{ledger.without_threshold:,} of the {counted(run.n, 'row')} had no threshold, so "
            f"{first.fallback}.",
            "Adaptation drops a threshold once the calibration has no score high enough. A later "
            "--start gives it more scores, and a lower --step overshoots less."
            if is_adapted
            else "Where too few labels were known, a later --start, a longer --window or fewer "
            "groups would give one.",
        )
    if (rows := first.thresholds.fingerprint.rows) < _FEW_ROWS:
        yield Finding(
            f"The calibration at the start has only {counted(rows, 'row')}, so it is easy to beat.",
            "For a fairer comparison, give a later --start.",
        )
