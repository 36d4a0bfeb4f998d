"""From a file to its YAML documents, with syntax errors put in a user's words."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from pcli.definition.problems import NO_BREAK_SPACE, ProblemList
from pcli.definition.text_files import BadFile, read_text
from pcli.definition.yaml.nodes import Node, Unreadable, documents, lines_of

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
        if match and _fault(match["value"]) and (mend := _quoted(number, match)):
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
            return None if _fault(mended) else _Mend(line, head + mended, advice)
    if re.search("end of stream|escape|hexdecimal", _fault(value)) or (
        value[0] in "[{" and key not in ("run", "where", "sql")
    ):
        return None
    subject = f"the value of `{key}`" if key else "this value"
    holds_colon = value[0].isalnum() or value[0] in "./$"
    cause = "holds a colon and a space" if holds_colon else f"begins with {value[0]}"
    advice = f"{subject} {cause}, which means something in YAML. Quote it: put '…' around all of it."
    return _Mend(line, head + json.dumps(value, ensure_ascii=False), advice)


def _fault(value: str) -> str:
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
    if "mapping values" in error.message or "block" in error.message:
        advice = "Check its indentation, and that the line above has a colon and a space after its key."
        return line, f"this line does not fit the lines above it. {advice}"
    return line, f"this is not valid YAML: {error.message}."
