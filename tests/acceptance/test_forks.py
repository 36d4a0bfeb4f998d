"""Python steps and subchains' runners are forks, and nobody can tell."""

import json
import sys
from importlib.util import find_spec

import psutil
import pytest

from pcli.steps.loading import DRIVERS
from tests.crash.killer import by_role, role_of
from tests.driver import is_alive, steps_of, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

JOBS = """
    import atexit, json, os, random, sys, threading, time

    def facts(name):
        with open(f"{name}.json", "w") as file:
            json.dump({
                "env": dict(os.environ), "zone": time.tzname[0], "random": random.random(), "path": sys.path,
                "umask": os.umask(0o777), "leads": os.getsid(0) == os.getpid(), "parent": os.getppid(),
                "descriptors": len(os.listdir("/dev/fd")), "modules": sorted(sys.modules),
                "optimize": sys.flags.optimize,
            }, file)
        os.environ["LEFT"] = "behind"

    def leave(code):
        global unclosed
        unclosed = open("unclosed", "w")
        unclosed.write("flushed")
        json.JSONEncoder.default = facts  # a module that was imported before the fork now holds on to ours
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
        if code:
            sys.exit(code)

    def hide():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
        with open("pid", "w") as file:
            print(os.getpid(), file=file)
        while not os.path.exists("go"):
            time.sleep(0.02)
        open("done", "w").close()
"""


def in_a_row(pc, *steps):
    pc.write("jobs.py", JOBS)
    lines = [f"  S{n}: {{{keys}, after: {f'S{n - 1}' if n else 'start'}}}" for n, keys in enumerate(steps)]
    pc.activate("\n".join(["chain: ROW", "start: api", "steps:", *lines]))


def facts_step(name, env="{}"):
    return f"type: python, call: 'jobs:facts', args: [{name}], env: {env}"


def facts(pc, name):
    return json.loads((pc.root / f"{name}.json").read_text())


def hidden_step(pc):
    return psutil.Process(int(wait_until(lambda: pc.lines("pid"))[0]))


def test_a_fork_is_like_a_fresh_interpreter_and_takes_nothing_from_the_step_before(pc):
    large = "x" * 110_000  # too large to be sent to a fork
    in_a_row(pc, facts_step("a", "{TOKEN: hush-hush}"), facts_step("b"), facts_step("c", f"{{BIG: {large}}}"))
    pc("run", "ROW")
    first, fork, fresh = (facts(pc, name) for name in "abc")
    assert first["parent"] == fork["parent"] != fresh["parent"]
    assert first["env"]["TOKEN"] == "hush-hush" and first["random"] != fork["random"]
    assert set(fork["env"]) == set(fresh["env"]) - {"BIG"} and fork["env"]["PC_STEP"] == "S1"
    for fact in ("zone", "path", "umask", "leads", "descriptors"):
        assert fork[fact] == fresh[fact], fact
    extra = set(fork["modules"]) - set(fresh["modules"]) - set(sys.builtin_module_names)
    assert all(name.startswith(("pcli.", "_")) for name in extra), extra
    wait_until(lambda: not pc.processes())


def test_variables_that_python_reads_at_its_start_apply_to_their_step_alone(pc):
    own = "{TZ: Asia/Tokyo, PYTHONPATH: lib, PYTHONOPTIMIZE: '1'}"
    in_a_row(pc, facts_step("a"), facts_step("b", own), facts_step("c"))
    pc("run", "ROW")
    seen = [facts(pc, name) for name in "abc"]
    assert [(each["zone"], each["optimize"], str(pc.root / "lib") in each["path"]) for each in seen] == [
        ("UTC", 0, False), ("JST", 1, True), ("UTC", 0, False),
    ]  # fmt: skip


def test_code_that_a_step_deploys_is_seen_by_the_next_and_start_up_code_runs_for_each(pc):
    pc.write("version.py", "def get(): return {'is': 'old'}")
    pc.write("next/version.py", "def get(): return {'is': 'newer'}")
    pc.write("next/sitecustomize.py", "import os\nprint(os.getenv('PC_STEP'), file=open('started', 'a'))")
    pc.write("lib/empty.py", "")
    get = "type: python, call: 'version:get', env: {PYTHONPATH: lib}"
    in_a_row(pc, get, "run: mv next/version.py . && mv next/sitecustomize.py lib", get, get)
    steps = steps_of(pc.json("run", "ROW"))
    assert [steps[name]["outputs"]["is"] for name in ("S0", "S2", "S3")] == ["old", "newer", "newer"]
    assert [line for line in pc.lines("started") if line != "None"] == ["S2", "S3"]


