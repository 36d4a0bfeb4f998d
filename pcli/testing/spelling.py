"""The files and tables that a test names, and no step does. Such a name is misspelt, and would test nothing.

Wherever the steps leave a doubt, the name is taken to be right.
"""

from __future__ import annotations

import re
from pathlib import Path, PurePath

from pcli.chains.check.placeholders import texts_in
from pcli.chains.text_files import read_text
from pcli.core.chain import FileItems, Step
from pcli.core.placeholders import could_be
from pcli.errors import PcError, did_you_mean
from pcli.system import scratch
from pcli.testing.cast import uses_of
from pcli.testing.databases import WAREHOUSE, split_table
from pcli.testing.project import ScratchProject
from pcli.testing.reading import Entry, Night

_DEFAULT_SCHEMAS = ("main", "public")
_OTHER_FILES = re.compile(r"\b(attach|vacuum\b[^;]*\binto)\b", re.IGNORECASE)
_MADE_UP_NAMES = re.compile(r"\b(execute|query|query_table)\s*(format\b|['(])", re.IGNORECASE)
_ONLY_REAL = "A command or a Python step counts only if it is `real`."


class Spelling:
    def __init__(self, project: ScratchProject) -> None:
        self._project, test = project, project.test
        steps = [step for chain in project.cast.chains.values() for step in chain.steps]
        self._uses = [use for step in steps for use in uses_of(step)]
        self._paths = [path for step in steps for path in _paths_of(step)]
        setup = [read_text(project.fixture(entry), entry.value) for entry in test.setup]
        self._text = "\n".join([*texts_in([step.params for step in steps]), *setup])
        self._databases = [url.partition(":///")[2] for url in project.connections.values()]
        connected = [use.name for use in self._uses if use.how == "connects_to"]
        self._urls = {
            url for name, url in project.connections.items() if any(could_be(x, name) for x in connected)
        }

    def check(self) -> None:
        """Raises PcError for the first name that is certain to be wrong."""
        project = self._project
        if project.test.real or _OTHER_FILES.search(self._text):
            return  # these may reach anything
        has_views = False  # a database that is given as a file may have some, on any table
        for night in project.test.nights:
            for file in (*night.files, *(each for each in night.expect.files if each.value is None)):
                with project.at(file.line):
                    self._check_file(file, night)
                    has_views |= str(project.path(file.name, night)) in self._databases
            for table in () if has_views else night.tables:
                with project.at(table.line):
                    self._check_table(table.name)

    def _check_file(self, entry: Entry[str | None], night: Night) -> None:
        project = self._project
        path = project.path(entry.name, night)
        is_folder = project.fixture(entry).is_dir() if entry.value else not path.suffix
        # Any SQL of DuckDB may name a file.
        if any(url.startswith("duckdb:") for url in self._urls):
            return
        starts = [project.path(each.file.value, each) for each in project.test.nights if each.file]
        known = (*self._paths, *map(str, starts), *self._databases)
        if not any(_leads_to(project.root, typed, path, is_folder=is_folder) for typed in known if typed):
            hint = did_you_mean(entry.name, self._paths) or _ONLY_REAL
            raise PcError(f"no step of the test's chains reads or writes {entry.name}.", hint=hint)

    def _check_table(self, typed: str) -> None:
        connections = self._project.connections
        connection, table = split_table(typed, connections)
        if connection != WAREHOUSE and connections[connection] not in self._urls:
            raise PcError(f"no step of the test's chains uses the connection {connection}.", hint=_ONLY_REAL)
        tables = [use.name for use in self._uses if use.connection]
        # A step also keeps tables whose names begin with that of its own.
        if _MADE_UP_NAMES.search(self._text) or any(
            could_be(x + end, table) for x in tables for end in ("", "_*")
        ):
            return
        *schemas, name = table.split(".")
        for schema in schemas:
            if schema.lower() not in _DEFAULT_SCHEMAS and not self._is_named(schema):
                message = f"{schema} is no connection, and no step of the test's chains names such a schema."
                raise PcError(message, hint=did_you_mean(schema, list(connections)))
        if not (self._is_named(name) or any(could_be(x, name) for x in tables)):
            hint = did_you_mean(name, re.findall(r"\w+", self._text)) or _ONLY_REAL
            raise PcError(f"no step of the test's chains names a table {name}.", hint=hint)

    def _is_named(self, word: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", self._text, re.IGNORECASE))


def _paths_of(step: Step) -> list[str]:
    listed = [each for each in step.for_each.values() if isinstance(each, FileItems)]
    return list(texts_in([step.params.get("file"), step.params.get("attach"), listed]))


def _leads_to(root: Path, typed: str, path: Path, *, is_folder: bool) -> bool:
    """Whether a step's path or pattern could mean this file, or one in this folder."""
    pattern, own = PurePath(scratch.inside(root, typed)), str(path.relative_to(root))
    # A placeholder, like `**`, may stand for any number of folders, or for none.
    return any(
        str(each) == own or could_be(re.sub(r"(\}|\*\*):?/", r"\1", str(each)), own)
        for each in (pattern, *(pattern.parents if is_folder else ()))
    )
