"""Routing one task at a time, as `cp route` would, without the cost of building a table."""

from __future__ import annotations

import math
import re
import struct
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from cpcli.batches import FLOAT32_ROUNDING, Floats
from cpcli.formats.codec import digest
from cpcli.formats.model import Feature, SuccessModel
from cpcli.formats.thresholds import Weighted
from cpcli.kinds.cascade import scores
from cpcli.kinds.cascade.guarantee import fate_of_unseen_groups
from cpcli.kinds.cascade.methods.budget import tier_lookup
from cpcli.kinds.cascade.schema import TierThresholds
from cpcli.kinds.cascade.success_model.predicting import (
    SuccessPredictor,
    count_missing,
    missing_features,
)
from cpcli.messages import InputError, listed, quoted, warn
from cpcli.names import Names, bin_names, clean, field_of, group_name, name_list
from cpcli.settings import Settings
from cpcli.stats import draws
from cpcli.tables.checking import cells
from cpcli.tables.checking.common import crossed
from cpcli.tables.checking.features import LARGEST, feature_matrix, text_values
from cpcli.tables.chunk import Chunk

Chance = Callable[[int], "float | None"]
"""A function from a tier's index to its P(success). It is called only for the tiers needed."""

_FLOAT32 = struct.Struct("f")
_MOST_NAMED_GROUPS = 10


class MissingProbability(InputError):
    """The route depends on a P(success) that the task does not have yet."""

    def __init__(self, tier: str) -> None:
        super().__init__(f"The task needs a P(success) for the tier {quoted(tier)}, but has none.")
        self.tier = tier


