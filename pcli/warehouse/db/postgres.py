"""PostgreSQL as a warehouse, and as a source."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus, Format
from psycopg.sql import Literal
from psycopg.types.string import TextLoader

from pcli.errors import StepError
from pcli.warehouse.db.base import (
    BATCH_ROWS,
    NO_VALUES,
    BusyError,
    Column,
    Columns,
    Database,
    DatabaseError,
    Index,
    InTransactionError,
    OutOfRange,
    QueryResult,
    ReadOnlyError,
    Row,
    Table,
    Values,
)
from pcli.warehouse.db.column_limits import Limit, SqlLimit, limit_of, sql_limit_of
from pcli.warehouse.progress import say_waiting
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.sqltext import check_parameters, number_list, quote, replace_parameters

NAME_BYTES = 63  # the server would silently cut a longer name
_CONNECT_PATIENCE = "15"  # seconds
_COPY_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_BOOKKEEPING_LOCK = ""  # no table has this name

_ERRORS: dict[str | None, type[DatabaseError]] = {
    "25006": ReadOnlyError, "25001": InTransactionError, "2D000": InTransactionError,
}  # fmt: skip
_NO_PRIVILEGE = "42501"

_FIND_TABLE = """
SELECT c.oid, c.relname, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE lower(c.relname) = lower(:name) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND CASE WHEN :schema = '' THEN pg_table_is_visible(c.oid) ELSE n.nspname = :schema END
ORDER BY c.relname = :name DESC LIMIT 1"""
_COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = :oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_INDEXES = """
SELECT c.relname,
       ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY AS k (number, place)
             JOIN pg_attribute ON attrelid = i.indrelid AND attnum = k.number
             WHERE i.indpred IS NULL AND i.indexprs IS NULL ORDER BY k.place),
       concat_ws('; ',
           CASE WHEN c.reltablespace <> 0 OR current_setting('default_tablespace') <> ''
                THEN format('SET LOCAL default_tablespace = %L', coalesce(s.spcname, '')) END,
           replace(pg_get_indexdef(i.indexrelid), ' ON ONLY ', ' ON '),
           CASE WHEN c.reltablespace <> 0 OR current_setting('default_tablespace') <> ''
                THEN 'SET LOCAL default_tablespace TO DEFAULT' END,
           'COMMENT ON INDEX ' || c.oid::regclass || ' IS '
               || quote_literal(obj_description(c.oid, 'pg_class')),
           CASE WHEN i.indisclustered
                THEN format('ALTER TABLE %s CLUSTER ON %I', i.indrelid::regclass, c.relname) END,
           (SELECT string_agg(format('ALTER INDEX %s ALTER %s SET STATISTICS %s',
                                     c.oid::regclass, attnum, attstattarget), '; ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = c.oid AND attstattarget >= 0)),
       NOT (i.indisunique OR i.indisexclusion OR c.relispartition)
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid LEFT JOIN pg_tablespace s ON s.oid = c.reltablespace
WHERE i.indrelid = to_regclass(:table) ORDER BY 1"""
_UNIDENTIFIED = """
SELECT c.oid::regclass::text FROM pg_class c
WHERE c.relkind = 'r' AND c.relreplident = 'd' AND pg_has_role(c.relowner, 'USAGE')
  AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = c.oid AND indisprimary)
  AND (c.oid IN (SELECT to_regclass(name) FROM unnest(CAST(:tables AS text[])) AS name)
       OR starts_with(c.relname, '_pc_')
          AND c.relnamespace = to_regnamespace(quote_ident(current_schema())))"""
_IS_LOCKED = """
SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted
  AND (classid::bigint << 32 | objid::bigint) = :key"""
_NESTED_KINDS = """
SELECT oid, CASE typcategory WHEN 'A' THEN 'user-defined[]' WHEN 'C' THEN 'record' ELSE 'user-defined' END
FROM pg_type WHERE oid IN {}"""
# The driver's values are used only for these. Its others are lossy, or show as Python writes them.
_KNOWN_TYPES = {"bool", "int2", "int4", "int8", "oid", "numeric", "float4", "float8", "bytea"}
_MOMENTS = {"date", "timestamp", "timestamptz"}
_JSON = {"json", "jsonb"}
# Classes of SQLSTATE: a lost connection, a deadlock, too few resources, a lock, and a server's shutdown.
_BUSY_STATES = ("08", "40", "53", "55P03", "57")


class Postgres(Database):
    dialect = "postgres"
    name_bytes = NAME_BYTES
    types = {
        "text": "text", "integer": "bigint", "decimal": "numeric",
        "date": "date", "timestamp": "timestamp", "boolean": "boolean",
    }  # fmt: skip
    keeps_zone = True

    def __init__(self, url: str) -> None:
        self._cursor_numbers = itertools.count()
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            # The library's message would quote the password.
            hint = "In a password, write % as %25, @ as %40, / as %2F and a space as %20."
            raise DatabaseError("the PostgreSQL URL cannot be read.", hint=hint) from None
        patience = given.get("connect_timeout") or os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_PATIENCE
        with _errors():
            self._connection = psycopg.connect(
                url,
                autocommit=True,
                prepare_threshold=None,
                client_encoding="utf8",
                connect_timeout=patience,
                fallback_application_name="pc",
            )
        for each in psycopg.adapters.types:
            if each.name not in _KNOWN_TYPES | _MOMENTS | _JSON:
                self._connection.adapters.register_loader(each.oid, TextLoader)
        # The driver reads no other style. The order of day and month in a user's SQL stays as it is.
        self.execute("SET DateStyle = ISO")
        # So that the server stops a killed step's statement, and frees its locks. Old servers cannot.
        with suppress(DatabaseError):
            self.execute("SET client_connection_check_interval = 1000")

    def _bound(self, sql: str, values: Values) -> bytes:
        """The driver quotes the values. Bound by the server, they would not work in DDL or `:x IS NULL`."""
        check_parameters(sql, values, self.dialect)
        return replace_parameters(
            sql, lambda name: Literal(values[name]).as_string(self._connection), self.dialect
        ).encode()

    def run(self, sql: str, values: Values = NO_VALUES) -> QueryResult:
        with _errors():
            return _result(self._connection.execute(self._bound(sql, values)))

    def stream(self, query: str, values: Values = NO_VALUES) -> QueryResult:
        name = f"pc_{next(self._cursor_numbers)}"
        self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {query}", values)

        def batches() -> Iterator[list[Row]]:
            while batch := self.rows(f"FETCH {BATCH_ROWS} FROM {name}"):
                yield batch
            self.execute(f"CLOSE {name}")

        return QueryResult(self.run(f"FETCH 0 FROM {name}").names, batches())

    def append(
        self,
        table: Table,
        names: Sequence[str],
        request: int,
        batches: Iterable[Columns],
        positions: Iterator[int],
    ) -> None:
        statement = f"COPY {table.sql} ({', '.join(map(quote, names))}, {ROW}, {REQUEST}) FROM STDIN"
        line_end = f"\t{request}\n"
        with _errors(), self._connection.cursor().copy(statement.encode()) as copy:
            for columns in batches:
                numbers = map(repr, itertools.islice(positions, len(columns[0])))
                rows = zip(*map(_copy_text, columns), numbers, strict=True)
                copy.write((line_end.join(map("\t".join, rows)) + line_end).encode())

    def write_csv(self, query: str, values: Values, path: Path, separator: str) -> int:
        """Through libpq's own calls, since the driver's `copy` takes several times as long for each row."""
        statement = f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER, DELIMITER :_pc_separator)"
        link = self._connection.pgconn
        with _errors(), path.open("wb", buffering=2**18) as file:
            result = link.exec_(self._bound(statement, {**values, "_pc_separator": separator}))
            if result.status == ExecStatus.COPY_OUT:
                read, write = link.get_copy_data, file.write
                while (line := read(0))[0] > 0:
                    write(line[1])
                *_, result = iter(link.get_result, None)
            if result.status != ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(result)
        return result.command_tuples or 0

    def table(self, name: str) -> Table:
        typed_schema, _, name = name.rpartition(".")
        if len(name.encode()) > NAME_BYTES:
            raise StepError(f"the table name {name} is longer than the {NAME_BYTES} bytes of PostgreSQL.")
        schema = typed_schema and self._schema(typed_schema)
        columns: list[Row] = []
        if found := self.rows(_FIND_TABLE, {"name": name, "schema": schema}):
            oid, name, schema = found[0]
            columns = self.rows(_COLUMNS, {"oid": oid})
        if schema == self.value("SELECT current_schema()"):
            schema = ""
        return Table(name, schema, tuple(Column(*column) for column in columns))

    def _schema(self, typed: str) -> str:
        found: str | None = self.value(
            "SELECT nspname FROM pg_namespace WHERE lower(nspname) = lower(:name) ORDER BY nspname <> :name",
            {"name": typed},
        )
        if found is None:
            raise StepError(
                f"the database has no schema {typed}.", hint="Create it first, as in an sql step."
            )
        return found

    def indexes(self, table: Table) -> list[Index]:
        found = self.rows(_INDEXES, {"table": table.sql})
        return [Index(name, tuple(columns), text, is_plain) for name, columns, text, is_plain in found]

    def type_of(self, query: str, values: Values) -> str:
        return str(self.value(f"SELECT format_type(pg_typeof(({query})), -1)", values))

    def declared_types(self, query: str, values: Values) -> list[str]:
        with _errors():
            columns = self._connection.execute(self._bound(f"{query} LIMIT 0", values)).description or []
        unknown = [each.type_code for each in columns if not psycopg.adapters.types.get(each.type_code)]
        named: dict[int, str] = dict(self.rows(_NESTED_KINDS.format(number_list(unknown)))) if unknown else {}
        return [named.get(each.type_code, each.type_display) for each in columns]

    def utc_offset(self, clock: datetime) -> timedelta:
        moment: datetime = self.value("SELECT CAST(:clock AS timestamptz)", {"clock": clock})
        return moment.utcoffset() or timedelta()

    def make_replicable(self, tables: Iterable[Table]) -> None:
        for (name,) in self.rows(_UNIDENTIFIED, {"tables": [each.sql for each in tables]}):
            self.execute(f"ALTER TABLE {name} REPLICA IDENTITY FULL")

    def analyze(self, table_sql: str) -> None:
        self.execute(f"ANALYZE {table_sql}")

    def limit_of(self, column: Column) -> Limit | None:
        return limit_of(column.type)

    def sql_limit_of(self, column: Column, given: Column, expression: str) -> SqlLimit | None:
        return sql_limit_of(column.type, given.type, expression)

    @contextmanager
    def notices(self, hear: Callable[[str, bool], None]) -> Iterator[None]:
        def pass_on(notice: psycopg.errors.Diagnostic) -> None:
            parts = notice.message_primary, notice.message_detail, notice.message_hint
            hear(" ".join(filter(None, parts)), notice.severity_nonlocalized == "WARNING")

        self._connection.add_notice_handler(pass_on)
        try:
            yield
        finally:
            self._connection.remove_notice_handler(pass_on)

    @contextmanager
    def table_lock(self, writes: Iterable[str], reads: Iterable[str] = ()) -> Iterator[None]:
        modes = dict.fromkeys(reads, "_shared") | dict.fromkeys(writes, "")
        try:
            for name, mode in sorted(modes.items()):  # one order for all, so no deadlock
                if not self.value(f"SELECT pg_try_advisory_lock{mode}({_lock_key(name)})"):
                    say_waiting(name)
                    self.execute(f"SELECT pg_advisory_lock{mode}({_lock_key(name)})")
            yield
        finally:
            with suppress(DatabaseError):
                self.execute("SELECT pg_advisory_unlock_all()")

    def is_written(self, table: str) -> bool:
        return bool(self.value(_IS_LOCKED, {"key": _lock_key(table)}))

    def lock_bookkeeping(self) -> None:
        self.execute(f"SELECT pg_advisory_xact_lock({_lock_key(_BOOKKEEPING_LOCK)})")

    def restore_session(self) -> None:
        self.execute("RESET ROLE; RESET search_path")

    def begin(self, *, snapshot: bool) -> None:
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if snapshot else "BEGIN")

    def is_in_transaction(self) -> bool:
        return self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def close(self) -> None:
        self._connection.close()


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        parts = [error.diag.message_primary or str(error), error.diag.message_detail, error.diag.message_hint]
        text = " ".join(" ".join(part.split()).rstrip(".") + "." for part in parts if part)
        needs = "A step that writes needs CREATE on the schema, and a load must own its target table."
        lacks_right = error.sqlstate == _NO_PRIVILEGE and ("owner" in text or "schema" in text)
        state = error.sqlstate
        is_busy = state.startswith(_BUSY_STATES) if state else isinstance(error, psycopg.OperationalError)
        kind = _ERRORS.get(state, BusyError if is_busy else DatabaseError)
        sendable = f"PostgreSQL: {type(error).__name__}."
        raise kind(f"PostgreSQL: {text}", hint=needs if lacks_right else "", sendable=sendable) from error


def _result(cursor: psycopg.Cursor[Row]) -> QueryResult:
    def batches() -> Iterator[list[Row]]:
        with _errors():
            while cursor.description and (batch := cursor.fetchmany(BATCH_ROWS)):
                yield batch

    return QueryResult([column.name for column in cursor.description or ()], batches(), cursor.rowcount)


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"pc {name}".encode()).digest()[:7])


def _copy_text(column: Sequence[str | None]) -> Sequence[str]:
    """In the text format of COPY."""
    with suppress(TypeError):  # from a None
        joined = "".join(column)  # type: ignore[arg-type]
        if not any(special in joined for special in _COPY_ESCAPES):
            return column  # type: ignore[return-value]
    joined = "".join(filter(None, column))
    for special, escape in _COPY_ESCAPES.items():
        if special in joined:
            column = [value and value.replace(special, escape) for value in column]
    return ["\\N" if value is None else value for value in column]


class PostgresSource(Postgres):
    """Reads values with no loss. The driver's own way rounds some, and fails on others."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        # Whatever the database or the role has set.
        self.execute("SET IntervalStyle = postgres; SET extra_float_digits = 3")
        register = self._connection.adapters.register_loader
        for each in psycopg.adapters.types:
            register(each.array_oid, TextLoader)
        for name in _JSON:
            register(name, TextLoader)
        for name in _MOMENTS:
            register(name, _MomentLoader)

    def parse(self, column: Column, text: str) -> object:
        if found := psycopg.adapters.types.get(column.type.partition("(")[0].removesuffix("[]")):
            oid = found.array_oid if column.type.endswith("]") else found.oid
            with suppress(psycopg.Error):
                return self._parser.get_loader(oid, Format.TEXT).load(text.encode())
        return text

    @cached_property
    def _parser(self) -> psycopg.abc.Transformer:
        """With the loaders that a source had before format 3."""
        cursor = self._connection.cursor()
        for each in psycopg.adapters.types:
            is_kept = each.name in {*_JSON, *_MOMENTS, "interval"}
            for oid in (each.array_oid,) if is_kept else (each.array_oid, each.oid):
                if usual := psycopg.adapters.get_loader(oid, Format.TEXT):
                    cursor.adapters.register_loader(oid, usual)
        return Transformer(cursor)


class _MomentLoader(Loader):
    """A value like infinity costs only its own row."""

    def __init__(self, oid: int, context: psycopg.abc.AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, Format.TEXT)
        assert usual
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> object:
        try:
            return self._load(data)
        except psycopg.DataError:
            return OutOfRange(bytes(data).decode())
