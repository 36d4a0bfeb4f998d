"""`notify` on chains and steps, and the outbox behind it."""

import socket

from tests.driver import wait_until
from tests.mailroom import HOST, all_delivered, senders, silent_server, text_of

OPS = "ops@example.com"
DEV = "dev@example.com"


def failing(to=OPS, keys="start: api"):
    return f"""
        chain: SALES
        {keys}
        notify: {{to: {to}}}
        steps:
          LOAD: {{run: 'echo "no rows, $DB_PASSWORD"; exit 3', after: start}}
    """


def stuck(pc):
    return {each["to"]: each for each in pc.json("status", code=None)["stuck_messages"]}


def test_a_failure_is_told_once_with_all_that_the_person_on_call_needs(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.activate(failing())

    run = pc.json("run", "SALES", code=1, env={"DB_PASSWORD": "hunter2-x"})["id"]

    all_delivered(pc)
    (message,) = mail.to(OPS)
    assert message["Subject"] == f"[pc] SALES failed at LOAD (run {run})"
    for fact in (socket.gethostname(), str(pc.root), "exit code 3", "no rows, ***", f"pc repair {run}"):
        assert fact in text_of(message)
    assert pc.json("watchdog", "--to", OPS) == []
    assert pc.json("daemon", "status", code=1)["running"] is False


def test_a_repeat_is_held_back_but_a_failure_after_a_repair_is_told_at_once(pc, mail):
    pc.write("pc.yaml", f"{mail.setting}\nautostart: false")
    pc.activate(failing())
    pc("run", "SALES", code=1)
    mail.wait_for(OPS)

    pc("run", "SALES", code=1)
    all_delivered(pc)
    assert len(mail.to(OPS)) == 1

    pc("repair", "SALES", code=1)
    assert "attempt 2" in text_of(mail.wait_for(OPS, 2)[1])


def test_a_failure_is_told_while_another_branch_still_waits_also_to_the_meta_chains_people(pc, mail):
    pc.write("pc.yaml", f"{mail.setting}\nautostart: false\nexternal_events: GO")
    pc.activate(f"""
        chain: META
        start: api
        notify: {{to: [{OPS}, {DEV}]}}
        steps:
          SUB: {{type: chain, chain: SALES, after: start}}
        ---
        chain: SALES
        start: api
        notify: {{to: {OPS}}}
        steps:
          HOLD: {{type: interrupt, event: GO, after: start}}
          LOAD: {{run: echo disk is bad; exit 3, after: start}}
          MORE: {{run: exit 4, after: HOLD}}
    """)
    meta = pc.start("META")

    assert f"Part of:  META run {meta}" in text_of(mail.wait_for(OPS)[0])
    assert "disk is bad" in text_of(mail.wait_for(DEV)[0])

    pc("event", "raise", "GO")
    pc.wait(meta, "failed")
    all_delivered(pc)
    assert (len(mail.to(OPS)), len(mail.to(DEV))) == (1, 1)


def test_steps_and_successes_are_told_in_their_own_words_and_may_fail_is_no_finding(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.activate(f"""
        chain: SALES
        start: api
        env: {{BOSS: boss@example.com}}
        notify:
          - {{to: {OPS}}}
          - {{to: "${{env.BOSS}}", when: success, subject: "Done: ${{steps.COUNT.rows}} rows"}}
          - {{to: typo@example.com, when: always, text: "${{steps.COUNT.rowz}}"}}
        steps:
          COUNT:
            run: echo rows=7 >> "$PC_OUTPUT"
            after: start
            notify: {{to: count@example.com, when: success, text: "${{run.chain}} has ${{steps.COUNT.rows}}"}}
          EXTRA:
            run: exit 1
            after: start
            may_fail: true
            retry: {{times: 1, wait: 0}}
            notify: {{to: {DEV}}}
    """)

    pc("run", "SALES")

    all_delivered(pc)
    assert not mail.to(OPS)
    assert [message["Subject"] for message in mail.to("boss@example.com")] == ["Done: 7 rows"]
    assert [text_of(message) for message in mail.to("count@example.com")] == ["SALES has 7\n"]
    assert "${steps.COUNT.rowz} has no value" in text_of(mail.to("typo@example.com")[0])
    assert ["attempt 2" in text_of(message) for message in mail.to(DEV)] == [True]


def test_no_line_break_in_a_description_or_an_output_adds_a_header(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.write("outputs", "note==?utf-8?q?x=0D=0ABcc:_a@example.com?=\u2028Cc: b@example.com\n")
    pc.activate(f"""
        chain: SALES
        description: "Sales\\r\\nBcc: c@example.com"
        start: api
        params: {{P: "x\\nBcc: d@example.com"}}
        notify: {{to: {OPS}, subject: "${{steps.NOTE.note}} ${{params.P}}"}}
        steps:
          NOTE: {{run: cat outputs >> "$PC_OUTPUT", after: start}}
          LOAD:
            run: printf '\\r\\n.\\r\\nBcc:e@example.com\\033[2J\\377'; exit 1
            after: NOTE
    """)

    pc("run", "SALES", code=1)

    (message,) = mail.wait_for(OPS)
    assert message["Bcc"] is message["Cc"] is None
    assert message["Subject"].endswith("x Bcc: d@example.com")
    assert "Bcc:e@example.com\\x1b[2J\\xff" in text_of(message)


def test_a_night_of_failures_with_the_server_down_gives_one_summary_for_each_good_address(pc, dead_mail):
    dead_mail.refused.add("gone@example.com")
    recipients = f"recipients: {{oncall: [{OPS}, {DEV}, gone@example.com]}}"
    pc.write("pc.yaml", f"{dead_mail.setting}\nautostart: false\n{recipients}")
    pc.activate(failing("oncall"))
    for _ in range(3):
        pc("run", "SALES", code=1)
    assert "Connection refused" in wait_until(lambda: stuck(pc).get(OPS))["problem"]

    all_delivered(pc)

    mail = dead_mail.start()
    pc("daemon", "start")

    wait_until(lambda: list(found := stuck(pc)) == ["gone@example.com"] and "550" in str(found))
    for address in (OPS, DEV):
        (summary,) = mail.to(address)
        assert "3 times" in summary["Subject"]
        assert "in the runs 1, 2, 3." in text_of(summary)
    assert "3 messages to gone@example.com" in pc("status", code=1).stdout
    pc("notify", "--drop", "gone@example.com")
    assert not stuck(pc)


def test_a_mail_server_that_hangs_holds_up_neither_the_run_nor_a_webhook(pc, web):
    with silent_server() as port:
        pc.write("pc.yaml", f"mail: {{host: {HOST}, port: {port}, security: none}}")
        pc.activate(failing(f'[{OPS}, "{web.url}/x"]'))

        pc("run", "SALES", code=1)

        wait_until(lambda: web.received and len(senders(pc)) == 1)
        assert not stuck(pc), "the first try at the mail server is still under way"


def test_a_crash_during_delivery_loses_no_message(pc, web):
    web.answering.clear()
    pc.activate(failing(f'"{web.url}/x"'))
    pc("run", "SALES", code=1)
    wait_until(lambda: web.received)

    (sender,) = senders(pc)
    sender.kill()
    web.answering.set()
    pc("daemon", "start")

    wait_until(lambda: len(web.received) == 2)
    assert web.received[0] == web.received[1]


def test_a_url_from_the_callers_environment_is_never_shown_and_goes_with_its_message(pc, web):
    web.status = 500
    pc.write("pc.yaml", 'autostart: false\nrecipients: {chat: "${env.HOOK}"}')
    pc.activate(failing("chat"))
    pc("run", "SALES", code=1, env={"HOOK": f"{web.url}/hook-token-123"})
    assert "500" in wait_until(lambda: stuck(pc).get("json://*** of chat"))["problem"]
    assert "hook-token" not in pc("status", code=1).stdout

    web.status = 200
    pc("notify", "--retry")

    assert [path for path, _ in web.received] == ["/hook-token-123"]
    wait_until(lambda: not pc.processes())
    pc("status", code=1)
    assert not [
        file for file in (pc.root / ".pc").rglob("*") if file.is_file() and b"hook-token" in file.read_bytes()
    ]


def test_a_recipient_that_cannot_be_resolved_gets_its_message_once_dotenv_is_mended(pc, web):
    pc.write("pc.yaml", 'recipients: {chat: "${env.HOOK}"}')
    pc.activate(failing("chat"))
    pc("run", "SALES", code=1)
    assert "has no value" in wait_until(lambda: stuck(pc).get("${env.HOOK}"))["problem"]

    pc.write(".env", f"HOOK={web.url}/x")

    assert "SALES failed" in wait_until(lambda: web.received)[0][1]["title"]


def test_a_crash_and_the_red_end_that_follows_are_told_once(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.activate(f"""
        chain: SALES
        start: api
        notify: {{to: {OPS}}}
        steps:
          LOAD: {{run: 'echo "using $DB_PASSWORD"; kill -9 $PPID', after: start}}
    """)
    pc("daemon", "start")

    run = pc.start("SALES", env={"DB_PASSWORD": "hunter2-x"})

    pc.wait_for(run, "failed")
    all_delivered(pc)
    (message,) = mail.to(OPS)
    assert "crashed at LOAD" in message["Subject"]
    assert "using ***" in text_of(message)
    assert pc.json("watchdog", "--to", OPS) == []


def test_a_run_that_hangs_is_told_of_once_as_late_and_once_as_blocking_its_slots(pc, mail):
    pc.write("pc.yaml", mail.setting)
    pc.activate(f"""
        chain: SALES
        start: {{every: 300ms}}
        notify: {{to: {OPS}}}
        steps:
          LOAD: {{run: sleep 600, after: start}}
        ---
        chain: SLOW
        start: immediate
        deadline: 500ms
        notify: {{to: {DEV}}}
        steps:
          LOAD: {{run: sleep 600, after: start}}
    """)
    pc("schedule")

    def told_behind():
        """On a busy machine the daemon may also miss such quick slots, which is other news."""
        return [text for text in map(text_of, mail.to(OPS)) if "the daemon was not running" not in text]

    blocking = wait_until(lambda: pc.runs("--chain", "SALES", "--status", "running"))[0]["id"]
    assert f"behind run {blocking}," in wait_until(told_behind)[0]
    assert "SLOW is late" in mail.wait_for(DEV)[0]["Subject"]

    assert pc.json("watchdog", "--chain", "SALES", "--to", OPS) == []
    assert (len(told_behind()), len(mail.to(DEV))) == (1, 1)
