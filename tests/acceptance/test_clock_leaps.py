"""The clock leaps a year ahead, under the real daemon."""

import sqlite3
from contextlib import closing

from tests.driver import steps_of, wait_until


def set_to(pc, offset):
    pc.write("next", offset).replace(pc.root / "clock")


def count(pc, query):
    with closing(sqlite3.connect(pc.root / ".pc/state.db")) as db:
        return db.execute(f"SELECT count(*) FROM {query}").fetchone()[0]


def test_schedules_and_watchdogs_go_on_once_the_clock_is_put_right(pc, set_clock, web):
    pc.write("pc.yaml", f"autostart: false\nwatchdogs: {{W: {{every: 1s, to: '{web.url}'}}}}")
    pc.activate("chain: C\nstart: {every: 1s}\nsteps: {A: {run: echo $PC_RUN_DATE >> ran, after: start}}")
    pc("schedule")
    daemon = pc.background("daemon", "run", env=set_clock)
    this_year = wait_until(lambda: pc.lines("ran"))[0][:4]
    future = "watchdog_passes WHERE at > strftime('%s') + 86400"
    set_to(pc, "+800d")
    wait_until(lambda: int(pc.lines("ran")[-1][:4]) > int(this_year) + 1 and count(pc, future))
    set_to(pc, "+0")
    wait_until(lambda: int(pc.lines("ran")[-1][:4]) <= int(this_year) + 1 and not count(pc, future))
    assert count(pc, "runs WHERE skipped_slots > 1000") == 0
    daemon.terminate()
    daemon.communicate()


def test_a_leap_expires_no_request_until_it_has_held_for_an_hour(pc, set_clock):
    pc.env |= set_clock
    pc.write("in.csv", "id\n1\n")
    pc.activate("""
        chain: C
        start: api
        steps:
          LOAD: {type: infopackage, file: in.csv, settle: 0s, optional: true, target: t,
                 fields: {id: integer}, after: start}
          CLEAR: {type: delete_requests, table: t, older_than: 30d, after: LOAD}
    """)
    deleted = []
    for offset in ("+0", "+8760h", "+8762h"):
        set_to(pc, offset)
        deleted.append(steps_of(pc.json("run", "C"))["CLEAR"]["outputs"]["rows"])
    assert deleted == ["0", "0", "1"]
