"""Seeded random histories. After each step, every view must say what one small model says.

More seeds: `PC_SEEDS=200 pytest tests/unit/runs/test_one_answer.py`.
"""

import math
import os
import random
import re
import signal
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

import pytest

from pcli.alerts.findings import health
from pcli.api import alerts, logs, metrics, pages, reports, status
from pcli.api.requester import Requester
from pcli.api.tokens import Visitor
from pcli.core.run import ManualStart
from pcli.core.timing.wall import Period
from pcli.core.token import Token
from pcli.daemon.duties import Deadlines
from pcli.runner.driver import be_runner
from pcli.runs import approvals, ending, events, lifecycle, manual, repair, scheduling
from pcli.store import liveness, runs, timings, versions
from pcli.store.state import State
from pcli.web.html.pages import verdict_on
from tests.unit.runs.conftest import ME

CHAINS = """
chain: LOAD
start: {daily: "02:00"}
deadline: "06:00"
overlap: allow
steps:
  OPT: {run: test ! -e OPT, may_fail: true, after: start}
  A: {run: test ! -e A, after: start}
  SUB: {type: chain, chain: PART, after: start}
  ASK: {type: approval, after: start}
  LAST: {run: test ! -e LAST, after: ASK}
---
chain: PART
start: api
overlap: allow
steps:
  OPT: {run: test ! -e OPT, may_fail: true, after: start}
  P: {run: test ! -e SUB, after: start}
---
chain: REPORT
start: {after_chain: LOAD}
deadline: "07:00"
steps: {R: {run: "true", after: start}}
---
chain: FEED
start: {event: GO}
deadline: "08:00"
steps: {F: {run: "true", after: start}}
"""
HOURS = {"LOAD": 6, "REPORT": 7, "FEED": 8}  # of the deadlines
MONDAY = date(2027, 1, 4)
EVER = Period(since="2027-01-01")


def night(day):
    return str(MONDAY + timedelta(day))


@dataclass
class Run:
    chain: str
    day: int
    deadline: int | None
    slot_day: int | None = None
    is_past: bool = False
    by_hand_at: float | None = None
    repaired_at: float = 0
    broken: dict = field(default_factory=dict)  # by step: the repair round in which it failed
    round: int = 0
    is_asking: bool = False
    is_cancelled: bool = False
    ended: float | None = None
    id: int = 0

    def outcome(self, now):
        if self.is_cancelled:
            return "cancelled"
        if self.broken and self.ended:
            return "failed"
        if self.deadline and (self.ended or now) > self.deadline:
            return "late"
        return "success" if self.ended else "live"


