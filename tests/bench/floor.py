"""The least that a durable runner could do: spawn each step, and commit once for it. Usage: STEPS AT_ONCE."""

import os
import sqlite3
import subprocess
import sys

steps, at_once = map(int, sys.argv[1:])
db = sqlite3.connect("floor.db", isolation_level=None)
db.execute("PRAGMA journal_mode = WAL")
db.execute("PRAGMA synchronous = FULL")
db.execute("CREATE TABLE IF NOT EXISTS steps (status INTEGER)")
children = {}
while steps or children:
    while steps and len(children) < at_once:
        child = subprocess.Popen(["sh", "-ec", "true"])
        children[child.pid] = child
        steps -= 1
    pid, status = os.wait()
    children.pop(pid).returncode = status
    db.execute("INSERT INTO steps VALUES (?)", [status])
