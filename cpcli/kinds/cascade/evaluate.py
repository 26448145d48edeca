"""How a cascade's thresholds did on tasks with outcomes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from msgspec.structs import asdict, replace

from cpcli.batches import Floats
from cpcli.choices import Risk
from cpcli.formats.codec import Record
from cpcli.formats.report import GroupRate
from cpcli.kinds.cascade import baselines, counting
from cpcli.kinds.cascade.batch import TierBatch
from cpcli.kinds.cascade.costs import ASSUMED_COSTS
from cpcli.kinds.cascade.findings import findings
from cpcli.kinds.cascade.losses import CASCADE_RATES
from cpcli.kinds.cascade.methods import method_of
from cpcli.kinds.cascade.policies import as_count, policy
from cpcli.kinds.cascade.predict import FittedCascade
from cpcli.kinds.cascade.routing import total_cost
from cpcli.kinds.cascade.schema import (
    Audits,
    Policy,
    Rates,
    ReliabilityBin,
    TierReport,
    TierResult,
    TierSampleSize,
    TierSensitivity,
    TierThresholds,
)
from cpcli.kinds.cascade.success_model import training
from cpcli.kinds.protocol import Gated
from cpcli.messages import InputError
from cpcli.stats.evaluation import Evaluation, Trial
from cpcli.stats.evidence import ratio, worst
from cpcli.stats.gates import Figure, significant
from cpcli.stats.losses import Losses
from cpcli.stats.resampling import spread
from cpcli.stats.tally import Counts, Tally

Shape = Literal["complete", "log", "separate"]


R = TypeVar("R", bound=Record)
_AUDITED = "audited "
_FIXED_CUT_OFF = 0.65
"""The hand-tuned rule that a report compares with, unless `--baseline` gives another."""


def _fixed_cut_off(fitted: FittedCascade) -> float:
    return _FIXED_CUT_OFF if fitted.settings.baseline is None else fitted.settings.baseline


def count(fitted: FittedCascade, batch: TierBatch) -> tuple[Losses, Counts]:
    thresholds, scores = fitted.thresholds, fitted.scores(batch)
    routes, costs = fitted.routes(batch, scores), fitted.costs_of(batch)
    counts = counting.count_tasks(batch, routes, thresholds, _fixed_cut_off(fitted), costs)
    counts |= baselines.count(batch, scores, thresholds)
    if batch.audited is not None and batch.audited.any():
        counts |= _count_audited(fitted, batch.rows(np.flatnonzero(batch.audited)))
    losses = fitted.losses_of(batch, routes)
    if ceiling := thresholds.settings.ceiling:
        dear = 0 if losses.price is None else np.sum(losses.price > ceiling * (1 + 1e-9))
        counts["over ceiling"] = np.array(dear, np.int64)
    if fitted.has_two_costs and not batch.separate:
        counts["measured cost"] = np.array(fitted.measured_price(batch, routes).sum())
    if fitted.model:
        counts |= training.count(batch, fitted.model)
    return losses, counts


def _count_audited(fitted: FittedCascade, batch: TierBatch) -> Counts:
    thresholds, scores = fitted.thresholds, fitted.scores(batch)
    routes, costs = fitted.routes(batch, scores), fitted.costs_of(batch)
    counts = counting.count_tasks(batch, routes, thresholds, _fixed_cut_off(fitted), costs)
    counts |= baselines.count(batch, scores, thresholds)
    only_for_audit = ~routes.paid(thresholds.settings.pay)
    further = np.nan if costs is None else total_cost(only_for_audit, costs)
    counts["tasks and cost"] = np.array([batch.size, further])
    if fitted.has_two_costs:
        counts["measured cost"] = np.array(total_cost(only_for_audit, fitted.measured_costs(batch)))
    return {_AUDITED + name: value for name, value in counts.items()}


def _audits(evaluation: Evaluation) -> tuple[Audits, Tally] | None:
    """With the audited tasks' own tally. None unless some tasks are audited and some are not."""
    arrays, n = evaluation.tally.arrays, evaluation.overall.rows
    own = {
        name.removeprefix(_AUDITED): arrays[name] for name in arrays if name.startswith(_AUDITED)
    }
    if not own or own["tasks and cost"][0] == n:
        return None
    tasks, cost = own["tasks and cost"].tolist()
    return Audits(n=int(tasks), cost=None if np.isnan(cost) else cost / n), Tally([dict(own)])


def _completed(record: R, of_audited: R) -> R:
    """With the audited tasks' figure wherever all the tasks show none."""
    missing = (name for name, value in asdict(record).items() if value is None)
    counts = ("counts", "fallbacks", "fallback_failures", "abstained")  # those are of all tasks
    return replace(
        record, **{name: getattr(of_audited, name) for name in missing if name not in counts}
    )


