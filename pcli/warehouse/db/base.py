"""What pc needs of a database: as a target that loads write to, and as the source of a query."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from pcli.errors import StepError
from pcli.system import scratch
from pcli.warehouse.db.column_limits import Limit, SqlLimit
from pcli.warehouse.specs import Kind, Transfer
from pcli.warehouse.sqltext import Dialect, enclose, quote

Values = Mapping[str, object]  # of `:name` parameters, by lower-case name
Row = tuple[Any, ...]
# A batch of typed rows, column by column. Each value is the plain text form of its type.
Columns = list[Sequence[str | None]]
# `create` makes a missing file; the others need it to be there. `source` reads values with no loss.
Access = Literal["create", "write", "read", "source"]

NO_VALUES: Values = {}
BATCH_ROWS = 2000  # small enough to stay in the processor's cache
MANY_ROWS = 10_000  # so many new ones make a table's statistics misleading
_KINDS: list[tuple[str, Kind]] = [
    (r"bool", "boolean"),
    (r"timestamp|datetime", "timestamp"),
    (r"date$", "date"),
    (r"u?(tiny|small|medium|big|huge)?int(eger|\d)?\b", "integer"),
    (r"numeric|decimal|real|double|float", "decimal"),
    (r"text|n?(var)?char|clob", "text"),
]


class DatabaseError(StepError):
    """What the database said."""


class ReadOnlyError(DatabaseError):
    """A statement in a snapshot tried to write."""


class InTransactionError(DatabaseError):
    """A statement cannot run inside a transaction."""


class BusyError(DatabaseError):
    """The database was away or busy, so the statement is not at fault."""


class OutOfMemoryError(DatabaseError):
    """A statement needs more memory than the database may use."""


class NoDatabaseError(StepError):
    """The database's file is not there."""

    def __init__(self, path: Path) -> None:
        if scratch.folder():
            message = f"the test has put nothing into the database {path.name}."
            super().__init__(message, hint=scratch.ROWS_HINT, sendable=True)
        else:
            super().__init__(f"the database {path} is not there.", sendable=True)


class Verbatim(list[Sequence[str | None]]):
    """Columns whose values stand in `text` just as they are, so that a database may read that instead.

    Each line is a row of `width` cells with no quotes, and an empty cell is null.
    """

    text: str
    separator: str
    positions: Sequence[int]  # of the columns, among the cells
    width: int


class Column(NamedTuple):
    name: str
    type: str  # as the database spells it; in SQLite it may be empty

    @property
    def is_nested(self) -> bool:
        return re.fullmatch(r"(?s).*\]|record|(?:STRUCT|MAP|TUPLE)\b.*", self.type) is not None

    @property
    def keeps_zone(self) -> bool:
        """Whether its timestamps are moments, and not what some clock showed."""
        return re.match(r"(?i)timestamp(?:tz|.* with time zone)", self.type) is not None

    @property
    def kind(self) -> Kind | None:
        if self.type.endswith("]"):  # an array
            return None
        return next((kind for pattern, kind in _KINDS if re.match(pattern, self.type.lower())), None)


class Table(NamedTuple):
    name: str  # as the database spells it or, if it is not there, as typed
    schema: str = ""  # only if it is not the default one
    columns: tuple[Column, ...] = ()  # none if it is not there
    catalog: str = ""  # only if the schema's name alone would be ambiguous

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @property
    def id(self) -> str:
        """Its name in the bookkeeping."""
        return table_id(str(self))

    @property
    def sql(self) -> str:
        return self.beside(self.name)

    def beside(self, name: str) -> str:
        """The quoted name of something in the same schema."""
        return ".".join(map(quote, [*filter(None, (self.catalog, self.schema)), name]))

    def spelled(self, names: Iterable[str]) -> list[str]:
        """Those that are its columns, as it spells them."""
        return [column.name for name in names if (column := self.column(name))]

    def column(self, name: str) -> Column | None:
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        return next((column for column in alike if column.name == name), alike[0] if alike else None)


