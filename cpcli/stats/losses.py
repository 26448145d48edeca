"""What any kind tells the gates and the monitor: its promises, and each row's loss."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cpcli.batches import Batch, Bools, Floats, Ints
from cpcli.lazy import pl
from cpcli.stats.bounded import rounded
from cpcli.stats.tally import Counts, count_rows

OVERALL = "overall"
"""The name of a kind's only rate."""


@dataclass(frozen=True)
class Partition:
    """The cells merged by one column of `--each`, such as "sex F" and "sex M"."""

    column: str
    cells: Sequence[str]
    of_cell: Ints
    """For each of the finer cells, and last for unseen groups, the cell here that it is part of."""


@dataclass(frozen=True)
class Promises:
    """The rates that a calibration promises. Each rate is promised within each cell.

    A cell is a set of rows with its own thresholds, such as a class or a group.
    """

    rates: Sequence[str]
    cells: Sequence[str]
    """Such as "class cat" or "group AP". The index `len(cells)` stands for unseen groups."""
    calibrated: Floats | Ints
    """The effective number of calibration rows, as a matrix of cells by rates."""
    entries: Sequence[tuple[int, int] | None]
    """For each threshold, the cell and the rate that it controls; None if it promises nothing."""
    signed: bool = False
    """Losses are differences, and lie in [−1, 1]."""
    partitions: Sequence[Partition] = ()
    """With any, a cell is a combination of overlapping groups, and has no promise. The cells of
    these have."""
    strata: Ints | None = None
    """With overlapping groups, what each cell would be without them: its class or `--by` group.
    Like `sizes`, it ends with unseen groups."""
    stratum_names: Sequence[str] = ()
    """The names of the numbers in `strata`."""

    def merged(self, partition: Partition) -> Promises:
        """The promises within the cells of one partition."""
        assert self.strata is not None
        of_cell, count = partition.of_cell, len(partition.cells)
        calibrated = np.zeros((count, len(self.rates)))
        np.add.at(calibrated, of_cell[:-1], self.calibrated)
        entries = [place and (int(of_cell[place[0]]), place[1]) for place in self.entries]
        strata = np.zeros(count + 1, self.strata.dtype)
        strata[of_cell] = self.strata
        return Promises(self.rates, partition.cells, calibrated, entries, self.signed, (), strata)

    @property
    def as_promised(self) -> list[tuple[Promises, Ints]]:
        """Each way of dividing the rows into cells that have promises, and our cells' places."""
        merged = [(self.merged(partition), partition.of_cell) for partition in self.partitions]
        return merged or [(self, np.arange(len(self.cells) + 1))]

    @property
    def cell_of_entry(self) -> list[int]:
        return [place[0] for place in self.entries if place]

    @property
    def sizes(self) -> Ints:
        """`calibrated` in whole rows, with zeros for the cell of unseen groups."""
        return np.pad(np.round(self.calibrated), ((0, 1), (0, 0))).astype(np.int64)

    def levels(self, levels: Sequence[float], alpha: float) -> Floats:
        """The limit of each cell and rate, shaped like `sizes`, from the level of each threshold.

        Unseen groups get the level that all the cells share, or α if the cells differ.
        """
        limits = np.full(self.sizes.shape, alpha)
        for place, level in zip(self.entries, levels, strict=True):
            if place:
                limits[place] = level
        limits[-1] = np.where(np.ptp(limits[:-1], axis=0) == 0, limits[0], alpha)
        return limits

    def name(self, rate: int, where: str) -> str:
        return where if self.rates[rate] == OVERALL else f"{self.rates[rate]} in {where}"


class Loss(NamedTuple):
    """The rows' losses towards one rate."""

    values: Bools | Floats
    """In [0, 1], and 0 for a row that does not count. Booleans get the exact tests."""
    counted: Bools | None = None
    """Which rows are in the rate's denominator; None if all are."""
    unknown: Bools | None = None
    """The rows whose loss the table leaves open. The rate is then known only within a range."""
    bounds: tuple[Floats, Floats] | None = None
    """The least and the most that those rows may lose, if not 0 and 1."""


@dataclass(frozen=True)
class Losses:
    cells: Ints
    rates: Sequence[Loss]
    price: Floats | Ints | None = None
    """Each row's set size, width or cost."""
    facets: Mapping[str, Ints] = field(default_factory=dict)
    """The kind's ways to slice the rows, such as by class, as small integer codes."""
    totals: Floats | Ints | None = None
    """For a trial of other thresholds: any further sums that the kind's report needs."""

    def keys(self, batch: Batch) -> dict[str, Any]:
        facets = {f"key {name}": codes for name, codes in self.facets.items()}
        return facets | {"cell": self.cells, "unit": batch.unit_keys}

    def sums(self) -> dict[str, Any]:
        """`bad` takes an unknown loss at its most. `best_case` takes that back."""
        sums: dict[str, Any] = {"price": self.price}
        for rate, (values, counted, unknown, bounds) in enumerate(self.rates):
            bad = values
            if unknown is not None and bounds is not None:
                least, bad = (np.where(unknown, bound, values) for bound in bounds)
                sums[f"least {rate}"] = least = rounded(least)
                sums[f"least_square {rate}"] = rounded(least * least)
            elif unknown is not None:
                bad = np.maximum(values, unknown, out=values.copy(), where=unknown)
            if bad.dtype != np.bool_:
                bad = rounded(bad.astype(np.float64))
                sums[f"square {rate}"] = rounded(bad * bad)
            sums[f"bad {rate}"] = bad
            sums |= {f"n {rate}": counted, f"unknown {rate}": unknown}
        return sums


def best_case(frame: pl.DataFrame, rates: int) -> pl.DataFrame | None:
    """A tallied frame with each unknown loss at its least, or None if all losses are known."""
    changes = {}
    for rate in range(rates):
        unknown = f"unknown {rate}"
        if unknown not in frame.columns or not frame[unknown].sum():
            continue
        for name, least in ((f"bad {rate}", "least"), (f"square {rate}", "least_square")):
            if f"{least} {rate}" in frame.columns:
                changes[name] = pl.col(f"{least} {rate}")
            elif name in frame.columns:
                changes[name] = pl.col(name) - pl.col(unknown)
        changes[unknown] = pl.lit(0)
    return frame.with_columns(**changes) if changes else None


def count_losses(losses: Losses, batch: Batch, pairs: bool) -> Counts:
    """Sums by cell and unit: for the kind's facets together, and for each `--by` column or pair."""
    keys, sums = {"cell": losses.cells, "unit": batch.unit_keys}, losses.sums()
    counts: Counts = {"rows": count_rows(losses.keys(batch), sums)}
    slices = {
        name: values if values.dtype == pl.Enum else values.cast(pl.Categorical)
        for name, values in batch.slices.items()
    }
    for names in (*combinations(slices, 1), *combinations(slices if pairs else (), 2)):
        slice_keys = {f"key {index}": slices[name] for index, name in enumerate(names)}
        counts[repr(names)] = count_rows(slice_keys | keys, sums)
    return counts


def count_trials(trials: Iterable[Losses], batch: Batch) -> Counts:
    """Sums by cell and unit for each trial of other thresholds, numbered in the column `key`."""
    frames, totals = [], list[Any]()
    for index, losses in enumerate(trials):
        frame = count_rows(losses.keys(batch), losses.sums())
        frames.append(frame.with_columns(key=index))
        totals.append([] if losses.totals is None else losses.totals)
    return {"trials": pl.concat(frames), "trial totals": np.array(totals)}
