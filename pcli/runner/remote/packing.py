"""From a step to its task, which holds none of the scheduler's environment and no secret."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pcli.broker.protocol import Task
from pcli.errors import StepError
from pcli.model.chain import Step
from pcli.model.placeholders import Placeholder, Scope, fill, find_placeholders
from pcli.model.run import Attempt
from pcli.model.secrets import is_secret, named_arguments, named_texts, passwords_in
from pcli.process_types.registry import process_type
from pcli.runner.ledger import Ledger

_ADVICE = "Put it in the worker's .env, and name it as ${env.NAME} or, in shell text, $NAME."


def pack(ledger: Ledger, step: Step, attempt: Attempt) -> Task:
    """Raises StepError if the step names a value that is missing or secret."""
    scope, kind = ledger.context.bare_scope, process_type(step.type)
    for variables in (
        ledger.chain.env,
        step.params.get("env", {}),
        *named_arguments(step.params.get("args")),
    ):
        ledger.hide_secrets_of(_known_here(variables, scope))
    vetting = _Vetting(scope, ledger.masker.secrets)
    for key, value in step.params.items():
        for text in (text for each in named_texts(value) for text in each.values()):
            if secret := vetting.secret_in(text, key, is_code=kind.is_code(key, value)):
                raise StepError(f"{secret}, and no secret travels through the broker.", hint=_ADVICE)
    chain_env = {name: text for name, text in ledger.chain.env.items() if not vetting.secret_in(text, name)}
    params = {name: value for name, value in scope.params.items() if not vetting.is_secret_param(name)}
    return Task(
        attempt.id,
        attempt.number,
        Step(step.name, type=step.type, timeout=step.timeout, kill_after=step.kill_after, params=step.params),
        chain_env,
        params,
        _portable(scope.run, ledger.state.root),
        vetting.outputs,
        [name for name in (*ledger.chain.env, *scope.params) if name not in chain_env and name not in params],
        ledger.state.settings.worker_timeout,
    )


class _Vetting:
    def __init__(self, scope: Scope, secrets: frozenset[str]) -> None:
        self._scope, self._secrets = scope, secrets
        self.outputs: dict[str, dict[str, str]] = {}  # those that were named and may travel

    def is_secret_param(self, name: str) -> bool:
        """Also where the value is too short to be masked."""
        value = self._scope.value(Placeholder("params", name))
        return bool(value) and (is_secret(name, value or "") or self._holds_secret(value or ""))

    def secret_in(self, text: str, key: str, is_code: bool = False) -> str:
        """What in it is secret, in words."""
        if self._holds_secret(text):
            return f"`{key}` holds a secret"
        for placeholder in () if is_code else find_placeholders(text):
            if placeholder.root == "env":
                continue
            value = fill(str(placeholder), self._scope)
            if self._holds_secret(value) or (
                placeholder.root == "params" and self.is_secret_param(placeholder.path)
            ):
                return f"{placeholder} is a secret"
            if placeholder.root == "steps":
                step, _, output = placeholder.path.partition(".")
                self.outputs.setdefault(step.lower(), {})[output] = value
        return ""

    def _holds_secret(self, text: str) -> bool:
        # In `postgresql://etl:$PASSWORD@db`, the password is yet to come.
        has_password = any(not each.lstrip("\"'").startswith("$") for each in passwords_in(text))
        return has_password or any(secret in text for secret in self._secrets if "${" not in secret)


def _known_here(variables: Mapping[str, str], scope: Scope) -> dict[str, str]:
    """Filled in, but for those that need the worker's environment."""
    known = {}
    for name, text in variables.items():
        with suppress(StepError):
            known[name] = fill(text, scope._replace(env={}))
    return known


def _portable(run: Mapping[str, str], root: Path) -> dict[str, str]:
    """A file within the project is looked for in the worker's copy."""
    return {key: text.removeprefix(f"{root}{os.sep}") if key == "file" else text for key, text in run.items()}
