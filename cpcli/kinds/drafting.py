"""The part of a draft that is the same for every kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cpcli import __version__
from cpcli.choices import Precision
from cpcli.formats.thresholds import Entry, Fingerprint, Plain, Weighted
from cpcli.messages import InputError, quoted
from cpcli.settings import Settings
from cpcli.tables.checking.common import Extras
from cpcli.tables.checking.features import describe_features
from cpcli.tables.table import Table


@dataclass(frozen=True)
class Request:
    """The common flags, with their columns found in the table."""

    settings: Settings
    alpha: float
    by_label: bool
    extras: Extras

    @staticmethod
    def of(
        table: Table, settings: Settings, default_alpha: float, labels: Sequence[str | None] | None
    ) -> Request:
        """`labels` are the columns that hold the truth, or None where `--by label` is a column."""
        named = settings.by or []
        truth = {"label", *(name.casefold() for name in labels if name)} if labels else set()
        groups = [name for name in named if name.casefold() not in truth]
        if labels and labels[1:] and (own := {*map(str.casefold, named)} & truth - {"label"}):
            raise InputError(
                f"--by {min(own)} is the truth of one label, which is not known when predicting. "
                "--by label gives each label a threshold of its own."
            )
        features = table.matching(settings.features, "--features") if settings.features else []
        if leaks := [name for name in features if name.casefold() in truth]:
            raise InputError(f"--features includes the labels, {quoted(leaks[0])}. Leave them out.")
        extras = Extras(
            groups=list(dict.fromkeys(table.column(name, "--by") for name in groups)),
            unit=settings.unit and table.column(settings.unit, "--unit"),
            weights=settings.weights and table.column(settings.weights, "--weights"),
            features=describe_features(table, features) if features else (),
        )
        if extras.unit and (extras.unit in extras.groups or extras.unit.casefold() in truth):
            raise InputError(
                f"--unit {extras.unit} promises for a new value of that column, such as a new "
                "patient, so it cannot hold the labels or the groups of --by."
            )
        alpha = default_alpha if settings.alpha is None else float(settings.alpha)
        by_label = len(groups) < len(named) or bool(settings.alpha_for or settings.sensitivity)
        return Request(settings, alpha, by_label, extras)

    @property
    def seed(self) -> int:
        return self.settings.seed or 0

    def choices(self, precision: Precision, **own: Any) -> dict[str, Any]:
        """The fields of `Choices`, and a kind's own."""
        by = [*["label"] * self.by_label, *self.extras.groups]
        return {
            "by": by if by[1:] else next(iter(by), None),
            "unit": self.extras.unit,
            "confidence": self.settings.confidence,
            "seed": self.seed,
            "precision": precision,
        } | own

    def head(self, entries: Sequence[Entry] = (), **own: Any) -> dict[str, Any]:
        """The fields of `Thresholds`, but for `settings`."""
        weights = self.extras.weights
        return {
            "format_version": 2,
            "alpha": self.alpha,
            "guarantee": "",
            "rule": Weighted(weights, None, [], []) if weights else Plain(),
            "thresholds": list(entries) or [Entry(name="all", threshold=None, n=0)],
            "tool_version": __version__,
            "fingerprint": Fingerprint(0, ""),
        } | own
