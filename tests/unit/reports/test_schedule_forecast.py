import pytest
from msgspec.structs import replace
from rich.console import Console

from pcli.cli.screens import forecast as view
from pcli.core.chain import Link, Start
from pcli.core.process_type import Wait
from pcli.core.run import Actor
from pcli.errors import PcError
from pcli.reports.forecast import of_subject
from pcli.reports.schedule_forecast import ScheduleQuestion, of_schedule
from pcli.store import liveness, schedules
from pcli.web.html import pages
from pcli.web.html.links import Links
from tests.nights import after, attempt, chain, daily, work
from tests.random_chains import step
from tests.stage import at


@pytest.fixture(autouse=True)
def daemon_and_runners_live(monkeypatch):
    monkeypatch.setattr(liveness, "daemon_lives", lambda state: True)
    monkeypatch.setattr(liveness, "is_working", lambda state, run: True)


def forecast(stage, **question):
    return of_schedule(stage.state, ScheduleQuestion(**question))


def minutes(found):
    """Each run's chain, start and end, in minutes after 22:00."""

    def minute(moment):
        return moment and round((moment - at("2027-01-04 22:00")) / 60)

    return sorted((each.chain, minute(each.start), minute(each.end)) for each in found.runs)


def night(stage):
    chain(stage, "HOG", daily("22:00"), work("A", lock="ERP"), A=30)
    steps = work("A", lock="ERP"), step("B", "A", "event", params={"event": "LOADED"}), work("C", "B")
    chain(stage, "LOAD", daily("22:10"), *steps, A=20, C=5)
    chain(stage, "REPORT", Start("event", event=("LOADED",)), work("A"), A=10, deadline="23:15")
    chain(stage, "MAIL", after("REPORT"), work("A"), A=1)
    chain(stage, "TICKET", Start("after_chain", after_chain=(Link("REPORT", "error"),)), work("A"), A=1)


def test_locks_events_and_followers_decide_the_night_and_its_critical_path(stage):
    night(stage)
    found = forecast(stage)
    assert minutes(found) == [("HOG", 0, 30), ("LOAD", 10, 55), ("MAIL", 60, 61), ("REPORT", 50, 60)]
    assert [(each.chain, each.step, each.waits_for) for each in found.path] == [
        ("HOG", "A", ""), ("LOAD", "A", "lock ERP"), ("LOAD", "B", ""), ("REPORT", "A", "event LOADED"),
    ]  # fmt: skip
    assert (found.at_risk, found.unforeseen) == ([], ["TICKET"])


def test_a_delay_reaches_a_deadline_even_if_its_run_then_starts_after_the_interval(stage):
    night(stage)
    (late,) = forecast(stage, what_if=["hog.a=+30m"], until="23:00").at_risk
    assert (late.chain, late.margin) == ("REPORT", -15 * 60)


def test_max_runs_admits_by_priority_and_a_waiting_run_gives_up_its_place(stage):
    stage.state.settings = replace(stage.state.settings, max_runs=1)
    wait = step("A", "start", "interrupt", params={"event": "GO"})
    chain(stage, "FIRST", daily("22:00"), wait, work("B", "A"), B=5, priority="A")
    chain(stage, "LAST", daily("22:00"), work("A"), A=10)
    raising = step("B", "A", "event", params={"event": "GO"})
    chain(stage, "SECOND", daily("22:00"), work("A"), raising, A=20, priority="B")
    (first, last, second) = minutes(forecast(stage))
    assert (first[1], second[1:], sorted([first[2], last[2]])[1]) == (0, (0, 20), 35)


@pytest.mark.parametrize(
    ("overlap", "times", "skipped"),
    [
        ("allow", [(0, 25), (10, 35), (20, 45)], {}),
        ("skip", [(0, 25)], {"C": 2}),
        ("queue", [(0, 25), (25, 50)], {"C": 1}),
    ],
)
def test_overlap(stage, overlap, times, skipped):
    chain(stage, "C", daily("22:00", "22:10", "22:20"), work("A"), A=25, overlap=overlap)
    found = forecast(stage)
    assert ([each[1:] for each in minutes(found)], found.skipped) == (times, skipped)


