import psutil

from tests.crash.evidence import query
from tests.crash.killer import role_of
from tests.crash.scene import activate, crash, held, kill, let_go
from tests.driver import is_alive, statuses_of, steps_of, wait_until

ONE_STEP = "chain: C\nstart: api\nsteps: {A: {run: [sh, hold.sh, A], after: start}}"
RETRIED = ONE_STEP.replace("after: start", "after: start, retry: {times: 9, wait: 0s}")
# Notes which of the processes in *.pids are still there when it runs.
WITNESS = """
import pathlib, psutil
pids = [int(pid) for file in pathlib.Path().glob("*.pids") for pid in file.read_text().split()]
def survivors():
    alive = [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]
    return {"seen": len(pids), "alive": len(alive)}
"""


def test_a_run_whose_runner_died_shows_as_crashed_in_every_view_with_no_daemon(pc):
    activate(pc, ONE_STEP)
    run = pc.start("C")
    crash(pc, "A")
    shown = pc.json("status", run, code=1)
    assert (shown["status"], statuses_of(shown)) == ("crashed", {"A": "crashed"})
    assert [each["status"] for each in pc.runs("--status", "crashed")] == ["crashed"]
    assert pc.runs("--status", "running") == []
    assert [each["status"] for each in pc.json("log", run, "A")["history"]] == ["crashed"]
    assert pc.json("wait", run, code=1)["status"] == "crashed"
    assert "crashed" in [finding["kind"] for finding in pc.json("watchdog", code=1)]
    morning = pc("status", code=1).stdout
    assert "crashed" in morning and f"pc repair {run}" in morning
    pc("report", "-o", "report.html")
    assert "its runner died" in (pc.root / "report.html").read_text()


def test_a_crashed_run_blocks_no_start_and_is_not_resumed_after_a_newer_run_of_the_same_work(pc):
    pc.write("pc.yaml", "max_runs: 1")
    activate(pc, f"{RETRIED}\noverlap: skip")
    first = pc.start("C")
    leftover = crash(pc, "A")
    second = pc.start("C")
    held(pc, "A", 2)
    assert not is_alive(leftover)
    let_go(pc, "A")
    pc.wait(second)
    pc("daemon", "start")
    told = pc("wait", first, code=1)
    assert f"run {second} has started since" in told.stdout + told.stderr
    assert (pc.run(first)["status"], len(pc.lines("A.pids"))) == ("crashed", 2)


def test_a_newer_run_of_other_work_does_not_keep_a_crashed_one_from_resuming(pc):
    activate(pc, f"{RETRIED}\nparams: {{REGION: emea}}")
    first = pc.start("C")
    crash(pc, "A")
    let_go(pc, "A")
    pc("run", "C", "-p", "REGION=apac")
    pc("daemon", "start")
    pc.wait(first)


def test_leftovers_end_before_their_lock_is_used_however_they_have_hidden(pc):
    pc.write("witness.py", WITNESS)
    pc.write(
        "hide.py",
        """
        import subprocess, sys
        from subprocess import DEVNULL
        def hold(name, **options):
            subprocess.Popen(["sh", "hold.sh", name], **options)
        def orphans():
            hold("new_session", start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)
            hold("no_environment", env={}, process_group=0, stdout=DEVNULL, stderr=DEVNULL)
            hold("both", env={}, start_new_session=True)
        def child():
            hold("both_and_silent", env={}, start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)
            subprocess.run([sys.executable, "-c", "import hide; hide.orphans()"])
            subprocess.run(["sh", "-c", "trap '' TERM; exec sh hold.sh deaf"])
        """,
    )
    activate(
        pc,
        """
        chain: C
        start: api
        steps: {A: {type: python, call: "hide:child", lock: ERP, kill_after: 300ms, after: start}}
        ---
        chain: NEXT
        start: api
        steps: {LOOK: {type: python, call: "witness:survivors", lock: erp, after: start}}
        """,
    )
    pc.start("C")
    for name in ("new_session", "no_environment", "both", "both_and_silent"):
        held(pc, name)
    step = psutil.Process(held(pc, "deaf")).parent()
    waiting = pc.start("NEXT")
    wait_until(lambda: statuses_of(pc.run(waiting)) == {"LOOK": "queued"})
    kill(next(each for each in step.parents() if role_of(each) == "runner").pid)
    assert steps_of(pc.wait(waiting))["LOOK"]["outputs"] == {"seen": "5", "alive": "0"}


