"""`pc init`."""

from pathlib import Path
from typing import Annotated

import typer

from pcli.cli import options
from pcli.editing.init import create_project
from pcli.project import named_folder
from pcli.views.console import say, show


def init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: the present folder.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Add the example chains.")] = False,
) -> None:
    """Make a project.

    It overwrites nothing, so it is safe to repeat.

    Example: `pc init --demo`
    """
    root = folder or named_folder(options.project_option) or Path.cwd()
    written = create_project(root, demo)
    show(*(f"+ {name}" for name in written))
    enter = f"cd {folder} && " if folder else ""
    following = "pc check && pc activate && pc run DEMO_WAREHOUSE" if demo else "pc create MY_CHAIN"
    say(f"{'The project is ready' if written else 'The project was there already'}. Next: {enter}{following}")
