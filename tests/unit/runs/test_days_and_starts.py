"""Seeded random histories: work for a past day stays with that day, and a start keeps what it was due with.

More seeds: `PC_SEEDS=50 pytest tests/unit/runs/test_days_and_starts.py`.
"""

import math
import os
import random
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import partial

import pytest

from pcli.alerts.findings import unsettled
from pcli.alerts.findings.absences import lost_starts
from pcli.chains import activation
from pcli.core.run import ManualStart
from pcli.runs import events, lifecycle, manual, repair, scheduling, starts, waits
from pcli.store import runs, signals, versions
from tests.unit.runs.conftest import ME

CHAINS = """
chain: A
start: {daily: "22:00"}
date_offset: %(A)dd
steps:
  LOAD: {run: test ! -e A, after: start}
  DONE: {type: event, event: A, after: LOAD}
---
chain: B
start: {daily: "01:00"}
date_offset: %(B)dd
steps:
  LOAD: {run: test ! -e B, after: start}
  DONE: {type: event, event: B, after: LOAD}
---
chain: WAIT
start: {daily: "02:00"}
date_offset: %(WAIT)dd
overlap: allow
steps: {W: {type: interrupt, event: A, timeout: 585m, after: start}}
---
chain: BOTH
start: {events: [A, B], max_age: %(max_age)dm}
steps: {S: {type: or, after: start}}
---
chain: EACH
start: {event: [B, UNUSED_%(max_age)d]}
overlap: skip
params: {N: none}
steps: {S: {type: or, after: start}}
---
chain: FILES
start: {file: in/*}
overlap: skip
steps: {S: {type: or, after: start}}
"""
SLOTS = {22: "A", 1: "B", 2: "WAIT"}  # by the hour
TIMEOUT = 9.75  # hours


def night(day):
    return str(date(2027, 1, 4) + timedelta(day))


@dataclass(eq=False)
class Run:
    chain: str
    day: int
    created: float
    was_past: bool
    number: str = "none"  # the param N, or the name of its file
    by_hand: bool = False
    status: str = "queued"
    gives_up: float = 0
    kept_until: float = 0
    gone: set | None = None  # the raises that were used when it began to wait
    stale: set = field(default_factory=set)  # and those that were passed over, or kept for another run
    passed_on: "Raise | None" = None


@dataclass(eq=False)
class Raise:
    event: str
    at: float
    day: int
    run: Run | None


