"""Redoing a load: its current deliveries are read again by today's step, each with its own params.

They keep their requests and their places in the order. The transfers follow as after a correction.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec

from pcli.core.placeholders import Scope, fill_all
from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system.file_servers.fetching import fetching, is_within_reach
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.tables import index_requests, short_hash
from pcli.warehouse.formats.packing import unpacked, unpacked_name
from pcli.warehouse.formats.registry import read_file
from pcli.warehouse.ledger import backlog, deliveries, error_stack
from pcli.warehouse.ledger.definitions import changed_keys
from pcli.warehouse.ledger.deliveries import Delivery, of_feeds
from pcli.warehouse.ledger.erasures import erasures_of
from pcli.warehouse.ledger.feeds import Feed, RunValues, as_of, mark_redone
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.ledger.take_back import redo_untraced
from pcli.warehouse.load import inbox
from pcli.warehouse.load.columns import check_types
from pcli.warehouse.load.comparison import parts_of
from pcli.warehouse.load.file_names import name_kinds, required_values
from pcli.warehouse.load.old_rows import Growth, Mended
from pcli.warehouse.load.source_files import SourceFiles
from pcli.warehouse.load.sources import Fetched, Files, Query, append, in_file
from pcli.warehouse.progress import say
from pcli.warehouse.specs import REQUEST, ROW, Caller, Load
from pcli.warehouse.sqltext import number_list

_CHUNK_BYTES = 2**18


def redo(
    db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed], source_url: str | None = None
) -> None:
    """Inside the caller's transaction, and with its locks on the target and the tables further on."""
    wholes = _wholes(db, feeds)
    with fetching(caller.file_connections):
        _refuse(db, caller, spec, wholes)
        _redo(db, caller, spec, feeds, wholes, source_url)
    mark_redone(db, caller, feeds)


def redo_obstacle(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed]) -> str | None:
    """What would stop the next run's redo. It changes nothing, and reads only the start of an untouched file.

    A growing file counts as that run will find it, so it may have yet to gain a new field.
    """
    newest = (each for feed in feeds if spec.changed == "add" for each in _wholes(db, [feed])[-1:])
    growing = [each.number for each in newest if each.kind == "file" and inbox.forms_of(each.name)]
    return _obstacle(db, caller, spec, _wholes(db, feeds), growing)


def is_rewritten(db: Database, spec: Load, feeds: Sequence[Feed], arrived: Sequence[Delivery]) -> bool:
    """Whether a growing file no longer begins with its loaded form, as when it has a new column.

    It then has to land before the redo, since only that shows whether it still has all its rows.
    """
    names = {each.name_key: each.name for each in arrived if feeds and spec.changed == "add" and spec.file}
    return any(
        not any(inbox.begins_with(path, each, spec) for path in inbox.forms_of(names[each.name_key]))
        for each in (_wholes(db, feeds) if names else ())
        if each.name_key in names
    )


def check_redo(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed]) -> None:
    if caller.is_trial:
        raise _trial_error(spec)
    _refuse(db, caller, spec, _wholes(db, feeds))


def _trial_error(spec: Load) -> StepError:
    return StepError(
        f"this trial would make the rows of {spec.target} again, which no take-back would undo.",
        hint="Give the draft another `target`, or try it on a copy.",
    )


def catch_up(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed], url: str | None) -> set[int]:
    """For a running step: redoes what it has not just replaced. Gives the requests that it has made again."""
    if not feeds or (not spec.file and _is_replaced_by_next(spec, _wholes(db, feeds))):
        return set()
    if caller.is_trial:
        raise _trial_error(spec)
    query = (
        f"SELECT number, definition FROM _pc_requests WHERE feed IN {number_list(f.number for f in feeds)}"
    )
    today = caller.identity.definition
    stale = {number for number, text in db.rows(query) if not text or changed_keys(json.loads(text), today)}
    wholes = _wholes(db, feeds)
    if spec.snapshot:
        # The next snapshot takes its place, so a file that has gone stops nothing.
        wholes = [each for each in wholes if each.request in stale]
        stuck = {each.request: why for each in wholes if (why := _obstacle(db, caller, spec, [each]))}
        for why in dict.fromkeys(stuck.values()):
            warn(f"a snapshot stays as an earlier form of this step loaded it: {why}")
        wholes = [each for each in wholes if each.request not in stuck]
        stale -= stuck.keys()
    else:
        _refuse(db, caller, spec, wholes)
    redone = _redo(db, caller, spec, feeds, wholes, url)
    db.execute(
        f"UPDATE _pc_requests SET definition = :today WHERE number IN {number_list(stale)}",
        {"today": json.dumps(today, sort_keys=True)},
    )
    return redone


