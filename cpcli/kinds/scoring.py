"""The calibration rows in memory, a few bytes each, and which of them are set aside."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from cpcli.batches import Batch, Bools, Ints, Keys, Stream
from cpcli.formats.thresholds import Choices, Fingerprint
from cpcli.lazy import pl
from cpcli.stats import draws, leaks
from cpcli.stats.repeats import Repeats, sample

B = TypeVar("B", bound=Batch)

_GLIMPSES = 8


@dataclass(frozen=True)
class Survey:
    """A first look at the calibration rows, before some are set aside."""

    places: Ints
    keys: Keys
    """Each row's identity, or its unit."""
    by_unit: bool

    def __len__(self) -> int:
        """The rows, or the units where there are any."""
        return len(np.unique(self.keys)) if self.by_unit else len(self.places)

    def aside(self, count: int, seed: int) -> Ints:
        """The places of the rows to set aside. A larger count takes the same rows and more."""
        return self.places[_aside(self.keys, self.by_unit, count, seed)]


def _aside(keys: Keys, by_unit: bool, count: int, seed: int, unsalted: bool = False) -> Bools:
    if not by_unit:
        return draws.set_aside(keys, count, seed, unsalted)
    units, of_row = np.unique(keys, return_inverse=True)
    return draws.set_aside(units, count, seed)[of_row]


def survey(rows: Stream[B], identities: Callable[[B], Keys]) -> Survey:
    def look(batch: B) -> tuple[Ints, Keys, bool]:
        keys = identities(batch) if batch.units is None else draws.series_keys(batch.units)
        return batch.places, keys, batch.units is not None

    places, keys, by_unit = zip(*rows.map(look), strict=True)
    return Survey(np.concatenate(places), np.concatenate(keys), any(by_unit))


@dataclass(frozen=True)
class Scored:
    """The kind's own columns, any `group`, `weight` and `unit`, `aside`, and the `row` number."""

    rows: pl.DataFrame
    fingerprint: Fingerprint
    sketch: bytes
    repeats: Repeats
    glimpses: Sequence[Any]
    """What `Kind.glimpse` kept of a few batches, from all over the table."""

    @property
    def used(self) -> pl.DataFrame:
        return self.rows.filter(~pl.col("aside")) if self.rows["aside"].any() else self.rows

    @property
    def in_content_order(self) -> pl.DataFrame:
        """The rows in use, such that resamples of them do not depend on the file's order."""
        schema = self.rows.schema
        return self.used.sort([name for name, kind in schema.items() if not kind.is_nested()])


def scored(
    rows: Stream[B],
    score: Callable[[B], Mapping[str, Any]],
    keys: Callable[[B], Keys],
    identities: Callable[[B], Keys],
    glimpse: Callable[[B], B | None],
    choices: Choices,
) -> Scored:
    def hold(batch: B) -> tuple[pl.DataFrame, int, pl.DataFrame, pl.DataFrame, B | None]:
        columns = {
            **score(batch),
            "group": None if batch.groups is None else batch.groups.cast(pl.Categorical),
            "weight": batch.weights,
            "identity": identities(batch) if choices.set_aside or choices.one_row_a_unit else None,
            "unit": None if batch.units is None else draws.series_keys(batch.units),
        }
        frame = pl.DataFrame({name: each for name, each in columns.items() if each is not None})
        own = keys(batch)
        samples = leaks.sketch_part(own, batch), sample(own, batch), glimpse(batch)
        return frame, draws.checksum(own), *samples

    frames, checksums, parts, samples, glimpses = zip(*rows.map(hold), strict=True)
    pa.default_memory_pool().release_unused()  # the reader's, to make room for the fit
    frame, aside = pl.concat(frames), pl.lit(False)
    if choices.set_aside:
        own = frame["unit" if choices.unit else "identity"].to_numpy()
        how = (choices.set_aside, choices.seed, choices.unsalted)
        aside = pl.lit(_aside(own, bool(choices.unit), *how))
    frame = frame if choices.one_row_a_unit else frame.drop("identity", strict=False)
    frame = frame.with_columns(aside=aside, row=pl.int_range(pl.len(), dtype=pl.UInt32))
    seen = draws.fingerprint(len(frame), checksums)
    kept = list(filter(None, glimpses[:: 1 + len(glimpses) // _GLIMPSES]))
    return Scored(frame, seen, leaks.sketch(parts), Repeats.of(pl.concat(samples)), kept)
