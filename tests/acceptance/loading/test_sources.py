"""`pc fields`, archives and MariaDB, through the command line."""

import sqlite3
import textwrap
import zipfile
from contextlib import closing

CHAIN = "chain: C\nstart: api\nsteps:\n  LOAD:\n    type: infopackage\n    target: psa\n    after: start\n"


def activate(pc, keys):
    pc.write("chains/c.yaml", CHAIN + textwrap.indent(keys, "    "))
    pc.activate()


def rows(pc, query):
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db:
        return db.execute(query).fetchall()


def test_the_printed_fields_load_the_archive_that_they_came_from(pc):
    with zipfile.ZipFile(pc.write("sales_DE_1.zip", ""), "w") as archive:
        archive.writestr("a.csv", "Größe;Amount;Day\n007;1.250;13/02/2027\n008;3,5;01/02/2027\n")
    printed = pc("fields", "sales_DE_1.zip").stdout
    activate(pc, printed + 'file: sales_*.zip\nfrom_name: "sales_{country}_*"\nsettle: 0\n')
    pc("run", "C")
    assert rows(pc, "select größe, amount, day, country from psa") == [
        ("007", 1250, "2027-02-13", "DE"),
        ("008", 3.5, "2027-02-01", "DE"),
    ]
    pc("fields", "nowhere.csv", code=2)


def test_mariadb_is_a_source_whose_password_shows_nowhere(pc, mariadb):
    pc.write("pc.yaml", f"connections: {{shop: '{mariadb.url}'}}")
    mariadb.sql("create or replace table t as select 1 as id")
    activate(pc, "source: shop\nquery: select * from t\ndelta_by: id\n")
    pc("run", "C")
    mariadb.sql("insert into t values (2)")
    wait = "  WAIT: {type: interrupt, connection: shop, sql: select count(*) > 1 from t, after: start}\n"
    pc.write("chains/c.yaml", (pc.root / "chains/c.yaml").read_text() + wait)
    pc.activate()
    pc("run", "C")
    assert rows(pc, "select id from psa") == [(1,), (2,)]
    mariadb.sql(f"create or replace table t as select '{mariadb.password}' as id union select 'x'")
    said = [pc("run", "C", code=1), pc("monitor", "3", "LOAD"), pc("requests", "--json")]
    shown = "".join(each.stdout + each.stderr for each in said)
    assert "***" in shown
    assert mariadb.password not in shown


def test_the_request_log_keeps_no_short_password(pc):
    pc.write(".env", "DB_PASSWORD=tiger")
    activate(pc, "source: warehouse\nquery: select * from tiger\n")
    pc("run", "C", code=1)
    stored = str(rows(pc, "select * from _pc_requests"))
    assert "no such table: ***" in stored
