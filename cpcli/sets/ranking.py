"""Putting each row's classes in descending order, and their scores back in class order.

Classes are ordered by their float32 probabilities, so that the order is the same however the table
was saved, and ties go by class name. All three ways below give the same bits.
"""

from collections.abc import Callable

import numpy as np

from cpcli.batches import Floats

FEW_CLASSES = 24
_HEAD = 48

Ranked = Callable[[Floats, Floats], Floats]
"""Scores that rise along each row, from descending probabilities and each row's draw."""


def in_rank_order(score: Ranked, p: Floats, sort_by: Floats, u: Floats, enough: float) -> Floats:
    """A score above `enough` may be given as infinity."""
    keys = np.abs(sort_by, dtype=np.float32)
    if p.shape[1] <= FEW_CLASSES:
        return _by_counting(score, p, keys, u)
    if enough == np.inf or p.shape[1] < 4 * _HEAD:
        return _by_sorting(score, p, keys, u, p.shape[1])[0]
    scores, last = _by_sorting(score, p, keys, u, _HEAD)
    if len(long := np.flatnonzero(last <= enough)):
        scores[long] = _by_sorting(score, p[long], keys[long], u[long], p.shape[1])[0]
    return scores


def _by_counting(score: Ranked, p: Floats, keys: Floats, u: Floats) -> Floats:
    """With few classes, comparing whole columns beats sorting short rows."""
    rows, classes = p.shape
    columns = np.ascontiguousarray(keys.T)
    ranks = np.zeros((classes, rows), np.uint8)
    for index in range(classes - 1):
        beaten = (columns[index + 1 :] > columns[index]).view(np.uint8)
        ranks[index] += beaten.sum(axis=0, dtype=np.uint8)
        ranks[index + 1 :] += 1 - beaten
    places = np.multiply(ranks, rows, dtype=np.intp)
    places += np.arange(rows)
    ordered = np.empty((classes, rows))
    ordered.reshape(-1)[places] = p.T.astype(np.float64, copy=False)
    return np.ascontiguousarray(score(ordered.T, u).T).take(places, mode="clip").T


def _by_sorting(
    score: Ranked, p: Floats, keys: Floats, u: Floats, head: int
) -> tuple[Floats, Floats]:
    """The scores of each row's likeliest `head` classes, and the last of those.

    A non-negative float sorts as its bits do, so one sort of packed integers does it.
    """
    rows, classes = p.shape
    halves = np.empty((rows, classes, 2), "<u4")
    halves[:, :, 0] = np.arange(classes, dtype=np.uint32)
    np.invert(keys.view(np.uint32), out=halves[:, :, 1])
    packed = halves.view("<u8").reshape(rows, classes)
    if head < classes:
        packed.partition(head - 1, axis=1)
        packed = packed[:, :head].copy()
    packed.sort(axis=1)
    order = (packed & np.uint64(0xFFFFFFFF)).view("<i8")
    ranked = score(np.take_along_axis(p, order, axis=1).astype(np.float64, copy=False), u)
    scores = np.full(p.shape, np.inf)
    np.put_along_axis(scores, order, ranked, axis=1)
    return scores, ranked[:, -1]
