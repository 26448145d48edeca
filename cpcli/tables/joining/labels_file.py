"""Labels or outcomes from a second file, joined on id, on other columns, or by position."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from cpcli.arrays import from_numpy
from cpcli.batches import Ints
from cpcli.lazy import pl
from cpcli.messages import InputError, counted, listed, note, quoted, warn
from cpcli.names import name_list
from cpcli.settings import Settings
from cpcli.settings.flags import given, refuse
from cpcli.tables.checking import cells
from cpcli.tables.checking.times import in_one_spelling
from cpcli.tables.chunk import Chunk
from cpcli.tables.joining.quantiles import find_long
from cpcli.tables.roles import LABEL_NAMES, Role, find_id, record_columns
from cpcli.tables.table import Join, Table

_UNMATCHED = -1
_KEY = Role("key", "--join-on")


def true_name(column: str) -> str:
    """What the labels file's column is called, where the table's own holds the predictions."""
    return f"{column} (true)"


def join_labels(table: Table, labels: Table, flags: Settings, recorded: Collection[str]) -> Table:
    """`recorded` are the columns that held the truth at calibration.

    A row finds one row of the labels file, which is held in memory. `check_matches` must follow.
    """
    twins = _twins(table, labels, flags, recorded)
    if flags.join_on:
        refuse(given(flags, "same_order"), "with --join-on")
        ours, theirs = _named_keys(table, labels, flags.join_on)
        record_columns(table, _KEY, ours, flags.join_on)
        return table.with_steps(join=_ByKey(table, ours, labels, theirs, twins, flags))
    table_id = find_id(table, flags.id)
    ours = table.components(table_id) if table_id else []
    theirs = [found for column in ours if (found := labels.find(column))]
    if len(theirs) < max(1, len(ours)):
        theirs = list(filter(None, [find_id(labels, None)])) if len(ours) <= 1 else []
    are_arrays = not theirs and (labels.is_positional or (table.is_positional and not ours))
    if flags.same_order or are_arrays:
        refuse(given(flags, "extra_labels"), "on rows that are matched by position")
        if not flags.same_order:
            note(f"{labels.name} has no ids, so its rows are matched by position.")
        ids = (ours, theirs) if ours and theirs else ([], [])
        return table.with_steps(join=_ByPosition(table, ids[0], labels, ids[1], twins))
    if not (ours and theirs):
        lacks = f"{labels.name} lacks {listed(ours)}" if ours else f"{table.name} has none"
        ways_out = "--join-on A,B=C" if flags.id else "--id COL or --join-on A,B=C"
        raise InputError(
            f"--labels-file joins on id, but {lacks}. Use {ways_out}, or --same-order if both "
            "files have the same rows in the same order."
        )
    # Two long tables of tiers have a row for each id and tier.
    if (table_tier := table.find("tier")) and (labels_tier := labels.find("tier")):
        ours, theirs = [*ours, table_tier], [*theirs, labels_tier]
    return table.with_steps(join=_ByKey(table, ours, labels, theirs, twins, flags))


def allowing_unmatched(join: Join) -> Join:
    lenient = copy(join)
    if isinstance(lenient, _ByKey):
        lenient.may_lack = True
    return lenient


def _named_keys(table: Table, labels: Table, text: str) -> tuple[list[str], list[str]]:
    ours, theirs = [], []
    for item in [text] if table.find(text) else name_list(text, "--join-on"):
        first, _, second = (item, "", "") if table.find(item) else item.partition("=")
        ours.append(table.column(first, "--join-on"))
        theirs.append(labels.column(second or first, "--join-on"))
    return ours, theirs


def _twins(table: Table, labels: Table, flags: Settings, recorded: Collection[str]) -> list[str]:
    """The columns of the truth whose names the table gives to its predictions."""
    shared = [found for column in labels.columns if (found := table.find(column))]
    if not flags.label:
        # A hub calls both its quantiles and its true values `value`.
        long = find_long(table, flags.id) if "value" in shared else None
        return [c for c in shared if true_name(c) in recorded or (long and c == "value")]
    named = [name.strip().casefold() for name in (flags.label, *flags.label.split(","))]
    is_stale = {"label", *LABEL_NAMES}.__contains__  # such a column holds no predictions
    as_shown = [c for c in shared if true_name(c).casefold() in named]  # by `inspect` and advice
    return as_shown or [c for c in shared if c.casefold() in named and not is_stale(c.casefold())]


def check_matches(table: Table, flags: Settings, ids_repeat: bool) -> None:
    """Ids must match one to one, unless rows are members or the flags allow otherwise."""
    join = table.steps.join
    if not isinstance(join, _ByKey):
        return
    is_used, lacking = np.zeros(len(join.keys), np.bool_), []
    for chunk in table.with_steps(where=None).chunks(join.on):
        rows = join.rows_for(chunk)
        is_used[rows[rows != _UNMATCHED]] = True
        if (rows == _UNMATCHED).any():
            lacking.append(_keys(chunk.only(np.flatnonzero(rows == _UNMATCHED)), join.on).unique())
    if lacking:
        _refuse_other_spellings(table, pl.concat(lacking), join.keys.filter(~is_used), join.name)
    is_taken = np.zeros(len(join.keys), np.bool_)
    for chunk in table.chunks(join.on):
        rows = join.rows_for(chunk)
        join.refuse_unmatched(replace(chunk, unmatched=rows == _UNMATCHED))
        if not (ids_repeat or flags.join_on):
            again = is_taken[rows] | ~pl.Series(rows).is_first_distinct().to_numpy()
            problem = "is a duplicate id. If rows are meant to share a label, use --join-on."
            chunk.refuse(again & (rows != _UNMATCHED), join.on, problem)
            is_taken[rows[rows != _UNMATCHED]] = True
    if not (flags.extra_labels or flags.join_on or is_used.all()):
        row = int(np.argmin(is_used))
        raise InputError(
            f"{join.locate(row)}: id {quoted(join.keys[row])} is unmatched: {table.name} has no "
            f"such row ({counted(int((~is_used).sum()), 'id')} in all). If it is meant to hold "
            "other rows' labels too, add --extra-labels."
        )


def _refuse_other_spellings(table: Table, ours: pl.Series, theirs: pl.Series, name: str) -> None:
    """Of the keys that found no partner. A spreadsheet turns 01 into 1, which must not pass for a
    row without a label."""
    loose = pl.col("key").str.to_lowercase().str.replace_all(r"\b0+(\d)", "$1").alias("loose")
    first, second = (pl.DataFrame({"key": keys}).with_columns(loose) for keys in (ours, theirs))
    if len(pairs := first.join(second, on="loose").sort("key")):
        raise InputError(
            f"{table.name} has {quoted(pairs['key'][0])} where {name} has "
            f"{quoted(pairs['key_right'][0])}, so they are unmatched. Spell them alike."
        )


def _keys(chunk: Chunk, columns: Sequence[str]) -> pl.Series:
    keys = [in_one_spelling(cells.identifiers(chunk, column)) for column in columns]
    if len(keys) == 1:
        return keys[0]
    escaped = (pl.lit(key.str.replace_all(r"[,\\]", r"\$0")) for key in keys)
    return pl.select(pl.concat_str(escaped, separator=", ")).to_series()


class _Labels(ABC):
    """The labels file, held in memory. Its `keys` columns go with the table's columns `on`."""

    def __init__(
        self, table: Table, on: list[str], labels: Table, keys: list[str], twins: list[str]
    ) -> None:
        self.name, self.on = labels.name, on
        self.nested = labels.types.keys() - labels.stored.keys()
        self.renamed = {column: true_name(column) for column in twins}
        columns = [c for c in (*labels.columns, *sorted(self.nested)) if c not in keys]
        columns = [column for column in columns if table.find(column) not in on]
        names = (table.find(column) or column for column in columns)
        self.types = {
            self.renamed.get(name, name): labels.types[column]
            for name, column in zip(names, columns, strict=True)
        }
        if shared := list(filter(table.find, self.types)):
            warn(f"Both files have a column {listed(shared)}; that of {labels.name} is used.")
        chunks = list(labels.chunks([*keys, *columns]))
        if not chunks:
            raise labels.empty()
        carried = [chunk.carry({c: labels.types[c] for c in columns}) for chunk in chunks]
        self._arrays = [pa.concat_arrays([each[c] for each in carried]) for c in columns]
        self._origins = [(len(chunk), chunk.start, chunk.locate) for chunk in chunks]
        self.size = sum(map(len, chunks))
        self.keys = pl.concat([_keys(chunk, keys) for chunk in chunks]) if keys else pl.Series()

    @abstractmethod
    def rows_for(self, chunk: Chunk) -> Ints: ...

    @abstractmethod
    def refuse_unmatched(self, chunk: Chunk) -> None: ...

    def locate(self, row: int) -> str:
        for size, start, locate in self._origins:
            if row < size:
                return locate(start + row)
            row -= size
        raise IndexError(row)

    def attach(self, chunk: Chunk) -> Chunk:
        rows, data = self.rows_for(chunk), chunk.data
        unmatched = rows == _UNMATCHED
        for column, array in zip(self.types, self._arrays, strict=True):
            data = data.append_column(column, array.take(from_numpy(rows, unmatched)))

        def locate(row: int) -> str:
            if unmatched[row]:
                return f"{chunk.locate(chunk.start + row)}, which {self.name} lacks"
            return self.locate(int(rows[row]))

        joined = dict.fromkeys(self.types, locate)
        lacking = unmatched if unmatched.any() else None
        return replace(chunk, data=data, joined=joined, unmatched=lacking)