class Model:
    """Time is in hours since Monday's midnight. Slots and deadlines fall on the hour, and deeds between."""

    def __init__(self):
        self.now, self.has_daemon, self.bad, self.paused = 0.5, True, {"OPT", "A"}, set()
        self.runs, self.held, self.known = [], [], set()
        self.untaken, self.dropped, self.absent = [], {}, {}  # days of slots; by day, and by chain and day

    def is_paused(self, chain):
        return bool(self.paused & {chain, ""})

    def pass_an_hour(self):
        day, hour = divmod(math.ceil(self.now), 24)
        self.now += 1
        self.untaken += [day] * (hour == 2)
        for chain in ("REPORT", "FEED"):
            if hour == HOURS[chain]:
                self.absent[chain, day] = "skipped" if self.is_paused(chain) else "missed"
        self.take_slots("missed")

    def take_slots(self, others):
        if self.untaken and self.has_daemon and not self.is_paused("LOAD"):
            *earlier, day = self.untaken
            self.untaken, self.dropped = [], self.dropped | dict.fromkeys(earlier, others)
            self.start("LOAD", day, slot_day=day)

    def start(self, chain, day, **facts):
        run = Run(chain, day, None, **facts)
        deadline = 24 * (int(self.now // 24) if run.slot_day is None else run.slot_day) + HOURS[chain]
        is_met = deadline < self.now and any(
            (each.chain, each.deadline, each.outcome(self.now)) == (chain, deadline, "success")
            for each in self.runs
        )
        run.deadline, run.is_asking = None if run.is_past or is_met else deadline, chain == "LOAD"
        self.runs.append(run)
        self.work(run, {"A", "SUB"} if chain == "LOAD" else set())

    def work(self, run, steps):
        run.broken |= dict.fromkeys(steps & self.bad, run.round)
        run.ended = None if run.is_asking else self.now
        if run.ended and not run.broken:
            if run.deadline and max(run.repaired_at, run.by_hand_at or 0) > run.deadline:
                self.known.add(("late", run.chain, run.deadline))
            if run.chain == "LOAD":
                self.held.append(run)
                self.start_held()

    def start_held(self):
        while self.held and not self.is_paused("REPORT"):
            cause = self.held.pop(0)
            self.start("REPORT", cause.day, slot_day=cause.slot_day, is_past=cause.is_past)

    def is_made_up(self, chain, day):
        return any(
            (run.chain, run.day) == (chain, day) and (run.is_past or run.by_hand_at) and not run.is_cancelled
            for run in self.runs
        )

    def without_run(self):
        """Chain, day, outcome, and the kind of finding if it is one."""
        for (chain, day), outcome in self.absent.items():
            if not any((run.chain, run.deadline) == (chain, 24 * day + HOURS[chain]) for run in self.runs):
                yield chain, day, outcome, outcome == "missed" and not self.is_made_up(chain, day) and "late"
        for day, outcome in self.dropped.items():
            yield "LOAD", day, outcome, not self.is_made_up("LOAD", day) and "missed"
        for day in self.untaken:
            is_over = self.now > 24 * day + HOURS["LOAD"]
            outcome = "skipped" if self.is_paused("LOAD") else "missed" if is_over else "live"
            yield "LOAD", day, outcome, outcome == "missed" and "overdue"

    def wrongs(self):
        """Each fact that an acknowledgement can cover, how it shows, and its run."""
        for run in self.runs:
            if not run.is_cancelled:
                yield from (((run.id, *each), ("failed", "LOAD", run.id), run) for each in run.broken.items())
            elif "SUB" in run.broken:  # no red caller stands for it
                yield (run.id, "SUB", run.broken["SUB"]), ("failed", "PART", run.id), run
            if run.outcome(self.now) == "late":
                yield ("late", run.chain, run.deadline), ("late", run.chain, run.id), run
        for chain, day, _, kind in self.without_run():
            fact = ("missed", day) if kind == "missed" else ("late", chain, 24 * day + HOURS[chain])
            if kind:
                yield (
                    fact,
                    ("late", chain, "overdue") if kind == "overdue" else (kind, chain, night(day)),
                    None,
                )

    def open(self):
        return {shown for fact, shown, _ in self.wrongs() if fact not in self.known}

    def nights(self):
        found = Counter((run.chain, night(run.day), run.outcome(self.now)) for run in self.runs)
        return found + Counter((chain, night(day), outcome) for chain, day, outcome, _ in self.without_run())

    def figures(self):
        found = Counter(run.outcome(self.now) for run in self.runs if not run.is_past)
        return found + Counter(outcome for _, _, outcome, _ in self.without_run())


class History:
    """Does each deed to pc and to the model."""

    def __init__(self, nights, seed):
        self.nights, self.state, self.random, self.model = nights, nights.state, random.Random(seed), Model()
        self.who = Requester(nights.project.root, ME.user, dict(os.environ), nights.project.root)
        self.deadlines = Deadlines(self.state)
        self.set_clock(self.model.now)
        nights.deploy(CHAINS)
        for step in self.model.bad:
            nights.project.write(step, "")

    def set_clock(self, hours):
        self.nights.set((datetime(2027, 1, 4) + timedelta(hours=hours)).isoformat())

    def work(self):
        if self.model.has_daemon:
            scheduling.start_due_slots(self.state, self.nights.daemon_started)
        while self.nights.tickets:
            be_runner(self.state, self.nights.tickets.pop(0), self.work_subchains)
        if self.model.has_daemon:
            self.deadlines.attend(self.nights.now)
        for chain in HOURS:
            stored = runs.select(self.state, "chain = ? AND status <> 'skipped' ORDER BY id", chain)
            for run, real in zip(
                [each for each in self.model.runs if each.chain == chain], stored, strict=True
            ):
                run.id = real.id

    def hand_over(self, state, ticket):
        self.nights.tickets.append(ticket)
        if parent := runs.find(state, runs.get(state, ticket.run).parent):
            liveness.wake_runner(state, parent)

    def work_subchains(self):
        """Between two turns of the caller's runner, since all runs are driven in this one thread."""
        for ticket in [each for each in self.nights.tickets if runs.get(self.state, each.run).parent]:
            self.nights.tickets.remove(ticket)
            callers = signal.set_wakeup_fd(-1)
            be_runner(self.state, ticket)
            signal.set_wakeup_fd(callers)

    def step(self):
        deeds = {self.wait: 8, self.break_or_mend: 3, self.approve: 5, self.repair: 3, self.cancel: 0.5}
        deeds |= {
            self.ack: 2,
            self.ack_all: 0.7,
            self.pause: 1,
            self.stop: 1,
            self.feed: 1.5,
            self.make_up: 1.5,
        }
        (deed,) = self.random.choices(list(deeds), list(deeds.values()))
        print(self.model.now, deed.__name__)
        deed()
        self.work()

    def pick(self, condition):
        return self.random.choice([run for run in self.model.runs if condition(run)][-3:] or [None])

    def wait(self):
        for _ in range(self.random.choice([1, 2, 3, 5, 9, 20, 40])):
            self.model.pass_an_hour()
            if math.floor(self.model.now) % 24 in (2, *HOURS.values()):
                self.set_clock(math.floor(self.model.now) + 0.001)
                self.work()
        self.set_clock(self.model.now)

    def break_or_mend(self):
        self.model.bad ^= {step := self.random.choice(["OPT", "A", "SUB", "LAST"])}
        file = self.nights.project.root / step
        file.touch() if step in self.model.bad else file.unlink()

    def approve(self):
        if run := self.pick(lambda run: run.is_asking):
            approvals.answer(self.state, str(run.id), None, True, ME)
            run.is_asking = False
            self.model.work(run, {"LAST"})

    def repair(self):
        if run := self.pick(lambda run: run.broken and not run.is_cancelled):
            repair.repair(self.state, run.id, [], None, ME)
            again, run.broken, run.round, run.repaired_at = set(run.broken), {}, run.round + 1, self.model.now
            self.model.work(run, again)

    def cancel(self):
        if run := self.pick(lambda run: run.is_asking):
            ending.cancel(self.state, run.id, ME)
            run.is_asking, run.is_cancelled, run.ended = False, True, self.model.now

    def ack(self):
        if run := self.pick(lambda run: run.broken or run.outcome(self.model.now) == "late"):
            alerts.acknowledge(self.who, [str(run.id)])
            self.model.known |= {fact for fact, _, of in self.model.wrongs() if of is run}

    def ack_all(self):
        alerts.acknowledge_all(self.who)
        self.model.known |= {fact for fact, _, _ in self.model.wrongs()}

    def pause(self):
        """Or resume. Slots are never lost to a pause and an outage at once."""
        model = self.model
        if model.paused:
            scheduling.resume(self.state, [*filter(None, [model.paused.pop()])], ME)
            model.start_held()
            model.take_slots("skipped")
        else:
            model.paused = {self.random.choice(["", "LOAD", "FEED"] if model.has_daemon else ["FEED"])}
            scheduling.pause(self.state, [*filter(None, model.paused)], ME)

    def stop(self):
        """Or start the daemon."""
        if not self.model.is_paused("LOAD"):
            self.model.has_daemon ^= True
            self.nights.daemon_started, self.deadlines = self.nights.now, Deadlines(self.state)
            self.model.take_slots("missed")

    def feed(self):
        if not self.model.is_paused("FEED"):
            events.raise_event(self.state, "GO", {}, "a test", ())
            self.model.start("FEED", int(self.model.now // 24))

    def make_up(self):
        lost = sorted((chain, what) for _, chain, what in self.model.open() if str(what).startswith("2027"))
        if lost:
            chain, typed = self.random.choice(lost)
            manual.start(self.state, versions.active(self.state, chain), ManualStart(dates=typed), ME, False)
            day = (date.fromisoformat(typed) - MONDAY).days
            self.model.start(chain, day, is_past=day < self.model.now // 24, by_hand_at=self.model.now)

    def shown(self, findings):
        """As the model names them."""
        found = set()
        for each in findings:
            numbers = each.get("runs", [each["run"]] * bool(each["run"]))
            if each["chain"] == "PART":
                numbers = [runs.get(self.state, number).parent for number in numbers]
            found |= {(each["kind"], each["chain"], what) for what in each["dates"] or numbers or ["overdue"]}
        return found

    def check_findings(self):
        model, wanted = self.model, self.model.open()
        overview = status.overview(self.who)
        assert self.shown(overview.as_json()["findings"]) == wanted
        assert overview.as_json()["ok"] == (not wanted and model.has_daemon and "" not in model.paused)
        is_quiet = overview.as_json()["ok"] and not (model.paused or overview.approvals or overview.warned)
        assert (verdict_on(overview)[1] == "All is well") == is_quiet

        watched = alerts.watchdog(self.who, days=1000, test_run=True).as_json()
        of_chains = [each for each in watched if each["chain"] in HOURS]
        assert self.shown(of_chains) == {each for each in wanted if each[1] != "PART"}
        assert any(each["kind"] == "daemon_down" for each in watched) != model.has_daemon

        review = reports.report(self.who, EVER)
        needy = {run.id for group in review.troubles if group.is_open for run in group.runs if run.started}
        ids = {run.id for run in model.runs}
        assert needy & ids == {what for _, chain, what in wanted if what in ids and chain != "PART"}
        absent = {each for each in wanted if each[0] == "late" and each[2] not in ids}
        assert self.shown(each.as_json() for each in review.absences) == absent

        missed = [fact for fact, _, _ in model.wrongs() if fact[0] == "late" and fact not in model.known]
        gauges = re.findall(r'missed_deadlines\{chain="(\w+)"\} (\d+)', metrics.measure(self.who).as_text())
        assert +Counter({chain: int(count) for chain, count in gauges}) == Counter(each[1] for each in missed)

    def check_outcomes(self):
        model, figures = self.model, reports.summary(self.who, EVER).as_json()
        nights = Counter()
        for chain in figures["chains"]:
            for day, each in chain["nights"].items():
                for verdict, count in each["tally"].items():
                    nights[
                        chain["chain"], day, "success" if verdict in ("repaired", "warning") else verdict
                    ] += count
        assert nights == model.nights()
        tiles = [model.figures()[name] for name in ("success", "late", "failed", "cancelled", "missed")]
        assert [figures[name] for name in ("on_time", "late", "failed", "cancelled", "missed")] == tiles
        assert figures["due"] == sum(tiles)

        late = {run.id for run in model.runs if run.outcome(model.now) == "late"}
        listed = {each.run.id: each for each in logs.list_runs(self.who, EVER).runs}
        assert {number for number, each in listed.items() if each.as_json()["late"]} == late
        page = pages.chain_page(Visitor(Token("kim", "viewer"), self.who), "REPORT")
        assert all(each.is_late == (each.run.id in late) for each in page.runs)
        assert {*page.never_started} == {each[2] for each in model.open() if each[1] == "REPORT"} - {*listed}
        for run in [each for each in model.runs if each.broken and not each.is_cancelled][-2:]:
            assert set(logs.run_report(self.who, str(run.id)).as_json()["culprits"]) == set(run.broken)
            if run.ended:
                assert "OPT" not in listed[run.id].remark


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("PC_SEEDS", "2"))))
def test_every_view_says_what_the_model_says(nights, monkeypatch, seed):
    monkeypatch.setattr(State.__init__, "__defaults__", (lambda: nights.now,))
    monkeypatch.setattr(health, "check", lambda site, **_: health.Health([]))
    monkeypatch.setattr(timings, "has_enough_green_runs", lambda state, chain: False)  # no early warnings
    nights.state.db.execute("PRAGMA synchronous = OFF")
    history = History(nights, seed)
    monkeypatch.setattr(liveness, "daemon_lives", lambda state: history.model.has_daemon)
    monkeypatch.setattr(lifecycle, "hand_over", history.hand_over)
    for _ in range(50):
        history.step()
        history.check_findings()
        history.check_outcomes()
