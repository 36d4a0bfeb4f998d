"""The trigger jobs."""

from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType

from pcli.model.chain import CLOCK_STARTS
from pcli.model.values import plural
from pcli.reports.jobs import TriggerJob
from pcli.views.console import iso_time, short_time, table
from pcli.views.starts import start_text


def job_json(job: TriggerJob) -> dict[str, Any]:
    return {
        "job": job.header.job_name,
        "chain": job.header.name,
        "start": start_text(job.header.start),
        "next": iso_time(job.next_slot, job.zone),
        "paused": job.is_paused,
        "collected": job.collected,
    }


def jobs_table(jobs: Sequence[TriggerJob], now: float) -> RenderableType:
    rows = [
        (job.header.job_name, job.header.name, start_text(job.header.start), _next(job, now)) for job in jobs
    ]
    return table(("Job", "Chain", "Start", "Next"), rows, fold=("Start", "Next"))


def _next(job: TriggerJob, now: float) -> str:
    if job.is_paused:
        return "paused" + (f", holding {plural(job.held_starts, 'start')}" if job.held_starts else "")
    if job.next_slot is not None:
        return short_time(job.next_slot, job.zone, now) if job.next_slot > now else "due now"
    if job.collected:
        return f"holds {', '.join(job.collected)}; needs {', '.join(job.missing)}"
    return "never again" if job.header.start.kind in {*CLOCK_STARTS, "immediate"} else "when it comes"