def test_a_subchain_shares_its_callers_place_and_queues_behind_its_own_chain(stage):
    stage.state.settings = replace(stage.state.settings, max_runs=2)
    chain(stage, "SUB", daily("22:00"), work("A"), A=10)
    chain(
        stage,
        "META",
        daily("22:05"),
        step("A", "start", "chain", params={"chain": "SUB"}),
        work("B", "A"),
        B=1,
    )
    assert minutes(forecast(stage)) == [("META", 5, 21), ("SUB", 0, 10), ("SUB", 10, 20)]


def test_a_collector_starts_with_its_last_event(stage):
    for name, length in (("X", 5), ("Y", 15)):
        chain(
            stage, name, daily("22:00"), work("A"), step("B", "A", "event", params={"event": name}), A=length
        )
    chain(stage, "BOTH", Start("events", events=("X", "Y")), work("A"), A=1)
    assert minutes(forecast(stage))[0] == ("BOTH", 15, 16)


def test_days_off_and_pauses_start_nothing(stage):
    chain(stage, "C", Start("daily", daily=("22:00",), on_day_off="skip"), work("A"), A=1)
    assert len(forecast(stage, since="2027-01-11", until="2027-01-17").runs) == 5
    schedules.add_pause(stage.state, "C", Actor("kim"))
    assert forecast(stage).runs == []


def test_a_wait_for_an_event_that_comes_too_rarely_misses_its_deadline(stage):
    chain(
        stage,
        "MONTHLY",
        Start("cron", cron=("0 0 1 * *",)),
        step("A", "start", "event", params={"event": "GO"}),
    )
    chain(
        stage, "C", daily("22:00"), step("A", "start", "interrupt", params={"event": "GO"}), deadline="23:00"
    )
    (missed,) = forecast(stage).at_risk
    assert (missed.chain, missed.end, missed.margin) == ("C", None, None)


@pytest.mark.parametrize(
    "question",
    [
        *(
            {"what_if": [each]}
            for each in ("LOAD.A", "LOAD.A=30m", "NO.A=+1m", "LOAD.NO=+1m", "LOAD.A=+soon")
        ),
        {"until": "2027-01-01"},
        {"until": "2037-01-01"},
    ],
)
def test_a_bad_question_is_refused(stage, question):
    night(stage)
    with pytest.raises(PcError):
        forecast(stage, **question)


def test_a_chains_row_shows_the_run_that_is_closest_to_its_deadline(stage):
    chain(stage, "LOAD", daily("07:00", "22:00"), work("A"), A=10, deadline="23:00")
    ((shown, its),) = forecast(stage).by_chain()
    assert (len(its), shown.margin) == (2, 50 * 60)


def test_the_timeline_fits_columns_in_a_pipe_and_no_word_covers_chains_that_are_not_played(
    stage, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "80")
    night(stage)
    found, console = forecast(stage), Console(width=1000)

    def text(found):
        with console.capture() as printed:
            console.print(*view.screen(found), sep="\n")
        return printed.get()

    assert 70 < max(len(line.rstrip()) for line in text(found).splitlines() if "█" in line) <= 80
    assert "Every deadline" in text(found._replace(unforeseen=[])) and "Every deadline" not in text(found)


def morning(stage):
    """It is 06:00. LOAD has started, and REPORT follows it and is due at 08:00."""
    stage.now -= 60
    chain(stage, "LOAD", daily("06:00"), work("A", lock="ERP"), A=5)
    chain(stage, "REPORT", after("LOAD"), work("A"), A=30, deadline="08:00")
    chain(stage, "OTHER", daily("12:00"), work("A"), A=1)
    stage.now += 61
    with stage.state.write():
        schedule = schedules.find(stage.state, "LOAD")
        schedules.save(stage.state, replace(schedule, cursor=stage.now, next_slot=at("2027-01-05 06:00")))
    return {"slot": at("2027-01-04 06:00")}


def working(stage, name, **fields):
    run = stage.run("running", name, holds_chain=True, **fields)
    attempt(stage, run, "A", "running", started=stage.now)
    return run


def outline(found):
    return found.is_green, [each.chain for each in found.at_risk], [each.kind for each in found.doubts]


def test_a_step_that_waits_for_a_person_is_named_as_such(stage):
    chain(stage, "CLOSE", daily("22:00"), step("A", "start", "approval"))
    run = stage.run("waiting", "CLOSE")
    stage.instance(run, "A", "waiting", started=stage.now - 60, wait=Wait(question="May I?"))
    (doubt,) = forecast(stage).doubts
    assert doubt.message.endswith("step A has waited 1m for approval")


