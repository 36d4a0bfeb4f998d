"""Finding things among the chains: by text or use, their variants, and the versions that a plan shows."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pcli.chains.changes import chain_masker, is_same, masked_chain
from pcli.chains.check.placeholders import texts_in
from pcli.chains.check.subchains import uses_of
from pcli.chains.modified import ProjectFiles, read_project_files
from pcli.chains.selection import active_chain
from pcli.chains.yaml.rendering import chain_as_typed, inline
from pcli.core.chain import Chain, FileItems, Step
from pcli.core.connections import connection_of
from pcli.core.flow.machine import joins_implicitly
from pcli.core.secrets import Masker
from pcli.core.text import json_of, lookup, matches
from pcli.errors import PcError
from pcli.steps.registry import process_type, subchain_of
from pcli.store import versions
from pcli.store.state import State


class ChainPlan(NamedTuple):
    chain: Chain  # masked
    version: int | None  # the active version's number, if that is what this is
    file: str | None  # where it was read, unless it is from the state
    subchains: dict[str, str]  # by step

    @property
    def has_implied_and(self) -> bool:
        """Whether a step that is no collector waits for several links."""
        return any(map(joins_implicitly, self.chain.steps))

    def as_json(self) -> dict[str, Any]:
        steps = [
            {
                "name": step.name,
                "type": step.type,
                "after": [{"step": link.source, "on": link.on} for link in step.after],
                "chain": self.subchains.get(step.name),
                **({"for_each": json_of(step.for_each)} if step.for_each else {}),
            }
            for step in self.chain.steps
        ]
        return {
            "chain": self.chain.name,
            "description": self.chain.description,
            "start": self.chain.start.in_words(),
            "version": self.version,
            "file": self.file,
            "steps": steps,
        }


class Plans(NamedTuple):
    plans: list[ChainPlan]  # the chain's, then each subchain's once
    gaps: list[str]  # why some subchains are not among them

    def as_json(self) -> dict[str, Any]:
        first, *subchains = (plan.as_json() for plan in self.plans)
        return first | {"subchains": subchains}


def plans_of(state: State, pattern: str, *, active: bool, subchains: bool) -> Plans:
    project_files = read_project_files(state.root, state.settings)
    plans = [_plan(state, project_files, pattern, active)]
    seen, gaps = {plans[0].chain.name.lower()}, []
    for plan in plans if subchains else ():  # the list grows as it is walked
        for name in plan.subchains.values():
            if name.lower() not in seen:
                seen.add(name.lower())
                try:
                    plans.append(_plan(state, project_files, name, active))
                except PcError as error:
                    gaps.append(f"The subchain {name} is not shown: {error}")
    return Plans(plans, gaps)


def _plan(state: State, project_files: ProjectFiles, pattern: str, active: bool) -> ChainPlan:
    is_active = any(matches(name, [pattern]) for name in versions.active_names(state))
    if active or (is_active and not any(matches(name, [pattern]) for name in project_files.names)):
        version = active_chain(state, pattern)
        chain = versions.chain(state, version.header.name, version.number)
        return _masked_plan(state, chain, version.number, None)
    in_file = project_files.require(pattern)
    actives, chain = versions.ActiveChains(state), in_file.chain
    number = actives.numbers[chain.name.lower()] if is_same(actives.get(chain.name.lower()), chain) else None
    return _masked_plan(state, chain, number, in_file.file)


def _masked_plan(state: State, chain: Chain, version: int | None, file: str | None) -> ChainPlan:
    subchains = {step.name: name for step in chain.steps if (name := subchain_of(step))}
    return ChainPlan(masked_chain(chain, chain_masker(state, chain)), version, file, subchains)


_PLACEHOLDER = re.compile(r"\$\{[^{}.]+\.[^{}]*\}")
_PARAM = re.compile(r"\$\{\s*params\.([^{}]*?)\s*\}", re.I)
_AROUND = 60  # characters shown on each side of a hit in a long line


class Hit(NamedTuple):
    chain: str | None
    step: str | None
    variant: str | None
    key: str
    text: str  # the line of the value that holds it
    file: str
    line: int


class Usage(NamedTuple):
    chain: str
    step: str | None
    how: str
    name: str  # as that chain spells it
    active_only: bool = False  # the modified version has it no longer
    is_certain: bool = True  # False if that depends on the value of a placeholder

    @property
    def in_words(self) -> str:
        how = self.how if self.is_certain else f"{self.how} (if its placeholder gives that name)"
        return f"{how} (in the active version only)" if self.active_only else how

    def as_json(self) -> dict[str, Any]:
        return {"chain": self.chain, "step": self.step, "how": self.in_words}


class VariantRow(NamedTuple):
    variant: str
    type: str | None
    description: str
    used_by: list[str]
    file: str
    line: int


def search(project_files: ProjectFiles, wanted: str, masker: Masker) -> list[Hit]:
    """Over names and all values but links, in any letter case, with variants merged into their steps."""
    pattern = re.compile(r"\s+".join(map(re.escape, wanted.split())), re.I)

    def hits(keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for key, value in keys.items():
            found = (pattern.search(masker.text(text)) for text in _texts(value) if key != "after")
            if match := next(filter(None, found), None):
                yield key, _excerpt(match)

    results = []
    for in_file in (project_files.drafts | project_files.chains).values():
        header = chain_as_typed(in_file.chain)
        places = {None: header} | {name: {"step": name} | keys for name, keys in header.pop("steps").items()}
        results += [
            Hit(header["chain"], step, None, key, text, in_file.file, in_file.line_of(step, key))
            for step, keys in places.items()
            for key, text in hits(keys)
        ]
    for variant in project_files.variants.values():
        results += [
            Hit(None, None, variant.name, key, text, variant.file, variant.keys.lines.get(key, variant.line))
            for key, text in hits({"variant": variant.name} | variant.values)
        ]
    return sorted(results, key=lambda hit: (hit.file, hit.line))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (f"{key}: {text}" for key, item in value.items() for text in list(_texts(item)) or [""])
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield " ".join(value)
    elif isinstance(value, list):
        yield from (text for item in value for text in _texts(item))
    elif value is not None:
        yield value if isinstance(value, str) else inline(value)


def _excerpt(match: re.Match[str]) -> str:
    before, after = (
        match.string[: match.start()].rpartition("\n")[2],
        match.string[match.end() :].partition("\n")[0],
    )
    before = f"…{before[-_AROUND:]}" if len(before) > _AROUND else before
    after = f"{after[:_AROUND]}…" if len(after) > _AROUND else after
    return " ".join(f"{before}{match[0]}{after}".split())


def where_used(project_files: ProjectFiles, active: Mapping[str, Chain], pattern: str) -> list[Usage]:
    """In the modified versions, and in the active ones, which go on using a thing until `activate`."""
    modified = [each.chain for each in (project_files.drafts | project_files.chains).values()]
    found = dict.fromkeys(each for chain in modified for each in _usages(chain, pattern))
    for chain in active.values():
        found |= {
            each._replace(active_only=True): None for each in _usages(chain, pattern) if each not in found
        }
    return sorted(found, key=lambda usage: usage.chain.lower())


def _usages(chain: Chain, pattern: str) -> Iterator[Usage]:
    start = chain.start
    named: list[tuple[str | None, str, str | None]] = [
        *((None, "starts on event", event) for event in (*start.event, *start.events)),
        *((None, "starts after chain", link.source) for link in start.after_chain),
        *((None, "sends to", to) for each in chain.notify for to in each.to),
        *((None, "connects to", connection_of(file)) for file in start.file),
        (None, "uses calendar", chain.calendar),
    ]
    for step in chain.steps:
        named += [(step.name, "uses variant", step.variant), (step.name, "holds lock", step.lock)]
        named += [(step.name, "sends to", to) for each in step.notify for to in each.to]
        files = [each.file for each in step.for_each.values() if isinstance(each, FileItems)]
        named += [(step.name, "connects to", connection_of(file)) for file in files]
    named += [(step.name, use.how.replace("_", " "), use.name) for step, use in uses_of(chain)]
    steps, usages = {step.name: step for step in chain.steps}, []
    for user, how, name in named:
        if not name or "://" in name:
            continue
        if any(matches(each, [pattern]) for each in _known_names(name, chain, steps.get(user or ""))):
            usages.append(Usage(chain.name, user, how, name))
        elif how != "sends to" and any(
            _may_match(each, pattern) for each in for_items(name, steps.get(user or ""))
        ):
            usages.append(Usage(chain.name, user, how, name, is_certain=False))
    yield from usages
    # A type reports only the tables that it is sure of, and SQL can name one in many ways.
    word = re.compile(rf"(?<![\w:]){re.escape(pattern)}(?!\w)", re.I)
    told = {usage.step for usage in usages}
    for step in chain.steps:
        if step.name not in told and any(word.search(text) for text in sql_of(step)):
            yield Usage(chain.name, step.name, "named in SQL", pattern)


def _known_names(name: str, chain: Chain, step: Step | None) -> Iterator[str]:
    """As typed, and with its written items and the params' defaults filled in."""
    yield name
    defaults = {key: value for key, value in chain.params.items() if value is not None}
    if step and step.item_param:
        defaults = {key: value for key, value in defaults.items() if key.lower() != step.item_param.lower()}
    yield from (_with_params(each, defaults) for each in for_items(name, step))


