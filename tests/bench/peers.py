"""The same row of steps through `pc` and its peers, each timed as a whole command.

A peer's program, under peer_programs/, names its mode: the fastest local one that its documentation gives.
What a user would do once is not timed: installing, making a database, and starting Prefect's server.
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.bench.peer_programs.work import STEPS, command
from tests.bench.step_types import row_of
from tests.driver import PC, free_port, wait_until

ENVIRONMENTS = Path(__file__).resolve().parents[2] / ".bench"
PROGRAMS = Path(__file__).parent / "peer_programs"
KINDS = {"commands": "steps", "functions": "Python functions"}
QUIET_AND_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_LEVEL": "WARNING",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING",
}


class Peer(NamedTuple):
    name: str
    distribution: str
    at_least: dict[str, float | None]  # by kind of step: how many times as fast pc is meant to be
    rounds: int = 5
    extras: str = ""  # like [a,b]

    @property
    def programs(self):
        return ENVIRONMENTS / self.name.lower() / "bin"


PEERS = [
    Peer("doit", "doit", {"commands": None}),  # a build tool, which keeps no log or history of runs
    Peer("Luigi", "luigi", {"commands": None, "functions": None}),
    Peer("Dagster", "dagster", {"commands": 1, "functions": 1}),
    Peer("Prefect", "prefect", {"commands": 1, "functions": 1}),
    Peer("Airflow", "apache-airflow", {"commands": 1, "functions": 1}, rounds=1),
]


def measure():
    with scratch_project() as project:
        project.write("pc.yaml", "shell: sh -ec\n")
        shutil.copy(PROGRAMS / "work.py", project.root)
        commands = [f"run: '{command(n)}'" for n in range(STEPS)]
        functions = [f"type: python, call: 'work:function', args: [{n}]" for n in range(STEPS)]
        project.activate(f"{row_of('commands', commands)}\n---\n{row_of('functions', functions)}")
        for peer in PEERS:
            yield from compare(peer, project)


def compare(peer, project):
    version = installed_version(peer)
    with tempfile.TemporaryDirectory(prefix="pc-bench-") as name, contextlib.ExitStack() as stack:
        folder = Path(name).resolve()
        dags = folder / "airflow" / "dags"  # Airflow looks only here, and the others do not mind
        dags.mkdir(parents=True)
        shutil.copy(PROGRAMS / "work.py", dags)
        program = shutil.copy(PROGRAMS / f"{peer.name.lower()}_row.py", dags)
        env = project.env | QUIET_AND_OFFLINE | {"HOME": str(folder)}
        if peer.name == "Prefect":
            env["PREFECT_API_URL"] = stack.enter_context(prefect_server(peer, folder, env))
        if peer.name == "Airflow":
            seconds_of([peer.programs / "airflow", "db", "migrate"], cwd=folder, env=env)
        for kind, at_least in peer.at_least.items():
            ours = partial(checked_seconds, [PC, "run", kind], project.root, project.env)
            theirs = partial(checked_seconds, [peer.programs / "python", program, kind], dags, env)
            ours()  # the first run fills caches
            own, other = medians(peer.rounds, ours, theirs)
            work = f"{STEPS} {KINDS[kind]} in a row, times as fast as {peer.name} {version}"
            measured = f"pc {own:.2f} s, {peer.name} {other:.2f} s"
            yield Figure(work, measured, other / own, "×", at_least=at_least)


def checked_seconds(argv, folder, env):
    ledger = folder / "ledger"
    ledger.write_text("")
    seconds = seconds_of(argv, cwd=folder, env=env)
    in_order = [str(number) for number in range(STEPS)]
    assert ledger.read_text().split() == in_order, f"{argv} did not run each step once, in order"
    return seconds


def installed_version(peer):
    """Installs the latest release on first use."""
    python = peer.programs / "python"
    ask = [python, "-c", f"import importlib.metadata as m; print(m.version({peer.distribution!r}))"]
    if not python.exists() or subprocess.run(ask, capture_output=True).returncode:
        print(f"Installing {peer.name} under {ENVIRONMENTS.name}/", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", peer.programs.parent], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", peer.distribution + peer.extras], check=True
        )
    return subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()


@contextlib.contextmanager
def prefect_server(peer, folder, env):
    """Gives its URL. Without one, Prefect starts a server in each command, which is far slower."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    options = ["--host", "127.0.0.1", "--port", str(port), "--no-ui", "--no-services"]
    argv = [peer.programs / "prefect", "server", "start", *options]
    with subprocess.Popen(
        argv, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as server:
        try:
            wait_until(lambda: answers(f"{url}/health"), 300)
            yield url
        finally:
            server.terminate()


def answers(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(url, timeout=5):
        return True
    return False
