"""Cells as people write them, to numbers, outcomes and names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cpcli.arrays import from_series, is_list, is_number, is_text, to_series
from cpcli.batches import Bools, Floats
from cpcli.lazy import pl
from cpcli.tables.chunk import Chunk
from cpcli.tables.writers.rows import FORMULA_START

MISSING_GROUP = "(missing)"
TRUE = ("1", "true", "yes", "pass", "t", "y", "passed", "success", "correct")
FALSE = ("0", "false", "no", "fail", "f", "n", "failed", "failure", "incorrect")
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_AMBIGUOUS = "may have a decimal mark or a thousands separator. Write 1.25 or 1250."
_FEWEST_TO_TELL = 100


def is_blank(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(BLANKS).fill_null(True)


def parse_numbers(text: pl.Series) -> pl.Series:
    """Float64, with null for whatever is not a number."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        tidy = text.str.strip_chars().str.replace_many([",", "−"], [".", "-"])
        numbers = tidy.cast(pl.Float64, strict=False)
    return numbers


def parse_shares(text: pl.Series) -> pl.Series:
    """As `parse_numbers`, and `8.57%` is the very number that `0.0857` is."""
    numbers = parse_numbers(text)
    if numbers.null_count() > text.null_count() and text.str.contains("%", literal=True).any():
        return parse_numbers(text.str.replace(r"\s*%\s*$", "e-2"))
    return numbers


def as_text(chunk: Chunk, column: str) -> pl.Series:
    series = chunk.series(column)
    if series.dtype.is_nested():
        raise chunk.error(0, column, f"{chunk.shown(0, column)} is not a single value.")
    return series.cast(pl.String)


def numbers(chunk: Chunk, columns: Sequence[str]) -> Floats:
    """Rows by columns, with NaN for blanks."""
    if chunk.matrix and chunk.matrix.columns == list(columns):
        return chunk.matrix.values
    if chunk.matrix:
        block = pa.RecordBatch.from_arrays(list(map(chunk.array, columns)), list(columns))
    else:
        block = chunk.data.select(columns)
    types = block.schema.types
    kinds = types[:1] if types.count(types[0]) == len(types) else types  # hashing a type is slow
    if all(map(is_number, kinds)) and pa.float16() not in kinds:
        matrix = np.asarray(block.to_tensor(null_to_nan=True, row_major=False))
        return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)
    if kinds in ([pa.string()], [pa.large_string()]):
        text = to_series(pa.concat_arrays(block.columns))
    else:
        text = pl.concat([_numeric_text(chunk, column) for column in columns])
    parsed = parse_shares(text)

    def cells(series: pl.Series) -> Floats:
        return series.to_numpy().reshape(len(columns), -1).T

    if parsed.null_count():
        bad = cells(parsed.is_null() & ~is_blank(text)).astype(np.bool_)
        chunk.refuse(bad, columns, "is not a number.")
    return cells(parsed)


def _numeric_text(chunk: Chunk, column: str) -> pl.Series:
    series = chunk.series(column)
    exact = series.dtype.is_numeric() or series.dtype == pl.Boolean
    return series.cast(pl.Float64).cast(pl.String) if exact else as_text(chunk, column)


def amounts(chunk: Chunk, columns: Sequence[str]) -> Floats:
    """Numbers that may run into thousands, where a comma or a point can have two readings."""
    data = chunk.data
    for column in columns:
        if is_text(chunk.array(column).type):
            plain = from_series(_without_grouping(chunk, column))
            data = data.set_column(data.schema.get_field_index(column), column, plain)
    return numbers(replace(chunk, data=data), columns).astype(np.float64, copy=False)


def _without_grouping(chunk: Chunk, column: str) -> pl.Series:
    text = chunk.series(column).str.strip_chars()
    if not text.str.contains(r"\d[,\s]\d").any():
        _refuse_grouping_points(chunk, column, text)
        return text
    grouped = r"^[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d+)?$".format
    either = text.str.contains(_EITHER_MARK).fill_null(False)
    # The last mark of any other number tells which one is decimal.
    telling = text.filter(~either).str.extract(r"[.,](\d{1,2}|\d{4,})$|^[-+]?0[.,]", 0)
    marks = set(telling.str.extract(r"([.,])").drop_nulls())
    if len(marks) != 1:
        chunk.refuse(either.to_numpy(), [column], _AMBIGUOUS)
    mark, decimal = (r"[.\s]", ",") if marks == {","} else (r"[,\s]", r"\.")
    has_groups = text.str.contains(grouped(mark, decimal)).fill_null(False)
    return text.str.replace_all(mark, "").zip_with(has_groups, text)


