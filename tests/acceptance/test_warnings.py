"""Green runs with warnings."""

import sqlite3
from contextlib import closing

from tests.driver import statuses_of

CHAINS = """
chain: INNER
start: api
steps:
  SHELL: {run: 'printf "few rows\\n\\nfew rows\\nkey $API_TOKEN\\n" >> "$PC_WARNINGS"', after: start}
  CALL: {type: python, call: "checks:look", after: SHELL}
  TRY: {run: test -e mended, may_fail: true, after: CALL}
---
chain: OUTER
start: api
steps:
  SUB: {type: chain, chain: INNER, after: start}
"""


def warnings_of(run):
    return [(each["step"], each["message"]) for each in run["warnings"]]


def test_warnings_leave_a_run_green_reach_its_caller_and_show_until_acknowledged(pc):
    pc.write("checks.py", "from pcli.plugin import warn\ndef look(): warn('two\\nlines')")
    pc.activate(CHAINS)
    outer = pc.json("run", "OUTER", env={"API_TOKEN": "open-sesame"})
    inner = pc.run("INNER")
    assert (outer["status"], inner["status"], statuses_of(inner)["TRY"]) == ("success", "success", "failed")
    *told, (tried, _) = warnings_of(inner)
    assert (told, tried) == ([("SHELL", "few rows"), ("SHELL", "key ***"), ("CALL", "two lines")], "TRY")
    assert warnings_of(outer) == [
        ("SUB", f"run 2 of INNER, {step}: {text}") for step, text in warnings_of(inner)
    ]
    assert [run["warnings"] for run in pc.runs()] == [outer["warnings"], inner["warnings"]]
    assert pc("log").stdout.count("✔ success !") == 2
    assert not list(pc.root.glob(".pc/logs/*/*.warnings"))

    status = pc.json("status")
    assert (status["ok"], [each["runs"] for each in status["warnings"]]) == (True, [[1]])
    assert "few rows" in pc("status").stdout
    pc("ack", "--all")
    assert pc.json("status")["warnings"] == []


def test_only_the_last_attempt_of_a_step_counts(pc):
    pc.activate("""
        chain: C
        start: api
        steps:
          A:
            run: 'test -e mended || echo "attempt $PC_ATTEMPT" >> "$PC_WARNINGS"; test $PC_ATTEMPT != 1'
            retry: {times: 1, wait: 0s}
            after: start
          B: {run: test -e mended, may_fail: true, after: A}
        """)
    (first, (second, _)) = warnings_of(pc.json("run", "C"))
    assert (first, second) == (("A", "attempt 2"), "B")
    pc.write("mended", "")
    assert pc.json("repair", 1, "--from", "A")["warnings"] == []


def test_a_flood_of_warnings_is_counted(pc):
    pc.activate("""{chain: C, start: api, steps: {A: {run: 'seq 5000 >> "$PC_WARNINGS"', after: start}}}""")
    messages = [message for _, message in warnings_of(pc.json("run", "C"))]
    assert (len(messages), messages[0]) == (20, "1")
    assert "4,981" in messages[-1]


def test_rejected_rows_are_a_warning_can_be_retried_and_a_file_of_nothing_else_fails(pc):
    pc.activate("""
        chain: C
        start: api
        steps:
          LOAD:
            {type: infopackage, file: "*.csv", target: psa, fields: {n: integer}, max_errors: 10, settle: 0s,
             after: start}
        """)
    pc.write("a.csv", "n\n1\nx\n")
    ((step, message),) = warnings_of(pc.json("run", "C"))
    assert step == "LOAD"
    assert "a.csv:3" in message
    assert pc.json("requests", "retry", 1)["rejected"] == 1
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as db, db:
        db.execute("update psa_errors set data = '7'")
    assert [pc.json("requests", "retry", 1)["rows"] for _ in range(2)] == [1, 0]
    pc.write("b.csv", "n\n2\ny\n")
    pc.write("c.csv", "n\nx\ny\nz\n")
    failed = pc.json("run", "C", code=1)
    assert "c.csv:2" in failed["steps"][0]["reason"]
    assert (failed["warnings"], pc.json("requests")[0]["status"]) == ([], "failed")
    pc("requests", "retry", 2, code=2)


LOADING = """
chain: C
start: api
steps:
  LOAD:
    {type: infopackage, file: "a*.csv", settle: 0s, fields: {id: integer, n: integer}, target: psa,
     max_errors: 1, changed: replace}
"""


def after_a_repair(pc, run, step):
    pc("repair", run, "--from", step)
    return [each["message"] for each in pc.wait(run)["warnings"]]


def test_what_a_load_tells_only_once_stays_through_repairs_and_quotes_no_row(pc):
    pc.write("a1.csv", "id,n\n1,1\n")
    pc.activate(LOADING)
    pc.wait(pc.start("C"))
    pc.write("a2.csv", "id,n,extra\n2,2,x\n3,private,y\n")
    run = pc.wait(pc.start("C"))["id"]
    column = "before the repair: a2.csv has a new column."
    rejected = "before the repair: request 2 rejected 1 row, such as a2.csv:3"
    assert after_a_repair(pc, run, "LOAD") == [column, rejected]
    pc("table", "erase", "psa", "id=3")
    assert "private" not in pc("log", run, "LOAD").stdout
    pc.write("a2.csv", "id,n,extra\n2,2,x\n4,4,y\n")
    assert after_a_repair(pc, run, "LOAD") == [column]
    assert [each["run"] for each in pc.json("status")["warnings"]] == [run]
    assert pc.wait(pc.start("C"))["warnings"] == []


def test_a_subchain_that_is_repaired_after_its_caller_has_gone_on_shows_its_own_warnings(pc):
    pc.activate("""
        chain: META
        start: api
        steps: {SUB: {type: chain, chain: INNER}}
        ---
        chain: INNER
        start: api
        steps: {SAY: 'test ! -e odd || echo odd >> $PC_WARNINGS'}
    """)
    meta = pc.wait(pc.start("META"))["id"]
    pc.write("odd", "")
    assert after_a_repair(pc, meta + 1, "SAY") == ["odd"]
    assert [each["chain"] for each in pc.json("status")["warnings"]] == ["INNER"]
    pc("ack", meta + 1)
    after_a_repair(pc, meta, "SUB")
    assert [each["chain"] for each in pc.json("status")["warnings"]] == ["META"]
