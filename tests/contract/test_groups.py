"""`--each`, `--bins`, `--slices` and a group's own level, for every kind."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

from cpcli import ConformalEscalationCalibrator, ConformalIntervalPredictor
from tests.contract.cases import CASES
from tests.support import CPCLI, class_table, label_table, load, save, shell, tier_table

EACH = "--each site,age --bins age=30,60"
MONOTONE = ["sets", "cascade", "multilabel", "intervals"]


def with_age(table, seed):
    return table.with_columns(age=np.random.default_rng([seed, 2]).integers(1, 90, len(table)))


@pytest.fixture(params=MONOTONE)
def case(request, cp):
    found = CASES[request.param]
    for name, seed in (("cal", 1), ("test", 2)):
        save(f"{name}.parquet", with_age(found.table(900, seed), seed))
    return found


@pytest.mark.in_ci(2)
def test_groups_have_promises_and_combinations_have_none(cp, refused, case):
    said = cp(f"calibrate cal.parquet {case.flags} --alpha 0.2 {EACH} -o t.json").text
    assert "each group of 'site' and each group of 'age' (not each combination of them)" in said
    assert load("t.json")["format_version"] == 3
    for gate in ("significant", "significant --gate-each"):
        run = cp(f"evaluate test.parquet -t t.json --gate {gate} -o -", None)
        checks = run.json["gate"]["checks"]
        assert all(check["passed"] for check in checks if "label" not in check["name"])
        names = " | ".join(check["name"] for check in checks)
        assert "site east" in names and "age over 30 to 60" in names and "&" not in names
    watch = "monitor test.parquet -t t.json --calibration cal.parquet --state s.json"
    cp(f"{watch} -o history.html")
    tests = " | ".join(load("s.json")["tests"])
    assert "in site west" in tests and "in age over 60" in tests and "&" not in tests
    refused(f"{watch} --adapt a.json", "--each")
    compared = cp(
        f"compare cal.parquet {case.flags} --alpha 0.2 {EACH} --repeats 2 --sizes 400 -o -"
    )
    assert "--each site,age --bins age=30,60" in compared.json["command"]


def test_one_column_is_the_same_as_by(cp, case):
    line = f"calibrate cal.parquet {case.flags} --alpha 0.2 --bins age=30,60"
    assert cp(f"{line} --each age").limits == cp(f"{line} --by age").limits


def test_with_a_confidence_a_row_gets_its_most_cautious_threshold(cp, case):
    line = f"calibrate cal.parquet {case.flags} --alpha 0.2 --confidence 0.8"

    def by_group(flags):
        entries = cp(f"{line} {flags}").json["thresholds"]
        return {(e["tier"], e["group"]): e["threshold"] for e in entries}

    alone = by_group("--by site") | by_group("--by age --bins age=30,60")
    combined = by_group(EACH)
    assert len({group for _, group in combined}) == 6
    for (tier, group), threshold in combined.items():
        assert threshold == max(alone[tier, value] for value in group.split(" & "))


def test_bins_equal_a_column_of_their_names_however_it_is_saved(cp):
    table = class_table(300).with_columns(dose=pl.Series([0.1, 0.3, 0.30001, None, 2] * 60))
    names = ["up to 0.3", "up to 0.3", "over 0.3", None, "over 0.3"] * 60
    save("named.csv", table.with_columns(dose=pl.Series(names)))
    save("narrow.parquet", table.cast({"dose": pl.Float32}))
    save("commas.csv", table.with_columns(pl.col("dose").cast(str).str.replace(r"\.", ",")))

    def by_group(line):
        return {e["group"]: (e["threshold"], e["n"]) for e in cp(line).json["thresholds"]}

    for name in ("narrow.parquet", "commas.csv"):
        binned = by_group(f"calibrate {name} --by DOSE --bins Dose=0.3")
        assert binned == by_group("calibrate named.csv --by dose")


def test_what_cannot_work_is_refused_with_the_reason(cp, refused):
    table = with_age(class_table(400), 0).with_columns(a=pl.int_range(400), b=pl.int_range(400))
    save("c.csv", table)
    refused("calibrate c.csv --each a,b", "160,000 combinations", "--bins")
    refused("calibrate c.csv --each site,label", "--by label")
    refused("calibrate c.csv --each site --by site", "both")
    refused("calibrate c.csv --each site --method selective", "can rise")
    refused("calibrate c.csv --each site --clustered", "--clustered")
    refused("calibrate c.csv --each site --weights age", "--weights")
    refused("calibrate c.csv --bins age=30", "--by or --each")
    refused("calibrate c.csv --by age --bins age=50,30", "rising order")
    refused("calibrate c.csv --by site --bins site=3", "row", "is not a number")
    save("l.csv", with_age(label_table(300), 0))
    refused("calibrate l.csv --each age --loss false", "can rise")
    save("t.csv", with_age(tier_table(300), 0))
    for flags in ("--method cascade", "--method selective", "--loss gap", "--budget 3"):
        refused(f"calibrate t.csv --each age --bins age=40 --costs 1,2,9 {flags}", "can rise")
    cp("calibrate t.csv --each age --bins age=40 --tiers small,large --method cascade")
    cp("calibrate c.csv --by age --bins age=30 -o t.json")
    refused("evaluate c.csv -t t.json --bins age=40", "keep their own groups")
    suggested = cp("calibrate c.csv --by age").err.split("group it: ")[1].splitlines()[0][:-1]
    assert len(cp(f"calibrate c.csv --by age {suggested}").limits) == 4


def test_a_small_group_is_named_and_not_its_combinations(cp):
    sites = ["tiny"] * 5 + ["large"] * 295
    save("c.csv", with_age(class_table(300), 0).with_columns(site=pl.Series(sites)))
    run = cp(f"calibrate c.csv {EACH}")
    assert "'site tiny' has 5 rows and needs 9" in run.err and run.err.count("warning") == 1
    for entry in run.json["thresholds"]:
        assert (entry["threshold"] is None) == entry["group"].startswith("tiny")


def test_the_stream_and_python_route_as_the_table_does(cp):
    table = with_age(tier_table(600), 0).with_columns(site=pl.Series(["a & b", "c\\"] * 300))
    save("t.parquet", table)
    save("t.jsonl", table)
    cp(f"calibrate t.parquet --method joint {EACH} -o t.json")
    cp("route t.parquet -t t.json -o routes.parquet")
    tiers = pl.read_parquet("routes.parquet")["tier"].cast(str).to_list()
    replies = shell(f"{shlex.join(CPCLI)} route - --stream -t t.json < t.jsonl").stdout
    assert [json.loads(line)["tier"] for line in replies.splitlines()] == tiers
    router = ConformalEscalationCalibrator.load("t.json")
    assert table.select(router.route_expr())["tier"].to_list() == tiers
    rows = table.to_dicts()
    assert [router.route([r["p_small"], r["p_medium"]], group=r) for r in rows] == tiers
    assert router.calibrate(table) == ConformalEscalationCalibrator.load("t.json").thresholds


def visits(units, random):
    """Patients with many visits are harder, and mostly at one site. Errors are normal."""
    large = random.random(units) < 0.5
    unit = np.repeat(np.arange(units), np.where(large, 6, 2))
    east = random.random(len(unit)) < np.where(large[unit], 0.8, 0.3)
    old = (random.random(units) < 0.4)[unit]
    spread = np.where(large[unit], 3, 1) * np.where(east & old, 2, 1)
    errors = spread * (0.8 * random.normal(size=units)[unit] + 0.6 * random.normal(size=len(unit)))
    return pl.DataFrame({"who": unit, "east": east, "old": old, "label": errors, "prediction": 0.0})


@pytest.mark.parametrize("runs", [12, pytest.param(400, marks=pytest.mark.outside)])
def test_with_units_the_sentence_holds_and_the_gate_tests_it(cp, runs):
    random, rates = np.random.default_rng(0), []
    for seed in range(runs):
        # Anew each time, or the luck of one test table would be in every run's rate.
        test = visits(4000, random).with_columns(share=1 / pl.len().over("who"))
        model = ConformalIntervalPredictor(0.2, each=["east", "old"], unit="who", seed=seed)
        ends = model.calibrate(visits(300, random)).predict(test)
        rows = test.with_columns(missed=pl.col("label").abs() > ends["upper"])
        weighted = (pl.col("missed") * pl.col("share")).sum() / pl.col("share").sum()
        found = {
            f"{column} {str(value).lower()}": rows.filter(pl.col(column) == value)
            .select(weighted)
            .item()
            for column in ("east", "old")
            for value in (False, True)
        }
        rates.append(list(found.values()))
    assert "a unit weighs by the share of its rows that are in that group" in model.guarantee
    noise = 3.5 * np.std(rates, axis=0) / np.sqrt(runs)
    assert (np.abs(np.mean(rates, axis=0) - 0.2 + 0.0125) <= 0.0125 + noise).all()  # 3 / 120 rows
    model.save("t.json")
    save("test.parquet", test.with_columns(pl.col("who") + 10**6))
    checks = cp("evaluate test.parquet -t t.json --gate significant -o -", None).json["gate"][
        "checks"
    ]
    assert {c["name"]: c["value"] for c in checks[1:]} == pytest.approx(found, abs=1e-6)


# --slices


def noisy_columns(rows, random):
    numbers = {f"x{index}": random.normal(size=rows).round(2) for index in range(5)}
    return numbers | {f"c{i}": random.choice(list("abcdefgh"[: 2 + i]), rows) for i in range(5)}


def intervals_with(missed, columns):
    """Under thresholds from `calibrate_unit_interval`, exactly these rows are missed."""
    return pl.DataFrame({"label": np.where(missed, 2.0, 0.5), "prediction": 0.0, **columns})


def calibrate_unit_interval(cp, flags=""):
    scores = np.arange(1, 5000) / 4500
    save("cal.parquet", {"label": scores, "prediction": 0 * scores, "who": -np.arange(1, 5000)})
    cp(f"calibrate cal.parquet -o t.json {flags}")


def slices_of(cp, table, flags="--slices '*'"):
    save("test.parquet", table)
    return cp(f"evaluate test.parquet -t t.json {flags} -o -").json["slices"]


def planted(seed, rate, base, units):
    """4% of 10,000 rows are missed at `rate`. A unit's five rows share all, and mostly the miss."""
    random, copies = np.random.default_rng(seed), 5 if units else 1
    count = 10_000 // copies
    ward, age = random.choice(list("vwxyz"), count), random.integers(100, size=count)
    columns = noisy_columns(count, random) | {"ward": ward, "age": age, "who": np.arange(count)}
    columns = {name: np.repeat(values, copies) for name, values in columns.items()}
    chance = np.where((columns["ward"] == "v") & (columns["age"] >= 80), rate, base)
    shared = np.repeat(random.random(count), copies)
    draw = np.where(random.random(10_000) < 0.6, shared, random.random(10_000))
    return intervals_with(draw < chance, columns)


