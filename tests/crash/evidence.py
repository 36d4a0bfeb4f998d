"""All that a soak leaves behind: what was asked for, what the steps wrote, and what pc stored and sent."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from types import SimpleNamespace

import psutil

from tests.crash.workload import DROP, SECRET, WAREHOUSE


@dataclass
class Asked:
    """The harness's own record. A command that was killed may or may not have had its effect."""

    starts: dict[str, bool] = field(default_factory=dict)  # by param N: whether the command confirmed it
    files: list[str] = field(default_factory=list)
    uploads: list[str] = field(default_factory=list)  # to the SFTP server
    repairs: Counter = field(default_factory=Counter)  # by run; all but those that were refused
    # By run: the attempts that had begun by its last `pc ack`, and whether each had ended. None if unknown.
    acks: dict[int, dict[str, bool] | None] = field(default_factory=dict)
    schedules: dict[str, tuple[float, float]] = field(default_factory=dict)  # by chain: from, and until
    faults: list[str] = field(default_factory=list)  # what commands should never have said
    # What `pc status` said during a mishap: the kind of fault, the exit code, and the kinds that it named.
    checkups: list[tuple[str, int, list[str]]] = field(default_factory=list)
    last_status: dict = field(default_factory=dict)  # its JSON, when all was over

    def note_faults(self, command, said):
        if any(words in said for words in ("Traceback", "a fault in pc", "the state cannot be used")):
            self.faults.append(f"{command}: {said}")


def query(pc, sql, *values):
    with closing(sqlite3.connect(pc.root / ".pc/state.db", timeout=60)) as db:
        cursor = db.execute(sql, values)
        names = [column[0] for column in cursor.description]
        return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in cursor]


class Evidence:
    def __init__(self, pc, asked, mails):
        """`mails` are pairs of an address and a text."""
        self.asked, self.mails = asked, mails
        self.integrity = [row.integrity_check for row in query(pc, "PRAGMA integrity_check")]
        rows = query(pc, "SELECT *, params ->> 'N' AS n FROM runs")
        self.runs = {run.id: run for run in rows}
        self.attempts = query(
            pc,
            """SELECT attempts.*, step, item FROM attempts
               JOIN instances ON instances.run = attempts.run AND instances.number = instance""",
        )
        self.instances = query(pc, "SELECT * FROM instances")
        self.raises = query(pc, "SELECT event, params ->> 'N' AS n FROM raises")
        self.notes = query(pc, "SELECT * FROM notes")
        self.landed = _landed(pc.root / WAREHOUSE)
        self.exports = {
            path.name: Counter(line.partition(",")[0] for line in path.read_text().splitlines()[1:])
            for path in (pc.root / DROP).glob("out/[!.]*")
        }
        self.ledgers = _words_by_file(pc.root / "ledgers")
        self.turns = _words_by_file(pc.root / "turns")
        logs = (path for path in (pc.root / ".pc/logs").rglob("*") if path.is_file())
        self.unmasked_logs = [str(path) for path in logs if SECRET.encode() in path.read_bytes()]
        self.service_log = "".join(path.read_text() for path in (pc.root / ".pc").glob("daemon.log*"))
        self.processes = []
        for process in pc.processes():
            with suppress(psutil.Error):
                self.processes.append(" ".join(process.cmdline()))

    def runs_of(self, chain):
        return [run for run in self.runs.values() if run.chain == chain]


def _landed(warehouse):
    """The number of rows of each file."""
    with closing(sqlite3.connect(warehouse)) as db:
        has_table = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'landed'").fetchone()
        return Counter(name for (name,) in (db.execute("SELECT file FROM landed") if has_table else ()))


def _words_by_file(folder):
    return {path.name: [line.split() for line in path.read_text().splitlines()] for path in folder.iterdir()}
