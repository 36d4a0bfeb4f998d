"""Approvals: one answer for one wait, and no way past them."""

from tests.driver import statuses_of, steps_of, wait_until
from tests.mailroom import text_of

CLOSE = """
chain: CLOSE
start: api
steps:
  PREPARE: {run: echo prepare >> ledger, after: start}
  ASK: {type: approval, text: "Close ${run.date}?", after: PREPARE}
  POST: {run: 'echo "post $WHY" >> ledger', env: {WHY: "${steps.ASK.reason}"}, after: ASK}
"""
META = """
---
chain: META
start: api
steps:
  CALL: {type: chain, chain: CLOSE, after: start}
  GATE: {type: interrupt, event: NEVER, after: start}
  LAST: {run: echo last >> ledger, after: CALL}
"""


def asking(pc, count=1):
    def listed():
        status = pc.json("status", code=None)
        is_parked = all(each["status"] != "running" for each in status["live"])
        return is_parked and len(status["approvals"]) == count and status["approvals"]

    return wait_until(listed)


def test_an_answer_counts_once_and_a_repair_asks_again(pc, mail):
    pc.write("pc.yaml", f"autostart: false\n{mail.setting}")
    pc.write(".env", "API_TOKEN=very-secret-token")
    pc.activate(CLOSE.replace("type: approval", "type: approval, retry: 1, to: cfo@example.com"))
    pc.start("CLOSE", "--date", "2026-01-31")
    (question,) = asking(pc)
    assert (question["step"], question["text"]) == ("ASK", "Close 2026-01-31?")
    assert "pc approve 1 ASK" in text_of(mail.wait_for("cfo@example.com")[0])

    pc("reject", "CLOSE", "--reason", "very-secret-token leaked")
    run = pc.wait(1, "failed")
    assert steps_of(run)["ASK"]["outputs"]["reason"] == "*** leaked"
    pc("approve", 1, code=2)

    pc("repair", 1, "--detach")
    assert asking(pc)[0]["id"] != question["id"]
    pc("approve", 1, "ask", "--reason", "fine")
    pc("reject", 1, code=2)
    run = pc.wait(1)
    answers = [(each["action"], each["user"]) for each in run["journal"] if each["reason"]]
    by = steps_of(run)["ASK"]["outputs"]["by"]
    assert answers == [("rejected", by), ("approved", by)]

    pc("repair", 1, "--from", "PREPARE", "--detach")
    asking(pc)
    mail.wait_for("cfo@example.com", 3)
    assert pc.lines("ledger") == ["prepare", "post fine", "prepare"]


def test_only_a_skip_of_the_approval_itself_with_a_reason_gets_past(pc):
    pc.write("pc.yaml", "autostart: false\nexternal_events: [NEVER]")
    pc.activate(CLOSE + META)
    pc("run", "CLOSE", "--skip", "ASK", code=2)
    pc("run", "META", "--skip", "CALL", code=2)
    pc.start("META")
    asking(pc)
    pc("skip", 1, "CALL", "--reason", "hurry", code=2)
    pc("skip", 2, "ASK", code=2)

    pc.start("META")  # it would supersede a run that waited only for the event
    status = pc.json("status", code=1)
    assert [(each["kind"], each["run"]) for each in status["findings"]] == [("unanswered", 1)]

    run = pc.json("skip", 2, "ASK", "--reason", "agreed by phone")
    assert statuses_of(run)["ASK"] == "skipped"
    assert pc.lines("ledger")[:2] == ["prepare", "post agreed by phone"]


