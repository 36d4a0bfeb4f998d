import pytest

from pcli.alerts.messages import notify, sender
from pcli.alerts.messages.message import NotSentError, RefusedError
from pcli.alerts.messages.notify import without_notification
from pcli.core.chain import Notify, Start, Step
from pcli.core.placeholders import Scope
from pcli.core.run import Actor
from pcli.core.secrets import Masker
from pcli.core.settings import Settings, Watchdog
from pcli.runs.acknowledge import acknowledge
from pcli.store import outbox, runs
from tests.stage import DAY, HOUR, OPS


def end(stage, run, **fields):
    with stage.state.write():
        if fields:
            runs.set_status(stage.state, run, **{"status": run.status} | fields)
        notify.run_ended(stage.state, run)
    return stage.deliver()


def fail_step(stage, run, chain, step, **fields):
    with stage.state.write():
        instance = stage.instance(run, step, "failed", **fields)
        notify.step_ended(stage.state, run, chain, instance, Scope({}), Masker())
    return stage.deliver()


def test_a_tracker_has_one_incident_for_each_red_spell_and_only_its_recovery_closes_it(stage):
    pager = ("pagerduty://routing-key@api-key",)
    for name in ("SALES", "STOCK"):
        stage.chain(name, notify=(Notify(pager), Notify(pager, "success")))

    def told(status, chain="SALES", area="DE"):
        (message,) = end(stage, stage.run(status, chain, shown_params={"AREA": area}))
        return message.incident

    sales, french, stock = told("failed"), told("failed", area="FR"), told("failed", "STOCK")
    assert [told("failed"), told("success", area="IT"), told("success")] == [sales, "", sales]
    assert len({sales, french, stock, told("failed"), ""}) == 5


@pytest.mark.parametrize(("cause", "sent"), [("Kim is twice", "a duplicate"), ("Kim is twice, and", "rows")])
def test_a_message_has_a_causes_sendable_form_and_nothing_of_a_reworded_one(stage, cause, sent):
    chain = stage.chain(steps=(Step("A", type="sql"),))
    forms = {"Kim is twice": "a duplicate"}
    (message,) = fail_step(stage, stage.run("waiting"), chain, "A", reason=cause, sendable=forms)
    assert message.text.count(sent) == 2 and "Kim" not in message.text


def test_a_failure_each_minute_gives_one_message_and_then_one_summary_an_hour(stage):
    stage.chain()
    sent = []
    for _ in range(121):
        sent += end(stage, stage.run("failed"))
        stage.now += 60

    assert [message.subject.partition(")")[2] for message in sent] == ["", " [60 times]", " [60 times]"]
    assert f"runs {', '.join(map(str, range(2, 62)))}." in sent[1].text


def test_the_first_failure_after_a_repair_that_ended_green_is_no_repeat(stage):
    stage.chain()
    assert end(stage, stage.run("failed"))
    end(stage, stage.run("success", round=1))
    assert end(stage, stage.run("failed"))
    end(stage, stage.run("success"))
    assert not end(stage, stage.run("failed"))


def test_another_failure_of_the_chain_is_not_held_back_as_a_repeat(stage):
    chain = stage.chain()
    assert fail_step(stage, stage.run("waiting"), chain, "A", exit_code=1)
    assert fail_step(stage, stage.run("waiting"), chain, "A", exit_code=2)
    assert fail_step(stage, stage.run("waiting"), chain, "B", exit_code=1)
    assert not fail_step(stage, stage.run("waiting"), chain, "B", exit_code=1)


def test_a_repair_of_one_step_does_not_retell_the_other_but_a_later_failure_is_told(stage):
    chain, run = stage.chain(), stage.run("waiting")
    assert fail_step(stage, run, chain, "A")
    assert not end(stage, run, round=1, status="failed")

    runs.set_status(stage.state, run, status="waiting")
    assert fail_step(stage, run, chain, "B", round=0), "it was already under way at the repair"


def test_a_run_that_recovers_from_a_crash_and_fails_elsewhere_is_told_of_again(stage):
    chain, run = stage.chain(), stage.run("crashed", resumable=True)
    stage.instance(run, "A", "running")
    assert "crashed at A" in end(stage, run)[0].subject

    runs.set_status(stage.state, run, status="waiting", resumable=False)
    stage.instance(run, "A", "success")
    assert "failed at B" in fail_step(stage, run, chain, "B")[0].subject


def test_acknowledging_a_live_run_does_not_hide_its_next_failure(stage):
    chain, run = stage.chain(), stage.run("waiting")
    stage.instance(run, "A", "failed")
    acknowledge(stage.state, run.id, Actor("kim"))

    assert fail_step(stage, run, chain, "B")
    end(stage, runs.get(stage.state, run.id), status="failed")
    assert not runs.get(stage.state, run.id).acknowledged


def test_runs_that_always_overrun_their_interval_are_told_of_once_and_one_that_hangs_again(stage):
    stage.chain()
    sent = []
    for _ in range(10):
        stage.now += 2 * HOUR
        slow = stage.run("success", took=360)
        sent += end(stage, stage.run("skipped", skip_cause="behind", other_run=slow.id, skipped_slots=1))
    assert len(sent) == 1

    hanging = stage.run("waiting")
    record = stage.run("skipped", skip_cause="behind", other_run=hanging.id)
    for slots in range(1, 30):
        stage.now += 300
        sent += end(stage, record, skipped_slots=slots)
    assert len(sent) == 2
    assert f"3 slots did not run behind run {hanging.id}" in sent[1].text


