"""The bounds of a test's scratch project: where each path goes, and what its processes know of it."""

import json
import os
import re
from decimal import Decimal
from pathlib import Path

from pcli.system import caller

VARIABLE = "PC_TEST_FOLDER"  # the scratch project's real path
ROWS_VARIABLE = "PC_TEST_ROWS"  # a JSON file, which a load reads in the place of its API or function
HOME = "_home"
REMOTE = "_remote"
SQL_HINT = (
    "In a test, SQL reaches only files of the scratch project. Name them by relative paths, or mock the step."
)
ROWS_HINT = "Give a table's rows under `tables`, or the rows of a load's query under `sources`."
_REMOTE_PATH = re.compile(r"([\w-]+)://(.*)", re.DOTALL)


def folder() -> str | None:
    """The scratch project that this process or thread works in, if any."""
    return caller.environment().get(VARIABLE)


def given_rows() -> list[object] | None:
    if not (folder() and (path := os.environ.get(ROWS_VARIABLE))):
        return None
    return list(json.loads(Path(path).read_bytes(), parse_float=Decimal))


def roles_file(state_folder: Path) -> Path:
    """It says what each step does in the test. Only a scratch project's state has it."""
    return state_folder / "roles.json"


def inside(root: Path, path: str) -> str:
    """The place of any path or pattern in the scratch project: relative, and with no `..`.

    It leaves its own results as they are, so a step can hand a path to the next.
    """
    path = path.removeprefix(f"{root}/")
    if remote := _REMOTE_PATH.fullmatch(path):
        top, path = [REMOTE, remote[1].lower()], remote[2].lstrip("/")
    elif path.startswith("~"):
        user, _, path = path[1:].partition("/")
        top = [HOME + user]
    else:
        top = ["_root"] if path.startswith("/") else []
    parts = [*top, *("_up" if part == ".." else part for part in os.path.normpath(path).split("/"))]
    # With no leading ~, which a reader would take for a home again.
    return re.sub("^~", "_~", "/".join(part for part in parts if part not in ("", "."))) or "."
