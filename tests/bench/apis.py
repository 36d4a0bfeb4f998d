"""Loads from a web API on loopback: the whole `pc run` command against dlt, and its memory."""

import shutil
from contextlib import closing
from functools import partial

from tests.bench.duckdb_loads import DLT, URL
from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.bench.loads import count_rows, peak_mebibytes
from tests.bench.peers import PROGRAMS, QUIET_AND_OFFLINE, installed_version
from tests.driver import PC
from tests.web_api import ApiServer

ROWS, PAGE = 100_000, 1000
ROW = '{"id": %d, "customer": "Customer %d", "amount": %d.25, "changed": "2020-01-01T%02d:%02d:00Z"}'
CHAIN = """
chain: %s
start: api
params: {ROWS: "1", DB: duck}
steps:
  LOAD:
    type: infopackage
    connection: ${params.DB}
    source: shop
    path: /orders?rows=${params.ROWS}
    rows: data
    pages: {link: next}
    fields: {id: integer, customer: text, amount: decimal, changed: timestamp}
    target: psa
    after: start
    %s
"""
KINDS = {"full": "snapshot: true", "delta": "delta_by: changed\n    key: [id]"}


def page(asked):
    at, rows = int(asked.query.get("at", 0)), int(asked.query["rows"])
    data = ",".join(ROW % (n, n % 5000, n % 900, n // 60 % 24, n % 60) for n in range(at, at + PAGE))
    link = (
        f'"http://{asked.headers["host"]}/orders?rows={rows}&at={at + PAGE}"' if at + PAGE < rows else "null"
    )
    return f'{{"data": [{data}], "next": {link}}}'.encode()


def measure():
    version = installed_version(DLT)
    with scratch_project() as project, closing(ApiServer(page)) as api:
        project.write("pc.yaml", f'connections: {{duck: "{URL}", shop: "{api.url}"}}')
        project.activate("---".join(CHAIN % each for each in KINDS.items()))

        def clear():
            shutil.rmtree(project.root / "peer_pipelines", ignore_errors=True)
            for file in [*project.root.glob("*.duckdb*"), *project.root.glob("warehouse.db*")]:
                file.unlink()

        def by_pc(kind):
            clear()
            seconds = seconds_of([PC, "run", kind, "-p", f"ROWS={ROWS}"], cwd=project.root, env=project.env)
            assert count_rows(project, URL, "psa") == ROWS
            return seconds

        def peak(kind, rows, connection, url):
            clear()
            found = peak_mebibytes(project, [PC, "run", kind, "-p", f"ROWS={rows}", "-p", f"DB={connection}"])
            assert count_rows(project, url, "psa") == rows
            return found

        def by_dlt(kind):
            clear()
            argv = [DLT.programs / "python", PROGRAMS / "dlt_api.py", f"{api.url}/orders?rows={ROWS}", kind]
            env = project.env | QUIET_AND_OFFLINE | {"HOME": str(project.root)}
            seconds = seconds_of(argv, cwd=project.root, env=env)
            assert count_rows(project, "duckdb:///peer.duckdb", "loaded.orders") == ROWS
            return seconds

        for kind in KINDS:
            pc, dlt = medians(3, partial(by_pc, kind), partial(by_dlt, kind))
            work = (
                f"A {kind} load of {ROWS:,} rows from a web API into DuckDB, times as fast as dlt {version}"
            )
            yield Figure(work, f"pc {pc:.2f} s, dlt {dlt:.2f} s", dlt / pc, "×", at_least=1)
            for name, *database in ("SQLite", "warehouse", "sqlite:///warehouse.db"), ("DuckDB", "duck", URL):
                small, large = (peak(kind, rows, *database) for rows in (ROWS, 10 * ROWS))
                work = f"Memory in a {kind} load from a web API into {name}, at ten times the rows"
                yield Figure(
                    work, f"{large:.0f} MiB against {small:.0f} MiB", large / small, "×", at_most=1.25
                )
