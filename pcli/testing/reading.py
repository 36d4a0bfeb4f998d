"""Finding the test files, and reading them. Whatever can fail later keeps its line."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pcli.chains.modified import SUFFIXES
from pcli.chains.yaml import scalars
from pcli.chains.yaml.converters import (
    Converter,
    dict_of,
    keys_of,
    lacks,
    list_of,
    mapping_of,
    one_of,
    read_keys,
    scalar,
    text,
)
from pcli.chains.yaml.nodes import Mapping, Node, Scalar, Sequence, is_empty, read_source
from pcli.chains.yaml.scalars import ProblemList, Refused
from pcli.core.problem import Problem
from pcli.errors import PcError
from pcli.steps.stand_ins import Mock

T = TypeVar("T")


class Unquoted(str):
    """A value that was typed with no quotes, so that its look may say what type it has."""


Cell = str | list["Cell"] | dict[str, "Cell"] | None
Rows = list[dict[str, Cell]]


class Entry(Struct, Generic[T], frozen=True):
    name: str
    value: T
    line: int


class Expectation(Struct, frozen=True):
    status: Entry[str] | None = None
    steps: list[Entry[str]] = []
    outputs: list[Entry[dict[str, str]]] = []
    tables: list[Entry[Rows]] = []
    files: list[Entry[str | None]] = []
    messages: Entry[list[str]] | None = None


class Night(Struct, frozen=True):
    """One of a test's `runs`."""

    line: int
    chain: Entry[str]
    date: str = ""
    params: dict[str, str] = {}
    mock: list[Entry[Mock]] = []
    file: Entry[str] | None = None
    files: list[Entry[str | None]] = []
    tables: list[Entry[Rows]] = []
    sources: list[Entry[Rows]] = []
    expect: Expectation = Expectation()


class Test(Struct, frozen=True):
    name: str
    file: str  # as it is shown
    folder: Path  # where its fixtures lie
    line: int
    nights: list[Night]
    env: dict[str, str]
    real: list[Entry[str]]
    setup: list[Entry[str]]

    def mistake(self, line: int, message: str, hint: str = "") -> PcError:
        return PcError(message, hint=hint, place=f"{self.file}:{line}")


class TestFile(NamedTuple):
    name: str
    tests: list[Test]  # those with no error
    errors: list[Problem]


def files_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(
        path for path in found if not any(x.startswith(".") for x in path.relative_to(folder).parts)
    )


def read_test_file(path: Path, shown_as: str, today: date) -> TestFile:
    """A YAML file with neither `test` nor `runs` is a fixture, and has no tests."""
    problems = ProblemList(shown_as)
    documents = [each for each in read_source(path, problems).documents if not is_empty(each)]
    tests = []
    is_sound = not problems.found
    if is_sound and any(
        isinstance(each, Mapping) and (each.get("test") or each.get("runs")) for each in documents
    ):
        for document in documents:
            own = ProblemList(shown_as)
            try:
                test = _test(document, path.parent, own, today)
                tests += [] if scalars.has_errors(own.found) else [test]
            except Refused:
                pass
            problems.found += own.found
    return TestFile(shown_as, tests, [each for each in problems.found if each.severity == "error"])


def _test(document: Node, folder: Path, problems: ProblemList, today: date) -> Test:
    pairs = [
        pair for pair in mapping_of(document, "a test", problems).pairs if not pair[0].text.startswith("x-")
    ]
    found = read_keys(pairs, _TEST_KEYS, problems, " in a test")
    values = found.values
    if lacks("test", found.lines):
        raise problems.refuse("missing-key", document.line, "a test needs `test`, which says what it shows.")
    if not found.sound:
        raise Refused
    nights: list[Night] = []
    for own in values.get("runs") or [{"line": document.line}]:
        if "chain" not in own and "chain" not in values:
            raise problems.refuse("missing-key", document.line, "a test needs `chain`, which it runs.")
        merged = {"chain": values.get("chain")} | own
        merged["params"] = values.get("params", {}) | own.get("params", {})
        for key in ("mock",) if nights else ("mock", "files", "tables", "sources"):
            merged[key] = [*values.get(key, ()), *own.get(key, ())]
        day = date.fromisoformat(nights[-1].date) + timedelta(1) if nights else today
        nights.append(Night(**{"date": day.isoformat()} | merged))
    if (last := nights[-1]).expect == Expectation():
        nights[-1] = replace(last, expect=Expectation(Entry("status", "success", last.line)))
    env, real, setup = values.get("env", {}), values.get("real", []), values.get("setup", [])
    return Test(values["test"], problems.file, folder, found.lines["test"], nights, env, real, setup)


