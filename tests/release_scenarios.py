"""Command lines on real files, which any release from 0.2.0 on can run.

    python release_scenarios.py TABLES OUTPUT [OUTPUT_OF_A_RELEASE]

runs them all with the `cpcli` on the PYTHONPATH, so nothing but `main` is imported from it.
"""

import shlex
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from cpcli.cli.main import main

EXAMPLES = Path(__file__).parent.parent / "examples"
LLAMAS = ["llama3_8b", "llama3_70b", "gpt_4_turbo"]
UPGRADE = "upgrade"
"""In place of a line: the release runs the lines before it, and later code takes its files."""


def shuffled(table, rows=None):
    return table[np.random.RandomState(0).permutation(len(table))[:rows]]


def halves(table, unit="id", rows=None):
    """Rows to calibrate on and rows to test on, with each unit in one of them."""
    units = shuffled(table.select(unit).unique(maintain_order=True), rows)
    parts = {"cal": units[: len(units) // 2], "test": units[len(units) // 2 :]}
    return {name: own.join(table, unit, maintain_order="left_right") for name, own in parts.items()}


def with_training(table):
    table, third = shuffled(table), len(table) // 3
    return {"train": table[:third], **halves(table[third:])}


def each(parts, change):
    return {name: change(table) for name, table in parts.items()}


def weighted(parts, heavy):
    """With weights in `w`, and a target that has more of the heavy rows."""
    parts = each(parts, lambda table: table.with_columns(w=0.6 + 1.7 * heavy.cast(pl.Float64)))
    target = parts["test"].filter(heavy | (pl.int_range(pl.len()) % 3 == 0))
    return parts | {"target": target.drop("label", strict=False)}


def graded(table, scale=1):
    """Three quarters for success, and a quarter that varies from task to task."""
    extra = [pl.int_range(pl.len()) * (tier + 2) % 5 / 16 for tier in range(3)]
    return table.with_columns(
        (pl.col(f"success_{name}") * 0.75 + own) * scale
        for name, own in zip(LLAMAS, extra, strict=True)
    )


def priced(table):
    length = 0.5 + pl.int_range(pl.len()) % 11 / 10
    prices = zip(LLAMAS, (0.18, 0.88, 10), strict=True)
    return table.with_columns((length * price).alias(f"cost_{name}") for name, price in prices)


def long_form(table):
    return pl.concat(
        table.select(
            "id", "dataset", tier=pl.lit(name), psuccess=f"p_{name}", outcome=f"success_{name}"
        )
        for name in LLAMAS
    )


def separate(table):
    """Each tier has tasks of its own."""
    row = pl.int_range(pl.len())
    return long_form(table).filter(row % len(table) % 3 == row // len(table))


def as_log(table):
    """What a router with a cut-off of 0.99 would have seen."""
    waiting, blanked = pl.lit(True), []
    for name in LLAMAS:
        blanked += [pl.when(waiting).then(f"{kind}_{name}") for kind in ("p", "success")]
        waiting &= pl.col(f"p_{name}") < 0.99
    return table.with_columns(blanked)


def tables(data):
    def real(name):
        return pl.read_parquet(data / f"{name}.parquet")

    def example(name):
        return pl.read_csv(EXAMPLES / f"{name}.csv", infer_schema_length=None)

    tasks = real("mcqa_cascade_llama3").with_columns(chat=pl.int_range(pl.len()) // 3)
    llama = halves(tasks, "chat", 2000)
    llama = weighted(llama, pl.col("dataset") == tasks["dataset"][0])
    llama = each(llama, lambda table: table.with_columns(size=pl.col("chat") // 100))
    xrays = halves(real("nih_cxr14_pneumonia"), "patient_id")
    findings = halves(real("nih_cxr14_findings"), "patient_id", 2000)
    hearts = shuffled(real("nih_cardiomegaly_adult_vs_child"))
    flu = real("flusight_hospital_admissions")
    early = pl.col("reference_date") < pl.date(2024, 6, 1)
    return {
        "cifar10": halves(real("cifar10_shuffled_resnet20"), rows=4000),
        "cifar100": halves(real("cifar100_shuffled_resnet20")),
        "logits": halves(real("cifar10_shuffled_resnet20_logits"), rows=4000),
        "news": halves(real("20news_cleanlab_cv")),
        "prompts": halves(real("mmlu_llama13b_10prompts_long")),
        "saturated": halves(real("pneumoniamnist_resnet50")),
        "census": weighted(
            halves(real("census_ma_employment_2015_2018"), rows=6000), pl.col("age") > 50
        ),
        "xrays": xrays,
        "hearts": {
            "cal": hearts.filter(cohort="adult_calib"),
            "test": hearts.filter(cohort="peds"),
        },
        "models": {
            "cal": real("cifar10_aligned_cleanlab_cv")[:3000],
            "test": real("cifar10_aligned_resnet50")[:3000],
        },
        "findings": weighted(findings, pl.col("view") == "AP"),
        "listed": halves(example("findings")),
        "crabnet": weighted(halves(real("crabnet_formation_energy")), pl.col("n_elements") > 3),
        "flu": {"cal": flu.filter(early), "test": flu.filter(~early)},
        "deliveries": halves(example("deliveries")),
        "llama": llama,
        "whole": halves(tasks),
        "few": halves(tasks, rows=160),
        "float32": each(llama, lambda table: table.cast({pl.Float64: pl.Float32})),
        "grades": each(llama, graded),
        "marks": each(llama, lambda table: graded(table, 10)),
        "priced": each(llama, priced),
        "long": each(llama, long_form),
        "separate": each(llama, separate),
        "log": llama | {"test": as_log(llama["test"])},
        "logs": each(llama, as_log),
        "digits": halves(example("cascade")),
        "swebench": with_training(real("swebench_verified")),
        "routellm": with_training(shuffled(real("routellm_mmlu"), 3000)),
        "texts": with_training(shuffled(real("routellm_mmlu_text"), 1500)),
    }


def write_tables(data, folder):
    """Beside each table's parts go its test rows in two batches, and a few as JSON lines."""
    for name, parts in tables(data).items():
        (folder / name).mkdir(parents=True)
        test = parts["test"]
        parts = parts | {"first": test[: len(test) // 2], "second": test[len(test) // 2 :]}
        for part, table in parts.items():
            table.write_parquet(folder / name / f"{part}.parquet")
        test[:50].write_ndjson(folder / name / "tasks.jsonl")


def sets(table, flags="", report="", rows="", both="", command="predict"):
    """Flags for `calibrate`, for the report, for the rows, and for all three."""
    return [
        table,
        f"calibrate cal.parquet {flags} {both} -o thresholds.json",
        f"{command} test.parquet -t thresholds.json {rows} {both} -o rows.parquet",
        f"evaluate test.parquet -t thresholds.json {report} {both} -o report.json",
    ]


def tiers(table, flags="", report="", rows="", both=""):
    return sets(table, flags, f"--gate significant {report}", rows, both, "route")


def learned(table, features, flags, report=""):
    fit = f"fit train.parquet {features} -o model.json"
    return [table, fit, *tiers(table, flags, report, both="--model model.json")[1:]]


def monitor(table, flags="", watch="", adapt=False):
    line = f"--calibration cal.parquet --state state.json {watch}"
    line += " --adapt adapted.json" * adapt
    return [
        table,
        f"calibrate cal.parquet {flags} -o thresholds.json",
        f"monitor first.parquet -t thresholds.json {line} -o report_1.json",
        f"monitor second.parquet -t thresholds.json {line} -o report_2.json",
    ]


def compare(table, flags, files="cal.parquet"):
    return [table, f"compare {files} {flags} --repeats 4 -o report.json"]


def upgraded(scenario, after):
    """The same, with only so many lines run by the release."""
    return [*scenario[: after + 1], UPGRADE, *scenario[after + 1 :]]


CAL = "--calibration cal.parquet"
LEVELS = f"{CAL} --alphas 0.05,0.2"
SIZES = f"{LEVELS} --sizes 100,300 --repeats 3"
COSTS = "--costs 0.18,0.88,10"
CASCADE = f"--method cascade {COSTS}"
VISITED = f"{CASCADE} --pay visited"
GAP = f"--loss gap --alpha 0.02 {COSTS}"
SELECTIVE = "--method selective --alpha 0.1"
COUNTS = "--features subject,n_*,mean_word_len"
JUDGED = "--features repo,judge_*"
TARGET = "--target target.parquet"
STREAM = "route - --stream -t thresholds.json"

# Each is the name of a table, and then command lines.
SCENARIOS = {
    "sets-lac": sets("cifar10", "", f"--gate strict {SIZES}", "--ranked"),
    "sets-aps": sets("cifar100", "--score aps", "--gate certified --max-set-size 3"),
    "sets-aps-fixed": sets("news", "--score aps --no-randomize"),
    "sets-raps": sets("cifar10", "--score raps --alpha 0.03", LEVELS),
    "sets-saps": sets("news", "--score saps --temperature 2"),
    "sets-margin": sets("cifar10", "--score margin", "--non-empty", "--non-empty"),
    "sets-topk": sets("cifar10", "--score topk --seed 7"),
    "sets-auto": sets("cifar10", "--score auto --alpha 0.02"),
    "sets-logits": sets("logits"),
    "sets-members": sets("prompts", "--member member", "--by subject"),
    "sets-saturated": sets("saturated", "--alpha 0.02"),
    "sets-by-group": sets("census", "--by race_code --by sex", "--gate significant --gate-each"),
    "sets-by-label": sets("news", "--by label", LEVELS),
    "sets-clustered": sets("cifar100", "--clustered"),
    "sets-unit": sets("xrays", "--unit patient_id", "--by view --gate significant"),
    "sets-confidence": sets("cifar10", "--confidence 0.9", "--gate certified"),
    "sets-sensitivity": sets("xrays", "--sensitivity pneumonia=0.9", "--by sex"),
    "sets-weights": sets("census", "--weights w", "--gate significant"),
    "sets-target": sets("census", f"{TARGET} --features age,sex"),
    "sets-label-shift": sets("census", f"{TARGET} --label-shift"),
    "sets-p-values": sets("cifar10", "--score aps", rows=f"--p-values {CAL}"),
    "sets-monitor": monitor("hearts", watch="--in-order"),
    "sets-monitor-adapt": monitor("hearts", "--by label", adapt=True),
    "sets-compare-scores": compare("cifar10", "--alphas 0.05,0.1"),
    "sets-compare-models": compare("models", "--alpha 0.05 --gate", "cal.parquet test.parquet"),
    "selective": sets("cifar10", "--method selective --alpha 0.03", f"--gate strict {SIZES}"),
    "selective-on-average": sets("news", f"{SELECTIVE} --on-average"),
    "selective-by-group": sets("census", "--method selective --alpha 0.15 --by sex", "--by year"),
    "selective-unit": sets("hearts", f"{SELECTIVE} --unit patient_id --confidence 0.8"),
    "selective-monitor": monitor("hearts", SELECTIVE),
    "labels-missed": sets("findings", "", f"--by view --gate significant {SIZES}"),
    "labels-any-missed": sets("findings", "--loss any-missed --by view"),
    "labels-false": sets("findings", "--loss false"),
    "labels-by-label": sets("findings", "--by label", "--gate significant --gate-each"),
    "labels-sensitivity": sets("findings", "--sensitivity effusion=0.95"),
    "labels-unit": sets("findings", "--unit patient_id"),
    "labels-confidence": sets("findings", "--confidence 0.9"),
    "labels-weights": sets("findings", "--weights w"),
    "labels-listed": sets("listed", "--none normal"),
    "labels-monitor": monitor("findings"),
    "labels-monitor-adapt": monitor("findings", adapt=True),
    "labels-compare": compare("findings", "--alphas 0.1,0.2"),
    "intervals-absolute": sets("crabnet", "--score absolute", f"--gate significant {SIZES}"),
    "intervals-normalized": sets("crabnet", "", "--by n_elements", f"--quantiles 0.1,0.5 {CAL}"),
    "intervals-relative": sets("deliveries", "--score relative --by depot", "--max-width 25"),
    "intervals-cqr": sets("flu", "--score cqr --min 0", "--by horizon --gate significant"),
    "intervals-auto": sets("crabnet", "--score auto --confidence 0.9"),
    "intervals-upper": sets("deliveries", "--side upper"),
    "intervals-lower": sets("crabnet", "--side lower"),
    "intervals-equal": sets("flu", "--side equal"),
    "intervals-bins": sets("crabnet", "--by prediction"),
    "intervals-unit": sets("flu", "--unit location"),
    "intervals-weights": sets("crabnet", "--weights w"),
    "intervals-monitor": monitor("crabnet"),
    "intervals-monitor-adapt": monitor("flu", watch="--time reference_date", adapt=True),
    "intervals-compare": compare("crabnet", "--alpha 0.1"),
    "tiers-failed-only": tiers("llama", COSTS, f"--by dataset {SIZES}"),
    "tiers-failed-only-confidence": tiers("llama", "--confidence 0.9", "--risk miss"),
    "tiers-failed-only-by": tiers("llama", "--by dataset --abstain", "--gate-each"),
    "tiers-joint": tiers("llama", "--method joint", f"--risk selective --baseline 0.9 {LEVELS}"),
    "tiers-joint-confidence": tiers("llama", "--method joint --confidence 0.9 --by dataset"),
    "tiers-joint-unit": tiers("llama", "--method joint --unit chat"),
    "tiers-joint-abstain": tiers("llama", "--method joint --abstain"),
    "tiers-selective": tiers("llama", f"{SELECTIVE} {COSTS}", SIZES),
    "tiers-selective-on-average": tiers("llama", f"{SELECTIVE} --on-average"),
    "tiers-selective-by": tiers("llama", f"{SELECTIVE} --by dataset --confidence 0.8"),
    "tiers-selective-unit": tiers("llama", f"{SELECTIVE} --unit chat --abstain"),
    "tiers-cascade": tiers("llama", CASCADE, f"--by dataset --max-cost 5 {SIZES}"),
    "tiers-cascade-whole": tiers("whole", VISITED, rows="--keep dataset"),
    "tiers-cascade-no-costs": tiers("digits", "--method cascade --seed 3"),
    "tiers-cascade-confidence": tiers("llama", f"{VISITED} --confidence 0.9"),
    "tiers-cascade-by": tiers("llama", f"{VISITED} --by dataset", "--gate-each"),
    "tiers-cascade-unit": tiers("llama", f"{CASCADE} --unit chat"),
    "tiers-cascade-abstain": tiers("llama", f"{VISITED} --abstain"),
    "tiers-cascade-named": tiers("llama", "--method cascade --tiers llama3_8b,gpt_4_turbo"),
    "tiers-regret": tiers("llama", f"{VISITED} --loss regret", LEVELS),
    "tiers-regret-by": tiers("llama", f"{CASCADE} --loss regret --by dataset --confidence 0.8"),
    "tiers-gap": tiers("llama", f"{GAP} --pay visited", LEVELS),
    "tiers-gap-confidence": tiers("llama", f"{GAP} --confidence 0.9"),
    "tiers-gap-by-unit": tiers("llama", f"{GAP} --by dataset --unit chat"),
    "tiers-budget": tiers("llama", f"--budget 3 {COSTS}", CAL),
    "tiers-budget-confidence": tiers("llama", f"--budget 3 {COSTS} --pay visited --confidence 0.9"),
    "tiers-budget-by": tiers("llama", f"--budget 4 {COSTS} --by dataset", "--budget 3"),
    "tiers-budget-cost-columns": tiers("priced", "--budget 3 --pay visited --unit chat"),
    "tiers-cost-columns": tiers("priced", "--method cascade --pay visited"),
    "tiers-auto": tiers("llama", f"{CASCADE} --tiers auto"),
    "tiers-gain": tiers("llama", f"{GAP} --rank-by gain"),
    "tiers-gain-budget": tiers("llama", f"--budget 3 {COSTS} --rank-by gain"),
    "tiers-weights": tiers("llama", "--weights w"),
    "tiers-weights-abstain": tiers("llama", "--weights w --abstain --alpha 0.1"),
    "tiers-few-cascade": tiers("few", f"{CASCADE} --by dataset"),
    "tiers-few-selective": tiers("few", "--method selective"),
    "tiers-few-gap": tiers("few", f"--loss gap --alpha 0.01 {COSTS}"),
    "tiers-grades": tiers("grades", "--alpha 0.1"),
    "tiers-grades-joint": tiers("grades", "--method joint --confidence 0.9"),
    "tiers-grades-selective": tiers("grades", "--method selective --alpha 0.25"),
    "tiers-grades-cascade": tiers("grades", f"{VISITED} --alpha 0.1"),
    "tiers-grades-regret": tiers("grades", f"{CASCADE} --loss regret --confidence 0.9"),
    "tiers-grades-gap": tiers("grades", GAP),
    "tiers-grades-budget": tiers("grades", f"--budget 3 {COSTS}"),
    "tiers-pass-mark": tiers("marks", f"{CASCADE} --pass-mark 8 --alpha 0.1"),
    "tiers-float32": tiers("float32"),
    "tiers-float32-selective": tiers("float32", SELECTIVE),
    "tiers-float32-cascade": tiers("float32", VISITED),
    "tiers-float32-gain": tiers("float32", f"{GAP} --rank-by gain"),
    "tiers-long": tiers("long", VISITED, "--by dataset"),
    "tiers-separate": [line for line in tiers("separate", "--method joint") if "rows" not in line],
    "tiers-log": [line for line in sets("log", VISITED) if "rows" not in line],
    "tiers-log-void": [line for line in tiers("logs") if "rows" not in line],
    "tiers-stream": [*tiers("llama", f"{VISITED} --by dataset")[:2], f"{STREAM} < tasks.jsonl"],
    "tiers-model-auto": learned("swebench", JUDGED, "--tiers auto --loss gap --alpha 0.05"),
    "tiers-model-eight": learned("swebench", JUDGED, "--method cascade --alpha 0.2", LEVELS),
    "tiers-model-text": [
        *learned("texts", "--text prompt --features subject", "--loss gap --rank-by gain"),
        f"{STREAM} --model model.json < tasks.jsonl",
    ],
    "tiers-monitor": monitor("llama", VISITED, "--in-order"),
    "tiers-monitor-selective": monitor("llama", f"{SELECTIVE} --by dataset"),
    "tiers-monitor-gap": monitor("llama", f"{GAP} --unit chat"),
    "tiers-monitor-budget": monitor("priced", "--budget 3"),
    "tiers-monitor-log": monitor("log", "--method joint"),
    "tiers-monitor-adapt": monitor("llama", watch="--in-order", adapt=True),
    "tiers-monitor-adapt-joint": monitor("grades", "--method joint --by dataset", adapt=True),
    "tiers-compare": compare("llama", f"{COSTS} --alphas 0.05,0.1"),
    "tiers-compare-sizes": compare("llama", f"{GAP} --sizes 300,1000"),
    "kept-sets": upgraded(sets("cifar10", "--score raps --by label", LEVELS), 1),
    "kept-target": upgraded(sets("census", f"{TARGET} --features age,sex"), 1),
    "kept-selective": upgraded(sets("news", SELECTIVE), 1),
    "kept-labels": upgraded(sets("findings", "--by label"), 1),
    "kept-intervals": upgraded(sets("crabnet", "--by prediction"), 1),
    "kept-tiers": upgraded(tiers("llama", f"{VISITED} --by dataset", LEVELS), 1),
    "kept-tiers-weights": upgraded(tiers("llama", "--weights w"), 1),
    "kept-tiers-model": upgraded(learned("routellm", COUNTS, "--method cascade"), 1),
    "kept-tiers-model-and-thresholds": [
        *upgraded(learned("texts", "--text prompt", "--budget 4 --costs 1,10"), 2),
        f"{STREAM} --model model.json < tasks.jsonl",
        f"monitor test.parquet -t thresholds.json --model model.json {CAL} --state state.json",
    ],
    "kept-sets-state": upgraded(monitor("hearts", watch="--in-order", adapt=True), 2),
    "kept-selective-state": upgraded(monitor("news", SELECTIVE), 2),
    "kept-labels-state": upgraded(monitor("findings", "--unit patient_id"), 2),
    "kept-intervals-state": upgraded(monitor("flu", watch="--time reference_date", adapt=True), 2),
    "kept-tiers-state": upgraded(monitor("llama", VISITED), 2),
    "kept-tiers-state-adapt": upgraded(monitor("llama", "--method joint", adapt=True), 2),
}


def run_line(line, number):
    """The exit code. What the line prints goes to files, and `< FILE` is its standard input."""
    words, _, source = line.partition(" < ")
    with (
        open(source or "/dev/null") as stdin,
        open(f"{number}.{'jsonl' if source else 'stdout'}", "w") as stdout,
        open(f"{number}.stderr", "w") as stderr,
        mock.patch("sys.stdin", stdin),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        return main(shlex.split(words))


def run(scenario, inputs, folder, released=None):
    """Runs in a new folder. `released` is the folder in which the release ran the same."""
    table, *lines = scenario
    if released and UPGRADE in lines:
        shutil.copytree(released / UPGRADE, folder, symlinks=True)
        start = lines.index(UPGRADE) + 1
    else:
        folder.mkdir(parents=True)
        start = 0
        for path in (inputs / table).iterdir():
            (folder / path.name).symlink_to(path)
    with chdir(folder):
        for number, line in list(enumerate(lines))[start:]:
            if line == UPGRADE:
                shutil.copytree(".", UPGRADE, symlinks=True)
            else:
                Path(f"{number}.code").write_text(str(run_line(line, number)))


def outputs(folder):
    """The names of the files that a scenario wrote."""
    return sorted(own.name for own in folder.iterdir() if own.is_file() and not own.is_symlink())


if __name__ == "__main__":
    inputs, output, *release = map(Path, sys.argv[1:])
    for name, scenario in SCENARIOS.items():
        run(scenario, inputs, output / name, *(folder / name for folder in release))
    print(sys.modules["cpcli"].__file__)
