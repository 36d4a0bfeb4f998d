"""`pc repair`, `pc skip` and `pc cancel`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.options import JsonOption, OptionalStepArgument, ReasonOption, RunArgument, actor, opened
from pcli.model.text import first_few
from pcli.views.console import say, show, show_json

if TYPE_CHECKING:
    from pcli.runs.repair import Repaired
    from pcli.store.state import State

_CANCEL_PATIENCE = 30.0  # seconds that `cancel` stays to see the end

DetachOption = Annotated[bool, typer.Option("--detach", help="Return at once, and let the run go on.")]


def repair(
    run: RunArgument,
    steps: Annotated[
        list[str] | None, typer.Argument(metavar="[STEP]...", help="Only these. Default: all that failed.")
    ] = None,
    afresh_from: Annotated[
        str | None,
        typer.Option("--from", metavar="STEP", help="Run this step and all that follows it afresh."),
    ] = None,
    detach: DetachOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a run's failed steps again, and let it go on.

    What succeeded is not run again. The run keeps its date, params and outputs, and takes .env afresh.

    Example: `pc repair SALES --reason "the file came late"`
    """
    from pcli.cli.running import tell_if_modified
    from pcli.runs import repair as repairing
    from pcli.store.runs import resolve

    state = opened()
    broken = resolve(state, run)
    tell_if_modified(state, broken.chain)
    mended = repairing.repair(state, broken.id, steps or (), afresh_from, actor(state, reason))
    _follow(state, mended, "Repairing", detach, as_json)


def skip(
    run: RunArgument,
    step: Annotated[str, typer.Argument(metavar="STEP", help="A step that has failed or is waiting.")],
    detach: DetachOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count a failed or waiting step as a success, and let the run go on.

    Example: `pc skip SALES FETCH --reason "fetched by hand"`
    """
    from pcli.runs import repair as repairing
    from pcli.store.runs import resolve

    state = opened()
    _follow(
        state,
        repairing.skip(state, resolve(state, run).id, step, actor(state, reason)),
        "Skipping",
        detach,
        as_json,
    )


def cancel(
    run: RunArgument,
    step: OptionalStepArgument = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a run with its processes and subchains, or fail one step.

    No links fire in a cancelled run, but its `after: end` steps run. A cancelled step's error links fire.

    Example: `pc cancel 42 --reason "wrong input file"`
    """
    from pcli.alerts.findings.frozen import thaw_family
    from pcli.cli.watching import wait_for_end, wait_for_step
    from pcli.reports.run import report_of
    from pcli.runs import ending as cancelling
    from pcli.store import runs
    from pcli.views.runs import run_json

    state = opened()
    run_id = runs.resolve(state, run).id
    thaw_family(state, run_id)
    if step:
        name, instance = cancelling.cancel_step(state, run_id, step, actor(state, reason))
        wait_for_step(state, run_id, instance, _CANCEL_PATIENCE)
        told = f"{name} is cancelled, and counts as failed. See `pc status {run_id}`."
    else:
        cancelling.cancel(state, run_id, actor(state, reason))
        ended = wait_for_end(state, run_id, _CANCEL_PATIENCE)
        told = f"Run {run_id} is {ended.status}. `pc repair {run_id}` would take it up again."
        if ended.ended is None:
            told = f"Run {run_id} is cancelled, and still cleaning up. See `pc wait {run_id}`."
    if as_json:
        show_json(run_json(report_of(state, runs.get(state, run_id))))
    else:
        show(told)


def _follow(state: State, mended: Repaired, doing: str, detach: bool, as_json: bool) -> None:
    from pcli.cli.watching import show_result, watch

    steps = first_few(mended.steps)
    say(f"{doing} {steps} in run {mended.run.id}." if steps else f"{doing} run {mended.run.id}.")
    for remark in mended.remarks:
        say(remark)
    if not detach:
        raise typer.Exit(watch(state, mended.run.id, as_json))
    if as_json:
        show_result(state, mended.run.id, as_json)
