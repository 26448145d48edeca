"""Whole processes against the alternatives, in turn: python -m benchmarks.run [PART...]

Times are medians, and memory is the peak resident size. The data takes about 7 GB.
Every `cp` command also runs under the last release, and the end lists those that became slower.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
PYTHON = sys.executable
CPCLI = str(Path(PYTHON).with_name("cpcli"))
RELEASE = "e3dd152"
"""0.2.0, which runs on this environment's libraries."""
INSTALLED = f"release-{RELEASE}"
SLOWER = 1.1
AGAINST_RELEASE = {}
"""For each benchmark so far, its time over the release's."""
FLOOR = (
    "import sys, polars as pl; name = sys.argv[1];"
    "getattr(pl, 'scan_' + name.split('.')[-1])(name)"
    ".select(pl.selectors.numeric().sum()).collect(engine='streaming')"
)
AGREE = (
    "import sys, polars as pl; a, b = (pl.read_parquet(f)['set'] for f in sys.argv[1:]);"
    "sys.exit(0 if a.equals(b) else f'{(a != b).sum()} LAC sets differ')"
)
CLOSE = (
    "import sys, numpy as np, polars as pl; a, b = map(pl.read_parquet, sys.argv[1:]);"
    "sys.exit(0 if np.allclose(a, b, rtol=1e-9) else 'the intervals differ')"
)
WRITE = (
    "import sys, time, polars as pl; rows = pl.read_parquet(sys.argv[1]); t = time.perf_counter();"
    "rows.write_parquet('copy.parquet'); t = time.perf_counter() - t;"
    "print(f'  polars writes that output from memory in {t:.2f} s')"
)


def cp(line):
    return [CPCLI, *line.split()]


def released(command):
    """The same command under the release, with files of its own."""
    words = [f"old-{word}" if word.endswith(".json") else word for word in command[1:]]
    words = ["old.parquet" if word == "ours.parquet" else word for word in words]
    return ["env", f"PYTHONPATH={INSTALLED}", CPCLI, *words]


