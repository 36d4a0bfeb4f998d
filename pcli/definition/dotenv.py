"""Reading .env."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from pcli.definition.text import BadFile, read_text
from pcli.model.secrets import is_secret
from pcli.project import DOTENV_FILE

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")
_QUOTED = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
_WINDOWS_PATH = re.compile(r"([A-Za-z]:|\\\\[^\\]+)\\(?!\\)")


def read_dotenv(root: Path) -> dict[str, str]:
    """Raises PcError at a line that cannot be read. No message shows a value."""
    if not (root / DOTENV_FILE).is_file():  # a folder of this name is a virtual environment
        return {}
    from dotenv.parser import parse_stream

    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(root / DOTENV_FILE, DOTENV_FILE))):
        typed = binding.original.string.lstrip()
        line = binding.original.line + binding.original.string.removesuffix(typed).count("\n")
        if binding.error or "\0" in typed or (binding.key and binding.value is None):
            message = "this line is not NAME=value. Check its = and its quotes, or begin a comment with #."
            raise BadFile(message, DOTENV_FILE, line)
        if binding.key and binding.value is not None:
            written = typed.partition("=")[2].lstrip()
            plain = _unquoted(written, binding.value, binding.key, line)
            is_literal = written.startswith("'") or "${" not in plain
            value = plain if is_literal else _expanded(plain, values | dict(os.environ))
            if value != plain and is_secret(binding.key, value) and not _REFERENCE.fullmatch(plain):
                message = f"the ${{…}} in {binding.key} could be a variable or part of the secret."
                raise BadFile(f"{message} Put '…' around the value to keep it as typed.", DOTENV_FILE, line)
            values[binding.key] = value
    return values


def _unquoted(written: str, decoded: str, name: str, line: int) -> str:
    r"""`decoded` is the library's reading, which takes the \n of "C:\new" for a line break."""
    if not (quoted := _QUOTED.match(written)):
        return decoded
    mark, inner = quoted.groups()
    if _WINDOWS_PATH.match(inner):
        return inner
    escape = next((each for each in re.findall(r"\\(.)", inner, re.DOTALL) if each in "abfnrtv"), None)
    if mark == '"' and escape and "-----BEGIN " not in inner:
        raise BadFile(
            f"a backslash in {name} could be text, or stand for a character such as a line break. "
            "Put '…' around the value to keep it as typed, or type the line break or tab itself.",
            DOTENV_FILE,
            line,
        )
    return decoded


def _expanded(value: str, known: Mapping[str, str]) -> str:
    """Only `${NAME}` of a variable that is set, or with a default, is replaced. Any other $ is text."""

    def replacement(match: re.Match[str]) -> str:
        return known.get(match[1], match[0]) if match[2] is None else known.get(match[1]) or match[2]

    return _REFERENCE.sub(replacement, value)
