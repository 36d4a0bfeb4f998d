"""What must hold after any number of kills and mishaps. Each check yields a sentence for each violation."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from tests.crash.workload import (
    HOST_LOCK,
    ITEMS,
    LOCK,
    MAY_OVERLAP,
    PERIODS,
    RANGE,
    REMOTE_LOCK,
    RETRIES,
    ROWS,
    SECRET,
    mailbox,
)

_LIVE = ("queued", "running", "waiting")
_NEAR = 3600  # seconds; only a clock that was a year ahead reaches later slots


def no_step_ran_twice_unasked(evidence):
    stored = {attempt.id: attempt for attempt in evidence.attempts}
    for name, lines in evidence.ledgers.items():
        begun = defaultdict(list)
        for word, run, attempt in lines:
            begun[int(run)] += [attempt] if word == "begin" else []
        for run, attempts in begun.items():
            if len(set(attempts)) < len(attempts) or not stored.keys() >= set(attempts):
                yield f"{name} ran in run {run} without an attempt of its own"
            elif len(attempts) > (most := _allowance(evidence, run, name.split(".")[1])):
                yield f"{name} ran {len(attempts)} times in run {run}, where {most} were asked for"
            elif _goes_on_after_success([stored[each] for each in attempts]):
                yield f"{name} ran again in run {run} after it had succeeded"


def green_means_done(evidence):
    ended = {attempt for lines in evidence.ledgers.values() for word, _, attempt in lines if word == "end"}
    passed = set()
    for attempt in (each for each in evidence.attempts if each.status == "success"):
        passed.add((attempt.run, attempt.step))
        has_ledger = evidence.runs[attempt.run].chain != "FROM_SFTP"
        if has_ledger and (attempt.has_process or attempt.queue) and attempt.id not in ended:
            yield f"{attempt.step} counts as a success in run {attempt.run}, and never finished"
    steps = defaultdict(set)
    for instance in evidence.instances:
        if instance.step == "LEFT_OUT" and instance.attempts:
            yield f"LEFT_OUT ran in run {instance.run}, though its `if` is false"
        if instance.via != "error" and instance.step != "LEFT_OUT":
            steps[evidence.runs[instance.run].chain].add(instance.step)
    for run in (each for each in evidence.runs.values() if each.status == "success"):
        if missing := [step for step in steps[run.chain] if (run.id, step) not in passed]:
            yield f"run {run.id} is green without {missing}"


def each_item_is_listed_once_and_done(evidence):
    for run in evidence.runs_of("FANNING"):
        listed = Counter(
            (each.step, each.item) for each in evidence.instances if each.run == run.id and each.item
        )
        done = {
            (each.step, each.item)
            for each in evidence.attempts
            if (each.run, each.status) == (run.id, "success")
        }
        for step, item in ((step, item) for step, items in ITEMS.items() for item in items):
            if listed[step, item] > 1:
                yield f"{step}[{item}] is listed twice in run {run.id}"
            if run.status == "success" and (step, item) not in done:
                yield f"run {run.id} is green without {step}[{item}]"
    for (parent, _), count in Counter((run.parent, run.params) for run in evidence.runs_of("SHARED")).items():
        if count > 1:
            yield f"run {parent} has started the subchain of one item {count} times"


def each_answer_counts_once(evidence):
    for run in evidence.runs_of("ASKING"):
        answers = [note.text for note in evidence.notes if note.run == run.id and note.step == "ASK"]
        asked = [each for each in evidence.attempts if (each.run, each.step) == (run.id, "ASK")]
        passed = [each for each in asked if each.status == "success"]
        went_on = any(int(line[1]) == run.id for line in evidence.ledgers.get("ASKING.APPROVED", ()))
        if answers.count("approved") + answers.count("rejected") > len(asked):
            yield f"run {run.id} took more answers than it asked for"
        if len(passed) > answers.count("approved") or (went_on and not passed):
            yield f"run {run.id} got past its approval without a yes"


def each_slot_has_one_run_or_record(evidence):
    for chain, period in PERIODS.items():
        since, until = evidence.asked.schedules[chain]
        near = int((until + _NEAR - since) / period)
        covered = Counter()
        for run in evidence.runs_of(chain):
            first = round((run.slot - since) / period)
            covered.update(range(max(first, 1), min(first + (run.skipped_slots or 1), near)))
        for slot in range(1, max([int((until - since) / period), *covered]) + 1):
            if covered[slot] != 1:
                yield f"slot {slot} of {chain} is accounted for {covered[slot]} times"
    for run in evidence.runs_of("EVERY_SLOT"):
        if run.status == "skipped":
            yield f"a slot was skipped in spite of `missed: all`: run {run.id}"


def each_raise_and_start_has_one_run(evidence):
    started = Counter(run.n for run in evidence.runs.values() if run.n)
    raised = Counter(each.n for each in evidence.raises if each.n)
    told = [
        f"run-{each.run}" for each in evidence.attempts if (each.step, each.status) == ("TELL", "success")
    ]
    wanted = evidence.asked.starts | dict.fromkeys([*told, *raised], True)
    for n in wanted.keys() | started.keys():
        allowed = (0,) if n not in wanted else (1,) if wanted[n] else (0, 1)
        if started[n] not in allowed or raised[n] > 1:
            yield f"{n} has {started[n]} runs and {raised[n]} raises"


def each_file_and_predecessor_has_one_run(evidence):
    causes = [*evidence.asked.files]
    causes += [f"run {run.id} of META" for run in evidence.runs_of("META") if run.status == "success"]
    started = Counter(Path(run.file.strip('"')).name for run in evidence.runs_of("FROM_FILE"))
    started.update(run.origin for run in evidence.runs_of("FOLLOWER"))
    for cause in {*causes, *started}:
        if started[cause] != causes.count(cause):
            yield f"{cause} has started {started[cause]} runs"
    for parent, count in Counter(run.parent for run in evidence.runs_of("SUB")).items():
        if count > 1:
            yield f"run {parent} has started its subchain {count} times"


def each_remote_file_lands_once_and_whole(evidence):
    runs = [(run, Path(run.file.strip('"')).name) for run in evidence.runs_of("FROM_SFTP") if run.file]
    if (started := sorted(name for _, name in runs)) != sorted(evidence.asked.uploads):
        yield f"{evidence.asked.uploads} have started runs for {started}"
    for where, counts in {"the warehouse": evidence.landed, **evidence.exports}.items():
        yield from (f"{where} has {count} rows of {name}" for name, count in counts.items() if count != ROWS)
    for run, name in runs:
        if run.status == "success" and name not in evidence.exports.get(f"{run.id}.csv", ()):
            yield f"run {run.id} is green, and has not sent the rows of {name}"


def each_day_of_a_backfill_has_one_run(evidence):
    ranges = defaultdict(list)
    for run in evidence.runs_of("BACKFILLED"):
        ranges[run.params].append(run)
    for name, days in ranges.items():
        wanted = RANGE[: len(days)] if any(run.range_stopped for run in days) else RANGE
        if (dates := sorted(run.date for run in days)) != wanted:
            yield f"the backfill {name} ran {dates}"


def nobody_hears_of_a_trial(evidence):
    tried = {run.id for run in evidence.runs_of("TRIED")}
    for finding in evidence.asked.last_status["findings"]:
        yield from (f"trial {run} has a finding" for run in tried.intersection(finding["runs"]))
    for to, text in evidence.mails:
        # pc's own faults go to everyone whom an active chain names.
        if to == mailbox("TRIED") and not text.startswith("pc needs attention."):
            yield f"a trial has sent {text[:60]!r}"


def no_run_is_left_live(evidence):
    for run in evidence.runs.values():
        if run.status in _LIVE or run.resumable:
            yield f"run {run.id} of {run.chain} is left {run.status}"
    for attempt in evidence.attempts:
        if attempt.status == "running" and attempt.has_process:
            yield f"an attempt of {attempt.step} is left running in run {attempt.run}"


def every_red_run_was_reported(evidence):
    reported = _reported(evidence, "failed|crashed")
    for run in _real_runs(evidence):
        is_known = str(run.id) in reported[mailbox(run.chain)] or _was_acknowledged(evidence, run)
        if run.status in ("failed", "crashed") and not is_known:
            yield f"nobody heard that run {run.id} of {run.chain} is {run.status}"


def silence_means_all_is_well(evidence):
    """Run by run: a soak always has some open failure, whose exit code would excuse all the others."""
    status, reported = evidence.asked.last_status, _reported(evidence, r"\w+")
    shown = set() if status["ok"] else {run for finding in status["findings"] for run in finding["runs"]}

    def is_known(run):
        return (
            run.id in shown or str(run.id) in reported[mailbox(run.chain)] or _was_acknowledged(evidence, run)
        )

    # Slots that `overlap` drops behind a slow run are told of once. `overlap: skip` and a pause need no word.
    known_as_slow = {
        run.chain for run in evidence.runs.values() if run.skip_cause == "behind" and is_known(run)
    }
    for run in _real_runs(evidence):
        is_lost = run.skip_cause == "outage" or (
            run.skip_cause == "behind" and run.chain not in known_as_slow
        )
        if (is_lost or run.status in ("failed", "crashed")) and not is_known(run):
            yield f"neither `pc status` nor a message says that run {run.id} of {run.chain} is {run.status}"


def an_acknowledgement_covers_nothing_later(evidence):
    for run in _real_runs(evidence):
        if run.status in ("failed", "crashed") and run.acknowledged and not _was_acknowledged(evidence, run):
            yield f"run {run.id} of {run.chain} counts as acknowledged, with a failure that came later"


def status_names_what_stops_pc(evidence):
    for kind, code, named in evidence.asked.checkups:
        if code != 1 or kind not in named:
            yield f"during a fault of the {kind}, `pc status` exited {code} and named {named}"


def holders_of_a_lock_never_overlap(evidence):
    for lock in (LOCK, REMOTE_LOCK, HOST_LOCK):
        for one, other in _interleaved(evidence.turns.get(lock, [])):
            yield f"runs {one} and {other} held {lock} together"


def runs_of_a_chain_never_overlap(evidence):
    for chain in evidence.turns.keys() - {LOCK, REMOTE_LOCK, HOST_LOCK, *MAY_OVERLAP}:
        for one, other in _interleaved(evidence.turns[chain]):
            if one != other:
                yield f"runs {one} and {other} of {chain} worked together"


def the_database_is_whole(evidence):
    yield from (line for line in evidence.integrity if line != "ok")


def no_process_is_left(evidence):
    yield from (f"still there: {process}" for process in evidence.processes)


def no_secret_is_left(evidence):
    yield from (f"{path} is not masked" for path in evidence.unmasked_logs)
    yield from (f"a message to {address} is not masked" for address, text in evidence.mails if SECRET in text)


def pc_itself_never_failed(evidence):
    yield from evidence.asked.faults
    yield from re.findall(r"Traceback.*\n(?: .*\n)*.*", evidence.service_log)


CHECKS = [
    no_step_ran_twice_unasked,
    green_means_done,
    each_item_is_listed_once_and_done,
    each_answer_counts_once,
    each_slot_has_one_run_or_record,
    each_raise_and_start_has_one_run,
    each_file_and_predecessor_has_one_run,
    each_remote_file_lands_once_and_whole,
    each_day_of_a_backfill_has_one_run,
    nobody_hears_of_a_trial,
    no_run_is_left_live,
    every_red_run_was_reported,
    silence_means_all_is_well,
    an_acknowledgement_covers_nothing_later,
    status_names_what_stops_pc,
    holders_of_a_lock_never_overlap,
    runs_of_a_chain_never_overlap,
    the_database_is_whole,
    no_process_is_left,
    no_secret_is_left,
    pc_itself_never_failed,
]


def violations(evidence):
    """By the check's name; empty if all hold."""
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}


