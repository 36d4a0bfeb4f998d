"""DuckDB as a warehouse, and as a source."""

from __future__ import annotations

import os
import pickle
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import IO

import duckdb

from pcli.errors import StepError
from pcli.system import scratch
from pcli.warehouse.db.base import (
    BATCH_ROWS,
    NO_VALUES,
    Access,
    Column,
    Columns,
    Database,
    DatabaseError,
    Index,
    NoDatabaseError,
    OutOfMemoryError,
    OutOfRange,
    QueryResult,
    ReadOnlyError,
    Row,
    RowHashes,
    Table,
    Values,
)
from pcli.warehouse.db.column_limits import Limit, SqlLimit, duckdb_limit_of, duckdb_sql_limit_of
from pcli.warehouse.db.duckdb_file import open_file
from pcli.warehouse.db.duckdb_inserts import Inserts
from pcli.warehouse.db.number_params import with_numbers
from pcli.warehouse.db.tables import short_hash
from pcli.warehouse.db.turns import is_turn_taken, turn
from pcli.warehouse.sqltext import (
    NO_TRANSACTION_HINT,
    check_parameters,
    enclose,
    quote,
    replace_parameters,
    statements,
)

SCALE = 9  # the decimal places of a column that pc makes
# DuckDB finds a request's rows by the range of each block. An index would only slow the loads down, and
# keep their table from being renamed or altered.
_NEEDLESS_INDEX = re.compile(r"CREATE (?:UNIQUE )?INDEX _pc_(?!key_)")
_ON_TABLE = re.compile(r'^((?:[^"]|"[^"]*")+? ON )(?:[^"( ]|"[^"]*")+')
_DOWNLOAD = re.compile(r"(?:force )?install\b|update extensions\b")
_MAY_REACH_OUT = "SELECT current_setting('enable_external_access')"
_OF_SCHEMA = "database_name = current_database() AND lower(schema_name) = lower(:schema)"
# A value of any type but these, and those below, comes as DuckDB's own text.
_KNOWN_TYPES = re.compile(
    r"BOOLEAN|U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL[(\d,)]*|DOUBLE|VARCHAR|BLOB"
)
# Another version of DuckDB may hash in another way, which this would show.
_KNOWN_HASH = (
    "hash('short', 'a text that is longer', 1::BIGINT, 1.5::DECIMAL(38,9), 1.5::DOUBLE, DATE '2000-01-01', "
    "TIMESTAMP '2000-01-01', true, NULL::VARCHAR)"
)
_OWN_TEXT = "CAST({0} AS VARCHAR)"
# Python's own types would round these, or take infinity for the year 9999.
_LOSSLESS = {
    "FLOAT": "CAST(CAST({0} AS VARCHAR) AS DOUBLE)",
    **dict.fromkeys(
        ("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP WITH TIME ZONE"),
        "CASE WHEN isinf({0}) THEN union_value(text := {0}::VARCHAR)::UNION(moment {1}, text VARCHAR) "
        "WHEN {0} IS NOT NULL THEN union_value(moment := {0}) END",
    ),
}


