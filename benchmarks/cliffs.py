"""Tables of awkward shapes: python -m benchmarks.cliffs [--release PATH_OF_AN_OLDER_CPCLI]

Each case runs a mild table and then a hard one, and bounds the ratio of their processor times or
peak memory. Exits 1 if this checkout passes a bound.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def both(table):
    return [f"calibrate {table} -o t.json", f"predict {table} -t t.json -o sets.parquet"]


def evaluate(flags=""):
    return [f"evaluate groups.parquet -t groups.json {flags}"]


# name: what differs, mild, hard, most times the time, most times the memory
CASES = {
    "classes": ("2,000 and 20,000", both("c2000.parquet"), both("c20000.parquet"), 15, None),
    "shards": ("500 and 5,000 of 4 rows", both("shards-500"), both("shards-5000"), 15, None),
    "small": ("the same rows in 10 and 5,000", both("shards-10"), both("shards-5000"), None, None),
    "groups": (
        "100 and 1,000, then ten times each",
        evaluate("--by g100 --by g1000"),
        evaluate("--by g1000 --by g10000"),
        15,
        None,
    ),
    "units": ("none and a million", evaluate(), evaluate("--unit unit"), 3, None),
    "empty": ("first row group", both("lists.parquet"), both("lists-empty.parquet"), None, 1.5),
}


def prepare():
    import polars as pl
    import pyarrow.parquet as pq

    from benchmarks.workloads import class_frame

    for classes in (2000, 20_000):
        class_frame(2000, classes, 0).write_parquet(f"c{classes}.parquet")
    rows = class_frame(20_000, 10, 0)
    for shards, size in ((10, 2000), (500, 4), (5000, 4)):
        for number in range(shards):
            shard = rows.slice(number * size, size)
            shard.write_parquet(f"shards-{shards}/{number}.parquet", mkdir=True)
    rows = class_frame(80_000, 1000, 0)
    label = pl.col("label").str.slice(1).cast(int)
    lists = rows.select("id", label, probs=rows.drop("id", "label").to_numpy()).to_arrow()
    parts = [lists.slice(first, 10_000) for first in range(0, len(lists), 10_000)]
    for name, groups in (("lists", parts), ("lists-empty", [lists[:0], *parts])):
        with pq.ParquetWriter(f"{name}.parquet", lists.schema, use_dictionary=False) as writer:
            for group in groups:
                writer.write_table(group)
    rows = class_frame(3_000_000, 10, 0)
    sizes = {"g100": 100, "g1000": 1000, "g10000": 10_000, "unit": 1_000_000}
    drawn = {name: pl.col("id").shuffle(size) % size for name, size in sizes.items()}
    rows.with_columns(**drawn).write_parquet("groups.parquet")
    class_frame(10_000, 10, 1).write_parquet("groups-cal.parquet")
    Path("complete").touch()


def measure(program, lines):
    """Processor seconds for the lines together, and the megabytes of the largest."""
    seconds = peak = 0
    for line in lines:
        process = subprocess.Popen([*program, *line.split(), "--quiet"], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(f"failed: {line}")
        seconds += usage.ru_utime + usage.ru_stime
        peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    return seconds, peak


def report(title, program, names, repeats=1):
    """Whether every case is within its bounds."""
    print(title)
    measure(program, ["calibrate groups-cal.parquet -o groups.json"])
    passed = True
    for name in names:
        what, mild, hard, most_time, most_memory = CASES[name]
        rounds = [(*measure(program, mild), *measure(program, hard)) for _ in range(repeats)]
        seconds, memory, later, more = map(statistics.median, zip(*rounds, strict=True))
        bounds = (later / seconds, most_time), (more / memory, most_memory)
        within = all(ratio <= most for ratio, most in bounds if most)
        figures = f"{seconds:6.2f} s{memory:6,.0f} MB ->{later:7.2f} s{more:6,.0f} MB"
        verdict = "" if within else "  too much"
        print(f"  {name:8}{what:36}{figures}{later / seconds:6.1f}×{verdict}", flush=True)
        passed &= within
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--release", type=os.path.abspath)
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "cliffs")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ROOT)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)
    if not Path("complete").exists():  # in its own process, whose memory children do not inherit
        make = "import benchmarks.cliffs as c; c.prepare()"
        subprocess.run([sys.executable, "-c", make], check=True)
    chosen = arguments.cases or CASES
    passed = report("cp", [sys.executable, "-m", "cpcli"], chosen, repeats=3)
    if arguments.release:
        report("release", ["env", "-u", "PYTHONPATH", arguments.release], chosen)
    sys.exit(not passed)
