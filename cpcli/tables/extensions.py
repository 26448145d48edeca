"""What a file's name says of its format."""

from pathlib import PurePath
from typing import Literal

RowFormat = Literal["parquet", "csv", "tsv", "jsonl", "arrow"]

_FORMATS: dict[str, RowFormat] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".ipc": "arrow",
    ".feather": "arrow",
}
_CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def compression(name: str) -> str | None:
    return _CODECS.get(PurePath(name).suffix.lower())


def row_format(name: str) -> RowFormat | None:
    path = PurePath(name.lower())
    return _FORMATS.get(PurePath(path.stem).suffix if compression(name) else path.suffix)
