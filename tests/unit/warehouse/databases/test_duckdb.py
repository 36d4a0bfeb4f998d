"""What is particular to DuckDB: its decimals, its one writer, and its values as a source."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from pcli.errors import StepError
from pcli.warehouse.databases import duckdb_file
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
