"""The help, the check's screen, and the hints for words from other tools."""

import re

import typer

from pcli.cli.app import VIEWS, app
from pcli.cli.help import DAILY, screen
from tests import reference

TERMINAL = {"TTY_COMPATIBLE": "1", "NO_COLOR": "1", "COLUMNS": "80"}
BROKEN = """
    chain: BAD
    start: nightly
    steps:
      A: {type: csv, after: start}
      B: {type: wait, after: A}
      C: {run: date, env: {DB_PASS: hunter2hunter2}, after: FETHC}
      D: {run: date, after: start, notify: {to: "nosuch://T0KENT0KEN/x"}, timout: 5m}
"""


def test_the_help_fits_40_lines_and_names_every_command(pc):
    text = pc("--help", env={"COLUMNS": "80"}).stdout
    names = {name for commands in VIEWS.values() for name in commands}
    assert len(text.splitlines()) <= 40
    assert max(map(len, text.splitlines())) <= 80
    assert set(DAILY) <= names <= set(re.findall(r"[\w-]+", text))


def test_no_help_shows_a_python_type_or_doubled_brackets():
    for words, command in (each for view in VIEWS for each in reference.commands(view)):
        text = screen(command, typer.Context(typer.main.get_command(app), info_name=words))
        assert not re.search(r"<(bool|str|int|float|path)|\[\[|x>=", text), text


def test_a_word_from_another_tool_points_to_the_right_one(pc):
    assert "--date" in pc("backfill", code=2).stderr
    assert "pc repair" in pc("retry", code=2).stderr
    pc.write("chains/bad.yaml", BROKEN)
    start, load, wait, *_ = pc("check", code=1).stdout.splitlines()
    assert start.startswith("chains/bad.yaml:2: error: BAD: ")
    assert ("06:00" in start, "infopackage" in load, "interrupt" in wait) == (True, True, True)
    assert "api" not in pc("list").stdout
    assert "Required" not in pc("types", "sql").stdout


def test_on_a_terminal_the_check_marks_the_place_and_masks_secrets(pc):
    pc.write("chains/bad.yaml", BROKEN)
    pc.write("chains/cut.yaml", 'chain: CUT\nenv: {API_TOKEN: "abcdefgh1234" ]\n')
    text = re.sub(r"\x1b\[[\d;]*m", "", pc("check", env=TERMINAL, code=1).stdout)
    lines = text.splitlines()
    marked = [lines[n - 1][line.index("^") : len(line)] for n, line in enumerate(lines) if "^" in line]
    assert {"nightly", "csv", "wait", "FETHC", "timout"} <= set(marked)
    assert text.count("chains/bad.yaml") == 1
    assert "API_TOKEN" in text
    assert not re.search("hunter2|abcdefgh|T0KEN", text)
    assert max(map(len, lines)) <= 80


def test_the_check_suggests_an_activation_only_if_that_would_change_something(pc):
    def suggests(*chains):
        return "Next: pc activate" in pc("check", *chains).stderr

    for name in "ab":
        pc.write(f"chains/{name}.yaml", "start: api\nsteps: {GO: 'true'}")
    assert suggests()
    pc.activate()
    assert pc("check").stderr.endswith("no problems. Nothing to activate.\n")
    edited = pc.write("chains/a.yaml", "start: api\nsteps: {GO: 'false'}")
    assert (suggests(), suggests("a"), suggests("b")) == (True, True, False)
    edited.unlink()
    assert (suggests(), suggests("b")) == (True, False)


def test_only_the_list_of_jobs_has_the_name_that_sap_gives_a_schedule(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.write("chains/a.yaml", "start: 02:00\nsteps: {GO: 'true'}")
    for command in (["activate", "--schedule"], ["schedule"], ["jobs"]):
        shown = pc(*command).stdout
        assert "daily 02:00" in shown and ("BI_PROCESS_TRIGGER" in shown) == (command == ["jobs"])
