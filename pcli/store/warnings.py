"""Queries on the warnings of runs. A step that is repaired, run afresh or skipped loses those that it had."""

import json
from collections.abc import Iterable

from pcli.model.run import Run, StepWarning
from pcli.store import runs
from pcli.store.state import State

_WARNED = """instances INDEXED BY instances_with_warnings
             WHERE warnings IS NOT NULL AND NOT replaced AND instances.status IN ('success', 'failed')"""


def of_run(state: State, run_id: int) -> list[StepWarning]:
    """In the order of the run's instances. Those of a subchain are among them, under its `chain` step."""
    return of_runs(state, [run_id]).get(run_id, [])


def of_runs(state: State, run_ids: Iterable[int]) -> dict[int, list[StepWarning]]:
    """By run, for those that have any."""
    rows = state.db.execute(
        f"""SELECT run, step, warnings FROM {_WARNED} AND run IN (SELECT value FROM json_each(?))
            ORDER BY run, number""",
        [json.dumps(list(run_ids))],
    )
    found: dict[int, list[StepWarning]] = {}
    for run_id, step, messages in rows:
        found.setdefault(run_id, []).extend(StepWarning(step, message) for message in json.loads(messages))
    return found


def green_runs(state: State, since: float) -> list[Run]:
    """Those that have succeeded with warnings since then, newest first. A caller stands for its subchains."""
    condition = f"""ended >= ? AND +status = 'success' AND trigger != 'parent'
                    AND EXISTS (SELECT 1 FROM {_WARNED} AND run = runs.id) ORDER BY +id DESC"""
    return runs.select(state, condition, since)
