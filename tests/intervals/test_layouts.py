"""Tables of predicted numbers as people save them, and telling them from classes."""

import numpy as np
import polars as pl
import pytest

from tests.support import class_table, load, number_table, save

TABLE = number_table(200)
POINTS = TABLE.select("label", "prediction")
LEVELS = {"0.025": -2.0, "0.05": -1.6, "0.25": -0.7, "0.5": 0.0, "0.95": 1.6, "0.975": 2.0}
WIDE = TABLE.select(
    "label",
    week=pl.col("id") // 4,
    place=pl.col("id") % 4,
    **{f"q_{q}": pl.col("prediction") + z * pl.col("std") for q, z in LEVELS.items()},
)
HUB = WIDE.unpivot(index=["week", "place", "label"], variable_name="output_type_id").with_columns(
    pl.col("output_type_id").str.strip_prefix("q_"),
    output_type=pl.lit("quantile"),
    target=pl.lit("wk inc flu hosp"),
)


def limits(cp, table, flags="", name="t.csv"):
    save(name, table)
    return cp(f"calibrate {name} {flags}").limits


@pytest.mark.parametrize(
    "names",
    [
        {"label": "actual", "prediction": "predicted", "std": "uncertainty"},
        {"label": "y_true", "prediction": "y_pred", "std": "sigma"},
        {"label": "y", "prediction": "yhat", "lower": "yhat_lower", "upper": "yhat_upper"},
        {"label": "truth", "prediction": ".pred", "lower": ".pred_lower", "upper": ".pred_upper"},
        {"label": "Target", "prediction": "pred_mean", "std": "pred_std"},
    ],
)
@pytest.mark.parametrize("digits", [0, 6])
def test_the_usual_names_need_no_flag(cp, names, digits):
    clean = TABLE.select(pl.col(*names).round(digits), formula=pl.lit("NaCl"))
    expected = limits(cp, clean, name="clean.parquet")
    assert limits(cp, clean.rename(names)) == expected
    cp("calibrate clean.parquet -o t.json")
    assert cp("predict t.csv -t t.json").out == cp("predict clean.parquet -t t.json").out


def test_flags_name_other_columns_and_later_commands_remember_them(cp, refused):
    expected = limits(cp, TABLE.select("label", "prediction", "std"))
    table = TABLE.select(price="label", guess="prediction", doubt="std")
    assert limits(cp, table, "--label price --prediction guess --std doubt") == expected
    refused("calibrate t.csv", "--prediction")
    cp("calibrate t.csv --label price --prediction guess --std doubt -o t.json")
    save("other.csv", table.rename({"doubt": "spread"}))
    refused("predict other.csv -t t.json", "'doubt'", "--std")
    cp("evaluate other.csv -t t.json --std spread --calibration t.csv")


def test_two_likely_columns_need_a_flag(refused):
    save("t.csv", TABLE.select("label", y_pred="prediction", yhat="lower"))
    refused("calibrate t.csv", "--prediction y_pred or --prediction yhat")


@pytest.mark.parametrize(
    ("flags", "pair"),
    [
        ("", ["q_0.05", "q_0.95"]),
        ("--alpha 0.05", ["q_0.025", "q_0.975"]),
        ("--alpha 0.05 --side upper", ["q_0.05", "q_0.95"]),
        ("--alpha 0.4", ["q_0.25", "q_0.95"]),
    ],
)
def test_the_pair_of_quantiles_is_the_nearest_to_alpha(cp, flags, pair):
    save("t.csv", WIDE)
    columns = cp(f"calibrate t.csv {flags}").json["columns"]
    assert [columns["lower"], columns["upper"], columns["prediction"]] == [*pair, "q_0.5"]


def test_another_level_never_stands_in_for_the_calibrated_one(cp, refused):
    save("t.csv", WIDE)
    cp("calibrate t.csv -o t.json")
    save("new.csv", WIDE.drop("q_0.95"))
    refused("predict new.csv -t t.json", "q_0.95")


def test_numbered_classes_stay_classes(cp, refused):
    random = np.random.default_rng(0)
    score, three = random.random(100), class_table(100, 3).drop("site")
    binary = {"label": (random.random(100) < score).astype(int), "prediction": score.round()}
    numbered = three.with_columns(pl.col("label").str.slice(1), prediction=pl.lit(1))
    halves = {"label": [0.5, 1.5, 2.5] * 4, "prediction": [0.5] * 12}
    for table, flags in [
        (binary | {"score": score}, "--positive 1"),
        (binary | {"p_1": score}, "--positive 1"),
        (binary | {"p_0": 1 - score, "p_1": score, "std": score}, ""),
        (numbered.rename({f"p_c{i}": f"p_{i}" for i in range(3)}), ""),
        (numbered.rename({f"p_c{i}": f"{i}" for i in range(3)}), ""),
        (halves | {"p_0.5": [0.5] * 12, "p_1.5": [0.25] * 12, "p_2.5": [0.25] * 12}, ""),
        ({"label": halves["label"], "0.5": [0.5] * 12, "1.5": [0.3] * 12, "2.5": [0.2] * 12}, ""),
    ]:
        save("t.csv", table)
        assert cp(f"calibrate t.csv {flags}").json["kind"] == "sets"
    refused("calibrate t.csv --score cqr --kind sets", "it is for intervals")
    for table in (binary, binary | {"prediction": score}):
        save("t.csv", table)
        refused("calibrate t.csv", "--kind intervals", "--probs")
        assert cp("calibrate t.csv --kind intervals").json["kind"] == "intervals"


