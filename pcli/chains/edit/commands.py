"""`create`, `copy`, `add`, `connect`, `remove` and `disconnect`: each is tried in memory first.

The files are written only once they are found sound.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pcli.chains.check.project import structural_problems
from pcli.chains.check.subchains import uses_of
from pcli.chains.edit import text_edits
from pcli.chains.modified import ModifiedChain, ProjectFiles, read_project_files
from pcli.chains.read_steps import param_keys
from pcli.chains.short_forms import name_of_file
from pcli.chains.text_files import read_text, write_text
from pcli.chains.yaml import scalars
from pcli.chains.yaml.nodes import Unreadable, documents
from pcli.chains.yaml.rendering import TypedValue, link_as_typed, node_as_typed, render
from pcli.core.chain import ALWAYS, DEFAULT_TYPE, END, START, SUCCESS, Link, Step
from pcli.core.flow.machine import needs_one_link
from pcli.core.problem import Problem
from pcli.core.settings import Settings
from pcli.core.text import lookup, only_chain, spelling
from pcli.errors import PcError, did_you_mean
from pcli.project import CHAINS_FOLDER
from pcli.steps.registry import process_type, type_of
from pcli.system import caller


class Draft:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = root
        self.settings = settings
        self.project_files = read_project_files(root, settings)  # as the files stand
        self.texts: dict[str, str] = {}

    def exists(self, file: str) -> bool:
        path = self.root / file
        return file in self.texts or path.exists() or path.is_symlink()

    def text(self, file: str) -> str:
        """With the changes so far. A file that is not valid YAML cannot be changed."""
        if file in self.texts:
            return self.texts[file]
        for problem in self.project_files.problems:
            if problem.file == file and problem.code in ("syntax", "limit"):
                raise PcError(problem.message, place=problem.place, hint="Mend that first.")
        return read_text(self.root / file, file) if self.exists(file) else ""

    def new_problems(self, names: Collection[str]) -> list[Problem]:
        """What `check` would say of these chains after the changes, and does not say now."""
        old = {(each.code, each.chain, each.message) for each in self._problems(self.project_files, names)}
        changed = read_project_files(self.root, self.settings, edits=self.texts)
        return [
            each
            for each in self._problems(changed, names)
            if (each.code, each.chain, each.message) not in old
        ]

    def _problems(self, project_files: ProjectFiles, names: Collection[str]) -> list[Problem]:
        return structural_problems(self.root, self.settings, project_files, list(names), {})

    def write(self) -> None:
        for file, text in self.texts.items():
            write_text(self.root / file, text)


# Errors that a later step of the same work will mend. An edit that brings any other error is refused.
_MENDED_LATER = frozenset(
    {"dropped-work", "unknown-chain", "unknown-connection", "unknown-recipient", "missing-setting"}
)
_LEFT_BY_REMOVAL = frozenset({"no-link", "no-steps"})  # `connect` and `add` mend these
# Words that lead up to the program that a command is about.
_LEAD_INS = re.compile(r"(cd|test|\[|source|\.|export|sleep) .*|")
_WRAPPERS = re.compile(
    r"-.*|\d+\w?|\w+=.*|.*\.lock|env|nice|ionice|flock|timeout|exec|chronic|\w*sh|python[\d.]*|php|perl|node"
)


class Edited(NamedTuple):
    chain: str
    file: str
    problems: list[Problem]  # that the edit brought
    changed: bool = True


class NewChain(NamedTuple):
    """All is as typed."""

    name: str
    start: str = "api"
    commands: Sequence[str] = ()  # a step for each, one after the other
    notify: Sequence[str] = ()
    description: str | None = None
    component: str | None = None


def create(draft: Draft, new: NewChain) -> Edited:
    file = _new_file(draft, new.name, CHAINS_FOLDER)
    name = None if name_of_file(file) == new.name else new.name
    described = {"chain": name, "description": new.description, "component": new.component}
    keys: dict[str, Any] = {key: TypedValue(text) for key, text in described.items() if text}
    keys["start"] = _typed_start(new.start)
    if new.notify:
        keys["notify"] = {"to": list(new.notify)} if new.notify[1:] else new.notify[0]
    steps: dict[str, str] = {}
    for command in new.commands:
        program = program_of(command)
        steps[_free_name(program if program[0].isalpha() else f"RUN_{program}", steps)] = TypedValue(command)
    draft.texts[file] = render(keys | {"steps": steps})
    edited = _finish(draft, new.name, file)
    return edited._replace(problems=[each for each in edited.problems if each.code != "no-steps"])


def program_of(command: str) -> str:
    """A word for what a command does, like BACKUP for `cd /srv && nice ./backup.sh`."""
    parts = [each.strip() for each in re.split(r"&&|\|\||;", command)]
    words = next((each for each in parts if not _LEAD_INS.fullmatch(each)), "").split()
    program = next((word for word in words if not _WRAPPERS.fullmatch(PurePosixPath(word).name)), "")
    return re.sub(r"[^A-Za-z0-9]+", "_", PurePosixPath(program).stem).strip("_").upper() or "JOB"


def copy(draft: Draft, chain: str, name: str) -> Edited:
    original = draft.project_files.require(chain)
    file = _new_file(draft, name, str(PurePosixPath(original.file).parent))
    text = text_edits.chain_text(draft.text(original.file), original.chain.name, name)
    draft.texts[file] = text_edits.fit_for_file(text, name, file)
    return _finish(draft, name, file, strict=False)


def add(draft: Draft, modified: ModifiedChain, steps: dict[str, dict[str, Any]]) -> Edited:
    """`steps` holds each new step's keys. A step that continues a straight line needs no `after`."""
    chain, file, last = modified.chain, modified.file, _end_of_line(modified)
    for name, keys in steps.items():
        if taken := spelling(scalars.name(name), (step.name for step in chain.steps)):
            raise PcError(f"{chain.name} has a step {taken} already.", hint="Choose another name.")
        last = name if last and keys["after"] == last else None
        written = {key: value for key, value in keys.items() if key != "after" or not last}
        is_bare = written.keys() == {"run"} and isinstance(written["run"], str)
        body = written["run"] if is_bare else written
        draft.texts[file] = text_edits.with_step(draft.text(file), chain.name, name, body)
    return _finish(draft, chain.name, file)


