"""The chains of a test: which of them it reaches, what its names mean, and how they are made harmless."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pcli.chains.activation import subchains_of
from pcli.chains.check.placeholders import placeholders_in
from pcli.chains.check.project import check
from pcli.chains.modified import ProjectFiles
from pcli.core.chain import Chain, Notify, Start, Step
from pcli.core.placeholders import could_be, find_placeholders, item_names
from pcli.core.process_type import Use
from pcli.core.settings import Settings
from pcli.core.text import first_few, listed, spelling
from pcli.errors import PcError, did_you_mean
from pcli.steps.registry import type_of
from pcli.steps.stand_ins import (
    RUNS_IN_TESTS,
    Mock,
    Roles,
    keys_for_this_machine,
    loaded_file,
    never_real,
    role_name,
    takes_given_rows,
)
from pcli.system import scratch
from pcli.testing.reading import Entry, Night, Rows, Test

_NOT_NEEDED = ("missing-extra", "missing-setting")  # what the check wants for a server that no test reaches


class Named(NamedTuple):
    chain: Chain
    step: Step
    item: str | None

    @property
    def role_name(self) -> str:
        return role_name(self.chain.name, self.step.name, self.item)


class Cast:
    def __init__(self, test: Test, project_files: ProjectFiles) -> None:
        """Raises PcError if a chain is not there, or cannot be read."""
        self._test, self._files = test, project_files
        self.chains: dict[str, Chain] = {}  # those that its runs can reach, by lower-case name
        pending = [self.chain_of(night) for night in test.nights]
        for chain in pending:  # grows as it goes
            if chain.name.lower() not in self.chains:
                self.chains[chain.name.lower()] = chain
                called = subchains_of(chain)
                names = [name for name in project_files.names if any(could_be(x, name) for x in called)]
                pending += [project_files.require(name).chain for name in names]

    def chain_of(self, night: Night) -> Chain:
        try:
            return self._files.require(night.chain.value).chain
        except PcError as error:
            raise (
                error if error.place else self._test.mistake(night.chain.line, error.message, error.hint)
            ) from None

    def check(self, root: Path, settings: Settings, now: float) -> None:
        """Raises PcError for what would keep the chains from being activated."""
        files, own = self._files, self._files.chains
        # The check looks into a load's folder.
        files.chains = {
            name: replace(
                each, chain=replace(each.chain, steps=tuple(_looking_in(root, x) for x in each.chain.steps))
            )
            for name, each in own.items()
        }
        try:
            problems = check(root, settings, files, list(self.chains), {}, now)
        finally:
            files.chains = own
        for problem in problems:
            if problem.severity == "error" and problem.code not in _NOT_NEEDED:
                raise PcError(problem.message, place=problem.place)

    def find(self, typed: str, line: int, night: Night) -> Named:
        """STEP, CHAIN.STEP or STEP[ITEM]. A name alone is first looked for in the run's own chain."""
        name, bracket, item = typed.removesuffix("]").partition("[")
        owner, _, name = name.lower().rpartition(".")
        found = [
            Named(chain, step, item if bracket else None)
            for key, chain in self.chains.items()
            for step in chain.steps
            if step.name.lower() == name and owner in ("", key)
        ]
        found = [each for each in found if each.chain is self.chain_of(night)] or found
        if not found:
            known = [x for c in self.chains.values() for s in c.steps for x in (s.name, f"{c.name}.{s.name}")]
            raise self._test.mistake(
                line, f"the test's chains have no step {typed}.", did_you_mean(typed, known)
            )
        if found[1:]:
            choices = listed((f"{each.chain.name}.{each.step.name}" for each in found), "or")
            raise self._test.mistake(line, f"several subchains have a step {typed}.", f"Write {choices}.")
        if bracket and not found[0].step.for_each:
            raise self._test.mistake(line, f"{found[0].step.name} has no `for_each`, and so no items.")
        if bracket and (items := _plain_items(found[0].step)) and item not in items:
            raise self.no_item(found[0], line, items)
        return found[0]

    def no_item(self, named: Named, line: int, items: list[str]) -> PcError:
        hint = f"It has {first_few(items) or 'none'}."
        return self._test.mistake(line, f"{named.step.name} has no item {named.item}.", hint)

    def roles(self, night: Night) -> Roles:
        """Without the sources."""
        roles = Roles()
        for entry in self._test.real:
            named = self.find(entry.value, entry.line, self._test.nights[0])
            if why := never_real(named.step) if named.item is None else "name the whole step.":
                raise self._test.mistake(entry.line, f"{entry.value} cannot be real: {why}")
            roles.real.add(named.role_name)
        for mock in night.mock:
            named = self.find(mock.name, mock.line, night)
            roles.mocks[named.role_name] = self._with_branch(mock, named.step)
        return roles

    def _with_branch(self, mock: Entry[Mock], step: Step) -> Mock:
        if mock.value.branch is None:
            return mock.value
        branches = type_of(step).branches(type_of(step).read(step))
        if branch := spelling(mock.value.branch, branches):
            return replace(mock.value, branch=branch)
        hint = f"It has {listed(branches) or 'none'}."
        raise self._test.mistake(mock.line, f"{step.name} has no branch {mock.value.branch}.", hint)

    def load_of(self, source: Entry[Rows], night: Night) -> Named:
        """The step that an entry of `sources` is for."""
        named = self.find(source.name, source.line, night)
        if not takes_given_rows(named.step):
            hint = "Give a file under `files`, and a table's rows under `tables`."
            raise self._test.mistake(source.line, f"{source.name} is no load from a query or an API.", hint)
        return named

    def databases(self, names: list[str]) -> dict[str, bool]:
        """Of these connections, those that a step works on, each with whether it may write there."""
        used: dict[str, bool] = {}
        given: set[str] = set()
        for night in self._test.nights:
            roles = self.roles(night)
            given |= {self.load_of(each, night).role_name.partition("[")[0] for each in night.sources}
            for chain in self.chains.values():
                for step in chain.steps:
                    own = role_name(chain.name, step.name)
                    if own not in roles.mocks and (own in roles.real or step.type in RUNS_IN_TESTS):
                        for typed, writes in _databases_of(chain, step, own in roles.real, own in given):
                            used |= {x: writes or used.get(x, False) for x in names if could_be(typed, x)}
        return used

    def writes(self, table: str) -> bool:
        return any(
            use.how == "writes_table" and could_be(use.name, table)
            for chain in self.chains.values()
            for step in chain.steps
            for use in uses_of(step)
        )


