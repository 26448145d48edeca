"""A list of names and scores in each cell, such as `[{"label": "a", "score": 0.8}, …]`."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cpcli.arrays import is_list, is_text
from cpcli.batches import Floats
from cpcli.lazy import pl
from cpcli.messages import listed, quoted
from cpcli.names import natural
from cpcli.tables.checking import cells
from cpcli.tables.checking.labels import LabelMatcher
from cpcli.tables.chunk import Chunk
from cpcli.tables.table import Table

_START = re.compile(r"""\s*\[\s*\{[^{}]*["']\s*:\s*[-\d]""")
_PROBLEM = "is not a list of objects with two fields, a name and its score."


def holds_pairs(table: Table, column: str) -> bool:
    kind = table.types[column]
    if is_list(kind):
        return isinstance(kind.value_type, pa.StructType) and kind.value_type.num_fields == 2
    if not is_text(kind):
        return False
    return bool(_START.match(cells.as_text(table.first_chunk([column]), column)[0] or ""))


def pair_names(table: Table, column: str) -> list[str]:
    """The names that the first rows give scores for."""
    names = _items(table.first_chunk([column]), column)["name"].drop_nulls().unique()
    return sorted(names, key=natural)


def pair_values(chunk: Chunk, column: str, names: list[str]) -> Floats:
    """Rows by `names`. Each row must have each name once, in any order."""
    items, matcher = _items(chunk, column), LabelMatcher(names, {})
    index = {name: position for position, name in enumerate(names)}
    found = {name: index.get(matcher.match(name) or "", -1) for name in items["name"].unique()}
    rows = items["row"].to_numpy().astype(np.intp)
    places = items["name"].replace_strict(found, return_dtype=pl.Int64).to_numpy()
    if (places < 0).any():
        first = int(places.argmin())
        problem = f"{quoted(items['name'][first])} is not one of {listed(names)}."
        raise chunk.error(int(rows[first]), column, problem)
    counts = np.bincount(rows * len(names) + places, minlength=len(chunk) * len(names))
    problem = f"does not have one score for each of {listed(names)}. Save every one."
    chunk.refuse((counts != 1).reshape(len(chunk), -1), [column], problem)
    scores = items["score"].to_numpy()
    values = np.empty((len(chunk), len(names)), scores.dtype)
    values[rows, places] = scores
    return values


def _items(chunk: Chunk, column: str) -> pl.DataFrame:
    """The `row`, `name` and `score` of every item."""
    lists = chunk.series(column)
    if lists.dtype == pl.String:
        lists = _parsed(chunk, column)
    item = getattr(lists.dtype, "inner", None)
    is_pair = isinstance(item, pl.Struct) and len(item.fields) == 2
    if not is_pair or any(field.dtype.is_nested() for field in getattr(item, "fields", ())):
        raise chunk.error(0, column, f"{chunk.shown(0, column)} {_PROBLEM}")
    lists = lists.arr.to_list() if lists.dtype == pl.Array else lists
    lengths = lists.list.len().fill_null(0).to_numpy()
    chunk.refuse(lengths == 0, [column], _PROBLEM)
    name, score = sorted(lists.explode().struct.unnest(), key=_likeness_to_scores)
    if not score.dtype.is_float():
        score = cells.parse_shares(score.cast(pl.String))
    rows = np.repeat(np.arange(len(chunk)), lengths)
    names = cells.tidy(name.cast(pl.String)).fill_null("")
    return pl.DataFrame({"row": rows, "name": names, "score": score})


def _likeness_to_scores(field: pl.Series) -> tuple[bool, bool, bool]:
    """Where classes are numbered, both fields hold numbers, and the field's name has to tell."""
    numbers = cells.parse_shares(field.head(1_000).drop_nulls().cast(pl.String))
    is_named = bool(re.search("score|prob|conf|logit", field.name, re.IGNORECASE))
    return not numbers.has_nulls(), is_named, (numbers % 1 > 0).any()


def _parsed(chunk: Chunk, column: str) -> pl.Series:
    """Text is JSON, or what Python prints, as pandas writes it to a CSV file."""
    texts = chunk.series(column)
    with suppress(pl.exceptions.PolarsError):
        return texts.str.json_decode(infer_schema_length=None)
    rows = []
    for row, text in enumerate(texts):
        try:
            items = [dict(item) for item in ast.literal_eval(text.strip())]
            rows.append(json.dumps([{key: str(it[key]) for key in it} for it in items]))
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            raise chunk.error(row, column, f"{chunk.shown(row, column)} {_PROBLEM}") from None
    return pl.Series(rows).str.json_decode(infer_schema_length=None)
