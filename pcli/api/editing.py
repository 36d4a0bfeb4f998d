"""Changing the project's files: making it, editing its chains, and carrying chains between projects."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pcli.api.access import opened
from pcli.api.requester import Requester
from pcli.chains.changes import files_masker, is_gone
from pcli.chains.check.project import masked_problems
from pcli.chains.edit import commands, transport
from pcli.chains.edit.commands import DefaultChain, Draft, Edited, NewChain
from pcli.chains.edit.init import create_project
from pcli.chains.edit.transport import ImportedPart, Package
from pcli.chains.text_files import read_text
from pcli.core.chain import SUCCESS, Link
from pcli.core.problem import Problem
from pcli.core.text import json_of
from pcli.errors import PcError
from pcli.reports.lookup import VariantRow, list_variants
from pcli.store import versions
from pcli.store.state import State
from pcli.system.machine import account_name, machine_zone

__all__ = [
    "Added",
    "CrontabOptions",
    "DefaultChain",
    "Edited",
    "Export",
    "Import",
    "ImportedPart",
    "NewChain",
    "NewStep",
    "add",
    "connect",
    "copy",
    "create",
    "disconnect",
    "export",
    "how_to_remove",
    "import_file",
    "remove",
]  # fmt: skip


def init(requester: Requester, *, demo: bool = False) -> list[str]:
    """Writes the files that the requester's project lacks, and gives their names."""
    return create_project(requester.folder / requester.root, demo)


class NewStep(NamedTuple):
    """All is as typed."""

    name: str
    after: Sequence[str] = ()  # STEP, or STEP:OUTCOME
    on: str = SUCCESS
    description: str | None = None
    type: str | None = None
    variant: str | None = None
    run: str | None = None
    other_keys: Mapping[str, str] = {}


class Added(NamedTuple):
    edited: Edited
    steps: list[str]
    links: list[Link]  # of the first
    suggestion: DefaultChain | None  # if nobody has said yes or no to it


def create(requester: Requester, chain: NewChain) -> Edited:
    """Writes the file of a new chain."""
    with _drafting(requester) as (state, draft):
        return _masked(state, commands.create(draft, chain))


def copy(requester: Requester, chain: str, new: str) -> Edited:
    """Writes a chain's text, under a new name, to a new file."""
    with _drafting(requester) as (state, draft):
        return _masked(state, commands.copy(draft, chain, new))


def add(
    requester: Requester,
    chain: str,
    step: NewStep,
    *,
    default_chain: bool | None = None,
    choose_variant: Callable[[list[VariantRow]], str | None] = lambda offered: None,
    confirm_default_chain: Callable[[DefaultChain], bool | None] = lambda suggested: None,
) -> Added:
    """Adds a step. The callbacks are asked what the other arguments leave open; None is no answer."""
    with _drafting(requester) as (state, draft):
        modified = draft.project_files.editable(chain)
        links = commands.links_after(modified, step.after, step.on)
        given = {"description": step.description, "type": step.type, "variant": step.variant, "run": step.run}
        keys = commands.step_keys(draft, given, dict(step.other_keys))
        if commands.needs_variant(keys):
            variant = _chosen_variant(state, draft, modified.chain.name, keys.get("type"), choose_variant)
            keys = commands.step_keys(draft, {"description": step.description, "variant": variant}, {})
        wanted = draft.settings.suggest if default_chain is None else default_chain
        suggested = commands.suggest(draft.project_files, modified, keys, links) if wanted else None
        steps: dict[str, dict[str, Any]] = {step.name: keys | {"after": commands.after_key(links)}}
        if suggested and default_chain is None:
            default_chain = confirm_default_chain(suggested)
        if suggested and default_chain:
            steps = commands.around(suggested, step.name, steps[step.name])
        edited = _masked(state, commands.add(draft, modified, steps))
        return Added(edited, list(steps), links, suggested if default_chain is None else None)


def connect(requester: Requester, chain: str, source: str, target: str, on: str = SUCCESS) -> Edited:
    """Links two steps, or changes the outcome of their link."""
    with _drafting(requester) as (state, draft):
        return _masked(
            state, commands.connect(draft, draft.project_files.editable(chain), source, target, on)
        )


