import pytest

from tests.driver import statuses_of, steps_of, wait_until

SALES = """
    chain: SALES
    start: api
    params: {MODE: delta, DB_PASSWORD: hunter2-hunter2}
    steps:
      LOAD: {run: 'echo LOAD >> ledger; test ! -e broken', after: start}
      TICKET: {run: 'true', after: {LOAD: error}}
      CHOOSE:
        type: decision
        branches: {full: params.MODE == "full" or run.is_last_day}
        otherwise: delta
        after: LOAD
      FULL: {run: 'true', after: {CHOOSE: full}}
      READY: {type: xor, after: [FULL, {CHOOSE: delta}]}
      TIDY: {run: 'true', after: end}
"""


@pytest.mark.parametrize(
    ("day", "fails"), [("2027-01-30", False), ("2027-01-31", False), ("2027-01-30", True)]
)
def test_a_simulation_runs_nothing_and_ends_as_the_real_run_does(pc, day, fails):
    pc.write("chains/sales.yaml", SALES)
    simulated = pc.json("simulate", "sales", "--date", day, *["--fail", "load"] * fails, code=int(fails))
    assert (pc.lines("ledger"), pc.runs()) == ([], [])
    pc.activate()
    if fails:
        pc.write("broken", "")
    real = pc.json("run", "SALES", "--date", day, code=int(fails))
    assert simulated.keys() == real.keys()
    for key in ("status", "date", "params"):
        assert simulated[key] == real[key]
    for key in ("status", "instances", "attempts"):
        assert [step[key] for step in simulated["steps"]] == [step[key] for step in real["steps"]]


def test_a_branch_is_chosen_by_name_or_by_its_condition(pc):
    pc.write("chains/sales.yaml", SALES)
    for options in (["--branch", "choose=FULL"], ["-p", "mode=full"]):
        run = pc.json("simulate", "SALES", "--date", "2027-01-04", *options)
        assert statuses_of(run)["FULL"] == "success"
        assert steps_of(run)["CHOOSE"]["outputs"] == {"branch": "full"}


def test_a_condition_on_an_output_takes_otherwise_and_says_so(pc):
    pc.write("chains/sales.yaml", SALES.replace('params.MODE == "full"', "steps.LOAD.rows > 5"))
    done = pc("simulate", "SALES")
    assert "CHOOSE is assumed to take delta" in done.stderr
    assert "would succeed" in done.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fail", "LAOD"], "Did you mean LOAD?"),
        (["--fail", "READY"], "cannot fail"),
        (["--branch", "CHOOSE=other"], "It has full, delta"),
        (["--branch", "LOAD=full"], "has no branches"),
    ],
)
def test_what_no_run_could_do_is_refused(pc, options, cause):
    pc.write("chains/sales.yaml", SALES)
    assert cause in pc("simulate", "SALES", *options, code=2).stderr


def test_a_logical_error_blocks_activation_but_can_be_simulated(pc):
    pc.write("chains/sales.yaml", SALES.replace("type: xor", "type: and"))
    (problem,) = pc.json("check", code=1)
    assert (problem["code"], problem["step"], problem["line"]) == ("never-runs", "READY", 13)
    pc("activate", code=1)
    assert statuses_of(pc.json("simulate", "SALES"))["READY"] == "not_run"


def test_a_forecast_comes_from_real_runs_and_follows_a_live_one(pc):
    pc.activate("""
        chain: C
        start: api
        deadline: 1h
        steps:
          SLOW: {run: 'sleep 0.5; while test -e hold; do sleep 0.05; done', after: start}
          QUICK: {type: or, after: start}
          LAST: {run: 'true', after: [SLOW, QUICK]}
    """)
    assert pc.json("forecast", "C")["seconds"] is None
    pc("run", "C")
    forecast = pc.json("forecast", "c")
    assert forecast["critical_path"] == ["SLOW", "LAST"]
    assert forecast["seconds"] >= 0.5
    assert forecast["margin"] == pytest.approx(3600 - forecast["seconds"], abs=0.01)
    hold = pc.write("hold", "")
    run = pc.start("C")
    wait_until(lambda: pc.json("forecast", run)["overdue_steps"] == ["SLOW"])
    assert f"Run {run} of C should end at" in pc("forecast", "C").stdout
    assert "to spare" in pc("forecast").stdout
    hold.unlink()
    pc.wait(run)
    assert "is not live" in pc("forecast", run, code=2).stderr
