"""Remote steps, with a real Redis and real workers, each in its own copy of the project."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zlib
from contextlib import closing
from datetime import datetime
from pathlib import Path

import psutil
import pytest

from tests.crash.killer import role_of
from tests.driver import PC, Project, is_alive, statuses_of, steps_of, wait_until
from tests.redis_server import broker  # noqa: F401

# It notes its start and its process, and then works until the test lets it go.
HELD = (
    "echo $$ >> starts; echo before; until [ -e go ]; do sleep 0.05; done; echo after; echo n=1 >> $PC_OUTPUT"
)


class Farm:
    """A scheduler's project, and the project of its workers."""

    def __init__(self, pc, far, server):
        self.pc, self.far, self.broker = pc, far, server
        self._workers = []
        far.env["TMPDIR"] = str(far.root / "tmp")
        (far.root / "tmp").mkdir()
        far.write("pc.yaml", f"broker: {server.url}")
        self.settings()

    def settings(self, more=""):
        self.pc.write("pc.yaml", f"broker: {self.broker.url}\nautostart: false\n{more}")

    def worker(self, *queues):
        with (self.far.root / "worker.log").open("a") as log:
            self._workers.append(
                subprocess.Popen(
                    [PC, "worker", *(queues or ["far"])],
                    cwd=self.far.root,
                    env=self.far.env,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )
        return self._workers[-1]

    def chain(self, head="", **steps):
        lines = [
            f"  {name}: {json.dumps({'after': 'start', 'queue': 'far'} | keys)}"
            for name, keys in steps.items()
        ]
        text = "\n".join(["chain: C", "start: api", head, "steps:", *lines])
        self.pc.activate(text.replace(', "queue": null', ""))

    def held_step(self, **keys):
        """A worker, a run, and the process of its step, which is under way."""
        worker = self.worker()
        self.chain(A={"run": HELD} | keys)
        run = self.pc.start("C")
        wait_until(lambda: self.log(run) == "before\n")
        return worker, run, int(self.starts[0])

    @property
    def starts(self):
        return self.far.lines("starts")

    def let_go(self):
        self.far.write("go", "")

    def log(self, run, attempt=1):
        path = self.pc.root / f".pc/logs/{run}/1.{attempt}.log"
        return path.read_text() if path.exists() else None

    def reasons(self, run, step="A"):
        return [each["reason"] for each in self.pc.attempts(run, step)]

    def rq(self, *args):
        command = [sys.executable, "-m", "rq.cli", *args, "--url", self.broker.url, "--serializer", "json"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def wait_for_offer(self):
        wait_until(lambda: self.broker.client.llen("rq:queue:pc-far"))

    def kill_runner(self):
        (runner,) = [each for each in self.pc.processes() if "pcli.runner" in each.cmdline()]
        runner.kill()
        wait_until(lambda: not is_alive(runner.pid))

    def assert_ran_once(self, run):
        step = steps_of(self.pc.wait(run))["A"]
        assert (step["attempts"], step["outputs"], len(self.starts)) == (1, {"n": "1"}, 1)
        assert self.log(run) == "before\nafter\n"

    def close(self):
        self.far.close()
        for worker in self._workers:
            worker.wait()


@pytest.fixture
def farm(pc, tmp_path, broker):  # noqa: F811
    made = Farm(pc, Project(tmp_path.resolve() / "far"), broker)
    yield made
    made.close()


def test_each_item_goes_to_a_worker_with_its_own_value(farm):
    farm.worker()
    farm.chain(A={"run": "echo got=$CC >> $PC_OUTPUT", "for_each": {"CC": ["DE", "FR"]}})
    assert steps_of(farm.pc.json("run", "C"))["A"]["outputs"] == {"got": '["DE", "FR"]'}


def test_a_remote_steps_warnings_arrive_with_the_workers_secrets_masked(farm):
    farm.far.write(".env", "FAR_TOKEN=open-sesame")
    farm.far.write(
        "checks.py", "import os, pcli.plugin\ndef look(): pcli.plugin.warn(os.environ['FAR_TOKEN'])"
    )
    farm.worker()
    farm.chain(A={"type": "python", "call": "checks:look"})
    assert farm.pc.json("run", "C")["warnings"] == [{"step": "A", "message": "***"}]


def test_steps_run_in_the_workers_project_and_hand_their_outputs_on(farm):
    pc, far = farm.pc, farm.far
    far.write(".env", "PLACE=far")
    far.write("pc.yaml", f"broker: {farm.broker.url}\nshell: sh -c")
    far.write("sums.py", "def double(n, place): return {'twice': int(n) * 2, 'place': place}")
    worker = farm.worker("other", "FAR")
    told = 'echo "$0 $PWD $PLACE $REGION $PC_CHAIN $PC_STEP ${ONLY_HERE:-unset}"; pc --version >&2'
    farm.chain(
        "params: {REGION: emea}",
        A={"run": f"{told}; echo n=21 >> $PC_OUTPUT; exit 3", "ok_codes": [3]},
        B={"type": "python", "call": "sums:double", "args": ["${steps.A.n}", "${env.PLACE}"], "after": "A"},
        D={"run": ["touch", "${steps.B.twice}-${steps.B.place}"], "after": "B", "queue": None},
    )
    steps = steps_of(pc.json("run", "C", env={"ONLY_HERE": "1", "PLACE": "here"}))
    assert farm.log(1).startswith(f"sh {far.root} far emea C A unset\npc ")
    assert (steps["A"]["exit_code"], steps["A"]["outputs"]) == (3, {"n": "21"})
    assert (pc.root / "42-far").exists()
    assert f"on queue far, worker {os.uname().nodename}:{worker.pid}" in pc("log", 1, "A").stdout
    assert not (far.root / ".pc").exists()
    wait_until(lambda: not farm.broker.client.keys("pc:reports:*") + farm.broker.client.keys("rq:job:*"))


def test_failures_retries_and_timeouts_are_as_local_ones_and_name_the_worker(farm):
    where = f"on worker {os.uname().nodename}:{farm.worker().pid}"
    farm.chain(
        A={"run": "echo try $PC_ATTEMPT; exit 7", "retry": {"times": 1, "wait": 0}},
        SLOW={
            "run": "trap '' TERM; sleep 600 & echo $! > child; wait",
            "timeout": "1s",
            "kill_after": "100ms",
        },
        GONE={"run": ["no-such-program"]},
        UNSET={"run": ["echo", "${env.NOWHERE}"]},
    )
    steps = steps_of(farm.pc.json("run", "C", code=1))
    assert (steps["A"]["attempts"], steps["A"]["exit_code"], farm.log(1, 2)) == (2, 7, "try 2\n")
    assert farm.reasons(1, "SLOW") == [f"{where}: timed out after 1s"]
    assert farm.reasons(1) == [f"{where}: exit code 7"] * 2
    assert not is_alive(int(farm.far.lines("child")[0]))
    assert "no-such-program cannot be run" in farm.reasons(1, "GONE")[0]
    assert "${env.NOWHERE} has no value" in farm.reasons(1, "UNSET")[0]


def test_output_of_any_size_and_bytes_arrives_whole_through_a_broker_that_forgets(farm):
    data = os.urandom(20_000_000).replace(b"://", b"...")
    (farm.far.root / "data").write_bytes(data)
    _, run, _ = farm.held_step(run=HELD.replace("echo after", "cat data"))
    log = farm.pc.root / f".pc/logs/{run}/1.1.log"
    farm.kill_runner()
    farm.let_go()
    wait_until(lambda: farm.broker.client.info("memory")["used_memory"] > 5_000_000)
    farm.broker.restart("lost")
    farm.pc("repair", run)
    assert log.read_bytes() == b"before\n" + data
    assert farm.broker.client.info("memory")["used_memory_peak"] < len(data)


def test_a_cancel_ends_the_remote_step(farm):
    _, run, step = farm.held_step()
    farm.pc("cancel", run)
    assert statuses_of(farm.pc.wait(run, "cancelled")) == {"A": "cancelled"}
    assert not is_alive(step)


def test_a_queue_with_no_worker_shows_and_its_step_waits_without_using_up_its_timeout(farm):
    pc = farm.pc
    farm.chain(A={"run": "true", "timeout": "1s"})
    run = pc.start("C")
    (finding,) = wait_until(lambda: pc.json("watchdog", code=None))
    assert (finding["kind"], finding["run"]) == ("no_worker", run)
    assert "queue far has no worker" in pc("status", code=1).stdout
    assert f"`pc cancel {run} A`" in pc("skip", run, "A", code=2).stderr
    assert statuses_of(pc.json("wait", run, "--timeout", "1s", code=3)) == {"A": "queued"}
    farm.worker()
    pc.wait(run)
    pc("status")


def test_a_step_with_no_worker_holds_no_place_or_lock_and_later_waits_for_them_without_its_worker(farm):
    pc = farm.pc
    farm.let_go()
    farm.chain(
        "parallel: 1", A={"run": HELD, "lock": "ERP"}, LOCAL={"run": HELD, "lock": "ERP", "queue": None}
    )
    pc.activate("chain: D\nstart: api\nsteps: {A: {run: 'true', queue: far, after: start}}", "chains/d.yaml")
    run = pc.start("C")
    wait_until(lambda: pc.lines("starts"))
    farm.worker()
    pc("run", "D")
    wait_until(lambda: farm.reasons(run) == ["for lock ERP"])
    assert not farm.starts
    pc.write("go", "")
    farm.assert_ran_once(run)


def test_a_lasting_lack_of_workers_is_announced(farm, mail):
    farm.settings(f"worker_timeout: 2s\n{mail.setting}")
    farm.chain("notify: {to: ops@example.com}", A={"run": "true"})
    farm.pc.start("C")
    ((_, message),) = wait_until(lambda: mail.received)
    assert "has no worker" in message["Subject"]


def test_a_busy_worker_is_no_finding_and_a_step_cancelled_in_the_queue_never_runs(farm):
    _, first, _ = farm.held_step()
    farm.pc.activate(
        "chain: D\nstart: api\nsteps: {A: {run: touch ran, queue: far, after: start}}", "chains/d.yaml"
    )
    second = farm.pc.start("D")
    farm.wait_for_offer()
    farm.broker.snapshot()
    assert "for a worker of queue far" in farm.pc("status").stdout
    farm.pc("cancel", second)
    farm.pc.wait(second, "cancelled")
    farm.let_go()
    farm.assert_ran_once(first)
    wait_until(lambda: not farm.broker.client.llen("rq:queue:pc-far"))
    assert not (farm.far.root / "ran").exists()


def test_a_step_that_outlasts_every_limit_runs_once_among_three_workers(farm):
    farm.settings("worker_timeout: 5s")
    for _ in range(2):
        farm.worker()
    _, run, _ = farm.held_step()
    farm.pc("wait", run, "--timeout", "6s", code=3)
    farm.let_go()
    farm.assert_ran_once(run)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_step_dies_with_its_worker_before_the_attempt_fails_as_lost(farm, blow):
    farm.settings("worker_timeout: 5s")
    worker, run, step = farm.held_step(run=f"trap '' TERM; {HELD}")
    os.killpg(worker.pid, blow)
    farm.worker()
    farm.pc.wait(run, "failed")
    assert not is_alive(step)
    assert farm.reasons(run)[0].endswith(f":{worker.pid} is lost: it was silent for 5s")
    assert len(farm.starts) == 1


def test_a_worker_whose_guard_is_killed_starts_another(farm):
    worker, _, step = farm.held_step()

    def guards():
        children = psutil.Process(worker.pid).children()
        return [each for each in children if role_of(each) == "guard"]

    (first,) = guards()
    first.kill()
    wait_until(lambda: [each for each in guards() if each != first and each.cpu_times().user])
    worker.kill()
    wait_until(lambda: not is_alive(step) and not list((farm.far.root / "tmp").iterdir()))


@pytest.mark.parametrize("data", ["kept", "lost", "snapshot"])
def test_a_restart_of_the_broker_neither_repeats_nor_loses_a_step(farm, data):
    farm.chain(A={"run": HELD})
    run = farm.pc.start("C")
    farm.wait_for_offer()
    farm.broker.snapshot()  # with the task still in its queue
    farm.broker.restart(data)
    workers = [farm.worker(), farm.worker()]
    wait_until(lambda: farm.log(run) == "before\n")
    farm.broker.restart(data)
    wait_until(lambda: not farm.broker.client.llen("rq:queue:pc-far"))
    farm.let_go()
    farm.assert_ran_once(run)
    assert [worker.poll() for worker in workers] == [None, None]


def test_a_task_that_an_old_snapshot_brings_back_after_its_run_is_not_run_again(farm):
    farm.settings("worker_timeout: 5s")
    farm.let_go()
    farm.chain(A={"run": HELD})
    run = farm.pc.start("C")
    farm.wait_for_offer()
    farm.broker.snapshot()
    farm.worker()
    farm.assert_ran_once(run)
    farm.broker.restart("snapshot")
    farm.pc("run", "C")
    assert len(farm.starts) == 2


def test_a_worker_that_is_cut_off_ends_its_step_and_serves_again_later(farm):
    farm.settings("worker_timeout: 5s")
    _, run, step = farm.held_step()
    farm.broker.kill()
    wait_until(lambda: not is_alive(step))
    farm.broker.start()
    farm.pc.wait(run, "failed")
    assert "without a word from the run" in farm.reasons(run)[0]
    farm.let_go()
    farm.pc("repair", run)


def test_a_step_that_completes_in_a_long_outage_of_the_broker_is_a_success_and_the_outage_is_told(farm, mail):
    farm.settings(f"worker_timeout: 5s\n{mail.setting}\nchain_defaults: {{notify: {{to: ops@example.com}}}}")
    _, run, _ = farm.held_step()
    farm.broker.kill()
    farm.let_go()
    wait_until(lambda: mail.received)  # told after `worker_timeout`
    assert [finding["kind"] for finding in farm.pc.json("status", code=1)["findings"]] == ["no_worker"]
    farm.broker.start()
    farm.assert_ran_once(run)


def test_a_frozen_broker_holds_up_neither_local_steps_nor_a_cancel(farm):
    farm.broker.process.send_signal(signal.SIGSTOP)
    farm.chain(A={"run": "true"}, B={"run": "sleep 600", "timeout": "100ms", "queue": None})
    run = farm.pc.start("C")
    wait_until(lambda: statuses_of(farm.pc.run(run)) == {"A": "queued", "B": "failed"})
    farm.pc("cancel", run)
    assert statuses_of(farm.pc.wait(run, "cancelled"))["A"] == "cancelled"


def test_the_daemon_picks_a_remote_step_up_after_its_runner_is_killed(farm):
    _, run, _ = farm.held_step()
    farm.kill_runner()
    farm.pc("daemon", "start")
    farm.pc.wait_for(run, "running")
    farm.let_go()
    farm.assert_ran_once(run)


def test_a_step_that_was_queued_when_its_runner_died_runs_once(farm):
    farm.let_go()
    farm.chain(A={"run": HELD})
    run = farm.pc.start("C")
    farm.wait_for_offer()
    farm.kill_runner()
    farm.worker()
    wait_until(lambda: farm.broker.client.keys("pc:reports:*"))
    assert not farm.starts
    farm.pc("repair", run)
    farm.assert_ran_once(run)


def test_a_late_repair_learns_how_the_step_ended_though_the_worker_has_gone(farm):
    farm.settings("worker_timeout: 5s")
    worker, run, _ = farm.held_step()
    farm.kill_runner()
    farm.let_go()
    worker.terminate()
    assert worker.wait() == 0
    assert "A did succeed on worker" in farm.pc.json("watchdog", code=1)[0]["message"]
    repaired = time.time()
    farm.pc("repair", run)
    farm.assert_ran_once(run)
    step = farm.pc.json("log", run, "A")
    for record in (step, *step["history"]):
        assert datetime.fromisoformat(record["ended"]).timestamp() < repaired - 1


@pytest.mark.parametrize("steps", [[], ["A"]])
def test_the_step_of_a_run_that_nobody_resumes_is_ended_and_one_repair_runs_it_again(farm, steps):
    farm.settings("worker_timeout: 3s")
    _, run, step = farm.held_step()
    farm.kill_runner()
    wait_until(lambda: not is_alive(step))
    farm.let_go()
    farm.pc("repair", run, *steps)
    assert "without a word from the run" in farm.reasons(run)[0]
    assert len(farm.starts) == 2


def test_a_step_that_a_repair_finds_running_is_not_repeated_when_it_fails(farm):
    _, run, _ = farm.held_step(run=f"{HELD}; exit 1")
    farm.kill_runner()
    farm.pc("repair", run, "--detach")
    farm.pc("wait", run, "--timeout", "2s", code=3)
    farm.let_go()
    farm.pc.wait(run, "failed")
    assert len(farm.starts) == 1


@pytest.mark.parametrize("chain", ["C", "OTHER"])
def test_a_success_is_kept_when_another_run_takes_the_crashed_runs_chain_or_lock(farm, chain):
    pc = farm.pc
    farm.worker()
    then = {"run": ["touch", "${run.id}-${steps.A.n}"], "after": "A", "queue": None}
    farm.chain(A={"run": HELD, "lock": "ERP"}, B=then)
    pc.activate(
        "chain: OTHER\nstart: api\nsteps: {A: {run: 'true', lock: ERP, after: start}}", "chains/o.yaml"
    )
    run = pc.start("C")
    wait_until(lambda: farm.starts)
    farm.kill_runner()
    farm.let_go()
    wait_until(lambda: "success" in farm.far.lines("worker.log")[-1])
    pc("run", chain)
    starts = farm.starts
    assert statuses_of(pc.run(run)) == {"A": "success", "B": "not_run"}
    pc("repair", run)
    assert (farm.starts, farm.log(run)) == (starts, "before\nafter\n")
    assert (pc.root / f"{run}-1").exists()


def test_a_remote_step_cannot_use_the_state_and_does_not_count_as_raising_an_event(farm):
    farm.worker()
    farm.chain(
        A={"run": "pc event raise DONE"}, B={"run": "pc run C"}, D={"run": "pc --project ../third status"}
    )
    (farm.far.root.parent / "third").mkdir()
    assert statuses_of(farm.pc.json("run", "C", code=1)) == {"A": "failed", "B": "failed", "D": "success"}
    assert "Follow it with an `event` step" in farm.log(1)
    assert not (farm.far.root / ".pc").exists()
    farm.pc.write("chains/e.yaml", "chain: E\nstart: {event: DONE}\nsteps: {A: {run: 'true', after: start}}")
    assert "event-never-raised" in str(farm.pc.json("check", code=None))


def test_cancelling_a_crashed_run_ends_its_remote_step(farm):
    _, run, step = farm.held_step()
    farm.kill_runner()
    farm.pc("cancel", run)
    farm.pc.wait_for(run, "cancelled")
    assert not is_alive(step)


@pytest.mark.parametrize("chain", ["C", "OTHER"])
def test_a_crashed_runs_remote_step_is_ended_before_its_chain_or_lock_is_used_again(farm, chain):
    _, _, step = farm.held_step(lock="ERP")
    farm.kill_runner()
    lock = ", lock: ERP" if chain == "OTHER" else ""
    text = f"chain: {chain}\nstart: api\nsteps: {{A: {{run: '! kill -0 {step}', after: start{lock}}}}}"
    farm.pc.activate(text)
    farm.pc("run", chain)


def test_a_repair_can_replace_a_step_that_waits_in_its_queue(farm):
    farm.let_go()
    farm.chain(FIRST={"run": "true", "queue": None}, A={"run": HELD, "after": "FIRST"})
    run = farm.pc.start("C")
    farm.wait_for_offer()
    farm.pc("repair", run, "--from", "FIRST", "--detach")
    farm.worker()
    farm.pc.wait(run)
    assert len(farm.starts) == 1


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGHUP], ids=["TERM", "HUP"])
def test_a_signal_lets_the_step_finish_and_a_second_one_ends_it(farm, first):
    worker, run, _ = farm.held_step()
    worker.send_signal(first)
    wait_until(lambda: "Stopping when this step is done" in farm.far.lines("worker.log")[-1])
    farm.let_go()
    farm.assert_ran_once(run)
    assert worker.wait() == 0

    (farm.far.root / "go").unlink()
    worker, run = farm.worker(), farm.pc.start("C")
    wait_until(lambda: farm.log(run) == "before\n")
    worker.terminate()
    worker.send_signal(signal.SIGINT)
    farm.pc.wait(run, "failed")
    assert farm.reasons(run)[0].endswith("was stopped")
    assert worker.wait() == 0
    assert not list((farm.far.root / "tmp").iterdir())


