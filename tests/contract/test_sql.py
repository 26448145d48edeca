"""`to-sql` decides as `predict` and `route` do. PostgreSQL and Spark run in `make outside`."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from datetime import datetime
from glob import glob
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot

from tests.contract.cases import CASES
from tests.support import class_table, label_table, number_table, save, tier_table

KINDS = [name for name in CASES if name != "ceiling"]


def on_duckdb(sql, name):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.read_parquet(name).create("scores")
        return connection.sql(sql).pl().to_dicts()


@pytest.fixture(scope="session")
def postgres():
    """A server of our own, on a socket in a temporary folder."""
    import psycopg

    programs = Path(
        sorted(glob("/usr/lib/postgresql/*/bin/initdb") or [shutil.which("initdb")])[-1]
    ).parent
    user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            line = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(line, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "test", "-E", "UTF8", "--no-locale")
        run("pg_ctl", "-o", f"-k {folder} -c listen_addresses= -c jit=off", "-w", "start")
        try:
            with psycopg.connect(
                host=folder,
                user="test",
                dbname="postgres",
                autocommit=True,
                row_factory=psycopg.rows.dict_row,
            ) as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def on_postgres(connection, sql, name):
    table = pl.read_parquet(name)
    types = {pl.Float32: "real", pl.Float64: "float8", pl.Boolean: "boolean", pl.Date: "date"}
    types[pl.Datetime("us")] = "timestamp"
    columns = (
        '"{}" {}'.format(c.replace('"', '""'), "bigint" if t.is_integer() else types.get(t, "text"))
        for c, t in table.schema.items()
    )
    connection.execute(f"DROP TABLE IF EXISTS scores; CREATE TABLE scores ({', '.join(columns)})")
    with connection.cursor().copy("COPY scores FROM STDIN CSV") as copy:
        copy.write(table.write_csv(include_header=False))
    return connection.execute(sql, binary=True).fetchall()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    session = builder.config(
        "spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("spark"))
    ).getOrCreate()
    yield session
    session.stop()


def on_spark(session, sql, name):
    session.read.parquet(str(Path(name).resolve())).createOrReplaceTempView("scores")
    return [row.asDict() for row in session.sql(sql).collect()]


OUTSIDE = [pytest.param(name, marks=pytest.mark.outside) for name in ("postgres", "spark")]


@pytest.fixture(params=["duckdb", *OUTSIDE])
def decide(request, cp):
    """The rows that the SQL of t.json gives for a Parquet file."""

    def run(name, flags=""):
        sql = cp(f"to-sql -t t.json --table scores --dialect {request.param} {flags}").out
        if request.param == "duckdb":
            return on_duckdb(sql, name)
        engine = on_postgres if request.param == "postgres" else on_spark
        return engine(request.getfixturevalue(request.param), sql, name)

    return run


def check_alike(cp, decide, name, key="id"):
    command = "route" if json.loads(Path("t.json").read_text())["kind"] == "cascade" else "predict"
    cp(f"{command} {name} -t t.json -o own.parquet")
    ours, theirs = pl.read_parquet("own.parquet").to_dicts(), decide(name)
    assert list(theirs[0]) == list(ours[0])
    assert sorted(theirs, key=lambda row: row[key]) == sorted(ours, key=lambda row: row[key])


def with_extras(table, seed):
    random, table = np.random.default_rng(seed), pl.DataFrame(table).drop("id", strict=False)
    sites = ["east", "a & b", "", None, "it's", *["new"] * seed]
    return table.with_columns(
        id=pl.int_range(pl.len()),
        site=pl.Series(sites)[random.integers(len(sites), size=len(table))],
        dose=random.integers(1, 7, len(table)) / 10,
        night=random.random(len(table)) < 0.5,
        ward=random.integers(2, size=len(table)) * 1.0,
    )


def scaled(change):
    return lambda rows, seed: pl.DataFrame(class_table(rows, seed=seed, votes=10)).with_columns(
        change
    )


def tied(make, **options):
    return lambda rows, seed: make(rows, seed=seed, **options)


P = pl.col("^p_.*$")
CLASSES, LABELS = tied(class_table, votes=10), tied(label_table, step=0.1)
NUMBERS, TIERS = tied(number_table, step=0.1), tied(tier_table, ties=True)


def one_score(rows, seed):
    table = pl.DataFrame(class_table(rows, classes=2, seed=seed, votes=10))
    return table.drop(table.select(P).columns[0])


def top_only(rows, seed):
    table = pl.DataFrame(CLASSES(rows, seed))
    probs = table.select(P)
    names = pl.Series([c[2:] for c in probs.columns])[probs.to_numpy().argmax(axis=1)]
    return table.select("label", predicted=names, confidence=pl.max_horizontal(P))


def label_logits(rows, seed):
    return pl.DataFrame(LABELS(rows, seed)).with_columns(((P + 0.01) / (1.01 - P)).log())


WAYS = [
    (CLASSES, "--by label --by site"),
    (CLASSES, "--each night,dose,ward --bins dose=0.3,0.5"),
    (scaled(P * 100), "--values percentages"),
    (scaled((P + 0.01).log() + 3), "--values logits"),
    (scaled(P.log()), "--values log-probabilities --method selective --alpha 0.3"),
    (scaled(P * 7), "--values evidence"),
    (one_score, "--sensitivity c1=0.9"),
    (one_score, "--method selective"),
    (top_only, "--method selective --alpha 0.3 --by night"),
    (LABELS, "--by label --by site"),
    (LABELS, "--loss false --alpha 0.3 --by site"),
    (label_logits, "--kind multilabel --values logits"),
    (NUMBERS, "--score absolute --by site --min -1000"),
    (NUMBERS, "--score normalized --by prediction --side equal"),
    (NUMBERS, "--score relative --side upper --by site"),
    (NUMBERS, "--score cqr --alpha 0.8 --each site,night"),
    (TIERS, "--by site --alpha 0.2"),
    (TIERS, "--method joint --abstain"),
    (TIERS, "--method cascade --rank-by gain --costs 1,3,10"),
    (TIERS, "--budget 5 --costs 1,3,10 --by site"),
]


@pytest.mark.parametrize(("make", "flags"), WAYS, ids=[flags for _, flags in WAYS])
def test_the_same_decisions_on_ties_in_every_precision(cp, decide, make, flags):
    def saved(name, seed, precision):
        save(name, with_extras(make(600, seed), seed).cast({pl.Float64: precision}))

    saved("wide.parquet", 1, pl.Float64)
    saved("narrow.parquet", 1, pl.Float32)
    for precision in (pl.Float64, pl.Float32):
        saved("cal.parquet", 0, precision)
        cp(f"calibrate cal.parquet {flags} -o t.json")
        check_alike(cp, decide, "wide.parquet")
        check_alike(cp, decide, "narrow.parquet")


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_or_impossible_value_gets_null(cp, decide, kind):
    table = CASES[kind].table(400, 0)
    save("cal.parquet", table)
    cp(f"calibrate cal.parquet {CASES[kind].flags} -o t.json")
    column = "prediction" if kind == "intervals" else table.select(P).columns[0]
    bad = [None, np.nan, np.inf, -np.inf]
    if kind != "intervals":
        bad += [-0.1, 1.5]
    if kind in ("sets", "selective"):  # the row then sums to about 1.3
        bad.append((table[column][len(bad)] + 0.3) % 1)
    values = pl.Series([*bad, table[column][len(bad)]], dtype=pl.Float64)
    save("bad.parquet", table.head(len(values)).with_columns(values.alias(column)))
    *refused, good = sorted(decide("bad.parquet", "--keep site"), key=lambda row: row["id"])
    assert None not in good.values()
    assert [[key for key in row if row[key] is not None] for row in refused] == [
        ["id", "site"]
    ] * len(bad)


ODD = ['it\'s "x" \\ -- a', "b\\", "'); DROP TABLE scores; --", "${x} /* `c` %s {d}"]


def test_names_stay_text(cp, decide):
    table = pl.DataFrame(class_table(400))
    names = dict(zip(sorted(set(table["label"])), ODD, strict=True))
    probs = {f"p_{old}": f"p_{new}".replace("${", "") for old, new in names.items()}
    table = table.rename(probs).with_columns(
        pl.col("label").replace(names).str.replace("${", "", literal=True),
        select=pl.int_range(400) // 2,
        x_3=pl.int_range(400),
        group=pl.Series(ODD * 100),
    )
    save("t.parquet", table.drop("id", strict=False))
    levels = ["--alpha-for", "group:b\\=0.2", "--alpha-for", f"group:{ODD[3]}=0.3"]
    cp(f"calibrate t.parquet --id select,x_3 {shlex.join(levels)} -o t.json")
    check_alike(cp, decide, "t.parquet", key="x_3")
    for dialect in ("bigquery", "snowflake"):
        sql = cp(f"to-sql -t t.json --table 'my-project.a b.order' --dialect {dialect}").out
        [query] = sqlglot.parse(sql, dialect)
        assert {*ODD[:3]} <= {each.this for each in query.find_all(sqlglot.exp.Literal)}
        assert [part.name for part in query.find(sqlglot.exp.Table).parts] == [
            "my-project",
            "a b",
            "order",
        ]


@pytest.mark.parametrize("kind", KINDS)
def test_the_promise_and_the_digest_stand_in_a_comment_in_every_dialect(cp, kind):
    save("cal.parquet", CASES[kind].table(400, 0))
    cp(f"calibrate cal.parquet {CASES[kind].flags} --by site -o t.json")
    stored = Path("t.json").read_bytes()
    for dialect in ("duckdb", "postgres", "bigquery", "snowflake", "spark"):
        sql = cp(f"to-sql -t t.json --table a.scores --dialect {dialect}").out
        comment = " ".join(line[3:] for line in sql.splitlines() if line.startswith("--"))
        assert json.loads(stored)["guarantee"] in comment
        assert hashlib.sha256(stored).hexdigest()[:12] in comment
        [query] = sqlglot.parse(sql, dialect)
        assert query.named_selects[0] == "id"


def test_what_sql_cannot_decide_alike_is_refused(cp, refused):
    save("t.parquet", CASES["sets"].table(300, 0).with_columns(w=1.0))
    for flags, way_out in [("--score aps", "--score lac"), ("--weights w", "cp predict")]:
        cp(f"calibrate t.parquet {flags} -o t.json")
        refused("to-sql -t t.json --table scores", way_out)
    cp("calibrate t.parquet -o t.json")
    refused("to-sql -t t.json --table a..b", "SCHEMA.NAME")
    refused("to-sql -t t.json --table scores --keep set", "output column")
    save("tasks.parquet", pl.DataFrame(tier_table(400)).rename({"p_small": "x"}).drop(P))
    cp("fit tasks.parquet --features x -o model.json")
    cp("calibrate tasks.parquet --model model.json -o t.json")
    refused("to-sql -t t.json --table scores", "cp route --model")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("pneumoniamnist_resnet50", "--by label"),
        ("mcqa_cascade_llama3", "--method cascade --costs 0.18,0.88,10"),
        *(
            pytest.param(*each, marks=pytest.mark.outside)
            for each in [
                ("cifar100_shuffled_resnet20", "--by label --clustered"),
                ("cifar10_shuffled_resnet20", "--method selective --alpha 0.02"),
                ("cifar10_shuffled_resnet20_logits", "--values logits"),
                ("20news_cleanlab_cv", ""),
                ("census_ma_employment_2015_2018", "--each sex,age --bins age=30,50,65"),
                ("nih_cxr14_pneumonia", "--sensitivity pneumonia=0.95"),
                ("nih_cxr14_findings", "--by label"),
                ("crabnet_formation_energy", "--by prediction"),
                ("flusight_hospital_admissions", "--each horizon,location --min 0"),
            ]
        ),
    ],
)
def test_the_real_files(cp, decide, data, name, flags):
    table = pl.read_parquet(data / f"{name}.parquet").head(20_000)
    save("all.parquet", table)
    save("cal.parquet", table.gather_every(2))
    cp(f"calibrate cal.parquet {flags} -o t.json")
    check_alike(cp, decide, "all.parquet")


@pytest.mark.parametrize("values", [[datetime(2024, 1, 1), datetime(2024, 2, 1)], [1.0, np.nan]])
def test_groups_that_are_timestamps_or_nan_are_found(cp, decide, values):
    save("t.parquet", with_extras(NUMBERS(200, 0), 0).with_columns(g=pl.Series(values * 100)))
    cp("calibrate t.parquet --score absolute --by g -o t.json")
    check_alike(cp, decide, "t.parquet")


def test_groups_that_a_warehouse_may_spell_otherwise_are_warned_of(cp):
    table = with_extras(NUMBERS(200, 0), 0).with_columns(g=pl.Series(["yes", "no"] * 100))
    save("t.parquet", table)
    for column, is_warned in (("g", True), ("dose", True), ("site", False), ("ward", False)):
        cp(f"calibrate t.parquet --by {column} -o t.json")
        assert ("by their text" in cp("to-sql -t t.json --table scores").text) == is_warned


def test_a_binned_number_that_sql_cannot_read_gets_no_decision(cp):
    values = pl.Series(["500.5", "1,200.50", "NA", None] * 50)
    save("t.parquet", with_extras(NUMBERS(200, 0), 0).with_columns(g=values))
    cp("calibrate t.parquet --score absolute --by g --bins g=1000 -o t.json")
    rows = on_duckdb(cp("to-sql -t t.json --table scores").out, "t.parquet")
    assert {row["id"] % 4 for row in rows if row["lower"] is None} == {1}