class Router:
    def __init__(self, thresholds: TierThresholds, model: SuccessModel | None) -> None:
        if isinstance(thresholds.rule, Weighted):
            raise InputError("These thresholds need each task's weight. Apply them to a table.")
        self.thresholds, self._model, self._last = thresholds, model, len(thresholds.tiers) - 1
        *known, unseen = tier_lookup(thresholds).values.tolist()
        self._unseen: list[float] = unseen
        groups: Sequence[str | None] = thresholds.groups or [None]
        self._by_group: dict[str | None, list[float]] = dict(zip(groups, known, strict=True))
        values = map(set, zip(*thresholds.values_of_groups, strict=True))
        self._group_columns: dict[str, set[str]] = dict(
            zip(thresholds.group_columns, values, strict=True)
        )
        edges = thresholds.settings.group_edges
        self._bin_names = {column: bin_names(edges[column]) for column in edges}
        self._p_columns = [_p_column(thresholds, tier) for tier in range(len(thresholds.tiers))]
        self._predictors = SuccessPredictor(model, thresholds.tiers).predictors if model else []
        self._rankings = scores.rankings(thresholds.settings.rank_by, len(thresholds.tiers))
        self._is_float32 = thresholds.settings.precision == "float32"
        self._missing, self._warned = np.zeros(1, np.int64), set[str]()
        self._named_groups: set[str] = set()

    def thresholds_of(self, group: str | None) -> list[float]:
        if thresholds := self._by_group.get(group):
            return thresholds
        columns = listed(self.thresholds.group_columns)
        if not columns or group is None:
            needs = f"needs group=, the task's {columns}" if columns else "has no groups"
            raise InputError(f"This calibration {needs}.")
        fate = fate_of_unseen_groups(self.thresholds)
        # Whoever shows warnings remembers each different one, so only the first groups are named.
        if len(self._named_groups) < _MOST_NAMED_GROUPS:
            self._named_groups.add(quoted(group))
        if quoted(group) in self._named_groups:
            warn(f"Calibration had no rows with {columns} {quoted(group)}, so {fate}.")
        else:
            warn(f"Calibration had no rows with further values of {columns}, which are not named.")
        return self._unseen

    def group_of(self, task: Mapping[str, Any]) -> str:
        return group_name(
            [self._group_value(name, _value(task, name)) for name in self._group_columns]
        )

    def _group_value(self, column: str, value: Any) -> str:
        """Common types take a fast path, and others go through the table reader."""
        edges = self.thresholds.settings.group_edges
        if column in edges:
            if type(value) in (int, float) and value == value:
                return self._bin_names[column][bisect_left(edges[column], value)]
        elif type(value) in (str, int) and str(value) in self._group_columns[column]:
            return str(value)
        return str(crossed(_chunk({column: value}), [column], edges)[0])

    def keeps(self, tier: int, chance: Chance, thresholds: list[float]) -> bool:
        rank_by = self._rankings[tier]
        p, rounding = self._read(tier, chance)
        last, last_rounding = (None, 0.0) if rank_by == "p" else self._read(self._last, chance)
        rounding = rounding or last_rounding
        kept: bool = scores.keeps(
            scores.tier_score(rank_by, p, last, rounding), thresholds[tier], rounding
        )
        return kept

    def choose(self, chance: Chance, thresholds: list[float]) -> int | None:
        """The first tier that keeps the task; else the last, or None if calibrated to abstain."""
        abstain = self.thresholds.settings.abstain
        deciding = range(self._last + 1 if abstain else self._last)
        kept = (
            thresholds[tier] < math.inf and self.keeps(tier, chance, thresholds)
            for tier in deciding
        )
        for tier, is_kept in enumerate(scores.kept_so_far(kept)):
            if is_kept:
                return tier
        return None if abstain else self._last

    def _read(self, tier: int, chance: Chance) -> tuple[float, float]:
        """A tier's P(success), and the rounding to allow for, as a table's reader gives them."""
        if (p := chance(tier)) is None:
            raise MissingProbability(self.thresholds.tiers[tier])
        if not 0 <= p <= 1:
            raise InputError(f"P(success) must be between 0 and 1; got {p!r}.")
        if self._is_float32:
            return _FLOAT32.unpack(_FLOAT32.pack(p))[0], 0.0
        return float(p), FLOAT32_ROUNDING if isinstance(p, np.float32) else 0.0

    def answer(self, task: Mapping[str, Any], group: str | None = None) -> dict[str, Any]:
        """The columns of `cp route`, from the model's features or else the `p_` columns."""
        if group is None and self._group_columns:
            group = self.group_of(task)
        thresholds, chance = self.thresholds_of(group), cache(self._chance(task))
        tier = self.choose(chance, thresholds)
        if tier is None:
            return {"tier": None, "p_success": None, "fallback": True}
        p = chance(tier)
        kept = thresholds[tier] <= 0 if p is None else self.keeps(tier, chance, thresholds)
        return {"tier": self.thresholds.tiers[tier], "p_success": p, "fallback": not kept}

    def step(self, task: Mapping[str, Any]) -> dict[str, Any]:
        """`answer`, or else the tier to try `next`."""
        try:
            return self.answer(task)
        except MissingProbability as missing:
            return {"next": missing.tier}

    def _chance(self, task: Mapping[str, Any]) -> Chance:
        if self._model:
            values = self._features(task, self._model.features)
            return lambda tier: float(self._predictors[tier](values)[0])

        def given(tier: int) -> float | None:
            column = self._p_columns[tier]
            if (value := field_of(task, column, None)) is None:
                return None
            if not isinstance(value, float | np.floating):
                value = float(cells.numbers(_chunk({column: value}), [column])[0, 0])
            return 1.0 if 1 < value <= 1 + 1e-6 else value

        return given

    def _features(self, task: Mapping[str, Any], features: list[Feature]) -> Floats:
        blocks = [_feature(_value(task, feature.name), feature) for feature in features]
        values = np.concatenate(blocks, dtype=np.float32)[None]
        missing = count_missing(values, features)
        self._missing = missing + self._missing
        if missing[1:].any():
            usual, rows = self.thresholds.settings.missing, self.thresholds.fingerprint.rows
            found = missing_features(self._missing, features, usual, rows)
            for name in found.keys() - self._warned:
                warn(f"{found[name].problem} {found[name].remedy}")
            self._warned |= found.keys()
        return values


