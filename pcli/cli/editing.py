"""The commands that write a project's files: init, create, copy, add, connect, export and import."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.options import ChainArgument, ChainsArgument, JsonOption, can_ask, pairs, requester
from pcli.cli.screens import editing as view
from pcli.cli.screens.console import err, say, show, show_json
from pcli.core.text import first_few, harmless
from pcli.core.values import plural
from pcli.errors import PcError

if TYPE_CHECKING:
    from pcli.api.chains import VariantRow
    from pcli.api.editing import DefaultChain

OnOption = Annotated[str, typer.Option("--on", metavar="OUTCOME", help="success, error, always or a branch.")]
DescriptionOption = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")]
_STANDARD_STREAM = Path("-")
_FIRST_CHAIN = "pc create NAME --run COMMAND"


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
    from pcli.api import editing as api

    asking = requester(new_project=True)
    written = api.init(asking._replace(root=folder or asking.root), demo=demo)
    show(*(f"+ {name}" for name in written))
    enter = f"cd {folder} && " if folder else ""
    following = "pc check && pc activate && pc run DEMO_WAREHOUSE" if demo else _FIRST_CHAIN
    say(f"{'The project is ready' if written else 'The project was there already'}. Next: {enter}{following}")


def create(
    chain: Annotated[str, typer.Argument(metavar="CHAIN", help="The new chain's name.")],
    start: Annotated[
        str, typer.Option("--start", metavar="START", help="A time of day, a cron line, or as in a file.")
    ] = "api",
    run: Annotated[
        list[str] | None, typer.Option(metavar="COMMAND", help="A step. Several run one after the other.")
    ] = None,
    notify: Annotated[
        list[str] | None, typer.Option(metavar="TO", help="A URL or e-mail address that hears of failures.")
    ] = None,
    description: DescriptionOption = None,
    component: Annotated[str | None, typer.Option(metavar="PATH", help="Like Sales/Orders.")] = None,
) -> None:
    """Make the file of a new chain.

    Example: `pc create backup --start 02:00 --run ./backup.sh --notify https://hooks.example.com/ops`
    """
    from pcli.api import editing as api

    edited = api.create(
        requester(), api.NewChain(chain, start, run or (), notify or (), description, component)
    )
    use = f"&& pc run {chain}" if start.lower() in ("api", "manual") else "--schedule"
    next_step = f"pc activate {chain} {use}" if run else f"pc add {chain} STEP --run COMMAND"
    view.show_edit(edited, f"Created {chain} in {edited.file}.", next_step)


def copy(
    chain: ChainArgument, new: Annotated[str, typer.Argument(metavar="NEW", help="The copy's name.")]
) -> None:
    """Copy a chain, with its comments, to a new file.

    The copy has the same start, and shares the original's variants and subchains.

    Example: `pc copy Z_SALES Z_SALES_US`
    """
    from pcli.api import editing as api

    edited = api.copy(requester(), chain, new)
    next_step = f"edit it, mind its start, then pc activate {new}"
    view.show_edit(edited, f"Copied to {new} in {edited.file}.", next_step)


def add(
    chain: ChainArgument,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The new step's name.")],
    variant: Annotated[
        str | None, typer.Option("--variant", metavar="VARIANT", help="The variant that it runs.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="The shell command that it runs.")
    ] = None,
    type_name: Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Its process type.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other key.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="The step before it, or STEP:OUTCOME. May be repeated."),
    ] = None,
    on: OnOption = "success",
    description: DescriptionOption = None,
    default_chain: Annotated[
        bool | None,
        typer.Option(help="Drop and rebuild indexes around a load. Default: suggest it.", show_default=False),
    ] = None,
) -> None:
    """Add a step to a chain's file.

    With no --after it continues a straight line. With neither --variant nor --run it offers the variants.

    Example: `pc add backup UPLOAD --run ./upload.sh`
    """
    from pcli.api import editing as api

    added = api.add(
        requester(),
        chain,
        api.NewStep(step, after or (), on, description, type_name, variant, run, pairs(settings, "--set")),
        default_chain=default_chain,
        choose_variant=_ask_for_variant,
        confirm_default_chain=lambda suggested: _ask_for_default_chain(step, suggested),
    )
    view.show_added(added, step)


def _ask_for_variant(rows: list[VariantRow]) -> str | None:
    from pcli.cli.screens.lookup import variants_table

    err().print(variants_table(rows, numbered=can_ask()))
    if not can_ask():
        return None
    answer: str = typer.prompt("Variant (number or name)", err=True).strip()
    if answer.isdecimal() and not 0 < int(answer) <= len(rows):
        raise PcError(f"there is no number {answer} in the list.")
    return {str(number): row.variant for number, row in enumerate(rows, 1)}.get(answer, answer)


def _ask_for_default_chain(step: str, suggested: DefaultChain) -> bool | None:
    question = f"Drop the indexes of {suggested.table} before {step}, and rebuild them after it?"
    return typer.confirm(harmless(question), err=True) if can_ask() else None


def connect(
    chain: ChainArgument,
    source: Annotated[str, typer.Argument(metavar="FROM", help="The step that comes first, or start.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The step that follows it.")],
    on: OnOption = "success",
) -> None:
    """Link two steps of a chain.

    A step with several links waits for all of them. If the two are linked already, the outcome changes.

    Example: `pc connect Z_SALES LOAD TICKET --on error`
    """
    from pcli.api import editing as api

    edited = api.connect(requester(), chain, source, target, on)
    result = f"{target} {'now' if edited.changed else 'already'} follows {source} on {on}, in {edited.file}."
    view.show_edit(edited, result, f"pc check {edited.chain}, then pc activate {edited.chain}")


def remove(
    chain: ChainArgument,
    step: Annotated[str | None, typer.Argument(metavar="STEP", help="The step to take out.")] = None,
) -> None:
    """Take a step out of a chain's file.

    The steps that followed its success take over its links. The rest of the file stays as you typed it.

    Example: `pc remove Z_SALES UNZIP`
    """
    from pcli.api import editing as api

    if step is None:
        raise PcError("name the step to take out.", hint=api.how_to_remove(requester(), chain))
    edited, relinked = api.remove(requester(), chain, step)
    result = f"{step} is removed from {edited.file}."
    result += f" Its links went to {first_few(relinked)}." if relinked else ""
    view.show_edit(edited, result, f"pc check {edited.chain}, then pc activate {edited.chain}")


def disconnect(
    chain: ChainArgument,
    source: Annotated[str, typer.Argument(metavar="FROM", help="The step that comes first, or start.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The step that follows it.")],
    on: Annotated[
        str | None, typer.Option("--on", metavar="OUTCOME", help="Only the link on this outcome.")
    ] = None,
) -> None:
    """Take the link between two steps out of a chain's file.

    Example: `pc disconnect Z_SALES LOAD TICKET`
    """
    from pcli.api import editing as api

    edited = api.disconnect(requester(), chain, source, target, on)
    result = f"{target} no longer follows {source}{f' on {on}' if on else ''}, in {edited.file}."
    view.show_edit(edited, result, f"pc check {edited.chain}, then pc activate {edited.chain}")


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
    from pcli.api import editing as api

    done = api.export(requester(), chains or (), None if output == _STANDARD_STREAM else output)
    if output == _STANDARD_STREAM:
        sys.stdout.write(done.text)
    else:
        counts = f"{plural(len(done.variants), 'variant')} and {plural(len(done.files), 'SQL file')}"
        show(f"Exported {', '.join(done.chains)}, with {counts}, to {output}.")
        say(f"Next, in the other project: pc import {output}", "dim")
    for note in done.notes:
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
    from pcli.api import editing as api

    is_piped = file == _STANDARD_STREAM
    done = api.import_file(
        requester(),
        Path("/dev/stdin") if is_piped else file,
        shown_as="standard input" if is_piped else None,
        crontab=api.CrontabOptions(prefix, system) if crontab else None,
        replace=replace,
        dry_run=dry_run,
    )
    show_json(done) if as_json else show(view.changes_table(done.changes))
    for note in done.notes:
        say(note, "yellow")
    view.say_problems(done.problems)
    between = ", then take these jobs out of the crontab, then" if crontab else " &&"
    next_step = f"Next: pc check && pc activate{between} pc schedule"
    say("This was a dry run: nothing was written." if dry_run else next_step, "dim")
