import ast

import pytest

from tests.support import ROOT

ARITHMETIC = {"formats", "stats", "sets", "cascade", "shift"}
MAY_IMPORT = {
    "formats": set(),
    "stats": {"formats"},
    "sets": {"formats", "stats"},
    "cascade": {"formats", "stats"},
    "shift": ARITHMETIC,
    "tables": {"formats"},
    "reports": ARITHMETIC,
    "jobs": {*ARITHMETIC, "tables", "reports"},
    "api": {*ARITHMETIC, "tables", "jobs"},
    "cli": {"tables", "reports", "jobs"},
}


def nodes(package):
    for path in (ROOT / "cpcli" / package).glob("*.py"):
        yield from ast.walk(ast.parse(path.read_text()))


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    modules = [node.module for node in nodes(package) if isinstance(node, ast.ImportFrom)]
    imported = {module.split(".")[1] for module in modules if module.startswith("cpcli.")}
    assert imported & set(MAY_IMPORT) <= {package, *MAY_IMPORT[package]}


@pytest.mark.parametrize("package", sorted(ARITHMETIC - {"formats"}))
def test_the_arithmetic_never_opens_prints_or_exits(package):
    names = {node.id for node in nodes(package) if isinstance(node, ast.Name)}
    assert not names & {"open", "print", "exit", "sys", "os", "Path"}
