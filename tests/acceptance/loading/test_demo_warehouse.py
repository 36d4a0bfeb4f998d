import csv
import re
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from tests.driver import PC, statuses_of, steps_of


@pytest.fixture
def demo(pc):
    pc("init", "--demo")
    pc("check", "--strict")
    pc("activate")
    return pc


def revenue_in_files(project, month):
    """Worked out from the exports alone: each order's latest state, of known customers."""
    orders = {}
    for path in sorted(project.root.glob("inbox/sales_*.csv")):
        orders |= {row["order_id"]: row for row in csv.DictReader(path.read_text().splitlines())}
    known = (row for row in orders.values() if row["customer_id"] != "9999" and row["day"].startswith(month))
    return sum(Decimal(row["amount"]) for row in known)


def test_the_demo_warehouse_runs_twice_on_a_day_and_closes_the_month_on_the_next(demo):
    first, again = (demo.json("run", "DEMO_WAREHOUSE", "--date", "2027-01-30") for _ in range(2))
    assert statuses_of(first)["CLOSE_MONTH"] == "not_run"
    assert steps_of(again)["REPORT"]["outputs"] == steps_of(first)["REPORT"]["outputs"]

    month_end = demo.json("run", "DEMO_WAREHOUSE", "--date", "2027-01-31")
    assert statuses_of(month_end)["CLOSE_MONTH"] == "success"
    report = steps_of(month_end)["REPORT"]["outputs"]
    assert (report["orders"], Decimal(report["revenue"])) == ("399", revenue_in_files(demo, "2027-01"))
    published = csv.DictReader(demo.lines(steps_of(month_end)["PUBLISH"]["outputs"]["file"]))
    assert sum(Decimal(row["revenue"]) for row in published) == revenue_in_files(demo, "2027-01-31")
    assert statuses_of(demo.run("DEMO_SALES"))["QUALITY"] == "success"
    assert "Coffee" in demo("log", "DEMO_WAREHOUSE", "REPORT").stdout
    assert "known_customer" in demo("monitor", "DEMO_SALES", "TO_ORDERS").stdout


def test_the_demo_keeps_the_past_of_its_customers_through_a_dropped_table_and_an_edit(demo):
    def query(sql):
        with closing(sqlite3.connect(demo.root / "warehouse.db")) as db:
            return db.execute(sql).fetchall()

    def edit(name, old, new):
        path = demo.root / "chains/warehouse" / name
        path.write_text(path.read_text().replace(old, new))

    demo("run", "DEMO_CUSTOMERS", "--date", "2020-01-06")
    edit("data/customers.csv", "Kiosk Nord;DE", "Kiosk Nord;DK")
    demo("run", "DEMO_CUSTOMERS", "--date", "2020-01-07")
    demo("table", "rebuild", "customer_history", "--dry-run")
    query("drop table customer_history")
    demo("run", "DEMO_CUSTOMERS", code=1)
    demo("table", "rebuild", "customer_history")
    kiosk = "select country, valid_from, valid_to from customer_history where name = 'Kiosk Nord' order by 2"
    assert query(kiosk) == [("DE", "2020-01-06", "2020-01-07"), ("DK", "2020-01-07", None)]
    edit("demo_master_data.yaml", "[name, country]", "[name]")
    refusal = demo("activate", "--rebuild", code=1)
    assert "only record" in " ".join((refusal.stdout + refusal.stderr).split())


def test_the_commands_in_the_comment_of_the_repair_demo_mend_its_failure(demo):
    text = (demo.root / "chains/warehouse/demo_repair.yaml").read_text()
    env = demo.env | {"PATH": f"{Path(PC).parent}:{demo.env['PATH']}"}
    codes = [
        subprocess.run(command, shell=True, cwd=demo.root, env=env, capture_output=True).returncode
        for command in re.findall(r"^#   (.+)$", text, re.MULTILINE)
    ]
    assert codes == [1, 0, 0]
    steps = steps_of(demo.run("DEMO_REPAIR"))
    assert (steps["MAKE_INBOX"]["attempts"], steps["LOAD"]["attempts"]) == (1, 2)
    assert steps["TOTAL"]["outputs"] == {"returns": "3", "refunded": "75.3"}
