"""`backtest`, for every kind: it never looks ahead, and decides as the other commands do."""

import json
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings, strategies
from polars.testing import assert_frame_equal

from tests.contract.cases import CASES
from tests.support import number_table, save, tier_table

KINDS = [name for name in CASES if name != "ceiling"]
DAYS, START = 5, 3
LATE = "--time day --known came"


def dated(table, seed=0, days=DAYS):
    """In no order. A label comes on its row's day, or on the next."""
    random = np.random.default_rng(seed)
    day = random.integers(days, size=len(table))
    return pl.DataFrame(table).with_columns(day=day, came=day + random.integers(2, size=len(day)))


def check_each_period(cp, flags, command, window=None, name="t.parquet"):
    more = f"--window {window}" if window else ""
    line = f"backtest {name} {LATE} --start {START} {more} {flags} -o rows.parquet -o -"
    report, rows = cp(line).json, pl.read_parquet("rows.parquet")
    assert [period["time"] for period in report["periods"]] == ["3", "4"]
    for day in (3, 4):
        known = f"came < {day} AND came >= {day - window if window else 0}"
        cp(f"calibrate {name} {flags} --where '{known}' -o t.json")
        cp(f"{command} {name} -t t.json --where 'day = {day}' --keep day -o own.parquet")
        ours = rows.filter(pl.col("day").cast(int) == day)
        assert_frame_equal(ours, pl.read_parquet("own.parquet"), check_exact=True)
    measured = cp(f"evaluate {name} -t t.json --where 'day = {day}' -o -").json
    period = report["periods"][-1]
    assert period["n"] == measured["n"]
    if "--alpha-for" not in flags:  # there the worst rate need not be the highest
        assert period["violation_rate"] == pytest.approx(measured["violation_rate"])
    return report


@pytest.mark.parametrize("flags", ["", "--by site", "--unit person --confidence 0.8"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.in_ci(8)
def test_each_period_is_a_calibration_and_a_prediction(cp, kind, flags):
    case = CASES[kind]
    save("t.parquet", dated(case.table(900, 0)))
    own = case.flags.replace("--on-average", "") if "--confidence" in flags else case.flags
    check_each_period(cp, f"{own} {flags} --alpha 0.2", case.command, 2 if flags else None)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.outside)


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("sets", "--score aps --by label"),
        ("intervals", "--by prediction"),
        ("intervals", "--unit person --whole-unit"),
        slow("sets", "--score auto"),
        slow("sets", "--score raps"),
        slow("sets", "--by label --clustered"),
        slow("sets", "--each site,odd"),
        slow("sets", "--alpha-for site:east=0.3"),
        slow("sets", "--weights w"),
        slow("sets", "--unit person"),
        slow("intervals", "--score auto"),
        slow("intervals", "--side equal --by w --bins w=1.5"),
        slow("multilabel", "--by label"),
        slow("multilabel", "--loss false --alpha 0.4"),
    ],
)
def test_also_where_something_is_tuned_or_drawn(cp, kind, flags):
    table = dated(CASES[kind].table(3000, 1))
    save("t.parquet", table.with_columns(odd=pl.col("person") % 2, w=1 + pl.col("person") % 2))
    check_each_period(cp, flags, "predict")


@pytest.mark.parametrize(
    "flags",
    [
        "--method cascade",
        slow("--method cascade --tiers auto"),
        slow("--budget 6"),
        slow("--loss gap"),
        slow("--method selective --alpha 0.2"),
    ],
)
@pytest.mark.parametrize("is_long", [False, slow(True)])
def test_also_for_whole_cascades(cp, flags, is_long):
    table = dated(pl.DataFrame(tier_table(2000, 2)).with_columns(id=pl.int_range(2000)))
    if is_long:
        table = pl.concat(
            table.select(
                "id", "day", "came", tier=pl.lit(t), psuccess=f"p_{t}", outcome=f"success_{t}"
            )
            for t in ("small", "medium", "large")
        )
    save("t.csv", table)
    check_each_period(cp, f"{flags} --costs small=1,medium=3,large=10", "route", name="t.csv")