def test_a_leftover_with_no_environment_is_found_when_the_step_itself_has_died_too(pc):
    activate(pc, ONE_STEP.replace("[sh, hold.sh, A]", "env -i sh hold.sh bare & exec sh hold.sh A"))
    run = pc.start("C")
    bare = held(pc, "bare")
    kill(crash(pc, "A"))
    pc("cancel", run)
    assert not is_alive(bare)


def test_a_stranger_that_reads_a_crashed_steps_log_is_left_alone(pc):
    activate(pc, ONE_STEP)
    run = pc.start("C")
    crash(pc, "A")
    with (pc.root / f".pc/logs/{run}/1.1.log").open() as log:
        reader = psutil.Popen(["sh", "hold.sh", "reader"], cwd=pc.root, stdin=log, start_new_session=True)
    pc("cancel", run)
    let_go(pc, "reader")
    assert reader.wait() == 0


def test_on_resuming_attempts_under_way_count_as_errors_and_other_branches_go_on(pc):
    activate(
        pc,
        """
        chain: C
        start: api
        steps:
          FIRST: {run: echo once >> first, after: start}
          PLAIN: {run: [sh, hold.sh, PLAIN], after: FIRST}
          NEVER: {run: "true", after: PLAIN}
          HANDLER: {run: "true", after: {PLAIN: error}}
          RETRIED: {run: [sh, hold.sh, RETRIED], after: FIRST, retry: {times: 1, wait: 0s}}
          LATER: {run: "true", after: RETRIED}
        """,
    )
    pc("daemon", "start")
    run = pc.start("C")
    leftovers = [held(pc, "PLAIN"), crash(pc, "RETRIED")]
    held(pc, "RETRIED", 2)
    assert not any(map(is_alive, leftovers))
    let_go(pc, "RETRIED")
    ended = pc.json("wait", run, code=1)
    assert statuses_of(ended) == {
        "FIRST": "success", "PLAIN": "failed", "NEVER": "not_run", "HANDLER": "success",
        "RETRIED": "success", "LATER": "success",
    }  # fmt: skip
    assert (pc.lines("first"), len(pc.lines("PLAIN.pids"))) == (["once"], 1)
    assert "its runner died" in pc("log", run, "PLAIN").stdout


def test_the_daemon_resumes_a_run_within_15_seconds_and_three_times_at_most(pc):
    activate(pc, RETRIED)
    pc("daemon", "start")
    run = pc.start("C")
    for count in (1, 2, 3):
        crash(pc, "A", count)
        wait_until(lambda: len(query(pc, "SELECT at FROM notes WHERE text LIKE 'resumed%'")) == count, 15)  # noqa: B023
    last = crash(pc, "A", 4)
    assert pc.json("wait", run, code=1)["status"] == "crashed"
    wait_until(lambda: not is_alive(last))
    assert len(pc.lines("A.pids")) == 4
    let_go(pc, "A")
    assert steps_of(pc.json("repair", run))["A"]["attempts"] == 5


