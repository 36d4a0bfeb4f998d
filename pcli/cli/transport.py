"""The commands that carry chains between projects: export and import."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.editing import open_draft
from pcli.cli.options import ChainsArgument, JsonOption
from pcli.errors import PcError
from pcli.model.values import plural
from pcli.views.console import say, show, show_json

if TYPE_CHECKING:
    from pcli.editing.crontab import Converted
    from pcli.editing.draft import Draft

_STANDARD_STREAM = Path("-")


def export(
    chains: ChainsArgument = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.", show_default=False),
    ] = _STANDARD_STREAM,
) -> None:
    """Write chains to one file, with their subchains, variants and SQL files.

    It takes the modified versions. Scripts, pc.yaml and .env are left out.

    Example: `pc export Z_NIGHT -o night.pc`
    """
    from pcli.editing import transport
    from pcli.editing.transport import package_text

    draft = open_draft()[1]
    package, notes = transport.export(draft, chains or ())
    if output == _STANDARD_STREAM:
        sys.stdout.write(package_text(package))
    else:
        transport.write_export(draft, package, output)
        counts = f"{plural(len(package.variants), 'variant')} and {plural(len(package.files), 'SQL file')}"
        show(f"Exported {', '.join(package.chains)}, with {counts}, to {output}.")
        say(f"Next, in the other project: pc import {output}", "dim")
    for note in notes:
        say(note, "yellow")


def import_(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="An export or a crontab; - is standard input.")
    ],
    crontab: Annotated[
        bool, typer.Option("--crontab", help="Make a chain of each job in a crontab.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", "--force", help="Overwrite chains, variants and files that differ.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    system: Annotated[bool, typer.Option("--system", help="The crontab names a user on each line.")] = False,
    prefix: Annotated[
        str, typer.Option(metavar="TEXT", help="Begins the names of a crontab's chains.")
    ] = "CRON_",
    as_json: JsonOption = False,
) -> None:
    """Bring in an export or a crontab, as modified versions.

    Nothing is activated, and nothing that differs is overwritten without --replace.

    Example: `pc import night.pc`, or `crontab -l | pc import --crontab -`
    """
    from pcli.editing.transport import import_package, parse_package
    from pcli.views.planning import changes_table, say_problems

    draft = open_draft()[1]
    shown_as = "standard input" if file == _STANDARD_STREAM else str(file)
    text = _text_of(file, shown_as)
    converted = _from_crontab(draft, text, shown_as, prefix, system) if crontab else None
    package = converted.package if converted else parse_package(text, shown_as)
    changes, problems = import_package(draft, package, replace, dry_run)
    if as_json:
        show_json([change._asdict() for change in changes])
    else:
        show(changes_table(changes))
    for note in converted.notes if converted else ():
        say(note, "yellow")
    say_problems(problems)
    cron_advice = ", and take these jobs out of the crontab" if crontab else ""
    next_step = f"Next: pc check && pc activate && pc schedule{cron_advice}"
    say("This was a dry run: nothing was written." if dry_run else next_step, "dim")


def _text_of(file: Path, shown_as: str) -> str:
    from pcli.definition.text_files import read_text

    return read_text(Path("/dev/stdin") if file == _STANDARD_STREAM else file, shown_as)


def _from_crontab(draft: Draft, text: str, shown_as: str, prefix: str, system: bool) -> Converted:
    import os

    from pcli.editing.crontab import convert_crontab
    from pcli.system.machine import account_name, machine_zone

    has_users = system or shown_as == "/etc/crontab" or shown_as.startswith("/etc/cron.d/")
    converted = convert_crontab(
        draft, text, prefix, machine_zone(), account_name(os.getuid()) if has_users else None
    )
    for line, reason in converted.skipped:
        say(f"{shown_as}:{line}: line {line} is not carried over: {reason}", "yellow")
    if not converted.package.chains:
        raise PcError("it holds no job that can be carried over.", place=shown_as)
    return converted
