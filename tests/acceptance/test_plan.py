import re
from xml.etree import ElementTree

SALES = """
    chain: SALES
    description: "Orders [red]<b>\\e[2J"
    start: {daily: 06:00}
    steps:
      MASTER: {type: chain, chain: MASTER_DATA, after: start}
      LOAD: {run: "true", after: MASTER}
      TICKET: {run: "true", after: {LOAD: error}}
      CHOOSE: {type: decision, branches: {month_end: run.is_last_day}, otherwise: other, after: LOAD}
      CLOSE: {run: "true", after: {CHOOSE: month_end}}
      MAIL: {run: "true", after: {CLOSE: always}}
      TIDY: {run: "true", after: end}
    ---
    chain: MASTER_DATA
    start: api
    steps:
      CUSTOMERS: {run: "true", after: start}
"""


def chain_with(steps):
    return "chain: BIG\nstart: api\nsteps:\n" + "".join(f"  {n}: {{run: x, after: {a}}}\n" for n, a in steps)


def step_names(plan):
    return [step["name"] for step in plan["steps"]]


def test_plan_tells_outcomes_apart_without_colour_and_shows_markup_as_text(pc):
    pc.write("chains/sales.yaml", SALES)
    done = pc("plan", "sales")
    assert re.search(r"╖ +LOAD\n.*● +TICKET", done.stdout)
    assert re.search(r"┒ +CLOSE .*\n.*● +MAIL", done.stdout)
    assert all(word in done.stdout for word in ("month_end", "chain MASTER_DATA", "TIDY", "daily 06:00"))
    assert r"Orders [red]<b>\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "CUSTOMERS" not in done.stdout
    assert "--subchains" in done.stderr


def test_subchains_are_opened_once_each_even_if_they_call_each_other_or_are_missing(pc):
    back = "      BACK: {type: chain, chain: sales, after: start}\n"
    pc.write("chains/sales.yaml", SALES + back + "      LOST: {type: chain, chain: GONE, after: start}\n")
    done = pc("plan", "SALES", "--subchains")
    assert done.stdout.count("CUSTOMERS") == done.stdout.count("TICKET") == 1
    assert "The subchain GONE is not shown" in done.stderr


def test_plan_shows_the_file_unless_the_active_version_is_asked_for_or_is_all_there_is(pc):
    pc.activate(chain_with([("OLD", "start")]).replace("run: x", "run: 'true'"))
    assert pc.json("plan", "BIG")["version"] == 1
    file = pc.write("chains/chains.yaml", chain_with([("NEW", "start")]))
    modified = pc.json("plan", "chains/chains.yaml")
    assert (step_names(modified), modified["version"]) == (["NEW"], None)
    assert step_names(pc.json("plan", "chains/chains.yaml", "--active")) == ["OLD"]
    file.unlink()
    assert "active version 1" in pc("plan", "big").stdout


def test_a_broken_file_is_refused_with_its_line(pc):
    pc.write("chains/big.yaml", chain_with([("A", "start"), ("B", "AA")]))
    assert "chains/big.yaml:5" in pc("plan", "BIG", code=2).stderr


def test_the_graph_of_a_run_has_statuses_and_dots_the_links_that_did_not_fire(pc):
    pc.activate("""
        chain: C
        start: api
        steps:
          GOOD: {run: "true", after: start}
          BAD: {run: "false", after: start}
          NEXT: {run: "true", after: BAD}
          ANY: {type: or, after: {GOOD: error, BAD: error}}
    """)
    pc("run", "C", code=1)
    graph = pc("log", "1", "--graph").stdout
    assert re.search(r"├─✔┄+╖ +GOOD +success +\d\d:\d\d", graph)
    assert re.search(r"╰─✘─+╢ +BAD +failed", graph)
    assert re.search(r"✔ +ANY +success", graph)
    assert re.search(r"⊘ ║ +NEXT +blocked", graph)
    pc("log", "--graph", code=2)


def test_steps_in_a_cycle_are_still_shown(pc):
    pc.write("chains/big.yaml", chain_with([("A", "[start, B]"), ("B", "A"), ("SELF", "SELF")]))
    assert "SELF" in pc("plan", "BIG").stdout
    rows = [line.split() for line in pc("plan", "BIG", "--list").stdout.splitlines()[4:]]
    assert rows == [["A", "start,", "B"], ["B", "A"], ["SELF", "SELF"]]


def test_20000_steps_are_drawn_within_the_width_and_refused_as_svg(pc):
    steps = [(f"S{n}", f"S{n - 2 + n % 2}" if n > 1 else "start") for n in range(20_000)]
    pc.write("chains/big.yaml", chain_with(steps))
    lines = pc("plan", "BIG").stdout.splitlines()
    assert sum("●" in line for line in lines) == 20_000
    assert max(map(len, lines)) <= 80
    assert "at most 200 boxes" in pc("plan", "BIG", "-o", "big.svg", code=2).stderr
    assert not (pc.root / "big.svg").exists()


def test_a_drawing_that_mermaid_would_refuse_is_written_with_a_warning(pc):
    pc.write("chains/big.yaml", chain_with([(f"S{n}", "start") for n in range(1500)]))
    assert "50,000" in pc("plan", "BIG", "-o", "big.mmd").stderr


def test_json_gives_every_link_and_masks_secrets(pc):
    pc.write(".env", "API_TOKEN=hunter2hunter2")
    pc.write("chains/sales.yaml", SALES.replace("Orders", "hunter2hunter2"))
    plan = pc.json("plan", "SALES", "--subchains")
    assert plan["description"].startswith("*** ")
    assert plan["steps"][0]["chain"] == "MASTER_DATA"
    assert plan["steps"][2]["after"] == [{"step": "LOAD", "on": "error"}]
    assert step_names(plan["subchains"][0]) == ["CUSTOMERS"]


def test_the_ending_of_the_file_chooses_svg_or_mermaid(pc):
    pc.write("chains/sales.yaml", SALES)
    pc("plan", "SALES", "--subchains", "-o", "plan.SVG")
    picture = ElementTree.parse(pc.root / "plan.SVG")
    assert {"TICKET", "error", "month_end", "TIDY", "CUSTOMERS"} <= {
        e.text for e in picture.findall(".//{*}text")
    }
    assert len(picture.findall(".//{*}polyline")) == 8
    pc("plan", "SALES", "-o", "plan.mmd")
    lines = {line.strip() for line in pc.lines("plan.mmd")}
    assert {"flowchart TD", 'c0s2["LOAD"]', 'c0s3["TICKET"]', 'c0s2 -.->|"error"| c0s3'} <= lines
    assert ".svg" in pc("plan", "SALES", "-o", "plan.png", code=2).stderr
    assert "nowhere" in pc("plan", "SALES", "-o", "nowhere/plan.svg", code=2).stderr
