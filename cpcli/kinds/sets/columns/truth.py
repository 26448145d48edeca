"""Telling the true class from a predicted one. Several tools call their prediction `label`."""

from __future__ import annotations

import numpy as np

from cpcli.batches import Floats, Ints
from cpcli.kinds.sets.columns.decoder import ClassDecoder
from cpcli.kinds.sets.columns.one_score import refuse_predicted_label
from cpcli.kinds.sets.schema import ClassColumns
from cpcli.messages import InputError, muted, quoted, warn
from cpcli.settings import Settings
from cpcli.tables.checking import cells, truth
from cpcli.tables.checking.common import Extras, Rounding
from cpcli.tables.checking.labels import LabelMatcher
from cpcli.tables.table import Table

_MANY_ROWS = 100
_FEW_CLASSES = 32
_EXPECTED_ERRORS = 5
"""A model whose probabilities expect this many errors makes none in under 1% of samples."""


def check_truth(table: Table, flags: Settings, layout: ClassColumns) -> None:
    """Refuse labels that repeat the prediction if another column may be the truth, or else warn."""
    label = layout.label
    if not label or layout.no_finding:
        return
    others = [] if flags.label else truth.rivals(table, [label, layout.predicted, *layout.probs])
    if not layout.order:
        _check_top_classes(table, label, layout.predicted or "", others)
        return
    if layout.layout == "positive" and not flags.label:
        refuse_predicted_label(table, flags, label, layout)
    may_be_swapped = bool(flags.classes or layout.positions)
    if not may_be_swapped and _errs_among_a_few_classes(table, label, layout):
        return
    decoder = ClassDecoder(table, layout, Extras(blank_labels=True), Rounding("float64"))
    chunk = truth.sample(table, [*decoder.columns, *others])
    try:
        with muted():
            batch = decoder(chunk)
    except InputError:
        return  # reading the whole table names the first bad cell
    known = batch.truth >= 0
    probs, labels = batch.probs[known], batch.truth[known]
    if not len(labels):
        return
    if may_be_swapped:
        is_label = labels[:, None] == np.arange(len(decoder.classes))
        truth.warn_if_swapped(table, decoder.classes, probs, is_label)
    if layout.layout == "positive" and len(labels) >= _MANY_ROWS and np.ptp(labels):
        _warn_if_confidence(table, layout, probs[:, decoder.classes.index(layout.order[1])])
    top = probs.max(axis=1)
    is_top = (probs[np.arange(len(labels)), labels] == top).all()
    if not (is_top or _follows_a_cutoff(probs, labels)):
        return
    sign = "the top class" if is_top else "decided by a cut-off on the probability"
    matcher = LabelMatcher(decoder.classes, layout.positions)
    for other in others:
        try:
            theirs = matcher.read(chunk, other, blanks=True)[known]
        except InputError:
            continue  # it holds something other than classes
        if ((theirs >= 0) & (theirs != labels)).any():
            raise truth.predicted_labels(table, label, other, sign, len(labels))
    if is_top and len(labels) >= _MANY_ROWS and (1 - top).sum() >= _EXPECTED_ERRORS:
        _warn_of_no_errors(table, label, len(labels))


def _errs_among_a_few_classes(table: Table, label: str, layout: ClassColumns) -> bool:
    """Whether a few columns of a wide table show that some label is not the top class.

    That settles the question without decoding all the columns twice.
    """
    is_ensemble = layout.member or layout.members
    if layout.layout != "columns" or is_ensemble or len(layout.probs) < 4 * _FEW_CLASSES:
        return False
    columns = layout.probs[:_FEW_CLASSES]
    chunk = truth.sample(table, [label, *columns])
    try:
        with muted():
            labels = LabelMatcher(layout.order, {}).read(chunk, label, blanks=True)
            values = cells.numbers(chunk, columns)
    except InputError:
        return False
    rows = np.flatnonzero((labels >= 0) & (labels < _FEW_CLASSES))
    return bool((values[rows, labels[rows]] < values[rows].max(axis=1)).any())


def _warn_if_confidence(table: Table, layout: ClassColumns, scores: Floats) -> None:
    if scores.min() >= 0.5:
        warn(
            f"{table.name}: {quoted(layout.probs[0])} is read as the probability of "
            f"{quoted(layout.order[1])}, but is at least 0.5 in all {len(scores):,} rows that were "
            "checked. If it is the confidence in a predicted class, name that with --predicted COL."
        )


def _follows_a_cutoff(probs: Floats, labels: Ints) -> bool:
    """With two classes, a tool may predict at a cut-off other than one half."""
    if probs.shape[1] != 2 or len(labels) < _MANY_ROWS or labels.min() == labels.max():
        return False
    return bool(probs[labels == 1, 1].min() > probs[labels == 0, 1].max())


def _check_top_classes(table: Table, label: str, predicted: str, others: list[str]) -> None:
    others = [column for column in others if not table.types[column].num_fields]
    chunk = truth.sample(table, [label, predicted, *others])
    labels = cells.names(chunk, label)
    if not labels.equals(cells.names(chunk, predicted)):
        return
    for other in others:
        theirs = cells.names(chunk, other)
        if (
            2 * theirs.is_in(labels.unique().to_list()).sum() > len(chunk)
            and (theirs != labels).any()
        ):
            raise truth.predicted_labels(table, label, other, "the top class", len(chunk))
    if len(chunk) >= _MANY_ROWS:
        _warn_of_no_errors(table, label, len(chunk))


def _warn_of_no_errors(table: Table, label: str, rows: int) -> None:
    warn(
        f"{table.name}: {quoted(label)} is the top class in all {rows:,} rows that were checked. "
        "If it is the model's prediction, nothing is guaranteed: --label must name the true class."
    )
