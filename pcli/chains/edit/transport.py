"""`pc export` and `pc import`: carrying chains between projects, with subchains, variants and SQL files.

The export file holds each as it was typed, and they arrive as modified versions.
"""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import msgspec

from pcli.chains.changes import chain_secrets
from pcli.chains.check.subchains import uses_of
from pcli.chains.edit import text_edits
from pcli.chains.edit.commands import Draft
from pcli.chains.modified import SUFFIXES, ModifiedChain, read_project_files
from pcli.chains.short_forms import chain_name
from pcli.chains.text_files import read_text
from pcli.chains.yaml.converters import keys_of, read_keys
from pcli.chains.yaml.nodes import Mapping, Scalar, parse_source
from pcli.chains.yaml.rendering import render
from pcli.chains.yaml.scalars import ProblemList, has_errors
from pcli.core.chain import Record
from pcli.core.limits import CHAIN_FILE_BYTES
from pcli.core.problem import Problem
from pcli.core.secrets import holds, passwords_in
from pcli.core.values import Name
from pcli.errors import PcError
from pcli.project import CHAINS_FOLDER, DOTENV_FILE, SETTINGS_FILE
from pcli.system import caller

_FORMAT_KEY, _FORMAT = "pc_export", "1"
_END_KEY = "complete"  # stands last, so that a copy that was cut short is told from a whole one


class Part(Record, frozen=True):
    file: str  # where it stood, and where it goes unless the other project has it elsewhere
    text: str


class Package(Record, frozen=True):
    chains: dict[Name, Part] = {}
    variants: dict[Name, Part] = {}
    files: dict[str, str] = {}


def package_text(package: Package) -> str:
    body = render({_FORMAT_KEY: int(_FORMAT), **msgspec.to_builtins(package), _END_KEY: True})
    if len(body.encode()) > CHAIN_FILE_BYTES:
        limit = CHAIN_FILE_BYTES // 1_000_000
        raise PcError(
            f"the export would be past the limit of {limit} MB.", hint="Export fewer chains at a time."
        )
    return f"# Process chains, for `pc import`.\n{body}"


def parse_package(text: str, shown_as: str) -> Package:
    problems = ProblemList(shown_as)
    document = next(iter(parse_source(text, problems).documents), None)
    if _FORMAT_KEY not in text or not (problems.found or isinstance(document, Mapping)):
        hint = "For a crontab, add --crontab. A chain file is simply copied into chains/."
        raise PcError("this is not a file that `pc export` wrote.", place=shown_as, hint=hint)
    values = _values(document, problems) if isinstance(document, Mapping) and not problems.found else {}
    if has_errors(problems.found):
        raise PcError(problems.found[0].message, place=problems.found[0].place)
    package = msgspec.convert(values, Package)
    for name, part in package.chains.items():
        body = _sole_mapping(part.text, f"chain {name}", shown_as)
        if chain_name(body, part.file) != name or body.get("variants"):
            raise PcError(f"the text under chain {name} is not that chain alone.", place=shown_as)
    for name, part in package.variants.items():
        if [key.text for key, _ in _sole_mapping(part.text, f"variant {name}", shown_as).pairs] != [name]:
            raise PcError(f"the text under variant {name} is not that variant alone.", place=shown_as)
    return package


def _values(document: Mapping, problems: ProblemList) -> dict[str, object]:
    version = document.get(_FORMAT_KEY)
    if not isinstance(version, Scalar) or version.text != _FORMAT:
        problems.add("bad-value", document.line, f"this pc reads only exports of format {_FORMAT}.")
    elif document.get(_END_KEY) is None:
        problems.add("missing-key", document.pairs[-1][0].line, "the export's end is missing. Copy it again.")
    pairs = [pair for pair in document.pairs if pair[0].text not in (_FORMAT_KEY, _END_KEY)]
    return read_keys(pairs, keys_of(Package).converters, problems).values


def _sole_mapping(text: str, what: str, shown_as: str) -> Mapping:
    problems = ProblemList(shown_as)
    found = parse_source(text, problems).documents
    if problems.found or len(found) != 1 or not isinstance(found[0], Mapping) or not text.endswith("\n"):
        cause = problems.found[0].message if problems.found else "it must be one YAML mapping."
        raise PcError(f"the text under {what} cannot be read: {cause}", place=shown_as)
    return found[0]


class Exported(NamedTuple):
    package: Package
    notes: list[str]  # what the other project must have by itself


class ImportedPart(NamedTuple):
    kind: str  # chain, variant or file
    name: str
    file: str
    action: Literal["added", "replaced", "unchanged"]


