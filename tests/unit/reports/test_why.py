"""Every reason that pc has for not starting something, with the trail to it and the command that helps."""

import os
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

import pcli
from pcli.alerts.findings.health import Fault
from pcli.api.buttons import Buttons
from pcli.chains import timetables
from pcli.core.chain import Link, Start, Step
from pcli.core.flow.admission import ObstacleKind
from pcli.core.process_type import Answer, Wait, WaitKind
from pcli.core.remedy import remedy
from pcli.core.run import Actor, Attempt, PendingStart
from pcli.core.timing.event_sets import Collected
from pcli.core.timing.nights import WorkDay
from pcli.core.token import Token
from pcli.reports.why import reasons, starts
from pcli.reports.why.reasons import KINDS, Question
from pcli.reports.why.trace import explain
from pcli.runs import lifecycle, waits
from pcli.store import collectors, liveness, runs, schedules, signals, versions
from tests.stage import DAY, HOUR

KIM = Actor("kim")
BY_HAND, DAILY = Start(), Start("daily", daily=("07:00",))


def step(name, type="command", lock=None, **params):
    return Step(name, (Link("start"),), type, lock=lock, params=params or {"run": "true"})


class Scene:
    """The chain asked about is X, and the first run is number 1. Runners and the daemon live."""

    def __init__(self, stage, monkeypatch):
        self.stage, self.state, self.patch, self.faults = stage, stage.state, monkeypatch.setattr, []
        self.patch(liveness, "is_working", lambda state, run: run.status == "running" and not run.runner)
        self.patch(reasons, "daemon_lives", lambda state: True)
        self.patch(liveness, "daemon_lives", lambda state: True)

    def chain(self, name="X", start=BY_HAND, steps=None, scheduled=True, **keys):
        chain = self.stage.chain(name, start=start, steps=steps or (step("A"), step("B")), **keys)
        if scheduled and start.kind != "api":
            with self.state.write():
                timetables.put_on(self.state, chain, KIM)
        return self

    def run(self, status, chain="X", **fields):
        if not versions.known_name(self.state, chain):
            self.chain(chain)
        self.last = self.stage.run(status, chain, holds_chain=status in ("running", "waiting"), **fields)
        return self

    def step(self, status, name="A", attempt=None, **fields):
        instance = self.stage.instance(self.last, name, status, **fields)
        if attempt is not None:
            runs.save_attempts(self.state, self.last.id, [Attempt(instance.number, 1, name, 0, **attempt)])
        return self

    def works(self, chain="X", **attempt):
        return self.run("running", chain).step("running", attempt={"has_process": True} | attempt)

    def waits(self, chain="X", **wait):
        return self.run("waiting", chain).step("waiting", wait=Wait(**wait), reason="for it", attempt={})

    def sql(self, statement):
        self.state.db.execute(statement)
        return self

    def later(self, seconds):
        self.stage.now += seconds
        return self

    def pause(self, chain):
        schedules.add_pause(self.state, chain, KIM)
        return self

    def raised(self, event):
        signals.add_raise(self.state, event, {}, "kim")
        return self

    def file(self, seen=False):
        (self.state.root / "a.csv").touch()
        if seen:
            header = versions.active(self.state, "X").header
            signals.remember_files(self.state, "X", "", starts.present_files(self.state, header))
            self.later(1)
        return self

    def without_daemon(self):
        for module in (reasons, liveness):
            self.patch(module, "daemon_lives", lambda state: False)
        return self

    def draining(self):
        self.patch(liveness, "is_draining", lambda state: True)
        return self

    def settings(self, **keys):
        self.state.settings = replace(self.state.settings, **keys)
        return self

    def fault(self, *fault):
        self.faults.append(Fault(*fault))
        return self

    def why(self, subject="X"):
        lead = Question("run", run=subject) if isinstance(subject, int) else Question("chain", subject)
        return explain(self.state, lead, self.faults).as_json()


@pytest.fixture
def scene(stage, monkeypatch):
    return Scene(stage, monkeypatch)


def after(chain, on="success", **keys):
    return Start("after_chain", after_chain=(Link(chain, on),), **keys)


ON_E, FILES = Start("event", event=("E",)), Start("file", file=("*.csv",))
RAISES, LOCKED = (step("A"), step("B", "event", event="E")), (step("A", lock="ERP"),)
CALLS = (step("A", "chain", chain="X"),)
NIGHT = "01:00-02:00"

