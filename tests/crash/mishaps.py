"""The troubles of a bad day, other than kills. They touch only the scratch project and its own Redis."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random

import psutil

from tests.crash import workload
from tests.crash.killer import by_role
from tests.driver import wait_until

_WEIGHTS = {"freeze": 10, "clock_step": 3, "locked_state": 3, "redis_restart": 3, "deploy": 2, "full_disk": 2}
_YEAR = 365 * 86400
_CLOCK_STEPS = [-_YEAR, -7200, -20, -3, 3, 20, _YEAR]  # seconds
_HOLDS = [0.3, 1, 1, 2, 3]  # seconds
_LONG_FREEZE = 8  # seconds; longer than `worker_timeout`


@contextmanager
def small_disk(folder):
    """Puts a tmpfs on the folder, and keeps its files afterwards. Gives False where that is not allowed."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield False
        return
    try:
        yield True
    finally:
        try:
            kept = shutil.copytree(folder, f"{folder}.kept", ignore=shutil.ignore_patterns("*bell"))
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
        os.replace(kept, folder)


class Mishaps:
    """Each lasts a while, in a thread, so that kills and mishaps of other kinds come on top of it."""

    def __init__(self, pc, random, asked, broker, has_small_disk):
        self._pc, self._random, self._asked, self._broker = pc, random, asked, broker
        possible = {"redis_restart": broker, "full_disk": has_small_disk}
        self.kinds = [kind for kind in _WEIGHTS if possible.get(kind, True)]
        self.met = Counter()  # by kind
        self._threads, self._latest = ThreadPoolExecutor(len(_WEIGHTS)), {}
        self._clock = shutil.copytree(Path(__file__).with_name("shifted_clock"), pc.root / "clock")
        self._set_clock(0)
        pc.env["PYTHONPATH"] = str(self._clock)

    def unmet(self):
        return [kind for kind in self.kinds if not self.met[kind]]

    def strike(self):
        """Each kind comes once before any comes again. Nothing happens if the drawn one is under way."""
        kinds = self.unmet() or self.kinds
        (kind,) = self._random.choices(kinds, [_WEIGHTS[each] for each in kinds])
        if earlier := self._latest.get(kind):
            if not earlier.done():
                return
            earlier.result()
        self.met[kind] += 1
        self._latest[kind] = self._threads.submit(getattr(self, f"_{kind}"), Random(self._random.random()))

    def close(self):
        """Waits until all is put right."""
        self._threads.shutdown()
        for each in self._latest.values():
            each.result()

    def _freeze(self, random):
        def stop_one():
            present = by_role(self._pc)
            present.pop("guard", None)  # it stands in for a worker that is frozen or dead
            with suppress(psutil.NoSuchProcess, IndexError):
                process = random.choice(present[random.choice(sorted(present))])
                process.suspend()
                return process

        process = wait_until(stop_one)
        time.sleep(random.choice([*_HOLDS, *_HOLDS, _LONG_FREEZE]))
        with suppress(psutil.NoSuchProcess):
            process.resume()

    def _clock_step(self, random):
        self._set_clock(_YEAR if self.met["clock_step"] == 1 else random.choice(_CLOCK_STEPS))
        time.sleep(random.choice(_HOLDS) + 1)
        self._set_clock(0)

    def _set_clock(self, offset):
        (self._clock / "next").write_text(str(offset))
        (self._clock / "next").replace(self._clock / "offset")

    def _locked_state(self, random):
        """As an open `sqlite3` shell does it. Asking `pc status` takes five seconds, so that is rare."""
        with closing(self._connect()) as db:
            wait_until(lambda: _succeeds(db, "BEGIN IMMEDIATE"), 120)
            if self.met["locked_state"] % 10 == 1:
                self._ask_status("state")
            time.sleep(random.choice(_HOLDS))

    def _full_disk(self, random):
        ballast = self._pc.root / workload.STATE / "ballast"
        with closing(self._connect()) as db:
            _succeeds(db, "PRAGMA wal_checkpoint(TRUNCATE)")  # or commits would find room in the old log
        with ballast.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        try:
            self._ask_status("disk")
            time.sleep(random.choice(_HOLDS))
        finally:
            ballast.unlink()

    def _deploy(self, _):
        current = self._pc.root / workload.CURRENT
        old = current.resolve()
        new = shutil.copytree(
            old, old.with_name(str(int(old.name) + 1)), ignore=shutil.ignore_patterns(".pc")
        )
        link = self._pc.root / "next"
        link.symlink_to(new)
        link.replace(current)
        self._call("activate")
        self._call("schedule")
        shutil.rmtree(old)

    def _redis_restart(self, random):
        self._broker.restart(random.choice(["kept", "lost", "snapshot"]))

    def _ask_status(self, kind):
        """Notes what `pc status` says while a fault of that kind is certain. A killed one is asked again."""
        said = wait_until(lambda: (done := self._call("status", "--json")).returncode >= 0 and done, 600)
        faults = json.loads(said.stdout or "{}").get("health", [])
        self._asked.checkups.append((kind, said.returncode, [fault["kind"] for fault in faults]))

    def _call(self, *words):
        done = self._pc(*words, code=None)
        self._asked.note_faults(words, done.stderr)
        return done

    def _connect(self):
        return sqlite3.connect(self._pc.root / workload.STATE / "state.db", timeout=1, isolation_level=None)


def _succeeds(db, statement):
    with suppress(sqlite3.OperationalError):
        return db.execute(statement)