def _wholes(db: Database, feeds: Sequence[Feed]) -> list[Delivery]:
    """The current deliveries. Of a file that has grown, the last stands for all."""
    where = f"status = 'live' AND kind IN ('file', 'query') AND {of_feeds(each.number for each in feeds)}"
    last = {each.grown_from or each.number: each for each in deliveries.find(db, where)}
    return sorted(last.values(), key=lambda each: each.number)


def _is_replaced_by_next(spec: Load, results: Sequence[Delivery]) -> bool:
    return spec.snapshot or (spec.changed != "add" and not any(each.slot for each in results))


def _refuse(db: Database, caller: Caller, spec: Load, wholes: Sequence[Delivery]) -> None:
    if obstacle := _obstacle(db, caller, spec, wholes):
        raise StepError(
            f"the rows of {spec.target} cannot be made again: {obstacle}",
            hint=f"Mend that, or keep the old rows with `pc activate {caller.chain} --keep-rows`.",
        )


def _obstacle(
    db: Database, caller: Caller, spec: Load, wholes: Sequence[Delivery], unread: Sequence[int] = ()
) -> str | None:
    results = [each for each in wholes if each.kind == "query"]
    if wholes and bool(spec.file) == bool(results):
        return f"{wholes[0]} came from a {wholes[0].kind}, and the step no longer reads one."
    if results and not _is_replaced_by_next(spec, results):
        if not any(each.slot for each in results):
            return "each result of its query was added to the others, and the source cannot give them again."
        return (
            "its query gives one day at a time, so a backfill redoes it: keep the rows, "
            "set `changed: replace`, and use `pc run CHAIN --date FIRST..LAST`."
        )
    try:
        check_types(db.table(spec.target), spec.kinds | name_kinds(spec) if wholes else {})
        for each in wholes:
            _, own = _step_of(db, caller, spec, each)
            if each.kind == "file":
                _check_parts(db, each)
                required_values(each.name, own)
                # A connection is asked only by the redo itself.
                if is_within_reach(each.name) and each.number not in unread:
                    path = _path_of(each, inbox.forms_of(each.name), own)
                    inbox.has_rows(path, read_file(path, in_file(own)))
    except StepError as error:
        return str(error)
    return None


def _step_of(db: Database, caller: Caller, spec: Load, delivery: Delivery) -> tuple[Caller, Load]:
    """Today's step, with the date and params of the delivery's run."""
    then, typed = as_of(db, caller, delivery.request), caller.identity.typed
    kept = db.value(f"SELECT params FROM _pc_requests WHERE number = {delivery.request}")
    hashes, defaulted = json.loads(delivery.params), msgspec.json.decode(kept, type=RunValues).defaulted
    needed = f"{typed} {spec.asked}".lower()
    for name, value in then.params.items():
        is_other = hashes.get(name.lower(), short_hash(value)) != short_hash(value)
        if (
            is_other
            and name.lower() not in defaulted
            and name.lower() in {*caller.identity.used}
            and name.lower() in needed
        ):
            raise StepError(f"the value of {name} with which {delivery} was loaded is not on record.")
    scope = Scope(os.environ, then.params, {"id": str(then.run), "chain": then.chain, "date": then.run_date})
    return then, msgspec.convert(msgspec.to_builtins(spec) | fill_all(typed, scope), Load)


def _check_parts(db: Database, file: Delivery) -> None:
    parts = parts_of(db, file)
    written = sum(each.rows_written for each in parts)
    mended = error_stack.mended_rows(db, (each.request for each in parts))
    if not written - mended <= file.rows_offered <= written:
        raise StepError(f"some rows of {file} were passed over, and it is no longer known which.")


def _path_of(file: Delivery, paths: Sequence[str], spec: Load) -> str:
    """The one that has its content. A growing file may have gained lines."""
    for path in paths:
        if inbox.stamp_of(path) == file.stamp or inbox.content_of(path, spec).digest == file.digest:
            return path
        if (
            spec.changed == "add"
            and inbox.begins_with(path, file, spec)
            and inbox.ends_a_line(path, file.size)
        ):
            return path
    raise StepError(f"{file} has {'changed' if paths else 'gone'} since it was loaded.")


@contextmanager
def _as_loaded(file: Delivery, paths: Sequence[str], spec: Load) -> Iterator[str]:
    """A path with just the bytes that the file had."""
    path = _path_of(file, paths, spec)
    if spec.changed != "add" or inbox.content_of(path, spec).size == file.size:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="pc-") as folder, unpacked(path) as grown:
        with open(copy := os.path.join(folder, os.path.basename(unpacked_name(path))), "wb") as start:
            while chunk := grown.read(min(_CHUNK_BYTES, file.size - start.tell())):
                start.write(chunk)
        yield copy