class Duckdb(Database):
    """The file is opened by the first statement, and a step keeps its turn from then until it closes."""

    dialect = "duckdb"
    types = {
        "text": "VARCHAR", "integer": "BIGINT", "decimal": f"DECIMAL(38,{SCALE})",
        "date": "DATE", "timestamp": "TIMESTAMP", "boolean": "BOOLEAN",
    }  # fmt: skip
    keeps_zone = has_untyped_columns = hashes_rows = True
    most_grouped_rows = 1_000_000

    def __init__(self, path: Path, access: Access) -> None:
        if access != "create" and not path.exists():
            raise NoDatabaseError(path)
        self._path, self._access = path, access
        self._held = ExitStack()
        self._inserts = Inserts(self._free_connection)
        self._unread: weakref.WeakSet[_Batches] = weakref.WeakSet()

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        if self._access in ("create", "write"):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._held.enter_context(turn(self._path))
        connection = self._held.enter_context(closing(open_file(self._path, self._access)))
        connection.execute("SET enable_progress_bar = false")
        # Once off, it stays off for all of this process's connections to the file.
        if (folder := scratch.folder()) and connection.execute(_MAY_REACH_OUT).fetchall()[0][0]:
            connection.execute(
                f"SET allowed_directories = [{literal(folder)}]; SET enable_external_access = false"
            )
        return connection

    def _execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        with _errors(self._path):
            return self._free_connection().execute(sql)

    def _free_connection(self) -> duckdb.DuckDBPyConnection:
        """Waits for an insert that runs in the background, and saves the rows that are still unread."""
        self._inserts.wait()
        while self._unread:
            self._unread.pop().set_aside()
        return self._connection

    def _bound(self, sql: str, values: Values) -> str:
        """With the values as literals, which work in DDL too, and take the type of what they meet."""
        check_parameters(sql, values, self.dialect)
        # Beside a whole number, the text '3.5' would be rounded to 4.
        fractions = {name: value for name, value in values.items() if "." in str(value)}
        sql = with_numbers(sql, fractions, self._is_text, lambda name, _: f"({values[name]})", self.dialect)
        return replace_parameters(sql, lambda name: literal(values[name]), self.dialect)

    def _is_text(self, column: str) -> bool:
        query = "SELECT bool_and(data_type = 'VARCHAR') FROM duckdb_columns() WHERE lower(column_name) ="
        return bool(self._execute(f"{query} {literal(column)}").fetchall()[0][0])

    def run(self, sql: str, values: Values = NO_VALUES) -> QueryResult:
        if _NEEDLESS_INDEX.match(sql):
            return QueryResult([], iter(()))
        if re.search("(?i)install|extensions", sql) and any(
            _DOWNLOAD.match(each.bare) for each in statements(sql, self.dialect)
        ):
            hint = "Install it once with DuckDB's own client. A step can then use it."
            raise DatabaseError("pc does not let DuckDB download an extension.", hint=hint)
        cursor = self._execute(sql := self._bound(sql, values))
        names = [column[0] for column in cursor.description or ()]
        if names in (["Count"], ["Success"]):
            with _errors(self._path):
                rows = cursor.fetchall()
                if cursor.extract_statements(sql)[-1].type != duckdb.StatementType.SELECT:
                    return QueryResult([], iter(()), rows[0][0] if rows else 0)
            return QueryResult(names, iter([rows] if rows else []))
        self._unread.add(batches := _Batches(cursor, self._path))
        return QueryResult(names, batches)

    def append(
        self,
        table: Table,
        names: Sequence[str],
        request: int,
        batches: Iterable[Columns],
        positions: Iterator[int],
    ) -> None:
        with _errors(self._path):
            self._inserts.append(table, names, request, batches, positions)

    def row_hashes(self, table: Table, names: Sequence[str], where: str, count: int) -> RowHashes:
        columns = [column for name in names if (column := table.column(name))]
        hashed = f"SELECT hash(hash({', '.join(quote(each.name) for each in columns)})) AS h FROM {table.sql}"
        with _errors(self._path), self._inserts.limited():
            ((whole, lowest, known),) = self.rows(
                f"SELECT sum(h), min(h >> 32, {count}), {_KNOWN_HASH} FROM ({hashed} WHERE {where})"
            )
        return RowHashes(str(whole), lowest, short_hash(str(known), *(each.type for each in columns)))

    def table(self, name: str) -> Table:
        typed_schema, _, name = name.rpartition(".")
        values = {"name": name, "schema": typed_schema or "main"}
        schema = "main"
        if typed_schema and not (
            schema := self.value(f"SELECT schema_name FROM duckdb_schemas() WHERE {_OF_SCHEMA}", values)
        ):
            raise StepError(
                f"the database has no schema {typed_schema}.", hint="Create it first, as in an sql step."
            )
        found = self.rows(
            f"SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE {_OF_SCHEMA} "
            "AND lower(table_name) = lower(:name) ORDER BY column_index",
            values,
        )
        columns = tuple(Column(*column) for _, *column in found)
        table = Table(found[0][0] if found else name, "" if schema == "main" else schema, columns)
        if table.schema and (catalog := self.value("SELECT current_database()")).lower() == schema.lower():
            return table._replace(catalog=catalog)
        return table

    def indexes(self, table: Table) -> list[Index]:
        listed = self.rows(
            f"SELECT index_name, sql, is_unique FROM duckdb_indexes() WHERE {_OF_SCHEMA} "
            "AND table_name = :name ORDER BY 1",
            {"name": table.name, "schema": table.schema or "main"},
        )
        if table.catalog:  # DuckDB leaves it out, and then cannot read its own definition
            listed = [
                (name, _ON_TABLE.sub(lambda on: on[1] + table.sql, sql), is_unique)
                for name, sql, is_unique in listed
            ]
        return [Index(name, _indexed_columns(sql), sql, not is_unique) for name, sql, is_unique in listed]

    def declared_types(self, query: str, values: Values) -> list[str]:
        return [row[1] for row in self.rows(f"DESCRIBE {query}", values)]

    def upsert_sql(
        self, table: Table, columns: Sequence[str], key: Sequence[str], rows: str, wins: str
    ) -> str:
        """Its ON CONFLICT takes no subquery."""
        is_same = " AND ".join(f"present.{name} = excluded.{name}" for name in key)
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
        return (
            f"MERGE INTO {table.sql} AS present USING ({rows}) AS excluded ON {is_same} "
            f"WHEN MATCHED AND ({wins}) THEN UPDATE SET {updates} WHEN NOT MATCHED THEN INSERT BY NAME"
        )

    def reshape(self, table: Table, retyped: Sequence[Column] = (), without: Sequence[Index] = ()) -> None:
        """Makes the table anew. Until the commit, its indexes would go on seeing what has been deleted."""
        others = [each for each in self.indexes(table) if each not in without]
        definition = self.value(
            f"SELECT sql FROM duckdb_tables() WHERE {_OF_SCHEMA} AND table_name = :name",
            {"name": table.name, "schema": table.schema or "main"},
        )
        self.execute(f"CREATE TEMP TABLE _pc_reshaped AS FROM {table.sql}")
        self.execute(f"DROP TABLE {table.sql}")
        self.execute(definition)
        super().reshape(table, retyped)
        self.execute(f"INSERT INTO {table.sql} FROM _pc_reshaped")
        self.execute("DROP TABLE _pc_reshaped")
        for index in others:
            self.execute(index.definition)

    def widen(self, table: Table, columns: Sequence[Column]) -> None:
        self.reshape(table, columns)

    def same_block(self, one: str, other: str, size: int) -> str:
        """With no equality, DuckDB pairs each row with all that are in its range."""
        return f" AND {one} // {size} = {other} // {size}"

    def lossless(self, query: str, columns: Sequence[Column]) -> str:
        changed = [
            f"{_LOSSLESS.get(declared, _OWN_TEXT).format(quote(name), declared)} AS {quote(name)}"
            for name, declared in columns
            if not _KNOWN_TYPES.fullmatch(declared)
        ]
        return (
            f"SELECT * REPLACE ({', '.join(changed)}) FROM {enclose(query, self.dialect)}"
            if changed
            else query
        )

    def parse(self, column: Column, text: str) -> object:
        if column.type == "INTERVAL":
            return text
        # On a connection of its own, so that the query's rows need not be set aside.
        with _errors(self._path), self._connection.cursor() as other:
            return other.execute(f"SELECT TRY_CAST($1 AS {column.type})", [text]).fetchall()[0][0]

    def spare_memory(self, megabytes_per_thread: int | None) -> None:
        if megabytes_per_thread is None or scratch.folder():  # a test cannot move the folder
            self.execute("RESET memory_limit")
            return
        # Past the limit it uses a folder, which readers must not share.
        ((threads, folder),) = self.rows(
            "SELECT current_setting('threads'), current_setting('temp_directory')"
        )
        self.execute("SET temp_directory = :folder", {"folder": f"{folder}-{os.getpid()}"})
        self.execute(f"SET memory_limit = '{threads * megabytes_per_thread}MB'")

    def write_csv(self, query: str, values: Values, path: Path, separator: str) -> int:
        options = f"FORMAT csv, HEADER, DELIMITER {literal(separator)}, COMPRESSION none"
        written = self.execute(f"COPY ({query}) TO {literal(path)} ({options})", values)
        # A PIVOT becomes several statements, which give no count.
        return written or int(self.value(f"SELECT count(*) FROM ({query})", values))

    def unpadded(self, column: Column) -> str:
        text = super().unpadded(column)
        if not _is_padded(column.type):
            return text
        if column.type == self.types["decimal"]:  # most fit into 64 bits, which become text far sooner
            text = f"coalesce(CAST(TRY_CAST({quote(column.name)} AS DECIMAL(18,{SCALE})) AS text), {text})"
        return f"regexp_replace({text}, '[.]?0+$', '')"

    def limit_of(self, column: Column) -> Limit | None:
        return duckdb_limit_of(column.type)

    def sql_limit_of(self, column: Column, given: Column, expression: str) -> SqlLimit | None:
        is_alike = {column.kind, given.kind} in (
            {"integer"},
            {"decimal"},
            {"integer", "decimal"},
            {"timestamp"},
        )
        return duckdb_sql_limit_of(column.type, given.type, expression) if is_alike else None

    @contextmanager
    def table_lock(self, writes: Iterable[str], reads: Iterable[str] = ()) -> Iterator[None]:
        """Whoever has the file open for writing has all of it."""
        self._execute("SELECT 1")
        yield

    def is_written(self, table: str) -> bool:
        return is_turn_taken(self._path)

    def lock_bookkeeping(self) -> None:
        """This step has the whole file to itself already."""

    def restore_session(self) -> None:
        self.execute("RESET search_path")

    def begin(self, *, snapshot: bool) -> None:
        self.execute("BEGIN TRANSACTION READ ONLY" if snapshot else "BEGIN")

    def commit(self) -> None:
        with _errors(self._path), self._inserts.committing():
            super().commit()

    def is_in_transaction(self) -> bool:
        return bool(self.value("SELECT txid_current()") == self.value("SELECT txid_current()"))

    def close(self) -> None:
        with _errors(self._path):
            self._held.close()


