"""However the true labels are saved, the result is the same, or the message names the cause."""

import json

import numpy as np
import polars as pl
import pytest

from tests.support import class_table, label_table, save

TABLE = label_table(120)
PROBS = TABLE.drop("^y_.*$")
TRUTH = TABLE.select("^y_.*$").rows()
LISTS = [[name for name, y in zip("abcd", row, strict=True) if y] for row in TRUTH]


def labelled(write, name="label"):
    return PROBS.with_columns(pl.Series(name, [write(own) for own in LISTS]))


LAYOUTS = {
    "lists": ("t.parquet", labelled(list), ""),
    "lines": ("t.jsonl", labelled(list), ""),
    "bars": ("t.csv", labelled("|".join), ""),
    "commas": ("t.csv", labelled(", ".join), ""),
    "json": ("t.csv", labelled(json.dumps), ""),
    "pandas": ("t.csv", labelled(repr), ""),
    "none": ("t.csv", labelled(lambda own: "|".join(own) or "No Finding"), "--none 'No Finding'"),
    "named": ("t.csv", labelled(";".join, "seen"), "--label seen"),
    "indicators": ("t.parquet", PROBS.with_columns(label=pl.Series(list(map(list, TRUTH)))), ""),
    "booleans": ("t.csv", TABLE.with_columns(pl.col("^y_.*$") == 1), ""),
    "floats": ("t.csv", TABLE.with_columns(pl.col("^y_.*$") * 1.0), ""),
    "nested": (
        "t.jsonl",
        labelled(list).select("label", probs=pl.struct(**{n: f"p_{n}" for n in "abcd"})),
        "",
    ),
    "reversed": ("t.csv", TABLE.select(TABLE.columns[::-1]), ""),
    "logits": (
        "t.csv",
        TABLE.with_columns((pl.col("^p_.*$") / (1 - pl.col("^p_.*$"))).log()),
        "--values logits",
    ),
    "members": (
        "t.csv",
        pl.concat(
            TABLE.with_columns(pl.col("^p_.*$") + sign * 1e-4, member=sign) for sign in (-1, 1)
        ),
        "--member member",
    ),
}


@pytest.fixture
def expected(cp):
    save("clean.parquet", TABLE)
    return pytest.approx(cp("calibrate clean.parquet --by label --alpha 0.3").limits)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_agree(cp, expected, layout):
    name, table, flags = LAYOUTS[layout]
    save(name, table)
    assert cp(f"calibrate {name} --by label --alpha 0.3 {flags}").limits == expected


def test_a_master_file_of_labels(cp, expected):
    names = {"id": "Image Index"} | {f"p_{name}": f"prob_{name.upper()}" for name in "abcd"}
    master = labelled(lambda own: "|".join(own).upper() or "No Finding", "Finding Labels")
    master = pl.concat([master, master.with_columns(pl.col("id") + 1000)]).reverse()
    save("model.csv", PROBS.rename(names))
    save("master.csv", master.rename(names).drop("^prob_.*$"))
    line = "--id 'Image Index' --labels-file master.csv --extra-labels --none 'No Finding'"
    assert cp(f"calibrate model.csv {line} --by label --alpha 0.3").limits == expected


@pytest.mark.parametrize("value", [-1, None, 2])
def test_an_uncertain_label_is_never_read_as_0(refused, value):
    save("t.csv", TABLE.with_columns(y_b=pl.when(pl.col("id") == 7).then(value).otherwise("y_b")))
    refused("calibrate t.csv", "y_b", "never read as 0")


def test_an_unknown_label_is_refused(refused):
    save("t.csv", labelled(lambda own: "|".join(own) or "No Finding"))
    refused("calibrate t.csv", "'No Finding'", "--none")


def test_labels_and_probabilities_must_match(refused):
    save("fewer.csv", TABLE.drop("y_d"))
    refused("calibrate fewer.csv", "'y_d'")
    save("more.csv", TABLE.drop("p_d"))
    refused("calibrate more.csv", "'y_d'", "--probs")


def test_one_label_a_row_beside_sums_that_are_not_1_is_pointed_here(cp, refused):
    save("t.csv", labelled(lambda own: (own or ["a"])[0]))
    refused("calibrate t.csv", "--kind multilabel")
    assert cp("calibrate t.csv --kind multilabel").json["kind"] == "multilabel"


def test_classes_with_bars_in_their_names_stay_classes(cp):
    table = class_table(100, 2).rename({"p_c0": "p_c1|c2"})
    save("t.csv", table.with_columns(pl.col("label").replace("c0", "c1|c2")))
    assert cp("calibrate t.csv").json["kind"] == "sets"
    save("t.csv", {"label": ["a", "b", "a|b"], "a": [0.5] * 3, "b": [0.3] * 3, "a|b": [0.2] * 3})
    assert cp("calibrate t.csv").json["kind"] == "sets"


@pytest.mark.parametrize("prefix", ["p", "logit"])
def test_classes_beside_their_one_hot_columns_stay_classes(cp, prefix):
    table = {"y_true": [0, 1], f"{prefix}_0": [0.7, 0.4], f"{prefix}_1": [0.3, 0.6]}
    save("t.csv", table | {"y_0": [1, 0], "y_1": [0, 1]})
    assert cp("calibrate t.csv").json["kind"] == "sets"


def test_arrays(cp, expected):
    np.save("p.npy", PROBS.drop("id").to_numpy())
    np.save("y.npy", np.array(TRUTH))
    assert cp("calibrate p.npy --labels-file y.npy --by label --alpha 0.3").limits == expected
