"""Why a run has not reached a step: a failure blocks it, or no link can lead to it any more."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pcli.flow.graph import StepOrder, fires, needs_one_link
from pcli.flow.machine import step_status
from pcli.model.chain import END, ERROR, START, Chain, Link
from pcli.model.run import LIVE, REPAIRABLE, Instance


class Unreached(NamedTuple):
    kind: Literal["not_run", "blocked", "not needed"]  # not_run: its turn has not come
    blocked_by: tuple[str, ...] = ()  # the steps whose repair would let it run


_OPEN, _NOT_NEEDED = Unreached("not_run"), Unreached("not needed")


def unreached_steps(chain: Chain, instances: Mapping[str, Sequence[Instance]]) -> dict[str, Unreached]:
    """For each step that has no instance. `instances` are the run's, by step."""
    standing = {
        name: [each for each in own if not (each.replaced or each.item_of)] for name, own in instances.items()
    }
    found: dict[str, Unreached] = {}

    def outlook(link: Link) -> Unreached:
        if earlier := found.get(link.source):
            return _NOT_NEEDED if earlier.blocked_by and link.on == ERROR else earlier
        sources = standing.get(link.source, [])
        if link.source in (START, END) or any(
            each.status in LIVE or fires(link.on, each) for each in sources
        ):
            return _OPEN
        is_blocked = step_status(sources) in REPAIRABLE and link.on != ERROR
        return Unreached("blocked", (link.source,)) if is_blocked else _NOT_NEEDED

    for step in StepOrder(chain).steps:
        if standing.get(step.name):
            continue
        links = [outlook(link) for link in step.after] or [_NOT_NEEDED]
        decisive, otherwise = (_OPEN, _NOT_NEEDED) if needs_one_link(step) else (_NOT_NEEDED, _OPEN)
        blockers = tuple(dict.fromkeys(name for link in links for name in link.blocked_by))
        if decisive in links:
            found[step.name] = decisive
        else:
            found[step.name] = Unreached("blocked", blockers) if blockers else otherwise
    return found