class _Batches(Iterator[list[Row]]):
    """The rows of a query. DuckDB drops unread ones at the next statement, so those go to a file first."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection, path: Path) -> None:
        self._cursor: duckdb.DuckDBPyConnection | None = cursor
        self._path = path
        self._spool: IO[bytes] | None = None
        self._spooled = 0
        types = (str(each[1]) for each in cursor.description or ())
        self._menders = {at: mend for at, declared in enumerate(types) if (mend := _mender(declared))}

    def __next__(self) -> list[Row]:
        if self._spool and self._spooled:
            self._spooled -= 1
            return list(pickle.load(self._spool))
        if batch := self._fetch():
            return batch
        raise StopIteration

    def set_aside(self) -> None:
        while batch := self._fetch():
            if not self._spool:
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._spool.close)
            pickle.dump(batch, self._spool)
            self._spooled += 1
        if self._spool:
            self._spool.seek(0)

    def _fetch(self) -> list[Row]:
        with _errors(self._path):
            batch = self._cursor.fetchmany(BATCH_ROWS) if self._cursor else []
        if not batch:
            self._cursor = None
        elif self._menders:
            columns: list[Iterable[object]] = list(zip(*batch, strict=True))
            for at, mend in self._menders.items():
                columns[at] = map(mend, columns[at])
            return list(zip(*columns, strict=True))
        return batch


def _mender(declared: str) -> Callable[[object], object] | None:
    """What the values of a result's column need, if anything."""
    if declared.startswith("UNION(moment "):
        return lambda value: OutOfRange(value) if isinstance(value, str) else value
    return _unpadded if _is_padded(declared) else None


