"""Faults that users of conformal tools report, each with its right answer."""

import itertools

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.support import class_table, load, save, sets_in, with_scores

NINETEEN = [i / 100 for i in range(1, 20)]


@pytest.mark.parametrize(
    ("rows", "alpha", "expected"), [(19, 0.1, 0.18), (9, 0.1, 0.09), (9, 0.7, 0.03)]
)
def test_cases_1_and_2_the_threshold_is_the_exact_order_statistic(cp, rows, alpha, expected):
    save("cal.csv", with_scores(NINETEEN[:rows]))
    assert cp(f"calibrate cal.csv --alpha {alpha}").limits == [approx(expected, abs=1e-15)]


def test_case_2_too_few_rows_give_a_null_threshold_and_full_sets(cp):
    save("cal.csv", with_scores(NINETEEN[:8]))
    assert "9 rows are needed" in cp("calibrate cal.csv -o t.json").err
    assert load("t.json")["thresholds"][0]["threshold"] is None
    cp("predict cal.csv -t t.json -o sets.parquet")
    assert sets_in("sets.parquet") == [["a", "b"]] * 8


@pytest.mark.parametrize("p", [0.3, 0.7])  # float32 rounds one up and the other down
@pytest.mark.parametrize("score", ["lac", "margin", "aps --no-randomize", "lac --temperature 2"])
def test_case_3_ties_survive_a_change_of_precision(cp, p, score):
    table = with_scores([round(1 - p, 1)] * 20)
    save("64.parquet", table)
    save("32.parquet", table.cast({pl.Float64: pl.Float32}))
    save("text.csv", table)
    for cal, new in itertools.product(["64.parquet", "32.parquet", "text.csv"], repeat=2):
        cp(f"calibrate {cal} --score {score} -o t.json")
        cp(f"predict {new} -t t.json -o sets.parquet")
        assert all("a" in each for each in sets_in("sets.parquet")), (cal, new)


def test_case_4_labels_match_by_name_not_position(cp):
    save("cal.csv", "label,p_1,p_2,p_3\n" + "1,.8,.1,.1\n2,.1,.8,.1\n3,.1,.1,.8\n" * 4)
    assert cp("calibrate cal.csv").limits == [approx(0.2)]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("3,.8,.1,.1", ["'label'", "'3'"]),
        ("-1,.8,.1,.1", ["'label'", "'-1'"]),
        ("0,.8,NaN,.1", ["'p_1'", "'NaN'"]),
        ("0,.8,,.1", ["'p_1'", "empty"]),
    ],
)
def test_case_5_bad_values_are_named_with_their_row(refused, row, words):
    save("cal.csv", f"label,p_0,p_1,p_2\n0,.8,.1,.1\n{row}\n")
    refused("calibrate cal.csv", "cal.csv, row 2 (line 3)", *words)


def test_case_6_later_tables_need_the_same_classes_in_any_order(cp, refused):
    table = class_table(200, classes=10)
    save("cal.csv", table)
    save("four.csv", class_table(20, classes=4))
    save("eleven.csv", class_table(20, classes=11))
    save("reversed.csv", table[:, ::-1])
    cp("calibrate cal.csv -o t.json")
    refused("predict four.csv -t t.json", "lacks 'c4', 'c5', 'c6', 'c7', 'c8', 'c9'")
    refused("predict eleven.csv -t t.json", "also has 'c10'")
    assert cp("predict reversed.csv -t t.json").out == cp("predict cal.csv -t t.json").out


def test_case_7_rounded_rows_pass_and_rows_that_sum_to_two_do_not(cp, refused):
    rounded = class_table(300, classes=100).with_columns(pl.col("^p_.*$").round(4))
    save("rounded.csv", rounded.with_columns(pl.col("^p_.*$") * 0.998))
    assert cp("calibrate rounded.csv").json["thresholds"][0]["n"] == 300
    save("two.csv", "label,p_a,p_b,p_c\na,0.9,0.6,0.5\n")
    refused("calibrate two.csv", "row 1", "sum to 2", "multi-label")
    save("short.csv", "label,p_a,p_b\na,0.5,0.3\n")
    refused("calibrate short.csv", "sum to 0.8", "column missing")


def test_case_8_a_class_that_calibration_lacks(cp):
    save("cal.csv", "label,p_a,p_b,p_c\n" + "a,.8,.1,.1\nb,.1,.8,.1\n" * 10)
    assert cp("calibrate cal.csv").limits == [approx(0.2)]
    warning = cp("calibrate cal.csv --by label -o t.json").err
    assert "class 'c' has 0 calibration rows, and 9 rows are needed" in warning
    cp("predict cal.csv -t t.json -o sets.parquet")
    assert sets_in("sets.parquet") == [["a", "c"], ["b", "c"]] * 10


