"""Raises and collector sets that format 2 has stored."""

import json
import pkgutil
import sqlite3

from pcli.store import state

ROWS = """
INSERT INTO chains (name, active, files) VALUES ('BOTH', 1, '[]');
INSERT INTO versions VALUES ('BOTH', 1, 0, 'kim', NULL, '{"start":{"max_age":60.0}}', '[]');
INSERT INTO raises VALUES (1, 'A', 10, '{}', 'E in run 7 of LOAD', 'digest', '2027-01-04', NULL),
                          (2, 'A', 30, '{}', 'E in run 9 of LOAD', 'digest', '2027-01-04', NULL),
                          (3, 'B', 40, '{}', 'kim', NULL, NULL, NULL);
INSERT INTO used_raises VALUES ('report', 'w', 'digest', NULL, '2027-01-04', 20);
INSERT INTO raise_marks VALUES ('REPORT', 'W', 'A', 1, 0);
INSERT INTO collected VALUES ('BOTH', 'A', 10.1, '{"date":"2027-01-04"}'), ('BOTH', 'B', 40.1, '{}');
INSERT INTO closed_windows VALUES ('both', 5, 'B');
"""


def test_they_learn_their_run_and_what_a_step_has_used_stays_known(monkeypatch):
    db, listed = sqlite3.connect(":memory:"), pkgutil.iter_modules
    with monkeypatch.context() as released:
        released.setattr(state, "FORMAT", 2)
        released.setattr(
            pkgutil, "iter_modules", lambda path: [m for m in listed(path) if m.name < "format3"]
        )
        state.migrate(db)
    db.executescript(ROWS)
    state.migrate(db)

    def works(table, column):
        rows = db.execute(f"SELECT {column} FROM {table} ORDER BY at")
        return [work and json.loads(work) for (work,) in rows]

    first = {"chain": "LOAD", "run": 7, "date": "2027-01-04", "for_past_day": False}
    assert works("raises", "raiser") == [first, first | {"run": 9}, None]
    assert works("collected", "json_extract(request, '$.work')") == [first, None]
    assert db.execute("SELECT raise_id, chain, step FROM raise_uses").fetchall() == [(1, "report", "w")]
    assert db.execute("SELECT work, date FROM used_raises").fetchall() == [("digest", "2027-01-04")]
    assert db.execute("SELECT closed, missing, max_age FROM closed_windows").fetchall() == [(5, "B", 60)]