def gated(fitted: FittedCascade, evaluation: Evaluation) -> Gated:
    audits, tally = _audits(evaluation) or (None, evaluation.tally)
    _check_answerable(tally, fitted.thresholds, fitted.risk)
    assumed = ASSUMED_COSTS if fitted.cost_basis == "assumed" else None
    prices = []
    if fitted.settings.max_cost is not None:
        audit_cost = (audits.cost or 0) if audits else 0
        cost = _mean_cost(fitted.thresholds, evaluation.tally) + audit_cost
        prices.append(Figure("mean cost", cost, assumed))
        if (measured := _measured_cost(evaluation)) is not None:
            prices.append(Figure("mean measured cost", measured))
    of_rates = assumed if fitted.risk == "cost" else None
    return Gated([evaluation.overall], evaluation.groups, prices=prices, assumed=of_rates)


def _measured_cost(evaluation: Evaluation) -> float | None:
    """The mean cost by the table's `cost_` columns. Like `mean_cost`, it includes the audits."""
    total = float(evaluation.tally.arrays.get("measured cost", np.nan))
    if audits := _audits(evaluation):
        total += float(audits[1].arrays.get("measured cost", np.nan))
    return None if np.isnan(total) else float(f"{total / evaluation.overall.rows:.11g}")


def report(fitted: FittedCascade, evaluation: Evaluation, head: Mapping[str, Any]) -> TierReport:
    thresholds, risk, baseline = fitted.thresholds, fitted.risk, _fixed_cut_off(fitted)
    audits, complete = _audits(evaluation) or (None, evaluation.tally)
    models = baselines.models(complete, thresholds, fitted.costs)
    drift = fitted.report_input_drift(evaluation.tally.arrays.get("features"))
    tally, tiers, abstain = evaluation.tally, thresholds.tiers, thresholds.settings.abstain
    ceiling = thresholds.settings.ceiling
    shape = _shape(tally)
    last_costs = (
        policy("", t.arrays["policies"][3], tiers, None, False).mean_cost for t in (tally, complete)
    )
    last_cost = next(filter(None, last_costs), None)

    def summary(name: str, counts: Floats, may_abstain: bool = True) -> Policy:
        found = policy(name, counts, tiers, last_cost, abstain and may_abstain)
        cost = found.mean_cost
        promised = {
            "regret": found.regret_rate,
            "gap": found.success_gap,
            "cost": cost and ceiling and cost / ceiling,
        }
        found = replace(found, violation_rate=promised.get(risk, found.violation_rate))
        return _nothing_known(found) if shape == "separate" else found

    names = ("calibrated", f"fixed {baseline:g}", "always cheapest", "always last", "oracle")
    calibrated, fixed, *alternatives = (
        _completed(*(summary(name, counts, not name.startswith("always")) for counts in both))
        for name, *both in zip(
            names, tally.arrays["policies"], complete.arrays["policies"], strict=True
        )
    )
    sensitivity, sample_sizes = _what_if_results(evaluation, thresholds, calibrated, summary)
    results = [_tier(index, thresholds, tally, shape, head["n"]) for index in range(len(tiers))]
    if audits:
        calibrated = _with_audit_cost(calibrated, audits, last_cost)
        for index, of_all in enumerate(results):
            found_there = _tier(index, thresholds, complete, _shape(complete), audits.n)
            reached = _completed(of_all.reached, found_there.reached)
            results[index] = replace(_completed(of_all, found_there), reached=reached)
    result = TierReport(
        **head,
        findings=[],
        method=thresholds.settings.method,
        pay=thresholds.settings.pay,
        risk=risk,
        table=shape,
        tiers=results,
        audits=audits,
        cascade=calibrated,
        baseline=fixed,
        alternatives=alternatives,
        groups=_groups(evaluation, [None] if risk in CASCADE_RATES else [*tiers]),
        sensitivity=sensitivity,
        sample_sizes=sample_sizes,
        saving=None if calibrated.relative_cost is None else 1 - calibrated.relative_cost,
        models=tuple(models),
        apgr=baselines.apgr(complete, 0),
        budget=thresholds.budget_at(head["alpha"]),
        graded=thresholds.settings.graded,
        cost_basis=fitted.cost_basis,
        measured_cost=_measured_cost(evaluation),
    )
    dear = int(tally.arrays.get("over ceiling", 0))
    found = findings(result, thresholds, evaluation.overall.evidence, dear)
    return replace(result, findings=[*drift, *found])


def _with_audit_cost(routing: Policy, audits: Audits, last_cost: float | None) -> Policy:
    if routing.mean_cost is None or audits.cost is None:
        return replace(routing, mean_cost=None, relative_cost=None)
    cost = routing.mean_cost + audits.cost
    return replace(routing, mean_cost=cost, relative_cost=cost / last_cost if last_cost else None)


def _mean_cost(thresholds: TierThresholds, tally: Tally) -> float:
    cost = policy("", tally.arrays["policies"][0], thresholds.tiers, None, False).mean_cost
    if cost is None or tally.arrays["blanks"][1]:
        raise InputError(
            "--max-cost needs the cost of every task's route, which this table does not give. "
            "Add --costs A=0.18,B=0.88 or cost_ columns, and P(success) for each tier reached."
        )
    return cost


def _shape(tally: Tally) -> Shape:
    blanks, separate = tally.arrays["blanks"]
    return "separate" if separate else "log" if blanks else "complete"


