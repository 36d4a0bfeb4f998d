"""What a step prints reaches its log, and what it hands on reaches the next step, whole."""

import json
import sys
from datetime import datetime

import psutil
import pytest

from pcli.system.log_pipe import is_copier
from tests.crash.killer import by_role
from tests.driver import is_alive, steps_of, wait_until

LOUD = "echo one; echo two > /dev/stderr; echo three > /dev/stdout; echo four"
HELD = "echo before; until [ -e go ]; do sleep 0.02; done; seq 100000"
HELD_OUTPUT = ["before", *map(str, range(1, 100_001))]


def row_of(pc, *runs, head=""):
    """Activates the chain C, with the steps S1, S2 and so on. Each is a command, or the keys of a step."""
    steps = {
        f"S{number}": {"after": f"S{number - 1}" if number > 1 else "start"}
        | (run if isinstance(run, dict) else {"run": run})
        for number, run in enumerate(runs, 1)
    }
    pc.activate(f"chain: C\nstart: api\n{head}\nsteps: {json.dumps(steps)}")


def log_of(pc, step):
    return pc("log", "C", step, "--raw").stdout


def copiers_of(runner):
    return [each for each in runner.children() if is_alive(each.pid) and is_copier(each.cmdline())]


def held_step(pc):
    """Starts a run of HELD. Gives the run, its runner and its copier."""
    pc.write("pc.yaml", "autostart: false")
    row_of(pc, HELD)
    run = pc.start("C")
    wait_until(lambda: pc.lines(f".pc/logs/{run}/1.1.log"))
    (runner,) = by_role(pc)["runner"]
    (copier,) = copiers_of(runner)
    return run, runner, copier


def test_what_a_step_prints_after_its_runners_death_reaches_its_log_and_then_the_copier_ends(pc):
    _, runner, copier = held_step(pc)
    runner.kill()
    pc.write("go", "")
    wait_until(lambda: not is_alive(copier.pid))
    assert log_of(pc, "S1").split() == HELD_OUTPUT


def test_a_step_goes_on_with_another_copier_when_its_own_is_killed(pc):
    run, _, copier = held_step(pc)
    copier.kill()
    wait_until(lambda: not is_alive(copier.pid))
    pc.write("go", "")
    pc.wait_for(run, "success")
    assert log_of(pc, "S1").split() == HELD_OUTPUT
    assert "part of its output is lost" in pc("log", "C").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a pipe")
def test_a_timeout_ends_whatever_prints_to_its_own_log_and_nothing_of_the_step_beside_it(pc):
    hide = "(setsid env -i sleep 600 & echo $! > $PC_STEP); "
    both_hidden = "until [ -s A ] && [ -s B ]; do sleep 0.02; done"
    steps = {
        "A": {"run": hide + both_hidden, "after": "start"},
        "B": {"run": hide + "sleep 600", "after": "start", "timeout": "1s"},
    }
    pc.activate(f"chain: C\nstart: api\nsteps: {json.dumps(steps)}")
    pc("run", "C", code=1)
    assert [is_alive(int(pc.lines(name)[0])) for name in "AB"] == [True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_subchain_prints_through_its_callers_copier(pc):
    pc.activate(f"chain: IN\nstart: api\nsteps:\n  A: {{run: '{HELD}', after: start}}", "chains/in.yaml")
    row_of(pc, {"type": "chain", "chain": "IN"})
    command = pc.background("run", "C")
    wait_until(lambda: pc.lines(".pc/logs/2/1.1.log"))
    runners = [psutil.Process(command.pid), *by_role(pc)["runner"]]
    assert [len(copiers_of(each)) for each in runners] == [1, 0]
    pc.write("go", "")
    command.communicate()
    assert pc("log", "IN", "A", "--raw").stdout.split() == HELD_OUTPUT


def test_writing_to_dev_stderr_keeps_what_came_before(pc):
    row_of(pc, LOUD, "seq 100000")
    pc("run", "C")
    assert log_of(pc, "S1") == "one\ntwo\nthree\nfour\n"
    assert log_of(pc, "S2").split() == [str(n) for n in range(1, 100_001)]


def test_a_python_script_that_is_killed_has_left_its_output(pc):
    row_of(pc, {"run": [sys.executable, "-c", "import os; print('page 1'); os.kill(os.getpid(), 9)"]})
    pc("run", "C", code=1)
    assert log_of(pc, "S1") == "page 1\n"


def test_an_output_of_several_lines_arrives_whole(pc):
    write = r"printf 'files<<END\na.csv\n\nb=c.csv\nEND\nshift=1<<2\n' >> $PC_OUTPUT"
    row_of(pc, write)
    assert steps_of(pc.json("run", "C"))["S1"]["outputs"] == {"files": "a.csv\n\nb=c.csv", "shift": "1<<2"}


@pytest.mark.parametrize(("text", "line"), [(r"files=a.csv\nb.csv\n", 2), (r"files<<END\na.csv\n", 1)])
def test_a_malformed_output_fails_its_step_and_names_the_line(pc, text, line):
    row_of(pc, f"printf '{text}' >> $PC_OUTPUT")
    assert f"line {line} of $PC_OUTPUT" in steps_of(pc.json("run", "C", code=1))["S1"]["reason"]


def test_a_clock_that_is_set_ahead_times_nothing_out_and_lengthens_nothing(pc, set_clock):
    row_of(pc, {"run": "echo +2h > next; mv next clock", "timeout": "1h"}, "true", head="timeout: 1h")
    run = pc.json("run", "C", env=set_clock)
    for each in (run, *run["steps"]):
        took = datetime.fromisoformat(each["ended"]) - datetime.fromisoformat(each["started"])
        assert 0 <= took.total_seconds() < 600


def test_a_clock_that_is_set_back_delays_neither_a_timeout_nor_a_retry(pc, set_clock):
    step = {"run": "echo -${PC_ATTEMPT}h > next; mv next clock; sleep 600", "timeout": "500ms"}
    row_of(pc, step | {"retry": {"times": 1, "wait": "100ms"}})
    assert steps_of(pc.json("run", "C", env=set_clock, code=1))["S1"]["attempts"] == 2