def test_a_skip_by_the_users_own_rule_is_no_finding_and_an_outage_only_once_as_it_grows(stage):
    stage.chain(start=Start("daily", daily=("06:00",), missed="skip"))
    assert not end(stage, stage.run("skipped", skip_cause="paused"))
    assert not end(stage, stage.run("skipped", skip_cause="overlap"))
    record = stage.run("skipped", skip_cause="outage", skipped_slots=2)
    assert end(stage, record)
    stage.now += DAY
    assert not end(stage, record, skipped_slots=9)


def test_a_cancel_is_told_only_to_those_who_always_want_to_hear(stage):
    stage.chain(
        notify=(Notify((OPS,)), Notify(("a@example.com",), "success"), Notify(("b@example.com",), "always"))
    )
    assert [each.subject for each in end(stage, stage.run("cancelled"))] == [
        "[pc] SALES was cancelled (run 1)"
    ]


def test_retries_slow_down_but_never_stop_and_a_refused_message_blocks_no_other(stage, monkeypatch):
    def send(settings, env, address, message):
        if is_down:
            raise NotSentError("down")
        if "POISON" in message.subject:
            raise RefusedError("spam")
        stage.sent.append(message)

    monkeypatch.setattr(sender, "send", send)
    is_down, pauses = True, []
    for name in ("POISON", "SALES"):
        stage.chain(name)
        end(stage, stage.run("failed", name))
    for _ in range(40):
        pauses.append(outbox.next_due(stage.state, stage.now) - stage.now)
        stage.now += pauses[-1]
        assert not stage.deliver()
    assert (pauses[0], pauses[-1]) == (2, 300)

    is_down = False
    stage.now += 300
    assert ["SALES" in message.subject for message in stage.deliver()] == [True]
    assert [(each.messages, each.problem) for each in outbox.stuck(stage.state, stage.now)] == [(1, "spam")]


def test_a_chain_is_heard_through_its_notify_a_timed_watchdog_or_its_meta_chain(stage):
    watchdogs = {"Z": Watchdog(every=60, chains=("z*",), to=(OPS,)), "BY_HAND": Watchdog(to=(OPS,))}
    stage.state.settings = Settings(watchdogs=watchdogs)
    calls = tuple(Step(name, type="chain", params={"chain": name}) for name in ("sub", "TIMED"))
    heads = [
        stage.chain("META", steps=calls),
        stage.chain("SUB", notify=()),
        stage.chain("TIMED", notify=(), start=Start("daily", daily=("06:00",))),
        stage.chain("Z_SALES", notify=()),
        stage.chain("CHEERFUL", notify=(Notify((OPS,), "success"),)),
    ]
    assert without_notification(stage.state, heads) == ["TIMED", "CHEERFUL"]


def test_a_failure_with_other_params_is_no_repeat(stage):
    stage.chain()
    sent = []
    for company in ("DE", "FR", "DE", "IT"):
        sent += end(stage, stage.run("failed", shown_params={"COMPANY": company}, given=["COMPANY"]))
    assert [message.subject[-3:-1] for message in sent] == ["DE", "FR", "IT"]


def test_past_a_handful_of_params_in_an_hour_the_rest_come_in_one_summary(stage):
    def fail(number):
        return end(stage, stage.run("failed", shown_params={"ORDER": f"o{number}"}, given=["ORDER"]))

    stage.chain()
    assert [len(fail(number)) for number in range(20)] == [1] * 6 + [0] * 14
    stage.now += 3601
    (summary,) = stage.deliver()
    assert [number for number in range(20) if f"ORDER=o{number})" in summary.text] == list(range(6, 20))
    assert fail(20)


def kinds(stage, run, **fields):
    return [message.kind for message in end(stage, run, **fields)]


def test_a_recovery_is_told_once_after_its_repeats_and_the_next_failure_at_once(stage):
    stage.chain(notify=(Notify((OPS,)), Notify((OPS,), "recovery")))
    statuses = ["success", "failed", "failed", "cancelled", "success", "success", "failed"]
    told = [kinds(stage, stage.run(status)) for status in statuses]
    assert told == [[], ["failure"], [], [], ["failure", "success"], [], ["failure"]]


def test_a_recovery_does_not_overtake_a_failure_that_is_still_to_be_delivered(stage, monkeypatch):
    def fail(*_):
        raise NotSentError("no connection")

    stage.chain(notify=(Notify((OPS,)), Notify((OPS,), "recovery")))
    with monkeypatch.context() as patch:
        patch.setattr(sender, "send", fail)
        assert kinds(stage, stage.run("failed")) == []
    assert kinds(stage, stage.run("success")) == ["failure", "success"]


def test_only_a_green_run_with_the_same_params_and_no_later_red_one_is_a_recovery(stage):
    stage.chain(notify=(Notify((OPS,), "recovery"),))
    earlier, later = stage.run("failed"), stage.run("failed")
    assert kinds(stage, earlier) == kinds(stage, later) == []
    assert not kinds(stage, stage.run("success", shown_params={"COMPANY": "FR"}))
    assert not kinds(stage, earlier, status="success", round=1)
    assert kinds(stage, later, status="success", round=1) == ["success"]
    assert not kinds(stage, later, status="success", round=2)
