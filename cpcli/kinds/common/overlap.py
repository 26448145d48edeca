"""`--each`: groups that overlap, such as each sex and each age band.

Every combination of the groups has a threshold, so a row is decided by a look-up as under `--by`.
The promise is for each group, and not for a combination.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cpcli.batches import Floats, Ints
from cpcli.formats.thresholds import Choices, Thresholds
from cpcli.kinds.common.units import one_row_each, worst_of_each_unit
from cpcli.lazy import pl
from cpcli.messages import InputError
from cpcli.names import group_name
from cpcli.settings.flags import refuse
from cpcli.stats.losses import Partition, Promises
from cpcli.stats.quantile import cell_sizes, conformal_quantiles
from cpcli.stats.quantile_regression import combination_thresholds


def numbered(names: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct names, and each name's number among them. A last number is for unseen groups."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return list(numbers), np.array([*map(numbers.get, names), len(numbers)], np.int32)


def with_overlap(
    promises: Promises, thresholds: Thresholds, in_group: Sequence[str] = ("",)
) -> Promises:
    """Add the partitions of `--each`, if any. `in_group` names the cells within one group."""
    if not (thresholds.settings.each and thresholds.groups):
        return promises
    crossed, values = len(thresholds.crossed_columns), thresholds.values_of_groups
    within = [f"group {group_name(each[:crossed])}" if crossed else "" for each in values]

    def merged(names_of_groups: Sequence[str]) -> tuple[list[str], Ints]:
        distinct, of_group = numbered(names_of_groups)
        first = of_group[:-1] * len(in_group)
        names = [", ".join(filter(None, (group, cell))) for group in distinct for cell in in_group]
        of_cell = np.append(first[:, None] + np.arange(len(in_group)), len(names))
        return names, of_cell.astype(np.int32)

    partitions = []
    for place, column in enumerate(thresholds.settings.each, crossed):
        groups = (f"{column} {each[place]}" for each in values)
        names = [", ".join(filter(None, pair)) for pair in zip(within, groups, strict=True)]
        partitions.append(Partition(column, *merged(names)))
    stratum_names, strata = merged(within)
    return replace(promises, partitions=partitions, strata=strata, stratum_names=stratum_names)


def refuse_each(choices: Choices, rule: str) -> None:
    """For a rule under which a more cautious threshold may do worse."""
    if choices.each:
        reason = "its rate can rise as a threshold gets more cautious. Cross the columns with --by"
        refuse(["--each"], f"with {rule}: {reason}")


def most_cautious(promises: Promises, fit: Callable[[Partition], ArrayLike]) -> Floats:
    """For each cell, the highest of the thresholds that its groups would get by themselves.

    `fit` gives a threshold, or a line of them, for each cell of a partition. No row of a group
    loses more than it would under that group's own threshold, so each group keeps its promise.
    """
    of_cells = [np.asarray(fit(each))[each.of_cell[:-1]] for each in promises.partitions]
    return np.asarray(np.max(of_cells, axis=0))


def in_cells_of(partition: Partition, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(cell=partition.of_cell[rows["cell"].to_numpy()])


def overlapping_quantiles(
    promises: Promises, rows: pl.DataFrame, levels: Sequence[float], choices: Choices
) -> tuple[Sequence[float], list[int]]:
    """Each cell's threshold and number of rows, for rows with a `cell` and a `score`."""
    assert promises.strata is not None
    rows = rows.with_columns(stratum=promises.strata[rows["cell"].to_numpy()])
    if choices.one_row_a_unit:
        rows = one_row_each(rows, ["stratum"], choices.seed)

    def by_rank(partition: Partition) -> list[float]:
        of_merged = np.zeros(len(partition.cells))
        of_merged[partition.of_cell[:-1]] = levels
        merged = in_cells_of(partition, rows)
        if choices.whole_unit:
            merged = worst_of_each_unit(merged)
        return conformal_quantiles(merged, of_merged.tolist(), choices.confidence)

    # The regression needs each observation to be in one combination, which a whole unit is not.
    if choices.confidence or choices.whole_unit:
        values = most_cautious(promises, by_rank)
    else:
        values = _by_regression(promises, rows, levels)
    return values.tolist(), cell_sizes(rows, len(levels), "unit" if choices.whole_unit else None)


def _by_regression(promises: Promises, rows: pl.DataFrame, levels: Sequence[float]) -> Floats:
    """One quantile regression in each stratum."""
    assert promises.strata is not None
    if not rows["score"].is_finite().all():
        raise InputError(
            "--each needs finite scores, but some rows have an error and a scale of 0, such as "
            "their std. Use --score absolute, or cross the columns with --by."
        )
    values = np.full(len(levels), np.inf)
    for (stratum,), its_rows in rows.partition_by("stratum", as_dict=True).items():
        cells = np.flatnonzero(promises.strata[:-1] == stratum)
        if not len(cells):  # rows of unseen groups
            continue
        groups, so_far = [], 0
        for partition in promises.partitions:
            found, numbers = np.unique(partition.of_cell[cells], return_inverse=True)
            groups.append(numbers + so_far)
            so_far += len(found)
        combination = np.searchsorted(cells, its_rows["cell"].to_numpy())
        scores = its_rows.select("score", combination=combination)
        values[cells] = combination_thresholds(scores, np.column_stack(groups), levels[cells[0]])
    return values
