"""`deletes: follow`: what the random histories of a delta do not draw."""

from pathlib import Path

import pytest

from pcli.errors import PcError, StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.take_back import delete_request

only_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


def load(warehouse, query="select id, stamp from t where flag = 0", **keys):
    """The source is in the warehouse's own database, so it has each kind's types."""
    usual = {"delta_by": "stamp", "key": ["id"], "deletes": "follow"}
    request = warehouse.extract(warehouse, query, **usual | keys)["request"]
    warehouse.move()
    return request


def fill(warehouse):
    rows = ", ".join(f"({year}, '{2010 + year}-01-01', 0)" for year in range(1, 5))
    warehouse.sql(f"create table t (id integer, stamp date, flag integer); insert into t values {rows}")


def ids(warehouse):
    return "".join(warehouse.column("select id from cube order by id"))


@only_sqlite
def test_a_flagged_row_leaves_and_comes_back_though_its_stamp_is_old(warehouse):
    fill(warehouse)
    load(warehouse)
    warehouse.sql("update t set flag = 1 where id = 2")
    deleting = load(warehouse)
    assert ids(warehouse) == "134"
    warehouse.sql("update t set flag = 0")
    load(warehouse)
    assert ids(warehouse) == "1234"
    with pytest.raises(PcError, match="later loads"):  # it would put the row back a second time
        delete_request(warehouse.url, Path(), deleting, "")


@only_sqlite
@pytest.mark.parametrize("kept", [1, 0])
def test_a_source_that_has_lost_most_rows_fails_until_that_is_forced(warehouse, kept):
    fill(warehouse)
    load(warehouse)
    warehouse.sql(f"delete from t where id > {kept}")
    with pytest.raises(StepError, match=f"lost {4 - kept} of the 4 rows"):
        load(warehouse)
    assert warehouse.count("psa") == 4
    load(warehouse, deletes="force")
    assert warehouse.count("cube") == kept


def test_keys_of_every_type_are_compared_as_they_are_stored_even_once_cleared(warehouse):
    warehouse.sql(
        "create table t (id text, a numeric(9,2), b date, c timestamp, d boolean, stamp integer);"
        + "".join(
            f"insert into t values ('00{n}', {n}.50, '2020-01-0{n}', '2020-01-01 0{n}:00:00.25', true, {n});"
            for n in range(1, 5)
        )
    )
    fields = {"id": "integer", "a": "decimal", "b": "date", "c": "timestamp", "d": "boolean"}
    keys = {"fields": fields, "key": list(fields)}
    load(warehouse, "select * from t", **keys)
    warehouse.sql("delete from t where stamp = 1")
    load(warehouse, "select * from t", **keys)
    with connect(warehouse.url) as db:
        expire(db, "psa", float("inf"), [])
    warehouse.sql("delete from t where stamp = 3")
    load(warehouse, "select * from t", **keys)
    assert ids(warehouse) == "24"


@only_sqlite
def test_rows_that_were_cleared_before_the_key_was_set_give_one_warning(warehouse, capsys):
    fill(warehouse)
    load(warehouse, key=[], deletes=None)
    with connect(warehouse.url) as db:
        expire(db, "psa", float("inf"), [])
    load(warehouse)
    load(warehouse)
    assert capsys.readouterr().out.count("its rows stay even if the source deletes them") == 1
    assert ids(warehouse) == "1234"
