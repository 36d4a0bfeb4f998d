"""Putting messages into the outbox, and starting the couriers that deliver them."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from pcli.alerts.message import Message
from pcli.alerts.recipients import Address
from pcli.definition.dotenv import read_dotenv
from pcli.errors import PcError
from pcli.model.placeholders import find_placeholders
from pcli.store import liveness, outbox
from pcli.store.outbox import Letter, Route, Stuck
from pcli.store.state import State
from pcli.system import locks
from pcli.system.spawn import detach, python_module

# They say which certificates to trust, and how to reach the web.
TRANSPORT_VARIABLES = (
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
)  # fmt: skip
_PATIENCE = 20.0  # seconds that a command waits for its couriers; they go on without it
_CHECK_INTERVAL = 0.03  # seconds


def post(
    state: State,
    address: Address,
    message: Message,
    env: Mapping[str, str],
    *,
    run: int | None = None,
    signature: str | None = None,
    watchdog: str | None = None,
) -> int:
    """Call in a transaction, with a message that is fit to send. Gives the letter's number."""
    now, route = state.clock(), route_of(state, address.typed, env)
    letter = Letter(0, address.id, address.label, route, message.subject, message.text, now, now, run)
    letter.signature, letter.watchdog = signature, watchdog
    letter.kind, letter.mentions = message.kind, list(message.mentions)
    outbox.add(state, letter)
    state.after_commit(("courier", address.id), lambda: start_courier(state, address.id))
    return letter.id


def route_of(state: State, typed: str, env: Mapping[str, str]) -> Route:
    mail = state.settings.mail
    texts = [typed, *((mail.host, mail.sender, mail.user, mail.password) if mail else ())]
    needed = {each.path for text in texts for each in find_placeholders(text or "")}.union(
        TRANSPORT_VARIABLES
    )
    on_file = dotenv(state)
    return Route(
        typed, {name: env[name] for name in needed if name in env and env[name] != on_file.get(name)}
    )


def dotenv(state: State) -> dict[str, str]:
    """A broken .env must not keep anyone from hearing of the runs that it breaks."""
    try:
        return read_dotenv(state.root)
    except (PcError, OSError):
        return {}


def environment(state: State) -> dict[str, str]:
    """Of this process."""
    return dotenv(state) | dict(os.environ)


def send_due(state: State, now: float) -> None:
    for address in outbox.due_addresses(state, now):
        start_courier(state, address)


def start_courier(state: State, address: str) -> None:
    """One for each address, so that a server that hangs holds up no other. If it fails, the letters stay."""
    path = outbox.courier_lock(state, address)
    with suppress(OSError, subprocess.CalledProcessError):
        path.parent.mkdir(exist_ok=True)
        if locks.is_held(path) or (lock := locks.take(path)) is None:
            return
        try:
            argv = python_module(
                "pcli.alerts.courier", str(state.root), str(state.folder), address, str(lock)
            )
            detach(argv, cwd=state.root, log=liveness.service_log(state), keep=[lock])
        finally:
            os.close(lock)


def deliver_now(state: State, addresses: Iterable[str]) -> list[Stuck]:
    """Tries the addresses' letters without waiting for their next turn. Gives those that stay behind."""
    wanted = set(addresses)
    with state.write():
        for address in wanted:
            outbox.hurry(state, address)
    send_due(state, state.clock())
    give_up = time.monotonic() + _PATIENCE
    while any(is_being_served(state, address) for address in wanted) and time.monotonic() < give_up:
        time.sleep(_CHECK_INTERVAL)
    return [each for each in outbox.stuck(state, state.clock(), grace=0) if each.address in wanted]


def is_being_served(state: State, address: str) -> bool:
    return locks.is_held(outbox.courier_lock(state, address))
