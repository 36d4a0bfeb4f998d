"""`pc test`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from pcli.cli.options import JsonOption, requester
from pcli.cli.screens.console import say, show, show_json


def test(
    tests: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TEST]...", help="Files, folders, or names of tests or chains. Default: tests/."
        ),
    ] = None,
    postgres: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="PC_TEST_POSTGRES",
            show_envvar=False,
            help="A scratch database, for chains that use PostgreSQL. Default: PC_TEST_POSTGRES.",
        ),
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep each scratch project, to look into it.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML, for CI.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Try chains with test data, in a scratch project.

    It uses none of the project's connections, files or variables. Exits 1 if a test fails, or there is none.

    Example: `pc test tests/sales.yaml --junit results.xml`
    """
    from pcli.api import testing as api
    from pcli.cli.screens import testing as view

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled CI job cleans up too
    report = api.run_tests(
        requester(),
        tests or (),
        postgres=postgres,
        keep=keep,
        tell=lambda result: None if as_json else show(*view.result_screen(result)),
    )
    if as_json:
        show_json(report)
    elif report.tests:
        show(view.summary(report))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(view.as_junit(report))
    if not report.tests:
        say(
            "There are no tests. Write one as tests/NAME.yaml, with the lines `test: WHAT` and `chain: NAME`."
        )
    raise typer.Exit(1 if report.failed or not report.tests else 0)
