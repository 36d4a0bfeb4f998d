import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest
from sqlite_utils.db import Table

from pcli.core.run import Actor
from pcli.core.settings import Settings
from pcli.errors import NOT_SENDABLE
from pcli.store import housekeeping, migrations, outbox, past_runs, runs, schedules
from pcli.store.state import State
from tests.stage import Stage

MIGRATIONS = Path(migrations.__file__).parent
FORMAT_1 = Path(__file__).parents[2] / "acceptance/loading/format1/state.sql"
FORMAT_2 = FORMAT_1.parents[1] / "format2/state.sql"
MESSAGE_OF_0_2 = """INSERT INTO outbox VALUES (
    1, '913e5628', 'json://***', '{"typed":"json://127.0.0.1/x","variables":{}}', '[pc] NIGHT failed', 'text',
    1, 2, 1, 'failed NIGHT', NULL, 1, 1, 'no connection', 'failure', '[]')"""
OLD_MESSAGE = """INSERT INTO outbox (address, label, route, subject, text, created, due, tries, problem)
                 VALUES ('', '', '', '', '', 0, 0, 0, '')"""


def columns(db):
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {table: [row[1] for row in db.execute(f"PRAGMA table_info({table})")] for table in tables}


def upgraded(root):
    root.mkdir(exist_ok=True)
    return State(root, root / ".pc", Settings()).db


@pytest.fixture
def released(tmp_path):
    """An open connection to a state of format 1, as a runner of the first release has one."""
    (tmp_path / ".pc").mkdir()
    with closing(sqlite3.connect(tmp_path / ".pc/state.db", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {FORMAT_1.read_text()}; PRAGMA user_version = 1")
        yield db


def test_the_released_migration_is_never_edited():
    files = [MIGRATIONS / "format1_tables.py", *sorted(MIGRATIONS.glob("format1_sql/*.sql"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    assert digest == "313b483aed8f678cb4f2bd358e87fd715f77cc03c814c6a7776c21f6877921c2"


def test_a_state_of_format_1_keeps_every_row_and_gets_the_tables_of_a_new_one(released, tmp_path):
    old = columns(released)
    del old["_sqlite_migrations"], old["sqlite_sequence"]
    queries = [f"SELECT {', '.join(names)} FROM {table}" for table, names in old.items()]
    before = [released.execute(query).fetchall() for query in queries]
    db = upgraded(tmp_path)
    assert [db.execute(query).fetchall() for query in queries] == before
    assert db.execute("SELECT count(*) FROM instances").fetchone()[0] > 0
    assert db.execute("PRAGMA foreign_key_check").fetchall() == []
    assert columns(db) == columns(upgraded(tmp_path / "new"))


def test_sqlite_utils_makes_each_new_table_and_adds_the_new_columns(released, tmp_path, monkeypatch):
    old, made, added = columns(released), set(), set()
    create, add_column = Table.create, Table.add_column

    def spy_create(table, *args, **keys):
        made.add(table.name)
        return create(table, *args, **keys)

    def spy_add_column(table, name, *args, **keys):
        added.add((table.name, name))
        return add_column(table, name, *args, **keys)

    monkeypatch.setattr(Table, "create", spy_create)
    monkeypatch.setattr(Table, "add_column", spy_add_column)
    new = columns(upgraded(tmp_path))
    assert made and set(new) - set(old) == made
    grown = {(table, name) for table in old for name in new[table] if name not in old[table]}
    assert grown - added == {("outbox", "kind")}  # it has a CHECK


def test_a_message_has_a_known_kind_also_if_a_released_runner_stores_it(released, tmp_path):
    db = upgraded(tmp_path)
    released.execute(OLD_MESSAGE)
    for kind in get_args(outbox.MessageKind):
        db.execute("UPDATE outbox SET kind = ?", [kind])
    with pytest.raises(sqlite3.IntegrityError):
        db.execute("UPDATE outbox SET kind = 'other'")


@pytest.fixture
def from_0_2(tmp_path):
    """The stored state of 0.2, with two pauses and a message as that release writes them."""
    (tmp_path / ".pc").mkdir()
    with closing(sqlite3.connect(tmp_path / ".pc/state.db")) as db:
        db.executescript(f"""{FORMAT_2.read_text()}
            INSERT INTO pauses VALUES ('', 10, 'kim', NULL), ('NIGHT', 20, 'lee', 'ERP upgrade');
            {MESSAGE_OF_0_2}""")
    state = State(tmp_path, tmp_path / ".pc", Settings())
    with closing(state.db):
        yield state


def test_the_pauses_of_0_2_last_and_a_second_person_can_join_one(from_0_2):
    stored = [("", 10, "kim", None), ("NIGHT", 20, "lee", "ERP upgrade")]
    assert schedules.pauses(from_0_2) == stored
    schedules.add_pause(from_0_2, "night", Actor("kim"))
    assert sorted(each.user for each in schedules.pauses(from_0_2) if each.chain) == ["kim", "lee"]


def test_a_message_of_0_2_is_still_due_and_belongs_to_no_incident(from_0_2):
    (address,) = outbox.due_addresses(from_0_2, 2)
    (message,) = outbox.for_address(from_0_2, address)
    assert (message.subject, message.kind, message.incident) == ("[pc] NIGHT failed", "failure", "")


def test_the_warnings_of_0_2s_loads_may_quote_rows_and_are_not_sent(from_0_2):
    (kept,), (sent,) = (past_runs.warnings_of_run(from_0_2, 1, to_send=each) for each in (False, True))
    assert "rejected" in kept.message and sent.message == NOT_SENDABLE


def test_no_run_of_0_2_counts_as_having_lost_its_secrets(from_0_2):
    assert [runs.get(from_0_2, number).lost_secrets for number in range(1, 7)] == [False] * 6


def test_a_red_spell_goes_with_its_latest_run(tmp_path):
    stage = Stage(tmp_path)
    state, first, latest = stage.state, stage.run("failed"), stage.run("failed")
    for run in (first, latest):
        outbox.extend_red_spell(state, run)
    housekeeping.delete_runs(state, [first.id])
    assert state.db.execute("SELECT run FROM red_spells").fetchall() == [(latest.id,)]
    housekeeping.delete_runs(state, [latest.id])
    assert state.db.execute("SELECT run FROM red_spells").fetchall() == []