def test_a_step_that_takes_longer_than_ever_puts_the_deadlines_behind_it_in_doubt(stage):
    working(stage, "LOAD", **morning(stage))
    stage.now += 240
    assert outline(forecast(stage)) == (True, [], [])
    stage.now += 120
    assert (outline(found := forecast(stage)), found.in_doubt) == ((False, [], ["slow"]), ["REPORT"])
    assert [len(of_subject(stage.state, name)[0].doubts) for name in ("REPORT", "OTHER")] == [1, 0]
    stage.now += 100 * 60  # the monitor shows the risk by now
    assert outline(forecast(stage)) == (False, ["REPORT"], ["at_risk", "slow"])


@pytest.mark.parametrize(
    ("status", "fields"),
    [("failed", {}), ("failed", {"acknowledged": True}), ("crashed", {}), ("cancelled", {}), ("running", {})],
)
def test_a_red_run_upstream_misses_todays_deadline(stage, status, fields):
    run = stage.run(status, "LOAD", **morning(stage), **fields)
    if status == "running":
        stage.instance(run, "A", "failed", ended=stage.now)
    found = forecast(stage)
    assert outline(found) == (False, ["REPORT"], ["red"])
    assert (found.at_risk[0].deadline, str(run.id) in found.at_risk[0].problem) == (
        at("2027-01-04 08:00"),
        True,
    )
    assert "LOAD" not in repr(found.within(lambda name: name.lower() == "report").as_json())


def test_a_red_run_misses_its_own_deadline(stage):
    chain(stage, "C", Start(), work("A"), A=1, deadline="08:00")
    stage.run("failed", "C", deadline=at("2027-01-04 08:00"), acknowledged=True)
    assert outline(forecast(stage)) == (False, ["C"], [])


def test_trouble_that_no_deadline_depends_on_is_named_and_leaves_the_forecast_green(stage):
    working(stage, "LOAD", **morning(stage))
    stage.run("failed", "OTHER")
    schedules.add_pause(stage.state, "OTHER", Actor("kim"))
    assert outline(forecast(stage)) == (True, [], ["red", "paused"])
    schedules.add_pause(stage.state, "LOAD", Actor("kim"))
    found = forecast(stage)
    page = pages.forecast(Links(), found).html
    assert [each.chain for each in found.pressing_doubts] == ["LOAD"]
    assert page.count("! in doubt") == 1 and "no bearing on a deadline" in page


def test_a_reader_is_told_that_a_hidden_chain_holds_up_a_deadline(stage):
    night(stage)
    found = forecast(stage, what_if=["HOG.A=+1h"])
    whole, limited = (pages.forecast(Links(), x).html for x in (found, found.within("REPORT".__eq__)))
    assert "HOG" in whole and "holds it up" not in whole
    assert "HOG" not in limited and "holds it up" in limited


@pytest.mark.parametrize("paused", ["LOAD", "REPORT", schedules.ALL_CHAINS])
def test_a_pause_puts_a_deadline_in_doubt(stage, paused):
    working(stage, "LOAD", **morning(stage))
    schedules.add_pause(stage.state, paused, Actor("kim"))
    assert outline(forecast(stage)) == (False, [], ["paused"])


def test_a_stopped_daemon_puts_every_deadline_of_the_coming_night_in_doubt(stage, monkeypatch):
    night(stage)
    monkeypatch.setattr(liveness, "daemon_lives", lambda state: False)
    assert outline(forecast(stage)) == (False, [], ["daemon_down"])
    assert forecast(stage, since="2027-02-01").is_green


def test_a_chain_that_waits_for_the_outside_has_an_open_deadline_until_it_is_too_late(stage):
    chain(stage, "FEED", Start("event", event=("DELIVERED",)), work("A"), A=30, deadline="08:00")
    found = forecast(stage)
    assert (found.is_green, [each.waits_for for each in found.open_deadlines]) == (True, ["DELIVERED"])
    stage.now += 100 * 60
    assert outline(forecast(stage)) == (False, ["FEED"], [])
    stage.now += 30 * 60
    assert outline(forecast(stage)) == (False, [], ["late"])


def test_a_type_that_is_gone_puts_only_its_own_deadline_in_doubt(stage):
    night(stage)
    chain(stage, "GONE", daily("22:00"), step("A", "start", "gone"), A=1, deadline="23:00")
    assert (outline(found := forecast(stage)), found.in_doubt) == ((False, [], ["broken"]), ["GONE"])
