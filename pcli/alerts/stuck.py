"""What a person can do about letters that cannot be delivered."""

from __future__ import annotations

from collections.abc import Sequence

from pcli.alerts import post
from pcli.alerts.recipients import resolve
from pcli.model.placeholders import Scope
from pcli.model.run import Actor
from pcli.model.values import plural
from pcli.store import heard, journal, outbox
from pcli.store.outbox import Stuck
from pcli.store.state import State


def of_recipients(state: State, recipients: Sequence[str]) -> list[Stuck]:
    """With no recipients, everyone's."""
    scope = Scope(post.environment(state))
    wanted = {address.id for address in resolve(recipients, state.settings, scope)}
    return [each for each in outbox.stuck(state, state.clock()) if not recipients or each.address in wanted]


def retry(state: State, stuck: Sequence[Stuck]) -> list[Stuck]:
    """Like a repair, it takes the environment afresh. Gives those that are still stuck."""
    fresh = post.environment(state)
    with state.write():
        for each in stuck:
            for letter in outbox.for_address(state, each.address):
                env = letter.route.variables | fresh
                outbox.reroute(state, letter, post.route_of(state, letter.route.typed, env))
    return post.deliver_now(state, [each.address for each in stuck])


def drop(state: State, stuck: Sequence[Stuck], actor: Actor) -> None:
    """Their findings count as untold again, so a watchdog can still report them."""
    with state.write():
        for each in stuck:
            ids = [letter.id for letter in outbox.for_address(state, each.address)]
            heard.take_back(state, ids)
            outbox.remove(state, ids)
            journal.note(state, None, f"dropped {plural(len(ids), 'message')} to {each.label}", actor)
