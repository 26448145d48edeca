"""`backtest`: decide each period's rows with the labels known before it, and measure the result."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain

import numpy as np
import polars as pl
import pyarrow as pa

from cpcli.backtesting.document import describe
from cpcli.backtesting.ledger import Ledger
from cpcli.backtesting.policies import Adapting, Calibrated, Policy, Recalibrating
from cpcli.backtesting.report import report
from cpcli.backtesting.timeline import Span, Timeline, as_numbers
from cpcli.formats.backtest import Backtest
from cpcli.jobs import gating, reweighting
from cpcli.jobs.decide import deciding
from cpcli.jobs.past import Past, ScoredOnce
from cpcli.kinds import registry
from cpcli.kinds.common.batch import KeyedBatch
from cpcli.kinds.protocol import AnyFitted
from cpcli.kinds.reading import read_new_rows
from cpcli.messages import InputError, counted, muted, quoted, warn
from cpcli.monitor.adaptation import BATCH_STEP
from cpcli.reports.document import Document
from cpcli.reports.files import renderer
from cpcli.settings import Settings
from cpcli.settings.flags import given, refuse
from cpcli.stats.rank import rows_needed
from cpcli.tables.checking.label_times import TimeColumns
from cpcli.tables.checking.times import joined_times
from cpcli.tables.context import Context
from cpcli.tables.extensions import row_format
from cpcli.tables.output_ids import ids_may_be_numbers, with_whole_ids
from cpcli.tables.writers.atomic import Outputs, check_outputs, is_stream
from cpcli.tables.writers.rows import RowWriter

_STEPS = (0.05, 0.2, BATCH_STEP)
_MOST_ROWS = 0.95
"""The default start is when this share of a period's rows are in groups with enough labels."""


def run(files: Sequence[str], context: Context, adapt: bool, keep: str | None) -> Document:
    flags = context.settings
    _check_flags(flags, adapt)
    check_outputs(context.outputs, [flags.model])
    tables = [name for name in context.outputs if row_format(name) and not _is_json(name)]
    writers = [RowWriter(name, flags.raw_text) for name in tables]
    views = {n: renderer(n, is_stream(n)) for n in context.outputs if n not in tables}
    if not writers:
        refuse(["--keep"] if keep else [], "without -o FILE for the rows, such as rows.csv")
    past, timeline, candidates = _opened(files, context, keep)
    with muted():  # what one calibration would warn of comes again in every period
        replay = _Replay(past, timeline, candidates)
        step = (flags.step or BATCH_STEP) if adapt else None
        found, rows, id_columns = replay.run(step, wants_rows=bool(writers))
    document = describe(found)
    with Outputs() as outputs:
        for name, render in views.items():
            outputs.write(name, render(document))
        for writer in writers:
            are_numbers = ids_may_be_numbers(past.table, writer)
            with writer.writing(outputs.open(writer.name)) as write:
                for batch in with_whole_ids(rows, id_columns) if are_numbers else rows:
                    write(writer.prepare(batch))
            writer.warn_of_escapes()
    return document


def _is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def _check_flags(flags: Settings, adapt: bool) -> None:
    if not flags.time:
        raise InputError("backtest needs --time COL, the time at which each row was decided.")
    registry.check_score_names(flags)
    reweighting.check_flags(flags)
    if adapt:
        refuse(given(flags, "window"), "with --adapt, which calibrates once")
    else:
        refuse(given(flags, "step"), "without --adapt")
    if flags.gate not in (None, "strict"):
        reason = "on a backtest, whose rows depend on each other in time. Use --gate strict"
        refuse([f"--gate {flags.gate}"], reason)


def _opened(
    files: Sequence[str], context: Context, keep: str | None
) -> tuple[Past, Timeline, Iterator[Span]]:
    """Read the whole table once. Also gives the periods at which the backtest might start."""
    flags, table = context.settings, context.open(files)
    kind = registry.recognise(table, flags)
    reason = f"on {table.name}, whose columns are read as those for {kind.facts.noun}"
    registry.refuse_foreign_flags(kind, flags, reason)
    columns = TimeColumns.of(table, flags.time or "", flags.known)
    config, _ = kind.configure(table, context)
    # It has no groups yet, to which --alpha-for could refer.
    blank = kind.apply(config.template, dataclasses.replace(config.flags, alpha_for=None))
    with muted():
        rows = read_new_rows(blank, table, context, "calibration", slices=columns.readers)
        batches = list(rows.map(lambda batch: batch))
    time = joined_times((each.slices[columns.time] for each in batches), columns.time)
    known = joined_times((each.slices[columns.known] for each in batches), columns.known, "--known")
    _warn_of_label_times(columns, time, known)
    if config.template.settings.whole_unit:
        _warn_of_partial_units(batches, known)
    groups = None
    if config.template.group_columns and not config.template.settings.each:
        groups = pl.concat(each.groups for each in batches if each.groups is not None)
    timeline = Timeline.of(time, known, groups)
    candidates = _with_enough_labels(blank, batches, timeline, time, known, groups)
    if flags.start:
        timeline = timeline.starting_at(timeline.given_start(flags.start))
        candidates = iter(timeline.periods[:1])
    slicers = gating.slicers_of(blank, table, gating.question_of(blank, table), context.runner)
    kept = [columns.time, *(table.matching(keep, "--keep") if keep else ())]
    if grouped := slicers.keys() & columns.readers:
        refuse([f"--by {min(grouped)}"], "on a backtest: no earlier row has a later one's time")
    extras = {"keep": kept, "slices": slicers | columns.readers}
    reading = kind, table, context, columns, config.template, extras
    if ScoredOnce.serves(config):
        return ScoredOnce(*reading).holding(config, batches), timeline, candidates
    return Past(*reading), timeline, candidates


