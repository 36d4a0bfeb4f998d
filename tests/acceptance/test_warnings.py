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
