"""The one source of advice: from a finding's proposals to a calibration that has been checked.

A remedy changes the settings in force, and never drops one. It is shown only if `calibrate` accepts
its flags and every threshold would have enough rows. Given `--calibration`, it is also tried.
"""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from cpcli.formats.report import Finding, Report
from cpcli.formats.thresholds import Adaptive
from cpcli.jobs import sampling
from cpcli.kinds.common.promise import is_approximate
from cpcli.kinds.common.recorded import promise_flags, table_flags
from cpcli.kinds.protocol import AnyFitted
from cpcli.kinds.reading import recorded_edges
from cpcli.lazy import pl
from cpcli.messages import InputError, listed, muted, quoted
from cpcli.reports.slices import SHIFTED
from cpcli.settings import Settings
from cpcli.settings.command import arguments, command_line
from cpcli.stats.findings import Diagnosis, Remedy
from cpcli.stats.rank import rows_needed
from cpcli.tables.checking.slices import Slicer
from cpcli.tables.context import Context
from cpcli.tables.execution.runner import Runner
from cpcli.tables.searchable import is_searchable
from cpcli.tables.table import Table
from cpcli.tables.where import as_compared

NEW_THRESHOLDS = "new-thresholds.json"
_UNKNOWN_FILE = "CALIBRATION_FILE"
_FOR_PARTS_OF_UNITS = (
    ". The promise is then for a unit's rows in each class or group, and not for all its rows"
)
_MARGIN = 2
"""Group sizes are estimated from the test rows, so each must expect this many times its need."""
_TIME_NAME = re.compile(r"(^|[\W_])(date|time|timestamp|day|week|month|quarter|year)s?$", re.I)
_OF_THIS_RUN = ("separator", "encoding", "no_header", "sheet", "scorer", "model", "skip_unlabelled")
_OF_ITS_LABELS = ("join_on", "same_order", "extra_labels")

Trial = Callable[[Settings, Diagnosis], "str | None"]
"""Calibrates with the settings, and says what changed on the test rows. None if it did not help."""


def settings_in_force(fitted: AnyFitted) -> Settings:
    """The flags that would calibrate these thresholds again."""
    thresholds, asked = fitted.thresholds, fitted.settings
    method, columns = fitted.kind.recorded_flags(thresholds)
    flags = promise_flags(thresholds) | table_flags(thresholds) | method | columns
    flags |= {name: getattr(asked, name) for name in _OF_THIS_RUN}
    if asked.calibration_labels:
        flags |= {name: getattr(asked, name) for name in _OF_ITS_LABELS}
    return Settings(**flags, labels_file=asked.calibration_labels)


def changed(settings: Settings, remedy: Remedy) -> Settings:
    by = list(remedy.settings.get("by", settings.by) or ())
    by = [*remedy.by, *by] if remedy.by == ["label"] else [*by, *remedy.by]
    bins = {**(remedy.settings.get("bins", settings.bins) or {}), **remedy.bins}
    return dataclasses.replace(
        settings, **{**remedy.settings, "by": by or None, "bins": bins or None}
    )


