"""The clock is set wrong, and put right."""

import os

import pytest

from pcli.alerts.messages import queueing
from pcli.alerts.watchdog import make_pass, watch_of
from pcli.core.run import Instance
from pcli.runner.run_state import RunState
from pcli.runs import prune
from pcli.store import clock_jumps, outbox, runs
from pcli.system import machine

DAY = 86_400


def chain(start="{daily: 06:00}", step="type: or"):
    return f"chain: C\nstart: {start}\nsteps: {{S: {{{step}, after: start}}}}"


def days(nights):
    return [run.date if run.status == "success" else run.status for run in nights.runs()]


@pytest.mark.parametrize("missed", ["once", "all"])
def test_after_a_year_ahead_the_next_slot_runs_and_none_counts_as_lost(nights, missed):
    nights.deploy(chain(f"{{daily: 06:00, missed: {missed}}}"))
    for time in ("2027-01-04 06:00", "2027-01-04 07:00"):
        nights.at(time)
    nights.jump("2028-01-04 07:00")
    assert clock_jumps.unsettled(nights.state).is_leap
    nights.jump("2027-01-04 07:00")
    assert clock_jumps.unsettled(nights.state) is None
    nights.at("2027-01-05 06:00")
    assert days(nights) == ["2027-01-04", "2028-01-04", "2027-01-05"]


@pytest.mark.parametrize(
    ("ahead", "expected"), [("2027-01-04 07:00", ["2027-01-04"]), ("2027-01-05 07:00", ["2027-01-05"] * 2)]
)
def test_only_a_slot_that_ran_far_too_early_runs_again(nights, ahead, expected):
    nights.deploy(chain())
    nights.at("2027-01-04 05:00")
    nights.jump(ahead)
    nights.jump("2027-01-04 05:00")
    nights.at("2027-01-04 06:00")
    nights.at("2027-01-05 06:00")
    assert [day for day in days(nights) if day == expected[0]] == expected
    assert set(days(nights)) == {"2027-01-04", "2027-01-05"}


def test_an_unsent_message_about_slots_that_were_not_lost_after_all_is_withdrawn(nights, monkeypatch):
    monkeypatch.setattr(queueing, "start_sender", lambda state, address: None)
    nights.deploy(f"{chain()}\nnotify: [{{to: 'json://127.0.0.1:1/'}}]")
    nights.at("2027-01-04 07:00")
    nights.jump("2028-01-04 07:00")
    (address,) = outbox.due_addresses(nights.state, nights.now)
    nights.jump("2027-01-04 07:00")
    assert not outbox.has_messages(nights.state, address)


@pytest.mark.parametrize("year", ["2026", "2028"])
def test_a_failure_under_a_wrong_clock_keeps_its_times_and_a_watchdog_finds_it(nights, monkeypatch, year):
    monkeypatch.setattr(queueing, "start_sender", lambda state, address: None)
    nights.deploy(chain("{event: GO}", "run: 'false'"))
    nights.at("2027-01-04 06:00")
    nights.jump(f"{year}-01-04 06:00")
    nights.raise_event(f"{year}-01-04 06:00", "GO")
    wrong = nights.now
    nights.jump("2027-01-04 06:00")
    assert [(run.created, run.ended) for run in nights.runs()] == [(wrong, wrong)]
    outcome = make_pass(nights.state, watch_of(nights.state, None, to=["json://127.0.0.1:1/"]))
    assert [each.run.id for each in outcome.findings if each.kind == "failed"] == [1]


@pytest.mark.parametrize("year", ["2026", "2028"])
def test_a_live_run_that_a_wrong_clock_has_made_gets_the_right_deadline(nights, year):
    nights.deploy(chain("{event: GO}", "type: interrupt, event: NEVER") + "\ndeadline: 2h")
    nights.at("2027-01-04 06:00")
    nights.jump(f"{year}-01-04 06:00")
    nights.raise_event(f"{year}-01-04 06:00", "GO")
    nights.jump("2027-01-04 06:00")
    assert [run.deadline for run in nights.runs()] == [nights.now + 7200]


def test_a_retry_that_was_planned_by_a_wrong_clock_waits_no_longer_than_its_pause(nights):
    nights.deploy(chain(step="run: 'true', retry: {times: 1, wait: 1m}"))
    nights.at("2027-01-04 06:00", work=False)
    (run,) = nights.runs()
    failed = Instance(1, "S", 0, "success", "waiting", attempts=1, retry_at=nights.now + 365 * DAY)
    runs.save_instances(nights.state, run.id, [failed])
    assert RunState(nights.state, run.id).retries == [(nights.now + 60, 1)]


def test_a_clock_that_is_put_only_nearly_right_has_jumped_by_the_rest(nights):
    nights.deploy(chain())
    nights.at("2027-01-04 07:00")
    nights.jump("2028-01-04 07:00")
    nights.jump("2027-01-04 09:00")
    assert clock_jumps.unsettled(nights.state).seconds == 7200
    nights.jump("2027-01-04 07:00")
    assert clock_jumps.unsettled(nights.state) is None


def test_the_days_lost_after_a_slot_that_ran_early_are_on_record(nights):
    nights.deploy(chain())
    nights.at("2027-01-04 05:00")
    nights.jump("2027-01-04 07:00")
    nights.jump("2027-01-04 05:00")
    nights.daemon_returns("2027-01-07 07:00")
    assert nights.story() == ["Mon 06:00 success", "Tue 06:00 skipped 2 outage", "Thu 06:00 success"]


