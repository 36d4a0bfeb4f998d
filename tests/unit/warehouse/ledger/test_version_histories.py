"""Random nights of a history table, against a model that replays every delivery from nothing."""

import os
import random
from collections import defaultdict
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.erase.erasing import erasing
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.quality import gate
from pcli.warehouse.specs import Delta, Identity
from tests.warehouses import Warehouse, seeded

FIELDS = {"id": "integer", "city": "text", "note": "text", "changed": "date"}


class Row(NamedTuple):
    id: int
    city: str | None
    note: str
    changed: str


def day(number):
    return str(date(2020, 1, 1) + timedelta(number))


def versions(events, by_column):
    """`events` are (day, id, row), as delivered. With no row, the key has left."""
    by_key, found = defaultdict(list), []
    for when, key, row in events:
        by_key[key].append((when, row))
    for key, own in by_key.items():
        rows, ends, closed, newest = {}, set(), "", ""
        for when, row in own:
            if row:
                at = when if not by_column else max(when, closed) if row.changed < closed else row.changed
                rows[at], newest = row, max(newest, row.changed if by_column else "")
                ends.discard(at)
            else:
                ends.add(closed := max(when, newest))
                if not by_column:
                    rows.pop(closed, None)
        current = None
        for at in sorted({*rows, *ends}):
            if row := rows.get(at):
                if current and current[1] != row.city:
                    current[4], current = at, None
                if not current:
                    found.append(current := [str(key), row.city, None, at, None])
                current[2] = row.note
            if at in ends and current:
                current[4], current = at, None
    return sorted(map(tuple, found), key=str)


class Nights:
    """What all kinds of source share: the transfers, their take-back, a rebuild, and the check."""

    def __init__(self, warehouse, seed):
        self.warehouse, self.dice, self.by_column = warehouse, random.Random(seed), seed % 2
        self.history = {"track": ["city"]} | ({"from": "changed"} if self.by_column else {})
        self.today, self.is_cleared, self.erased = 0, False, set()

    def row(self, key, changed):
        return Row(key, self.dice.choice(["Ulm", "Bonn", None]), self.dice.choice("aab"), day(changed))

    def caller(self, **more):
        return self.warehouse.caller(run_date=day(self.today), feeds_history=True, **more)

    def load(self, name, rows, **keys):
        lines = [",".join(str(cell or "") for cell in row) for row in [FIELDS, *rows]]
        self.warehouse.write(name, "\n".join(lines))
        try:
            return self.warehouse.load("*.csv", FIELDS, caller=self.caller(), **keys)["request"]
        finally:
            os.remove(name)

    def pass_gate(self):
        """Only snapshots are ever bad."""

    def move(self):
        self.pass_gate()
        self.warehouse.move("psa", "hist", key=["id"], history=self.history)

    def take_back(self, request):
        delete_request(self.warehouse.url, Path(), request, "")

    def move_again(self):
        """It is either refused, or made good by the next transfer."""
        moves = [
            each for each in self.warehouse.requests() if each.target == "hist" and each.status == "success"
        ]
        with suppress(StepError):
            self.take_back(self.dice.choice(moves[-3:]).number) if moves else None

    def rebuild(self):
        """After an edit that changes no row. It is either refused, or makes the same versions."""
        self.pass_gate()
        caller, where = (
            self.caller(identity=Identity(decision="rebuild")),
            f"id > -{self.dice.randrange(999)}",
        )
        with suppress(StepError):
            self.warehouse.move("psa", "hist", caller, key=["id"], history=self.history, where=where)

    def clear(self):
        self.move()
        with connect(self.warehouse.url) as db:
            expire(db, "psa", float("inf"), [Delta("psa", "hist", "")])
        self.is_cleared = True

    def erase(self):
        self.erased.add(key := self.dice.randint(1, 4))
        with connect(self.warehouse.url) as db, erasing(db, "psa", {"id": str(key)}, (), dry_run=False):
            pass

    def check(self):
        self.move()
        self.warehouse.move("hist", "copy", key=["id", "valid_from"])
        events = [each for each in self.events() if each[1] not in self.erased]
        for table in ("hist", "copy"):
            found = self.warehouse.rows(f"select id, city, note, valid_from, valid_to from {table}")
            assert sorted(found, key=str) == versions(events, self.by_column), table


class Files(Nights):
    """A file of changes for each day. They come in any order, and are corrected and taken back."""

    def __init__(self, warehouse, seed):
        super().__init__(warehouse, seed)
        self.days = {}

    def night(self):
        when = self.dice.randrange(8)
        rows = [self.row(self.dice.randint(1, 4), self.dice.randrange(8)) for _ in range(3)]
        self.days[when] = self.load(f"c_{day(when)}.csv", rows, changed="replace", duplicates="load"), rows

    def undo(self):
        if len(self.days) > 1:
            self.take_back(self.days.pop(self.dice.choice(list(self.days)))[0])

    def events(self):
        return [(day(when), row.id, row) for when, (_, rows) in sorted(self.days.items()) for row in rows]


