"""Which candidates the flags ask for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import PurePath
from typing import Any

from cpcli.messages import InputError, counted
from cpcli.settings import Settings
from cpcli.settings.flags import given, refuse
from cpcli.stats.resampling import ALPHAS, WhatIf, sizes_within

_FEWEST = 10
_MOST_TO_CALIBRATE = 0.9


@dataclass(frozen=True)
class Choice:
    """A file, and a way of calibrating on it."""

    name: str
    file: int
    score: str | None
    method: str | None
    without: str | None = None
    """A tier that it leaves out."""
    changes: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The settings that do so."""

    @property
    def flags(self) -> dict[str, Any]:
        return {"score": self.score, "method": self.method, **self.changes}


def check_flags(settings: Settings, files: Sequence[str], gated: bool) -> None:
    if len(files) > 2:
        raise InputError(
            f"compare takes one table, or two models' tables; got {len(files)} names. Give a "
            "table of several files as its folder, or as a glob in quotes."
        )
    if gated and len(files) < 2:
        refuse(["--gate"], "with one table: it compares two")
    if len(files) > 1:
        refuse(given(settings, "without"), "with two tables")
    if settings.scores:
        refuse(given(settings, "score"), "with --scores")
    if settings.methods:
        refuse(given(settings, "method"), "with --methods")
    if settings.repeats == 1:
        refuse(["--repeats 1"], "with compare, which needs a spread over splits")


def levels(settings: Settings, default: float) -> tuple[float, list[float]]:
    """The α at which the cheapest is named, and all that are tried."""
    alphas = settings.alphas or ([] if settings.alpha else [default, *ALPHAS])
    alpha = settings.alpha or min(alphas, key=lambda each: abs(each - default))
    return alpha, sorted({alpha, *alphas})


def ways(settings: Settings, scores: Sequence[str] = ()) -> list[tuple[Any, Any]]:
    """The (score, method) pairs to try. `scores` is the default if no flag names either.

    `--sensitivity` also rules out that default, since only LAC has a cut-off.
    """
    if given(settings, "score", "scores", "method", "methods", "sensitivity"):
        scores = settings.scores or ()
    return list(product(scores or (settings.score,), settings.methods or (settings.method,)))


def choices(files: Sequence[str], ways: Sequence[tuple[Any, Any]]) -> list[Choice]:
    """Every file with every (score, method) pair, named by what sets it apart from the others."""
    found = []
    for (file, label), way in product(enumerate(file_labels(files)), ways):
        name = " ".join(filter(None, way)) or label
        if len(files) > 1:
            name = f"{label} ({name})" if len(ways) > 1 else label
        found.append(Choice(name, file, *way))
    return found


def with_removals(
    choices: Sequence[Choice], removals: Mapping[str, Mapping[str, Any]]
) -> list[Choice]:
    """Each choice with every tier, and then without each tier of `removals`."""
    found = []
    for choice in choices:
        prefix = f"{choice.name}, " if len(choices) > 1 else ""
        found.append(replace(choice, name=f"{prefix}all tiers"))
        for tier, changes in removals.items():
            found.append(
                replace(choice, name=f"{prefix}without {tier}", without=tier, changes=changes)
            )
    return found


def file_labels(files: Sequence[str]) -> list[str]:
    """The shortest labels that tell the files apart."""
    for labels in ([PurePath(name).name for name in files], list(files)):
        if all(labels) and len(set(labels)) == len(labels):
            return labels
    return [f"{place} {name}" for place, name in zip(("first", "second"), files, strict=False)]


def sizes(settings: Settings, items: int, noun: str) -> list[int]:
    if items < _FEWEST:
        raise InputError(f"compare needs {_FEWEST} {noun}s or more to split; found {items}.")
    most = int(_MOST_TO_CALIBRATE * items)
    reason = f"of {counted(items, noun)}, a split calibrates on at most {most:,}"
    return sorted(set(sizes_within(settings.sizes or (), most, reason))) or [items // 2]


def repeats(settings: Settings) -> int:
    return settings.repeats or WhatIf.repeats
