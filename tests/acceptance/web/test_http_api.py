"""The HTTP API: its answers, roles, limits and idempotency keys."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.driver import PC, Project, statuses_of, steps_of, wait_until
from tests.serving import Server

CHAINS = """
chain: SALES
start: api
overlap: allow
params: {N: "1", NOTE: none, API_KEY: none}
param_patterns: {note: '[\\w ]+'}
steps:
  SHOW: {after: start, run: 'echo "from=$ONLY_DAEMON$ONLY_SERVER" >> "$PC_OUTPUT"'}
---
chain: SALES_BROKEN
start: api
overlap: allow
steps:
  LOAD: {after: start, run: 'test -e mended-$PC_RUN_ID'}
---
chain: SALES_META
start: api
params: {NOTE: none}
param_patterns: {NOTE: '[\\w ]+'}
steps:
  PAY: {after: start, type: chain, chain: PAYROLL}
---
chain: SALES_ANY
start: api
params: [WHICH]
steps:
  RUN: {after: start, type: chain, chain: '${params.WHICH}'}
---
chain: PAYROLL
start: {event: PAY_DAY}
params: {NOTE: none}
steps:
  PAY: {after: start, run: 'echo salaries; false'}
---
chain: SALES_FEED
start: {event: [FEED, PAY_DAY, LATER]}
params: {NOTE: none}
param_patterns: {NOTE: '[\\w ]+'}
steps:
  GO: {after: start, run: 'true'}
---
chain: WAITER
start: api
steps:
  WAIT: {after: start, type: interrupt, event: LATER}
---
chain: CLOSE
start: api
overlap: allow
steps:
  OK: {after: start, type: approval, to: 'json://127.0.0.1:1/'}
---
chain: YEAR
start: api
overlap: allow
steps:
  MONTH: {after: start, type: chain, chain: CLOSE}
---
chain: PLANTS
start: api
steps:
  EACH: {after: start, type: chain, chain: CLOSE, for_each: {PLANT: [north]}}
  LOAD: {after: start, run: 'false', for_each: {PLANT: [north]}}
"""
ROLES = ("viewer", "approver", "operator")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server, with a client for each role and `sales`, an operator of SALES* only."""
    pc = Project(tmp_path_factory.mktemp("http").resolve())
    pc.activate(CHAINS)
    pc.write(".env", "ONLY_DAEMON=daemon\n")
    pc("schedule")
    try:
        with Server(pc, env={"ONLY_SERVER": "server"}) as server:
            tokens = {role: server.token(role, role) for role in ROLES}
            tokens["sales"] = server.token("sales", "operator", "SALES*")
            clients = {name: server.client(token) for name, token in tokens.items()}
            yield SimpleNamespace(pc=pc, server=server, tokens=tokens, **clients)
    finally:
        pc.close()


def started(site, chain, status, **body):
    answer = site.operator.post(f"/api/chains/{chain}/runs", json=body)
    assert answer.status_code == 201, answer.text
    return reaching(site, answer.json()["id"], status)


def reaching(site, run, status):
    return wait_until(lambda: (now := site.viewer.get(f"/api/runs/{run}").json())["status"] == status and now)


def newest(site):
    return [run["id"] for run in site.viewer.get("/api/runs?limit=1").json()]


def test_every_route_answers_each_role_as_it_should(site):
    from pcli.web.app import ROUTES

    clients = {None: site.server.client(), **{role: getattr(site, role) for role in ROLES}}
    for route in ROUTES:
        path = route.path_format.format_map(dict.fromkeys(route.param_convertors, "NO.SUCH"))
        method = "POST" if "POST" in getattr(route, "methods", ()) else "GET"
        if method == "POST" and not path.startswith("/api/"):  # the forms have tests of their own
            assert clients[None].post(path).status_code == 401, path
            continue
        allowed = ROLES if method == "GET" else [ROLES[1 if path.endswith(("approve", "reject")) else 2]]
        for role, client in clients.items():
            code = client.request(method, path).status_code
            if path in ("/healthz", "/sign-in"):
                assert code == (200 if path == "/healthz" else 401)
            elif role in allowed:
                assert code in ((400, 404) if "NO.SUCH" in path else (200,)), (path, role)
            else:
                assert code == (403 if role else 401), (path, role)


