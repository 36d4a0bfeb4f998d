"""The backup file, which is a ZIP of the database and the logs, and the queries of a restore and a prune."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from pcli.core.secrets import MASK
from pcli.errors import PcError
from pcli.store import deadlines, past_runs, runs
from pcli.store.state import State

DATABASE, LOGS = "state.db", "logs"
_SIGNATURE = b"pc backup 1"  # the ZIP's comment
_MEMBER = re.compile(r"state\.db|logs/\d+/\d+\.\d+\.log")
_LOOK_AHEAD = 100  # run numbers; only a run that never starts has no log folder
_TABLES_BY_RUN = (
    "instances",
    "attempts",
    "notes",
    "lock_waits",
    "fired_chain_links",
    "heard",
    "clock_readings",
    "trial_raises",
)


def write_backup(state: State, file: Path) -> int:
    """Gives the number of runs. It holds up no run, and `file` appears only when it is whole."""
    from tempfile import TemporaryDirectory
    from zipfile import ZIP_DEFLATED, ZipFile

    if not file.parent.is_dir():
        raise PcError(f"the folder {file.parent} does not exist.")
    if file.exists() and not (file.is_file() and (_is_backup(file) or not file.stat().st_size)):
        raise PcError(f"{file} exists, and is no backup of pc.", hint="Give the name of a new file.")
    with TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as scratch:
        snapshot, fresh = Path(scratch, DATABASE), Path(scratch, "backup.zip")
        with closing(sqlite3.connect(snapshot)) as copy:
            state.db.backup(copy)
            refuse_damaged(copy, state.database)
            _drop_secrets(copy)
            attempts = copy.execute("SELECT run, instance, number FROM attempts").fetchall()
            (count,) = copy.execute("SELECT count(*) FROM runs").fetchone()
        fresh.touch(0o600)
        with fresh.open("wb") as output:
            with ZipFile(output, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.comment = _SIGNATURE
                archive.write(snapshot, DATABASE)
                for log in (runs.log_path(state, *attempt) for attempt in attempts):
                    with suppress(FileNotFoundError):  # pruned meanwhile, or a step that has no log
                        archive.write(log, log.relative_to(state.folder))
            os.fsync(output.fileno())
        fresh.replace(file)
    return int(count)


def _drop_secrets(copy: sqlite3.Connection) -> None:
    """Those of the runs that need no repair. They keep their masked params, outputs and items."""
    copy.executescript(
        f"""UPDATE runs SET lost_secrets = 1, params = shown_params,
               trial_plan = json_remove(trial_plan, '$.taken', '$.secrets')
        WHERE status IN ('success', 'skipped', 'superseded') AND (
            params != shown_params OR json_array_length(trial_plan, '$.secrets') OR id IN (
                SELECT run FROM instances WHERE shown_outputs IS NOT NULL OR instr(item, '{MASK}')));
        UPDATE instances SET outputs = coalesce(shown_outputs, outputs),
               item_value = iif(instr(item, '{MASK}'), json_quote(item), item_value)
        WHERE run IN (SELECT id FROM runs WHERE lost_secrets);
        VACUUM;"""
    )


def unpack_backup(file: Path, folder: Path) -> None:
    import zlib
    from zipfile import BadZipFile, ZipFile

    file.stat()
    if not _is_backup(file):
        raise PcError(f"{file} is no backup of pc, or is cut short.", hint="`pc backup FILE` makes one.")
    try:
        with ZipFile(file) as archive:
            archive.getinfo(DATABASE)
            for name in filter(_MEMBER.fullmatch, archive.namelist()):
                os.chmod(archive.extract(name, folder), 0o600)
    except (BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise PcError(f"the backup {file} is damaged: {error}.") from error


def refuse_damaged(db: sqlite3.Connection, path: Path) -> None:
    if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise PcError(f"{path} is damaged: {verdict}.")


def highest_run(folder: Path) -> int:
    """The highest number that the state in this folder has given out, as far as it can still tell."""
    numbers = [int(path.name) for path in (folder / LOGS).glob("*") if path.name.isdecimal()]
    address = f"{(folder / DATABASE).as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        numbers += [seq for (seq,) in db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")]
    return max(numbers, default=0)


def is_older_than_logs(state: State) -> bool:
    """Whether state.db was replaced by an earlier copy. Exact inside a write transaction."""
    first, logs = runs.next_number(state), state.folder / LOGS
    return any(os.access(f"{logs}/{number}", os.F_OK) for number in range(first, first + _LOOK_AHEAD))


def number_runs_after(state: State, highest: int) -> None:
    highest = max(highest, runs.next_number(state) - 1)
    state.db.execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
    state.db.execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", [highest])


def unknown_logs(state: State) -> list[Path]:
    """The logs of attempts that the database does not know, in the folders of runs that it knows."""
    rows = state.db.execute("SELECT run, instance, number FROM attempts")
    known = {f"{run}/{runs.log_name(instance, number)}" for run, instance, number in rows}
    return [
        log
        for (run,) in state.db.execute("SELECT id FROM runs").fetchall()
        for log in runs.log_folder(state, run).glob("*.log")
        if f"{run}/{log.name}" not in known
    ]


def use_up_raises(state: State) -> list[str]:
    """No raise so far counts for an interrupt or a collector any more. Gives the collectors' chains."""
    state.db.execute(
        "UPDATE raise_marks SET raise_id = (SELECT coalesce(max(id), 0) FROM raises), reserved_until = 0"
    )
    chains = [chain for (chain,) in state.db.execute("SELECT DISTINCT chain FROM collected")]
    state.db.execute("DELETE FROM collected")
    return chains


