"""From a file to a tree of YAML text with line numbers. Nothing is guessed from how a value looks.

Syntax errors are put in a user's words.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from msgspec import Struct

from pcli.chains.text_files import BadFile, read_text
from pcli.chains.yaml.scalars import NO_BREAK_SPACE, ProblemList
from pcli.core.limits import YAML_CHARACTERS, YAML_DEPTH, YAML_NODES

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")  # as YAML counts lines
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TOO_DEEP = f"the file is past the limit of {YAML_DEPTH} levels of YAML"
_TEXT_TAG = "tag:yaml.org,2002:str"


class Scalar(Struct, gc=False):
    text: str
    line: int
    plain: bool = True  # typed without quotes
    comment: str = ""  # what follows a plain value on its line, from the `#` on

    @property
    def is_empty(self) -> bool:
        return self.plain and not self.text

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in _NULLS


class Sequence(Struct, gc=False):
    items: list[Node]
    line: int


class Mapping(Struct, gc=False):
    pairs: list[tuple[Scalar, Node]]
    line: int
    braces: bool = False

    def get(self, key: str) -> Node | None:
        return next((value for name, value in self.pairs if name.text.lower() == key), None)


Node = Scalar | Sequence | Mapping


class Unreadable(Exception):
    """Text that is no YAML, or that is past a limit."""

    def __init__(self, message: str, line: int, *, opened: int | None = None, code: str = "syntax") -> None:
        self.message = message
        self.line = line
        self.opened = opened or line  # where the construct that went wrong begins
        self.code = code


def is_empty(node: Node) -> bool:
    return type(node) is Scalar and node.is_empty


def lines_of(text: str) -> list[str]:
    return _LINE_BREAK.split(text)


def documents(text: str) -> Iterator[Node]:
    """Raises Unreadable after the last sound document."""
    try:
        yield from _Composer(text).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in (error.problem or ""):  # the scanner reads ahead, and has a limit of its own
            raise Unreadable(_TOO_DEEP, line, code="limit") from None
        opened = error.context_mark.line + 1 if error.context_mark else line
        raise Unreadable(
            " ".join(filter(None, (error.problem, error.context))), line, opened=opened
        ) from None
    except yaml.reader.ReaderError as error:
        line = len(lines_of(text.partition(chr(error.character))[0]))
        raise Unreadable(f"the control character U+{error.character:04X} is not allowed", line) from None


class _Composer:
    """Builds from the parser's events, because the C composer recurses before any limit can be tested."""

    def __init__(self, text: str) -> None:
        self._next: Any = LOADER(text).get_event
        self._commented = {n: line for n, line in enumerate(lines_of(text)) if "#" in line}
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}  # with its nodes, characters and height
        self._size = self._characters = 0
        self._deepest = 0

    def documents(self) -> Iterator[Node]:
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                node = self._node(self._next(), 1)
                self._next()
                yield node

    def _node(self, event: Any, depth: int) -> Node:
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, line, depth)
        if event.tag is not None and event.tag != _TEXT_TAG:
            raise Unreadable("a value cannot begin with !, which YAML reads as a tag", line)
        if event.anchor is not None:
            return self._anchored(event, depth)
        self._grow(1, len(event.value) if kind is yaml.ScalarEvent else 0, line)
        if kind is yaml.ScalarEvent:
            if event.style or event.tag:
                return Scalar(event.value, line, False)
            end = event.end_mark
            if end.line not in self._commented:
                return Scalar(event.value, line)
            rest = self._commented[end.line][end.column :].strip()
            return Scalar(event.value, line, True, rest if rest.startswith("#") else "")
        self._reach(depth, line)
        if kind is yaml.MappingStartEvent:
            return Mapping(self._pairs(depth + 1), line, bool(event.flow_style))
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth + 1))
        return Sequence(items, line)

    def _pairs(self, depth: int) -> list[tuple[Scalar, Node]]:
        pairs: list[tuple[Scalar, Node]] = []
        merged: list[Node] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._node(event, depth), self._node(self._next(), depth)
            if type(key) is not Scalar:
                raise Unreadable("a key must be a name, not a list or a mapping", key.line)
            if key.text == "<<" and key.plain:
                merged += value.items if isinstance(value, Sequence) else [value]
            else:
                pairs.append((key, value))
        return _with_merged(pairs, merged) if merged else pairs

    def _anchored(self, event: Any, depth: int) -> Node:
        anchor, event.anchor = event.anchor, None
        size, deepest, self._deepest = self._size, self._deepest, depth - 1
        characters = self._characters
        node = self._node(event, depth)
        height = self._deepest - depth + 1
        self._anchors[anchor] = (node, self._size - size, self._characters - characters, height)
        self._deepest = max(deepest, self._deepest)
        return node

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if anchor not in self._anchors:
            raise Unreadable(f"no anchor &{anchor} is complete before *{anchor}", line)
        node, size, characters, height = self._anchors[anchor]
        self._grow(size, characters, line)
        self._reach(depth + height - 1, line)
        return node

    def _grow(self, size: int, characters: int, line: int) -> None:
        self._size += size
        self._characters += characters
        if self._characters > YAML_CHARACTERS:
            message = f"the file is past the limit of {YAML_CHARACTERS:,} characters, with aliases expanded"
            raise Unreadable(message, line, code="limit")
        if self._size > YAML_NODES:
            message = f"the file is past the limit of {YAML_NODES:,} YAML nodes, with aliases expanded"
            raise Unreadable(message, line, code="limit")

    def _reach(self, depth: int, line: int) -> None:
        self._deepest = max(depth, self._deepest)
        if depth > YAML_DEPTH:
            raise Unreadable(_TOO_DEEP, line, code="limit")