def test_no_secret_passes_through_the_broker(farm):
    pc, client = farm.pc, farm.broker.client
    farm.settings("secrets: [pin]")
    pc.write(".env", "DB_PASSWORD=hidden-scheduler\nPLAIN=hidden-plain")
    farm.far.write(".env", "DB_PASSWORD=hidden-worker\nPLAIN=far-value")
    farm.far.write("m.py", "def f(password): print('given', password)")
    farm.chain(
        "params: {API_TOKEN: hidden-param}\nenv: {OTHER_KEY: hidden-chain, DSN: 'db://etl:${env.DB_PASSWORD}@db'}",
        FIRST={"run": "echo pw=$DB_PASSWORD >> $PC_OUTPUT", "queue": None},
        A={"run": "env; echo pw=$DB_PASSWORD >> $PC_OUTPUT; echo $DSN > dsn", "after": "FIRST"},
        OUTPUT={"run": ["echo", "${steps.FIRST.pw}"], "after": "FIRST"},
        PARAM={"run": ["echo", "${params.API_TOKEN}"]},
        SHELL={"run": "echo $API_TOKEN"},
        TYPED={"run": "true", "env": {"MY_SECRET": "hidden-typed"}},
        ARG={"type": "python", "call": "m:f", "args": {"password": "hidden-arg"}},
        DEEP={"type": "python", "call": "m:f", "args": [{"login": {"token": 73519046}}]},
        NAMED={"run": "t=hid; echo token=${t}den-a >> $PC_OUTPUT; echo pin=${t}den-b >> $PC_OUTPUT"},
        OWN={"type": "python", "call": "m:f", "args": {"password": "${env.PLAIN}"}},
    )
    client.config_set("appendonly", "yes")  # which keeps every write
    wait_until(lambda: not client.info("persistence")["aof_rewrite_in_progress"])
    run = pc.start("C")
    farm.worker()
    steps = steps_of(pc.wait(run, "failed"))
    folder = farm.far.root.parent / "redis"
    written = b"".join(path.read_bytes() for path in folder.rglob("*.aof"))
    # RQ compresses each job's data.
    tasks = [
        zlib.decompressobj().decompress(written[field.end() :])
        for field in re.finditer(rb"\r\ndata\r\n\$\d+\r\n", written)
    ]
    assert b"DB_PASSWORD=***" in written
    assert b"given ***" in written
    assert "echo $DSN" in str(tasks)
    assert not re.search("hidden|73519046", f"{tasks}{written}")
    assert farm.far.lines("dsn") == ["db://etl:hidden-worker@db"]
    assert (steps["A"]["status"], steps["A"]["outputs"]) == ("success", {})
    assert farm.reasons(run) == ["the output pw holds a secret, so it stayed on the worker"]
    assert (steps["NAMED"]["status"], steps["NAMED"]["outputs"]) == ("success", {})
    for step in ("OUTPUT", "PARAM", "SHELL", "TYPED", "ARG", "DEEP"):
        assert "no secret travels through the broker" in farm.reasons(run, step)[0]
    assert "is not there" not in pc("log", run, "ARG").stderr


