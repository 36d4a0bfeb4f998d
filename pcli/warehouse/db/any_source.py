"""Any database that SQLAlchemy can reach, as the source of a query."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from pcli.errors import StepError
from pcli.warehouse.db import mysql_session
from pcli.warehouse.db.base import (
    BATCH_ROWS,
    NO_VALUES,
    BusyError,
    ClockTime,
    Column,
    DatabaseError,
    OutOfRange,
    Row,
    SourceQuery,
    Values,
)
from pcli.warehouse.sqltext import Dialect, check_parameters, dialect_of_url, enclose, statements, tokens_of

# By the codes of MySQL's protocol.
_MYSQL_TYPES = {
    **dict.fromkeys((1, 2, 3, 8, 9, 13), "integer"), **dict.fromkeys((0, 246), "decimal"),
    4: "float", 5: "double", 7: "timestamptz", 10: "date", 11: "time", 12: "datetime", 16: "bit",
}  # fmt: skip
_MYSQL_BUSY = (1205, 1213)  # a lock, a deadlock
# Whether the clock shows the same at another moment. Clocks go back by an hour, or by half of one.
_IS_REPEATED = "CAST({{0}} AS DATETIME(6)) IN ({})".format(
    ", ".join(f"FROM_UNIXTIME(UNIX_TIMESTAMP({{0}}) + {seconds})" for seconds in (-3600, -1800, 1800, 3600))
)


def driver_lack(scheme: str) -> str:
    """What is wrong if the scheme's driver is not installed. Raises StepError for an unknown scheme."""
    try:
        dialect = sqlalchemy.make_url(f"{scheme}://").get_dialect()
    except (SQLAlchemyError, ValueError):
        raise StepError(
            f"neither pc nor SQLAlchemy knows a database {scheme}://.",
            hint="Write a URL like sqlite:///file.db, postgresql://user@host/database or "
            "mysql+pymysql://user@host/database, or install the package that adds it to SQLAlchemy.",
        ) from None
    try:
        dialect.import_dbapi()
    except ImportError as error:
        if dialect.name in ("mysql", "mariadb") and dialect.driver != "pymysql":
            return f"Its driver is not installed ({error}). Begin the URL with {dialect.name}+pymysql://."
        return f"Its driver is not installed ({error}). Install {dialect.driver} with pip, beside pc."
    return ""


@contextmanager
def open_source(url: str, query: str, values: Values) -> Iterator[SourceQuery]:
    with _session(url, values) as session:
        with _errors():
            opened = (MysqlQuery if session.is_mysql else AnyQuery)(session, query)
        yield opened


def first_row(url: str, query: str, values: Values) -> tuple[list[str], Row | None]:
    """With the names of its columns. The query goes as it is, so it may also be a SHOW."""
    with _session(url, values) as session, _errors():
        result = session.run(query)
        names, row = list(result.keys()), result.fetchone()
        if row is None or not session.is_mysql:
            return names, row and tuple(row)
        description: Sequence[Any] = result.cursor.description
        types = (_MYSQL_TYPES.get(each[1]) for each in description)
        return names, tuple(
            int.from_bytes(cell) if cell and kind == "bit" else cell
            for cell, kind in zip(row, types, strict=True)
        )


class _Session(NamedTuple):
    connection: sqlalchemy.Connection
    dialect: Dialect | None
    values: Values
    results: ExitStack  # one that is half read must be closed before its connection

    @property
    def is_mysql(self) -> bool:
        return self.dialect in ("mysql", "mysql-no-escapes")

    def run(self, sql: str, values: Values = NO_VALUES) -> sqlalchemy.CursorResult[Any]:
        result = self.connection.execute(self.text(sql, values), execution_options={"yield_per": BATCH_ROWS})
        self.results.callback(result.close)
        return result

    def text(self, sql: str, values: Values) -> sqlalchemy.TextClause:
        known = {**self.values, **values}
        check_parameters(sql, known, self.dialect)
        parts, used = [], {}
        for kind, text in tokens_of(sql, self.dialect):
            if kind == "parameter":
                used[text[1:].lower()] = known[text[1:].lower()]
            # SQLAlchemy would bind at any other colon too, even inside a string.
            parts.append(text.lower() if kind == "parameter" else text.replace(":", "\\:"))
        return sqlalchemy.text("".join(parts)).bindparams(**used)


