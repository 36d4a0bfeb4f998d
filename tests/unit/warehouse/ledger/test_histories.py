"""Random histories, against a model that loads the live deliveries from nothing, in their order."""

import itertools
import os
import random
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from pcli.errors import PcError, StepError
from pcli.warehouse.db.base import Database
from pcli.warehouse.db.registry import connect
from pcli.warehouse.erase.erasing import erasing
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.take_back import LossError, delete_request
from pcli.warehouse.specs import Delta
from tests.warehouses import Warehouse, seeded

FIELDS = {"item": "integer", "shelf": "integer", "version": "integer", "serial": "integer"}
DAYS = ["2026-12-30", "2026-12-31", "2027-01-01", "2027-01-02"]


class Row(NamedTuple):
    item: int
    shelf: int
    version: int
    serial: int  # no two rows have the same


class Delivery(NamedTuple):
    place: tuple[str, int]
    name: str
    request: int
    rows: list[Row]


class Crash(BaseException):
    pass


def latest(rows, key, by_version):
    """The winners, in the order in which they came."""
    winners = {}
    for row in rows:
        present = winners.get(getattr(row, key))
        if not (present and by_version and present.version > row.version):
            winners[getattr(row, key)] = row
    return [row for row in rows if row in winners.values()]


class History:
    def __init__(self, warehouse, seed, monkeypatch):
        self.warehouse, self.dice, self.monkeypatch = warehouse, random.Random(seed), monkeypatch
        self.erp = Warehouse(f"sqlite:///{Path.cwd()}/erp.db")
        self.by_version = seed % 2, seed // 2 % 2
        first, second = ({"latest_by": "version"} if each else {} for each in self.by_version)
        self.transfers = {
            ("psa", "cube"): {},
            ("cube", "mart"): {},
            ("psa", "items"): {"key": ["item"], **first},
            ("items", "shelves"): {
                "key": ["shelf"],
                "where": "serial % 4 > 0",
                "filter_first": True,
                **second,
            },
        }
        self.serials = itertools.count(1)
        self.live, self.cleared, self.journal = [], set(), []
        self.erased = set()  # items

    def rows(self):
        numbers = ([self.dice.randrange(top) for top in (6, 3, 3)] for _ in range(self.dice.randint(1, 4)))
        return [Row(*each, next(self.serials)) for each in numbers]

    def attempt(self, work):
        """Sometimes it dies at a random statement first, and is then tried again."""
        if self.dice.random() < 0.3:
            left, execute = itertools.count(self.dice.randrange(30), -1), Database.execute

            def execute_and_die(db, *arguments):
                changed = execute(db, *arguments)
                if next(left) == 0:
                    raise Crash
                return changed

            with self.monkeypatch.context() as patch, suppress(Crash):
                patch.setattr(Database, "execute", execute_and_die)
                return work()
        return work()

    def load_file(self, name, rows, caller, /, **keys):
        self.warehouse.write(name, "\n".join(",".join(map(str, row)) for row in [FIELDS, *rows]))
        pattern = {"STOCK": "stock_*", "JOURNAL": "journal.*"}.get(caller.step, "*.csv")
        try:
            return self.attempt(lambda: self.warehouse.load(pattern, FIELDS, caller=caller, **keys))[
                "request"
            ]
        finally:
            os.remove(name)

    def arrive(self, name, request, rows, day=None, place=None):
        day = day or max((each.place[0] for each in self.live), default="")
        self.live.append(Delivery(place or (day, request), name, request, rows))

    def remove(self, name):
        """Gives the place of what it removes."""
        places = [each.place for each in self.live if each.name == name]
        self.live = [each for each in self.live if each.name != name]
        return max(places, default=None)

    def file(self):
        """New, a backfill or a correction."""
        day, rows = self.dice.choice([*DAYS, None, None]), self.rows()
        name = f"sales_{'.'.join(day.split('-')[::-1]) if day else self.dice.choice('ab')}.csv"
        request = self.load_file(name, rows, self.warehouse.caller(), changed="replace")
        self.arrive(name, request, rows, day, self.remove(name))

    def repeat(self):
        """Known content, under its name or another; or a known name with no rows."""
        if known := [each for each in self.live if each.name.startswith("sales")]:
            delivery = self.dice.choice(known)
            name, rows = self.dice.choice(
                [(delivery.name, delivery.rows), ("copy.csv", delivery.rows), (delivery.name, [])]
            )
            with suppress(StepError):
                self.load_file(name, rows, self.warehouse.caller(), changed="replace")

    def grow(self):
        gained = self.rows()
        old = [row for each in self.live if each.name == "journal.csv" for row in each.rows]
        if old != self.journal:  # a part was taken back, and the file begins anew
            self.journal = []
        rows = self.journal + gained
        request = self.load_file("journal.csv", rows, self.warehouse.caller(step="JOURNAL"), changed="add")
        self.journal = rows
        self.arrive("journal.csv", request, gained)

    def snapshot(self):
        region, rows = self.dice.choice(["north", "south"]), self.rows()
        caller = self.warehouse.caller(step="STOCK", params={"REGION": region})
        keys = {"snapshot": True, "name": "${params.REGION}"}
        request = self.load_file(f"stock_{self.dice.randrange(3)}.csv", rows, caller, **keys)
        self.remove(region)
        self.arrive(region, request, rows)

    def query(self):
        day, rows = self.dice.choice(DAYS), self.rows()
        values = ", ".join(str(tuple(row)) for row in rows)
        self.erp.sql(
            f"drop table if exists t; create table t ({', '.join(FIELDS)}); insert into t values {values}"
        )
        caller, query = (
            self.warehouse.caller(step="QUERY", run_date=day),
            "select * from t where :run_date > ''",
        )
        keys = {"caller": caller, "fields": FIELDS, "changed": "replace"}
        request = self.attempt(lambda: self.warehouse.extract(self.erp, query, **keys))["request"]
        self.arrive(day, request, rows, day, self.remove(day))

    def move(self):
        pair, caller = self.dice.choice(list(self.transfers)), self.warehouse.caller()
        keys = self.transfers[pair] | {"mode": self.dice.choice(["delta"] * 4 + ["full"])}
        try:
            self.attempt(lambda: self.warehouse.move(*pair, caller, **keys))
        except StepError:
            assert keys["mode"] == "full" or not self.warehouse.count(pair[0])

    def take_back(self):
        landed = [each for each in self.warehouse.requests() if each.status in ("success", "expired")]
        loads = [each for each in landed if each.kind != "dtp" and each.rows_written]
        if landed:
            number = self.dice.choice(self.dice.choice([landed, loads or landed])).number
            try:
                self.attempt(lambda: delete_request(self.warehouse.url, Path(), number, ""))
            except StepError:  # it would need cleared rows
                assert self.cleared
                return
            except PcError:  # the crash came after the commit, or the journal has grown since
                if self.warehouse.requests()[number - 1].status != "deleted":
                    assert number in [each.request for each in self.live if each.name == "journal.csv"][:-1]
                    return
            self.live = [each for each in self.live if each.request != number]
            gone = set(self.serials_in("psa")) - {row.serial for each in self.live for row in each.rows}
            assert not gone

    def clear(self):
        table = self.dice.choice(["psa", "psa", "cube"])
        if self.warehouse.count(table):
            with connect(self.warehouse.url) as db:
                expire(db, table, time.time(), [Delta(*pair, "") for pair in self.transfers])
            self.cleared |= {each.number for each in self.warehouse.requests() if each.status == "expired"}

    def erase(self):
        item = self.dice.randrange(6)

        def work():
            with (
                connect(self.warehouse.url) as db,
                erasing(db, "psa", {"item": str(item)}, (), dry_run=False),
            ):
                pass

        self.attempt(work)
        self.erased.add(item)
        for table in {"psa", *(target for _, target in self.transfers)}:
            assert not self.warehouse.count(table) or not self.warehouse.rows(
                f"select 1 from {table} where item = {item}"
            )

    def serials_in(self, table):
        rows = self.warehouse.count(table) and self.warehouse.column(f"select serial from {table}")
        return sorted(map(int, rows or ()))

    def check(self):
        for pair, keys in self.transfers.items():
            self.warehouse.move(*pair, **keys)
        rows = [row for each in sorted(self.live) for row in each.rows if row.item not in self.erased]
        items = latest(rows, "item", self.by_version[0])
        expected = {
            "psa": [
                row
                for each in self.live
                if each.request not in self.cleared
                for row in each.rows
                if row in rows
            ],
            "mart": rows,
            "items": items,
            "shelves": latest([row for row in items if row.serial % 4], "shelf", self.by_version[1]),
        }
        if not any(
            each.target == "cube" and each.number in self.cleared for each in self.warehouse.requests()
        ):
            expected["cube"] = rows
        for table, wanted in expected.items():
            assert self.serials_in(table) == sorted(row.serial for row in wanted), table


SEEDS = int(os.environ.get("PC_TEST_HISTORIES", 4))


@pytest.mark.slow
@pytest.mark.parametrize(("warehouse", "seed"), seeded(SEEDS), indirect=["warehouse"])
def test_after_any_history_each_table_is_what_its_live_deliveries_give(warehouse, seed, monkeypatch):
    history = History(warehouse, seed, monkeypatch)
    history.file()
    weights = {
        history.file: 5, history.repeat: 1, history.grow: 2, history.snapshot: 2, history.query: 2,
        history.move: 8, history.take_back: 4,
    }  # fmt: skip
    for stage in range(5):
        for action in history.dice.choices(list(weights), list(weights.values()), k=10):
            try:
                action()
            except LossError:  # and the check shows that nothing has changed
                assert history.cleared
        history.check()
        if stage == 1:
            weights[history.erase] = 1
        if stage == 2:
            weights[history.clear] = 4
