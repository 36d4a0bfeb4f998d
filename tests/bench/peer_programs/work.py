"""The steps that every program runs. Each writes its number to a ledger, which shows that it ran.

They are commands or, if the program's argument is `functions`, plain Python functions.
"""

import sys

STEPS = 200


def command(number):
    return f"true; echo {number} >> ledger"


def function(number):
    with open("ledger", "a") as ledger:
        print(number, file=ledger)


def run_step(number):
    if sys.argv[1:] == ["functions"]:
        function(number)
    else:
        import subprocess

        subprocess.run(["sh", "-ec", command(number)], check=True)