def _is_backup(file: Path) -> bool:
    from zipfile import BadZipFile, ZipFile

    with suppress(BadZipFile), ZipFile(file) as archive:
        return archive.comment == _SIGNATURE
    return False


def top_runs(state: State, before: float) -> list[tuple[int, str]]:
    """Number and chain of the runs that ended before then and have no parent."""
    query = """SELECT id, chain FROM runs run WHERE ended < ?
               AND (parent IS NULL OR NOT EXISTS (SELECT 1 FROM runs WHERE id = run.parent)) ORDER BY id"""
    return state.db.execute(query, [before]).fetchall()


def still_needed(state: State) -> set[int]:
    """Each chain's latest run, the lost starts, and the runs that those which can go on refer to."""
    rows = state.db.execute(
        f"""SELECT (SELECT max(id) FROM runs WHERE chain = name AND {runs.IS_REAL}) FROM chains
            UNION ALL SELECT (SELECT id FROM runs WHERE chain = name AND started IS NOT NULL
                              AND {runs.IS_REAL} ORDER BY id DESC LIMIT 1) FROM chains
            UNION ALL SELECT run FROM environments
            UNION ALL {past_runs.LOST_STARTS}
            UNION ALL SELECT previous FROM runs WHERE {runs.IS_LIVE}
            UNION ALL SELECT other_run FROM runs WHERE {runs.IS_LIVE}"""
    )
    return {run_id for (run_id,) in rows if run_id is not None}


def delete_runs(state: State, run_ids: Sequence[int]) -> None:
    for run_id in run_ids:
        past_runs.remember_pruned(state, run_id)
        deadlines.forget_with_run(state, run_id)
    rows = [(run_id,) for run_id in run_ids]
    for table in _TABLES_BY_RUN:
        state.db.executemany(f"DELETE FROM {table} WHERE run = ?", rows)
    state.db.executemany("DELETE FROM runs WHERE id = ?", rows)


def forget_notified(state: State, before: float) -> None:
    """Who was notified of the findings that have no run."""
    state.db.execute("DELETE FROM heard WHERE run IS NULL AND at < ?", [before])


def forget_raises(state: State, before: float) -> None:
    """But none that an interrupt can still pass on: an event's newest, or one for a repair or a live run."""
    oldest_live = state.db.execute(f"SELECT min(created) FROM runs WHERE {runs.IS_LIVE}").fetchone()[0]
    state.db.execute(
        """DELETE FROM raises WHERE at < ?
           AND id NOT IN (SELECT max(id) FROM raises GROUP BY event)
           AND id NOT IN (SELECT max(id) FROM raises WHERE json_extract(raiser, '$.for_past_day') IS NOT 1
                          GROUP BY event)
           AND NOT EXISTS (SELECT 1 FROM raise_marks mark WHERE mark.event = raises.event
                           AND raises.id > raise_id AND at <= reserved_until)""",
        [min(before, oldest_live or before)],
    )


def forget_files_and_raises(state: State, before: float) -> None:
    """Those of files that have been gone since then, and of the raises that are forgotten."""
    state.db.execute("DELETE FROM seen_files WHERE gone_at < ?", [before])
    state.db.execute(
        "DELETE FROM used_raises WHERE at < ? AND work NOT IN (SELECT work FROM raises WHERE work NOT NULL)",
        [before],
    )
    state.db.execute(  # the latest stays, so that its number is never given again
        """DELETE FROM raise_uses WHERE raise_id NOT IN (SELECT id FROM raises)
           AND id < (SELECT max(id) FROM raise_uses)"""
    )


def shrink(state: State) -> None:
    """Free pages are used again anyway, so the file is rewritten only if it would halve."""
    free, pages = (
        state.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count")
    )
    if free * 2 > pages:
        with suppress(sqlite3.OperationalError):  # there is no room for the copy
            state.db.execute("VACUUM")
            state.db.execute("PRAGMA wal_checkpoint(PASSIVE)")
