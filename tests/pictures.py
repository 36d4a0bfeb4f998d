"""Makes the README's pictures from the real program, on the demo project: `make pictures`."""

import contextlib
import io
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.browser import CHROMIUM, browse, driven_chromium, signed_in
from tests.driver import PC, Project
from tests.serving import Server

PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"
COLUMNS = 96
PAGE_SIZE = "1200,900"
CLOSE = """
    chain: MONTH_END
    component: Demo/Finance
    start: api
    steps:
      SIGN_OFF: {type: approval, text: "May the books be closed?", after: start}
      CLOSE: {run: "true", after: SIGN_OFF}
"""


def on_a_terminal(project, *args, code=0):
    """The command as typed, and what it leaves on the screen."""
    screen, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm-256color", "COLUMNS": str(COLUMNS), "TTY_INTERACTIVE": "0"}
    printed = b""
    with subprocess.Popen(
        [PC, *args], cwd=project.root, env=env, stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        with (
            open(screen, "rb", buffering=0) as reader,
            contextlib.suppress(OSError),
        ):  # Linux ends it with EIO
            while chunk := reader.read(4096):
                printed += chunk
    assert process.returncode == code, printed.decode()
    typed = Text.assemble(("$ ", "dim"), (f"pc {' '.join(args)}\n", "bold"))
    return typed + Text.from_ansi(printed.decode().replace("\r\n", "\n").rstrip())


def save_screen(name, *commands):
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text("\n\n").join(commands))
    svg = console.export_svg(title="", unique_id=name, font_aspect_ratio=0.602)
    offline = re.sub(r"(?s)@font-face \{.*?\}|<!--.*?-->", "", svg)
    fonts = 'Menlo, "DejaVu Sans Mono", monospace'
    (PICTURES / f"{name}.svg").write_text(offline.replace("Fira Code, monospace", fonts), encoding="utf-8")


def save_monitor(pc):
    """As an operator sees it, with a failure and an approval open."""
    pc.activate(CLOSE, "chains/month_end.yaml")
    pc.wait_for(pc.start("MONTH_END"), "waiting")
    with Server(pc) as server, driven_chromium() as browser:
        size = {"width": 1200, "height": 820}
        page = signed_in(browser, server.url, server.token("demo", "operator"), viewport=size)
        page.screenshot(path=PICTURES / "serve.png")


def main():
    if not CHROMIUM:
        sys.exit("The pictures of pages need Chromium.")
    PICTURES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Project(Path(folder) / "demo")) as pc:
        pc.env["SUDO_USER"] = "demo"  # so that no picture names the account that made it
        pc("init", "--demo")
        pc("activate")
        save_screen("plan", on_a_terminal(pc, "plan", "DEMO_WAREHOUSE"))
        green = on_a_terminal(pc, "run", "DEMO_WAREHOUSE")
        save_screen("run", green, on_a_terminal(pc, "run", "DEMO_REPAIR", code=1))
        pc("report", "-o", "report.html")
        page = (pc.root / "report.html").as_uri()
        browse(page, f"--window-size={PAGE_SIZE}", f"--screenshot={PICTURES / 'report.png'}")
        save_monitor(pc)


if __name__ == "__main__":
    main()
