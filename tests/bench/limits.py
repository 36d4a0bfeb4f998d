"""How much one scheduler carries: these figures have no target."""

import sqlite3
import time

from tests.bench.figures import Figure, scratch_project
from tests.driver import statuses_of, wait_until
from tests.redis_server import RedisServer

RUNS, STEPS, REMOTE_STEPS, WORKERS = 16, 500, 600, 3


def measure():
    return [_many_runs(), _remote_steps()]


def _fan(name, count, keys=""):
    steps = "".join(f"  S{n}: {{run: 'true', after: start{keys}}}\n" for n in range(count))
    return f"chain: {name}\nstart: {{event: GO}}\nsteps:\n{steps}---\n"


def _many_runs():
    with scratch_project() as project:
        project.write("pc.yaml", "shell: sh -ec\nexternal_events: [GO]")
        project.activate("".join(_fan(f"C{n}", STEPS) for n in range(RUNS)))
        project("schedule")
        begin = time.time()
        project("event", "raise", "GO")
        db = sqlite3.connect(project.root / ".pc/state.db")
        query = "SELECT max(ended) FROM runs WHERE status = 'success' HAVING count(*) = ?"
        seconds = wait_until(lambda: db.execute(query, [RUNS]).fetchone(), 300)[0] - begin
    work = f"local steps a second, with {RUNS} runs at once"
    return Figure(work, f"{RUNS * STEPS:,} steps in {seconds:.1f} s", RUNS * STEPS / seconds, "")


def _remote_steps():
    with scratch_project() as project, RedisServer(project.root.parent) as broker:
        project.write("pc.yaml", f"shell: sh -ec\nexternal_events: [GO]\nbroker: {broker.url}")
        project.activate(_fan("FAR", REMOTE_STEPS, ", queue: far"))
        workers = [project.background("worker", "far") for _ in range(WORKERS)]
        begin = time.perf_counter()
        run = project.json("run", "FAR")
        seconds = time.perf_counter() - begin
        assert set(statuses_of(run).values()) == {"success"}
        for worker in workers:
            worker.terminate()
            worker.communicate()
    work = f"remote steps a second, with {WORKERS} workers and Redis on the same machine"
    return Figure(work, f"{REMOTE_STEPS} steps in {seconds:.1f} s", REMOTE_STEPS / seconds, "")
