"""Cascades: a task goes to the first tier that is sure enough of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as replace_fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from cpcli.batches import Bools, Floats, Ints, Keys, Stream
from cpcli.choices import Risk
from cpcli.formats.model import SuccessModel
from cpcli.formats.report import Finding
from cpcli.formats.thresholds import Thresholds
from cpcli.kinds.cascade import (
    adapting,
    alone,
    calibration,
    choosing,
    counting,
    document,
    losses,
    metrics,
    promise,
    soundness,
)
from cpcli.kinds.cascade.batch import TierBatch, content_keys, identities
from cpcli.kinds.cascade.columns.later import (
    as_calibrated,
    later_tier_rows,
    load_model,
    marked_if_separate,
)
from cpcli.kinds.cascade.costs import gated_share, known_costs, with_budget
from cpcli.kinds.cascade.decisions import Routes, follow, route_columns, task_costs, tier_limits
from cpcli.kinds.cascade.methods import method_of
from cpcli.kinds.cascade.report import TierReport
from cpcli.kinds.cascade.serving import Router
from cpcli.kinds.cascade.stored import TierThresholds
from cpcli.kinds.cascade.success_model import predicting, training
from cpcli.kinds.cascade.tasks import Tasks, task_columns
from cpcli.kinds.cascade.thresholds import limits_of, recalibrated, unseen_fate
from cpcli.kinds.cells import Limits
from cpcli.kinds.kind import Kind, Purpose
from cpcli.kinds.scoring import Scored
from cpcli.lazy import pl
from cpcli.messages import InputError
from cpcli.reports.document import Document
from cpcli.settings import Settings
from cpcli.settings.by_kind import CascadeFlags
from cpcli.settings.flags import disregard, given, names_in, refuse
from cpcli.stats import draws
from cpcli.stats.evaluation import Evaluation
from cpcli.stats.losses import Losses, Promises
from cpcli.stats.tally import Counts, Tally
from cpcli.tables.checking.common import Extras
from cpcli.tables.context import Context
from cpcli.tables.execution.runner import Rows
from cpcli.tables.table import Table

_BASELINE = 0.65


class Cascade(Kind[TierThresholds, TierBatch, TierReport]):
    stored, reported = TierThresholds, TierReport
    noun, command = "tiers", "route"
    flags = ("method", "loss", "on_average", *names_in(CascadeFlags))
    default_alpha, price, price_flag = 0.05, "mean cost", "max_cost"
    keys, samples_units = staticmethod(content_keys), True

    def __init__(self, thresholds: TierThresholds, settings: Settings) -> None:
        if settings.abstain:
            thresholds = calibration.abstaining(thresholds, bool(settings.model))
        super().__init__(thresholds, settings)
        self.extreme = unseen_fate(thresholds)
        self.risk: Risk = settings.risk or method_of(thresholds.settings).risk
        if thresholds.budget:
            refuse(given(settings, "risk"), "with a budget, which bounds the cost instead")
        if self.risk == "miss" and thresholds.settings.graded:
            refuse(["--risk miss"], "with graded outcomes, unless calibration had --pass-mark")
        self.baseline = _BASELINE if settings.baseline is None else settings.baseline

    @cached_property
    def model(self) -> SuccessModel | None:
        return load_model(self.settings.model, self.thresholds)

    @cached_property
    def costs(self) -> dict[str, float]:
        return known_costs(self.thresholds, self.settings.costs)

    @classmethod
    def identities(cls, batch: TierBatch) -> Keys:
        return identities(batch)

    def read(
        self, table: Table, context: Context, extras: Extras, purpose: Purpose
    ) -> Rows[TierBatch]:
        rows, layout = later_tier_rows(table, context, self.thresholds, self.model, extras, purpose)
        if purpose == "monitor" and self.model:
            self.remark(sum(rows.map(self.notice)))
        return marked_if_separate(rows, layout, purpose, self.thresholds.promised, self.routes)

    @classmethod
    def draft(cls, table: Table, context: Context) -> tuple[Self, Rows[TierBatch]]:
        thresholds, rows = calibration.draft(table, context, cls.default_alpha)
        read, settings = thresholds.tiers, replace_fields(context.settings, costs=None)
        if settings.tiers == calibration.AUTO:
            every = rows.then(choosing.selecting(read, read))
            thresholds = choosing.setting_aside(thresholds, every)
            tasks = Tasks.of(cls(thresholds, settings).scored(every).used)
            thresholds = choosing.chosen(thresholds, tasks)
        rows = as_calibrated(rows, read, thresholds)
        if settings.budget:
            thresholds = with_budget(thresholds, rows, settings.budget)
        return cls(thresholds, settings), rows

    def score(self, batch: TierBatch) -> Mapping[str, Any]:
        return task_columns(batch)

    def scored(self, rows: Stream[TierBatch]) -> Scored:
        found = super().scored(rows)
        if self.thresholds.settings.set_aside:  # the tasks that chose the tiers also tune the rest
            both = found.rows.with_columns(tuning="aside", aside=False)
            found = replace_fields(found, rows=both.select(pl.exclude("row"), "row"))
        return replace_fields(found, rows=found.in_content_order)

    def check(self, scored: Scored) -> None:
        soundness.check_tasks(Tasks.of(scored.used), self.thresholds)

    def fit(self, scored: Scored) -> TierThresholds:
        return calibration.fitted(self.thresholds, scored.used)

    def recalibrate(self, rows: pl.DataFrame, alpha: float) -> TierThresholds:
        return recalibrated(self.thresholds, rows, alpha)

    def promise(self) -> str:
        return promise.guarantee(self.thresholds)

    def summary(self, how: str = "") -> list[str]:
        return super().summary(f"--method {self.thresholds.settings.method}")

    def shown(self, entry: int, null: str = "keeps nothing") -> str:
        return super().shown(entry, null) + promise.as_gain(self.thresholds, entry)

    @property
    def worded_levels(self) -> set[str]:
        return {promise.level(self.thresholds)}

    def asking(self, level: float) -> str:
        budget = self.thresholds.budget_at(level)
        return f"--budget {budget:.4g}" if budget else super().asking(level)

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.thresholds)

    def routes(self, batch: TierBatch) -> Routes:
        limits = tier_limits(self.limits, batch)
        return follow(batch.scores, limits, self.thresholds.settings.abstain, batch.rounding)

    def decider(self, context: Context) -> Callable[[TierBatch], dict[str, pa.Array]]:
        disregard(given(self.settings, "seed"), "on route, which makes no random draws")
        tiers, abstain = self.thresholds.tiers, self.thresholds.settings.abstain
        return lambda batch: route_columns(batch, self.routes(batch), tiers, abstain)

    def answerer(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        return Router(self.thresholds, self.model).answer

    def notice(self, batch: TierBatch) -> Ints:
        model = self.model
        return (
            predicting.count_missing(batch.features, model.features)
            if model
            else super().notice(batch)
        )

    def remarks(self, noticed: Ints) -> list[Finding]:
        if not self.model:
            return []
        usual, rows = self.thresholds.settings.missing, self.thresholds.fingerprint.rows
        return [*predicting.missing_features(noticed, self.model.features, usual, rows).values()]

    @cached_property
    def promises(self) -> Promises:
        return losses.promises(self.thresholds, self.risk)

    def losses(self, batch: TierBatch) -> Losses:
        return self._losses(batch, self.routes(batch))

    def _losses(self, batch: TierBatch, routes: Routes) -> Losses:
        costs, own = self._costs(batch), self.thresholds.settings
        price = None if costs is None or batch.separate else task_costs(routes, costs, own.pay)
        if self.risk == "cost":
            found = [losses.spending(price, own.ceiling)]
        else:
            found = losses.losses(batch, routes, self.thresholds.promised, self.risk)
        return Losses(self.limits.cells(batch), found, price)

    def _costs(self, batch: TierBatch) -> Floats | None:
        """One row, unless they come with each task."""
        if batch.costs is None and self.costs:
            return np.array([[self.costs[tier] for tier in self.thresholds.tiers]])
        return batch.costs

    def trials(self, batch: TierBatch, others: Sequence[Self]) -> Iterator[Losses]:
        for routes in (other.routes(batch) for other in others):
            totals = counting.count_trial(batch, routes, self.thresholds, self._costs(batch))
            yield replace_fields(self._losses(batch, routes), totals=totals)

    @cached_property
    def gated(self) -> Thresholds:
        if not self.settings.budget:
            return super().gated
        return replace(self.thresholds, alpha=gated_share(self.thresholds, self.settings))

    @property
    def other_levels(self) -> Sequence[float]:
        around = [self.thresholds.alpha * factor for factor in (0.5, 1, 1.5, 2)]
        return [a for a in around if a < 1] if self.thresholds.budget else super().other_levels

    def leaked(self, tally: Tally) -> list[Finding]:
        return training.leaked(tally, self.model) if self.model else []

    def count(self, batch: TierBatch) -> tuple[Losses, Counts]:
        routes, costs = self.routes(batch), self._costs(batch)
        counts = counting.count_tasks(batch, routes, self.thresholds, self.baseline, costs)
        counts |= alone.count(batch, self.thresholds)
        found = self._losses(batch, routes)
        if ceiling := self.thresholds.settings.ceiling:
            dear = found.price is not None and np.sum(found.price > ceiling * (1 + 1e-9))
            counts["over ceiling"] = np.array(dear, np.int64)
        return found, counts | (training.count(batch, self.model) if self.model else {})

    def summarise(self, evaluation: Evaluation, head: Mapping[str, Any]) -> TierReport:
        models = alone.models(evaluation.tally, self.thresholds, self.costs)
        remarks = self.remark(evaluation.tally.arrays.get("features"))
        report = metrics.summarise(
            self.thresholds, evaluation, head, self.risk, self.baseline, models
        )
        return replace(report, findings=[*remarks, *report.findings])

    def mean_price(self, evaluation: Evaluation) -> float:
        return metrics.mean_cost(self.thresholds, evaluation.tally)

    def describe(self, report: TierReport) -> Document:
        return document.describe(report)

    def check_price(self) -> None:
        refuse(given(self.settings, "budget"), "with compare: every candidate would cost the same")
        refuse(given(self.settings, "abstain"), "with compare: a person's cost is not known")
        if not self.costs:
            raise InputError("Tiers are compared by their cost. Give --costs, or cost_ columns.")

    def truth(self, batch: TierBatch) -> Mapping[str, Any]:
        grades = np.where(batch.pending, np.nan, batch.succeeded).T
        return {
            f"outcome at {t}": own for t, own in zip(self.thresholds.tiers, grades, strict=True)
        }

    def outputs(self, batch: TierBatch) -> dict[str, Floats]:
        # A log has a tier's P(success) only where it was reached, so only there is it compared.
        p = np.where(self.routes(batch).reached | batch.separate, batch.p, np.nan)
        return {
            f"P(success) of {t}": own for t, own in zip(self.thresholds.tiers, p.T, strict=True)
        }

    def is_labelled(self, batch: TierBatch) -> Bools:
        """A budget is watched without outcomes, wherever the table shows the cost."""
        is_priced = self.thresholds.settings.costs_given or batch.costs is not None
        if self.risk == "cost" and is_priced and (price := self.losses(batch).price) is not None:
            return np.asarray(~np.isnan(price))
        return np.asarray(~batch.pending.all(axis=1))

    def prediction_keys(self, batch: TierBatch) -> Keys:
        return draws.value_keys(batch.p)

    def unlabelled_price(self, batch: TierBatch) -> Floats | Ints | None:
        return self.losses(batch).price

    def adapted(self, thresholds: TierThresholds) -> TierThresholds:
        return adapting.adapted(thresholds)

    def starting_levels(self, rows: pl.DataFrame) -> list[float]:
        return adapting.starting_levels(self.thresholds, rows)

    def thresholds_at(self, rows: pl.DataFrame, levels: Sequence[float]) -> list[float | None]:
        return adapting.thresholds_at(self.thresholds, rows, levels)
