"""The kinds of table. Nothing outside a kind's folder names it, except this table."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from cpcli.formats.codec import tag_of
from cpcli.formats.thresholds import Thresholds
from cpcli.messages import InputError, listed
from cpcli.settings import Settings
from cpcli.tables.readers.documents import read_one_of
from cpcli.tables.table import Table

if TYPE_CHECKING:
    from cpcli.kinds.kind import AnyKind


class Entry(NamedTuple):
    """Where a kind's code is. Only the kind in use is imported whole."""

    kind: str
    recognises: str | None = None
    """A function of a table and the settings. The one kind without takes all other tables."""


KINDS = {
    "sets": Entry("cpcli.kinds.sets.kind:Sets"),
    "cascade": Entry(
        "cpcli.kinds.cascade.kind:Cascade", "cpcli.kinds.cascade.columns.recognition:has_tiers"
    ),
    "multilabel": Entry(
        "cpcli.kinds.multilabel.kind:Multilabel",
        "cpcli.kinds.multilabel.columns.recognition:has_several_labels",
    ),
    "intervals": Entry(
        "cpcli.kinds.intervals.kind:Intervals",
        "cpcli.kinds.intervals.columns.recognition:predicts_numbers",
    ),
}
"""By the tag of their stored thresholds. A table goes to the first that recognises it: tiers have
probabilities that do not sum to 1, as labels do, and either may have a column of predictions."""

METHODS = {("sets", "selective"): "cpcli.kinds.sets.selective.kind:Selective"}
"""A `--method` that gives other decisions and another report. Its name is its stored tag."""


def named(name: str, method: str | None = None) -> type[AnyKind]:
    if name not in KINDS:
        raise InputError(f"--kind must be one of {listed(KINDS)}; got {name!r}.")
    kind: type[AnyKind] = resolve_name(METHODS.get((name, method or ""), KINDS[name].kind))
    return kind


def _by_tag() -> dict[str, tuple[str, str | None]]:
    """The arguments of `named`."""
    return {name: (name, None) for name in KINDS} | {key[1]: key for key in METHODS}


def all_kinds() -> list[type[AnyKind]]:
    return [named(*key) for key in _by_tag().values()]


def recognise(table: Table, settings: Settings) -> type[AnyKind]:
    if settings.kind:
        return named(settings.kind, settings.method)
    tests = {name: entry.recognises for name, entry in KINDS.items()}
    found = (name for name, test in tests.items() if test and resolve_name(test)(table, settings))
    rest = next(name for name, test in tests.items() if not test)
    return named(next(found, rest), settings.method)


def load(name: str, settings: Settings) -> AnyKind:
    """The thresholds in this file, in force."""

    def types(tag: str | None) -> list[type[Thresholds]]:
        table, method = _by_tag().get(tag or "", (None, None))
        wanted = settings.kind or table
        return [named(each, method).stored for each in ([wanted] if wanted else KINDS)]

    thresholds = read_one_of(name, types)
    kind = named(*_by_tag()[tag_of(type(thresholds))])
    kind.refuse_foreign(settings, f"with {kind.noun}")
    in_force = kind(thresholds, settings)
    in_force.warn_if_void()
    in_force.warn_if_edited()
    return in_force


def refuse_other_kind(table: Table, settings: Settings, expected: str) -> None:
    """For a table that lacks the columns which its thresholds recorded."""
    found = recognise(table, settings)
    if found is not named(expected):
        raise InputError(
            f"{table.name} is a table for {found.noun}, but the thresholds are for "
            f"{named(expected).noun}."
        )