@dataclass(frozen=True)
class Adviser:
    fitted: AnyFitted
    table: Table
    """The test rows."""
    context: Context
    report: Report
    edges: Mapping[str, Sequence[float]]
    """Where the report cut its numbers."""
    trial: Trial | None

    def findings(self) -> list[Finding]:
        findings = self.report.findings
        found = (self._finding(each) if isinstance(each, Diagnosis) else each for each in findings)
        return list(filter(None, found))

    @cached_property
    def _in_force(self) -> Settings:
        return settings_in_force(self.fitted)

    def _finding(self, diagnosis: Diagnosis) -> Finding | None:
        thresholds, remedies, why_not = self.fitted.thresholds, diagnosis.remedies, ""
        if diagnosis.groups:
            if self._is_promised(diagnosis.groups[0]) and not diagnosis.cuts:
                return Finding(diagnosis.problem, SHIFTED)
            remedies, why_not = self._for_groups(diagnosis)
        # The file does not name the target rows, nor does a new calibration follow the stream.
        if is_approximate(thresholds) or isinstance(thresholds.rule, Adaptive):
            remedies = []
        for remedy in remedies:
            settings = changed(self._in_force, remedy)
            divides_units = self._divides_units(settings)
            caveat = _FOR_PARTS_OF_UNITS if divides_units else ""
            if divides_units and thresholds.settings.whole_unit:
                why_not = why_not or (
                    "A threshold for each would give up the promise that all rows of a unit are "
                    "covered at once. A lower --alpha keeps that promise, and covers more."
                )
            elif remedy.needs_trial and not self.trial:
                why_not = why_not or "Evaluate with --calibration FILE to try a remedy."
            elif not self._is_accepted(settings):
                continue
            elif not self._has_enough_rows(settings, remedy):
                why_not = why_not or (
                    "A promise for each would leave some with too few calibration rows: label "
                    "more, or merge the small ones."
                )
            elif not self.trial:
                return self._recommended(diagnosis, settings, f"{remedy.does}{caveat}:")
            elif (effect := self.trial(settings, diagnosis)) is not None:
                said = f"{remedy.does} (tried: {effect}){caveat}:"
                return self._recommended(diagnosis, settings, said)
        if diagnosis.is_optional:
            return None
        return Finding(diagnosis.problem, f"{diagnosis.remedy} {why_not}".strip())

    def _recommended(self, diagnosis: Diagnosis, settings: Settings, said: str) -> Finding:
        name = self.context.settings.calibration or _UNKNOWN_FILE
        command = command_line("calibrate", [name], settings, "-o", NEW_THRESHOLDS)
        return Finding(
            diagnosis.problem, f"{said} {command}", arguments("calibrate", settings), command
        )

    def _divides_units(self, settings: Settings) -> bool:
        """Whether some unit would have rows in several of the new classes or groups.

        A promise for each part of a unit does not add up to the one for the unit. Without
        --whole-unit, --each divides no unit, since calibration draws one row from all of it.
        """
        old, report = self._in_force, self.report
        if not (old.unit and report.units and report.units < report.n):
            return False

        def dividing(flags: Settings) -> set[str]:
            return {*self._spelled(flags.by), *self._spelled(flags.each if old.whole_unit else ())}

        added, edges = dividing(settings) - dividing(old), settings.bins or {}
        by_kind = self._spelled(self.fitted.kind.facts.reports_by)  # the class, or the prediction
        if settings.clustered != old.clustered or added.intersection(by_kind):
            return True
        if not added:
            return False
        readers = {column: Slicer(column, edges.get(column, ())) for column in added}
        share = sampling.MOST_ROWS / report.n
        sums, values, _ = sampling.sample(
            self.fitted, self.table, self.context, readers, share, report.units
        )
        parts = values.select(*added, sums["unit"].alias(" unit")).n_unique()
        return parts > sums["unit"].n_unique()

    def _spelled(self, columns: Sequence[str] | None) -> list[str]:
        return [self.table.find(column) or column for column in columns or ()]

    def _is_promised(self, columns: Sequence[str]) -> bool:
        """Whether each group of these columns has a promise of its own."""
        thresholds = self.fitted.thresholds
        beyond = set(columns) - set(self._spelled(thresholds.crossed_columns))
        return len(beyond) <= 1 and beyond <= set(self._spelled(thresholds.settings.each))

    def _for_groups(self, diagnosis: Diagnosis) -> tuple[list[Remedy], str]:
        """Ways to give the slices promises of their own, or why the worst cannot have one."""
        (worst, *others), cuts = diagnosis.groups, diagnosis.cuts
        columns = {column for group in diagnosis.groups for column in group}
        objections = {column: self._why_no_group(column, cuts) for column in columns}
        if why_not := next(filter(None, map(objections.get, worst)), None):
            return [], why_not
        others = [group for group in others if not any(map(objections.get, group))]
        return list(self._groupings([worst, *others], cuts)), ""

    def _why_no_group(self, column: str, cuts: Mapping[str, Sequence[float]]) -> str | None:
        table, thresholds = self.table, self.fitted.thresholds
        if (
            column in self._spelled(thresholds.truth_columns)
            and "label" in self.fitted.kind.facts.reports_by
        ):
            return None
        if not is_searchable(table, column):
            return f"New rows will have other values of {quoted(column)}, so it cannot be a group."
        if _TIME_NAME.search(column) or _holds_times(table, column):
            return (
                "New rows will have other times, so time cannot be a group. To see whether "
                f"calibrating again keeps up, run `cp backtest` with --time {shlex.quote(column)}."
            )
        if cuts.get(column) and column in self._spelled(thresholds.group_columns):
            known = recorded_edges(thresholds, table).get(column)
            return None if known else f"Each value of {quoted(column)} is a group already."
        return None

    def _groupings(
        self, groups: Sequence[Sequence[str]], cuts: Mapping[str, Sequence[float]]
    ) -> Iterator[Remedy]:
        """Crossing mends a slice of several columns. Overlapping groups need far fewer rows."""
        in_force, thresholds = self._in_force, self.fitted.thresholds
        truth = self._spelled(thresholds.truth_columns)
        by, each = self._spelled(thresholds.crossed_columns), self._spelled(in_force.each)
        others = [name for name in in_force.by or () if name not in thresholds.crossed_columns]
        needs_class = any(column in truth for column in groups[0]) and "label" not in others

        def remedy(new_by: list[str], new_each: list[str], does: str) -> Remedy:
            known = recorded_edges(thresholds, self.table)
            bins = {}
            for column in (*new_by, *new_each):
                # Finer bins keep the promises of the bins in force.
                edges = {*known.get(column, ()), *(cuts or self.edges).get(column, ())}
                if edges:
                    bins[column] = sorted(edges)
            kept = {
                c: e for c, e in (in_force.bins or {}).items() if c not in thresholds.group_columns
            }
            settings = {"by": [*others, *new_by], "each": new_each or None, "bins": None}
            return Remedy(
                does=does, settings=settings, by=["label"] if needs_class else [], bins=kept | bins
            )

        def beyond(columns: Sequence[str], known: Sequence[str]) -> list[str]:
            return list(dict.fromkeys(c for c in columns if c not in (*known, *truth)))

        worst = beyond(groups[0], by)
        crossing = remedy(
            [*by, *worst], beyond(each, worst), f"Keep the promise for each {_group_of(groups[0])}"
        )
        every = beyond([column for columns in groups for column in columns], by)
        stay_crossed = by if len(by) > 1 else []
        overlapping = beyond([*by, *each, *every], stay_crossed)
        if len(overlapping) < 2 or not beyond(every, each):
            yield crossing
            return
        does = f"Keep the promise for each group of {listed(overlapping)}"
        both = [crossing, remedy(stay_crossed, overlapping, does)]
        yield from both if len(groups[0]) > 1 else reversed(both)

    def _is_accepted(self, settings: Settings) -> bool:
        """`configure` checks the flags and finds the columns before it goes through any rows."""
        table = dataclasses.replace(self.table, uses={})
        reading = dataclasses.replace(settings, labels_file=self.context.settings.labels_file)
        try:
            with muted():
                self.fitted.kind.configure(table, Context(reading.checked(), _NoRows()))
        except InputError:
            return False
        except _RowsNeeded:
            pass
        return True

    def _has_enough_rows(self, settings: Settings, remedy: Remedy) -> bool:
        thresholds, promises = self.fitted.thresholds, self.fitted.promises
        needed = _MARGIN * rows_needed(
            min(thresholds.levels) / thresholds.tails, settings.confidence
        )
        if remedy.thins_to is not None:
            fewest = min(merged.calibrated.min() for merged, _ in promises.as_promised)
            return bool(fewest * remedy.thins_to >= needed)
        share = remedy.smallest_share
        if "by" in remedy.settings:
            share = self._smallest_share(settings, with_class=bool(remedy.by))
        elif share and thresholds.settings.unit:
            share *= (self.report.units or 1) / self.report.n
        return share is None or share * thresholds.fingerprint.rows >= needed

    def _smallest_share(self, settings: Settings, with_class: bool) -> float:
        """The test rows, or units, behind the smallest of the new promises, over all test rows."""
        fitted, report, edges = self.fitted, self.report, settings.bins or {}
        by = [name for name in settings.by or () if name in self.table.types]
        by = [name for name in by if name not in fitted.kind.facts.reports_by]
        classes = self._spelled(fitted.thresholds.truth_columns) if with_class else []
        readers = {c: Slicer(c, edges.get(c, ())) for c in (*by, *(settings.each or ()), *classes)}
        share = sampling.MOST_ROWS / report.n
        sums, values, _ = sampling.sample(
            fitted, self.table, self.context, readers, share, report.units
        )
        # Every group has the same cells within it: its classes, or its bins of the prediction.
        cells = len(fitted.promises.cells)
        inner = cells // (len(fitted.thresholds.groups) or 1)
        rows = values.with_columns(sums.select(pl.all().name.prefix(" "))).filter(
            pl.col(" cell") < cells
        )
        rows = rows.with_columns(pl.col(" cell") % inner)
        parts = inner * rows.select(classes).n_unique() if classes else inner
        counted = [pl.col(name) > 0 for name in rows.columns if name.startswith(" n ")] or [
            pl.lit(True)
        ]
        item = pl.col(" unit") if fitted.thresholds.settings.unit else pl.int_range(pl.len())
        sizes = [
            item.filter(each & (pl.col(" rows") > 0)).n_unique().alias(f" {i}")
            for i, each in enumerate(counted)
        ]
        fewest = len(rows)
        for columns in [[*by, column] for column in settings.each or ()] or [by]:
            found = rows.group_by(*columns, *classes, " cell").agg(sizes)
            if len(found) < parts * (rows.select(columns).n_unique() if columns else 1):
                return 0.0  # some group lacks a class
            fewest = min(fewest, found.select(pl.min_horizontal(pl.col(r"^ \d+$").min())).item())
        return fewest / len(sums)


def _group_of(columns: Sequence[str]) -> str:
    return f"{'combination' if len(columns) > 1 else 'group'} of {listed(columns)}"


def _holds_times(table: Table, column: str) -> bool:
    try:
        return bool(as_compared(table.first_chunk([column]), column).dtype.is_temporal())
    except InputError:
        return False


class _RowsNeeded(Exception):
    pass


class _NoRows(Runner):
    def map(self, table: Table, columns: Sequence[str], work: object) -> NoReturn:
        raise _RowsNeeded
