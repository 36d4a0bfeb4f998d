"""`pc prune`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import typer

from pcli.cli.options import JsonOption, ReasonOption, actor, complete_chain, opened
from pcli.errors import PcError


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

    It leaves alone live runs, each chain's latest run, recent failures that nobody has heard of, and the
    raises and marks that keep a start from being lost or repeated.

    Example: `pc prune --older-than 90d`
    """
    from pcli.model.values import format_duration, parse_duration, plural
    from pcli.runs import prune as pruning
    from pcli.store import journal, old_runs
    from pcli.views.alerts import pruned_text
    from pcli.views.console import show, show_json

    state = opened(strict=older_than is None)
    if older_than is not None and older_than.strip().isdecimal() and int(older_than):
        raise PcError(
            f"--older-than {older_than} would be seconds.", hint=f"Write {older_than}d or {older_than}s."
        )
    age = state.settings.keep_logs if older_than is None else parse_duration(older_than)
    if age is None:
        raise PcError("no age is given.", hint="Use --older-than 90d, or set `keep_logs` in pc.yaml.")
    pruned = pruning.prune(state, age, chains or (), dry_run=dry_run)
    if pruned.runs and not dry_run:
        with state.write():
            text = f"pruned {plural(pruned.runs, 'run')} older than {format_duration(age)}"
            journal.note(state, None, text, actor(state, reason))
        old_runs.shrink(state)
    if as_json:
        show_json(asdict(pruned))
    else:
        show(pruned_text(pruned, age, dry_run))
