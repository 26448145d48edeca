"""`--whole-unit`: all rows of a new unit at once. The oracle is that of `test_sentences.py`, whose
people have 2 or 8 rows that share their difficulty."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.contract import test_sentences as oracle
from tests.contract.cases import CASES
from tests.contract.test_sentences import sample  # noqa: F401
from tests.support import save, tier_table

WHOLE = "--unit person --whole-unit"
COSTS = "--costs 1,3,10"
PROMISES = {
    "sets": ("classes", "", oracle.class_missed),
    "classes": ("classes", "--by label", oracle.each_class_missed),
    "labels": ("labels", "", oracle.any_missed),
    "each label": ("labels", "--by label", oracle.each_label_missed),
    "intervals": ("numbers", "", oracle.value_missed),
    "cascade": ("tiers", COSTS, oracle.lost_early),
    "regret": ("tiers", f"{COSTS} --loss regret", oracle.regret),
}


def true_rates(name, stored, by_site):
    """For each group and rate: of the people with rows that count, those with any lost."""
    groups = [np.equal(oracle.SITE, site) for site in (0, 1)] if by_site else [oracle.EVERY]

    def people(rows):
        return len(np.unique(oracle.PERSON[rows]))

    return [
        people(group & counts & (lost > 0)) / people(group & counts)
        for group in groups
        for lost, counts in PROMISES[name][2](stored, oracle.OUTCOMES[False])
    ]


def cases():
    for name in PROMISES:
        for flags in ("", "--by site", "--each site", "--confidence 0.8"):
            if "--each" not in flags or PROMISES[name][0] != "tiers":
                yield pytest.param(name, flags, 200, marks=pytest.mark.outside)
    yield from ((name, "", 20) for name in ("sets", "labels", "intervals", "cascade"))


@pytest.mark.parametrize(("name", "flags", "runs"), list(cases()))
def test_a_new_unit_is_covered_whole_and_no_more_often_than_needed(cp, sample, name, flags, runs):  # noqa: F811
    table, own, _ = PROMISES[name]
    rates = []
    for run in range(runs):
        stored = cp(f"calibrate {sample(table, True, run)} {own} {flags} {WHOLE} --alpha 0.1").json
        rates.append(true_rates(name, stored, "site" in flags))
    assert "or a new 'person'," in stored["guarantee"]
    rates, fewest = np.array(rates), min(e["n"] for e in stored["thresholds"])
    if "--confidence" in flags:
        broken = (rates > 0.1).sum(axis=0)
        assert (stats.binom.ppf(1e-4, runs, 0.12) <= broken).all()
        assert (broken <= stats.binom.isf(1e-4, runs, 0.2)).all()
        return
    noise = 3.8 * rates.std(axis=0) / np.sqrt(runs)
    # A cascade loses a step's worth of units more, and a task that it lost may later be saved.
    slack = (4 if table == "tiers" else 1) / (fewest + 1)
    assert (rates.mean(axis=0) <= 0.1 + noise).all()
    assert (rates.mean(axis=0) >= 0.1 - slack - noise).all()


@pytest.mark.parametrize("flags", ["", "--by site"])
@pytest.mark.parametrize("name", PROMISES)
@pytest.mark.in_ci(5)
def test_reports_and_the_monitor_count_units(cp, sample, name, flags):  # noqa: F811
    table, own, _ = PROMISES[name]
    calibration = sample(table, True, 0)
    cp(f"calibrate {calibration} {own} {flags} {WHOLE} --alpha 0.1 -o t.json")
    stored = cp(f"calibrate {calibration} {own} {flags} {WHOLE} --alpha 0.1").json
    assert stored["format_version"] == 3
    more = {"site": np.array(["a", "b"])[oracle.SITE], "person": oracle.PERSON + 10**6}
    save("all.parquet", oracle.TABLES[table] | more)
    found = cp(
        "evaluate all.parquet -t t.json --gate strict --gate-each -o -"
        if flags or own == "--by label"
        else "evaluate all.parquet -t t.json --gate strict -o -",
        None,
    ).json
    checked = [check["value"] for check in found["gate"]["checks"]]
    expected = true_rates(name, stored, bool(flags))
    assert all(min(abs(value - rate) for value in checked) < 1e-6 for rate in expected)
    if len(expected) == 1:
        assert found["violation_rate"] == pytest.approx(expected[0])
        assert found["pooled_violation_rate"] < found["violation_rate"]
        assert (
            f"{expected[0]:.1%} of" in found["headline"]
            or f"{1 - expected[0]:.1%} of units" in found["headline"]
        )
        line = f"monitor all.parquet -t t.json --calibration {calibration} --state s.json -o -"
        assert cp(line).json["violation_rate"] == pytest.approx(expected[0])


@pytest.mark.parametrize("flags", ["", "--by site --confidence 0.8"])
@pytest.mark.parametrize(
    ("kind", "plain"),
    [
        ("sets", ""),
        ("intervals", "--side equal"),
        ("multilabel", "--loss any-missed"),
        ("tiers", "--method cascade"),
    ],
)
def test_with_one_row_a_unit_it_is_the_plain_rule(cp, kind, plain, flags):
    table = CASES[kind if kind != "tiers" else "sets"].table(700, 0)
    if kind == "tiers":
        table = table.select("id", "site").hstack(
            pl.DataFrame(tier_table(700)).drop("id", strict=False)
        )
    save("t.parquet", table)
    line = f"calibrate t.parquet {plain} {flags} --alpha 0.1"
    assert cp(f"{line} --unit id --whole-unit").json["thresholds"] == cp(line).json["thresholds"]


def paths(units, seed, spread=1.0):
    """Four horizons of a forecast, whose errors are almost the same."""
    random = np.random.default_rng(seed)
    number = np.repeat(np.arange(units), 4)
    errors = random.normal(size=units)[number] + 0.3 * random.normal(size=len(number))
    keys = {"week": number // 10 + 1000 * seed, "place": number % 10}
    return pl.DataFrame(keys | {"prediction": 0.0, "label": spread * errors})


def test_a_unit_of_several_columns_in_every_command(cp):
    save("all.csv", paths(1200, 0))
    unit = "--unit week,place"
    cp(f"split all.csv {unit} --into cal.csv=0.5 --into test.csv=0.5")
    halves = [pl.read_csv(name) for name in ("cal.csv", "test.csv")]
    assert halves[0].columns == ["week", "place", "prediction", "label"]
    assert halves[0].join(halves[1], on=["week", "place"]).is_empty()
    cp(f"calibrate cal.csv {unit} --whole-unit -o t.json")
    found = cp("evaluate test.csv -t t.json --gate significant --calibration cal.csv -o -").json
    assert found["units"] == found["gate"]["checks"][0]["n"] == 600
    compared = cp(f"compare all.csv {unit} --whole-unit --alpha 0.1 --repeats 20 -o -").json
    assert compared["violation_rate"] == pytest.approx(0.1, abs=0.015)
    assert "--whole-unit" in compared["command"]
    save("new.csv", paths(5, 3).select("prediction"))
    cp("predict new.csv -t t.json")
    save("worse.csv", paths(600, 1, spread=1.6))
    cp("evaluate worse.csv -t t.json --gate significant", 1)
    cp("monitor worse.csv -t t.json --calibration cal.csv --state s.json", 1)


def test_units_that_were_cut_apart_are_noticed(cp):
    save("cal.csv", paths(400, 0).gather_every(4))
    save("test.csv", paths(400, 1))
    cp("calibrate cal.csv --unit week,place --whole-unit -o t.json")
    assert "4.0 rows here on average, and had 1.0" in cp("evaluate test.csv -t t.json").text


def test_what_has_no_whole_unit_promise_is_refused(cp, refused):
    for kind, flags, cause in [
        ("sets", "--whole-unit", "without --unit"),
        ("sets", f"{WHOLE} --method selective", "--method selective"),
        ("multilabel", f"{WHOLE} --loss false", "any miss"),
        ("cascade", f"{WHOLE} --method joint", "--method cascade"),
        ("cascade", f"{WHOLE} --loss gap", "failure or regret"),
    ]:
        save("t.parquet", CASES[kind].table(300, 0))
        refused(f"calibrate t.parquet {flags}", cause)
    save("grades.parquet", oracle.TABLES["grades"] | {"person": oracle.PERSON})
    refused(f"calibrate grades.parquet {WHOLE}", "--pass-mark")
    save("t.parquet", CASES["sets"].table(300, 0))
    cp(f"calibrate t.parquet {WHOLE} -o t.json")
    refused(
        "monitor t.parquet -t t.json --calibration t.parquet --state s.json --adapt a.json",
        "--whole-unit",
    )


@pytest.mark.outside
def test_whole_flu_forecasts(cp, data):
    name, unit = data / "flusight_hospital_admissions.parquet", "--unit reference_date,location"
    line = f"compare {name} {unit} --whole-unit --score cqr --alpha 0.1 --repeats 300 -o -"
    [found] = [each for each in cp(line).json["candidates"] if each["cheapest"]]
    print(found["violation_rate"], found["price"])
    assert 1 - found["violation_rate"] == pytest.approx(0.900, abs=0.003)
    assert found["price"] == pytest.approx(723, rel=0.02)


def crossed_units(units, seed, wild=0.0):
    """Each unit has a row in each combination of `a` and `b`. `wild` is the share of rows that no
    interval holds."""
    random = np.random.default_rng(seed)
    unit, place = np.divmod(np.arange(8 * units), 8)
    label = random.normal(size=len(unit)) + 99 * (random.random(len(unit)) < wild)
    groups = {"a": np.array(["x", "y"])[place % 2], "b": np.array(list("pqrs"))[place // 2]}
    return pl.DataFrame({"u": unit + 10_000 * seed, "prediction": 0.0, "label": label} | groups)


def lost_units(rows, column):
    """For each value of the column, the share of units with a label outside its interval."""
    lost = ~pl.col("label").cast(float).is_between("lower", "upper")
    return dict(
        rows.group_by(column, "u").agg(lost.any()).group_by(column).agg(pl.mean("label")).rows()
    )


def test_under_each_a_unit_is_lost_in_a_group_if_in_any_of_its_combinations(cp):
    flags = "--unit u --whole-unit --each a,b --alpha 0.1"
    old, new = crossed_units(600, 0), crossed_units(1000, 1, wild=0.05)
    save("old.csv", old)
    save("new.csv", new)
    cp(f"calibrate old.csv {flags} -o t.json")
    cp("predict new.csv -t t.json --keep u,a,label -o rows.parquet")
    expected = lost_units(pl.read_parquet("rows.parquet"), "a")
    overall = np.mean(list(expected.values()))
    assert overall > 0.2  # though under 10% in each combination

    found = cp("evaluate new.csv -t t.json -o -").json
    assert found["violation_rate"] == pytest.approx(overall)
    assert "in each class or group separately" in found["headline"]
    watched = cp("monitor new.csv -t t.json --calibration old.csv --state s.json -o -", 1).json
    assert watched["violation_rate"] == pytest.approx(overall)
    save("same.csv", crossed_units(1000, 2))
    cp("monitor same.csv -t t.json --calibration old.csv --state other.json")

    save("both.csv", pl.concat([old.with_columns(day=0), new.with_columns(day=1)]))
    run = cp(f"backtest both.csv --time day {flags} --gate strict -o -", 1)
    assert "different times" not in run.text
    groups = {each["name"]: each["violation_rate"] for each in run.json["groups"]}
    assert [groups["a x"], groups["a y"]] == pytest.approx([expected["x"], expected["y"]])
    assert run.json["periods"][0]["violation_rate"] == pytest.approx(overall)


def test_a_backtest_warns_where_it_would_calibrate_on_parts_of_units(cp):
    save("t.csv", crossed_units(200, 0).with_columns(day=pl.int_range(pl.len()) // 100))
    said = cp("backtest t.csv --time day --start 8 --unit u --whole-unit").text
    assert "In 8 of 200 units, the labels come at different times" in said
