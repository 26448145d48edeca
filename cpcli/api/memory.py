"""Arrays and data frames as tables, and thresholds as files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

import numpy as np
import pyarrow as pa

from cpcli.formats.codec import Record, encode
from cpcli.messages import InputError, listed
from cpcli.tables.atomic import Outputs
from cpcli.tables.shard import MemoryShard
from cpcli.tables.table import Part, Table

Path: TypeAlias = str | os.PathLike[str]


def is_frame(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def columns_of(frame: Any) -> dict[str, Any]:
    table = pa.table(frame)
    MemoryShard("the data frame", table)  # refuses duplicate names, which a dict would hide
    return dict(zip(table.column_names, table.columns, strict=True))


def matrix(values: Any, name: str) -> np.ndarray[Any, Any]:
    array = np.asarray(values)
    if array.ndim != 2:
        raise InputError(f"{name} must have two dimensions; its shape is {array.shape}.")
    return array


def table_of(*shards: Mapping[str, Any]) -> Table:
    """From columns; those that are None are left out."""
    parts = []
    for columns in shards:
        present = {
            name: values if isinstance(values, pa.ChunkedArray) else np.asarray(values)
            for name, values in columns.items()
            if values is not None
        }
        try:
            parts.append(Part(MemoryShard("the data", pa.table(present))))
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise InputError(f"The arrays do not make a table: {error}") from None
    return Table(parts)


def check_choice(name: str, value: object, choices: Any) -> None:
    if value is not None and value not in get_args(choices):
        raise InputError(f"{name} must be one of {listed(get_args(choices))}; got {value!r}.")


def save(record: Record, path: Path) -> None:
    with Outputs() as outputs:
        outputs.write(os.fspath(path), encode(record))