def test_an_idle_worker_obeys_term_after_the_clock_has_gone_back(farm):
    clock = shutil.copytree(Path(__file__).parents[1] / "crash/shifted_clock", farm.far.root / "clock")

    def set_clock(offset):
        (clock / "next").write_text(str(offset))
        (clock / "next").replace(clock / "offset")

    def waits():
        return sum(
            each["calls"] for name, each in client.info("commandstats").items() if "cmdstat_bl" in name
        )

    set_clock(0)
    farm.far.env["PYTHONPATH"] = str(clock)
    worker, client = farm.worker(), farm.broker.client
    wait_until(waits)
    set_clock(-86_400)
    before = waits()
    wait_until(lambda: waits() > before)
    worker.terminate()
    assert worker.wait(60) == 0


def test_a_short_password_that_is_typed_into_a_remote_step_does_not_travel(farm):
    farm.chain(A={"run": "true", "env": {"DB_PASSWORD": "tiger"}})
    run = farm.pc.start("C")
    farm.pc.wait_for(run, "failed")
    assert "no secret travels through the broker" in farm.reasons(run)[0]


def test_a_secret_output_that_the_step_also_prints_is_masked_in_its_log(farm):
    farm.worker()
    hold = "until [ -e go ]; do sleep 0.05; done"
    farm.chain(A={"run": f"t=fetched-$$; echo got $t twice $t; {hold}; echo token=$t >> $PC_OUTPUT"})
    run = farm.pc.start("C")
    wait_until(lambda: farm.log(run))
    farm.let_go()
    assert steps_of(farm.pc.wait(run))["A"]["outputs"] == {}
    assert farm.log(run) == "got *** twice ***\n"


