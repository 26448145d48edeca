"""One step of the monitor: a state and a batch give the next state."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from cpcli import __version__
from cpcli.batches import Bools, Floats, Ints
from cpcli.formats.codec import digest
from cpcli.formats.state import Adaptation, Alarm, MonitorState, SeenBatch
from cpcli.formats.thresholds import Adaptive, LabelShift, Thresholds, Weighted
from cpcli.messages import InputError, warn
from cpcli.shift import adaptation, betting
from cpcli.shift.watching import Observed, Watch, output_events, promised_bounds
from cpcli.stats.laws import upper_bound

FALSE_ALARMS = 0.01
_LABELLED_SHARE = 0.7
"""Of the false alarms. The rest go to the test without labels, so that one stream may mix both."""
_CALIBRATION_SHARE = 0.5
"""Of either test's false alarms, to allow for an unlucky calibration set."""


@dataclass(frozen=True)
class Signal:
    """One rate to test, on some of a batch's rows."""

    name: str
    rows: Ints
    events: Bools
    bounds: Floats
    level: float


@dataclass(frozen=True)
class Step:
    state: MonitorState
    rows: int
    labelled: bool
    repeated: bool
    rates: dict[str, tuple[int, int]]
    """This batch's violations and rows."""


def origin_of(thresholds: Thresholds) -> str:
    rule = thresholds.rule
    return rule.origin if isinstance(rule, Adaptive) else digest(thresholds)


def fresh_state(thresholds: Thresholds, false_alarms: float, unit: str | None) -> MonitorState:
    return MonitorState(
        format_version=1,
        tool_version=__version__,
        origin=origin_of(thresholds),
        false_alarms=false_alarms,
        unit=unit,
        rows=0,
        batches=[],
        violation_rate=None,
        alarm=None,
        tests={},
        totals={},
        adaptation=None,
        units_seen={},
    )


def starting_adaptation(watch: Watch) -> Adaptation:
    thresholds, rule = watch.thresholds, watch.thresholds.rule
    zeros = [0] * len(thresholds.thresholds)
    return Adaptation(
        updates=rule.updates if isinstance(rule, Adaptive) else 0,
        batches=[],
        levels=rule.levels if isinstance(rule, Adaptive) else watch.starting_levels(),
        thresholds=[entry.threshold for entry in thresholds.thresholds],
        largest_batch=zeros,
        n=zeros,
        violations=zeros,
    )


def adapted_thresholds(watch: Watch, state: MonitorState) -> Thresholds:
    adapting = state.adaptation
    assert adapting is not None
    pairs = zip(watch.thresholds.thresholds, adapting.thresholds, strict=True)
    entries = [replace(entry, threshold=value) for entry, value in pairs]
    rule = Adaptive(state.origin, adapting.updates, adapting.levels)
    return watch.adapted(replace(watch.thresholds, thresholds=entries, rule=rule))


def step(state: MonitorState, watch: Watch, cap: float | None) -> Step:
    """`cap` is the largest step of adaptation, or None to leave the thresholds as they are."""
    batch, labelled = watch.observe_batch()
    rates = {
        name: (int((counted & violated).sum()), int(counted.sum()))
        for name, counted, violated in zip(
            watch.rates, batch.counted.T, batch.violated.T, strict=True
        )
        if labelled
    }
    seen = SeenBatch(f"{batch.checksum:016x}", len(batch))
    if seen in state.batches:
        return Step(state, len(batch), labelled, True, {})

    kind: Literal["violation", "shift"] = "violation" if labelled else "shift"
    known_units = np.frombuffer(state.units_seen.get(kind, b""), "<u8")
    independent = batch.first_of_each_unit(known_units)
    _warn_of_returning_units(batch, independent)
    if labelled:
        signals = _violations(state, watch, batch, independent, adapting=cap is not None)
    else:
        signals = _shifts(state, watch, batch, independent)
    tests, alarms = dict(state.tests), []
    for signal in (signal for signal in signals if len(signal.rows)):
        earlier, rows = tests.get(signal.name, betting.FRESH), state.rows + signal.rows
        tests[signal.name], crossing = betting.advance(
            earlier, signal.events, signal.bounds, rows, signal.level
        )
        if crossing:
            row, change_row = crossing.row + 1, crossing.change_row + 1
            alarms.append(Alarm(kind=kind, name=signal.name, row=row, change_row=change_row))

    totals = dict(state.totals)
    for name, (violations, n) in rates.items():
        before = totals.get(name, (0, 0))
        totals[name] = (before[0] + violations, before[1] + n)
    units = np.union1d(known_units, batch.units).astype("<u8").tobytes()
    state = replace(
        state,
        rows=state.rows + len(batch),
        batches=[*state.batches, seen],
        violation_rate=max((bad / n for bad, n in totals.values() if n), default=None),
        alarm=state.alarm or min(alarms, key=lambda alarm: alarm.row, default=None),
        tests=tests,
        totals=totals,
        units_seen=state.units_seen | {kind: units} if units else state.units_seen,
    )
    if cap is not None and labelled and state.adaptation and seen not in state.adaptation.batches:
        moved = _adapted(state.adaptation, watch, batch, cap)
        state = replace(state, adaptation=replace(moved, batches=[*moved.batches, seen]))
    return Step(state, len(batch), labelled, False, rates)


