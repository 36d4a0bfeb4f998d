"""The attempts of a `chain` step: starting the subchain's run, and ending as it does."""

from pcli.model.process_type import RunChain
from pcli.model.run import LIVE, REPAIRABLE, Instance, Run, StartRequest
from pcli.runner.job import Outcome
from pcli.runs import crashes, environment
from pcli.runs.admission import admit
from pcli.runs.by_hand import refuse_recursion
from pcli.runs.cancelling import stop_subchain
from pcli.runs.repairing import repair_subchain
from pcli.runs.starts import caused_by, declared_params, store_start
from pcli.store import reports, runs, versions, warnings
from pcli.store.state import State
from pcli.system.warnings import first_warnings


def begin(state: State, run: Run, instance: Instance, action: RunChain) -> None:
    """A later attempt repairs the run that the first one began."""
    child = (
        crashes.recorded(state, instance.child)
        if instance.child and runs.find(state, instance.child)
        else None
    )
    if child is None or child.status in ("superseded", "skipped"):
        refuse_recursion(state, run, action.chain)
        head = versions.active(state, action.chain).head
        given = declared_params(head, action.params)
        inherited = {
            name: value for name, value in run.params.items() if name.lower() not in map(str.lower, given)
        }
        request = StartRequest(
            head.name, "parent", f"run {run.id} of {run.chain}", inherited | given, file=run.file,
            parent=run.id, parent_instance=instance.number, must_queue=True,
        )  # fmt: skip
        instance.child = store_start(state, caused_by(run, request), environment.of_run(state, run)).id
    elif child.status in REPAIRABLE:
        repair_subchain(state, child, run)
    admit(state)


def look(state: State, instance: Instance, stop_reason: str | None) -> Outcome | Run:
    """How the attempt ends or, while the subchain is live, its run."""
    child_id = instance.child or 0
    if stop_reason:
        stop_subchain(state, child_id, stop_reason)
        admit(state)
    elif crashes.recorded(state, child_id).resumable:
        crashes.recover(state, child_id)
    child = runs.get(state, child_id)
    if child.status in LIVE:
        return child
    outputs = {"run": str(child.id)}
    if child.status == "success":
        inner = [f"run {child.id} of {child.chain}, {each}" for each in warnings.of_run(state, child.id)]
        return Outcome(True, outputs=outputs, warnings=first_warnings(inner))
    why = reports.what_failed(state, child)
    return Outcome(False, f"run {child.id} of {child.chain} ended as {child.status}: {why}", outputs=outputs)
