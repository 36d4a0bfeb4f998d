"""`pc requests`, `pc table`, and a load's request for `pc monitor`."""

from typing import Annotated

import typer

from pcli.api import loads as api
from pcli.api.requester import Requester
from pcli.cli.options import JsonOption, ReasonOption, requester
from pcli.cli.screens import loads as view
from pcli.cli.screens.console import say, show_json
from pcli.cli.screens.loads import show_rebuilt
from pcli.errors import PcError

_LISTED_REQUESTS = 50
_SHOWN_REJECTS = 20
_SHOWN_TRACES = 10


def requests(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[N | delete N | retry N | reread N]",
            help="What to do with request N.",
            show_default=False,
        ),
    ] = None,
    connection: Annotated[str, typer.Option(metavar="NAME", help="The database.")] = "warehouse",
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Only requests into this table.")] = None,
    every: Annotated[bool, typer.Option("--all", help=f"Not only the latest {_LISTED_REQUESTS}.")] = False,
    start: Annotated[
        str | None, typer.Option("--from", metavar="VALUE", help="With `reread`: the value to begin at.")
    ] = None,
    for_good: Annotated[
        bool, typer.Option("--for-good", help="With `delete`: its files stay known, and do not load again.")
    ] = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the loads of a database, show one, take one back, or retry its rejected rows.

    `delete N` removes the request's rows, and all that transfers made of them. In a keyed table,
    each key returns to its latest current row.

    `retry N` loads those of its rejected rows that pass, now that you have mended them in the error table.

    `reread N --from VALUE` has the next load of N's delta begin at an earlier value. No row lands twice.

    Example: `pc requests`, then `pc requests 12` or `pc requests delete 12`
    """
    asking = requester(reason)
    match [word.lower() for word in words or ()]:
        case typed if for_good and typed[:1] != ["delete"]:
            raise PcError("--for-good goes only with `delete N`.")
        case []:
            _list(asking, connection, table, None if every or as_json else _LISTED_REQUESTS, as_json)
        case [number] if number.isdecimal():
            found = api.request_numbered(asking, int(number), connection, None if as_json else _SHOWN_REJECTS)
            show_json(found) if as_json else view.show_detail(found)
        case ["delete", number] if number.isdecimal() and start is None:
            effects = api.delete(asking, int(number), connection, for_good=for_good)
            show_json(effects) if as_json else view.show_effects(effects, for_good)
        case ["retry", number] if number.isdecimal() and start is None:
            retried = api.retry(asking, int(number), connection)
            show_json(retried) if as_json else view.show_retried(retried, _SHOWN_REJECTS)
        case ["reread", number] if number.isdecimal():
            if start is None:
                raise PcError(
                    "`reread` needs the value to begin at.", hint="Add it like `--from 2027-01-01`."
                )
            reread = api.reread(asking, int(number), start, connection)
            show_json(reread) if as_json else view.show_reread(reread)
        case _:
            raise PcError(
                "write `pc requests` alone or with `N`, `delete N`, `retry N` or `reread N --from VALUE`."
            )


def show_request(run: str, step: str, as_json: bool) -> None:
    found = api.request_of_step(requester(), run, step, None if as_json else _SHOWN_REJECTS)
    show_json(found) if as_json else view.show_detail(found)


def _list(asking: Requester, connection: str, table: str | None, most: int | None, as_json: bool) -> None:
    found = api.list_requests(asking, connection, table, most)
    if as_json:
        show_json(found)
    elif found.missing_file:
        say(f"No requests in {connection}: its database {found.missing_file} is not there.")
    elif not found.requests:
        say(f"No requests {f'into {table}' if table else f'in {connection}'} yet.")
    else:
        view.show_requests(found)
        if len(found.requests) == most:
            say(f"These are the latest {most}; --all shows all.", "dim")


app = typer.Typer(
    no_args_is_help=True,
    help="Work on a table that loads or transfers fill.\n\nExample: `pc table rebuild cube_sales --dry-run`",
)


_Connection = Annotated[str, typer.Option(metavar="NAME", help="The database.")]
_Values = Annotated[
    list[str],
    typer.Argument(metavar="COLUMN=VALUE...", show_default=False, help="The rows that have all of these."),
]


@app.command()
def rebuild(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", show_default=False, help="The table to make again.")
    ],
    reread: Annotated[
        bool, typer.Option("--reread", help="First read the files or sources of its staging tables again.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would differ, and exit with 1 if anything does.")
    ] = False,
    connection: _Connection = "warehouse",
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a table and those further on again from the staging rows, by the active steps.

    It changes all of them or none.

    Example: `pc table rebuild cube_sales --dry-run`
    """
    rebuilt = api.rebuild(requester(reason), table, connection, reread=reread, dry_run=dry_run)
    show_json(rebuilt) if as_json else show_rebuilt(rebuilt)
    raise typer.Exit(int(dry_run and rebuilt.differs))


@app.command()
def erase(
    table: Annotated[str, typer.Argument(metavar="TABLE", show_default=False, help="A staging table.")],
    values: _Values,
    undo: Annotated[bool, typer.Option("--undo", help="Let loads bring such rows again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be erased.")] = False,
    connection: _Connection = "warehouse",
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove rows from a staging table, with every copy that pc has made, and keep them out of later loads.

    It keeps only a hash of the values, and names what it cannot reach. A key of a delta or a history goes
    with all its versions, and not even --undo restores the earlier ones.

    Example: `pc table erase psa_customers id=2`
    """
    from pcli.api import tables
    from pcli.cli.screens.tables import show_erased, show_undone

    if undo:
        undone = tables.undo_erasure(requester(reason), table, _pairs(values), connection, dry_run=dry_run)
        show_json(undone) if as_json else show_undone(undone)
    else:
        erased = tables.erase(requester(reason), table, _pairs(values), connection, dry_run=dry_run)
        show_json(erased) if as_json else show_erased(erased)


@app.command()
def trace(
    table: Annotated[str, typer.Argument(metavar="TABLE", show_default=False, help="Where the row is.")],
    values: _Values,
    connection: _Connection = "warehouse",
    as_json: JsonOption = False,
) -> None:
    """Show each table that a row has passed, with its request and run, back to its file and line.

    It exits with 1 if no row has the values.

    Example: `pc table trace cube_sales order_id=5`
    """
    from pcli.api import tables
    from pcli.cli.screens.tables import show_traced

    traced = tables.trace(requester(), table, _pairs(values), connection, None if as_json else _SHOWN_TRACES)
    show_json(traced) if as_json else show_traced(traced)
    raise typer.Exit(int(not traced.matches))


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, sign, value in (word.partition("=") for word in words):
        if not (name and sign):
            raise PcError("write each condition as COLUMN=VALUE, like id=2.")
        if name.lower() in map(str.lower, pairs):
            raise PcError(f"{name} is given twice.", hint="Give one value in each call.")
        pairs[name] = value
    return pairs
