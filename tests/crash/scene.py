"""Steps that stand still until a test lets them go, and killing the runner behind them."""

import psutil

from tests.crash.killer import by_role
from tests.driver import is_alive, wait_until

# `hold.sh NAME` adds its process id to NAME.pids, and stays until the file NAME.go exists.
HOLD = 'echo $$ >> "$1.pids"; until [ -e "$1.go" ]; do sleep 0.05; done'


def activate(pc, text):
    pc.write("hold.sh", HOLD)
    pc.activate(text)


def held(pc, name, count=1):
    """The process id of the step's attempt with that number, once it is under way."""
    return int(wait_until(lambda: pc.lines(f"{name}.pids")[count - 1 :])[0])


def let_go(pc, name):
    pc.write(f"{name}.go", "")


def kill(pid):
    psutil.Process(pid).kill()
    wait_until(lambda: not is_alive(pid))


def crash(pc, name, count=1):
    """Kills the runner of a step that holds. Gives the id of the process that is left over."""
    step = held(pc, name, count)
    runner = psutil.Process(step).parent()
    present = by_role(pc)
    assert runner in present["runner"] + present["command"]
    kill(runner.pid)
    return step
