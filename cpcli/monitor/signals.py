"""Which rates the monitor tests, against what bounds, and with what share of the false alarms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpcli.batches import Bools, Floats, Ints, Keys
from cpcli.formats.state import MonitorState
from cpcli.monitor import bounds
from cpcli.monitor.watching import Observed, Watch
from cpcli.stats import draws
from cpcli.stats.losses import Promises
from cpcli.stats.signed import halved

_LABELLED_SHARE = 0.7
"""The share of the false-alarm budget for tests with labels. The rest is for tests without."""
_CALIBRATION_SHARE = 0.5
"""The share of each test's false-alarm budget that allows for an unlucky calibration set."""


@dataclass(frozen=True)
class Tested:
    """Rows for one kind of test, in the stream's order."""

    rows: Observed
    places: Ints
    partial: bool
    """The batch seems to hold only some of its units' rows."""


@dataclass(frozen=True)
class Signal:
    """One rate to test, on independent observations."""

    name: str
    places: Ints
    losses: Bools | Floats
    bounds: Floats
    level: float

    def by_unit(self, units: Keys | None) -> Signal:
        """One observation for each unit: its mean loss, at the position of a random one of its
        rows.

        Using the first row's position would put large units first.
        """
        if units is None:
            return self
        order = np.argsort(draws.mix(self.places))
        _, chosen, unit, sizes = np.unique(units[order], True, True, True)
        places = self.places[order][chosen]
        losses, unit_bounds = (
            np.bincount(unit, v[order]) / sizes for v in (self.losses, self.bounds)
        )
        then = np.argsort(places)
        return replace(self, places=places[then], losses=losses[then], bounds=unit_bounds[then])


def _units(rows: Observed, some: Ints | Bools) -> Keys | None:
    return None if rows.units is None else rows.units[some]


def violation_signals(
    state: MonitorState, watch: Watch, tested: Tested, adapting: bool
) -> Iterator[Signal]:
    """Each column of `--each` gets an equal share of the false alarms. The first of them also
    tests the rates over all rows."""
    partitions = watch.fitted.promises.as_promised
    budget = state.false_alarms * _LABELLED_SHARE / len(partitions)
    for number, (promises, of_cell) in enumerate(partitions):
        cells = _Cells(promises, of_cell, watch)
        for signal in _in_cells(state, watch, tested, cells, budget, adapting):
            if number == 0 or signal.name not in watch.rates:
                yield signal


@dataclass(frozen=True)
class _Cells:
    """One item of `Promises.as_promised`."""

    promises: Promises
    of_cell: Ints
    watch: Watch

    @cached_property
    def reference(self) -> Observed:
        """The calibration's rows, with their losses in these cells."""
        return self.watch.in_merged_cells(self.watch.reference, self.of_cell)


def _in_cells(
    state: MonitorState, watch: Watch, tested: Tested, cells: _Cells, budget: float, adapting: bool
) -> Iterator[Signal]:
    rows = watch.in_merged_cells(tested.rows, cells.of_cell)
    names, rates = cells.promises.cells, watch.rates
    apart, of_row = names if len(names) > 1 else [], cells.of_cell[rows.cells]
    together = bool(apart and state.unit)
    bounds_per_rate = len(names) + 1 if together else len(names)
    risk = budget * _CALIBRATION_SHARE / (bounds_per_rate * len(rates))
    level = budget * (1 - _CALIBRATION_SHARE) / len(rates)
    cell_bounds = _cell_bounds(state, watch, tested, cells, risk, adapting)
    for rate, name in enumerate(rates):
        counted = np.flatnonzero(rows.counted[:, rate] & (of_row < len(names)))
        # Units weigh differently overall than in a cell, so the overall rate has its own bound.
        least = _measured(cells, True, rate, risk, tested.partial) if together else 0.0
        slices = [(name, counted, least, level / 2 if apart else level)]
        slices += [
            (f"{name} in {apart[c]}", counted[of_row[counted] == c], 0, level / 2 / len(apart))
            for c in (np.unique(of_row[counted]) if apart else ())
        ]
        for title, indices, floor, share in slices:
            most = np.maximum(floor, cell_bounds[of_row[indices], rate])
            losses = rows.losses[indices, rate]
            if cells.promises.signed:
                losses, most = halved(losses), halved(most)
            signal = Signal(title, tested.places[indices], losses, most, share)
            yield signal.by_unit(_units(rows, indices))


def _cell_bounds(
    state: MonitorState, watch: Watch, tested: Tested, cells: _Cells, risk: float, adapting: bool
) -> Floats:
    promises = cells.promises
    sizes = promises.sizes[:-1]
    levels = watch.levels(promises)
    # A level above α is meant to give more violations for a while.
    if adapting and state.adaptation:
        for place, level in zip(promises.entries, state.adaptation.levels, strict=True):
            if place:
                levels[place] = max(levels[place], level)
    graded = tested.rows.losses.dtype != np.bool_
    rate_bounds = levels if promises.signed else bounds.promised(sizes, levels, risk, graded)
    for cell, rate in np.ndindex(sizes.shape) if state.unit or promises.signed else ():
        in_cell = cells.of_cell[watch.reference.cells] == cell
        found = _measured(cells, in_cell, rate, risk, tested.partial)
        rate_bounds[cell, rate] = max(float(rate_bounds[cell, rate]), found)
    return rate_bounds


def _measured(cells: _Cells, among: Bools | bool, rate: int, risk: float, partial: bool) -> float:
    reference = cells.reference
    counted = reference.counted[:, rate] & among
    if cells.promises.signed:
        return bounds.of_differences(
            reference.losses[counted, rate], _units(reference, counted), risk
        )
    return bounds.measured(
        reference.losses[counted, rate], _units(reference, counted), risk, partial
    )


def shift_signals(state: MonitorState, watch: Watch, tested: Tested) -> Iterator[Signal]:
    """Tests without labels: whether more rows fall in either tail or half of each model output."""
    rows, reference = tested.rows, watch.reference
    budget = state.false_alarms * (1 - _LABELLED_SHARE) / (4 * len(rows.output_names))
    risk, level = budget * _CALIBRATION_SHARE, budget * (1 - _CALIBRATION_SHARE)
    for name, before, now in zip(
        rows.output_names, reference.outputs.T, rows.outputs.T, strict=True
    ):
        had, has = ~np.isnan(before), ~np.isnan(now)
        for words, cut, above in _cuts(before[had]):
            events = (before[had] > cut) == above
            bound = np.full(
                has.sum(), bounds.measured(events, _units(reference, had), risk, tested.partial)
            )
            signal = Signal(
                f"{words} {name}", tested.places[has], (now[has] > cut) == above, bound, level
            )
            yield signal.by_unit(_units(rows, has))


def _cuts(values: Floats) -> list[tuple[str, float, bool]]:
    cuts = np.quantile(values, [0.1, 0.5, 0.9], method="lower") if len(values) else np.zeros(3)
    if len(values) and cuts[1] == values.max():  # most are tied at the top: cut just below them
        cuts = np.minimum(cuts, np.nextafter(cuts[1], np.float32(-np.inf)))
    return [
        ("very low", cuts[0], False),
        ("low", cuts[1], False),
        ("high", cuts[1], True),
        ("very high", cuts[2], True),
    ]