class Imported(NamedTuple):
    changes: list[ImportedPart]
    problems: list[Problem]  # of the imported chains, in this project


def export(draft: Draft, patterns: Sequence[str]) -> Exported:
    project_files, package = draft.project_files, Package()
    notes: list[str] = []
    if project_files.unreadable and not patterns:
        message = f"{project_files.unreadable[0]} cannot be read, so not every chain can be exported."
        raise PcError(message, hint="Mend it, or name the chains.")
    for modified in _with_subchains(draft, project_files.select(patterns), notes):
        name = modified.chain.name
        package.chains[name] = Part(modified.file, text_edits.chain_text(draft.text(modified.file), name))
        if _holds_secret(modified, package.chains[name].text, draft.settings.secrets):
            notes.append(
                f"{name} has a secret typed into it, and the export carries that in clear. "
                f"Move it to {DOTENV_FILE}, write ${{env.NAME}} in its place, and export again."
            )
        for used in dict.fromkeys(step.variant for step in modified.chain.steps if step.variant):
            file = project_files.variants[used.lower()].file
            if used not in package.variants:
                package.variants[used] = Part(file, text_edits.variant_text(draft.text(file), used))
        for file in _included_files(modified):
            if _is_plain_path(file):
                package.files[file] = read_text(draft.root / file, file)
            else:
                notes.append(
                    f"{file}, which {name} reads, is hidden or outside the project, and is left out."
                )
    if not package.chains:
        raise PcError("there is no chain to export.")
    if draft.settings.chain_defaults:
        keys = ", ".join(draft.settings.chain_defaults)
        notes.append(
            f"`chain_defaults` ({keys}) stay in {SETTINGS_FILE}; the other project's own will apply."
        )
    return Exported(package, notes)


def _holds_secret(modified: ModifiedChain, text: str, listed: Sequence[str]) -> bool:
    """The rules and `env` of `chain_defaults` stay behind, so a secret of theirs does not count."""
    carried = "\n".join([text, *(str(step.params) for step in modified.chain.steps)])
    found = chain_secrets(modified.chain, listed) | passwords_in(carried)
    return any(
        holds(carried, secret) and not secret.lstrip("\"'").startswith("$") and "${" not in secret
        for secret in found
    )


def write_export(draft: Draft, package: Package, path: Path) -> str:
    """Gives the text that it wrote. An earlier export is overwritten; the project's own files are not."""
    place, root = (caller.folder() / path).resolve(), draft.root.resolve()
    own = [SETTINGS_FILE, DOTENV_FILE, *package.files]
    if place.is_relative_to((root / CHAINS_FOLDER).resolve()) or place in (
        (root / each).resolve() for each in own
    ):
        raise PcError(f"{path} is a place for the project's own files.", hint="Write the export elsewhere.")
    text = package_text(package)
    (caller.folder() / path).write_text(text, encoding="utf-8")
    return text


def _with_subchains(draft: Draft, names: list[str], notes: list[str]) -> Iterator[ModifiedChain]:
    pending, seen = list(names), {name.lower() for name in names}
    for name in pending:
        modified = draft.project_files.require(name)
        yield modified
        for step, use in uses_of(modified.chain):
            if use.how == "runs_chain" and "${" in use.name:
                notes.append(
                    f"{name}'s step {step.name} picks its subchain at run time. Export that one too."
                )
            elif use.how == "runs_chain" and use.name.lower() not in seen:
                seen.add(use.name.lower())
                pending.append(use.name)


def _included_files(modified: ModifiedChain) -> list[str]:
    return [file for file in modified.files if not file.lower().endswith(SUFFIXES)]


def import_package(draft: Draft, package: Package, replace: bool, dry_run: bool = False) -> Imported:
    """All or nothing. What differs from the project's own work is refused, unless `replace`."""
    for part in (*package.chains.values(), *package.variants.values()):
        _refuse_stray(draft, part.file, is_chain_file=True)
    for file in package.files:
        _refuse_stray(draft, file, is_chain_file=False)
    tangled: list[PcError] = []
    changes = [_place_chain(draft, name, part, tangled) for name, part in package.chains.items()]
    changes += _place_variants(draft, package.variants, tangled)
    changes += [_place_file(draft, file, text) for file, text in package.files.items()]
    for change in changes:
        _refuse_stray(draft, change.file, is_chain_file=change.kind != "file")
    if not tangled:
        _refuse_unread(draft, package)
    if not replace and (clashes := [each for each in changes if each.action == "replaced"]):
        lines = "".join(f"\n  {_described(each)}" for each in clashes)
        hint = "\nNothing was imported. To overwrite them, add --replace."
        raise PcError(f"these differ from what the project has:{lines}{hint}")
    if tangled:
        raise tangled[0]
    problems = draft.new_problems(package.chains)
    if not dry_run:
        draft.write()
    return Imported(changes, problems)


