"""Free text as numbers: hashed words and pairs of words, and a few counts.

Saved models depend on these functions, so their output must never change.
"""

import re
import unicodedata
from zlib import crc32

import numpy as np

from cpcli.batches import Ints
from cpcli.formats.model import BUCKETS

_MOST_CHARACTERS = 4_000
"""Words are taken from this many at each end, so that a long prompt takes bounded time."""
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[^\w\s]"
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""


def read_text(text: str) -> tuple[list[float], Ints]:
    """The counts, and the buckets that its words and pairs of words fall in."""
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").strip())
    length, lines = len(text), text.count("\n")
    if length > 2 * _MOST_CHARACTERS:
        text = f"{text[:_MOST_CHARACTERS]} {text[-_MOST_CHARACTERS:]}"
    words = " ".join(re.findall(_WORD, text.lower())).encode(errors="replace").split()
    single = np.fromiter(map(crc32, words), np.int64, len(words))
    pairs = single[:-1] * 1_000_003 + single[1:]
    buckets = np.array(sorted(set((np.concatenate([single, pairs]) % BUCKETS).tolist())), np.int32)
    digits = sum(map(text.count, "0123456789"))
    symbols = sum(map(text.count, "=+*/^<>\\{}[]$_`"))
    counts = [length, lines, len(words), len(text) / max(1, len(words)), digits, symbols]
    return [*counts, text.count("?")], buckets
