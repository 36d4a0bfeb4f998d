"""The pages of rejected rows, and their download."""

import csv
import html
import re

from tests.serving import Server
from tests.warehouses import postgres, postgres_url, warehouse  # noqa: F401

CHAINS = """
chain: NIGHT
start: api
steps:
  SUB: {type: chain, chain: SHOPS, after: start}
---
chain: SHOPS
start: api
steps:
  READ:
    {type: infopackage, file: "${params.SHOP}.csv", settle: 0s, fields: {n: integer}, target: psa,
     max_errors: 450, for_each: {SHOP: [a, b]}, after: start}
"""


def link(page, words):
    return html.unescape(re.search(rf'href="([^"]+)">{words}<', page)[1])


def rows_on(page):
    return re.findall(r"<pre>(.*?)</pre>", page)


def test_every_rejected_row_is_reached_from_the_meta_chain_and_by_no_other_token(pc, warehouse):  # noqa: F811
    bad = [*(f"x{n}" for n in range(449)), "=1+2"]
    pc.write("pc.yaml", f"connections: {{warehouse: '{warehouse.url}'}}")
    pc.write("a.csv", "n\n" + "".join(f"{n}\n" for n in range(118)))
    pc.write("b.csv", "n\n" + "early\n" * 451)
    pc.activate(CHAINS)
    run = pc.wait(pc.start("NIGHT"), "failed")["id"]
    pc.write("b.csv", "\n".join(["n", "1", *bad, ""]))
    pc("repair", run)
    with Server(pc) as server:
        client = server.client(server.token("all", "viewer"))
        address = link(client.get(f"/runs/{run}").text, "450 rejected rows")
        pages = [client.get(address).text]
        while ">Next<" in pages[-1]:
            pages.append(client.get(link(pages[-1], "Next")).text)
        assert [row for page in pages for row in rows_on(page)] == bad
        download = client.get(link(pages[0], "Download all"))
        assert f'"SHOPS-{run + 1}-READ_b_-rejected-' in download.headers["Content-Disposition"]
        rows = csv.DictReader(download.content.decode("utf-8-sig").splitlines())
        assert [row["data"] for row in rows] == [*bad[:-1], "'=1+2"]

        assert "119 rows" in client.get(f"/runs/{run + 1}").text
        item = client.get(f"/runs/{run + 1}/step?name=READ[b]").text
        assert set(rows_on(client.get(link(item, "Its rejected rows")).text)) == {"early"}
        number = re.search(r"request (\d+)", pages[0])[1]
        assert rows_on(client.get(f"/runs/{run + 1}/rejected?name=READ[a]&request={number}").text) == []

        night = server.client(server.token("night", "viewer", "NIGHT"))
        assert "READ" not in night.get(f"/runs/{run}").text
        asked = [
            f"/runs/{run}/{part}?name={x}"
            for part in ("rejected", "rejected.csv")
            for x in ("SUB", "READ[b]")
        ]
        assert [night.get(each).status_code for each in (address, *asked)] == [403, 404, 404, 404, 404]


def test_rejected_rows_stay_in_sight_through_a_repair_until_their_file_is_corrected(pc):
    pc.write("a.csv", "n\n1\n")
    pc.write("b.csv", "n\n2\nx\ny\n")
    pc.activate(CHAINS.replace("target: psa,", "target: psa, changed: replace,"))
    run = pc.wait(pc.start("NIGHT"))["id"]
    with Server(pc) as server:
        client = server.client(server.token("all", "viewer"))
        for again, step, shops in ((run + 1, "READ", run + 1), (run, "SUB", run + 2)):
            pc("repair", again, "--from", step)
            (warning,) = pc.wait(again)["warnings"]
            assert re.search(
                r"b: before the repair: request \d rejected 2 rows, such as b.csv:3$", warning["message"]
            )
            page = client.get(link(client.get(f"/runs/{shops}/step?name=READ[b]").text, "2 rejected rows"))
            assert "<h1>2 rejected rows" in page.text and rows_on(page.text) == ["x", "y"]
        assert "rejected 2 rows" in client.get("/").text
    pc.write("b.csv", "n\n2\n3\n4\n")
    pc("repair", run, "--from", "SUB")
    assert pc.wait(run)["warnings"] == []


def test_the_monitor_of_a_repaired_step_lists_its_earlier_requests(pc):
    pc.write("a.csv", "n\n1\n")
    pc.write("b.csv", "n\n2\nx\n")
    pc.activate(CHAINS)
    run = pc.wait(pc.start("NIGHT"))["id"]
    first = pc.json("monitor", run, "READ[b]")["request"]
    assert "Earlier" not in pc("monitor", run, "READ[b]").stdout
    for again, step in ((run + 1, "READ"), (run, "SUB")):
        pc("repair", again, "--from", step)
        pc.wait(again)
    shown = pc("monitor", run, "READ[b]")
    latest, earlier = shown.stdout.split("Earlier requests of this step")
    assert f"Request {pc.json('monitor', run, 'READ[b]')['request']} " in latest
    assert re.findall(r"success .* (\d)$", earlier, re.M) == ["0", "1"]
    assert f"pc requests {first}" in shown.stderr
