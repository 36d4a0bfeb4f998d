"""A test's databases: an empty one of the same kind for each connection, and the rows that it is given."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from pcli.core.connections import SCHEMES
from pcli.core.placeholders import Scope, checked_url, fill_url
from pcli.core.settings import Settings
from pcli.errors import PcError, StepError
from pcli.system import scratch
from pcli.testing.reading import Rows
from pcli.testing.rows import text_of, typed
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database
from pcli.warehouse.db.registry import column_of, connect
from pcli.warehouse.specs import OWN_PREFIX, Kind
from pcli.warehouse.sqltext import dialect_of_url, quote

WAREHOUSE = "warehouse"
# Within its database it may do all. It cannot reach the server's files, programs, roles or other databases.
_ROLE = "pg_database_owner"
_PC_TABLES = "SELECT count(*) FROM pg_class WHERE starts_with(relname, :prefix)"


def scratch_connections(
    settings: Settings,
    variables: Mapping[str, str],
    root: Path,
    used: Mapping[str, bool],
    postgres: str | None,
    cleanup: ExitStack,
) -> dict[str, str]:
    """A stand-in's URL for each connection. No host, login or key of the real one is in it.

    `used` has those that the test works on, each with whether a step may write there.
    """
    found, servers = {}, dict[str, str]()
    for name, url in settings.all_connections.items():
        with suppress(StepError):
            url = fill_url(url, Scope(variables))
        scheme, is_url, rest = url.strip().partition("://")
        dialect = dialect_of_url(url) if is_url else None
        if scheme.lower() in SCHEMES:
            found[name] = (root / scratch.REMOTE / name).as_uri()
        elif dialect in ("sqlite", "duckdb"):
            path = root / scratch.inside(root, rest[1:].replace("${", "{"))
            found[name] = f"{dialect}:///{path}"
            if path.is_file():  # it has come along from chains/
                path.unlink()
        elif dialect == "postgres" and name in used:
            servers[url] = found[name] = servers.get(url) or _new_database(name, postgres, settings, cleanup)
        elif used.get(name):
            raise _no_stand_in(name, url)
        else:
            found[name] = f"sqlite:///{root / f'_{name}.db'}"
    return found


def _no_stand_in(name: str, url: str) -> PcError:
    if "${" in url.partition("://")[0]:
        variable = url.partition(".")[2].partition("}")[0]
        return PcError(
            f"a test reads no .env, so it cannot tell what kind of database {name} is.",
            hint=f'Give it a URL of that kind, like `env: {{{variable}: "postgresql://"}}`.',
        )
    return PcError(f"pc cannot make an empty database like {name}.", hint="Mock the steps that write there.")


def _new_database(name: str, server: str | None, settings: Settings, cleanup: ExitStack) -> str:
    """Beside the one that the user has named, so that nothing which was there is ever emptied."""
    if not server:
        raise PcError(
            f"{name} is PostgreSQL, so the test needs a scratch database.",
            hint="Name one with --postgres URL or PC_TEST_POSTGRES. Or give a load's rows under `sources`.",
        )
    if dialect_of_url(checked_url(server, "--postgres")) != "postgres":
        raise PcError("--postgres takes a URL like postgresql://user:password@host/scratch.")
    is_real = PcError("--postgres names a database that is in use.", hint="Name a scratch database.")
    if server in settings.all_connections.values():
        raise is_real
    new = f"pc_test_{os.urandom(8).hex()}"
    with connect(server) as db:
        if db.value(_PC_TABLES, {"prefix": OWN_PREFIX}):
            raise is_real
        try:
            db.execute(f"CREATE DATABASE {new} TEMPLATE template0")
        except StepError as error:
            raise PcError(error.message, hint="The account of --postgres needs the right CREATEDB.") from None
        cleanup.callback(_drop, server, new)
        db.execute(f"GRANT ALL ON DATABASE {new} TO {_ROLE}")
    parts = urlsplit(server)
    kept = [
        each for each in parts.query.split("&") if each.partition("=")[0] not in ("", "dbname", "options")
    ]
    return f"postgresql://{parts.netloc}/{new}?" + "&".join([*kept, f"options=-crole%3D{_ROLE}"])


def _drop(server: str, name: str) -> None:
    with connect(server) as db:
        db.execute(f"DROP DATABASE {name} WITH (FORCE)")


def split_table(typed_name: str, connections: Collection[str]) -> tuple[str, str]:
    """The connection and the table of `erp.orders`. With no connection before it, it is the warehouse's."""
    first, _, rest = typed_name.partition(".")
    return (first.lower(), rest) if rest and first.lower() in connections else (WAREHOUSE, typed_name)


def put_rows(url: str, name: str, rows: Rows, kinds: Mapping[str, Kind]) -> None:
    """They become all that the table holds. If it is not there, it is made with these columns."""
    with connect(url) as db, db.table_lock([]), db.transaction():
        if not _has_table(db, name):
            if not kinds:
                raise PcError(f"no row tells which columns {name} has.", hint="Create it in a `setup` file.")
            columns = ", ".join(f"{quote(each.lower())} {db.types[kind]}" for each, kind in kinds.items())
            db.execute(f"CREATE TABLE {db.table(name.lower()).sql} ({columns})")
        table = db.table(name)
        db.execute(f"DELETE FROM {table.sql}")
        for row in rows:
            named = [column_of(table, each) for each in row]
            values = {
                f"v{place}": _storable(text_of(cell), column.kind)
                for place, (column, cell) in enumerate(zip(named, row.values(), strict=True))
            }
            names = ", ".join(quote(column.name) for column in named)
            db.execute(f"INSERT INTO {table.sql} ({names}) VALUES (:{', :'.join(values)})", values)


def _has_table(db: Database, name: str) -> bool:
    """Makes its schema, if that is missing."""
    try:
        return bool(db.table(name).columns)
    except StepError:
        db.execute(f"CREATE SCHEMA {quote(name.rpartition('.')[0].lower())}")
        return False


def _storable(text: str | None, kind: Kind | None) -> object:
    value = None if text is None else typed(text, kind)
    return value if value is None or isinstance(value, bool) else as_text(value)
