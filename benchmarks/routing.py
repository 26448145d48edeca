"""The cascades of docs/results.md: python -m benchmarks.routing DATA_FOLDER [TABLE...]"""

import contextlib
import json
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.quality import cp, row, splits
from cpcli import ConformalEscalationCalibrator, ConformalSetPredictor
from cpcli.formats.model import SuccessModel
from cpcli.kinds.cascade.success_model.predicting import SuccessPredictor
from cpcli.tables.checking.features import feature_matrix
from cpcli.tables.readers.documents import read_document
from cpcli.tables.readers.opening import TextOptions, open_table

MCQA_TIERS = ("llama3_8b", "llama3_70b", "gpt_4_turbo")
MCQA_COSTS = np.array([0.18, 0.88, 10])
CHEAPEST_THREE = "deepseek_v3_2_reasoner,gpt_5_mini,gpt_5_nano"
ROUTELLM = "mixtral_8x7b,gpt_4_1106"
RULES = {
    "fixed 0.65": {},
    **{method: {"method": method} for method in ("failed-only", "joint", "selective")},
    "on average": {"method": "selective", "on_average": True},
    "cascade": {"method": "cascade"},
    "regret": {"method": "cascade", "loss": "regret"},
    "gap": {"loss": "gap"},
}


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def evaluated(line):
    cp("evaluate", *line.split(), "-o", "report.json")
    return json.loads(Path("report.json").read_text())


def llama(data, rows=5000, repeats=50, **settings):
    """A row for each split of the Llama cascade, measured on the tasks that calibration left."""
    table = pl.read_parquet(data / "mcqa_cascade_llama3.parquet")
    p = table.select(f"p_{tier}" for tier in MCQA_TIERS).to_numpy()
    won = table.select(f"success_{tier}" for tier in MCQA_TIERS).to_numpy() == 1
    runs = []
    for seed, cal, test in splits(len(table), rows, repeats):
        limits = np.full(3, 0.65)
        if settings:
            calibrator = ConformalEscalationCalibrator(
                costs=MCQA_COSTS, pay="visited", seed=seed, **settings
            )
            limits = np.array(list(calibrator.calibrate(p[cal], won[cal]).values()))
        tier = (p[test] >= [*limits[:2], 0]).argmax(axis=1)
        failed = ~won[test, tier]
        early = failed & (tier < 2)
        small, large = (failed[tier == t].mean() if (tier == t).any() else 0.0 for t in (0, 1))
        spent = np.cumsum(MCQA_COSTS * [*np.isfinite(limits[:2]), 1])[tier].mean()
        runs.append(
            {
                "early": early.mean(),
                "regret": (early & won[test, 2]).mean(),
                "gap": won[test, 2].mean() - 1 + failed.mean(),
                "selective 8b": small,
                "selective 70b": large,
                "selective": max(small, large),
                "success": 1 - failed.mean(),
                "to last": (tier == 2).mean(),
                "spent": spent,
                "cost": spent / MCQA_COSTS[-1],
            }
        )
    return pl.DataFrame(runs)


def means(runs, *columns):
    return runs.select(columns).mean().row(0)


def spread(values):
    return "{:.3f}–{:.3f}".format(*np.quantile(values, [0.05, 0.95]))


def methods(data):
    for name, settings in RULES.items():
        runs = llama(data, **settings)
        over = f"selective over α in {(runs['selective'] > 0.05).sum()}"
        row(name, *means(runs, "early", "regret", "gap", "selective", "success", "cost"), over)


def sensitivity(data):
    for alpha in (0.01, 0.1, 0.2):
        runs = llama(data, alpha=alpha, method="cascade")
        row(alpha, *means(runs, "early", "to last", "success", "cost"))


def sizes(data):
    for name, promised, settings in (
        ("cascade", "early", RULES["cascade"]),
        ("selective", "selective", RULES["selective"]),
        ("on average", "selective", RULES["on average"]),
        ("gap 0.01", "gap", {"loss": "gap", "alpha": 0.01}),
        ("budget 3", "spent", {"budget": 3}),
    ):
        for rows in (100, 500, 5000):
            runs = llama(data, rows, 500 if rows == 100 else 50, **settings)
            row(name, rows, *means(runs, promised, "success", "cost"), spread(runs[promised]))


def swebench(data, repeats=50):
    """150 tasks to fit, 250 to calibrate and 100 to test, with `--tiers auto` and a gap of 0.02."""
    table, runs = pl.read_parquet(data / "swebench_verified.parquet"), []
    alone = table.select("^success_.*$", "^cost_.*$").mean()
    best, dearest = (
        max(alone.select(f"^{kind}_.*$").columns, key=lambda name: alone[0, name])
        for kind in ("success", "cost")
    )
    with scratch():
        for seed, train, rest in splits(len(table), 150, repeats):
            table[train].write_parquet("train.parquet")
            table[rest[:250]].write_parquet("cal.parquet")
            (test := table[rest[250:]]).write_parquet("test.parquet")
            cp("fit", "train.parquet", "--features", "repo,judge_*", "-o", "m.json")
            rule = "--tiers auto --loss gap --alpha 0.02 --model m.json -o t.json"
            cp("calibrate", "cal.parquet", *rule.split(), "--seed", seed)
            report = evaluated("test.parquet -t t.json --model m.json")
            own = report["cascade"]
            runs.append(
                {
                    "last": report["tiers"][-1]["name"],
                    "gap": own["success_gap"],
                    "success": own["success_rate"],
                    "below best": test[best].mean() - own["success_rate"],
                    "cost": own["mean_cost"] / test[dearest].mean(),
                }
            )
    return pl.DataFrame(runs)


