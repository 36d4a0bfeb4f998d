"""The modified versions: every chain and variant under chains/."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pcli.chains.read_chain import ModifiedChain, is_anchor_key, read_chain, read_chain_defaults
from pcli.chains.read_steps import ReadContext, Variant, read_variant
from pcli.chains.short_forms import chain_name, name_of_file
from pcli.chains.text_files import read_text
from pcli.chains.yaml.converters import Values, duplicate, mapping_of
from pcli.chains.yaml.nodes import Mapping, Node, Scalar, as_node, parse_source, read_source
from pcli.chains.yaml.scalars import NAME_RULE, ProblemList, Refused, has_errors
from pcli.core.problem import Problem
from pcli.core.settings import Settings
from pcli.core.text import matches, only_chain
from pcli.errors import PcError, did_you_mean
from pcli.project import CHAINS_FOLDER
from pcli.system import caller

__all__ = ["ModifiedChain", "ProjectFiles", "Variant", "read_project_files"]

SUFFIXES = (".yaml", ".yml")
_CHAIN_LINE = re.compile(r"""^\{?["']?chain["']?[ \t]*:[ \t]*["']?([A-Za-z][\w-]*)""", re.I)
_STEPS_LINE = re.compile(r"^steps *:", re.I | re.M)
_KEY = re.compile(r"""(?<![\w-])([a-z][\w-]*)["']? *:""")


@dataclass
class ProjectFiles:
    """Chains and variants are keyed by their lower-case names."""

    root: Path
    chains: dict[str, ModifiedChain] = field(default_factory=dict)  # those read without an error
    drafts: dict[str, ModifiedChain] = field(default_factory=dict)  # as much of the others as could be read
    variants: dict[str, Variant] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of every chain, broken or not
    unreadable: list[str] = field(default_factory=list)  # files that may hold chains beyond `names`
    names_in: dict[str, list[str]] = field(default_factory=dict)  # by file
    # What stands in each chain's way: its own problems, its variants' and its file's syntax errors.
    problems_by_chain: dict[str, list[Problem]] = field(default_factory=dict)

    def select(self, patterns: Sequence[str]) -> list[str]:
        """The chains that names, patterns and paths stand for, as declared. With none, every chain."""
        if not patterns:
            return list(self.names)
        return list(dict.fromkeys(name for pattern in patterns for name in self._matching(pattern)))

    def require(self, pattern: str) -> ModifiedChain:
        """The one chain that is meant. Raises PcError if there are several, or if it has an error."""
        name = self._one(pattern)
        if name.lower() not in self.chains:
            raise self.refusal(name)
        return self.chains[name.lower()]

    def editable(self, pattern: str) -> ModifiedChain:
        """Like `require`, but a link or the steps may be missing, since an edit can mend that."""
        name = self._one(pattern)
        for problem in self.problems_by_chain[name.lower()]:
            if problem.severity == "error" and problem.code not in ("no-steps", "no-link", "unknown-step"):
                raise _refusal(name, problem)
        return self.drafts.get(name.lower()) or self.require(name)

    def _one(self, pattern: str) -> str:
        return only_chain(pattern, self._matching(pattern))

    def refusal(self, name: str) -> PcError:
        """Why a chain is not among `chains`."""
        first = next(each for each in self.problems_by_chain[name.lower()] if each.severity == "error")
        return _refusal(name, first)

    def _matching(self, pattern: str) -> list[str]:
        if found := [name for name in self.names if matches(name, [pattern])]:
            return found
        files = self._files_at(pattern)
        if found := [name for file in files for name in self.names_in[file]]:
            return found
        read = self.drafts | self.chains
        if found := [each.chain.name for each in read.values() if not set(each.files).isdisjoint(files)]:
            return found  # a file of variants stands for the chains that use them
        if broken := next((each for each in self.problems if each.file in files), None):
            raise PcError(broken.message, place=broken.place)
        if files:
            raise PcError(f"{pattern} holds no chain.")
        hint = did_you_mean(pattern, self.names)
        if not hint and self.unreadable:
            hint = f"It may be in {self.unreadable[0]}, which cannot be read; `pc check` says why."
        if pattern.lower().endswith(SUFFIXES):
            raise PcError(f"{pattern} is not a file under {CHAINS_FOLDER}/.")
        raise PcError(f"there is no chain {pattern}.", hint=hint or "`pc list` shows the chains.")

    def _files_at(self, typed: str) -> list[str]:
        """The chain files at or below a path, which may start here or in the project."""
        if not ("/" in typed or typed.lower().endswith(SUFFIXES) or typed == CHAINS_FOLDER):
            return []
        real = {file: (self.root / file).resolve() for file in self.names_in}
        for base in (caller.folder(), self.root, self.root / CHAINS_FOLDER):
            place = (base / typed).resolve()
            if files := [file for file, path in real.items() if path.is_relative_to(place)]:
                return files
        return []


def _refusal(name: str, problem: Problem) -> PcError:
    return PcError(problem.message, place=problem.place, hint=f"`pc check {name}` shows all that is wrong.")


def read_project_files(
    root: Path, settings: Settings, files: Iterable[str] | None = None, *, edits: dict[str, str] | None = None
) -> ProjectFiles:
    """Of `files`, those that are gone or are no chain files are passed over.

    `edits` gives texts to read in place of files, to try a change before it is written.
    """
    reader = _ProjectReader(root, settings, edits or {})
    if files is None:
        names = list(_chain_files(root, reader.project_files))
    else:
        names = [file for file in files if _is_chain_file(file) and (root / file).is_file()]
    for file in sorted({*names, *(file for file in edits or () if _is_chain_file(file))}):
        reader.read_file(file)
    return reader.finish()


def _is_chain_file(file: str) -> bool:
    return file.startswith(f"{CHAINS_FOLDER}/") and file.lower().endswith(SUFFIXES)


def _chain_files(root: Path, project_files: ProjectFiles) -> Iterator[str]:
    """Hidden files and folders, such as an editor's, do not count. One that is linked twice counts once."""

    def closed(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            problems = ProblemList(os.path.relpath(error.filename, root), found=project_files.problems)
            problems.add("unreadable", None, f"the folder cannot be read: {error.strerror}.")
            project_files.unreadable.append(problems.file)

    seen: set[str] = set()

    def is_new(folder: str, name: str) -> bool:
        real = os.path.realpath(os.path.join(folder, name))
        new = not name.startswith(".") and real not in seen
        seen.update([real] if new else [])
        return new

    is_new(str(root), CHAINS_FOLDER)
    for folder, folders, names in os.walk(root / CHAINS_FOLDER, onerror=closed, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(folder, name)]
        for name in sorted(names):
            if name.lower().endswith(SUFFIXES) and is_new(folder, name):
                yield os.path.relpath(os.path.join(folder, name), root)


class _ProjectReader:
    """Takes all files' variants first, since any chain may use any of them."""

    def __init__(self, root: Path, settings: Settings, edits: dict[str, str]) -> None:
        self.project_files = ProjectFiles(root)
        self._edits = edits
        self._defaults = read_chain_defaults(
            as_node(settings.chain_defaults), "chain_defaults", ProblemList("")
        )
        self._documents: list[tuple[str, Mapping]] = []
        self._file_problems: dict[str, list[Problem]] = {}
        self._broken_keys: dict[str, str] = {}  # with their files
        self._places: dict[str, tuple[str, int]] = {}

    def read_file(self, file: str) -> None:
        problems, text = ProblemList(file), self._edits.get(file)
        source = (
            read_source(self.project_files.root / file, problems)
            if text is None
            else parse_source(text, problems)
        )
        self.project_files.names_in[file] = []
        self._file_problems[file] = problems.found
        self.project_files.problems += problems.found
        for document in source.documents:
            self._take(file, document)
        if not source.whole:
            self._doubt(file)
            self._guess_contents(file, source.text)

    def _guess_contents(self, file: str, text: str) -> None:
        """Notes the chains that a broken file names, and the variants that it may hold."""
        self._broken_keys |= dict.fromkeys(_KEY.findall(text.lower()), file)
        known = set(self.project_files.names_in[file])
        for number, line in enumerate(text.split("\n"), 1):
            if (match := _CHAIN_LINE.match(line)) and match[1] not in known:
                self._declare(match[1], file, number)
        name = None if self.project_files.names_in[file] else name_of_file(file)
        if name and name.lower() not in self._places and _STEPS_LINE.search(text):
            self._declare(name, file, 1)

    def _doubt(self, file: str) -> None:
        if file not in self.project_files.unreadable:
            self.project_files.unreadable.append(file)

    def _take(self, file: str, document: Node) -> None:
        problems = ProblemList(file, found=self.project_files.problems)
        if isinstance(document, Scalar) and document.is_empty:
            return
        if not isinstance(document, Mapping):
            problems.add("bad-value", document.line, "a chain file holds keys like `start` and `steps`.")
            self._doubt(file)
            return
        self._take_variants(document, problems)
        if name := chain_name(document, file):
            line = next((key.line for key, _ in document.pairs if key.text.lower() == "chain"), document.line)
            self._declare(name, file, line)
            self._documents.append((file, document))
        elif keys := [k for k, _ in document.pairs if k.text.lower() != "variants" and not is_anchor_key(k)]:
            self._doubt(file)
            self._report_nameless(keys, document, problems)

    def _report_nameless(self, keys: list[Scalar], document: Mapping, problems: ProblemList) -> None:
        if len(keys) == 1 and (hint := did_you_mean(keys[0].text, ["variants"])):
            problems.add("unknown-key", keys[0].line, f"unknown key `{keys[0].text}`. {hint}")
            return
        if document.get("chain") is None and document.get("steps") is not None:
            message = f"the file's name cannot be the chain's. {NAME_RULE} Add a line `chain: NAME`."
            problems.add("missing-key", document.line, message)
        self._documents.append((problems.file, document))

    def _take_variants(self, document: Mapping, problems: ProblemList) -> None:
        sections = [(key, node) for key, node in document.pairs if key.text.lower() == "variants"]
        for key, node in sections:
            if key is not sections[0][0] and document.get("chain") is None:
                duplicate(key, sections[0][0].line, problems)
            try:
                pairs = mapping_of(node, "variants", problems, " from each variant's name to its keys").pairs
            except Refused:
                continue
            for name, body in pairs:
                self._add_variant(read_variant(name, body, problems.file))

    def _add_variant(self, variant: Variant) -> None:
        first = self.project_files.variants.setdefault(variant.name.lower(), variant)
        if first is not variant:
            message = f"duplicate variant {variant.name}: it is already defined at {first.file}:{first.line}."
            ProblemList(variant.file, found=variant.problems).add("duplicate-variant", variant.line, message)
            first.problems.append(variant.problems[-1])
        self.project_files.problems += variant.problems

    def _declare(self, name: str, file: str, line: int) -> None:
        project_files = self.project_files
        problems = project_files.problems_by_chain.setdefault(name.lower(), [])
        problems += self._file_problems[file]
        project_files.names_in[file].append(name)
        if first := self._places.get(name.lower()):
            message = f"duplicate chain {name}: it is already defined at {first[0]}:{first[1]}."
            message += " Give one of them another name, with a line `chain: NAME`."
            ProblemList(file, name, found=problems).add("duplicate-chain", line, message)
            project_files.problems.append(problems[-1])
        else:
            self._places[name.lower()] = (file, line)
            project_files.names.append(name)

    def _find_variant(self, name: str, line: int, problems: ProblemList) -> Variant | None:
        if variant := self.project_files.variants.get(name.lower()):
            return variant
        if file := self._broken_keys.get(name.lower()):
            # The syntax error is the cause; the variant is not also missed.
            return Variant(name, None, file, 1, Values({}, {}, False), self._file_problems[file])
        hint = problems.nearest(name, (each.name for each in self.project_files.variants.values()))
        problems.add(
            "unknown-variant", line, f"there is no variant {name}. {hint or '`pc variants` lists them.'}"
        )
        return None

    def _included(self, file: str) -> str:
        return self._edits[file] if file in self._edits else read_text(self.project_files.root / file, file)

    def finish(self) -> ProjectFiles:
        project_files = self.project_files
        context = ReadContext(self._defaults, self._find_variant, cache(self._included))
        self._documents.reverse()
        while self._documents:  # each one's nodes are freed as it is read
            file, document = self._documents.pop()
            name = chain_name(document, file)
            problems = ProblemList(file, name)
            modified = read_chain(document, context, problems)
            project_files.problems += problems.found
            if name:
                of_chain = project_files.problems_by_chain[name.lower()]
                of_chain += modified.problems
                home = project_files.drafts if has_errors(of_chain) else project_files.chains
                home.setdefault(name.lower(), modified)
        return project_files
