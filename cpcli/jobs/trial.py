"""Trying a remedy: calibrate on `--calibration` with its settings, and measure on the test rows."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from cpcli.formats.report import Report
from cpcli.jobs.calibrate import calibrate
from cpcli.jobs.measure import measure
from cpcli.kinds.protocol import AnyFitted
from cpcli.messages import InputError, muted, one_decimal
from cpcli.reports.document import amount
from cpcli.settings import Settings
from cpcli.settings.common import Analysis, Gating, Reference
from cpcli.settings.flags import names_in
from cpcli.stats.findings import WORTH_SAVING, Diagnosis, Subject
from cpcli.tables.context import Context
from cpcli.tables.table import Table


@dataclass(frozen=True)
class Trials:
    fitted: AnyFitted
    table: Table
    context: Context
    before: Report

    def __call__(self, settings: Settings, diagnosis: Diagnosis) -> str | None:
        """What the settings change, or None if they fail, do not help, or break a promise."""
        try:
            with muted():
                return self._effect(settings, diagnosis)
        except InputError:
            return None

    def _effect(self, settings: Settings, diagnosis: Diagnosis) -> str | None:
        context = dataclasses.replace(self.context, settings=settings)
        # Flags about one file's format are refused on another's, unless a second file is named.
        table = context.changed(calibration="named").open([self.context.settings.calibration or ""])
        fitted = calibrate(self.fitted.kind, table, context).fitted
        after = self._measured(fitted)
        held, holds = (report.gate.verdicts["significant"] for report in (self.before, after))
        if (held and not holds) or _idle_rows(fitted) > _idle_rows(self.fitted):
            return None
        said = []
        if subject := diagnosis.subject:
            reports = self.before, after
            if subject.where:
                reports = (
                    self._measured(self.fitted, subject.where),
                    self._measured(fitted, subject.where),
                )
            old, new = map(subject.value, reports)
            if not _is_better(subject, old, new, WORTH_SAVING if diagnosis.is_optional else 0):
                return None
            unlisted = "not significant, though it may still be short"
            said.append(_change(subject.name, old, new, subject.is_share, unlisted))
        if (price := self.before.price) and after.price and price.name == after.price.name:
            said.append(
                _change(price.name, price.value, after.price.value, price.is_share, "infinite")
            )
        return "; ".join(said) or "it calibrates"

    def _measured(self, fitted: AnyFitted, where: str | None = None) -> Report:
        """As this run does, without its gates and further analyses."""
        unasked = {name: getattr(Settings, name) for name in names_in(Gating, Analysis, Reference)}
        if cap := fitted.kind.facts.price_flag:
            unasked[cap] = None
        if fitted.thresholds.groups != self.fitted.thresholds.groups:  # it may have finer bins
            bins, groups = self.context.settings.bins or {}, fitted.thresholds.group_columns
            unasked["bins"] = {c: e for c, e in bins.items() if self.table.find(c) not in groups}
        if costs := self.context.settings.costs:
            unasked["costs"] = (
                costs if fitted.thresholds.width == self.fitted.thresholds.width else None
            )
        context, table = self.context.changed(**unasked), self.table
        if where:
            earlier = context.settings.where
            table = context.filtered(table, f"({earlier}) AND {where}" if earlier else where)
        in_use = fitted.kind.apply(fitted.thresholds, context.settings)
        return measure(in_use, table, context).report


def _idle_rows(fitted: AnyFitted) -> int:
    """Calibration rows whose threshold is null. A tier that keeps nothing shows in the cost."""
    entries = fitted.thresholds.thresholds
    return sum(entry.n for entry in entries if entry.threshold is None and not entry.tier)


def _is_better(subject: Subject, old: float | None, new: float | None, margin: float) -> bool:
    if old is None or new is None:
        return old is not None and not margin
    return (new - old if subject.is_floor else old - new) > margin


def _change(name: str, old: float | None, new: float | None, is_share: bool, unknown: str) -> str:
    spelled = one_decimal if is_share else amount
    return f"{name} " + " → ".join(unknown if v is None else spelled(v) for v in (old, new))