@pytest.mark.parametrize("runs", [2, pytest.param(100, marks=pytest.mark.outside)])
@pytest.mark.parametrize("units", [False, True])
def test_a_planted_slice_is_found_and_none_where_there_is_none(cp, runs, units):
    calibrate_unit_interval(cp, "--unit who" if units else "")

    def found(rate, base):
        return [slices_of(cp, planted(seed, rate, base, units)) for seed in range(runs)]

    false = [sum(map(bool, found(rate, rate))) for rate in (0.1, 0.2)]
    hits = sum(any("ward = 'v'" in each["where"] for each in run) for run in found(0.4, 0.0875))
    print(f"units={units}: found in {hits} of {runs}; false reports {false}")
    assert max(false) <= 0.05 * runs
    assert units or hits >= 0.9 * runs  # 40 units to confirm on are too few for that power


NASTY = 'it\'s "x" -- \\ ; <b>'


@pytest.mark.parametrize("name", ["test.csv", "test.parquet"])
@pytest.mark.parametrize(
    "values",
    [[NASTY, "b"], [None, "b"], [True, False], [0.3, 0.7], ["2024-03-01", "2024-02-01"]],
    ids=["text", "blank", "truth", "float32", "date"],
)
def test_a_slice_is_a_condition_that_where_accepts(cp, name, values):
    heading = 'The "In" Column' if name == "test.csv" else "interval"  # a word of SQL
    calibrate_unit_interval(cp)
    inside = np.arange(2000) % 5 == 0
    column = pl.Series(values)[(~inside).astype(int)]
    column = column.cast(pl.Float32) if column.dtype.is_float() else column
    save(name, intervals_with(inside, {heading: column}))
    [found] = cp(f"evaluate {name} -t t.json --slices '*' -o -").json["slices"]
    again = cp(f"evaluate {name} -t t.json --where {shlex.quote(found['where'])} -o -").json
    assert (again["n"], again["violation_rate"], found["violation_rate"]) == (400, 1, 1)