def _are_whole_days(times: pl.Series) -> bool:
    return times.dtype.is_temporal() and bool((times == times.dt.truncate("1d")).all())


def _warn_of_label_times(columns: TimeColumns, time: pl.Series, known: pl.Series) -> None:
    name = quoted(columns.known)
    if blank := known.null_count():
        warn(f"{name} is blank in {counted(blank, 'row')}, whose labels no calibration uses.")
    if _are_whole_days(known) and not _are_whole_days(time):
        warn(
            f"{name} has no time of day, so each label is taken as known from the start of its "
            "day, and may decide rows that came before it. Add the time, or give the next day."
        )
    if early := int(np.count_nonzero(as_numbers(known) < as_numbers(time))):
        warn(
            f"In {counted(early, 'row')}, {name} is before {quoted(columns.time)}. Such a label "
            "helps to decide its own row, which flatters the result. Leave them out with --where."
        )


def _warn_of_partial_units(batches: Sequence[KeyedBatch], known: pl.Series) -> None:
    units = np.concatenate([each.unit_keys for each in batches if each.unit_keys is not None])
    by_unit = pl.DataFrame({"unit": units, "known": known}).group_by("unit").n_unique()
    if spread := int((by_unit["known"] > 1).sum()):
        warn(
            f"In {spread:,} of {counted(len(by_unit), 'unit')}, the labels come at different "
            "times. A calibration then holds only parts of some units, and covers too few whole "
            "ones. Give --known a column with the time of each unit's last label."
        )


def _with_enough_labels(
    blank: AnyFitted,
    batches: Sequence[KeyedBatch],
    timeline: Timeline,
    time: pl.Series,
    known: pl.Series,
    groups: pl.Series | None,
) -> Iterator[Span]:
    """The periods whose groups have enough known labels for a finite threshold.

    This reads no label's value, so the start cannot depend on a later one.
    """
    template, promises = blank.thresholds, blank.promises
    of_groups = (each.values() for each in template.settings.group_alpha.values())
    level = min(chain(template.levels, *of_groups)) / template.tails
    needed = rows_needed(level, template.settings.confidence) * len(promises.cells)
    times, known_times = as_numbers(time), as_numbers(known)
    rows = pl.select(item=pl.int_range(len(time)), group=0 if groups is None else groups)
    if units := [each.unit_keys for each in batches if each.unit_keys is not None]:
        rows = rows.with_columns(item=np.concatenate(units))
    for period in timeline.periods:
        usable = timeline.usable(period, blank.settings.window).holds(known_times, groups)
        sizes = rows.filter(usable).group_by("group").agg(pl.n_unique("item"))
        enough = sizes.filter(pl.col("item") >= needed)["group"]
        decided = rows["group"].filter(period.holds(times))
        if decided.is_in(enough.implode()).sum() >= _MOST_ROWS * len(decided):
            yield period


class _Replay:
    def __init__(self, past: Past, timeline: Timeline, candidates: Iterator[Span]) -> None:
        self._past, self._timeline = past, timeline
        self._window = past.context.settings.window
        self._from_labels = lru_cache(maxsize=1)(past.calibrated)
        self._timeline = timeline.starting_at(self._start(candidates))
        self._first = self._calibrated(self._timeline.periods[0], None)

    def _calibrated(self, period: Span, window: int | None) -> Calibrated:
        try:
            return self._from_labels(self._timeline.usable(period, window))
        except InputError as error:
            raise InputError(
                f"Calibrating for {self._timeline.spelled(period)[0]}: {error}"
            ) from None

    def _start(self, candidates: Iterator[Span]) -> float:
        """The first that can be calibrated for. Tuning needs more rows than a threshold does."""
        problem = InputError(
            "No time has enough known labels before it for every group. Give a larger --alpha, a "
            "longer --window or fewer groups, or choose a time with --start."
        )
        for period in candidates:
            try:
                self._calibrated(period, self._window)
                return period.first
            except InputError as error:
                problem = error
        raise problem

    def run(
        self, step: float | None, wants_rows: bool
    ) -> tuple[Backtest, list[pa.RecordBatch], Sequence[str]]:
        """The report, the decided rows, and the columns of their id."""
        past, first, periods = self._past, self._first, self._timeline.periods
        question = gating.question_of(first.fitted, past.table)
        steps = {each: Adapting(first, each) for each in sorted({step, *_STEPS})} if step else {}
        baseline = Policy(first)
        renewing = (
            steps[step]
            if step
            else Recalibrating(first, partial(self._calibrated, window=self._window))
        )
        ledgers = {
            each: Ledger(first.fitted, question) for each in (baseline, renewing, *steps.values())
        }
        rows, id_columns, sizes = [], list[str](), list(map(self._timeline.rows_in, periods))
        with past.context.runner.as_one(past.table.name, sum(sizes)) as (runner, advance):
            past.context = dataclasses.replace(past.context, runner=runner)
            for number, period in enumerate(periods):
                for policy, ledger in ledgers.items():
                    fitted = policy.thresholds_for(period)
                    for batch in past.rows(period, fitted):
                        losses = fitted.losses(batch)
                        policy.record(losses, as_numbers(batch.slices[past.columns.known]))
                        groups = {name: batch.slices[name] for name in question.by}
                        ledger.add(
                            number, fitted, dataclasses.replace(batch, slices=groups), losses
                        )
                        if wants_rows and policy is renewing:
                            rows.append(deciding(fitted, past.context)(batch)[0])
                            id_columns = list(batch.id_columns)
                advance(sizes[number])
        found = report(
            first.fitted,
            past.columns,
            self._timeline,
            ledgers[renewing],
            ledgers[baseline],
            step,
            {each: ledgers[policy] for each, policy in steps.items()},
        )
        return found, rows, id_columns
