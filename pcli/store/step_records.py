"""What is kept of a step: what was decided of a load, its earlier outputs, and the file it writes."""

import json
from collections.abc import Sequence
from hashlib import sha256
from itertools import islice

from pcli.core.process_type import StepRecord
from pcli.core.run import Instance, Run, item_label
from pcli.store import runs
from pcli.store.state import State, to_json


def name_of(chain: str, step: str) -> str:
    return f"{chain}/{step}".lower()


def record_of(state: State, chain: str, step: str) -> StepRecord:
    """A step with no record has always had its name, and nothing has been decided of it."""
    name = name_of(chain, step)
    row = state.db.execute("SELECT id, decision, decided FROM load_steps WHERE name = ?", [name]).fetchone()
    return StepRecord(*row) if row else StepRecord(name, None)


def keep(state: State, chain: str, step: str, record: StepRecord) -> None:
    state.db.execute("INSERT OR REPLACE INTO load_steps VALUES (?, ?, ?, ?)", [name_of(chain, step), *record])


def recent_outputs(
    state: State, run: Run, step: str, item: Instance | None, key: str, count: int
) -> list[str]:
    """One output of the step or item, from the latest other runs with these params in which it succeeded.

    Secret params are compared masked, so a new password does not start the history over.
    """
    rows = state.db.execute(
        f"""SELECT shown_params, json_extract(outputs, ?) FROM runs CROSS JOIN instances ON run = runs.id
            WHERE chain = ? AND runs.id <> ? AND {runs.IS_REAL} AND step = ? COLLATE NOCASE
              AND item_value IS ? AND instances.status = 'success' AND NOT replaced ORDER BY runs.id DESC""",
        [f"$.{key}", run.chain, run.id, step, item and to_json(item.item_value)],
    )
    alike = (value for params, value in rows if value and json.loads(params) == run.shown_params)
    return list(islice(alike, count))


def earlier_instances(state: State, run: Run, step: str, item: Instance | None) -> list[str]:
    """The ids of those whose place the step or item has taken, as it or a step that calls it ran afresh."""
    found = _replaced(state, run, step, to_json(item.item_value) if item else None)
    return [f"{token}-{number}" for token, number, _ in found]


def all_instances(state: State, run: Run, own: Sequence[Instance]) -> list[str]:
    """The ids of one step's or item's instances in the run, and of those whose place they have taken."""
    earlier = earlier_instances(state, run, own[-1].step, own[-1] if own[-1].item_of else None)
    return [*(runs.instance_id(run, each) for each in own), *earlier]


def _replaced(state: State, run: Run, step: str, item_value: str | None) -> list[tuple[str, int, int | None]]:
    """Each is its run's token, its number and its subchain."""
    among = [run.id] if run.round else []
    if run.trigger == "parent" and run.parent_instance and (parent := runs.find(state, run.parent)):
        query = "SELECT step, item_value FROM instances WHERE run = ? AND number = ?"
        calling = state.db.execute(query, [parent.id, run.parent_instance]).fetchone()
        among += [child for _, _, child in _replaced(state, parent, *calling) if child]
    if not among:
        return []
    query = """SELECT token, number, child FROM runs CROSS JOIN instances ON run = runs.id
               WHERE runs.id IN (SELECT value FROM json_each(?)) AND step = ? AND item_value IS ?
               AND (replaced OR run <> ?)"""
    return state.db.execute(query, [json.dumps(among), step, item_value, run.id]).fetchall()


def reserve_file(state: State, run: Run, step: str, item: Instance | None, path: str) -> str | None:
    """Keeps the file for the step or item, in place of any that it had. Gives who else holds it.

    A run shares the files with its subchains, so `reserved_files.run` is the outermost one. `file` is a hash,
    as a path may hold a secret. `holder` names the step, after the `chain` steps that lead to it.
    """
    names = [item_label(step, item.item) if item else step]
    while run.trigger == "parent" and run.parent_instance and (parent := runs.find(state, run.parent)):
        query = "SELECT step, item FROM instances WHERE run = ? AND number = ?"
        names.insert(0, item_label(*state.db.execute(query, [parent.id, run.parent_instance]).fetchone()))
        run = parent
    holder, file = " › ".join(names), sha256(path.encode(errors="surrogateescape")).hexdigest()
    state.db.execute("DELETE FROM reserved_files WHERE run = ? AND holder = ?", [run.id, holder])
    query = "SELECT holder FROM reserved_files WHERE run = ? AND file = ?"
    if other := state.db.execute(query, [run.id, file]).fetchone():
        return str(other[0])
    state.db.execute("INSERT INTO reserved_files VALUES (?, ?, ?)", [run.id, file, holder])
    return None
