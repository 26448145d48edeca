"""For every kind and method on the real files, thresholds, rows and report numbers equal release
0.2.0's, installed from git, and its success models and monitor states carry on.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests import release_scenarios, releases
from tests.release_scenarios import SCENARIOS, outputs
from tests.support import ROOT, load

pytestmark = pytest.mark.outside

RELEASE = "e3dd152"
NOT_COMPARED = {"tool_version", "guarantee", "findings", "notes", "message"}
_WORST_CASE = r"report\.json\.(violation_rate|gate\.verdicts\..*|gate\.checks.*)"
CORRECTED = {
    # Where a log lacks outcomes, the release gave their worst case as the rate.
    "tiers-log": _WORST_CASE,
    "tiers-log-void": rf".*\.void|{_WORST_CASE}",
    # After a choice among candidates, the command names other rows than those that chose.
    "sets-compare-scores": "report.json.command",
    "sets-compare-models": "report.json.command",
    "intervals-compare": "report.json.command",
}
"""The fields that may differ, by scenario. docs/upgrading.md lists the corrections."""


def run_all(code, *folders):
    command = [sys.executable, "-P", release_scenarios.__file__, *folders]
    environment = os.environ | {"PYTHONPATH": str(code)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    assert Path(done.stdout.strip()) == code / "cpcli" / "__init__.py"


@pytest.fixture(scope="session")
def folders(data, tmp_path_factory):
    """What the release wrote and what today's code wrote, each in one process."""
    code, tables, old, new = map(tmp_path_factory.mktemp, ("release", "tables", "old", "new"))
    release_scenarios.write_tables(data, tables)
    run_all(releases.install(RELEASE, code), tables, old)
    run_all(ROOT, tables, new, old)
    return old, new


@pytest.mark.parametrize("name", SCENARIOS)
def test_exit_codes_thresholds_rows_and_reports_are_the_same(folders, name):
    old, new = (folder / name for folder in folders)
    # `origin` is a digest of a thresholds file, with its version and its sentence.
    ignored = NOT_COMPARED if name.startswith("kept-") else NOT_COMPARED | {"origin"}
    for path in sorted(old.glob("*.code")):
        before, now = ((each / path.name).with_suffix(".stderr").read_text() for each in (old, new))
        assert path.read_text() in ("0", "1"), before
        assert (new / path.name).read_text() == path.read_text(), now
    assert outputs(new) == outputs(old)
    for file in outputs(old):
        if file.endswith(".parquet"):
            rows = pl.read_parquet(old / file), pl.read_parquet(new / file)
            assert_frame_equal(*rows, check_exact=True)
        elif file.endswith(".jsonl"):
            assert (new / file).read_text() == (old / file).read_text()
        elif file.endswith(".json"):
            # With --unit, the last digit of a report varies between runs of the release itself.
            tolerance = {"rel_tol": 1e-12} if file.startswith("report") else {}
            pair = load(old / file), load(new / file)
            found = releases.differences(*pair, ignored, file, **tolerance)
            assert [
                each for each in found if not re.fullmatch(CORRECTED.get(name, ""), each[0])
            ] == []


def test_every_corrected_case_fails_under_the_release(data, tmp_path):
    code, results = releases.install(RELEASE, tmp_path / "release"), tmp_path / "results.xml"
    options = ["-o", f"pythonpath={code} .", "-p", "no:cacheprovider", f"--junitxml={results}"]
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--tb=no", "tests/corrected", *options]
    environment = os.environ | {"PYTHONPATH": str(code)}  # for the cases that start a process
    subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL)
    cases = ElementTree.parse(results).findall(".//testcase")
    assert cases
    assert [case.get("name") for case in cases if case.find("failure") is None] == []
