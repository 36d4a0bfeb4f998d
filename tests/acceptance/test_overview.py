"""`pc status` with no run, `pc monitor` and `pc prune`."""

import contextlib
import os
import pty
import signal
import subprocess
import time

from tests.driver import PC, wait_until
from tests.stage import Stage

CHAINS = """
    chain: SALES
    start: api
    steps:
      LOAD: {run: 'echo loading; test -e mended', after: start}
    ---
    chain: WAITS
    start: api
    steps:
      HOLD: {type: interrupt, event: ERP_DONE, after: start}
    ---
    chain: NIGHTLY
    start: {at: "2099-01-01 06:00"}
    steps:
      A: {run: 'true', after: start}
"""


def test_status_is_the_mornings_one_screen(pc):
    pc.activate(CHAINS)
    assert "No open failures" in pc("status").stdout
    pc("schedule")
    pc("run", "SALES", code=1)
    pc("run", "SALES", code=1)
    pc.wait_for(pc.start("WAITS"), "waiting")
    pc("pause", "SALES", "--reason", "ERP upgrade")

    screen = pc("status", code=1).stdout
    for fact in (
        "daemon is running",
        "pc daemon install",
        "ERP upgrade",
        "2 +1",
        "step LOAD failed",
        "pc repair 2",
        "ERP_DONE",
        "2099-01-01 06:00",
    ):
        assert fact in screen
    assert [each["runs"] for each in pc.json("status", code=1)["findings"]] == [[2, 1]]

    pc("ack", 1)
    pc.write("mended", "")
    pc("repair", "SALES")
    assert pc.json("status")["ok"]

    pc("daemon", "stop")
    pc.write("pc.yaml", "max_runs: many")
    screen = pc("status", code=1).stdout
    assert "daemon was stopped" in screen
    assert "pc.yaml is broken" in screen


def test_a_meta_chains_failure_shows_once_with_the_step_that_caused_it(pc):
    pc.activate(f"""{CHAINS}
    ---
    chain: META
    start: api
    steps:
      SUB: {{type: chain, chain: SALES, after: start}}
    """)
    pc("run", "META", code=1)

    (finding,) = pc.json("status", code=1)["findings"]
    assert finding["chain"] == "META"
    assert "step LOAD failed" in finding["message"]
    pc("ack", "META")
    pc("status")


def on_terminal(pc, *args):
    ours, theirs = pty.openpty()
    env = pc.env | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    process = subprocess.Popen([PC, *args], cwd=pc.root, env=env, stdin=theirs, stdout=theirs)
    os.set_blocking(ours, False)
    seen = bytearray()

    def screen():
        with contextlib.suppress(BlockingIOError):
            seen.extend(os.read(ours, 1 << 16))
        return seen.decode(errors="replace")

    return process, screen


def test_hundreds_of_failures_still_fit_one_screen_and_one_command_clears_them(pc):
    stage = Stage(pc.root)
    stage.now = time.time()
    for number in range(200):
        stage.chain(f"C{number}")
        stage.instance(stage.run("failed", f"C{number}"), "A", "failed", reason="a long cause " * 20)

    process, screen = on_terminal(pc, "status")
    assert process.wait() == 1
    assert "195 more" in wait_until(lambda: "pc ack --all" in screen() and screen())
    assert screen().count("\n") < 24

    assert "111 findings" in pc("ack", "--all", "C1*").stdout
    assert len(pc.json("status", code=1)["findings"]) == 89


def test_monitor_shows_a_failure_as_it_happens_and_ctrl_c_only_leaves(pc):
    pc.activate(CHAINS)
    process, screen = on_terminal(pc, "monitor")
    wait_until(lambda: "No open failures" in screen())

    pc("run", "SALES", code=1)

    wait_until(lambda: "step LOAD failed" in screen())
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert pc.json("monitor", "SALES", code=1)["status"] == "failed"


def test_prune_frees_logs_and_neither_reuses_a_number_nor_repeats_a_start(pc):
    pc.activate("""
        chain: FILES
        start: {file: "*.csv", settle: 0}
        steps:
          A: {run: 'echo "$PC_FILE" | tee -a ledger', after: start}
    """)
    pc.write("a.csv", "1")
    pc.write("b.csv", "2")
    pc("schedule")
    wait_until(lambda: len(pc.runs("--status", "success")) == 2)
    assert "keep_logs" in pc("prune", code=2).stderr
    assert pc.json("prune", "--older-than", "0s", "--dry-run")["runs"] == 1

    assert "Deleted 1 run " in pc("prune", "--older-than", "0s").stdout

    assert [folder.name for folder in (pc.root / ".pc/logs").iterdir()] == ["2"]
    pc.write("pc.yaml", "keep_logs: 1ms")
    pc.write("c.csv", "3")
    wait_until(lambda: [(run["id"], run["status"]) for run in pc.runs()] == [(3, "success")])
    assert len(pc.lines("ledger")) == 3
