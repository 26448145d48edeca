"""The losses of one policy, added up over periods whose thresholds may have different cells."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from cpcli.backtesting.timeline import Timeline
from cpcli.batches import Batch
from cpcli.formats.backtest import Part, Period, Run
from cpcli.kinds.common.overlap import numbered
from cpcli.kinds.protocol import AnyFitted
from cpcli.messages import InputError, listed
from cpcli.stats.evaluation import Evaluation, RowSlice
from cpcli.stats.gates import Question
from cpcli.stats.losses import Losses, Partition, Promises, count_losses
from cpcli.stats.resampling import WhatIf
from cpcli.stats.tally import Counts, Tally

_UNSEEN = -1
"""Stands for the cell of unseen groups, until the number of cells is known."""


class Ledger:
    def __init__(self, first: AnyFitted, question: Question) -> None:
        self._first, self._question = first, question
        self._cells: dict[str, int] = {}
        self._within: dict[str, Sequence[str]] = {}
        """Under `--each`: for each cell's name, those of its stratum and of its groups."""
        self._limits: dict[int, Any] = {}
        self._sizes: dict[int, Any] = {}
        self._counts: list[Counts] = []
        self._calibration_rows: dict[int, int] = {}
        self.voids: dict[str, None] = {}
        self.without_threshold = 0
        """Rows whose cell had no threshold."""

    def add(self, period: int, fitted: AnyFitted, batch: Batch, losses: Losses) -> None:
        promises, thresholds = fitted.promises, fitted.thresholds
        if list(promises.rates) != list(self._first.promises.rates):
            raise InputError(
                f"The promise is first about {listed(self._first.promises.rates)}, and later about "
                f"{listed(promises.rates)}. Name the --tiers, or use --method cascade."
            )
        if any(loss.unknown is not None and loss.unknown.any() for loss in losses.rates):
            raise InputError(
                "A backtest needs to know what every row would do under other thresholds, but some "
                "lack a value. For a router's log, use the audited tasks: --where audit."
            )
        numbers = [self._cells.setdefault(name, len(self._cells)) for name in promises.cells]
        numbers.append(_UNSEEN)
        self._limits |= zip(
            numbers, promises.levels(thresholds.levels, thresholds.alpha), strict=True
        )
        self._sizes |= zip(numbers, promises.sizes, strict=True)
        self._within |= _strata_and_groups(promises)
        cells, key = np.array(numbers, np.int32), pl.lit(period).alias("key")
        counts = count_losses(replace(losses, facets={}), batch, pairs=False)
        self._counts.append(
            {
                name: frame.select(key, pl.all()).with_columns(cell=cells[frame["cell"].to_numpy()])
                for name, frame in counts.items()
                if isinstance(frame, pl.DataFrame)
            }
        )
        self._calibration_rows[period] = thresholds.fingerprint.rows
        self.voids |= dict.fromkeys(filter(None, [thresholds.void]))
        has_threshold = np.zeros(len(cells), np.bool_)
        for entry, place in zip(thresholds.thresholds, promises.entries, strict=True):
            if place and entry.threshold is not None:
                has_threshold[place[0]] = True
        self.without_threshold += int(np.count_nonzero(~has_threshold[losses.cells]))

    @cached_property
    def evaluation(self) -> Evaluation:
        """Of all periods together. Its frames have each period's number as their `key`."""
        names, first = list(self._cells), self._first.promises
        numbers = range(len(names))
        entries = [(cell, rate) for cell in numbers for rate in range(len(first.rates))]
        sizes = np.array([self._sizes[cell] for cell in numbers])
        promises = Promises(first.rates, names, sizes, entries, first.signed)
        if first.partitions:
            by_column = zip(*(self._within[name] for name in names), strict=True)
            (_, strata), *groups = map(numbered, by_column)
            columns = zip(first.partitions, groups, strict=True)
            partitions = [Partition(partition.column, *merged) for partition, merged in columns]
            promises = replace(promises, partitions=partitions, strata=strata)
        limits = np.array([self._limits[cell] for cell in (*numbers, _UNSEEN)])
        is_uniform = (limits == self._question.alpha).all()
        question = replace(self._question, limits=None if is_uniform else limits)
        tally, cell = Tally(self._counts), pl.col("cell").replace(_UNSEEN, len(names))
        frames: Counts = {name: tally.frame(name).with_columns(cell) for name in self._counts[0]}
        return Evaluation(Tally([frames]), promises, question, WhatIf())

    @property
    def has_price(self) -> bool:
        price = self.evaluation.overall.mean_price
        return price is not None and not math.isnan(price)

    @cached_property
    def parts(self) -> list[RowSlice]:
        """Each group, and each cell that is finer than a group, such as a class."""
        evaluation, thresholds = self.evaluation, self._first.thresholds
        parts = [replace(each, name=f"{each.column} {each.name}") for each in evaluation.groups]
        is_finer = len(self._first.promises.cells) > max(1, len(thresholds.groups))
        is_crossed = len(thresholds.crossed_columns) + bool(thresholds.settings.each) > 1
        if is_finer or is_crossed:
            parts += evaluation.apart
        return parts

    def run(self, timeline: Timeline) -> Run:
        evaluation, periods = self.evaluation, []
        promised = evaluation.as_promised[0]
        of_periods = promised.by_trial(promised.frame)
        for number, (span, rows) in enumerate(zip(timeline.periods, of_periods, strict=True)):
            time, last_time = timeline.spelled(span)
            known = self._calibration_rows[number]
            periods.append(
                Period(**_result(rows), time=time, last_time=last_time, calibration_rows=known)
            )
        return Run(
            **_result(evaluation.overall),
            periods=periods,
            worst_period=next(iter(worst_first(periods)), None),
            groups=worst_first([Part(**_result(each), name=each.name) for each in self.parts]),
        )


def _strata_and_groups(promises: Promises) -> dict[str, Sequence[str]]:
    """By name, since the numbers of cells change as new groups appear."""
    if promises.strata is None:
        return {}
    merged = [(promises.stratum_names, promises.strata)]
    merged += [(partition.cells, partition.of_cell) for partition in promises.partitions]
    return {
        name: [names[of_cell[cell]] for names, of_cell in merged]
        for cell, name in enumerate(promises.cells)
    }


def worst_first(results: Sequence[Any]) -> list[Any]:
    """Those that have a rate, by how far it is above its limit."""
    measured = [each for each in results if each.violation_rate is not None]
    return sorted(measured, key=lambda each: each.limit - each.violation_rate)


def _result(rows: RowSlice) -> dict[str, Any]:
    """The fields of `Result`."""
    measured = [item for item in rows.evidence if item.rate is not None] or rows.evidence
    worst, price = max(measured, key=lambda item: (item.rate or 0) - item.limit), rows.mean_price
    return {
        "n": rows.rows,
        "violation_rate": worst.rate,
        "limit": round(worst.limit, 12),
        "price": price if price is not None and math.isfinite(price) else None,
    }