# What is set up; the kinds of reason from the top down, with the root starred; and the command.
CASES = {
    "not active": (lambda s: s, "*inactive", "pc activate X"),
    "only by hand": (lambda s: s.chain(params={"P": None}), "*by_hand", 'pc run X -p P="${P:?}"'),
    "not scheduled": (lambda s: s.chain(start=DAILY, scheduled=False), "*unscheduled", "pc schedule X"),
    "not yet time": (lambda s: s.chain(start=DAILY).run("success"), "success *clock", "pc run X"),
    "paused": (lambda s: s.chain(start=DAILY).pause("X"), "*paused", "pc resume X --by kim"),
    "all paused": (lambda s: s.chain(start=DAILY).pause("X").pause(""), "*paused", "pc resume --by kim"),
    "due": (lambda s: s.chain(start=DAILY).later(HOUR), "*due", "pc daemon status"),
    "no daemon": (
        lambda s: s.chain(start=DAILY).later(DAY).without_daemon(), "due *daemon_down", "pc daemon start"),
    "day off": (
        lambda s: s.later(5 * DAY).chain(start=replace(DAILY, on_day_off="skip")).later(2 * HOUR),
        "*day_off clock", "pc run X"),
    "time is past": (lambda s: s.chain(start=Start("at", at="2020-01-01T06:00")), "*no_slot", "pc run X"),
    "immediate": (lambda s: s.chain(start=Start("immediate")), "*no_slot", "pc run X"),
    "calendar gone": (
        lambda s: s.chain(start=DAILY).chain(start=DAILY, calendar="GONE", scheduled=False),
        "*bad_calendar", "pc check X"),
    "full disk": (
        lambda s: s.chain(start=DAILY).fault("disk", "full", "", None, None, [remedy("To free it", "prune")]),
        "clock *unhealthy", "pc prune"),
    "another's inbox": (lambda s: s.chain().fault("inbox", "unreadable", "", "Y"), "*by_hand", "pc run X"),
    "frozen runner": (
        lambda s: s.works().fault("runner", "frozen", "", "X", 1, [remedy("To end it", "cancel", 1)]),
        "running *unhealthy", "pc cancel 1"),
    "no file": (lambda s: s.chain(start=FILES), "*file", "pc why X"),
    "file was used": (lambda s: s.chain(start=FILES).file(seen=True), "*file", "pc why X"),
    "file is new": (lambda s: s.chain(start=FILES).file(), "*settling", "pc monitor"),
    "file outside window": (
        lambda s: s.chain(start=replace(FILES, window=NIGHT)).file(), "*outside_window", "pc jobs X"),
    "pattern lacks a value": (
        lambda s: s.chain(start=Start("file", file=("${env.NO_SUCH}/*",))), "*unreadable", "pc why X"),
    "event from outside": (lambda s: s.chain(start=ON_E), "event *outside_event", "pc event raise E"),
    "event outside window": (
        lambda s: s.chain(start=replace(ON_E, window=NIGHT)).raised("E"),
        "*outside_window event outside_event", "pc run X"),
    "collector half full": (
        lambda s: collectors.set_collected(
            s.chain(start=Start("events", events=("D", "E"))).state, "X",
            [Collected("D", s.stage.now, PendingStart("X", "event", ""), WorkDay(""))]),
        "event *outside_event", "pc event raise E"),
    "raiser failed": (
        lambda s: s.chain(start=ON_E).chain("Y", DAILY, RAISES).run("failed", "Y"),
        "event raiser *failed clock", "pc repair 1"),
    "raiser failed after its raise": (
        lambda s: s.chain(start=ON_E).chain("Y", DAILY, RAISES).run("failed", "Y").step("success", "B"),
        "event raiser *clock", "pc run Y"),
    "raiser took another branch": (
        lambda s: s.chain(start=ON_E).chain("Y", DAILY, RAISES).run("success", "Y"),
        "event raiser *not_reached clock", "pc log 1"),
    "follows a paused chain": (
        lambda s: s.chain(start=after("Y")).chain("Y", DAILY).pause("Y"),
        "after_chain *paused", "pc resume Y --by kim"),
    "follows a cancelled run": (
        lambda s: s.chain(start=after("Y")).run("cancelled", "Y"),
        "after_chain *cancelled by_hand", "pc repair 1"),
    "follows outside window": (
        lambda s: s.chain(start=after("Y", window=NIGHT)).run("success", "Y"),
        "*outside_window", "pc run X --date 2027-01-04"),
    "follow each other": (
        lambda s: s.chain(start=after("Y")).chain("Y", after("X")),
        "after_chain after_chain *circle", "pc run X"),
    "subchain": (lambda s: s.chain().chain("Y", DAILY, CALLS), "subchain *clock", "pc run Y"),
    "lost slot": (
        lambda s: s.run("skipped", skip_cause="outage"), "*skipped by_hand", "pc run X --date 2027-01-04"),
    "overlap skip": (
        lambda s: s.run("success").run("skipped", skip_cause="overlap", other_run=1, slot=s.stage.now + 1),
        "*skipped by_hand", "pc run X --date 2027-01-04"),
    "skipped behind a live run": (
        lambda s: s.works().run("skipped", skip_cause="overlap", other_run=1, slot=s.stage.now + 1),
        "running *skipped", "pc run X --date 2027-01-04"),
    "paused beside a live run": (lambda s: s.works().pause("X"), "running *paused", "pc resume X --by kim"),
    "superseded": (lambda s: s.run("superseded"), "*superseded by_hand", "pc run X --date 2027-01-04"),
    "could not start": (
        lambda s: s.run("failed", reason="it could not start").sql("DELETE FROM instances"),
        "*failed by_hand", "pc run X --date 2027-01-04"),
    "timed out": (
        lambda s: s.run("failed", reason="the run timed out").step("cancelled"),
        "*failed by_hand", "pc repair 1"),
    "range stopped": (
        lambda s: s.run("failed", range_stopped=True, last_date="2027-01-09"),
        "*failed range_stopped by_hand", "pc repair 1"),
    "failed in a subchain": (
        lambda s: s.run("failed").step("failed", child=2).run("failed", "Y", parent=1)
        .sql("UPDATE runs SET trigger = 'parent' WHERE id = 2"),
        "failed *failed by_hand", "pc repair 1"),
    "crashed": (
        lambda s: s.run("running", runner="dead").without_daemon(), "*crashed daemon_down", "pc repair 1"),
    "about to be resumed": (lambda s: s.run("running", runner="dead"), "*starting", "pc wait 1"),
    "being stopped": (
        lambda s: s.run("running", stopping="cancelled").step("running"), "*stopping running", "pc wait 1"),
    "about to start": (lambda s: s.run("queued"), "*starting", "pc wait 1"),
    "left to no daemon": (
        lambda s: s.run("queued").later(HOUR).without_daemon(), "*daemon_down", "pc daemon start"),
    "queued in a pause": (
        lambda s: s.run("queued").pause("X").sql("UPDATE runs SET trigger = 'event'"),
        "*paused", "pc resume X --by kim"),
    "behind a run": (lambda s: s.works().run("queued"), "*running overlap", "pc log 1 A --follow"),
    "behind a crashed day": (
        lambda s: s.run("crashed", resumable=True, pinned=True).run("queued", pinned=True)
        .sql("UPDATE runs SET trigger = 'clock'"),
        "crashed_day *starting", "pc wait 1"),
    "max_runs": (
        lambda s: s.settings(max_runs=1).works("Y").run("queued"),
        "max_runs *running", "pc log 1 A --follow"),
    "parent is queued": (
        lambda s: s.run("queued", "Y").run("queued", parent=1), "parent *starting", "pc wait 1"),
    "container ends": (lambda s: s.run("queued").draining(), "*draining", "pc daemon status"),
    "container ends before a step": (
        lambda s: s.run("running").step("queued").draining(), "*draining", "pc daemon status"),
    "lock": (
        lambda s: s.chain(steps=LOCKED).works("Y", lock="erp").run("running").step("queued"),
        "lock *running", "pc log 1 A --follow"),
    "lock has room": (
        lambda s: s.settings(locks={"ERP": 2}).chain(steps=LOCKED).works("Y", lock="ERP")
        .run("running").step("queued"),
        "*starting", "pc wait 2"),
    "in line for a lock": (
        lambda s: s.chain(steps=LOCKED).works("Y").run("running").step("queued")
        .sql("INSERT INTO lock_waits (lock, run) VALUES ('ERP', 1), ('ERP', 2)"),
        "lock *running", "pc log 1 A --follow"),
    "parallel": (
        lambda s: s.chain(parallel=1).works().step("queued", "B"),
        "*running parallel", "pc log 1 A --follow"),
    "items take turns": (
        lambda s: s.chain(steps=(replace(step("A"), parallel=1),)).run("running")
        .step("running", item_count=2).step("running", "B", {}, item_of=1, item="DE")
        .step("queued", "C", item_of=1, item="FR").sql("UPDATE instances SET step = 'A'"),
        "*running items", "pc log 1 'A[DE]' --follow"),
    "no worker": (
        lambda s: s.run("running").step("queued", attempt={"queue": "q", "reason": "no worker"}),
        "*no_worker", "pc worker q"),
    "workers are busy": (
        lambda s: s.run("running").step("queued", attempt={"queue": "q"}), "*worker", "pc worker q"),
    "leftover on a worker": (
        lambda s: s.run("crashed").step("crashed", attempt={"queue": "q", "claim": "w/1"})
        .run("running").step("queued"),
        "*leftover", "pc wait 2"),
    "retry": (lambda s: s.run("running").step("waiting", retry_at=s.stage.now + 9), "*retry", "pc log 1 A"),
    "approval": (lambda s: s.waits(question="Right?"), "*approval", "pc approve 1 A"),
    "condition": (lambda s: s.waits(every=60, moment=1), "*condition", "pc log 1 A"),
    "time of day": (lambda s: s.waits(moment=1), "*moment", "pc skip 1 A"),
    "nobody wakes it": (
        lambda s: s.waits(moment=1).sql("UPDATE runs SET wake_at = 1").without_daemon(),
        "moment *daemon_down", "pc daemon start"),
    "step waits for a file": (lambda s: s.waits(file="a.csv"), "*file", "pc skip 1 A"),
    "approval in a subchain": (
        lambda s: s.run("waiting").step("waiting", child=2).waits("Y", question=""),
        "subchain *approval", "pc approve 2 A"),
    "waits for its own later raise": (
        lambda s: s.chain(steps=RAISES).waits(event="E"), "event raiser *circle", "pc event raise E"),
    "waits for a raise beside it": (
        lambda s: s.chain(steps=(*RAISES, step("C"))).waits(event="E").step("running", "C", {}),
        "event raiser *running", "pc log 1 C --follow"),
    "a long queue": (
        lambda s: [s.works(), *(s.run("queued") for _ in range(50))],
        "*running overlap overlap overlap overlap overlap more", "pc log 1 A --follow"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_trail_and_the_command(scene, name):
    set_up, trail, command = CASES[name]
    set_up(scene)

    found = scene.why()

    told = [("*" if each == found["root"] else "") + each["kind"] for each in found["reasons"]]
    assert (" ".join(told), found["command"]) == (trail, command)


def test_every_kind_has_a_case_and_is_in_the_docs():
    covered = {word.strip("*") for _, trail, _ in CASES.values() for word in trail.split()}
    docs = (Path(pcli.__file__).parents[1] / "docs/reference/findings.md").read_text()

    assert covered == set(KINDS) >= set(get_args(ObstacleKind))
    assert [kind for kind in KINDS if f"`{kind}`" not in docs] == []


def test_each_kind_of_wait_is_told_apart():
    assert set(waits._KINDS) == set(get_args(WaitKind)) <= set(KINDS)


def test_a_step_whose_raise_or_answer_has_come_waits_no_longer(scene):
    buttons = Buttons(scene.state, Token("op", "operator"))
    scene.run("running").step("waiting", wait=Wait(event="E"), reason="for event E", attempt={})
    assert (scene.why(1)["root"]["kind"], len(buttons.of_waits(1))) == ("outside_event", 1)
    scene.raised("E")
    scene.step("waiting", "B", {}, wait=Wait(question="Right?", answer=Answer(True, "kim", "")))

    assert [each["kind"] for each in scene.why(1)["reasons"]] == ["starting", "starting"]
    assert buttons.of_waits(1) == []


def test_a_run_that_has_just_started_is_not_said_to_be_behind_itself(scene):
    as_it_was_read = replace(scene.run("running").last, status="queued", holds_chain=False)
    assert lifecycle.obstacle(scene.state, as_it_was_read) == ""
    assert lifecycle.obstacle(scene.state, scene.run("queued").last) == "behind run 1"


def test_a_very_long_line_of_chains_ends_with_where_to_go_on(scene):
    for number in range(200):
        scene.chain(f"C{number}", after(f"C{number + 1}"))

    assert scene.why("C0")["command"] == "pc why C60"


def test_a_secret_of_the_run_is_masked(scene):
    scene.run("failed").step("failed", reason="refused hunter2-secret")
    runs.keep_environment(scene.state, 1, os.environ, ["hunter2-secret"])

    assert "refused" in str(scene.why(1)) and "hunter2" not in str(scene.why(1))
