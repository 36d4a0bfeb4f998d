"""Random histories of a source table and its delta, against a model that knows no marks or windows."""

import random
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.load.delta import reread
from pcli.warehouse.specs import Identity
from tests.warehouses import Warehouse, seeded

# A column's type, and its value for a tick. The default lookback is 10 ticks, or 1 for dates.
SCALES = {
    "timestamp": (
        lambda tick: f"2020-01-{1 + tick // 240:02} {tick // 10 % 24:02}:{tick % 10 * 6:02}:00",
        10,
    ),
    "date": (lambda tick: str(date(2020, 1, 1) + timedelta(tick)), 1),
    "integer": (lambda tick: 100 * tick, 10),
    "text": (lambda tick: str(100 * tick), 10),
}
STRAY = {"timestamp": "2972-01-01 00:00:00", "date": "2972-01-01", "integer": 10**9, "text": str(10**9)}


class History:
    def __init__(self, warehouse, source, seed):
        self.warehouse, self.source, self.random = warehouse, source, random.Random(seed)
        self.kind = list(SCALES)[seed % 4]
        self.value, self.lookback = SCALES[self.kind]
        # With no key, any change must fail; the history then sets the key.
        self.key = ["id"] * (seed % 3 > 0)
        self.deletes = "force" if seed % 3 == 1 else None
        self.name = self.random.choice(["stamp", "created_at", "batch", "seq"])  # which makes no difference
        self.tick, self.last_id, self.factor = 20, 0, 1
        self.cleared = set()
        self.rows = {}  # the source: id → (amount, tick), with None for a stray
        self.loads = []  # the model: each live load's request, and its new forms, with None for a deleted row
        self.can_take_back = False
        source.sql(f"create table orders (id integer, amount integer, stamp {self.kind})")

    def put(self, number, tick):
        self.rows[number] = (self.rows.get(number, (0,))[0] + 1, tick)
        at = STRAY[self.kind] if tick is None else self.value(tick)
        row = (number, self.rows[number][0], at)
        self.source.sql(f"delete from orders where id = {number}; insert into orders values {row!r}")

    def add(self, tick):
        self.last_id += 1
        self.put(self.last_id, tick)

    def late(self):
        return self.tick - self.random.randint(0, self.lookback)

    def recent(self):
        ticks = self.rows.items()
        return [number for number, (_, tick) in ticks if tick is None or tick >= self.tick - self.lookback]

    def change_source(self):
        choice, recent = self.random.random(), self.recent()
        if choice < 0.3 or not recent:
            self.tick += self.random.randint(0, 2 * self.lookback)
            self.add(self.tick)
        elif choice < 0.5:
            self.add(self.late())
        elif choice < 0.7:
            number = self.random.choice(recent)
            self.put(number, self.rows[number][1])
        elif choice < 0.8:
            self.put(self.random.choice(list(self.rows)), self.late())
        elif choice < 0.9 and not (self.deletes and choice > 0.84):
            self.add(None)
        elif self.key and len(self.rows) > 1:
            del self.rows[number := self.random.choice(list(self.rows))]
            self.source.sql(f"delete from orders where id = {number}")

    def expected(self):
        held = {number: form for _, forms in self.loads for number, form in forms.items()}
        return {number: form for number, form in held.items() if form}

    def extract(self, decision=None):
        query = f"select id, amount * {self.factor} as amount, stamp as {self.name} from orders"
        caller = self.warehouse.caller(identity=Identity(decision=decision))
        return self.warehouse.extract(
            self.source, query, caller, delta_by=self.name, key=self.key, deletes=self.deletes
        )

    def forms(self):
        return {number: (amount * self.factor, tick) for number, (amount, tick) in self.rows.items()}

    def load(self):
        held = self.expected()
        new = {number: form for number, form in self.forms().items() if held.get(number) != form}
        try:
            outputs = self.extract()
        except StepError as error:
            assert not self.key and "`key`" in str(error) and held.keys() & new.keys()
            self.key = ["id"]
            return self.load()
        assert outputs["rows"] == len(new)
        if self.deletes:
            new |= dict.fromkeys(held.keys() - self.rows.keys())
        if new:
            self.land(outputs["request"], new)
        return None

    def land(self, request, new):
        for earlier, forms in self.loads:  # a take-back restores no form that has been cleared
            for number in new if earlier in self.cleared else ():
                forms.pop(number, None)
        self.loads.append((request, new))
        self.can_take_back = len(self.loads) > 1

    def move_and_compare(self):
        self.warehouse.move()
        self.warehouse.move(target="dso", key=["id"])
        self.compare()

    def compare(self):
        wanted = Counter((str(number), str(amount)) for number, (amount, _) in self.expected().items())
        for table in ("cube", "dso", *["psa"] * (not self.cleared)):
            assert Counter(self.warehouse.rows(f"select id, amount from {table}")) == wanted, table

    def act(self):
        choice, url = self.random.random(), self.warehouse.url
        if choice < 0.25 and self.can_take_back:
            self.move_and_compare()
            delete_request(url, Path(), self.loads.pop()[0], "")
            self.can_take_back = False
            self.compare()
        elif choice < 0.35 and self.key:
            self.move_and_compare()
            with connect(url) as db:
                expire(db, "psa", float("inf"), [])
            self.cleared, self.can_take_back = {request for request, _ in self.loads}, False
        elif choice < 0.45:
            self.add(0)
            reread(url, Path(), self.warehouse.requests()[0], str(self.value(0)))
            self.load()
            self.can_take_back = False
        elif choice < 0.6:
            self.add(max(self.tick - self.random.randint(2, 6) * self.lookback, 0))
            self.load()
        elif choice < 0.7:
            self.factor += 1
            after = self.extract("rebuild")
            assert after["rows"] == 0
            self.land(after["request"] - 1, self.forms())
            self.can_take_back = False
        elif choice < 0.9:
            self.move_and_compare()


@pytest.mark.slow
@pytest.mark.parametrize(("warehouse", "seed"), seeded(12), indirect=["warehouse"])
def test_the_targets_hold_the_latest_form_of_each_row_once(warehouse, tmp_path, seed, monkeypatch):
    if seed % 5:
        monkeypatch.setattr("pcli.warehouse.load.delta_reading._PART_BYTES", 1)
    source = warehouse if seed % 5 < 3 else Warehouse(f"sqlite:///{tmp_path}/erp.db")
    history = History(warehouse, source, seed)
    history.add(history.tick)
    history.add(history.tick)  # so that a whole number is not the default key
    history.load()
    history.move_and_compare()
    for _ in range(12):
        for _ in range(history.random.randint(0, 4)):
            history.change_source()
        history.load()
        history.act()
    history.load()
    history.move_and_compare()
