"""Trials: drafts and parts of chains, and all that they leave alone."""

import sqlite3
from contextlib import closing

from tests.driver import statuses_of, steps_of, wait_until

THREE = """
    chain: C
    start: api
    params: {P: x}
    steps:
      A: {run: 'echo "n=$PC_RUN_ID" >> $PC_OUTPUT; echo "token=correct-horse" >> $PC_OUTPUT', after: start}
      B: {run: [sh, -c, 'echo $0 $1 | tee -a ledger', '${steps.A.n}', '${steps.A.token}'], after: A}
      Z: {run: echo Z >> ledger, after: B}
"""
META = """
    chain: TOP
    start: api
    steps: {S: {type: chain, chain: SUB, after: start}}
    ---
    chain: SUB
    start: api
    steps: {OK: {run: echo OK >> ledger, after: start}, A: {run: COMMAND, after: OK}}
"""


def test_a_draft_runs_with_its_modified_subchain_and_a_repair_reads_the_file_again(pc):
    pc.activate(META.replace("COMMAND", "echo active >> ledger"))
    pc.write("chains/chains.yaml", META.replace("COMMAND", "exit 3"))
    trial = pc.json("run", "TOP", "--draft", code=1)
    assert (trial["trial"], trial["version"], pc.run(2)["trial"]) == (True, None, True)
    assert pc.json("status")["findings"] == []
    pc("log", "TOP", code=2)
    pc.write("chains/chains.yaml", META.replace("COMMAND", "echo mended >> ledger"))
    pc("repair", trial["id"])
    real = pc.json("run", "TOP")
    assert (real["trial"], real["version"]) == (False, 1)
    assert pc.lines("ledger") == ["OK", "mended", "OK", "active"]
    pc.activate()
    assert [each["version"] for each in pc.json("versions", "SUB")] == [1, 2]


def test_a_draft_needs_no_active_version_but_must_pass_the_check(pc):
    pc.write("chains/c.yaml", THREE.replace("after: start", "after: Z"))
    assert "chains/c.yaml:" in pc("run", "C", "--draft", code=2).stderr
    pc.write("chains/c.yaml", THREE)
    pc.wait(pc.start("C", "--draft"))
    assert "trial" in pc("log").stdout
    pc("run", "C", code=2)


def test_a_part_takes_outputs_from_the_latest_real_run_with_its_date_and_params(pc):
    pc.activate(THREE)
    assert statuses_of(pc.json("run", "C", "--only", "z")) == {"A": "not_run", "B": "not_run", "Z": "success"}
    assert "steps.A.n" in pc("run", "C", "--only", "B", code=2).stderr
    day = "--date", "2026-01-05"
    for other in (day, (*day, "-p", "P=y"), ("--date", "2026-01-06"), (*day, "--draft")):
        pc("run", "C", *other)
    pc.write("ledger", "")
    trial = pc("run", "C", "--from", "B", *day, "--json").stdout
    assert pc.lines("ledger") == ["2 correct-horse", "Z"]
    assert "correct-horse" not in trial + pc("log", 6, "B").stdout
    assert pc.run("C")["id"] == 4


def test_no_part_lies_behind_an_approval(pc):
    pc.activate("""
        chain: TOP
        start: api
        steps: {S: {type: chain, chain: SUB, after: start}, PAY: {run: touch paid, after: S}}
        ---
        chain: SUB
        start: api
        steps: {ASK: {type: approval, after: start}, BOOK: {run: touch paid, after: ASK}}
    """)
    pc("run", "TOP", "--from", "PAY", code=2)
    pc("run", "SUB", "--draft", "--only", "BOOK", code=2)
    trial = pc.start("SUB", "--draft")
    pc.wait_for(trial, "waiting")
    pc("cancel", trial)
    assert not (pc.root / "paid").exists()


def test_a_trial_starts_no_run_and_hears_its_own_events(pc):
    pc.activate("""
        chain: C
        start: api
        notify: {to: "json://127.0.0.1:9", when: always}
        steps:
          TELL: {type: event, event: DONE, after: start}
          SHOUT: {run: pc event raise DONE && pc run INNER, after: start}
          HEAR: {type: interrupt, event: DONE, after: start}
        ---
        {chain: INNER, start: api, steps: {A: {run: 'true', after: start}}}
        ---
        {chain: ON_EVENT, start: {event: DONE}, steps: {A: {run: 'true', after: start}}}
        ---
        {chain: FOLLOWER, start: {after_chain: C}, steps: {A: {run: 'true', after: start}}}
    """)
    pc("schedule", "ON_EVENT", "FOLLOWER")
    pc("run", "C", "--draft")
    assert [(run["chain"], run["trial"]) for run in pc.runs()] == [("C", True), ("INNER", True)]
    assert pc.json("event", "list") == []
    with closing(sqlite3.connect(pc.root / ".pc/state.db")) as state:
        assert state.execute("SELECT count(*) FROM outbox").fetchone() == (0,)


def test_a_trial_uses_up_no_event_or_file_and_is_in_no_real_runs_way(pc):
    pc.write("pc.yaml", "max_runs: 1")
    pc.activate("""
        chain: C
        start: api
        overlap: skip
        steps:
          EVENT: {type: interrupt, event: GO, after: start}
          FILE: {type: interrupt, file: data.csv, settle: 0s, after: EVENT}
          WORK: {run: 'touch busy; test $PC_RUN_ID != 1 || until [ -e go ]; do sleep 0.02; done', after: FILE}
    """)
    pc("event", "raise", "GO")
    pc.write("data.csv", "rows")
    first = pc.start("C", "--draft")
    wait_until((pc.root / "busy").exists)
    assert pc.json("run", "C")["status"] == "success"
    pc.write("go", "")
    pc.wait(first)
    waiting = [pc.wait_for(pc.start("C", *options), "waiting")["id"] for options in ([], ["--draft"])]
    pc("run", "C", "--date", "2099-01-01", code=1)  # skipped behind the real one
    assert [pc.run(each)["status"] for each in waiting] == ["waiting", "waiting"]


def test_loads_need_write_and_taking_them_back_leaves_the_file_to_the_real_run(pc):
    pc.write("sales.csv", "id\n1\n2\n")
    pc.activate("""
        chain: TOP
        start: api
        steps: {A: {run: touch ran, after: start}, S: {type: chain, chain: SUB, after: A}}
        ---
        chain: SUB
        start: api
        steps:
          LOAD: {type: infopackage, file: sales*.csv, target: psa, fields: {id: integer}, after: start}
          MOVE: {type: dtp, source: psa, target: cube, after: LOAD}
    """)
    assert "--write" in pc("run", "TOP", "--draft", code=2).stderr
    assert not (pc.root / "ran").exists()
    pc("run", "TOP", "--draft", "--skip", "S")
    commands = pc.json("run", "TOP", "--draft", "--write")["take_back"]
    assert commands == ["pc requests delete 2", "pc requests delete 1"]
    for command in commands:
        pc(*command.split()[1:])
    assert steps_of(pc.json("run", "SUB"))["MOVE"]["outputs"]["rows"] == "2"
    again = pc.json("run", "SUB", "--only", "LOAD", "--write")["take_back"]
    assert "pc requests delete 3" not in again  # that one is the real run's
