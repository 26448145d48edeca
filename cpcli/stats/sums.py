"""From a tallied frame to one rate's sums in each part of the rows, and from those to evidence."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from cpcli.batches import Bools, Floats, Ints
from cpcli.lazy import pl
from cpcli.stats.bounded import GRAIN, Moments, rounded
from cpcli.stats.evidence import Evidence, Pool
from cpcli.stats.gates import Question


def sums_by(
    frame: pl.DataFrame,
    keys: list[str],
    rate: int,
    calibrated: Ints,
    finite: Bools,
    question: Question,
) -> pl.DataFrame:
    """A row for each value of the keys. `calibrated` and `finite` have an item for each cell."""

    def column(name: str, otherwise: pl.Expr) -> pl.Expr:
        return pl.col(name) if name in frame.columns else otherwise

    def of_cell(values: Bools | Floats | Ints) -> pl.Expr:
        return pl.lit(pl.Series(values)).gather(pl.col("cell"))

    own, one_cell = frame.lazy(), len(frame) and frame["cell"].min() == frame["cell"].max()
    if "unit" in frame.columns:
        summed = pl.sum(f"^(rows|price|(n|bad|square|unknown) {rate})$")
        pairs = own.group_by(*keys, *["cell"] * (not one_cell), "unit").agg(summed)
        own = pairs.collect(engine="streaming").lazy()
        if one_cell:  # each key makes the grouping a third slower
            own = own.with_columns(cell=pl.lit(frame["cell"][0], frame["cell"].dtype))
    own = own.with_columns(
        price=column("price", pl.lit(0)),
        n=column(f"n {rate}", pl.col("rows")),
        bad=f"bad {rate}",
        square=column(f"square {rate}", pl.lit(0)),
        unknown=column(f"unknown {rate}", pl.lit(0)),
    )
    totals = pl.sum("rows", "price", "n", "bad", "square", "unknown")
    if "unit" in frame.columns:
        own = _units(own, question)
    else:
        own = own.with_columns(size=pl.col("n").cast(pl.Float64))
    limit = pl.lit(question.alpha)
    if question.limits is not None:
        # Rows of cells with different limits are promised the mean of those.
        each, size = of_cell(question.limits[:, rate]), pl.col("size")
        mean = ((each * size).sum() / size.sum()).fill_nan(each.max())
        limit = pl.when(each.min() == each.max()).then(each.max()).otherwise(mean)
    sums = (
        own.group_by(*keys, "cell")
        .agg(totals, pl.sum("size"))
        .with_columns(noise=pl.col("size") ** 2 / (of_cell(calibrated) + 2), finite=of_cell(finite))
        .sort("cell")
        .group_by(keys)
        .agg(totals, pl.sum("size", "noise"), pl.any("finite"), limit=limit)
    )
    if "unit" in frame.columns:
        if not one_cell:
            own = own.group_by(*keys, "unit").agg(pl.sum("size", "total"))
        sums = sums.join(_moments(own, keys), on=keys)
    return sums.sort(keys).collect(engine="streaming" if "unit" in frame.columns else "auto")


def _units(pairs: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    """The size and total loss of each unit's rows in each cell.

    Calibration by units gives those the same weight, however many they are. Where it took one of
    them at random, a rate over some of the rows, such as those kept, counts a unit by their share.
    """
    n, bad = pl.col("n").cast(pl.Float64), pl.col("bad").cast(pl.Float64)
    if not question.over_units:
        return pairs.with_columns(size=n, total=bad)
    rows = pl.col("rows") if question.sampled else n.clip(1)
    return pairs.with_columns(size=rounded(n / rows), total=rounded(bad / rows))


def _moments(units: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
    size, total = pl.col("size"), pl.col("total")
    terms = {
        "count": size > 0,
        "rates": rounded(total / size.clip(GRAIN)),
        "size_size": rounded(size * size),
        "size_total": rounded(size * total),
        "total_total": rounded(total * total),
    }
    alike = units.group_by(*keys, "size", "total").len()
    sums = {name: (term * pl.col("len")).sum() for name, term in (terms | {"total": total}).items()}
    return alike.group_by(keys).agg(**sums, largest=size.max())


def evidence_from(name: str, sums: dict[str, Any], question: Question) -> Evidence:
    n, bad, size = sums["n"], sums["bad"], sums["size"]
    # One pool, whose calibration noise has the variance of all the part's thresholds together.
    pool = Pool(round(size), max(0, round(size * size / sums["noise"]) - 2) if n else 0)
    moments = None
    if "count" in sums and not sums["count"] == size == n:
        moments = Moments(*(sums[field.name] for field in fields(Moments)))
    elif n and isinstance(bad, float):
        moments = Moments.of_rows(n, bad, sums["square"])
    unit_rate = None
    if "count" in sums and n:
        unit_rate = sums["total"] / size if question.over_units else sums["rates"] / sums["count"]
    found = Evidence(name, sums["limit"], bad, n, [pool], sums["unknown"], moments)
    found = replace(found, has_own_limit=found.limit != question.alpha)
    return replace(found, sampled=question.sampled, idle=not sums["finite"], unit_rate=unit_rate)