def check_no_look_ahead(cp, kind, flags, seed, cut):
    case = CASES[kind]
    table = dated(case.table(600, seed), seed, days=6)
    truth = table.select(pl.col(case.truth)).columns
    # Each row takes another's truth, so the later labels have nothing to do with their predictions.
    other = {
        c: pl.when(pl.col("came") >= cut).then(pl.col(c).reverse()).otherwise(c) for c in truth
    }
    found = []
    for name, rows in (("a", table), ("b", table.with_columns(**other))):
        save(f"{name}.parquet", rows)
        cp(f"backtest {name}.parquet {LATE} {case.flags} --alpha 0.2 {flags} -o {name}-out.parquet")
        found.append(pl.read_parquet(f"{name}-out.parquet"))
    before = [each.filter(pl.col("day") <= cut) for each in found]
    assert len(before[0])
    assert_frame_equal(*before, check_exact=True)
    return not found[0].equals(found[1])


WAYS = [
    (kind, flags)
    for kind in KINDS
    for flags in ("--by site", "--adapt", "--window 2")
    if CASES[kind].adapts or flags != "--adapt"
]


@pytest.mark.parametrize(("kind", "flags"), WAYS)
def test_a_later_label_changes_later_decisions_only(cp, kind, flags):
    assert check_no_look_ahead(cp, kind, flags, 0, 2)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(strategies.sampled_from(WAYS), strategies.integers(1, 1000), strategies.integers(2, 5))
def test_no_decision_depends_on_a_label_of_its_own_time_or_later(cp, way, seed, cut):
    check_no_look_ahead(cp, *way, seed, cut)


def drifting(rows=4000, days=20, growth=0.15):
    random = np.random.default_rng(0)
    day = np.arange(rows) * days // rows
    label = random.normal(size=rows) * (1 + growth * day)
    return pl.DataFrame({"prediction": 0.0, "label": label, "day": day, "came": day + 3})


def test_the_report_says_whether_it_paid_and_the_gate_holds_the_limit(cp):
    save("drift.csv", drifting())
    views = "-o r.json -o r.html -o r.md -o r.xml"
    said = cp(f"backtest drift.csv --time day --window 1 --gate strict {views}", 1).text
    assert "Recalibrating helped, but not enough" in said
    assert "not a promise" in said
    assert "stayed over its limit" in said
    report = json.loads(Path("r.json").read_text())
    assert (report["start"], report["n"], len(report["periods"])) == ("1", 3800, 19)
    assert report["baseline"]["violation_rate"] > 0.4 > 0.15 > report["violation_rate"] > 0.1
    rates = [period["violation_rate"] for period in report["periods"]]
    assert report["worst_period"]["violation_rate"] == max(rates)
    assert np.mean(rates) == pytest.approx(report["violation_rate"])
    for view in ("r.html", "r.md", "r.xml"):
        assert "not a promise" in Path(view).read_text()
    assert Path("r.html").read_text().count("<svg") == 2
    assert "The promise." not in Path("r.html").read_text()
    save("steady.csv", drifting(growth=0))
    assert "was not worth it" in cp("backtest steady.csv --time day --start 10").text
    save("easing.csv", drifting(growth=-0.03))
    said = cp("backtest easing.csv --time day --start 5 --window 2 --gate strict").text
    assert "was worth it" in said
    assert "stayed over its limit" not in said
    assert "Gate passed" in said


