"""A state and a warehouse of format 2 go on, with nothing asked, loaded twice or lost.

pc 0.2 made the dumps in format2/ with the chains beside them. It ran NIGHT after `prepare` for 1, and for 2.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pcli.warehouse.db.registry import connect

STORED = Path(__file__).parent / "format2"
CHAINS = (STORED / "chains.yaml").read_text()


def prepare(pc, night):
    """Each night adds a file, a line and some rows, and changes order 1."""
    pc.write(f"inbox/sales_2026-12-0{night}.csv", f"id,amount\n1,{night}1\n{night + 1},{night}2\n9,bad\n")
    pc.write("inbox/journal.csv", "amount\n" + "".join(f"{each}\n" for each in range(1, night + 1)))
    pc.write("drop/DE.csv", f"amount\n{night}3\n")
    pc.write("drop/FR.csv", f"amount\n{night}4\n")
    stamp = f"'2020-01-0{night} 10:00:00'"
    with closing(sqlite3.connect(pc.root / "erp.db")) as erp:
        erp.executescript(f"""
            create table if not exists orders (
                id integer primary key, cc text, amount integer, changed_at timestamp);
            create table if not exists clicks (amount integer, created_at timestamp);
            replace into orders values (1, 'DE', {night}5, {stamp}), ({night + 1}, 'FR', {night}6, {stamp});
            delete from clicks;
            insert into clicks values ({night}7, {stamp});
        """)


@pytest.fixture
def old(pc, warehouse):
    connections = f'{{warehouse: "{warehouse.url}", erp: "sqlite:///erp.db"}}'
    pc.write("pc.yaml", f"autostart: false\nconnections: {connections}")
    pc.write("chains/chains.yaml", CHAINS)
    (pc.root / ".pc").mkdir()
    with closing(sqlite3.connect(pc.root / ".pc/state.db")) as state:
        state.executescript((STORED / "state.sql").read_text())
    with connect(warehouse.url) as db, db.transaction():
        for statement in (STORED / f"{warehouse.kind}.sql").read_text().split(";\n")[:-1]:
            db.execute(statement)
    for night in (1, 2):
        prepare(pc, night)
    return pc


def amounts(warehouse, table):
    return sorted(map(int, warehouse.column(f"select amount from {table}")))


def test_an_unchanged_chain_is_asked_nothing_and_its_nights_stay_green(old, warehouse):
    assert old.json("activate")["changes"] == []
    for night in (3, 4):
        prepare(old, night)
        old("run", "NIGHT")
    sales, orders = [11, 12, 21, 22, 31, 32, 41, 42], [16, 26, 36, 45, 46]
    expected = {
        "psa": sales, "cube": [each * 2 for each in sales], "items": [12, 22, 32, 41, 42],
        "facts": orders, "own": orders, "prices": orders, "parts": orders, "wholes": orders,
        "journal": [1, 2, 3, 4], "visits": [17, 27, 37, 47], "stock": [43, 44], "tagged": [43, 44],
    }  # fmt: skip
    assert {table: amounts(warehouse, table) for table in expected} == expected
    assert warehouse.rows("select cc, amount from tagged order by 1") == [("DE", "43"), ("FR", "44")]


def test_a_dry_run_leaves_the_warehouse_in_its_format(old, warehouse):
    for table in ("cube", "items"):
        assert not old.json("table", "rebuild", table, "--dry-run")["differs"]
    assert warehouse.column("select number from _pc_format") == ["2"]


def test_a_delta_that_is_narrowed_at_the_upgrade_drops_only_what_it_leaves_out(old, warehouse):
    old.write(
        "chains/chains.yaml", CHAINS.replace("from orders, delta_by", "from orders where id <> 2, delta_by")
    )
    with closing(sqlite3.connect(old.root / "erp.db")) as erp:
        erp.executescript("delete from orders where id = 3")
    old("activate", "--rebuild")
    prepare(old, 3)
    old("run", "NIGHT")
    assert amounts(warehouse, "facts") == [26, 35, 36]


def test_old_rows_follow_a_rebuild_a_rename_and_a_correction(old, warehouse):
    edited = CHAINS.replace("amount * 2", "amount * 3").replace("FACTS", "MOVE").replace("PRICES", "LIST")
    old.write("chains/chains.yaml", edited)
    assert [each["step"] for each in old.json("activate", code=1)["changes"]] == ["CUBE"]
    old("activate", "--rebuild")
    prepare(old, 3)
    old.write("inbox/sales_2026-12-02.csv", "id,amount\n7,70\n")
    old.write("inbox/sales_2026-12-03.csv", "id,amount\n8,80\n")
    old("run", "NIGHT")
    assert amounts(warehouse, "cube") == [33, 36, 210, 240]
    assert amounts(warehouse, "items") == [11, 12, 70, 80]
    assert amounts(warehouse, "facts") == amounts(warehouse, "prices") == [16, 26, 35, 36]
    for table in ("cube", "items", "facts"):
        old("table", "rebuild", table, "--dry-run")
