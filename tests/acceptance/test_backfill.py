"""Ranges of dates: by the schedule, only what is missing, and side by side."""

import signal
from datetime import date, timedelta

import pytest

from tests.driver import wait_until

NOTE = "echo $PC_RUN_DATE >> days"
HELD = f"{NOTE}; until [ -e go-$PC_RUN_DATE -o -e go ]; do sleep 0.02; done; test ! -e bad-$PC_RUN_DATE"


def chain(head, command=NOTE):
    return f"chain: C\n{head}\nsteps: {{A: {{run: '{command}', after: start}}}}"


def statuses(pc):
    return {run["date"][-1]: run["status"] for run in pc.runs()}


@pytest.mark.parametrize(
    ("head", "days"),
    [
        ("start: {workday: -1}", [30]),
        ("start: {cron: '0 0 1 * *'}\ndate_offset: -1", [31]),
        ("start: {daily: ['00:00', '23:59'], on_day_off: skip}\ntimezone: Asia/Tokyo", [28, 29, 30]),
        ("start: {every: 2d}", [28, 30]),
        ("start: {every: 10s}", [28, 29, 30, 31]),
        ("start: {event: E}", [28, 29, 30, 31]),
    ],
)
def test_a_range_has_the_dates_that_the_schedule_would_have_run(pc, head, days):
    pc.activate(chain(head))
    listed = pc.json("run", "C", "--date", "2026-01-28..2026-01-31", "--dry-run")
    assert listed == [f"2026-01-{day}" for day in days]


def test_only_a_range_follows_the_schedule(pc):
    pc.activate(chain("start: {cron: '0 6 1 * *'}"))
    pc("run", "C", "--date", "2026-10-30..2026-12-03")
    assert "--every-day" in pc("run", "C", "--date", "2026-10-02..2026-10-03", code=2).stderr
    pc("run", "C", "--date", "2026-10-02..2026-10-03", "--every-day")
    pc("run", "C", "--date", "2026-10-04")
    assert [day[5:] for day in pc.lines("days")] == ["11-01", "12-01", "10-02", "10-03", "10-04"]
    yesterday, today = pc.json("start", "C", "--date", "yesterday..today", "--every-day", "--dry-run")
    assert date.fromisoformat(today) - date.fromisoformat(yesterday) == timedelta(1)
    for wrong in (["--missing"], ["--date", "2026-10-01..2026-10-02", "--parallel", 2]):
        pc("run", "C", *wrong, code=2)


def test_missing_leaves_out_what_is_green_with_the_same_params_and_refuses_what_is_pruned(pc):
    pc.activate(chain("start: api\nparams: {P: x}", f"{NOTE}; test ! -e bad-$PC_RUN_DATE"))
    pc.write("bad-2026-01-02", "")
    pc("run", "C", "--date", "2026-01-01..2026-01-02", code=1)
    pc("run", "C", "--date", "2026-01-03", "-p", "P=other")
    pc("run", "C", "--date", "2026-01-04", "--draft")
    (pc.root / "bad-2026-01-02").unlink()
    missing = "run", "C", "--date", "2026-01-01..2026-01-04", "--missing"
    assert [run["date"][-1] for run in pc.json(*missing, "-p", "P=x")] == ["2", "3", "4"]
    assert pc.json(*missing) == []
    pc("prune", "--older-than", "0s")
    assert "2026-01-01" in pc(*missing, code=2).stderr
    assert pc.json("run", "C", "--date", "2026-01-04..2026-01-05", "--missing", "--dry-run") == ["2026-01-05"]


def test_parallel_days_each_run_once_and_a_red_one_stops_those_that_have_not_started(pc):
    pc.activate(chain("start: api\noverlap: allow", HELD))
    pc.write("bad-2026-01-01", "")
    running = pc.background("run", "C", "--date", "2026-01-01..2026-01-06", "--parallel", 2)
    wait_until(lambda: len(pc.lines("days")) == 2)
    pc.write("go-2026-01-02", "")
    wait_until(lambda: len(pc.lines("days")) == 3)
    pc.write("go-2026-01-01", "")
    pc.wait_for(1, "failed")
    pc.write("go", "")
    assert "pc run C --date 2026-01-04..2026-01-06 --parallel 2" in running.communicate()[1]
    assert (running.returncode, statuses(pc)) == (1, {"1": "failed", "2": "success", "3": "success"})
    pc("skip", 1, "A")
    pc("run", "C", "--date", "2026-01-04..2026-01-06", "--parallel", 2)
    assert sorted(day[-1] for day in pc.lines("days")) == list("123456")


def test_ctrl_c_cancels_all_days_that_are_under_way(pc):
    pc.activate(chain("start: api\noverlap: allow", HELD))
    running = pc.background("run", "C", "--date", "2026-01-01..2026-01-06", "--parallel", 3, "--keep-going")
    wait_until(lambda: len(pc.lines("days")) == 3)
    running.send_signal(signal.SIGINT)
    running.communicate()
    assert statuses(pc) == dict.fromkeys("123", "cancelled")


def test_a_date_is_missing_if_a_person_left_its_work_out(pc):
    pc.activate("""
        chain: C
        start: api
        steps:
          WAIT: {type: interrupt, delay: 1ms, after: start}
          LOAD: {type: chain, chain: SUB, after: WAIT}
          RARE: {run: 'true', if: run.is_last_day, after: LOAD}
        ---
        chain: SUB
        start: api
        steps: {A: {run: 'test $PC_RUN_DATE != 2026-01-03', after: start}}
    """)
    pc("run", "C", "--date", "2026-01-01", "--skip", "WAIT")
    pc("run", "C", "--date", "2026-01-02", "--skip", "LOAD")
    red = pc.json("run", "C", "--date", "2026-01-03", "--skip", "WAIT", code=1)["id"]
    pc("skip", "SUB", "A")
    pc.wait(red)
    missing = "run", "C", "--date", "2026-01-01..2026-01-03", "--missing", "--dry-run"
    assert pc.json(*missing) == ["2026-01-02", "2026-01-03"]
    assert pc.json(*missing, "--skip", "load") == []
