"""What the monitor watches in a batch, whatever its kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from cpcli.batches import Bools, Floats, Ints, Keys, Stream, group_index, take
from cpcli.formats.state import MonitorState
from cpcli.formats.thresholds import LabelShift, Thresholds, Weighted
from cpcli.kinds.common.batch import KeyedBatch
from cpcli.kinds.protocol import AnyFitted
from cpcli.lazy import pl
from cpcli.messages import InputError
from cpcli.monitor.protocol import destinations, monitored, unlabelled_prices
from cpcli.stats import draws
from cpcli.stats.bounded import rounded
from cpcli.stats.losses import OVERALL, Losses, Promises
from cpcli.tables.checking.label_times import TimeColumns
from cpcli.tables.checking.times import joined_times

R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What the monitor keeps of each row. Matrices have a column for each rate or output."""

    size: int
    output_names: Sequence[str]
    outputs: Floats
    contents: Keys
    """Hashes of all that a row holds, whose sum tells a batch that was fed before."""
    predictions: Keys
    ids: Keys | None
    units: Keys | None
    times: pl.Series | None
    known: pl.Series | None = None
    """With `--known`, when each label came."""
    groups: Ints
    """From 1, in the calibration's order, and then one for all that it did not have; else 0."""
    routes: Ints
    price: Floats
    """NaN where it is not known."""
    labelled: Bools
    waiting: Bools
    """Without a label, and with a loss that depends on it."""
    cells: Ints
    counted: Bools
    losses: Bools | Floats

    def check_losses(self) -> None:
        if (self.labelled & self.waiting).any():
            raise InputError(
                "The batch lacks a P(success) or an outcome for a task that the thresholds in "
                "force send to that tier, so the promised rate cannot be tested. Feed a log "
                "with the thresholds that routed it, and all of a task's outcomes or none. "
                "--loss gap and regret need tiers that did not run: route with --audit 0.1, run "
                "every tier on those tasks, and log the column `audit`."
            )

    @staticmethod
    def join(parts: Iterable[Observed], columns: TimeColumns | None) -> Observed:
        held = list(parts)
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in held])
            for name in (each.name for each in fields(Observed))
            if isinstance(getattr(held[0], name), np.ndarray)
        }
        if columns and (times := [part.times for part in held if part.times is not None]):
            joined["times"] = joined_times(times, columns.time)
        if columns and (known := [part.known for part in held if part.known is not None]):
            joined["known"] = joined_times(known, columns.known, "--known").cast(times[0].dtype)
        return replace(held[0], size=sum(part.size for part in held), **joined)


@dataclass(frozen=True)
class Held:
    """A stream in memory."""

    batches: Sequence[KeyedBatch]

    def map(self, work: Callable[[KeyedBatch], R]) -> Iterator[R]:
        return map(work, self.batches)

    def only(self, rows: Ints) -> Held:
        """`rows` ascend, and count through all the batches."""
        ends = np.cumsum([batch.size for batch in self.batches])
        each = zip(self.batches, ends, np.split(rows, np.searchsorted(rows, ends)), strict=False)
        return Held(
            [
                take(batch, indices - (end - batch.size))
                for batch, end, indices in each
                if len(indices)
            ]
        )


