"""APScheduler's jobs start the chains on time, and the backstop starts them if those do not."""

import subprocess
import sys
from contextlib import contextmanager

from tests.driver import wait_until

CHAIN = "chain: C\nstart: {every: 1s, missed: all}\nsteps: {A: {type: and, after: start}}"
# The daemon then looks by itself only once, as it starts.
NO_BACKSTOP = "scheduler.BACKSTOP_INTERVAL = main.SWEEP_INTERVAL = 3600"
NO_JOBS = "scheduler.LoopScheduler.start = lambda self: scheduler.BaseScheduler.start(self, paused=True)"
RUN_PC = "import runpy; runpy.run_module('pcli', run_name='__main__')"


@contextmanager
def daemon_with(pc, change):
    pc.write("pc.yaml", "autostart: false")
    pc.activate(CHAIN)
    pc("schedule")
    code = f"from pcli.daemon import main, scheduler; {change}; {RUN_PC}"
    with subprocess.Popen([sys.executable, "-c", code, "daemon", "run"], cwd=pc.root, env=pc.env) as daemon:
        try:
            wait_until(pc.runs)
            yield
        finally:
            daemon.terminate()


def goes_on_starting(pc):
    for _ in range(3):  # more than the first look can account for
        before = len(pc.runs())
        wait_until(lambda before=before: len(pc.runs()) > before)
    return {run["trigger"] for run in pc.runs()} == {"clock"}


def test_apscheduler_starts_each_slot_without_the_backstop(pc):
    with daemon_with(pc, NO_BACKSTOP):
        assert goes_on_starting(pc)


def test_the_backstop_starts_the_slots_whose_jobs_do_not_run(pc):
    with daemon_with(pc, NO_JOBS):
        assert goes_on_starting(pc)
