"""Any database that SQLAlchemy can reach, as the source of a query."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from pcli.errors import StepError
from pcli.warehouse.databases.source import OutOfRange, SourceQuery
from pcli.warehouse.databases.target import BATCH_ROWS, NO_VALUES, Column, DatabaseError, Row, Values
from pcli.warehouse.sqltext import check_parameters, enclose, statements, tokens_of

_LOOKS_BOUND = re.compile(r"(?<![:\w$\\]):[\w$]+(?![:\w$])")  # to SQLAlchemy, also inside a string
# By the codes of MySQL's protocol.
_MYSQL_TYPES = {
    **dict.fromkeys((1, 2, 3, 8, 9, 13), "integer"), **dict.fromkeys((0, 246), "decimal"),
    4: "float", 5: "double", 7: "timestamp", 10: "date", 12: "datetime",
}  # fmt: skip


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
    scheme, _, rest = url.partition("://")
    if lack := driver_lack(scheme.lower()):
        raise StepError(f"the source cannot be opened. {lack}")
    try:
        engine = sqlalchemy.create_engine(f"{scheme.lower()}://{rest}", poolclass=sqlalchemy.NullPool)
    except (SQLAlchemyError, ValueError):
        # The library's message could quote the password.
        hint = "In a password, write % as %25, @ as %40 and / as %2F."
        raise DatabaseError("the source's URL cannot be read.", hint=hint) from None
    with _errors():
        connection = engine.connect()
    with connection:  # it ends with a rollback
        with _errors():
            kind = MysqlQuery if engine.dialect.name in ("mysql", "mariadb") else AnyQuery
            opened = kind(connection, query, values)
        with opened.results:
            yield opened


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, TypeError) as error:  # a driver takes the URL's options as its arguments
        cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
        raise DatabaseError(f"the source says: {' '.join(map(str, cause.args))}") from None


class AnyQuery(SourceQuery):
    def __init__(self, connection: sqlalchemy.Connection, query: str, values: Values) -> None:
        self._connection, self._query, self._values = connection, query, values
        self.results = ExitStack()  # one that is half read must be closed before its connection
        self._source = f"{enclose(query)} pc_source"  # Oracle takes no AS here
        result = self._run(f"SELECT * FROM {self._source} WHERE 1 = 0")
        self._codes: list[Any] = [each[1] for each in result.cursor.description]
        self.columns = [Column(name, "") for name in list(result.keys())]
        result.close()

    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        with _errors():
            result = self._run(self._selection(clause), values, yield_per=BATCH_ROWS)
            self.results.callback(result.close)
            for rows in result.partitions(BATCH_ROWS):
                yield list(map(tuple, rows))

    def first(self, selected: str, clause: str, values: Values = NO_VALUES) -> Row | None:
        source = self._text(f"{self._source} {clause}", values)
        with _errors():  # SQLAlchemy knows each database's word for LIMIT
            select = sqlalchemy.select(self._text(selected, values)).select_from(source).limit(1)
            row = self._connection.execute(select).first()
        return None if row is None else tuple(row)

    def quote(self, name: str) -> str:
        dialect = self._connection.dialect
        spelled = dialect.denormalize_name(name) if dialect.requires_name_normalize else name
        # For some drivers it doubles each %, which `_text` has done again.
        return dialect.identifier_preparer.quote_identifier(spelled).replace("%%", "%")

    def as_number(self, expression: str) -> str:
        return f"CAST({expression} AS DECIMAL(38, 10))"

    def length(self, expression: str) -> str:
        length = sqlalchemy.func.char_length(sqlalchemy.literal_column("x"))
        return str(length.compile(self._connection)).replace("(x)", f"({expression})")

    def _selection(self, clause: str) -> str:
        return f"SELECT * FROM {self._source} {clause}" if clause else self._query

    def _run(self, sql: str, values: Values = NO_VALUES, **options: Any) -> sqlalchemy.CursorResult[Any]:
        return self._connection.execute(self._text(sql, values), execution_options=options)

    def _text(self, sql: str, values: Values) -> sqlalchemy.TextClause:
        known = {**self._values, **values}
        check_parameters(sql, known)
        parts, used = [], {}
        for kind, text in tokens_of(sql, None):
            if kind == "parameter":
                used[text[1:].lower()] = known[text[1:].lower()]
            parts.append(text.lower() if kind == "parameter" else _LOOKS_BOUND.sub(r"\\\g<0>", text))
        return sqlalchemy.text("".join(parts)).bindparams(**used)


class MysqlQuery(AnyQuery):
    """MySQL and MariaDB, whose drivers would change some values."""

    def __init__(self, connection: sqlalchemy.Connection, query: str, values: Values) -> None:
        for statement in (
            "SET SESSION net_write_timeout = 86400",  # or it hangs up while the warehouse is busy
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        ):
            connection.exec_driver_sql(statement)
        super().__init__(connection, query, values)
        self.columns = [
            column._replace(type=_MYSQL_TYPES.get(code, "text"))
            for column, code in zip(self.columns, self._codes, strict=True)
        ]

    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        menders = {at: _MENDERS[code] for at, code in enumerate(self._codes) if code in _MENDERS}
        for rows in super().rows(clause, values):
            if not menders:
                yield rows
                continue
            columns: list[Any] = list(zip(*rows, strict=True))
            for at, mend in menders.items():
                columns[at] = [None if value is None else mend(value) for value in columns[at]]
            yield list(zip(*columns, strict=True))

    def _selection(self, clause: str) -> str:
        """The server sends only six digits of a FLOAT, so those are fetched as doubles."""
        if all(column.type != "float" for column in self.columns):
            return super()._selection(clause)
        listed = (self.quote(each.name) + " + 0e0" * (each.type == "float") for each in self.columns)
        query = statements(self._query)[0]
        # Inside brackets, ORDER BY counts only with a LIMIT.
        needs_limit = not clause and re.search(r"\border by\b(?!.*\b(?:limit|fetch)\b[^()]*$)", query.bare)
        inner = enclose(f"{query.text}\nLIMIT {2**63 - 1}" if needs_limit else query.text)
        return f"SELECT {', '.join(listed)} FROM {inner} pc_source {clause}"


def _short_float(value: float) -> float:
    """The shortest number that is stored as the same four bytes: 0.1, and not 0.10000000149."""
    stored = struct.pack("f", value)
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((each for each in shorter if abs(each) < 3.4e38 and struct.pack("f", each) == stored), value)


def _clock_time(value: timedelta) -> str:
    """As the server shows a TIME, like -26:00:00."""
    minutes, seconds = divmod(abs(value) // timedelta(seconds=1), 60)
    fraction = f".{abs(value).microseconds:06}" * bool(value.microseconds)
    return f"{'-' * (value < timedelta())}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"


def _moment(value: object) -> object:
    """The driver leaves a date like 0000-00-00 as text."""
    return OutOfRange(value) if isinstance(value, str) else value


_MENDERS: dict[int, Callable[[Any], object]] = {
    4: _short_float, 7: _moment, 10: _moment, 11: _clock_time, 12: _moment,
}  # fmt: skip