def _redo(
    db: Database,
    caller: Caller,
    spec: Load,
    feeds: Sequence[Feed],
    wholes: Sequence[Delivery],
    url: str | None,
) -> set[int]:
    target = db.table(spec.target)
    parts = {each.number: parts_of(db, each) for each in wholes}
    requests = {part.request for each in parts.values() for part in each}
    if not requests:
        return requests
    listed, stack = number_list(requests), error_stack.make_stack(db, target)
    redo_untraced(db, [], f"rows of {target} that it had moved were made again.", partly=list(requests))
    growth, mended = Growth(db, target, spec, parts), Mended(db, target, parts)
    if target.column(REQUEST):
        db.execute(f"DELETE FROM {target.sql} WHERE {REQUEST} IN {listed}")
    db.execute(f"DELETE FROM {stack.sql} WHERE {REQUEST} IN {listed}")
    for bookkeeping in ("_pc_rejects", "_pc_recipes"):
        db.execute(f"DELETE FROM {bookkeeping} WHERE request IN {listed}")
    db.execute(f"UPDATE _pc_deliveries SET first_row = 0, last_row = 0 WHERE request IN {listed}")
    deliveries.set_status(db, (part for each in parts.values() for part in each[:-1]), "outdated")
    by_request, erasures = defaultdict(list), erasures_of(db, target.id)
    for each in wholes:
        by_request[each.request].append(each)
    for number in sorted(requests):
        backlog.note_late_rows(db, target, number, [backlog.span_of_request(number)])
        allowed = spec.max_errors * max((len(parts[each.number]) for each in by_request[number]), default=0)
        with tempfile.TemporaryFile() as spool:
            request = RunningRequest(number, allowed + mended.count, spool, erasures.for_request(db, number))
            _read_again(db, caller, spec, feeds[0], by_request[number], request, url)
            _close(db, stack, request, mended.put_back(request, by_request[number]), allowed)
    mended.drop_others()
    growth.note(wholes)
    index_requests(db, db.table(spec.target))
    say(f"{plural(len(requests), 'request')} of {target} made again from the source")
    return requests


def _read_again(
    db: Database,
    caller: Caller,
    spec: Load,
    feed: Feed,
    wholes: Sequence[Delivery],
    request: RunningRequest,
    url: str | None,
) -> None:
    if not wholes:
        return
    caller, spec = _step_of(db, caller, spec, wholes[0])
    positions = request.positions()
    kind = SourceFiles if spec.file else Fetched if spec.is_fetched else Query
    is_local = spec.file and not url
    with Files(db, caller, feed, spec) if is_local else kind(db, caller, feed, spec, url or "") as source:
        source.prepare()
        for each in wholes:
            had_rows = each.rows_offered
            with ExitStack() as held:
                if isinstance(source, Files):
                    reading = source.read(
                        each,
                        request,
                        again_from=held.enter_context(_as_loaded(each, source.paths_of(each.name), spec)),
                    )
                else:
                    reading = source.read(each, request)
                append(db, held.enter_context(reading), each, request, positions)
            if had_rows and not each.rows_read:
                raise StepError(f"{each} no longer gives any row, so nothing has changed.")
            each.grown_from = None


def _close(
    db: Database, stack: Table, request: RunningRequest, mended: dict[int, str | None], allowed: int
) -> None:
    """`mended` has the texts with which rejected rows have landed again, by place."""
    number, rejected = request.number, request.rejected - len(mended)
    if rejected > allowed:
        first = next(trace.row for trace in request.traces() if trace.place not in mended)
        raise StepError(
            f"request {number} would now reject {plural(rejected, 'row')}, which is more than `max_errors`.",
            hint=f"{first.place}: {first.reason}.",
        )
    error_stack.push(db, stack, number, request.rejected_rows())
    error_stack.keep_traces(db, number, request.traces(), request.recipes)
    request.lines.store(db, number)
    for place, text in mended.items():
        own = f"request = {number} AND place = {place}"
        db.execute(f"UPDATE _pc_rejects SET fate = 'mended', mended = :text WHERE {own}", {"text": text})
    if mended:
        of_mended = f"request = {number} AND place IN {number_list(mended)}"
        entries = f"SELECT entry FROM _pc_rejects WHERE {of_mended}"
        db.execute(f"DELETE FROM {stack.sql} WHERE {REQUEST} = {number} AND {ROW} IN ({entries})")
    db.execute(
        f"UPDATE _pc_requests SET status = 'success', cause = '', rows_read = {request.read}, "
        f"rows_written = {request.written + len(mended)}, rows_rejected = {rejected} WHERE number = {number}"
    )
    if rejected:
        warn(f"request {number} rejected {plural(rejected, 'row')} when it was made again", sendable=True)
