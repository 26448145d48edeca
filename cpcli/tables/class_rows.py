"""A class table as checked batches."""

from __future__ import annotations

from dataclasses import replace as replace_fields

import numpy as np
from msgspec.structs import replace

from cpcli.batches import ClassBatch, Floats
from cpcli.choices import Precision
from cpcli.formats.thresholds import ClassColumns
from cpcli.lazy import pl
from cpcli.messages import InputError, listed, quoted, warn
from cpcli.names import natural
from cpcli.tables import cells
from cpcli.tables.chunk import Chunk
from cpcli.tables.common import CommonDecoder, Extras, Rounding, joining_frame
from cpcli.tables.labels import LabelMatcher
from cpcli.tables.probabilities import (
    check_range,
    check_sums,
    look_like_probabilities,
    to_probabilities,
)
from cpcli.tables.regroup import first_values, refuse_repeats, regroup
from cpcli.tables.runner import Rows, Runner
from cpcli.tables.table import Table


class ClassDecoder:
    def __init__(
        self, table: Table, layout: ClassColumns, extras: Extras, rounding: Rounding
    ) -> None:
        self.classes = sorted(layout.order, key=natural)
        self._layout, self._rounding = layout, rounding
        self._common = CommonDecoder(table, layout.id, extras)
        self._labels = LabelMatcher(self.classes, layout.positions)
        position = {name: index for index, name in enumerate(layout.order)}
        self._order = [position[name] for name in self.classes]
        per_class = layout.layout == "columns"
        self._probs = [layout.probs[i] for i in self._order] if per_class else layout.probs
        own = [*self._probs, layout.label, layout.predicted]
        self.columns = list(dict.fromkeys([*filter(None, own), *self._common.columns]))

    def __call__(self, chunk: Chunk) -> ClassBatch:
        layout = self._layout
        values = self._list(chunk) if layout.layout == "list" else cells.numbers(chunk, self._probs)
        check_range(chunk, self._probs, values, layout.values)
        if layout.values == "logits" and look_like_probabilities(values):
            warn("Values that look like probabilities are read as logits. Check --values.")
        values = self._rounding.apply(values)
        allowance: float | Floats = self._rounding.allowance
        if allowance and layout.values != "probabilities":
            logits = layout.values == "logits"
            allowance = allowance * (2 + logits * abs(values).max(axis=1, keepdims=True))
        if layout.layout in ("positive", "top"):
            values = self._both_classes(chunk, values[:, 0].astype(np.float64))
        elif layout.values == "probabilities":
            check_sums(chunk, values)
        return ClassBatch(
            probs=to_probabilities(chunk, values, layout.values),
            labels=self._labels.read(chunk, layout.label) if layout.label else None,
            rounding=allowance,
            **self._common(chunk),
        )

    def _list(self, chunk: Chunk) -> Floats:
        lists, count = cells.number_lists(chunk, self._probs[0]), len(self.classes)
        wrong = (lists.list.len() != count).fill_null(True).to_numpy()
        chunk.refuse(wrong, self._probs, f"is not a list of {count} values, one for each class.")
        values: Floats = lists.list.to_array(count).to_numpy()[:, self._order]
        return values

    def _both_classes(self, chunk: Chunk, score: Floats) -> Floats:
        layout = self._layout
        if layout.values not in ("probabilities", "logits"):
            raise InputError(f"--values {layout.values} needs a column for each class.")
        other = 1 - score + self._rounding.allowance * score
        if layout.values == "logits":
            other = np.zeros_like(score)
        scored = np.array(self.classes.index(layout.order[1]))
        if layout.predicted:
            scored = self._labels.read(chunk, layout.predicted)
        return np.column_stack([np.where(scored == index, score, other) for index in (0, 1)])


