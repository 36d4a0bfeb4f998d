"""Rows that a gate or an approval has kept from a transfer stay where they are, whichever run comes next."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.driver import steps_of, wait_until

LOAD = (
    "{type: infopackage, file: 's_${run.date}.csv', target: psa, changed: replace, settle: 0, "
    "fields: {amount: integer, day: date}, after: start}"
)
GATE = "type: quality, table: psa, expect: {require: {positive: amount > 0}}"
DAILY_GATE = f"{GATE}, where: day = :run_date"
MOVE = "type: dtp, source: psa, target: cube"


def chain(name="C", start="api", head="", **steps):
    listed = "".join(f"  {step}: {keys}\n" for step, keys in steps.items())
    return f"---\nchain: {name}\nstart: {start}\n{head}\nsteps:\n{listed}"


def gated(guard=DAILY_GATE, move=MOVE, head=""):
    return chain(head=head, LOAD=LOAD, DQ=f"{{{guard}, after: LOAD}}", MOVE=f"{{{move}, after: DQ}}")


def deliver(pc, day, amount):
    pc.write(f"s_2026-01-0{day}.csv", f"amount,day\n{amount},2026-01-0{day}\n")
    return "--date", f"2026-01-0{day}"


def night(pc, day, amount, code=0):
    return pc.json("run", "C", *deliver(pc, day, amount), code=code)


def published(pc, table="cube"):
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
        is_there = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone()
        return sorted(row[0] for row in db.execute(f"SELECT amount FROM {table}")) if is_there else []


def refusal(pc, run):
    return " ".join(pc("log", run).stdout.split())


@pytest.mark.parametrize(
    ("way_out", "rows"),
    [
        (["skip", 1, "DQ"], [-1, 2]),
        (["requests", "delete", 1], [2]),
        (["repair", 1, "--from", "LOAD"], [1, 2]),
    ],
)
def test_a_failed_gate_holds_its_rows_until_they_pass_or_go(pc, way_out, rows):
    other = chain("OTHER", MOVE="{type: dtp, source: psa, target: mart, mode: full, after: start}")
    pc.activate(gated() + other)
    night(pc, 1, -1, code=1)
    pc("ack", 1)
    night(pc, 2, 2, code=1)
    assert "DQ has not let through, in run 1 of C" in refusal(pc, 2)
    assert "`pc skip 1 DQ`" in refusal(pc, 2)
    pc("run", "OTHER", code=1)
    assert published(pc) == published(pc, "mart") == []
    deliver(pc, 1, 1)
    pc(*way_out)
    pc("repair", 2)
    pc("repair", 3)
    assert published(pc) == published(pc, "mart") == rows


def test_a_hold_outlives_its_run_and_ends_when_the_gate_passes_on_the_whole_table(pc):
    pc.activate(gated())
    night(pc, 1, -1, code=1)
    pc("ack", 1)
    night(pc, 2, 2, code=1)
    pc("prune", "--older-than", "0s")
    pc("log", 1, code=2)
    pc("repair", 2, code=1)
    assert "That run is pruned" in refusal(pc, 2)
    pc.activate(gated(GATE))
    night(pc, 3, 3, code=1)
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db, db:
        db.execute("UPDATE psa SET amount = 1 WHERE amount = -1")
    night(pc, 4, 4)
    assert published(pc) == [1, 2, 3, 4]


def test_an_approval_holds_its_rows_while_it_waits_and_after_a_no_or_a_cancel(pc):
    other = chain("OTHER", MOVE=f"{{{MOVE}, after: start}}")
    pc.activate(gated("type: approval") + other)
    pc.wait_for(pc.start("C", *deliver(pc, 1, 1)), "waiting")
    pc("run", "OTHER", code=1)
    assert "`pc approve 1 DQ`" in refusal(pc, 2)
    for command, status in (("reject", "failed"), ("cancel", "cancelled")):
        pc(command, 1, "--reason", "no")
        pc.wait_for(1, status)
        pc("repair", 2, code=1)
        pc("repair", 1, "--detach")
        pc.wait_for(1, "waiting")
    assert published(pc) == []
    pc("approve", 1)
    pc.wait(1)
    pc("repair", 2)
    assert published(pc) == [1]


def test_a_gate_in_a_subchain_holds_what_a_sibling_has_loaded_even_through_a_full_transfer(pc):
    steps = {"IN": "start", "CHECK": "IN", "OUT": "CHECK"}
    copy = "{type: dtp, source: raw, target: psa, mode: full, after: LOAD}"
    pc.activate(
        chain(**{name: f"{{type: chain, chain: {name}, after: {after}}}" for name, after in steps.items()})
        + chain("IN", LOAD=LOAD.replace("psa", "raw"), COPY=copy)
        + chain("CHECK", DQ=f"{{{DAILY_GATE}, after: start}}")
        + chain("OUT", MOVE=f"{{{MOVE}, after: start}}")
    )
    night(pc, 1, -1, code=1)
    second = night(pc, 2, 2, code=1)
    assert "in run 3 of CHECK" in refusal(pc, "OUT")
    pc("skip", 3, "DQ")
    pc.wait(1)
    pc("repair", second["id"])
    assert published(pc) == [-1, 2]


def test_a_gate_holds_what_another_chain_has_loaded_since_it_last_ran(pc):
    publish = chain("OUT", DQ=f"{{{DAILY_GATE}, after: start}}", MOVE=f"{{{MOVE}, after: DQ}}")
    pc.activate(chain(LOAD=LOAD) + publish)
    for day, amount in ((1, -1), (2, 2)):
        night(pc, day, amount)
        pc("run", "OUT", "--date", f"2026-01-0{day}", code=1)
    assert "in run 2 of OUT" in refusal(pc, 4)
    pc("requests", "delete", 1)
    pc("repair", 4)
    assert published(pc) == [2]


def test_an_item_leaves_the_rows_of_another_that_is_on_its_way_to_the_gate(pc):
    pause = "{run: 'touch $CC; until test -e FR -a -e go_$CC; do sleep 0.05; done', after: LOAD}"
    load = LOAD.replace("s_${run.date}", "${params.CC}").replace("day: date", "cc: text")
    gate = f"{{{GATE}, where: cc = :CC, after: PAUSE}}"
    pc.write("DE.csv", "amount,cc\n1,DE\n")
    pc.write("FR.csv", "amount,cc\n-2,FR\n")
    pc.write("go_DE", "")
    pc.activate(
        chain(EACH="{type: chain, chain: ONE, for_each: {CC: [DE, FR]}, after: start}")
        + chain(
            "ONE",
            head="overlap: allow\nparams: {CC: DE}",
            LOAD=load,
            PAUSE=pause,
            DQ=gate,
            MOVE=f"{{{MOVE}, after: DQ}}",
        )
    )
    pc.start("C")
    wait_until(lambda: (pc.root / "FR").exists())
    pc.wait_for(2, "success")
    pc.write("go_FR", "")
    pc.wait_for(1, "failed")
    assert published(pc) == [1]
    pc("skip", 3, "DQ")
    assert published(pc) == [-2, 1]


def test_rows_are_held_when_their_run_crashes_before_the_gate(pc):
    pause = "{run: 'echo $PPID > runner; sleep 60', after: LOAD}"
    steps = {"LOAD": LOAD, "PAUSE": pause, "DQ": f"{{{DAILY_GATE}, after: PAUSE}}"}
    pc.write("pc.yaml", "autostart: false")
    pc.activate(chain(**steps) + chain("OTHER", MOVE=f"{{{MOVE}, after: start}}"))
    pc.start("C", *deliver(pc, 1, -1))
    os.kill(int(wait_until(lambda: pc.lines("runner"))[0]), signal.SIGKILL)
    pc("run", "OTHER", code=1)
    assert "in run 1 of C" in refusal(pc, 2)


def test_rows_that_were_moved_before_their_gate_failed_hold_nothing_up(pc):
    pc.activate(chain(LOAD=LOAD, MOVE=f"{{{MOVE}, after: LOAD}}", DQ=f"{{{DAILY_GATE}, after: MOVE}}"))
    night(pc, 1, -1, code=1)
    assert steps_of(night(pc, 2, 2))["MOVE"]["outputs"]["rows"] == "1"


@pytest.mark.parametrize("kind", ["snapshot", "delta"])
def test_a_history_never_gets_the_rows_that_a_gate_has_stopped(pc, kind):
    load = "type: infopackage, source: warehouse, query: select * from t, target: psa, after: start, "
    load += "snapshot: true" if kind == "snapshot" else "delta_by: day, key: id"
    keep = f"{{{MOVE}, key: id, history: {{}}, after: DQ}}"
    pc.activate(chain(LOAD=f"{{{load}}}", DQ=f"{{{GATE}, after: LOAD}}", KEEP=keep))
    for day, amount in [("2026-01-01", 1), ("2026-01-02", -2), ("2026-01-03", 3)]:
        with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
            db.executescript(
                f"drop table if exists t; create table t as select 1 id, {amount} amount, '{day}' day"
            )
        pc("run", "C", "--date", day, code=int(amount < 0 or (amount, kind) == (3, "snapshot")))
    if kind == "snapshot":
        assert "`pc requests delete 3`, and then `pc repair 3`" in refusal(pc, 3)
        pc("requests", "delete", 3)
        pc("repair", 3)
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
        found = db.execute("select amount, valid_to from cube order by amount").fetchall()
    assert found == [(1, "2026-01-03"), (3, None)]


SNAPSHOTS = (
    "{type: infopackage, file: 's_*.csv', target: psa, snapshot: true, settle: 0, optional: true, "
    "fields: {amount: integer, day: date}, after: start}"
)
KEEP = f"{{{MOVE}, key: day, history: {{}}, after: DQ}}"


def test_behind_a_gate_a_history_takes_older_snapshots_that_pass_or_are_let_through(pc):
    pc.activate(chain(LOAD=SNAPSHOTS, DQ=f"{{{DAILY_GATE}, after: LOAD}}", KEEP=KEEP))
    deliver(pc, 2, 2)
    night(pc, 3, 3)
    assert published(pc) == [2, 3]
    deliver(pc, 1, -1)
    night(pc, 4, 4, code=1)
    assert "s_2026-01-01.csv (request 3) in psa breaks 1 rule" in refusal(pc, 2)
    assert "`pc skip 2 DQ`" in refusal(pc, 2)
    assert published(pc) == [2, 3]
    pc("skip", 2, "DQ")
    night(pc, 5, 5)
    assert published(pc) == [-1, 2, 3, 4, 5]


@pytest.mark.parametrize("cure", ["correct", "delete", "skip"])
def test_a_history_gets_the_good_snapshots_of_the_nights_on_which_its_gate_was_red(pc, cure):
    pc.activate(chain(LOAD=SNAPSHOTS, DQ=f"{{{GATE}, after: LOAD}}", KEEP=KEEP))
    night(pc, 1, 1)
    for day, amount in [(2, -2), (3, 3), (4, 4), (5, 5)]:
        night(pc, day, amount, code=1)
    if cure == "correct":
        deliver(pc, 2, 2)
        pc("repair", 5, "--from", "LOAD")
    elif cure == "delete":
        pc("requests", "delete", 3)
        (pc.root / "s_2026-01-02.csv").unlink()
        pc("repair", 5)
    else:
        for run in (5, 4, 3, 2):
            pc("skip", run, "DQ", code=int(run > 2))
    assert published(pc) == sorted([1, 3, 4, 5, *{"correct": [2], "delete": [], "skip": [-2]}[cure]])


def test_a_snapshot_that_is_loaded_again_for_its_day_corrects_the_one_that_a_gate_has_stopped(pc):
    load = "type: infopackage, source: warehouse, query: select * from t, snapshot: true, target: psa"
    pc.activate(chain(LOAD=f"{{{load}, after: start}}", DQ=f"{{{GATE}, after: LOAD}}", KEEP=KEEP))
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
        db.executescript("create table t as select -1 amount, '2026-01-01' day")
        pc("run", "C", "--date", "2026-01-01", code=1)
        db.executescript("update t set amount = 1")
    pc("run", "C", "--date", "2026-01-01")
    assert published(pc) == [1]


def test_a_gate_tests_the_snapshots_that_another_chain_has_loaded_and_replaced(pc):
    pc.activate(chain(LOAD=SNAPSHOTS) + chain("OUT", DQ=f"{{{GATE}, after: start}}", KEEP=KEEP))
    for day, amount in [(1, 1), (2, -2), (3, 3)]:
        night(pc, day, amount)
    pc("run", "OUT", code=1)
    assert "`pc requests delete 2`, move the file away, and then `pc repair 4`" in refusal(pc, 4)
    pc("requests", "delete", 2)
    (pc.root / "s_2026-01-02.csv").unlink()
    pc("repair", 4)
    assert published(pc) == [1, 3]


@pytest.mark.parametrize("days", [(1,), (3, 4)], ids=["late", "replaced"])
def test_an_approval_holds_the_older_snapshots_of_its_run(pc, days):
    pc.activate(chain(LOAD=SNAPSHOTS, DQ="{type: approval, after: LOAD}", KEEP=KEEP))
    pc.wait_for(pc.start("C", *deliver(pc, 2, 2)), "waiting")
    pc("approve", 1)
    pc.wait(1)
    for day in days:
        deliver(pc, day, -day)
    pc.wait_for(pc.start("C"), "waiting")
    pc("reject", 2, "--reason", "no")
    pc.wait_for(2, "failed")
    pc.wait_for(pc.start("C", *deliver(pc, 5, 5)), "waiting")
    pc("approve", 3, code=None)
    pc.wait_for(3, "failed")
    assert "DQ has not let through, in run 2 of C" in refusal(pc, 3)
    pc("requests", "delete", 3)
    pc("repair", 3)
    assert published(pc) == [2, 5]


@pytest.mark.parametrize("is_in_subchain", [False, True])
def test_what_a_repair_replaces_before_the_gate_has_passed_it_is_no_past(pc, is_in_subchain):
    load = "{type: infopackage, source: warehouse, query: select * from t, target: psa, after: start, "
    load += "delta_by: day, key: id}"
    first = "{type: chain, chain: IN, after: start}" if is_in_subchain else load
    keep = f"{{{MOVE}, key: id, history: {{from: day}}, after: DQ}}"
    pc.activate(
        chain(LOAD=first, DQ=f"{{{GATE}, after: LOAD}}", KEEP=keep) + chain("IN", LOAD=load) * is_in_subchain
    )
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
        db.executescript("create table t (id integer, amount integer, day date)")
        db.executescript("insert into t values (1, -1, '2026-01-01')")
        pc("run", "C", code=1)
        db.executescript("update t set amount = 2, day = '2026-01-02'")
    pc("repair", 1, "--from", "LOAD")
    assert published(pc) == [2]


@pytest.mark.parametrize("load", [LOAD, SNAPSHOTS], ids=["added", "replacing"])
def test_a_transfer_does_not_move_what_another_chain_has_loaded_after_its_gate(pc, load):
    steps = {"DQ": f"{{{GATE}, after: start}}", "ASK": "{type: approval, after: DQ}"}
    pc.activate(chain(LOAD=load) + chain("OUT", **steps, MOVE=f"{{{MOVE}, after: ASK}}"))
    night(pc, 1, 1)
    pc.wait_for(pc.start("OUT"), "waiting")
    night(pc, 2, -2)
    pc("approve", 2)
    pc.wait_for(2, "success" if load == LOAD else "failed")
    assert published(pc) == ([1] if load == LOAD else [])
    if load == SNAPSHOTS:
        assert "`pc repair 2 --from DQ`" in refusal(pc, 2)
        night(pc, 3, 3)
        pc("repair", 2, "--from", "DQ", "--detach")
        pc.wait_for(2, "waiting")
        pc("approve", 2)
        pc.wait(2)
        assert published(pc) == [3]


def test_a_gate_that_is_repaired_lets_the_correction_of_another_chain_pass(pc):
    pc.activate(
        chain(LOAD=LOAD) + chain("OUT", DQ=f"{{{GATE}, after: start}}", MOVE=f"{{{MOVE}, after: DQ}}")
    )
    night(pc, 1, -1)
    pc("run", "OUT", code=1)
    night(pc, 1, 1)
    pc("repair", 2)
    assert published(pc) == [1]


def test_what_another_chain_loads_while_a_subchain_has_yet_to_come_to_its_gate_is_moved(pc):
    out = chain("OUT", CALL="{type: chain, chain: CHECK, after: start}", MOVE=f"{{{MOVE}, after: CALL}}")
    check = chain("CHECK", ASK="{type: approval, after: start}", DQ=f"{{{GATE}, after: ASK}}")
    pc.activate(chain(LOAD=LOAD) + out + check)
    pc.wait_for(pc.start("OUT"), "waiting")
    night(pc, 1, 1)
    pc("approve", 2)
    pc.wait_for(1, "success")
    assert published(pc) == [1]