def test_adaptation_shows_other_steps_and_follows_the_monitor(cp):
    table = drifting(growth=0.03)
    save("t.csv", table)
    report = cp(f"backtest t.csv {LATE} --start 8 --adapt --step 0.3 -o - -o rows.csv").json
    assert [each["step"] for each in report["steps"]] == [0.05, 0.2, 0.3, 0.7]
    assert report["steps"][2]["violation_rate"] == report["violation_rate"]
    assert report["violation_rate"] < report["baseline"]["violation_rate"] - 0.02
    save("cal.csv", table.filter(pl.col("came") < 8))
    save("log.csv", table.filter(pl.col("day") >= 8))
    cp("calibrate cal.csv -o t.json")
    replay = "monitor log.csv -t t.json --calibration cal.csv --adapt new.json --step 0.3 -o -"
    rates = {}
    for name, flags in {"late": LATE, "at once": "--time day"}.items():
        periods = cp(f"{replay} --state '{name}.json' {flags}", None).json["periods"]
        rates[name] = [period["rates"][0]["violation_rate"] for period in periods]
    assert rates["late"] == [period["violation_rate"] for period in report["periods"]]
    assert rates["late"] != rates["at once"]


def test_an_alarm_is_dated_when_its_labels_came(cp):
    table = drifting(growth=0.5)
    save("cal.csv", table.filter(pl.col("day") < 2))
    save("log.csv", table.filter(pl.col("day") >= 2))
    cp("calibrate cal.csv -o t.json")
    line = "monitor log.csv -t t.json --calibration cal.csv -o -"
    [at_once] = cp(f"{line} --state a.json --time day", 1).json["alarms"]
    [late] = cp(f"{line} --state b.json {LATE}", 1).json["alarms"]
    assert int(late["time"]) == int(at_once["time"]) + 3


def test_both_warn_where_labels_seem_to_come_later(cp):
    made = pl.lit(date(2024, 1, 1)) + pl.duration(weeks="day")
    table = drifting(400, 4).with_columns(made=made, born=pl.lit(date(1990, 1, 1)))
    save("plain.csv", table)
    save("due.csv", table.with_columns(due=made + timedelta(7)))
    save("lead.csv", table.with_columns(horizon=1))
    cp("calibrate plain.csv -o t.json")
    for command in ("backtest", "monitor -t t.json --calibration plain.csv --state s.json --reset"):
        assert "--known" not in cp(f"{command} plain.csv --time made").err
        assert "Give --known due" in cp(f"{command} due.csv --time made").err
        assert "has 'horizon'" in cp(f"{command} lead.csv --time made").err
        assert "Give --known" not in cp(f"{command} due.csv --time made --known due").err
    assert "its own row" in cp("backtest due.csv --time due --known made").err


def test_many_times_are_grouped(cp):
    moment = pl.lit(datetime(2024, 1, 1)) + pl.duration(minutes=pl.int_range(1000) * 7)
    save("t.csv", pl.DataFrame(number_table(1000)).with_columns(at=moment))
    found = cp("backtest t.csv --time at --start '2024-01-05 12:30' -o -")
    assert "a period is one hour" in found.text
    assert [period["time"][11:16] for period in found.json["periods"][:2]] == ["12:30", "13:05"]


def test_a_label_that_has_not_come_is_left_out_on_request(cp, refused):
    blank = pl.when(pl.col("day") < 3).then(pl.col("label", "came"))
    save("t.csv", drifting(400, 4).with_columns(came="day").with_columns(blank))
    refused(f"backtest t.csv {LATE}", "--skip-unlabelled")
    assert cp(f"backtest t.csv {LATE} --skip-unlabelled -o -").json["n"] == 200


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "needs --time"),
        ("--time day --start 99", "after the table's last time"),
        ("--time day --start 0", "No label is known before"),
        ("--time day --start 2024-01-01", "must be a number"),
        ("--time day --known date", "both hold dates, or both numbers"),
        ("--time day --alpha 0.001", "No time has enough known labels"),
        ("--time day --adapt --window 2", "calibrates once"),
        ("--time day --step 0.1", "without --adapt"),
        ("--time day --gate significant", "Use --gate strict"),
        ("--time day --by day", "no earlier row"),
        ("--time day -o t.csv", "t.csv"),
    ],
)
def test_what_cannot_be_replayed_is_refused(refused, flags, cause):
    save("t.csv", drifting(400, 4).with_columns(date=date(2024, 1, 1)))
    refused(f"backtest t.csv {flags}", cause)