def bound_values(values: Values, dialect: Dialect | None) -> Values:
    """The run date goes as a date, since SQL Server reads such a text as year-day-month in some languages.

    Oracle keeps the text: its to_date(:run_date, …) would turn a date into another, and say nothing.
    """
    if "run_date" not in values or dialect == "oracle":
        return values
    return {**values, "run_date": date.fromisoformat(str(values["run_date"]))}


@contextmanager
def _session(url: str, values: Values) -> Iterator[_Session]:
    scheme, _, rest = url.partition("://")
    if lack := driver_lack(scheme.lower()):
        raise StepError(f"the source cannot be opened. {lack}")
    try:
        engine = sqlalchemy.create_engine(f"{scheme.lower()}://{rest}", poolclass=sqlalchemy.NullPool)
    except (SQLAlchemyError, ValueError):
        # The library's message could quote the password.
        hint = "In a password, write % as %25, @ as %40 and / as %2F."
        raise DatabaseError("the source's URL cannot be read.", hint=hint) from None
    dialect = dialect_of_url(url)
    with ExitStack() as held:
        with _errors(is_connecting=True):
            connection = held.enter_context(engine.connect())  # it ends with a rollback
        if dialect == "mysql":
            with _errors():
                dialect = held.enter_context(mysql_session.snapshot(connection))
        yield _Session(connection, dialect, bound_values(values, dialect), held)


@contextmanager
def _errors(*, is_connecting: bool = False) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        said = (error.orig or error).args
        is_away = error.connection_invalidated or is_connecting
        kind = BusyError if is_away or (said and said[0] in _MYSQL_BUSY) else DatabaseError
        sendable = is_connecting or f"the source says: {type(error).__name__}."
        raise kind(f"the source says: {' '.join(map(str, said))}", sendable=sendable) from None
    except (SQLAlchemyError, TypeError) as error:  # a driver takes the URL's options as its arguments
        raise DatabaseError(f"the source says: {' '.join(map(str, error.args))}") from None
    except RuntimeError as error:  # PyMySQL's, for a kind of password that needs a further package
        if not is_connecting:
            raise
        hint = "Install that package with pip, beside pc."
        raise DatabaseError(f"the source's driver cannot sign in: {error}.", hint=hint) from None


class AnyQuery(SourceQuery):
    def __init__(self, session: _Session, query: str) -> None:
        self._session, self._query = session, query
        self._source = f"{enclose(query, session.dialect)} pc_source"  # Oracle takes no AS here
        result = session.run(f"SELECT * FROM {self._source} WHERE 1 = 0")
        self._description: Sequence[Any] = result.cursor.description
        self.columns = [Column(name, "") for name in list(result.keys())]
        result.close()

    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        with _errors():
            for rows in self._session.run(self._selection(clause), values).partitions(BATCH_ROWS):
                yield list(map(tuple, rows))

    def first(self, selected: str, clause: str, values: Values = NO_VALUES) -> Row | None:
        session = self._session
        source = session.text(f"{self._source} {clause}", values)
        with _errors():  # SQLAlchemy knows each database's word for LIMIT
            select = sqlalchemy.select(session.text(selected, values)).select_from(source).limit(1)
            row = session.connection.execute(select).first()
        return None if row is None else tuple(row)

    def quote(self, name: str) -> str:
        dialect = self._session.connection.dialect
        spelled = dialect.denormalize_name(name) if dialect.requires_name_normalize else name
        # For some drivers it doubles each %, which `text` has done again.
        return dialect.identifier_preparer.quote_identifier(spelled).replace("%%", "%")

    def as_number(self, expression: str) -> str:
        return f"CAST({expression} AS DECIMAL(38, 10))"

    def length(self, expression: str) -> str:
        length = sqlalchemy.func.char_length(sqlalchemy.literal_column("x"))
        return str(length.compile(self._session.connection)).replace("(x)", f"({expression})")

    def _selection(self, clause: str) -> str:
        return f"SELECT * FROM {self._source} {clause}" if clause else self._query


