"""`pc backup` and `pc restore`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pcli.cli.options import JsonOption, ReasonOption, opened, project_root
from pcli.model.values import plural
from pcli.views.console import say, show, show_json

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, which is a ZIP file.")]


def backup(file: FileArgument, as_json: JsonOption = False) -> None:
    """Save the state, with its logs, in one file.

    It is safe while runs work. The chain files, .env and the warehouse are not in it.

    Example: `pc backup /backups/pc-$(date +%F).zip`
    """
    from pcli.store.backup import write

    count = write(opened(), file)
    if as_json:
        show_json({"file": str(file), "runs": count})
    else:
        show(f"✔ Saved the state, with {plural(count, 'run')}, in {file}")


def restore(file: FileArgument, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Replace the state with a backup.

    Nothing that may have run since the backup runs again by itself. The state that it replaces is kept, and
    the daemon stays stopped until `pc schedule`.

    Example: `pc restore /backups/pc-2027-03-01.zip && pc status`
    """
    from pcli.model.run import Actor
    from pcli.opening import locate
    from pcli.runs import restore as restoring
    from pcli.system.machine import person
    from pcli.views.restore import held_back

    restored = restoring.restore(locate(project_root()), file, Actor(person(), reason))
    if as_json:
        show_json(asdict(restored))
    else:
        show(f"✔ Restored the state from {file}", *held_back(restored))
        show(f"The state that it replaced is in {restored.earlier_state}")
        say("The daemon is stopped. Next: pc status, and then pc activate && pc schedule")
