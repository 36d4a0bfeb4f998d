"""A red spell lasts from a chain's failure to its next green run. Each set of params has its own."""

import json

from pcli.model.run import Run
from pcli.store.state import State


def extend(state: State, run: Run) -> None:
    """The run has ended red, which begins a spell if there is none."""
    state.db.execute(
        """INSERT INTO red_spells (chain, params, first_run, run) VALUES (?1, ?2, ?3, ?3)
           ON CONFLICT (chain, params) DO UPDATE SET run = max(run, ?3)""",
        [*_key(run), run.id],
    )


def first_run(state: State, run: Run) -> int:
    """The run that began the present spell, or this one if there is none."""
    query = "SELECT first_run FROM red_spells WHERE chain = ? AND params = ?"
    row = state.db.execute(query, _key(run)).fetchone()
    return int(row[0]) if row else run.id


def end(state: State, run: Run) -> bool:
    """The run has ended green. Tells whether that ends a spell: it does not while a later run is red."""
    query = "DELETE FROM red_spells WHERE chain = ? AND params = ? AND run <= ?"
    return state.db.execute(query, [*_key(run), run.id]).rowcount > 0


def _key(run: Run) -> tuple[str, str]:
    return run.chain.lower(), json.dumps(run.shown_params, sort_keys=True)
