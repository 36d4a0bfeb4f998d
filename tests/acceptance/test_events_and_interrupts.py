"""Events, interrupts, `after_chain`, overlap and priorities."""

import time

import pytest

from tests.driver import statuses_of, steps_of, wait_until

WAITS = """
chain: C
start: api
params: {REGION: emea}
steps:
  W: {type: interrupt, event: GO, after: start}
  A: {run: echo $PC_RUN_ID >> ledger, after: W}
"""
BLOCKS = "steps: {A: {run: 'echo $PC_CHAIN >> ledger; until [ -e go ]; do sleep 0.02; done', after: start}}\n"


def at_hour(pc, hour):
    """Sets the project's zone to one in which it is now that hour."""
    ahead = (hour - time.gmtime().tm_hour + 11) % 24 - 11
    pc.write("pc.yaml", f"timezone: Etc/GMT{-ahead:+d}\nautostart: false")


def test_a_raise_starts_each_scheduled_listener_once_with_no_daemon(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate("""
        chain: C
        start: {event: [GO, OTHER]}
        params: {PLANT: none}
        steps: {A: {run: echo $PLANT $EXTRA >> seen, after: start}}
    """)
    pc("event", "raise", "GO")
    pc("schedule")
    assert pc.runs() == []
    assert pc.json("event", "raise", "go", "-p", "plant=1000", "-p", "EXTRA=x")["started"] == [1]
    pc("event", "raise", "OTHER")
    pc.wait(2)
    assert pc.lines("seen") == ["1000", "none"]
    assert [each["event"] for each in pc.json("event", "list")] == ["OTHER", "go", "GO"]


def test_a_start_that_lacks_a_param_leaves_a_failed_run(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate("chain: C\nstart: {event: GO}\nparams: {PLANT: }\nsteps: {A: {run: 'true', after: start}}")
    pc("schedule")
    pc("event", "raise", "GO")
    assert "needs a value for the param PLANT" in pc("status", 1, code=1).stdout


def test_a_waiting_run_holds_no_process_and_goes_on_at_the_raise(pc):
    pc.activate(WAITS)
    run = pc.start("C")
    pc.wait_for(run, "waiting")
    wait_until(lambda: not pc.processes())
    assert "for event GO" in pc("status", run, code=3).stdout
    pc("event", "raise", "GO")
    pc.wait(run)


def test_early_raises_mean_no_wait_and_count_as_one(pc):
    pc.write("chains/chains.yaml", WAITS)
    pc("event", "raise", "GO")
    pc.activate()
    before_activation = pc.start("C")
    pc.wait_for(before_activation, "waiting")
    pc("cancel", before_activation)
    pc("event", "raise", "GO")
    pc("event", "raise", "GO")
    pc("run", "C")
    pc.wait_for(pc.start("C"), "waiting")


def test_a_new_start_supersedes_a_waiting_run_and_only_the_latest_goes_on(pc):
    pc.activate(WAITS)
    pc.wait_for(pc.start("C"), "waiting")
    latest = pc.start("C")
    assert (pc.run(1)["status"], statuses_of(pc.run(1))) == ("superseded", {"W": "waiting", "A": "not_run"})
    pc("event", "raise", "GO")
    pc.wait(latest)
    assert pc.lines("ledger") == ["2"]
    assert "superseded by run 2" in pc("repair", 1, code=2).stderr


def test_a_run_is_superseded_when_it_begins_to_wait_with_a_start_in_the_queue(pc):
    pc.activate(
        WAITS.replace(
            "after: start}", "after: B}\n  B: {run: 'until [ -e go ]; do sleep 0.02; done', after: start}"
        )
    )
    pc.start("C")
    pc.start("C")
    pc.write("go", "")
    pc.wait_for(2, "waiting")
    assert pc.run(1)["status"] == "superseded"


@pytest.mark.parametrize("other_work", [["-p", "REGION=apac"], ["--date", "2027-01-04"]])
def test_other_work_queues_behind_a_waiting_run(pc, other_work):
    pc.activate(WAITS)
    pc.wait_for(pc.start("C"), "waiting")
    pc.start("C", *other_work)
    assert [run["status"] for run in pc.runs()] == ["waiting", "queued"]


def test_with_overlap_allow_all_waiting_runs_go_on(pc):
    pc.activate(WAITS + "overlap: allow")
    for _ in range(2):
        pc.wait_for(pc.start("C"), "waiting")
    pc("event", "raise", "GO")
    wait_until(lambda: sorted(pc.lines("ledger")) == ["1", "2"])


def test_an_interrupt_beside_the_step_that_raises_its_event_ends_with_parallel_1(pc):
    pc.activate("""
        chain: C
        start: api
        parallel: 1
        steps:
          W1: {type: interrupt, event: ONE, after: start}
          W2: {type: interrupt, event: TWO, after: start}
          BY_COMMAND: {run: pc event raise ONE, after: start}
          BY_STEP: {type: event, event: TWO, after: start}
    """)
    pc("run", "C")


def test_a_timed_wait_survives_a_restart_of_the_daemon(pc):
    # On a busy machine a short wait can end before the daemon has stopped, so a longer one is tried then.
    for run, delay in enumerate(("2s", "8s", "32s"), 1):
        pc.activate(f"chain: C\nstart: api\nsteps: {{W: {{type: interrupt, delay: {delay}, after: start}}}}")
        pc.start("C")
        wait_until(lambda run=run: pc.run(run)["status"] in ("waiting", "success"))
        wait_until(lambda: pc("daemon", "status", code=None).returncode == 0)
        pc("daemon", "stop")
        status = pc.run(run)["status"]
        pc("daemon", "start")
        pc.wait_for(run, "success")
        if status == "waiting":
            break
    assert status == "waiting"


def test_pc_run_keeps_the_clock_itself_where_there_is_no_daemon(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate("""
        chain: C
        start: api
        steps:
          SHORT: {type: interrupt, delay: 300ms, after: start}
          NEVER: {type: interrupt, event: GO, timeout: 300ms, after: SHORT}
          HANDLER: {run: "true", after: {NEVER: error}}
    """)
    assert statuses_of(pc.json("run", "C", code=1)) == {
        "SHORT": "success",
        "NEVER": "failed",
        "HANDLER": "success",
    }


def test_a_file_interrupt_does_not_pass_again_on_yesterdays_file(pc):
    pc.activate(
        "chain: C\nstart: api\nsteps: {W: {type: interrupt, file: 'in/*.ok', settle: 100ms, after: start}}"
    )
    pc.write("in/a.ok", "monday")
    assert steps_of(pc.json("run", "C"))["W"]["outputs"] == {"file": f"{pc.root}/in/a.ok"}
    pc("wait", pc.start("C"), "--timeout", "1s", code=3)
    pc.write("in/a.ok", "tuesday")
    pc.wait_for(2, "success")


def test_after_chain_and_event_steps_pass_the_run_date_on_and_fire_once_for_a_run(pc):
    pc.write("pc.yaml", "autostart: false")
    follower = "---\nchain: {}\nstart: {}\nsteps: {{A: {{run: 'true', after: start}}}}\n".format
    pc.activate(
        "chain: X\nstart: api\nsteps:\n  A: {run: test -e ok, after: start}\n"
        + "  E: {type: event, event: DONE, after: A}\n"
        + follower("GREEN", "{after_chain: x}")
        + follower("RED", "{after_chain: {X: error}}")
        + follower("ANY", "{after_chain: {X: always}}")
        + follower("EVENT", "{event: DONE}")
    )
    pc("schedule")
    pc("run", "X", "--date", "2027-01-04", code=1)
    assert sorted(run["chain"] for run in pc.runs()) == ["ANY", "RED", "X"]
    pc.write("ok", "")
    pc("repair", "X")
    assert sorted(run["chain"] for run in pc.runs()) == ["ANY", "EVENT", "GREEN", "RED", "X"]
    assert {run["date"] for run in pc.runs()} == {"2027-01-04"}


def test_overlap_skip_records_the_start_that_it_drops(pc):
    pc.activate(f"chain: C\nstart: api\noverlap: skip\n{BLOCKS}")
    pc.start("C")
    run = pc.json("run", "C", code=1)
    assert run["status"] == "skipped"
    assert "run 1" in run["reason"]


def test_queued_runs_start_by_priority_then_age_and_keep_their_environment(pc):
    pc.write("pc.yaml", "max_runs: 1")
    chains = [("FIRST", "C"), ("LOW", "C"), ("HIGH", "A"), ("MIDDLE", "B"), ("HIGH_TOO", "A")]
    blocks = BLOCKS.replace("$PC_CHAIN", "$WHO")
    pc.activate(
        "---\n".join(f"chain: {name}\nstart: api\npriority: {rank}\n{blocks}" for name, rank in chains)
    )
    for name, _ in chains:
        pc.start(name, env={"WHO": name})
    pc.write("go", "")
    pc.wait(2)
    assert pc.lines("ledger") == ["FIRST", "HIGH", "HIGH_TOO", "MIDDLE", "LOW"]


@pytest.fixture
def examples(pc):
    def deploy(hour, *names):
        pc("init", "--demo")
        at_hour(pc, hour)
        pc.activate()
        pc("schedule", *names)

    return deploy


def test_the_collector_example_reports_only_after_all_three_events(pc, examples):
    examples(7, "DEMO_COLLECTOR", "DEMO_REPORT")
    for event in ("DEMO_EVT_1", "DEMO_EVT_3", "DEMO_EVT_3"):
        pc("event", "raise", event)
    assert pc.runs() == []
    assert "holds DEMO_EVT_1, DEMO_EVT_3; needs DEMO_EVT_2" in pc("jobs").stdout
    pc("event", "raise", "DEMO_EVT_2")
    pc.wait("DEMO_COLLECTOR")
    pc.wait("DEMO_REPORT")
    pc("event", "raise", "DEMO_EVT_2")
    assert [run["chain"] for run in pc.runs()] == ["DEMO_COLLECTOR", "DEMO_REPORT"]


def test_the_collector_example_does_not_report_outside_its_window(pc, examples):
    examples(10, "DEMO_COLLECTOR", "DEMO_REPORT")
    pc("run", "DEMO_THREE_LOADS")
    assert [run["chain"] for run in pc.runs()] == ["DEMO_THREE_LOADS"]


def test_the_interrupt_example_starts_in_its_window_and_reports_after_the_loads(pc, examples):
    examples(7, "DEMO_INTERRUPTS")
    pc("event", "raise", "DEMO_EVT_1")
    pc("daemon", "start")
    wait_until(pc.runs)
    waiting = statuses_of(pc.wait_for(1, "waiting"))
    assert [waiting[f"WAIT_{n}"] for n in "123"] == ["success", "waiting", "waiting"]
    pc("run", "DEMO_THREE_LOADS")
    assert statuses_of(pc.wait(1))["REPORT"] == "success"


def test_the_interrupt_example_gives_up_after_nine(pc, examples):
    examples(10, "DEMO_INTERRUPTS")
    pc("event", "raise", "DEMO_EVT_1")
    assert statuses_of(pc.json("run", "DEMO_INTERRUPTS", code=1)) == {
        "WAIT_1": "success",
        "WAIT_2": "failed",
        "WAIT_3": "failed",
        "ALL_LOADED": "not_run",
        "REPORT": "not_run",
    }


def test_the_pause_of_a_deactivated_chain_can_be_ended_and_its_held_start_is_lost(pc):
    pc.write("pc.yaml", "autostart: false\nexternal_events: [GO]\n")
    pc.activate("chain: C\nstart: {event: GO}\nsteps: {S: {type: or, after: start}}\n")
    pc("schedule")
    pc("pause", "C")
    pc("event", "raise", "GO")
    pc("deactivate", "C")
    assert "Resumed: C" in pc("resume", "c").stdout
    told = " ".join(pc("status", code=1).stdout.split())
    assert "deactivated while a pause held" in told
    assert "C must be active again first. To make it up: `pc run C --date" in told
