"""Every remedy that is printed runs, keeps the promises in force, and helps."""

import re
import shlex

import numpy as np
import polars as pl
import pytest

from tests.contract.cases import CASES
from tests.support import load, save, tier_table


def kind_of(problem):
    """What a finding is about, without its figures."""
    topics = ("repeat", "add up", "for less", "misses are", "Where ", "last tier", "of class")
    slices = ("top probability", "with prediction", "rows with")
    return next((topic for topic in (*topics, *slices) if topic in problem), problem)


def follow_every_remedy(cp, calibration, evaluation=""):
    """Gives the findings that had a command. Each is run as printed, and evaluated again."""
    cp(f"calibrate cal.parquet {calibration} -o t.json")
    line = f"evaluate test.parquet {evaluation} -o -"
    before, old, followed = cp(f"{line} -t t.json").json, load("t.json"), []
    for finding in before["findings"]:
        assert ("cp calibrate" in finding["remedy"]) == bool(finding["flags"])
        if not finding["flags"]:
            continue
        assert shlex.split(finding["command"])[3:-2] == finding["flags"]
        command = finding["command"].replace("CALIBRATION_FILE", "cal.parquet")
        cp(command.removeprefix("cp "))
        new = load("new-thresholds.json")
        assert new["alpha"] == old["alpha"]
        for name in ("confidence", "alpha_for", "where", "min", "max", "pay", "loss", "unit"):
            assert new["settings"].get(name) == old["settings"].get(name) or name == "unit"
        assert all(e["threshold"] is not None or e["tier"] for e in new["thresholds"]), command
        again = re.sub(r"--(calibration|alphas) \S+", "", line)
        after = cp(f"{again} -t new-thresholds.json {earlier_groups(old)}").json
        check_earlier_promises(old, before, after)
        assert is_gone_or_smaller(cp, finding, before, after), command
        followed.append(finding)
    return followed


def earlier_groups(thresholds):
    by = thresholds["settings"]["by"] or []
    return " ".join(f"--by {name}" for name in ([by] if isinstance(by, str) else by))


def check_earlier_promises(old, before, after):
    assert after["gate"]["verdicts"]["significant"] or not before["gate"]["verdicts"]["significant"]
    promised = earlier_groups(old).split()[1::2]
    parts = [each for each in after.get("groups", []) if each["column"] in promised]
    parts += after.get("classes", []) if "label" in promised else []
    assert not [each for each in parts if each.get("short") or each.get("over")]


def is_gone_or_smaller(cp, finding, before, after):
    topic = kind_of(finding["problem"])
    if topic == "Where ":
        where = shlex.quote(before["slices"][0]["where"])
        old, new = (
            cp(f"evaluate test.parquet -t {name} --where {where} -o -").json["violation_rate"]
            for name in ("t.json", "new-thresholds.json")
        )
        return new < old
    if topic == "for less":
        return after["saving"] > before["saving"]
    again = [each for each in after["findings"] if kind_of(each["problem"]) == topic]
    return all(shortfall(each) < shortfall(finding) for each in again)


def shortfall(finding):
    """The loss of the worst slice that a finding names."""
    found = float(re.findall(r"(\d+\.\d+)%", finding["problem"])[0])
    return 100 - found if "short" in finding["problem"] else found


def split(table, rows):
    table = table.sample(fraction=1, shuffle=True, seed=0)
    save("cal.parquet", table[:rows])
    save("test.parquet", table[rows : rows + 40_000])


def harder_in_the_east(case, rows):
    table, truth = case.table(rows, 1), pl.col(case.truth)
    ages, draws = np.random.default_rng(0).integers(20, 80, (2, rows))
    table = table.with_columns(
        site=pl.when(pl.col("person") % 4 == 0).then(pl.lit("east")).otherwise(pl.lit("west"))
    )
    is_hard = (pl.col("site") == "east") & pl.Series(draws < 27)
    return table.with_columns(
        pl.when(is_hard).then(truth.shuffle(0)).otherwise(truth).name.keep(), age=ages
    )


@pytest.mark.parametrize("tried", ["", "--calibration cal.parquet --alphas 0.1"])
@pytest.mark.parametrize("name", [name for name in CASES if name != "ceiling"])
def test_remedies_on_the_contract_s_tables(cp, name, tried):
    split(harder_in_the_east(CASES[name], 16_000), 4000)
    followed = follow_every_remedy(cp, f"{CASES[name].flags} --alpha 0.1", f"--by site {tried}")
    [for_sites] = [each for each in followed if "site" in each["flags"]]
    assert ("→" in for_sites["remedy"]) == bool(tried)


