"""Work for a fork that waits for its request, and that leaves no trace outside its memory.

A fork shares its server's memory, and the system copies each page at the first write to it. Python writes
even to what it only reads, to count references. Those copies would take half the time of a short step.
"""

import gc
import sqlite3
from contextlib import closing
from types import FunctionType

_ALWAYS_RUN = ("__main__", "pcli.runner", "os", "pathlib", "contextlib", "json")
_STATEMENTS = """
PRAGMA foreign_keys = ON; CREATE TABLE t (a INTEGER PRIMARY KEY, b TEXT UNIQUE);
BEGIN IMMEDIATE; INSERT INTO t VALUES (1, 'a'); UPDATE t SET b = 'b'; SELECT * FROM t ORDER BY b; COMMIT"""


class Rehearsal:
    def __init__(self, *prefixes: str) -> None:
        """Make it in the server. The forks will run functions of the modules whose names begin like this."""
        prefixes += _ALWAYS_RUN
        self._objects = [
            part
            for each in gc.get_objects()
            if type(each) is FunctionType and str(each.__module__).startswith(prefixes)
            for part in (each, each.__code__, *each.__code__.co_consts)
        ]

    def __call__(self) -> None:
        """Only in a fork: SQLite's random numbers must not be seeded in the server."""
        self._objects.copy()  # counts a reference to each
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(_STATEMENTS)
