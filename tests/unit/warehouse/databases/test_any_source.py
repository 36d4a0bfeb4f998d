"""Sources through SQLAlchemy, against a real MariaDB."""

import tracemalloc
from decimal import Decimal
from types import SimpleNamespace

import pytest

from pcli.errors import StepError
from pcli.warehouse.databases.any_source import open_source
from tests.warehouses import Warehouse

pytestmark = pytest.mark.filterwarnings("error")
on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
VALUES = [
    ("bigint", "9007199254740993", "9007199254740993"),
    ("decimal(12,3)", "1.251", Decimal("1.251")),
    ("float", "1234567", Decimal(1234567)),
    ("float", "0.1", Decimal("0.1")),
    ("varchar(20)", "' 007 ä😀 '", " 007 ä😀 "),
    ("text", "''", ""),
    ("date", "'2027-02-01'", "2027-02-01"),
    ("date", "'0000-00-00'", None),
    ("datetime(6)", "'2027-02-01 10:00:00.000001'", "2027-02-01 10:00:00.000001"),
    ("time(1)", "'-26:00:01.5'", "-26:00:01.500000"),
    ("blob", "x'00ff'", "00ff"),
    ("json", """'{"a": 1.10}'""", '{"a": 1.10}'),
]


def test_values_arrive_unchanged_and_in_the_order_of_the_query(warehouse, mariadb):
    columns = ", ".join(f"c{at} {kind}" for at, (kind, _, _) in enumerate(VALUES))
    mariadb.sql(
        f"create or replace table t ({columns})",
        "insert into t () values ()",
        f"insert into t values ({', '.join(written for _, written, _ in VALUES)})",
    )
    warehouse.extract(mariadb, "select * from t order by c0 desc;")
    full, empty = warehouse.rows("select * from psa order by _row")
    for found, (_, _, wanted) in zip(full, VALUES, strict=False):
        assert (found and type(wanted)(found)) == wanted
    assert set(empty[: len(VALUES)]) == {None}


@on_sqlite
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("int", [1, 5000, 5001]),
        ("datetime", ["2020-01-01", "2020-02-01 10:00", "2020-02-02"]),
        ("varchar(9)", ["9", "10000", "10001"]),
        ("char(3)", ["A-1", "A-2", "A-3"]),
    ],
)
def test_a_delta_brings_only_new_and_changed_rows(warehouse, mariadb, kind, values):
    first, second, third = values
    mariadb.sql(
        f"create or replace table t (id int, `at %` {kind}, note text)",
        f"insert into t values (1, '{first}', 'a'), (2, '{second}', 'b')",
    )
    query = "select * from t where note not like '% :x%' and :RUN_DATE > '2000'"

    def load():
        return warehouse.extract(mariadb, query, delta_by="at %", key=["id"])["rows"]

    assert [load(), load()] == [2, 0]
    mariadb.sql(f"insert into t values (3, '{third}', 'c')", "update t set note = 'B' where id = 2")
    assert [load(), load()] == [2, 0]
    assert warehouse.column("select note from psa order by id") == ["a", "B", "c"]


def test_a_query_sees_one_state_and_is_streamed(mariadb):
    mariadb.sql("create or replace table t as select seq, repeat('x', 500) as pad from seq_1_to_40000")
    with open_source(mariadb.url, "select * from t", {}) as query:
        mariadb.sql("delete from t where seq < 9")
        assert query.first("count(*)", "") == (40_000,)
        tracemalloc.start()
        try:
            rows = query.rows()
            assert next(rows)[0][0] == 1
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
        finally:
            tracemalloc.stop()
    del rows  # with most of the result unread


@on_sqlite
def test_a_failure_says_its_cause_and_not_the_password(warehouse, mariadb):
    cases = [
        (mariadb.url, "select * from nowhere", "nowhere"),
        (mariadb.url.replace("@", "x@"), "select 1", "denied"),
        (mariadb.url + "?colour=red", "select 1", "colour"),
        (mariadb.url.replace("/shop", "x/shop"), "select 1", "URL"),
    ]
    for url, query, cause in cases:
        with pytest.raises(StepError, match=cause) as raised:
            warehouse.extract(SimpleNamespace(url=url), query)
        assert mariadb.password not in f"{raised.value} {warehouse.requests()}"


@on_sqlite
def test_another_dialect_needs_no_code_of_its_own(warehouse):
    Warehouse("sqlite:///erp.db").sql("create table t as select 'A-1' as id union select 'A-2'")
    source = SimpleNamespace(url="sqlite+pysqlite:///erp.db")
    assert [warehouse.extract(source, "select * from t", delta_by="id")["rows"] for _ in range(2)] == [2, 0]