def test_a_start_has_the_json_of_the_command_line_and_nothing_of_the_servers_environment(site):
    params = {"n": 7, "NOTE": "two words", "API_KEY": "s3cr3t-value"}
    run = started(site, "sales", "success", params=params, date="2026-03-04", reason="asked for")
    assert run == site.pc.run(run["id"])
    assert (run["date"], run["params"]) == ("2026-03-04", {"N": "7", "NOTE": "two words", "API_KEY": "***"})
    assert steps_of(run)["SHOW"]["outputs"] == {"from": "daemon"}
    assert (run["journal"][0]["user"], run["journal"][0]["reason"]) == ("token operator", "asked for")
    assert site.viewer.get("/api/chains").json() == site.pc.json("list")
    assert site.viewer.get("/api/status").json().keys() == site.pc.json("status", code=None).keys()


def test_a_run_gets_the_environment_of_the_daemon_that_lives(pc):
    pc.activate(CHAINS.replace("echo", "umask > umask; echo", 1))
    subprocess.Popen([PC, "daemon", "run"], cwd=pc.root, env=pc.env | {"ONLY_DAEMON": "its-own"}, umask=0o027)
    wait_until(lambda: pc.json("status", code=None)["daemon"]["running"])
    with Server(pc, env={"ONLY_SERVER": "server"}) as server:
        server.client(server.token("erp", "operator")).post("/api/chains/SALES/runs")
    assert steps_of(pc.wait_for(1, "success"))["SHOW"]["outputs"] == {"from": "its-own"}
    assert pc.lines("umask") == ["0027"]


@pytest.mark.parametrize(
    "value", ["a[$(id)]", "a b", "../x", "a..b", "-rf", "a/b", "x@y.z", "1\n", "é", "\0"]
)
def test_a_value_that_is_not_plain_starts_nothing(site, value):
    before = newest(site)
    for path in ("/api/chains/SALES/runs", "/api/events/FEED", "/api/events/UNHEARD"):
        assert site.operator.post(path, json={"params": {"N": value}}).status_code == 400
    assert newest(site) == before


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        ("chains/SALES/runs", "a b", 201),
        ("chains/SALES/runs", "a;b", 400),
        ("chains/SALES/runs", "a.b", 400),  # plain, but the pattern counts
        ("chains/SALES_META/runs", "a b", 400),  # its subchain takes NOTE, and has no pattern
        ("events/FEED", "a b", 200),
        ("events/PAY_DAY", "a b", 400),
        ("events/LATER", "a b", 400),  # an interrupt would have it as an output
    ],
)
def test_a_pattern_counts_only_if_every_chain_that_gets_the_value_allows_it(site, path, value, code):
    assert site.operator.post(f"/api/{path}", json={"params": {"note": value}}).status_code == code


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("chains/SALES/runs", b"{", 400),
        ("chains/SALES/runs", b"[]", 400),
        ("chains/SALES/runs", b'{"params": ' + b"[" * 60_000, 400),
        ("chains/SALES/runs", b'{"param": {}}', 400),
        ("chains/SALES/runs", b'{"params": {"N": 1.10}}', 400),
        ("chains/SALES/runs", b'{"reason": "\xff"}', 400),
        ("chains/SALES/runs", b'{"reason": "\\u001b[2J"}', 400),
        ("chains/SALES/runs", b'{"date": "2027-01-01..2099-01-01"}', 400),
        ("chains/SALES/runs", b" " * 70_000, 413),
        ("chains/SALES_AN*/runs", b"", 404),
        ("events/FEED", b'{"params": {"a b": "1"}}', 400),
        ("runs/99999999999999999999999/ack", b"", 404),
        ("runs/1/explode", b"", 404),
    ],
    ids=lambda each: repr(each)[:40],
)
def test_bad_input_is_refused(site, path, body, code):
    assert site.operator.post(f"/api/{path}", content=body).status_code == code