def _refuse_grouping_points(chunk: Chunk, column: str, text: pl.Series) -> None:
    """`1.020` is a decimal, unless all points stand where thousands end and something else hints at
    that: whole numbers such as `980` beside it, or decimal commas in another column."""
    if chunk.start and len(chunk) < _FEWEST_TO_TELL:  # the last few rows of a longer file
        return
    has_point = text.str.contains(".", literal=True).fill_null(False)
    points = text.filter(has_point)
    for some in (points.head(_FEWEST_TO_TELL), points):  # the first few settle it for most files
        if some.is_empty() or not some.str.contains(_EITHER_MARK).all():
            return
    # No program pads 1.02 to 1.020 and leaves 98 without decimals.
    whole = r"^[-+]?[1-9]\d{0,2}$" if points.str.ends_with("0").any() else r"^[-+]?[1-9]\d\d$"
    others = (chunk.series(c) for c in chunk.data.schema.names if is_text(chunk.array(c).type))
    has_commas = (other.str.contains(r"^[-+]?[\d.]+,(\d\d?|\d{4,})$").any() for other in others)
    if text.str.contains(whole).any() or any(has_commas):
        chunk.refuse(has_point.to_numpy(), [column], _AMBIGUOUS)


def is_spark_vector(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.StructType) and kind.names == ["type", "size", "indices", "values"]


def number_lists(chunk: Chunk, column: str) -> pl.Series:
    """A list in each cell, whether stored as one or printed by Python or numpy."""
    series = chunk.series(column)
    if is_spark_vector(chunk.array(column).type):  # a sparse one is short, and so refused
        return series.struct.field("values")
    if is_list(chunk.array(column).type):
        lists = series.arr.to_list() if series.dtype == pl.Array else series
        narrow = lists.dtype == pl.List(pl.Float32)
        return lists if narrow else lists.cast(pl.List(pl.Float64), strict=False)
    items = (
        as_text(chunk, column)
        .str.replace_all(r"np\.float\d+", "")
        .str.extract_all(r"[^\s,;\[\]()]+")
    )
    return items.cast(pl.List(pl.Float64), strict=False)


def outcomes(chunk: Chunk, column: str) -> tuple[Bools, Bools]:
    """Where a tier succeeded, and where it failed. A blank is neither."""
    array = chunk.array(column)
    if pa.types.is_boolean(array.type):
        stored = to_series(array)
        return stored.fill_null(False).to_numpy(), ~stored.fill_null(True).to_numpy()
    if is_number(array.type):
        values = numbers(chunk, [column])[:, 0] if array.null_count else np.from_dlpack(array)
        succeeded, failed, blank = values == 1, values == 0, values != values
    else:
        text = names(chunk, column).str.to_lowercase()
        succeeded, failed = (text.is_in(w).fill_null(False).to_numpy() for w in (TRUE, FALSE))
        blank = is_blank(text).to_numpy()
    problem = "is not an outcome. Use 1/0, true/false, yes/no or pass/fail."
    chunk.refuse(~(succeeded | failed | blank), [column], problem)
    return succeeded, failed


def tidy(text: pl.Series) -> pl.Series:
    """Strip spaces, normalise to NFC, and remove the `'` that our CSV puts before a formula."""
    text = text.str.strip_chars().str.normalize("NFC")
    return text.str.replace(f"^'({FORMULA_START})", "$1")


def names(chunk: Chunk, column: str) -> pl.Series:
    """Text that is the same for `3` and `3.0`, or for `True` and a stored boolean."""
    text = as_text(chunk, column)
    if pa.types.is_integer(chunk.array(column).type):
        return text
    distinct = text.unique()
    spelled = tidy(distinct).str.replace(r"^(-?\d+)[.,]0+$", "$1")
    spelled = spelled.replace(["True", "TRUE", "False", "FALSE"], ["true"] * 2 + ["false"] * 2)
    if chunk.series(column).dtype.is_float():
        spelled = spelled.replace("NaN", None)
    return text if spelled.equals(distinct) else text.replace_strict(distinct, spelled)


def groups(chunk: Chunk, column: str) -> pl.Series:
    return names(chunk, column).replace("", None).fill_null(MISSING_GROUP)


def identifiers(chunk: Chunk, column: str) -> pl.Series:
    """Values that rows are joined or kept together by, which none may lack."""
    text = names(chunk, column)
    chunk.refuse((text == "").fill_null(True).to_numpy(), [column], "cannot identify a row.")
    return text
