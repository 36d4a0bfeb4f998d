"""Drives the installed `pc` in a scratch project, as a user's script would.

Starting `pc` is most of a test's work. So call the project, as in `pc("repair", run)`, for the behaviour
under test. To set the scene and look at it, use `activate`, `start`, `wait`, `run`, `runs` and `attempts`,
which call `pcli.api` in this process where they can.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from pcli.api import logs, runs, versions
from pcli.api.requester import Requester
from pcli.core.run import ManualStart
from pcli.core.text import json_of
from pcli.system.machine import account_name

PC = str(Path(sys.executable).parent / "pc")
PATIENCE = 60  # seconds; only a broken test waits this long


def wait_until(condition, patience=PATIENCE):
    """Gives the condition's first true value."""
    give_up = time.monotonic() + patience
    pause = 0.02
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)
    return value


def needs(found, what):
    """Skips where a server or program is not installed. Under CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def steps_of(run):
    return {step["name"]: step for step in run["steps"]}


def statuses_of(run):
    return {step["name"]: step["status"] for step in run["steps"]}


def plain_environment():
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return inherited | {"TZ": "UTC", "LANG": "C.UTF-8"}


class Project:
    def __init__(self, root):
        self.root = root
        (root / "chains").mkdir(parents=True, exist_ok=True)
        self.env = plain_environment()

    def __call__(self, *args, code=0, env=None, input=""):
        """Runs `pc`, and checks its exit code unless `code` is None."""
        done = subprocess.run(
            [PC, *map(str, args)],
            cwd=self.root,
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE * 2,
        )
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "a fault in pc itself" not in done.stderr, done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def background(self, *args, env=None):
        return subprocess.Popen(
            [PC, *map(str, args)],
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def lines(self, path):
        file = self.root / path
        return file.read_text().splitlines() if file.exists() else []

    def activate(self, text=None, path="chains/chains.yaml"):
        if text is not None:
            self.write(path, text)
        if self._needs_own_process():
            self("activate")
        else:
            errors = versions.activate(self.requester).errors
            assert not errors, errors

    def start(self, chain, *args, **options):
        if args or options or self._needs_own_process():
            return int(self("start", chain, *args, **options).stdout)
        return runs.start(self.requester, chain, ManualStart()).run.id

    def wait(self, run, status="success"):
        """The run once it is over, which must be with this status."""
        if self._needs_own_process():
            ended = self.json("wait", run, code=int(status != "success"))
        else:
            ended = self._ask(runs.wait, str(run), PATIENCE * 2)
        assert ended["status"] == status, ended
        return ended

    def runs(self, *args):
        """The runs of today and yesterday, oldest first."""
        if args or self._needs_own_process():
            return self.json("log", "--yesterday", *args)[::-1]
        return self._ask(logs.list_runs, logs.Period(yesterday=True))[::-1]

    def run(self, run):
        return self.json("log", run) if self._needs_own_process() else self._ask(logs.run_report, str(run))

    def attempts(self, run, step):
        if self._needs_own_process():
            return self.json("log", run, step)["history"]
        return self._ask(logs.step_attempts, str(run), step)["history"]

    @property
    def requester(self):
        return Requester(self.root, account_name(os.geteuid()), self.env, self.root)

    def _needs_own_process(self):
        """A test's variables may give `pc` another clock, project or plug-in."""
        return self.env != plain_environment()

    def _ask(self, use_case, *args):
        """What `--json` would print."""
        return json.loads(json.dumps(json_of(use_case(self.requester, *args))))

    def wait_for(self, run, status):
        return wait_until(lambda: (found := self.run(run))["status"] == status and found)

    def processes(self):
        """What `pc` has started for this project: daemon, runners and steps all work in its folder."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                inside = Path(process.cwd().removesuffix(" (deleted)")).is_relative_to(self.root)
                if inside and process.pid != os.getpid():
                    found.append(process)
        return found

    def close(self):
        def all_ended():
            left = self.processes()
            for process in left:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            return not left

        wait_until(all_ended)