class Index(NamedTuple):
    name: str
    columns: tuple[str, ...]  # none if it is partial or on an expression
    definition: str  # the SQL that builds it as it is
    is_plain: bool  # neither unique nor part of a constraint


class QueryResult(NamedTuple):
    names: list[str]
    batches: Iterator[list[Row]]
    changed: int = 0  # rows, by a statement that gives none


class RowHashes(NamedTuple):
    whole: str  # equal for the same rows in any order
    lowest: list[int]  # the lowest hashes of single rows, of 32 bits each, in their order
    method: str = ""  # a word; hashes can be compared only if it is equal


class Database(ABC):
    """A plug-in's class is called with the URL, or with the full path if it `is_file`, and an `Access`."""

    is_file: ClassVar[bool] = False
    dialect: ClassVar[Dialect]  # whose rules for quotes and comments it shares
    name_bytes: ClassVar[int | None] = None  # the longest name, if there is a limit
    types: ClassVar[Mapping[Kind, str]]
    decimal_digits: ClassVar[int | None] = None  # how many it keeps, if not all
    upserts_repeats: ClassVar[bool] = False  # whether one upsert may bring a key twice
    has_untyped_columns: ClassVar[bool] = False  # whether a column of no known kind takes a value as it is
    keeps_zone: ClassVar[bool] = False  # whether a timestamp may come with an offset
    has_strict_types: ClassVar[bool] = True  # a column holds only values of its type
    hashes_rows: ClassVar[bool] = False  # whether it has `row_hashes`, and is quicker at it than Python
    most_grouped_rows: ClassVar[int | None] = None  # more can be sorted in little memory, but not grouped

    @abstractmethod
    def run(self, sql: str, values: Values = NO_VALUES) -> QueryResult:
        """Any statement, with the rows that it gives."""

    def execute(self, sql: str, values: Values = NO_VALUES) -> int:
        """Gives the number of rows changed."""
        return self.run(sql, values).changed

    def stream(self, query: str, values: Values = NO_VALUES) -> QueryResult:
        """A query whose rows need not fit in memory. It must be inside a transaction."""
        return self.run(query, values)

    def rows(self, query: str, values: Values = NO_VALUES) -> list[Row]:
        return [row for batch in self.run(query, values).batches for row in batch]

    def value(self, query: str, values: Values = NO_VALUES) -> Any:
        found = self.rows(query, values)
        return found[0][0] if found else None

    def insert(self, table: str, row: Values) -> None:
        """One row, into a bookkeeping table."""
        self.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)

    @abstractmethod
    def append(
        self,
        table: Table,
        names: Sequence[str],
        request: int,
        batches: Iterable[Columns],
        positions: Iterator[int],
    ) -> None:
        """Adds rows, with their request and their position in it. A batch is read before its positions."""

    @abstractmethod
    def table(self, name: str) -> Table: ...
    @abstractmethod
    def indexes(self, table: Table) -> list[Index]: ...
    @abstractmethod
    def declared_types(self, query: str, values: Values) -> list[str]:
        """Of a query's columns; empty where the database cannot tell."""

    def type_of(self, query: str, values: Values) -> str:
        """The column type that holds what a query of one column gives."""
        return self.declared_types(query, values)[0]

    def row_hashes(self, table: Table, names: Sequence[str], where: str, count: int) -> RowHashes:
        """Of these columns in the rows that were just appended, with the `count` lowest."""
        raise NotImplementedError

    def computed_numbers(self, query: str, names: Collection[str], transfers: Sequence[Transfer]) -> set[str]:
        """Of these columns of a query, which have no type, those that it or a transfer makes numbers."""
        return set()

    def upsert_sql(
        self, table: Table, columns: Sequence[str], key: Sequence[str], rows: str, wins: str
    ) -> str:
        """Adds the rows of a query. One, `excluded`, replaces the `present` row of its key if it `wins`.

        The names are quoted already.
        """
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
        return (
            f"INSERT INTO {table.sql} AS present ({', '.join(columns)}) {rows} "
            f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates} WHERE {wins}"
        )

    def row_number(self, order: str) -> str:
        """SQL that numbers the rows of the next statement, which must name it only once."""
        return f"row_number() OVER ({order})"

    def before_rewriting(self, table: Table) -> None:
        """For a table whose every row is about to change. It may lose its index of requests."""
        return

    def reshape(self, table: Table, retyped: Sequence[Column] = (), without: Sequence[Index] = ()) -> None:
        """Drops these indexes, and readies the table for a new one. Only an empty table gets other types."""
        for index in without:
            self.execute(f"DROP INDEX {table.beside(index.name)}")
        for column in retyped:
            self.execute(f"ALTER TABLE {table.sql} ALTER {quote(column.name)} TYPE {column.type} USING NULL")

    def widen(self, table: Table, columns: Sequence[Column]) -> None:
        """Gives these columns their types, which hold all the values that they have."""
        for name, declared in columns:
            cast = f"CAST({quote(name)} AS {declared})"
            self.execute(f"ALTER TABLE {table.sql} ALTER {quote(name)} TYPE {declared} USING {cast}")

    def make_replicable(self, tables: Iterable[Table]) -> None:
        """Lets rows of these tables and of pc's own be changed, though the database publishes them."""
        return

    def lossless(self, query: str, columns: Sequence[Column]) -> str:
        """The query, so that a value of a type that pc does not know arrives as the database's own text."""
        return query

    def mark_bad_text(self) -> None:
        """From now on, text that is not UTF-8 arrives as an UnreadableCell, and does not fail its query."""
        return

    def same_block(self, one: str, other: str, size: int) -> str:
        """A hint to append to a join on a range, where both numbers lie in one block of this size."""
        return ""

    def parse(self, column: Column, text: str) -> object:
        """What the driver by itself makes of a value that came as such a text."""
        return text

    def utc_offset(self, clock: datetime) -> timedelta:
        """Of the database's clock, when it shows this time."""
        return local_offset(clock)

    def spare_memory(self, megabytes_per_thread: int | None) -> None:
        """Limits what a database inside this process keeps of the rows that it reads. None ends the limit."""
        return

    def write_csv(self, query: str, values: Values, path: Path, separator: str) -> int | None:
        """Writes a header and the query's rows, and gives their number. None if the database cannot."""
        return None

    def unpadded(self, column: Column) -> str:
        """SQL for a decimal column as text, with the places that a fetched value has."""
        return f"CAST({quote(column.name)} AS text)"

    def limit_of(self, column: Column) -> Limit | None:
        """The test for values that the column would not keep as they are, if there are any."""
        return None

    def sql_limit_of(self, column: Column, given: Column, expression: str) -> SqlLimit | None:
        """The same as SQL, for an expression that has the type of `given`."""
        return None

    def notices(self, hear: Callable[[str, bool], None]) -> AbstractContextManager[None]:
        """Within the block, `hear` gets each remark of the server, and whether it is a warning."""
        return nullcontext()

    def analyze(self, table_sql: str) -> None:
        """Tells the query planner what a table holds now, where it needs that to use an index."""
        return

    def strict(self, sql: str) -> str:
        """A user's expression or query, written so that a misspelt name in it is an error."""
        return sql

    @abstractmethod
    def table_lock(self, writes: Iterable[str], reads: Iterable[str] = ()) -> AbstractContextManager[None]:
        """Waits until no other step writes these tables, or reads those to be written.

        The lock ends with the process, however that dies.
        """

    @abstractmethod
    def is_written(self, table: str) -> bool:
        """Whether a step may hold the lock on this table now."""

    @abstractmethod
    def lock_bookkeeping(self) -> None:
        """Until the transaction ends, nobody else numbers a request or makes the bookkeeping tables."""

    def restore_session(self) -> None:
        """Undoes settings by which a user's script may have hidden the bookkeeping, if there are any."""
        return

    @abstractmethod
    def begin(self, *, snapshot: bool) -> None: ...
    @abstractmethod
    def is_in_transaction(self) -> bool: ...
    @abstractmethod
    def close(self) -> None: ...

    def commit(self) -> None:
        self.execute("COMMIT")

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        """A snapshot only reads, and sees one state of the database throughout."""
        self.begin(snapshot=snapshot)
        try:
            yield
            self.commit()
        except BaseException:
            # A full disk or a lost connection has ended the transaction already.
            with suppress(DatabaseError):
                self.execute("ROLLBACK")
            raise


