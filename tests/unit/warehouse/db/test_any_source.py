"""Sources through SQLAlchemy, against a real MariaDB."""

import signal
import socket
import subprocess
import sys
import tracemalloc
from datetime import date
from types import SimpleNamespace

import msgspec
import psutil
import pytest

from pcli.core.values import NOT_YET
from pcli.errors import StepError
from pcli.warehouse import script
from pcli.warehouse.db.any_source import bound_values, first_row, open_source
from tests.driver import wait_until
from tests.warehouses import Warehouse

pytestmark = pytest.mark.filterwarnings("error")
on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


@on_sqlite
def test_rows_come_in_the_order_of_the_query_and_a_float_with_all_its_digits(warehouse, mariadb):
    mariadb.sql(
        "create or replace table t (n float, b bit(8))", "insert into t values (0.1, 1), (1234567, 100)"
    )
    warehouse.extract(mariadb, "select n from t order by n desc;")
    assert warehouse.column("select n from psa order by _row") == ["1234567", "0.1"]
    warehouse.extract(mariadb, "select max(b) as b from t", fields={"b": "integer"}, target="bits")
    assert warehouse.column("select b from bits") == ["100"]


@pytest.mark.parametrize(
    ("mode", "literal", "text"),
    [("", r"'O\'B;\\:x'", r"O'B;\:x"), ("NO_BACKSLASH_ESCAPES", r"'c:\'", "c:\\")],
)
def test_a_query_is_read_as_its_server_reads_it(mariadb, mode, literal, text):
    query = f"select {literal} as a, 1--:n as b, # it's :x;\n ';' as c, concat(:run_date) as d;"
    url = f"{mariadb.url}?sql_mode={mode}"
    with open_source(url, query, {"n": 1, "run_date": "2027-01-04"}) as opened:
        assert list(opened.rows("WHERE 1 = 1")) == [[(text, 2, ";", "2027-01-04")]]


def test_sql_server_gets_the_run_date_as_a_date():
    values = {"run_date": "2027-01-04"}
    assert bound_values(values, "mssql") == {"run_date": date(2027, 1, 4)}
    assert bound_values(values, "oracle") == values


def add_in_utc(mariadb, *rows):
    mariadb.sql("set time_zone = '+00:00'", f"insert into t values {', '.join(map(str, rows))}")


@on_sqlite
@pytest.mark.parametrize("column", ["ts", "clock"])
@pytest.mark.parametrize(
    ("first", "second"),
    [("2026-03-29 01:05", "2026-03-29 00:55"), ("2026-10-25 00:50", "2026-10-25 01:10"),
     ("2026-10-25 01:40", "2026-10-25 01:30"), ("2026-10-25 01:05", "2026-10-25 00:55")],
)  # fmt: skip
def test_a_mark_holds_across_a_change_of_the_clocks(warehouse, mariadb, column, first, second):
    mariadb.sql("create or replace table t (id int, ts timestamp, key (ts))")
    query = "select id, ts, cast(ts as datetime) as clock from t"
    for row in (1, first), (2, second):
        add_in_utc(mariadb, row)
        assert warehouse.extract(mariadb, query, delta_by=column, key=["id"], lookback="15m")["rows"] == 1
    assert warehouse.column("select ts from psa order by id") == [f"{first}:00", f"{second}:00"]


def test_latest_by_holds_in_the_repeated_hour_and_the_query_keeps_the_servers_zone(warehouse, mariadb):
    mariadb.sql("create or replace table t (id int, state text, ts timestamp)")
    add_in_utc(mariadb, (1, "new", "2026-10-25 01:10"), (1, "old", "2026-10-25 00:50"))
    assert warehouse.extract(mariadb, "select * from t where hour(ts) = 2")["rows"] == 2
    warehouse.move(key=["id"], latest_by="ts")
    assert warehouse.column("select state from cube") == ["new"]


@on_sqlite
def test_a_column_with_no_zone_gets_the_servers_time_unless_that_came_twice(warehouse, mariadb):
    mariadb.sql("create or replace table t (ts timestamp)")
    add_in_utc(mariadb, "('2026-10-24 23:59')", "('2026-10-25 02:00')")
    warehouse.sql("create table psa (ts timestamp); create table utc (ts timestamp)")
    warehouse.extract(mariadb, "select * from t")
    for moment in "00:50", "01:10":
        mariadb.sql("delete from t")
        add_in_utc(mariadb, f"('2026-10-25 {moment}')")
        with pytest.raises(StepError, match=r"showed twice.*`timezone`"):
            warehouse.extract(mariadb, "select * from t", changed="add", max_errors=9)
    assert warehouse.column("select ts from psa") == ["2026-10-25 01:59:00", "2026-10-25 03:00:00"]
    warehouse.extract(mariadb, "select * from t", target="utc", timezone="Europe/Berlin")
    assert warehouse.column("select ts from utc") == ["2026-10-25 01:10:00"]


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_a_query_ends_with_its_process(mariadb, sent):
    query = "select count(*) from seq_1_to_99999 a, seq_1_to_99999 b where (a.seq + b.seq) % 7 = 1"
    program = f"import sys, {first_row.__module__} as source; source.first_row(*sys.argv[1:], {{}})"

    def is_running():
        return mariadb.sql("select 1 from information_schema.processlist where info like 'select count%'")

    with subprocess.Popen([sys.executable, "-c", program, mariadb.url, query]) as step:
        wait_until(is_running)
        for each in psutil.Process(step.pid).children():
            each.terminate()
        step.send_signal(sent)
    wait_until(lambda: not is_running())


def test_an_ed25519_account_names_the_package_that_it_needs(mariadb, monkeypatch):
    monkeypatch.setitem(sys.modules, "nacl", None)
    with pytest.raises(StepError, match=r"pynacl.*Install"):
        first_row(mariadb.url.replace("loader", "signer"), "select 1", {})


def test_a_condition_waits_for_a_true_value_and_for_a_server_that_is_away(mariadb):
    def ask(sql, url=mariadb.url):
        return script.ask(msgspec.to_builtins(Warehouse(url).caller()), sql)

    mariadb.sql("create or replace table t (is_done bit)", "insert into t values (0)")
    assert NOT_YET in ask("select is_done from t")
    assert NOT_YET in ask("select 1 from t where is_done")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert NOT_YET in ask("select 1", f"mysql+pymysql://loader@127.0.0.1:{deaf.getsockname()[1]}/shop")
    assert ask("select not is_done as open, :run_date as day from t") == {"open": "1", "day": "2027-01-04"}
    for sql, cause in ("select nothing from t", "nothing"), ("delete from t", "READ ONLY"):
        with pytest.raises(StepError, match=cause):
            ask(sql)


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
