"""Buttons and forms: which there are, what they say, and that they keep what was typed."""

import html
import re

from playwright.sync_api import expect

from tests.driver import PATIENCE, steps_of, wait_until

CHAINS = """
chain: REPORT
start: api
overlap: skip
params: {PLANT: "1000", NOTE: none}
param_patterns: {PLANT: '1000|2000', NOTE: '[a-z]{1,9}'}
steps:
  WAIT: {after: start, type: interrupt, event: READY}
---
chain: LISTENER
start: {event: READY}
params: {AREA: all}
steps: {GO: {after: start, run: 'echo "$AREA" >> areas'}}
---
chain: PRICES
start: api
steps:
  EACH: {after: start, type: chain, chain: ASK, for_each: {LAND: [Peru]}}
---
chain: ASK
start: api
steps: {OK: {after: start, type: approval, text: "Lower the prices?"}}
---
chain: OWN_META
start: api
steps: {CALL: {after: start, type: chain, chain: FAILS}}
---
chain: OWN_PLAIN
start: api
steps: {GO: {after: start, run: 'false'}}
---
chain: FAILS
start: api
steps: {GO: {after: start, run: 'false'}}
---
chain: TALK
start: api
steps:
  SAY:
    after: start
    retry: {times: 1, wait: 0s}
    run: |
      test -e second && { printf 'second try'; until test -e end; do sleep .1; done; exit; }
      seq 500; until test -e more; do sleep .1; done
      echo more; until test -e second; do sleep .1; done; exit 1
"""
expect.set_options(timeout=PATIENCE * 1000)


def send(page, reason):
    page.get_by_label("Reason").fill(reason)
    page.get_by_label("Reason").press("Enter")


def buttons_on(client, path):
    return {html.unescape(each) for each in re.findall(r'href="(/actions/[^"]+)', client.get(path).text)}


def test_a_waiting_run_has_a_button_for_its_event_and_a_skipped_start_says_so(site, visit):
    site.pc("schedule", "LISTENER")
    run = site.pc.wait_for(site.pc.start("REPORT"), "waiting")["id"]
    page = visit(site.tokens["operator"], "/chains/REPORT")
    page.get_by_role("link", name="Start", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text(
        f"run {run}, which only waits. Otherwise, a start is skipped"
    )
    page.get_by_label("PLANT").fill("2000")
    send(page, "once more")
    expect(page.locator("#told")).to_contain_text("REPORT was not started")
    client = site.operator
    for path in ("/", "/chains/LISTENER", "/chains/REPORT", f"/runs/{run}/step?name=WAIT"):
        assert "/actions/raise?target=READY" in buttons_on(client, path), path
    assert buttons_on(site.server.client(site.server.token("one", "operator", "REPORT")), f"/runs/{run}") == {
        f"/actions/{each}"
        for each in (
            f"cancel?target={run}",
            *(f"{verb}?target={run}&step=WAIT" for verb in ("skip", "cancel")),
        )
    }
    page.goto(f"{site.server.url}/runs/{run}")
    page.locator("#step-WAIT").get_by_role("link", name="Raise READY").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"start on it: LISTENER. These wait for it: run {run}")
    page.get_by_label("AREA").fill("north")
    send(page, "the ERP has called")
    expect(page.locator("#told")).to_contain_text("of LISTENER has started")
    expect(page.locator("h1 .status")).to_have_class("status success")
    assert wait_until(lambda: site.pc.lines("areas")) == ["north"]


