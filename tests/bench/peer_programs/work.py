"""The steps that every program runs. Each writes its number to a ledger, which shows that it ran."""

import subprocess

STEPS = 200


def command(number):
    return f"true; echo {number} >> ledger"


def run_step(number):
    subprocess.run(["sh", "-ec", command(number)], check=True)
