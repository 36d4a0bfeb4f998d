"""Work for a past day stays with that day, and ordinary nights mix their dates."""

import pytest

from pcli.alerts.findings import due
from pcli.alerts.findings.absences import lost_starts, of_missed_deadlines
from pcli.cli.screens.status import advice_for
from pcli.reports.why.starts import StartReasons
from pcli.runs import events
from pcli.runs.acknowledge import acknowledge_without_run
from pcli.store import runs, versions
from tests.unit.runs.test_reruns_and_growth import ME, chain, start, told

REPORT = chain("REPORT", "{daily: 02:00}", "type: interrupt, event: GO, until: 09:00", "overlap: allow")


def load(name="LOAD", event="GO", begins="{daily: 22:00}", head=""):
    steps = f"L: {{run: test ! -e broken, after: start}}, E: {{type: event, event: {event}, after: L}}"
    return f"---\nchain: {name}\nstart: {begins}\n{head}\nsteps: {{{steps}}}\n"


def collector(max_age="12h", head=""):
    loads = load("A", "A", "api", head) + load("B", "B", "api", head)
    return loads + chain("BOTH", f"{{events: [A, B], max_age: {max_age}}}", head="params: {PLANT: none}")


def at(nights, *times):
    for time in times:
        nights.at(f"2027-01-{time}")


def incomplete(nights):
    return [(each.message, *each.dates) for each in lost_starts(nights.state, nights.now)]


def reason(nights, run):
    return runs.instances(nights.state, run)[0].reason


@pytest.mark.parametrize("head", ["", "date_offset: -1d"])
def test_mondays_load_releases_tuesdays_report_also_after_a_repair(nights, head):
    at(nights, "04 12:00")
    nights.deploy(load(head=head) + REPORT)
    nights.project.write("broken", "")
    at(nights, "04 22:00", "05 02:00")
    (nights.project.root / "broken").unlink()
    nights.repair("2027-01-05 08:00", 1)
    assert told(nights, "REPORT") == ["01-05 success"]


def test_a_late_raise_is_kept_for_its_run_also_when_both_chains_have_gone_on(nights):
    at(nights, "04 12:00")
    nights.deploy(load() + REPORT)
    nights.project.write("broken", "")
    at(nights, "04 22:00", "05 02:00", "05 09:00")
    (nights.project.root / "broken").unlink()
    nights.repair("2027-01-05 10:00", 1)
    nights.project.write("broken", "")
    at(nights, "05 22:00", "06 02:00")
    nights.repair("2027-01-06 03:00", 2)
    assert told(nights, "REPORT") == ["01-05 success", "01-06 waiting"]


def test_a_wait_names_the_raise_of_a_past_day_which_stays_for_that_day(nights):
    nights.deploy(load() + REPORT)
    at(nights, "04 02:00")
    start(nights, "LOAD", dates="2027-01-01")
    assert reason(nights, 1).endswith("by E in run 2 of LOAD is for 2027-01-01, so it does not count")
    start(nights, "LOAD")
    for _ in range(2):
        start(nights, "REPORT", dates="2027-01-01")
    assert told(nights, "REPORT") == ["01-04 success", "01-01 success", "01-01 waiting"]


def test_a_backfill_leaves_todays_raise_alone(nights):
    nights.deploy(load() + REPORT.replace("09:00", "01:00"))
    start(nights, "LOAD")
    start(nights, "REPORT", dates="2027-01-01")
    at(nights, "04 01:00", "04 02:00")
    assert told(nights, "REPORT") == ["01-01 failed", "01-04 success"]


def test_a_collector_keeps_a_set_for_each_past_day(nights):
    nights.deploy(collector())
    for name, day in (("A", "01"), ("B", "04"), ("A", "02"), ("B", "01"), ("A", "04")):
        start(nights, name, dates=f"2027-01-{day}")
    assert told(nights, "BOTH") == ["01-01 success", "01-04 success"]
    at(nights, "04 13:00")
    assert [each[1] for each in incomplete(nights)] == ["2027-01-02"]


def test_the_backfill_of_one_load_leaves_one_finding_with_all_its_dates(nights):
    nights.deploy(collector())
    start(nights, "A", dates="2027-01-01..2027-01-03")
    at(nights, "04 13:00")
    (finding,) = lost_starts(nights.state, nights.now)
    assert finding.remedies[0].line() == "pc run BOTH --date 2027-01-01..2027-01-03 --every-day"
    start(nights, "A", dates="2026-12-01")
    assert acknowledge_without_run(nights.state, "BOTH", finding.identity.key, ME)
    at(nights, "05 02:00")
    assert [each[1:] for each in incomplete(nights)] == [("2026-12-01",)]