def _adapted(before: Adaptation, watch: Watch, batch: Observed, cap: float) -> Adaptation:
    by_cell = [
        _by_cell(watch, batch.cells, rows)
        for rows in (batch.counted, batch.counted & batch.violated)
    ]
    n, violations = (
        np.array([counts[place] if place else 0 for place in watch.entry_of()])
        for counts in by_cell
    )
    moved = adaptation.updated(before, n, violations, watch.thresholds.alpha, cap)
    return replace(moved, thresholds=watch.thresholds_at(moved.levels))


def _by_cell(watch: Watch, cells: Ints, rows: Bools) -> Ints:
    """Cells by rates: how many rows are marked."""
    count = len(watch.calibrated)
    return np.column_stack([np.bincount(cells[own], minlength=count) for own in rows.T])


def _warn_of_returning_units(batch: Observed, independent: Bools) -> None:
    units, new = len(np.unique(batch.units)), int(independent.sum())
    if 2 * new < units:
        warn(
            f"Only {new:,} of this batch's {units:,} units are new. The test takes one row of each "
            "unit, ever, so it is nearly blind to this batch. If the same units keep returning, "
            "use `cp evaluate --unit` on each batch instead."
        )


def _violations(
    state: MonitorState, watch: Watch, batch: Observed, independent: Bools, adapting: bool
) -> Iterator[Signal]:
    budget = state.false_alarms * _LABELLED_SHARE
    risk = budget * _CALIBRATION_SHARE / (len(watch.cells) * len(watch.rates))
    levels = np.full(watch.calibrated.shape, watch.thresholds.alpha)
    if (
        adapting and state.adaptation
    ):  # a level above α is meant to give more violations for a while
        for place, level in zip(watch.entry_of(), state.adaptation.levels, strict=True):
            if place:
                levels[place] = max(levels[place], level)
    bounds = promised_bounds(watch.calibrated, levels, risk)
    if state.unit:
        bounds = _bounds_for_units(watch, levels, risk)
    level = budget * (1 - _CALIBRATION_SHARE) / len(watch.rates)
    apart = watch.cells if len(watch.cells) > 1 else []
    for index, name in enumerate(watch.rates):
        rows = np.flatnonzero(batch.counted[:, index] & independent)
        rows = rows[batch.cells[rows] < len(watch.cells)]
        parts = [(name, rows, level / 2 if apart else level)]
        parts += [
            (f"{name} in {apart[cell]}", rows[batch.cells[rows] == cell], level / 2 / len(apart))
            for cell in (np.unique(batch.cells[rows]) if apart else ())
        ]
        for title, own, share in parts:
            yield Signal(
                title, own, batch.violated[own, index], bounds[batch.cells[own], index], share
            )


def _bounds_for_units(watch: Watch, levels: Floats, risk: float) -> Floats:
    """A unit's first row need not be a typical row, so its rate is measured on calibration too."""
    reference = watch.observe_calibration()
    first = reference.counted & reference.first_of_each_unit(np.zeros(0, np.uint64))[:, None]
    units = _by_cell(watch, reference.cells, first)
    violations = _by_cell(watch, reference.cells, first & reference.violated)
    measured = np.vectorize(upper_bound)(violations, units, risk)
    return np.asarray(np.maximum(promised_bounds(units, levels, risk), measured))


def _shifts(
    state: MonitorState, watch: Watch, batch: Observed, independent: Bools
) -> Iterator[Signal]:
    if isinstance(watch.thresholds.rule, Weighted | LabelShift):
        raise InputError(
            "These thresholds are for data that differs from the calibration table, so a batch "
            "without labels or outcomes cannot be tested against that table."
        )
    budget = state.false_alarms * (1 - _LABELLED_SHARE)
    reference = watch.observe_calibration()
    outputs = reference.outputs[reference.first_of_each_unit(np.zeros(0, np.uint64))]
    found = output_events(outputs, batch.outputs, watch.outputs, budget * _CALIBRATION_SHARE)
    for name, counted, events, bound in found:
        rows = np.flatnonzero(counted & independent)
        level = budget * (1 - _CALIBRATION_SHARE) / len(found)
        yield Signal(name, rows, events[rows], np.full(len(rows), bound), level)
