"""`pc backup` and `pc restore`, and a state.db that is copied back by hand."""

import shutil
import stat
import zipfile

import pytest

from tests.driver import wait_until

TWO_CHAINS = """
    chain: A
    start: api
    steps: {S: {run: echo output of A; test -e mended, after: start}}
    ---
    chain: B
    start: api
    steps: {S: {run: echo output of B, after: start}}
"""
HELD = """
    chain: C
    start: api
    steps:
      ONE: {run: 'echo one >> ran; echo began; until test -e go; do sleep 0.05; done', after: start}
      TWO: {run: echo two >> ran, after: ONE}
"""


def log_of(pc, run, step="S"):
    return pc("log", run, step, "--raw").stdout.strip()


@pytest.mark.parametrize("mishap", ["deleted", "damaged", "folder deleted"])
def test_a_restore_brings_back_runs_and_logs(pc, mishap):
    pc.activate(TWO_CHAINS)
    pc("run", "B")
    assert pc.json("backup", "saved.zip")["runs"] == 1
    assert stat.S_IMODE((pc.root / "saved.zip").stat().st_mode) == 0o600
    if mishap == "deleted":
        (pc.root / ".pc/state.db").unlink()
    elif mishap == "damaged":
        pc.write(".pc/state.db", "rubbish" * 1000)
    else:
        shutil.rmtree(pc.root / ".pc")
    pc("restore", "saved.zip")
    assert log_of(pc, 1) == "output of B"
    assert pc.start("B") == 2


@pytest.mark.parametrize("by_hand", [False, True])
def test_after_a_restore_no_number_recurs_and_no_log_is_mixed(pc, by_hand):
    pc.activate(TWO_CHAINS)
    pc("run", "A", code=1)
    pc("backup", "saved.zip")
    shutil.copy(pc.root / ".pc/state.db", pc.root / "saved.db")
    pc("repair", 1, code=1)
    pc("run", "A", code=1)
    if by_hand:
        shutil.copy(pc.root / "saved.db", pc.root / ".pc/state.db")
    else:
        aside = pc.root / pc.json("restore", "saved.zip")["earlier_state"]
        assert (aside / "logs/2/1.1.log").read_text() == "output of A\n"
    assert pc.json("run", "B")["id"] == 3
    assert log_of(pc, 3) == "output of B"
    pc("repair", 1, code=1)
    assert log_of(pc, 1).splitlines() == ["output of A"] * 2  # one for each attempt


def test_a_run_that_was_live_at_the_backup_goes_on_only_when_asked(pc):
    pc.activate(HELD)
    pc.start("C")
    queued = pc.start("C")
    wait_until(lambda: pc.lines(".pc/logs/1/1.1.log"))
    pc("backup", "saved.zip")
    pc("restore", "saved.zip", code=2)
    pc.write("go", "")
    pc.wait(queued)
    wait_until(lambda: not list(pc.root.glob(".pc/runners/*.lock")))

    assert pc.json("restore", "saved.zip")["stopped_runs"] == [1, 2]
    assert log_of(pc, 1, "ONE") == "began"
    pc("daemon", "start")
    pc("run", "C")
    assert [run["status"] for run in pc.runs()] == ["crashed", "crashed", "success"]
    assert pc.lines("ran") == ["one", "two"] * 3
    pc("repair", 2)
    assert pc.lines("ran") == ["one", "two"] * 4


def test_one_repair_continues_a_restored_meta_chain(pc):
    pc.write(
        "chains/meta.yaml", "chain: META\nstart: api\nsteps: {SUB: {type: chain, chain: C, after: start}}"
    )
    pc.activate(HELD)
    pc.start("META")
    wait_until(lambda: pc.lines("ran"))
    pc("backup", "saved.zip")
    pc.write("go", "")
    pc.wait(1)
    wait_until(lambda: not list(pc.root.glob(".pc/runners/*.lock")))
    pc("restore", "saved.zip")
    pc("repair", 1)
    assert pc.lines("ran") == ["one", "two"] * 2


