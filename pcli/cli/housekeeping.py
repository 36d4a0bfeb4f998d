"""`pc prune`, `pc backup` and `pc restore`."""

from pathlib import Path
from typing import Annotated

import typer

from pcli.api import housekeeping as api
from pcli.cli.options import JsonOption, ReasonOption, complete_chain, requester
from pcli.cli.screens.console import say, show, show_json
from pcli.core.values import plural

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, which is a ZIP file.")]


def prune(
    chains: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHAIN]...", help="Names or patterns.", autocompletion=complete_chain),
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Like 90d. Default: `keep_logs` of pc.yaml.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete old runs and their logs.

    It leaves alone live runs, each chain's latest run, failures that nobody has dealt with, and the raises
    and marks that keep a start from being lost or repeated.

    Example: `pc prune --older-than 90d`
    """
    from pcli.cli.screens.alerts import pruned_text

    pruning = api.prune(requester(reason), chains or (), older_than, dry_run=dry_run)
    if as_json:
        show_json(pruning)
    else:
        show(pruned_text(pruning))


def backup(file: FileArgument, as_json: JsonOption = False) -> None:
    """Save the state, with its logs, in one file.

    It is safe while runs work. The chain files, .env and the warehouse are not in it.

    Example: `pc backup /backups/pc-$(date +%F).zip`
    """
    saved = api.backup(requester(), file)
    if as_json:
        show_json(saved)
    else:
        show(f"✔ Saved the state, with {plural(saved.runs, 'run')}, in {file}")


def restore(file: FileArgument, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Replace the state with a backup.

    Nothing that may have run since the backup runs again by itself. The state that it replaces is kept, and
    the daemon stays stopped until `pc schedule`.

    Example: `pc restore /backups/pc-2027-03-01.zip && pc status`
    """
    restored = api.restore(requester(reason), file)
    if as_json:
        show_json(restored)
    else:
        show(f"✔ Restored the state from {file}", *restored.held_back())
        show(f"The state that it replaced is in {restored.earlier_state}")
        say("The daemon is stopped. Next: pc status, and then pc activate && pc schedule")
