"""What each kind of finding and of health fault means. `make reference` puts it into the manual."""

from pcli.alerts.findings.health import FaultKind
from pcli.alerts.findings.run_findings import Kind

# When it is reported, and when it is not.
FINDINGS: dict[Kind, tuple[str, str]] = {
    "failed": (
        "A step has failed and has no retry left, or the run has passed its `timeout` or could not start.",
        "The step has `may_fail`, or the run was cancelled or has been repaired.",
    ),
    "crashed": ("The process that drove the run has died.", "The run has since been resumed, and recovered."),
    "superseded": (
        "A new start has replaced a run that was still waiting.",
        "Its date has been run by hand since.",
    ),
    "late": (
        "A run is not over at its `deadline`, or has succeeded after it. Or the chain was expected, and has "
        "not started by then.",
        "The run is for a past date, a pause holds the start, or an earlier run has met that deadline.",
    ),
    "slow": (
        "A step has worked far longer than ever before. The chain's `slow` says how much longer.",
        "The step is waiting, belongs to a backfill, or has fewer than five successful runs.",
    ),
    "at_risk": (
        "Going by past runs, a `deadline` will be missed.",
        "The expected delay is within the spread of those runs.",
    ),
    "missed": (
        "Scheduled starts were lost to an outage, behind a stuck run, or to `max_runs`. Or a pause, a "
        "deactivation or a stopped backfill has left a date with no run.",
        "`overlap: skip`, a calendar or a pause under `missed: skip` left them out, or their dates have been "
        "run since.",
    ),
    "incomplete": (
        "A start with `events` had only some of them when its `window` closed or its `max_age` ran out. The "
        "finding names the missing ones.",
        "None of the events came in that window, or the chain has since run for that date.",
    ),
    "unscheduled": (
        "An active chain that starts by the clock was never scheduled, and its first start time has passed.",
        "`pc unschedule` or a pause holds the chain.",
    ),
    "unhealthy": ("pc itself has a health fault.", ""),
    "daemon_down": (
        "Starts, waits, deadlines or watchdogs need the daemon, and it is down, stopped, or five minutes "
        "behind.",
        "",
    ),
    "unanswered": (
        "A run waits for an approval, and a later start of its chain is queued or skipped behind it.",
        "The approval holds up no start.",
    ),
    "no_worker": (
        "A step waits for a queue that has no worker, or the Redis server cannot be used.",
        "The workers are only busy.",
    ),
}

FAULTS: dict[FaultKind, str] = {
    "disk": (
        "The disk of the project or the state takes no file, or has less than 100 MB left. On a disk under "
        "2 GB, the limit is a twentieth of its size."
    ),
    "state": "`state.db` is missing, damaged or locked for 5 seconds, or no chain was ever activated.",
    "settings": "`pc.yaml` is broken or gone.",
    "spawn": (
        "A process cannot be started, or could not within the last five minutes. Often a deploy has removed "
        "the project's folder or its Python."
    ),
    "daemon": (
        "The daemon is frozen, has done nothing for two minutes, or fails at a part of its work. Or it works "
        "in another folder, or is of another version of pc."
    ),
    "clock": "The clock has jumped by more than a minute within the last hour.",
    "runner": (
        "A run should have been stopped, but the process that drives it does not answer, as after Ctrl-Z. "
        "The daemon wakes that process, and kills it if it is still silent two minutes later."
    ),
    "inbox": "The folder of a `file` start cannot be read.",
    "ping": "The last call to the `ping` URL of pc.yaml has failed.",
}