def for_items(name: str, step: Step | None) -> list[str]:
    for param, items in step.for_each.items() if step and "${" in name else ():
        if isinstance(items, tuple):
            return [_with_params(name, {param: item}) for item in items]
    return [name]


def _with_params(name: str, values: Mapping[str, str]) -> str:
    return _PARAM.sub(lambda match: lookup(values, match[1]) or match[0], name)


def _may_match(name: str, pattern: str) -> bool:
    """Whether some values of the name's placeholders would make it fit."""
    parts, wanted = _PLACEHOLDER.split(name.lower()), re.split(r"[*?]|\[.*?\]", pattern.lower())
    if len(parts) == 1:
        return False
    if len(wanted) == 1:
        return matches(pattern, ["*".join(map(glob.escape, parts))])
    heads_agree = parts[0].startswith(wanted[0]) or wanted[0].startswith(parts[0])
    return heads_agree and (parts[-1].endswith(wanted[-1]) or wanted[-1].endswith(parts[-1]))


def sql_of(step: Step) -> Iterator[str]:
    try:
        code_keys = process_type(step.type).code_keys
    except PcError:
        return
    yield from (
        text
        for key, language in code_keys.items()
        if language == "sql"
        for text in texts_in(step.params.get(key))
    )


def list_variants(
    project_files: ProjectFiles, masker: Masker, first_for: str | None = None
) -> list[VariantRow]:
    """By name, after those that the chain `first_for` uses."""
    users: dict[str, dict[str, None]] = {}
    for in_file in (project_files.drafts | project_files.chains).values():
        for step in in_file.chain.steps:
            users.setdefault(step.variant or "", {})[in_file.chain.name] = None
    rows = []
    for variant in project_files.variants.values():
        own = {
            key: value for key, value in variant.values.items() if key != "type" and isinstance(value, str)
        }
        summary = own.get("description") or ", ".join(f"{key}: {text}" for key, text in own.items())
        summary = " ".join(masker.text(summary).split())
        rows.append(
            VariantRow(
                variant.name,
                variant.type,
                summary,
                list(users.get(variant.name, ())),
                variant.file,
                variant.line,
            )
        )
    return sorted(rows, key=lambda row: (first_for not in row.used_by, row.variant.lower()))