def local_offset(clock: datetime) -> timedelta:
    return clock.astimezone().utcoffset() or timedelta()


def table_id(name: str) -> str:
    """Only ASCII letters lose their case, for the databases would not find the table by any other."""
    return name.encode().lower().decode()


class OutOfRange(str):
    """A date or time that Python cannot hold, like PostgreSQL's infinity, as its database writes it."""


class ClockTime(datetime):
    """A moment as its source's clock shows it, like MySQL's TIMESTAMP. Marks go by that clock."""

    utc: datetime
    is_repeated: bool  # the clock has been set back, and shows this time for another moment too


class SourceQuery(ABC):
    """A user's query, which sees one state of its database however often it runs.

    A value is of one of pc's types, or bytes, or else the source's own text for it.

    A `clause` follows the query as it would follow a table, like `WHERE day >= :_pc_start`, and `values`
    has its parameters.
    """

    columns: list[Column]  # with an empty type where the database cannot tell

    @abstractmethod
    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        """In batches. With no clause, they come in the query's own order."""

    @abstractmethod
    def first(self, selected: str, clause: str, values: Values = NO_VALUES) -> Row | None:
        """The `selected` expressions of the first row, if there is one."""

    def narrowed(self, positions: Sequence[int]) -> Iterator[list[Row]]:
        """All rows in any order, with only these columns."""
        return ([tuple(row[at] for at in positions) for row in rows] for rows in self.rows())

    def quote(self, name: str) -> str:
        return quote(name)

    def as_number(self, expression: str) -> str:
        """SQL for the number that a text of digits stands for."""
        return f"CAST({expression} AS NUMERIC)"

    def length(self, expression: str) -> str:
        return f"length({expression})"

    def utc_offset(self, clock: datetime) -> timedelta:
        """Of the source's clock, when it shows this time."""
        return local_offset(clock)

    def parsed(self, row: Row) -> Row:
        """With the driver's values for the source's own texts. Digests before format 3 are of those."""
        return row