def uses_of(step: Step) -> list[Use]:
    return list(type_of(step).uses(type_of(step).read(step)))


def _plain_items(step: Step) -> list[str]:
    """Its items, if they are known before any run."""
    (source,) = step.for_each.values()
    return list(item_names(source, str)) if isinstance(source, tuple) and not placeholders_in(source) else []


def _databases_of(chain: Chain, step: Step, is_real: bool, has_rows: bool) -> Iterator[tuple[str, bool]]:
    if is_real:
        yield from (
            (x.path, False) for x in placeholders_in([chain.env, step.params]) if x.root == "connections"
        )
    written = step.params.get("connection", "warehouse")
    for use in uses_of(step):
        if use.how == "connects_to" and use.purpose == "database" and (use.name == written or not has_rows):
            yield use.name, use.name == written


def _looking_in(root: Path, step: Step) -> Step:
    file = loaded_file(step)
    if not file or ":/" in file:
        return step
    return replace(step, params=step.params | {"file": scratch.inside(root, file)})


class Rewriter:
    """Makes chains that start by nothing, tell nobody, use no other machine, and do not pause."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self.recipients: dict[tuple[str, ...], str] = {}  # an address that leads nowhere, for each `to`

    def chain(self, chain: Chain) -> Chain:
        # A variable that is made of a secret is only for real steps, and must not fail all the others.
        env = {
            name: text
            for name, text in chain.env.items()
            if name not in (scratch.VARIABLE, "TMPDIR")
            and all(each.root != "env" or each.path in self._variables for each in find_placeholders(text))
        }
        steps, notify = tuple(map(self._step, chain.steps)), self._caught(chain.notify)
        return replace(chain, steps=steps, notify=notify, env=env, start=Start(), deadline=None, slow=False)

    def _step(self, step: Step) -> Step:
        params = keys_for_this_machine(step)
        if type_of(step).needs_answer and params.get("to"):
            params["to"] = [self._address(tuple(params["to"]))]
        return replace(
            step, params=params, retry=replace(step.retry, wait=0.0), notify=self._caught(step.notify)
        )

    def _caught(self, rules: tuple[Notify, ...]) -> tuple[Notify, ...]:
        return tuple(replace(each, to=(self._address(each.to),)) for each in rules)

    def _address(self, to: tuple[str, ...]) -> str:
        return self.recipients.setdefault(to, f"{len(self.recipients)}@test.invalid")
