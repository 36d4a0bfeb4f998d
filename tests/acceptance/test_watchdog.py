"""`pc watchdog` and `pc ack`."""

import re

from tests.driver import wait_until
from tests.mailroom import text_of

OPS = "ops@example.com"
DEV = "dev@example.com"
CHAINS = """
    chain: Z_SALES
    start: api
    steps:
      LOAD: {run: test -e mended, after: start}
    ---
    chain: Z_SEGFAULT
    start: api
    steps:
      LOAD: {run: ulimit -c 0; kill -SEGV $$, after: start}
    ---
    chain: REBOOT
    start: api
    steps:
      LOAD: {run: kill -9 $PPID, after: start}
"""


def found(pc, *args):
    done = pc.json("watchdog", *args, code=None)
    return [(finding["kind"], finding["chain"]) for finding in done]


def test_it_catches_what_no_message_was_set_up_for_and_tells_each_recipient_once(pc, mail):
    pc.write("pc.yaml", f"{mail.setting}\nautostart: false")
    pc.activate(CHAINS)
    pc("run", "Z_SALES", code=1)
    pc("run", "Z_SEGFAULT", code=1)
    pc.wait_for(pc.start("REBOOT"), "crashed")
    everything = [("failed", "Z_SALES"), ("failed", "Z_SEGFAULT"), ("crashed", "REBOOT")]

    assert found(pc) == found(pc, "--to", OPS, "--test-run") == everything
    assert not mail.received

    assert found(pc, "--to", OPS, "--chain", "none*", "z*") == everything[:2]
    assert "segmentation fault" in text_of(mail.to(OPS)[0])
    assert "Sent a digest" in pc("watchdog", "--to", OPS, "--to", DEV, code=1).stderr
    assert [each["Subject"] for each in mail.to(OPS)[1:]] == ["[pc] 1 finding: REBOOT"]
    assert [each["Subject"] for each in mail.to(DEV)] == ["[pc] 3 findings: Z_SALES, Z_SEGFAULT, REBOOT"]
    assert pc.json("watchdog", "--to", OPS, "--to", DEV) == []

    pc("ack", "REBOOT", "--reason", "redone by hand")
    assert "redone by hand" in pc("log", "REBOOT").stdout
    assert found(pc) == everything[:2]
    pc("daemon", "start")
    pc("run", "Z_SALES", code=1)
    assert pc.run("REBOOT")["status"] == "crashed"


def test_a_failure_after_a_repair_is_new_even_if_acknowledged_and_a_repaired_one_is_none(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.activate(CHAINS)
    pc("run", "Z_SALES", code=1)
    pc("watchdog", "--to", OPS, code=1)
    pc("ack", "Z_SALES")
    assert found(pc, "--to", DEV) == []

    pc("repair", "Z_SALES", code=1)
    assert found(pc, "--to", OPS) == [("failed", "Z_SALES")]

    pc.write("mended", "")
    pc("repair", "Z_SALES")
    assert found(pc, "--to", DEV) == []


def test_findings_count_as_told_only_once_a_digest_is_delivered(pc, dead_mail):
    pc.write("pc.yaml", f"{dead_mail.setting}\nautostart: false")
    pc.activate(CHAINS)
    pc("run", "Z_SALES", code=1)
    assert "stuck" in pc("watchdog", "--to", OPS, code=1).stderr
    pc("run", "Z_SEGFAULT", code=1)

    mail = dead_mail.start()

    assert len(found(pc, "--to", OPS)) == 2
    assert [each["Subject"] for each in mail.to(OPS)] == ["[pc] 2 findings: Z_SALES, Z_SEGFAULT"]


def test_the_daemon_runs_named_watchdogs_each_for_its_own_chains_and_people(pc, mail):
    pc.write(
        "pc.yaml",
        f"""
        {mail.setting}
        watchdogs:
          SALES: {{every: 2s, chains: "*SALES", to: {OPS}, subject: Sales are red, text: Call Kim first.}}
          OTHERS: {{every: 2s, chains: [Z_SEG*], to: {DEV}}}
        """,
    )
    pc.activate(CHAINS)
    pc("run", "Z_SALES", code=1)
    pc("run", "Z_SEGFAULT", code=1)

    pc("daemon", "start")

    (message,) = mail.wait_for(OPS)
    assert message["Subject"] == "Sales are red"
    assert text_of(message).startswith("Call Kim first.\n")
    assert "Z_SEGFAULT" not in text_of(message)
    assert "Z_SEGFAULT" in mail.wait_for(DEV)[0]["Subject"]
    assert pc.json("watchdog", "sales") == []


def test_cron_can_watch_the_daemon_and_hears_once_of_each_outage(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.activate("""
        chain: TICK
        start: {every: 500ms, missed: skip}
        overlap: allow
        steps:
          A: {run: 'true', after: start}
    """)
    pc("schedule")
    pc("daemon", "stop")

    assert ("daemon_down", None) in found(pc, "--to", OPS)
    assert found(pc, "--to", OPS) == []
    assert "pc daemon start" in text_of(mail.to(OPS)[0])
    wait_until(lambda: re.search(r"\b[3-9]s overdue|\d\ds overdue", pc("status", code=1).stdout))

    pc("daemon", "start")
    wait_until(lambda: ("missed", "TICK") in found(pc))
    pc("daemon", "stop")
    assert ("daemon_down", None) in found(pc, "--to", OPS)


def test_a_superseded_run_is_a_finding_and_a_chosen_skip_is_none(pc):
    pc.write("pc.yaml", "external_events: GO\nautostart: false")
    pc.activate("""
        chain: WAITS
        start: api
        steps:
          HOLD: {type: interrupt, event: GO, after: start}
        ---
        chain: SKIPS
        start: api
        overlap: skip
        steps:
          A: {run: sleep 600, after: start}
    """)
    pc.wait_for(pc.start("WAITS"), "waiting")
    pc.start("WAITS")
    pc.start("SKIPS")
    pc("start", "SKIPS", code=None)

    assert found(pc) == [("superseded", "WAITS")]


def test_the_third_check_reads_a_loads_request_and_a_subchains_run(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.write("sales.csv", "id\n1\nx\n")
    pc.activate("""
        chain: LOADS
        start: api
        steps:
          LOAD: {type: infopackage, file: s*.csv, settle: 0, target: t, fields: {id: integer}, after: start}
        ---
        chain: META
        start: api
        steps:
          SUB: {type: chain, chain: HALF, after: start}
        ---
        chain: HALF
        start: api
        steps:
          LOAD: {run: exit 3, after: start}
          HOLD: {type: interrupt, event: GO, after: start}
    """)
    pc("run", "LOADS", code=1)
    pc.wait_for(pc.start("META"), "waiting")

    (load,) = pc.json("watchdog", "--chain", "LOADS", code=1)
    assert "request 1 failed, so no row landed" in load["message"]
    assert pc.json("monitor", "LOADS", "LOAD")

    (meta,) = pc.json("watchdog", "--chain", "META", code=1)
    assert meta["message"] == "step LOAD failed: exit code 3 (in HALF run 3, of step SUB)"


def test_a_misspelt_name_is_refused_and_not_taken_for_all_clear(pc):
    pc.write("pc.yaml", "watchdogs: {NIGHT: {chains: Z*}}")
    pc.activate(CHAINS)
    assert "Did you mean NIGHT?" in pc("watchdog", "NIHGT", code=2).stderr
    assert "Did you mean Z_SALES?" in pc("watchdog", "--chain", "Z_SALE", code=2).stderr
    assert "no name under `recipients`" in pc("watchdog", "--to", "oncall", code=2).stderr
