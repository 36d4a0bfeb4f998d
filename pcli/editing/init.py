"""The files of a new project."""

from collections.abc import Iterator
from pathlib import Path

from pcli.project import CHAINS_FOLDER, DOTENV_FILE, SETTINGS_FILE

_SETTINGS = """\
# Every key is optional. `pc schema` describes them all.

# timezone: Europe/Berlin
# keep_logs: 90d

# Who hears of failures:
# mail: {host: smtp.example.com, sender: pc@example.com}
# recipients: {oncall: [ops@example.com]}
# chain_defaults: {notify: {to: oncall}}
"""


def create_project(root: Path, demo: bool) -> list[str]:
    """Gives the files that it wrote. One that is there is left as it is, but .gitignore gains a line."""
    (root / CHAINS_FOLDER).mkdir(parents=True, exist_ok=True)
    written = []
    for name, content in {SETTINGS_FILE: _SETTINGS.encode(), **dict(_examples() if demo else ())}.items():
        if not (path := root / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            written.append(name)
    return [*written, ".gitignore"] if _ignore_dotenv(root / ".gitignore") else written


def _ignore_dotenv(gitignore: Path) -> bool:
    """Tells whether it had to add the line."""
    old = gitignore.read_bytes() if gitignore.exists() else b""
    if DOTENV_FILE.encode() in (line.strip().strip(b"*/") for line in old.splitlines() if line[-1:] != b"/"):
        return False
    with gitignore.open("a") as file:
        file.write(("\n" if old and not old.endswith(b"\n") else "") + f"{DOTENV_FILE}\n")
    return True


def _examples() -> Iterator[tuple[str, bytes]]:
    package = Path(__file__).parent.parent
    # A wheel holds them inside the package; in a checkout they are the project's own chains/.
    folder = package / "examples" if (package / "examples").is_dir() else package.parent / CHAINS_FOLDER
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            yield f"{CHAINS_FOLDER}/{path.relative_to(folder)}", path.read_bytes()
