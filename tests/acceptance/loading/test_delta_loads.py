"""A delta as its user meets it."""

import sqlite3
from contextlib import closing

CHAIN = """
    chain: ORDERS
    start: api
    steps:
      LOAD: {type: infopackage, source: erp, query: select * from orders, delta_by: day,
             target: psa, %s after: start}
      MOVE: {type: dtp, source: psa, target: cube, after: LOAD}
    """


def sql(pc, database, statement):
    with closing(sqlite3.connect(pc.root / database, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_changed_row_needs_key_and_a_missed_one_is_read_again(pc):
    pc.write("pc.yaml", "connections: {erp: sqlite:///erp.db}")
    sql(pc, "erp.db", "create table orders as select 1 as id, 10 as amount, '2020-03-01' as day")
    pc.activate(CHAIN % "")
    pc("run", "ORDERS", "--skip", "MOVE")
    sql(pc, "erp.db", "update orders set amount = 11")
    pc("run", "ORDERS", code=1)  # although MOVE has never run
    assert "`key`" in pc.json("requests", 2)["cause"]

    sql(pc, "erp.db", "insert into orders values (2, 20, '2020-01-05')")
    pc.activate(CHAIN % "key: [id], lookback: 3d,")
    pc("run", "ORDERS")
    read = {"column": "day", "from": "2020-02-20", "to": "2020-03-01", "known": 0, "replaced": 1}
    assert pc.json("requests", 3)["delta"] == read
    assert "2020-02-20" in pc("requests", 3).stdout

    pc("requests", "reread", 4, "--from", "2020-01-01", code=2)  # a transfer
    pc("requests", "reread", 3, code=2)
    pc("requests", "reread", 3, "--from", "2020-01-01")
    pc("run", "ORDERS")
    assert sql(pc, "warehouse.db", "select id, amount from cube order by id") == [(1, 11), (2, 20)]


def test_a_changed_row_with_a_newer_day_is_not_counted_twice(pc):
    pc.write("pc.yaml", "connections: {erp: sqlite:///erp.db}")
    sql(pc, "erp.db", "create table orders as select 1 as id, 10 as amount, '2020-03-01' as day")
    pc.activate(CHAIN % "")
    pc("run", "ORDERS")
    sql(pc, "erp.db", "insert into orders values (2, 20, '2020-04-01')")
    pc("run", "ORDERS")
    sql(pc, "erp.db", "update orders set amount = 11, day = '2020-04-02' where id = 1")
    assert "`append_only: true`" in pc("run", "ORDERS", code=1).stdout
    pc.activate(CHAIN % "key: [id],")
    pc("run", "ORDERS")
    assert sql(pc, "warehouse.db", "select id, amount from cube order by id") == [(1, 11), (2, 20)]


def test_with_no_transfer_a_changed_row_fails_too_unless_the_source_is_append_only(pc):
    pc.write("pc.yaml", "connections: {erp: sqlite:///erp.db}")
    sql(pc, "erp.db", "create table orders as select 1 as id, 10 as amount, '2020-03-01' as day")
    alone = CHAIN.partition("      MOVE")[0]
    pc.activate(alone % "")
    pc("run", "ORDERS")
    sql(pc, "erp.db", "update orders set amount = 11, day = '2020-04-02'")
    assert "psa would count it twice" in pc("run", "ORDERS", code=1).stdout
    pc.activate(alone % "append_only: true,")
    pc("run", "ORDERS")


def test_the_check_refuses_delta_keys_that_cannot_work(pc):
    query = "source: warehouse, query: select 1"
    wrong = [
        f"{query}, key: [id]",
        f"{query}, lookback: 1h",
        f"{query}, append_only: true",
        f"{query}, delta_by: id, lookback: soon",
        f"{query}, delta_by: id, key: [nr], fields: {{id: integer}}",
    ]
    steps = (
        f"  S{at}: {{type: infopackage, target: t{at}, {keys}, after: start}}\n"
        for at, keys in enumerate(wrong)
    )
    pc.write("chains/a.yaml", f"chain: A\nstart: api\nsteps:\n{''.join(steps)}")
    found = [each["step"] for each in pc.json("check", code=1) if each["code"] == "bad-value"]
    assert found == ["S0", "S1", "S2", "S3", "S4"]


def test_the_check_warns_of_a_delta_whose_params_share_one_mark(pc):
    pc.write(
        "chains/a.yaml",
        """
        chain: A
        start: api
        params: {LAND: DE}
        steps:
          LOAD: {type: infopackage, source: warehouse, query: "select :LAND", delta_by: id, target: a,
                 after: start}
          MOVE: {type: dtp, source: a, target: b, where: "land = :LAND", after: LOAD}
          NAMED: {type: dtp, source: a, target: c, where: "land = :LAND", name: "${params.LAND}", after: LOAD}
        """,
    )
    assert [each["step"] for each in pc.json("check") if each["code"] == "unnamed-delta"] == ["LOAD", "MOVE"]
