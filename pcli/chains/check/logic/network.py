"""What the chains of a project have to do with each other: subchains, events and tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from pcli.chains.check.codes import WARNINGS
from pcli.chains.read_chain import ModifiedChain
from pcli.core.chain import Chain, Step
from pcli.core.problem import Problem, Severity
from pcli.core.process_type import ProcessType, Use, UseKind
from pcli.steps.registry import process_type

_VARIABLE = re.compile(r"\$\{[^}]*\}?|\$\w*")


class User(NamedTuple):
    """A step, and one thing that it uses."""

    chain: Chain
    step: Step
    use: Use


class Network:
    """Names are keys in lower case."""

    def __init__(self, project_files: Iterable[ModifiedChain]) -> None:
        self._definitions = {each.chain.name.lower(): each for each in project_files}
        self.chains = {name: each.chain for name, each in self._definitions.items()}
        self._own = {name: list(_users(chain)) for name, chain in self.chains.items()}
        self._users: dict[tuple[UseKind, str], list[User]] = defaultdict(list)
        for users in self._own.values():
            for user in users:
                self._users[user.use.how, user.use.name.lower()].append(user)
        self._reach: dict[str, list[User]] = {}

    def problem(
        self, code: str, message: str, chain: str, step: str | None = None, key: str | None = None
    ) -> Problem:
        """A problem of logic, at its place in the chain's file."""
        severity: Severity = "warning" if code in WARNINGS else "error"
        return self._definitions[chain.lower()].problem(code, message, step, key, severity)

    def own(self, chain: Chain, *kinds: UseKind) -> list[User]:
        return [user for user in self._own[chain.name.lower()] if user.use.how in kinds]

    def users(self, how: UseKind, name: str) -> list[User]:
        return self._users.get((how, name.lower()), [])

    def raisers(self, event: str) -> list[User]:
        """Also the steps whose event has a variable in its name that could make it this one."""
        fitting = (users for pattern, users in self._open_events if fnmatchcase(event.lower(), pattern))
        return [*self.users("raises_event", event), *(user for users in fitting for user in users)]

    def effects(self, chain: Chain, *kinds: UseKind) -> Iterator[tuple[Step, User]]:
        """What each step that is not skipped does, itself or through the steps of its subchains."""
        for user in self._own[chain.name.lower()]:
            if not user.step.skip:
                below = self._below(user.use.name.lower()) if user.use.how == "runs_chain" else []
                yield from ((user.step, each) for each in (user, *below) if each.use.how in kinds)

    def related(self, chain: Chain) -> set[str]:
        """The chains that are tied to it, however far, by subchains, events and `after_chain`."""
        found, pending = set(), [("chain", chain.name.lower())]
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += self._ties.get(node, ())
        return {name for kind, name in found if kind == "chain"}

    @cached_property
    def raised_events(self) -> list[str]:
        return [users[0].use.name for (how, name), users in self._users.items() if how == "raises_event"]

    @cached_property
    def _open_events(self) -> list[tuple[str, list[User]]]:
        raised = ((name, users) for (how, name), users in self._users.items() if how == "raises_event")
        return [(_VARIABLE.sub("*", name), users) for name, users in raised if "$" in name]

    @cached_property
    def _ties(self) -> dict[tuple[str, str], list[tuple[str, str]]]:
        ties = defaultdict(list)
        for name, chain in self.chains.items():
            events = [user.use.name for user in self.own(chain, "raises_event", "waits_for_event")]
            events += [*chain.start.event, *chain.start.events]
            chains = [user.use.name for user in self.own(chain, "runs_chain")]
            chains += [link.source for link in chain.start.after_chain]
            for kind, others in (("event", events), ("chain", chains)):
                for other in others:
                    ties["chain", name].append((kind, other.lower()))
                    ties[kind, other.lower()].append(("chain", name))
        return ties

    def _below(self, name: str) -> list[User]:
        """The uses of a chain and all its subchains, but for those whose name is filled in at run time."""
        if name not in self._reach:
            seen, pending, found = {name}, [name], []
            while pending:
                for user in self._own.get(pending.pop(), ()):
                    if user.step.skip or "${" in user.use.name:
                        continue
                    found.append(user)
                    if user.use.how == "runs_chain" and user.use.name.lower() not in seen:
                        seen.add(user.use.name.lower())
                        pending.append(user.use.name.lower())
            self._reach[name] = found
        return self._reach[name]


def _users(chain: Chain) -> Iterator[User]:
    for step in chain.steps:
        kind = process_type(step.type)
        if type(kind).uses is not ProcessType.uses:
            yield from (User(chain, step, use) for use in kind.uses(kind.read(step)))