def _with_merged(pairs: list[tuple[Scalar, Node]], merged: list[Node]) -> list[tuple[Scalar, Node]]:
    taken = {key.text for key, _ in pairs}
    inherited = []
    for source in merged:
        if not isinstance(source, Mapping):
            raise Unreadable("<< merges a mapping, or a list of mappings", source.line)
        inherited += [(key, value) for key, value in source.pairs if key.text not in taken]
        taken.update(key.text for key, _ in source.pairs)
    return inherited + pairs


def as_data(node: Node) -> Any:
    """Text, lists and dicts, which `as_node` turns back."""
    if isinstance(node, Mapping):
        return {key.text: as_data(value) for key, value in node.pairs}
    if isinstance(node, Sequence):
        return [as_data(item) for item in node.items]
    return None if node.is_empty else node.text


def as_node(data: Any) -> Node:
    if isinstance(data, dict):
        return Mapping([(Scalar(key, 0), as_node(value)) for key, value in data.items()], 0)
    if isinstance(data, list):
        return Sequence([as_node(item) for item in data], 0)
    return Scalar("", 0) if data is None else Scalar(str(data), 0, plain=data != "")


_MENDED_BYTES = 2_000_000  # each mended line costs another pass over the file
_MENDED_LINES = 50
_VALUE_LINE = re.compile(r"(?P<head>\s*(?:- +)*(?:(?P<key>[\w.-]+): +|(?<=- )))(?P<value>[^\s#].*?)\s*")
# An unquoted value in brackets that holds ${…} or begins with *. Quoted ones match too, to be passed over.
_IN_BRACKETS = re.compile(
    r""""[^"]*"|'[^']*'|(?:(?<=[\[{,])|(?<=: )) *"""
    r"""(?P<bare>\*[^,\]}]*|(?:(?:[^,\[\]{}"':]|:(?! ))*?\$\{[^{}]*\})+[^,\]}]*)"""
)
# How a line begins, and what that says of a syntax error on it or just below it.
_TELLTALES = {
    r" *\t\s*\S": "the line is indented with a tab. YAML takes only spaces.",
    r"(<{7}|={7}|>{7})( |$)": "this is the mark of a merge conflict. Settle the conflict first.",
    r"```": "this ``` belongs to the page that the text was copied from. Remove it.",
    r"[ -]*([\w-]+:)?\xa0": f"this is not valid YAML. {NO_BREAK_SPACE}",
}
_LONGEST_MENDED = 2000  # characters in a line


class Source(NamedTuple):
    text: str
    documents: list[Node]
    whole: bool  # False if part of the file could not be read


def read_source(path: Path, problems: ProblemList) -> Source:
    try:
        text = read_text(path, problems.file)
    except BadFile as error:
        problems.add(error.code, error.line, error.message)
        return Source("", [], False)
    return parse_source(text, problems)


