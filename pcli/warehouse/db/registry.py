"""The databases that pc knows, by the scheme of their URLs. A driver is imported at its first use.

Steps that only read a warehouse open it here too, and find what they name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from pcli.core.text import first_few
from pcli.errors import StepError, did_you_mean
from pcli.system import extras
from pcli.warehouse.db.base import (
    Access,
    Column,
    Database,
    DatabaseQuery,
    OutOfMemoryError,
    Row,
    SourceQuery,
    Table,
    Values,
)
from pcli.warehouse.db.turns import turn


class DatabaseDriver(NamedTuple):
    """One kind of database. Its openers get the URL or, if it is a file, the full path."""

    scheme: str  # a pattern
    examples: tuple[str, ...]
    is_file: bool
    open_target: Callable[[str, Access], Database] | None  # None if it can only be read
    open_source: Callable[[str, str, Values], AbstractContextManager[SourceQuery]]
    extra: str | None = None  # of pc, which installs its library
    patient_access: Access = "source"  # with which a reader waits for writers as long as it takes
    readers_take_turns: bool = False


def _sqlite(path: str, access: Access) -> Database:
    from pcli.warehouse.db.sqlite import Sqlite

    return Sqlite(Path(path), "read" if access == "source" else access)


def _postgres(url: str, access: Access) -> Database:
    try:
        from pcli.warehouse.db.postgres import Postgres, PostgresSource
    except ImportError as error:
        raise StepError(
            f"PostgreSQL needs psycopg, which cannot be loaded: {error}.",
            hint="In a clone of pc, run: pip install '.[postgres]'",
        ) from error
    kind = PostgresSource if access == "source" else Postgres
    return kind("postgresql://" + url.partition("://")[2])


def _duckdb(path: str, access: Access) -> Database:
    try:
        from pcli.warehouse.db.duckdb import Duckdb
    except ImportError as error:
        raise StepError(
            f"DuckDB cannot be loaded: {error}.", hint="In a clone of pc, run: pip install '.[duckdb]'"
        ) from error
    return Duckdb(Path(path), access)


def _as_source(
    open_database: Callable[[str, Access], Database],
) -> Callable[[str, str, Values], AbstractContextManager[SourceQuery]]:
    @contextmanager
    def open_source(address: str, query: str, values: Values) -> Iterator[SourceQuery]:
        with closing(open_database(address, "source")) as db, db.transaction(snapshot=True):
            db.mark_bad_text()
            yield DatabaseQuery(db, query, values)

    return open_source


def _any_source(url: str, query: str, values: Values) -> AbstractContextManager[SourceQuery]:
    extras.require("sqlalchemy", "this source")
    from pcli.warehouse.db.any_source import open_source

    return open_source(url, query, values)


DRIVERS = (
    DatabaseDriver(
        scheme="sqlite",
        examples=("sqlite:///file.db", "sqlite:////full/path.db"),
        is_file=True,
        open_target=_sqlite,
        open_source=_as_source(_sqlite),
        patient_access="write",
    ),
    DatabaseDriver(
        scheme="duckdb",
        examples=("duckdb:///file.duckdb",),
        is_file=True,
        open_target=_duckdb,
        open_source=_as_source(_duckdb),
        extra="duckdb",
        readers_take_turns=True,
    ),
    DatabaseDriver(
        scheme=r"postgres(ql)?(\+\w+)?",
        examples=("postgresql://user@host/database",),
        is_file=False,
        open_target=_postgres,
        open_source=_as_source(_postgres),
        extra="postgres",
    ),
)
_ANY_OTHER = DatabaseDriver(
    scheme=r"(?!https?$)\w+(\+\w+)?",
    examples=("a source's SQLAlchemy URL",),
    is_file=False,
    open_target=None,
    open_source=_any_source,
    extra="sqlalchemy",
)


def driver_of(url: str) -> DatabaseDriver | None:
    """pc's own come first, then a plug-in's, and then SQLAlchemy. Raises StepError for a broken plug-in."""
    scheme, is_url, _ = url.strip().lower().partition("://")
    if not is_url:
        return None
    own = next((each for each in DRIVERS if re.fullmatch(each.scheme, scheme)), None)
    return own or _plug_in(scheme) or (_ANY_OTHER if re.fullmatch(_ANY_OTHER.scheme, scheme) else None)


@cache
def _plug_in(scheme: str) -> DatabaseDriver | None:
    if not (kind := extras.plug_in("pcli.databases", f"{scheme}://", Database)):  # type: ignore[type-abstract]
        return None
    return DatabaseDriver(scheme, (), kind.is_file, kind, _as_source(kind))


def missing_driver(url: str, what: str) -> str:
    """What must be installed before `what` can open the URL. Raises StepError if no library knows it."""
    if not (driver := driver_of(url)) or not driver.extra:
        return ""
    if (lack := extras.lack(driver.extra, what)) or driver.open_target:
        return lack
    from pcli.warehouse.db.any_source import driver_lack

    lack = driver_lack(url.strip().lower().partition("://")[0])
    return lack and f"{what} cannot be opened. {lack}"


def database_file(url: str, root: Path) -> Path | None:
    """None for a server. Raises StepError for a URL of no known form."""
    driver, address = _locate(url, root)
    return Path(address) if driver.is_file else None


def connect(url: str, root: Path = Path(), access: Access = "create") -> AbstractContextManager[Database]:
    driver, address = _locate(url, root)
    if not driver.open_target:
        raise StepError("pc cannot write to this kind of database.", hint="Use it as a query's `source`.")
    return closing(driver.open_target(address, access))


@contextmanager
def open_query(
    url: str, query: str, values: Values, warehouse: Database, warehouse_url: str
) -> Iterator[SourceQuery]:
    driver, address = _locate(url, Path())
    if driver.is_file and (driver, address) == _locate(warehouse_url, Path()):
        # A second connection's read could hold up the first one's write for ever.
        warehouse.mark_bad_text()
        yield DatabaseQuery(warehouse, query, values)
        return
    with driver.open_source(address, query, values) as opened:
        yield opened


def first_row(url: str, query: str, values: Values) -> tuple[list[str], Row | None]:
    """Of a query that only reads, on any database. With the names of its columns."""
    driver, address = _locate(url, Path())
    if not driver.open_target:
        extras.require("sqlalchemy", "this source")
        from pcli.warehouse.db import any_source

        return any_source.first_row(address, query, values)
    with connect(url) as db, db.transaction(snapshot=True):
        result = db.run(query, values)
        return result.names, next((batch[0] for batch in result.batches if batch), None)


@contextmanager
def turns_in_order(*urls: str) -> Iterator[None]:
    """For a step that reads one DuckDB file and writes another, while a second step may do the reverse."""
    located = (_locate(url, Path()) for url in urls)
    files = sorted({Path(address) for driver, address in located if driver.readers_take_turns})
    with ExitStack() as held:
        for file in files if len(files) > 1 else ():
            with suppress(OSError):  # no step writes in a folder that is read-only or not there
                held.enter_context(turn(file))
        yield


def _locate(url: str, root: Path) -> tuple[DatabaseDriver, str]:
    driver, rest = driver_of(url), url.strip().partition("://")[2]
    if not driver or (driver.is_file and (not rest.startswith("/") or rest in ("/", "/:memory:"))):
        *others, last = (example for each in (*DRIVERS, _ANY_OTHER) for example in each.examples)
        raise StepError(
            "the connection's URL is of no known form.", hint=f"Write {', '.join(others)} or {last}."
        )
    return driver, str((root / Path(rest[1:]).expanduser()).resolve()) if driver.is_file else url.strip()


T = TypeVar("T")


@contextmanager
def connect_to_read(url: str, megabytes_per_thread: int = 40) -> Iterator[Database]:
    """It waits for writers as long as it takes, which SQLite does only for a connection that could write."""
    driver = driver_of(url)
    with connect(url, access=driver.patient_access if driver else "source") as db:
        db.spare_memory(megabytes_per_thread)
        yield db


def in_snapshot(db: Database, work: Callable[[], T]) -> T:
    """Does the work once more, with DuckDB's usual memory, if it cannot be done within the small limit."""
    with suppress(OutOfMemoryError), db.transaction(snapshot=True):
        return work()
    db.spare_memory(None)
    with db.transaction(snapshot=True):
        return work()


def existing_table(db: Database, name: str) -> Table:
    if not (table := db.table(name)).columns:
        raise StepError(f"there is no table {name}.", sendable=True)
    return table


def column_of(table: Table, name: str) -> Column:
    if not (column := table.column(name)):
        names = [each.name for each in table.columns]
        hint = did_you_mean(name, names) or f"It has {first_few(names)}."
        raise StepError(f"{table} has no column {name}.", hint=hint)
    return column