def _entry(value: Converter) -> Converter:
    return lambda node, key, problems: Entry(key, value(node, key, problems), node.line)


def _entries(value: Converter) -> Converter:
    def convert(node: Node, key: str, problems: ProblemList) -> list[Entry[Any]]:
        values = dict_of(text, value, any_case=False)(node, key, problems)
        pairs = mapping_of(node, key, problems).pairs
        return [Entry(name.text, values[name.text], name.line) for name, _ in pairs]

    return convert


def _record(keys: dict[str, Converter], make: Callable[..., Any]) -> Converter:
    def convert(node: Node, key: str, problems: ProblemList) -> Any:
        found = read_keys(mapping_of(node, key, problems).pairs, keys, problems, f" in `{key}`")
        if not found.sound:
            raise Refused
        return make(node.line, **found.values)

    return convert


def _fixture(node: Node, key: str, problems: ProblemList) -> str | None:
    return None if isinstance(node, Scalar) and node.is_null and node.text else _word(node, key, problems)


def _cell(node: Node, key: str, problems: ProblemList) -> Cell:
    if isinstance(node, Mapping):
        return dict(_row(node, key, problems))
    if isinstance(node, Sequence):
        return [_cell(each, key, problems) for each in node.items]
    typed = text(node, key, problems)
    return None if node.is_null else Unquoted(typed) if node.plain else typed


def _rows(node: Node, key: str, problems: ProblemList) -> Rows:
    rows = node.items if isinstance(node, Sequence) else None
    if rows is None or not all(isinstance(row, Mapping) for row in rows):
        advice = "For a table of a source, write `tables: {CONNECTION.TABLE: ROWS}`." * isinstance(
            node, Mapping
        )
        message = f"`{key}` takes a list of rows, like [{{id: 1, name: Ann}}], or [] for none. {advice}"
        raise problems.refuse("bad-value", node.line, message)
    for name in _stray_names(rows):
        message = (
            f"`{name.text}` has no value. Write `{name.text}: null`, or quote a value that holds a comma."
        )
        raise problems.refuse("bad-value", name.line, message)
    return [_row(row, key, problems) for row in rows]


def _stray_names(rows: list[Node]) -> Iterator[Scalar]:
    """As the 5 in {amount: 1,5}."""
    for row in rows:
        yield from (name for name, cell in row.pairs if is_empty(cell)) if isinstance(row, Mapping) else ()


def _mock(node: Node, key: str, problems: ProblemList) -> Mock:
    if isinstance(node, Scalar) and not node.is_empty:
        return Mock(status=_MOCK_KEYS["status"](node, key, problems))
    mock: Mock = _record(_MOCK_KEYS, lambda _, **values: msgspec.convert(values, Mock))(node, key, problems)
    if mock.exit_code is not None and mock.exit_code not in range(256):
        raise problems.refuse("bad-value", node.line, "`exit_code` goes from 0 to 255.")
    return mock


_word = scalar(str)
_row = dict_of(text, _cell, any_case=False)
_texts = dict_of(text, text, any_case=False)
_MOCK_KEYS = keys_of(Mock).converters
_EXPECT_KEYS = {
    "status": _entry(one_of(["success", "failed"])),
    "steps": _entries(one_of(["success", "failed", "skipped", "not_run", "cancelled"])),
    "outputs": _entries(_texts),
    "tables": _entries(_rows),
    "files": _entries(_fixture),
    "messages": _entry(list_of(_word)),
}
_SHARED_KEYS = {
    "chain": _entry(_word),
    "params": _texts,
    "mock": _entries(_mock),
    "files": _entries(_fixture),
    "tables": _entries(_rows),
    "sources": _entries(_rows),
}
_RUN_KEYS = _SHARED_KEYS | {
    "date": scalar(scalars.day),
    "file": _entry(_word),
    "expect": _record(_EXPECT_KEYS, lambda _, **values: Expectation(**values)),
}


def _only_in_runs(node: Node, key: str, problems: ProblemList) -> None:
    raise problems.refuse("bad-value", node.line, f"`{key}` belongs to a run. Write `runs: [{{{key}: …}}]`.")


_TEST_KEYS = _SHARED_KEYS | {
    "test": _word,
    "runs": list_of(_record(_RUN_KEYS, lambda line, **values: {"line": line} | values)),
    "env": _texts,
    "real": list_of(_entry(_word)),
    "setup": list_of(_entry(_word)),
    "expect": _only_in_runs,
}
