"""What `pc activate` asks when a load or transfer has changed, and what then becomes of the rows."""

import sqlite3
from contextlib import closing

import pytest

from tests.warehouses import Warehouse

CHAIN = """
    chain: SALES
    start: api
    params: {RATE: "2"}
    steps:
      LOAD: {type: infopackage, file: "in/*.csv", target: psa, settle: 0s,
             fields: {id: integer, amount: integer}, after: start}
      MOVE: {type: dtp, source: psa, target: cube, select: {id: id, net: amount * :RATE}, after: LOAD}
"""
EDITED = CHAIN.replace("amount * :RATE", "amount * :RATE + 1")


def nets(pc):
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
        return [net for (net,) in db.execute("select net from cube order by id")]


def night(pc, number, *options):
    pc.write(f"in/{number}.csv", f"id,amount\n{number},{number}0\n")
    pc("run", "SALES", *options)
    return nets(pc)


def activate(pc, text, *options, code=0):
    pc.write("chains/chains.yaml", text)
    return pc.json("activate", *options, code=code)


def refusals(pc, text, *options):
    found = activate(pc, text, *options, code=1)["problems"]
    return [(each["code"], each["step"]) for each in found if each["severity"] == "error"]


@pytest.fixture
def loaded(pc):
    pc.activate(CHAIN)
    assert night(pc, 1) == [20]
    return pc


def test_a_changed_formula_is_refused_until_a_person_decides(loaded):
    (problem,) = activate(loaded, EDITED, code=1)["problems"]
    assert (problem["code"], problem["line"]) == ("undecided-change", 7)
    assert all(
        word in problem["message"] for word in ("MOVE", "cube", "`select`", "--rebuild", "--keep-rows")
    )
    assert night(loaded, 2) == [20, 40]
    assert activate(loaded, EDITED, "--keep-rows")["changes"][0]["decision"] == "keep"
    assert night(loaded, 3) == [20, 40, 61]
    assert activate(loaded, EDITED.replace("MOVE", "RENAMED"))["changes"] == []
    assert night(loaded, 4) == [20, 40, 61, 81]


@pytest.mark.parametrize("keys", ["settle: 0s", "settle: 0s, snapshot: true"])
def test_a_load_with_another_type_is_refused_by_day(loaded, keys):
    edited = CHAIN.replace("amount: integer", "amount: date").replace("settle: 0s", keys)
    assert refusals(loaded, edited, "--rebuild") == [("changed-type", "LOAD")]


@pytest.mark.parametrize("keys", ['file: "in/*.csv", header: false,', "source: warehouse, query: select 1,"])
def test_a_field_has_other_names_only_in_a_file_with_a_header(pc, keys):
    edited = CHAIN.replace("amount: integer", "amount: {type: integer, from: [gross]}").replace(
        " settle: 0s,", ""
    )
    assert refusals(pc, edited.replace('file: "in/*.csv",', keys)) == [("bad-value", "LOAD")]


def test_a_wider_type_needs_a_rebuild_that_can_work(loaded):
    warehouse = Warehouse(f"sqlite:///{loaded.root}/warehouse.db")
    edited = CHAIN.replace("amount: integer", "amount: {type: decimal, from: [amount, gross]}")
    assert refusals(loaded, edited, "--keep-rows") == [("changed-type", "LOAD")]
    warehouse.sql("create view amounts as select amount from psa")
    assert refusals(loaded, edited, "--rebuild") == [("changed-type", "LOAD")]
    warehouse.sql("drop view amounts")
    activate(loaded, edited, "--rebuild")
    loaded.write("in/2026-01-03.csv", "id,gross\n3,0.25")
    loaded("run", "SALES", "--date", "2026-01-03")
    assert warehouse.column("select amount from psa where id = 3") == ["0.25"]


def test_a_day_that_is_loaded_needs_no_new_file_after_a_default_has_changed(loaded):
    activate(loaded, CHAIN.replace('RATE: "2"', 'RATE: "3"'), "--rebuild")
    loaded("run", "SALES")
    assert nets(loaded) == [30]


