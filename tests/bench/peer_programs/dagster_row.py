"""Dagster: `execute_in_process` on an ephemeral instance, which keeps its records only in memory."""

from dagster import In, Nothing, Out, job, op
from work import STEPS, run_step


def step(number):
    @op(name=f"step_{number}", ins={"after": In(Nothing)}, out=Out(Nothing))
    def work():
        run_step(number)

    return work


@job
def row():
    last = step(0)()
    for number in range(1, STEPS):
        last = step(number)(after=last)


row.execute_in_process(run_config={"loggers": {"console": {"config": {"log_level": "WARNING"}}}})
