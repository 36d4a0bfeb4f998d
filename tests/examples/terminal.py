"""The reader's terminal: it keeps its folder and exported variables from one command to the next."""

import contextlib
import getpass
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.driver import PATIENCE, PC, wait_until
from tests.examples.comparison import agrees
from tests.examples.page import Command, File, examples_in
from tests.mailroom import HOST, reserved_port

GUARD = Path(__file__).parent / "guard.py"
PORT = r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:)|(?<=port: )|(?<=--port ))\d+"


@dataclass
class Outcome:
    command: Command
    exit_code: int
    printed: str  # with the names and ports that the page would show
    is_as_shown: bool

    @property
    def has_stated_exit_code(self):
        return self.exit_code == self.command.exit_code


class Terminal:
    def __init__(self, project, ports):
        """`ports` maps each port that the page names to a free one, which is used in its place."""
        self.ports = ports
        self.folder = project.root
        self.scratch = project.root.parent
        guard = self.scratch / "guard"
        guard.mkdir()
        shutil.copy(GUARD, guard / "sitecustomize.py")
        (guard / "ports").write_text(" ".join(ports.values()))
        self.env = project.env | {
            "PATH": f"{Path(PC).parent}:{project.env['PATH']}",
            "HOME": str(self.scratch),
            "PYTHONPATH": str(guard),
        }
        self.names = {str(self.scratch): "/home/ops", socket.gethostname(): "etl1", getpass.getuser(): "ops"}

    def save(self, file):
        path = self.folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self._with_free_ports(file.text))

    def run(self, command):
        code, printed = self._enter(command.typed)

        def has_come():
            nonlocal code, printed
            if command.awaited in printed and code == command.exit_code:
                return True
            code, printed = self._enter(command.typed)
            return False

        if command.awaited:
            try:
                wait_until(has_come, PATIENCE * 2)  # a schedule may take a minute to come round
            except AssertionError:
                raise AssertionError(f"line {command.line}: {command.typed}\n{printed}") from None
        if re.search(r"&\s*(#.*)?$", command.typed):
            for port in re.findall(PORT, command.typed):
                wait_until(lambda port=port: _is_listening(self.ports[port]))
        is_as_shown = not command.shown.strip() or agrees(command.shown, printed, command.typed, self.names)
        for name, stand_in in self.names.items():
            printed = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", stand_in, printed)
        return Outcome(command, code, printed, is_as_shown)

    def _enter(self, typed):
        # A file and not a pipe, which a command in the background would hold open.
        output, kept = self.scratch / "output", self.scratch / "environment"
        output.unlink(missing_ok=True)
        with output.open("w") as sink:
            done = subprocess.run(
                ["bash", "-c", f"trap 'env -0 > \"{kept}\"' EXIT\n{self._with_free_ports(typed)}"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                timeout=PATIENCE * 2,
            )
        self.env = dict(each.split("=", 1) for each in kept.read_text().split("\0") if each)
        self.folder = Path(self.env["PWD"])
        printed = output.read_text()
        for named, free in self.ports.items():
            printed = re.sub(rf"\b{free}\b", named, printed)
        return done.returncode, printed

    def _with_free_ports(self, text):
        return re.sub(PORT, lambda port: self.ports[port[0]], text)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, int(port))) == 0


def follow(text, project):
    """Does what the page says, and yields the outcome of each command. Files at its end get `pc check`."""
    examples = examples_in(text)
    if any(isinstance(each, Command) and "pc init" in each.typed for each in examples):
        (project.root / "chains").rmdir()
    if examples and isinstance(examples[-1], File):
        examples.append(Command("pc check", "", text.count("\n"), (0, 0)))
    with contextlib.ExitStack() as held:
        sockets = {port: held.enter_context(reserved_port()) for port in set(re.findall(PORT, text))}
        terminal = Terminal(project, {port: str(each.getsockname()[1]) for port, each in sockets.items()})
        for each in examples:
            if isinstance(each, File):
                terminal.save(each)
            else:
                yield terminal.run(each)


def faults_of(text, project):
    """Where the page is not true, up to the first command that ends with another exit code than stated."""
    faults = []
    for outcome in follow(text, project):
        command = outcome.command
        heading = f"line {command.line}: $ {command.typed}"
        if not outcome.has_stated_exit_code:
            return [*faults, f"{heading}\nexits {outcome.exit_code}:\n{outcome.printed}"]
        if not outcome.is_as_shown:
            faults.append(f"{heading}\nshows:\n{command.shown}but prints:\n{outcome.printed}")
    return faults
