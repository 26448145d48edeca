"""Applying thresholds to rows: which labels are flagged, and what each row then loses."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cpcli.batches import Bools
from cpcli.kinds.cells import Limits
from cpcli.kinds.cutoffs import Cutoffs, lac_scores
from cpcli.kinds.multilabel.batch import LabelBatch
from cpcli.kinds.multilabel.stored import LabelThresholds
from cpcli.stats.losses import Loss
from cpcli.tables.writers.lists import set_sizes


class FlagRule:
    """A label is flagged when its 1 − p is at most its threshold."""

    def __init__(self, thresholds: LabelThresholds) -> None:
        self.limits = limits = Limits(thresholds)
        self._fewer_is_safer = thresholds.settings.loss == "false"
        if self._fewer_is_safer:
            limits.values = np.where(np.isinf(limits.values), -np.inf, limits.values)
        self._cutoffs = Cutoffs(limits)

    def __call__(self, batch: LabelBatch) -> Bools:
        """Rows by labels."""
        if self._fewer_is_safer:
            batch = replace(batch, rounding=-batch.rounding)
        if self._cutoffs.suit(batch):
            return self._cutoffs.reached(batch.probs, batch)
        return lac_scores(batch.probs, batch.rounding) <= self.limits(batch)


def row_losses(thresholds: LabelThresholds, flags: Bools, truth: Bools) -> list[Loss]:
    """One for each promised rate."""
    if thresholds.settings.loss == "false":
        return [Loss(set_sizes(flags & ~truth) / set_sizes(flags).clip(1))]
    missed = truth & ~flags
    if thresholds.per_label:
        return list(map(Loss, missed.T, truth.T))
    misses, true = set_sizes(missed), set_sizes(truth)
    is_share = thresholds.settings.loss == "missed"
    return [Loss(misses / true.clip(1) if is_share else misses > 0, true > 0)]
