"""A night of 1,000 changes into a large history, against a small one: the whole `pc run` command."""

import sqlite3
from contextlib import ExitStack, closing
from functools import partial

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.bench.loads import MILLION, count_rows
from tests.driver import PC
from tests.warehouses import postgres_program, postgres_server

CHANGES, ROUNDS = 1000, 5
CHAIN = """
chain: NIGHT
start: api
steps:
  LOAD: {type: infopackage, source: erp, query: select * from c, delta_by: changed_at, key: [id], target: psa,
         after: start}
  KEEP: {type: dtp, source: psa, target: hist, key: [id], history: {from: changed_at}, after: LOAD}
"""
# Only the last row is recent, so that both deltas read the same week again.
CUSTOMERS = """
CREATE TABLE c (id integer PRIMARY KEY, name text, city text, changed_at timestamp);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {0})
INSERT INTO c SELECT i, 'Customer ' || i, 'City ' || (i * 31 % 1000),
    datetime(iif(i = {0}, '2020-01-01', '2019-01-01'), '+' || (i % {0} * 20) || ' seconds') FROM n;
CREATE INDEX c_changed_at ON c (changed_at)"""
NIGHT = """
UPDATE c SET city = city || '.', changed_at = (SELECT datetime(max(changed_at), '+1 day') FROM c)
WHERE id % {} = 0"""


def measure(rows=MILLION):
    yield _figure("SQLite", rows, ["sqlite:///warehouse.db"] * 2, target=1.5)
    yield _figure("DuckDB", rows, ["duckdb:///warehouse.duckdb"] * 2)
    if postgres_program("initdb"):
        with postgres_server() as one, postgres_server() as other:
            yield _figure("PostgreSQL", rows, [one, other])


def _figure(database, rows, urls, target=None):
    with ExitStack() as held:
        sides = [
            (held.enter_context(scratch_project()), *each) for each in zip((rows, CHANGES), urls, strict=True)
        ]
        for project, size, url in sides:
            project.write("pc.yaml", f'connections: {{erp: "sqlite:///erp.db", warehouse: "{url}"}}')
            project.activate(CHAIN)
            _night(project, CUSTOMERS.format(size))
        large, small = medians(
            ROUNDS, *(partial(_night, project, NIGHT.format(size // CHANGES)) for project, size, _ in sides)
        )
        for project, size, url in sides:
            assert count_rows(project, url, "hist", "valid_to IS NULL") == size
            assert count_rows(project, url, "hist") >= size + ROUNDS * CHANGES
    work = f"A night of 1,000 changes into a history of {rows:,} rows in {database}, against one of 1,000"
    return Figure(work, f"{large:.2f} s against {small:.2f} s", large / small, "×", at_most=target)


def _night(project, changes):
    with closing(sqlite3.connect(project.root / "erp.db")) as db:
        db.executescript(changes)
    return seconds_of([PC, "run", "NIGHT"], cwd=project.root, env=project.env)