def _check_answerable(tally: Tally, thresholds: TierThresholds, risk: Risk) -> None:
    tasks, _, _, _, without_outcome, _ = tally.arrays["all"].T
    if not (tasks - without_outcome).any():
        raise InputError("No task has an outcome, so there is nothing to evaluate.")
    if _shape(tally) == "separate":
        follows_tasks = not method_of(thresholds.settings).per_tier and risk not in (
            "joint",
            "miss",
        )
        if follows_tasks:
            raise InputError(
                f"The tiers have different tasks, or no id links them, so the {risk} rate of the "
                "whole cascade cannot be measured. Use a table with every tier for each task."
            )
        if not tasks[: thresholds.promised].all():
            empty = thresholds.tiers[int(tasks.argmin())]
            raise InputError(f"The table has no rows for the tier {empty!r}.")
    if risk == "miss" and tally.arrays["reached"][: thresholds.promised, 4].any():
        raise InputError(
            "--risk miss needs the outcomes of the tasks that a tier escalated, and this table "
            "lacks some. Use --risk joint or --risk selective."
        )


def _groups(evaluation: Evaluation, tiers: list[str | None]) -> list[GroupRate]:
    found = [(g, t, e) for g in evaluation.groups for t, e in zip(tiers, g.evidence, strict=False)]
    over = significant([item for *_, item in found])
    return [
        GroupRate(
            group.column or "",
            group.name,
            tier,
            e.n,
            e.count,
            e.rate,
            e.interval(),
            flagged,
            e.range,
            e.own_limit,
        )
        for (group, tier, e), flagged in zip(found, over, strict=True)
    ]


def _nothing_known(found: Policy) -> Policy:
    return replace(found, **{field: None for field in asdict(found) if field != "name"})


def _rates(counts: Floats, representative: bool) -> Rates:
    n, kept, failed, kept_failed, without_outcome, kept_without = map(as_count, counts.tolist())
    return Rates(
        n=int(n),
        kept=int(kept),
        kept_failures=kept_failed,
        joint_rate=ratio(kept_failed, n) if representative and not kept_without else None,
        selective_rate=ratio(kept_failed, kept) if representative and not kept_without else None,
        miss_rate=ratio(kept_failed, failed) if representative and not without_outcome else None,
        escalation_rate=ratio(n - kept, n) if representative else None,
    )


def _tier(index: int, thresholds: TierThresholds, tally: Tally, shape: Shape, n: int) -> TierResult:
    counts = tally.arrays["all"][index]
    return TierResult(
        **asdict(_rates(counts, shape != "log" or counts[0] == n)),
        name=thresholds.tiers[index],
        threshold=None if thresholds.groups else thresholds.thresholds[index].threshold,
        promised=index < thresholds.promised,
        skipped=thresholds.skips(index),
        reached=_rates(tally.arrays["reached"][index], shape != "separate" or index == 0),
        reliability=[
            ReliabilityBin(int(tasks), total / tasks, good / tasks)
            for tasks, good, total in tally.arrays["reliability"][index].tolist()
            if tasks
        ],
        apgr=baselines.apgr(tally, index),
    )


def _what_if_results(
    evaluation: Evaluation,
    thresholds: TierThresholds,
    calibrated: Policy,
    summary: Callable[[str, Floats], Policy],
) -> tuple[list[TierSensitivity], list[TierSampleSize]]:
    def outcome(alpha: float, trial: Trial) -> TierSensitivity:
        rates, rest = np.split(trial.totals, [3 * thresholds.promised * 3])
        joint, selective, miss = (
            None if risk[:, 2].any() else worst([ratio(bad, n) for n, bad, _ in risk])
            for risk in rates.reshape(3, -1, 3)
        )
        found = summary("", rest)
        cost = found.mean_cost
        return TierSensitivity(
            alpha=alpha,
            violation_rate=trial.violation_rate,
            joint_rate=joint,
            selective_rate=selective,
            miss_rate=miss
            if not evaluation.tally.arrays["blanks"][0] or calibrated.counts is None
            else None,
            escalation_rate=found.escalation_rate,
            last_tier_rate=found.last_tier_rate,
            success_rate=found.success_rate,
            mean_cost=cost,
            cost_change=cost / calibrated.mean_cost - 1
            if cost is not None and calibrated.mean_cost
            else None,
        )

    levels, resamples = evaluation.trials()
    sensitivity = [outcome(alpha, trial) for alpha, trial in levels.items()]
    sample_sizes = []
    for size, trials in resamples.items():
        runs = [outcome(thresholds.alpha, trial) for trial in trials]
        rates = [run.violation_rate for run in runs]
        above = sum((rate or 0) > thresholds.alpha for rate in rates) / len(rates)
        sample_sizes.append(
            TierSampleSize(
                size,
                len(runs),
                spread(rates),
                above if spread(rates) else None,
                spread([run.escalation_rate for run in runs]),
                spread([run.mean_cost for run in runs]),
            )
        )
    return sensitivity, sample_sizes
