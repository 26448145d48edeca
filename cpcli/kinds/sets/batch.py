"""Checked rows of a class table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpcli.batches import Batch, Floats, Ints, Keys
from cpcli.stats import draws


@dataclass(frozen=True, kw_only=True)
class ClassBatch(Batch):
    probs: Floats
    """Rows by classes, in class-name order."""
    labels: Ints | None = None
    """−1 for a blank one, which only the monitor reads."""

    @property
    def truth(self) -> Ints:
        assert self.labels is not None, "these rows were read without labels"
        return self.labels

    def at_truth(self, values: NDArray[Any]) -> NDArray[Any]:
        """From rows by classes, each row's value for its label."""
        if not values.flags.f_contiguous:
            return np.asarray(values[np.arange(self.size), self.truth])
        return np.asarray(values.T.take(self._places))

    @cached_property
    def _places(self) -> Ints:
        return np.asarray(self.truth * np.intp(self.size) + np.arange(self.size))


def row_keys(batch: ClassBatch) -> Keys:
    """What a row's random draw depends on."""
    return draws.with_ids(draws.value_keys(batch.probs), batch.ids)


def content_keys(batch: ClassBatch) -> Keys:
    keys = draws.value_keys(batch.probs)
    return keys if batch.labels is None else draws.mix(keys + draws.mix(batch.labels))


def identities(batch: ClassBatch) -> Keys:
    return draws.with_context(draws.mix(row_keys(batch)) + draws.mix(batch.truth), batch)
