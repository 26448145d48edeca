"""What one labelled batch adds to an evaluation of sets, beside its losses."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from cpcli.kinds.sets.batch import ClassBatch
from cpcli.kinds.sets.referral import count_doubt
from cpcli.stats.losses import Losses
from cpcli.stats.tally import Counts

_CONFIDENCE_EDGES = (0.2, 0.4, 0.6, 0.8, 0.9, 0.99)
CONFIDENCE_BINS = [f"{low:g} to {high:g}" for low, high in pairwise([0, *_CONFIDENCE_EDGES, 1])]
_SIZE_EDGES = (1, 2, 4, 11, 101)
SIZE_STRATA = ["0", "1", "2 to 3", "4 to 10", "11 to 100", "over 100"]


def count(batch: ClassBatch, losses: Losses) -> tuple[Losses, Counts]:
    top, sizes = batch.probs.max(axis=1), np.asarray(losses.price)
    narrow = top.astype(np.float32, copy=False)
    facets: dict[str, Any] = {
        "class": batch.truth,
        "size": np.sum([sizes >= edge for edge in _SIZE_EDGES], 0, np.uint8),
        "confidence": np.sum([narrow >= np.float32(e) for e in _CONFIDENCE_EDGES], 0, np.uint8),
    }
    counts = count_doubt(batch, top)
    counts["sizes"] = np.bincount(sizes, minlength=batch.probs.shape[1] + 1)
    return replace(losses, facets=facets), counts
