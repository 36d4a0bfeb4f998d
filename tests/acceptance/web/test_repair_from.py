"""Repairing from a step that succeeded: the advice after a failed gate, the API and the pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, driven_chromium, signed_in
from tests.driver import PATIENCE, needs, steps_of

CHAINS = """
chain: SALES
start: api
steps:
  OTHER: {type: infopackage, file: o.csv, optional: true, fields: {n: integer}, target: other, after: start}
  LOAD:
    {type: infopackage, file: sales.csv, settle: 0s, changed: replace, fields: {id: integer, amount: integer},
     target: psa, after: OTHER}
  MOVE: {type: dtp, source: psa, target: cube, after: LOAD}
  GATE: {type: quality, table: cube, expect: {require: {positive: amount >= 0}}, after: MOVE}
  PUBLISH: {run: 'true', after: GATE}
---
chain: NIGHT
start: api
steps:
  SUB: {type: chain, chain: SALES, after: start}
---
chain: SCRIPTED
start: api
steps:
  A: {type: infopackage, file: a.csv, optional: true, fields: {n: integer}, target: a, after: start}
  B: {type: infopackage, file: b.csv, optional: true, fields: {n: integer}, target: b, after: start}
  JOIN: {type: sql, sql: create table joined (n integer), after: [A, B]}
  GATE: {type: quality, table: joined, expect: {not_null: [n]}, after: JOIN}
---
chain: NO_GATE
start: api
steps:
  A: {type: infopackage, file: c.csv, optional: true, fields: {n: integer}, target: c, after: start}
  FAIL: {run: 'false', after: A}
---
chain: PAY
start: api
overlap: allow
steps:
  PREPARE: {run: 'true', after: start}
  OK: {type: approval, after: PREPARE}
  BESIDE: {run: 'true', after: start}
  POST: {run: 'echo paid >> paid-$PC_RUN_ID', after: [OK, BESIDE]}
---
chain: YEAR
start: api
steps:
  MONTH: {type: chain, chain: PAY, after: start}
  CLOSE: {run: 'true', after: MONTH}
---
chain: FEED
start: api
steps:
  GET: {run: 'true', after: start}
---
chain: FOLLOWER
start: {after_chain: FEED}
steps:
  USE: {run: 'true', after: start}
"""
expect.set_options(timeout=PATIENCE * 1000)


def advice_of(pc, chain):
    done = pc("run", chain, code=1)
    return re.findall(r"pc repair (\d+) --from (\w+)", done.stdout + done.stderr)


def stopped_at_gate(pc, chain, order):
    """Gives the run and the step that the advice names. By then the file is corrected."""
    pc.write("sales.csv", f"id,amount\n{order},-5\n")
    (advice,) = advice_of(pc, chain)
    pc.write("sales.csv", f"id,amount\n{order},5\n")
    return advice


def repair_from(client, run, step):
    return client.post(f"/api/runs/{run}/repair", json={"from": step, "reason": "corrected"})


@pytest.mark.parametrize(("chain", "order"), [("SALES", 1), ("NIGHT", 2)])
def test_the_advice_after_a_failed_gate_loads_the_corrected_file(site, chain, order):
    run, load = stopped_at_gate(site.pc, chain, order)
    assert load == "LOAD"
    site.pc("repair", run, "--from", load)
    site.pc.wait(chain)


def test_behind_a_script_each_load_is_named_and_without_a_gate_none(site):
    assert [load for _, load in advice_of(site.pc, "SCRIPTED")] == ["A", "B"]
    assert advice_of(site.pc, "NO_GATE") == []


def test_only_an_operator_repairs_from_a_step(site):
    run, load = stopped_at_gate(site.pc, "SALES", 3)
    for role in ("viewer", "approver"):
        assert repair_from(getattr(site, role), run, load).status_code == 403
        browser = site.server.browser(site.tokens[role])
        fields = {"target": run, "from": load, "reason": "corrected"}
        assert browser.post("/actions/repair", data=fields).status_code == 403
        for path in (f"/runs/{run}", f"/runs/{run}/step?name=LOAD"):
            assert "/actions/repair" not in browser.get(path).text
    for step in ("", "NO_SUCH", "PUBLISH"):
        assert repair_from(site.operator, run, step).status_code == 400
    assert site.operator.post(f"/api/runs/{run}/skip", json={"from": load}).status_code == 400
    assert repair_from(site.operator, run, "load").status_code == 200
    steps = steps_of(site.pc.wait_for(run, "success"))
    assert (steps["OTHER"]["attempts"], steps["LOAD"]["attempts"]) == (1, 2)


def test_a_repair_from_a_step_neither_passes_an_approval_nor_uses_its_answer_twice(site):
    pc, run = site.pc, site.pc.start("PAY")
    for step in ("OK", "BESIDE"):
        pc.wait_for(run, "waiting")
        assert repair_from(site.operator, run, step).status_code == 200
    pc.wait_for(run, "waiting")
    assert repair_from(site.operator, run, "POST").status_code == 400
    site.approver.post(f"/api/runs/{run}/approve").raise_for_status()
    pc.wait_for(run, "success")
    for step in ("POST", "BESIDE"):
        refused = repair_from(site.operator, run, step)
        assert refused.status_code == 403 and "Repair from OK" in refused.text
    assert repair_from(site.operator, run, "PREPARE").status_code == 200
    assert steps_of(pc.wait_for(run, "waiting"))["OK"]["status"] == "waiting"
    assert pc.lines(f"paid-{run}") == ["paid"]


def test_an_answer_in_a_subchain_is_not_used_twice_either(site):
    run = site.pc.start("YEAR")
    site.pc.wait_for(run, "waiting")
    site.approver.post(f"/api/runs/{run}/approve").raise_for_status()
    site.pc.wait_for(run, "success")
    assert repair_from(site.operator, run, "CLOSE").status_code == 403
    assert repair_from(site.operator, run, "MONTH").status_code == 200
    assert steps_of(site.pc.wait_for(run, "waiting"))["CLOSE"]["status"] == "not_run"


def test_a_limited_token_is_not_told_of_another_chain_that_follows(site):
    site.pc("schedule", "FOLLOWER")
    limited = site.server.client(site.server.token("feed", "operator", "FEED"))
    for client, is_told in ((site.operator, True), (limited, False)):
        answer = repair_from(client, site.pc.json("run", "FEED")["id"], "GET")
        assert (answer.status_code, "FOLLOWER" in answer.text) == (200, is_told)


def test_the_repair_form_and_the_pages_lead_to_a_repair_from_the_load(site):
    needs(CHROMIUM, "Chromium")
    run, _ = stopped_at_gate(site.pc, "SALES", 4)
    with driven_chromium() as browser:
        page = signed_in(browser, f"{site.server.url}/runs/{run}", site.tokens["operator"])
        expect(page.locator("#step-GATE").get_by_role("link", name="Repair from LOAD")).to_be_visible()
        page.get_by_role("link", name="Repair run").click()
        page.get_by_role("dialog").get_by_role("link", name="Repair from LOAD").click()
        expect(page.get_by_role("dialog")).to_contain_text("LOAD and all that follows it run again")
        page.keyboard.type("the file is corrected\n")
        expect(page.locator("h1 .status")).to_have_class("status success")
        page.goto(f"{site.server.url}/runs/{run}/step?name=PUBLISH")
        page.get_by_role("link", name="Repair from here").click()
        page.get_by_label("Reason").fill("once more")
        page.keyboard.press("Enter")
        expect(page.locator("#step-PUBLISH")).to_contain_text("2 attempts")
