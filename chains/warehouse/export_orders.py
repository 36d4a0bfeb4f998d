"""Stands in for a shop system: writes a day's made-up orders to inbox/, the same each time."""

import csv
import json
import random
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

ORDERS_PER_DAY = 200
CUSTOMERS = [f"{number:04}" for number in range(1, 9)]
PRODUCTS = [
    json.loads(line, parse_float=Decimal)
    for line in (Path(__file__).parent / "data" / "products.jsonl").read_text(encoding="utf-8").splitlines()
]


def order(day, number, changed_on, customer=None, quantity=None):
    order_id = int(f"{day:%Y%m%d}{number:03}")
    dice = random.Random(order_id)
    product, usual_customer, ordered = dice.choice(PRODUCTS), dice.choice(CUSTOMERS), dice.randint(1, 12)
    quantity = ordered if quantity is None else quantity
    amount = quantity * product["price"]
    return [order_id, day, changed_on, customer or usual_customer, product["product_id"], quantity, amount]


today = date.fromisoformat(sys.argv[1])
rows = [order(today, number, today) for number in range(ORDERS_PER_DAY)]
rows.append(order(today, ORDERS_PER_DAY, today, customer="9999"))  # unknown: it ends in the error stack
rows.append(order(today - timedelta(days=1), 0, today, quantity=0))  # yesterday's first order is cancelled

path = Path("inbox", f"sales_{today}.csv")
path.parent.mkdir(exist_ok=True)
with path.open("w", newline="") as file:
    header = ["order_id", "day", "changed_on", "customer_id", "product_id", "quantity", "amount"]
    csv.writer(file).writerows([header, *rows])
print(f"wrote {len(rows)} orders to {path}")