CENSUS, FLU, LLAMA = (
    "census_ma_employment_2015_2018",
    "flusight_hospital_admissions",
    "mcqa_cascade_llama3",
)
PRICES = "--costs 0.18,0.88,10"
REAL = [
    (CENSUS, 2000, "", "--by sex --by age --by race_code --by year --slices '*'"),
    (CENSUS, 500, "--by label", "--by sex --by age"),
    (CENSUS, 4000, "--by sex --confidence 0.9", "--by age --slices age,sex"),
    (CENSUS, 4000, "--method selective", "--by sex --by age"),
    ("nih_cxr14_pneumonia", 11_000, "", "--by view --by age"),
    ("nih_cxr14_pneumonia", 11_000, "--by label", "--by sex --by view"),
    ("nih_cxr14_pneumonia", 11_000, "--sensitivity pneumonia=0.9", "--by view --slices '*'"),
    ("nih_cxr14_findings", 11_000, "", "--by view --by sex --slices '*'"),
    ("nih_cxr14_findings", 11_000, "--by label", "--by view"),
    ("cifar100_shuffled_resnet20", 5000, "", ""),
    ("cifar100_shuffled_resnet20", 1000, "--score raps", ""),
    ("cifar10_shuffled_resnet20_logits", 5000, "--alpha 0.05", ""),
    ("20news_cleanlab_cv", 3000, "", ""),
    ("crabnet_formation_energy", 4000, "--score absolute", "--by n_elements --slices '*'"),
    (FLU, 6000, "--min 0", "--by location --by horizon"),
    (FLU, 6000, "--by horizon", "--by reference_date --slices '*'"),
    (LLAMA, 5000, PRICES, "--by dataset"),
    (LLAMA, 5000, f"{PRICES} --method joint", "--by dataset --slices '*'"),
    (LLAMA, 5000, f"{PRICES} --method cascade --pay visited", "--by dataset"),
    (LLAMA, 150, f"{PRICES} --method cascade", ""),
    (LLAMA, 5000, f"{PRICES} --loss gap --alpha 0.02", "--by dataset"),
]


@pytest.mark.outside
@pytest.mark.parametrize("tried", ["", "--calibration cal.parquet --alphas 0.1"])
@pytest.mark.parametrize(("name", "rows", "calibration", "evaluation"), REAL)
def test_remedies_on_the_real_files(cp, data, name, rows, calibration, evaluation, tried):
    split(pl.read_parquet(data / f"{name}.parquet"), rows)
    for finding in follow_every_remedy(cp, calibration, f"{evaluation} {tried}"):
        assert not {"year", "reference_date", "id"} & set(finding["flags"])
        print(finding["remedy"])


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (lambda t: t.rename({"label": "truth", "id": "key"}), "--label truth --id key --score aps"),
        (lambda t: t.rename(lambda c: c.replace("p_c", "s c")), "--probs 's c*' --temperature 2"),
        (lambda t: t.with_columns(pl.col("^p_.*$").log()), "--values logits --where 'age > 21'"),
        (
            lambda t: t.with_columns(v=pl.concat_list("^p_.*$")).drop("^p_.*$"),
            "--probs v --classes c0,c1,c2,c3",
        ),
    ],
)
def test_a_remedy_reads_the_table_as_calibration_did(cp, table, flags):
    split(table(harder_in_the_east(CASES["sets"], 6000)), 2000)
    [finding] = [
        each for each in follow_every_remedy(cp, flags, "--by site") if "site" in each["flags"]
    ]
    expected = cp(f"calibrate cal.parquet {flags} --by site").json
    assert cp(f"calibrate cal.parquet {shlex.join(finding['flags'])}").json == expected


def test_calibrate_names_a_cheaper_way_only_where_there_is_one(cp):
    save("t.csv", tier_table(2000))
    said = cp("calibrate t.csv --costs 1,3,20 -o t.json").out
    old = cp("evaluate t.csv -t t.json -o -").json["saving"]
    cp(said.splitlines()[-1].strip().removeprefix("cp "))
    new = cp("evaluate t.csv -t t.json -o -").json["saving"]
    assert f"about {1 - new:.1%} of the last tier's cost, in place of {1 - old:.1%}" in said
    assert said.startswith(f"Expect routing to cost about {old:.1%} less")
    for flags in ("--costs 1,3,20 --method failed-only", "--costs 19.9,19.9,20", ""):
        assert "same promise" not in cp(f"calibrate t.csv {flags} -o t.json").out
    save("few.csv", tier_table(60))
    assert (
        "--tiers medium,large"
        in cp("calibrate few.csv --method cascade --costs 2,3,20 -o t.json").out
    )


@pytest.mark.parametrize("flags", ["", "--whole-unit"])
@pytest.mark.parametrize("is_within_units", [False, True])
def test_a_remedy_does_not_divide_units_in_silence(cp, flags, is_within_units):
    for name, seed in (("cal", 0), ("test", 1)):
        row = np.arange(4000)
        is_hard = (row if is_within_units else row // 4) % 4 == 0
        label = np.random.default_rng(seed).normal(size=len(row)) * np.where(is_hard, 4, 1)
        table = {"person": row // 4 + 1000 * seed, "g": np.where(is_hard, "hard", "easy")}
        save(f"{name}.parquet", table | {"prediction": 0.0 * row, "label": label})
    if flags and is_within_units:  # one group must be short, so the test rows get harder there
        harder = pl.when(pl.col("g") == "hard").then(pl.col("label") * 1.5).otherwise("label")
        save("test.parquet", pl.read_parquet("test.parquet").with_columns(harder))
    cp(f"calibrate cal.parquet --unit person {flags} -o t.json")
    findings = cp("evaluate test.parquet -t t.json --by g -o -").json["findings"]
    [found] = [each for each in findings if "'hard'" in each["problem"]]
    assert ("g" in (found["flags"] or ())) == (not (flags and is_within_units))
    assert ("all rows of a unit" in found["remedy"] or "all its rows" in found["remedy"]) == (
        is_within_units
    )