def _real_runs(evidence):
    return [run for run in evidence.runs.values() if not run.trial]


def _was_acknowledged(evidence, run):
    """Whether the harness acknowledged it, its caller or its subchain when its steps had already failed."""
    acks = [
        seen
        for number, seen in evidence.asked.acks.items()
        if number in (run.id, run.parent) or evidence.runs[number].parent == run.id
    ]
    if not acks:
        return False
    broken = {
        (each.number, each.attempts)
        for each in evidence.instances
        if each.run == run.id and each.status in ("failed", "crashed") and not (each.replaced or each.child)
    }
    last = [
        each for each in evidence.attempts if each.run == run.id and (each.instance, each.number) in broken
    ]
    # One that a crash has cut off gets no exit code, and its end is stored only later.
    return any(
        seen is None or all(each.id in seen and (seen[each.id] or each.exit_code is None) for each in last)
        for seen in acks
    )


def _reported(evidence, kinds):
    """By address, the runs that a message, summary or digest names with a finding of one of the kinds."""
    reported = defaultdict(set)
    for address, text in evidence.mails:
        reported[address].update(re.findall(rf"(?m)^(?:- |== )?(?:{kinds}): \w+ run (\d+):", text))
        for numbers in re.findall(rf"in the runs ([\d, ]+)\.\s+The latest:\s+(?:{kinds}):", text):
            reported[address].update(numbers.split(", "))
    return reported


def _allowance(evidence, run_id, step):
    """From the chain's file and the harness's own commands. A meta chain's repair reaches its subchain."""
    repairs = evidence.asked.repairs[run_id] + evidence.asked.repairs[evidence.runs[run_id].parent]
    return (1 + RETRIES.get(step, 0)) * (1 + repairs)


def _goes_on_after_success(attempts):
    """By instance, since an `after: end` step gets a new one with each repair."""
    last = {attempt.instance: attempt for attempt in attempts}
    return any(each.status == "success" and last[each.instance] is not each for each in attempts)


def _interleaved(signatures):
    """The pairs of runs in which one's attempt signed between two signatures of the other's."""
    last_line, pairs = {}, set()
    for line, (run, attempt) in enumerate(signatures):
        pairs.update((run, other) for other, _ in signatures[last_line.get(attempt, line) + 1 : line])
        last_line[attempt] = line
    return sorted(pairs)