def _end_of_line(modified: ModifiedChain) -> str | None:
    """What one more step with no `after` would follow."""
    return (START, *modified.implied)[-1] if len(modified.implied) == len(modified.chain.steps) else None


def _write_links_from(draft: Draft, modified: ModifiedChain, step: Step) -> None:
    """Before a step gets an `after`. From then on, the steps below it need theirs too."""
    if step.name in modified.implied:
        line = zip(modified.implied, (START, *modified.implied), strict=False)
        sources = dict(list(line)[modified.implied.index(step.name) :])
        file = modified.file
        draft.texts[file] = text_edits.with_links_written(draft.text(file), modified.chain.name, sources)


def connect(draft: Draft, modified: ModifiedChain, source: str, target: str, on: str) -> Edited:
    """A second outcome of one source replaces the first, which it could never fire beside; not so on `or`."""
    chain, file = modified.chain, modified.file
    step = _step_to_edit(draft, modified, target)
    link = _link_from(modified, source, on)
    if any(each.source == link.source and each.on.lower() == on.lower() for each in step.after):
        return Edited(chain.name, file, [], changed=False)
    _write_links_from(draft, modified, step)
    kept = [each for each in step.after if each.source != link.source or needs_one_link(step)]
    draft.texts[file] = text_edits.with_link(draft.text(file), chain.name, step.name, [*kept, link], link)
    return _finish(draft, chain.name, file)


def remove(draft: Draft, modified: ModifiedChain, typed: str) -> tuple[Edited, list[str]]:
    """The steps that followed its success take over its links. Also gives their names."""
    chain, file = modified.chain, modified.file
    removed = _step_to_edit(draft, modified, typed)
    relinked = []
    for step in chain.steps:
        kept = [link for link in step.after if link.source != removed.name]
        if step is removed or len(kept) == len(step.after):
            continue
        _step_to_edit(draft, modified, step.name)
        if any(link.source == removed.name and link.on in (SUCCESS, ALWAYS) for link in step.after):
            kept = _with_links_of(removed, step, kept)
            relinked.append(step.name)
        if step.name not in modified.implied:  # a line closes by itself
            _exchange_links(draft, modified, step, kept)
    draft.texts[file] = text_edits.without_step(draft.text(file), chain.name, removed.name)
    return _finish(draft, chain.name, file, tolerated=_LEFT_BY_REMOVAL), relinked


