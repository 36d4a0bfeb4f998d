"""Prefect: direct task calls with no cache or stored results, against a server already up on loopback."""

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from work import STEPS, run_step

step = task(run_step, cache_policy=NO_CACHE, persist_result=False)


@flow
def row():
    for number in range(STEPS):
        step(number)


row()
