import math
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cpcli import ConformalEscalationCalibrator, ConformalSetPredictor, ConformalWarning, InputError
from tests.support import class_table, save, tier_arrays, tier_table

TABLE = class_table(400, sharpness=1)
PROBS = TABLE.select("^p_.*$").to_numpy()


@pytest.mark.parametrize("convert", [lambda t: t, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_a_data_frame_gives_the_command_line_s_file_and_sets(cp, convert):
    save("cal.parquet", TABLE)
    cp("calibrate cal.parquet --score raps --by site -o cli.json")
    cp("predict cal.parquet -t cli.json -o sets.parquet")
    ConformalSetPredictor(score="raps", by="site").calibrate(convert(TABLE)).save("api.json")
    assert Path("api.json").read_bytes() == Path("cli.json").read_bytes()
    found = ConformalSetPredictor.load("cli.json").predict(convert(TABLE))
    assert found.equals(pl.read_parquet("sets.parquet"))


def test_an_array_keeps_its_own_column_order(cp):
    classes = ["c3", "c2", "c1", "c0"]
    predictor = ConformalSetPredictor().calibrate(PROBS[:, ::-1], TABLE["label"], classes=classes)
    predictor.save("t.json")
    loaded = ConformalSetPredictor.load("t.json")
    assert loaded.classes == classes
    expected = 1 - PROBS[:, ::-1] <= loaded.thresholds["all"]
    assert (loaded.predict_mask(PROBS[:, ::-1]) == expected).all()
    save("new.csv", TABLE)
    assert cp("evaluate new.csv -t t.json -o -").json["mean_set_size"] == expected.sum(1).mean()


def test_the_set_predictor_refuses_and_warns_as_the_command_line_does():
    with pytest.raises(InputError, match="calibrate"):
        ConformalSetPredictor().predict(PROBS)
    with pytest.raises(InputError, match=r"row 2.*'9'"):
        ConformalSetPredictor().calibrate(PROBS[:2], [0, 9])
    with pytest.warns(ConformalWarning, match="9 rows are needed"):
        predictor = ConformalSetPredictor().calibrate(PROBS[:2], [0, 1])
    with pytest.raises(InputError, match="3 columns"):
        predictor.predict(PROBS[:, :3])


@pytest.mark.filterwarnings("ignore::cpcli.ConformalWarning")
@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("method", ["failed-only", "cascade"])
def test_a_live_router_decides_as_the_command_line_does(cp, method, kind):
    p, succeeded = tier_arrays(600, np.random.default_rng(0), ties=True)
    calibrator = ConformalEscalationCalibrator(0.05, method=method, costs=[1, 3, 20])
    thresholds = calibrator.calibrate(p.astype(kind), succeeded)
    assert list(thresholds) == [1, 2, 3]
    calibrator.save("t.json")
    save("new.csv", {f"p_{tier}": column for tier, column in enumerate(p.T, 1)})
    expected = pl.read_csv(cp("route new.csv -t t.json").out.encode())["tier"].to_list()
    loaded = ConformalEscalationCalibrator.load("t.json")
    assert [loaded.route(row) for row in p.tolist()] == expected
    assert [loaded.route(dict(enumerate(row, 1))) for row in p] == expected
    assert [not loaded.should_escalate(tier=1, psuccess=each) for each in p[:, 0]] == [
        t == 1 for t in expected
    ]


def test_mappings_may_have_named_tiers_with_different_rows():
    calibrator = ConformalEscalationCalibrator()
    p = {"mini": np.linspace(0, 1, 50), "mid": [0.2] * 5, "max": [0.9] * 30}
    with pytest.warns(ConformalWarning, match="'mid' keeps nothing"):
        found = calibrator.calibrate(p, {tier: [True] * len(each) for tier, each in p.items()})
    assert found == {"mini": 0, "mid": math.inf, "max": 0}
    assert calibrator.should_escalate("mid", 1.0)


def test_a_live_router_never_guesses(cp):
    save("cal.csv", tier_table(400).with_columns(kind=pl.lit("code")))
    cp("calibrate cal.csv --by kind -o t.json")
    calibrator = ConformalEscalationCalibrator.load("t.json")
    assert calibrator.route({"small": 1.0}, group="code") == "small"
    with pytest.warns(ConformalWarning, match="'chat'"):
        assert calibrator.route({"small": 1.0}, group="chat") == "large"
    for probs, group, words in (
        ({"small": math.nan}, "code", "between 0 and 1"),
        ({"small": 0.0}, "code", "'medium'"),
        ({"small": 1.0}, None, "needs group="),
    ):
        with pytest.raises(InputError, match=words):
            calibrator.route(probs, group=group)


def test_names_in_frames_and_series_are_never_dropped():
    table = tier_table(500).to_pandas()
    p, outcomes = table.filter(like="p_"), table.filter(like="success_")
    calibrator = ConformalEscalationCalibrator()
    by_position = calibrator.calibrate(p.to_numpy(), outcomes.to_numpy())
    by_name = calibrator.calibrate(p, outcomes.iloc[:, ::-1])
    assert by_name == dict(zip(["small", "medium", "large"], by_position.values(), strict=True))
    assert calibrator.route(pd.Series({"medium": 0.0, "small": 1.0})) == "small"
    with pytest.raises(InputError, match="only the last may lack"):
        calibrator.calibrate({"b": [0.5]}, {"a": [1], "b": [1]})
