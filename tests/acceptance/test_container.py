"""`pc daemon run` as the first process of a real process namespace."""

import shutil
import subprocess

import psutil
import pytest

from tests.driver import PATIENCE, PC, needs, statuses_of, wait_until

UNSHARE = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
CHAINS = """
    chain: META
    start: {event: GO}
    steps: {SUB: {type: chain, chain: C, after: start}}
    ---
    chain: C
    start: api
    steps:
      ONE: {run: 'echo one >> ran; until test -e go; do sleep 0.05; done', after: start}
      TWO: {run: echo two >> ran, after: ONE}
"""


class Container:
    def __init__(self, pc, *options):
        self._output = pc.root / "container.log"
        with self._output.open("w") as output:
            argv = [*UNSHARE, PC, "daemon", "run", *options]
            self._unshare = subprocess.Popen(argv, cwd=pc.root, env=pc.env, stderr=output)
        wait_until(lambda: "started, as process 1" in self.log())
        (self.first,) = psutil.Process(self._unshare.pid).children()

    def log(self):
        return self._output.read_text()

    def exit_code(self):
        return self._unshare.wait(PATIENCE)


@pytest.fixture(autouse=True)
def project(pc):
    needs(shutil.which("unshare"), "unshare")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this account may not make namespaces")
    pc.write("pc.yaml", "autostart: false")


def start_inside(pc):
    """The raiser's umask differs from the daemon's, so it is the daemon that starts the runner."""
    subprocess.run([PC, "event", "raise", "GO"], cwd=pc.root, env=pc.env, umask=0o057, check=True)
    wait_until(lambda: pc.lines("ran"))


def test_the_first_process_reaps_logs_runs_and_stops_for_the_host(pc):
    pc.activate("chain: C\nstart: {event: GO}\nsteps: {S: {run: 'sleep 0.1 & echo > ran', after: start}}")
    pc("schedule")
    container = Container(pc)
    start_inside(pc)
    wait_until(lambda: "run 1 of C ended: success" in container.log())
    assert container.log().count("run 1 of C started") == 1
    wait_until(lambda: not container.first.children())
    # The host is a second namespace, whose process 1 is this shell.
    host = f"trap 'touch signalled' TERM; {PC} daemon stop"
    subprocess.run([*UNSHARE, "bash", "-c", host], cwd=pc.root, env=pc.env, check=True, timeout=PATIENCE)
    assert container.exit_code() == 0
    assert not (pc.root / "signalled").exists()


def test_term_lets_the_running_step_finish_and_the_next_container_goes_on(pc):
    pc.activate(CHAINS)
    pc("schedule")
    container = Container(pc, "--drain", "5m")
    start_inside(pc)
    container.first.terminate()
    wait_until(lambda: "running steps have" in container.log())
    pc.write("go", "")
    assert container.exit_code() == 0
    assert pc.lines("ran") == ["one"]
    assert statuses_of(pc.run(2)) == {"ONE": "success", "TWO": "queued"}

    container = Container(pc)
    pc("wait", 1)
    assert pc.lines("ran") == ["one", "two"]
    container.first.terminate()
    assert container.exit_code() == 0


def test_a_step_that_outlasts_the_drain_ends_with_the_container(pc):
    pc.activate(CHAINS)
    pc("schedule")
    container = Container(pc, "--drain", "200ms")
    start_inside(pc)
    container.first.terminate()
    assert container.exit_code() == 0
    assert pc.run(2)["status"] == "crashed"
