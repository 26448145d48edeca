"""A live router: audits, the loop on its log, steps, reloads, and the worth of a tier."""

import io
import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks import renewal
from cpcli import ConformalEscalationCalibrator
from cpcli.formats.codec import version_of
from tests.support import CPCLI, load, long_form, save, tier_table

TIERS = ["small", "medium", "large"]
COSTS = "--costs 1,3,20"
METHODS = [
    *(f"--method {name}" for name in ("failed-only", "joint", "cascade", "selective")),
    *("--loss gap", "--method cascade --loss regret", "--budget 6", "--method joint --abstain"),
]


@pytest.fixture
def stream(cp, monkeypatch):
    def run(tasks, flags=""):
        lines = "".join(json.dumps(task) + "\n" for task in tasks)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
        return [
            json.loads(line) for line in cp(f"route - --stream -t t.json {flags}").out.splitlines()
        ]

    return run


def routed(cp, table, flags=""):
    save("tasks.parquet", table)
    cp(f"route tasks.parquet -t t.json {flags} -o routes.parquet")
    return pl.read_parquet("routes.parquet").with_columns(pl.col("tier").cast(str))


def log_of(cp, table, flags="--audit 0.3"):
    """With `route`'s own columns, and blanks where a tier did not run."""
    routes = routed(cp, table, flags)
    log = table.with_columns(routes.drop("id", strict=False))
    last = pl.col("tier").replace_strict(TIERS, range(3), default=2)
    return log.with_columns(
        pl.when((last >= place) | pl.col("audit")).then(pl.col(f"p_{tier}", f"success_{tier}"))
        for place, tier in enumerate(TIERS)
    )


@pytest.fixture
def calibrated(cp):
    save("cal.parquet", tier_table(1500))
    cp(f"calibrate cal.parquet --method cascade {COSTS} -o t.json")


IDS = {
    "numbers": lambda n: pl.Series(np.arange(n) * 7 - 50),
    "text": lambda n: pl.Series([f"täsk-{i}" if i % 3 else f"0{i}" for i in range(n)]),
    "some blank": lambda n: pl.Series([None if i % 2 else f"t{i}" for i in range(n)]),
    "none": lambda n: None,
}


@pytest.mark.parametrize("ids", IDS)
def test_tables_the_stream_and_python_audit_the_same_tasks(cp, calibrated, stream, ids):
    table = tier_table(600, 1).with_columns(id=IDS[ids](600), p_small=0.9, p_medium=0.9)
    table = table.drop("id") if ids == "none" else table
    audits = routed(cp, table, "--audit 0.25")["audit"].to_list()
    assert 115 < sum(audits) < 185  # though every P(success) is tied
    assert [reply["audit"] for reply in stream(table.to_dicts(), "--audit 0.25")] == audits
    router = ConformalEscalationCalibrator.load("t.json")
    assert router.predict(table, audit=0.25)["audit"].to_list() == audits
    assert [router.should_audit(0.25, task) for task in table.to_dicts()] == audits
    assert routed(cp, table, "--audit 0.25 --seed 1")["audit"].to_list() != audits
    if ids in ("numbers", "text"):  # and on nothing but the id
        other = tier_table(600, 2).with_columns(id=table["id"]).reverse()
        assert routed(cp, other, "--audit 0.25")["audit"].reverse().to_list() == audits