class _Fetch(NamedTuple):
    """How a column of MySQL's comes with no loss."""

    selected: tuple[str, ...] = ("{0}",)  # SQL, of the column's name
    make: Callable[..., object] | None = None  # its value, from those


class MysqlQuery(AnyQuery):
    """MySQL and MariaDB, whose drivers would change some values."""

    def __init__(self, session: _Session, query: str) -> None:
        super().__init__(session, query)
        self._fetches = []
        for at, (_, code, _, size, *_) in enumerate(self._description):
            self.columns[at] = self.columns[at]._replace(type=_MYSQL_TYPES.get(code, "text"))
            self._fetches.append(_fetch(self.columns[at].type, size))

    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        for rows in super().rows(clause, values):
            if not any(each.make for each in self._fetches):
                yield rows
                continue
            fetched = zip(*rows, strict=True)
            columns = []
            for selected, make in self._fetches:
                parts = [next(fetched) for _ in selected]
                columns.append(map(make, *parts) if make else parts[0])
            yield list(zip(*columns, strict=True))

    def parsed(self, row: Row) -> Row:
        return tuple(
            _padded_time(cell) if cell and column.type == "time" else cell
            for cell, column in zip(row, self.columns, strict=True)
        )

    def utc_offset(self, clock: datetime) -> timedelta:
        with _errors():
            ((seconds,),) = self._session.run("SELECT UNIX_TIMESTAMP(:at)", {"at": clock})
        return clock.replace(tzinfo=UTC) - _utc(seconds) if seconds else timedelta()

    def _selection(self, clause: str) -> str:
        names = [self.quote(each.name) for each in self.columns]
        listed = [
            sql.format(name) for name, each in zip(names, self._fetches, strict=True) for sql in each.selected
        ]
        if listed == names:
            return super()._selection(clause)
        dialect = self._session.dialect
        query = statements(self._query, dialect)[0]
        # Inside brackets, ORDER BY counts only with a LIMIT.
        needs_limit = not clause and re.search(r"\border by\b(?!.*\b(?:limit|fetch)\b[^()]*$)", query.bare)
        inner = enclose(f"{query.text}\nLIMIT {2**63 - 1}" if needs_limit else query.text, dialect)
        return f"SELECT {', '.join(listed)} FROM {inner} pc_source {clause}"


def _fetch(declared: str, size: int) -> _Fetch:
    return {
        "float": _Fetch(("{0} + 0e0",), _short_float),  # the server would send only six digits
        "bit": _Fetch(("{0} + 0",), partial(_bits, size)),  # some expressions of the type come as digits
        "time": _Fetch(("CAST({0} AS CHAR)",)),
        "date": _Fetch(make=_day),
        "datetime": _Fetch(make=_day),
        # The session keeps the server's zone, on which the query's own conditions rely.
        "timestamptz": _Fetch(("{0}", "UNIX_TIMESTAMP({0})", _IS_REPEATED), _clock_time),
    }.get(declared, _Fetch())


def _short_float(value: float | None) -> float | None:
    """The shortest number that is stored as the same four bytes: 0.1, and not 0.10000000149."""
    if value is None:
        return None
    stored = struct.pack("f", value)
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((each for each in shorter if _as_float(each) == stored), value)


def _as_float(value: float) -> bytes | None:
    return struct.pack("f", value) if abs(value) <= 3.4028235e38 else None


def _bits(count: int, number: int | None) -> bytes | None:
    return None if number is None else int(number).to_bytes((count + 7) // 8)


def _day(value: object) -> object:
    """The driver leaves a date like 0000-00-00 as text."""
    return OutOfRange(value) if isinstance(value, str) else value


def _clock_time(clock: object, seconds: int | Decimal, is_repeated: int | None) -> object:
    if not isinstance(clock, datetime):
        return _day(clock)
    moment = ClockTime.combine(clock, clock.time())
    moment.utc, moment.is_repeated = _utc(seconds), bool(is_repeated)
    return moment


def _utc(seconds: int | Decimal) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)  # a float has room for their microseconds


def _padded_time(text: str) -> str:
    whole, _, fraction = text.partition(".")
    return f"{whole}.{fraction:0<6}" if fraction.strip("0") else whole
