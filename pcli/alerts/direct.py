"""Messages whose sender waits for the outcome: the `message` step, and the test of `pc notify`."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pcli.alerts import post, wording
from pcli.alerts.recipients import Address, resolve
from pcli.alerts.sending import Attachment, UndeliveredError, send
from pcli.alerts.wording import Message
from pcli.definition.opening import open_state, project_masker
from pcli.errors import StepError
from pcli.model.placeholders import Scope
from pcli.model.secrets import Masker, recipient_secrets
from pcli.model.values import plural
from pcli.store import environments, heard
from pcli.store.heard import Mark
from pcli.store.state import State
from pcli.system.account import person

ATTACHED_BYTES = 25_000_000  # of one message; mail servers take no more


def send_test(state: State, recipients: Sequence[str]) -> Iterator[tuple[Address, str]]:
    """Each address with its problem, which is empty if the message arrived."""
    env = post.environment(state)
    message = wording.of_test(state, person())
    for address in resolve(recipients, state.settings, Scope(env)):
        yield address, _problem_of(state, env, address, message, ())


def message_step(
    root: str, run: int, instance: str, to: list[str], subject: str, text: str, attach: list[str]
) -> dict[str, int]:
    """A retry or repair sends only to those whom earlier attempts did not reach."""
    state, env, mark = open_state(Path(root)), dict(os.environ), Mark(f"message:{instance}")
    masker = Masker(
        project_masker(state).secrets | environments.secrets(state, run) | recipient_secrets(to, env)
    )
    message = Message(subject, text).fit_to_send(masker)
    attachments = _attachments(state.root, attach, masker)
    addresses = resolve([each.replace("${", "$${") for each in to], state.settings, Scope(env))
    if not addresses:
        raise StepError("`to` names nobody.")
    problems = []
    for address in addresses:
        if heard.has_heard(state, address.id, mark):
            print(f"{address.label} has it from an earlier attempt.")
        elif problem := _problem_of(state, env, address, message, attachments):
            problems.append(f"not sent to {address.label}: {problem}")
        else:
            with state.write():
                heard.record(state, address.id, mark, run)
            print(
                f"Sent to {address.label}" + (f" with {plural(len(attachments), 'file')}." if attach else ".")
            )
    if problems:
        raise StepError(" ".join(problems))
    return {"recipients": len(addresses)}


def _problem_of(
    state: State,
    env: Mapping[str, str],
    address: Address,
    message: Message,
    attachments: Sequence[Attachment],
) -> str:
    try:
        send(state.settings, env, address, message, attachments)
    except UndeliveredError as error:
        return error.message
    return ""


def _attachments(root: Path, patterns: Sequence[str], masker: Masker) -> list[Attachment]:
    paths: dict[Path, None] = {}
    for pattern in map(os.path.expanduser, patterns):
        names = [pattern] if (root / pattern).is_file() else sorted(glob.glob(pattern, root_dir=root))
        if not (files := [root / name for name in names if (root / name).is_file()]):
            raise StepError(f"there is no file {pattern} to attach.")
        paths |= dict.fromkeys(files)
    try:
        if (size := sum(path.stat().st_size for path in paths)) > ATTACHED_BYTES:
            raise StepError(f"the attachments have {size:,} bytes, and the limit is {ATTACHED_BYTES:,}.")
        contents = [(path.name, path.read_bytes()) for path in paths]
    except OSError as error:
        raise StepError(f"{error.filename} cannot be attached: {error.strerror}.") from error
    # Masking would break a binary file.
    return [Attachment(name, data if b"\0" in data else masker.data(data)) for name, data in contents]
