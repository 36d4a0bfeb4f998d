"""The daemon's watch for files: those that return, a backlog, and their marks."""

import os
from datetime import datetime, timedelta

import pytest

from pcli.daemon import duties
from pcli.runs import prune
from pcli.store import runs
from tests.unit.runs.conftest import BERLIN


@pytest.fixture
def look(nights):
    """Lets the daemon look at the inbox, long after its files came. Gives the number of runs."""
    nights.set("2099-01-04 00:00")
    nights.deploy("chain: C\nstart: {file: in/*}\nsteps: {S: {type: or, after: start}}")
    duty = duties.FileStarts(nights.state)

    def look():
        nights.now += 60
        duty.attend(nights.now)
        return nights.state.db.execute("SELECT count(*) FROM runs").fetchone()[0]

    return look


def touch_inode(path):
    before = path.stat().st_ctime
    while path.stat().st_ctime == before:
        path.chmod(0o600)


def test_a_file_that_is_moved_back_starts_a_run_but_a_share_that_returns_does_not(nights, look):
    root = nights.project.root
    nights.project.write("in/a.csv", "1")
    assert look() == 1
    touch_inode(root / "in/a.csv")
    assert look() == 1
    for there, here in (("in", "away"), ("away", "in")):
        os.rename(root / there, root / here)
        assert look() == 1
    touch_inode(root / "in/a.csv")
    assert look() == 1
    os.rename(root / "in/a.csv", root / "a.csv")
    assert look() == 1
    touch_inode(root / "a.csv")
    os.rename(root / "a.csv", root / "in/a.csv")
    assert (look(), look()) == (2, 2)


def test_a_backlog_of_files_reads_only_the_front_of_the_queue(nights, look, monkeypatch):
    for number in range(450):
        nights.project.write(f"in/{number}", "")
    read = []
    monkeypatch.setattr(runs._RUNS, "read", lambda row, real=runs._RUNS.read: read.append(1) or real(row))
    assert [look(), look(), look(), look()] == [200, 400, 450, 450]
    assert len(read) < 450


def test_pruning_forgets_only_the_files_that_are_long_gone(nights, look):
    for name in "ab":
        nights.project.write(f"in/{name}", "")
    look()
    os.remove(nights.project.root / "in/a")
    look()
    for time, marks in (("2099-01-10 00:00", 2), ("2099-03-01 00:00", 1)):
        nights.set(time)
        prune.prune(nights.state, 1)
        assert nights.state.db.execute("SELECT count(*) FROM seen_files").fetchone()[0] == marks


@pytest.mark.parametrize(("window", "days_later"), [("", 0), (", window: 00:00-00:01", 1)])
def test_a_file_that_came_while_no_daemon_ran_keeps_the_date_on_which_it_was_due(nights, window, days_later):
    nights.set("2020-01-01 00:00")
    nights.deploy(f"chain: C\nstart: {{file: in/*{window}}}\nsteps: {{S: {{type: or, after: start}}}}")
    nights.project.write("in/a", "")
    came = datetime.fromtimestamp((nights.project.root / "in/a").stat().st_ctime + 5, BERLIN)
    nights.set("2099-01-04 00:00")
    duty = duties.FileStarts(nights.state)
    duty.attend(nights.now)
    nights.project.write("in/b", "")
    nights.now += 40
    duty.attend(nights.now)
    due = (came - timedelta(minutes=days_later)).date() + timedelta(days_later)
    assert [run.date for run in nights.runs()] == [str(due), "2099-01-04"]
