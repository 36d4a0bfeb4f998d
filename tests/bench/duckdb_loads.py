"""Loads into DuckDB: the whole `pc run` command against DuckDB's own `read_csv`, and against dlt."""

import shutil
import sys
from functools import partial

import duckdb

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.bench.loads import CHAINS, MILLION, count_rows, load, peak_of_load, write_files
from tests.bench.peers import PROGRAMS, QUIET_AND_OFFLINE, Peer, installed_version

URL = "duckdb:///warehouse.duckdb"
DLT = Peer("dlt", "dlt", {}, extras="[duckdb,parquet]")
READ_CSV = "read_csv('sales.csv', types = {order_id: 'BIGINT', amount: 'DECIMAL(38,9)', day: 'DATE'})"
OWN_LOADER = f"""
import duckdb
with duckdb.connect("peer.duckdb") as db:
    db.execute("CREATE SCHEMA loaded; CREATE TABLE loaded.sales AS FROM {READ_CSV}")"""


def measure():
    version = installed_version(DLT)
    with scratch_project() as project:
        project.write("pc.yaml", f'connections: {{warehouse: "{URL}"}}')
        project.activate(CHAINS)
        write_files(project.root)
        copies = "COPY (FROM {0}) TO 'sales.parquet'; COPY (FROM {1}) TO 'large.parquet'"
        copies = copies.format(READ_CSV, READ_CSV.replace("sales", "large"))
        seconds_of([sys.executable, "-c", f"import duckdb; duckdb.sql({copies!r})"], cwd=project.root)

        def clear():
            shutil.rmtree(project.root / "peer_pipelines", ignore_errors=True)
            for file in project.root.glob("*.duckdb*"):
                file.unlink()

        def by_pc(file="sales.csv"):
            clear()
            return load(project, URL, "warehouse", "psa", file)

        def by_peer(*argv):
            clear()
            env = project.env | QUIET_AND_OFFLINE | {"HOME": str(project.root)}
            seconds = seconds_of(argv, cwd=project.root, env=env)
            assert count_rows(project, "duckdb:///peer.duckdb", "loaded.sales") == MILLION
            return seconds

        pc, own = medians(3, by_pc, partial(by_peer, sys.executable, "-c", OWN_LOADER))
        work = f"1,000,000 CSV rows into DuckDB {duckdb.__version__}, time against its `read_csv`"
        yield Figure(work, f"pc {pc:.2f} s, read_csv {own:.2f} s", pc / own, "×", at_most=2.5)
        for kind in "CSV", "Parquet":
            file, large_file = f"sales.{kind.lower()}", f"large.{kind.lower()}"
            by_dlt = partial(by_peer, DLT.programs / "python", PROGRAMS / "dlt_load.py", file)
            pc, dlt = medians(3, partial(by_pc, file), by_dlt)
            work = f"1,000,000 {kind} rows into DuckDB, times as fast as dlt {version} with pyarrow"
            yield Figure(work, f"pc {pc:.2f} s, dlt {dlt:.2f} s", dlt / pc, "×", at_least=1)
            small = peak_of_load(project, "warehouse", MILLION, file)
            large = peak_of_load(project, "warehouse", 10 * MILLION, large_file)
            work = f"Memory while loading {kind} into DuckDB: 10,000,000 rows against 1,000,000"
            yield Figure(work, f"{large:.0f} MiB against {small:.0f} MiB", large / small, "×", at_most=1.25)
