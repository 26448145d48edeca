"""Strict, reproducible JSON, and messages that say what is wrong with a file."""

import hashlib
from typing import Any, TypeVar

import msgspec

from cpcli.messages import InputError

T = TypeVar("T")

FORMAT_VERSION = 1

_KINDS = {
    "sets": "thresholds for prediction sets (for `cp predict`)",
    "cascade": "thresholds for a cascade (for `cp route`)",
    "success-model": "a success model (for --model)",
    "monitor-state": "a monitor's state (for --state)",
    "sets-report": "a report",
    "cascade-report": "a report",
}


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every stored type."""


class _Header(msgspec.Struct):
    format_version: int
    kind: str


def encode(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]


def decode(data: bytes, name: str, *types: type[T]) -> T:
    """Read a file that must be one of `types`."""
    wanted = {kind.__struct_config__.tag: kind for kind in types}  # type: ignore[attr-defined]
    expected = " or ".join(_KINDS[kind] for kind in wanted)
    try:
        text = data.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{name} is damaged, or is not a file that this tool wrote ({error}). "
            f"Expected {expected}."
        ) from None
    if header.format_version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {header.format_version}, from a newer release; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade conformal-cli."
        )
    if header.kind not in wanted:
        found = _KINDS.get(header.kind, f"something of kind {header.kind!r}")
        raise InputError(f"{name} is the wrong kind of file: it holds {found}, not {expected}.")
    try:
        record: T = msgspec.json.decode(text, type=wanted[header.kind])
    except msgspec.DecodeError as error:
        raise InputError(f"{name} is damaged: {error}. Restore it or make it again.") from None
    return record


def require(condition: object, problem: str) -> None:
    """For `__post_init__`, where msgspec turns the error into one that gives the place."""
    if not condition:
        raise ValueError(problem)
