"""The least that a kind needs: a ceiling that a `load` stays under, from a `guess` of it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cpcli.batches import Batch
from cpcli.formats.report import Report
from cpcli.formats.thresholds import Choices, Thresholds
from cpcli.kinds.drafting import Request
from cpcli.kinds.kind import Kind
from cpcli.reports.document import Document
from cpcli.stats import draws
from cpcli.stats.losses import Loss, Losses
from cpcli.tables.checking import cells
from cpcli.tables.checking.common import CommonDecoder, find_id
from cpcli.tables.execution.runner import Rows


class CeilingThresholds(Thresholds, frozen=True, kw_only=True, tag="ceiling"):
    settings: Choices


class CeilingReport(Report, frozen=True, kw_only=True, tag="ceiling-report"):
    headroom: float


@dataclass(frozen=True, kw_only=True)
class Loads(Batch):
    values: np.ndarray
    """The guess, and the load where it is known."""


def read_loads(table, context, extras, labelled):
    common = CommonDecoder(table, find_id(table, context.settings.id), extras)
    columns = ["guess", "load"] if labelled else ["guess"]

    def decode(chunk):
        return Loads(values=cells.numbers(chunk, columns), **common(chunk))

    return Rows(table, [*columns, *common.columns], decode, context.runner)


def has_guesses(table, settings):
    return bool(table.find("guess"))


class Ceiling(Kind):
    stored, reported = CeilingThresholds, CeilingReport
    noun, price, extreme = "ceilings", "mean headroom", "they have no ceiling"

    def read(self, table, context, extras, purpose):
        return read_loads(table, context, extras, purpose != "decide" and table.find("load"))

    @staticmethod
    def keys(batch):
        return draws.value_keys(batch.values)

    @classmethod
    def draft(cls, table, context):
        request = Request.of(table, context.settings, cls.default_alpha, ["load"])
        blank = CeilingThresholds(settings=Choices(**request.choices("float64")), **request.head())
        return cls(blank, context.settings), read_loads(table, context, request.extras, True)

    def score(self, batch):
        return {"score": batch.values[:, 1] - batch.values[:, 0]}

    def promise(self):
        return f"A load is over its ceiling with probability at most {self.thresholds.alpha:g}."

    def decider(self, context):
        return lambda batch: {"ceiling": pa.array(batch.values[:, 0] + self.limits(batch)[:, 0])}

    def losses(self, batch):
        headroom = np.broadcast_to(self.limits(batch)[:, 0], batch.size)
        over = self.score(batch)["score"] > headroom
        return Losses(self.limits.cells(batch), [Loss(over)], price=headroom)

    def summarise(self, evaluation, head):
        return CeilingReport(**head, findings=[], headroom=self.mean_price(evaluation))

    def describe(self, report):
        verdict = f"{report.violation_rate:.1%} of loads are over their ceiling."
        figures = [("Headroom", f"{report.headroom:.3g}")]
        told = (report.gate, report.guarantee, report.findings, figures)
        return Document(report, "Ceilings", verdict, *told, grids=[], charts=None)

    def truth(self, batch):
        return {"load": batch.values[:, 1]}

    def outputs(self, batch):
        return {"guess": batch.values[:, 0]}

    def is_labelled(self, batch):
        return batch.values.shape[1] == 2 and ~np.isnan(batch.values[:, 1])
