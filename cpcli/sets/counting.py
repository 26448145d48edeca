"""What one labelled batch adds to an evaluation of sets."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cpcli.batches import ClassBatch, Ints
from cpcli.lazy import pl
from cpcli.sets.calibration import content_keys
from cpcli.sets.cells import Cells
from cpcli.sets.referral import count_doubt
from cpcli.sets.rule import Limits, SetRule, set_sizes
from cpcli.stats import draws
from cpcli.stats.tally import Counts, count_rows

CONFIDENCE_EDGES = (0.2, 0.4, 0.6, 0.8, 0.9, 0.99)


def facet(*columns: str) -> str:
    """The name under which the counts for one `--by` column, or a pair, are tallied."""
    return repr(columns)


class SetCounter:
    def __init__(self, rule: SetRule, variants: Sequence[Limits]) -> None:
        self._rule, self._variants = rule, variants
        self._cells = Cells(rule.thresholds)

    def __call__(self, batch: ClassBatch) -> Counts:
        rows = np.arange(batch.size)
        outcomes = (
            (set_sizes(members), ~members[rows, batch.truth])
            for members in self._rule.variants(batch, self._variants)
        )
        size, missed = next(outcomes)
        top = batch.probs.max(axis=1)
        keys = {"cell": self._cells.of_rows(batch.truth, batch.groups), "unit": batch.units}
        sums = {"n": pl.repeat(1, batch.size, eager=True), "bad": missed, "size": size}
        single = {"single": size == 1, "single_bad": (size == 1) & missed}

        def by(key: Ints | pl.Series, second: pl.Series | None = None) -> pl.DataFrame:
            return count_rows({"key": key, "second_key": second, **keys}, sums)

        counts = count_doubt(batch.probs, batch.truth, top)
        counts["class"] = count_rows({"key": batch.truth, **keys}, sums | single)
        counts["size"] = by(size)
        top = top.astype(np.float32, copy=False)
        counts["confidence"] = by(sum(top >= np.float32(edge) for edge in CONFIDENCE_EDGES))  # type: ignore[arg-type]
        for column, values in batch.slices.items():
            counts[facet(column)] = by(values)
        for first, second in combinations(batch.slices, 2):
            counts[facet(first, second)] = by(batch.slices[first], batch.slices[second])
        counts["variants"] = np.array([(m.sum(), s.sum(), (s != 1).sum()) for s, m in outcomes])
        counts["checksum"] = draws.checksum_if_short(
            batch, self._rule.thresholds.fingerprint, content_keys
        )
        return counts
