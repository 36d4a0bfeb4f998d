"""Random histories of loads, corrections and clearing, against a model that only knows which files count."""

import os
import random
import time
from contextlib import suppress
from pathlib import Path

import pytest

from pcli.errors import StepError
from pcli.warehouse.database import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.specs import Delta
from pcli.warehouse.take_back import delete_request

TRANSFERS = [("psa", "cube"), ("cube", "mart"), ("psa", "side")]


class History:
    def __init__(self, warehouse, dice):
        self.warehouse, self.dice = warehouse, dice
        self.files = {}  # name: (request, ids)

    def load(self):
        names = self.dice.sample([f"{name}.csv" for name in "abcdefgh"], 2)
        written = {
            name: [self.dice.randrange(10**9) for _ in range(self.dice.randint(1, 3))] for name in names
        }
        try:
            for name, ids in written.items():
                self.warehouse.write(name, "\n".join(map(str, ["id", *ids])))
            request = self.warehouse.load("*.csv", {"id": "integer"}, changed="replace")["request"]
        finally:
            for name in names:
                os.remove(name)
        self.files |= {name: (request, ids) for name, ids in written.items()}

    def move(self):
        self.warehouse.move(*self.dice.choice(TRANSFERS), mode=self.dice.choice(["delta", "delta", "full"]))

    def take_back(self):
        if landed := [each for each in self.warehouse.requests() if each.status == "success"]:
            number = self.dice.choice(landed).number
            delete_request(self.warehouse.url, Path(), number, "")
            self.files = {name: file for name, file in self.files.items() if file[0] != number}

    def clear(self):
        with connect(self.warehouse.url) as db:
            expire(db, "psa", time.time(), [Delta(*pair, "") for pair in TRANSFERS])


@pytest.mark.parametrize("seed", range(6))
def test_after_any_history_the_next_deltas_leave_each_row_once(warehouse, seed):
    history = History(warehouse, random.Random(seed))
    history.load()
    for action in history.dice.choices([history.load, history.move, history.take_back], [2, 4, 1], k=25):
        with suppress(StepError):  # a refusal must change nothing
            action()
    for pair in TRANSFERS:
        warehouse.move(*pair)
    history.clear()
    for action in history.dice.choices([history.load, history.move], k=8):
        with suppress(StepError):
            action()
    expected = sorted(str(each) for _, ids in history.files.values() for each in ids)
    for source, target in TRANSFERS:
        warehouse.move(source, target)
        assert sorted(warehouse.column(f"select id from {target}")) == expected
