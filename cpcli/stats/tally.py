"""Counts from batches add up, so that one code path serves any size of table."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cpcli.batches import Ints
from cpcli.lazy import pl

Counts: TypeAlias = "dict[str, NDArray[Any] | pl.DataFrame]"
"""What one batch contributes: arrays of fixed shape, and frames of sums by key."""

KEYS = ("key", "second_key", "cell", "unit")
"""In a frame, these columns say what was counted. All others are sums."""


def sum_by_keys(frame: pl.DataFrame) -> pl.DataFrame:
    keys = [key for key in KEYS if key in frame.columns]
    return frame.group_by(keys).agg(pl.exclude(keys).cast(pl.Int64).sum())


def count_rows(keys: Mapping[str, Any], sums: Mapping[str, Any]) -> pl.DataFrame:
    """Add up per-row columns by the keys that are not None."""
    columns = {name: column for name, column in keys.items() if column is not None}
    one_group = list(columns) == ["cell"] and not columns["cell"].any()
    if one_group and all(marks.dtype == np.bool_ for marks in sums.values()):
        totals = {name: [int(np.count_nonzero(marks))] for name, marks in sums.items()}
        return pl.DataFrame({"cell": columns["cell"][:1], **totals})
    return sum_by_keys(pl.DataFrame({**columns, **sums}))


def distinct_rows(columns: Sequence[NDArray[Any]]) -> tuple[list[Ints], Ints]:
    """The distinct rows of columns of small whole numbers, and how often each occurs."""
    sizes = [int(column.max()) + 1 for column in columns]
    codes: NDArray[Any] = np.zeros(
        len(columns[0]), np.int32 if math.prod(sizes) < 2**31 else np.int64
    )
    for column, size in zip(columns, sizes, strict=True):
        codes *= size
        codes += column
    if math.prod(sizes) <= len(codes):  # counting in place is quicker than sorting
        counts = np.bincount(codes)
        return list(np.unravel_index(np.flatnonzero(counts), sizes)), counts[counts > 0]
    codes, counts = np.unique(codes, return_counts=True)
    return list(np.unravel_index(codes, sizes)), counts


class Tally:
    """The sum of all batches' counts."""

    def __init__(self, batches: Iterable[Counts]) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._frames: dict[str, list[pl.DataFrame]] = {}
        for counts in batches:
            for name, part in counts.items():
                if isinstance(part, pl.DataFrame):
                    self._add_frame(name, part)
                else:
                    self.arrays[name] = self.arrays.get(name, 0) + part

    def _add_frame(self, name: str, part: pl.DataFrame) -> None:
        parts = self._frames.setdefault(name, [])
        parts.append(part)
        # Merging only once the new parts outweigh the merged one keeps the work linear.
        if len(parts) % 16 == 0 and sum(map(len, parts)) > 2 * len(parts[0]):
            parts[:] = [sum_by_keys(pl.concat(parts))]

    def frame(self, name: str) -> pl.DataFrame:
        merged = sum_by_keys(pl.concat(self._frames[name]))
        return merged.sort(key for key in KEYS if key in merged.columns)
