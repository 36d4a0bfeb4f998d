"""SQLite as a warehouse, and as a source.

SQLite has no type for a computed column, so its expression must tell whether it gives numbers.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count, islice, takewhile
from pathlib import Path

from pcli.system import scratch
from pcli.warehouse.cells import UnreadableCell
from pcli.warehouse.db.base import (
    BATCH_ROWS,
    NO_VALUES,
    Access,
    BusyError,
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
from pcli.warehouse.db.number_params import pieces_of, with_numbers
from pcli.warehouse.db.turns import is_turn_taken, turn
from pcli.warehouse.progress import say_waiting
from pcli.warehouse.specs import OWN_PREFIX, REQUEST, ROW, Kind, Transfer
from pcli.warehouse.sqltext import backticked, check_parameters, enclose, quote, replace_parameters

Part = str | list["Part"]  # a word, or what stands in brackets or between CASE and END

_OPERATORS = {"+", "-", "*", "/", "%", "<", "<=", ">", ">=", "=", "==", "<>", "!=", "&", "<<", ">>"}
_OPERATORS |= {"and", "or", "not", "is", "in", "like", "glob", "between", "exists"}
_GIVE_NUMBERS = set(
    """abs avg ceil ceiling count cume_dist dense_rank exp floor instr julianday length ln log log10 log2
    mod ntile percent_rank pow power random rank round row_number sign sqrt sum total trunc unicode
    unixepoch""".split()  # noqa: SIM905
)
# Functions that give one of their arguments, and which those may be.
_GIVE_ARGUMENT = (
    dict.fromkeys(("coalesce", "ifnull", "max", "min", "first_value", "last_value"), slice(None))
    | dict.fromkeys(("nullif", "nth_value", "lag", "lead"), slice(None, None, 2))
    | {"iif": slice(1, None)}
)
_ENDS_OF_LIST = ("from", "where", "union", "except", "intersect", "order", "limit")


class Expressions:
    """Those of a query, and of the views that it reads."""

    def __init__(self, query: str, views: Mapping[str, str]) -> None:
        """`views` has the SQL of each, by its name in lower case."""
        self.names: set[str] = set()  # all that they mention, among which are their tables
        self._items: list[list[Part]] = []
        waiting = [query]
        while waiting:
            words = _words(waiting.pop())
            self._items += _selected(_nested(iter(words)))
            new = set(map(_unquoted, words)) - self.names
            self.names |= new
            waiting += [views[name] for name in new & views.keys()]

    def gives_numbers(self, name: str, stored: Iterable[Column]) -> bool:
        """Of a column of the query. `stored` are those of its tables. False if it cannot be told."""
        known: dict[str, bool] = {}
        for column in stored:
            is_number = column.kind in ("integer", "decimal", "boolean")
            known[column.name.lower()] = is_number and known.get(column.name.lower(), True)
        is_named = name.lower() in self.names  # otherwise SQLite has named it after its expression
        return self._is_number([f"`{name.lower()}`"] if is_named else _nested(iter(_words(name))), known, ())

    def _is_number(self, parts: list[Part], known: Mapping[str, bool], open_names: tuple[str, ...]) -> bool:
        """`open_names` are being looked up already, as in `max(day) as day`."""

        def all_are(choices: Iterable[list[Part]], names: tuple[str, ...] = open_names) -> bool:
            values = [each for each in choices if each != ["null"]]
            return bool(values) and all(self._is_number(each, known, names) for each in values)

        words = {part for part in parts if isinstance(part, str)}
        match parts:
            case ["select", *_]:
                return all_are([_without_alias(next(_selected(parts)))])
            case _ if words & {"|", "->", "->>"}:  # || joins texts
                return False
            case _ if words & _OPERATORS:
                return True
            case [list(inner)]:
                return all_are([inner])
            case ["case", list(inner)]:
                branches = _split(inner, "when")[1:]
                return all_are(each for branch in branches for each in _split(branch, "then", "else")[1:])
            case ["cast", list(inner)]:
                return Column("", str(_split(inner, "as")[-1][0])).kind in ("integer", "decimal")
            case [str(function), list(inner), *_] if function in _GIVE_ARGUMENT:
                return all_are(_split(inner, ",")[_GIVE_ARGUMENT[function]])
            case [str(function), list(), *_]:
                return function in _GIVE_NUMBERS
            case [str(first), *_] if re.match(r"[\d.]|(?:true|false)$", first):
                return True
            case [*_, str(last)]:
                name = _unquoted(last)
                given = [each for each in self._items if _alias(each) == name and name not in open_names]
                return (
                    all_are(map(_without_alias, given), (*open_names, name))
                    if given
                    else known.get(name, False)
                )
        return False


def _words(sql: str) -> list[str]:
    return [piece.lower() for piece in pieces_of(sql, "sqlite") if piece.strip("; \t\r\n")]


def _nested(words: Iterator[str], end: str = "") -> list[Part]:
    parts: list[Part] = []
    for word in takewhile(end.__ne__, words):
        if word != "(":
            parts.append(word)
        if word in ("(", "case"):
            parts.append(_nested(words, ")" if word == "(" else "end"))
    return parts


def _split(parts: list[Part], *separators: str) -> list[list[Part]]:
    pieces: list[list[Part]] = [[]]
    for part in parts:
        if part in separators:
            pieces.append([])
        elif part not in ("distinct", "all"):
            pieces[-1].append(part)
    return pieces


def _selected(parts: list[Part]) -> Iterator[list[Part]]:
    """The items of each SELECT, the outermost first."""
    for select in _split(parts, "select")[1:]:
        yield from _split(_split(select, *_ENDS_OF_LIST)[0], ",")
    for part in parts:
        if isinstance(part, list):
            yield from _selected(part)


def _alias(item: list[Part]) -> str | None:
    match item:
        case [*_, before, str(name)] if before not in (".", "|", "over", *_OPERATORS):
            return _unquoted(name)
    return None


def _without_alias(item: list[Part]) -> list[Part]:
    return item[: -2 if item[-2] == "as" else -1] if _alias(item) else item


def _unquoted(word: str) -> str:
    return word.strip('"`[]')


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


class Sqlite(Database):
    dialect = "sqlite"
    # Not DECIMAL: that would store 12.00 as an integer, and `amount / 5` would then be 2.
    types = {
        "text": "TEXT", "integer": "INTEGER", "decimal": "REAL",
        "date": "DATE", "timestamp": "TIMESTAMP", "boolean": "BOOLEAN",
    }  # fmt: skip
    decimal_digits = 15
    upserts_repeats = has_untyped_columns = True
    has_strict_types = False

    def __init__(self, path: Path, access: Access) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            oldest = ".".join(map(str, OLDEST_VERSION))
            raise DatabaseError(
                f"loads need SQLite {oldest}, but this Python has {sqlite3.sqlite_version}.",
                hint="Install pc with a newer Python, or use PostgreSQL.",
            )
        self._path = path
        with self._errors():
            if access == "create":
                path.parent.mkdir(parents=True, exist_ok=True)
            elif not path.exists():
                raise NoDatabaseError(path)
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?mode={'rwc' if access == 'create' else 'rw'}",
                uri=True,
                isolation_level=None,
                timeout=_READER_PATIENCE if access == "read" else _WRITER_PATIENCE,
            )
        if folder := scratch.folder():
            self._connection.set_authorizer(partial(_within, folder))
        self._counter = count()
        self._connection.create_function("_pc_count", 0, self._counter.__next__)
        self.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, OverflowError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            needs = f"Even to read it, this account must be able to write in {self._path.parent}."
            kind = ReadOnlyError if code == sqlite3.SQLITE_READONLY else DatabaseError
            kind = BusyError if (code or 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED) else kind
            hint = {sqlite3.SQLITE_READONLY_DIRECTORY: needs, sqlite3.SQLITE_AUTH: scratch.SQL_HINT}.get(
                code or 0, ""
            )
            sendable = f"{self._path.name}: {getattr(error, 'sqlite_errorname', type(error).__name__)}."
            raise kind(f"{self._path.name}: {error}.", hint=hint, sendable=sendable) from error

    def run(self, sql: str, values: Values = NO_VALUES) -> QueryResult:
        check_parameters(sql, values, self.dialect)
        with self._errors():
            sql = replace_parameters(sql, ":{}".format, self.dialect)
            sql = with_numbers(sql, values, self._has_type, _typed_like, self.dialect)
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
            rows = len(columns[0])
            flat: list[object] = [None] * (rows * width)
            for place, (cells, make) in enumerate(zip(columns, makers, strict=True)):
                flat[place::width] = _as_numbers(cells, make) if make else cells
            flat[width - 1 :: width] = islice(positions, rows)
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
        # A view tells the types of columns, and a table those of casts. Temporary ones change no file.
        was_read_only = self.value("PRAGMA query_only")
        self.execute("PRAGMA query_only = OFF")
        self.execute(
            f"CREATE TEMP VIEW _pc_query AS {replace_parameters(query, lambda _: 'NULL', self.dialect)}"
        )
        self.execute("CREATE TEMP TABLE _pc_casts AS SELECT * FROM _pc_query LIMIT 0")
        types = self.rows(
            "SELECT v.type, t.type FROM pragma_table_info('_pc_query') AS v "
            "JOIN pragma_table_info('_pc_casts') AS t USING (cid) ORDER BY cid"
        )
        self.execute("DROP VIEW _pc_query")
        self.execute("DROP TABLE _pc_casts")
        self.execute(f"PRAGMA query_only = {was_read_only}")
        # Any word passes for a type there, and says nothing of the values.
        return [
            declared
            if Column("", declared).kind or declared.lower() in ("json", "jsonb", "blob")
            else cast.replace("NUM", "")
            for declared, cast in types
        ]

    def computed_numbers(self, query: str, names: Collection[str], transfers: Sequence[Transfer]) -> set[str]:
        listed = self.rows("SELECT lower(name), type, sql FROM sqlite_master WHERE type IN ('table', 'view')")
        found = Expressions(query, {name: sql for name, kind, sql in listed if kind == "view"})
        tables = (self.table(name) for name, kind, _ in listed if kind == "table" and name in found.names)
        used = found.names | {name.lower() for name in names}
        stored = [
            column if column.type else self._as_transferred(table, column.name, transfers)
            for table in tables
            for column in table.columns
            if column.name.lower() in used
        ]
        return {name for name in names if found.gives_numbers(name, stored)}

    def _as_transferred(self, table: Table, name: str, transfers: Sequence[Transfer]) -> Column:
        """A stored column with no type holds numbers if each transfer that fills it computes them."""
        own = [each for each in transfers if self.table(each.target).id == table.id]
        others = [each for each in transfers if each not in own]
        queries = [
            f"SELECT {enclose(sql)} AS _pc_value FROM {self.table(each.source).sql}"
            for each in own
            for column, sql in (each.select or {name: quote(name)}).items()
            if column.lower() == name.lower()
        ]
        is_number = queries and all(self.computed_numbers(each, ["_pc_value"], others) for each in queries)
        return Column(name, "REAL" if is_number else "")

    def mark_bad_text(self) -> None:
        self._connection.text_factory = _decoded

    def row_number(self, order: str) -> str:
        """In the order of reading. A window sorts and stores all rows, and takes three times as long."""
        return f"(_pc_count() - {next(self._counter)})"

    def before_rewriting(self, table: Table) -> None:
        """Building the index anew costs less than moving each entry, and keeps no reader waiting."""
        for index in self.indexes(table):
            if index.name.startswith(OWN_PREFIX) and index.columns == (REQUEST,):
                self.execute(f"DROP INDEX {quote(index.name)}")

    def reshape(self, table: Table, retyped: Sequence[Column] = (), without: Sequence[Index] = ()) -> None:
        """A column with a new type becomes the last one."""
        others = [each for each in self.indexes(table) if retyped and each.definition and each not in without]
        super().reshape(table, without=[*without, *others])
        for column in retyped:
            self.execute(f"ALTER TABLE {table.sql} DROP COLUMN {quote(column.name)}")
            self.execute(f"ALTER TABLE {table.sql} ADD COLUMN {quote(column.name)} {column.type}")
        for index in others:
            self.execute(index.definition)

    def widen(self, table: Table, columns: Sequence[Column]) -> None:
        """Each becomes the last column."""
        indexes = [each for each in self.indexes(table) if each.definition]
        super().reshape(table, without=indexes)
        for column in columns:
            name, alter = quote(column.name), f"ALTER TABLE {table.sql}"
            value = f"{name} || ' 00:00:00'" if column.kind == "timestamp" else name
            self.execute(f"{alter} ADD COLUMN _pc_wider {column.type}")
            self.execute(f"UPDATE {table.sql} SET _pc_wider = {value}")
            self.execute(f"{alter} DROP COLUMN {name}")
            self.execute(f"{alter} RENAME COLUMN _pc_wider TO {name}")
        for index in indexes:
            self.execute(index.definition)

    def strict(self, sql: str) -> str:
        return backticked(sql)

    @contextmanager
    def table_lock(self, writes: Iterable[str], reads: Iterable[str] = ()) -> Iterator[None]:
        with ExitStack() as held:
            with self._errors():
                held.enter_context(turn(self._path))
            self.execute("PRAGMA query_only = OFF")
            if self.value("PRAGMA page_count") == 0:
                # Reports can then read during a load. A database that others made keeps its mode.
                self.rows("PRAGMA journal_mode = WAL")
            yield

    def is_written(self, table: str) -> bool:
        return is_turn_taken(self._path)

    def lock_bookkeeping(self) -> None:
        """A transaction has the whole file to itself already."""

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


def _within(folder: str, action: int, file: str | None, *_: object) -> int:
    """Keeps a test's SQL within its folder. VACUUM INTO attaches too, and a computed name is None."""
    if action != sqlite3.SQLITE_ATTACH or file in ("", ":memory:"):
        return sqlite3.SQLITE_OK
    is_inside = file and not file.startswith("file:") and Path(file).resolve().is_relative_to(folder)
    return sqlite3.SQLITE_OK if is_inside else sqlite3.SQLITE_DENY


def _as_numbers(column: Sequence[str | None], make: Callable[[str], object]) -> list[object]:
    try:
        return list(map(make, column))  # type: ignore[arg-type]
    except TypeError:  # looking for None first would cost as much as this
        return [value and make(value) for value in column]


def _decoded(text: bytes) -> str | UnreadableCell:
    try:
        return text.decode()
    except UnicodeDecodeError:
        problem = "is not UTF-8; mend it in the source, or load its bytes with hex() in the query"
        return UnreadableCell(text.decode(errors="backslashreplace"), problem)


def _typed_like(name: str, operand: str) -> str:
    return f"(CASE WHEN typeof({operand}) IN ('integer', 'real') THEN :{name} + 0 ELSE :{name} END)"
