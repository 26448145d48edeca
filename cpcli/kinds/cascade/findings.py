"""What in an evaluation of a cascade needs attention, in words."""

from collections.abc import Sequence

from cpcli.formats.report import Finding
from cpcli.kinds.cascade.costs import ASSUMED_COSTS
from cpcli.kinds.cascade.methods import method_of
from cpcli.kinds.cascade.schema import TierReport, TierThresholds
from cpcli.kinds.cascade.tier_order import TierRecord, misplaced_last_tier
from cpcli.kinds.cascade.views import by_group
from cpcli.messages import counted, percent, quoted
from cpcli.reports.slices import group_findings
from cpcli.stats import findings as common
from cpcli.stats.evidence import Evidence
from cpcli.stats.findings import Diagnosis, Remedy, Subject
from cpcli.stats.gates import TO_SETTLE_A_RANGE, significant

_NAMED = 3
_FEW_TASKS = 200
_SAME_PRICES = 0.05


def findings(
    report: TierReport, thresholds: TierThresholds, gated: Sequence[Evidence], over_ceiling: int
) -> list[Finding]:
    target, method = percent(report.limit), method_of(thresholds.settings)
    if report.risk == "cost":
        target = f"the budget of {report.budget:g}"
    found = _what_the_table_shows(report, max(item.unknown for item in gated))
    found += _order(report)
    if over_ceiling:
        problem = (
            f"{counted(over_ceiling, 'task')} cost more than {thresholds.settings.ceiling:.4g}, "
            "which the promise takes for the most that one can."
        )
        found.append(Finding(problem, "Cap what a task may spend, or calibrate on more tasks."))
    is_promised = report.risk != "selective" or method.risk == "selective"
    for item, over in zip(gated, significant(gated), strict=True):
        if over and is_promised and report.risk != "miss" and report.basis != "assumed":
            least = "at least " if item.range else ""
            above = f"The {item.name} rate is {least}{item.cases[0].rate:.1%}, above {target}"
            if report.risk == "cost":
                above = (
                    f"The mean {'cost' if item is gated[0] else 'measured cost'} is above {target}"
                )
            found.append(common.beyond_noise(above, report.unit is not None))
    selective = [
        (
            tier.name,
            (tier if report.table == "separate" else tier.reached).selective_rate,
        )
        for tier in report.tiers
        if tier.promised and method.risk not in ("selective", "gap", "cost")
    ]
    if high := [
        f"{rate:.1%} at {name}" for name, rate in selective if rate and rate > report.limit
    ]:
        problem = f"Of the tasks that a tier keeps, more than {target} fail: {' and '.join(high)}."
        remedy = "The promise is about all tasks, and not this selective rate."
        if report.table == "complete" and not thresholds.settings.each:
            remedy += " If that matters more, promise it instead, with --method selective."
        found.append(Finding(problem, remedy))
    found += _simpler(report)
    early = report.cascade.early_failure_rate
    if method.per_tier and thresholds.promised > 1 and early and early > report.limit:
        problem = f"Per-tier bounds add up: {early:.1%} of all tasks are kept early and fail."
        together = Remedy(
            does="Put one bound on all tiers together", settings={"method": "cascade"}
        )
        subject = Subject("kept early and failed", lambda other: other.cascade.early_failure_rate)
        remedies = [together] if report.table == "complete" else []
        remedy = "Each tier has a promise of its own."
        found.append(Diagnosis(problem, remedy, remedies=remedies, subject=subject))
    elif ways := cheaper_ways(thresholds, is_named=False):
        saving = Subject("saving", lambda other: other.saving, is_floor=True)
        problem = "The same promise can be kept for less."
        found.append(Diagnosis(problem, "", remedies=ways, subject=saving, is_optional=True))
    found += group_findings(by_group, report)
    notes = [entry.note for entry in thresholds.thresholds if entry.note]
    return found + [
        Finding(note, "Calibrate on more tasks, or improve its P(success).")
        for note in notes[:_NAMED]
    ]


def cheaper_ways(thresholds: TierThresholds, is_named: bool) -> list[Remedy]:
    """Calibrations with the same promise that may cost less. `is_named`: `--method` was given."""
    settings, tiers, method = thresholds.settings, thresholds.tiers, method_of(thresholds.settings)
    if not settings.costs or settings.ceiling or settings.abstain or thresholds.void:
        return []
    if settings.method == "failed-only" and not is_named:
        does = "Let each tier use all of its allowance"
        return [Remedy(does=does, settings={"method": "joint"}, needs_trial=True)]
    if not method.per_tier and len(tiers) > 2 and thresholds.fingerprint.rows < _FEW_TASKS:
        does = "With so few tasks, use two tiers, for which none are set aside for tuning"
        costs = dict(zip(tiers[-2:], settings.costs[-2:], strict=True))
        pair = {"tiers": tiers[-2:], "costs": costs if settings.costs_given else None}
        return [Remedy(does=does, settings=pair, needs_trial=True)]
    return []


def _order(report: TierReport) -> list[Finding]:
    models = {model.name: model for model in report.models}
    if any(tier.name not in models for tier in report.tiers):
        return []
    used = (models[tier.name] for tier in report.tiers)
    records = [TierRecord(it.name, it.success_rate, report.n, it.mean_cost) for it in used]
    return list(filter(None, [misplaced_last_tier(records)]))


def _simpler(report: TierReport) -> list[Finding]:
    """A tier that by itself costs less than the cascade, and succeeds as often."""
    policy = report.cascade
    if not policy.mean_cost or policy.success_rate is None or policy.abstained:
        return []
    for model in report.models:
        cost, success = model.mean_cost, model.success_rate
        if cost and success and cost < 0.95 * policy.mean_cost and success >= policy.success_rate:
            problem = (
                f"{quoted(model.name)} alone succeeds on {success:.1%} for {cost:.4g} a task, "
                f"against {policy.success_rate:.1%} for {policy.mean_cost:.4g} under these "
                "thresholds."
            )
            return [
                Finding(
                    problem, "On tasks like these, that tier alone does better than the cascade."
                )
            ]
    return []


def _what_the_table_shows(report: TierReport, unknown: int) -> list[Finding]:
    remedy = "To measure the rest, route with --audit 0.1, and run every tier on those tasks."
    found = []
    if report.table == "log" and not report.audits:
        problem = (
            "The table has blanks, so it is read as a router's log. It shows each tier only on the "
            "tasks that reached it; figures that need more are left out."
        )
        found.append(Finding(problem, remedy))
    if report.table == "separate":
        problem = (
            "The tiers have different tasks, so there are no figures for the whole cascade, and "
            "a tier's rates hold only if its tasks are a random sample of all."
        )
        found.append(Finding(problem, remedy))
    if unknown:
        problem = (
            f"For {counted(unknown, 'task')} the log lacks a value that the promised rate needs, "
            "so only a range is known."
        )
        remedy = f"Evaluate a log with the thresholds that routed it. {TO_SETTLE_A_RANGE}"
        found.append(Finding(problem, remedy))
    if report.cost_basis == "assumed":
        problem, remedy = ASSUMED_COSTS.split(". ")
        found.append(Finding(f"Every cost here is assumed. {problem}.", remedy))
    given, measured = report.cascade.mean_cost, report.measured_cost
    if given and measured is not None and measured > (1 + _SAME_PRICES) * given:
        problem = (
            f"A task costs {measured:.4g} by the table's cost_ columns, but {given:.4g} at the "
            "prices that calibration was given."
        )
        remedy = "If prices have changed, calibrate again. To use only fixed prices, give --costs."
        found.append(Finding(problem, remedy))
    return found
