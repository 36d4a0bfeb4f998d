"""Finding things on the pages of a project with 200 chains and a step of 500 items."""

import contextlib
import html
import re
import sqlite3
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.driver import PATIENCE, Project
from tests.serving import Server

LONG = "A_VERY_LONG_NAME_" * 3 + "END"
CHAINS = f"""
chain: SHOPS
component: Sales/Shops
description: Tills of the branches
start: api
steps:
  LIST: {{after: start, run: 'echo "shops=[$(seq -s, 500)]" >> "$PC_OUTPUT"'}}
  FETCH:
    after: LIST
    for_each: {{SHOP: "${{steps.LIST.shops}}"}}
    run: echo "till of $SHOP"; test "$SHOP" -le 470 || test -e mended
---
chain: CREEP
component: Sales
start: {{daily: "02:00"}}
deadline: 60s
steps:
  {LONG}: {{after: start, run: 'true'}}
  GROWS: {{after: {LONG}, run: 'true'}}
---
chain: SECOND
start: {{daily: "03:00"}}
deadline: 30s
steps:
  CALL: {{after: start, type: chain, chain: CREEP}}
---
chain: BROKEN
start: api
steps: {{GO: {{after: start, run: test -e fixed}}}}
---
chain: WIDE
start: api
steps: {{{", ".join(f"S{n}: {{after: start, run: 'true'}}" for n in range(81))}}}
""" + "".join(
    f"---\nchain: C{n}\ncomponent: Area{n % 5}\nstart: api\nsteps: {{GO: {{after: start, run: 'false'}}}}\n"
    for n in range(195)
)
PHONE = {"viewport": {"width": 360, "height": 700}}
expect.set_options(timeout=PATIENCE * 1000)


@contextlib.contextmanager
def state_of(pc):
    with contextlib.closing(sqlite3.connect(pc.root / ".pc/state.db", timeout=PATIENCE)) as db, db:
        yield db


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """GROWS has gone from 10 to 90 seconds, which has made the last two runs of CREEP late."""
    with contextlib.closing(Project(tmp_path_factory.mktemp("large").resolve())) as pc:
        pc.write("pc.yaml", "shell: sh -ec\nautostart: false")
        pc.activate(CHAINS)
        for seconds in (10, 10, 10, 90, 90):
            run = pc.wait(pc.start("CREEP"))["id"]
            with state_of(pc) as db:
                db.execute(
                    "UPDATE runs SET deadline = ended + 60 - ?1, started = ended - ?1 WHERE id = ?2",
                    [seconds, run],
                )
                db.execute(
                    "UPDATE instances SET started = ended - ? WHERE run = ? AND step = 'GROWS'",
                    [seconds, run],
                )
        shops = pc.wait(pc.start("SHOPS"), "failed")["id"]
        with Server(pc) as server:
            token = server.token("olga", "operator")
            yield SimpleNamespace(pc=pc, server=server, token=token, client=server.client(token), shops=shops)


def chains_on(client, query):
    return re.findall(r'id="chain-(\w+)', client.get(f"/?{query}").raise_for_status().text)


def test_the_monitor_is_searched_by_keyboard_and_a_form_comes_back_to_the_search(site, visit):
    site.pc.wait(site.pc.start("C7"), "failed")
    page = visit(site.token)
    expect(page.locator("li.row")).to_have_count(200)
    page.get_by_label("Component").select_option("Area2")
    page.get_by_label("Status").select_option("attention")
    page.get_by_label("Find a chain").press("Enter")
    expect(page.locator("li.row .name")).to_have_text(["C7"])
    searched, button = page.url, page.locator("[id^=finding-]", has_text="C7").get_by_text("Acknowledge")
    button.focus()
    site.pc.wait(site.pc.start("C12"), "failed")
    expect(page.get_by_role("article")).to_have_count(2)
    expect(button).to_be_focused()
    page.keyboard.press("Space")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("known\n")
    expect(page.locator("#told")).to_contain_text(re.compile(r"Acknowledged run \d+ of C7"))
    assert page.url == searched and "component=Area2&status=attention" in searched
    expect(page.locator("li.row .name")).to_have_text(["C12"])


def test_the_focus_stays_when_a_failure_moves_its_component_up(site, visit):
    page = visit(site.token, "/?q=c19")
    page.locator("#chain-C194 .name").focus()
    site.pc.wait(site.pc.start("C194"), "failed")
    expect(page.locator("main h2").first).to_have_text("Area4")
    expect(page.locator("#chain-C194 .name")).to_be_focused()


def test_a_search_looks_at_names_components_and_descriptions_but_only_within_the_token(site):
    assert chains_on(site.client, "q=TILLS+sales") == chains_on(site.client, "q=sh*ps") == ["SHOPS"]
    assert chains_on(site.client, "component=Sales") == ["CREEP", "SHOPS"]
    assert chains_on(site.client, "component=Sale") == chains_on(site.client, "q=[") == []
    limited = site.server.client(site.server.token("area", "operator", "C1?"))
    assert len(chains_on(limited, "q=c")) == 10
    for path in ("/?q={}", "/?component={}", "/runs?chain={}", "/runs?chain={}&date=2027-01-04"):
        for name in ("SHOPS", "Sales"):
            hidden, absent = (limited.get(path.format(each)).text.replace(each, "") for each in (name, "Nil"))
            assert re.sub(r"\d\d:\d\d", "", hidden) == re.sub(r"\d\d:\d\d", "", absent)
    assert not re.search("Sales|SHOPS|CREEP", limited.get("/").text + limited.get("/runs").text)


