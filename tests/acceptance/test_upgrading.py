"""Upgrading pc in place, with its daemon up and a run live."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import pcli
from tests.crash.killer import by_role
from tests.driver import is_alive, needs, wait_until

FIRST_RELEASE, SECOND_RELEASE = "61da2a6", "9d5e6a3"
PACKAGE = Path(pcli.__file__).parent
CHAINS = """
    chain: LONG
    start: api
    steps:
      ONE: {run: 'echo one >> ran; until test -e go; do sleep 0.05; done', after: start}
      TWO: {run: echo two >> ran, after: {ONE: always}}
    ---
    chain: TICK
    start: {every: 2s, missed: all}
    steps: {S: {run: echo $PC_RUN_ID >> ticks, after: start}}
    ---
    chain: FILES
    start: {file: "inbox/*", settle: 0s}
    steps: {S: {run: cat "$PC_FILE" >> files, after: start}}
"""
NIGHT = """
    chain: NIGHT
    start: api
    steps:
      EARLY: {type: infopackage, file: "early_*.csv", target: stage, fields: {id: integer}, after: start}
      MOVE_EARLY: {type: dtp, source: stage, target: mart, after: EARLY}
      WAIT: {run: 'echo wait >> night; until test -e go; do sleep 0.05; done', after: MOVE_EARLY}
      SHELL: {run: echo shell >> night, after: WAIT}
      PYTHON: {type: python, call: "jobs:note", args: [night], after: SHELL}
      LATE: {type: infopackage, file: "late_*.csv", target: stage, fields: {id: integer}, after: PYTHON}
      MOVE: {type: dtp, source: stage, target: other_mart, after: LATE}
      LAST: {run: echo last >> night, after: MOVE}
    ---
    chain: MIXED
    start: api
    steps:
      WAIT: {run: 'echo wait >> mixed; until test -e go; do sleep 0.05; done', retry: {times: 1, wait: 0s},
             after: start}
      PYTHON: {type: python, call: "jobs:note", args: [mixed], after: {WAIT: always}}
"""


@pytest.fixture
def site(pc, tmp_path):
    """The folder from which the project's pc is imported."""
    (tmp_path / "site").mkdir()
    pc.env["PYTHONPATH"] = str(tmp_path / "site")
    return tmp_path / "site"


def install_release(site, commit):
    needs(shutil.which("git"), "git")
    archive = subprocess.run(["git", "archive", commit, "pcli"], cwd=PACKAGE.parent, capture_output=True)
    needs(archive.stdout, "the git history")
    subprocess.run(["tar", "x"], cwd=site, input=archive.stdout, check=True)


def install_first_release(site):
    install_release(site, FIRST_RELEASE)
    # Its logical check needs a library that need not be installed, and has no part in running chains.
    (site / "pcli/analysis/logic/__init__.py").write_text(
        "def logical_problems(*args, **options):\n    return []\n"
    )


def install_this_pc(site):
    shutil.rmtree(site / "pcli", ignore_errors=True)
    shutil.copytree(PACKAGE, site / "pcli", dirs_exist_ok=True)  # a live pc may make a __pycache__


def set_going(pc):
    """Gives the live run and the daemon's process id."""
    pc.activate(CHAINS)
    pc("schedule")
    run = pc.start("LONG")
    wait_until(lambda: pc.lines("ran") and pc.lines("ticks"))
    return run, pc.json("daemon", "status")["pid"]


def assert_nothing_is_lost_or_repeated(pc, long_run):
    pc.write("go", "")
    pc("wait", long_run, code=None)
    assert pc.lines("ran") == ["one", "two"]
    assert wait_until(lambda: pc.lines("files")) == ["a"]
    before = len(pc.lines("ticks"))
    wait_until(lambda: len(pc.lines("ticks")) > before)
    pc("unschedule")
    wait_until(lambda: all(run["ended"] and run["status"] != "crashed" for run in pc.runs()))
    ticks = [run["id"] for run in pc.runs() if run["chain"] == "TICK"]
    assert sorted(map(int, pc.lines("ticks"))) == ticks


def test_status_says_how_to_replace_a_daemon_of_the_first_release(pc, site):
    install_first_release(site)
    long_run, old_daemon = set_going(pc)
    install_this_pc(site)

    assert "pc daemon stop && pc daemon start" in " ".join(pc("status", code=1).stdout.split())
    pc("daemon", "stop")
    pc.write("inbox/a", "a\n")
    pc("daemon", "start")
    assert not is_alive(old_daemon)
    assert_nothing_is_lost_or_repeated(pc, long_run)


def test_the_daemon_restarts_itself_with_a_later_pc(pc, site):
    install_this_pc(site)
    long_run, daemon = set_going(pc)

    (site / "pcli/__init__.py").write_text('__version__ = "99.0"\n')
    pc.write("inbox/a", "a\n")
    wait_until(lambda: '"99.0+' in (pc.root / ".pc/daemon.json").read_text())
    assert pc.json("daemon", "status")["pid"] == daemon
    assert_nothing_is_lost_or_repeated(pc, long_run)


def test_a_runner_goes_on_when_an_upgrade_moves_the_type_of_its_next_step(pc, site):
    install_this_pc(site)
    pc.write("pc.yaml", "autostart: false")
    pc.activate(CHAINS.replace("{run: echo two >> ran,", "{type: sql, sql: select 1,"))
    run = pc.start("LONG")
    wait_until(lambda: pc.lines("ran"))
    (site / "pcli/steps/sql.py").unlink()
    pc.write("go", "")
    wait_until(lambda: not by_role(pc)["runner"])
    install_this_pc(site)
    assert pc.run(run)["status"] == "success"


def test_a_daemon_and_a_runner_of_the_second_release_go_on_with_this_pc(pc, site):
    install_release(site, SECOND_RELEASE)
    pc.write("pc.yaml", "connections: {warehouse: 'sqlite:///w.db'}")
    pc.write("jobs.py", "def note(path):\n    print('python', file=open(path, 'a'))")
    pc.write("early_1.csv", "id\n1\n2\n")
    pc.write("late_1.csv", "id\n3\n")
    pc.write("chains/night.yaml", NIGHT)
    long_run, daemon = set_going(pc)
    night = pc.start("NIGHT")
    pc.start("MIXED")
    wait_until(lambda: pc.lines("night") and pc.lines("mixed"))
    old = (pc.root / ".pc/daemon.json").read_text()

    install_this_pc(site)
    pc.write("inbox/a", "a\n")
    wait_until(lambda: (pc.root / ".pc/daemon.json").read_text() != old)
    assert pc.json("daemon", "status")["pid"] == daemon
    pc.write("go", "")

    pc("wait", night)
    assert pc.lines("night") == ["wait", "shell", "python", "last"]
    with closing(sqlite3.connect(pc.root / "w.db")) as warehouse:
        for table in ("stage", "other_mart"):
            assert warehouse.execute(f"SELECT id FROM {table} ORDER BY id").fetchall() == [(1,), (2,), (3,)]
    # Its runner dies at the first step of a type that it has yet to import. The resumed run retries nothing.
    wait_until(lambda: len(pc.lines("mixed")) > 1)
    assert pc.lines("mixed") == ["wait", "python"]
    assert_nothing_is_lost_or_repeated(pc, long_run)