@pytest.mark.parametrize("name", [name for name in CASES if name != "ceiling"])
def test_every_kind_searches_its_own_losses(cp, refused, name):
    case = CASES[name]
    save("cal.parquet", case.table(1500, 1))
    cp(f"calibrate cal.parquet {case.flags} -o t.json")
    test, truth = case.table(4000, 2), pl.col(case.truth)
    worse = pl.when(site="east").then(truth.shuffle(0)).otherwise(truth).name.keep()
    save("test.parquet", test.with_columns(worse, notes=pl.lit("free text " * 9) + pl.col("id")))
    assert "add --slices '*'" in cp("evaluate test.parquet -t t.json").text
    run = cp("evaluate test.parquet -t t.json --slices '*' -o r.json -o r.md")
    report = load("r.json")
    assert "site = 'east'" in report["slices"][0]["where"] and "site = 'east'" in run.text
    assert not {"id", "notes"} & set(report["searched_columns"])
    assert ("label" in report["searched_columns"]) == (name in ("sets", "selective"))
    refused("evaluate test.parquet -t t.json --slices id,notes", "never searched")


def test_a_large_table_is_sampled_and_charted(cp, monkeypatch):
    monkeypatch.setattr("cpcli.jobs.sampling.MOST_ROWS", 4000)
    calibrate_unit_interval(cp)
    [worst, *_] = slices_of(cp, planted(0, 0.9, 0.07, units=False), "--slices 'ward,a*' -o r.html")
    assert 50 < worst["n"] < 120  # 4% of half of the sample
    with open("r.html") as page:
        assert 'id="found"' in page.read()


