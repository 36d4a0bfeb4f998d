"""The short form of the harness, and proof that each of its checks can fail."""

import copy
import shutil
import sqlite3
import subprocess
from contextlib import closing

from tests.crash import invariants as check
from tests.crash.evidence import Evidence, query
from tests.crash.scene import HOLD, held
from tests.crash.soak import figures, soak
from tests.crash.workload import LOCK, SECRET
from tests.driver import Project
from tests.redis_server import broker  # noqa: F401


def append(pc, path, *lines):
    with (pc.root / path).open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def alter(pc, sql):
    with closing(sqlite3.connect(pc.root / ".pc/state.db", isolation_level=None)) as db:
        db.executescript(sql)


def a_finished_attempt(pc):
    return query(
        pc,
        """SELECT attempts.*, chain || '.' || step AS ledger FROM attempts JOIN runs ON runs.id = attempts.run
           JOIN instances ON instances.run = attempts.run AND instances.number = instance
           WHERE attempts.status = 'success' AND has_process AND step != 'READY'""",
    )[0]


def begin_an_attempt_twice(pc):
    attempt = a_finished_attempt(pc)
    append(pc, f"ledgers/{attempt.ledger}", f"begin {attempt.run} {attempt.id}")


def store_one_more_attempt(pc):
    attempt = a_finished_attempt(pc)
    append(pc, f"ledgers/{attempt.ledger}", f"begin {attempt.run} more")
    values = f"{attempt.run}, {attempt.instance}, 99, 'more', 0, 'failed', 1, ''"
    columns = "run, instance, number, id, started, status, has_process, reason"
    alter(pc, f"INSERT INTO attempts ({columns}) VALUES ({values})")


def leave_a_process(pc):
    subprocess.Popen(["sh", "-c", HOLD, "sh", "left"], cwd=pc.root)
    held(pc, "left")


def hush_everything(evidence):
    evidence.runs_of("ONCE")[0].status = "failed"
    evidence.asked.last_status["ok"], evidence.mails, evidence.asked.acks = True, [], {}


def acknowledge_too_early(evidence):
    failed = next(each for each in evidence.instances if each.attempts and not (each.child or each.replaced))
    run = evidence.runs[failed.run]
    failed.status, run.status, run.acknowledged, run.trial = "failed", "failed", True, False
    evidence.asked.acks = {run.id: {}}


def lose_a_start(evidence):
    record = evidence.runs[0] = copy.copy(evidence.runs_of("ONCE")[0])
    record.id, record.status, record.skip_cause = 0, "skipped", "outage"


def go_on_unapproved(evidence):
    run = evidence.runs[0] = copy.copy(evidence.runs_of("ONCE")[0])
    run.id, run.chain = 0, "ASKING"
    evidence.ledgers["ASKING.APPROVED"] = [["begin", "0", "a"]]


def leave_out_the_items(evidence):
    run = evidence.runs[0] = copy.copy(evidence.runs_of("ONCE")[0])
    run.id, run.chain, run.status = 0, "FANNING", "success"


INTERLEAVED = ("901 a", "902 b", "901 a")
UNANSWERED_RAISE = """INSERT INTO raises (id, event, at, params, origin)
    VALUES (0, 'E', 0, '{"N": "x"}', '')"""
# An index whose entries no longer match its table.
BAD_INDEX = """PRAGMA writable_schema = ON;
    UPDATE sqlite_schema SET sql = replace(sql, '(ended)', '(token)') WHERE name = 'runs_by_end'"""
