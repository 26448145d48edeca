"""What `evaluate` is asked, and which rates its gate checks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from cpcli.formats.report import Gate
from cpcli.kinds.common.levels import flag_for
from cpcli.kinds.protocol import AnyFitted, Gated
from cpcli.kinds.reading import recorded_edges
from cpcli.messages import InputError, listed, quoted
from cpcli.settings.flags import given, refuse
from cpcli.stats.evaluation import Evaluation, RowSlice
from cpcli.stats.gates import Figure, Question, judge
from cpcli.stats.resampling import WhatIf
from cpcli.stats.tally import Tally
from cpcli.tables.checking.slices import Slicer, edges_by_column, slicers
from cpcli.tables.execution.runner import Runner
from cpcli.tables.table import Table

_MOST_BY = 8


def question_of(fitted: AnyFitted, table: Table) -> Question:
    settings, thresholds = fitted.settings, fitted.thresholds
    if not settings.gate:
        refuse(given(settings, "gate_each"), "without --gate")
    reported = set(fitted.kind.facts.reports_by) - set(settings.bins or ())
    named = [name for name in settings.by or () if name not in reported]
    by = [
        *(table.column(name, "--by") for name in named),
        *map(table.find, thresholds.group_columns),
    ]
    columns = list(dict.fromkeys(filter(None, by)))
    if len(columns) > _MOST_BY:
        raise InputError(f"--by is given {len(columns)} times; the limit is {_MOST_BY}.")
    if not columns and not fitted.kind.facts.reports_by:
        refuse(given(settings, "gate_each"), f"with {fitted.kind.facts.noun} without --by COL")
    alpha, levels = fitted.as_gated.alpha, fitted.as_gated.levels
    return fitted.promise.question(
        alpha,
        gate=settings.gate,
        each=settings.gate_each,
        by=columns,
        unit=fitted.unit and table.column(fitted.unit, "--unit"),
        limits=None if set(levels) == {alpha} else fitted.promises.levels(levels, alpha),
    )


def evaluation_of(
    fitted: AnyFitted, tally: Tally, question: Question, what_if: WhatIf
) -> Evaluation:
    # With weights, a light row may have a finite threshold where the typical one has none.
    entries = [] if fitted.lookup.is_weighted else fitted.thresholds.thresholds
    null = {index for index, entry in enumerate(entries) if entry.threshold is None}
    return Evaluation(tally, fitted.promises, question, what_if, null)


def gate(fitted: AnyFitted, evaluation: Evaluation, gated: Gated, doubts: list[str]) -> Gate:
    """Decide the gate.

    The slices in `Gated.always` get the check that `--gate` asks for. Other slices with a guarantee
    fail the gate only by a significant shortfall, unless `--gate-each` is given.
    """
    question, cells, facts = evaluation.question, fitted.promises.cells, fitted.kind.facts
    thresholds = fitted.thresholds
    in_full, promised, scope = list(gated.always), [*evaluation.apart, *gated.further], ""
    absent = evaluation.absent_cells
    if levels := fitted.as_gated.settings.group_alpha:
        # The rate over all rows then has no level of its own.
        if not question.each:
            in_full += _without([*evaluation.apart, *_with_own_level(absent, question)], in_full)
        if len(thresholds.group_columns) > 1:  # a group's cells may each be too small to tell
            columns = {column.casefold() for column in levels}
            promised += [g for g in evaluation.groups if (g.column or "").casefold() in columns]
    if question.each:
        scope = "Every part was checked in full (--gate-each)."
        if len(thresholds.group_columns) == 1 and len(thresholds.groups) == len(cells):
            promised = list(gated.further)  # the cells are among the groups
        if len(cells) > 1:
            promised += absent
        in_full += _without([*gated.each, *_without(promised, gated.each)], gated.always)
        promised = []
    elif promised := _without(promised, in_full):
        scope = "Each further part" if len(in_full) > 1 else "Each part"
        scope += " with a promise of its own was checked only for a significant shortfall"
        if absent:
            scope += f", and {listed((each.name for each in absent), 3)} had no rows"
        scope += "." if question.gate == "significant" else "; --gate-each checks them in full."
    elif absent and levels:
        scope = f"There were no rows in {listed((each.name for each in absent), 3)}."
    if question.gate in ("strict", "significant"):  # `certified` fails without evidence
        _refuse_untested(evaluation, gated.always)
    caps = []
    if facts.price_flag and (cap := getattr(fitted.settings, facts.price_flag)) is not None:
        prices = gated.prices or [Figure(facts.price, evaluation.overall.mean_price or 0.0)]
        caps = [(price, cap) for price in prices]
    checked, others = (
        [item for row_slice in slices for item in row_slice.evidence]
        for slices in (in_full, promised)
    )
    asking = partial(flag_for, thresholds)
    return judge(question.gate, checked, others, caps, doubts, scope, asking, gated.assumed)


def _with_own_level(slices: Sequence[RowSlice], question: Question) -> list[RowSlice]:
    return [each for each in slices if any(item.limit != question.alpha for item in each.evidence)]


def _refuse_untested(evaluation: Evaluation, always: Sequence[RowSlice]) -> None:
    """A gate that no row could have failed would pass in silence."""
    evidence = [item.known or item for row_slice in always for item in row_slice.evidence]
    if evaluation.unseen == evaluation.overall.rows:
        reason = "every row is in a group that calibration did not have. Check the groups' names"
    elif not any(item.n for item in evidence) and not all(item.idle for item in evidence):
        reason = (
            "none counts towards the promised rate, as when every label is blank. Check the "
            "labels, or evaluate on more rows"
        )
    else:
        return
    raise InputError(f"--gate {evaluation.question.gate} could test no row: {reason}.")


def _without(slices: Sequence[RowSlice], known: Sequence[RowSlice]) -> list[RowSlice]:
    names = {row_slice.evidence[0].name for row_slice in known}
    return [row_slice for row_slice in slices if row_slice.evidence[0].name not in names]


def slicers_of(
    fitted: AnyFitted, table: Table, question: Question, runner: Runner
) -> dict[str, Slicer]:
    """How to divide the rows by each of `question.by`."""
    calibrated = list(map(table.find, fitted.thresholds.group_columns))
    edges = edges_by_column(table, fitted.settings.bins, question.by, "--by")
    recorded = recorded_edges(fitted.thresholds, table)
    if others := [c for c in edges if c in calibrated and edges[c] != recorded.get(c)]:
        reason = "which the thresholds were calibrated by. They keep their own groups"
        refuse(["--bins"], f"on {quoted(others[0])}, {reason}")
    return slicers(table, question.by, runner, calibrated, edges | recorded)