def parse_source(text: str, problems: ProblemList) -> Source:
    """A value that only lacks its quotes is reported and then read as text, so that later errors show too."""
    mends_left = min(_MENDED_LINES, _MENDED_BYTES // (len(text) + 1))
    while True:
        found: list[Node] = []
        try:
            found.extend(documents(text))
        except Unreadable as error:
            lines = lines_of(text)
            mend = _mend(error, lines) if error.code == "syntax" else None
            problems.add(error.code, *((mend.line, mend.advice) if mend else _explain(error, lines)))
            if not mend or not mends_left:
                return Source(text, found, False)
            lines[mend.line - 1] = mend.text
            text, mends_left = "\n".join(lines), mends_left - 1
        else:
            return Source(text, found, True)


class _Mend(NamedTuple):
    line: int
    text: str
    advice: str


def _mend(error: Unreadable, lines: list[str]) -> _Mend | None:
    for number in dict.fromkeys((error.line, error.opened)):
        match = (
            _VALUE_LINE.fullmatch(lines[number - 1])
            if number <= len(lines) and len(lines[number - 1]) <= _LONGEST_MENDED
            else None
        )
        if match and _mistake(match["value"]) and (mend := _quoted(number, match)):
            return mend
    return None


def _quoted(line: int, match: re.Match[str]) -> _Mend | None:
    head, key, value = match["head"], match["key"], match["value"]
    if value[0] in "[{":
        mended = _IN_BRACKETS.sub(
            lambda each: json.dumps(each["bare"].strip()) if each["bare"] else each[0], value
        )
        if mended != value:
            advice = "inside {…} or […], a value that holds ${…} or begins with * needs quotes around it."
            return None if _mistake(mended) else _Mend(line, head + mended, advice)
    if re.search("end of stream|escape|hexdecimal", _mistake(value)) or (
        value[0] in "[{" and key not in ("run", "where", "sql")
    ):
        return None
    subject = f"the value of `{key}`" if key else "this value"
    holds_colon = value[0].isalnum() or value[0] in "./$"
    cause = "holds a colon and a space" if holds_colon else f"begins with {value[0]}"
    advice = f"{subject} {cause}, which means something in YAML. Quote it: put '…' around all of it."
    return _Mend(line, head + json.dumps(value, ensure_ascii=False), advice)


def _mistake(value: str) -> str:
    """What is wrong with the value when it stands alone."""
    try:
        list(documents(f"key: {value}\n"))
    except Unreadable as error:
        # The anchor may well be defined elsewhere in the file.
        known_alias = error.message.startswith("no anchor") and re.search(
            r"\*[A-Za-z][\w-]*\s*([,}\]]|$)", value
        )
        return "" if known_alias else error.message
    return ""


def _explain(error: Unreadable, lines: list[str]) -> tuple[int, str]:
    line = min(error.line, len(lines) - (len(lines) > 1 and not lines[-1]))
    if error.code != "syntax":
        return line, f"{error.message}."
    for number in range(max(error.opened - 1, line - 1, 1), line + 1):
        for pattern, cause in _TELLTALES.items():
            if re.match(pattern, lines[number - 1]):
                return number, cause
    if "unknown escape" in error.message or "hexdecimal" in error.message:
        return line, 'inside "…" a backslash begins an escape. Use single quotes, or write \\\\.'
    if "quoted scalar" in error.message:
        return error.opened, "the quote that opens here is never closed."
    if "flow" in error.message:
        advice = (
            "Close it, and quote any value in it that holds a comma, a bracket, ${…} or a colon and a space."
        )
        return error.opened, f"the {{…}} or […] that opens here cannot be read. {advice}"
    if "simple key" in error.message:
        return error.opened, "a line here needs the form `key: value`, with a space after the colon."
    above = _VALUE_LINE.fullmatch(lines[line - 2]) if line > 1 else None
    if "mapping values" in error.message and above and above["key"]:
        advice = "Check its indentation. A step with more keys has its command on a line `run: COMMAND`."
        return line, f"this line does not fit below `{above['key']}`, which has a value already. {advice}"
    if "mapping values" in error.message or "block" in error.message:
        advice = "Check its indentation, and that the line above has a colon and a space after its key."
        return line, f"this line does not fit the lines above it. {advice}"
    return line, f"this is not valid YAML: {error.message}."