def how_to_remove(draft: Draft, pattern: str) -> str:
    """A whole chain. Its file is the user's work, so pc does not delete it."""
    files = draft.project_files
    name = only_chain(pattern, files.select([pattern]))
    file = next(file for file, names in files.names_in.items() if name in names)
    is_shared = files.names_in[file] != [name] or any(each.file == file for each in files.variants.values())
    path = shlex.quote(os.path.relpath(draft.root.resolve() / file, caller.folder().resolve()))
    removal = f"take it out of {file}" if is_shared else f"`rm {path}`"
    return f"To remove the whole chain: `pc deactivate {name}` if it is active, and {removal}."


def _with_links_of(removed: Step, follower: Step, kept: list[Link]) -> list[Link]:
    if len(removed.after) > 1 and (needs_one_link(removed) or needs_one_link(follower)):
        raise PcError(
            f"{follower.name} cannot take over the links of {removed.name}, and still mean the same.",
            hint=f"Nothing was written. First use `pc disconnect` and `pc connect` on {follower.name}.",
        )
    is_implied = bool(kept) and not needs_one_link(follower) and removed.after == (Link(START),)
    return kept if is_implied else list(dict.fromkeys([*kept, *removed.after]))


def disconnect(draft: Draft, modified: ModifiedChain, source: str, target: str, on: str | None) -> Edited:
    """With no outcome, all links between the two go."""
    step = _step_to_edit(draft, modified, target)
    name = _link_from(modified, source, SUCCESS).source
    gone = [each for each in step.after if each.source == name and (on or each.on).lower() == each.on.lower()]
    if not gone:
        links = ", ".join(f"{each.source} on {each.on}" for each in step.after) or "nothing"
        raise PcError(
            f"{step.name} does not follow {name}{f' on {on}' if on else ''}.", hint=f"It follows {links}."
        )
    _write_links_from(draft, modified, step)
    _exchange_links(draft, modified, step, [each for each in step.after if each not in gone])
    return _finish(draft, modified.chain.name, modified.file, tolerated=_LEFT_BY_REMOVAL)


def _exchange_links(draft: Draft, modified: ModifiedChain, step: Step, links: list[Link]) -> None:
    file, chain = modified.file, modified.chain.name
    draft.texts[file] = text_edits.with_links_exchanged(
        draft.text(file), chain, step.name, [*step.after], links
    )


def _step_to_edit(draft: Draft, modified: ModifiedChain, typed: str) -> Step:
    """Refuses one with a link to an unknown step, since writing its links anew would lose that."""
    name = _step_named(modified, typed)
    if any(problem.step == name and problem.code == "unknown-step" for problem in modified.problems):
        raise draft.project_files.refusal(modified.chain.name)
    return next(each for each in modified.chain.steps if each.name == name)


def step_keys(draft: Draft, given: dict[str, str | None], others: dict[str, str]) -> dict[str, Any]:
    """A new step's keys from the command line. The `given` ones are always text."""
    keys: dict[str, Any] = {key: TypedValue(text) for key, text in given.items() if text is not None}
    keys |= {key.lower(): _typed_value(text) for key, text in others.items()}
    if "after" in keys:
        raise PcError("--set cannot give a link.", hint="Use --after STEP.")
    if "type" in keys:
        keys["type"] = process_type(str(keys["type"])).name
    if variant := draft.project_files.variants.get(str(keys.get("variant")).lower()):
        keys["variant"] = variant.name
    return keys


def needs_variant(keys: dict[str, Any]) -> bool:
    """Whether the keys leave open what the step does."""
    has_params = bool(param_keys(process_type(keys.get("type", DEFAULT_TYPE))).converters)
    return has_params and keys.keys() <= {"description", "type"}


def _link_from(modified: ModifiedChain, source: str, on: str) -> Link:
    known = source.lower() if source.lower() in (START, END) else _step_named(modified, source)
    return Link(known, scalars.name(on))


def links_after(modified: ModifiedChain, typed: Sequence[str], on: str = SUCCESS) -> list[Link]:
    """Each is STEP or STEP:OUTCOME, and may be several with commas between."""
    parts = [part.partition(":") for each in typed for part in each.split(",")]
    if not parts:
        if last := _end_of_line(modified):
            return [_link_from(modified, last, on)]
        hint = f"Add --after {modified.chain.steps[-1].name}, or --after start."
        raise PcError("the step needs a link.", hint=hint)
    links = [_link_from(modified, source.strip(), outcome.strip() or on) for source, _, outcome in parts]
    return list(dict.fromkeys(links))


