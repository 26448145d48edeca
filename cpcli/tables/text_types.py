"""Which columns of a text file can be stored as numbers without losing anything."""

from __future__ import annotations

from cpcli.arrays import is_text
from cpcli.lazy import pl
from cpcli.tables.chunk import Chunk
from cpcli.tables.delimited import DelimitedShard
from cpcli.tables.runner import Runner
from cpcli.tables.table import Table

_WHOLE = r"^(-?[1-9]\d{0,17}|0|)$"
_DECIMAL = r"^(-?([1-9]\d{0,14}|0)(\.\d+)?([eE][-+]?\d{1,2})?|)$"
_NAMED_LIKE_CLASSES = ("label", "tier")


def numeric_text_columns(
    table: Table, runner: Runner, leave: str | None
) -> dict[str, type[pl.DataType]]:
    """Values such as `007` keep their column as text, and so does being the id."""
    if not all(isinstance(part.shard, DelimitedShard) for part in table.parts):
        return {}
    columns = [name for name, kind in table.types.items() if is_text(kind) and name != leave]

    def matches(chunk: Chunk) -> list[tuple[bool, bool]]:
        texts = (chunk.series(column).str.strip_chars() for column in columns)
        return [(t.str.contains(_WHOLE).all(), t.str.contains(_DECIMAL).all()) for t in texts]

    kinds: dict[str, type[pl.DataType]] = {}
    for column, *seen in zip(columns, *runner.map(table, columns, matches), strict=True):
        if all(whole for whole, _ in seen):
            kinds[column] = pl.Int64
        elif all(decimal for _, decimal in seen) and column.casefold() not in _NAMED_LIKE_CLASSES:
            kinds[column] = pl.Float64
    return kinds
