"""SQLite as a warehouse."""

from __future__ import annotations

import fcntl
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path

from pcli.warehouse.databases.target import (
    BATCH_ROWS,
    NO_VALUES,
    Access,
    Column,
    Columns,
    Database,
    DatabaseError,
    Index,
    NoDatabaseError,
    QueryResult,
    ReadOnlyError,
    Row,
    Table,
    Values,
)
from pcli.warehouse.progress import say_waiting
from pcli.warehouse.specs import REQUEST, ROW, Kind
from pcli.warehouse.sqltext import backticked, check_parameters, quote, replace_parameters, tokens_of

OLDEST_VERSION = (3, 30)
_WRITER_PATIENCE = 86_400.0  # seconds; behind another program's lock, the step's own timeout decides
_READER_PATIENCE = 10.0
_VALUES_PER_INSERT = 900  # many rows to a statement halve the time, and every SQLite allows this many
# Python rounds text to a float correctly, which SQLite does not promise.
_NUMBERS: dict[Kind | None, Callable[[str], object]] = {"decimal": float, "integer": int, "boolean": int}
_HAS_TYPE = """
SELECT min(c.type <> '') AND NOT EXISTS (
    SELECT 1 FROM sqlite_master WHERE type = 'view'
    AND lower(replace(sql, '"', '')) GLOB '*as ' || :column || '[^a-z0-9_]*')
FROM sqlite_master AS t, pragma_table_info(t.name) AS c
WHERE t.type = 'table' AND t.rootpage > 0 AND c.name = :column COLLATE NOCASE"""
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)")
_WORD = re.compile(r"\s+|[\w$]+|->>|->|<<|>>|<>|[<>!=]=|.", re.DOTALL)
_COMPARISONS = {"<", "<=", ">", ">=", "=", "==", "<>", "!="}
_ENDS_OF_OPERAND = _COMPARISONS | set(
    """, ; ( ) all and as asc between by case desc distinct do else end escape except from glob group
    having in intersect is isnull join left inner cross like limit match not notnull offset on or order
    regexp returning select set then union values when where window""".split()  # noqa: SIM905
)
_PAIRS = {"(": ")", "case": "end"}


