"""From a task to a process, with the worker's project, environment and secrets."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple, cast

from pcli.broker.protocol import Task
from pcli.definition.dotenv import read_dotenv
from pcli.definition.settings import read_settings
from pcli.errors import PcError, StepError
from pcli.model.placeholders import Scope, fill
from pcli.model.process_type import Call, Context, Spawn
from pcli.model.run import Attempt
from pcli.model.secrets import Masker, named_arguments, project_secrets, secrets_in
from pcli.model.settings import Settings
from pcli.process_types.registry import process_type
from pcli.project import WORKER_COPY_VARIABLE
from pcli.runner.context import provide_pc
from pcli.runner.job import Outcome
from pcli.runner.process_job import ProcessJob, process_environment
from pcli.runs.environment import STEP_VARIABLES


class Site(NamedTuple):
    """The worker's project as it is now. Of a `Context`, it has what `command` and `python` ask for."""

    root: Path
    settings: Settings
    env: dict[str, str]
    secrets: set[str]


def read_site(root: Path) -> Site:
    settings, problems = read_settings(root)
    if error := next((each for each in problems if each.severity == "error"), None):
        raise PcError(error.message, place=error.place)
    dotenv = read_dotenv(root)
    env = {name: value for name, value in (dotenv | dict(os.environ)).items() if name not in STEP_VARIABLES}
    return Site(root, settings, env, project_secrets(settings, dotenv) | project_secrets(settings, env))


def unpack(task: Task, site: Site, log: Path) -> tuple[ProcessJob, Masker]:
    """The job leaves its log as it is: the masker is for whoever reads it."""
    step, kind = task.step, process_type(task.step.type)
    run = {key: str(site.root / text) if key == "file" else text for key, text in task.run.items()}
    own = {"PC_PROJECT": str(site.root), "PC_CHAIN": run["chain"], "PC_RUN_ID": run["id"]}
    own |= {"PC_RUN_DATE": run["date"]} | ({"PC_FILE": run["file"]} if "file" in run else {})
    bare = Scope(site.env, task.params, run, lambda name: task.outputs.get(name.lower()))
    chain_env = {name: fill(text, bare) for name, text in task.chain_env.items()}
    scope = bare._replace(env=site.env | chain_env | task.params | own)
    action = kind.act(kind.read(step, scope), cast(Context, site))
    assert isinstance(action, Spawn | Call), "only `command` and `python` have a queue"
    attempt = Attempt(0, task.number, task.attempt, time.time())
    step_env = {**action.env, **own, WORKER_COPY_VARIABLE: str(site.root)}
    env = process_environment(
        scope.env, step_env, provide_pc(log.parent.parent), step.name, attempt, str(log)
    )
    _refuse_missing(task, env)
    groups = [env, *named_arguments(action.args if isinstance(action, Call) else None)]
    masker = Masker(site.secrets.union(*(secrets_in(each, site.settings.secrets) for each in groups)))
    return ProcessJob(action, env, str(site.root), str(log), step, Masker()), masker


def fit_to_send(outcome: Outcome, masker: Masker) -> Outcome:
    """An output with a secret stays here. Masked, it would hand a wrong value to the next step."""
    outputs = {key: text for key, text in outcome.outputs.items() if masker.text(key + text) == key + text}
    remarks = [outcome.reason] if outcome.reason else []
    remarks += [
        f"the output {key} holds a secret, so it stayed on the worker"
        for key in outcome.outputs
        if key not in outputs
    ]
    warnings = [masker.text(message) for message in outcome.warnings]
    return outcome._replace(reason=masker.text("; ".join(remarks)), outputs=outputs, warnings=warnings)


def _refuse_missing(task: Task, env: dict[str, str]) -> None:
    """The shell would take it for empty, and go on."""
    for name in task.withheld:
        if name not in env and re.search(rf"\$\{{?{re.escape(name)}\b", str(task.step.params.get("run"))):
            raise StepError(
                f"{name} is a secret, and no secret travels through the broker.",
                hint="Set it in the worker's .env.",
            )
