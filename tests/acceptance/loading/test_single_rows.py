"""`pc table erase`, `pc table trace` and `pc where-used --downstream`."""

import sqlite3
from contextlib import closing

import pytest

CHAINS = """
    chain: NIGHT
    start: api
    steps: {PART: {type: chain, chain: PEOPLE, after: start}}
    ---
    chain: PEOPLE
    start: api
    steps:
      LOAD: {type: infopackage, file: "in/*.csv", target: psa, settle: 0s, max_errors: 1, connection: dwh,
             fields: {mail: text, name: text, age: integer}, after: start}
      MOVE: {type: dtp, source: psa, target: dso, key: [mail], connection: dwh, after: LOAD}
      MART: {type: dtp, source: dso, target: mart, key: [name], select: {name: name}, connection: dwh,
             after: MOVE}
    ---
    chain: REPORT
    start: api
    steps:
      GATE: {type: quality, table: mart, expect: {not_null: [name]}, connection: dwh, after: start}
      SEND: {type: export, query: select * from mart, file: out/names.csv, connection: dwh, after: GATE}
      SUMS: {type: sql, sql: create table sums as select count(*) from dso, connection: dwh, after: GATE}
      VIEW: {type: sql, sql: select * from some_view, connection: dwh, after: GATE}
      ELSEWHERE: {type: dtp, source: psa, target: unrelated, after: start}
"""
ERASE = ["table", "erase", "psa", "mail=anna@example.org", "--connection", "dwh"]
on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


@pytest.fixture
def project(pc, warehouse):
    pc.write("pc.yaml", f'autostart: false\nconnections: {{dwh: "{warehouse.url}"}}')
    pc.activate(CHAINS)
    return pc


def night(pc, number, *rows, code=0):
    pc.write(f"in/{number}.csv", "\n".join(["Customers", "mail,name,age", *rows]))
    pc("run", "NIGHT", code=code)


def state_text(pc):
    """Of every table of the state, and of every other file beside it."""
    (state,) = pc.root.rglob("state.db")
    with closing(sqlite3.connect(state)) as db:
        tables = "\n".join(db.iterdump())
    files = (each for each in state.parent.rglob("*") if each.is_file() and "state.db" not in each.name)
    return "\n".join([tables, *(each.read_text(errors="replace") for each in files)]).lower()


@on_sqlite
def test_an_erased_row_is_neither_in_the_warehouse_nor_in_the_state_until_it_is_undone(project, warehouse):
    night(project, 1, "bob@example.org,Bob,1", "anna@example.org,A,anna1", "anna@example.org,A,anna2", code=1)
    night(project, 1, "bob@example.org,Bob,1", "anna@example.org,Anna,2", "anna@example.org,A,anna3")
    assert "anna1" in state_text(project)
    assert "anna3" in state_text(project)
    dry = project.json(*ERASE, "--dry-run")
    assert {each["table"]: each["rows"] for each in dry["tables"]} == {
        "psa": 1,
        "dso": 1,
        "mart": 1,
        "psa_errors": 3,
    }
    assert [each["name"] for each in dry["not_reached"][:4]] == [
        "in/1.csv", "out/names.csv", "SUMS in REPORT", "VIEW in REPORT",
    ]  # fmt: skip
    assert "mart" in warehouse.tables_with("anna")
    assert "in/1.csv" in project(*ERASE, "--reason", "asked by Anna@example.org").stdout
    night(project, 2, "anna@example.org,Anna,3", "cy@example.org,Cy,4")
    assert "left out 1 erased row" in project("log", "PEOPLE", "LOAD").stdout
    assert warehouse.tables_with("anna") == set()
    assert "anna" not in state_text(project)
    assert "erased 6 rows by mail from psa" in project("log", "--journal").stdout
    assert "Erase the rows in psa" in project("table", "erase", "mart", "name=Cy", *ERASE[4:], code=2).stderr
    project(*ERASE, "--undo")
    assert "no erasure" in project(*ERASE, "--undo", code=2).stderr
    project("table", "rebuild", "psa", "--reread", *ERASE[4:])
    assert warehouse.column("select name from mart order by name") == ["Anna", "Bob", "Cy"]


def test_a_row_is_traced_through_each_table_to_its_line(project, warehouse):
    def trace():
        (row,) = project.json("table", "trace", "mart", "name=Cy", "--connection", "dwh")["rows"]
        return [
            (each["table"], each["request"], each["run"], each["still_there"]) for each in row["tables"]
        ], row["source"]

    project.write("in/0.csv", "mail,name,age\nd,Di,1\n")
    night(project, 1, 'a,"Anna\nMaria",1', "b,Bob,x", "", "c,Cy,3")
    source = {"kind": "file", "name": "in/1.csv", "row": 3, "line": 7}
    assert trace() == ([("mart", 3, 2, True), ("dso", 2, 2, True), ("psa", 1, 2, True)], source)
    warehouse.sql("delete from psa; delete from dso")
    assert trace() == ([("mart", 3, 2, True), ("dso", 2, 2, False), ("psa", 1, 2, False)], source)
    assert "No row" in project("table", "trace", "mart", "name=Zoe", "--connection", "dwh", code=1).stderr


@on_sqlite
def test_what_depends_on_a_table_is_followed_across_chains(project):
    found = project.json("where-used", "psa", "--downstream", "--connection", "dwh")
    assert [(each["table"], each["step"], each["writes"]) for each in found["steps"]] == [
        ("psa", "MOVE", ["dso"]), ("dso", "MART", ["mart"]), ("mart", "GATE", []),
        ("mart", "SEND", ["out/names.csv"]), ("dso", "SUMS", []),
    ]  # fmt: skip
    assert [(each["step"], each["names"]) for each in found["unseen_sql"]] == [
        ("SUMS", ["dso"]),
        ("VIEW", []),
    ]
    assert "unrelated" in project("where-used", "psa", "--downstream").stdout


def test_an_edited_history_is_offered_no_rebuild_and_still_comes_back_after_a_drop(pc, warehouse):
    def write(name):
        pc.write(
            "chains/c.yaml",
            f"""
            chain: C
            start: api
            steps:
              LOAD: {{type: infopackage, file: "c_*.csv", target: psa, snapshot: true, settle: 0s,
                     fields: {{id: integer, name: text}}, after: start}}
              KEEP: {{type: dtp, source: psa, target: hist, key: id, history: {{}}, after: LOAD,
                     select: {{id: id, name: {name}}}}}
            """,
        )

    def deliver(day, name, code=0):
        pc.write(f"c_2020-01-0{day}.csv", f"id,name\n1,{name}\n")
        pc("run", "C", code=code)

    pc.write("pc.yaml", f'autostart: false\nconnections: {{warehouse: "{warehouse.url}"}}')
    write("name")
    pc("activate")
    deliver(1, "Ada")
    deliver(2, "Bea")
    write("upper(name)")
    refused = pc("activate", code=1)
    assert "--keep-rows" in refused.stdout + refused.stderr
    assert "--rebuild" not in refused.stdout + refused.stderr
    pc("activate", "--keep-rows")
    warehouse.sql("drop table hist")
    deliver(3, "Cy", code=1)
    pc("table", "rebuild", "hist")
    pc("repair", 3)
    assert warehouse.rows("select name, valid_to from hist order by valid_from") == [
        ("Ada", "2020-01-02"), ("Bea", "2020-01-03"), ("CY", None),
    ]  # fmt: skip
