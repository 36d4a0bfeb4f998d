"""`pc repair`, `pc skip` and `pc cancel RUN STEP`."""

from tests.driver import statuses_of, steps_of, wait_until

NOTE = "echo $PC_STEP >> ledger"


def chain(*steps, head=""):
    return f"chain: C\nstart: api\n{head}\nvariants: {{N: {{run: {NOTE}}}}}\nsteps:\n" + "".join(
        f"  {step}\n" for step in steps
    )


def test_repair_gives_fresh_attempts_in_the_same_run_and_repeats_nothing_that_succeeded(pc):
    pc.activate(
        chain(
            "FIRST: {variant: N, after: start}",
            "A: {run: 'echo $PC_ATTEMPT >> attempts; test -e ok', retry: {times: 2, wait: 0}, after: FIRST}",
            "HANDLER: {variant: N, after: {A: error}}",
            "ANYWAY: {variant: N, after: {A: always}}",
            "NEXT: {variant: N, after: A}",
            "TIDY: {variant: N, after: end}",
            head="parallel: 1",
        )
    )
    pc("run", "C", code=1)
    assert "not run again: ANYWAY" in pc("repair", "C", code=1).stderr
    assert pc.lines("attempts") == list("123456")
    pc.write("ok", "")
    run = pc.json("repair", 1, "a", "--reason", "the file came")
    assert pc.lines("ledger") == ["FIRST", "HANDLER", "ANYWAY", "TIDY", "TIDY", "NEXT", "TIDY"]
    assert (run["id"], steps_of(run)["A"]["attempts"], run["journal"][-1]["reason"]) == (
        1,
        7,
        "the file came",
    )
    assert "nothing to repair" in pc("repair", 1, code=2).stderr


def test_repair_keeps_params_date_and_outputs_and_takes_the_new_password(pc):
    pc.write(".env", "DB_PASSWORD=wrong-one")
    pc.activate(
        chain(
            "A: {run: echo n=$RANDOM$RANDOM >> $PC_OUTPUT, after: start}",
            "B: {run: 'echo $P $PC_RUN_DATE $N >> seen; test $DB_PASSWORD = right-one',"
            " env: {N: '${steps.A.n}'}, after: A}",
            head="params: {P: default}",
        )
    )
    pc("run", "C", "-p", "P=given", "--date", "2027-01-04", code=1)
    pc.write(".env", "DB_PASSWORD=right-one")
    pc("repair", "C")
    first, second = pc.lines("seen")
    assert first == second
    assert first.startswith("given 2027-01-04 ")


def test_repair_takes_the_active_version_only_if_it_has_the_same_steps_and_links(pc):
    pc.activate(chain("A: {run: 'false', after: start}"))
    pc("run", "C", code=1)
    pc.activate(chain("A: {run: 'true', after: start}", "B: {run: 'true', after: A}"))
    assert "keeps version 1" in pc("repair", "C", code=1).stderr
    pc.activate(chain("A: {run: 'true', after: start}"))
    assert "active version 3" in pc("repair", "C").stderr


def test_an_error_link_into_a_join_that_has_not_fired_is_taken_back(pc):
    pc.activate(
        chain(
            "A: {run: test -e ok, after: start}",
            "W: {type: interrupt, event: GO, after: start}",
            "JOIN: {variant: N, after: {A: error, W: success}}",
        )
    )
    pc.wait_for(pc.start("C"), "waiting")
    pc.write("ok", "")
    pc("repair", "C", "--detach")
    wait_until(lambda: statuses_of(pc.run(1))["A"] == "success")
    pc("event", "raise", "GO")
    assert statuses_of(pc.wait(1))["JOIN"] == "not_run"


def test_repair_from_runs_all_that_follows_afresh_and_decides_anew(pc):
    pc.activate(
        chain(
            "OUTSIDE: {variant: N, after: start}",
            f"A: {{run: '{NOTE}; echo way=$(cat way) >> $PC_OUTPUT', after: start}}",
            "BOTH: {type: and, after: [A, OUTSIDE]}",
            "WHICH: {type: decision, branches: {left: steps.A.way == 1}, otherwise: right, after: BOTH}",
            "LEFT: {variant: N, after: {WHICH: left}}",
            "RIGHT: {variant: N, after: {WHICH: right}}",
            head="parallel: 1",
        )
    )
    pc.write("way", "1")
    pc("run", "C")
    pc.write("way", "2")
    run = pc.json("repair", "C", "--from", "A")
    assert pc.lines("ledger") == ["OUTSIDE", "A", "LEFT", "A", "RIGHT"]
    assert statuses_of(run)["LEFT"] == "not_run"
    assert len(pc.json("log", "C", "A")["history"]) == 2


