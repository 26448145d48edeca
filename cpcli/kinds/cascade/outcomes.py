"""Sums of a batch's outcomes over chosen tasks, of which a report takes a dozen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cpcli.batches import Bools, Floats, Keys
from cpcli.kinds.cascade.batch import TierBatch, both
from cpcli.stats.bounded import rounded


class Sums(NamedTuple):
    """Each has an item for each tier. A grade counts in part."""

    succeeded: Floats
    failed: Floats
    regrets: Floats
    """The tier failed, and the last one succeeded."""
    tasks: Floats
    pending: Floats
    pending_regrets: Floats
    """The tier failed, and the last one has no outcome."""


class Outcomes:
    """Kept as bits, so that one pass over a sixty-fourth of the rows gives all the sums."""

    def __init__(self, batch: TierBatch) -> None:
        succeeded, failed, pending = map(_packed, (batch.succeeded, batch.failed, batch.pending))
        tasks = succeeded | failed | pending
        self._bits = np.array(
            [succeeded, failed, failed & succeeded[-1], tasks, pending, failed & pending[-1]]
        )
        self._grades: Floats | None = None
        if batch.succeeded.dtype != np.bool_:
            regrets = both(batch.failed, batch.succeeded[:, -1:])
            self._grades = rounded(np.array([batch.succeeded.T, batch.failed.T, regrets.T]))
        self.all = self.among(np.ones_like(batch.pending))

    def among(self, chosen: Bools) -> Sums:
        """`chosen` has tasks by tiers."""
        sums = np.bitwise_count(self._bits & _packed(chosen)).sum(2, np.uint32).astype(np.float64)
        if self._grades is not None:
            sums[:3] = np.einsum("kti,it->kt", self._grades, chosen)
        return Sums(*sums)


def _packed(marked: Bools) -> Keys:
    """Tiers by words of 64 tasks, with a bit set for each value that is not 0."""
    tasks, tiers = marked.shape
    words = np.zeros((tiers, (tasks + 63) // 64), np.uint64)
    words.view(np.uint8)[:, : (tasks + 7) // 8] = np.packbits(marked.T.astype(bool, copy=False), 1)
    return words
