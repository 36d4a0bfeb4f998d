"""The pages of `pc serve`: in Chromium as people use them, and by HTTP for roles and limits."""

import contextlib
import html
import re
import sqlite3
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.driver import PATIENCE, Project, statuses_of, wait_until
from tests.serving import Server

MARKUP = "<img src=x onerror=alert(1)>"
SECRET = "s3cr3t-value"
CHAINS = f"""
    chain: NIGHT
    description: {MARKUP}
    start: api
    params: {{PLANT: "1000", API_TOKEN: {SECRET}}}
    steps:
      FETCH: {{run: "echo once >> fetched-$PLANT", after: start}}
      LOAD: {{run: "test -e mended-$PLANT || {{ echo '{MARKUP}' $API_TOKEN; exit 7; }}", after: FETCH}}
      PUBLISH: {{run: "true", after: LOAD}}
    ---
    chain: CLOSE
    start: api
    steps:
      SIGN_OFF: {{type: approval, text: "May the books be closed?", after: start}}
      POST: {{run: "true", after: SIGN_OFF}}
    ---
    chain: TALK
    start: api
    steps:
      SAY:
        run: seq 300000; until test -e go; do sleep .1; done; echo more; until test -e end; do sleep .1; done
        after: start
    ---
    chain: FEED
    start: {{cron: "0 2 * * *"}}
    steps:
      READ:
        {{type: infopackage, file: a.csv, target: psa_a, fields: {{n: integer}}, max_errors: 1, after: start}}
"""
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("pages").resolve())) as pc:
        pc.write("a.csv", f"n\n1\n{MARKUP}\n2\n")
        pc.activate(CHAINS)
        with Server(pc) as server:
            tokens = {role: server.token(role, role) for role in ("viewer", "approver", "operator")}
            clients = {role: server.browser(token) for role, token in tokens.items()}
            yield SimpleNamespace(pc=pc, server=server, tokens=tokens, clients=clients, **clients)


def failed_run(site, plant):
    return site.pc.json("run", "NIGHT", "-p", f"PLANT={plant}", code=1)["id"]


def offered(client, path):
    """The verbs of the page's buttons."""
    answer = client.get(path)
    assert answer.status_code == 200, answer.text
    return set(re.findall(r'href="/actions/(\w+)', answer.text))


def filled(client, verb, **fields):
    seen = re.findall(r'name="seen" value="(\w+)', client.get(f"/actions/{verb}", params=fields).text)
    return {"reason": f"why {verb}", "seen": "".join(seen)} | fields


def send(client, verb, **fields):
    return client.post(f"/actions/{verb}", data=filled(client, verb, **fields))


def told_in_journal(site, run):
    return [(note["user"], note["reason"]) for note in site.pc.run(run)["journal"]]


def test_a_mornings_repair_by_keyboard(site, visit):
    page = visit(site.tokens["operator"])
    run = failed_run(site, "morning")
    page.get_by_role("article").get_by_role("link", name=f"#{run}").press("Enter")  # it came with no reload
    expect(page.locator("#step-LOAD pre")).to_have_text(f"{MARKUP} ***")
    expect(page.locator(".box.failed")).to_contain_text("LOAD")
    site.pc.write("mended-morning", "")
    page.get_by_role("link", name="Repair run").press("Enter")
    expect(page.get_by_role("dialog").get_by_label("Reason")).to_be_focused()
    page.keyboard.type("the table ")
    with page.expect_response(page.url):  # a refresh takes neither the text nor the focus
        pass
    page.keyboard.type("is back\n")
    expect(page.locator("h1 .status")).to_have_class("status success")
    expect(page.locator("#journal")).to_contain_text("the table is back")
    assert ("token operator", "the table is back") in told_in_journal(site, run)
    assert site.pc.lines("fetched-morning") == ["once"]


def test_an_approval_on_a_phone_in_the_dark(site, visit):
    run = site.pc.start("CLOSE")
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "has_touch": True}
    page = visit(site.tokens["approver"], **phone)
    page.get_by_role("link", name="Approve").tap()
    expect(page.get_by_role("dialog")).to_contain_text("May the books be closed?")
    page.get_by_label("Reason").fill("figures checked")
    page.get_by_role("button", name="Approve").tap()
    expect(page.locator("h1 .status")).to_have_class("status success")
    assert ("token approver", "figures checked") in told_in_journal(site, run)
    for path in (f"/runs/{run}", "/", "/chains/NIGHT", "/forecast", "/summary"):
        page.goto(site.server.url + path)
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
        expect(page.locator("img")).to_have_count(0)


