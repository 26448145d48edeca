"""Column layouts that people save. Each must give the thresholds and sets of the plain one."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.support import class_table, load, long_form, save, sets_in, tier_table

NAMES = ["setosa", "versicolor", "virginica"]
TABLE = class_table(60, classes=3, sharpness=1)
PROBS = TABLE.select("^p_.*$").to_numpy()
POSITIONS = TABLE["label"].str.slice(1).cast(int).to_numpy()
LABELS = np.array(NAMES)[POSITIONS]
THRESHOLD = np.sort(1 - PROBS[np.arange(60), POSITIONS])[54]


def columns(pattern, names=NAMES, values=PROBS):
    return {pattern.format(name): column for name, column in zip(names, values.T, strict=True)}


def check(cp, table, flags="", names=NAMES, file="t.csv", probs=PROBS, threshold=THRESHOLD):
    save(file, table)
    run = cp(f"calibrate {file} {flags} -o t.json")
    assert load("t.json")["thresholds"][0]["threshold"] == approx(threshold, abs=1e-6)
    cp(f"predict {file} -t t.json -o sets.parquet")
    expected = [{names[i] for i in np.flatnonzero(1 - row <= threshold)} for row in probs]
    assert list(map(set, sets_in("sets.parquet"))) == expected
    return run


PREDICTED = np.array(NAMES)[PROBS.argmax(axis=1)]
DIGITS = ["0", "1", "2"]


@pytest.mark.parametrize(
    ("table", "names", "said"),
    [
        (columns("{}") | {"predictions": PREDICTED, "truth": LABELS}, NAMES, "'setosa'"),
        (columns("prob_{}") | {"label": LABELS}, NAMES, "'prob_setosa'"),
        (columns("proba_{}") | {"y_true": LABELS}, NAMES, "'y_true'"),
        (columns("prediction_{}", DIGITS) | {"target": POSITIONS}, DIGITS, "'prediction_0'"),
        (columns("model_p{}", DIGITS) | {"label": POSITIONS}, DIGITS, "'model_p0'"),
        (
            {".pred_class": PREDICTED} | columns(".pred_{}") | {"truth": LABELS},
            NAMES,
            "'.pred_setosa'",
        ),
        (
            {"predict": PROBS.argmax(1)} | columns("p{}", DIGITS) | {"label": POSITIONS},
            DIGITS,
            "'p0'",
        ),
        (
            columns("logit_{}", values=np.log(PROBS) + 3) | {"label": LABELS},
            NAMES,
            "reading logits",
        ),
        (columns("{}", DIGITS) | {"label": POSITIONS}, DIGITS, "'0', '1', '2'"),
        (columns("p_{}") | {"label": POSITIONS}, NAMES, "positions, with 0 for 'setosa'"),
        (columns("p_{}") | {"label": POSITIONS + 1}, NAMES, "positions, with 1 for 'setosa'"),
    ],
)
def test_layouts_with_one_reading_are_recognised_and_named(cp, table, names, said):
    assert said in check(cp, table, names=names).err


@pytest.mark.parametrize(
    ("values", "flag"),
    [
        (np.log(PROBS), "logits"),
        (PROBS * 40, "dirichlet"),
        (PROBS / PROBS.min() * 2 - 1, "evidence"),
    ],
)
def test_other_kinds_of_values(cp, refused, values, flag):
    check(cp, columns("p_{}", values=values) | {"label": LABELS}, f"--values {flag}")
    refused("calibrate t.csv", "not a probability", "--values logits")


def test_columns_named_by_flags(cp):
    table = columns("m1:{}:score") | columns("m2:{}:score", values=PROBS[::-1]) | {"gold": LABELS}
    check(cp, table, "--label gold --probs 'm1:*'")
    check(
        cp,
        columns("p_{}") | {"p_value": PROBS[:, 0], "label": LABELS},
        "--probs 'p_s*,p_ve*,p_vi*'",
    )
    check(
        cp, columns("p{}", DIGITS) | {"label": POSITIONS}, "--classes setosa,versicolor,virginica"
    )


@pytest.mark.parametrize(
    ("file", "lists"),
    [
        ("t.parquet", pl.Series(PROBS.tolist())),
        ("t.parquet", pl.Series(PROBS)),
        ("t.jsonl", pl.Series(PROBS.tolist())),
        ("t.csv", [str(row) for row in PROBS.tolist()]),
        (
            "t.csv",
            [
                np.array2string(row, precision=17, max_line_width=40, floatmode="unique")
                for row in PROBS
            ],
        ),
    ],
)
def test_a_list_in_one_column(cp, refused, file, lists):
    check(cp, {"label": POSITIONS, "probs": lists}, names=DIGITS, file=file)
    check(cp, {"label": LABELS, "probs": lists}, "--classes setosa,versicolor,virginica", file=file)
    refused(f"calibrate {file}", "--classes")


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "__index_level_0__"])
def test_a_pandas_index_is_passed_over(cp, index):
    rows = pl.DataFrame({"index": range(60)} | columns("{}") | {"label": LABELS}).write_csv()
    check(cp, rows.replace("index", index, 1))


@pytest.mark.parametrize(
    ("names", "labels", "file"),
    [
        (["3", "4", "5"], POSITIONS + 3.0, "t.csv"),
        (["3", "4", "5"], POSITIONS + 3.0, "t.parquet"),
        (["01", "1", "001"], np.array(["01", "1", "001"])[POSITIONS], "t.csv"),
        (["01", "02", "03"], POSITIONS + 1, "t.parquet"),
        (["NA", "null", "nan"], np.array(["NA", "null", "nan"])[POSITIONS], "t.csv"),
        (["*", "^a$", 'a.b, "c"'], np.array(["*", "^a$", 'a.b, "c"'])[POSITIONS], "t.csv"),
        (["*", "^a$", "a.b"], np.array(["*", "^a$", "a.b"])[POSITIONS], "t.parquet"),
        (NAMES, pl.Series(LABELS, dtype=pl.Categorical), "t.parquet"),
        (NAMES, pl.Series(LABELS, dtype=pl.Enum(NAMES[::-1])), "t.arrow"),
    ],
)
def test_labels_as_people_store_them(cp, names, labels, file):
    check(cp, columns("p_{}", names) | {"label": labels}, names=names, file=file)


def test_positions_in_an_order_that_is_not_alphabetical_are_asked_about(cp, refused):
    names = ["dog", "cat", "bird"]
    check(cp, columns("p_{}", names) | {"label": POSITIONS}, "--classes dog,cat,bird", names)
    refused("calibrate t.csv", "count the columns", "alphabetical", "--classes")


SCORE = np.round(PROBS[:, 0], 3)
IS_POSITIVE = POSITIONS == 0
TWO = {
    "probs": np.column_stack([1 - SCORE, SCORE]),
    "threshold": np.sort(1 - np.where(IS_POSITIVE, SCORE, 1 - SCORE))[54],
}


def test_one_score_for_two_classes(cp, refused):
    table = {"case_id": range(60), "y_true": IS_POSITIVE.astype(int), "y_score": SCORE}
    assert "of '1' from 'y_score'" in check(cp, table, names=["0", "1"], **TWO).err
    assert pl.read_parquet("sets.parquet").columns[0] == "case_id"
    words = np.where(IS_POSITIVE, "True", "False")
    check(cp, table | {"y_true": words}, names=["False", "True"], **TWO)
    check(cp, {"label": words, "p_0": 1 - SCORE, "p_1": SCORE}, names=["0", "1"], **TWO)
    named = np.where(IS_POSITIVE, "ill", "well")
    check(cp, {"label": named, "p_ill": SCORE}, names=["well", "ill"], **TWO)
    check(cp, table | {"y_true": named}, "--positive ill", ["well", "ill"], **TWO)
    refused("calibrate t.csv", "--positive ill or --positive well")


def test_a_score_beside_a_prediction_has_two_readings(cp, refused):
    table = {"label": IS_POSITIVE.astype(int), "pred": (SCORE > 0.5).astype(int)}
    check(cp, table | {"prob": SCORE}, "--positive 1", ["0", "1"], **TWO)
    refused("calibrate t.csv", "--positive 1", "--predicted pred")
    save("top.csv", table | {"prob": np.maximum(SCORE, 1 - SCORE)})
    assert cp("calibrate top.csv --predicted pred").limits == [approx(TWO["threshold"])]


def test_layouts_that_cannot_be_used_say_why(refused):
    save("top.csv", {"true_label": LABELS, "pred_label": PREDICTED, "confidence": PROBS.max(1)})
    refused("calibrate top.csv", "top class alone cannot give sets")
    save("two.csv", columns("prob_{}") | columns("score_{}") | {"label": LABELS})
    refused("calibrate two.csv", "--probs 'prob_*' or --probs 'score_*'")
    save("labels.csv", columns("p_{}") | {"truth": LABELS, "target": LABELS})
    refused("calibrate labels.csv", "--label truth or --label target")
    save("none.csv", columns("p_{}"))
    refused("calibrate none.csv", "no column of labels", "--labels-file")
    save("other.csv", "name,colour\nx,red\n")
    refused("calibrate other.csv", "no probability columns", "'colour'")


@pytest.mark.parametrize(
    "words", [("1.0", "0.0"), ("TRUE", "false"), ("Yes", "NO"), ("pass", "Fail"), (True, False)]
)
def test_outcomes_as_people_write_them(cp, words):
    table = tier_table(100)
    save("plain.csv", table)
    spelled = table.with_columns(pl.col("^success.*$").replace_strict([1, 0], words))
    for file in ("t.csv", "t.parquet"):
        save(file, spelled)
        assert cp(f"calibrate {file}").out == cp("calibrate plain.csv").out


def test_labels_and_outcomes_from_a_second_file(cp, refused):
    for table, own in ((TABLE, ["label"]), (tier_table(60), ["^success.*$"])):
        save("whole.parquet", table)
        save("bare.parquet", table.drop(own))
        save("labels.csv", table.select("id", *own).reverse())
        assert (
            cp("calibrate bare.parquet --labels-file labels.csv").out
            == cp("calibrate whole.parquet").out
        )

    save("bare.csv", "id,p_a,p_b\n007,.9,.1\n7,.2,.8\n")
    for rows, words in (
        ("007,a\n7,b\n7,a\n", ["labels.csv, row 3", "'7' is a duplicate"]),
        ("7,b\n", ["bare.csv, row 1", "'007' is unmatched"]),
        ("007,a\n7,b\n8,a\n", ["labels.csv, row 3", "'8' is unmatched"]),
        ("7,b\n007,z\n", ["labels.csv, row 2", "'z' is not one of the classes"]),
    ):
        save("labels.csv", "id,label\n" + rows)
        refused("calibrate bare.csv --labels-file labels.csv", *words)
    save("bare.csv", "id,p_a,p_b\n7,.9,.1\n7,.2,.8\n")
    refused("calibrate bare.csv --labels-file labels.csv", "bare.csv, row 2", "duplicate id")


def test_what_calibration_was_told_is_remembered_when_the_header_is_read_again(cp):
    def coverage(name, flags=""):
        return cp(f"evaluate {name} -t t.json {flags} -o -").json["coverage"]

    table = pl.DataFrame({"y_true": 1 - IS_POSITIVE, "y_score": SCORE})
    check(cp, table, "--positive 0", ["1", "0"], **TWO)
    save("renamed.csv", table.rename({"y_score": "score"}))
    assert coverage("t.csv") == coverage("t.csv", "--probs y_score") == coverage("renamed.csv")
    check(cp, columns("p_{}", values=np.log(PROBS)) | {"label": LABELS}, "--values logits")
    assert coverage("t.csv", "--probs 'p_*'") == coverage("t.csv")
    save("real.csv", columns("p_{}"))
    assert "look like probabilities" in cp("predict real.csv -t t.json").err
    check(cp, columns("p_{}") | {"label": POSITIONS})
    save("moved.csv", pl.read_csv("t.csv")[:, ::-1])
    assert "another order" in cp("evaluate moved.csv -t t.json").err


def test_spark_vectors_and_numpy_s_own_printing(cp):
    vectors = [{"type": 1, "size": None, "indices": None, "values": row} for row in PROBS.tolist()]
    check(cp, {"label": POSITIONS, "probability": vectors}, names=DIGITS, file="t.parquet")
    check(cp, {"label": POSITIONS, "probs": [str(list(row)) for row in PROBS]}, names=DIGITS)


def test_outcomes_of_a_long_table_join_on_id_and_tier(cp):
    long = long_form(tier_table(60))
    save("whole.csv", long)
    save("bare.csv", long.drop("outcome"))
    save("outcomes.csv", long.drop("psuccess").reverse())
    assert cp("calibrate bare.csv --labels-file outcomes.csv").out == cp("calibrate whole.csv").out


def test_tier_columns_in_two_orders_are_asked_about(refused):
    save("t.csv", "success_small,success_large,p_large,p_small\n1,1,.5,.5\n")
    refused("calibrate t.csv", "--tiers")
