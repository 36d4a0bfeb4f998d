"""From pc.yaml's nodes to settings. Apart from settings.py, so that a project without one loads no YAML."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from pcli.chains.text_files import read_dotenv, settings_text
from pcli.chains.yaml.converters import Converter, keys_of, mapping_of, read_keys
from pcli.chains.yaml.nodes import (
    Mapping,
    Node,
    Scalar,
    Sequence,
    as_data,
    is_empty,
    parse_source,
    read_source,
)
from pcli.chains.yaml.scalars import ProblemList, Refused
from pcli.core.placeholders import Scope, fill, find_placeholders
from pcli.core.settings import Settings, SettingsReading
from pcli.errors import PcError
from pcli.project import SETTINGS_FILE
from pcli.system import caller

# These may hold secrets, so they are filled in only when used.
_FILLED_ON_USE = re.compile(
    r"mail\.(host|sender|user|password)|(recipients|connections)\..*|broker|ping|watchdogs\..*\.(to|subject|text)"
)
_STATE_DIR_LINE = re.compile(r"^state_dir[ \t]*:.*", re.I | re.M)


def read_settings_file(
    root: Path, variables: dict[str, str] | None = None, unread: Collection[str] = ()
) -> SettingsReading | None:
    """None for a file with nothing in it but comments. `variables` replace .env and the caller's."""
    problems, text = ProblemList(SETTINGS_FILE), settings_text(root)
    source = read_source(root / SETTINGS_FILE, problems)
    documents = [each for each in source.documents if not is_empty(each)]
    if source.whole and not documents and not problems.found:
        return None
    if not source.whole:
        documents = _state_dir_alone(root / SETTINGS_FILE)
    for extra in documents[1:]:
        problems.add("syntax", extra.line, f"{SETTINGS_FILE} holds one document. Remove the `---` above.")
    try:
        pairs = mapping_of(documents[0], SETTINGS_FILE, problems).pairs if documents else []
    except Refused:
        pairs = []
    environment = cache(lambda: read_dotenv(root) | caller.environment() if variables is None else variables)
    converters = {key: _filling(each, environment) for key, each in keys_of(Settings).converters.items()}
    pairs = [(key, node) for key, node in pairs if not key.text.lower().startswith("x-")]
    pairs = [(key, node) for key, node in pairs if key.text.lower() not in unread]
    found = read_keys(pairs, converters | {"chain_defaults": _chain_defaults}, problems)
    for key, message in list(_mistakes(found.values)):
        problems.add("bad-value", found.lines[key], message)
        found.values.pop(key, None)
    has_one_source = not environment.cache_info().currsize and settings_text(root) == text
    return SettingsReading(
        msgspec.convert(found.values, Settings),
        sorted(problems.found, key=lambda each: each.line or 0),
        text if has_one_source else None,
    )


def _state_dir_alone(path: Path) -> list[Node]:
    """The last good settings are kept in the state, so this one line matters most in a broken file."""
    try:
        line = _STATE_DIR_LINE.search(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError:
        return []
    return parse_source(line[0], ProblemList("")).documents if line else []


def _filling(convert: Converter, environment: Callable[[], dict[str, str]]) -> Converter:
    def filled(node: Node, path: str, problems: ProblemList) -> Node:
        if isinstance(node, Mapping):
            pairs = [(key, filled(item, f"{path}.{key.text.lower()}", problems)) for key, item in node.pairs]
            return Mapping(pairs, node.line, node.braces)
        if isinstance(node, Sequence):
            return Sequence([filled(item, path, problems) for item in node.items], node.line)
        if "${" not in node.text:
            return node
        for placeholder in find_placeholders(node.text):
            if placeholder.root != "env":
                message = f"{placeholder} means nothing in `{path}`. Settings take only ${{env.NAME}}."
                raise problems.refuse("bad-placeholder", node.line, message)
        if _FILLED_ON_USE.fullmatch(path):
            return node
        try:
            return Scalar(fill(node.text, Scope(environment())), node.line, plain=False)
        except PcError as error:
            advice = "" if error.place else "Set it in .env."
            raise problems.refuse("bad-value", node.line, f"`{path}`: {error} {advice}") from None

    return lambda node, key, problems: convert(filled(node, key, problems), key, problems)


def _chain_defaults(node: Node, key: str, problems: ProblemList) -> dict[str, Any]:
    """Judged here, where the lines are known, and kept as typed for each chain to read."""
    from pcli.chains.read_chain import read_chain_defaults

    read = read_chain_defaults(node, key, problems).values
    pairs = node.pairs if isinstance(node, Mapping) else []
    return {name.text.lower(): as_data(value) for name, value in pairs if name.text.lower() in read}


def _mistakes(values: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not values.get("state_dir", ".").strip():
        yield "state_dir", "`state_dir` has no value."
    try:
        if not shlex.split(values.get("shell", "sh")):
            yield "shell", "`shell` has no value."
    except ValueError as error:
        yield "shell", f"`shell` cannot be split into words: {error}."
    if (ping := values.get("ping")) is not None and not ping.lower().startswith(
        ("http://", "https://", "${")
    ):
        yield "ping", "`ping` must be a URL that begins with https:// or http://."
    if values.get("worker_timeout", 2) < 2:
        yield (
            "worker_timeout",
            "`worker_timeout` must be 2s or more, or workers would be lost between two beats.",
        )
    for name, watchdog in values.get("watchdogs", {}).items():
        if sum(bool(watchdog.get(key)) for key in ("every", "cron", "daily")) > 1:
            yield "watchdogs", f"the watchdog {name} takes only one of `every`, `cron` and `daily`."
        elif watchdog.get("every") == 0:
            yield "watchdogs", f"the watchdog {name} needs an `every` of more than 0."
    for key in ("recipients", "connections"):
        for name in (name for name, value in values.get(key, {}).items() if not value):
            yield key, f"`{name}` under `{key}` has no value."


def settings_line(root: Path, *keys: str) -> int:
    """The line of a nested key of pc.yaml, or of the nearest key above it."""
    node: Node | None = next(iter(read_source(root / SETTINGS_FILE, ProblemList("")).documents), None)
    line = 1
    for key in keys:
        pairs = node.pairs if isinstance(node, Mapping) else []
        line, node = next(
            ((k.line, item) for k, item in pairs if k.text.lower() == key.lower()), (line, None)
        )
    return line
