"""What a test file shows about one rate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cpcli.batches import Ints
from cpcli.lazy import pl
from cpcli.messages import InputError, warn
from cpcli.stats import laws
from cpcli.stats.rank import exact, rank

_FEW_UNITS = 20


class Pool(NamedTuple):
    """Test rows that share a threshold, and the calibration rows behind that threshold."""

    tested: int
    calibrated: int


@dataclass(frozen=True)
class Evidence:
    name: str
    count: int
    """Violations, with those that a router's log leaves open counted in."""
    n: int
    pools: Sequence[Pool]
    effect: float = 1.0
    """How many rows are worth one independent row."""
    unknown: int = 0

    @property
    def rate(self) -> float | None:
        return ratio(self.count, self.n)

    def pooled(self) -> Evidence:
        """With all thresholds taken as one: quicker to test, and exact if there is only one."""
        return replace(self, pools=[merged(self.pools)])

    def exceeds(self, alpha: float) -> bool:
        return self.count > exact(alpha) * self.n

    def interval(self) -> tuple[float, float] | None:
        return laws.interval(self.count / self.effect, self.n / self.effect) if self.n else None

    def upper_bound(self) -> float | None:
        """The one-sided 95% bound."""
        if not self.n:
            return None
        return laws.upper_bound(self.count / self.effect, self.n / self.effect, 0.05)

    def independent_pools(self) -> Sequence[Pool]:
        """What the rows are worth, taking calibration rows to be as dependent as test rows."""
        if self.effect == 1:
            return self.pools
        calibrated = merged(self.pools).calibrated
        return [Pool(math.ceil(self.n / self.effect), int(calibrated / self.effect))]

    def p_value(self, alpha: float) -> float:
        """The chance of this many violations or more after a correct, tight calibration at α.

        A rate within α is no evidence against it, and gets 1.
        """
        if not self.exceeds(alpha):
            return 1.0
        pools = self.independent_pools()
        count = round(self.count * sum(pool.tested for pool in pools) / self.n)
        parts = [laws.beta_binomial(m, *tight_law(n, alpha)) for m, n in pools]
        return laws.total(parts).at_least(count)


def ratio(count: float, n: float) -> float | None:
    return float(count / n) if n else None


def tight_law(n: int, alpha: float) -> tuple[float, float]:
    """The Beta law of the violation rate after calibrating at α on n rows without ties."""
    violations = n + 1 - rank(n, alpha) or alpha * (n + 1)
    return violations, n + 1 - violations


def merged(pools: Sequence[Pool]) -> Pool:
    """One pool whose calibration noise has the variance of all these together."""
    tested = sum(pool.tested for pool in pools)
    if len(pools) == 1 or not tested:
        return Pool(tested, pools[0].calibrated if pools else 0)
    variance = sum((m / tested) ** 2 / (n + 2) for m, n in pools)
    return Pool(tested, max(0, round(1 / variance) - 2))


def gather(name: str, rows: Mapping[str, Ints], calibrated: Ints) -> Evidence:
    """Evidence from tallied rows: `n` and `bad` by `cell`, and by `unit` if there are units."""

    def summed(column: str, by: Ints) -> Ints:
        return np.bincount(by, rows[column]).astype(np.int64)

    cells, cell_of = np.unique(rows["cell"], return_inverse=True)
    pools = list(map(Pool, summed("n", cell_of).tolist(), calibrated[cells].tolist()))
    effect = 1.0
    if "unit" in rows:
        unit_of = np.unique(rows["unit"], return_inverse=True)[1]
        effect = laws.design_effect(summed("bad", unit_of), summed("n", unit_of))
    unknown = int(rows["unknown"].sum()) if "unknown" in rows else 0
    return Evidence(name, int(rows["bad"].sum()), int(rows["n"].sum()), pools, effect, unknown)


def check_units(frame: pl.DataFrame, column: str | None) -> None:
    units = frame["unit"].n_unique() if column else _FEW_UNITS
    if units < 2:
        raise InputError(f"--unit {column} has one value, so nothing can be said of new units.")
    if units < _FEW_UNITS:
        warn(f"--unit {column} has only {units} values, so --gate significant will notice little.")


def columns_of(frame: pl.DataFrame) -> dict[str, Ints]:
    """A tallied frame's numbers, with units numbered."""
    if "unit" in frame.columns:
        frame = frame.with_columns(pl.col("unit").rank("dense"))
    keep = [name for name in frame.columns if not name.endswith("key")]
    return {name: frame[name].to_numpy() for name in keep}


def split_by(frame: pl.DataFrame, *keys: str) -> dict[tuple[object, ...], dict[str, Ints]]:
    """A tallied frame's numbers for each value of the keys."""
    frame = frame.sort(keys, maintain_order=True)
    columns = columns_of(frame)
    starts = frame.with_row_index("start").unique(keys, keep="first", maintain_order=True)
    bounds = [*starts["start"], len(frame)]
    return {
        key: {name: column[bounds[i] : bounds[i + 1]] for name, column in columns.items()}
        for i, key in enumerate(starts.select(keys).iter_rows())
    }


def worst(rates: Sequence[float | None]) -> float | None:
    return max((rate for rate in rates if rate is not None), default=None)
