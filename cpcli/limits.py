"""Sizes beyond which input is refused at once, before it can exhaust memory."""

from cpcli.messages import InputError

CLASSES = 50_000
LABEL_SHIFT_CLASSES = 2_000
TIERS = 64
GROUPS = 10_000
LINE_BYTES = 4 << 20
JSON_BYTES = 256 << 20


def check_count(count: int, limit: int, what: str, way_out: str) -> None:
    if count > limit:
        raise InputError(f"Found {count:,} {what}; the limit is {limit:,}. {way_out}")