@pytest.mark.parametrize("code", [0, 7])
def test_a_fork_exits_as_an_interpreter_does(pc, code):
    in_a_row(pc, f"type: python, call: 'jobs:leave', args: [{code}]")
    assert steps_of(pc.json("run", "ROW", code=None))["S0"]["exit_code"] == code
    (log,) = pc.root.glob(".pc/logs/**/*.log")
    assert log.read_text().splitlines() == ["thread", "at exit"] and pc.lines("unclosed") == ["flushed"]


@pytest.mark.parametrize(
    "body",
    [
        "import atexit; atexit.register(print, 'last', end='')",
        "global held; held = open(1, 'w'); held.write('last')",
        "import gc; global held; held = open(1, 'w'); held.write('last'); gc.freeze()",
        "import ctypes; ctypes.CDLL(None).printf(b'last')",
    ],
)
def test_no_buffered_output_is_lost_at_the_exit(pc, body):
    pc.write("brief.py", f"def work(): {body}")
    in_a_row(pc, "type: python, call: 'brief:work', env: {PYTHONUNBUFFERED: ''}")
    pc("run", "ROW")
    (log,) = pc.root.glob(".pc/logs/**/*.log")
    assert log.read_text() == "last"


def test_a_fork_that_times_out_has_its_exit_code(pc):
    in_a_row(pc, "type: python, call: 'time:sleep', args: [600], timeout: 1s")
    assert steps_of(pc.json("run", "ROW", code=1))["S0"]["exit_code"] == 143


@pytest.mark.parametrize("then", ["it goes on", "a repair ends it"])
def test_a_fork_outlives_its_runner_and_is_found_without_its_output(pc, then):
    pc.write("pc.yaml", "autostart: false")
    in_a_row(pc, "type: python, call: 'jobs:hide'")
    run = pc.start("ROW")
    step = hidden_step(pc)
    assert "pcli.system.fork_server" in step.parent().cmdline() and role_of(step) != "fork server"
    (runner,) = by_role(pc)["runner"]
    runner.kill()
    pc.wait_for(run, "crashed")
    if then == "it goes on":
        pc.write("go", "")
        wait_until((pc.root / "done").exists)
    else:
        pc.write("jobs.py", "def hide(): pass")
        pc("repair", run)
        assert not is_alive(step.pid)
    wait_until(lambda: not pc.processes())


def test_a_step_whose_fork_server_dies_is_ended_and_fails(pc):
    in_a_row(pc, "type: python, call: 'jobs:hide'")
    run = pc.start("ROW")
    step = hidden_step(pc)
    step.parent().kill()
    pc.wait_for(run, "failed")
    assert not is_alive(step.pid)


def test_an_sql_step_whose_fork_server_dies_is_ended_and_fails(pc):
    endless = "with recursive n as (select 1 union all select * from n) select count(*) from n"
    in_a_row(pc, f"type: sql, sql: {endless}")
    run = pc.start("ROW")
    (step,) = wait_until(
        lambda: [each for each in pc.processes() if "pcli.runner.call" in each.cmdline()[3:4]]
    )
    step.parent().kill()
    pc.wait_for(run, "failed")
    assert not is_alive(step.pid)


def test_the_runner_of_a_subchain_shows_as_one_and_does_not_descend_from_its_caller(pc):
    pc.activate(
        "chain: IN\nstart: api\nsteps:\n  A: {type: python, call: 'jobs:hide', after: start}",
        "chains/in.yaml",
    )
    in_a_row(pc, "type: chain, chain: IN")
    command = pc.background("run", "ROW")
    step = hidden_step(pc)
    (runner,) = by_role(pc)["runner"]
    assert "pcli.system.fork_server" in runner.parent().cmdline()
    assert runner in step.parents() and command.pid not in [each.pid for each in runner.parents()]
    pc.write("go", "")
    command.communicate()
    assert command.returncode == 0
    wait_until(lambda: not pc.processes())


def test_each_sql_step_has_random_numbers_of_its_own(pc):
    in_a_row(pc, *["type: sql, sql: select random() as number"] * 3)
    pc("run", "ROW")
    assert len({step["outputs"]["number"] for step in pc.run("ROW")["steps"]}) == 3


@pytest.mark.parametrize("module", DRIVERS.values())
def test_the_modules_to_import_ahead_exist(module):
    assert find_spec(module)