@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-31"])
def test_a_date_at_the_end_of_time_is_refused_here_and_on_the_command_line(site, day):
    message = f"'{day}' is not between the years 1900 and 9899."
    assert site.operator.post("/api/chains/SALES/runs", json={"date": day}).json() == {"error": message}
    for typed in (day, f"{day}..{day}"):
        assert site.pc("start", "SALES", "--date", typed, code=2).stderr == f"pc: {message}\n"


@pytest.mark.parametrize("day", ["soon", ""])
def test_the_advice_on_a_bad_date_offers_no_range(site, day):
    error = site.operator.post("/api/chains/SALES/runs", json={"date": day}).json()["error"]
    assert error == f"'{day}' is not a date. Write it like 2027-01-04, or yesterday."


def test_a_refusal_has_the_message_of_the_command_line(site):
    answer = site.operator.post("/api/chains/SALES/runs", json={"params": {"NOTES": "1"}})
    assert f"pc: {answer.json()['error']}\n" == site.pc("start", "SALES", "-p", "NOTES=1", code=2).stderr


def test_an_operator_acknowledges_repairs_skips_cancels_and_pauses(site):
    first, second = (started(site, "SALES_BROKEN", "failed")["id"] for _ in range(2))
    site.operator.post(f"/api/runs/{first}/ack", json={"reason": "seen"}).raise_for_status()
    site.pc.write(f"mended-{first}", "")
    site.sales.post(f"/api/runs/{first}/repair", json={"reason": "mended"}).raise_for_status()
    notes = [(each["user"], each["reason"]) for each in reaching(site, first, "success")["journal"][1:]]
    assert notes == [("token operator", "seen"), ("token sales", "mended")]
    site.operator.post(f"/api/runs/{second}/skip", json={"step": "load"}).raise_for_status()
    assert statuses_of(reaching(site, second, "success")) == {"LOAD": "skipped"}
    waiting = started(site, "WAITER", "waiting")["id"]
    site.operator.post(f"/api/runs/{waiting}/cancel").raise_for_status()
    reaching(site, waiting, "cancelled")
    for verb, users in (("pause", ["token operator"]), ("resume", [])):
        site.operator.post(f"/api/chains/PAYROLL/{verb}").raise_for_status()
        assert [each["user"] for each in site.viewer.get("/api/status").json()["pauses"]] == users


def test_another_persons_pause_ends_only_if_the_request_names_that_person(site):
    def left_after(verb, **body):
        code = site.operator.post(f"/api/chains/PAYROLL/{verb}", json=body).status_code
        return code, [each["user"] for each in site.viewer.get("/api/status").json()["pauses"]]

    site.pc("pause", "PAYROLL")
    _, (person, token) = left_after("pause")
    assert [left_after("resume"), left_after("resume")] == [(200, [person]), (400, [person])]
    left_after("pause")
    assert [left_after("resume", by=person), left_after("resume")] == [(200, [token]), (200, [])]


def test_only_an_answer_gets_past_an_approval(site):
    year = started(site, "YEAR", "waiting")
    close = steps_of(year)["MONTH"]["subchain_run"]
    for run, step in ((year["id"], "month"), (close, "OK")):
        for verb in ("skip", "cancel"):
            answer = site.operator.post(f"/api/runs/{run}/{verb}", json={"step": step, "reason": "hurry"})
            assert answer.status_code == 403
    of_year = site.server.client(site.server.token("of-year", "approver", "YEAR"))
    assert of_year.post(f"/api/runs/{year['id']}/approve").status_code == 403
    assert site.approver.post(f"/api/runs/{close}/approve", json={"wait_id": "0.0.0"}).status_code == 400
    site.approver.post(f"/api/runs/{close}/reject", json={"reason": "no"}).raise_for_status()
    reaching(site, year["id"], "failed")
    assert site.operator.post(f"/api/runs/{year['id']}/skip", json={"step": "MONTH"}).status_code == 403
    site.operator.post(f"/api/runs/{year['id']}/repair").raise_for_status()
    reaching(site, close, "waiting")
    site.approver.post(f"/api/runs/{close}/approve", json={"reason": "agreed"}).raise_for_status()
    outputs = steps_of(reaching(site, close, "success"))["OK"]["outputs"]
    assert outputs == {"by": "token approver", "reason": "agreed"}


