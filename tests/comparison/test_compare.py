"""`compare` as it is used. The contract suite runs it on every kind."""

import math
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from cpcli.comparison import labels
from cpcli.comparison.resampling import Contender, Outcome, Tried
from cpcli.jobs.calibrate import calibrate
from cpcli.kinds import registry
from cpcli.settings import Settings
from cpcli.stats.resampling import Splits
from cpcli.tables.context import Context
from tests.comparison.models import two_classifiers, two_regressors
from tests.support import as_log, class_table, label_table, load, save, tier_table

QUICK = "--alpha 0.1 --repeats 2"


def save_both(tables):
    for name, table in zip(("old.parquet", "new.parquet"), tables, strict=True):
        save(name, table)


def test_the_gate_fails_only_where_the_second_is_dearer_and_every_view_says_so(cp):
    save_both(two_classifiers(1000, 0, skills=(2.2, 1.6)))
    line, views = "--alpha 0.1 --repeats 8 --gate", "-o r.json -o r.html -o r.md -o r.xml"
    run = cp(f"compare old.parquet new.parquet {line} {views}", 1)
    found = load("r.json")
    old, new = found["candidates"]
    assert (found["cheapest"], found["gate"]["passed"]) == ("old.parquet", False)
    assert found["gate"]["checks"][0]["value"] == pytest.approx(new["price"] - old["price"])
    assert 0 < new["difference_interval"][0] < new["difference"]
    for text in (run.text, *(Path(f"r.{view}").read_text() for view in ("html", "md", "xml"))):
        for said in ("new.parquet is significantly dearer", "luckiest", "cp calibrate OTHER_ROWS"):
            assert said in text
    assert len(ElementTree.parse("r.xml").findall(".//failure")) == 1
    assert "Gate passed" in cp(f"compare new.parquet old.parquet {line}").text


def test_candidates_are_every_combination_and_cp_router_s_level_is_marked(cp):
    table = class_table(2000, sharpness=1.3)
    save("all.parquet", table)
    line = "--scores lac,aps --alphas 0.01,0.05,0.3 --sizes 100,1500,1900 --repeats 3 -o -"
    run = cp(f"compare all.parquet {line}")
    assert "--sizes 1900 left out" in run.err
    found = {(each["name"], each["alpha"], each["n"]): each for each in run.json["candidates"]}
    levels = (0.01, 0.05, 0.3)
    assert [*found] == [(s, a, n) for s in ("lac", "aps") for a in levels for n in (100, 1500)]
    assert (run.json["alpha"], run.json["cheapest"]) == (0.05, "lac")

    probs = table.select("^p_.*$").to_numpy()
    own = probs[range(len(table)), table["label"].str.slice(1).cast(int)]
    merits = {}
    for alpha in levels:
        sizes = (probs >= np.quantile(own, alpha)).sum(axis=1)
        full, binary = (
            -sum(k / len(own) * math.log(k / len(own)) for k in Counter(values).values())
            for values in (sizes, sizes == 1)
        )
        merits[alpha] = 3 * full + binary
        assert found["lac", alpha, 1500]["entropy"] == pytest.approx(merits[alpha], rel=0.06)
    marked = [alpha for alpha in levels if found["lac", alpha, 1500].get("router_choice")]
    assert marked == [max(merits, key=merits.get)]


def test_rows_that_tuned_a_score_neither_calibrate_nor_test(cp):
    save("all.parquet", class_table(1000))
    context, [split] = Context(Settings(score="saps")), Splits(1000, 1, 0).of_size(10)
    found = calibrate(registry.named("sets"), context.open(["all.parquet"]), context)
    spent = found.scored.rows["set_aside"].to_numpy()
    # Numbered so that the split draws two such rows among its ten, and eight are too few.
    drawn = np.zeros(1000, bool)
    drawn[[*np.flatnonzero(spent)[:2], *np.flatnonzero(~spent)[:8]]] = True
    items = np.empty(1000, int)
    items[drawn], items[~drawn] = split.drawn(), np.setdiff1d(range(1000), split.drawn())
    [outcome] = Contender(found.fitted, found.rows, found.scored, items).outcomes(
        [split], lambda rows: None
    )
    assert (spent.sum(), outcome.is_idle) == (200, True)
    assert outcome.set_sizes.tolist() == [0, 0, 0, 0, 1000 - 200 - 8]


def test_a_unit_s_rows_stay_on_one_side(cp):
    table = class_table(100).with_columns(person="id")
    save("once.parquet", table)
    save("often.parquet", pl.concat([table] * 5).with_columns(id=pl.int_range(500)))
    line = "--score lac --alpha 0.2 --repeats 4 -o -"
    once, often = (cp(f"compare {n}.parquet {line} --unit person").json for n in ("once", "often"))
    assert (often["n"], often["units"], often["candidates"][0]["n"]) == (500, 100, 50)
    for name in ("violation_spread", "price_spread"):
        assert often["candidates"][0][name] == pytest.approx(once["candidates"][0][name])