def test_a_resumed_run_picks_up_its_subchain_and_its_waits(pc):
    activate(
        pc,
        """
        chain: META
        start: api
        steps:
          CALL: {type: chain, chain: SUB, after: start}
          GATE: {type: interrupt, event: GO, after: start}
          OWN: {run: [sh, hold.sh, OWN], after: start, retry: {times: 1, wait: 0s}}
        ---
        chain: SUB
        start: api
        steps: {WORK: {run: [sh, hold.sh, WORK], after: start}}
        """,
    )
    run = pc.start("META")
    work = held(pc, "WORK")
    crash(pc, "OWN")
    pc("event", "raise", "GO")
    let_go(pc, "OWN")
    pc("daemon", "start")
    held(pc, "OWN", 2)
    assert is_alive(work)
    let_go(pc, "WORK")
    attempts = {step["name"]: step["attempts"] for step in pc.wait(run)["steps"]}
    assert attempts == {"CALL": 1, "GATE": 1, "OWN": 2}
    assert pc.lines("WORK.pids") == [str(work)]


def test_a_meta_chain_resumes_its_crashed_subchain_with_no_daemon(pc):
    activate(
        pc, f"{RETRIED}\n---\nchain: M\nstart: api\nsteps: {{S: {{type: chain, chain: C, after: start}}}}"
    )
    run = pc.start("M")
    crash(pc, "A")
    let_go(pc, "A")
    pc.wait(run)
    assert [each["status"] for each in pc.runs("--chain", "C")] == ["success"]


def test_stopping_or_killing_the_daemon_disturbs_no_run(pc):
    activate(pc, ONE_STEP.replace("api", "{file: inbox, settle: 0s}"))
    pc.write("inbox", "rows")
    pc("schedule")
    step = held(pc, "A")
    pc("daemon", "stop")
    pc("daemon", "start")
    kill(pc.json("daemon", "status")["pid"])
    assert is_alive(step)
    let_go(pc, "A")
    assert steps_of(pc.wait("C"))["A"]["attempts"] == 1


def test_repairing_a_crashed_run_ends_its_leftovers_and_runs_only_what_was_lost(pc):
    activate(
        pc,
        """
        chain: C
        start: api
        steps:
          FIRST: {run: echo once >> first, after: start}
          A: {run: [sh, hold.sh, A], after: FIRST}
        """,
    )
    pc.background("run", "C")
    leftover = crash(pc, "A")
    pc("repair", "C", "--detach")
    held(pc, "A", 2)
    assert not is_alive(leftover)
    let_go(pc, "A")
    pc.wait("C")
    assert [each["status"] for each in pc.json("log", "C", "A")["history"]] == ["crashed", "success"]
    assert pc.lines("first") == ["once"]


def test_cancelling_a_crashed_run_ends_its_leftovers_fires_no_link_and_cleans_up(pc):
    activate(
        pc,
        """
        chain: C
        start: api
        steps:
          A: {run: [sh, hold.sh, A], after: start, retry: {times: 1, wait: 0s}}
          HANDLER: {run: "true", after: {A: error}}
          TIDY: {run: "true", after: end}
        """,
    )
    run = pc.start("C")
    leftover = crash(pc, "A")
    ended = pc.json("cancel", run)
    assert ended["status"] == "cancelled"
    assert statuses_of(ended) == {"A": "cancelled", "HANDLER": "not_run", "TIDY": "success"}
    assert not is_alive(leftover)


def test_a_cancelled_step_is_not_retried_though_its_runner_dies_before_it_has_ended(pc):
    deaf = RETRIED.replace("[sh, hold.sh, A]", "trap '' TERM; exec sh hold.sh A, kill_after: 1h")
    activate(pc, deaf)
    run = pc.start("C")
    held(pc, "A")
    pc.background("cancel", run, "A")
    wait_until(lambda: query(pc, "SELECT id FROM attempts WHERE stop_reason IS NOT NULL"))
    crash(pc, "A")
    let_go(pc, "A")
    pc("daemon", "start")
    assert steps_of(pc.json("wait", run, code=1))["A"]["attempts"] == 1


