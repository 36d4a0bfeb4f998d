"""`if`, the run's trigger in conditions, `retry` with `on` and `max_wait`, and connections in `env`."""

from tests.acceptance.test_workers import farm  # noqa: F401
from tests.driver import statuses_of, steps_of
from tests.redis_server import broker  # noqa: F401

CONDITIONAL = """
chain: C
start: api
params: {FULL: "no"}
steps:
  FULL: {type: interrupt, delay: 1h, if: params.FULL, after: start}
  NEXT: {run: test -e mended, if: run.trigger == "manual" and env.MOOD == "good", after: FULL}
  OLD: {run: "true", if: run.is_backfill, after: start}
  CALL: {type: chain, chain: SUB, after: start}
---
chain: SUB
start: api
steps:
  OLD: {run: echo $PC_RUN_DATE >> old, if: run.is_backfill and run.trigger == "parent", after: start}
"""


def test_a_false_if_skips_its_step_and_a_repair_does_not_judge_it_again(pc):
    pc.activate(CONDITIONAL)
    assert statuses_of(pc.json("simulate", "C", env={"MOOD": "good"})) == {
        "FULL": "skipped", "NEXT": "success", "OLD": "skipped", "CALL": "success",
    }  # fmt: skip
    assert statuses_of(pc.json("run", "C", code=1, env={"MOOD": "good"})) == {
        "FULL": "skipped", "NEXT": "failed", "OLD": "skipped", "CALL": "success",
    }  # fmt: skip
    pc.write("mended", "")
    assert statuses_of(pc.json("repair", "C", env={"MOOD": "bad"}))["NEXT"] == "success"
    assert pc.json("forecast", "C", env={"MOOD": "good"})["seconds"] < 3600


def test_an_if_that_lacks_a_value_fails_its_step_and_a_past_date_is_a_backfill(pc):
    pc.activate(CONDITIONAL)
    run = pc.json("run", "C", "--date", "2020-01-05", code=1)
    assert (statuses_of(run)["NEXT"], statuses_of(run)["OLD"]) == ("failed", "success")
    assert pc.lines("old") == ["2020-01-05"]
    assert statuses_of(pc.json("repair", "C", env={"MOOD": "bad"}))["NEXT"] == "skipped"


def test_only_the_listed_exit_codes_are_retried_and_no_pause_passes_max_wait(pc):
    pc.activate("""
        chain: C
        start: api
        step_defaults: {retry: {times: 2, on: [75, 76], wait: 1h, backoff: 2, max_wait: 10ms}}
        steps:
          LISTED: {run: exit 75, after: start}
          OTHER: {run: exit 1, after: start}
    """)
    steps = steps_of(pc.json("run", "C", code=1))
    assert (steps["LISTED"]["attempts"], steps["OTHER"]["attempts"]) == (3, 1)


def test_a_step_gets_a_connections_url_and_its_password_is_masked(pc):
    pc.write("pc.yaml", "connections: {erp: 'postgresql://etl:${env.LOGIN}@db/erp'}")
    pc.write(".env", "LOGIN=open/sesame")
    pc.activate("""
        chain: C
        start: api
        steps:
          A: {run: 'echo "$URL" | tee seen', env: {URL: "${connections.ERP}"}, after: start}
    """)
    pc("run", "C")
    assert pc.lines("seen") == ["postgresql://etl:open%2Fsesame@db/erp"]
    assert "etl:***@db" in pc("log", 1, "A").stdout


def test_a_remote_step_gets_the_connection_of_its_worker(farm):  # noqa: F811
    farm.settings("connections: {erp: 'postgresql://etl:of-the-scheduler@db/erp'}")
    farm.far.write(
        "pc.yaml", f"broker: {farm.broker.url}\nconnections: {{erp: 'postgresql://etl:of-the-worker@db/erp'}}"
    )
    farm.chain(A={"run": 'echo "$URL" | tee seen', "env": {"URL": "${connections.erp}"}})
    farm.worker()
    farm.pc("run", "C")
    assert farm.far.lines("seen") == ["postgresql://etl:of-the-worker@db/erp"]
    assert "etl:***@db" in farm.pc("log", 1, "A").stdout