def test_a_rerun_of_mondays_load_releases_mondays_report_and_not_tuesdays(nights):
    nights.deploy(load(begins="{daily: 03:00}") + REPORT)
    at(nights, "04 02:00", "04 03:00", "04 14:00")
    start(nights, "LOAD")
    at(nights, "05 02:00")
    assert reason(nights, 4).endswith("repeats the work for 2027-01-04, so it does not count")
    start(nights, "REPORT", dates="2027-01-04")
    assert told(nights, "REPORT") == ["01-04 success", "01-05 waiting", "01-04 success"]


def test_the_nights_load_is_no_rerun_of_one_by_hand(nights):
    at(nights, "04 12:00")
    nights.deploy(load() + REPORT)
    for name in ("LOAD", "REPORT"):
        start(nights, name)
    at(nights, "04 22:00", "05 02:00")
    assert told(nights, "REPORT") == ["01-04 success", "01-05 success"]


def test_a_collector_keeps_a_set_for_each_value_of_a_param(nights):
    nights.deploy(collector())
    for event, plant in (("A", "1"), ("B", "2"), ("A", "3"), ("B", "1"), ("A", "2")):
        events.raise_event(nights.state, event, {"plant": plant, "UNDECLARED": event}, "tester", ())
    assert [run.params["PLANT"] for run in nights.runs()] == ["1", "2"]
    at(nights, "04 13:00")
    (finding,) = lost_starts(nights.state, nights.now)
    assert finding.remedies[0].commands[0].params == {"PLANT": "3"}


def test_an_incomplete_set_has_the_date_of_its_raises_and_outlives_a_new_start(nights):
    nights.deploy(collector("1h", "date_offset: -1d"))
    start(nights, "A")
    at(nights, "04 02:00")
    lost = [("B had not come when the 1h of its `max_age` ran out, at 2027-01-04 01:00", "2027-01-03")]
    assert incomplete(nights) == lost
    nights.deploy(collector("12h", "date_offset: -1d"))
    assert incomplete(nights) == lost
    start(nights, "B")
    assert (told(nights, "BOTH"), incomplete(nights)) == (["01-03 success"], [])


@pytest.mark.parametrize("time", ["04 22:30", "05 04:00"])
def test_a_deadline_ends_the_night_of_the_window(nights, time):
    at(nights, "04 12:00")
    nights.deploy(chain("C", "{event: GO, window: 22:00-05:00}", head="deadline: 06:00"))
    nights.raise_event(f"2027-01-{time}", "GO")
    at(nights, "05 06:00")
    assert nights.runs()[0].deadline == nights.now
    at(nights, "06 07:00")
    assert [each.night for each in due.never_started(nights.state, nights.now)] == ["2027-01-05"]


@pytest.mark.parametrize(("head", "night"), [("", "2027-01-04"), ("date_offset: -1d", "2027-01-03")])
def test_a_missed_deadline_has_the_date_of_the_run_that_was_to_raise_the_event(nights, head, night):
    at(nights, "04 12:00")
    nights.deploy(load(head=head) + chain("C", "{event: GO}", head="deadline: 06:00"))
    nights.project.write("broken", "")
    at(nights, "04 22:00", "05 05:00")
    start(nights, "C", dates="2026-12-01")
    at(nights, "05 07:00")
    assert [each.night for each in due.never_started(nights.state, nights.now)] == [night]


def test_a_night_that_is_both_late_and_incomplete_has_its_command_once(nights):
    nights.deploy(collector("1h") + "deadline: 06:00\n")
    start(nights, "A")
    at(nights, "04 07:00")
    late = of_missed_deadlines(nights.state, due.never_started(nights.state, nights.now))
    findings = [*late, *lost_starts(nights.state, nights.now)]
    assert [each.kind for each in findings] == ["late", "incomplete"]
    assert " ".join(advice_for(findings)).count("pc run BOTH --date 2027-01-04") == 1


def test_why_advises_the_lost_night_and_not_today(nights):
    nights.deploy(collector("1h"))
    start(nights, "A")
    at(nights, "05 07:00")
    reasons = StartReasons(nights.state).of_chain(versions.active(nights.state, "BOTH").header)
    assert {each.remedy.line() for each in reasons if each.kind == "event"} == {
        "pc run BOTH --date 2027-01-04"
    }
