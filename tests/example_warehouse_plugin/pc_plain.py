"""A target database for pc, with only what it must have: an SQLite file, as `plain:///path.db`."""

import fcntl
import sqlite3
from contextlib import contextmanager

from pcli.plugin import Column, Database, DatabaseError, Index, QueryResult, Table


class Plain(Database):
    is_file = True
    dialect = "sqlite"
    has_strict_types = False
    has_untyped_columns = True
    types = {kind: kind for kind in ("text", "integer", "decimal", "date", "timestamp", "boolean")}

    def __init__(self, path, access):
        self.path, self.connection = path, sqlite3.connect(path, isolation_level=None)

    def run(self, sql, values=()):
        try:
            cursor = self.connection.execute(sql, dict(values))
            rows = cursor.fetchall()
        except sqlite3.Error as error:
            raise DatabaseError(f"{error}.") from error
        names = [each[0] for each in cursor.description or ()]
        return QueryResult(names, iter([rows]), cursor.rowcount)

    def append(self, table, names, request, batches, positions):
        columns = ", ".join('"' + name.replace('"', '""') + '"' for name in (*names, "_request", "_row"))
        insert = f"INSERT INTO {table.sql} ({columns}) VALUES ({'?, ' * len(names)}{request}, ?)"
        for batch in batches:
            self.connection.executemany(insert, zip(*batch, positions, strict=False))

    def table(self, name):
        columns = self.rows("SELECT name, type FROM pragma_table_info(:name)", {"name": name})
        return Table(name, columns=tuple(Column(*each) for each in columns))

    def indexes(self, table):
        listed = 'SELECT name, sql, "unique" FROM pragma_index_list(:name) JOIN sqlite_master USING (name)'
        parts = "SELECT name FROM pragma_index_info(:name)"
        return [
            Index(name, tuple(part for (part,) in self.rows(parts, {"name": name})), sql, not is_unique)
            for name, sql, is_unique in self.rows(listed, {"name": table.name})
        ]

    def declared_types(self, query, values):
        return [""] * len(self.run(f"{query} LIMIT 0", values).names)

    @contextmanager
    def table_lock(self, writes, reads=()):
        with open(f"{self.path}.lock", "a") as file:  # one for all tables
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_written(self, table):
        with open(f"{self.path}.lock", "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def lock_bookkeeping(self):
        """A transaction that writes has the whole file already."""

    def begin(self, *, snapshot):
        self.execute("BEGIN" if snapshot else "BEGIN IMMEDIATE")

    def is_in_transaction(self):
        return self.connection.in_transaction

    def close(self):
        self.connection.close()
