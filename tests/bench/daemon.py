"""The daemon: at rest, under a burst of starts, and how soon a raise takes effect."""

import sqlite3
import statistics
import time
from datetime import UTC, datetime

import psutil

from tests.bench.figures import Figure, scratch_project, seconds_of
from tests.bench.views import BARE
from tests.driver import PC, wait_until

IDLE_SECONDS = 30
BURST = 200


def measure():
    return [*_at_rest(), _burst()]


def _chain(name, start, run="'true'"):
    return f"chain: {name}\nstart: {start}\nsteps: {{A: {{run: {run}, after: start}}}}\n---\n"


def _at_rest():
    with scratch_project() as project:
        hour = (time.gmtime().tm_hour + 12) % 24
        starts = [
            f"{{daily: '{hour}:{n % 60:02}'}}" if n % 2 else f"{{cron: '{n % 60} {hour} * * *'}}"
            for n in range(1000)
        ]
        project.write("pc.yaml", "shell: sh -ec\nexternal_events: [GO]")
        listener = _chain("LISTENER", "{event: GO}", "': > started'")
        project.activate(listener + "".join(_chain(f"C{n}", start) for n, start in enumerate(starts)))
        project("schedule")
        daemon = psutil.Process(project.json("daemon", "status")["pid"])
        wait_until(lambda: daemon.cpu_percent(1) < 5)
        share = daemon.cpu_percent(IDLE_SECONDS)
        memory = daemon.memory_info().rss / 2**20
        delays = [_raise_to_first_step(project) for _ in range(11)]
    what = "the idle daemon with 1,000 scheduled chains"
    return [
        Figure(f"{what}: processor", f"over {IDLE_SECONDS} s", share, "%", at_most=1),
        Figure(f"{what}: memory", "resident", memory, " MiB", at_most=60),
        Figure(
            "from calling `pc event raise` to the first step, in that project",
            f"slowest of 11: {max(delays):.2f} s",
            statistics.median(delays),
            " s",
            at_most=0.5,
        ),
    ]


def _raise_to_first_step(project):
    begin = time.time()
    seconds_of([PC, "event", "raise", "GO"], cwd=project.root, env=project.env)
    mark = project.root / "started"
    wait_until(mark.exists)
    delay = mark.stat().st_mtime - begin
    project("wait", "LISTENER")
    mark.unlink()
    return delay


def _burst():
    with scratch_project() as project:
        bare = BURST * statistics.median(seconds_of(BARE) for _ in range(21))
        due = int(time.time()) + 10
        start = f"{{at: '{datetime.fromtimestamp(due, UTC):%F %T}'}}"
        project.write("pc.yaml", "shell: sh -ec")
        project.activate("".join(_chain(f"C{n}", start, "echo $PC_CHAIN >> ledger") for n in range(BURST)))
        project("schedule")
        db = sqlite3.connect(project.root / ".pc/state.db")
        query = "SELECT max(ended) FROM runs WHERE status = 'success' HAVING count(*) = ?"
        (last,) = wait_until(lambda: db.execute(query, [BURST]).fetchone(), 300)
        assert sorted(project.lines("ledger")) == sorted(f"C{n}" for n in range(BURST))
    work = f"{BURST} chains due in one second, against {BURST} runs of the bare program"
    return Figure(
        work, f"pc {last - due:.1f} s with none lost, bare {bare:.1f} s", (last - due) / bare, "×", at_most=1
    )
