"""Meta chains, runs inside steps, ranges of dates, and process types from other packages."""

import subprocess
import sys
from pathlib import Path

from tests.driver import is_alive, statuses_of, steps_of, wait_until

UNTIL_GO = "{run: 'echo $$ > pid; until [ -e go ]; do sleep 0.02; done', after: start}"


def nest(leaf, head=""):
    return f"""
        chain: TOP
        start: api
        params: {{REGION: emea}}
        steps:
          S: {{type: chain, chain: MIDDLE, params: {{PLANT: "${{params.REGION}}-1"}}, after: start}}
          AFTER: {{run: echo AFTER >> ledger, after: S}}
        ---
        chain: MIDDLE
        start: api
        params: {{PLANT: , REGION: none}}
        steps: {{S: {{type: chain, chain: LEAF, after: start}}}}
        ---
        chain: LEAF
        start: api
        {head}
        params: {{PLANT: none, REGION: none}}
        steps: {{A: {leaf}}}
    """


def statuses(pc):
    return [run["status"] for run in pc.runs()]


def test_params_and_run_date_pass_down_and_max_runs_1_is_no_deadlock(pc):
    pc.write("pc.yaml", "max_runs: 1")
    pc.activate(nest("{run: echo $PLANT $REGION $PC_RUN_DATE >> ledger, after: start}"))
    pc("run", "TOP", "-p", "REGION=apac", "--date", "2027-01-04")
    assert pc.lines("ledger") == ["apac-1 apac 2027-01-04", "AFTER"]
    assert [run["parent"] for run in pc.runs()] == [None, 1, 2]
    assert [line[5:15].rstrip() for line in pc("log").stdout.splitlines()[1:]] == [
        "TOP",
        "└ MIDDLE",
        "  └ LEAF",
    ]


def test_cancel_reaches_the_subchains(pc):
    pc.activate(nest(UNTIL_GO))
    pc.start("TOP")
    pid = int(wait_until(lambda: pc.lines("pid"))[0])
    pc("cancel", "TOP")
    assert statuses(pc) == ["cancelled"] * 3
    assert not is_alive(pid)
    pc.write("go", "")
    pc("repair", "TOP")
    assert statuses(pc) == ["success"] * 3


def test_a_meta_chain_waits_with_its_subchain_and_is_superseded_with_it(pc):
    pc.activate(nest("{type: interrupt, event: GO, after: start}"))
    pc.wait_for(pc.start("TOP"), "waiting")
    wait_until(lambda: not pc.processes())
    pc.wait_for(pc.start("TOP"), "waiting")
    pc("event", "raise", "GO")
    pc.wait("TOP")
    assert statuses(pc) == ["superseded"] * 3 + ["success"] * 3


def test_a_subchain_with_overlap_skip_that_is_running_queues_for_its_meta_chain(pc):
    pc.activate(nest(UNTIL_GO, "overlap: skip"))
    pc.start("LEAF")
    pc.start("TOP")
    wait_until(lambda: statuses(pc) == ["running", "waiting", "waiting", "queued"])
    pc.write("go", "")
    pc.wait("TOP")
    assert statuses(pc) == ["success"] * 4


def test_the_timeout_of_a_chain_step_ends_its_waiting_subchain(pc):
    pc.activate("""
        chain: TOP
        start: api
        steps: {S: {type: chain, chain: LEAF, timeout: 1s, after: start}}
        ---
        chain: LEAF
        start: api
        steps: {W: {type: interrupt, event: NEVER, after: start}}
    """)
    assert "timed out" in steps_of(pc.json("run", "TOP", code=1))["S"]["reason"]
    assert statuses(pc) == ["failed", "cancelled"]


def test_repairing_the_meta_chain_or_the_subchain_mends_both(pc):
    pc.activate(nest("{run: test -e ok.$PC_RUN_DATE, after: start}"))
    for day, repaired in (("2027-01-04", "TOP"), ("2027-01-05", "LEAF")):
        assert "of LEAF: exit code 1" in pc("run", "TOP", "--date", day, code=1).stdout
        pc.write(f"ok.{day}", "")
        pc("repair", repaired)
        pc.wait("TOP")
    assert statuses(pc) == ["success"] * 6