class Auditor:
    """`audit.drawn` for one task."""

    def __init__(self, thresholds: TierThresholds, settings: Settings) -> None:
        self._seed = thresholds.settings.seed if settings.seed is None else settings.seed
        self._unit = settings.unit or thresholds.settings.unit
        self.column = self._unit or settings.id or thresholds.id_column or "id"
        self._parts = name_list(self.column, "--id") if "," in self.column else [self.column]

    def is_audited(self, rate: float, task: Mapping[str, Any], position: int) -> bool:
        columns = [self.column] if field_of(task, self.column, ...) is not ... else self._parts
        values = [field_of(task, column, None) for column in columns]
        if len(values) > 1 or self._unit:  # a table reads these as names
            texts = list(map(_as_name, values))
        else:
            texts = ["" if value is None else _as_text(value) for value in values]
        if all(texts):
            return draws.is_one_audited(draws.text_key(group_name(texts)), self._seed, rate)
        if self._unit:
            raise InputError(f"The task needs its {quoted(self._unit)}, by which audits are drawn.")
        return draws.is_one_audited(draws.position_key(position), self._seed, rate)


def _p_column(thresholds: TierThresholds, tier: int) -> str:
    columns = thresholds.columns
    return (not columns.tier and columns.p[tier]) or f"p_{thresholds.tiers[tier]}"


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _as_name(value: Any) -> str:
    if value is None:
        return ""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", clean(_as_text(value)))


def check_replacement(old: TierThresholds, new: TierThresholds, settings: Settings) -> None:
    """Refuse thresholds that need more of a gateway than those that it was written for."""
    if settings.audit is not None:
        before, after = (Auditor(each, settings).column for each in (old, new))
        if before.casefold() != after.casefold():
            raise InputError(f"They would draw audits by {quoted(after)}, not {quoted(before)}.")
    if tiers := [tier for tier in new.tiers if tier not in old.tiers]:
        raise InputError(f"They have the new tier {listed(tiers)}.")
    known = Names([*old.group_columns, *(_p_column(old, tier) for tier in range(len(old.tiers)))])
    needed = [*new.group_columns, *(_p_column(new, tier) for tier in range(new.promised))]
    if columns := [column for column in needed if not known.find(column)]:
        raise InputError(f"They need {listed(columns)}, which the tasks may lack.")
    if new.settings.abstain and not old.settings.abstain:
        raise InputError("They hand tasks to a person.")


def _value(task: Mapping[str, Any], name: str) -> Any:
    if (value := field_of(task, name, ...)) is ...:
        raise InputError(f"The task lacks {quoted(name)}. Give null where it is not known.")
    return value


def _feature(value: Any, feature: Feature) -> Floats | list[float]:
    """Encode one feature. Common types take a fast path, and others go through the table reader."""
    if feature.linear:
        if isinstance(value, str) and not feature.linear.length:
            return text_values(value, feature.linear)
    elif feature.categories is None:
        if isinstance(value, int | float) and abs(value) <= LARGEST:
            return [float(value)]
    elif isinstance(value, str):
        name = digest(value.encode(errors="replace").decode()) if feature.hashed else value
        if name in feature.categories:
            return [float(feature.categories.index(name))]
    return feature_matrix(_chunk({feature.name: value}), [feature]).ravel()


def _chunk(values: Mapping[str, Any]) -> Chunk:
    try:
        columns = [pa.array([v], pa.string() if v is None else None) for v in values.values()]
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"The task's {listed(values)} cannot be read: {error}") from None
    return Chunk(pa.RecordBatch.from_arrays(columns, list(values)), 0, 0, lambda row: "The task")