def _described(change: ImportedPart) -> str:
    return f"file {change.file}" if change.kind == "file" else f"{change.kind} {change.name} in {change.file}"


def _is_plain_path(file: str) -> bool:
    path = PurePosixPath(file)
    return bool(path.parts) and not path.is_absolute() and not any(part[0] == "." for part in path.parts)


def _refuse_stray(draft: Draft, file: str, is_chain_file: bool) -> None:
    root, place = draft.root.resolve(), Path(os.path.realpath(draft.root / file))
    state = (root / Path(draft.settings.state_dir).expanduser()).resolve()
    if (
        not _is_plain_path(file)
        or not place.is_relative_to(root)
        or (state != root and place.is_relative_to(state))
    ):
        raise PcError(
            f"the export names {file}, which is hidden or outside the project.", hint="Nothing was imported."
        )
    is_yaml = file.lower().endswith(SUFFIXES)
    if is_yaml != is_chain_file or (is_yaml and not file.startswith(f"{CHAINS_FOLDER}/")):
        raise PcError(
            f"the export names {file}, which is no place for such a part.", hint="Nothing was imported."
        )
    if blocker := next((each for each in place.parents if each.is_file()), None):
        raise PcError(
            f"{file} cannot be written, for {blocker.name} is a file.", hint="Nothing was imported."
        )


def _refuse_unread(draft: Draft, package: Package) -> None:
    """An export must leave every file readable, and bring only files that its chains read."""
    after = read_project_files(draft.root, draft.settings, edits=draft.texts)
    if broken := [file for file in after.unreadable if file in draft.texts]:
        raise PcError(
            f"{broken[0]} could not be read with the export's text in it.", hint="Nothing was imported."
        )
    read = after.drafts | after.chains
    needed = {file for name in package.chains if name.lower() in read for file in read[name.lower()].files}
    is_whole = all(name.lower() in after.chains for name in package.chains)
    for file in package.files.keys() - needed:
        if is_whole or not file.lower().endswith(".sql"):
            raise PcError(
                f"the export holds {file}, which none of its chains reads.", hint="Nothing was imported."
            )


def _replace(draft: Draft, change: ImportedPart, new: str, tangled: list[PcError]) -> ImportedPart:
    """A part that cannot be replaced still differs, so its refusal waits until all differences are known."""
    is_chain, text = change.kind == "chain", draft.text(change.file)
    text_of = text_edits.chain_text if is_chain else text_edits.variant_text
    with_part = text_edits.with_chain if is_chain else text_edits.with_variant
    try:
        file = change.file if is_chain else None
        if text_edits.meaning(text_of(text, change.name), file) == text_edits.meaning(new, file):
            return change._replace(action="unchanged")
        draft.texts[change.file] = with_part(text, change.name, new)
    except PcError as error:
        message = f"{change.kind} {change.name}: {error.message}"
        tangled.append(PcError(message, place=error.place or change.file, hint=error.hint))
    return change


def _place_chain(draft: Draft, name: str, part: Part, tangled: list[PcError]) -> ImportedPart:
    files = draft.project_files.names_in
    file = next((file for file, names in files.items() if name.lower() in map(str.lower, names)), None)
    if file is None:
        draft.texts[part.file] = text_edits.with_document(draft.text(part.file), part.text)
        return ImportedPart("chain", name, part.file, "added")
    text = text_edits.fit_for_file(part.text, name, file)
    return _replace(draft, ImportedPart("chain", name, file, "replaced"), text, tangled)


def _place_variants(
    draft: Draft, variants: dict[str, Part], tangled: list[PcError]
) -> Iterator[ImportedPart]:
    added: dict[str, str] = {}
    for name, part in variants.items():
        own = draft.project_files.variants.get(name.lower())
        if own is None:
            added[part.file] = added.get(part.file, "variants:\n") + textwrap.indent(part.text, "  ")
            yield ImportedPart("variant", name, part.file, "added")
        else:
            yield _replace(draft, ImportedPart("variant", name, own.file, "replaced"), part.text, tangled)
    for file, document in added.items():
        draft.texts[file] = text_edits.with_document(draft.text(file), document)


def _place_file(draft: Draft, file: str, text: str) -> ImportedPart:
    is_new = not draft.exists(file)
    if not is_new and draft.text(file) == text:
        return ImportedPart("file", file, file, "unchanged")
    draft.texts[file] = text
    return ImportedPart("file", file, file, "added" if is_new else "replaced")
