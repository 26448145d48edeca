"""Tables that release 0.2.0 misread or refused. Each test fails under it."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support import class_table, label_table, load, save, sets_in

CALIBRATE = "calibrate cal.csv -o -"
PREDICTED_LABEL = "target,Label,Score_0,Score_1\n" + "1,1,0.2,0.8\n" * 7 + "0,1,0.2,0.8\n" * 3


def test_a_predicted_label_beside_the_truth_is_refused(cp, refused):
    save("cal.csv", PREDICTED_LABEL)
    for method in ("", "--method selective"):
        refused(f"{CALIBRATE} {method}", "'Label'", "'target'", "--label target", "--label Label")
    assert cp(f"{CALIBRATE} --label target").limits == [0.8]
    cp("calibrate cal.csv --label Label -o t.json")
    refused("evaluate cal.csv -t t.json", "--label target")
    cp("evaluate cal.csv -t t.json --label target --calibration cal.csv")


def test_a_label_from_a_cutoff_other_than_one_half_is_refused(refused):
    p = np.linspace(0.01, 0.99, 200)
    save("cal.csv", {"target": np.arange(200) % 2, "label": p > 0.3, "p_0": 1 - p, "p_1": p})
    refused(CALIBRATE, "cut-off", "--label target")


@pytest.mark.parametrize(
    ("header", "rows", "flags"),
    [
        ("label,target,prediction", ("1.5,2.5,1.5", "3.5,1,3.5"), ""),
        ("label,true_labels,p_a,p_b", ("a|b,a,0.9,0.8", "b,a|b,0.1,0.7"), ""),
        ("label,gold,pred,confidence", ("a,b,a,0.9", "b,b,b,0.7"), "--method selective"),
    ],
)
def test_a_predicted_label_is_refused_in_other_kinds(refused, header, rows, flags):
    save("cal.csv", "\n".join([header, *rows * 10]))
    refused(f"{CALIBRATE} {flags}", f"--label {header.split(',')[1]}", "--label label")


def test_many_labels_that_are_all_the_top_class_get_a_warning(cp):
    save("cal.csv", "label,p_a,p_b\n" + "a,0.8,0.2\nb,0.3,0.7\n" * 100)
    assert "is the top class in all 200 rows" in cp(CALIBRATE).err
    save("cal.csv", "label,score\n" + "yes,0.8\nno,0.7\n" * 100)
    assert "--predicted COL" in cp(CALIBRATE).err


def test_a_score_that_may_be_the_confidence_in_label_is_refused(cp, refused):
    save("cal.csv", "true_label,label,score\n" + "yes,yes,0.9\nno,no,0.9\n" * 5)
    way = "--label true_label --predicted label"
    refused(CALIBRATE, way)
    refused(f"{CALIBRATE} --label true_label", way, "--positive yes")
    for flags in (way, "--predicted label"):
        assert cp(f"{CALIBRATE} {flags}").limits == pytest.approx([0.1])
    cp(f"calibrate cal.csv {way} -o t.json")
    save("new.csv", "label,score\n" + "yes,0.9\nno,0.9\n" * 5)
    refused("evaluate new.csv -t t.json", "no column of labels")
    save("cal.csv", "true_label,label,score\n" + "a,a,0.9\nb,b,0.4\nc,a,0.6\nc,c,0.9\n" * 5)
    refused(CALIBRATE, f"{way} --method selective")


@pytest.mark.parametrize("names", [("no", "yes"), ("0", "1"), ("low_risk", "high_risk")])
@pytest.mark.parametrize("flags", ["", "--probs 'prediction_score_*'"])
def test_the_prefix_that_hides_the_labels_is_taken_off(cp, names, flags):
    a, b = names
    header = f"target,prediction_label,prediction_score_{a},prediction_score_{b}\n"
    save("cal.csv", header + f"{a},{a},0.7,0.3\n{b},{a},0.6,0.4\n" * 5)
    run = cp(f"{CALIBRATE} {flags}")
    assert (set(run.json["classes"]), run.limits) == ({a, b}, [0.6])


def test_the_prefix_is_taken_off_for_several_labels_a_row(cp):
    table = label_table(60)
    save("cal.csv", table)
    save("long.csv", table.rename(lambda name: name.replace("p_", "prediction_score_")))
    assert cp("calibrate long.csv -o -").limits == cp(CALIBRATE).limits


def as_pairs(table, name="label", score="score"):
    """The p_ columns as a list in each row, with the likeliest first."""
    rows = table.select("^p_.*$").to_dicts()
    ranked = (sorted(row.items(), key=lambda item: -item[1]) for row in rows)
    return [[{name: column[2:], score: p} for column, p in row] for row in ranked]


@pytest.mark.parametrize(
    ("name", "write", "fields"),
    [
        ("pairs.jsonl", list, ("label", "score")),
        ("pairs.parquet", list, ("k", "v")),
        ("pairs.csv", json.dumps, ("class", "prob")),
        ("pairs.csv", repr, ("label", "score")),
    ],
)
def test_lists_of_names_and_scores_are_read_as_columns_are(cp, name, write, fields):
    table = class_table(40).drop("site")
    save("cal.csv", table)
    output = pl.Series(list(map(write, as_pairs(table, *fields))))
    save(name, table.select("id", "label", output=output))
    for each, out in ((name, "pairs"), ("cal.csv", "plain")):
        cp(f"calibrate {each} -o {out}.json")
        cp(f"predict {name} -t {out}.json -o {out}-sets.parquet")
    assert load("pairs.json")["thresholds"] == load("plain.json")["thresholds"]
    cp("predict cal.csv -t pairs.json -o sets.parquet")
    assert sets_in("pairs-sets.parquet") == sets_in("plain-sets.parquet") == sets_in("sets.parquet")


def test_lists_of_names_and_scores_for_several_labels_a_row(cp):
    table = label_table(60)
    save("cal.csv", table)
    save("pairs.jsonl", table.select("^y_.*$", output=pl.Series(as_pairs(table))))
    assert cp("calibrate pairs.jsonl -o -").limits == cp(CALIBRATE).limits


def test_a_list_without_every_class_is_named(refused):
    table = class_table(10)
    pairs = as_pairs(table)
    pairs[3].pop()
    save("cal.jsonl", table.select("label", output=pl.Series(pairs)))
    refused("calibrate cal.jsonl -o -", "row 4", "one score for each")


@pytest.mark.parametrize("rows", ["980;1.020\n1.050;990\n", "1.020;990,5\n1.051;1.020,5\n"])
def test_a_point_that_may_separate_thousands_is_refused(refused, rows):
    save("cal.csv", "label;prediction\n" + rows * 5)
    refused(CALIBRATE, "thousands separator", "'label'")


@pytest.mark.parametrize("several", [False, True])
def test_swapped_names_get_a_warning(cp, several):
    if several:
        table = label_table(600, bases=(-1,) * 6)
        rows = table.select("^y_.*$").to_numpy()
        labels = ["|".join(np.array(list("abcdef"))[row == 1]) for row in rows]
    else:
        table = class_table(600, classes=6)
        labels = ["abcdef"[int(label[1])] for label in table["label"]]
    np.save("p.npy", table.select("^p_.*$").to_numpy())
    np.save("y.npy", labels)
    line = "calibrate p.npy --labels-file y.npy -o - --classes"
    assert "swapped" not in cp(f"{line} a,b,c,d,e,f").err
    said = "swapped: 'b' fits the column of 'e', and 'e' fits the column of 'b'."
    assert said in cp(f"{line} a,e,c,d,b,f").text


def test_targets_of_different_sizes_get_a_warning(cp):
    rows = [
        f"{week},{target},quantile,{level},{size * (level + week)},{size * week}\n"
        for week in range(1, 21)
        for target, size in (("admissions", 100), ("share of visits", 0.001))
        for level in (0.05, 0.5, 0.95)
    ]
    save("cal.csv", "week,target,output_type,output_type_id,value,observed\n" + "".join(rows))
    said = cp(CALIBRATE).text
    assert "--by target" in said
    assert "--where \"target = 'admissions'\"" in said
    assert "--where" not in cp(f"{CALIBRATE} --by target").err


def test_columns_named_after_a_model(cp, refused):
    keys = {"unique_id": "a", "ds": range(10), "cutoff": 0, "y": range(10, 20)}
    ends = {"M": 10.5, "M-lo-90": 8, "M-lo-50": 10, "M-hi-50": 11, "M-hi-90": 12}
    save("cal.csv", keys | ends)
    cp("calibrate cal.csv -o t.json")
    assert load("t.json")["thresholds"][0]["threshold"] == 7
    assert cp("evaluate cal.csv -t t.json -o -").json["coverage"] == 1
    assert cp(f"{CALIBRATE} --alpha 0.5").limits == [4]
    save("cal.csv", keys | {"M": 10.5})
    assert cp(CALIBRATE).limits == [8.5]
    save("cal.csv", keys | ends | {"Naive": 3})
    refused(CALIBRATE, "--prediction M --lower M-lo-90 --upper M-hi-90", "--prediction Naive")


def test_percentages_are_numbers_and_other_signs_are_named(cp, refused):
    save("cal.csv", "label,prediction\n" + "3.5%,3%\n4.25 %,5.25%\n" * 5)
    assert cp(CALIBRATE).limits == pytest.approx([0.01])
    save("cal.csv", "label,prediction\n" + "$44.6,$40\n" * 10)
    refused(CALIBRATE, "row 1", "'$44.6' is not a number")
    save("cal.csv", "label,prediction\n" + "44.6 kg,40 kg\n" * 10)
    refused(CALIBRATE, "'40 kg'", "plain numbers")


def test_a_workbook_s_dates_stay_dates(cp):
    table = class_table(20).with_columns(day=date(2024, 3, 1))
    table.write_excel("cal.xlsx")
    groups = cp("calibrate cal.xlsx --by day -o -").json["thresholds"]
    assert [entry["group"] for entry in groups] == ["2024-03-01"]


@pytest.mark.parametrize("name", ["cal.jsonl", "cal.json"])
def test_nan_in_json_is_a_blank(cp, refused, name):
    def write(rows):
        lines = "\n".join(map(json.dumps, rows))
        Path(name).write_text(lines if name.endswith("l") else json.dumps(rows))

    rows = [{"label": "NaN", "p_NaN": 0.75, "p_b": 0.25, "x": x} for x in (np.nan, 1.5, -np.inf)]
    write(rows * 4)
    assert cp(f"calibrate {name} -o -").limits == [0.25]
    write([*rows, rows[0] | {"p_b": np.nan}])
    refused(f"calibrate {name} -o -", "row 4", "'p_b'")


def test_digits_in_models_names_do_not_order_tiers(cp):
    rows = (f"{n},{tier},0.9,1\n" for n in range(20) for tier in ("gpt35", "gpt4"))
    save("cal.csv", "id,tier,psuccess,outcome\n" + "".join(rows))
    assert cp(CALIBRATE).json["tiers"] == ["gpt35", "gpt4"]


ONE_FINDING = "--probs p_a --positive a"


def findings(none):
    """A table with its labels as text, and the same as two classes for the label a."""
    table = label_table(200)
    names = [pl.when(pl.col(f"y_{name}") == 1).then(pl.lit(name)) for name in "abcd"]
    lists = pl.concat_list(names).list.drop_nulls()
    label = lists if none is None else lists.list.join("|").replace("", none)
    has_it = pl.col("y_a").replace_strict({1: "a", 0: "no a"})
    return table.select("id", "^p_.*$", label=label), table.select("id", "p_a", label=has_it)


@pytest.mark.parametrize(
    ("name", "none"), [("f.csv", ""), ("f.csv", "No Finding"), ("f.parquet", None)]
)
def test_one_finding_is_calibrated_as_two_classes(cp, name, none):
    table, two_classes = findings(none)
    save(name, table)
    save("cal.csv", two_classes)
    results = []
    for each, flags in ((name, ONE_FINDING), ("cal.csv", "")):
        cp(f"calibrate {each} {flags} --by label -o t.json")
        report = cp(f"evaluate {each} -t t.json --calibration {each} -o -").json
        sets = cp(f"predict {each} -t t.json -o -").out
        results.append((load("t.json")["thresholds"], report["referral"], sets))
    assert results[0] == results[1]


def test_one_finding_needs_labels_that_have_it(cp, refused):
    table, _ = findings("No Finding")
    save("cal.csv", table)
    refused(f"{CALIBRATE} --positive a", "--probs p_a")
    refused(f"{CALIBRATE} --probs p_a --positive z", "no row has 'z'")
    refused(f"{CALIBRATE} --probs p_a --positive b", "is the probability of 'a'")
    save("cal.csv", table.with_columns(label=pl.when(pl.col("id") != 4).then("label")))
    refused(f"{CALIBRATE} {ONE_FINDING}", "row 5", "--skip-unlabelled")
    assert cp(f"{CALIBRATE} {ONE_FINDING} --skip-unlabelled").json["fingerprint"]["rows"] == 199


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("label,model\n1.5,2.5\n2.25,3\n3.5,3\n", "no column of predictions"),
        ("id,tier,sure,outcome\n1,a,0.5,1\n1,b,0.5,1\n", "no column psuccess"),
    ],
)
def test_an_error_is_about_the_kind_that_the_table_resembles(refused, text, said):
    save("cal.csv", text)
    refused(CALIBRATE, said)


def test_an_error_does_not_advise_a_flag_that_was_given(cp):
    save("cal.csv", "id,p_a,p_b\n1,0.5,0.9\n")
    save("more.csv", "id,answer\n1,a\n")
    said = cp(f"{CALIBRATE} --labels-file more.csv --kind sets", code=2).text
    assert "Name it with --label COL. Its columns" in said
    said = cp(f"{CALIBRATE} --labels-file more.csv --label answer --probs 'p_*'", code=2).text
    assert "Normalise each row." in said
    assert "--probs" not in said


def test_a_predicted_label_is_noticed_among_many_classes(cp, refused):
    random = np.random.default_rng(0)
    probs = random.dirichlet(np.full(150, 0.1), 600)
    table = {f"p_{number}": column for number, column in enumerate(probs.T)}
    truth = [random.choice(150, p=row) for row in probs]
    save("t.parquet", table | {"label": probs.argmax(axis=1), "target": truth})
    refused("calibrate t.parquet", "--label target")
    save("t.parquet", table | {"label": truth, "target": probs.argmax(axis=1)})
    cp("calibrate t.parquet")