def test_slots_files_and_held_starts_since_the_backup_do_not_run_again(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate("""
        chain: CLOCK
        start: {every: 1s, missed: all}
        steps: {S: {run: echo >> ticks, after: start}}
        ---
        chain: FILES
        start: {file: "inbox/*", settle: 0s}
        steps: {S: {run: cat "$PC_FILE" >> seen, after: start}}
        ---
        chain: HELD
        start: {event: GO}
        steps: {S: {run: echo held >> seen, after: start}}
    """)
    pc("schedule")
    pc("pause", "HELD")
    pc("event", "raise", "GO")
    pc("backup", "saved.zip")
    pc.write("inbox/a", "a\n")
    pc("resume")
    pc("daemon", "start")
    wait_until(lambda: len(pc.lines("seen")) == 2 and pc.lines("ticks"))
    pc("pause", "--wait")
    slots = {run["slot"] for run in pc.runs() if run["chain"] == "CLOCK"}
    wait_until(lambda: not list(pc.root.glob(".pc/runners/*.lock")))

    restored = pc.json("restore", "saved.zip")
    assert (len(restored["stopped_runs"]), len(restored["skipped_runs"])) == (2, 1)
    pc("daemon", "status", code=1)
    pc("resume")
    pc.write("inbox/b", "b\n")
    pc("daemon", "start")
    ran = wait_until(
        lambda: [run for run in pc.runs() if (run["chain"], run["status"]) == ("CLOCK", "success")]
    )
    assert slots.isdisjoint(run["slot"] for run in ran)
    wait_until(lambda: "b" in pc.lines("seen"))
    assert sorted(pc.lines("seen")) == ["a", "b", "held"]


def test_a_wrong_file_is_refused_and_nothing_is_lost(pc):
    pc.activate(TWO_CHAINS)
    pc("run", "B")
    pc("backup", "chains/chains.yaml", code=2)
    pc("backup", "saved.zip")
    pc("backup", "saved.zip")
    whole = (pc.root / "saved.zip").read_bytes()
    (pc.root / "cut.zip").write_bytes(whole[:-100])
    (pc.root / "spoilt.zip").write_bytes(whole[:200] + bytes(50) + whole[250:])
    for file in ("chains/chains.yaml", "cut.zip", "spoilt.zip", "missing.zip"):
        assert file in pc("restore", file, code=2).stderr
    pc("check")
    assert log_of(pc, 1) == "output of B"


def test_after_a_restore_an_interrupt_does_not_pass_again_on_the_same_file(pc):
    pc.activate("""
        chain: F
        start: api
        params: {PLANT: north}
        env: {INBOX: in}
        steps:
          WAIT: {type: interrupt, file: "${env.INBOX}/${params.PLANT}.flag", settle: 0s, after: start}
    """)
    pc("backup", "saved.zip")
    pc.write("in/north.flag", "")
    pc("run", "F")
    assert "no longer count: in/north.flag." in pc("restore", "saved.zip").stdout
    run = pc.start("F")
    wait_until(lambda: "already used" in (pc.run(run)["steps"][0]["reason"] or ""))
    (pc.root / "in/north.flag").touch()
    pc.wait(run)


def test_a_failed_run_says_after_a_restore_that_it_may_have_been_repaired(pc):
    pc.activate(TWO_CHAINS)
    pc("run", "A", code=1)
    pc("backup", "saved.zip")
    told = pc("restore", "saved.zip")
    assert "may have been repaired after the backup: 1" in " ".join((told.stdout + told.stderr).split())
    assert "may have been repaired" in pc.json("status", code=1)["findings"][0]["message"]
    pc.write("mended", "")
    pc("repair", 1)
    assert "may have been" not in pc("log", 1, "--json").stdout


def test_a_backup_has_the_secrets_only_of_runs_that_need_a_repair(pc):
    pc.write("list", 'dbs=[{"host": "a", "password": "item-secret"}]')
    pc.activate("""
        chain: C
        start: api
        params: {TOKEN: null}
        steps:
          USE: {run: 'test -e go && echo "$TOKEN" >> used', after: start}
          LIST: {run: cat list >> "$PC_OUTPUT", after: USE}
          EACH: {run: echo "$DB", for_each: {DB: "${steps.LIST.dbs}"}, after: LIST}
    """)
    pc("run", "C", "-p", "TOKEN=red-secret", code=1)
    pc.write("go", "")
    green = ("run", "C", "-p", "TOKEN=green-secret", "--date", "2020-01-06..2020-01-06", "--missing")
    pc(*green)
    assert "item-secret" not in pc("log", 2, "--json").stdout
    pc("backup", "saved.zip")
    with zipfile.ZipFile(pc.root / "saved.zip") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert b"green-secret" not in saved and b"item-secret" not in saved
    pc("restore", "saved.zip")
    assert "left out its secrets" in pc("repair", 2, "--from", "USE", code=2).stderr
    pc(*green)
    pc("repair", 1)
    assert pc.lines("used") == ["green-secret", "red-secret"]
