"""doit: one process, with the default state file."""

import doit
from work import STEPS, command


def task_step():
    for number in range(STEPS):
        yield {
            "name": str(number),
            "actions": [["sh", "-ec", command(number)]],
            "task_dep": [f"step:{number - 1}"] if number else [],
        }


doit.run(globals())
