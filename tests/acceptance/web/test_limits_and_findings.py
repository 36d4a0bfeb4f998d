"""What `pc serve` tells of other chains, of a raise that does nothing, and of findings that have no run."""

import html
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.driver import Project, wait_until
from tests.serving import Server

CHAINS = """
chain: SALES
start: api
params: {NOTE: none}
param_patterns: {NOTE: '[\\w ]+'}
steps:
  WAIT: {after: start, type: interrupt, event: BOTH}
---
chain: SALES_QUEUED
start: api
steps:
  HOLD: {after: start, run: 'until test -e released; do sleep 0.1; done', lock: ERP}
---
chain: SALES_BROKEN
start: api
steps:
  LOAD: {after: start, run: 'false', lock: ERP}
---
chain: SALES_FILE
start: {file: 'sales/*.csv'}
steps: {GO: {after: start, run: 'echo "$PC_FILE" >> seen'}}
---
chain: SALES_LOCKING
start: {event: LOCK}
steps: {GO: {after: start, run: 'false', lock: DWH}}
---
chain: SALES_SHARED
start: api
steps: {GO: {after: start, run: 'false'}}
---
chain: PAYROLL_RIVAL
start: api
steps: {GO: {after: start, run: 'true', lock: dwh}, SUB: {after: start, type: chain, chain: SALES_SHARED}}
---
chain: SALES_INNER
start: api
overlap: allow
steps: {GO: {after: start, run: 'false', for_each: {N: [a, b, c]}}}
---
chain: PAYROLL_OUTER
start: api
steps: {SUB: {after: start, type: chain, chain: SALES_INNER}}
---
chain: SALES_WARNS
start: api
steps: {GO: {after: start, run: 'echo odd >> $PC_WARNINGS'}}
---
chain: PAYROLL_CALLS
start: api
steps: {SUB: {after: start, type: chain, chain: SALES_WARNS}}
---
chain: SALES_PLANT
start: {event: PLANT_DONE}
params: {PLANT: "1000"}
steps: {GO: {after: start, run: 'true'}}
---
chain: SALES_ASKS
start: api
steps: {OK: {after: start, type: approval, text: Go on}}
---
chain: PAYROLL_FOLLOWER
start: {after_chain: SALES}
params: {NOTE: none}
steps:
  GO: {after: start, run: 'true'}
"""
STARTS = {
    "PAYROLL_FILES": "{file: 'inbox/*.csv'}",
    "PAYROLL_DUE": "{every: 1s}",
    "PAYROLL_UNSCHEDULED": "{event: [BOTH, LOST]}",
    "PAYROLL_FORGOTTEN": "{every: 1s}",
    "SALES_FORGOTTEN": "{every: 1s}",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It has no daemon. `operator` may see all chains, and `sales` only SALES*."""
    pc = Project(tmp_path_factory.mktemp("limits").resolve())
    pc.write("pc.yaml", "autostart: false\n")
    steps = "steps: {GO: {after: start, run: 'true'}}"
    pc.activate(
        CHAINS + "".join(f"---\nchain: {name}\nstart: {on}\n{steps}\n" for name, on in STARTS.items())
    )
    pc("schedule", "PAYROLL_FOLLOWER", "PAYROLL_FILES", "PAYROLL_DUE", code=None)
    try:
        with Server(pc) as server:
            operator = server.client(server.token("operator", "operator"))
            sales = server.client(server.token("sales", "operator", "SALES*"))
            yield SimpleNamespace(pc=pc, operator=operator, sales=sales)
    finally:
        pc.close()


def test_a_limited_token_sees_no_fault_of_another_chain_nor_that_it_is_due(site):
    (site.pc.root / "inbox").symlink_to("inbox")  # a loop, which not even root can read
    wait_until(lambda: "PAYROLL_DUE has been due" in site.operator.get("/api/status").text)
    assert len(site.operator.get("/api/status").json()["health"]) == 1
    assert site.sales.get("/api/status").json()["health"] == []
    for path in ("/api/status", "/", "/metrics"):
        assert "PAYROLL" in site.operator.get(path).text
        assert "PAYROLL" not in site.sales.get(path).raise_for_status().text


def test_a_follower_must_allow_a_value_too_and_is_named_only_to_who_may_see_it(site):
    body = {"params": {"NOTE": "two words"}}
    whole, limited = (each.post("/api/chains/SALES/runs", json=body) for each in (site.operator, site.sales))
    assert (whole.status_code, limited.status_code) == (400, 400)
    assert "PAYROLL_FOLLOWER" in whole.text and "PAYROLL" not in limited.text
    assert site.operator.get("/api/runs?chain=SALES").json() == []


@pytest.mark.parametrize("event", ["LOST", "LOSTT", "BOTH"])
def test_a_raise_that_starts_nothing_says_why_as_the_command_line_does(site, event):
    remarks = site.operator.post(f"/api/events/{event}").json()["remarks"]
    assert remarks and remarks == site.pc("event", "raise", event).stderr.splitlines()


def test_the_remarks_on_a_raise_name_no_chain_outside_the_token(site):
    (remark,) = site.sales.post("/api/events/BOTH").json()["remarks"]
    assert "SALES.WAIT" in remark and "PAYROLL" not in remark


def test_a_finding_with_no_run_is_acknowledged_alone_and_only_within_the_token(site):
    def forgotten():
        findings = site.operator.get("/api/status").json()["findings"]
        return {each["chain"] for each in findings if each["kind"] == "unscheduled"}

    def form_of(chain):
        link = re.search(rf'"(/actions/ack\?target={chain}&[^"]+)', site.operator.get("/").text)[1]
        form = site.operator.get(html.unescape(link)).text
        return dict(re.findall(r'hidden" name="(\w+)" value="([^"]*)', form)) | {"reason": "known"}

    wait_until(lambda: forgotten() == {"SALES_FORGOTTEN", "PAYROLL_FORGOTTEN"})
    other = form_of("PAYROLL_FORGOTTEN")
    assert site.sales.post("/actions/ack", data=other).status_code == 403
    site.sales.post("/actions/ack", data=other | {"target": "SALES_FORGOTTEN"})
    assert len(forgotten()) == 2
    assert site.sales.post("/actions/ack", data=form_of("SALES_FORGOTTEN")).headers["Location"] == "/"
    assert forgotten() == {"PAYROLL_FORGOTTEN"}
    assert re.search(r"\d+ findings? needs? attention", site.operator.get("/").text)

    findings = site.operator.get("/api/status").json()["findings"]
    (body,) = [{"finding": each["id"]} for each in findings if each["kind"] == "unscheduled"]
    path = "/api/chains/payroll_forgotten/ack"
    assert site.sales.post(path, json=body).status_code == 403
    assert [site.operator.post(path, json=bad).status_code for bad in ({}, {"finding": ""})] == [400, 400]
    assert [site.operator.post(path, json=body).json()["acknowledged"] for _ in range(2)] == [True, False]
    assert forgotten() == set()


def test_a_limited_token_cannot_take_a_lock_or_a_subchain_that_another_chain_needs(site):
    site.pc("schedule", "SALES_LOCKING")
    paths = ["events/LOCK"]
    for chain in ("SALES_LOCKING", "SALES_SHARED"):
        paths += [f"chains/{chain}/runs", f"runs/{site.pc.json('run', chain, code=1)['id']}/repair"]
    for answer in (site.sales.post(f"/api/{path}") for path in paths):
        assert answer.status_code == 403 and "could hold up" in answer.text and "PAYROLL" not in answer.text


def test_a_subchain_of_another_chain_is_neither_acted_on_nor_traced_to_its_caller(site):
    outer = site.pc.wait(site.pc.start("PAYROLL_OUTER"), "failed")["id"]
    inner, clients = outer + 1, (site.operator, site.sales)
    for verb in ("ack", "repair", "skip", "cancel"):
        body = {"step": "GO"} if verb == "skip" else {}
        assert site.sales.post(f"/api/runs/{inner}/{verb}", json=body).status_code == 403, verb
    assert not re.search(rf"/actions/|#{outer}<|part of", site.sales.get(f"/runs/{inner}").text)
    for path in ("/?q=inner", f"/runs/{inner}"):
        assert ["It takes a wider token" in each.get(path).text for each in clients] == [False, True]
    for path in ("/", "/api/status"):
        assert not re.search(rf"pc \w+ {outer}\b", site.sales.get(path).text)
    found = [
        {run for x in each.get("/api/status").json()["findings"] for run in x["runs"]} for each in clients
    ]
    assert [each & {outer, inner} for each in found] == [{outer}, {inner}]
    parents = [each.get(f"/api/runs/{inner}").json()["parent"] for each in clients]
    assert parents == [outer, None]
    assert "; 2 more items too" in site.operator.get("/?q=outer").text

    site.operator.post(f"/api/runs/{inner}/ack", json={"reason": "known"}).raise_for_status()
    note = site.pc.run(outer)["journal"][-1]
    assert (note["user"], note["action"]) == ("token operator", f"acknowledged, with run {inner}")


def test_a_limited_token_sees_the_warnings_of_its_chain_though_another_has_called_it(site):
    outer = site.pc.wait(site.pc.start("PAYROLL_CALLS"))["id"]
    for client, run in ((site.operator, outer), (site.sales, outer + 1)):
        assert [each["run"] for each in client.get("/api/status").json()["warnings"]] == [run]


def test_whoever_raises_an_event_hears_of_a_param_that_no_chain_takes(site):
    site.pc("schedule", "SALES_PLANT")
    said = "The param PLANTT has no effect: no chain that {} starts has it."
    body = {"params": {"PLANTT": "2000", "plant": "3000"}}
    hinted = said.format("PLANT_DONE") + " Did you mean PLANT?"
    assert site.sales.post("/api/events/PLANT_DONE", json=body).json()["remarks"] == [hinted]
    assert said.format("BOTH") in site.sales.post("/api/events/BOTH", json=body).json()["remarks"]
    assert "PLANTT has no effect" in site.pc("event", "raise", "BOTH", "-p", "PLANTT=2000").stderr


def test_a_start_for_a_future_date_is_warned_of_and_is_no_night_of_the_summary(site):
    form = site.operator.get("/actions/start?target=SALES_FORGOTTEN&date=2162-12-31").text
    fields = dict(re.findall(r'hidden" name="(\w+)" value="([^"]*)', form))
    done = site.operator.post("/actions/start", data=fields | {"date": "2162-12-31", "reason": "typo"})
    page = site.operator.get(done.headers["Location"]).text
    assert re.search(r'id="told" class="card trouble warning".*2162-12-31 is in the future', page)
    assert "2162" not in site.operator.get("/summary").text
    for date, is_told in (("2162-12-31", True), ("today", False)):
        assert ("in the future" in site.pc("run", "SALES_FORGOTTEN", "--date", date).stderr) == is_told


def test_runs_are_found_by_a_part_of_a_name_and_an_operator_is_told_who_may_approve(site):
    run = site.pc.wait_for(site.pc.start("SALES_ASKS"), "waiting")["id"]
    for typed, is_found in (("les_as", True), ("sales_a*", True), ("sales", False)):  # SALES is a chain
        assert (f'id="run-{run}"' in site.sales.get(f"/runs?chain={typed}").text) == is_found
    assert "It takes an approver" in site.sales.get(f"/runs/{run}").text


def test_a_start_takes_only_a_file_on_which_the_chain_starts(site):
    site.pc.write("sales/a.csv", "")
    bodies = [{"file": each} for each in ("pc.yaml", "sales/../pc.yaml", "", "sales/a.csv")]
    answers = [site.sales.post("/api/chains/SALES_FILE/runs", json=each) for each in bodies]
    assert [each.status_code for each in answers] == [400, 400, 400, 201]
    site.pc.wait_for(answers[-1].json()["id"], "success")
    site.pc("run", "SALES_FILE", "--draft", "--file", "pc.yaml")
    assert site.pc.lines("seen") == [str(site.pc.root / each) for each in ("sales/a.csv", "pc.yaml")]


def test_the_gantt_chart_keeps_a_failed_attempt_while_its_repair_waits(site):
    run = site.pc.json("run", "SALES_BROKEN", code=1)["id"]
    holder = site.pc.start("SALES_QUEUED")
    wait_until(lambda: site.pc.run(holder)["steps"][0]["status"] == "running")
    site.operator.post(f"/api/runs/{run}/repair").raise_for_status()
    page = wait_until(lambda: "for lock ERP" in (text := site.operator.get(f"/runs/{run}").text) and text)
    site.pc.write("released", "")
    assert 'class="lane"' in page
    site.pc.wait_for(run, "failed")


def test_without_the_extra_serve_says_how_to_install_it(tmp_path):
    (tmp_path / "pc.yaml").touch()
    hidden = "import runpy, sys; sys.modules.update(starlette=None, uvicorn=None)"
    command = [sys.executable, "-c", f"{hidden}; runpy.run_module('pcli', run_name='__main__')", "serve"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "'.[web]'" in done.stderr, done.stderr


BUSY = """
chain: BUSY
start: {event: MORE}
overlap: allow
steps: {HOLD: 'test ! -e broken && until test -e released; do sleep 0.1; done'}
---
chain: BUSY_FIRST
start: api
steps: {GO: 'true'}
---
chain: BUSY_NEXT
start: {after_chain: BUSY_FIRST}
overlap: allow
steps: {HOLD: 'until test -e released; do sleep 0.1; done'}
---
chain: OTHER
start: api
steps: {GO: 'true'}
"""


def test_whatever_a_limited_token_sets_to_work_takes_at_most_half_of_max_runs(pc):
    pc.write("pc.yaml", "max_runs: 2")
    pc.activate(BUSY)
    pc("schedule")
    broken = pc.write("broken", "")
    failed = pc.wait(pc.start("BUSY"), "failed")["id"]
    broken.unlink()
    with Server(pc) as server:
        busy = server.client(server.token("busy", "operator", "BUSY*"))
        other = server.client(server.token("other", "operator", "OTHER"))
        first = pc.wait(busy.post("/api/chains/BUSY_FIRST/runs").json()["id"])["id"]
        pc.wait_for(first + 1, "running")
        queued = [busy.post("/api/chains/BUSY/runs").json()["id"] for _ in range(3)]
        queued += busy.post("/api/events/MORE").json()["started"]
        queued.append(busy.post(f"/api/runs/{failed}/repair").json()["id"])
        for run in queued:
            assert (
                "a limited token's runs may take only 1 of the 2 places" in pc("why", run, code=None).stdout
            )
        pc.wait(pc.start("OTHER"))
        pc.wait(other.post("/api/chains/OTHER/runs").json()["id"])
    assert {pc.run(run)["status"] for run in queued} == {"queued"}
    pc.write("released", "")
    for run in queued:
        pc.wait(run)