def test_nothing_is_asked_where_the_old_rows_would_come_out_the_same(loaded):
    for old, new in [
        ("SALES", "SALES\n    description: The same"),
        ("amount * :RATE", '"AMOUNT*:rate -- net"'),
        ("settle: 0s", "settle: 0s, changed: replace, decimal: comma, max_errors: 3"),
        ("LOAD", "FETCH"),
        ("in/*.csv", "in/[0-9].csv"),
        ("target: cube", "target: other"),
    ]:
        assert activate(loaded, CHAIN.replace(old, new))["changes"] == []
        assert activate(loaded, CHAIN)["changes"] == []
    assert night(loaded, 2) == [20, 40]


def test_nothing_is_asked_of_a_step_that_has_never_loaded(pc):
    pc.activate(CHAIN)
    assert activate(pc, EDITED)["changes"] == []
    assert not (pc.root / "warehouse.db").exists()


def test_a_step_that_is_renamed_and_edited_at_once_keeps_its_feed_by_a_decision(loaded):
    both = EDITED.replace("LOAD", "FETCH").replace("settle: 0s", "settle: 0s, timezone: UTC")
    both = both.replace("MOVE", "PUSH")
    assert refusals(loaded, both) == [("undecided-change", "FETCH"), ("undecided-change", "PUSH")]
    activate(loaded, both, "--keep-rows")
    assert night(loaded, 2) == [20, 41]


def test_a_step_that_comes_back_changed_is_asked_about_and_so_is_one_of_a_lost_state(loaded):
    activate(loaded, CHAIN.rpartition("MOVE")[0])
    assert refusals(loaded, EDITED) == [("undecided-change", "MOVE")]
    loaded.write("pc.yaml", "state_dir: elsewhere")
    assert refusals(loaded, EDITED) == [("undecided-change", "MOVE")]


def test_a_rollback_asks_nothing_and_names_the_tables_that_it_leaves_mixed(loaded):
    activate(loaded, EDITED.replace("after: LOAD", "on_change: keep, after: LOAD"))
    assert night(loaded, 2) == [20, 41]
    assert "pc table rebuild cube" in loaded("rollback", "SALES").stderr
    assert night(loaded, 3) == [20, 41, 60]


def test_the_cure_that_a_rollback_names_for_a_load_reads_its_files_again(loaded):
    activate(loaded, CHAIN.replace("settle: 0s", "settle: 0s, nulls: ['20']"), "--keep-rows")
    assert night(loaded, 2) == [20, None]
    cure = loaded("rollback", "SALES").stderr.partition("To make them again: pc ")[2].splitlines()[0]
    loaded(*cure.split())
    assert nets(loaded) == [20, 40]


def test_rows_that_nobody_has_decided_on_stop_the_step(loaded):
    loaded.write("chains/chains.yaml", EDITED)
    assert night(loaded, 2, "--draft", "--write") == [20, 41]
    loaded.write("chains/chains.yaml", CHAIN)
    loaded.write("in/3.csv", "id,amount\n3,30\n")
    told = " ".join(loaded("run", "SALES", code=1).stdout.split())
    assert "a trial made" in told and "pc requests delete 4" in told and "--keep-rows" in told
    loaded("activate", "SALES", "--keep-rows")
    loaded("repair", "SALES")
    assert nets(loaded) == [20, 41, 60]


@pytest.mark.parametrize(
    ("cure", "expected"),
    [
        ("requests delete 4", [20, 41, 61]),
        ("activate SALES --keep-rows", [20, 1040, 61]),
        ("activate SALES --rebuild", [21, 41, 61]),
    ],
)
def test_an_earlier_decision_to_keep_rows_does_not_cover_those_of_a_draft(loaded, cure, expected):
    activate(loaded, EDITED, "--keep-rows")
    loaded.write("chains/chains.yaml", EDITED.replace("+ 1", "+ 1000"))
    assert night(loaded, 2, "--draft", "--write") == [20, 1040]
    loaded.write("chains/chains.yaml", EDITED)
    loaded.write("in/3.csv", "id,amount\n3,30\n")
    assert "pc requests delete 4" in " ".join(loaded("run", "SALES", code=1).stdout.split())
    loaded(*cure.split())
    loaded("repair", "SALES")
    assert nets(loaded) == expected


@pytest.fixture
def failed(loaded):
    """Run 2 has found no file, and now there is one."""
    loaded("run", "SALES", "--date", "yesterday", code=1)
    loaded.write("in/2.csv", "id,amount\n2,20\n")
    return loaded