def test_a_slot_that_came_while_the_clock_was_ahead_is_made_up(nights):
    nights.deploy(chain())
    nights.at("2027-01-04 05:59")
    nights.jump("2028-01-04 03:00")
    nights.at("2028-01-04 03:05")
    nights.jump("2027-01-04 06:04")
    assert days(nights) == ["2028-01-03", "2027-01-04"]


def test_a_queued_slot_whose_place_a_wrong_clock_takes_is_on_record_and_the_wrong_one_is_not(nights):
    nights.deploy(chain())
    nights.at("2027-01-04 06:00", work=False)
    nights.at("2027-01-05 06:00", work=False)
    hanging, nights.tickets = nights.tickets, []
    nights.jump("2028-01-04 07:00")
    nights.jump("2027-01-05 07:00")
    nights.at("2027-01-06 06:00", work=False)
    nights.tickets += hanging
    assert nights.story() == ["Mon 06:00 running", "Tue 06:00 skipped 1 behind", "Wed 06:00 queued"]


def test_catching_up_waits_until_a_leap_has_held_for_an_hour(nights):
    nights.deploy(chain("{daily: 06:00, missed: all}"))
    nights.at("2027-01-04 05:00")
    nights.jump("2027-01-13 07:00")
    nights.at("2027-01-13 07:59")
    assert days(nights) == ["2027-01-13"]
    nights.at("2027-01-13 08:00")
    assert days(nights) == ["2027-01-13", *(f"2027-01-{day:02}" for day in range(4, 13))]


def test_a_long_outage_of_the_daemon_is_no_leap_but_one_of_the_machine_may_be(nights, monkeypatch):
    nights.deploy(chain("{daily: 06:00, missed: all}"))
    nights.at("2027-01-04 05:00")
    nights.daemon_returns("2027-01-13 07:00")
    assert len(days(nights)) == 10
    monkeypatch.setattr(machine, "uptime", lambda: ("next boot", nights.now))
    nights.daemon_returns("2027-01-23 07:00")
    assert days(nights)[10:] == ["2027-01-23"]


@pytest.mark.parametrize("behind", ["2027-01-04 05:00", "2026-01-04 07:00"])
def test_a_clock_that_was_behind_repeats_no_slot(nights, behind):
    nights.deploy(chain("{daily: 06:00, missed: all}"))
    for time in ("2027-01-04 06:00", "2027-01-05 06:00"):
        nights.at(time)
    nights.jump(behind)
    nights.at(f"{behind[:10]} 08:00")
    nights.jump("2027-01-05 09:00")
    nights.at("2027-01-06 06:00")
    assert days(nights) == ["2027-01-04", "2027-01-05", "2027-01-06"]


def test_a_chain_that_was_scheduled_under_a_wrong_clock_runs(nights):
    nights.at("2028-01-04 05:00")
    nights.deploy(chain("{every: 1h}"))
    nights.jump("2027-01-04 05:30")
    nights.at("2027-01-04 06:00")
    assert days(nights) == ["2027-01-04"]


def test_pruning_waits_until_a_leap_has_held_for_an_hour(nights):
    nights.deploy(chain())
    for time in ("2027-01-04 06:00", "2027-01-05 06:00"):
        nights.at(time)
    nights.jump("2028-01-05 07:00")
    assert prune.prune(nights.state, 30 * DAY).runs == 0
    nights.at("2028-01-05 08:00")
    assert prune.prune(nights.state, 30 * DAY).runs == 2


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ("delay: 2h", "success"),
        ("at: 08:00", "success"),
        ("event: GO, timeout: 2h", "failed"),
        ("event: GO, until: 08:00", "failed"),
    ],
)
@pytest.mark.parametrize("begins_in", ["2027", "2028"])
def test_a_wait_ends_when_it_should(nights, keys, status, begins_in):
    nights.set(f"{begins_in}-01-04 05:00")
    nights.deploy(chain(f"{{at: {begins_in}-01-04 06:00}}", f"type: interrupt, {keys}"))
    nights.at(f"{begins_in}-01-04 06:00")
    nights.jump("2028-01-04 06:00")
    nights.jump("2027-01-04 06:00")
    nights.at("2027-01-04 07:59")
    assert [run.status for run in nights.runs()] == ["waiting"]
    nights.at("2027-01-04 08:00")
    assert [run.status for run in nights.runs()] == [status]


def test_a_raise_and_a_file_that_a_wrong_clock_has_dated_count(nights):
    nights.deploy(chain(step="type: interrupt, event: GO"))
    nights.raise_event("2028-01-04 05:00", "GO")
    nights.jump("2027-01-04 05:00")
    nights.at("2027-01-04 06:00")
    nights.project.write("in.csv", "")
    nights.jump("2001-01-04 05:00")
    nights.deploy(chain(step="type: interrupt, file: in.csv"))
    nights.at("2001-01-04 06:00")
    assert days(nights) == ["2027-01-04", "2001-01-04"]


def test_no_file_is_searched_for_while_the_state_is_locked(nights, monkeypatch):
    locked = []

    def scandir(path, real=os.scandir):
        if "inbox" in str(path):
            locked.append(nights.state.db.in_transaction)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    nights.set("2099-01-04 05:00")
    nights.deploy(chain(step="type: interrupt, file: inbox/*"))
    nights.at("2099-01-04 06:00")
    nights.project.write("inbox/a.csv", "")
    nights.at("2099-01-04 06:01")
    assert days(nights) == ["2099-01-04"]
    assert set(locked) == {False}
