"""Parquet, in bounded memory whatever the size of its row groups."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from cpcli.tables.scratch import scratch_file
from cpcli.tables.shard import Piece, Shard, batch_rows, in_sequence

_PIECE_CELLS = 1 << 24
_COLUMNS_AT_ONCE = 64


class ParquetShard(Shard):
    def __init__(self, name: str, path: str) -> None:
        self._path = path
        with self._open() as file:
            schema, metadata = file.schema_arrow, file.metadata
        super().__init__(name, zip(schema.names, schema.types, strict=True))
        self.rows = metadata.num_rows
        self._raw_names = schema.names

    def _open(self, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
        return pq.ParquetFile(
            pa.OSFile(self._path),
            metadata=metadata,
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def pieces(self, columns: Sequence[int]) -> Iterator[Piece]:
        names = [self._raw_names[column] for column in columns]
        metadata = self._open().metadata
        width = self._width(metadata, columns)
        step = batch_rows(width)
        start = 0
        for groups, rows in _runs(metadata, step):
            if rows * width <= _PIECE_CELLS:
                yield Piece(start, partial(self._read, metadata, groups, names, step))
            elif len(names) <= 2 * _COLUMNS_AT_ONCE:
                yield from in_sequence(self._read(metadata, groups, names, step, True), start)
            else:
                yield from self._through_scratch(metadata, groups, names, step, start)
            start += rows

    def _width(self, metadata: pq.FileMetaData, columns: Sequence[int]) -> int:
        """Values in a row. One list column may hold thousands."""
        types = list(self.types.values())
        if not any(pa.types.is_nested(types[column]) for column in columns) or not self.rows:
            return len(columns)
        group = metadata.row_group(0)
        values = sum(group.column(leaf).num_values for leaf in range(group.num_columns))
        return int(values // max(1, group.num_rows))

    def _read(
        self,
        metadata: pq.FileMetaData,
        groups: list[int],
        names: list[str],
        step: int,
        threads: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        for batch in self._open(metadata).iter_batches(step, groups, names, use_threads=threads):
            yield batch if batch.schema.names == names else batch.select(names)

    def _through_scratch(
        self, metadata: pq.FileMetaData, groups: list[int], names: list[str], step: int, start: int
    ) -> Iterator[Piece]:
        """A reader holds a few pages of every open column, which is gigabytes for 1,000 classes.

        So a large, wide row group is decoded a few columns at a time into temporary files, and
        read back from those in batches of rows.
        """

        def decode(first: int) -> str:
            batches = self._read(metadata, groups, names[first : first + _COLUMNS_AT_ONCE], step)
            path, head = scratch_file(), next(batches)
            with pa.ipc.new_stream(path, head.schema) as writer:
                writer.write_batch(head)
                for batch in batches:
                    writer.write_batch(batch)
            return path

        with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
            paths = list(pool.map(decode, range(0, len(names), _COLUMNS_AT_ONCE)))
        try:
            blocks = zip(*(pa.ipc.open_stream(pa.OSFile(path)) for path in paths), strict=True)
            columns = ([array for block in row for array in block.columns] for row in blocks)
            yield from in_sequence((pa.RecordBatch.from_arrays(c, names) for c in columns), start)
        finally:
            for path in paths:
                os.unlink(path)


def _runs(metadata: pq.FileMetaData, enough: int) -> Iterator[tuple[list[int], int]]:
    """Consecutive row groups, so that tiny ones are read together."""
    groups, rows = [], 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        rows += metadata.row_group(group).num_rows
        if rows and (rows >= enough // 2 or group == metadata.num_row_groups - 1):
            yield groups, rows
            groups, rows = [], 0