# A check, and either SQL or a function that doctors a copy of the project.
FORGERIES = [
    (check.no_step_ran_twice_unasked, begin_an_attempt_twice),
    (check.no_step_ran_twice_unasked, store_one_more_attempt),
    (check.green_means_done, lambda pc: pc.write(f"ledgers/{a_finished_attempt(pc).ledger}", "")),
    (check.each_slot_has_one_run_or_record, "UPDATE runs SET chain = 'LOST' WHERE chain = 'ONCE'"),
    (check.each_slot_has_one_run_or_record, "UPDATE runs SET skipped_slots = 9 WHERE chain = 'ONCE'"),
    (check.each_raise_and_start_has_one_run, UNANSWERED_RAISE),
    (check.each_raise_and_start_has_one_run, """UPDATE runs SET params = '{"N": "raise-1"}'"""),
    (check.each_file_and_predecessor_has_one_run, "UPDATE runs SET chain = 'FOLLOWER' WHERE id = 1"),
    (check.each_file_and_predecessor_has_one_run, "UPDATE runs SET chain = 'LOST' WHERE chain = 'FROM_FILE'"),
    (check.each_day_of_a_backfill_has_one_run, "UPDATE runs SET chain = 'BACKFILLED' WHERE chain = 'ONCE'"),
    (check.no_run_is_left_live, "UPDATE runs SET status = 'running' WHERE id = 1"),
    (check.every_red_run_was_reported, "UPDATE runs SET status = 'failed'"),
    (check.holders_of_a_lock_never_overlap, lambda pc: append(pc, f"turns/{LOCK}", *INTERLEAVED)),
    (check.runs_of_a_chain_never_overlap, lambda pc: append(pc, "turns/ONCE", *INTERLEAVED)),
    (check.the_database_is_whole, BAD_INDEX),
    (check.no_process_is_left, leave_a_process),
    (check.no_secret_is_left, lambda pc: append(pc, ".pc/logs/stray", SECRET)),
    (check.pc_itself_never_failed, lambda pc: append(pc, ".pc/daemon.log", "Traceback", "KeyError")),
]  # fmt: skip


# A check, and a function that doctors the harness's own record or the mails.
FALSE_RECORDS = [
    (check.silence_means_all_is_well, hush_everything),
    (check.silence_means_all_is_well, lose_a_start),
    (check.an_acknowledgement_covers_nothing_later, acknowledge_too_early),
    (check.nobody_hears_of_a_trial, lambda evidence: evidence.mails.append(("tried@example.com", "failed"))),
    (check.each_item_is_listed_once_and_done, leave_out_the_items),
    (check.each_remote_file_lands_once_and_whole, lambda evidence: evidence.asked.uploads.append("lost")),
    (check.each_remote_file_lands_once_and_whole, lambda evidence: evidence.landed.update(["half"])),
    (check.each_answer_counts_once, go_on_unapproved),
    (
        check.status_names_what_stops_pc,
        lambda evidence: evidence.asked.checkups.append(("disk", 0, ["disk"])),
    ),
    (check.status_names_what_stops_pc, lambda evidence: evidence.asked.checkups.append(("disk", 1, []))),
]


def test_all_promises_hold_after_46_faults_and_each_check_notices_a_forgery(pc, mail, broker, sshd, tmp_path):  # noqa: F811
    evidence, killer, mishaps = soak(pc, mail, sshd, faults=46, seed=1, broker=broker)
    assert check.violations(evidence) == {}
    assert figures(evidence, killer, mishaps)["resumes"] and evidence.mails and evidence.asked.checkups
    assert evidence.ledgers["ON_HOST.AGAIN"] and evidence.runs_of("FROM_SFTP")

    assert {each for each, _ in FORGERIES + FALSE_RECORDS} == set(check.CHECKS)
    for invariant, forgery in FALSE_RECORDS:
        forgery(doctored := copy.deepcopy(evidence))
        assert list(invariant(doctored)), forgery
    for number, (invariant, forgery) in enumerate(FORGERIES):
        folder = tmp_path.resolve() / f"forged-{number}"
        shutil.copytree(pc.root, folder, symlinks=True, ignore=shutil.ignore_patterns("*bell"))
        with closing(Project(folder)) as forged:
            alter(forged, forgery) if isinstance(forgery, str) else forgery(forged)
            assert list(invariant(Evidence(forged, evidence.asked, evidence.mails))), forgery