class Model:
    """Time is in hours since Monday's midnight. Slots fall on the hour, and deeds between."""

    def __init__(self, offsets):
        self.now, self.offsets, self.max_age, self.bad, self.paused = 0.5, offsets, 11.25, set(), set()
        self.runs, self.raises, self.held = [], [], []
        self.used, self.stale, self.kept_until = set(), set(), 0
        self.passes = []  # when a wait passed on a load, the day of that load, and its own

    def own_day(self, chain):
        return int(self.now // 24) + self.offsets.get(chain, 0)

    def is_past(self, run, at=math.inf):
        later = self.runs[self.runs.index(run) :] if run else []
        return bool(run) and (
            run.was_past
            or any(each.chain == run.chain and each.day > run.day and each.created <= at for each in later)
        )

    def pass_half_an_hour(self):
        self.now += 0.5
        for run in sorted(self.runs, key=lambda run: run.gives_up):
            if run.status == "waiting" and run.gives_up < self.now:
                self.give_up(run)
        if chain := SLOTS.get(self.now % 24):
            self.start(chain, self.own_day(chain))

    def start(self, chain, day, is_past=False, number="none", by_hand=False):
        self.runs.append(run := Run(chain, day, self.now, is_past, number, by_hand))
        if chain not in self.paused:
            self.work(run)

    def work(self, run):
        if run.chain == "WAIT":
            if run.gone is None:
                run.gone = set(self.used)
                run.stale = self.stale | {each for each in self.raises if each.at <= self.kept_until}
            run.status, run.gives_up = "waiting", self.now + TIMEOUT
            self.look(run)
            return
        run.status = "failed" if run.chain in self.bad else "success"
        if run.status == "success" and run.chain in ("A", "B"):
            self.raise_event(run.chain, run)

    def give_up(self, run):
        run.status = "failed"
        if not self.is_past(run):
            self.kept_until = 24 * (run.gives_up // 24 + 1)
            run.kept_until = run.kept_until or self.kept_until

    def counts(self, raised, run):
        at = raised.at if raised.at <= run.kept_until else math.inf
        if raised.event != "A" or raised in run.gone:
            return False
        if raised.run and (self.is_past(raised.run, at) or self.is_past(run, at)):
            return raised.day == run.day
        released = {own for at, day, own in self.passes if day == raised.day and at < raised.at}
        if raised.run and raised.run.by_hand and released and run.day not in {raised.day, *released}:
            return False
        return raised not in run.stale

    def look(self, run):
        counting = [each for each in self.raises if self.counts(each, run)]
        if counting := [each for each in counting if each.at <= run.kept_until] or counting:
            run.status, run.passed_on = "success", counting[-1]
            self.used |= set(counting)
            self.passes += [(self.now, each.day, run.day) for each in counting if each.run]
            if not self.is_past(run):
                self.stale |= set(self.raises[: self.raises.index(counting[-1])])
                self.kept_until = 0

    def raise_event(self, event, run=None, number="none"):
        self.raises.append(new := Raise(event, self.now, run.day if run else self.own_day("BOTH"), run))
        is_past = self.is_past(run)
        for each in [each for each in self.runs if each.status == "waiting"]:
            self.look(each)
        if event == "B":
            self.start("EACH", new.day, is_past, number)
        held = [each for each in self.held if self.now - each.at < self.max_age]
        mates = [each for each in held if each.day == new.day or not (is_past or self.is_past(each.run))]
        if others := [each for each in mates if each.event != event]:
            self.start("BOTH", new.day, is_past)
            self.held = [each for each in held if each not in mates or not self.with_all(each, others)]
        else:
            gone = [each for each in mates if self.is_past(each.run) or not is_past]
            self.held = [*(each for each in held if each not in gone), new]

    def with_all(self, one, others):
        return any(
            one.day == other.day or not (self.is_past(one.run) or self.is_past(other.run)) for other in others
        )


class History:
    """Does each deed to pc and to the model."""

    def __init__(self, nights, seed):
        self.nights, self.state, self.random = nights, nights.state, random.Random(seed)
        self.model = Model({chain: self.random.choice([0, 0, -1]) for chain in SLOTS.values()})
        self.set_clock()
        self.deploy()

    def set_clock(self):
        self.nights.set((datetime(2027, 1, 4) + timedelta(hours=self.model.now)).isoformat())

    def deploy(self):
        self.nights.deploy(CHAINS % (self.model.offsets | {"max_age": self.model.max_age * 60}))

    def step(self, deed=None):
        deeds = {self.wait: 8, self.break_or_mend: 2, self.repair: 4, self.backfill: 4}
        deeds |= {self.raise_event: 1.5, self.activate: 1, self.pause: 2}
        deeds |= {self.deliver: 1, self.deactivate: 0.7}
        deed = deed or self.random.choices(list(deeds), list(deeds.values()))[0]
        print(self.model.now, deed, deed())
        self.nights.work()

    def wait(self, hours=0):
        for _ in range(2 * (hours or self.random.choice([1, 2, 3, 5, 9, 20]))):
            self.model.pass_half_an_hour()
            self.set_clock()
            waits.wake_due_runs(self.state)
            self.nights.work()
            if self.model.now % 24 in SLOTS:
                scheduling.start_due_slots(self.state, self.nights.daemon_started)
                self.nights.work()

    def break_or_mend(self, chain=None):
        self.model.bad ^= {chain := chain or self.random.choice(sorted(self.model.bad) * 3 + ["A", "A", "B"])}
        file = self.nights.project.root / chain
        file.touch() if chain in self.model.bad else file.unlink()
        return self.model.bad

    def repair(self, chain=None):
        if failed := [pair for pair in self.pairs() if pair[0].status == "failed"]:
            run, real = self.random.choice(sorted(failed, key=lambda pair: pair[1].id)[-4:])
            run, real = next((pair for pair in failed if pair[0].chain == chain), (run, real))
            repair.repair(self.state, real.id, [], None, ME)
            self.model.work(run)
            print(run.chain, run.day)

    def backfill(self):
        chain, back = self.random.choice(["A", "B", "WAIT"]), self.random.choice([0, 1, 1, 2])
        day = self.model.own_day(chain) - back
        manual.start(self.state, versions.active(self.state, chain), ManualStart(dates=night(day)), ME, False)
        self.model.start(chain, day, is_past=back > 0, by_hand=True)
        return chain, day

    def raise_event(self):
        event, number = self.random.choice("AB"), str(self.random.randrange(100))
        events.raise_event(self.state, event, {"N": number}, "a test", ())
        self.model.raise_event(event, None, number)
        return event

    def activate(self):
        """Another `start` for the collector and the event chain. No finding may go with the old one."""
        before = {each.message for each in lost_starts(self.state, self.nights.now)}
        self.model.max_age = 41.5 - self.model.max_age
        self.deploy()
        assert before <= {each.message for each in lost_starts(self.state, self.nights.now)}

    def pause(self):
        """Or resume."""
        self.model.paused ^= {chain := self.random.choice(["BOTH", "EACH", "EACH", "FILES"])}
        if chain in self.model.paused:
            scheduling.pause(self.state, [chain], ME)
            return
        scheduling.resume(self.state, [chain], ME)
        for run in self.model.runs:
            if (run.chain, run.status) == (chain, "queued"):
                self.model.work(run)

    def deliver(self):
        """Files that come together."""
        for _ in range(self.random.randint(1, 3)):
            self.nights.project.write(f"in/{(name := f'{len(self.model.runs):04}')}", "")
            self.model.start("FILES", self.model.own_day("FILES"), number=name)
        header = versions.active(self.state, "FILES").header
        with self.state.write():
            new = signals.unseen(self.state, "FILES", "", starts.present_files(self.state, header))
            starts.start_for_files(self.state, header, sorted(new, key=lambda file: file.name))
            lifecycle.admit(self.state)

    def deactivate(self):
        """And activate again after the resume. The starts that were held are lost."""
        if "EACH" in self.model.paused:
            activation.deactivate(self.state, ["EACH"], ME, scheduling.record_overdue)
            scheduling.resume(self.state, ["EACH"], ME)
            self.deploy()
            self.model.paused.remove("EACH")
            for run in self.model.runs:
                run.status = "skipped" if (run.chain, run.status) == ("EACH", "queued") else run.status

    def pairs(self):
        real = sorted(self.nights.runs(), key=lambda run: run.chain)
        return zip(sorted(self.model.runs, key=lambda run: run.chain), real, strict=True)

    def check(self):
        pairs = list(self.pairs())
        given = {real.id: real.params.get("N") or os.path.basename(real.file or "none") for _, real in pairs}
        assert [(real.chain, real.date, real.status, given[real.id]) for _, real in pairs] == [
            (run.chain, night(run.day), run.status, run.number) for run, _ in pairs
        ]
        lost = [each.finding for each in unsettled.lost_slots(self.state, self.nights.now)]
        assert {(day, each.run.params["N"]) for each in lost for day in each.dates} == {
            (night(run.day), run.number) for run in self.model.runs if run.status == "skipped"
        }
        origins = {run: f"DONE in run {real.id} of A" for run, real in pairs} | {None: "a test"}
        for run, real in pairs:
            if run.passed_on:
                assert runs.instances(self.state, real.id)[0].reason.endswith(origins[run.passed_on.run])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("PC_SEEDS", "3"))))
def test_the_runs_are_those_of_the_model(nights, seed):
    nights.state.db.execute("PRAGMA synchronous = OFF")
    history = History(nights, seed)
    # Chance seldom repairs a load whose chain has gone on, while a run waits for it.
    toggle = partial(history.break_or_mend, "A")
    for deed in (toggle, partial(history.wait, 51), toggle, partial(history.repair, "A")):
        history.step(deed)
        history.check()
    for _ in range(50):
        history.step()
        history.check()