def test_a_crashed_steps_log_is_masked_when_shown_and_then_on_disk(pc):
    pc.write(".env", "DB_PASSWORD=correct-horse")
    activate(pc, ONE_STEP.replace("[sh, hold.sh, A]", "echo it is $DB_PASSWORD; exec sh hold.sh A"))
    run = pc.start("C")
    crash(pc, "A")
    pc.write(".env", "DB_PASSWORD=another-one")
    for words in (("log", run, "A"), ("status", run)):
        shown = pc(*words, code=None)
        assert "it is " in shown.stdout and "correct-horse" not in shown.stdout + shown.stderr
    pc("daemon", "start")
    pc("wait", run, code=1)
    (log,) = (pc.root / f".pc/logs/{run}").iterdir()
    assert "it is " in log.read_text() and "correct-horse" not in log.read_text()


def test_in_a_range_of_dates_a_crashed_day_is_resumed_before_the_next_starts(pc):
    step = "echo $PC_RUN_DATE >> days; test $PC_RUN_DATE != 2027-01-02 || exec sh hold.sh A"
    activate(pc, RETRIED.replace("[sh, hold.sh, A]", step))
    pc.start("C", "--date", "2027-01-01..2027-01-04")
    crash(pc, "A")
    let_go(pc, "A")
    assert [run["status"] for run in pc.runs()] == ["success", "crashed"]
    pc("daemon", "start")
    wait_until(lambda: [run["status"] for run in pc.runs()] == ["success"] * 4)
    assert [day[-1] for day in pc.lines("days")] == ["1", "2", "2", "3", "4"]


def test_with_missed_all_a_crashed_slot_is_resumed_before_the_next_is_admitted(pc):
    chain = RETRIED.replace("api", "{every: 1s, missed: all}")
    other = "chain: OTHER\nstart: api\nsteps: {A: {run: 'true', after: start}}"
    activate(
        pc,
        chain.replace("[sh, hold.sh, A]", "echo $PC_RUN_ID >> order; exec sh hold.sh A") + f"\n---\n{other}",
    )
    pc("schedule")
    wait_until(lambda: pc.runs("--status", "queued"))
    pc("daemon", "stop")
    crash(pc, "A")
    let_go(pc, "A")
    pc("run", "OTHER")  # whoever starts or ends a run admits what is queued
    assert pc.lines("order") == ["1"]
    pc("daemon", "start")
    assert wait_until(lambda: pc.lines("order")[2:]) and pc.lines("order")[:3] == ["1", "1", "2"]


def test_a_raise_is_seen_though_its_raiser_died_before_it_could_wake_the_runner(pc):
    activate(
        pc,
        """
        chain: C
        start: api
        steps:
          A: {run: [sh, hold.sh, A], after: start}
          GATE: {type: interrupt, event: GO, after: start}
          RELEASE: {run: touch A.go, after: GATE}
        """,
    )
    run = pc.start("C")
    held(pc, "A")
    (bell,) = (pc.root / ".pc/runners").glob("*.bell")
    bell.unlink()  # the ring is lost, as it is when the raiser is killed just after its commit
    pc("event", "raise", "GO")
    pc("wait", run, "--timeout", "40s")


def test_a_resumed_meta_chain_and_a_newer_one_do_not_wait_for_each_other(pc):
    activate(
        pc,
        """
        chain: META
        start: api
        params: {REGION: emea}
        steps:
          CALL: {type: chain, chain: SUB, after: start}
          OWN: {run: [sh, hold.sh, OWN], after: start, retry: {times: 1, wait: 0s}}
        ---
        chain: SUB
        start: api
        params: {REGION: none}
        steps: {GATE: {type: interrupt, event: "GO_${params.REGION}", after: start}}
        """,
    )
    first = pc.start("META")
    pc.wait_for(wait_until(lambda: pc.runs("--chain", "SUB"))[0]["id"], "waiting")
    crash(pc, "OWN")
    let_go(pc, "OWN")
    second = pc.start("META", "-p", "REGION=apac")
    pc("daemon", "start")
    pc.wait_for(first, "queued")  # behind the second, whose subchain is behind that of the first
    pc("event", "raise", "GO_emea")
    pc("event", "raise", "GO_apac")
    pc("wait", second, "--timeout", "20s")
    pc.wait(first)