def test_a_step_that_calls_pc_run_lends_its_place_and_its_lock(pc):
    pc.write("pc.yaml", "max_runs: 1")
    pc.activate("""
        chain: OUTER
        start: api
        steps: {A: {run: pc run INNER, lock: L, after: start}}
        ---
        chain: INNER
        start: api
        steps:
          A: {run: "true", lock: L, after: start}
          LOOP: {run: pc run OUTER, may_fail: true, after: start}
    """)
    pc("run", "OUTER")
    assert [(run["chain"], run["parent"]) for run in pc.runs()] == [("OUTER", None), ("INNER", 1)]
    assert "inside its own run 1" in pc("log", "INNER", "LOOP").stdout


def test_a_range_of_dates_stops_at_the_first_red_day_and_says_how_to_go_on(pc):
    pc.activate(
        "chain: C\nstart: api\nparams: {P: x, TOKEN: x}\n"
        "steps: {A: {run: 'test $PC_RUN_DATE != 2027-01-03', after: start}}"
    )
    done = pc(
        "run", "C", "--date", "2027-01-01..2027-01-05", "-p", "P=a b", "-p", "TOKEN=correct-horse", code=1
    )
    assert statuses(pc) == ["success", "success", "failed"]
    rest = "pc run C --date 2027-01-04..2027-01-05 -p 'P=a b' -p TOKEN=\"${TOKEN:?}\""
    assert "pc repair 3" in done.stderr
    assert rest in done.stderr
    assert rest in pc("skip", 3, "A").stdout
    assert len(pc.runs()) == 3
    days = pc.json("run", "C", "--date", "2027-01-02..2027-01-04", "--keep-going", code=1)
    assert [(day["date"][-1], day["status"]) for day in days] == [
        ("2", "success"),
        ("3", "failed"),
        ("4", "success"),
    ]


def test_a_range_of_dates_goes_on_in_the_background(pc):
    pc.activate(
        "chain: C\nstart: api\noverlap: allow\nsteps: {A: {run: echo $PC_RUN_DATE >> ledger, after: start}}"
    )
    pc.start("C", "--date", "2027-02-27..2027-03-01")
    wait_until(lambda: pc.lines("ledger") == ["2027-02-27", "2027-02-28", "2027-03-01"])


def test_an_installed_package_adds_a_process_type(pc, tmp_path):
    package = Path(__file__).parent.parent / "example_plugin"
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*install, "--target", tmp_path / "site", package], check=True, capture_output=True)
    pc.write(
        "chains/c.yaml",
        "chain: C\nstart: api\nsteps:\n  A: {type: count_lines, file: data.txt, at_least: 2, after: start}",
    )
    assert "no process type count_lines" in pc("check", code=1).stdout
    pc.env["PYTHONPATH"] = str(tmp_path / "site")
    assert "count_lines" in pc("types").stdout
    pc("activate")
    pc.write("data.txt", "one\n")
    assert "data.txt has 1 lines" in pc("wait", pc.start("C"), code=1).stdout
    pc.write("data.txt", "one\ntwo\n")
    run = pc.json("repair", "C")
    assert (statuses_of(run), run["steps"][0]["outputs"]) == ({"A": "success"}, {"lines": "2"})


def test_a_range_whose_chain_is_deactivated_is_not_green(pc):
    pc.activate("chain: C\nstart: api\nsteps: {A: {run: pc deactivate C, after: start}}")
    assert "2027-01-02..2027-01-03" in pc("run", "C", "--date", "2027-01-01..2027-01-03", code=1).stderr


def test_a_lock_is_lent_to_the_run_that_a_steps_own_run_queues_behind(pc):
    pc.activate("""
        chain: X
        start: api
        steps: {A: {run: "touch here; until [ -e go ]; do sleep 0.02; done; pc run Y", lock: L, after: start}}
        ---
        chain: Y
        start: api
        steps: {A: {run: "true", lock: L, after: start}}
    """)
    pc.start("X")
    wait_until((pc.root / "here").exists)
    pc.start("Y")
    pc.write("go", "")
    pc.wait("X")


def test_a_step_cannot_start_its_own_chain_in_the_background_either(pc):
    pc.activate("chain: C\nstart: api\nsteps: {A: {run: pc start C, after: start}}")
    assert "inside its own run 1" in pc("run", "C", code=1).stdout


def test_rollback_refuses_a_version_whose_subchain_is_gone(pc):
    text = nest("{run: 'true', after: start}")
    pc.activate(text)
    pc.activate(text.replace("LEAF", "TWIG"))
    assert "pc rollback LEAF" in pc("rollback", "MIDDLE", code=2).stderr
    pc("rollback", "LEAF")
    pc("rollback", "MIDDLE")
