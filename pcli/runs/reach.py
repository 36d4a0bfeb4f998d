"""Which chains a start, a param or an event gets to. `pc serve` asks, to keep a request within its bounds."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pcli.core.chain import Chain
from pcli.core.placeholders import could_be
from pcli.core.text import spelling
from pcli.steps.registry import control_uses, subchain_of
from pcli.store import runs, schedules, signals, versions
from pcli.store.state import State


def active(state: State, names: Iterable[str]) -> Iterator[Chain]:
    """The active versions, of those that have one. A placeholder in a name may stand for anything."""
    for name in names:
        meant = (
            [each for each in versions.active_names(state) if could_be(name, each)]
            if "${" in name
            else [name]
        )
        for version in filter(None, (versions.find_active(state, each) for each in meant)):
            yield versions.chain(state, version.header.name, version.number)


def with_subchains(state: State, chains: Iterable[Chain]) -> list[Chain]:
    """The chains, and the active versions of all that they run, at any depth."""
    return _spread(chains, lambda chain: active(state, _subchain_names(chain)))


def callers(among: Sequence[Chain], name: str) -> list[Chain]:
    """The chains that could run this one as a subchain, at any depth."""
    calls = [(chain, typed) for chain in among for typed in _subchain_names(chain)]

    def calling(called: str) -> list[Chain]:
        return [chain for chain, typed in calls if could_be(typed, called)]

    return _spread(calling(name), lambda chain: calling(chain.name))


def rivals(among: Sequence[Chain], chains: Sequence[Chain]) -> list[Chain]:
    """The chains that runs of these could keep waiting: at a lock, or in line for the same subchain."""
    locks = {step.lock.lower() for chain in chains for step in chain.steps if step.lock}
    in_turn = [chain.name for chain in chains if chain.overlap != "allow"]
    return [
        chain
        for chain in among
        if any(step.lock and step.lock.lower() in locks for step in chain.steps)
        or any(could_be(typed, name) for typed in _subchain_names(chain) for name in in_turn)
    ]


def sharing(state: State) -> list[Chain]:
    """Of the active versions and those of live runs, the ones that have a lock or a subchain."""
    at_work = {(run.chain, run.version) for run in runs.live(state) if not run.trial}
    used = [*versions.ActiveChains(state).values(), *(versions.chain(state, *each) for each in at_work)]
    return [chain for chain in used if any(step.lock or subchain_of(step) for step in chain.steps)]


def inheriting(state: State, chains: Iterable[Chain], param: str) -> list[Chain]:
    """Those of the chains that have the param, and all that take its value from them by its name."""

    def having(candidates: Iterable[Chain]) -> Iterator[Chain]:
        return (each for each in candidates if spelling(param, each.params))

    def heirs(chain: Chain) -> Iterator[Chain]:
        followers = schedules.listeners(state, "chain", chain.name)
        return having(active(state, [*_subchain_names(chain), *followers]))

    return _spread(having(chains), heirs)


def started_by(state: State, event: str) -> list[Chain]:
    return list(active(state, schedules.listeners(state, "event", event)))


def interrupted_for(state: State, event: str) -> list[Chain]:
    """The chains with a step that may pass on the event. A raise also counts for a wait that begins later."""

    def awaits(chain: Chain) -> bool:
        return any(could_be(name, event) for _, name in control_uses(chain, "waits_for_event"))

    waiting = [
        versions.chain(state, run.chain, run.version) for run in signals.runs_waiting_for(state, event)
    ]
    return [*waiting, *filter(awaits, versions.ActiveChains(state).values())]


def _subchain_names(chain: Chain) -> Iterator[str]:
    return filter(None, map(subchain_of, chain.steps))


def _spread(first: Iterable[Chain], following: Callable[[Chain], Iterable[Chain]]) -> list[Chain]:
    found, seen = list(first), set()
    for chain in found:
        for each in following(chain):
            if each.name not in seen:
                seen.add(each.name)
                found.append(each)
    return found
