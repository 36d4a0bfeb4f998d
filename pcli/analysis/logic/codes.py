"""The codes of the logical check, and what each means."""

from typing import NamedTuple

ERRORS = {
    "never-runs": "A step can run under no outcomes at all.",
    "endless-loop": "Events or `after_chain` starts feed themselves for ever.",
}
WARNINGS = {
    "needs-all-failures": "A shared error handler runs only if all of its steps fail.",
    "runs-twice": "A working step can run more than once behind an `or`.",
    "work-undone": "An `and` can leave the run green with its work undone.",
    "missing-output": "A step uses the output of a step that may not have run.",
    "parallel-writes": "Two steps can write one table at the same time.",
    "indexes-left-dropped": "A green run can leave a table's indexes dropped.",
    "event-never-raised": "An event is waited for, but no chain raises it.",
    "mutual-wait": "Chains wait for each other's events.",
    "scheduled-subchain": "A subchain is also started by the clock.",
    "start-never-comes": "A clock start has no slot left.",
    "unproved": "The chain is past the check's budget, so a part of it was not checked.",
}
CODES = ERRORS | WARNINGS


class Finding(NamedTuple):
    code: str
    message: str
    chain: str
    step: str | None = None
    key: str | None = None  # gives the line
