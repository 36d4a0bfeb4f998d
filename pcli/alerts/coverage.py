"""Whose failures nobody would hear of."""

from collections.abc import Iterable

from pcli.alerts.findings import DAY
from pcli.alerts.notify import wants_findings
from pcli.model.chain import Chain
from pcli.model.names import matches
from pcli.store import heard, versions
from pcli.store.state import State

_STILL_IN_USE = 8 * DAY  # a watchdog that cron runs is known only by its passes


def unheard(state: State, heads: Iterable[Chain]) -> list[str]:
    watched = _watched_patterns(state)

    def is_heard(head: Chain) -> bool:
        return wants_findings(head) or matches(head.name, watched)

    silent = [head for head in heads if not is_heard(head)]
    if not any(head.start.kind == "api" for head in silent):
        return [head.name for head in silent]
    # A chain with no start of its own fails inside the meta chain that runs it.
    called = _subchains(state, [each.head.name for each in versions.all_active(state) if is_heard(each.head)])
    return [head.name for head in silent if head.start.kind != "api" or head.name.lower() not in called]


def _watched_patterns(state: State) -> list[str]:
    timed = [each for each in state.settings.watchdogs.values() if each.every or each.cron or each.daily]
    groups = [list(watchdog.chains) for watchdog in timed if watchdog.to]
    groups += [each.chains for each in heard.passes(state) if each.at > state.clock() - _STILL_IN_USE]
    return [pattern for group in groups for pattern in group or ["*"]]


def _subchains(state: State, names: list[str]) -> set[str]:
    """In lower case, at any depth."""
    active, called = versions.ActiveChains(state), set[str]()
    pending = [name.lower() for name in names]
    while pending:
        steps = active[pending.pop()].steps
        below = {step.params["chain"].lower() for step in steps if step.type == "chain" and not step.may_fail}
        pending += [name for name in below - called if name in active]
        called |= below
    return called
