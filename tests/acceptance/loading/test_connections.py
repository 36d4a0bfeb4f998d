"""CONNECTION://PATH wherever a file is named, and the commands that judge connections."""

import json
import sqlite3
from contextlib import closing

from tests.driver import statuses_of, steps_of, wait_until
from tests.file_servers import NO_CLOUD, on
from tests.relay import Relay

NIGHT = """
    chain: C
    start: api
    steps:
      WAIT: {type: interrupt, file: "acme://ready", settle: 0.2, after: start}
      LOAD: {type: infopackage, for_each: {F: {file: "acme://in/*.csv"}}, file: "${params.F}", target: psa,
             fields: {id: integer}, settle: 0, after: WAIT}
      SEND: {type: export, query: select sum(id) as total from psa, file: "acme://out/sum.csv", after: LOAD}
"""
ON_ARRIVAL = """
    chain: C
    start: {file: "acme://*.csv", settle: 0.2}
    steps:
      LOAD: {type: infopackage, file: "${run.file}", target: psa, fields: {id: integer},
             settle: 0, after: start}
"""


def connect(pc, **connections):
    pc.write("pc.yaml", json.dumps({"connections": connections}))
    pc.write(".env", "".join(f"{name}={value}\n" for name, value in NO_CLOUD.items()))


def column(pc, name):
    with closing(sqlite3.connect(pc.root / "warehouse.db")) as warehouse:
        return [value for (value,) in warehouse.execute(f"SELECT {name} FROM psa ORDER BY id")]


@on("sftp", "s3")
def test_a_night_waits_for_loads_and_sends_files_and_reads_them_again(pc, server):
    pc.env |= NO_CLOUD
    connect(pc, acme=server.keys | {"poll": "0.5s"})
    server.put("in/a.csv", "id,note\n1,x\n")
    server.put("in/b.csv", "id,note\n2,y\n")
    assert pc.json("fields", "acme://in/a.csv")["fields"] == {"id": "integer", "note": "text"}
    pc.activate(NIGHT)
    pc.wait_for(run := pc.start("C"), "waiting")
    server.put("ready", "")
    assert steps_of(pc.wait(run))["WAIT"]["outputs"] == {"file": "acme://ready"}
    assert server.files()["out/sum.csv"].split() == [b"total", b"3"]

    pc.write("chains/chains.yaml", NIGHT.replace("id: integer", "id: integer, note: text"))
    pc("activate", "--rebuild")
    pc("table", "rebuild", "psa", "--reread")
    assert column(pc, "note") == ["x", "y"]
    server.remove("in/b.csv")
    assert "acme://in/b.csv (request" in pc("table", "rebuild", "psa", "--reread", code=None).stderr


@on("sftp")
def test_a_file_starts_one_run_and_a_silent_server_is_a_finding_that_holds_up_nothing(pc, server):
    def of_c(status):
        return [run for run in pc.runs() if (run["chain"], run["status"]) == ("C", status)]

    with Relay(server.port) as relay:
        connect(pc, acme=server.through(relay, poll="0.5s", timeout="2s"))
        pc.activate(ON_ARRIVAL)
        pc("schedule")
        server.put("a.csv", "id\n1\n")
        wait_until(lambda: of_c("success"))
        relay.go_silent()
        (failed,) = wait_until(lambda: of_c("failed"))
        assert "acme cannot be reached: it was silent for 2s" in pc.run(failed["id"])["reason"]
        status = pc("status", code=1).stdout
        assert "C cannot see its files" in status and f"pc ack {failed['id']}" in status
        assert "pc run" not in status
        assert "cannot look for its files" in pc("why", "C", code=None).stdout

        connect(pc, acme=server.through(relay, poll="0.5s", timeout="10m"))
        pc.activate("chain: D\nstart: {every: 1s}\nsteps: {S: {type: or, after: start}}", "chains/d.yaml")
        pc("schedule", "D")
        wait_until(lambda: [run["chain"] for run in pc.runs()].count("D") > 1)
        pc("unschedule", "D")

        server.put("b.csv", "id\n2\n")
        relay.resume()
        wait_until(lambda: len(of_c("success")) == 2)
        assert (column(pc, "id"), len(of_c("failed"))) == ([1, 2], 1)
        assert "cannot see its files" not in pc("status", code=None).stdout
        assert "there is no file acme://c.csv" in pc("run", "C", "--file", "acme://c.csv", code=2).stderr
        assert pc.json("run", "C", "--file", "ACME://b.csv")["file"] == "acme://b.csv"


@on("file")
def test_a_restore_is_refused_while_it_cannot_tell_which_files_were_used(pc, server):
    connect(pc, acme=server.keys)
    pc.activate(NIGHT)
    pc("backup", "state.zip")
    server.top.rmdir()
    assert "Nothing is restored" in pc("restore", "state.zip", code=2).stderr


@on("sftp")
def test_a_silent_server_fails_every_kind_of_step_and_delays_no_other(pc, server):
    with Relay(server.port) as relay:
        relay.go_silent()
        connect(pc, acme=server.through(relay, timeout="0.5s"), slow=server.through(relay, timeout="10m"))
        pc.activate("""
            chain: C
            start: api
            steps:
              WAIT: {type: interrupt, file: "acme://a", after: start}
              EACH: {run: "true", for_each: {F: {file: "acme://*"}}, may_be_empty: true, after: start}
              LOAD: {type: infopackage, file: "acme://*", target: t, fields: {a: text},
                     optional: true, after: start}
              SEND: {type: export, query: select 1 as a, file: "acme://a.csv", after: start}
              HANG: {run: "true", for_each: {F: {file: "slow://*"}}, after: start}
        """)
        run = pc.start("C")
        wait_until(lambda: list(statuses_of(pc.run(run)).values()).count("failed") == 4)
        pc("cancel", run)
        reasons = {name: step["reason"] for name, step in steps_of(pc.wait(run, "cancelled")).items()}
    assert [name for name in reasons if "it was silent" in reasons[name]] == ["WAIT", "EACH", "LOAD", "SEND"]


@on("sftp")
def test_the_check_connects_to_nothing_and_one_command_tries_each(pc, server):
    with Relay(server.port) as relay:
        acme = server.through(relay)
        wrong = {"url": acme["url"], "host_key": acme["host_key"], "password": "${env.P}"}
        connect(pc, acme=acme, wrong=wrong, erp="sqlite:///erp.db", lost="sqlite:///no/a.db")
        pc.write("erp.db", "no database")
        pc.write(
            "chains/c.yaml",
            """
            chain: C
            start: {file: "acne://*"}
            steps:
              A: {type: export, query: select 1, file: "erp://a.csv", after: start}
              B: {type: sql, sql: select 1, connection: acme, after: start}
              C: {type: infopackage, file: "acme://*", target: t, fields: {a: text},
                  encoding: cp1252, after: A}
            """,
        )
        found = {each["line"]: each["message"] for each in pc.json("check", code=1)}
        assert list(found) == [2, 4, 5]
        assert "Did you mean acme?" in found[2]
        assert "erp is no place for files" in found[4] and "acme is no database" in found[5]
        assert not relay.connections

        tried = {each["name"]: each for each in pc.json("connections", code=1, env={"P": "not-this"})}
        assert [name for name in tried if tried[name]["works"]] == ["warehouse", "acme"]
        assert "refused the password of" in tried["wrong"]["detail"]
        assert not (pc.root / "warehouse.db").exists()
        pc("connections", "acme")

    connect(pc, acme=acme | {"hostkey": "x"})
    assert "Did you mean host_key?" in pc("check", code=1).stdout
