"""A simulated run. It has no times, so its table tells why each step ends as it does."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from pcli.model.values import plural
from pcli.reports.run import RunReport, StepReport
from pcli.views.console import status_text, table


def as_json(report: RunReport) -> dict[str, Any]:
    return report.as_json() | {"id": None, "version": None, "trigger": "simulation"}


def screen(report: RunReport) -> Iterator[RenderableType]:
    run, steps = report.run, report.steps
    rows: list[list[str | Text]] = [
        [step.name, step.type, status_text(step.status), _note(step)] for step in steps
    ]
    yield table(("Step", "Type", "Status", "Note"), rows, fold=("Note",))
    reached = f"{sum(step.status != 'not_run' for step in steps):,} of {plural(len(steps), 'step')}"
    verdict = "succeed" if run.status == "success" else "fail"
    yield ""
    yield f"{run.chain} would {verdict}. With the run date {run.date}, it reaches {reached}."


def _note(step: StepReport) -> str:
    notes = (
        step.instances > 1 and f"runs {step.instances:,} times",
        step.branch and f"takes {step.branch}",
        step.status == "failed" and step.may_fail and "may fail",
        step.reason,
    )
    return "; ".join(note for note in notes if note)
