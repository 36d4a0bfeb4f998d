"""Ending an instance without running it."""

from pcli.errors import PcError
from pcli.model.run import Instance
from pcli.runner.run_state import RunState
from pcli.runs.approvals import refuse_passing
from pcli.runs.manual import branch_when_skipped


def ends_without_running(run_state: RunState, instance: Instance) -> bool:
    """Skips the instance if it is to be skipped, or fails it if that cannot be."""
    step, run = run_state.step_of(instance), run_state.run
    if instance.item_of or instance.item_count is not None:
        return False  # that was decided for the whole step, before its items were listed
    if not (step.skip or step.name in run.skips):
        return False
    try:
        refuse_passing(run_state.state, step, run.params)  # a subchain may have gained one since the check
        branch = branch_when_skipped(step)
    except PcError as error:
        run_state.show(instance, "queued", str(error))
        instance.round = run.round
        run_state.finish(instance, "failed")
    else:
        run_state.finish(instance, "skipped", branch)
    return True