@pytest.mark.parametrize(("power", "pace"), [(1, 0), (1, 10), (1, 100), (0.5, 2), (2, 1e5)])
def test_labels_are_worth_buying_until_twice_as_many_save_a_hundredth(power, pace):
    def price(n):
        return 2 + pace / n**power

    curve = [
        Tried([Outcome([0.1], price(n), price(n), None, False, False)] * 2, n, 1000)
        for n in labels.curve_sizes(1000)
    ]
    enough = next(n for n in range(1000, 10_000) if price(2 * n) > 0.99 * price(n))
    more, saving = labels.worth_buying(curve, is_confident=power < 1)
    assert more == pytest.approx(enough - 1000, rel=0.05)
    assert saving == pytest.approx(1 - price(enough) / price(1000), rel=0.05)


def test_a_rare_class_without_a_threshold_is_no_sign_that_labels_are_useless(cp):
    save("all.parquet", class_table(600, shares=[0.33, 0.33, 0.33, 0.01]))
    found = cp(f"compare all.parquet --score lac --by label {QUICK} -o -").json
    assert found["labels"]["worth_buying"] is None
    assert "without a threshold" in found["findings"][0]["problem"]


def test_an_infinite_price_is_null_and_never_passes_the_gate(cp, refused):
    old, new = two_regressors(200, 0)
    save_both([old, new.with_columns(std=0.0)])
    run = cp(f"compare old.parquet new.parquet {QUICK} --gate -o r.json", 1)
    assert [each["price"] is None for each in load("r.json")["candidates"]] == [False, True]
    assert "new.parquet has an infinite mean width" in run.text
    refused(f"compare new.parquet new.parquet {QUICK} --gate", "nothing to compare")


def test_the_printed_command_has_every_flag_and_promises_are_told_apart(cp):
    table = tier_table(400).rename(lambda name: name.replace("small", "it's, small"))
    save("my tasks.csv", table)
    flags = '--tiers "\\"it\'s, small\\",large" --costs 0.5,10 --pay visited --seed 3'
    run = cp(f"compare 'my tasks.csv' {flags} --methods cascade,failed-only {QUICK}")
    assert "promises less" in run.text
    cp(run.out.splitlines()[-1].removeprefix("cp ").replace("OTHER_ROWS", "'my tasks.csv'"))
    expected = cp(f"calibrate 'my tasks.csv' {flags} --method cascade --alpha 0.1")
    assert load("thresholds.json") == expected.json


def test_ids_pair_however_they_were_saved_and_rows_without_any_pair_in_order(cp):
    old, new = two_classifiers(100, 0)
    save_both([old, new.reverse().with_columns(pl.col("id").cast(float))])
    found = cp(f"compare old.parquet new.parquet {QUICK} -o -").json["candidates"]
    assert cp(f"compare new.parquet old.parquet {QUICK} -o -").json["candidates"] == found[::-1]
    save_both([old.drop("id"), new.drop("id")])
    assert "paired in order" in cp(f"compare old.parquet new.parquet {QUICK}").err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda new: new[1:], "old.parquet has 1 id that new.parquet lacks, such as '0'"),
        (lambda new: pl.concat([new, new[:1]]), "the id '0' more than once"),
        (lambda new: new.drop("id"), "new.parquet has no ids"),
        (lambda new: new.with_columns(pl.col("id").reverse()), "disagree on the label"),
        (lambda new: new.with_columns(pl.col("person") // 2), "disagree on the unit"),
        (lambda new: two_regressors(100, 0)[0], "new.parquet is one for intervals"),
    ],
)
def test_tables_of_other_cases_are_refused(refused, change, words):
    old, new = two_classifiers(100, 0)
    save_both([old, change(new)])
    refused("compare old.parquet new.parquet --unit person", words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("classes.csv --gate", "--gate cannot be used with one table"),
        ("classes.csv classes.csv classes.csv", "a glob in quotes"),
        ("classes.csv --score lac --scores aps", "--score cannot be used with --scores"),
        ("classes.csv --scores lca", "--scores takes any of"),
        ("classes.csv --repeats 1", "needs a spread"),
        ("classes.csv -o classes.csv", "classes.csv"),
        ("classes.csv classes.csv --gate --alpha 0.01 --repeats 2", "nothing to compare"),
        ("classes.csv --methods selective,joint", "Not all of --methods"),
        ("few.csv", "10 rows or more"),
        ("labels.csv --loss false", "a smaller set is no better"),
        ("tiers.csv", "Give --costs"),
        ("tiers.csv --costs 1,3,9 --budget 4", "would cost the same"),
        ("tiers.csv --costs 1,3,9 --abstain", "a person's cost"),
        ("log.csv --costs 1,3,9 --repeats 2", "without blanks"),
    ],
)
def test_what_cannot_be_compared_is_refused(refused, line, words):
    tables = {
        "classes.csv": lambda: class_table(100),
        "few.csv": lambda: class_table(9),
        "labels.csv": lambda: label_table(100),
        "tiers.csv": lambda: tier_table(100),
        "log.csv": lambda: as_log(tier_table(300), (0.5, 0.5, 0)),
    }
    save(name := line.split()[0], tables[name]())
    refused(f"compare {line}", words)


def test_a_sensitivity_needs_no_score(cp):
    save("t.csv", class_table(400, 2))
    found = cp("compare t.csv --sensitivity c1=0.9 --alpha 0.1 --repeats 3 -o -").json
    assert len(found["candidates"]) == 1