def auto(data):
    runs, table = swebench(data), pl.read_parquet(data / "swebench_verified.parquet")
    row(*means(runs, "gap", "success", "below best", "cost"), spread(runs["cost"]))
    for name, count in Counter(runs["last"]).most_common():
        behind = table["success_claude_opus_4_5"] - table[f"success_{name}"]
        alone = means(table, f"success_{name}", f"cost_{name}")
        row(name, count, *alone, f"{behind.mean():.3f} ± {1.96 * behind.std() / 500**0.5:.3f}")


def fit_quality(path, flags, tiers):
    """Five-fold cross-validation around all of `fit`: each tier's AUROC, Brier, base Brier."""
    table, names, runs = pl.read_parquet(path), tiers.split(","), []
    fold = np.random.default_rng(0).permutation(len(table)) % 5
    outcomes = table.select(f"success_{tier}" for tier in names).to_numpy()
    with scratch():
        for held in (fold == number for number in range(5)):
            table.filter(~held).write_parquet("train.parquet")
            table.filter(held).write_parquet("test.parquet")
            cp("fit", "train.parquet", *flags.split(), "--tiers", tiers, "-o", "m.json")
            model = read_document("m.json", SuccessModel)
            chunk = open_table(["test.parquet"], TextOptions()).first_chunk(table.columns)
            p = SuccessPredictor(model, names)(feature_matrix(chunk, model.features))
            y, base = outcomes[held], outcomes[~held].mean(axis=0)
            auroc = [roc_auc_score(*pair) for pair in zip(y.T, p.T, strict=True)]
            runs.append([auroc, np.square(p - y).mean(axis=0), np.square(base - y).mean(axis=0)])
    return np.mean(runs, axis=0).T


def fitted(data):
    for name, flags, tiers in (
        ("swebench_verified", "--features repo,judge_*", CHEAPEST_THREE),
        ("routellm_mmlu", "--features subject,n_*,mean_word_len", ROUTELLM),
        ("routellm_mmlu_text", "--text prompt", ROUTELLM),
        ("routellm_mmlu_text", "--text prompt --features subject", ROUTELLM),
    ):
        measured = fit_quality(data / f"{name}.parquet", flags, tiers)
        for tier, figures in zip(tiers.split(","), measured, strict=True):
            row(name, flags, tier, *figures)


def apgr(data, repeats=5):
    """Ranked by P(success) and by gain: half of the tasks to fit, a fifth to calibrate."""
    runs = []
    with scratch():
        for seed in range(repeats):
            into = "--into train.parquet=0.5 --into cal.parquet=0.2 --into test.parquet=0.3"
            cp("split", data / "routellm_mmlu_text.parquet", *into.split(), "--seed", seed)
            cp("fit", "train.parquet", "--text", "prompt", "--features", "subject", "-o", "m.json")
            for rank in ("p", "gain"):
                rule = f"--loss gap --alpha 0.02 --rank-by {rank} --model m.json -o t.json"
                cp("calibrate", "cal.parquet", *rule.split())
                report = evaluated("test.parquet -t t.json --model m.json")
                own = report["cascade"]
                runs.append([report["apgr"], own["success_gap"], own["last_tier_rate"]])
    return np.reshape(runs, (repeats, 2, 3)).mean(axis=0)


def gain(data):
    for rank, figures in zip(("p", "gain"), apgr(data), strict=True):
        row(rank, *figures)


def set_size(data):
    """α, the share with one answer, their accuracy, that of the rest, and those kept and wrong."""
    long = pl.read_parquet(data / "mmlu_llama13b_10prompts_long.parquet")
    average = pl.col("^p_.*$").cast(pl.Float64).mean()
    table = long.group_by("id", "label", maintain_order=True).agg(average)
    labels = table["label"].rank("dense").to_numpy() - 1
    right = table.select("^p_.*$").to_numpy().argmax(axis=1) == labels
    for alpha in (0.05, 0.1, 0.2, 0.3):
        runs = []
        for _, cal, test in splits(len(table), len(table) // 2, 50):
            sets = ConformalSetPredictor(alpha).calibrate(table[cal]).predict(table[test])
            kept, good = ~sets["refer"].to_numpy(), right[test]
            runs.append([kept.mean(), good[kept].mean(), good[~kept].mean(), (kept & ~good).mean()])
        row(alpha, *np.mean(runs, axis=0))


def expensive(data):
    """All eight tiers of SWE-bench: α, violation, to last, success, cost."""
    runs = []
    with scratch():
        for seed in range(10):
            into = "--into train.parquet=0.4 --into cal.parquet=0.4 --into test.parquet=0.2"
            cp("split", data / "swebench_verified.parquet", *into.split(), "--seed", seed)
            cp("fit", "train.parquet", "--features", "repo,judge_*", "-o", "m.json")
            cp(
                "calibrate",
                "cal.parquet",
                "--model",
                "m.json",
                "--method",
                "cascade",
                "-o",
                "t.json",
            )
            found = evaluated("test.parquet -t t.json --model m.json --calibration cal.parquet")
            last = found["alternatives"][1]["mean_cost"]
            fields = ("alpha", "violation_rate", "last_tier_rate", "success_rate")
            runs.append(
                [[*map(s.get, fields), s["mean_cost"] / last] for s in found["sensitivity"]]
            )
    for figures in np.mean(runs, axis=0):
        row(*figures)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in (methods, sensitivity, sizes, auto, expensive, fitted, gain, set_size):
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(f"\n{table.__name__}", flush=True)
            table(Path(sys.argv[1]).absolute())
