"""Interrupts and event collectors over days."""

from datetime import datetime
from zoneinfo import ZoneInfo


def waits(keys, start="{daily: 06:00}", head=""):
    return f"chain: C\nstart: {start}\n{head}\nsteps: {{W: {{type: interrupt, {keys}, after: start}}}}"


def collector(limit):
    return f"chain: C\nstart: {{events: [A, B], {limit}}}\nsteps: {{A: {{type: or, after: start}}}}"


def test_a_raise_after_the_wait_gave_up_counts_only_for_that_days_repair(nights):
    nights.deploy(waits("event: GO, until: 09:00"))
    nights.at("2027-01-04 06:00")
    nights.at("2027-01-04 09:00")
    nights.raise_event("2027-01-04 10:00", "GO")
    nights.at("2027-01-05 06:00")
    assert nights.story() == ["Mon 06:00 failed", "Tue 06:00 waiting"]
    nights.at("2027-01-05 09:00")
    nights.repair("2027-01-05 09:30", 1)
    nights.repair("2027-01-05 09:31", 2)
    assert nights.story() == ["Mon 06:00 success", "Tue 06:00 failed"]


def test_a_late_repair_leaves_the_next_days_early_raise_alone(nights):
    nights.deploy(waits("event: GO, until: 09:00"))
    nights.at("2027-01-04 06:00")
    nights.at("2027-01-04 09:00")
    nights.raise_event("2027-01-04 10:00", "GO")
    nights.raise_event("2027-01-05 05:00", "GO")
    nights.repair("2027-01-05 05:30", 1)
    nights.at("2027-01-05 06:00")
    assert nights.story() == ["Mon 06:00 success", "Tue 06:00 success"]


def test_a_raise_past_the_limit_is_too_late_even_if_no_daemon_saw_the_limit_pass(nights):
    nights.deploy(waits("event: GO, until: 09:00"))
    nights.at("2027-01-04 06:00")
    nights.raise_event("2027-01-04 10:00", "GO")
    assert nights.story() == ["Mon 06:00 failed"]


def test_max_age_ignores_an_older_raise(nights):
    nights.deploy(waits("event: GO, max_age: 2h"))
    nights.raise_event("2027-01-04 03:59", "GO")
    nights.at("2027-01-04 06:00")
    nights.raise_event("2027-01-04 06:30", "GO")
    nights.raise_event("2027-01-05 04:01", "GO")
    nights.at("2027-01-05 06:00")
    assert [(run.status, round(run.ended - run.started)) for run in nights.runs()] == [
        ("success", 1800),
        ("success", 0),
    ]


def test_times_of_day_in_an_evening_chain_mean_the_next_morning_and_events_keep_its_date(nights):
    nights.deploy("""
        chain: X
        start: {daily: 22:00}
        deadline: 07:30
        steps:
          W: {type: interrupt, at: 02:00, after: start}
          E: {type: event, event: DONE, after: W}
        ---
        chain: Y
        start: {event: DONE}
        steps: {A: {type: or, after: start}}
    """)
    nights.at("2027-01-04 22:00")
    nights.at("2027-01-05 01:59")
    assert nights.story() == ["Mon 22:00 waiting"]
    nights.at("2027-01-05 02:00")
    assert [(run.chain, run.status, run.date) for run in nights.runs()] == [
        ("X", "success", "2027-01-04"), ("Y", "success", "2027-01-04"),
    ]  # fmt: skip
    assert (
        nights.runs()[0].deadline == datetime(2027, 1, 5, 7, 30, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    )


def test_runs_that_wait_for_the_clock_are_not_superseded(nights):
    nights.deploy(waits("delay: 10m", "{every: 5m}"))
    for minute in range(5, 30, 5):
        nights.at(f"2027-01-04 00:{minute:02}")
    statuses = [run.status for run in nights.runs()]
    assert statuses.count("success") == 2
    assert "superseded" not in statuses


def test_the_timeout_of_a_run_ends_its_wait(nights):
    nights.deploy(waits("event: GO", head="timeout: 1h"))
    nights.at("2027-01-04 06:00")
    nights.at("2027-01-04 07:00")
    assert nights.story() == ["Mon 06:00 failed"]


def test_a_collectors_events_must_fall_in_one_opening(nights):
    nights.deploy(collector("window: 22:00-02:00"))
    for time, event in [
        ("04 21:59", "A"),
        ("04 23:00", "B"),
        ("05 23:00", "A"),
        ("06 01:00", "B"),
        ("06 01:30", "A"),
    ]:
        nights.raise_event(f"2027-01-{time}", event)
    assert nights.story() == ["Wed 01:00 success"]


def test_a_collector_forgets_raises_past_max_age(nights):
    nights.deploy(collector("max_age: 1h"))
    for time, event in [("01:00", "A"), ("02:01", "B"), ("03:00", "A")]:
        nights.raise_event(f"2027-01-04 {time}", event)
    assert nights.story() == ["Mon 03:00 success"]
