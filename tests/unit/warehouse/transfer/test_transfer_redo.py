"""A transfer makes rows again from its source: all after a change, and one when a key returns to it."""

import time
from pathlib import Path

import msgspec
import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger import feeds
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.retry import retry_request
from pcli.warehouse.specs import Delta, Identity, Transfer
from pcli.warehouse.transfer.transfer_redo import redo_obstacle

FIELDS = {"id": "integer", "n": "integer"}
TWICE = {"id": "id", "n": "n * 2"}


def load(warehouse, name, rows, **keys):
    content = "\n".join(["id,n", *rows.split()])
    return warehouse.load(f"{name}.csv", FIELDS, content, changed="replace", **keys)["request"]


def held(warehouse, table="cube", columns="id, n"):
    rows = warehouse.rows(f"select {columns} from {table} order by {columns}")
    return " ".join(",".join(map(str, row)) for row in rows)


def redo(warehouse, source="psa", target="cube", day="2027-01-09", **keys):
    caller = warehouse.caller(identity=Identity(decision="rebuild"), run_date=day)
    return warehouse.move(source, target, caller, **keys)


def rebuilding(warehouse, **keys):
    spec = msgspec.convert({"source": "psa", "target": "cube"} | keys, Transfer)
    return warehouse.calling(spec, warehouse.caller(identity=Identity(decision="rebuild")))


def obstacle(warehouse, reread=(), **keys):
    with connect(warehouse.url) as db:
        return redo_obstacle(
            db, *rebuilding(warehouse, **keys), feeds._find(db, "target = 'cube'", {})[:1], reread
        )


def clear(warehouse, table="psa", deltas=()):
    with connect(warehouse.url) as db:
        return expire(db, table, time.time(), deltas)


def take_back(warehouse, number):
    return delete_request(warehouse.url, Path(), number, "")


@pytest.mark.parametrize("key", [[], ["id"]])
def test_each_request_is_made_again_with_its_own_date_and_params_and_the_next_table_follows(warehouse, key):
    further = {"key": key, "select": {"id": "id", "n": "n", "day": "cast(:run_date as text)"}}
    for day, rows in ("01", "1,1 2,2"), ("02", "3,3 4,-4"):
        load(warehouse, day, rows)
        caller = warehouse.caller(run_date=f"2027-01-{day}", params={"P": day})
        warehouse.move(caller=caller, key=key, where="n > 0")
        warehouse.move("cube", "mart", warehouse.caller(run_date=f"2027-02-{day}"), **further)
    load(warehouse, "new", "5,5")
    caller = warehouse.caller(identity=Identity(decision="rebuild"), params={"P": "09"})
    select = TWICE | {"tag": "cast(:run_date as text) || '/' || :p"}
    assert warehouse.move(caller=caller, key=key, select=select, where="id > 1")["rows"] == 1
    assert held(warehouse, columns="id, n, tag") == (
        "2,4,2027-01-01/01 3,6,2027-01-02/02 4,-8,2027-01-02/02 5,10,2027-01-04/09"
    )
    warehouse.move("cube", "mart", warehouse.caller(run_date="2027-02-09"), **further)
    assert held(warehouse, "mart", "id, n, day") == (
        "2,4,2027-02-01 3,6,2027-02-02 4,-8,2027-02-02 5,10,2027-02-09"
    )
    take_back(warehouse, 4)
    assert held(warehouse) == held(warehouse, "mart") == "2,4 5,10"


@pytest.mark.parametrize("mode", ["delta", "full"])
def test_the_key_can_come_change_and_go(warehouse, mode):
    load(warehouse, "a", "1,1 1,2 2,2")
    warehouse.move(mode=mode)
    for key, rows in (["id"], "1,2 2,2"), (["n"], "1,1 2,2"), ([], "1,1 1,2 2,2"):
        redo(warehouse, key=key, mode=mode)
        assert held(warehouse) == rows


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_column_can_change_its_type_and_one_that_is_left_out_is_emptied(warehouse, key):
    warehouse.load("a.csv", FIELDS | {"word": "text"}, "id,n,word\n1,5,five\n")
    warehouse.move(key=key)
    warehouse.sql("create index mine on cube (n)")
    redo(warehouse, key=key, select={"id": "id", "n": "word"})
    assert warehouse.rows("select id, n, word from cube") == [("1", "five", None)]
    warehouse.sql("drop index mine")


def test_a_new_source_takes_the_place_of_the_old_one(warehouse):
    load(warehouse, "a", "1,1 2,2")
    warehouse.move(key=["id"])
    warehouse.move("cube", "mart", key=["id"])
    bad = load(warehouse, "b", "2,7 3,8", target="other")
    redo(warehouse, "other", key=["id"])
    warehouse.move("cube", "mart", key=["id"])
    assert held(warehouse) == held(warehouse, "mart") == "2,7 3,8"
    take_back(warehouse, bad)
    assert held(warehouse, "mart") == ""