class _ByKey(_Labels):
    def __init__(
        self,
        table: Table,
        on: list[str],
        labels: Table,
        keys: list[str],
        twins: list[str],
        flags: Settings,
    ) -> None:
        super().__init__(table, on, labels, keys, twins)
        self.may_lack, self._noun = flags.skip_unlabelled, "key" if flags.join_on else "id"
        if (again := ~self.keys.is_first_distinct()).any():
            row = again.arg_true()[0]
            raise InputError(
                f"{self.locate(row)}, column {listed(keys)}: {quoted(self.keys[row])} is a "
                f"duplicate {self._noun}. A labels file needs one row for each {self._noun}."
            )
        self._order = self.keys.arg_sort()
        self._sorted = self.keys.gather(self._order)

    def rows_for(self, chunk: Chunk) -> Ints:
        keys = _keys(chunk, self.on)
        found = self._sorted.search_sorted(keys).clip(upper_bound=len(self._sorted) - 1)
        unmatched = (self._sorted.gather(found) != keys).to_numpy()
        rows = self._order.gather(found).to_numpy().astype(np.int64)
        return np.where(unmatched, _UNMATCHED, rows)

    def refuse_unmatched(self, chunk: Chunk) -> None:
        if self.may_lack or chunk.unmatched is None or not chunk.unmatched.any():
            return
        row = int(chunk.unmatched.argmax())
        raise chunk.error(
            row,
            self.on[0],
            f"{quoted(_keys(chunk, self.on)[row])} is unmatched: {self.name} has no such "
            f"{self._noun}. --skip-unlabelled leaves such rows out.",
        )


class _ByPosition(_Labels):
    """Where both files have ids after all, they show whether the order is the same."""

    def __init__(
        self, table: Table, on: list[str], labels: Table, keys: list[str], twins: list[str]
    ) -> None:
        super().__init__(table, on, labels, keys, twins)
        sizes = (sum(map(len, Table([part]).chunks([]))) for part in table.parts)
        self._starts = list(accumulate(sizes, initial=0))
        if self.size != self._starts[-1]:
            is_one_short = self.size == self._starts[-1] - 1
            hint = " Has it a header? If not, use --no-header." if is_one_short else ""
            raise InputError(
                f"Rows without ids are matched by position, but {table.name} has "
                f"{self._starts[-1]:,} and {self.name} has {self.size:,}.{hint}"
            )

    def rows_for(self, chunk: Chunk) -> Ints:
        rows: Ints = self._starts[chunk.shard] + chunk.start + np.arange(len(chunk))
        if self.on:
            differs = (_keys(chunk, self.on) != self.keys.gather(rows)).to_numpy()
            problem = f"is not the id in that row of {self.name}. Leave out --same-order."
            chunk.refuse(differs, self.on, problem)
        return rows

    def refuse_unmatched(self, chunk: Chunk) -> None:
        """Every row has a position."""
