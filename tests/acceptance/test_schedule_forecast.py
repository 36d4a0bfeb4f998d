from tests.driver import wait_until

NIGHT = """
chain: LOAD
start: {daily: "22:00"}
steps:
  PAUSE: {type: interrupt, delay: 1h, after: start}
  DONE: {type: event, event: LOADED, after: PAUSE}
---
chain: REPORT
start: {event: LOADED}
deadline: "23:20"
steps:
  PAUSE: {type: interrupt, delay: 10m, after: start}
"""


def test_the_schedule_is_played_with_delays_and_drafts_and_a_missed_deadline_exits_1(pc):
    pc.write("pc.yaml", "autostart: false\ntimezone: UTC\n")
    pc.activate(NIGHT)
    pc("schedule")
    night = "forecast", "--schedule", "--from", "2040-01-04", "--to", "2040-01-04"

    def margins(*options, code):
        return [(each["chain"], each["margin"]) for each in pc.json(*night, *options, code=code)["runs"]]

    assert margins(code=0) == [("LOAD", None), ("REPORT", 600)]
    assert margins("--what-if", "LOAD.PAUSE=+30m", code=1)[1] == ("REPORT", -1200)
    pc.write("chains/chains.yaml", NIGHT.replace("10m", "25m"))
    assert margins("--draft", code=1)[1] == ("REPORT", -300)
    assert "REPORT.PAUSE" in pc(*night).stdout
    pc("forecast", "--draft", code=2)
    assert pc.json(*night)["modified"] == ["REPORT"] and pc.json("forecast", "REPORT")["modified"]
    pc.write("chains/chains.yaml", NIGHT.replace('"23:20"', "2h"))
    pc.activate()
    tonight = pc("forecast", "--schedule", code=1).stdout
    assert "daemon is not running" in tonight and "✔" not in tonight + pc("forecast", "REPORT").stdout


def test_the_daemon_tells_of_a_slow_step_and_the_finding_clears_when_the_step_ends(pc, mail):
    pc.write("pc.yaml", f"mail: {{host: 127.0.0.1, port: {mail.port}, security: none}}\n")
    pc.activate("""
        chain: LOAD
        start: api
        slow: {factor: 1, at_least: 100ms}
        notify: ops@example.com
        steps:
          WORK: {run: "while [ -e hold ]; do sleep 0.1; done", after: start}
    """)
    pc("run", "LOAD", "--date", "2020-01-01")  # a backfill, which is not one of the five
    for _ in range(5):
        pc("run", "LOAD")
    pc.write("hold", "")
    run = pc.start("LOAD")
    mail.wait_for("ops@example.com")
    assert [(each["kind"], each["run"]) for each in pc.json("status", code=1)["findings"]] == [("slow", run)]
    (pc.root / "hold").unlink()
    wait_until(lambda: pc.json("status", code=None)["findings"] == [])
    assert len(mail.to("ops@example.com")) == 1