def test_a_form_keeps_what_was_typed_through_a_refusal_an_outage_and_a_new_sign_in(site, visit):
    page = visit(site.server.token("brief", "operator"), "/chains/REPORT")
    page.get_by_role("link", name="Start", exact=True).click()
    for name, wrong, right, words in (("PLANT", "3", "2000", "1000 or 2000"), ("NOTE", "A", "a", "not take")):
        page.get_by_label(name).fill(wrong)
        send(page, "a long story")
        expect(page.locator("dialog .refusal")).to_contain_text(words)
        expect(page.locator("[aria-invalid]:focus")).to_have_attribute("name", f"param.{name}")
        page.get_by_label(name).fill(right)
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.locator("dialog .refusal")).to_contain_text("The server does not answer")
    page.context.set_offline(False)
    site.pc("token", "remove", "brief")
    expect(page.locator("#stale")).to_contain_text("Your sign-in has ended")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("refused="))
    page.get_by_label("Token").fill(site.tokens["operator"])
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_have_value("a long story")
    page.get_by_label("Reason").press("Enter")
    expect(page.locator(".params")).to_have_text("PLANT=2000 NOTE=a")
    page.get_by_role("link", name="Cancel run").click()
    expect(page.get_by_role("button", name="End the whole run now")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Token")).to_be_visible()  # and not the browser's error page


def test_the_loser_of_a_race_is_told_who_answered_and_a_reason_is_shown_as_typed(site, visit):
    run, reason = site.pc.start("PRICES"), "-5% is too much 👩‍💻"
    page = visit(site.tokens["approver"], f"/runs/{run}")
    page.get_by_role("link", name="Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("For Peru")
    other = site.server.client(site.server.token("anna", "approver"))
    asking = other.post(f"/api/runs/{run}/reject", json={"reason": reason}).raise_for_status().json()["id"]
    step = steps_of(site.pc.wait_for(asking, "failed"))["OK"]
    assert (step["reason"], step["outputs"]["reason"][:3]) == (f"rejected by token anna: {reason}", "_5_")
    send(page, "fine by me")
    expect(page.locator("dialog .refusal")).to_contain_text(f"rejected by token anna: {reason}")
    expect(page.get_by_label("Reason")).to_have_value("fine by me")


def test_a_repair_that_fails_again_is_not_said_to_have_begun(site, visit):
    page = visit(site.tokens["operator"], f"/runs/{site.pc.wait(site.pc.start('FAILS'), 'failed')['id']}")
    page.get_by_role("link", name="Repair run").click()
    send(page, "again")
    expect(page.locator("main h1")).to_contain_text("failed after a repair")
    expect(page.locator("#told")).to_contain_text("Started the repair")
    expect(page.locator("#told")).to_be_hidden()


def test_a_limited_operator_has_no_button_that_would_be_refused(site):
    meta, plain = (site.pc.wait(site.pc.start(name), "failed")["id"] for name in ("OWN_META", "OWN_PLAIN"))
    client = site.server.client(site.server.token("own", "operator", "OWN*"))
    paths = ["/", "/chains/OWN_META", "/chains/OWN_PLAIN", f"/runs/{meta}", f"/runs/{plain}"]
    shown = {each for path in (*paths, f"/runs/{meta}/step?name=CALL") for each in buttons_on(client, path)}
    assert {each.removeprefix("/actions/") for each in shown} == {
        "pause?target=OWN_META", "pause?target=OWN_PLAIN", "start?target=OWN_PLAIN", f"ack?target={plain}",
        f"repair?target={plain}", f"repair?target={plain}&step=GO", f"skip?target={plain}&step=GO",
    }  # fmt: skip
    assert f'href="/runs/{meta + 1}"' not in client.get(f"/runs/{meta}").text


def test_output_follows_through_a_resize_and_says_when_the_reader_has_stopped_it(site, visit):
    page = visit(site.tokens["operator"], f"/runs/{site.pc.start('TALK')}/step?name=SAY")
    output, follow = page.get_by_role("region", name="Output"), page.get_by_role("button", name="Follow")
    expect(output).to_contain_text("500")
    page.set_viewport_size({"width": 700, "height": 360})
    site.pc.write("more", "")
    expect(output).to_contain_text("more")
    expect(follow).to_be_hidden()
    output.press("Home")
    expect(follow).to_be_visible()
    site.pc.write("second", "")
    expect(page.locator("#attempts li")).to_have_count(2)
    expect(page.locator("#output h2")).not_to_contain_text("attempt 2")
    follow.click()
    expect(output).to_have_text("second try")
    expect(page.locator("#output h2")).to_contain_text("attempt 2")
    site.pc.write("end", "")
