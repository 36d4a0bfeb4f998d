"""pc's own trouble, as `pc status`, the watchdog and the daemon show it."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.crash.test_hard_times import small_disk  # noqa: F401
from tests.driver import PC, is_alive, needs, wait_until

CHAIN = "chain: C\nstart: api\nsteps: {A: {run: exit 3, after: start}}"
HANGING = """
    chain: C
    start: api
    steps: {A: {run: echo $PPID $$ > pids; exec sleep 600, timeout: TIMEOUT, after: start}}
"""


def faults(pc):
    return [fault["kind"] for fault in pc.json("status", code=None)["health"]]


def freeze_runner(pc):
    """Gives the process of the step."""
    runner, step = map(int, wait_until(lambda: pc.lines("pids"))[0].split())
    os.kill(runner, signal.SIGSTOP)
    return step


def delete(database):
    database.unlink()


def overwrite_header(database):
    with database.open("r+b") as file:
        file.write(b"x" * 100)


def overwrite_last_pages(database):
    with database.open("r+b") as file:
        file.seek(-8192, os.SEEK_END)
        file.write(b"x" * 8192)


@pytest.mark.parametrize("mishap", [delete, overwrite_header, overwrite_last_pages])
def test_a_lost_or_damaged_state_is_red_and_told_once(pc, web, mishap):
    pc.activate(CHAIN)
    mishap(pc.root / ".pc/state.db")

    assert faults(pc) == ["state"]
    for _ in range(2):
        assert [each["kind"] for each in pc.json("watchdog", "--to", web.url, code=1)] == ["unhealthy"]
    assert len(web.received) == 1


def test_a_state_that_went_with_its_folder_is_told_by_the_daemon_and_stays_red(pc, web):
    pc.write("pc.yaml", f"watchdogs: {{W: {{to: '{web.url}'}}}}")
    pc.activate(CHAIN)
    pc("daemon", "start")
    wait_until((pc.root / ".pc/daemon.pulse").exists)
    (pc.root / ".pc").rename(pc.root / "elsewhere")

    wait_until(lambda: web.received)
    assert faults(pc) == faults(pc) == ["state"]


def test_with_a_locked_state_failures_go_out_directly(pc, web):
    pc.activate(CHAIN)
    pc("run", "C", code=1)
    with closing(sqlite3.connect(pc.root / ".pc/state.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        found = pc.json("watchdog", "--to", web.url, code=1)
    assert [each["kind"] for each in found] == ["unhealthy", "failed"]
    ((_, body),) = web.received
    assert "exit code 3" in body["message"] and body["type"] == "failure"


def test_a_full_disk_is_told_by_the_daemon_and_the_watchdog_does_not_repeat_it(small_disk, web):  # noqa: F811
    pc = small_disk
    pc.activate(f"{CHAIN}\nnotify: '{web.url}'")
    pc("daemon", "start")
    subprocess.run("cat /dev/zero > ballast", shell=True, cwd=pc.root, capture_output=True)

    assert "disk" in faults(pc)
    wait_until(lambda: web.received)
    pc("watchdog", "--to", web.url, code=1)
    assert sum("MB left" in body["message"] for _, body in web.received) == 1
    (pc.root / "ballast").unlink()
    wait_until(lambda: not faults(pc))


def test_cancel_ends_a_run_whose_runner_is_frozen(pc):
    pc.activate(HANGING.replace("TIMEOUT", "1h"))
    run = pc.start("C")
    step = freeze_runner(pc)
    assert pc.json("cancel", run)["status"] == "cancelled"
    assert not is_alive(step)


def test_a_frozen_runner_past_its_timeout_is_a_fault_and_the_daemon_has_the_timeout_enforced(pc):
    pc.activate(HANGING.replace("TIMEOUT", "3s"))
    run = pc.start("C")
    step = freeze_runner(pc)
    wait_until(lambda: faults(pc) == ["runner"])

    pc("daemon", "start")

    pc.wait_for(run, "failed")
    assert not is_alive(step) and not faults(pc)


def test_an_inbox_that_cannot_be_read_is_a_fault(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate(CHAIN.replace("api", "{file: inbox/*/*.csv}"))
    pc("schedule")
    assert not faults(pc)
    (pc.root / "inbox").mkdir(mode=0)
    as_anyone = []
    if os.geteuid() == 0:
        as_anyone = [
            needs(shutil.which("setpriv"), "setpriv"),
            "--bounding-set=-dac_override,-dac_read_search",
        ]
    done = subprocess.run([*as_anyone, PC, "status", "--json"], cwd=pc.root, capture_output=True, text=True)
    assert '"inbox"' in done.stdout


def test_a_frozen_daemon_is_a_fault_and_can_be_stopped(pc):
    pc.activate(CHAIN)
    pc("daemon", "start")
    wait_until((pc.root / ".pc/daemon.pulse").exists)
    daemon = pc.json("daemon", "status")["pid"]
    os.kill(daemon, signal.SIGSTOP)

    wait_until(lambda: "daemon" in faults(pc))
    assert pc.json("daemon", "status", code=1)["problem"]
    pc("daemon", "stop")
    assert not is_alive(daemon)


def test_a_deleted_state_is_told_also_within_an_hour_of_another_fault_of_the_state(pc, web):
    pc.activate(CHAIN)
    for mishap in (overwrite_header, delete):
        mishap(pc.root / ".pc/state.db")
        pc("watchdog", "--to", web.url, code=1)
    assert len(web.received) == 2


def test_the_ping_url_is_a_secret(pc):
    pc.write("pc.yaml", "ping: ${env.PING_URL}\nautostart: false")
    pc.write(".env", "PING_URL=http://127.0.0.1:9/5f1c9d2e")
    pc.activate(CHAIN.replace("exit 3", "echo $PING_URL"))
    pc("run", "C")
    assert pc("log", "C", "A", "--raw").stdout == "***\n"
