"""Which rows of a batch were seen before, and which of their labels.

A row is known by its id and its predictions together, since ids may start again in each file.
Where the ids say nothing, the predictions alone serve, unless rows share them by chance: leaving
out those rows would leave out the surest ones, and raise the rate.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cpcli.batches import Bools, Ints, Keys
from cpcli.formats.state import Memory, MonitorState
from cpcli.lazy import pl
from cpcli.messages import InputError, note, warn
from cpcli.monitor.ordering import ordered
from cpcli.monitor.watching import Observed, Watch

_LABELLED, _HALF = np.uint64(1), np.uint64(32)
_LOW = np.uint64(2**32 - 2)
_SAMPLED, _MOST_OLDER = 100, 10_000
_REUSED, _TIED = 0.01, 0.005
"""The shares of a batch's ids, and of its predictions, that may recur in other rows."""


@dataclass(frozen=True)
class Recall:
    """For each row of a batch."""

    keys: Keys
    places: Ints
    """Its number in the stream, from 0, or −1 if it has none yet."""
    is_new: Bools
    has_new_label: Bools


def hashes(stored: bytes) -> Keys:
    return np.frombuffer(stored, "<u8")


def as_stored(keys: Keys) -> bytes:
    return keys.astype("<u8").tobytes()


def recall(state: MonitorState, watch: Watch) -> Recall:
    batch, recent = watch.batch, hashes(state.memory.recent)
    older, keys = hashes(state.memory.older), _keys(batch)
    found, is_first = _find(keys, recent), _is_first_copy(watch, keys)
    if _ids_identify(batch, keys, np.concatenate([older, recent])):
        _check_reach(state, batch, keys, is_first & (found < 0))
    elif ((found >= 0) | ~is_first).any() and not _predictions_identify(watch, keys, found, recent):
        found, is_first = np.full(batch.size, -1), np.ones(batch.size, np.bool_)
    is_known = found >= 0
    had_label = np.zeros(batch.size, np.bool_)
    had_label[is_known] = recent[found[is_known]] & _LABELLED
    places = np.where(is_known, state.memory.forgotten + found, -1)
    return Recall(keys, places, is_first & ~is_known, is_first & batch.labelled & ~had_label)


def remembering(state: MonitorState, new: Keys, labelled: Ints) -> Memory:
    """With these new rows in their order, and the labels of the rows at these places."""
    memory, first = state.memory, state.memory.forgotten
    recent = np.concatenate([hashes(memory.recent), new])
    recent[labelled - first] |= _LABELLED
    forgotten, kept = recent[: -memory.size], recent[-memory.size :]
    older = np.concatenate([hashes(memory.older), forgotten[-first % _SAMPLED :: _SAMPLED]])
    return replace(
        memory,
        forgotten=first + len(forgotten),
        recent=as_stored(kept),
        older=as_stored(older[-_MOST_OLDER:]),
    )


def _keys(batch: Observed) -> Keys:
    names = batch.predictions if batch.ids is None else batch.ids
    return np.asarray((names >> _HALF << _HALF) | (batch.predictions & _LOW))


def _find(keys: Keys, among: Keys) -> Ints:
    """Where each key last stands, or −1."""
    if not len(among):
        return np.full(len(keys), -1)
    bare = among & ~_LABELLED
    order = np.argsort(bare, kind="stable")
    at = order[np.searchsorted(bare[order], keys, side="right") - 1]
    return np.where(bare[at] == keys, at, -1)


def _is_first_copy(watch: Watch, keys: Keys) -> Bools:
    """One of each row that the batch has twice under its id, with a label if any copy has.

    The copies' labels may differ. A choice by content would favour the rarer ones, which miss.
    """
    batch = watch.batch
    is_first = np.ones(batch.size, np.bool_)
    if batch.ids is not None and _distinct(keys) < batch.size:
        order = ordered(batch, np.arange(batch.size), watch.kind.seed + 1)
        order = order[np.argsort(~batch.labelled[order], kind="stable")]
        is_first[order] = pl.Series(keys[order]).is_first_distinct().to_numpy()
    return is_first


def _distinct(keys: Keys) -> int:
    return pl.Series(keys).n_unique()


def _ids_identify(batch: Observed, keys: Keys, known: Keys) -> bool:
    if batch.ids is None:
        return False
    same_ids = pl.Series(known >> _HALF).is_in(pl.Series(keys >> _HALF).implode()).to_numpy()
    pool = np.concatenate([keys, known[same_ids]])
    reused = _distinct(pool & ~_LABELLED) - _distinct(pool >> _HALF)
    # An id that starts again shows only where the two rows' predictions happen to differ.
    shares = pl.Series(batch.predictions).unique_counts().to_numpy() / batch.size
    most = _REUSED * batch.size * (1 - shares @ shares)
    if reused > most:
        note("Some ids came before with other predictions. Those rows are taken as new ones.")
    return bool(reused <= most)


def _predictions_identify(watch: Watch, keys: Keys, found: Ints, recent: Keys) -> bool:
    """The calibration's rows are other rows, so they show how often predictions agree by chance."""
    batch, known = watch.batch, np.concatenate([recent, keys]) & _LOW
    rows = batch.size if batch.ids is None else _distinct(keys)
    tied = 1 - _distinct(batch.predictions) / rows
    chance = max(tied, float(np.mean(_find(watch.reference.predictions & _LOW, known) >= 0)))
    if chance <= _TIED:
        return batch.ids is not None or bool(np.mean(found >= 0) > 10 * chance)
    # Labels that are filled in over time mean that rows come again.
    (warn if 0 < batch.labelled.sum() < batch.size else note)(
        "Rows share their predictions and have no ids of their own, so any that were seen before "
        "count again. If batches overlap, give each row an id that no other has."
    )
    return False


def _check_reach(state: MonitorState, batch: Observed, keys: Keys, unknown: Bools) -> None:
    older = hashes(state.memory.older)
    found = _find(keys, older)
    again = unknown & (found >= 0)
    if not again.any():
        return
    problem = (
        f"The batch has rows from before the last {state.remembered:,}, which the state remembers"
    )
    remedy = "Feed only later rows, or use --reset with a larger --remember."
    if (unknown & ~batch.labelled).any() or (older[found[again]] & _LABELLED).any():
        raise InputError(f"{problem}, and they would be tested twice. {remedy}")
    warn(f"{problem}. Their labels count once, but the history shows them as new rows. {remedy}")
