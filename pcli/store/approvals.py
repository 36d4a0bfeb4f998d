"""Queries on the approvals that wait for an answer, and on the starts that they hold up."""

from typing import NamedTuple

from pcli.core.run import Instance, Run
from pcli.store import runs
from pcli.store.state import State


class Asking(NamedTuple):
    """An approval's instance that waits."""

    run: Run
    instance: Instance

    @property
    def id(self) -> str:
        """Names this one wait. An approval that asks again has another."""
        return question_id(self.run.id, self.instance.number, self.instance.attempts)


def question_id(run: int, instance: int, attempt: int) -> str:
    return f"{run}.{instance}.{attempt}"


def in_run(state: State, run: Run) -> list[Asking]:
    """Those of the run itself that have no answer yet."""
    if run.stopping or (run.ended is not None and not run.resumable):
        return []
    return [
        Asking(run, each)
        for each in runs.instances(state, run.id, "waiting")
        if each.wait and each.wait.kind == "approval" and each.wait.answer is None
    ]


def in_family(state: State, run: Run) -> list[Asking]:
    """Also those of its subchains, at any depth."""
    below = runs.select(state, "parent = ? AND (ended IS NULL OR resumable) ORDER BY id", run.id)
    return [*in_run(state, run), *(each for child in below for each in in_family(state, child))]


def in_project(state: State) -> list[Asking]:
    asking = """SELECT run FROM instances
                WHERE status = 'waiting' AND json_extract(wait, '$.question') IS NOT NULL"""
    found = runs.select(state, f"id IN ({asking}) ORDER BY id")
    return [each for run in found for each in in_run(state, run)]


def start_held_up_by(state: State, run: Run) -> Run | None:
    """A start of the run's chain that is queued behind it, or was skipped because of it."""
    queued = f"""status = 'queued' AND chain = ? AND overlap != 'allow' AND NOT holds_chain
                 AND {runs.IS_REAL} LIMIT 1"""
    skipped = "chain = ? AND id > ?2 AND status = 'skipped' AND other_run = ?2 LIMIT 1"
    found = runs.select(state, queued, run.chain) or runs.select(state, skipped, run.chain, run.id)
    return next(iter(found), None)