def test_case_9_groups_and_one_that_calibration_lacks(cp):
    scores = NINETEEN[:9] + [i / 10 for i in range(1, 10)]
    save("cal.csv", with_scores(scores, site=["A"] * 9 + ["B"] * 9))
    cp("calibrate cal.csv --by site -o t.json")
    found = {entry["group"]: entry["threshold"] for entry in load("t.json")["thresholds"]}
    assert found == approx({"A": 0.09, "B": 0.9})
    save("new.csv", with_scores([0.01] * 3, site=["A", "B", "C"]))
    assert "no rows with 'site' 'C'" in cp("predict new.csv -t t.json -o sets.parquet").err
    assert sets_in("sets.parquet") == [["a"], ["a"], ["a", "b"]]


@pytest.mark.parametrize("flags", ["", "--no-randomize"])
@pytest.mark.parametrize("ids", [{}, {"id": range(100)}])
def test_case_13_aps_is_not_stuck_on_exact_zeros(cp, flags, ids):
    labels = ["a"] * 80 + ["b"] * 10 + ["c"] * 10
    save("cal.csv", {"label": labels, "p_a": [1] * 100, "p_b": [0] * 100, "p_c": [0] * 100, **ids})
    run = cp(f"calibrate cal.csv --score aps {flags} -o t.json")
    assert ("share a random draw" in run.err) is (not ids and not flags)
    assert cp("evaluate cal.csv -t t.json -o -").json["coverage"] >= 0.9


def test_case_14_random_draws_follow_the_row_not_its_place(cp):
    save("cal.csv", class_table(200))
    new = class_table(25, seed=1, sharpness=1)
    cp("calibrate cal.csv --score aps -o t.json")

    def sets(table, flags=""):
        save("new.parquet", table)
        cp(f"predict new.parquet -t t.json -o sets.parquet {flags}")
        return sets_in("sets.parquet")

    whole = sets(new)
    assert sets(new.reverse()) == whole[::-1]
    assert [sets(new[row])[0] for row in range(25)] == whole
    assert sets(new.drop("label")) == whole
    assert sets(new, "--seed 1") != whole


def test_case_15_p_values(cp):
    save("cal.csv", with_scores(NINETEEN))
    save("new.csv", "p_a,p_b\n0.045,0.955\n")
    cp("calibrate cal.csv -o t.json")
    cp("predict new.csv -t t.json --p-values --calibration cal.csv -o out.parquet")
    assert pl.read_parquet("out.parquet").select("set", "^pvalue.*$").row(0) == (["b"], 0.05, 0.8)


@pytest.mark.parametrize("flags", ["", "--score raps", "--by label", "--by site", "--clustered"])
def test_case_15_a_class_is_in_the_set_exactly_when_its_p_value_exceeds_alpha(cp, flags):
    save("cal.csv", class_table(999, sharpness=1, votes=20))
    save("new.csv", class_table(300, sharpness=1, votes=20, seed=1))
    cp(f"calibrate cal.csv {flags} -o t.json")
    cp("predict new.csv -t t.json --p-values --calibration cal.csv -o out.parquet")
    above = pl.read_parquet("out.parquet").select("^pvalue.*$").to_numpy() > 0.1
    assert [[f"c{i}" for i in np.flatnonzero(row)] for row in above] == sets_in("out.parquet")


def test_case_16_the_class_gap_leaves_out_an_absent_class(cp):
    head = "label,p_0,p_1,p_2\n"
    save("cal.csv", head + "0,.8,.1,.1\n" * 20)
    rows = "0,.9,.1,0\n" * 9 + "0,.1,.9,0\n" + "1,.1,.9,0\n" * 8 + "1,.9,.1,0\n" * 2
    save("test.csv", head + rows)
    cp("calibrate cal.csv -o t.json")
    report = cp("evaluate test.csv -t t.json -o -").json
    assert report["class_coverage_gap"] == approx(0.05)
    found = [(each["coverage"], each["absent"]) for each in report["classes"]]
    assert found == [(0.9, False), (0.8, False), (None, True)]


def test_case_17_members_that_disagree_on_labels(refused, data):
    members = f"{data}/cifar10_shuffled_resnet20.parquet {data}/cifar10_aligned_resnet50.parquet"
    refused(f"calibrate {members} --ensemble", "the members disagree on labels")


@pytest.mark.parametrize(
    ("weights", "expected"), [([1] * 9, 0.8), ([1] * 8 + [11], 0.9), ([6] + [1] * 8, 0.7)]
)
def test_case_18_weighted_thresholds(cp, weights, expected):
    save("cal.csv", with_scores([i / 10 for i in range(1, 10)], w=weights))
    save("new.csv", with_scores([expected, expected + 0.01], w=[1, 1]))
    cp("calibrate cal.csv --alpha 0.2 --weights w -o t.json")
    cp("predict new.csv -t t.json -o sets.parquet")
    assert sets_in("sets.parquet") == [["a", "b"], ["b"]]