def test_a_unit_is_audited_whole(cp, stream):
    table = tier_table(900).with_columns(chat=pl.int_range(900) // 3)
    save("cal.parquet", table)
    cp("calibrate cal.parquet --unit chat -o t.json")
    audits = routed(cp, table, "--audit 0.5")["audit"]
    assert set(audits.to_numpy().reshape(-1, 3).sum(axis=1)) == {0, 3}
    assert [reply["audit"] for reply in stream(table.to_dicts(), "--audit 0.5")] == audits.to_list()
    assert "'chat'" in stream([{"p_small": 1, "p_medium": 1}], "--audit 0.5")[0]["error"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.in_ci(3)
def test_the_audits_renew_the_thresholds_under_every_method(cp, calibrated, method):
    table = tier_table(2000, 1)
    save("log.csv", log := log_of(cp, table))
    save("audited.csv", table.filter(log["audit"]))
    renewed = cp(f"calibrate log.csv --where audit {method} {COSTS}")
    assert "void" not in renewed.json
    assert renewed.limits == cp(f"calibrate audited.csv {method} {COSTS}").limits
    assert "--where audit" in cp(f"calibrate log.csv {method} {COSTS}", None).err


@pytest.mark.parametrize(
    "chosen",
    [pl.col("p_small") < 0.4, (pl.col("success_small") == 0) & (pl.col("p_small") > 0.5)],
    ids=["hard tasks", "complaints"],
)
def test_audits_that_were_chosen_void_the_guarantee(cp, refused, calibrated, chosen):
    table = tier_table(4000, 1).with_columns(audit=chosen | (pl.col("id") % 10 == 0))
    log = table.with_columns(pl.when("audit").then(pl.col("p_large", "success_large")))
    save("log.csv", log)
    assert "not a random share" in cp("calibrate log.csv --where audit").json["void"]
    cp(f"calibrate cal.parquet --loss gap {COSTS} -o t.json")
    refused("evaluate log.csv -t t.json --gate significant", "not a random share")


def test_a_change_of_rate_outside_the_condition_voids_nothing(cp, calibrated):
    easy = log_of(cp, tier_table(3000, 1, skills=(3, 4, 5)), "--audit 0.9").with_columns(week=1)
    save(
        "log.csv",
        pl.concat([easy, log_of(cp, tier_table(3000, 2), "--audit 0.1").with_columns(week=2)]),
    )
    assert "void" not in cp("calibrate log.csv --where 'audit AND week = 2'").json
    assert "void" in cp("calibrate log.csv --where audit").json


def test_a_report_takes_all_rows_where_it_can_and_counts_the_audits_cost(cp, calibrated):
    table = tier_table(3000, 1)
    save("log.parquet", log := log_of(cp, table))
    save("audited.parquet", table.filter(log["audit"]))
    full, part, found = (
        cp(f"evaluate {name}.parquet -t t.json -o -").json for name in ("tasks", "audited", "log")
    )
    assert (found["violation_rate"], found["n"]) == (full["violation_rate"], 3000)
    assert found["cascade"]["success_rate"] == full["cascade"]["success_rate"]
    assert found["cascade"]["success_gap"] == part["cascade"]["success_gap"]
    assert (found["models"], found["audits"]["n"]) == (part["models"], part["n"])
    cost = log.select(
        pl.when("audit").then(24).otherwise(pl.col("tier").replace_strict(TIERS, [1, 3, 20]))
    )
    assert found["saving"] == pytest.approx(1 - cost.mean().item() / 20)
    cp(f"evaluate log.parquet -t t.json --max-cost {full['cascade']['mean_cost'] + 1}", code=1)
    cp("evaluate log.parquet -t t.json --by audit -o r.html")


def test_the_gap_is_gated_and_watched_on_the_audits(cp, refused):
    save("cal.parquet", tier_table(3000))
    cp(f"calibrate cal.parquet --loss gap --alpha 0.02 {COSTS} -o t.json")
    watch = "monitor log.parquet -t t.json --calibration cal.parquet --state s.json --reset"
    cheap = pl.col("success_small", "success_medium")
    for damage, code in ((1, 0), (pl.col("id") % 2, 1)):
        table = tier_table(3000, 1).with_columns(cheap * damage)
        save("log.parquet", log := log_of(cp, table))
        save("audited.parquet", table.filter(log["audit"]))
        gated = cp("evaluate log.parquet -t t.json --gate significant -o -", code).json
        assert (
            gated["violation_rate"]
            == cp("evaluate audited.parquet -t t.json -o -").json["violation_rate"]
        )
        cp(watch, code)
        assert load("s.json")["violation_rate"] == pytest.approx(gated["violation_rate"])
    save("log.parquet", log.drop("audit"))
    refused(watch, "--audit")


@pytest.mark.parametrize("runs", [15, pytest.param(300, marks=pytest.mark.outside)])
@pytest.mark.parametrize("rows", ["tied, with ids", "tied, without ids", "units"])
def test_the_promise_holds_on_audited_rows(cp, rows, runs):
    """Under `joint`, whose rate is known: a tier with P(success) p fails a share 1 − p of those."""
    levels, shares = np.linspace(0.5, 0.99, 12), np.full(12, 1 / 12)

    def tasks(count, random):
        sizes = random.choice([1, 6], count) if rows == "units" else np.ones(count, int)
        p, luck = (
            np.repeat(each, sizes)
            for each in (np.sort(random.choice(levels, count)), random.random(count))
        )
        table = pl.DataFrame({"p_a": p, "success_a": luck < p, "success_b": True})
        table = table.with_columns(chat=np.repeat(np.arange(count), sizes))
        return table if "without" in rows else table.with_row_index("id")

    unit, random, rates = "--unit chat" if rows == "units" else "", np.random.default_rng(0), []
    save("cal.parquet", tasks(300, random))
    cp(f"calibrate cal.parquet --method joint --alpha 0.1 {unit} -o t.json")
    for seed in range(runs):
        table = tasks(1500, random)
        routes = routed(cp, table, f"--audit 0.2 --seed {seed}")
        ran = routes["audit"] | (routes["tier"] == "b")
        save(
            "log.parquet", table.with_columns(pl.when(ran).then("success_b"), audit=routes["audit"])
        )
        found = cp(
            f"calibrate log.parquet --where audit --method joint --alpha 0.1 {unit} --seed {seed}"
        )
        assert "void" not in found.json
        rates.append(shares @ ((1 - levels) * (levels >= found.limits[0])))
    noise, one_tie = 3 * np.std(rates) / np.sqrt(runs), 0.35 / 12
    assert 0.1 - one_tie - noise <= np.mean(rates) <= 0.1 + noise


@pytest.mark.outside
def test_twenty_weeks_on_the_llama_cascade(data):
    alarms, weeks = renewal.run(data, seeds=12)
    assert set(alarms) <= {8, 9}
    renewed = weeks[:, 9:, 0].mean(axis=1)
    assert abs(renewed.mean() - 0.05) <= 3 * renewed.std(ddof=1) / np.sqrt(len(renewed))


def test_people_s_grades_calibrate_alone_and_show_the_judge_s_lean(cp):
    truth = tier_table(2000)
    lenient = pl.when(pl.col("id") % 4 == 0).then(1).otherwise("success_small")
    save("judged.csv", truth.with_columns(success_small=lenient))
    save("people.csv", truth[:200].select("id", "^success_.*$"))
    save("alone.csv", truth[:200])
    run = cp("calibrate judged.csv --labels-file people.csv --skip-unlabelled")
    assert run.limits == cp("calibrate alone.csv").limits
    wrong = len(truth[:200].filter(pl.col("id") % 4 == 0, success_small=0))
    assert f"on {wrong / 200:.1%} of 200 tasks. It is higher on {wrong} and lower on 0" in run.err
    assert "more lenient" in run.err


@pytest.mark.parametrize(
    "method", [*METHODS, "--rank-by gain", "--method cascade --pay visited --costs 9,10,20"]
)
def test_steps_end_at_route_s_answer_and_skip_idle_tiers(cp, stream, method):
    save("cal.parquet", tier_table(1000, ties=True))
    cp(f"calibrate cal.parquet {COSTS} {method} -o t.json")
    idle = {entry["tier"] for entry in load("t.json")["thresholds"] if entry["threshold"] is None}
    tasks, router = tier_table(150, 1, ties=True), ConformalEscalationCalibrator.load("t.json")
    expected, known = routed(cp, tasks)["tier"].to_list(), [{} for _ in range(150)]
    for _ in range(4):
        replies = stream(known, "--stepwise")
        for task, sent, reply in zip(tasks.to_dicts(), known, replies, strict=True):
            assert router.next_tier({c[2:]: p for c, p in sent.items()}) == reply.get("next")
            if tier := reply.get("next"):
                assert tier not in idle
                sent[f"p_{tier}"] = task[f"p_{tier}"]
    assert [reply["tier"] for reply in replies] == expected
    assert router.should_escalate("large", 0.0) == ("--abstain" in method)


def start_server(*flags):
    line = [*CPCLI, "route", "-", "--stream", "--reload", "-t", "t.json", *flags]
    return subprocess.Popen(line, stdin=-1, stdout=-1, stderr=-1, text=True)


def put_in_force(name):
    shutil.copy(name, "next.json")
    os.replace("next.json", "t.json")
    return version_of(Path(name).read_bytes())


def test_a_reload_is_whole_or_not_at_all(cp, refused, calibrated):
    cp(f"calibrate cal.parquet --method cascade {COSTS} --alpha 0.4 -o lax.json")
    save("damaged.json", Path("lax.json").read_text()[:300])
    save("void.json", json.dumps(load("lax.json") | {"void": "It saw these rows."}))
    save("other.parquet", tier_table(300).rename(lambda name: name.replace("small", "tiny")))
    cp("calibrate other.parquet -o other.json")
    with start_server() as server:

        def ask():
            print('{"p_small": 0.5, "p_medium": 0.5}', file=server.stdin, flush=True)
            reply = json.loads(server.stdout.readline())
            return reply["tier"], reply["thresholds"]

        first = ("large", version_of(Path("t.json").read_bytes()))
        assert ask() == first
        for name in ("damaged.json", "void.json", "other.json"):
            put_in_force(name)
            assert (ask(), ask()) == (first, first)
        os.remove("t.json")
        assert ask() == first
        version = put_in_force("lax.json")
        assert ask() == ("medium", version)
        assert server.communicate()[1].count("stays in force") == 4
    refused("route cal.parquet -t t.json --reload", "--stream")


@pytest.mark.outside
def test_every_line_is_answered_from_one_version_under_many_reloads(cp):
    save("cal.parquet", tier_table(1500))
    tasks, expected = tier_table(100_000, 1), {}
    for number in range(4):
        cp(f"calibrate cal.parquet --method joint --alpha {0.02 + number / 20} -o {number}.json")
        version = put_in_force(f"{number}.json")
        expected[version] = routed(cp, tasks).drop("p_success").to_dicts()
    with start_server() as server:

        def feed():
            for number, part in enumerate(tasks.iter_slices(1000)):
                put_in_force(f"{number % 4}.json")
                server.stdin.write(part.write_ndjson())
            server.stdin.close()

        threading.Thread(target=feed).start()
        replies = [json.loads(line) for line in server.stdout]
        assert server.stderr.read() == ""
    versions = [reply.pop("thresholds") for reply in replies]
    assert len(replies) == 100_000 and np.sum(np.array(versions[1:]) != versions[:-1]) >= 95
    for place, (reply, version) in enumerate(zip(replies, versions, strict=True)):
        assert expected[version][place].items() <= reply.items()


@pytest.mark.parametrize("layout", [lambda table: table, long_form])
def test_compare_says_whether_a_tier_is_worth_having(cp, refused, layout):
    table = tier_table(2000, skills=(0.5, 2.5, 3))
    save("t.parquet", layout(table))
    line = "compare t.parquet --method cascade --alpha 0.1 --repeats 6 --without Medium -o -"
    useful, dear = (cp(f"{line} --costs {costs}").json for costs in ("1,2,20", "1,19.9,20"))
    [saving], [none] = useful["savings"], dear["savings"]
    with_it, without = (each["price"] for each in useful["candidates"])
    assert saving["saving"] == pytest.approx(without - with_it)
    assert 0 < saving["interval"][0] < saving["saving"] and none["interval"][0] <= 0
    assert useful["headline"].startswith("'medium' is worth having")
    refused(f"{line} --costs 1,2,20 --without huge", "--without takes one of")


def test_audits_count_at_their_measured_cost(cp, calibrated):
    """The last tier costs twice its price, and the log has the cost of each tier that ran."""
    cp(f"calibrate cal.parquet --method cascade {COSTS} --pay visited --alpha 0.3 -o t.json")
    log = log_of(cp, tier_table(3000, 1)).with_columns(
        pl.when(pl.col(f"p_{tier}").is_not_null()).then(cost).alias(f"cost_{tier}")
        for tier, cost in zip(TIERS, (0.0, 0.0, 40.0), strict=True)
    )
    save("log.parquet", log)
    spent = log["cost_large"].sum() / len(log)
    assert cp("evaluate log.parquet -t t.json -o -").json["measured_cost"] == pytest.approx(spent)
    cp(f"evaluate log.parquet -t t.json --max-cost {spent * 0.99}", 1)


def test_a_reload_does_not_change_the_column_that_audits_are_drawn_by(cp):
    table = tier_table(300).with_columns(id=pl.int_range(pl.len()))
    save("old.parquet", table.rename({"id": "task_id"}))
    save("new.parquet", table)
    cp("calibrate old.parquet -o t.json")
    cp("calibrate new.parquet -o new.json")
    with start_server("--audit", "0.5") as server:

        def is_audited():
            print('{"task_id": 7, "p_small": 0.5, "p_medium": 0.5}', file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["audit"]

        first = is_audited()
        put_in_force("new.json")
        assert {is_audited() for _ in range(20)} == {first}
        assert "audits by 'id', not 'task_id'" in server.communicate()[1]
