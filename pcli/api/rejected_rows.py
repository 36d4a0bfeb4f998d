"""The rows that one step or item of a run has rejected, for a page of `pc serve` and for its download."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pcli.api.limited_reads import missing_as_not_found, opened_for, run_within
from pcli.api.pages import masker_of
from pcli.api.tokens import Visitor
from pcli.chains.opening import environment
from pcli.core.placeholders import Scope, fill
from pcli.core.run import Run
from pcli.core.secrets import Masker
from pcli.errors import NotFoundError, StepError, UnavailableError
from pcli.reports.run import attempts_of
from pcli.runs.targets import find_target
from pcli.steps.loading import connection_url
from pcli.steps.registry import type_of
from pcli.store import runs, step_records, versions
from pcli.store.state import State
from pcli.warehouse.ledger import monitor
from pcli.warehouse.ledger.error_stack import Rejected
from pcli.warehouse.ledger.requests import Request

ROWS_IN_A_PAGE = 200
_ROWS_IN_A_READ = 50_000  # of a download, which holds no database while the client reads


class RejectedPage(NamedTuple):
    run: Run
    step: str
    requests: list[Request]  # of all its attempts, oldest first
    request: Request | None  # the one that is shown; None if it has not got as far as one
    rows: list[Rejected]
    kept: int  # how many the error table still has
    error_table: str
    now: float


class _Reader(NamedTuple):
    url: str
    root: Path
    masker: Masker

    def part(self, request: Request, skip: int, count: int) -> tuple[list[Rejected], int, str]:
        with _reading(self.masker):
            rows, kept, table = monitor.rejected_part(self.url, self.root, request, skip, count)
        text = self.masker.text
        return (
            [Rejected(text(x.source), x.line, text(x.reason), text(x.data or "")) for x in rows],
            kept,
            table,
        )


def rejected_page(
    visitor: Visitor, reference: str, step: str, attempt: int | None, number: int | None, skip: int
) -> RejectedPage:
    """Of the request with that number, or else the last of that attempt, or else the last that has any."""
    with opened_for(visitor) as state:
        page, reader = _requests(state, visitor, reference, step, attempt, number)
    if page.request is None:
        return page
    rows, kept, table = reader.part(page.request, skip, ROWS_IN_A_PAGE)
    return page._replace(rows=rows, kept=kept, error_table=table)


def rejected_as_csv(
    visitor: Visitor, reference: str, step: str, number: int | None
) -> tuple[str, Iterator[bytes]]:
    """A name for the file, and all the rows of one request."""
    from pcli.warehouse.export.csv import FORMULA

    with opened_for(visitor) as state:
        page, reader = _requests(state, visitor, reference, step, None, number)
    if (request := page.request) is None:
        raise NotFoundError(f"{page.step} has loaded nothing in run {page.run.id}.")

    def chunks() -> Iterator[bytes]:
        yield f"\ufeff{','.join(Rejected._fields)}\r\n".encode()  # the mark tells a spreadsheet of UTF-8
        for skip in range(0, request.rows_rejected or 0, _ROWS_IN_A_READ):
            writer = csv.writer(text := io.StringIO())
            for row in reader.part(request, skip, _ROWS_IN_A_READ)[0]:
                writer.writerow(f"'{x}" if isinstance(x, str) and FORMULA.match(x) else x for x in row)
            yield text.getvalue().encode(errors="replace")

    return f"{page.run.chain}-{page.run.id}-{page.step}-rejected-{request.number}.csv", chunks()


def _requests(
    state: State, visitor: Visitor, reference: str, typed: str, attempt: int | None, number: int | None
) -> tuple[RejectedPage, _Reader]:
    """Only the step's own are looked at, so a number cannot reach another chain's."""
    run = run_within(state, visitor.token, reference)
    instances, masker = runs.instances(state, run.id), masker_of(state, run)
    with missing_as_not_found(visitor.token):
        target = find_target(versions.chain(state, run.chain, run.version), typed, instances)
    own = [each for each in instances if each.label == target.label and each.attempts]
    if not (own and type_of(target.step).loads):
        raise NotFoundError(f"{target.label} is no load that has run in run {run.id}.")
    with _reading(masker):
        variables = environment(state.root)
        scope = Scope(variables, target.step.with_item(run.params, own[-1].item_value or ""))
        connection = fill(target.step.params.get("connection", "warehouse"), scope)
        url = connection_url(state.settings, connection, Scope(variables))
        found = monitor.requests_of(url, state.root, step_records.all_instances(state, run, own))
    found = [replace(each, source=masker.text(each.source), cause=masker.text(each.cause)) for each in found]
    meant = [each for each in found if number in (None, each.number)]
    if attempt:  # a request does not name its attempt
        starts = [each.attempt.started for each in attempts_of(state, run, target.label)]
        meant = [each for each in meant if sum(start <= each.started for start in starts) == attempt]
    elif meant and meant[-1].status == "success":  # a step that runs afresh may find nothing new
        meant = [each for each in meant if each.status == "success" and each.rows_rejected] or meant
    page = RejectedPage(
        run.masked(), target.label, found, meant[-1] if meant else None, [], 0, "", state.clock()
    )
    return page, _Reader(url, state.root, masker)


@contextmanager
def _reading(masker: Masker) -> Iterator[None]:
    """A database's error may quote a secret."""
    try:
        yield
    except StepError as error:
        raise UnavailableError(masker.text(str(error))) from error
