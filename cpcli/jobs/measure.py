"""Measuring thresholds on labelled rows: the rates, the gate and what needs attention."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from msgspec.structs import replace

from cpcli import __version__
from cpcli.batches import Stream
from cpcli.comparison.pool import Pool
from cpcli.formats.report import Report
from cpcli.formats.thresholds import Adaptive
from cpcli.jobs import gating, slices
from cpcli.jobs.independence import IndependenceChecks
from cpcli.jobs.unlabelled import selections
from cpcli.kinds.common.batch import KeyedBatch
from cpcli.kinds.common.levels import levels_to_try
from cpcli.kinds.protocol import AnyFitted
from cpcli.kinds.reading import calibration_rows, mismatch, read_new_rows
from cpcli.lazy import pl
from cpcli.messages import warn
from cpcli.reports import found_slices
from cpcli.settings.flags import given, refuse
from cpcli.stats import findings
from cpcli.stats.evidence import Evidence, check_units, worst
from cpcli.stats.losses import count_losses, count_trials
from cpcli.stats.resampling import WhatIf
from cpcli.stats.tally import Counts, Tally
from cpcli.stats.units import harder_rows, other_unit_sizes
from cpcli.tables.context import Context
from cpcli.tables.table import Table


@runtime_checkable
class ChecksCalibrationRows(Protocol):
    """A `Fitted` whose method cannot calibrate on every table that it can read."""

    def check_calibration_rows(self, scores: pl.DataFrame) -> None: ...


class Measurement(NamedTuple):
    report: Report
    """Some of its findings are `Diagnosis`es, which still need advice."""
    edges: dict[str, Sequence[float]]
    """Where each number of `--by` was cut."""


def measure(fitted: AnyFitted, table: Table, context: Context) -> Measurement:
    fitted = fitted.for_table(table)
    thresholds, question = fitted.thresholds, gating.question_of(fitted, table)
    what_if, others, calibration = _what_if(fitted, context)
    checks = IndependenceChecks(fitted, calibration)
    slicers = gating.slicers_of(fitted, table, question, context.runner)

    def count(batch: KeyedBatch) -> Counts:
        losses, counts = fitted.kind.count(fitted, batch)
        counts |= count_losses(losses, batch, fitted.kind.facts.searches_pairs)
        counts |= checks.count(batch)
        return (
            counts | count_trials(fitted.losses_under(batch, others), batch) if others else counts
        )

    tally = Tally(read_new_rows(fitted, table, context, "evaluate", slices=slicers).map(count))
    evaluation = gating.evaluation_of(fitted, tally, question, what_if)
    rates, unit_count = evaluation.overall.evidence, None
    if question.unit:
        unit_count = evaluation.frame["unit"].n_unique()
        check_units(unit_count, question.unit, question.gate == "significant")
    seen = checks.verdict(table, tally, evaluation.overall.rows)
    doubts = ["The guarantee is void.", *seen.doubts] if thresholds.void else list(seen.doubts)
    if evaluation.unseen == evaluation.overall.rows:
        doubts.append("Every row is in a group that calibration did not have.")
    gated = fitted.kind.gated(fitted, evaluation)
    selected = selections(fitted, table, context)
    for selection in (each for each in selected if each.is_grave):
        reason = f"{selection.finding.problem} {selection.finding.remedy}"
        gated = dataclasses.replace(gated, assumed=reason)
    head = {
        "format_version": 1,
        "tool_version": __version__,
        "headline": "",  # the kind's document writes it
        "n": evaluation.overall.rows,
        "alpha": question.alpha,
        "calibrated_alpha": thresholds.alpha,
        "guarantee": fitted.guarantee,
        "void": thresholds.void,
        **_rate_fields(rates, bool(question.unit), gated.assumed),
        "mean_over": "units" if question.over_units else "rows",
        "whole_unit": question.whole_units,
        "whole_unit_in_groups": question.whole_units and len(fitted.promises.cells) > 1,
        "mean_limit": rates[0].limit if fitted.as_gated.settings.group_alpha else None,
        "unit": question.unit,
        "units": unit_count,
        "leaked_share": seen.leaked_share,
        "gate": gating.gate(fitted, evaluation, gated, doubts),
    }
    if context.settings.slices is not None:
        if head["basis"] != "measured":
            refuse(["--slices"], "on a table that does not show every row's loss")
        search = slices.find(fitted, table, context, evaluation)
        head |= {"slices": search.slices, "searched_columns": search.columns}
    report: Report = fitted.kind.report(fitted, evaluation, head)
    warned = [*seen.findings, *(each.finding for each in selected)]
    if unit_count and (usual := thresholds.settings.rows_a_unit):
        warned += other_unit_sizes(evaluation.frame, usual)
    found = [*warned, *report.findings]
    found += found_slices.findings(report)
    if question.over_units and not question.whole_units:
        found += harder_rows(evaluation, pooled_too=True)
    for each in warned:
        warn(f"{each.problem} {each.remedy}")
    if thresholds.void:
        found.insert(0, findings.void(thresholds.void))
    if evaluation.unseen:
        found.append(findings.unseen(evaluation.unseen, thresholds.group_columns, fitted.fallback))
    edges = {column: slicer.edges for column, slicer in slicers.items() if slicer.edges}
    return Measurement(replace(report, findings=found), edges)


def _rate_fields(rates: Sequence[Evidence], has_units: bool, assumed: str | None) -> dict[str, Any]:
    """The report's fields for the highest of the promised rates."""
    if any(item.range for item in rates):
        low, high = (worst([item.cases[case].rate for item in rates]) for case in (0, 1))
        return {"violation_rate": None, "basis": "bounded", "violation_range": (low, high)}
    return {
        "violation_rate": worst([item.rate for item in rates]),
        "basis": "assumed" if assumed else "measured",
        "unit_violation_rate": worst([item.unit_rate for item in rates]),
        "pooled_violation_rate": worst([item.pooled_rate for item in rates]) if has_units else None,
    }


def _what_if(
    fitted: AnyFitted, context: Context
) -> tuple[WhatIf, list[AnyFitted], Stream[KeyedBatch] | None]:
    """The other calibrations to try, in the order of `Evaluation.trials`, and the original rows."""
    settings, thresholds = fitted.settings, fitted.thresholds
    if not settings.sizes:
        refuse(given(settings, "repeats"), "without --sizes")
    if not settings.calibration:
        wanted = given(settings, "alphas", "sizes", "calibration_labels")
        refuse(wanted, "without --calibration FILE, the table to recalibrate on")
        return WhatIf(), [], None
    if isinstance(thresholds.rule, Adaptive):
        refuse(["--calibration"], "with adapted thresholds; use those that `calibrate` wrote")
    original, scored = calibration_rows(fitted, context)
    if problem := mismatch(fitted, scored):
        warn(problem)
    if isinstance(fitted, ChecksCalibrationRows):
        fitted.check_calibration_rows(scored.used)
    pool, repeats = Pool.of(fitted, scored.in_content_order), settings.repeats or WhatIf.repeats
    levels = settings.alphas or levels_to_try(thresholds)
    what_if = WhatIf(levels, settings.sizes or (), repeats, fitted.seed)
    what_if = what_if.within(pool.count, "unit" if thresholds.settings.unit else "row")
    others = [*map(pool.at, what_if.alphas), *map(pool.on, what_if.resamples(pool.count))]
    return what_if, others, None if problem else original
