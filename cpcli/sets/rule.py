"""Applying thresholds to rows: which classes are in each set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from cpcli.arrays import from_numpy
from cpcli.batches import Bools, ClassBatch, Floats, Ints, group_index
from cpcli.formats.thresholds import SetThresholds, Weighted
from cpcli.sets.cells import Cells
from cpcli.sets.ranking import FEW_CLASSES
from cpcli.sets.scores import RANKED, score_blocks
from cpcli.stats.weighted import WeightedQuantile

_SPARSE = 30
"""With fewer members than one in this many, sorting them is quicker than transposing all."""


class Limits:
    """The threshold of each row and class."""

    def __init__(self, thresholds: SetThresholds) -> None:
        self._values = np.array([*(entry.limit for entry in thresholds.thresholds), np.inf])
        self._per_class, self._groups = thresholds.per_class, thresholds.groups
        tails = thresholds.rule.tails if isinstance(thresholds.rule, Weighted) else []
        self._quantiles = [WeightedQuantile(tail, thresholds.alpha) for tail in tails]
        finite = self._values[self._values < np.inf]
        self.highest = np.inf if tails else float(finite.max(initial=0))
        """No finite threshold is above this."""

    def __call__(self, batch: ClassBatch) -> Floats:
        entry = (
            np.zeros(1, np.int64)
            if batch.groups is None
            else group_index(batch.groups, self._groups)
        )
        limits = self._values[None, :-1] if self._per_class else self._values[entry][:, None]
        if self._quantiles:
            assert batch.weights is not None
            entry, limits = np.broadcast_to(entry, batch.size), np.full((batch.size, 1), np.inf)
            for index in np.unique(entry[entry < len(self._quantiles)]):
                own = entry == index
                limits[own, 0] = self._quantiles[index](batch.weights[own])
        return np.broadcast_to(limits, batch.probs.shape)


class SetRule:
    def __init__(
        self, thresholds: SetThresholds, non_empty: bool = False, seed: int | None = None
    ) -> None:
        self.thresholds = thresholds
        self._non_empty = non_empty
        self._seed = thresholds.settings.seed if seed is None else seed
        self._limits = Limits(thresholds)

    def scores(self, batch: ClassBatch, enough: float = np.inf) -> Iterator[tuple[slice, Floats]]:
        return score_blocks(self.thresholds.settings.score, batch, self._seed, "later", enough)

    def _order(self, batch: ClassBatch) -> Literal["C", "F"]:
        """The memory layout that the scores come in."""
        is_sorted = (
            self.thresholds.settings.score.name in RANKED and batch.probs.shape[1] > FEW_CLASSES
        )
        return "C" if is_sorted or batch.probs.flags.c_contiguous else "F"

    def members(self, batch: ClassBatch) -> Bools:
        """Rows by classes: whether the class is in the row's set."""
        return next(self.variants(batch, []))

    def variants(self, batch: ClassBatch, others: Sequence[Limits]) -> Iterator[Bools]:
        """`members`, then the same for other thresholds of the same score."""
        blocks = list(self.scores(batch)) if others else None
        for find_limits in (self._limits, *others):
            limits = find_limits(batch)
            members = np.empty(batch.probs.shape, np.bool_, order=self._order(batch))
            for rows, scores in blocks or self.scores(batch, find_limits.highest):
                np.less_equal(scores, limits[rows], out=members[rows])
            if self._non_empty:
                empty = np.flatnonzero(~members.any(axis=1))
                members[empty, batch.probs[empty].argmax(axis=1)] = True
            yield members


def set_sizes(members: Bools) -> Ints:
    sizes: Ints = members.view(np.uint8).sum(axis=1, dtype=np.uint16)
    return sizes.astype(np.int32)


def _codes(members: Bools, count: int) -> Ints:
    """The classes of all sets, one set after another."""
    rows, classes = members.shape
    if members.flags.f_contiguous and count * _SPARSE < members.size:
        codes, row = np.divmod(np.flatnonzero(members.T).astype(np.int32), np.int32(rows))
        return np.asarray(codes[np.argsort(row.astype(np.min_scalar_type(rows)), kind="stable")])
    flat = np.flatnonzero(members).astype(np.int32)
    return np.asarray(flat - flat // classes * classes)  # several times faster than %


def set_columns(members: Bools, classes: pa.Array) -> dict[str, pa.Array]:
    sizes = set_sizes(members)
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    names = pa.DictionaryArray.from_arrays(
        from_numpy(_codes(members, offsets[-1])), classes, safe=False
    )
    return {
        "set": pa.ListArray.from_arrays(from_numpy(offsets), names),
        "set_size": from_numpy(sizes),
        "refer": from_numpy(sizes != 1),
    }


def p_values(rule: SetRule, calibration: Sequence[Floats], batch: ClassBatch) -> Floats:
    """The share of a cell's calibration rows, this one included, that score at least as high.

    `calibration` has each cell's scores in ascending order.
    """
    scores = np.concatenate([block for _, block in rule.scores(batch)])
    cell = Cells(rule.thresholds).of_classes(batch)
    result = np.ones(scores.shape, order="F")
    for index in np.unique(cell[cell < len(calibration)]):
        own = np.s_[:, cell[0] == index] if cell.shape[1] > 1 else np.s_[cell[:, 0] == index, :]
        n = len(calibration[index])
        result[own] = (n + 1 - np.searchsorted(calibration[index], scores[own])) / (n + 1)
    return result
