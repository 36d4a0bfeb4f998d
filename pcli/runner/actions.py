"""Asking a step's type what an attempt does, and setting that going."""

from pcli.errors import PcError
from pcli.model.chain import Step
from pcli.model.process_type import Action, Call, Finish, Raise, RunChain, Spawn, Wait
from pcli.model.run import Attempt, Instance
from pcli.model.secrets import named_arguments
from pcli.process_types.registry import process_type
from pcli.runner import interrupts, subchains
from pcli.runner.context import StepContext
from pcli.runner.job import Job, Outcome
from pcli.runner.ledger import Ledger
from pcli.runner.process_job import ProcessJob, process_environment
from pcli.runs.events import raise_event
from pcli.store import runs


def takes_place(step: Step) -> bool:
    try:
        return process_type(step.type).runs_process
    except PcError:
        return False  # its package is gone, which `attempt` reports as the cause


def attempt(ledger: Ledger, instance: Instance, log_folder: str) -> Job | None:
    """Stores a new attempt. Gives the job to start after the commit, if it has one."""
    step, new = ledger.step_of(instance), ledger.begin(instance)
    try:
        job = _carry_out(ledger, instance, new, _decide(ledger, instance, step), log_folder)
    except PcError as error:
        ledger.end(instance, Outcome(False, str(error)))
        return None
    if instance.number in ledger.open:
        ledger.save(new)
    return job


def _decide(ledger: Ledger, instance: Instance, step: Step) -> Action:
    context = StepContext(ledger.context, step, runs.instance_id(ledger.run, instance))
    kind = process_type(step.type)
    scope = context.scope
    ledger.hide_secrets_of({name: scope.env[name] for name in ledger.chain.env})
    try:
        return kind.act(kind.read(step, scope), context)
    except PcError:
        raise
    except Exception as error:  # another package's type must fail its step, not crash the run
        raise PcError(f"the process type {step.type} raised {error!r}") from error


def _carry_out(
    ledger: Ledger, instance: Instance, new: Attempt, action: Action, log_folder: str
) -> Job | None:
    state, run, step = ledger.state, ledger.run, ledger.step_of(instance)
    if isinstance(action, Spawn | Call):
        ledger.hide_secrets_of(action.env)
        if isinstance(action, Call) and step.type == "python":  # other types' `args` are not the user's
            for argument in named_arguments(action.args):
                ledger.hide_secrets_of(argument)
        new.has_process, new.lock = True, step.lock
        log = f"{log_folder}/{runs.log_name(instance.number, new.number)}"
        context = ledger.context
        step_env = {**action.env, **context.own_variables} if action.env else {}
        env = process_environment(context.scope.env, step_env, context.pc_folder, step.name, new, log)
        return ProcessJob(action, env, str(state.root), log, step, ledger.masker)
    if isinstance(action, Finish):
        ledger.end(instance, Outcome(True, outputs=action.outputs, branch=action.branch))
    elif isinstance(action, Raise):
        ledger.flush()  # so that the raise finds this run's own interrupts
        origin = f"{step.name} in run {run.id} of {run.chain}"
        raise_event(state, action.event, action.params, origin, ledger.masker.secrets, run)
        ledger.end(instance, Outcome(True, f"raised {action.event}"))
    elif isinstance(action, Wait):
        interrupts.begin(ledger, instance, new, action)
    elif isinstance(action, RunChain):
        subchains.begin(state, run, instance, action)
    else:
        raise PcError(f"the process type {step.type} gave {action!r}, which is not an action.")
    return None
