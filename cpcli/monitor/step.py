"""One step of the monitor: a state and a batch give the next state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from itertools import pairwise, zip_longest
from typing import cast

import numpy as np
from msgspec.structs import replace

from cpcli import __version__
from cpcli.batches import Ints, take
from cpcli.formats.state import Alarm, MonitorState, Period, SeenBatch
from cpcli.formats.thresholds import Thresholds, origin_of
from cpcli.lazy import pl
from cpcli.messages import InputError, note, warn
from cpcli.monitor import adaptation, history, memory, ordering, waiting
from cpcli.monitor.testing import tested
from cpcli.monitor.watching import Observed, Watch
from cpcli.stats import draws
from cpcli.tables.checking.times import spelled_time

FALSE_ALARMS = 0.01
SHOWN_THRESHOLDS = 5
_MOST_BATCHES = 1000


@dataclass(frozen=True)
class Step:
    state: MonitorState
    rows: int
    new_rows: int = 0
    new_labels: int = 0
    late_labels: int = 0
    """Of the new labels, those of rows that were seen before."""
    before: Sequence[Period] = ()
    """The history without this batch."""
    released: int = 0
    """The labels that waited for the rest of their batch, and were tested in this step."""

    @property
    def repeated(self) -> bool:
        return not (self.new_rows or self.new_labels or self.released)


def fresh_state(thresholds: Thresholds, false_alarms: float, unit: str | None) -> MonitorState:
    return MonitorState(
        format_version=2,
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


def step(state: MonitorState, watch: Watch, cap: float | None, in_order: bool = False) -> Step:
    """`cap` is the largest step of adaptation, or None to leave the thresholds as they are."""
    batch, before = watch.batch, state
    seen = SeenBatch(f"{draws.checksum(batch.contents):016x}", batch.size)
    if seen in state.batches:
        return Step(state, batch.size)
    # Only now, since a log that was fed before may have been routed by earlier thresholds.
    batch.check_losses()
    if watch.is_reweighted and not batch.labelled.any():
        raise InputError(
            "These thresholds are for data that differs from the calibration table, so a batch "
            "without labels or outcomes cannot be tested against that table."
        )
    known = memory.recall(state, watch)
    new: Ints = np.flatnonzero(known.is_new)
    new = new if in_order else ordering.ordered(batch, new, watch.fitted.seed)
    times = None if batch.times is None else batch.times[new]
    label_times = None if batch.known is None else batch.known[new]
    has_order = in_order or times is not None
    one_period = [len(new)] if len(new) else []
    ends = ordering.period_ends(len(new), times) if has_order else one_period
    places = known.places.copy()
    places[new] = state.rows + np.arange(len(new))
    periods = [*state.history, *_periods(ends, times, state.batch_count + 1)]
    labels = waiting.triage(state, periods, watch, known, places)
    known = replace_fields(known, has_new_label=known.has_new_label | labels.tested)
    released = labels.released.rows.size
    if not (len(new) or known.has_new_label.any() or released):
        return Step(state, batch.size)

    batches = [*state.batches, seen]
    state = replace(
        waiting.with_waiting(state, labels.waiting),
        tool_version=__version__,
        rows=state.rows + len(new),
        batches=batches[-_MOST_BATCHES:],
        earlier_batches=state.earlier_batches + len(batches[:-_MOST_BATCHES]),
        history=periods,
        memory=memory.remembering(state, known, new, places),
    )

    moves = bool(cap and state.adaptation and seen not in state.adaptation.batches)
    late = np.flatnonzero(labels.tested & ~known.is_new)
    parts = [np.concatenate([late[np.argsort(places[late])], new])]
    # Later batches were decided under the thresholds in force, and are judged under those.
    is_first = not (before.rows or (state.adaptation and state.adaptation.updates))
    if moves and is_first and len(ends) > 1 and batch.labelled.any():
        note(f"The batch is replayed in {len(ends)} periods, adapting after each.")
        parts, watch = np.split(new, ends[:-1]), watch.held()
    alarms, unused = [], list[Observed]()
    for part, next_part in zip_longest(parts, parts[1:]):
        if len(parts) > 1:
            watch = adaptation.in_force(watch, state)
        rows = watch.observe_again(part) if len(parts) > 1 else take(batch, part)
        some = waiting.Labels(replace_fields(rows, labelled=labels.tested[part]), places[part])
        if released:  # never in a replay, which is of a first batch
            some = some.merged(labels.released)
        rows, is_new = some.rows, some.places >= before.rows
        state = _recorded(state, watch, rows, some.places, before.rows)
        state, raised = tested(state, watch, rows, some.places, is_new, bool(cap))
        alarms += [_dated(alarm, state, times, label_times, has_order) for alarm in raised]
        if moves and cap and state.adaptation:
            known_now, unused = _known_before(next_part, batch, [*unused, rows])
            if known_now.labelled.any():
                feedback = adaptation.Feedback.of(known_now)
                moved = adaptation.after(
                    state.adaptation, watch.original, watch.scored, feedback, cap
                )
                state = replace(state, adaptation=moved)
    if moves and state.adaptation and (labels.tested.any() or released):
        _warn_of_late_labels(before, len(late))
        adapted = [*state.adaptation.batches, seen][-_MOST_BATCHES:]
        state = replace(state, adaptation=replace(state.adaptation, batches=adapted))
    state = _summed_up(state, watch, alarms)
    new_labels = int(known.has_new_label.sum())
    late_labels = int((known.has_new_label & ~known.is_new).sum())
    return Step(state, batch.size, len(new), new_labels, late_labels, before.history, released)


def _known_before(
    next_part: Ints | None, batch: Observed, unused: list[Observed]
) -> tuple[Observed, list[Observed]]:
    """Of the `unused` rows, those whose labels may decide the next part of a replay, and the rest.

    After the last part, every label in the batch is known.
    """
    rows = Observed.join(unused, None)
    if next_part is None or batch.times is None or batch.known is None:
        return rows, []
    known = pl.concat([each.known for each in unused if each.known is not None])
    rows = replace_fields(rows, times=None, known=known)
    has_come = (known < batch.times[int(next_part[0])]).fill_null(False).to_numpy()
    return take(rows, np.flatnonzero(has_come)), [take(rows, np.flatnonzero(~has_come))]


def _periods(ends: list[int], times: pl.Series | None, batch: int) -> list[Period]:
    return [
        Period(
            rows=end - start,
            batches=(batch, batch),
            times=None
            if times is None
            else (spelled_time(times[start]), spelled_time(times[end - 1])),
        )
        for start, end in pairwise([0, *ends])
    ]


def _recorded(
    state: MonitorState, watch: Watch, rows: Observed, places: Ints, first_new: int
) -> MonitorState:
    is_new = places >= first_new
    thresholds = state.adaptation.thresholds[:SHOWN_THRESHOLDS] if state.adaptation else []
    periods = history.with_decisions(state.history, places[is_new], rows.price[is_new], thresholds)
    sampled = watch.thresholds.settings.one_row_a_unit
    _, of_cell = watch.fitted.promises.as_promised[0]  # as for the overall rate of `evaluate`
    rows = watch.in_merged_cells(rows, of_cell)
    return replace(state, history=history.with_losses(periods, places, rows, watch.rates, sampled))


def _dated(
    alarm: Alarm,
    state: MonitorState,
    times: pl.Series | None,
    label_times: pl.Series | None,
    has_order: bool,
) -> Alarm:
    """Add batches and times to an alarm.

    `times` are those of the state's last rows. An earlier row gets the time at which its period
    began. With `label_times`, a violation is dated when the last of the labels behind it came.
    """

    def time_of(row: int) -> str | None:
        if times is not None and row > state.rows - len(times):
            return spelled_time(times[row - state.rows - 1])
        return history.locate(state.history, row - 1)[1]

    time = time_of(alarm.row)
    if alarm.kind == "violation" and label_times is not None and times is not None:
        rows = max(0, alarm.row - state.rows + len(times))
        if (latest := pl.concat([times[:rows], label_times[:rows]]).max()) is not None:
            time = spelled_time(cast(float, latest))
    return replace(
        alarm,
        batch=state.batch_count,
        change_batch=history.locate(state.history, alarm.change_row - 1)[0],
        time=time,
        change_time=time_of(alarm.change_row),
        shuffled=not has_order,
    )


def _summed_up(state: MonitorState, watch: Watch, raised: list[Alarm]) -> MonitorState:
    firsts: dict[str, Alarm] = {}
    for alarm in (*state.alarms, *sorted(raised, key=lambda alarm: alarm.row)):
        firsts.setdefault(alarm.name, alarm)
    alarms = list(firsts.values())
    sums = {name: history.overall(state.history, name) for name in watch.rates}
    rate = history.worst(state.history, watch.rates, watch.over_units(state))
    return replace(
        state,
        violation_rate=rate,
        totals={
            name: (rate_sums.total, rate_sums.rows)
            for name, rate_sums in sums.items()
            if rate is not None
        },
        alarm=next(iter(alarms), None),
        later_alarms=alarms[1:],
        history=history.shortened(state.history),
    )


def _warn_of_late_labels(before: MonitorState, late: int) -> None:
    if late and before.adaptation and before.adaptation.updates:
        warn(
            "Late labels are judged under the thresholds now in force. The long-run rate is "
            "promised for those, and is approximate for the decisions that were made earlier."
        )