def test_output_opens_at_its_end_and_grows_until_the_token_is_removed(site, visit):
    run = site.pc.start("TALK")
    page = visit(site.server.token("reader", "viewer"), f"/runs/{run}/step?name=SAY")
    output = page.get_by_role("region", name="Output")
    expect(output).to_contain_text("300000")
    site.pc.write("go", "")
    expect(output).to_contain_text("more")
    assert len(output.text_content()) < 100_000
    assert output.evaluate(
        "box => box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 2"
    )
    site.pc("token", "remove", "reader")
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("your token was removed")
    assert "removed" not in site.server.client().get("/").text
    site.pc.write("end", "")
    site.pc.wait_for(run, "success")
    whole = site.viewer.get(f"/runs/{run}/output?name=SAY").text.split()
    assert (whole[0], whole[-1], len(whole)) == ("1", "more", 300_001)


def test_a_page_says_when_it_is_no_longer_live(site, visit):
    page = visit(site.tokens["viewer"], locale="en-US", timezone_id="UTC")
    page.context.set_offline(True)
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#stale")).to_contain_text(re.compile(r"at \d\d:\d\d:\d\d UTC\."))
    page.context.set_offline(False)
    expect(page.locator("#stale")).to_be_hidden()


def test_each_role_sees_and_may_send_only_its_own_forms(site):
    failed, asking = failed_run(site, "roles"), site.pc.start("CLOSE")
    site.pc.wait_for(asking, "waiting")
    paths = ("/", "/chains/NIGHT", f"/runs/{failed}", f"/runs/{asking}")
    seen = {role: [offered(client, path) for path in paths] for role, client in site.clients.items()}
    assert seen == {
        "viewer": [set()] * 4,
        "approver": [{"approve", "reject"}, set(), set(), {"approve", "reject"}],
        "operator": [{"repair", "ack", "pause"}, {"start", "pause"}, {"repair", "skip", "ack"}, {"cancel"}],
    }
    for verb in ("start", "repair", "skip", "cancel", "ack", "pause", "resume", "approve", "reject"):
        for role in site.clients.keys() - {"approver" if verb in ("approve", "reject") else "operator"}:
            assert site.clients[role].get(f"/actions/{verb}?target={asking}").status_code == 403
            assert send(site.clients[role], verb, target=asking).status_code == 403
    assert send(site.operator, "skip", target=asking, step="SIGN_OFF").status_code == 403
    link = html.unescape(re.search(r'"(/actions/reject[^"]+)', site.approver.get("/").text)[1])
    hidden = dict(re.findall(r'hidden" name="(\w+)" value="([^"]*)', site.approver.get(link).text))
    assert send(site.approver, "reject", **hidden).status_code == 303
    assert statuses_of(site.pc.wait_for(asking, "failed"))["POST"] == "not_run"
    assert site.approver.get(link).status_code == 400


def test_an_operators_forms_need_a_reason_and_act_once(site):
    operator, fields = site.operator, {"target": "NIGHT", "param.PLANT": "forms", "param.API_TOKEN": ""}
    assert SECRET not in operator.get("/actions/start?target=NIGHT").text
    assert send(operator, "start", **fields, reason=" ").status_code == 400
    refused = send(operator, "start", **fields | {"param.PLANT": "a b"})
    assert refused.status_code == 400 and 'value="why start"' in refused.text
    form = filled(operator, "start", **fields, key="k")
    (address,) = {operator.post("/actions/start", data=form).headers["Location"] for _ in range(2)}
    run = address.removeprefix("/runs/")
    site.pc.wait_for(run, "failed")
    assert site.pc.lines("fetched-forms") == ["once"]
    assert send(operator, "ack", target=run).status_code == 303
    assert send(operator, "skip", target=run, step="LOAD").status_code == 303
    assert statuses_of(site.pc.wait_for(run, "success"))["LOAD"] == "skipped"
    assert {("token operator", f"why {verb}") for verb in ("start", "ack", "skip")} <= {
        *told_in_journal(site, run)
    }
    for target, path in (("NIGHT", "/chains/NIGHT"), ("", "/")):
        assert send(operator, "pause", target=target).headers["Location"] == path
        assert "resume" in offered(operator, path)
        send(operator, "resume", target=target)
        assert "resume" not in offered(operator, path)
    asking = site.pc.start("CLOSE")
    wait_until(lambda: 'id="why"' in operator.get(f"/runs/{asking}").text)
    assert send(operator, "cancel", target=asking).status_code == 303
    site.pc.wait_for(asking, "cancelled")


def test_the_start_form_hides_a_secret_param_and_never_sends_it_back(site):
    refused = send(
        site.operator, "start", target="NIGHT", **{"param.API_TOKEN": "typed-secret", "param.PLANT": "a b"}
    )
    assert 'name="param.API_TOKEN" type="password"' in refused.text and 'value="a b"' in refused.text
    assert "typed-secret" not in refused.text and SECRET not in refused.text


