"""How the files differ from the active versions."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from pcli.chains.opening import project_masker
from pcli.core.chain import Chain, FileItems
from pcli.core.secrets import Masker, named_arguments, recipient_secrets, written_secrets
from pcli.core.text import harmless
from pcli.errors import PcError
from pcli.project import SETTINGS_FILE
from pcli.steps.registry import type_of
from pcli.store import schedules, versions
from pcli.store.state import State

if TYPE_CHECKING:
    from pcli.chains.modified import ProjectFiles


class Listing(NamedTuple):
    name: str
    state: Literal["new", "active", "modified", "deleted"]
    version: int | None
    scheduled: bool
    active: Chain | None
    modified: Chain | None  # as much of it as can be read
    is_broken: bool
    has_broken_start: bool = False

    @property
    def chain(self) -> Chain:
        return self.modified or self.active or Chain(self.name)


def digests(root: Path, files: Iterable[str], known: dict[str, str]) -> dict[str, str]:
    """Of a chain's files and of pc.yaml, which holds `chain_defaults`. `known` saves reading one twice."""
    names = (*files, SETTINGS_FILE)
    for name in names:
        if name not in known:
            try:
                known[name] = hashlib.sha256((root / name).read_bytes()).hexdigest()
            except OSError:
                known[name] = "none"
    return {name: known[name] for name in names}


def is_same(one: Chain | None, other: Chain | None) -> bool:
    """Unlike `==`, it minds the order of a mapping's keys, which decides among a decision's branches."""
    return msgspec.json.encode(one) == msgspec.json.encode(other)


def file_differs(state: State, name: str) -> bool:
    return bool(modified_among(state, [name]))


def modified_among(state: State, names: Iterable[str]) -> set[str]:
    """The active chains whose file has been edited or removed. Reads no YAML while the bytes are the same."""
    known: dict[str, str] = {}
    stored = {name: versions.files(state, name) for name in names}
    suspects = {name: files for name, files in stored.items() if digests(state.root, files, known) != files}
    if not suspects:
        return set()
    from pcli.chains.modified import read_project_files

    files = sorted({file for each in suspects.values() for file in each} - {SETTINGS_FILE})
    written, active = (
        read_project_files(state.root, state.settings, files).chains,
        versions.ActiveChains(state),
    )
    return {
        name
        for name in suspects
        if (key := name.lower()) in active
        and not (key in written and is_same(written[key].chain, active[key]))
    }


def deleted_among(state: State, modified: Collection[str]) -> set[str]:
    """Those of the modified chains that no file has any more."""
    if not modified:
        return set()
    from pcli.chains.modified import read_project_files

    project_files = read_project_files(state.root, state.settings)
    return {name for name in modified if is_gone(name, project_files)}


def is_gone(name: str, project_files: ProjectFiles) -> bool:
    return name.lower() not in project_files.problems_by_chain and not project_files.unreadable


def listings(state: State, project_files: ProjectFiles) -> list[Listing]:
    """Every chain that is in a file or active, by name."""
    active = versions.ActiveChains(state)
    scheduled = {schedule.chain.lower() for schedule in schedules.scheduled(state)}
    names = {name.lower(): name for name in (*versions.active_names(state), *project_files.names)}
    found = []
    for key, name in sorted(names.items()):
        old, is_sound = active.get(key), key in project_files.chains
        in_file = project_files.chains.get(key) or project_files.drafts.get(key)
        new = in_file.chain if in_file else None
        is_deleted = key not in project_files.problems_by_chain and not (
            set(versions.files(state, name)) & set(project_files.unreadable)
        )
        condition: Literal["new", "active", "modified", "deleted"] = (
            "new"
            if old is None
            else "deleted"
            if is_deleted
            else "active"
            if is_sound and is_same(new, old)
            else "modified"
        )
        is_broken = not (is_sound or is_deleted)
        no_start = in_file is not None and "start" in in_file.unsound_keys
        version = active.numbers.get(key)
        found.append(Listing(name, condition, version, key in scheduled, old, new, is_broken, no_start))
    return found


def chosen_listings(state: State, project_files: ProjectFiles, patterns: Sequence[str]) -> list[Listing]:
    everything = listings(state, project_files)
    names: set[str] = set()
    for pattern in patterns:
        try:
            names.update(name.lower() for name in project_files.select([pattern]))
        except PcError:
            if not versions.find_active(state, pattern):
                raise
            names.add(pattern.lower())
    return [each for each in everything if not patterns or each.name.lower() in names]


def chain_secrets(chain: Chain, listed: Iterable[str]) -> set[str]:
    """The secrets that are written into a chain's own text."""
    groups = [
        chain.env,
        chain.params,
        *(
            {name: item}
            for step in chain.steps
            for name, items in step.for_each.items()
            if isinstance(items, tuple)
            for item in items
        ),
        *(step.params.get(key) for step in chain.steps for key in ("env", "params")),
        *(each for step in chain.steps for each in named_arguments(step.params.get("args"))),
    ]
    found = {secret for values in groups for secret in written_secrets(values, listed)}
    notifies = [*chain.notify, *(notify for step in chain.steps for notify in step.notify)]
    recipients = [to for notify in notifies for to in notify.to]
    recipients += [to for step in chain.steps for to in type_of(step).recipients(step)]
    return found | recipient_secrets(recipients, {})


def chain_masker(state: State, chain: Chain) -> Masker:
    return Masker(project_masker(state).secrets | chain_secrets(chain, state.settings.secrets))


def files_masker(state: State, project_files: ProjectFiles) -> Masker:
    """Also knows the secrets that stand in chain files: in params, `env`, `args` and recipients."""
    found, listed = set(project_masker(state).secrets), state.settings.secrets
    for variant in project_files.variants.values():
        found |= written_secrets(
            [variant.values.get("env"), *named_arguments(variant.values.get("args"))], listed
        )
    for in_file in (project_files.drafts | project_files.chains).values():
        found |= chain_secrets(in_file.chain, listed)
    return Masker(found)


def masked_chain(chain: Chain, masker: Masker) -> Chain:
    """For showing: its free text is masked, and its variables, params and recipients are left out."""

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [masked(item) for item in value]
        if isinstance(value, FileItems):
            return FileItems(masker.text(value.file))
        return masker.text(value) if isinstance(value, str) else value

    steps = tuple(
        replace(
            step,
            description=masker.text(step.description),
            notify=(),
            params=masked(step.params),
            for_each=masked(step.for_each),
        )
        for step in chain.steps
    )
    return replace(
        chain,
        steps=steps,
        start=replace(chain.start, file=tuple(map(masker.text, chain.start.file))),
        description=masker.text(chain.description),
        component=masker.text(chain.component),
        params={},
        env={},
        notify=(),
    )


def masked_diff(state: State, listing: Listing) -> str:
    """From the active version to the modified one, in the unified form."""
    import difflib

    from pcli.chains.yaml.rendering import render_chain

    old, new = (
        chain_masker(state, chain).text(render_chain(chain)).splitlines() if chain else []
        for chain in (listing.active, listing.modified)
    )
    old_title = f"active version {listing.version}" if listing.version else "not active"
    titles = f"{listing.name}, {old_title}", f"{listing.name}, {listing.state}"
    return harmless("\n".join(difflib.unified_diff(old, new, *titles, lineterm="")))
