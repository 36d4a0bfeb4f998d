"""A step that is running at the upgrade has no retries left, so that it cannot run twice.

Its runner dies if it needs a module that has moved, and the step's end is then lost, even a good one. A
runner that lives to store that end writes its own count back, and a repair counts anew.
"""

from sqlite_utils import Database

_BEYOND_ANY_RETRY = -(2**40)


def apply(database: Database) -> None:
    database.execute(
        """UPDATE instances SET attempts_before = ? WHERE status = 'running' AND EXISTS (
               SELECT 1 FROM attempts WHERE attempts.run = instances.run AND instance = instances.number
               AND attempts.number = instances.attempts AND has_process)""",
        [_BEYOND_ANY_RETRY],
    )