def install_release():
    if not Path(INSTALLED).exists():
        pip = [PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--target", INSTALLED]
        subprocess.run([*pip, f"git+{ROOT.as_uri()}@{RELEASE}"], check=True)


def prepare(*commands):
    run(*commands, *map(released, commands))


def beside(command, name):
    """A command and the floor of its file, as contenders."""
    return {"cp": [command], "floor": [floor(name)]}


def floor(name):
    return [PYTHON, "-c", FLOOR, name]


def run(*commands):
    """Seconds for the commands together, and the megabytes of the largest."""
    start, peak = time.perf_counter(), 0
    for command in commands:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            sys.exit(f"failed: {command}")
        peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    return time.perf_counter() - start, peak


def compare(title, repeats, is_new=False, **contenders):
    """Each round runs every contender once, and ratios are taken within a round.

    One that is all `cp` commands runs under the release too, before or after it in turn, unless
    the release lacks what it does.
    """
    ours, theirs = {name: [] for name in contenders}, {}
    for number in range(repeats):
        if "mapie" in contenders:  # untimed, since whatever runs first after MAPIE is slower
            run(*next(iter(contenders.values())))
        for name, commands in contenders.items():
            turns = [(ours[name], commands)]
            if not is_new and all(command[0] == CPCLI for command in commands):
                turns.append((theirs.setdefault(name, []), list(map(released, commands))))
            for results, own in reversed(turns) if number % 2 else turns:
                results.append(run(*own))
    print(f"\n{title}")
    first = next(iter(ours.values()))
    for name, results in ours.items():
        times = ratio(results, first)
        against = (
            f"{times:.2f}× as long" if times >= 1 else f"the first takes {1 / times:.2f}× this"
        )
        show(name, results, against * (results is not first))
        if name in theirs:
            times = AGAINST_RELEASE[f"{title}: {name}"] = ratio(results, theirs[name])
            show("  release", theirs[name], f"{name} takes {times:.2f}× this")


def ratio(results, others):
    return statistics.median(a[0] / b[0] for a, b in zip(results, others, strict=True))


def show(name, results, remark):
    seconds, megabytes = zip(*results, strict=True)
    figures = f"{statistics.median(seconds):7.2f} s{max(megabytes):8,.0f} MB"
    print(f"  {name:12}{figures}  {remark}", flush=True)


def summarise():
    slower = {name: times for name, times in AGAINST_RELEASE.items() if times > SLOWER}
    counts = f"{len(slower)} of {len(AGAINST_RELEASE)} benchmarks"
    print(f"\n{counts} are more than {SLOWER - 1:.0%} slower than the release")
    for name, times in slower.items():
        print(f"  {times:.2f}×  {name}")


def calibrate(shape, score="lac"):
    return cp(f"calibrate {shape}-cal.parquet --score {score} -o {shape}-{score}.json")


def predict(name, shape, score="lac"):
    return cp(f"predict {name} -t {shape}-{score}.json -o ours.parquet")


def rivals_of(module, names, score, files):
    if "--no-rivals" in sys.argv:
        return {}
    return {
        name: [[PYTHON, "-m", module, name, score, *files, f"{name}.parquet"]] for name in names
    }


def sets(repeats):
    for score in ("lac", "aps"):
        for shape in ("tall", "wide"):
            files = [f"{shape}-cal.parquet", f"{shape}.parquet"]
            names = ("mapie", "script") if score == "lac" else ("mapie",)
            rivals = rivals_of("benchmarks.rivals", names, score, files)
            ours = [calibrate(shape, score), predict(files[1], shape, score)]
            compare(f"{shape} {score}", repeats, cp=ours, floor=list(map(floor, files)), **rivals)
            for name in rivals if score == "lac" else ():
                run([PYTHON, "-c", AGREE, "ours.parquet", f"{name}.parquet"])
                print(f"  the sets of {name} are identical")


def intervals(repeats):
    files = ["numbers-cal.parquet", "numbers.parquet"]
    for score, names in (("absolute", ("mapie", "crepes")), ("normalized", ("crepes",))):
        rivals = rivals_of("benchmarks.interval_rivals", names, score, files)
        ours = [calibrate("numbers", score), predict(files[1], "numbers", score)]
        compare(f"intervals, {score}", repeats, cp=ours, floor=list(map(floor, files)), **rivals)
        for name in rivals:
            run([PYTHON, "-c", CLOSE, "ours.parquet", f"{name}.parquet"])
            print(f"  the intervals of {name} are the same")
    tenth = [predict("numbers-tenth.parquet", "numbers", score)]
    compare("predict, intervals", repeats, cp=ours[1:], floor=[floor(files[1])], tenth=tenth)
    run(ours[1])
    subprocess.run([PYTHON, "-c", WRITE, "ours.parquet"], check=True)
    evaluate = [cp(f"evaluate {files[1]} -t numbers-{score}.json")]
    compare("evaluate, intervals", repeats, cp=evaluate, floor=[floor(files[1])])


def labels(repeats):
    prepare(cp("calibrate labels-cal.parquet -o labels-lac.json"))
    name = "labels.parquet"
    sizes = {"cp": [predict(name, "labels")], "tenth": [predict("labels-tenth.parquet", "labels")]}
    compare("predict, 14 labels", repeats, **sizes, floor=[floor(name)])
    evaluate = [cp(f"evaluate {name} -t labels-lac.json")]
    compare("evaluate, 14 labels", repeats, cp=evaluate, floor=[floor(name)])
    false = [cp("calibrate labels-fifth.parquet --loss false -o false.json")]
    compare("calibrate --loss false, 2 million rows", repeats, cp=false)


def commands(repeats):
    prepare(calibrate("tall"), cp("calibrate tiers-cal.parquet --costs 1,3,8,20,60 -o tiers.json"))
    for title, line in (
        ("evaluate, sets", "evaluate tall.parquet -t tall-lac.json"),
        ("evaluate, 5 tiers", "evaluate tiers.parquet -t tiers.json"),
        ("route, 5 tiers", "route tiers.parquet -t tiers.json -o ours.parquet"),
        ("calibrate on 10 million rows", "calibrate tall.parquet -o large.json"),
    ):
        compare(title, repeats, **beside(cp(line), line.split()[1]))
    search = "calibrate ten-tiers.parquet --costs 1,2,3,5,8,13,21,34,55,89 -o ten.json --method"
    methods = {method: [cp(f"{search} {method}")] for method in ("cascade", "selective")}
    methods["gap"] = [cp(f"{search} cascade --loss gap")]
    methods["budget"] = [cp(f"{search} cascade --budget 10")]
    compare("10 tiers, 100,000 rows", repeats, **methods)
    accept = [
        cp("calibrate tall-cal.parquet --method selective -o tall-selective.json"),
        predict("tall.parquet", "tall", "selective"),
    ]
    compare("tall selective", repeats, cp=accept)
    watch = "-t tall-lac.json --calibration tall-cal.parquet --state state.json --reset"
    for title, line in (
        ("monitor, a million rows", f"monitor tall-tenth.parquet {watch}"),
        ("compare, 100,000 rows", "compare tall-cal.parquet --alpha 0.1 --repeats 5"),
        ("split, a million rows", "split tall-tenth.parquet --into a.arrow=0.5 --into b.arrow=0.5"),
    ):
        compare(title, repeats, cp=[cp(line)])


def groups(repeats):
    line = "calibrate groups-cal.parquet -o"
    plain, each = [cp(f"{line} groups.json")], [cp(f"{line} each.json --each a,b,c")]
    compare("100,000 rows, 200 combinations", repeats, is_new=True, plain=plain, each=each)
    look_up = [cp("predict groups.parquet -t each.json -o ours.parquet")]
    compare("predict under --each, 10 million rows", repeats, is_new=True, cp=look_up)
    if "--no-rivals" not in sys.argv:
        subprocess.run(
            [PYTHON, "-m", "benchmarks.groups", "mapie", "groups-cal.parquet", "300"], check=True
        )
    line = "evaluate groups.parquet -t groups.json"
    runs = {"plain": [cp(line)], "slices": [cp(f"{line} --slices *")]}
    compare("evaluate, 10 million rows and 5 more columns", repeats, is_new=True, **runs)


def inspect(repeats):
    runs = {
        "calibrate": [cp("calibrate tall.parquet -o large.json")],
        "inspect": [cp("inspect tall.parquet")],
    }
    compare("10 million rows", repeats, is_new=True, **runs)


def backtest(repeats):
    for name in ("days", "tier-days"):
        runs = {
            "calibrate": [cp(f"calibrate {name}.parquet -o days.json")],
            "backtest": [cp(f"backtest {name}.parquet --time day -o ours.parquet")],
            "a tenth": [cp(f"backtest {name}-tenth.parquet --time day -o ours.parquet")],
        }
        compare(f"{name}: a million rows over 100 periods", repeats, is_new=True, **runs)


def fit(repeats):
    line = cp("fit features.parquet --features x_* -o model.json")
    compare("fit, 5 tiers and a million rows", 1, cp=[line])


def answer_time(child, request):
    start = time.perf_counter()
    child.stdin.write(request)
    child.stdin.flush()
    if b'"tier"' not in (answer := child.stdout.readline()):
        sys.exit(f"failed: {answer}")
    return 1000 * (time.perf_counter() - start)


def answer_times(line, requests):
    """Each request is sent when the last has been answered, as a gateway would."""
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        return [answer_time(child, request) for request in requests]


def stream(repeats):
    prepare(
        cp("fit prompts-train.parquet --text prompt --features x_* -o prompts.json"),
        cp("calibrate prompts-cal.parquet --model prompts.json -o live.json"),
    )
    line = cp("route - --stream -t live.json --model prompts.json")
    requests = Path("prompts.jsonl").read_bytes().splitlines(keepends=True)
    lines = {"cp": line, "release": released(line)}
    rounds = [
        {name: answer_times(own, requests) for name, own in lines.items()} for _ in range(repeats)
    ]
    print("\nroute --stream, 5 tiers and a model of 13 features and a prompt of 200 words")
    for name in lines:
        first = statistics.median(each[name][0] for each in rounds)
        cuts = statistics.quantiles([ms for each in rounds for ms in each[name][1:]], n=100)
        figures = f"median {cuts[49]:.2f} ms, 99% within {cuts[98]:.2f} ms"
        print(f"  {name:12}{figures}, start-up {first:,.0f} ms")
    for name, part in (("start-up", slice(1)), ("a request", slice(1, None))):
        AGAINST_RELEASE[f"route --stream: {name}"] = statistics.median(
            statistics.median(each["cp"][part]) / statistics.median(each["release"][part])
            for each in rounds
        )


def memory(repeats):
    for shape in ("tall", "wide"):
        prepare(calibrate(shape))
        files = {"all": ".parquet", "one_group": "-one-group.parquet"}
        files |= {"tenth": "-tenth.parquet"} if shape == "tall" else {}
        runs = {name: [predict(shape + ending, shape)] for name, ending in files.items()}
        compare(f"predict, {shape}", repeats, **runs)
        text = f"{shape}.csv"
        compare(f"predict from {text}", repeats, **beside(predict(text, shape), text))


def startup(repeats):
    prepare(calibrate("tall"))
    compare(
        "start-up: predict on 5,000 rows",
        repeats * 5,
        cp=[predict("small.parquet", "tall")],
        imports=[[PYTHON, "-c", "import polars, numpy"]],
        help=[cp("--help")],
    )


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (
            sets,
            labels,
            intervals,
            commands,
            groups,
            inspect,
            backtest,
            fit,
            stream,
            memory,
            startup,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-rivals", action="store_true", help="Only `cp` and the release.")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "bench")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ROOT)
    # Every contender starts from bytecode, as after an ordinary install.
    for folder in (ROOT / "cpcli", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2, workers=0)
    # In a process of its own: a child's peak memory starts from its parent's.
    subprocess.run([PYTHON, "-m", "benchmarks.workloads", arguments.folder], check=True)
    os.chdir(arguments.folder)
    install_release()
    for name in arguments.parts or parts:
        parts[name](arguments.repeats)
    summarise()
