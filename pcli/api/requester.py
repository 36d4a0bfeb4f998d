"""Who asks for a use case, and about which project."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pcli.project import find_project, named_folder
from pcli.system import installation
from pcli.system.machine import person


class Requester(NamedTuple):
    root: Path  # of the project
    user: str
    environment: Mapping[str, str]  # lies over .env, and goes along with the runs that are started
    folder: Path  # where a relative path begins
    reason: str | None = None  # for the journal
    notice: Callable[[str], None] = lambda text: None  # is told of such things as a broken pc.yaml

    def __repr__(self) -> str:
        """Leaves out the environment, which holds secrets."""
        return f"Requester({self.user} in {self.root})"


def of_this_process(
    project: Path | None, reason: str | None, notice: Callable[[str], None], *, new_project: bool = False
) -> Requester:
    """The person who started this program. With `new_project`, the project need not exist yet."""
    if new_project:
        root = named_folder(project) or Path.cwd()
    else:
        root = find_project(project)
        installation.follow_link(root)
    try:
        folder = Path.cwd()
    except FileNotFoundError:  # a deploy has deleted it
        folder = root
    return Requester(root, person(), dict(os.environ), folder, reason, notice)
