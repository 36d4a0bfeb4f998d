"""What is particular to DuckDB: its decimals, its one writer, and its values as a source."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from pcli.errors import StepError
from pcli.warehouse import indexes
from pcli.warehouse.db import duckdb_file
from pcli.warehouse.export.spec import FileExport
from pcli.warehouse.export.step import export
from pcli.warehouse.script import run
from tests.driver import wait_until
from tests.warehouses import Warehouse

HOLDER = "import duckdb, sys; db = duckdb.connect('w.duckdb'); print(flush=True); sys.stdin.read()"


@pytest.fixture
def duck(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Warehouse("duckdb:///w.duckdb")


@contextmanager
def held_by_another_program():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        holder.stdout.readline()
        yield holder.pid


def test_a_decimal_is_exact_or_rejected(duck):
    kept = ["0.123456789", "9" * 29 + ".000000001"]
    content = "\n".join(["n", *kept, "0.1234567891", "1" + "0" * 29, ""])
    assert duck.load("a.csv", {"n": "decimal"}, content, max_errors=2)["rejected"] == 2
    assert duck.column("select n from psa order by n") == kept


def test_a_narrow_column_rejects_what_it_would_round_in_a_load_and_in_a_transfer(duck):
    duck.sql("create table cube (n decimal(5,2)); create table small (n decimal(5,2))")
    content = "n\n1.25\n1.2555\n1000\n"
    assert duck.load("a.csv", {"n": "decimal"}, content, target="small", max_errors=2)["rejected"] == 2
    duck.load("a.csv", {"n": "decimal"})
    assert duck.move(max_errors=2)["rejected"] == 2
    assert duck.column("select n from cube union all select n from small") == ["1.25", "1.25"]


@pytest.mark.parametrize(
    "value",
    ["98765432100::int", "make_date(98765, 77, 1)", "strptime('x98765', '%Y')"],
)
def test_no_value_in_an_error_of_duckdb_reaches_a_message(duck, value):
    with pytest.raises(StepError, match="98765") as raised:
        duck.sql(f"select {value}")
    assert raised.value.sendable.endswith("Exception.") and "98765" not in raised.value.sendable


def test_a_param_with_a_fraction_is_not_rounded_beside_a_whole_number(duck):
    duck.sql("create table t as select 4 as n, '3.50' as code")
    query = "select n > :x as more, n = :x as same, code = :x as text from t"
    found = duck.sql(query, duck.caller(params={"X": "3.5"}))
    assert found == {"more": "true", "same": "false", "text": "false"}


def test_a_step_waits_for_another_program_and_a_view_does_not(duck, monkeypatch, capsys):
    monkeypatch.setattr(duckdb_file, "_VIEW_PATIENCE", 0)
    with ThreadPoolExecutor() as pool:
        with held_by_another_program() as pid:
            with pytest.raises(StepError, match=f"pid {pid}"):
                duck.requests()
            load = pool.submit(duck.load, "a.csv", {"n": "integer"}, "n\n1\n")
            wait_until(lambda: f"pid {pid}" in capsys.readouterr().err)
        assert load.result()["rows"] == 1
    with held_by_another_program():  # the step has let go of the file
        pass


def test_the_watchdog_reports_a_failed_load_while_another_program_has_the_file(pc, monkeypatch):
    pc.write("pc.yaml", "connections: {warehouse: 'duckdb:///w.duckdb'}")
    pc.activate("""
        chain: SALES
        start: api
        steps:
          LOAD: {type: infopackage, file: in/*.csv, target: psa, fields: {n: integer}, after: start}
    """)
    pc("run", "SALES", code=1)
    monkeypatch.chdir(pc.root)
    with held_by_another_program() as pid:
        (finding,) = pc.json("watchdog", code=1)
    assert (finding["kind"], finding["chain"]) == ("failed", "SALES")
    assert f"pid {pid}" in finding["message"]


def test_a_new_file_has_a_format_that_duckdb_1_reads(duck):
    duck.sql("create table t (n integer)")
    assert int.from_bytes(Path("w.duckdb").read_bytes()[12:20], "little") == 64


def test_a_schema_may_have_the_name_of_the_file(duck):
    duck.sql("create schema w")
    for name, content in ("a.csv", "k,n\n1,1\nx,2\n"), ("b.csv", "k,n\n1,5\n"):
        duck.load(name, {"k": "integer", "n": "integer"}, content, target="w.psa", max_errors=1)
        duck.move("w.psa", "w.cube", key=["k"])
    assert duck.rows("select k, n from w.w.cube") == [("1", "5")]
    caller = msgspec.to_builtins(duck.caller())
    built = indexes.create(caller, "w.psa", [["n"]])
    assert built == indexes.drop(caller, "w.psa") == indexes.create(caller, "w.psa", []) == {"indexes": 1}


def test_an_export_of_a_pivot_counts_its_rows(duck):
    duck.sql("create table s as from (values ('DE', 'x', 1), ('FR', 'y', 2)) v(cc, k, n)")
    assert export(duck.caller(), FileExport(file="p.csv", query="pivot s on k using sum(n)"))["rows"] == 2


def test_a_write_to_an_attached_file_names_the_key_that_allows_it(duck):
    script = "attach 'other.duckdb' as other; create table other.t as select 1 as n"
    with pytest.raises(StepError, match="`transaction: false`"):
        duck.sql(script)
    run(msgspec.to_builtins(duck.caller()), script, False)
    assert Warehouse("duckdb:///other.duckdb").count("t") == 1


def test_no_extension_is_downloaded(duck):
    assert duck.sql("select current_setting('autoinstall_known_extensions') as x") == {"x": "false"}
    with pytest.raises(StepError, match="download"):
        duck.sql("/* first */ INSTALL './absent.duckdb_extension'")


def test_values_from_duckdb_arrive_unchanged(duck):
    query = """select day::date as day, 0.1::float as small, interval 1 month as span, [1, 2] as list
        from (values ('2027-01-04'), ('infinity'), (null)) as days (day)"""
    duck.sql("create table t (n integer)")
    target = Warehouse("sqlite:///w.db")
    assert target.extract(duck, query, max_errors=1)["rejected"] == 1
    rest = ("0.1", "1 month", "[1, 2]")
    assert target.rows("select day, small, span, list from psa") == [("2027-01-04", *rest), (None, *rest)]


def test_a_query_on_the_warehouse_itself_gives_all_its_rows(duck):
    query = "select range as n, repeat('x', 200) as filler from range(30000)"
    assert duck.extract(duck, query)["rows"] == 30_000
    assert duck.column("select count(*) from psa where n + 1 = _row") == ["30000"]