def test_repair_works_on_a_run_whose_other_branch_is_still_running(pc):
    pc.activate(
        chain(
            "A: {run: test -e ok, after: start}",
            f"B: {{run: '{NOTE}; until [ -e go ]; do sleep 0.02; done', after: start}}",
        )
    )
    pc.start("C")
    wait_until(lambda: statuses_of(pc.run(1))["A"] == "failed")
    assert "still running" in pc("repair", 1, "--from", "B", code=2).stderr
    pc.write("ok", "")
    pc("repair", 1, "--detach")
    wait_until(lambda: statuses_of(pc.run(1)) == {"A": "success", "B": "running"})
    pc.write("go", "")
    pc.wait(1)
    assert pc.lines("ledger") == ["B"]


def test_repair_obeys_overlap(pc):
    step = "A: {run: 'test $PC_RUN_ID$PC_ATTEMPT != 11; until [ -e go ]; do sleep 0.02; done', after: start}"
    pc.activate(chain(step, head="overlap: skip"))
    pc("run", "C", code=1)
    pc.start("C")
    assert "overlap: skip" in pc("repair", 1, code=2).stderr
    pc.activate(chain(step))
    assert pc.json("repair", 1, "--detach")["status"] == "queued"
    pc.write("go", "")
    pc.wait(1)


def test_skip_counts_a_failed_or_waiting_step_as_a_success(pc):
    pc.activate(
        chain(
            "A: {run: 'false', after: start}",
            "W: {type: interrupt, event: GO, after: A}",
            "B: {variant: N, after: W}",
        )
    )
    pc("run", "C", code=1)
    assert "cannot be skipped" in pc("skip", "C", "B", code=2).stderr
    pc("skip", "C", "A", "--detach")
    pc.wait_for(1, "waiting")
    assert statuses_of(pc.json("skip", "C", "W")) == {"A": "skipped", "W": "skipped", "B": "success"}


def test_a_skipped_decision_takes_otherwise_or_is_refused(pc):
    pc.activate(
        chain(
            "D: {type: decision, branches: {never: run.year == 1999}, after: start}",
            "E: {type: decision, branches: {mostly: run.day > 0}, otherwise: other, after: start}",
            "X: {variant: N, after: {D: never}}",
            "Y: {variant: N, after: {E: other}}",
        )
    )
    assert "no `otherwise`" in pc("run", "C", "--skip", "D", code=2).stderr
    assert statuses_of(pc.json("run", "C", "--skip", "E", code=1))["Y"] == "success"
    assert "no `otherwise`" in pc("skip", "C", "D", code=2).stderr


def test_cancelling_one_step_fails_it_with_no_retry_and_fires_its_error_links(pc):
    pc.activate(
        chain(
            "A: {run: 'touch there; sleep 600', retry: 3, after: start}", "H: {variant: N, after: {A: error}}"
        )
    )
    pc.start("C")
    wait_until((pc.root / "there").exists)
    pc("cancel", "C", "A")
    run = pc.wait("C", "failed")
    assert (run["status"], statuses_of(run)) == ("failed", {"A": "failed", "H": "success"})
    assert steps_of(run)["A"]["attempts"] == 1


def test_a_repair_by_name_after_a_backfill_points_to_the_run_that_failed(pc):
    pc.activate(chain("A: {run: test $PC_RUN_DATE = 2020-01-01, after: start}"))
    pc("run", "C", code=1)
    pc("run", "C", "--date", "2020-01-01")
    assert "`pc repair 1`" in pc("repair", "C", code=2).stderr


def test_a_failure_whose_work_has_been_done_since_stays_open_but_is_not_to_be_repaired(pc):
    pc.activate("chain: C\nparams: {WHO: a}\nsteps: {A: test -e ready}")
    pc("run", "C", code=1)
    pc("run", "C", code=1)
    assert "1 failed run open: 1. To dismiss all: `pc ack --all C`" in pc("ack", "C").stderr
    pc.write("ready", "")
    pc("run", "C", "-p", "WHO=b")
    pc("run", "C", "--date", "yesterday")
    assert "pc repair 1" in pc("status", code=1).stdout
    pc("run", "C")
    for told in (pc("status", code=1).stdout, pc("status", "1", code=None).stdout):
        assert "Run 5 has since succeeded" in told and "pc repair" not in told


def test_status_says_that_a_scheduled_chains_file_is_gone_but_not_of_one_that_has_moved(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.write("chains/c.yaml", "chain: C\nstart: {daily: '02:00'}\nsteps: {A: 'true'}")
    pc("activate", "--schedule")
    (pc.root / "chains/c.yaml").rename(pc.root / "chains/d.yaml")
    assert "is gone" not in pc("status", code=None).stdout
    (pc.root / "chains/d.yaml").unlink()
    assert "is gone, but it starts until `pc deactivate C`" in pc("status", code=None).stdout