@pytest.mark.parametrize(
    ("window", "coverage", "width"),
    [("", 0.892, 563), ("--window 26", 0.904, 603), slow("--window 4", 0.824, 651)],
)
@pytest.mark.in_ci(1)
def test_the_flu_forecasts(cp, data, window, coverage, width):
    flags = "--time reference_date --known target_end_date --by horizon --start 2023-12-23"
    found = cp(f"backtest {data}/flusight_hospital_admissions.parquet {flags} {window} -o -").json
    assert found["n"] == 15_894
    for run, expected in ((found, (coverage, width)), (found["baseline"], (0.861, 498))):
        assert 1 - run["violation_rate"] == pytest.approx(expected[0], abs=0.001)
        assert run["price"] == pytest.approx(expected[1], abs=1)


def test_a_hub_s_truth_may_be_called_value_like_its_quantiles(cp):
    examples = Path(__file__).parents[2] / "examples"
    save("truth.csv", pl.read_csv(examples / "admissions.csv").rename({"value": "observation"}))
    line = (
        f"calibrate {examples}/forecasts.csv --join-on target_end_date=date,location --labels-file"
    )
    assert cp(f"{line} {examples}/admissions.csv").limits == cp(f"{line} truth.csv").limits


@pytest.mark.parametrize(("misses", "is_worth_it"), [(20, True), (21, True), (25, False)])
def test_narrower_intervals_are_not_worth_a_rate_above_the_limit(cp, misses, is_worth_it):
    """The first day's errors are large. Of the last day's, `misses` exceed the second day's."""
    errors = [9.0] * 100 + [1.0] * 100 + [0.5] * (100 - misses) + [2.0] * misses
    table = {"day": np.repeat([0, 1, 2], 100), "prediction": np.arange(300) + 0.25}
    save("t.csv", table | {"label": table["prediction"] + errors})
    cp("backtest t.csv --time day --window 1 -o r.json")
    report = json.loads(Path("r.json").read_text())
    assert (report["violation_rate"], report["baseline"]["violation_rate"]) == (misses / 200, 0)
    assert report["price"] < report["baseline"]["price"]
    assert report["worth_it"] == is_worth_it


def test_the_gate_holds_a_class_s_level_in_each_overlapping_group(cp):
    """A tenth of the rows are positive. From day 2 on, a fifth of those get a probability of 0."""
    random, row = np.random.default_rng(0), np.arange(9000)
    is_positive, day = row % 10 == 0, row // 3000
    p = random.uniform(0.01, 0.49, len(row)) + 0.5 * is_positive
    p[is_positive & (day == 2) & (random.random(len(row)) < 0.2)] = 0
    groups = {"a": random.integers(2, size=len(row)), "b": random.integers(2, size=len(row))}
    label = np.where(is_positive, "pos", "neg")
    save("t.csv", {"label": label, "p_pos": p, "p_neg": 1 - p, "day": day} | groups)
    line = "backtest t.csv --time day --start 2 --alpha 0.4 --alpha-for pos=0.02 --each a,b"
    checks = cp(f"{line} --gate strict -o -", 1).json["gate"]["checks"]
    of_class = [check for check in checks if check["limit"] == pytest.approx(0.02)]
    assert len(of_class) == 4
    assert all(0.1 < check["value"] < 0.35 for check in of_class)


def test_labels_dated_by_the_day_beside_times_of_day_are_warned_of(cp):
    start, table = datetime(2024, 1, 1), drifting(growth=0)
    at = pl.Series([start + timedelta(days=day, hours=6) for day in table["day"]])
    table = table.with_columns(at=at, came=(at + timedelta(days=1)).dt.date(), on=at.dt.date())
    save("t.csv", table)
    assert "no time of day" in cp("backtest t.csv --time at --known came").text
    assert "no time of day" not in cp("backtest t.csv --time on --known came").text