@pytest.mark.parametrize(
    ("verb", "status", "typed", "output"),
    [
        ("approve", "success", "Summen geprüft: 2027-01-04 ok.", "Summen geprüft: 2027-01-04 ok."),
        ("approve", "success", "a[$(touch x)] `id`;'*'", "a___touch x__ _id_____"),
        ("reject", "failed", "-f ../../x --all me@example.com", "_f _.__._x _-all me_example.com"),
    ],
)
def test_later_steps_get_only_plain_words_of_a_reason_and_the_journal_all(site, verb, status, typed, output):
    run = started(site, "CLOSE", "waiting")["id"]
    site.approver.post(f"/api/runs/{run}/{verb}", json={"reason": typed}).raise_for_status()
    ended = reaching(site, run, status)
    assert steps_of(ended)["OK"]["outputs"]["reason"] == output
    assert typed in [note["reason"] for note in ended["journal"]]


def test_an_item_can_be_skipped_unless_it_holds_an_approval(site):
    run = started(site, "PLANTS", "waiting")["id"]
    for step, code in (("EACH[north]", 403), ("EACH", 403), ("LOAD[north]", 200)):
        assert site.operator.post(f"/api/runs/{run}/skip", json={"step": step}).status_code == code


def test_a_limited_token_neither_sees_nor_reaches_other_chains(site):
    meta = started(site, "SALES_META", "failed")
    payroll, before = steps_of(meta)["PAY"]["subchain_run"], newest(site)
    posts = ["chains/PAYROLL/runs", "chains/PAYROLL/pause", "chains/SALES_META/runs", "chains/SALES_ANY/runs"]
    posts += ["events/PAY_DAY", "events/LATER", "events/UNHEARD", "runs/PAYROLL/ack"]
    posts += [f"runs/{run}/{verb}" for run in (meta["id"], payroll) for verb in ("repair", "cancel", "ack")]
    assert {path: site.sales.post(f"/api/{path}").status_code for path in posts} == dict.fromkeys(posts, 403)
    assert site.sales.get(f"/api/runs/{payroll}").status_code == 403
    assert newest(site) == before
    site.operator.post("/api/chains/PAYROLL/pause")
    for path in ("chains", "runs", "runs?chain=*", "status"):
        assert '"PAYROLL"' in site.viewer.get(f"/api/{path}").text
        limited = site.sales.get(f"/api/{path}").text
        assert '"SALES_META"' in limited and '"PAYROLL"' not in limited
    site.operator.post("/api/chains/PAYROLL/resume")
    assert len(site.sales.post("/api/events/FEED").json()["started"]) == 1


def test_pages_of_runs_lead_through_all_of_them(site):
    for _ in range(3):
        started(site, "SALES", "success")
    seen, path = [], "/api/runs?chain=sales&status=success&limit=2"
    while path:
        page = site.viewer.get(path)
        seen, path = seen + page.json(), page.links.get("next", {}).get("url")
    assert seen == site.pc.runs("--chain", "SALES", "--status", "success")[::-1]
    for query in ("limit=0", "limit=501", "before=x", "status=green", "page=2"):
        assert site.viewer.get(f"/api/runs?{query}").status_code == 400