@pytest.mark.outside
@pytest.mark.parametrize("flags", ["", "--by label", "--confidence 0.8"])
def test_the_gate_and_the_monitor_allow_for_the_noise_of_each_group(cp, flags):
    """The groups differ in difficulty, and are of uneven size."""

    def table(rows, seed):
        random = np.random.default_rng([seed, 3])
        easy, hard = (class_table(rows // 2, 2, seed + i * 10**6, s) for i, s in enumerate((2, 1)))
        ward = random.choice(list("abcdef"), rows, p=[0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
        both = pl.concat([easy, hard]).with_columns(ward=ward, hard=pl.int_range(rows) >= rows // 2)
        return both.with_columns(id=pl.int_range(rows) + seed * 10**6)

    failed = alarms = 0
    for seed in range(200):
        save("cal.parquet", table(600, 2 * seed))
        save("test.parquet", table(10_000, 2 * seed + 1))
        cp(f"calibrate cal.parquet --each ward,hard,site {flags} -o t.json")
        failed += cp("evaluate test.parquet -t t.json --gate significant --quiet", None).code
        watch = "monitor test.parquet -t t.json --calibration cal.parquet --state s.json --reset"
        alarms += cp(watch, None).code
    print(f"--each {flags}: {failed} gates failed and {alarms} alarms, of 200")
    assert max(failed, alarms) <= 6  # over 6 has a chance of 0.4% at a rate of 1%


def test_the_monitor_names_the_group_that_shifted(cp):
    save("cal.parquet", with_age(class_table(3000), 0))
    cp(f"calibrate cal.parquet {EACH} -o t.json")
    label = pl.when(pl.col("age") > 60).then(pl.col("label").shuffle(0)).otherwise("label")
    save("new.parquet", with_age(class_table(1000, seed=1), 1).with_columns(label))
    cp("monitor new.parquet -t t.json --calibration cal.parquet --state s.json", 1)
    state = load("s.json")
    names = [alarm["name"] for alarm in (state["alarm"], *state["later_alarms"])]
    assert "miss rate in age over 60" in names and "miss rate in age up to 30" not in names


# --alpha-for COL:VALUE

LEVELS = "--alpha 0.3 --alpha-for Site:East=0.1"


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, "") for name in CASES if name != "ceiling"),
        ("intervals", "--side equal"),
        ("sets", "--by label"),
        ("sets", "--each age --bins age=40"),
        ("cascade", "--method cascade --each age --bins age=40"),
    ],
)
@pytest.mark.in_ci(4)
def test_a_group_s_level_is_calibrated_gated_and_watched(cp, name, more):
    case = CASES[name]
    for file, seed in (("cal", 1), ("test", 2)):
        save(f"{file}.parquet", with_age(case.table(2400, seed), seed))
    line = f"calibrate cal.parquet {case.flags} {more}"

    def of_site(flags, site):
        entries = cp(f"{line} {flags}").json["thresholds"]
        return [entry["threshold"] for entry in entries if entry["group"].startswith(site)]

    for site, alpha in (("east", 0.1), ("west", 0.3)):
        assert of_site(LEVELS, site) == of_site(f"--by site --alpha {alpha}", site)
    assert "10% where 'site' is 'east'" in cp(f"{line} {LEVELS} -o t.json").text
    report = cp("evaluate test.parquet -t t.json --gate significant -o -").json
    limits = {c["limit"] for c in report["gate"]["checks"] if "east" in c["name"]}
    assert limits == ({0.1, 0.05} if "equal" in more else {0.1})
    assert 0.15 < report["mean_limit"] < 0.25
    cp("evaluate test.parquet -t t.json --gate strict --alpha 0.6 --alpha-for site:east=0.02", 1)
    watch = "-t t.json --calibration cal.parquet --state s.json --reset -o h.json"
    cp(f"monitor test.parquet {watch}")
    assert {c["limit"] for c in load("h.json")["gate"]["checks"] if "east" in c["name"]} == {0.1}


def test_a_class_of_that_name_wins_and_an_unknown_group_is_refused(cp, refused):
    table = class_table(400, 2).rename({"p_c0": "p_site:north"})
    save("t.csv", table.with_columns(pl.col("label").replace("c0", "site:north")))
    assert cp("calibrate t.csv --alpha-for site:north=0.2").json["settings"]["by"] == "label"
    refused("calibrate t.csv --alpha-for site:soth=0.2", "Did you mean 'south'?")
    save("tiers.csv", tier_table(100))
    refused("calibrate tiers.csv --alpha-for gold=0.2", "COL:VALUE")


def plans(rows, seed, gold_spread=1.0):
    random, row = np.random.default_rng(seed), np.arange(rows)
    label = random.normal(size=rows) * np.where(row % 2, gold_spread, 1)
    plan = np.array(["free", "gold"])[row % 2]
    return pl.DataFrame({"prediction": 0.0, "label": label, "plan": plan, "week": row // 2 % 20})


def test_a_group_with_its_own_level_is_checked_once_and_needs_rows_to_be_certified(cp):
    save("cal.csv", plans(4000, 0))
    save("test.csv", plans(4000, 1))
    save("free.csv", plans(4000, 1).filter(plan="free"))
    cp("calibrate cal.csv --alpha 0.1 --alpha-for plan:gold=0.02 -o t.json")
    for flags in ("", "--gate-each"):
        gate = cp(f"evaluate test.csv -t t.json --gate significant {flags} -o -").json["gate"]
        assert sorted(check["limit"] for check in gate["checks"]) == pytest.approx(
            [0.02, 0.06, 0.1]
        )
    assert "gold" in cp("evaluate free.csv -t t.json --alpha 0.2 --gate certified", 1).text
    cp("evaluate free.csv -t t.json --gate significant")


def test_a_group_with_its_own_level_is_checked_whole_where_another_column_divides_it(cp):
    save("cal.csv", plans(4000, 0))
    save("test.csv", plans(4000, 1, gold_spread=1.15))
    cp("calibrate cal.csv --alpha 0.2 --alpha-for plan:gold=0.02 --each week -o t.json")
    checks = cp("evaluate test.csv -t t.json --gate significant -o -", 1).json["gate"]["checks"]
    assert [check["name"] for check in checks if not check["passed"]] == ["plan gold"]