PRINTS_FIRST = (
    "t=fetched-$$; echo got $t; until [ -e more ]; do sleep 0.05; done; echo token=$t >> $PC_OUTPUT"
)


def reports_in(farm):
    client = farm.broker.client
    return [fields for key in client.keys("pc:reports:*") for _, fields in client.xrange(key)]


def test_a_token_that_was_printed_first_leaves_the_broker_once_it_is_an_output(farm):
    farm.worker()
    farm.chain(A={"run": f"{HELD}; {PRINTS_FIRST}"})
    run = farm.pc.start("C")
    wait_until(lambda: farm.log(run))
    farm.kill_runner()  # so nobody takes the reports out
    farm.let_go()
    wait_until(lambda: "got fetched-" in str(reports_in(farm)))
    farm.far.write("more", "")
    wait_until(lambda: "succeeded" in str(reports_in(farm)))
    assert "fetched-" not in str(reports_in(farm))
    farm.pc("repair", run)
    assert farm.log(run) == "before\nafter\ngot ***\n"


@pytest.mark.parametrize("end", ["lost worker", "bad outputs"])
def test_a_token_that_was_printed_first_is_masked_though_the_step_gives_no_outputs(farm, end):
    farm.settings("worker_timeout: 5s" if end == "lost worker" else "")
    farm.worker()
    farm.chain(A={"run": f"{PRINTS_FIRST}; echo and $t; {HELD}; echo no output >> $PC_OUTPUT"})
    run = farm.pc.start("C")
    wait_until(lambda: farm.log(run))
    farm.far.write("more", "")
    wait_until(lambda: "before" in farm.log(run))
    farm.far.close() if end == "lost worker" else farm.let_go()
    farm.pc.wait(run, "failed")
    assert farm.log(run).startswith("got ***\nand ***\n")


