"""Applying thresholds to tasks: where each goes, what it then loses, and what it costs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as replace_fields
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from cpcli.arrays import from_numpy
from cpcli.batches import Bools, Floats, Ints
from cpcli.choices import Risk
from cpcli.formats.model import SuccessModel
from cpcli.formats.report import Finding
from cpcli.kinds.cascade import assumptions, audit, auto_tiers, counting, losses
from cpcli.kinds.cascade.batch import TierBatch
from cpcli.kinds.cascade.columns.layout import has_cost_columns
from cpcli.kinds.cascade.costs import ASSUMED_COSTS, known_costs
from cpcli.kinds.cascade.findings import cheaper_ways
from cpcli.kinds.cascade.guarantee import fate_of_unseen_groups
from cpcli.kinds.cascade.headline import saving_in_words
from cpcli.kinds.cascade.judge import note_disagreement
from cpcli.kinds.cascade.methods import method_of
from cpcli.kinds.cascade.methods.budget import tier_lookup
from cpcli.kinds.cascade.methods.method import allowed_failures
from cpcli.kinds.cascade.methods.per_tier import Failures
from cpcli.kinds.cascade.reading import load_model, marked_if_separate, new_tier_rows
from cpcli.kinds.cascade.routing import Routes, follow, route_columns, task_costs, task_scores
from cpcli.kinds.cascade.schema import CostBasis, TierThresholds
from cpcli.kinds.cascade.scores import just_above
from cpcli.kinds.cascade.serving import Auditor, Router, check_replacement
from cpcli.kinds.cascade.success_model import predicting, training
from cpcli.kinds.cascade.tasks import Tasks, by_group
from cpcli.kinds.common.batch import Purpose
from cpcli.kinds.common.cells import ThresholdLookup
from cpcli.kinds.protocol import AnyKind, Fitted
from cpcli.kinds.reading import read_new_rows
from cpcli.lazy import pl
from cpcli.messages import InputError, listed, muted, quoted, warn
from cpcli.names import Names
from cpcli.settings import Settings
from cpcli.settings.flags import disregard, given, refuse
from cpcli.stats.findings import Remedy
from cpcli.stats.losses import Losses, Promises
from cpcli.stats.rank import starting_level
from cpcli.stats.selection import Selection
from cpcli.stats.tally import Tally
from cpcli.tables.checking.common import Extras
from cpcli.tables.context import Context
from cpcli.tables.execution.runner import Rows
from cpcli.tables.roles import UNIT, require_column
from cpcli.tables.table import Table

_NEED_EVERY_TIER = ("gap", "regret", "miss")
"""The rates that a log does not show, even where every answer that was served is graded."""


class FittedCascade(Fitted[TierThresholds, TierBatch]):
    has_cost_columns = False
    """Of the table that is being measured on."""

    def __init__(self, kind: AnyKind, thresholds: TierThresholds, settings: Settings) -> None:
        if settings.abstain:
            thresholds = _abstaining(thresholds, bool(settings.model))
        super().__init__(kind, thresholds, settings)
        self.fallback = fate_of_unseen_groups(thresholds)
        self.risk: Risk = settings.risk or cast(Risk, self.promise.claim.loss)
        if thresholds.budget:
            refuse(given(settings, "risk"), "with a budget, which bounds the cost instead")
        if self.risk == "miss" and thresholds.settings.graded:
            refuse(["--risk miss"], "with graded outcomes, unless calibration had --pass-mark")

    def for_table(self, table: Table) -> Self:
        fitted = self.using(self.thresholds)
        fitted.has_cost_columns = has_cost_columns(table, self.thresholds.tiers)
        return fitted

    @property
    def cost_basis(self) -> CostBasis | None:
        choices = self.thresholds.settings
        if self.settings.costs or choices.costs_given:
            return "given"
        if self.has_cost_columns:
            return "measured"
        return "assumed" if choices.costs else None

    @property
    def has_two_costs(self) -> bool:
        """The calibration's prices may be out of date, so the table's own costs count too."""
        return self.has_cost_columns and self.cost_basis == "given" and not self.settings.costs

    @cached_property
    def model(self) -> SuccessModel | None:
        return load_model(self.settings.model, self.thresholds)

    @cached_property
    def costs(self) -> dict[str, float]:
        return known_costs(self.thresholds, self.settings.costs)

    @cached_property
    def lookup(self) -> ThresholdLookup:
        return tier_lookup(self.thresholds)

    @cached_property
    def promises(self) -> Promises:
        return losses.promises(self.thresholds, self.risk, self.has_two_costs)

    def read(
        self, table: Table, context: Context, extras: Extras, purpose: Purpose
    ) -> Rows[TierBatch]:
        if purpose == "decide" and self.settings.audit is not None and self.unit:
            recorded = self.thresholds.settings.unit
            extras = replace_fields(
                extras, unit=require_column(table, UNIT, self.settings.unit, recorded)
            )
        read = partial(self._read, table, context, purpose)
        if purpose in ("decide", "calibration") or not (column := audit.audit_column(table)):
            return read(extras)
        rows = audit.read_with_audits(read, extras, column)
        tasks, audited, blank, unknown = np.sum(list(rows.map(self._look_at_audits)), axis=0)
        if audited == tasks:
            return read(extras)
        # The monitor waits for late outcomes, but those of tiers that did not run never come.
        may_wait = purpose == "monitor" and self.risk not in _NEED_EVERY_TIER
        if unknown and not may_wait and self.risk != "cost" and (audited or purpose == "monitor"):
            return rows.then(partial(replace_fields, counting="audited"))
        return rows.then(partial(replace_fields, counting="as routed")) if blank else rows

    def _look_at_audits(self, batch: TierBatch) -> tuple[int, int, int, int]:
        """Counts of tasks, audited ones, blank outcomes, and other tasks whose loss is unknown."""
        assert batch.audited is not None
        unknown = np.zeros(batch.size, np.bool_)
        for loss in self.losses(replace_fields(batch, counting="all")).rates:
            unknown |= False if loss.unknown is None else loss.unknown
        counts = (batch.audited, batch.pending, unknown & ~batch.audited)
        audited, blank, left_open = (int(marked.sum()) for marked in counts)
        return batch.size, audited, blank, left_open

    def _read(
        self, table: Table, context: Context, purpose: Purpose, extras: Extras
    ) -> Rows[TierBatch]:
        is_costed = purpose == "evaluate" or (purpose == "monitor" and self.risk == "cost")
        rows, layout = new_tier_rows(
            table,
            context,
            self.thresholds,
            self.model,
            extras,
            purpose,
            is_costed and self.has_two_costs,
        )
        if is_costed and purpose == "monitor" and self.cost_basis == "assumed":
            warn(f"The budget is not tested on this batch. {ASSUMED_COSTS}")
        if purpose == "monitor" and self.model:
            self.report_input_drift(sum(rows.map(self.count_input_drift)))
        return marked_if_separate(rows, layout, purpose, self.thresholds.promised, self.routes)

    def scores(self, batch: TierBatch) -> Floats:
        return task_scores(batch, self.thresholds.settings.rank_by)

    def routes(self, batch: TierBatch, scores: Floats | None = None) -> Routes:
        thresholds = self.lookup(batch)
        if self.lookup.is_weighted:  # these are quantiles, which a task must exceed
            thresholds = just_above(thresholds)
        scores = self.scores(batch) if scores is None else scores
        return follow(scores, thresholds, self.thresholds.settings.abstain, float(batch.rounding))

    def predictor(self, context: Context) -> Callable[[TierBatch], dict[str, pa.Array]]:
        refuse(given(self.settings, "stepwise", "reload"), "without --stream")
        tiers, abstain, rate = (
            self.thresholds.tiers,
            self.thresholds.settings.abstain,
            self.settings.audit,
        )
        if rate is None:
            disregard(given(self.settings, "seed", "unit"), "on route without --audit")

        def route(batch: TierBatch) -> dict[str, pa.Array]:
            columns = route_columns(batch, self.routes(batch), tiers, abstain)
            if rate is not None:
                columns["audit"] = from_numpy(audit.drawn(batch, self.seed, rate))
            return columns

        return route

    def losses(self, batch: TierBatch) -> Losses:
        return self.losses_of(batch, self.routes(batch))

    def losses_of(self, batch: TierBatch, routes: Routes) -> Losses:
        costs, choices = self.costs_of(batch), self.thresholds.settings
        price = None if costs is None or batch.separate else task_costs(routes, costs, choices.pay)
        if batch.failed.dtype != np.bool_:
            losses.refuse_whole_unit(choices)
        if self.risk == "cost":
            rates = [losses.spending(price, choices.ceiling)]
            if self.has_two_costs:
                rates.append(losses.spending(self.measured_price(batch, routes), choices.ceiling))
        else:
            rates = losses.losses(batch, routes, self.thresholds.promised, self.risk)
        return Losses(self.lookup.cells(batch), rates, price)

    def measured_price(self, batch: TierBatch, routes: Routes) -> Floats:
        return task_costs(routes, self.measured_costs(batch), self.thresholds.settings.pay)

    def measured_costs(self, batch: TierBatch) -> Floats:
        """The table's `cost_` columns, with the given price for any blank."""
        costs = self.costs_of(batch)
        assert costs is not None
        if batch.measured_costs is None:
            return costs
        return np.where(np.isnan(batch.measured_costs), costs, batch.measured_costs)

    def losses_under(self, batch: TierBatch, others: Sequence[Self]) -> Iterator[Losses]:
        scores = self.scores(batch)
        for routes in (other.routes(batch, scores) for other in others):
            totals = counting.count_trial(batch, routes, self.thresholds, self.costs_of(batch))
            yield replace_fields(self.losses_of(batch, routes), totals=totals)

    def costs_of(self, batch: TierBatch) -> Floats | None:
        """The tiers' costs: a row for each task if the table has them, and otherwise one row."""
        if batch.costs is None and self.costs:
            return np.array([[self.costs[tier] for tier in self.thresholds.tiers]])
        return batch.costs

    # For `calibrate`'s estimate

    def expectation(self, batches: Sequence[TierBatch]) -> str | None:
        routes, tiers = list(map(self.routes, batches)), self.thresholds.tiers
        if any(each.unroutable.any() for each in routes):
            return None
        shares = np.concatenate([each.final for each in routes]).mean(axis=0)
        if self.thresholds.settings.abstain:
            return f"about {1 - shares.sum():.1%} of tasks to go to a person"
        if (relative := self.relative_cost(batches)) is None:
            return f"about {1 - shares[-1]:.1%} of tasks to be answered without {quoted(tiers[-1])}"
        cost = saving_in_words(relative, tiers[-1])
        return f"routing to cost about {cost}, which gets {shares[-1]:.1%} of the tasks"

    def relative_cost(self, batches: Sequence[TierBatch]) -> float | None:
        """Against always using the last tier."""
        spent = last = 0.0
        for batch in batches:
            if (costs := self.costs_of(batch)) is None:
                return None
            spent += task_costs(self.routes(batch), costs, self.thresholds.settings.pay).sum()
            last += np.broadcast_to(costs[:, -1], batch.size).sum()
        return spent / last if last > 0 and not np.isnan(spent) else None

    def cheaper_ways(self) -> list[Remedy]:
        return cheaper_ways(self.thresholds, is_named=bool(self.settings.method))

    # For `route --stream`

    def answerer(self) -> Callable[[Mapping[str, Any], int], dict[str, Any]]:
        router, rate = Router(self.thresholds, self.model), self.settings.audit
        answer = router.step if self.settings.stepwise else router.answer
        if rate is None:
            return lambda task, position: answer(task)
        is_audited = Auditor(self.thresholds, self.settings).is_audited
        return lambda task, position: answer(task) | {"audit": is_audited(rate, task, position)}

    def check_replaces(self, earlier: Self) -> None:
        check_replacement(earlier.thresholds, self.thresholds, self.settings)

    # For the checks on where outcomes came from

    def check_outcomes(self, table: Table, context: Context) -> Selection | None:
        if context.settings.labels_file:
            note_disagreement(table, self.thresholds, context.settings.labels_file)
        if not (column := audit.audit_column(table)):
            return None
        whole = audit.with_unaudited(table, column)
        with muted():
            rows = read_new_rows(self, whole, context, "monitor", blank_labels=True)
        finding = audit.selection(rows, self.thresholds.tiers, self.lookup.strata)
        if finding is None:
            return None
        # It is grave wherever the thresholds, or the gated rate, rest on the audited tasks.
        is_grave = whole is not table or any(
            counts[-1] for counts in rows.map(self._look_at_audits)
        )
        return Selection(finding, is_grave)

    # For the checks on a success model's input

    def count_input_drift(self, batch: TierBatch) -> Ints:
        if not self.model:
            return np.zeros(0, np.int64)
        return predicting.count_missing(batch.features, self.model.features)

    def report_input_drift(self, counts: Any) -> list[Finding]:
        if not self.model:
            return []
        usual, rows = self.thresholds.settings.missing, self.thresholds.fingerprint.rows
        found = predicting.missing_features(counts, self.model.features, usual, rows).values()
        for finding in found:
            warn(f"{finding.problem} {finding.remedy}")
        return list(found)

    def training_leaks(self, tally: Tally) -> list[Finding]:
        return training.leaked(tally, self.model) if self.model else []

    # For `evaluate --calibration`

    def check_calibration_rows(self, scores: pl.DataFrame) -> None:
        assumptions.check_tasks(Tasks.of(scores), self.thresholds)

    # For `inspect`

    def as_read(self, batch: TierBatch) -> Mapping[str, Any]:
        columns = {}
        for tier, (name, outcomes) in enumerate(self.truth(batch).items()):
            columns[f"P(success) of {self.thresholds.tiers[tier]}"] = batch.p[:, tier]
            columns[name] = outcomes
        return columns

    def shares(self, scores: pl.DataFrame) -> dict[str, float]:
        tasks = Tasks.of(scores)
        rates = tasks.succeeded.sum(axis=0) / tasks.known.sum(axis=0).clip(1)
        return dict(zip(self.thresholds.tiers, rates.tolist(), strict=True))

    # For `compare`

    def truth(self, batch: TierBatch) -> Mapping[str, Any]:
        grades = np.where(batch.pending, np.nan, batch.succeeded)
        names = (f"outcome at {tier}" for tier in self.thresholds.tiers)
        return dict(zip(names, grades.T, strict=True))

    def for_both(self, other: TierThresholds, context: Context) -> Context:
        return auto_tiers.for_both(self.thresholds, other, context)

    def removals(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        tiers, choices, found = self.thresholds.tiers, self.thresholds.settings, {}
        if choices.left_out is not None:
            refuse(["--without"], "with --tiers auto. Name the tiers")
        if len(tiers) < 3:
            refuse(["--without"], "on two tiers: `cp evaluate` sets them beside each model alone")
        for name in names:
            if not (tier := Names(tiers).find(name)):
                raise InputError(f"--without takes one of {listed(tiers)}; got {quoted(name)}.")
            rest = [other for other in tiers if other != tier]
            costs = {other: self.costs[other] for other in rest} if choices.costs_given else None
            found[tier] = {"tiers": rest, "costs": costs}
        return found

    def check_price(self) -> None:
        refuse(given(self.settings, "budget"), "with compare: every candidate would cost the same")
        refuse(given(self.settings, "abstain"), "with compare: a person's cost is not known")
        if not self.costs:
            raise InputError("Tiers are compared by their cost. Give --costs, or cost_ columns.")

    # For the monitor

    def model_outputs(self, batch: TierBatch) -> dict[str, Floats]:
        # A log has a tier's P(success) only where it was reached, so only there is it compared.
        p = np.where(self.routes(batch).reached | batch.separate, batch.p, np.nan)
        names = (f"P(success) of {tier}" for tier in self.thresholds.tiers)
        return dict(zip(names, p.T, strict=True))

    def destinations(self, batch: TierBatch) -> Ints:
        """The tier that keeps each task, from 1, or 0 if none does."""
        kept = self.routes(batch).kept
        return np.where(kept.any(axis=1), kept.argmax(axis=1) + 1, 0)

    def is_labelled(self, batch: TierBatch) -> bool | Bools:
        """A budget is watched without outcomes, wherever the table shows the cost."""
        if self.risk != "cost":
            return batch.is_labelled()
        price = self.prices(batch)
        return price is not None and np.asarray(~np.isnan(price))

    def prices(self, batch: TierBatch) -> Floats | Ints | None:
        is_assumed = self.cost_basis != "given" and batch.costs is None
        return None if self.risk == "cost" and is_assumed else self.losses(batch).price

    def as_adapted(self, thresholds: TierThresholds) -> TierThresholds:
        """Adaptation moves each tier's joint threshold."""
        if not method_of(thresholds.settings).per_tier:
            reason = "with this method: it adapts the joint rate of failed-only and joint"
            refuse(["--adapt"], reason)
        entries = [replace(entry, note=None) for entry in thresholds.thresholds]
        settings = replace(thresholds.settings, method="joint")
        return replace(thresholds, settings=settings, thresholds=entries)

    def starting_levels(self, scores: pl.DataFrame) -> list[float]:
        failures = self._failures(scores)
        kept = failures.kept_by([entry.value for entry in self.thresholds.thresholds])
        cells = zip(failures.tasks, kept, self.thresholds.levels, strict=True)
        return [starting_level(n, int(k), alpha) for n, k, alpha in cells]

    def thresholds_at(self, scores: pl.DataFrame, levels: Sequence[float]) -> list[float]:
        failures, promised = (
            self._failures(scores),
            self.thresholds.tiers[: self.thresholds.promised],
        )
        cells = zip(failures.tasks, levels, strict=True)
        found = failures.thresholds([allowed_failures(n, level, None) for n, level in cells])
        entries = zip(found.tolist(), self.thresholds.thresholds, strict=True)
        return [value if entry.tier in promised else entry.value for value, entry in entries]

    def _failures(self, scores: pl.DataFrame) -> Failures:
        groups = by_group(scores, self.thresholds.groups)
        return Failures.of([tasks.for_calibration for tasks in groups])


def _abstaining(thresholds: TierThresholds, has_model: bool) -> TierThresholds:
    """Thresholds that hand to a person what the last tier would get as a fallback."""
    settings = thresholds.settings
    if settings.abstain:
        return thresholds
    if not method_of(settings).per_tier:
        raise InputError(
            f"--abstain: under --method {settings.method} the last tier keeps everything, unless "
            "calibration was given --abstain too."
        )
    if not thresholds.columns.p[-1] and not has_model:
        raise InputError(f"--abstain needs a P(success) for {quoted(thresholds.tiers[-1])}.")
    thresholds = replace(thresholds, settings=replace(settings, abstain=True))
    reason = settings.void_if_abstaining
    return thresholds.voided(reason) if reason else thresholds