class Sqlite(Database):
    dialect = "sqlite"
    # Not DECIMAL: that would store 12.00 as an integer, and `amount / 5` would then be 2.
    types = {
        "text": "TEXT", "integer": "INTEGER", "decimal": "REAL",
        "date": "DATE", "timestamp": "TIMESTAMP", "boolean": "BOOLEAN",
    }  # fmt: skip
    decimal_digits = 15

    def __init__(self, path: Path, access: Access) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            oldest = ".".join(map(str, OLDEST_VERSION))
            raise DatabaseError(
                f"loads need SQLite {oldest}, but this Python has {sqlite3.sqlite_version}.",
                hint="Install pc with a newer Python, or use PostgreSQL.",
            )
        self._path = path
        self._lock_file = path.with_name(f"{path.name}-turn")
        with self._errors():
            if access == "create":
                path.parent.mkdir(parents=True, exist_ok=True)
            elif not path.exists():
                raise NoDatabaseError(f"the database {path} is not there.")
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?mode={'rwc' if access == 'create' else 'rw'}",
                uri=True,
                isolation_level=None,
                timeout=_READER_PATIENCE if access == "read" else _WRITER_PATIENCE,
            )
        self.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, OverflowError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            needs = f"Even to read it, this account must be able to write in {self._path.parent}."
            kind = ReadOnlyError if code == sqlite3.SQLITE_READONLY else DatabaseError
            hint = needs if code == sqlite3.SQLITE_READONLY_DIRECTORY else ""
            raise kind(f"{self._path.name}: {error}.", hint=hint) from error

    def run(self, sql: str, values: Values = NO_VALUES) -> QueryResult:
        check_parameters(sql, values, self.dialect)
        with self._errors():
            sql = with_numbers(replace_parameters(sql, ":{}".format, self.dialect), values, self._has_type)
            cursor = self._connection.execute(sql, dict(values))

        def batches() -> Iterator[list[Row]]:
            with self._errors():
                while batch := cursor.fetchmany(BATCH_ROWS):
                    yield batch

        return QueryResult([column[0] for column in cursor.description or ()], batches(), cursor.rowcount)

    def _has_type(self, column: str) -> bool:
        """Whether tables have columns of this name, all with a type, and no view computes one."""
        return bool(self._connection.execute(_HAS_TYPE, {"column": column}).fetchone()[0])

    def append(
        self,
        table: Table,
        names: Sequence[str],
        request: int,
        batches: Iterable[Columns],
        positions: Iterator[int],
    ) -> None:
        insert = f"INSERT INTO {table.sql} ({', '.join(map(quote, names))}, {ROW}, {REQUEST}) VALUES "
        width = len(names) + 1
        one_row = f"({'?,' * width}{request})"
        rows_at_once = max(1, _VALUES_PER_INSERT // width)
        many_rows, stride = ",".join([one_row] * rows_at_once), rows_at_once * width
        makers = [_NUMBERS.get(column.kind) for name in names if (column := table.column(name))]
        for columns in batches:
            count = len(columns[0])
            flat: list[object] = [None] * (count * width)
            for place, (cells, make) in enumerate(zip(columns, makers, strict=True)):
                flat[place::width] = _as_numbers(cells, make) if make else cells
            flat[width - 1 :: width] = islice(positions, count)
            even = len(flat) - len(flat) % stride
            with self._errors():
                write = self._connection.executemany
                write(insert + many_rows, (flat[at : at + stride] for at in range(0, even, stride)))
                write(insert + one_row, (flat[at : at + width] for at in range(even, len(flat), width)))

    def table(self, name: str) -> Table:
        name = name[len("main.") :] if name.lower().startswith("main.") else name
        spelled = self.value(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name = :name COLLATE NOCASE",
            {"name": name},
        )
        columns = self.rows("SELECT name, type FROM pragma_table_xinfo(:name)", {"name": name})
        return Table(spelled or name, columns=tuple(Column(*column) for column in columns))

    def indexes(self, table: Table) -> list[Index]:
        listed = self.rows(
            'SELECT name, sql, "unique", partial FROM pragma_index_list(:table) '
            "JOIN sqlite_master USING (name) WHERE type = 'index' ORDER BY name",
            {"table": table.name},
        )
        found = []
        for name, definition, is_unique, is_partial in listed:
            parts = self.rows("SELECT name FROM pragma_index_info(:name) ORDER BY seqno", {"name": name})
            columns = tuple(part for (part,) in parts)
            found.append(
                Index(name, () if is_partial or None in columns else columns, definition, not is_unique)
            )
        return found

    def type_of(self, query: str, values: Values) -> str:
        # An expression has no type here, and a column with none keeps each value as it comes.
        return ""

    def declared_types(self, query: str, values: Values) -> list[str]:
        # Only a view tells them. A temporary one changes nothing in the file.
        was_read_only = self.value("PRAGMA query_only")
        self.execute("PRAGMA query_only = OFF")
        self.execute(
            f"CREATE TEMP VIEW _pc_query AS {replace_parameters(query, lambda _: 'NULL', self.dialect)}"
        )
        types = self.rows("SELECT type FROM pragma_table_info('_pc_query')")
        self.execute("DROP VIEW _pc_query")
        self.execute(f"PRAGMA query_only = {was_read_only}")
        return [declared for (declared,) in types]

    def strict(self, sql: str) -> str:
        return backticked(sql)

    @contextmanager
    def table_lock(self, writes: Iterable[str], reads: Iterable[str] = ()) -> Iterator[None]:
        with self._errors():
            file = self._lock_file.open("a")
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say_waiting(self._path.name)
                fcntl.flock(file, fcntl.LOCK_EX)
            self.execute("PRAGMA query_only = OFF")
            if self.value("PRAGMA page_count") == 0:
                # Reports can then read during a load. A database that others made keeps its mode.
                self.rows("PRAGMA journal_mode = WAL")
            yield

    def is_written(self, table: str) -> bool:
        try:
            with self._lock_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def lock_bookkeeping(self) -> None:
        """A transaction has the whole file to itself already."""

    def restore_session(self) -> None:
        """No setting hides a table."""

    def begin(self, *, snapshot: bool) -> None:
        self.execute(f"PRAGMA query_only = {snapshot}")
        if snapshot:
            self.execute("BEGIN")
        elif not self._try_to_begin():
            say_waiting(self._path.name, "program")
            while not self._try_to_begin():
                pass

    def _try_to_begin(self) -> bool:
        """Waits only briefly, since nothing can interrupt SQLite's own wait."""
        self.execute("PRAGMA busy_timeout = 1000")
        with self._errors():
            try:
                self._connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
        self.execute(f"PRAGMA busy_timeout = {_WRITER_PATIENCE * 1000:.0f}")
        return self._connection.in_transaction

    def is_in_transaction(self) -> bool:
        return self._connection.in_transaction

    def close(self) -> None:
        self._connection.close()


def _as_numbers(column: Sequence[str | None], make: Callable[[str], object]) -> list[object]:
    try:
        return list(map(make, column))  # type: ignore[arg-type]
    except TypeError:  # looking for None first would cost as much as this
        return [value and make(value) for value in column]


def with_numbers(sql: str, values: Mapping[str, object], has_type: Callable[[str], bool]) -> str:
    """Each param that looks like a number takes the type of what it is compared with, row by row.

    Params are text. SQLite converts one for a column that has a type, but takes `sum(amount) > '100'` for
    false. Binding numbers would not do, since `substr(day, 1, 4) = :YEAR` needs the text.
    A column that `has_type` needs no help, and so can still use its index.
    """
    numeric = {name for name, value in values.items() if isinstance(value, str) and _NUMBER.fullmatch(value)}
    if not numeric:
        return sql
    pieces = [
        piece
        for kind, text in tokens_of(sql, "sqlite")
        for piece in (
            _WORD.findall(text) if kind == "code" else [" " if kind in ("comment", "block") else text]
        )
    ]
    places = [at for at, piece in enumerate(pieces) if not piece.isspace()]
    words = [pieces[at].lower() for at in places]
    aliases = {_name(word) for before, word in pairwise(words) if before in ("as", ")")}
    changed = list(pieces)
    for at, word in enumerate(words):
        if word[0] == ":" and word[1:] in numeric and (other := _compared_with(words, at)):
            is_column = len(other) == 1 or (len(other) == 3 and words[other[1]] == ".")
            name = _name(words[other[-1]])
            if not is_column or name in aliases or not has_type(name):
                operand = "".join(pieces[places[other[0]] : places[other[-1]] + 1])
                changed[places[at]] = (
                    f"(CASE WHEN typeof({operand}) IN ('integer', 'real') THEN {word} + 0 ELSE {word} END)"
                )
    return sql if changed == pieces else "".join(changed)


def _compared_with(words: Sequence[str], at: int) -> range:
    """The words of the other side, if the word at `at` is one whole side of a comparison."""
    if _operand(words, at, -1) or _operand(words, at, 1):
        return range(0)
    before = at - 1
    if words[before] == "and" and (low := _operand(words, before, -1)) and words[low[0] - 1] == "between":
        before = low[0] - 1
    while words[before] == "," and (item := _operand(words, before, -1)):
        before = item[0] - 1
    if words[before] == "(" and words[before - 1] == "in":
        return _operand(words, before - 1 - (words[before - 2] == "not"), -1)
    if words[before] == "between":
        return _operand(words, before - (words[before - 1] == "not"), -1)
    if words[at - 1] in _COMPARISONS:
        return range(0) if _is_assigned(words, at - 1) else _operand(words, at - 1, -1)
    return (
        _operand(words, at + 1, 1) if words[at + 1 : at + 2] and words[at + 1] in _COMPARISONS else range(0)
    )


def _is_assigned(words: Sequence[str], sign: int) -> bool:
    """Whether this is the = of an UPDATE's SET."""
    if words[sign] != "=" or words[sign - 2] not in ("set", ","):
        return False
    depth = 0
    for word in reversed(words[:sign]):
        depth += (word == ")") - (word == "(")
        if depth < 0 or (depth == 0 and word in ("set", "select", "where", "by", "returning")):
            return word == "set"
    return False


def _operand(words: Sequence[str], beside: int, way: int) -> range:
    """The words of the expression that ends before `beside`, or with `way` 1 begins after it."""
    opening, closing = (_PAIRS.keys(), _PAIRS.values()) if way > 0 else (_PAIRS.values(), _PAIRS.keys())
    at, depth = beside + way, 0
    while 0 <= at < len(words) and (depth or words[at] in opening or words[at] not in _ENDS_OF_OPERAND):
        depth += (words[at] in opening) - (words[at] in closing)
        at += way
    return range(beside + 1, at) if way > 0 else range(at + 1, beside)


def _name(word: str) -> str:
    return word.strip('"`[]')
