"""The sets of an event collector that were given up half full."""

import hashlib

from pcli.core.chain import Chain
from pcli.core.timing.event_sets import (
    EventSet,
    agree,
    closing,
    day_of_set,
    missing_events,
    params_of,
    sets_of,
)
from pcli.core.timing.nights import go_together
from pcli.core.timing.wall import DAY_SECONDS
from pcli.store import collectors, outbox
from pcli.store.collectors import Incomplete
from pcli.store.outbox import FindingKey
from pcli.store.state import State


def unsettled(state: State, header: Chain) -> list[Incomplete]:
    """Those that nobody has made up or acknowledged."""
    return [each for each in _given_up(state, header) if not _is_settled(state, header, each)]


def alike(sets: list[Incomplete]) -> list[list[Incomplete]]:
    """The sets of each finding. Those of past days that lack the same, as after a backfill, make one."""
    found: dict[object, list[Incomplete]] = {}
    for place, each in enumerate(sets):
        key = (each.missing, *sorted(each.params.items())) if each.day.is_past else place
        found.setdefault(key, []).append(each)
    return list(found.values())


def record(state: State, header: Chain) -> None:
    """Call before a collector forgets its old raises, or gets another `start`."""
    # A settled set is kept while the collector may hold one of its raises, which would else bring it back.
    oldest = min((each.at for each in collectors.collected(state, header)), default=state.clock())
    kept = [
        each
        for each in _given_up(state, header)
        if each.closed >= oldest or not _is_settled(state, header, each)
    ]
    collectors.set_incomplete(state, header.name, kept)


def _given_up(state: State, header: Chain) -> list[Incomplete]:
    found, now, zone = collectors.incomplete(state, header), state.clock(), state.zone(header.timezone)
    max_age = 0.0 if header.start.window else header.start.max_age or 0.0
    for members in sets_of(collectors.collected(state, header)):
        for place, first in enumerate(members):
            closed, left = closing(header.start, first.at, zone), members[place:]
            if closed > now or (max_age and closed == now):
                continue
            # It lacks nothing if a new version has dropped the event that it lacked.
            missing = ", ".join(missing_events(header, left)) or "a new raise"
            new = Incomplete(closed, missing, max_age, day_of_set(left), _shown_params(left))
            if not any(first.at <= each.closed and _covers(each, new) for each in found):
                found.append(new)
    return found


def _covers(known: Incomplete, new: Incomplete) -> bool:
    """A raise that came before a set was given up has been reported with that set."""
    return go_together(known.day, new.day) and agree(known.params, new.params)


def _shown_params(members: EventSet) -> dict[str, str | None]:
    secrets = [secret for each in members for secret in each.request.secrets]
    return {
        name: None if any(secret in value for secret in secrets) else value
        for name, value in params_of(members).items()
    }


def _is_settled(state: State, header: Chain, each: Incomplete) -> bool:
    opened = each.closed - (each.max_age or DAY_SECONDS)
    return outbox.is_acknowledged(state, key_of(header, each)) or collectors.was_made_up(
        state, header.name, each.day.date, each.params, opened, each.closed
    )


def key_of(header: Chain, each: Incomplete) -> FindingKey:
    """Sets for several dates or params may close at one moment."""
    key = f"incomplete:{header.name.lower()}:{each.closed:.0f}"
    if each.day.is_past or each.params:
        key += (
            ":"
            + hashlib.sha256(ascii((each.day.date, sorted(each.params.items()))).encode()).hexdigest()[:12]
        )
    return FindingKey(key)


def key_of_all(header: Chain, sets: list[Incomplete]) -> FindingKey:
    """It changes as sets join, so that an acknowledgement covers no later one."""
    parts = tuple(key_of(header, each) for each in sets)
    digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
    return FindingKey(f"incomplete:{header.name.lower()}:{digest}", parts) if parts[1:] else parts[0]