def class_rows(
    table: Table,
    layout: ClassColumns,
    extras: Extras,
    runner: Runner,
    calibrated: Precision | None,
    files_are_members: bool = False,
) -> tuple[Rows[ClassBatch], ClassColumns, Precision]:
    """The rows, with ensemble members averaged; the layout, with their names; the precision."""
    rounding = Rounding.of(table, layout.probs, calibrated)
    read_as = layout
    if layout.member or files_are_members:
        table, read_as = _average(table, layout, extras, runner, rounding)
        layout = replace(layout, members=read_as.members)
        rounding = replace_fields(rounding, allowance=rounding.allowance * 64)  # covers logits
    decoder = ClassDecoder(table, read_as, extras, rounding)
    return Rows(table, decoder.columns, decoder, runner), layout, rounding.precision


def _average(
    table: Table, layout: ClassColumns, extras: Extras, runner: Runner, rounding: Rounding
) -> tuple[Table, ClassColumns]:
    """One row for each id, with the mean of its members' probabilities."""
    id_column, member = layout.id, layout.member
    if id_column is None:
        raise InputError(f"Members are joined on id, but {table.name} has none. Use --id COL.")
    decoder = ClassDecoder(table, layout, Extras(), rounding)
    carried = {c: table.types[c] for c in (id_column, *extras.columns)}
    file_names = [part.shard.name for part in table.parts]
    members: set[str] = set()

    def member_rows(chunk: Chunk) -> pl.DataFrame:
        batch = decoder(chunk)
        return joining_frame(chunk, id_column, carried).with_columns(
            member=cells.identifiers(chunk, member) if member else pl.lit(file_names[chunk.shard]),
            label=pl.lit(-1) if batch.labels is None else batch.labels,
            probs=pl.Series(np.ascontiguousarray(batch.probs, np.float64)),
        )

    def noting_members(frame: pl.DataFrame) -> pl.DataFrame:
        members.update(frame["member"].unique())
        return frame

    def combine(rows: pl.DataFrame) -> pl.DataFrame:
        _check_members(table, rows, members, decoder.classes)
        rows = rows.sort("key", "member")
        stacked = rows["probs"].to_numpy().reshape(-1, len(members), len(decoder.classes))
        firsts = first_values(["label", *(f"carried_{i}" for i in range(len(carried)))])
        means = rows.group_by("key", maintain_order=True).agg(firsts)
        # Sorted, so that the sum does not depend on what the members are called.
        mean = pl.Series(np.sort(stacked, axis=1).sum(axis=1) / len(members))
        names = pl.Series(decoder.classes).gather(means["label"])
        return means.with_columns(probs=mean, label=names)

    names = {f"carried_{i}": column for i, column in enumerate(carried)}
    names |= {"probs": "(mean)", "label": "(label)"}
    columns = list(dict.fromkeys([*decoder.columns, *carried, member or id_column]))
    frames = map(noting_members, runner.map(table, columns, member_rows))
    averaged = regroup(table, frames, combine, names)
    if len(members) < 2:
        raise InputError(f"{table.name} holds only one member. An ensemble needs two or more.")
    return averaged, replace(
        layout,
        layout="list",
        probs=["(mean)"],
        label=layout.label and "(label)",
        order=decoder.classes,
        values="probabilities",
        predicted=None,
        members=sorted(members, key=natural) if member else [*map(str, range(len(members)))],
    )


def _check_members(table: Table, rows: pl.DataFrame, members: set[str], classes: list[str]) -> None:
    refuse_repeats(table, rows, "member", "member")
    partial = rows.filter(pl.len().over("key") < len(members))
    if len(partial):
        key = partial["key"][0]
        missing = members - set(partial.filter(pl.col("key") == key)["member"])
        raise InputError(
            f"{table.name}: id {quoted(key)} is missing from member {listed(sorted(missing))}. "
            "Every member needs a row for every id."
        )
    disputed = rows.filter(pl.col("label").n_unique().over("key") > 1)
    if len(disputed):
        key = disputed["key"][0]
        views = disputed.filter(pl.col("key") == key).unique("label", keep="first").sort("position")
        said = " but ".join(
            f"{quoted(classes[label])} in member {name!r}"
            for label, name in views.select("label", "member").head(2).iter_rows()
        )
        raise InputError(
            f"{table.name}: the members disagree on labels: id {quoted(key)} is {said}. "
            "Check that an id means the same case in every member."
        )
