"""Another package adds a source and a target database."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "example_warehouse_plugin"
CHAIN = """
    chain: C
    start: api
    steps:
      LOAD: {type: infopackage, file: "acme://sales_*", target: stage, fields: {id: integer, day: date},
             changed: replace, max_errors: 1, after: start}
      MOVE: {type: dtp, source: stage, target: mart, key: [id], after: LOAD}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", folder, PACKAGE], check=True, capture_output=True)
    return str(folder)


def shelve(pc, **entries):
    """Each entry has its version, and then the ids of its rows."""
    text = ""
    for name, (version, *ids) in entries.items():
        rows = ", ".join(f"{{id = {each!r}, day = 2027-01-02, note = 'n{each}'}}" for each in ids)
        text += f"{name} = {{version = '{version}', rows = [{rows}]}}\n"
    pc.write("shelf.toml", text)


def column(pc, name="id"):
    with closing(sqlite3.connect(pc.root / "w.db")) as warehouse:
        return [value for (value,) in warehouse.execute(f"SELECT {name} FROM mart ORDER BY id")]


def test_they_get_deliveries_corrections_rejected_rows_rebuilds_and_take_backs(pc, site):
    pc.env["PYTHONPATH"] = site
    pc.write("pc.yaml", "connections: {warehouse: 'plain:///w.db', acme: 'shelf:///shelf.toml'}")
    pc.activate(CHAIN)
    assert "the shelf cannot be read" in pc("run", "C", code=1).stdout

    shelve(pc, sales_1=("a", 1, 2), sales_2=("a", 3, "x"), other=("a", 9))
    pc("run", "C")
    assert (column(pc), column(pc, "day")) == ([1, 2, 3], ["2027-01-02"] * 3)
    assert "acme://sales_2:2" in pc("requests", 2).stdout

    shelve(pc, sales_1=("b", 1, 4), sales_2=("a", 3, "x"))
    log = pc("log", pc.json("run", "C")["id"], "LOAD").stdout
    assert ("fetching sales_1" in log, "fetching sales_2" in log, column(pc)) == (True, False, [1, 3, 4])

    pc.write("chains/chains.yaml", CHAIN.replace("day: date", "day: date, note: text"))
    pc("activate", "--rebuild")
    pc("run", "C")
    assert column(pc, "note") == ["n1", "n3", "n4"]

    pc("requests", "delete", 4)
    assert column(pc) == [3]


def test_the_check_knows_their_connections(pc, site):
    pc.write("pc.yaml", "connections: {warehouse: 'plain:///w.db', acme: 'shelf:///shelf.toml'}")
    pc.write("chains/c.yaml", CHAIN)
    pc("check", code=1)
    pc.env["PYTHONPATH"] = site
    pc("check")
    for connections, message in [
        ("{acme: 'shelf:///shelf.txt'}", "a shelf is a .toml file"),
        ("{acme: 'plain:///w.db'}", "acme is no place for files"),
        ("{warehouse: 'shelf:///shelf.toml'}", "warehouse is no database"),
    ]:
        pc.write("pc.yaml", f"connections: {connections}")
        assert any(message in each["message"] for each in pc.json("check", code=1))


def test_a_process_type_imports_no_database():
    code = "import sys, pcli.plugin; sys.exit('pcli.warehouse.db.base' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
