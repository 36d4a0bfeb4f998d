"""One step's attempts: `pc log RUN STEP`."""

from typing import Any

from rich.text import Text

from pcli.model.run import worker_of
from pcli.model.values import format_duration
from pcli.reports.run import AttemptReport
from pcli.views.console import iso_time, plain, short_time, status_text


def attempt_heading(report: AttemptReport, ordinal: int | None, zone: str, now: float) -> Text:
    """`ordinal` counts the step's instances, if it has several."""
    attempt = report.attempt
    name = report.instance.step + (f", instance {ordinal}" if ordinal else "")
    where = f" on queue {attempt.queue}" if attempt.queue else ""
    where += f", worker {worker_of(attempt.claim)}" if attempt.claim else ""
    started = short_time(attempt.started, zone, now)
    return plain(f"── {name}, attempt {attempt.number}, started {started}{where}", "bold")


def attempt_ending(report: AttemptReport) -> Text:
    attempt, instance = report.attempt, report.instance
    text = Text("── ") + status_text(attempt.status)
    if attempt.ended:
        text.append(f" after {format_duration(attempt.ended - attempt.started)}")
    if attempt.reason:
        text.append(plain(f": {attempt.reason}"))
    if attempt.number == instance.attempts:
        for key, value in (instance.shown_outputs or instance.outputs or {}).items():
            text.append(plain(f"\n   {key}={value}"))
        for message in (instance.warnings or ()) if attempt.status == "success" else ():
            text.append(plain(f"\n   ! {message}", "yellow"))
    return text


def attempt_json(report: AttemptReport, output: str | None, zone: str) -> dict[str, Any]:
    attempt = report.attempt
    return {
        "instance": attempt.instance,
        "attempt": attempt.number,
        "status": attempt.status,
        "started": iso_time(attempt.started, zone),
        "ended": iso_time(attempt.ended, zone),
        "exit_code": attempt.exit_code,
        "reason": attempt.reason or None,
        "log": str(report.log) if report.log else None,
        "output": output,
    }