def test_a_repeated_key_starts_nothing_twice_also_at_once_after_a_restart_and_after_a_prune(pc):
    pc.activate(CHAINS)
    pc("schedule", "SALES_FEED")

    def post(client, path="chains/SALES/runs", key="night-1", **body):
        return client.post(f"/api/{path}", json=body, headers={"Idempotency-Key": key})

    with Server(pc) as server, ThreadPoolExecutor(6) as threads:
        token = server.token("erp", "operator")
        client = server.client(token)
        assert post(client, params={"N": "a b"}).status_code == 400  # a refusal does not use the key up
        answers = list(threads.map(post, [client] * 6))
        assert {(each.status_code, each.json()["id"]) for each in answers} == {(201, 1)}
        assert sum("Idempotent-Replayed" in each.headers for each in answers) == 5
        assert post(client, "events/FEED", "feed-1").json()["started"] == [2]
        server.process.kill()
    pc("run", "SALES")
    pc.wait_for(1, "success")
    pc("prune", "--older-than", "0s")
    pc("log", 1, code=2)
    with Server(pc) as server:
        client = server.client(token)
        assert post(client).json()["id"] == 1
        assert post(client, "events/FEED", "feed-1").json()["started"] == [2]
        assert post(client, params={"N": "2"}).status_code == 400
        assert post(server.client(server.token("other", "operator"))).json()["id"] == 4


def test_the_description_has_every_route_and_fits_the_answers(site):
    from jsonschema import validate

    from pcli.web.app import ROUTES

    described = site.viewer.get("/api/openapi.json").json()
    assert {each.path for each in ROUTES if each.path.startswith("/api/")} <= described["paths"].keys()
    assert "from" in described["components"]["schemas"]["RepairBody"]["properties"]
    for method, path, name in [
        ("post", "/api/chains/{name}/runs", "SALES"),
        ("post", "/api/chains/{name}/resume", "SALES"),
        ("post", "/api/events/{name}", "FEED"),
        *(("get", f"/api/{each}", "SALES") for each in ("status", "chains", "runs", "runs/{id}")),
    ]:
        answer = site.operator.request(method, path.format(name=name, id=name))
        content = described["paths"][path][method]["responses"][str(answer.status_code)]["content"]
        validate(
            answer.json(), content["application/json"]["schema"] | {"components": described["components"]}
        )


def test_a_pattern_and_a_url_that_cannot_work_are_refused_by_the_check(pc):
    pc.write("chains/sales.yaml", CHAINS.split("---")[0].replace("[\\w ]+", "[a-"))
    assert [(each["code"], each["line"]) for each in pc.json("check", code=None)] == [("bad-value", 5)]
    pc.write("pc.yaml", "url: https://example.com/pc/../x\n")
    assert "pc.yaml:1" in pc("serve", "--port", 0, code=2).stderr


def test_with_a_url_a_message_links_to_its_run(pc, web):
    pc.write("pc.yaml", f"url: https://pc.test/\nchain_defaults: {{notify: '{web.url}'}}\n")
    pc.activate(CHAINS.split("---")[1])
    pc("run", "SALES_BROKEN", code=1)
    assert "https://pc.test/runs/1" in str(wait_until(lambda: web.received))


def test_a_missing_param_gets_advice_for_a_request_and_an_empty_one_counts_as_on_the_command_line(site):
    message = "SALES_ANY needs a value for the param WHICH."
    error = site.operator.post("/api/chains/SALES_ANY/runs").json()["error"]
    assert error == f"{message} It has no default, so the request must give one."
    assert message in site.pc("start", "SALES_ANY", code=2).stderr
    by_http = started(site, "SALES_ANY", "failed", params={"which": ""})
    assert by_http["params"] == site.pc.json("run", "SALES_ANY", "-p", "WHICH=", code=1)["params"]


@pytest.mark.parametrize("value", [1.5, True, None, ["a"]])
def test_a_value_of_the_wrong_type_is_refused_by_its_name(site, value):
    for path in ("/api/chains/SALES/runs", "/api/events/FEED"):
        answer = site.operator.post(path, json={"params": {"N": 1, "NOTE": value}})
        assert answer.status_code == 400
        assert answer.json()["error"].startswith("the value of NOTE must be text or a whole number.")
