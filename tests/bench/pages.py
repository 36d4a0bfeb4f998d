"""The pages of `pc serve`: on years of history, with many open at once, and on a huge log."""

import http.client
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from statistics import mean

import psutil

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.bench.views import RUNS, RUNS_A_DAY, store_history
from tests.driver import PC
from tests.serving import Server

PAGES = ["/", "/chains/C0", "/runs/C0", "/runs/C0/step?name=S0", "/forecast", "/summary"]
OPEN_PAGES = ["/"] * 8 + ["/runs/C0"] * 6 + ["/chains/C0"] * 2 + PAGES[3:] + ["/summary?days=7"]
BUSY_STEPS = 500
RUNS_IN_A_ROUND = 5
GIGABYTE = 10**9


def measure():
    yield _on_history()
    yield _beside_a_run()
    yield _on_a_huge_log()


def _seconds_to_get(client, path):
    begin = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - begin


def _on_history():
    """Both projects have the same runs in the 30 days that the summary is about."""
    with ExitStack() as stack:
        clients = []
        for runs in (RUNS, RUNS_A_DAY):
            project = stack.enter_context(scratch_project())
            store_history(project, 1, runs)
            with closing(sqlite3.connect(project.root / ".pc/state.db")) as db, db:
                earlier = ", ".join(
                    f"{name} = {name} - 30 * 86400" for name in ("created", "started", "ended")
                )
                db.execute(f"UPDATE runs SET {earlier} WHERE id BETWEEN 2 AND ?", [runs - RUNS_A_DAY + 1])
            server = stack.enter_context(Server(project))
            clients.append(server.client(server.token("bench", "operator")))
        times = {
            path: medians(21, *(partial(_seconds_to_get, each, path) for each in clients)) for path in PAGES
        }
    told = ", ".join(
        f"`{path}` {many * 1000:.0f} and {few * 1000:.0f} ms" for path, (many, few) in times.items()
    )
    worst = max(many / few for many, few in times.values())
    return Figure(
        "The page that slows most with 100,000 stored runs, against 100", told, worst, "×", at_most=1.5
    )


@contextmanager
def _kept_open(server, token):
    """Asks for each page again when the server says so, as the pages' script does."""
    closed, statuses = threading.Event(), set()

    def refresh(path, delay):
        headers = {"Authorization": f"Bearer {token}", "If-None-Match": '"none"'}
        with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
            while not closed.wait(delay):
                connection.request("GET", path, headers=headers)
                answer = connection.getresponse()
                answer.read()
                statuses.add(answer.status)
                headers["If-None-Match"] = answer.getheader("ETag", '"none"')
                delay = max(int(answer.getheader("Pc-Pause")) / 1000, 0.1)

    threads = [
        threading.Thread(target=refresh, args=(path, place * 7 % len(OPEN_PAGES) / len(OPEN_PAGES)))
        for place, path in enumerate(OPEN_PAGES)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        closed.set()
        for thread in threads:
            thread.join()
    assert statuses and statuses <= {200, 304}, statuses


def _beside_a_run():
    steps = "".join(
        f"  S{n}: {{run: 'true', after: {f'S{n - 1}' if n else 'start'}}}\n" for n in range(BUSY_STEPS)
    )
    with scratch_project() as project:
        project.write("pc.yaml", "shell: sh -ec")
        project.activate(f"chain: C0\nstart: api\nsteps:\n{steps}")
        run = partial(seconds_of, [PC, "run", "C0"], cwd=project.root, env=project.env)
        run()
        with Server(project) as server:
            token, process, shares = server.token("bench", "operator"), psutil.Process(server.process.pid), []
            for path in PAGES:
                _seconds_to_get(server.client(token), path)

            def several_runs():
                """They take several of the pages' pauses, so no rendering falls between two by luck."""
                return mean(run() for _ in range(RUNS_IN_A_ROUND))

            def watched():
                with _kept_open(server, token):
                    process.cpu_percent()
                    seconds = several_runs()
                    shares.append(process.cpu_percent())
                return seconds

            with_pages, alone = medians(15, watched, several_runs)
    told = f"{with_pages:.2f} s against {alone:.2f} s, with the server at {mean(shares):.0f}% of a core"
    work = f"What {len(OPEN_PAGES)} open pages add to a run of {BUSY_STEPS} quick steps"
    return Figure(work, told, 100 * (with_pages / alone - 1), "%", at_most=10)


def _on_a_huge_log():
    with scratch_project() as project:
        project.activate("{chain: C0, start: api, steps: {S0: {run: seq 100000, after: start}}}")
        project("run", "C0")
        (log,) = (project.root / ".pc/logs/1").glob("*.log")
        with Server(project) as server:
            client, process = (
                server.client(server.token("bench", "viewer")),
                psutil.Process(server.process.pid),
            )

            def look():
                (seconds,) = medians(9, partial(_seconds_to_get, client, PAGES[3]))
                return seconds, _peak_megabytes(process)

            small_seconds, small = look()
            lines = log.read_bytes()
            with log.open("ab") as file:
                file.writelines(lines for _ in range(GIGABYTE // len(lines)))
                file.write(b"the last line\n")
            seconds, huge = look()
            assert "the last line" in client.get(PAGES[3]).text
    told = (
        f"{huge:.0f} MB and {seconds * 1000:.0f} ms, against {small:.0f} MB and {small_seconds * 1000:.0f} ms"
    )
    work = "The server's peak memory on opening a 1 GB log at its end, against a 0.6 MB log"
    return Figure(work, told, huge / small, "×", at_most=1.1)


def _peak_megabytes(process):
    """Linux only."""
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
