"""The rules for connections, and for the files that name one. Nothing here connects."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pcli.chains.check.placeholders import placeholders_in
from pcli.chains.check.subject import Subject
from pcli.chains.text_files import read_dotenv
from pcli.core.chain import FileItems, Step
from pcli.core.connections import (
    SCHEMES,
    ConnectionKeys,
    key_mistake,
    purpose_of,
    split_file,
    wrong_purpose,
)
from pcli.core.placeholders import Scope, checked_url, fill_url
from pcli.core.process_type import Use, file_uses
from pcli.core.settings import Settings
from pcli.errors import PcError, StepError
from pcli.steps.registry import is_remote
from pcli.system import caller, extras
from pcli.warehouse.source import source_class


def check_connections(subject: Subject, root: Path, settings: Settings) -> None:
    judged: set[str] = set()
    for step, use in _uses(subject):
        params = step.params if step else {}
        key = use.key or next((key for key in ("connection", "source") if params.get(key) == use.name), None)
        try:
            keys = _with_url_filled(settings.connection_keys(use.name), root)
        except StepError as error:
            subject.report("unknown-connection", str(error), step, key)
            continue
        is_first = use.name.lower() not in judged
        judged.add(use.name.lower())
        if mistake := connection_mistake(use.name, keys, root):
            if is_first:
                subject.report("bad-value", mistake, step, key)
        elif key == "env" or not keys.scheme:
            continue
        elif mistake := _use_mistake(use, keys, key):
            subject.report("bad-value", mistake, step, key)
        elif is_first and (lack := _missing_library(use.name, keys)):
            subject.report("missing-extra", lack, step, key)


def _uses(subject: Subject) -> Iterator[tuple[Step | None, Use]]:
    """It reports a file that is named by a URL."""
    files: list[tuple[Step | None, str, str]] = [(None, "start", each) for each in subject.chain.start.file]
    for step, kind, _ in subject.typed.values():
        files += [(step, "for_each", it.file) for it in step.for_each.values() if isinstance(it, FileItems)]
        files += [(step, "file", str(step.params.get("file", "")))] if kind.names_file else []
    for owner, key, file in files:
        try:
            split_file(file)
        except StepError as error:
            subject.report("bad-value", str(error), owner, key)
        yield from ((owner, use) for use in file_uses(file, key) if key != "file")
    yield from (
        (step, use) for step, use in subject.uses if use.how == "connects_to" and "${" not in use.name
    )
    for step in subject.chain.steps:
        for each in placeholders_in(step.params.get("env")):
            if each.root == "connections" and not is_remote(step):  # a worker has its own pc.yaml
                yield step, Use("connects_to", each.path, key="env")


def _with_url_filled(keys: ConnectionKeys, root: Path) -> ConnectionKeys:
    """Unless it names a value that only a run will have."""
    with suppress(PcError):
        variables = read_dotenv(root) | caller.environment() if "${" in keys.url else {}
        return replace(keys, url=fill_url(keys.url, Scope(variables)).strip())
    return keys


def connection_mistake(name: str, typed: ConnectionKeys, root: Path) -> str:
    keys = _with_url_filled(typed, root)
    try:
        if keys.scheme in SCHEMES and "${" not in keys.url:
            checked_url(keys.url, f"the connection {name}")
    except StepError as error:
        return str(error)
    if mistake := key_mistake(keys):
        return f"the connection {name} {mistake}"
    if keys.scheme in SCHEMES or "${" in keys.url:
        return ""
    from pcli.warehouse.db.registry import database_file, missing_driver

    try:
        if source := source_class(keys.url):
            source(keys.url).close()
        else:
            database_file(keys.url, root)
            missing_driver(keys.url, "it")
    except PcError as error:
        return f"the connection {name}: {error}"
    return ""


def _use_mistake(use: Use, keys: ConnectionKeys, key: str | None) -> str:
    from pcli.warehouse.db.registry import driver_of

    with suppress(PcError):  # a broken plug-in has a finding of its own
        is_plug_in = source_class(keys.url)
        actual = "files" if is_plug_in else purpose_of(keys.scheme)
        if actual != use.purpose:
            return str(wrong_purpose(use.name, actual, use.purpose))
        if is_plug_in and not use.only_queries:
            return f"{use.name} is a plug-in's source, which only a load can read."
        is_written = actual == "database" and key != "source" and not use.only_queries
        if is_written and (driver := driver_of(keys.url)) and not driver.open_target:
            return f"{use.name} can only be a `source`: a warehouse is SQLite, PostgreSQL or DuckDB."
    return ""


def _missing_library(name: str, keys: ConnectionKeys) -> str:
    from pcli.warehouse.db.registry import missing_driver

    what = f"the connection {name}"
    if keys.scheme in SCHEMES:
        return extras.lack(SCHEMES[keys.scheme].extra, what)
    try:
        return "" if source_class(keys.url) else missing_driver(keys.url, what)
    except PcError as error:
        return str(error)
