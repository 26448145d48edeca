"""`--skip-unlabelled`, for every kind."""

import polars as pl
import pytest

from cpcli.tables import shard
from tests.contract.cases import CASES
from tests.support import label_table, load, long_form, save, tier_table

ROW = pl.int_range(pl.len())
HAS_LABEL = (ROW % 3 > 0) & ~ROW.is_between(128, 400)
"""Whole batches of 128 rows have none."""


@pytest.fixture(params=[name for name in CASES if name != "ceiling"])
def case(request, cp):
    return CASES[request.param]


def results(cp, case, cal, test, cal_flags="", test_flags=""):
    cp(f"calibrate {cal} {case.flags} --alpha 0.2 --by site -o t.json {cal_flags}")
    report = cp(f"evaluate {test} -t t.json --calibration {cal} -o - {test_flags}").json
    rates = [level["violation_rate"] for level in report["sensitivity"]]
    return load("t.json")["thresholds"], report["n"], [report["violation_rate"], *rates]


@pytest.mark.in_ci(1)
def test_it_equals_leaving_the_rows_out_by_hand(cp, refused, case, monkeypatch):
    monkeypatch.setattr(shard, "_BATCH_ROWS", 128)
    for name, seed in (("cal", 1), ("test", 2)):
        table, truth = case.table(900, seed), pl.col(case.truth)
        save(f"{name}.parquet", table.filter(HAS_LABEL))
        save(f"{name}_blanks.parquet", table.with_columns(pl.when(HAS_LABEL).then(truth)))
        save(f"{name}_bare.parquet", table.drop(truth))
        save(f"{name}_labels.csv", table.filter(HAS_LABEL).select("id", truth).reverse())
    thresholds, n, rates = results(cp, case, "cal.parquet", "test.parquet")
    expected, skip = (thresholds, n, pytest.approx(rates)), "--skip-unlabelled"
    assert results(cp, case, "cal_blanks.parquet", "test_blanks.parquet", skip, skip) == expected
    joined = f"{skip} --labels-file cal_labels.csv"
    both = f"{skip} --labels-file test_labels.csv --calibration-labels cal_labels.csv"
    assert results(cp, case, "cal_bare.parquet", "test_bare.parquet", joined, both) == expected
    line = f"calibrate cal_blanks.parquet {case.flags} --alpha 0.2"
    assert f"Left out {900 - n} of 900 rows" in cp(f"{line} {skip}").err
    refused(line, skip)
    refused(f"calibrate cal_bare.parquet {case.flags} --labels-file cal_labels.csv", skip)


def test_a_table_without_any_label_is_refused(cp, refused, case):
    table = case.table(300, seed=1)
    save("cal.parquet", table)
    save("none.parquet", table.with_columns(pl.when(ROW < 0).then(pl.col(case.truth))))
    cp(f"calibrate cal.parquet {case.flags} --alpha 0.2 -o t.json")
    refused("evaluate none.parquet -t t.json --skip-unlabelled", "No row", "label or an outcome")


def test_labels_that_were_chosen_by_the_prediction_promise_and_gate_nothing(cp, refused, case):
    table = case.table(2000, seed=1)
    first = pl.col(table.select("^(p_.*|prediction)$").columns[0])
    chosen = pl.when(first > first.median()).then(pl.col(case.truth))
    save("chosen.parquet", table.with_columns(chosen))
    line = f"{case.flags} --alpha 0.2 --skip-unlabelled"
    if "selective" in case.flags:
        top = pl.max_horizontal("^p_.*$")
        save("chosen.parquet", table.with_columns(pl.when(top < 0.8).then("label")))
    assert "not a random share" in cp(f"calibrate chosen.parquet {line}").json["void"]
    save("cal.parquet", case.table(600, seed=2))
    cp(f"calibrate cal.parquet {line} -o t.json")
    refused("evaluate chosen.parquet -t t.json --skip-unlabelled --gate strict", "cannot decide")


def test_groups_may_be_labelled_at_different_rates(cp):
    table = CASES["intervals"].table(4000, seed=1).with_columns(large=pl.col("prediction") > 10)
    save("cal.csv", table.with_columns(pl.when(pl.col("large") | (ROW % 4 == 0)).then("label")))
    assert "void" in cp("calibrate cal.csv --skip-unlabelled").json
    assert "void" not in cp("calibrate cal.csv --skip-unlabelled --by large").json


def test_a_row_that_the_labels_file_lacks_is_not_one_without_findings(cp):
    table = label_table(400)
    names = pl.concat_list(pl.when(pl.col(f"y_{n}") == 1).then(pl.lit(n)) for n in "abcd")
    save("rows.csv", table.select("id", "^p_.*$"))
    save("labels.csv", table[:300].select("id", label=names.list.drop_nulls().list.join("|")))
    run = cp("calibrate rows.csv --labels-file labels.csv --skip-unlabelled --kind multilabel")
    assert run.json["fingerprint"]["rows"] == 300


def test_a_long_table_of_tiers_leaves_out_whole_tasks(cp):
    table = tier_table(900)
    save("some.csv", long_form(table.filter(HAS_LABEL)))
    save("all.csv", long_form(table.with_columns(pl.when(HAS_LABEL).then("^success_.*$"))))
    assert cp("calibrate all.csv --skip-unlabelled").limits == cp("calibrate some.csv").limits


def test_overlapping_groups_may_not_be_labelled_at_different_rates(cp):
    """The rate within each value of `odd` depends on how many of its rows are large."""
    table = CASES["intervals"].table(4000, seed=1)
    table = table.with_columns(large=pl.col("prediction") > 10, odd=ROW % 2, third=ROW % 3)
    save("cal.csv", table.with_columns(pl.when(pl.col("large") | (ROW % 5 == 0)).then("label")))
    line = "calibrate cal.csv --skip-unlabelled"
    assert "not a random share" in cp(f"{line} --each large,odd").json["void"]
    assert "void" not in cp(f"{line} --each large").json
    assert "void" not in cp(f"{line} --by large --each odd,third").json
