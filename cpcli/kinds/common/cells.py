"""A cell is the rows that are calibrated together: all, or one group, class or cluster."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cpcli.batches import Batch, Floats, Ints, group_index
from cpcli.formats.thresholds import LabelShift, Thresholds, Weighted
from cpcli.kinds.common.overlap import numbered, with_overlap
from cpcli.lazy import pl
from cpcli.messages import listed, quoted
from cpcli.names import group_name
from cpcli.stats.losses import OVERALL, Promises
from cpcli.weights.quantile import WeightedQuantile, noise_size


def group_cells(groups: pl.Series | None, known: Sequence[str], rows: int) -> Ints:
    """Each row's place among the known groups. One past the last stands for any other."""
    return np.zeros(rows, np.int32) if groups is None else group_index(groups, known)


def with_group_cells(thresholds: Thresholds, scores: pl.DataFrame) -> pl.DataFrame:
    """Scored rows, with their group's number as their `cell`."""
    groups = scores.get_column("group", default=None)
    return scores.with_columns(cell=group_cells(groups, thresholds.groups, len(scores)))


def values_by_cell(rows: pl.DataFrame, cells: int, column: str) -> list[Floats]:
    found = rows.group_by("cell").agg(column)
    by_cell = dict(zip(found["cell"], found[column], strict=True))
    return [by_cell[cell].to_numpy() if cell in by_cell else np.zeros(0) for cell in range(cells)]


def each_group(thresholds: Thresholds) -> str:
    """Completes "within …"."""
    crossed, each = thresholds.crossed_columns, thresholds.settings.each
    within = f"each {'combination' if len(crossed) > 1 else 'group'} of {listed(crossed)}"
    if not each:
        return within
    overlapping = " and ".join(f"each group of {quoted(column)}" for column in each)
    if len(each) > 1:
        overlapping += " (not each combination of them)"
    return f"{overlapping}, in {within}" if crossed else overlapping


def entry_sizes(thresholds: Thresholds) -> list[float]:
    """The effective number of calibration rows behind each threshold."""
    rule = thresholds.rule
    if isinstance(rule, Weighted) and rule.effective_n:
        return list(map(noise_size, rule.tails, rule.effective_n))
    if isinstance(rule, LabelShift):
        return [rule.noise_n or rule.effective_n] * len(thresholds.thresholds)
    return [entry.n for entry in thresholds.thresholds]


def by_groups(
    thresholds: Thresholds, rates: Sequence[str] = (OVERALL,), sizes: Sequence[float] = ()
) -> Promises:
    """Promises with one cell for each group. A group's first entries each bound one of `rates`.

    `sizes` gives, for each entry, the number of calibration rows that count towards its rate. By
    default all do.
    """
    width, count = thresholds.width, len(thresholds.thresholds)
    calibrated = np.reshape(sizes or entry_sizes(thresholds), (-1, width))[:, : len(rates)]
    places = (divmod(index, width) for index in range(count))
    promises = Promises(
        rates,
        [f"group {group}" for group in thresholds.groups] or ["all"],
        calibrated,
        [place if place[1] < len(rates) else None for place in places],
    )
    return with_overlap(promises, thresholds)


class ThresholdLookup:
    """Gives each row its group's thresholds, with a column for each entry. Null is infinity."""

    def __init__(self, thresholds: Thresholds) -> None:
        self.groups, width = thresholds.groups, thresholds.width
        values = [entry.value for entry in thresholds.thresholds] + [np.inf] * width
        self.values: Floats = np.reshape(values, (-1, width))
        """A row for each group, and a last one for groups that calibration did not have."""
        tails = thresholds.rule.tails if isinstance(thresholds.rule, Weighted) else []
        self._quantiles = [WeightedQuantile(tail, thresholds.alpha) for tail in tails]
        self.is_weighted = bool(tails)
        self._thresholds = thresholds

    def cells(self, batch: Batch) -> Ints:
        return group_cells(batch.groups, self.groups, batch.size)

    def strata(self, batch: Batch) -> Ints:
        """Each row's stratum: a part of the table that may be labelled or audited at its own rate.

        Usually that is the row's group. With several `--each` columns, a group of one holds rows of
        several groups of another, and its rate depends on their mix. A stratum is then a `--by`
        group, or the whole table.
        """
        cells = self.cells(batch)
        return cells if len(self._thresholds.settings.each) < 2 else self._stratum_of_group[cells]

    @cached_property
    def _stratum_of_group(self) -> Ints:
        crossed, groups = len(self._thresholds.crossed_columns), self._thresholds.values_of_groups
        return numbered([group_name(values[:crossed]) for values in groups])[1]

    def __call__(self, batch: Batch) -> Floats:
        """A row of thresholds for each of the batch's rows, or a single one that serves all."""
        if not self.is_weighted:
            return self.values[:1] if batch.groups is None else self.values[self.cells(batch)]
        assert batch.weights is not None
        cells, width = self.cells(batch), self.values.shape[1]
        thresholds = np.full((batch.size, width), np.inf)
        for cell in np.unique(cells[cells < len(self.values) - 1]):
            in_cell = cells == cell
            for column in range(width):
                quantile = self._quantiles[cell * width + column]
                thresholds[in_cell, column] = quantile(batch.weights[in_cell])
        return thresholds
