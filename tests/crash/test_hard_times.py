import shutil
import subprocess

import pytest

from tests.crash.evidence import query
from tests.crash.killer import by_role
from tests.crash.scene import activate, held, let_go
from tests.driver import Project, is_alive, statuses_of, wait_until

TWO_STEPS = """
    chain: C
    start: api
    steps:
      A: {run: echo hello; exec sh hold.sh A, after: start}
      B: {run: echo second; touch b, after: A}
    """


@pytest.fixture
def small_disk(tmp_path):
    """A project on a file system of 8 MB."""
    folder = tmp_path.resolve() / "disk"
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True)
    if mounted.returncode:
        pytest.skip("this account may not mount a tmpfs")
    project = Project(folder)
    yield project
    project.close()
    wait_until(lambda: subprocess.run(["umount", folder], capture_output=True).returncode == 0)


def is_whole(pc):
    return [row.integrity_check for row in query(pc, "PRAGMA integrity_check")] == ["ok"]


def test_a_full_disk_fails_the_step_with_that_cause_and_all_goes_on_once_it_is_freed(small_disk):
    pc = small_disk
    activate(
        pc,
        """
        chain: FILLING
        start: api
        steps:
          FILL: {run: test -e mended || cat /dev/zero > ballast, after: start}
          HANDLER: {run: echo once >> handled, after: {FILL: error}}
        ---
        chain: CLOCK
        start: {every: 1s}
        steps: {TICK: {run: echo $PC_RUN_ID >> ticks, after: start}}
        """,
    )
    pc("schedule")
    daemon = pc.json("daemon", "status")["pid"]
    run = pc.start("FILLING")
    wait_until(lambda: not shutil.disk_usage(pc.root).free)
    refusal = wait_until(lambda: (done := pc("start", "CLOCK", code=None)).returncode and done)
    assert refusal.returncode == 2 and "the disk is full" in refusal.stderr
    pc("log")
    pc("status", code=None)

    (pc.root / "ballast").unlink()
    ticks = len(pc.lines("ticks"))
    ended = pc("wait", run, code=1)
    assert "the disk is full" in ended.stdout + ended.stderr
    assert pc.lines("handled") == ["once"]
    wait_until(lambda: len(pc.lines("ticks")) > ticks + 1)
    pc.write("mended", "")
    pc("repair", run)
    assert is_alive(daemon) and is_whole(pc)
    assert len(set(pc.lines("ticks"))) == len(pc.lines("ticks"))


def test_a_full_disk_is_named_also_when_nobody_has_the_state_open(small_disk):
    pc = small_disk
    activate(pc, TWO_STEPS)
    subprocess.run("cat /dev/zero > ballast", shell=True, cwd=pc.root, capture_output=True)
    assert "disk is full" in pc("run", "C", code=2).stderr
    (pc.root / "ballast").unlink()
    let_go(pc, "A")
    pc("run", "C")


def test_the_daemons_own_log_rotates(pc):
    pc("daemon", "start")
    pc("daemon", "stop")
    log = pc.write(".pc/daemon.log", "old\n" * 300_000)
    pc("daemon", "start")
    wait_until(lambda: log.with_suffix(".log.1").exists() and log.exists() and log.stat().st_size < 1000)


@pytest.mark.parametrize("deleted", [".pc/logs/1/1.1.log", ".pc/logs"])
def test_a_run_goes_on_when_its_logs_are_deleted_under_it(pc, deleted):
    activate(pc, TWO_STEPS)
    run = pc.start("C", env={"DB_PASSWORD": "correct-horse"})
    held(pc, "A")
    subprocess.run(["rm", "-r", deleted], cwd=pc.root, check=True)
    let_go(pc, "A")
    assert statuses_of(pc.wait(run)) == {"A": "success", "B": "success"}
    assert "is not there" in pc("log", run, "A").stderr
    assert "second" in pc("log", run, "B").stdout


def test_when_the_state_is_deleted_the_daemon_exits_and_runners_start_nothing_more(pc):
    activate(pc, TWO_STEPS)
    pc("daemon", "start")
    pc.start("C")
    held(pc, "A")
    shutil.rmtree(pc.root / ".pc")
    wait_until(lambda: not by_role(pc)["daemon"])
    assert not (pc.root / ".pc").exists()
    pc("activate")
    (pc.root / ".pc/logs/1").mkdir(parents=True)  # as the new state's first run would
    let_go(pc, "A")
    wait_until(lambda: not pc.processes())
    assert not (pc.root / "b").exists()
    assert pc.runs() == []


def at_once(pc, commands):
    """The standard output of each. All must succeed."""
    started = [pc.background(*words) for words in commands]
    said = [process.communicate() for process in started]
    assert [err for process, (_, err) in zip(started, said, strict=True) if process.returncode] == []
    return [out for out, _ in said]


def test_fifty_commands_at_once_lose_and_double_nothing(pc):
    pc.activate(
        """
        chain: C
        start: {event: GO}
        overlap: allow
        params: {N: none}
        steps: {A: {run: echo $N >> done, after: start, lock: ONE}}
        """
    )
    pc("schedule")
    ways = [("run", "C"), ("start", "C"), ("event", "raise", "GO")]
    starts = [(*ways[number % 3], "-p", f"N={number}") for number in range(18)]
    others = [("activate",), ("schedule",), ("daemon", "start"), ("log",)] * 8
    at_once(pc, starts + others)
    wait_until(lambda: [run["status"] for run in pc.runs()] == ["success"] * 18)
    assert sorted(map(int, pc.lines("done"))) == list(range(18))
    assert len(by_role(pc)["daemon"]) == 1 and is_whole(pc)


def test_fifty_commands_at_once_make_one_state_in_a_project_that_has_none(pc):
    pc.write("chains/c.yaml", TWO_STEPS)
    at_once(pc, [("event", "raise", "GO"), ("log",), ("jobs",), ("event", "list"), ("activate",)] * 10)
    assert len(pc.json("event", "list")) == 10
    assert [chain["version"] for chain in pc.json("list")] == [1]
    assert is_whole(pc)