def test_a_token_that_is_an_output_already_is_masked_before_it_leaves_the_worker(farm):
    farm.worker()
    farm.chain(A={"run": f"t=fetched-$$; echo token=$t >> $PC_OUTPUT; echo got $t; {HELD}"})
    run = farm.pc.start("C")
    assert wait_until(lambda: farm.pc.lines(f".pc/logs/{run}/1.1.log"))[0] == "got ***"
    farm.let_go()
    farm.pc.wait(run)


def test_a_secret_typed_into_args_is_masked_as_one_in_env_is(pc):
    text = (
        "chain: C\nstart: api\nsteps:\n  A: {type: python, call: 'm:f', args: {password: %s}, after: start}"
    )
    pc.write("m.py", "def f(password): print('given', password)")
    pc.activate(text % "hidden-old", "chains/c.yaml")
    pc("run", "C")
    pc.write("chains/c.yaml", text % "hidden-new")
    assert "given ***" in pc("log", 1, "A").stdout
    assert "password: ***" in pc("search", "password").stdout
    assert pc("diff", "C", code=None).stdout == "C is modified only in a secret.\n"


def test_a_worker_passes_over_a_job_that_is_not_a_task(farm):
    from rq import Callback, Queue
    from rq.serializers import JSONSerializer

    farm.far.write("mine.py", "def note(*args): open('called', 'w')")
    farm.far.env["PYTHONPATH"] = os.pathsep.join([str(farm.far.root), *sys.path])
    Queue("pc-far", farm.broker.client).enqueue("mine.note", "pickled")
    queue = Queue("pc-far", farm.broker.client, serializer=JSONSerializer)
    queue.enqueue("mine.note", "json", on_failure=Callback("mine.note"))
    queue.enqueue("pcli.remote.worker.run_task", "{}")
    farm.worker()
    farm.chain(A={"run": "true"})
    farm.pc("run", "C")
    assert sum("cannot be read" in line for line in farm.far.lines("worker.log")) == 3
    assert not (farm.far.root / "called").exists()


