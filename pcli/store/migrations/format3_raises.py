"""Runs, raises and what collectors hold say which day's work they are.

A runner of format 2 may still be at work, so what it writes to keeps its name and its columns.
"""

import json
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlite_utils import Database


def apply(database: Database) -> None:
    _runs(database)
    _raises(database)
    _used_raises(database)
    _collectors(database)


def _runs(database: Database) -> None:
    database.table("runs").add_column("for_past_day", int, not_null_default=0)
    database.execute("CREATE INDEX runs_by_date ON runs (chain, date)")
    query = """SELECT id, date, created, zone, coalesce(json_extract(head, '$.date_offset'), 0) FROM runs
               JOIN versions ON versions.chain = runs.chain AND number = version WHERE is_backfill"""
    for run, date, created, zone, offset in database.execute(query).fetchall():
        if date < str(datetime.fromtimestamp(created, ZoneInfo(zone)).date() + timedelta(offset)):
            database.execute("UPDATE runs SET for_past_day = 1 WHERE id = ?", [run])


def _raises(database: Database) -> None:
    """`raiser` is the `Work` of core/timing/nights.py. Only `origin` named the run."""
    database.table("raises").add_column("raiser", str)
    past = {run for (run,) in database.execute("SELECT id FROM runs WHERE for_past_day")}
    query = "SELECT id, origin, date FROM raises WHERE date IS NOT NULL"
    for number, origin, date in database.execute(query).fetchall():
        named = re.search(r" in run (\d+) of (\S+)$", origin)
        run, chain = (int(named[1]), named[2]) if named else (0, "")
        work = {"chain": chain, "run": run, "date": date, "for_past_day": run in past}
        database.execute("UPDATE raises SET raiser = ? WHERE id = ?", [json.dumps(work), number])
    database.execute("CREATE INDEX raises_by_date ON raises (event, date) WHERE date IS NOT NULL")


def _used_raises(database: Database) -> None:
    """Every raise up to a step's mark was used."""
    uses = {"id": int, "raise_id": int, "chain": str, "step": str}
    database.table("raise_uses").create(uses, pk="id", not_null=set(uses))
    database.table("raise_uses").create_index(["raise_id", "chain", "step"], unique=True)
    database.execute(
        """INSERT INTO raise_uses (raise_id, chain, step)
           SELECT raises.id, lower(chain), lower(step) FROM raises JOIN raise_marks mark
           ON mark.event = raises.event AND raises.id <= raise_id WHERE date IS NOT NULL ORDER BY raises.id"""
    )
    database.table("instances").add_column("use_mark", int)
    database.table("instances").add_column("kept_until", float)
    database.execute(
        """UPDATE instances SET
               use_mark = coalesce((SELECT id FROM raise_uses WHERE raise_id <= raise_mark
                                    ORDER BY raise_id DESC, id DESC LIMIT 1), 0),
               kept_until = (SELECT nullif(max(reserved_until), 0) FROM raise_marks mark, runs
                             WHERE runs.id = instances.run AND mark.chain = runs.chain
                             AND mark.step = instances.step AND instances.status = 'failed')
           WHERE raise_mark IS NOT NULL"""
    )


def _collectors(database: Database) -> None:
    """A collector may hold an event several times: for other dates, or with other params."""
    database.execute("ALTER TABLE collected RENAME TO old_collected")
    database.execute(
        """CREATE TABLE collected (
               chain TEXT NOT NULL COLLATE NOCASE, event TEXT NOT NULL COLLATE NOCASE, at REAL NOT NULL,
               request TEXT NOT NULL
           )"""
    )
    database.execute(
        """INSERT INTO collected SELECT chain, event, at, json_set(request, '$.work', json((
               SELECT raiser FROM raises WHERE event = old.event AND at <= old.at
               AND date = json_extract(old.request, '$.date') ORDER BY id DESC LIMIT 1
           ))) FROM old_collected old"""
    )
    database.execute("DROP TABLE old_collected")
    database.execute("ALTER TABLE closed_windows RENAME TO old_windows")
    database.execute(
        """CREATE TABLE closed_windows (
               chain TEXT NOT NULL, closed REAL NOT NULL, missing TEXT NOT NULL,
               max_age REAL NOT NULL DEFAULT 0, date TEXT, is_past INTEGER NOT NULL DEFAULT 0,
               params TEXT NOT NULL DEFAULT '{}'
           )"""
    )
    database.execute(
        """INSERT INTO closed_windows (chain, closed, missing, max_age)
           SELECT chain, closed, missing, coalesce((
               SELECT json_extract(head, '$.start.max_age') FROM chains
               JOIN versions ON versions.chain = name AND number = active
               WHERE name = old.chain AND coalesce(json_extract(head, '$.start.window'), '') = ''
           ), 0) FROM old_windows old"""
    )
    database.execute("DROP TABLE old_windows")