def test_columns_named_like_bounds_or_quantiles_do_not_make_classes_numbers(cp):
    bare = {"y_true": ["low", "high"], "low": [0.7, 0.4], "high": [0.3, 0.6]}
    for table in (bare, class_table(20).with_columns(quantile=0.5, value=1)):
        save("t.csv", table)
        assert cp("calibrate t.csv").json["kind"] == "sets"


def test_features_that_look_like_probabilities_do_not_make_numbers_classes(cp):
    assert limits(cp, POINTS.with_columns(p_in=0.1, p_out=0.2, score=1)) == limits(cp, POINTS)


def test_thresholds_of_one_kind_refuse_a_table_of_the_other(cp, refused):
    save("numbers.csv", TABLE)
    save("classes.csv", class_table(100))
    cp("calibrate numbers.csv -o numbers.json")
    cp("calibrate classes.csv -o classes.json")
    refused("predict numbers.csv -t classes.json", "a table for intervals")
    refused("predict classes.csv -t numbers.json", "a table for prediction sets")


@pytest.mark.parametrize("value", ["", "abc", "inf", "NaN", "-1.7e308"])
def test_a_value_that_is_no_number_is_named(refused, value):
    for line in (f"{value},1", f"1,{value}"):
        save("t.csv", "label,prediction\n" + "1.5,2\n" * 9 + line + "\n")
        refused("calibrate t.csv", "line 11", "number")


def test_a_row_of_totals_is_pointed_out(cp):
    save("t.csv", pl.concat([POINTS, POINTS.sum()]))
    assert "(line 202) is the sum of the rows above" in cp("calibrate t.csv").err


def test_thousands_and_decimal_commas_are_read_or_refused(cp, refused):
    assert limits(cp, "label,prediction\n" + '"1,250.50",1000\n' * 9) == [250.5]
    assert limits(cp, "label;prediction\n" + "1.250,50;1000\n" * 9) == [250.5]
    save("t.csv", "label;prediction\n" + "1,250;1000\n" * 9)
    refused("calibrate t.csv", "thousands separator")


def test_a_hub_s_long_table_gives_what_its_wide_twin_does(cp):
    others = HUB.head(5).with_columns(output_type=pl.lit("pmf"), output_type_id=pl.lit("stable"))
    hub = pl.concat([others, HUB])
    expected = limits(cp, WIDE, "--by place", "wide.parquet")
    assert limits(cp, hub.sample(fraction=1, shuffle=True, seed=0), "--by place") == expected
    scoring = HUB.drop("output_type").rename(
        {"output_type_id": "quantile_level", "value": "predicted", "label": "observed"}
    )
    assert limits(cp, scoring, "--by place") == expected
    save("new.parquet", hub.drop("label"))
    cp("calibrate wide.parquet -o t.json")
    cp("predict new.parquet -t t.json -o long.parquet")
    cp("predict wide.parquet -t t.json --keep week,place -o twin.parquet")
    assert pl.read_parquet("long.parquet").drop("target").equals(pl.read_parquet("twin.parquet"))


def test_a_long_table_takes_labels_by_id_and_is_split_by_forecast(cp):
    with_id = HUB.with_columns(id=pl.col("week") * 4 + pl.col("place"))
    save("labels.csv", with_id.select("id", "label").unique())
    assert limits(cp, with_id.drop("label"), "--labels-file labels.csv") == limits(cp, HUB)
    cp("split t.csv --into a.csv=0.5 --into b.csv=0.5")
    assert cp("calibrate a.csv").json["fingerprint"]["rows"] == 100


def test_a_long_table_s_faults_are_named(refused):
    for table, words in [
        (pl.concat([HUB, HUB.tail(1)]), "more than one row for the level 0.975"),
        (HUB.with_columns(output_type=pl.lit("sample")), "no rows whose 'output_type'"),
        (HUB.with_columns(pl.col("output_type_id").replace("0.25", "25")), "line 402"),
        (pl.concat([HUB[:200], HUB[201:]]), "only some of the 6 levels"),
        (HUB.with_row_index("number"), "numbers the rows"),
        (HUB.with_columns(id=pl.row_index() % 200, note=pl.row_index()), "differ in 'note'"),
    ]:
        save("t.csv", table)
        refused("calibrate t.csv", words)


def test_members_give_the_prediction_and_the_std(cp, refused):
    each = POINTS["prediction"].to_numpy() + np.random.default_rng(0).normal(size=(3, 200))
    members = [TABLE.select("id", "label", prediction=own) for own in each]
    twin = TABLE.select("label", prediction=each.mean(axis=0), std=each.std(axis=0, ddof=1))
    expected = pytest.approx(limits(cp, twin), rel=1e-12)
    long = pl.concat(own.with_columns(member=index) for index, own in enumerate(members))
    assert limits(cp, long, "--member member") == expected
    for index, own in enumerate(members):
        save(f"m{index}.csv", own)
    cp("calibrate m0.csv m1.csv m2.csv --ensemble -o t.json")
    assert [load("t.json")["thresholds"][0]["threshold"]] == expected
    assert cp("evaluate m0.csv m1.csv m2.csv -t t.json -o -").json["covered"] == 181
    refused("predict m0.csv m1.csv -t t.json", "same ensemble")
    refused("predict m0.csv -t t.json", "'std'")
    refused("calibrate t.csv --member member --std label", "cannot be")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_true_values_are_not_divided_into_labels_to_tell_the_kind(cp, monkeypatch, name):
    divided = []
    monkeypatch.setattr(
        "cpcli.kinds.multilabel.columns.truth.readings",
        lambda text: divided.append(text) or iter([[text]]),
    )
    assert limits(cp, POINTS, name=name)
    assert divided == []
