"""Simulations with a known shift, under which plain calibration falls well short."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.support import class_table, load, save, tier_table

SHIFT = 0.8


def covariate_table(rows, seed, shifted):
    """The model is as sure everywhere, but errs more as x grows."""
    random = np.random.default_rng(seed)
    x = random.normal(SHIFT * shifted, 1, rows)
    table = class_table(rows, 5, seed, sharpness=1.6)
    wrong = random.random(rows) < 0.7 / (1 + np.exp(3 - 2.5 * x))
    other = pl.Series(np.char.add("c", random.integers(5, size=rows).astype(str)))
    return table.with_columns(
        label=other.zip_with(pl.Series(wrong), table["label"]),
        x=x,
        noise=random.normal(size=rows),
        w=np.exp(SHIFT * x - SHIFT**2 / 2),
    )


def mean_coverage(cp, make, flags, repeats):
    """The mean over calibration sets, and its standard error."""
    found = []
    for seed in range(repeats):
        cal, target, test = make(3 * seed)
        for name, table in (("cal", cal), ("target", target.drop("label")), ("test", test)):
            save(f"{name}.parquet", table)
        cp(f"calibrate cal.parquet {flags} -o t.json")
        found.append(cp("evaluate test.parquet -t t.json -o - --quiet").json["coverage"])
    return np.mean(found), np.std(found, ddof=1) / np.sqrt(repeats)


def covariate_shift(seed):
    return [covariate_table(4000, seed + part, shifted=part > 0) for part in range(3)]


def label_shift(seed):
    """The first class is hard, and becomes common."""

    def table(seed, shares):
        easy, hard = (class_table(4000, 3, seed, sharp, shares=shares) for sharp in (2, 1))
        return pl.concat([easy.filter(pl.col("label") != "c0"), hard.filter(label="c0")])

    return table(seed, [0.2, 0.4, 0.4]), *(table(seed + part, [0.7, 0.2, 0.1]) for part in (1, 2))


@pytest.mark.parametrize("make", [covariate_shift, label_shift])
def test_plain_calibration_falls_short(cp, make):
    assert mean_coverage(cp, make, "", 3)[0] < 0.85


def test_true_weights_restore_coverage(cp):
    mean, error = mean_coverage(cp, covariate_shift, "--weights w", 25)
    assert mean == approx(0.9, abs=3.5 * error)


def test_estimated_weights_nearly_do(cp):
    mean, _ = mean_coverage(cp, covariate_shift, "--target target.parquet --features x,noise", 10)
    assert 0.89 <= mean <= 0.92
    assert "approximate" in load("t.json")["guarantee"]


def test_label_shift_is_estimated_and_repaired(cp):
    mean, _ = mean_coverage(cp, label_shift, "--target target.parquet --label-shift", 15)
    assert 0.89 <= mean <= 0.92
    assert load("t.json")["rule"]["target_shares"] == approx([0.7, 0.2, 0.1], abs=0.06)


@pytest.mark.parametrize("flags", ["--alpha 0.18", "--score aps --by site"])
def test_equal_weights_give_exactly_the_unweighted_sets(cp, flags):
    save("cal.csv", class_table(149, sharpness=1).with_columns(w=0.1))
    cp(f"calibrate cal.csv {flags} -o plain.json")
    cp(f"calibrate cal.csv {flags} --weights w -o weighted.json")
    assert cp("predict cal.csv -t weighted.json").out == cp("predict cal.csv -t plain.json").out


def test_each_row_s_own_weight_counts(cp, refused):
    save("cal.csv", class_table(99).with_columns(w=1))
    assert "effective sample size is 99" in cp("calibrate cal.csv --weights w -o t.json").err
    save("new.csv", pl.concat([class_table(1)] * 2).with_columns(ratio=pl.Series([1, 12])))
    cp("predict new.csv -t t.json --weights ratio -o sets.parquet")
    assert pl.read_parquet("sets.parquet")["set_size"].to_list() == [1, 4]
    refused("predict new.csv -t t.json", "no column 'w'")
    save("bad.csv", class_table(9).with_columns(w=-1))
    refused("calibrate bad.csv --weights w", "row 1", "'-1' is not a weight")


def test_poor_overlap_is_warned_about(cp):
    save("cal.csv", covariate_table(500, 0, False))
    save("target.csv", covariate_table(500, 1, True).with_columns(pl.col("x") + 4))
    assert "Poor overlap" in cp("calibrate cal.csv --target target.csv --features x").err


def test_weights_restore_a_tier_s_joint_rate(cp):
    def tasks(seed):
        table = tier_table(8000, seed, misleading=0)
        return table.with_columns(w=pl.when(pl.col("p_medium") < 0.5).then(1.0).otherwise(0.2))

    later = tasks(1)
    save("cal.parquet", tasks(0))
    save(
        "test.parquet", later.filter(np.random.default_rng(0).random(8000) < later["w"].to_numpy())
    )
    cp("calibrate cal.parquet --method joint -o plain.json")
    cp("evaluate test.parquet -t plain.json --gate significant", code=1)
    cp("calibrate cal.parquet --weights w -o t.json")
    report = cp("evaluate test.parquet -t t.json --gate significant -o -").json
    assert report["tiers"][0]["joint_rate"] > 0.035
