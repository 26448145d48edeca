"""`--where`, ids of several columns, `--join-on` and `--same-order`, for every kind."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cpcli
from cpcli.tables import shard
from tests.contract.cases import CASES
from tests.support import load, long_form, save, tier_table

ROW = pl.int_range(pl.len())
WHERE = "site = 'east' AND number NOT BETWEEN 100 AND 400"
MEETS = (pl.col("site") == "east") & ~pl.col("number").is_between(100, 400)
CLASSES = {
    "sets": cpcli.ConformalSetPredictor,
    "multilabel": cpcli.ConformalMultilabelPredictor,
    "intervals": cpcli.ConformalIntervalPredictor,
    "cascade": cpcli.ConformalEscalationCalibrator,
}


@pytest.fixture(params=[name for name in CASES if name != "ceiling"])
def case(request, cp):
    return CASES[request.param]


def numbered(case, rows=900, seed=1):
    return case.table(rows, seed).with_columns(number=ROW)


def calibrated(cp, case, line):
    found = cp(f"calibrate {line} {case.flags} --alpha 0.2").json
    return found["thresholds"], found["fingerprint"]


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
@pytest.mark.in_ci(5)
def test_where_equals_filtering_by_hand(cp, case, ending, monkeypatch):
    monkeypatch.setattr(shard, "_BATCH_ROWS", 128)
    table = numbered(case)
    save(f"all.{ending}", table)
    save(f"some.{ending}", table.filter(MEETS))
    run = cp(f'calibrate all.{ending} {case.flags} --alpha 0.2 --where "{WHERE}" -o t.json')
    stored, left_out = load("t.json"), 900 - len(table.filter(MEETS))
    assert (stored["thresholds"], stored["fingerprint"]) == calibrated(cp, case, f"some.{ending}")
    assert f"leaves out {left_out} of 900 rows" in run.err
    assert (stored["format_version"], WHERE in stored["guarantee"]) == (3, True)
    decide = f"{case.command} {{}} -t t.json".format
    assert cp(decide(f'all.{ending} --where "{WHERE}"')).out == cp(decide(f"some.{ending}")).out
    save("test.parquet", case.table(300, seed=2))
    run = cp(f"evaluate test.parquet -t t.json --calibration all.{ending} -o -")
    assert (run.json["n"], "is not the table" in run.err) == (300, False)


@pytest.mark.in_ci(1)
def test_where_on_a_cluster(cp, case, cluster):
    for number, part in enumerate(numbered(case).iter_slices(200)):
        save(f"all/{number}.parquet", part)
    line, dask = (
        f'all --where "{WHERE}" --id site,number',
        f"--scheduler {cluster.scheduler_address}",
    )
    assert calibrated(cp, case, f"{line} {dask}") == calibrated(cp, case, line)
    cp(f"calibrate {line} {case.flags} --alpha 0.2 -o t.json")
    cp(f"{case.command} {line} -t t.json -o one.parquet")
    cp(f"{case.command} {line} -t t.json -o parts.parquet {dask}")
    assert pl.read_parquet("parts.parquet").equals(pl.read_parquet("one.parquet"))


@pytest.mark.parametrize("kind", CLASSES)
def test_the_flags_are_keywords_in_python(cp, kind):
    table, truth = numbered(CASES[kind]), pl.col(CASES[kind].truth)
    save("labels.csv", table.select("site", "number", truth).reverse())
    by_hand, by_flags = (
        CLASSES[kind](0.2),
        CLASSES[kind](0.2, where=WHERE, id=["site", "number"], labels_file="labels.csv"),
    )
    by_hand.calibrate(table.filter(MEETS))
    by_flags.calibrate(table.drop(truth))
    assert by_flags.thresholds == by_hand.thresholds
    decided = by_flags.predict(table, where="number < 5")
    assert decided.columns[:2] == ["site", "number"]
    assert decided.drop("site", "number").equals(by_hand.predict(table[:5]).drop("id"))


def test_an_id_of_several_columns_is_joined_on_and_written(cp, case):
    table = (
        numbered(case).drop("id").with_columns(number=ROW // 2, site=pl.Series(["a", "b"] * 450))
    )
    save("whole.csv", table)
    save("bare.csv", table.drop(pl.col(case.truth)))
    save("labels.csv", table.select("number", "site", pl.col(case.truth)).reverse())
    line = "bare.csv --id site,number --labels-file labels.csv"
    assert calibrated(cp, case, line) == calibrated(cp, case, "whole.csv")
    cp(f"calibrate {line} {case.flags} --alpha 0.2 -o t.json")
    cp(f"{case.command} bare.csv -t t.json -o out.parquet")
    assert pl.read_parquet("out.parquet")[:, :2].equals(table.select("site", "number"))
    assert cp("evaluate bare.csv --labels-file labels.csv -t t.json -o -").json["n"] == 900


def test_a_column_whose_name_has_a_comma_wins(cp):
    table = numbered(CASES["sets"], 50).with_columns(pl.col("id").alias("site,number"))
    save("cal.csv", table)
    cp("calibrate cal.csv --id site,number -o t.json")
    assert load("t.json")["format_version"] == 2
    assert cp("predict cal.csv -t t.json").out.startswith('"site,number",set,')


def test_rows_that_are_joined_by_id_may_have_one_of_several_columns(cp):
    table = long_form(tier_table(300))
    save("one.csv", table)
    save("two.csv", table.with_columns(run=pl.col("id") // 10, task=pl.col("id") % 10).drop("id"))
    expected = cp("calibrate one.csv").limits
    cp("calibrate two.csv --id run,task -o t.json")
    assert [entry["threshold"] for entry in load("t.json")["thresholds"]] == expected
    assert cp("route two.csv -t t.json").out.startswith("run,task,tier,")


def test_same_order_needs_no_id_and_checks_one_that_is_there(cp, refused, case):
    table, truth = numbered(case), pl.col(case.truth)
    save("whole.csv", table.filter(MEETS))
    save("bare.csv", table.drop(truth))
    save("labels.csv", table.select(truth))
    line = f'bare.csv --labels-file labels.csv --where "{WHERE}"'
    assert calibrated(cp, case, f"{line} --same-order") == calibrated(cp, case, "whole.csv")
    refused(f"calibrate {line} {case.flags}", "--same-order")
    save("labels.csv", table.select("id", truth).reverse())
    refused(f"calibrate {line} {case.flags} --same-order", "is not the id in that row")


PEOPLE = """name,Age,zip,ok,smoker,day,big
a,9,02134,True,yes,2024/1/5,9007199254740993
b,10,2134,FALSE,no,2024-01-20 00:00:00,9007199254740992
c,NA,90210,true,no,2024-02-01,1
d,70.5,90210,,yes,,2
"""


def names_where(cp, condition, name):
    Path("people.csv").write_text(PEOPLE)
    table = pl.read_csv("people.csv", infer_schema=False).with_columns(label=1, prediction=1)
    save("people.csv", table)
    typed = [pl.col("Age").cast(float, strict=False), pl.col("big").cast(int)]
    days = pl.Series("day", ["2024-01-05", "2024-01-20", "2024-02-01", None]).str.to_date()
    save(
        "people.parquet", table.with_columns(*typed, days, ok=pl.Series([True, False, True, None]))
    )
    cp("calibrate people.csv --alpha 0.5 -o t.json")
    run = cp(f'predict {name} -t t.json --keep name --where "{condition}"')
    return "".join(line[0] for line in run.out.splitlines()[1:])


@pytest.mark.parametrize("name", ["people.csv", "people.parquet"])
@pytest.mark.parametrize(
    ("condition", "names"),
    [
        ("age > 9", "bd"),
        ("AGE IS NULL", "c"),
        ("zip = '02134'", "a"),
        ("zip IN ('2134', '90210') AND age < 50", "b"),
        ("ok", "ac"),
        ("NOT ok", "b"),
        ("smoker", "ad"),
        ("smoker = 'no'", "bc"),
        ("day <= '2024-01-20'", "ab"),
        ("day = '2024-01-05' -- the first", "a"),
        ("day BETWEEN '2024-01-06' AND '2024-02-01 09:30:00'", "bc"),
        ("DATE '2024-01-20' > day", "a"),
        ("name >= 'b'", "bcd"),
        ("big = 9007199254740993", "a"),
        ("name <> 'select age'", "abcd"),
    ],
)
def test_a_condition_means_the_same_however_the_values_were_saved(cp, name, condition, names):
    assert names_where(cp, condition, name) == names


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("sight = 'east'", "Did you mean 'site'?"),
        ("site = east", "Text goes in single quotes"),
        ("number >", "sql parser error"),
        ("number > 1 LIMIT 3", "sql parser error"),
        ("site > 3", "cannot compare"),
        ("number", "Boolean"),
        ("number > avg(number)", "aggregate"),
        ("number < sum(number) OVER ()", "one row at a time"),
        ("number IN (SELECT 1)", "one row at a time"),
        ("number < 0", "No row"),
        ("3 < number <= 9", "use BETWEEN"),
        ("day > '2024-01-01'", "day or month first"),
        ("", "sql parser error"),
    ],
)
def test_a_bad_condition_exits_2_with_the_cause(refused, condition, cause):
    save("cal.csv", numbered(CASES["sets"], 50).with_columns(day=pl.lit("3/1/2024")))
    refused(f'calibrate cal.csv --where "{condition}"', "--where", cause)


@pytest.mark.parametrize(
    ("values", "condition", "cause"),
    [
        (["1 Mar 2024", "9 Feb 2024"], "x >= '2024-03-01'", "'1 Mar 2024' is not a date"),
        (["45352", "45353"], "DATE '2024-03-01' < x", "'45352' is not a date"),
        (["2024-03-01", "soon"], "x BETWEEN '2024-03-01' AND '2024-04-01'", "'soon' is not a date"),
        (["2024-03-01", "2024-04-01"], "x >= '10/03/2024'", "with '10/03/2024'"),
        (["2024-03-01", "2024-04-01"], "x >= '2024-3-10'", "with '2024-3-10'"),
        (["9", "40"], "x > '30'", "without quotes"),
    ],
)
def test_dates_and_numbers_are_never_ordered_as_text(refused, values, condition, cause):
    save("cal.csv", numbered(CASES["sets"], 50).with_columns(x=pl.Series(values * 25)))
    refused(f'calibrate cal.csv --where "{condition}"', "--where", cause)


@pytest.mark.parametrize("files", ["a.csv b.parquet", "b.parquet a.csv"])
@pytest.mark.parametrize(
    "condition",
    ["narrow <= 0.3", "long = 1152921504606846977", "at < '2024-01-02'", "early", "site = 'a'"],
)
def test_a_condition_means_the_same_in_each_of_a_table_s_formats(cp, files, condition):
    """Each condition keeps the even rows. In UTC, the odd rows are on the next day."""
    at = pl.Series([datetime(2024, 1, 1, 12), datetime(2024, 1, 1, 22)] * 20)
    table = pl.DataFrame(
        {
            "prediction": np.arange(40.0),
            "label": np.arange(40.0) + np.random.default_rng(0).normal(size=40),
            "narrow": pl.Series([0.3, 0.4] * 20, dtype=pl.Float32),
            "long": [2**60 + 1, 2**60] * 20,
            "at": at.dt.replace_time_zone("America/New_York"),
            "early": [True, False] * 20,
            "site": ["a", "b"] * 20,
        }
    )
    save("a.csv", table[:20])
    save("b.parquet", table[20:])
    assert "leaves out 20 of 40" in cp(f'calibrate {files} --where "{condition}" -o t.json').text


def test_codes_of_one_length_are_ordered_as_text(cp):
    save("cal.csv", numbered(CASES["sets"], 50).with_columns(x=pl.Series(["01000", "09000"] * 25)))
    assert "leaves out 25 of 50" in cp("calibrate cal.csv --where \"x > '02134'\" -o t.json").text


def test_an_error_names_the_row_s_place_in_the_file(refused):
    bad = pl.when(ROW == 40).then(pl.lit("cat")).otherwise("label")
    save("cal.csv", numbered(CASES["sets"], 50).with_columns(label=bad))
    refused('calibrate cal.csv --where "number > 30"', "row 41", "'cat'")


def test_where_follows_the_join_and_the_rows_that_it_leaves_out_need_no_label(cp):
    table = numbered(CASES["sets"], 300)
    both = pl.concat([table.with_columns(model=pl.lit(name)) for name in "ab"]).drop(
        "label", "site"
    )
    save("both.csv", both)
    save("labels.csv", table[:200].select("id", "label", "site"))
    save("whole.csv", table[:200].filter(site="east"))
    line = "calibrate both.csv --labels-file labels.csv --where"
    assert (
        cp(f"""{line} "model = 'a' AND site = 'east'" """).limits
        == cp("calibrate whole.csv").limits
    )
    assert cp(f"""{line} "model = 'a' AND number < 200" """).json["fingerprint"]["rows"] == 200


def forecasts():
    days = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 1, 20), eager=True)
    truth = pl.DataFrame({"date": days}).join(pl.DataFrame({"location": ["01", "US"]}), how="cross")
    truth = truth.with_columns(observation=ROW * 7 % 23)
    table = pl.concat([truth[:30].with_columns(prediction=ROW % 9 + lead) for lead in range(3)])
    return table.rename({"date": "end"}), truth


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%Y-%-m-%-d", "%Y-%m-%dT00:00:00", "%Y-%m-%d 00:00"]
)
def test_many_rows_join_one_label_however_its_date_is_spelled(cp, form):
    table, truth = forecasts()
    save("whole.csv", table.rename({"observation": "label"}))
    save("bare.parquet", table.drop("observation"))
    save("truth.csv", truth.with_columns(pl.col("date").dt.to_string(form)))
    line = "calibrate bare.parquet --labels-file truth.csv --label observation"
    assert cp(f"{line} --join-on END=Date,location").limits == cp("calibrate whole.csv").limits


@pytest.mark.parametrize("changed", [{"01": "1"}, {"US": "us"}])
def test_a_key_in_another_spelling_is_not_taken_for_a_row_without_a_label(refused, changed):
    table, truth = forecasts()
    save("bare.csv", table.drop("observation"))
    save("truth.csv", truth.with_columns(pl.col("location").replace(changed)))
    line = (
        "calibrate bare.csv --labels-file truth.csv --label observation --join-on end=date,location"
    )
    refused(f"{line} --skip-unlabelled", "Spell them alike")


def test_a_key_must_name_one_label(refused):
    table, truth = forecasts()
    save("bare.csv", table.drop("observation"))
    save("truth.csv", truth)
    line = "calibrate bare.csv --labels-file truth.csv --label observation --join-on"
    refused(f"{line} end=date", "duplicate key")
    refused(f"{line} end", "truth.csv has no column 'end'")
    refused("calibrate bare.csv --join-on end", "without --labels-file")