def test_a_form_does_nothing_once_its_subject_has_changed(site):
    def opened(verb, **named):
        form = site.operator.get(f"/actions/{verb}", params=named).text
        fields = dict(re.findall(r'hidden" name="(\w+)" value="([^"]*)', form)) | {"reason": "left open"}
        return lambda: site.operator.post(f"/actions/{verb}", data=fields).status_code

    forms = [opened("start", target="NIGHT"), opened("pause", target="NIGHT")]
    run = failed_run(site, "stale")
    site.pc("pause", "NIGHT")
    forms += [opened(verb, target=run) for verb in ("repair", "ack", "cancel")]
    forms += [opened(verb, target=run, step="LOAD") for verb in ("skip", "repair")]
    forms += [opened("repair", target=run, **{"from": "FETCH"}), opened("resume", target="NIGHT")]
    site.pc("repair", run, code=1)
    site.pc("resume", "NIGHT")
    site.pc("pause", "NIGHT", "--reason", "the data is corrupt")
    assert [send() for send in forms for _ in range(2)] == [409] * 2 * len(forms)
    assert site.operator.post("/actions/repair", data={"target": run, "reason": "blind"}).status_code == 409
    (holder,) = re.findall(r"resume\?target=NIGHT&amp;by=(\w+)", site.operator.get("/").text)
    for fresh in (opened("skip", target=run, step="LOAD"), opened("resume", target="NIGHT", by=holder)):
        assert [fresh(), fresh()] == [303, 303]  # a double click
    site.pc.wait_for(run, "success")


def test_a_limited_token_sees_only_its_chains_on_every_page(site):
    other, own = failed_run(site, "limits"), site.pc.json("run", "FEED")["id"]
    site.pc("schedule", "FEED")
    site.pc("pause", "NIGHT")
    feed = site.server.browser(site.server.token("feed", "operator", "F*"))
    night = site.server.browser(site.server.token("night", "viewer", "NIGHT"))
    refresh = {"If-None-Match": '"none"'}
    for path in ("/", "/forecast", "/summary"):
        assert "FEED" in site.viewer.get(path).text
        assert "FEED" not in night.get(path, headers=refresh).text  # not the rendering that others share
        assert "FEED" in (text := feed.get(path).text) and "NIGHT" not in text
    parts = (f"/runs/{other}{part}?name=LOAD" for part in ("", "/step", "/output", "/rejected"))
    forms = (f"/actions/repair?target={other}", "/actions/start?target=NIGHT", "/actions/pause")
    for path in (*parts, *forms, "/chains/NIGHT", "/runs/NIGHT"):
        assert feed.get(path).status_code == 403, path
    assert send(feed, "repair", target=other).status_code == 403
    site.pc("resume")
    assert f"/runs/{own}/rejected?name=READ" in feed.get(f"/runs/{own}").text
    rejected = feed.get(f"/runs/{own}/rejected?name=READ").text
    assert html.escape(MARKUP) in rejected and MARKUP not in rejected


def test_a_step_behind_a_failure_is_blocked_on_every_page(site, visit):
    run = failed_run(site, "blocked")
    page = visit(site.tokens["viewer"], f"/runs/{run}")
    for part in ("#step-PUBLISH", ".tally", ".box.blocked"):
        expect(page.locator(part)).to_contain_text("blocked")
    assert "⊘ blocked" in site.viewer.get(f"/runs/{run}/step?name=PUBLISH").text
    assert f'title="#{run}: blocked"' in site.viewer.get("/chains/NIGHT").text


def test_no_page_calls_a_chain_not_assigned(site):
    failed_run(site, "component")
    assert "<h2>Chains</h2>" in site.viewer.get("/").text
    for path in ("/", "/chains/NIGHT", "/summary"):
        assert "Not assigned" not in site.viewer.get(path).text


def test_the_chain_page_marks_a_repair_and_gives_the_run_the_time_that_every_page_does(site, visit):
    run = failed_run(site, "late")
    with contextlib.closing(sqlite3.connect(site.pc.root / ".pc/state.db")) as db, db:
        for table, key in (("runs", "id"), ("attempts", "run")):  # it failed five hours ago
            db.execute(
                f"UPDATE {table} SET started = started - 18000, ended = ended - 18000 WHERE {key} = ?", [run]
            )
    page = visit(site.tokens["viewer"], "/chains/NIGHT")
    site.pc.write("mended-late", "")
    site.pc("repair", run)
    expect(page.locator(f"#run-{run}")).to_contain_text(re.compile(r"↻ repaired .* · 5h"))
    expect(page.locator(f'tbody td a[href^="/runs/{run}/"]')).to_have_text(["✔", "↻", "✔"])
    expect(page.locator("thead small")).to_have_text(re.compile(r"up to 5h"))
    expect(page.locator(".run-label").last).to_have_text(re.compile(rf"\d\d \w+ #{run}$"))
