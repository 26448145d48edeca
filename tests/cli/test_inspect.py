"""`inspect` says what `calibrate` does with a table."""

import shlex
from pathlib import Path

import polars as pl
import pytest

from tests.contract.cases import CASES
from tests.support import EXAMPLES, class_table, load, save


def roles(found):
    return {column["name"]: column["role"] for column in found["columns"]}


@pytest.mark.parametrize("kind", [name for name in CASES if name != "ceiling"])
def test_its_command_calibrates_with_the_same_warnings_and_its_alpha_is_the_least(cp, kind):
    case = CASES[kind]
    table = case.table(300, seed=1).rename({"person": "patient_id"})
    save("cal.csv", table)
    shown = cp(f"inspect cal.csv {case.flags} --alpha 0.001 --by site -o i.json")
    found = load("i.json")
    assert (found["kind"], found["rows"]) == (kind.replace("selective", "sets"), 300)
    assert list(roles(found)) == table.columns
    assert [roles(found)[name] for name in ("id", "site", "patient_id")] == ["id", "group", None]
    truth = {roles(found)[name] for name in table.select(pl.col(case.truth)).columns}
    assert truth == {"outcome" if kind == "cascade" else "label"}
    assert [row["id"] for row in found["first_rows"]] == table["id"][:3].to_list()
    assert found["command"] in shown.out
    warned = cp(found["command"].removeprefix("cp ")).err.splitlines()
    assert [f"warning: {each}" for each in found["warnings"]] == [w for w in warned if w[0] == "w"]
    assert "--unit patient_id" in shown.text
    fewest = min(entry["n"] for entry in load("thresholds.json")["thresholds"])
    assert 1 <= found["smallest_alpha"] * (fewest + 1) < 1.1


@pytest.mark.parametrize(
    "flags", ["", "--confidence 0.9", "--side equal", "--side equal --confidence 0.9"]
)
def test_the_smallest_alpha_gives_a_threshold_and_a_tenth_less_does_not(cp, flags):
    save("cal.csv", CASES["intervals"].table(77, seed=1))
    alpha = cp(f"inspect cal.csv {flags} -o -").json["smallest_alpha"]
    assert None not in cp(f"calibrate cal.csv {flags} --alpha {alpha}").limits
    assert None in cp(f"calibrate cal.csv {flags} --alpha {alpha * 0.9}").limits


def test_it_shows_guessed_columns_shares_and_units(cp):
    table = class_table(400).rename({"label": "y_true"}).with_columns(ward=pl.int_range(400) // 8)
    save("cal.csv", table)
    run = cp("inspect cal.csv --unit ward --where \"site = 'north'\" -o i.json")
    found, used = load("i.json"), table.filter(site="north")
    assert {"name": "y_true", "role": "label", "why": "by a name that other tools use"} in found[
        "columns"
    ]
    assert "--label y_true" in shlex.join(found["flags"])
    assert (found["rows"], roles(found)["site"]) == (len(used), "condition")
    assert found["shares"] == dict(used["y_true"].value_counts(normalize=True).iter_rows())
    assert found["units"] == used["ward"].n_unique()
    assert found["first_rows"][0]["P(c0)"] == f"{used['p_c0'][0]:.7g}"
    assert "as read" in run.text


def test_a_table_that_cannot_be_read_shows_what_was_found_and_the_readings(cp):
    table = class_table(50)
    save("cal.csv", table.with_columns(truth="label", actual="label").drop("label"))
    run = cp("inspect cal.csv -o i.json", code=2)
    found = load("i.json")
    assert (found["rows"], roles(found)["id"], found["error"] in run.err) == (None, "id", True)
    assert found["readings"][:2] == [["--label", "truth"], ["--label", "actual"]]
    assert "--label actual" in run.out


def test_users_text_stays_text(cp):
    Path("cal.csv").write_text("label,p_[red]a,p_b,\x1b[2J\n" + "[red]a,0.5,0.5,x\n" * 20)
    run = cp("inspect cal.csv")
    assert ("[red]a" in run.out, "\x1b" in run.out) == (True, False)


def test_it_reads_every_example(cp):
    hub = [EXAMPLES / "forecasts.csv", EXAMPLES / "admissions.csv"]
    join = f"--labels-file {hub[1]} --join-on target_end_date=date,location"
    assert cp(f"inspect {hub[0]} {join} -o -").json["kind"] == "intervals"
    for path in sorted({*EXAMPLES.glob("*.csv")} - {*hub}):
        found = cp(f"inspect {path} -o -", code=2 if path.name == "findings.csv" else 0).json
        if found["error"]:  # its word for "no finding" could be a label without a column
            assert found["readings"] == [["--none", "normal"]]
            found = cp(f"inspect {path} --none normal -o -").json
        assert found["rows"] == len(pl.read_csv(path))


@pytest.mark.outside
def test_it_reads_every_real_file_and_its_command_runs(cp, data):
    for path in sorted(data.glob("*.parquet")):
        found = cp(f"inspect {path} -o -").json
        assert found["rows"] == len(pl.read_parquet(path))
        cp(found["command"].removeprefix("cp "))


def test_its_command_runs_on_a_hub_s_files(cp):
    files = f"{EXAMPLES}/forecasts.csv --labels-file {EXAMPLES}/admissions.csv"
    given = f"{files} --join-on target_end_date=date,location"
    cp(cp(f"inspect {given} -o -").json["command"].removeprefix("cp "))
    assert load("thresholds.json") == cp(f"calibrate {given}").json