def _is_padded(declared: str) -> bool:
    scale = re.fullmatch(r"DECIMAL\(38,(\d+)\)", declared)
    return bool(scale and int(scale[1]) >= SCALE)


def _unpadded(number: object) -> Decimal | None:
    """12.5 for 12.500000000. `normalize` would round a long number."""
    return None if number is None else Decimal(f"{number:f}".rstrip("0"))


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        # The line that it quotes would show the values of the parameters.
        text = " ".join(str(error).partition("\nLINE ")[0].split()).rstrip(".")
        if "can only write to a single attached database" in text:
            raise DatabaseError(
                f"{path.name}: DuckDB cannot write to an attached file in the step's transaction.",
                hint=NO_TRANSACTION_HINT,
            ) from error
        kind = ReadOnlyError if "read-only mode" in text else DatabaseError
        kind = OutOfMemoryError if isinstance(error, duckdb.OutOfMemoryException) else kind
        hint = scratch.SQL_HINT if scratch.folder() and isinstance(error, duckdb.PermissionException) else ""
        raise kind(
            f"{path.name}: {text}.", hint=hint, sendable=f"{path.name}: {type(error).__name__}."
        ) from error


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool | int):
        return f"({value})"
    if isinstance(value, Decimal):
        return f"({value:f})"
    if isinstance(value, float):
        return f"CAST('{value}' AS DOUBLE)"
    if isinstance(value, datetime):
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value}'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    text = "'" + str(value).replace("'", "''") + "'"
    return "(" + text.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else text


def _indexed_columns(definition: str) -> tuple[str, ...]:
    """None if it is on an expression."""
    name = r'\w+|"(?:[^"]|"")+"'
    found = re.fullmatch(rf'(?:[^"(]|"[^"]*")+\(((?:(?:{name})(?:, )?)++)\);?', definition)
    parts = re.findall(name, found[1]) if found else []
    return tuple(part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts)