def test_rq_info_shows_the_queues_the_workers_and_the_busy_jobs(farm):
    worker = farm.worker("far", "spare", "--concurrency", "2")
    farm.chain(A={"run": HELD}, B={"run": HELD}, D={"run": HELD})
    run = farm.pc.start("C")
    wait_until(lambda: len(farm.starts) == 2)
    shown = wait_until(lambda: "pc-far 1, 2 executing" in (text := farm.rq("info", "--raw")) and text)
    assert "queue pc-spare 0, 0 executing" in shown
    members = {child.pid for child in psutil.Process(worker.pid).children()}
    assert {int(pid) for pid in re.findall(r"(\d+)\) busy pc-far, pc-spare", shown)} == members
    farm.broker.restart("lost")
    wait_until(lambda: farm.rq("info", "--raw").count(" busy ") == 2)
    farm.let_go()
    farm.pc.wait(run)
    assert len(farm.starts) == 3
    wait_until(lambda: farm.rq("info", "--raw").count(" idle ") == 2)
    worker.terminate()
    assert worker.wait() == 0
    assert "worker " not in farm.rq("info", "--raw")


def test_workers_that_rq_has_suspended_count_as_none_and_still_obey_a_signal(farm):
    farm.rq("suspend")
    first, _ = farm.worker(), farm.worker()
    wait_until(lambda: farm.rq("info", "--raw").count(" suspended ") == 2)
    farm.chain(A={"run": "true"})
    run = farm.pc.start("C")
    assert wait_until(lambda: farm.pc.json("watchdog", code=None))[0]["kind"] == "no_worker"
    first.terminate()
    assert first.wait() == 0
    farm.rq("resume")
    farm.pc.wait(run)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_a_pool_replaces_a_dead_worker_and_takes_its_workers_with_it(farm, blow):
    pool = farm.worker("far", "--concurrency", "2")
    wait_until(lambda: len(farm.far.lines("worker.log")) == 2)
    psutil.Process(pool.pid).children()[0].kill()
    farm.chain(A={"run": HELD}, B={"run": HELD})
    run = farm.pc.start("C")
    wait_until(lambda: len(farm.starts) == 2)
    os.killpg(pool.pid, blow)
    if blow == signal.SIGINT:
        wait_until(lambda: str(farm.far.lines("worker.log")).count("Stopping when") == 2)
        farm.let_go()
        farm.pc.wait(run)
    wait_until(lambda: not farm.far.processes())