def test_an_old_run_loads_and_moves_as_the_active_version_does(failed):
    renamed = CHAIN.replace("MOVE", "PUSH").replace("LOAD", "FETCH")
    activate(failed, renamed)
    edited = renamed.replace(":RATE", ":RATE + amount + :MORE").replace('"2"', '"3", MORE: "1"')
    activate(failed, edited.replace("settle: 0s", "settle: 0s, nulls: ['30']"), "--rebuild")
    failed.write("in/3.csv", "id,amount\n3,30\n")
    failed("repair", "2")
    assert nets(failed) == [41, 81, None]
    failed("table", "rebuild", "cube", "--dry-run")


def test_a_repair_makes_rows_with_todays_default(failed):
    activate(failed, CHAIN.replace('RATE: "2"', 'RATE: "3"'), "--keep-rows")
    failed("repair", "2")
    assert nets(failed) == [20, 60]


def test_a_run_of_a_version_that_was_rolled_back_writes_the_restored_formula(loaded):
    activate(loaded, EDITED.replace("MOVE", "PUSH"), "--keep-rows")
    loaded("run", "SALES", "--date", "yesterday", code=1)
    loaded("rollback", "SALES")
    loaded.write("in/2.csv", "id,amount\n2,20\n")
    loaded("repair", "2")
    assert nets(loaded) == [20, 40]


def test_an_old_trial_of_some_steps_writes_the_active_formula(failed):
    (failed.root / "in/2.csv").rename(failed.root / "late.csv")
    failed("run", "SALES", "--date", "yesterday", "--from", "LOAD", "--write", code=1)
    activate(failed, EDITED.replace("MOVE", "PUSH"), "--keep-rows")
    (failed.root / "late.csv").rename(failed.root / "in/2.csv")
    failed("repair", "3")
    assert nets(failed) == [20, 41]


def test_an_old_run_stops_at_a_table_that_it_cannot_fill_as_the_active_version_does(failed):
    edited = CHAIN.replace("MOVE", "PUSH").replace("target: psa", "target: raw")
    activate(failed, edited.replace("source: psa", "source: raw"), "--keep-rows")
    told = " ".join(failed("repair", "2", code=1).stdout.split())
    assert "cube is now filled by PUSH in SALES" in told and "pc run SALES --date" in told
    assert nets(failed) == [20]


def test_a_day_with_no_new_file_goes_on_by_the_command_that_its_error_names(loaded):
    told = " ".join(loaded("run", "SALES", "--date", "yesterday", code=1).stdout.split())
    loaded(*told.partition("To go on without one: `pc ")[2].partition("`")[0].split())
    assert loaded.json("status")["ok"]


def test_a_transfer_may_not_name_a_column_that_is_no_longer_loaded(loaded):
    assert refusals(loaded, CHAIN.replace("amount: integer", "gross: integer")) == [("lost-column", "MOVE")]


def test_a_snapshot_for_each_file_is_refused_at_any_depth(pc):
    pc.write("chains/chains.yaml", """
        chain: TOP
        start: api
        steps: {EACH: {type: chain, chain: ONE, for_each: {F: {file: "in/*.csv"}}, after: start}}
        ---
        chain: ONE
        start: api
        params: [F]
        steps:
          LOAD: {type: infopackage, file: "${params.F}", target: psa, fields: {id: text}, snapshot: true,
                 after: start}
    """)  # fmt: skip
    assert [each["code"] for each in pc.json("check", code=1)] == ["snapshot-per-file"]


def test_snapshots_that_read_alike_stay_apart_if_their_runs_name_the_file(pc):
    load = "{type: infopackage, file: '${env.FILE}', target: cube, snapshot: true, settle: 0s, after: start"
    steps = f"steps: {{LOAD: {load}, fields: {{id: integer, net: integer}}}}}}"
    for number, name in enumerate(["NORTH", "SOUTH"], 1):
        pc.write(f"{name}.csv", f"id,net\n{number},{number}0\n")
        pc.activate(f"chain: {name}\nstart: api\nenv: {{FILE: {name}.csv}}\n{steps}", f"chains/{name}.yaml")
        pc("run", name)
    assert nets(pc) == [10, 20]