def test_rows_of_other_steps_stay_and_can_be_in_the_way_of_a_key(warehouse):
    load(warehouse, "a", "1,1")
    warehouse.move()
    load(warehouse, "b", "7,7 7,8", target="other")
    warehouse.move("other", caller=warehouse.caller(step="OTHER"))
    assert "repeat the key id" in obstacle(warehouse, key=["id"])
    assert obstacle(warehouse, select=TWICE) is None
    redo(warehouse, select=TWICE)
    assert held(warehouse) == "1,2 7,7 7,8"


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_mended_row_stays_and_gets_the_new_formula(warehouse, key):
    keys = {"key": key, "require": {"positive": "n > 0"}, "max_errors": 2}
    load(warehouse, "a", "1,1 2,-5 3,-6")
    request = warehouse.move(**keys)["request"]
    warehouse.sql("update cube_errors set data = replace(data, '-5', '5')")
    retry_request(warehouse.url, Path(), request)
    redo(warehouse, select=TWICE, **keys)
    assert (held(warehouse), warehouse.count("cube_errors")) == ("1,2 2,10", 1)
    warehouse.sql("update cube_errors set data = replace(data, '-6', '6')")
    retry_request(warehouse.url, Path(), request)
    assert held(warehouse) == "1,2 2,10 3,12"


def test_a_redo_that_needs_cleared_rows_or_rejects_too_many_changes_nothing(warehouse):
    load(warehouse, "a", "1,1")
    warehouse.move()
    with pytest.raises(StepError, match="1 row rejected"):
        redo(warehouse, require={"large": "n > 5"})
    pending = Delta("psa", "cube", "", rebuilding(warehouse, select=TWICE)[0].identity)
    assert clear(warehouse, deltas=[pending])["spared"] == 1
    assert clear(warehouse, deltas=[Delta("psa", "cube", "", rebuilding(warehouse)[0].identity)])["rows"] == 1
    assert "`delete_requests` has removed request 1" in obstacle(warehouse, select=TWICE)
    assert obstacle(warehouse, ["psa"], select=TWICE) is None
    with pytest.raises(StepError, match="has removed request 1"):
        redo(warehouse, select=TWICE)
    assert held(warehouse) == "1,1"


def three_days(warehouse, **keys):
    """Gives the last load."""
    for day in (1, 2, 3):
        last = load(warehouse, day, f"1,1{day} 2,2{day}")
        warehouse.move(key=["id"], **keys)
    return last


def test_a_key_returns_to_its_staging_row_as_that_is_now(warehouse):
    last = three_days(warehouse, select=TWICE)
    warehouse.sql("update psa set n = 0 where n = 12; delete from psa where n = 22")
    take_back(warehouse, last)
    assert held(warehouse) == "1,0 2,42"


def test_a_cleared_row_returns_as_it_last_stood_in_the_table(warehouse):
    load(warehouse, "a", "1,1")
    warehouse.move(key=["id"])
    clear(warehouse)
    warehouse.sql("update cube set n = 0")
    bad = load(warehouse, "b", "1,666")
    warehouse.move(key=["id"])
    take_back(warehouse, bad)
    assert held(warehouse) == "1,0"


def test_a_row_that_was_made_with_a_secret_returns_too(warehouse):
    caller = lambda: warehouse.caller(params={"SALT": "pepper"}, secrets=("pepper",))  # noqa: E731
    for name in "ab":
        last = load(warehouse, name, f"1,{ord(name)}")
        warehouse.move(caller=caller(), key=["id"], select={"id": "id", "n": "n + length(:salt)"})
    take_back(warehouse, last)
    assert held(warehouse) == "1,103"
    assert "pepper" not in str(warehouse.rows("select * from _pc_layouts"))


def rename(warehouse, *pairs):
    if warehouse.kind == "duckdb":  # it alters no table that has an index
        warehouse.sql(f"drop index {warehouse.column('select index_name from duckdb_indexes()')[0]}")
    for old, new in pairs:
        warehouse.sql(f"alter table cube rename column {old} to {new}")


def test_a_returning_row_fills_renamed_columns_though_the_old_rows_were_kept(warehouse):
    three_days(warehouse, latest_by="n")
    rename(warehouse, ("id", "code"), ("n", "amount"))
    load(warehouse, 3, "1,13")
    warehouse.move(key=["code"], latest_by="amount", select={"code": "id", "amount": "n"})
    assert held(warehouse, columns="code, amount") == "1,13 2,22"


def test_a_copy_with_a_renamed_column_does_not_return_with_a_null(warehouse):
    load(warehouse, "a", "1,1 2,2")
    warehouse.move(key=["id"])
    clear(warehouse)
    load(warehouse, "b", "1,5 2,6")
    warehouse.move(key=["id"])
    rename(warehouse, ("n", "amount"))
    load(warehouse, "b", "1,5")
    keys = {"key": ["id"], "select": {"id": "id", "amount": "n"}}
    with pytest.raises(StepError, match=r"copied to (\w+) with n") as refusal:
        warehouse.move(**keys)
    history = next(word for word in str(refusal.value).split() if word.startswith("_pc_history"))
    warehouse.sql(f"alter table {history} rename column n to amount")
    warehouse.move(**keys)
    assert held(warehouse, columns="id, amount") == "1,5 2,2"


@pytest.mark.parametrize("earlier", ["1,1 1,2", "1,2 1,1"])
def test_a_take_back_resets_the_columns_of_every_transfer_that_shares_a_keyed_table(warehouse, earlier):
    load(warehouse, "a", earlier)
    bad = load(warehouse, "b", "1,3 1,4")
    for name, rest in ("even", 0), ("odd", 1):
        keys = {"where": f"n % 2 = {rest}", "filter_first": True, "select": {"id": "id", name: "n"}}
        warehouse.move(caller=warehouse.caller(step=name), name=name, key=["id"], **keys)
    assert held(warehouse, columns="odd, even") == "3,4"
    take_back(warehouse, bad)
    assert held(warehouse, columns="odd, even") == "1,2"
