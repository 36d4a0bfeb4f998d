"""`pc approve` and `pc reject`."""

from pcli.api import approvals as api
from pcli.cli.options import JsonOption, OptionalStepArgument, ReasonOption, RunArgument, requester
from pcli.views.console import show, show_json


def approve(
    run: RunArgument,
    step: OptionalStepArgument = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say yes to an approval that waits, and let the run go on.

    Name the step if several wait. A chain's name means its one run that waits.

    Example: `pc approve MONTH_END --reason "the totals match the ledger"`
    """
    _show(api.approve(requester(reason), run, step), "is approved. `pc wait {}` follows the run.", as_json)


def reject(
    run: RunArgument,
    step: OptionalStepArgument = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say no to an approval that waits, so that its step fails.

    Example: `pc reject 42 SIGN_OFF --reason "France is missing"`
    """
    _show(api.reject(requester(reason), run, step), "is rejected. `pc repair {}` asks again.", as_json)


def _show(answered: api.Answered, outcome: str, as_json: bool) -> None:
    run = answered.report.run
    if as_json:
        show_json(answered)
    else:
        show(f"{answered.step} in run {run.id} of {run.chain} for {run.date} {outcome.format(run.id)}")
