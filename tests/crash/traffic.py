"""What people and scripts do meanwhile: they start, deliver, repair, cancel, acknowledge and look."""

import itertools
import sqlite3
import time
from subprocess import Popen
from typing import NamedTuple

from tests.crash.evidence import Asked, query
from tests.crash.killer import by_role
from tests.crash.workload import DROP, QUEUE, RANGE, ROWS

_MOST_COMMANDS = 4  # at once
_MOST_QUEUED = 10  # runs; past that no more are asked for, so that a slow machine catches up in the end
_WORKERS = 3
_OUTAGES = [0, 0, 0, 0, 1, 7]  # seconds until a dead daemon is started again; the last loses slots


class _Command(NamedTuple):
    process: Popen
    start: str | None = None
    repair: int | None = None
    ack: int | None = None


class Traffic:
    def __init__(self, pc, random, with_workers):
        self._pc, self._random, self._with_workers = pc, random, with_workers
        self._commands, self._workers, self._numbers = [], [], itertools.count(1)
        self._daemon_due = None
        self.asked = Asked()
        self._deliver_file()  # one is there before the chain is scheduled
        self._upload_file()
        self._try()
        self._backfill()
        self.start_on_host()

    def act(self):
        self.collect()
        self.keep_workers()
        self._restart_daemon()
        deeds = {
            self._repair: 4,
            self._open_gate: 1,
            self._answer: 1.5,
            self._look: 1,
            self._cancel: 0.3,
            self._acknowledge: 1.5,
            None: 8,
        }
        if len(self._query("SELECT id FROM runs WHERE status = 'queued'")) < _MOST_QUEUED:
            deeds |= {self._raise: 2, self._start: 4 if self._with_workers else 2, self._deliver_file: 1.5}
            deeds |= {self._try: 1, self._backfill: 0.5, self._upload_file: 1, self.start_on_host: 1.5}
        (deed,) = self._random.choices(list(deeds), list(deeds.values()))
        if deed and len(self._commands) < _MOST_COMMANDS:
            deed()

    def collect(self):
        """Notes how commands have ended. True if none is left."""
        for command in [each for each in self._commands if each.process.poll() is not None]:
            self._commands.remove(command)
            code, said = command.process.returncode, command.process.communicate()[1]
            if command.start:
                self.asked.starts[command.start] = code in (0, 1)
            if command.repair and code != 2:
                self.asked.repairs[command.repair] += 1
            if command.ack:
                self._note_acknowledged(command.ack)
            self.asked.note_faults(command.process.args[1:], said)
        return not self._commands

    def keep_workers(self):
        self._workers = [worker for worker in self._workers if worker.poll() is None]
        if self._with_workers and len(self._workers) < _WORKERS:
            self._workers.append(self._pc.background("worker", QUEUE))

    def stop_workers(self):
        for worker in self._workers:
            worker.terminate()

    def _restart_daemon(self):
        if self._daemon_due is None:
            if not by_role(self._pc)["daemon"] and not self._is_under_way("daemon"):
                self._daemon_due = time.monotonic() + self._random.choice(_OUTAGES)
        elif time.monotonic() >= self._daemon_due:
            self._daemon_due = None
            self._call("daemon", "start")

    def _is_under_way(self, word):
        return any(word in command.process.args for command in self._commands)

    def _raise(self):
        n = f"raise-{next(self._numbers)}"
        self._call("event", "raise", "OUTSIDE", "-p", f"N={n}", start=n)

    def _start(self):
        n = f"start-{next(self._numbers)}"
        chain = "REMOTE" if self._with_workers and self._random.random() < 0.65 else "BY_HAND"
        chain = "ASKING" if self._random.random() < 0.25 else chain
        command = "start" if self._is_under_way("run") else self._random.choice(["run", "start"])
        self._call(command, chain, "-p", f"N={n}", start=n)

    def start_on_host(self):
        n = f"start-{next(self._numbers)}"
        self._call("start", "ON_HOST", "-p", f"N={n}", start=n)

    def _try(self):
        n = f"trial-start-{next(self._numbers)}"
        self._call("start", "TRIED", self._random.choice(["--draft", "--from=HOLD"]), "-p", f"N={n}", start=n)

    def _backfill(self):
        dates, name = f"{RANGE[0]}..{RANGE[-1]}", f"R={next(self._numbers)}"
        self._call("start", "BACKFILLED", "--date", dates, "--parallel", 2, "--keep-going", "-p", name)

    def _deliver_file(self):
        self.asked.files.append(f"file-{next(self._numbers)}")
        self._pc.write("part", "rows").rename(self._pc.root / "inbox" / self.asked.files[-1])

    def _upload_file(self):
        self.asked.uploads.append(name := f"upload-{next(self._numbers)}.csv")
        rows = "".join(f"{name},{number}\n" for number in range(ROWS))
        part = self._pc.write(f"{DROP}/in/{name}.part", f"file,n\n{rows}")
        part.rename(part.with_name(name))

    def _open_gate(self):
        self._call("event", "raise", "GO")

    def _answer(self):
        """Also too early, and twice."""
        asking = self._query("SELECT id FROM runs WHERE chain = 'ASKING' AND ended IS NULL")
        if asking:
            self._call(self._random.choice(["approve", "approve", "reject"]), self._random.choice(asking).id)

    def _repair(self):
        """Also of runs that are at work, or whose crash nobody has noticed yet."""
        statuses = ["running"] if self._random.random() < 0.25 else ["failed", "crashed", "cancelled"]
        if run := self._recent_run(*statuses):
            self._call("repair", run, "--detach", repair=run)

    def _cancel(self):
        if run := self._recent_run("running", "waiting", "crashed"):
            self._call("cancel", run)

    def _acknowledge(self):
        """Half the time a run that may fail afterwards."""
        statuses = self._random.choice([["running", "waiting"], ["failed", "crashed"]])
        if run := self._recent_run(*statuses):
            self._call("ack", run, ack=run)

    def _note_acknowledged(self, run):
        """With the attempts as they are once the command is over. It cannot have covered more."""
        sql = (
            "SELECT id, ended FROM attempts WHERE run >= (SELECT coalesce(parent, id) FROM runs WHERE id = ?)"
        )
        try:
            self.asked.acks[run] = {each.id: each.ended is not None for each in query(self._pc, sql, run)}
        except sqlite3.OperationalError:
            self.asked.acks[run] = None

    def _look(self):
        self._call(*self._random.choice([("status",), ("watchdog", "QUIET")]))

    def _recent_run(self, *statuses):
        recent = self._query("SELECT id, status FROM runs ORDER BY id DESC LIMIT 30")
        return self._random.choice([run.id for run in recent if run.status in statuses] or [None])

    def _query(self, sql):
        try:
            return query(self._pc, sql)
        except sqlite3.OperationalError:  # on a full disk, the first to open the state cannot even read it
            return []

    def _call(self, *words, **meaning):
        self._commands.append(_Command(self._pc.background(*words), **meaning))
