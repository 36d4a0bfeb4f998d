"""The crash harness: `python -m tests.crash.soak [--faults 1000] [--seed N]`. See docs/reliability.md."""

import argparse
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tests.crash import internals, invariants, workload
from tests.crash.evidence import Evidence, query
from tests.crash.killer import Killer
from tests.crash.mishaps import Mishaps, small_disk
from tests.crash.traffic import Traffic
from tests.driver import Project, wait_until
from tests.mailroom import MailServer, text_of
from tests.redis_server import RedisServer
from tests.ssh_server import SshServer

_MEAN_PAUSE = 0.17  # seconds between strikes
_MISHAP_SHARE = 0.17  # of the strikes
_SOON = 900  # seconds; a letter that is due later is a summary
_CALMING_DOWN = 180  # seconds; what is not over by then is left for the checks to find
_UNFINISHED = """
    SELECT chain, status FROM runs WHERE ended IS NULL OR resumable
    UNION ALL SELECT '', status FROM attempts WHERE status = 'running' AND has_process"""


def soak(pc, mail, sshd, faults, seed, broker=None):
    """Gives the evidence, and the killer and the mishaps with their counts."""
    with small_disk(pc.root / workload.STATE) as has_small_disk:
        if not has_small_disk:
            print("This account may not mount a tmpfs, so the disk never fills.")
        workload.set_up(pc, mail, sshd, broker)
        killer = Killer(pc, random.Random(seed))
        traffic, draws = Traffic(pc, random.Random(seed + 1), bool(broker)), random.Random(seed + 2)
        with closing(Mishaps(pc, random.Random(seed + 3), traffic.asked, broker, has_small_disk)) as mishaps:
            pc("schedule")
            schedules = query(pc, "SELECT chain, since FROM schedules")
            while killer.kills.total() + mishaps.met.total() < faults or mishaps.unmet() or not _resumed(pc):
                traffic.act()
                time.sleep(draws.expovariate(1 / _MEAN_PAUSE))
                (mishaps if draws.random() < _MISHAP_SHARE else killer).strike()
        _calm_down(pc, traffic, schedules)
        internals.deliver_summaries(pc.root / workload.CURRENT)
        mails = [(address, text_of(message)) for address, message in mail.received]
        return Evidence(pc, traffic.asked, mails), killer, mishaps


def _resumed(pc):
    """Whether a kill has crashed a run that then went on. A few kills may all miss."""
    with suppress(sqlite3.OperationalError):  # a full disk
        return query(pc, "SELECT 1 AS found FROM notes WHERE text LIKE 'resumed%' LIMIT 1")


def _calm_down(pc, traffic, schedules):
    """Stops the clock chains, and lets pc finish by itself. Nothing is repaired from here on."""

    def is_all_over():
        traffic.keep_workers()
        unfinished = query(pc, _UNFINISHED)
        if ("WAITING", "waiting") in [(each.chain, each.status) for each in unfinished]:
            pc("event", "raise", "GO")
        for each in query(pc, "SELECT id FROM runs WHERE chain = 'ASKING' AND status = 'waiting'"):
            pc("approve", each.id, code=None)
        files = query(pc, "SELECT id FROM runs WHERE chain = 'FROM_FILE'")
        uploads = query(pc, "SELECT id FROM runs WHERE chain = 'FROM_SFTP' AND file IS NOT NULL")
        has_all = len(files) >= len(traffic.asked.files) and len(uploads) >= len(traffic.asked.uploads)
        return traffic.collect() and not unfinished and has_all

    until = time.time()
    pc("daemon", "start")
    traffic.start_on_host()  # the kills may have hit every other start of it
    for each in schedules:
        traffic.asked.schedules[each.chain] = (each.since, until)
    _give_time(lambda: not query(pc, "SELECT chain FROM schedules WHERE next_slot <= ?", until))
    pc("unschedule", *workload.PERIODS)
    _give_time(is_all_over)
    _give_time(lambda: not query(pc, "SELECT id FROM outbox WHERE due < ?", time.time() + _SOON))
    traffic.asked.last_status = pc.json("status", code=None)
    pc("daemon", "stop")
    pc("watchdog", "QUIET", code=None)
    traffic.stop_workers()
    _give_time(lambda: not pc.processes(), 30)


def _give_time(condition, patience=_CALMING_DOWN):
    with suppress(AssertionError):
        wait_until(condition, patience)


def figures(evidence, killer, mishaps):
    def tally(counts):
        return f"{counts.total():,}: " + ", ".join(
            f"{count:,} {name}" for name, count in counts.most_common()
        )

    runs, notes = evidence.runs.values(), Counter(note.text.split()[0].strip(":,") for note in evidence.notes)
    return {
        "mishaps": tally(mishaps.met),
        "kills": tally(killer.kills),
        "of those, at a commit": killer.at_a_commit,
        "power cuts": killer.power_cuts,
        "clock jumps noticed": sum(note.text.startswith("the clock jumped") for note in evidence.notes),
        "runs and skip records": tally(Counter(run.status for run in runs)),
        "attempts": tally(Counter(attempt.status for attempt in evidence.attempts)),
        "of those, remote": sum(bool(attempt.queue) for attempt in evidence.attempts),
        "of those, on a host": sum(line[0] == "begin" for line in evidence.ledgers.get("ON_HOST.AGAIN", ())),
        "crashes of runs": notes["crashed"],
        "resumes": notes["resumed"],
        "repairs": sum(run.round for run in runs),
        "acknowledgements": notes["acknowledged"],
        "slots": sum(run.skipped_slots or 1 for run in runs if run.trigger == "clock"),
        "raises": len(evidence.raises),
        "files": len(evidence.asked.files),
        "files over SFTP": f"{len(evidence.asked.uploads)}, of which {len(evidence.landed)} landed",
        "mails": len(evidence.mails),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="pc-soak-")).resolve(), time.monotonic()
    print(f"Seed {options.seed}, in {folder}", flush=True)
    with ExitStack() as stack:
        mail, broker = stack.enter_context(closing(MailServer().start())), None
        if shutil.which("redis-server"):
            broker = stack.enter_context(RedisServer(folder / "redis"))
        else:
            print("redis-server is not installed, so there are no remote steps.")
        sshd = stack.enter_context(SshServer(folder / "sshd"))
        pc = stack.enter_context(closing(Project(folder / "project")))
        evidence, killer, mishaps = soak(pc, mail, sshd, options.faults, options.seed, broker)
    for name, figure in (
        figures(evidence, killer, mishaps) | {"seconds": round(time.monotonic() - began)}
    ).items():
        print(f"{name:<24}{figure}")
    found = invariants.violations(evidence)
    for name in (check.__name__ for check in invariants.CHECKS):
        print("✘ BROKEN" if name in found else "✔ holds ", name.replace("_", " "))
        for violation in found.get(name, [])[:20]:
            print(f"    {violation}")
    if found:
        (folder / "mails.txt").write_text("\n".join(f"To: {to}\n{text}" for to, text in evidence.mails))
        sys.exit(f"The project is kept in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