def test_a_step_has_a_page_of_all_its_items_with_the_failed_ones_first(site, visit):
    page = visit(site.token, f"/runs/{site.shops}", **PHONE)
    expect(page.locator(".item .name").first).to_have_text("FETCH[471]")
    page.get_by_role("link", name="All 500 items").click()
    seen = []
    for first in range(1, 500, 100):
        expect(page.locator(".pager")).to_contain_text(f"{first} to")
        seen += page.locator("#items .name").all_inner_texts()
        if first < 401:
            page.get_by_role("link", name="Next").click()
    assert seen == [f"FETCH[{n}]" for n in (*range(471, 501), *range(1, 471))]
    page.get_by_label("Find an item").fill("499")
    page.keyboard.press("Enter")
    expect(page.locator("#items .name")).to_have_text(["FETCH[499]"])
    assert page.locator("html").evaluate("root => root.scrollWidth") == 360
    site.pc.write("mended", "")
    page.locator("#items").get_by_role("link", name="Repair").click()
    page.get_by_label("Reason").fill("the till is back")
    page.keyboard.press("Enter")
    expect(page.locator("#items .status")).to_have_text("✔ success")
    page.locator("#items .name").click()
    expect(page.get_by_role("region", name="Output")).to_have_text("till of 499")
    expect(page.locator("#attempts li")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all").click()
    assert download.value.suggested_filename == f"SHOPS-{site.shops}-FETCH_499_-attempt-2.log"


def test_a_chains_page_marks_the_step_that_has_grown_and_the_late_runs(site, visit):
    page = visit(site.token, "/chains/CREEP", **PHONE)
    expect(page.locator("#slower")).to_contain_text("GROWS has grown most, from 10s to 1m30s")
    expect(page.locator(".grown")).to_have_count(1)
    expect(page.locator("header")).to_contain_text("deadline 1m after the start")
    expect(page.locator("#runs li", has_text="late by 30s")).to_have_count(2)
    assert page.locator("tbody th").first.bounding_box()["width"] < 180
    page.get_by_label("Enlarge").check()
    page.locator(".graph a", has_text="GROWS").click()
    expect(page.locator("h1")).to_contain_text("GROWS")
    assert re.search(r'<a href="/chains/CREEP">\s*<g class="box', site.client.get("/chains/SECOND").text)
    assert "too large to draw" in site.client.get("/chains/WIDE").text


def test_each_deadline_at_risk_has_its_path_and_a_limited_token_only_its_own_steps(site):
    def paths(client):
        cards = re.findall(r'(?s)id="risk-.*?</section>', client.get("/forecast").text)
        return {tuple(re.findall(r">(\w+\.\w+)</a>", card)) for card in cards}

    with state_of(site.pc) as db:
        db.execute("UPDATE instances SET started = ended - 90 WHERE run = 3 AND step = 'GROWS'")
    site.pc("schedule", "CREEP", "SECOND", code=None)
    found = paths(site.client)
    assert len(found) > 1 and all("CREEP.GROWS" in each for each in found)
    assert paths(site.server.client(site.server.token("second", "viewer", "SECOND"))) == {("SECOND.CALL",)}


def test_a_night_of_the_summary_leads_to_its_runs_and_every_link_to_a_page(site):
    summary = site.client.get("/summary").text
    night = html.unescape(re.search(r'href="(/runs\?chain=CREEP[^"]+)', summary)[1])
    assert len(re.findall(r'id="run-', site.client.get(night).text)) == 5
    assert 'id="run-' not in site.client.get("/runs?chain=CREEP&date=2020-01-01").text
    pages = ("/?component=Sales", "/chains/CREEP", "/runs/1", "/runs", night)
    links = {each for path in pages for each in re.findall(r'href="(/[^"#]*)', site.client.get(path).text)}
    assert [each for each in links if site.client.get(html.unescape(each)).status_code != 200] == []


def test_the_wait_for_a_repair_takes_no_room_in_the_gantt_chart(site):
    run = site.pc.wait(site.pc.start("BROKEN"), "failed")["id"]
    with state_of(site.pc) as db:
        db.execute(
            "UPDATE attempts SET started = started - 18000, ended = ended - 18000 WHERE run = ?", [run]
        )
    site.pc.write("fixed", "")
    site.client.post(f"/api/runs/{run}/repair").raise_for_status()
    site.pc.wait_for(run, "success")
    widths = re.findall(r'width="([\d.]+)%"', site.client.get(f"/runs/{run}").text)
    assert len(widths) == 2 and sum(map(float, widths)) > 99