def remove(requester: Requester, chain: str, step: str) -> tuple[Edited, list[str]]:
    """Takes a step out. Also gives the steps that have taken over its links."""
    with _drafting(requester) as (state, draft):
        edited, relinked = commands.remove(draft, draft.project_files.editable(chain), step)
        return _masked(state, edited), relinked


def how_to_remove(requester: Requester, chain: str) -> str:
    """What to type to be rid of a whole chain."""
    with _drafting(requester) as (state, draft):
        if is_gone(chain, draft.project_files) and (active := versions.find_active(state, chain)):
            return f"The chain's file is gone. `pc deactivate {active.header.name}` removes the rest."
        return commands.how_to_remove(draft, chain)


def disconnect(requester: Requester, chain: str, source: str, target: str, on: str | None = None) -> Edited:
    """Takes out the links between two steps, or the one on that outcome."""
    with _drafting(requester) as (state, draft):
        return _masked(
            state, commands.disconnect(draft, draft.project_files.editable(chain), source, target, on)
        )


@contextmanager
def _drafting(requester: Requester) -> Iterator[tuple[State, Draft]]:
    with opened(requester, strict=True) as state:
        yield state, Draft(state.root, state.settings)


def _masked(state: State, edited: Edited) -> Edited:
    return edited._replace(problems=masked_problems(state, edited.problems))


def _chosen_variant(
    state: State,
    draft: Draft,
    chain: str,
    type_name: str | None,
    choose: Callable[[list[VariantRow]], str | None],
) -> str:
    every = list_variants(draft.project_files, files_masker(state, draft.project_files), chain)
    offered = [row for row in every if type_name in (None, row.type)]
    if offered and (answer := choose(offered)) is not None:
        return answer
    ways = "--run COMMAND, or --type TYPE with --set KEY=VALUE."
    hint = f"Give --variant with one of these, {ways}" if offered else f"Give {ways}"
    raise PcError("say what the step does.", hint=hint)


class Export(NamedTuple):
    text: str  # not masked, since it must arrive whole; a note tells of each secret in it
    chains: list[str]
    variants: list[str]
    files: list[str]
    notes: list[str]


class CrontabOptions(NamedTuple):
    prefix: str = "CRON_"  # begins the chains' names
    has_users: bool = False  # each line names one


class Import(NamedTuple):
    changes: list[ImportedPart]
    problems: list[Problem]  # of the imported chains, in this project
    notes: Sequence[str]

    def as_json(self) -> Any:
        return json_of(self.changes)


def export(requester: Requester, chains: Sequence[str] = (), output: Path | None = None) -> Export:
    """The modified versions, with their subchains, variants and SQL files. Also writes them to `output`."""
    with opened(requester, strict=True) as state:
        draft = Draft(state.root, state.settings)
        package, notes = transport.export(draft, chains)
        text = transport.write_export(draft, package, output) if output else transport.package_text(package)
        return Export(text, list(package.chains), list(package.variants), list(package.files), notes)


def import_file(
    requester: Requester,
    file: Path,
    *,
    shown_as: str | None = None,
    crontab: CrontabOptions | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> Import:
    """Brings in an export or, with `crontab`, a crontab. Nothing that differs is lost without `replace`."""
    shown_as = shown_as or str(file)
    with opened(requester, strict=True) as state:
        draft = Draft(state.root, state.settings)
        text = read_text(requester.folder / file, shown_as)
        if crontab:
            package, notes = _from_crontab(requester, draft, text, shown_as, crontab)
        else:
            package, notes = transport.parse_package(text, shown_as), ()
        changes, problems = transport.import_package(draft, package, replace, dry_run)
        return Import(changes, masked_problems(state, problems), notes)


def _from_crontab(
    requester: Requester, draft: Draft, text: str, shown_as: str, options: CrontabOptions
) -> tuple[Package, Sequence[str]]:
    from pcli.chains.edit.crontab import convert_crontab, has_debians_cron

    has_users = options.has_users or shown_as == "/etc/crontab" or shown_as.startswith("/etc/cron.d/")
    account = account_name(os.getuid()) if has_users else None
    converted = convert_crontab(
        draft, text, options.prefix, machine_zone(), account, ignores_cron_tz=has_debians_cron()
    )
    for line, reason in converted.skipped:
        requester.notice(f"{shown_as}:{line}: line {line} is not carried over: {reason}")
    if not converted.package.chains:
        raise PcError("it holds no job that can be carried over.", place=shown_as)
    return converted.package, converted.notes