class DatabaseQuery(SourceQuery):
    """On a database that could also be a warehouse."""

    def __init__(self, db: Database, query: str, values: Values) -> None:
        self._db, self._query, self._values = db, db.strict(query), dict(values)
        self._from = f"FROM {enclose(self._query, db.dialect)} AS source"
        names = db.run(f"SELECT * {self._from} LIMIT 0", values).names
        types = db.declared_types(f"SELECT * {self._from}", values)
        self.columns = [Column(name, declared) for name, declared in zip(names, types, strict=True)]

    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        query = f"SELECT * {self._from} {clause}" if clause else self._query
        return self._db.stream(self._db.lossless(query, self.columns), {**self._values, **values}).batches

    def narrowed(self, positions: Sequence[int]) -> Iterator[list[Row]]:
        columns = [self.columns[at] for at in positions]
        query = f"SELECT {', '.join(quote(each.name) for each in columns)} {self._from}"
        return self._db.stream(self._db.lossless(query, columns), self._values).batches

    def first(self, selected: str, clause: str, values: Values = NO_VALUES) -> Row | None:
        found = self._db.rows(f"SELECT {selected} {self._from} {clause} LIMIT 1", {**self._values, **values})
        return found[0] if found else None

    def utc_offset(self, clock: datetime) -> timedelta:
        return self._db.utc_offset(clock)

    def parsed(self, row: Row) -> Row:
        return tuple(
            self._db.parse(column, cell) if type(cell) is str and not column.kind else cell
            for column, cell in zip(self.columns, row, strict=True)
        )
