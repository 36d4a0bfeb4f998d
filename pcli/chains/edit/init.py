"""The files of a new project."""

from collections.abc import Iterator
from pathlib import Path

from pcli.project import CHAINS_FOLDER, DOTENV_FILE, SETTINGS_FILE, TESTS_FOLDER

_IGNORED = (DOTENV_FILE, "warehouse.db*")  # the default warehouse, with its journal and locks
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
    """Gives the files that it wrote. One that is there is left as it is, but .gitignore gains lines."""
    (root / CHAINS_FOLDER).mkdir(parents=True, exist_ok=True)
    written = []
    for name, content in {SETTINGS_FILE: _SETTINGS.encode(), **dict(_examples() if demo else ())}.items():
        if not (path := root / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            written.append(name)
    return [*written, ".gitignore"] if _ignore(root / ".gitignore") else written


def _ignore(gitignore: Path) -> bool:
    """Keeps secrets and rows out of git. Tells whether it had to add a line."""
    old = gitignore.read_bytes() if gitignore.exists() else b""
    present = {line.strip().lstrip(b"*/") for line in old.splitlines()}
    missing = [each for each in _IGNORED if present.isdisjoint(x.encode() for x in (each, f"{each}*"))]
    if missing:
        with gitignore.open("a") as file:
            file.write("\n" * bool(old and not old.endswith(b"\n")) + "\n".join(missing) + "\n")
    return bool(missing)


def _examples() -> Iterator[tuple[str, bytes]]:
    package = Path(__file__).parents[2]
    # A wheel holds them inside the package; in a checkout they are the project's own.
    top = package / "examples" if (package / "examples").is_dir() else package.parent
    for folder in (CHAINS_FOLDER, f"{TESTS_FOLDER}/demo"):
        for path in sorted((top / folder).rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                yield str(path.relative_to(top)), path.read_bytes()
