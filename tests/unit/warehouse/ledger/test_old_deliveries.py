"""Loads go on from the deliveries that pc 0.2 has recorded. Each table of the dump has a step of its name.

| table | what had loaded |
|---|---|
| apart | c.csv as a snapshot, with id 1 for CC=DE and 2 for CC=FR |
| grown | g.csv with 1, x, 2, and then with 3 appended |
| skipped | k1.csv with 1, 2, and k2.csv with 1, 2, 3, under `duplicates: skip` |
| days | s_20270101_a.csv with 1, 2, 3, and s_20270102_a.csv with 4 |
| packed | N.zip, with 1 in a.csv and 2 in b.csv |
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from tests.unit.warehouse.load.test_archives import of_ids
from tests.warehouses import Warehouse


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("w.db")) as db:
        db.executescript(Path(__file__).with_name("format2_files.sql").read_text())
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")

    def load(table, file, ids, params=None, **keys):
        content = ids if isinstance(ids, bytes) else "\n".join(["id", *ids, ""])
        caller = warehouse.caller(step=table, params=params or {})
        warehouse.load(file, {"id": "integer"}, content, caller, target=table, **keys)
        return "".join(warehouse.column(f"select id from {table} order by id"))

    return load


def test_snapshots_that_a_param_kept_apart_stay_apart(load):
    assert load("apart", "c.csv", "3", {"CC": "DE"}, snapshot=True) == "23"
    assert load("apart", "c.csv", "4", {"CC": "FR"}, snapshot=True) == "34"
    with pytest.raises(StepError, match="another value of CC"):
        load("apart", "c.csv", "5", {"CC": "IT"}, snapshot=True)


@pytest.mark.parametrize("ids", ["1x234", "43x21"])
def test_a_file_grows_on(load, ids):
    assert load("grown", "g.csv", ids, changed="add") == "1234"


def test_a_rewritten_file_whose_rows_are_all_cleared_does_not_load_twice(load):
    with connect("sqlite:///w.db") as db:
        expire(db, "grown", float("inf"), [])
    with pytest.raises(StepError, match="may have grown"):
        load("grown", "g.csv", "4321", changed="add")
    assert load("grown", "g.csv", "1x234", changed="add") == "4"


@pytest.mark.parametrize("ids", ["1234", "4321"])
def test_rows_that_were_passed_over_are_passed_over_again(load, ids):
    assert load("skipped", "k3.csv", ids, duplicates="skip") == "1234"


def test_an_old_file_is_known_and_compared_and_can_be_replaced(load):
    keys = {"from_name": "s_{day}_*"}
    assert load("days", "s_20270101_a.csv", "123", **keys) == "1234"
    with pytest.raises(StepError, match="correction"):
        load("days", "s_20270101_b.csv", "129", **keys)
    assert load("days", "s_20270101_b.csv", "129", replaces=["day"], **keys) == "1249"


def test_an_archive_is_replaced_whole(load):
    assert load("packed", "N.zip", of_ids(a=1), changed="replace") == "1"
