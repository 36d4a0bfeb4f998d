"""Interrupts that try a command or a query, and those that pass on a used file."""

import sqlite3
from contextlib import closing

import pytest

from tests.crash import scene
from tests.driver import is_alive, statuses_of, steps_of, wait_until


@pytest.fixture(autouse=True)
def no_daemon(pc):
    pc.write("pc.yaml", "autostart: false")


def test_a_wait_holds_no_place_between_tries_and_outlasts_one_that_hangs(pc):
    pc.activate("""
        chain: C
        start: api
        parallel: 1
        steps:
          WAIT:
            type: interrupt
            run: if [ -e hung ]; then cat made >> "$PC_OUTPUT"; else touch hung; sleep 600; fi
            every: 100ms
            try_timeout: 1s
            after: start
          LATER: {type: interrupt, file: hung, settle: 0s, after: start}
          MAKE: {run: echo n=5 > made, after: LATER}
    """)
    wait = steps_of(pc.json("run", "C"))["WAIT"]
    assert (wait["attempts"], wait["outputs"]) == (1, {"n": "5"})


def test_a_query_is_tried_until_it_is_true_and_the_run_parks_meanwhile(pc):
    pc.activate("""
        chain: C
        start: api
        steps:
          MAKE: {type: sql, sql: create table flags (day text), after: start}
          WAIT:
            type: interrupt
            sql: select count(*) as n from flags where day = :run_date
            every: 100ms
            after: MAKE
    """)
    pc.start("C", "--date", "2026-01-05")
    pc.wait_for(1, "waiting")
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db, db:
        db.execute("insert into flags values ('2026-01-05')")
    assert steps_of(pc.wait(1))["WAIT"]["outputs"] == {"n": "1"}


def test_what_can_never_pass_fails_at_once_and_the_rest_at_its_timeout(pc):
    pc.activate("""
        chain: C
        start: api
        steps:
          SHELL: {type: interrupt, run: no-such-program, after: start}
          LIST: {type: interrupt, run: [./no-such-program], after: start}
          TYPO: {type: interrupt, sql: selec 1, after: start}
          TABLE: {type: interrupt, sql: select 1 from nowhere, after: start}
          WRITES: {type: interrupt, sql: create table t (a), after: start}
          NO_ROW: {type: interrupt, sql: select 1 where 0, timeout: 300ms, after: start}
          ZERO: {type: interrupt, sql: "select '0.00'", timeout: 3s, after: start}
          HANGS: {type: interrupt, run: sleep 600, timeout: 300ms, after: start}
    """)
    assert set(statuses_of(pc.json("run", "C", code=1)).values()) == {"failed"}


@pytest.mark.parametrize(
    ("command", "status"), [(["skip", 1, "WAIT"], "skipped"), (["cancel", 1], "cancelled")]
)
def test_a_try_is_ended_with_its_step(pc, command, status):
    scene.activate(
        pc, "chain: C\nstart: api\nsteps: {WAIT: {type: interrupt, run: sh hold.sh A, after: start}}"
    )
    pc.start("C")
    process = scene.held(pc, "A")
    assert statuses_of(pc.json(*command)) == {"WAIT": status}
    assert not is_alive(process)


def test_a_crash_during_a_try_does_not_fail_the_wait(pc):
    scene.activate(
        pc, "chain: C\nstart: api\nsteps: {WAIT: {type: interrupt, run: sh hold.sh A, after: start}}"
    )
    pc("daemon", "start")
    pc.start("C")
    left_over = scene.crash(pc, "A")
    scene.held(pc, "A", 2)
    assert not is_alive(left_over)
    scene.let_go(pc, "A")
    pc.wait(1)


def test_a_used_file_passes_again_only_with_exists(pc):
    pc.write("in.csv", "rows")
    pc.activate("""
        chain: C
        start: api
        steps:
          NEW: {type: interrupt, file: "*.csv", settle: 0s, after: start}
          ANY: {type: interrupt, file: "*.csv", settle: 0s, exists: true, after: start}
    """)
    pc("run", "C")
    pc.start("C")
    wait_until(lambda: statuses_of(pc.run(2)) == {"NEW": "waiting", "ANY": "success"})
    assert "in.csv" in steps_of(pc.run(2))["NEW"]["reason"]