@pytest.mark.parametrize("command", [["repair", 1], ["cancel", 1], ["run", "C"]], ids=lambda each: each[0])
def test_a_copy_of_the_project_leaves_the_originals_remote_step_alone(farm, command):
    _, run, step = farm.held_step(run=f"test -e starts && exit; {HELD}")
    farm.worker()
    folder = farm.pc.root.parent / "copy"
    subprocess.run(["cp", "-a", farm.pc.root, folder], check=True)
    with closing(Project(folder)) as copy:
        copy(*command)
        wait_until(lambda: copy.run(run)["status"] in ("success", "cancelled", "crashed"))
    assert is_alive(step)
    farm.let_go()
    farm.assert_ran_once(run)


def test_a_project_that_was_moved_still_picks_its_remote_step_up(farm):
    _, run, _ = farm.held_step()
    farm.kill_runner()
    farm.let_go()
    farm.pc.root = farm.pc.root.rename(farm.pc.root.with_name("moved"))
    farm.pc("repair", run)
    farm.assert_ran_once(run)


@pytest.mark.parametrize(
    ("settings", "queue", "told"),
    [
        ("", "far", "need a `broker`"),
        ("broker: ${env.BROKER_URL}", "far", "${env.BROKER_URL} has no value"),
        ("broker: 127.0.0.1", "far", "must begin with redis://"),
        ("broker: redis://:hidden/word@127.0.0.1", "far", "its host is unclear"),
        ("broker: redis://:hidden@127.0.0.1:port", "far", "with :PASSWORD@ before the host"),
        ("broker: redis://:hidden@127.0.0.1:1/l", "far", "database in `broker` is not a number"),
        ("broker: redis://:hidden@127.0.0.1:1/1/2", "far", "database in `broker` is not a number"),
        ("worker_timeout: 0", "far", "must be 2s or more"),
        ("", "a,b", "is not a queue's name"),
        ("", "far --concurrency 0", "from 1 to 256"),
    ],
)
def test_a_worker_refuses_a_wrong_setup(pc, settings, queue, told):
    pc.write("pc.yaml", settings)
    said = pc("worker", *queue.split(), code=2).stderr
    assert told in said
    assert "hidden" not in said


def test_without_the_extra_local_steps_run_and_remote_ones_name_the_install_command(farm):
    def without_extra(*args):
        code = "import sys; sys.modules.update(rq=None, redis=None); from pcli.cli.app import main; main()"
        command = [sys.executable, "-c", code, *args]
        return subprocess.run(command, cwd=farm.pc.root, env=farm.pc.env, capture_output=True, text=True)

    farm.chain(A={"run": "true"}, B={"run": "true", "queue": None})
    assert statuses_of(json.loads(without_extra("run", "C", "--json").stdout)) == {
        "A": "failed",
        "B": "success",
    }
    assert "pip install '.[workers]'" in farm.reasons(1)[0]
    assert "pip install '.[workers]'" in without_extra("worker", "far").stderr


def test_without_a_queue_neither_rq_nor_redis_is_imported(pc):
    pc.activate("chain: C\nstart: api\nsteps: {A: {run: 'true', after: start}}")
    for command in (["run", "C"], ["status"], ["watchdog"], ["--help"]):
        lines = pc(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
        packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
        assert "pcli" in packages
        assert not packages & {"rq", "redis"}
