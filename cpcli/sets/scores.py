"""How unlike the truth each class looks. The same code scores calibration rows and later ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cpcli.batches import ClassBatch, Floats, Ints, Keys
from cpcli.choices import ScoreName
from cpcli.formats.thresholds import Score
from cpcli.sets.ranking import FEW_CLASSES, in_rank_order
from cpcli.stats import draws

_BLOCK_CELLS = 1 << 16  # so that a block's temporary arrays stay in the processor's cache


def lac(p: Floats) -> Floats:
    """Sadinle, Lei and Wasserman (2019)."""
    return np.subtract(1.0, p, dtype=np.float64)


def margin(p: Floats) -> Floats:
    """The best other class's probability, less this one's."""
    second, first = np.split(np.partition(p, -2, axis=1)[:, -2:], 2, axis=1)
    return np.subtract(np.where(p == first, second, first), p, dtype=np.float64)


def aps(p: Floats, u: Floats, score: Score) -> Floats:
    """The mass of likelier classes, and a share u of its own (Romano, Sesia and Candès 2020)."""
    return _mass_before(p) + u * p


def raps(p: Floats, u: Floats, score: Score) -> Floats:
    """APS with a penalty on late ranks (Angelopoulos, Bates, Malik and Jordan 2021)."""
    return aps(p, u, score) + score.penalty * np.maximum(0, _ranks(p) - score.free_ranks)


def saps(p: Floats, u: Floats, score: Score) -> Floats:
    """Only the top probability and the rank count (Huang et al. 2024)."""
    scores: Floats = p[:, :1] + (_ranks(p) - 2 + u) * score.penalty
    scores[:, :1] = u * p[:, :1]
    return scores


def topk(p: Floats, u: Floats, score: Score) -> Floats:
    return _ranks(p) - 1 + u


def _ranks(p: Floats) -> Floats:
    return np.arange(1.0, p.shape[1] + 1)


DIRECT: dict[ScoreName, Callable[[Floats], Floats]] = {"lac": lac, "margin": margin}
RANKED: dict[ScoreName, Callable[[Floats, Floats, Score], Floats]] = {
    "aps": aps,
    "raps": raps,
    "saps": saps,
    "topk": topk,
}
"""These take each row's probabilities in descending order, and its draw u (1 if not random)."""


def _mass_before(p: Floats) -> Floats:
    """Each row's running sum up to the class before, added from left to right."""
    mass = np.zeros_like(p)
    if p.shape[1] > FEW_CLASSES:
        np.cumsum(p[:, :-1], axis=1, out=mass[:, 1:])
        return mass
    for column in range(1, p.shape[1]):  # cumsum is slow on short rows
        np.add(mass[:, column - 1], p[:, column - 1], out=mass[:, column])
    return mass


def with_temperature(p: Floats, temperature: float) -> Floats:
    if temperature == 1:
        return p
    # In C order a row is summed in the same way whatever batch it is in, to the last bit.
    powered = np.array(p, np.float64, order="C")
    powered /= powered.max(axis=1, keepdims=True)
    powered **= 1 / temperature
    powered /= powered.sum(axis=1, keepdims=True)
    return powered


def all_scores(
    score: Score, probs: Floats, u: Floats, rounding: float | Floats = 0.0, enough: float = np.inf
) -> Floats:
    """Every class's score, lowered by as much as `rounding` of the input may have raised it.

    A score above `enough` may be given as infinity.
    """
    p = with_temperature(probs, score.temperature)
    rounded = isinstance(rounding, np.ndarray) or rounding > 0
    rounding = rounding * (1 if score.temperature == 1 else 2 / score.temperature)
    if score.name == "lac":
        return lac(np.multiply(p, 1 + rounding, dtype=np.float64) if rounded else p)
    if score.name in DIRECT:
        scores = DIRECT[score.name](p)
    else:
        ranked = RANKED[score.name]
        enough += 2 * float(np.max(rounding))
        scores = in_rank_order(lambda p, u: ranked(p, u, score), p, probs, u[:, None], enough)
    return scores - 2 * rounding if rounded else scores


def least_probabilities(limits: Floats, kind: np.dtype[Any], rounding: float) -> Floats:
    """For each limit, the least number of this type whose LAC score is within it.

    The score only falls as p rises, so comparing with these gives exactly the same sets as scoring,
    in a fraction of the time. They are found by bisecting the numbers' bits with the score itself.
    """
    bits = np.dtype(f"i{kind.itemsize}")
    low, high = (np.full(len(limits), end, kind).view(bits) for end in (0, np.inf))
    while (low < high).any():
        middle = low + (high - low) // 2
        within = all_scores(Score("lac"), middle.view(kind), limits, rounding) <= limits
        low, high = np.where(within, low, middle + 1), np.where(within, middle, high)
    return np.asarray(low.view(kind))


def row_keys(batch: ClassBatch) -> Keys:
    return draws.with_ids(draws.value_keys(batch.probs), batch.ids)


def row_draws(score: Score, batch: ClassBatch, seed: int, phase: draws.Phase) -> Floats:
    if not score.randomize:
        return np.broadcast_to(1.0, batch.size)
    return draws.uniforms(row_keys(batch), seed, phase)


def score_blocks(
    score: Score, batch: ClassBatch, seed: int, phase: draws.Phase, enough: float = np.inf
) -> Iterator[tuple[slice, Floats]]:
    """A batch's scores, a few rows at a time."""
    u = row_draws(score, batch, seed, phase)
    step = max(256, _BLOCK_CELLS // batch.probs.shape[1])
    for start in range(0, batch.size, step):
        rows = slice(start, start + step)
        yield rows, all_scores(score, batch.probs[rows], u[rows], _rounding_of(batch, rows), enough)


def of_labels(matrix: Floats, labels: Ints) -> Floats:
    return matrix[np.arange(len(labels)), labels]


def label_scores(score: Score, batch: ClassBatch, seed: int, phase: draws.Phase) -> Floats:
    """Most labels are among their row's likeliest classes, so those are tried first."""
    blocks = score_blocks(score, batch, seed, phase, enough=0)
    found = np.concatenate([of_labels(scores, batch.truth[rows]) for rows, scores in blocks])
    if len(late := np.flatnonzero(found == np.inf)):
        u = row_draws(score, batch, seed, phase)[late]
        scores = all_scores(score, batch.probs[late], u, _rounding_of(batch, late))
        found[late] = of_labels(scores, batch.truth[late])
    return found


def _rounding_of(batch: ClassBatch, rows: slice | Ints) -> float | Floats:
    return batch.rounding[rows] if isinstance(batch.rounding, np.ndarray) else batch.rounding
