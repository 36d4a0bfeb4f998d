"""doit: one process, with the default state file."""

import sys

import doit
from work import STEPS, command


def task_step():
    for number in range(STEPS):
        yield {
            "name": str(number),
            "actions": [["sh", "-ec", command(number)]],
            "task_dep": [f"step:{number - 1}"] if number else [],
        }


del sys.argv[1:]  # doit would take the kind of step for the name of a task
doit.run(globals())