def test_a_chains_name_is_refused_while_two_of_its_runs_wait(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate(CLOSE + "overlap: allow")
    pc.start("CLOSE")
    pc.start("CLOSE")
    asking(pc, 2)
    pc("approve", "CLOSE", code=2)
    pc("cancel", 2)
    assert pc.json("approve", "CLOSE")["id"] == 1
    pc.wait(1)


def test_a_start_that_is_skipped_behind_an_approval_is_told_of(pc, mail):
    pc.write("pc.yaml", f"autostart: false\n{mail.setting}")
    pc.activate(CLOSE + "overlap: skip\nnotify: ops@example.com")
    pc.start("CLOSE")
    asking(pc)
    pc("start", "CLOSE")
    assert text_of(mail.wait_for("ops@example.com")[0]).startswith("unanswered: CLOSE run 1")


def test_an_answer_after_the_timeout_is_refused_though_no_daemon_has_noticed(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate(CLOSE.replace("type: approval", "type: approval, timeout: 1ms"))
    pc.start("CLOSE")
    wait_until(lambda: statuses_of(pc.run(1))["ASK"] in ("waiting", "failed"))
    pc("approve", 1, code=2)
    assert statuses_of(pc.wait(1, "failed"))["POST"] == "not_run"


def test_a_subchain_that_gains_an_approval_is_no_longer_skipped(pc):
    pc.activate("chain: SUB\nstart: api\nsteps: {A: {run: 'true', after: start}}", path="chains/sub.yaml")
    pc.activate("chain: TOP\nstart: api\nsteps: {CALL: {type: chain, chain: SUB, skip: true, after: start}}")
    pc.write("chains/sub.yaml", "chain: SUB\nstart: api\nsteps: {A: {type: approval, after: start}}")
    pc("activate", "SUB")
    assert statuses_of(pc.json("run", "TOP", code=1)) == {"CALL": "failed"}


def test_the_repair_of_a_step_before_an_approval_voids_its_answer(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate("""
        chain: C
        start: api
        steps:
          LOAD: {run: test -e mended, after: start}
          ASK: {type: approval, after: {LOAD: always}}
          POST: {run: test -e mended, after: ASK}
    """)
    pc.start("C")
    asking(pc)
    pc("approve", 1)
    pc.wait(1, "failed")
    pc.write("mended", "")
    pc("repair", 1, "--detach")
    asking(pc)
    assert statuses_of(pc.run(1)) == {"LOAD": "success", "ASK": "waiting", "POST": "not_run"}
    pc("approve", 1)
    pc.wait(1)


BY_ITEM = """
chain: BY_ITEM
start: api
params: {CC: FR}
steps:
  EACH: {type: chain, chain: "CLOSE_${params.CC}", for_each: {CC: [DE]}, after: start}
  NESTED: {type: chain, chain: MIDDLE, params: {CC: DE}, after: start}
  OUTPUT: {type: chain, chain: "CLOSE_${steps.FREE.cc}", after: FREE}
  FREE: {type: chain, chain: "CLOSE_${params.CC}", after: start}
  PAY: {run: echo paid >> ledger, after: EACH}
---
chain: MIDDLE
start: api
params: {CC: FR}
steps: {CALL: {type: chain, chain: "CLOSE_${params.CC}", after: start}}
---
chain: CLOSE_DE
start: api
steps: {ASK: {type: approval, text: Pay it, after: start}}
---
chain: CLOSE_FR
start: api
steps: {GO: {run: 'true', after: start}}
"""


def test_a_name_that_is_not_known_yet_counts_as_each_chain_that_it_could_be(pc):
    pc.activate(BY_ITEM)
    for way in ("--skip EACH", "--only PAY", "--skip NESTED", "--skip OUTPUT", "--skip FREE -p CC=DE"):
        assert "the approval ASK of CLOSE_DE" in pc("run", "BY_ITEM", *way.split(), code=2).stderr, way
    assert pc.json("run", "MIDDLE", "--skip", "CALL")["status"] == "success"
    pc("deactivate", "CLOSE_DE")
    pc("run", "BY_ITEM", "--skip", "EACH", code=2)
    assert pc.lines("ledger") == []


def test_a_draft_does_not_skip_the_approval_of_its_draft_subchain(pc):
    pc.write("chains/chains.yaml", CLOSE + META)
    assert "approval ASK" in pc("run", "META", "--draft", "--skip", "CALL", code=2).stderr