@dataclass(frozen=True)
class Watch:
    """A calibration in force, a new batch, and the calibration's own rows."""

    fitted: AnyFitted
    """With the thresholds in force, which under adaptation are not the `original` ones."""
    original: AnyFitted
    rows: Stream[KeyedBatch]
    calibration: Stream[KeyedBatch]
    scored: pl.DataFrame
    time: TimeColumns | None = None
    """The slices of the batch that order it."""

    @property
    def thresholds(self) -> Thresholds:
        thresholds: Thresholds = self.fitted.thresholds
        return thresholds

    @property
    def is_reweighted(self) -> bool:
        """The thresholds are for data that differs from the calibration table."""
        return isinstance(self.thresholds.rule, Weighted | LabelShift)

    def over_units(self, state: MonitorState) -> bool:
        """Whether the guarantee is about units' mean rate. Under adaptation it is about rows."""
        return self.fitted.promise.is_over_units and not state.adaptation

    @cached_property
    def rates(self) -> list[str]:
        return ["miss rate" if r == OVERALL else f"{r} rate" for r in self.fitted.promises.rates]

    def levels(self, promises: Promises) -> Floats:
        """Cells by rates: what was promised."""
        return promises.levels(self.thresholds.levels, self.thresholds.alpha)[:-1]

    @cached_property
    def limits(self) -> dict[str, float]:
        """The promised level, by the name of a rate or of a rate in a cell.

        For a rate over all cells, it is the highest of their levels.
        """
        limits: dict[str, float] = {}
        for promises, _ in self.fitted.promises.as_promised:
            for rate, levels in zip(self.rates, self.levels(promises).T.tolist(), strict=True):
                in_cells = zip(promises.cells, levels, strict=True)
                limits |= {f"{rate} in {cell}": level for cell, level in in_cells}
                limits[rate] = max(levels)
        return limits

    @cached_property
    def batch(self) -> Observed:
        labelled = any(map(np.any, self.rows.map(self.fitted.is_labelled)))
        found = self._observe(self.rows, labelled, is_new=True)
        if labelled and not found.waiting.any():
            # A log may leave out the outcomes on which no promised rate depends.
            return replace(found, labelled=np.ones(found.size, np.bool_))
        if not labelled and np.isnan(found.outputs).all():
            raise InputError(
                "The batch has no predictions and no labels or outcomes: every value is blank. "
                "Check the job that wrote it."
            )
        return found

    @cached_property
    def reference(self) -> Observed:
        return self._observe(self.calibration, labelled=True, is_new=False)

    def held(self) -> Watch:
        """A copy with both tables in memory, to replay them under other thresholds."""
        rows, calibration = (Held(list(s.map(lambda b: b))) for s in (self.rows, self.calibration))
        return replace(self, rows=rows, calibration=calibration)

    def observe_again(self, rows: Ints) -> Observed:
        """Some rows of a batch that is `held`."""
        assert isinstance(self.rows, Held)
        ascending, labelled = (
            np.sort(rows),
            any(map(np.any, self.rows.map(self.fitted.is_labelled))),
        )
        found = self._observe(self.rows.only(ascending), labelled, is_new=True)
        found.check_losses()
        return take(found, np.searchsorted(ascending, rows))

    def _observe(self, rows: Stream[KeyedBatch], labelled: bool, is_new: bool) -> Observed:
        fitted, groups, width = self.fitted, self.thresholds.groups, len(self.rates)

        watched, time = monitored(fitted), self.time if is_new else None

        def observe(batch: KeyedBatch) -> Observed:
            losses = fitted.losses(batch) if labelled else None
            price = losses.price if losses else unlabelled_prices(fitted, batch)
            outputs, nobody = watched.model_outputs(batch), np.zeros(batch.size, np.bool_)
            units = None if batch.units is None else draws.series_keys(batch.units)
            contents = draws.with_context(draws.with_ids(batch.content_keys(), batch.ids), batch)
            group = 0 if batch.groups is None else group_index(batch.groups, groups) + 1
            found = Observed(
                size=batch.size,
                output_names=list(outputs),
                outputs=np.column_stack(list(outputs.values())).astype(np.float32),
                contents=draws.mix(contents if units is None else draws.mix(contents) + units),
                predictions=batch.prediction_keys(),
                ids=None if batch.ids is None else draws.text_keys(batch.ids),
                units=units,
                times=batch.slices[time.time] if time else None,
                known=batch.slices[time.known] if time and time.known != time.time else None,
                groups=np.full(batch.size, group, np.int32),
                routes=np.full(batch.size, destinations(fitted, batch), np.int32),
                price=np.full(batch.size, np.nan if price is None else price, np.float64),
                labelled=nobody | fitted.is_labelled(batch),
                waiting=~nobody,
                cells=np.zeros(batch.size, np.int32),
                counted=np.zeros((batch.size, width), np.bool_),
                losses=np.zeros((batch.size, width), np.bool_),
            )
            return _with_losses(found, losses) if losses else found

        found = Observed.join(rows.map(observe), self.time)
        whole_unit = self.thresholds.settings.whole_unit
        return _as_whole_units(found, found.cells) if whole_unit else found

    def in_merged_cells(self, rows: Observed, of_cell: Ints) -> Observed:
        """The rows' losses for one item of `Promises.as_promised`. Under `--each`, a whole unit is
        lost in a group if it is lost in any of the group's combinations."""
        if self.thresholds.settings.whole_unit and self.thresholds.settings.each:
            return _as_whole_units(rows, of_cell[rows.cells])
        return rows


def _as_whole_units(rows: Observed, cells: Ints) -> Observed:
    """Each row takes the highest loss of its unit in its cell, which so becomes their mean too."""
    frame = pl.DataFrame({"unit": rows.units, "cell": cells})
    highest = pl.max("lost").over("unit", "cell")
    worst = [
        frame.with_columns(lost=lost).select(highest).to_series().to_numpy()
        for lost in (rows.losses * rows.counted).T
    ]
    return replace(rows, losses=np.column_stack(worst) * rows.counted)


def _with_losses(rows: Observed, losses: Losses) -> Observed:
    unknown = np.column_stack(
        [~rows.labelled if loss.unknown is None else loss.unknown for loss in losses.rates]
    )
    counted = ~unknown
    for rate, loss in enumerate(losses.rates):
        counted[:, rate] &= True if loss.counted is None else loss.counted
    values: Any = np.column_stack([loss.values for loss in losses.rates])
    values = values if values.dtype == np.bool_ else rounded(values.astype(np.float64))
    waiting = np.asarray(unknown.any(axis=1))
    return replace(rows, waiting=waiting, cells=losses.cells, counted=counted, losses=values)