class Snapshots(Files):
    """Each has all keys of its day. A few come late, or again, or have a row that the gate must find."""

    def __init__(self, warehouse, seed):
        super().__init__(warehouse, seed)
        self.current, self.bad = None, {}

    def pass_gate(self):
        spec = {"table": "psa", "expect": {"rows": ">= 0", "values": {"note": ["a", "b"]}}}
        test = partial(
            gate.run, msgspec.to_builtins(self.caller()), spec, {"now": 0, "zone": "UTC"}, ["hist"]
        )
        for when, request in self.bad.items():
            with pytest.raises(StepError, match=f"past snapshot c_{day(when)}.csv"):
                test()
            self.take_back(request)
        self.bad = {}
        test()

    def night(self):
        self.today += 2
        when = self.dice.choice([self.today] * 3 + [self.dice.randint(0, self.today)])
        if when in self.bad:
            self.pass_gate()
        if when == self.today and self.dice.random() < 0.3:
            bad = self.dice.choice([when - 1, -when])
            self.bad[bad] = self.load(f"c_{day(bad)}.csv", [Row(9, "Ulm", "x", day(bad))], snapshot=True)
        before = {row.id: row for row in self.days[max(self.days)][1]} if self.days else {}
        keys = self.dice.sample(range(1, 6), 4)
        rows = [self.dice.choice([before.get(key)] * 2 + [None]) or self.row(key, when - 1) for key in keys]
        if when in self.days:  # a correction takes effect when it is moved, and differs from what it corrects
            self.move()
            rows.append(self.row(100 + self.today, when))
        self.days[when] = self.load(f"c_{day(when)}.csv", rows, snapshot=True), rows
        self.current = max(when, self.current or 0)

    def undo(self):
        if self.current is not None and len(self.days) > 1:
            when = self.dice.choice([self.current, self.dice.choice(list(self.days))])
            if len(self.days[when][1]) > 4:  # a correction, which must take effect first
                self.move()
            self.take_back(self.days.pop(when)[0])
            if when == self.current:
                self.current = None
                self.night()

    def events(self):
        before = {}
        for when, (_, rows) in sorted(self.days.items()):
            now = {row.id: row for row in rows}
            yield from (
                (day(when), key, now.get(key)) for key in before | now if now.get(key) != before.get(key)
            )
            before = now


class Deltas(Nights):
    """A source table whose rows change, go and come back."""

    def __init__(self, warehouse, seed):
        super().__init__(warehouse, seed)
        self.erp = Warehouse(f"sqlite:///{Path.cwd()}/erp.db")
        self.erp.sql("create table t (id integer, city text, note text, changed date)")
        self.source = {key: self.row(key, 0) for key in range(1, 9)}
        self.loads, self.can_undo = [], False

    def extract(self):
        keys = {"delta_by": "changed", "key": ["id"], "lookback": "1000d", "deletes": "follow"}
        return self.warehouse.extract(self.erp, "select * from t", self.caller(), **keys)["request"]

    def night(self):
        self.today += self.dice.choice([0, 2, 2])
        for key in self.dice.sample(range(1, 9), 3):
            self.source[key] = self.row(key, self.today - self.dice.randrange(2))
        if len(self.source) > 6:
            del self.source[self.dice.choice(list(self.source))]
        values = ", ".join(str(tuple(row)).replace("None", "null") for row in self.source.values())
        self.erp.sql(f"delete from t; insert into t values {values}")
        held = {key: row for _, key, row in self.events()}
        new = [(day(self.today), key, self.source.get(key)) for key in held | self.source]
        self.loads.append((self.extract(), [each for each in new if each[2] != held.get(each[1])]))
        self.can_undo = len(self.loads) > 1

    def undo(self):
        if self.can_undo and not self.is_cleared:
            self.take_back(self.loads.pop()[0])
            self.can_undo = False

    def events(self):
        return [each for _, events in self.loads for each in events]


SEEDS = int(os.environ.get("PC_TEST_HISTORIES", 4))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Files, Snapshots, Deltas])
@pytest.mark.parametrize(("warehouse", "seed"), seeded(SEEDS), indirect=["warehouse"])
def test_a_history_has_the_versions_that_all_its_deliveries_give(warehouse, seed, kind):
    nights = kind(warehouse, seed)
    nights.night()
    weights = {nights.night: 6, nights.move: 4, nights.undo: 2, nights.move_again: 2, nights.rebuild: 1}
    for stage in range(4):
        for action in nights.dice.choices(list(weights), list(weights.values()), k=5):
            action()
        nights.check()
        if stage == 1:
            weights[nights.erase] = 2
        if stage == 2:
            weights[nights.clear] = 2
