"""The attempts of an interrupt."""

from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pcli.model.process_type import Wait
from pcli.model.run import Attempt, Instance
from pcli.runner.job import Outcome
from pcli.runner.ledger import Ledger
from pcli.runs import waits
from pcli.store import signals


def begin(ledger: Ledger, instance: Instance, attempt: Attempt, wait: Wait) -> None:
    timeout = ledger.step_of(instance).timeout
    if timeout is not None and (wait.give_up is None or attempt.started + timeout < wait.give_up):
        wait = replace(wait, give_up=attempt.started + timeout, give_up_is_timeout=True)
    if wait.event and instance.raise_mark is None:
        instance.raise_mark = waits.first_mark(ledger.state, ledger.run, instance.step, wait.event)
    instance.wait = wait
    limit = f", until {_clock_time(ledger, wait.give_up)}" if wait.give_up is not None else ""
    ledger.show(instance, "waiting", f"for {_awaited(ledger, wait)}{limit}")


def end(ledger: Ledger, instance: Instance, wait: Wait, verdict: waits.Verdict) -> Outcome:
    waits.settle(ledger.state, ledger.run, instance, verdict)
    if verdict.raise_id:
        raised = signals.get_raise(ledger.state, verdict.raise_id)
        when = _clock_time(ledger, raised.at)
        return Outcome(True, f"passed on {raised.event}, raised {when} by {raised.origin}")
    if verdict.passed:
        return Outcome(True, outputs={"file": verdict.files[-1].path} if verdict.files else {})
    if verdict.problem:
        return Outcome(False, verdict.problem)
    limit = _clock_time(ledger, wait.give_up or 0)
    return Outcome(False, f"timed out: it waited for {_awaited(ledger, wait)} until {limit}")


def _awaited(ledger: Ledger, wait: Wait) -> str:
    if wait.event:
        return f"event {wait.event}"
    return f"file {wait.file}" if wait.file else _clock_time(ledger, wait.moment or 0)


def _clock_time(ledger: Ledger, moment: float) -> str:
    then = datetime.fromtimestamp(moment, ZoneInfo(ledger.run.zone))
    return f"{then:%a %H:%M:%S}".removesuffix(":00")
