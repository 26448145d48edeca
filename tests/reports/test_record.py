"""The page as a record: what it names, that its command makes it again, and how it prints."""

import hashlib
import html
import re
import shlex
from pathlib import Path

import jsonschema
import pytest

from tests.support import ROOT, class_table, load, save, shell

TITLE = "<b>Triage</b> 'v2' | *draft*"
FLAGS = f"--title {shlex.quote(TITLE)} --meta 'Site=A, B=C' --meta Signed= --gate significant"


@pytest.fixture
def files(cp):
    table = class_table(1200, 15, seed=1)
    save("cal.csv", class_table(900, 15))
    save("my parts/a.csv", table[:600].drop("label"))
    save("my parts/b.parquet", table[600:].drop("label"))
    save("labels.csv", table.select("id", "label"))
    cp("calibrate cal.csv --sensitivity c1=0.8 -o t.json")
    return "evaluate 'my parts' --labels-file labels.csv -t t.json"


def test_the_record_names_every_input_and_its_command_makes_the_same_page(cp, files):
    flags = f"{FLAGS} --calibration cal.csv --alphas 0.1,0.2 --sensitivity c1=0.7"
    run = cp(f"{files} {flags} -o r.html -o r.json -o r.md")
    page, record = Path("r.html").read_text(), load("r.json")["record"]
    names = ["my parts/a.csv", "my parts/b.parquet", "labels.csv", "cal.csv", "t.json"]
    hashes = {name: hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in names}
    assert {each["name"]: each["sha256"] for each in record["inputs"]} == hashes
    assert record["meta"] == {"Site": "A, B=C", "Signed": ""}
    rule = record["thresholds"][1]["rule"]
    for text in (TITLE, *hashes.values(), rule, record["tool"], *record["assumptions"]):
        assert text in html.unescape(page)
    assert "<b>" not in page + Path("r.md").read_text()
    assert TITLE in run.out
    jsonschema.validate(load("r.json"), load(ROOT / "docs/schemas/report.schema.json"))
    cp(html.unescape(re.search("<pre>cp (.*)</pre>", page)[1]))
    assert Path("report.html").read_text() == page


def test_unasked_only_the_page_has_a_record(cp, files, refused):
    cp(f"{files} -o r.html -o r.json")
    assert "record" not in load("r.json")
    assert hashlib.sha256(Path("t.json").read_bytes()).hexdigest() in Path("r.html").read_text()
    refused(f"{files} --meta Site", "KEY=VALUE")
    refused(f"{files} --meta a=1 --meta a=2", "once")


def test_a_piped_table_is_hashed(files):
    assert shell("cat cal.csv | cpcli evaluate - -t t.json --title x -o r.json").returncode == 0
    digest = hashlib.sha256(Path("cal.csv").read_bytes()).hexdigest()
    assert load("r.json")["record"]["inputs"][0] == {"name": "standard input", "sha256": digest}


@pytest.mark.outside
def test_rows_that_the_screen_folds_away_are_printed(cp, files, chromium):
    from playwright.sync_api import sync_playwright

    cp(f"{files} {FLAGS} -o r.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(Path("r.html").resolve().as_uri())
        rows, seen = page.locator("#table-classes tbody tr:visible"), []
        for media in ("print", "screen"):
            page.emulate_media(media=media)
            seen.append(rows.count())
        page.click("#table-classes .unfold")
        assert [*seen, rows.count()] == [15, 12, 15]