def after_key(links: Sequence[Link]) -> Any:
    typed = [link_as_typed(link) for link in links]
    return typed[0] if len(typed) == 1 else typed


def _typed_start(text: str) -> Any:
    """A cron line is taken as typed, though YAML would stumble over its stars."""
    if cron := re.fullmatch(r"(?i)\s*(?:cron:)?\s*([*@].*|\d\S*(?:\s+\S+){4})\s*", text):
        return TypedValue(cron[1])
    return _typed_value(text, as_yaml=True)


def _typed_value(text: str, as_yaml: bool = False) -> Any:
    """A value from the command line: text, unless it is written as […] or {…}."""
    if not (as_yaml or text.startswith(("[", "{"))):
        return TypedValue(text)
    try:
        return next((node_as_typed(node) for node in documents(text)), None)
    except Unreadable as error:
        raise PcError(
            f"{text!r} is not valid YAML: {error.message}.", hint="Quote the values in it."
        ) from None


def _step_named(modified: ModifiedChain, typed: str) -> str:
    names = [step.name for step in modified.chain.steps]
    if (name := spelling(typed, names)) is None:
        hint = did_you_mean(typed, names) or f"`pc plan {modified.chain.name}` shows its steps."
        raise PcError(f"{modified.chain.name} has no step {typed}.", hint=hint)
    return name


def _new_file(draft: Draft, name: str, folder: str) -> str:
    limit = draft.settings.max_name_length
    if len(scalars.name(name)) > limit:
        hint = "Shorten it, or raise `max_name_length` in pc.yaml."
        raise PcError(f"the name {name} has {len(name)} characters, and the limit is {limit}.", hint=hint)
    if taken := spelling(name, draft.project_files.names):
        file = next(file for file, names in draft.project_files.names_in.items() if taken in names)
        hint = f"Choose another name. To change it, edit {file}, then run `pc activate {taken}`."
        raise PcError(f"there is a chain {taken} already.", hint=hint)
    stems = (name.lower() + (f"_{n}" if n > 1 else "") for n in range(1, 10_000))
    return next(file for stem in stems if not draft.exists(file := f"{folder}/{stem}.yaml"))


def _finish(
    draft: Draft, chain: str, file: str, strict: bool = True, tolerated: frozenset[str] = frozenset()
) -> Edited:
    problems = draft.new_problems([chain])
    mistakes = [
        each.message
        for each in problems
        if each.severity == "error" and each.code not in _MENDED_LATER | tolerated
    ]
    if mistakes and strict:
        raise PcError("\n".join(mistakes), hint="Nothing was written.")
    draft.write()
    return Edited(chain, file, problems)


class DefaultChain(NamedTuple):
    table: str
    drop: str  # the names of the two steps
    rebuild: str
    keys: dict[str, Any]  # that both have


def suggest(
    project_files: ProjectFiles, modified: ModifiedChain, keys: dict[str, Any], links: list[Link]
) -> DefaultChain | None:
    """For a new step with these keys, if it is a load into a table whose indexes the chain leaves alone."""
    chain = modified.chain
    variant = lookup(project_files.variants, keys.get("variant", ""))
    given = (variant.values if variant else {}) | keys
    table, loads = given.get("target"), type_of(Step("", type=str(given.get("type")))).loads
    if not loads or not isinstance(table, str) or links[0].source == END:
        return None
    for _, use in uses_of(chain):
        if use.how in ("drops_indexes", "builds_indexes") and use.name.lower() == table.lower():
            return None
    shared = {"table": table, "connection": given.get("connection")}
    stem = re.sub(r"[^A-Za-z0-9]+", "_", table).upper()
    return DefaultChain(
        table,
        _free_name(f"DROP_{stem}", (step.name for step in chain.steps)),
        _free_name(f"INDEX_{stem}", (step.name for step in chain.steps)),
        {key: TypedValue(value) for key, value in shared.items() if value},
    )


def around(suggested: DefaultChain, step: str, keys: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The load between its two new neighbours, the first of which takes over its links."""
    return {
        suggested.drop: {"type": "drop_index", **suggested.keys, "after": keys["after"]},
        step: keys | {"after": suggested.drop},
        suggested.rebuild: {"type": "create_index", **suggested.keys, "after": step},
    }


def _free_name(wanted: str, steps: Iterable[str]) -> str:
    taken = [START, END, *steps]
    names = (wanted + (f"_{n}" if n > 1 else "") for n in range(1, len(taken) + 2))
    return next(name for name in names if not spelling(name, taken))
