"""`pc why`, the monitor's rows and the summary, on real runs."""

import shlex

from tests.driver import wait_until

CHAINS = """
    chain: BACKUP
    start: api
    steps:
      COPY: {run: 'until test -e copied; do sleep 0.05; done', lock: ERP, after: start}
    ---
    chain: LOAD
    start: api
    steps:
      READ: {run: 'test -e mended', lock: ERP, after: start}
      TELL: {type: event, event: LOADED, after: READ}
    ---
    chain: REPORT
    start: api
    steps:
      HOLD: {type: interrupt, event: LOADED, after: start}
"""


def test_why_leads_from_a_waiting_report_to_the_root_and_its_command_ends_the_wait(pc):
    def trail():
        return [(each["kind"], each["chain"]) for each in pc.json("why", "report")["reasons"]]

    pc.activate(CHAINS)
    pc.start("BACKUP")
    wait_until(lambda: pc.json("why", 1)["root"]["kind"] == "running")
    pc.start("LOAD")
    pc.start("REPORT")
    expected = [("event", "REPORT"), ("raiser", "LOAD"), ("lock", "LOAD"), ("running", "BACKUP")]
    wait_until(lambda: trail() == expected)
    assert [row["live"]["run"] for row in pc.json("status")["chains"]] == [1, 2, 3]

    pc.write("copied", "")
    pc.wait_for(2, "failed")
    assert pc("why", 3).stdout.endswith("pc repair 2\n")
    pc.write("mended", "")
    pc(*shlex.split(pc.json("why", 3)["command"])[1:])
    pc.wait_for(3, "success")

    assert pc.json("why", 3)["command"] is None
    assert "REPORT" in pc("why", "REPROT", code=2).stderr
    figures = pc.json("report", "--summary", "-o", "summary.html")
    assert (figures["runs"], figures["share_on_time"], figures["repairs"]) == (3, 1, 1)
    assert "BACKUP" in (pc.root / "summary.html").read_text()
    assert "BACKUP" in pc("monitor").stdout
