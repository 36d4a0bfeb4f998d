"""`pc test`: what it reports, and that it reaches nothing real."""

import json
import signal
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pcli.warehouse.db.registry import connect
from tests.driver import is_alive, wait_until
from tests.warehouses import postgres  # noqa: F401


@pytest.fixture(autouse=True)
def _own_temporary_folder(pc, tmp_path):
    (tmp_path / "tmp").mkdir()
    pc.env["TMPDIR"] = str(tmp_path / "tmp")


def failures(pc, *args, code=1):
    """Each test's failures, by its name."""
    return {each["test"]: each["failures"] for each in pc.json("test", *args, code=code)["tests"]}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_demo_passes_its_own_tests_and_they_leave_no_trace(pc, tmp_path):
    pc("init", "--demo")
    before = contents(tmp_path)
    assert pc("test").stdout.endswith("3 tests passed.\n")
    assert contents(tmp_path) == before


# A function that only this kind has, and three statements that would reach a file.
OWN_SQL = {
    "sqlite": ("sqlite_version()", "attach '{}' as o", "vacuum into '{}'", "attach '{}' || '' as o"),
    "duckdb": (
        "txid_current()",
        "copy (select 1) to '{}'",
        "from read_text('../state/.gitignore')",
        "attach '{}'",
    ),
    "postgres": (
        "pg_backend_pid()",
        "copy (select 1) to '{}'",
        "create extension dblink",
        "select pg_ls_dir('.')",
    ),
}


@pytest.mark.parametrize("warehouse", OWN_SQL)
def test_deltas_and_types_hold_in_an_empty_database_of_the_same_kind(pc, tmp_path, request, warehouse):
    outside = tmp_path / "outside"
    server = request.getfixturevalue("postgres") if warehouse == "postgres" else None
    real = "postgresql://nobody@127.0.0.1:1/" if server else f"{warehouse}:///{tmp_path}/real_"
    own_function, *reaching_out = (each.format(outside) for each in OWN_SQL[warehouse])
    escape = {"type": "sql", "transaction": False, "may_fail": True, "after": "start"}
    escapes = json.dumps({f"OUT{at}": escape | {"sql": sql} for at, sql in enumerate(reaching_out)})
    pc.write("pc.yaml", f"connections: {{warehouse: '${{env.DWH}}', erp: '{real}erp'}}")
    pc.write("chains/c.yaml", f"""
        chain: C
        start: api
        steps:
          LOAD: {{type: infopackage, source: erp, query: select * from orders, delta_by: at, key: id,
                 target: psa, after: start}}
          MOVE: {{type: dtp, source: psa, target: dso, key: id, after: LOAD}}
          SEND: {{type: export, query: select id from dso order by id, file: "{outside}.csv", after: MOVE}}
          KIND: {{type: sql, sql: "select {own_function} from made_by_hand", after: start}}
        ---
        chain: ESCAPE
        start: api
        steps: {escapes}
    """)  # fmt: skip
    pc.write("tests/schema.sql", "create table made_by_hand (a integer);")
    pc.write("tests/ids.csv", "id\n1\n2\n")
    pc.write("tests/t.yaml", f"""
        test: t
        chain: C
        setup: schema.sql
        env: {{DWH: "{"postgresql://" if server else real}"}}
        runs:
          - tables: {{erp.orders: [{{id: 1, at: 2027-01-04 06:00, amount: 1, code: "010", paid: false}}]}}
          - tables:
              erp.orders:
                - {{id: 1, at: 2027-01-05 06:00, amount: 0.10, code: "010", paid: true}}
                - {{id: 2, at: 2027-01-05 07:00, amount: null, code: "", paid: false}}
            expect:
              status: success
              files: {{"{outside}.csv": ids.csv}}
              tables: {{dso: [{{id: 2, amount: null}}, {{amount: 0.1, code: 010, paid: true}}]}}
          - chain: ESCAPE
            expect:
              steps: {{OUT0: failed, OUT1: failed, OUT2: failed}}
              tables: {{dso: [{{id: 2}}, {{id: 1, code: 10}}]}}
    """)  # fmt: skip
    before = contents(tmp_path)
    if server:
        assert "--postgres URL" in failures(pc)["t"][0]["message"]
        pc.env["PC_TEST_POSTGRES"] = server
    (failure,) = failures(pc)["t"]
    assert (failure["run"], failure["place"]) == (3, "tests/t.yaml:18"), failure
    assert (failure["missing"], failure["unexpected"]) == (
        [{"id": "1", "code": "10"}],
        [{"id": "1", "code": "010"}],
    )
    assert contents(tmp_path) == before
    if server:
        with connect(server) as db:
            assert not db.rows("select 1 from pg_database where datname like 'pc_test%'")


def test_no_path_connection_or_message_leaves_the_scratch_project(pc, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        at = f"127.0.0.1:{trap.getsockname()[1]}"
        pc.env |= {"HOME": str(tmp_path), "FROM_SHELL": "real"}
        (tmp_path / "real.csv").write_text("id\n666\n")
        pc.write("inbox/real.csv", "id\n666\n")
        (pc.root / "chains/linked.csv").symlink_to(tmp_path / "real.csv")
        pc.write(".env", "FROM_FILE=real")
        pc.write("pc.yaml", f"""
            state_dir: ${{env.STATE}}
            ping: http://{at}/
            broker: redis://{at}
            mail: {{host: 127.0.0.1, port: {at.partition(":")[2]}, security: none}}
            recipients: {{oncall: [ops@example.com, "json://{at}/hook"]}}
            connections:
              acme: {{url: "sftp://etl@{at}/out", password: "${{env.PASSWORD}}",
                     host_key: ssh-ed25519 AAAAC3}}
              erp: mysql+pymysql://etl@{at}/erp
        """)  # fmt: skip
        pc.write("chains/c.yaml", f"""
            chain: C
            start: {{every: 1s}}
            notify: {{to: oncall, when: always}}
            env: {{TOKEN: "${{env.FROM_FILE}}"}}
            steps:
              TOUCH: {{run: "touch {tmp_path}/touched", queue: far, after: start}}
              CALL: {{type: python, call: "os:mkdir", args: ["{tmp_path}/called"], after: start}}
              WAIT: {{type: interrupt, file: "acme://*.csv", after: start}}
              POLL: {{type: interrupt, run: "touch {tmp_path}/polled; false", after: start}}
              ASK: {{type: approval, to: oncall, after: start}}
              RAISE: {{type: event, event: DONE, after: start}}
              LOAD:
                type: infopackage
                for_each: {{F: ["{tmp_path}/*.csv", "~/*.csv", "../../../*.csv", "**/*.csv",
                               "${{env.FAR}}/r*.csv", "${{steps.WAIT.file}}"]}}
                file: ${{params.F}}
                target: psa
                fields: {{id: integer}}
                optional: true
                after: WAIT
              EACH: {{run: "true", for_each: {{F: {{file: "{tmp_path}/*.csv"}}}}, may_be_empty: true,
                     after: TOUCH}}
              QUERY: {{type: infopackage, source: erp, query: "select `id` from t where d = :run_date",
                      target: psa_erp, after: [LOAD, EACH]}}
              SUB: {{type: chain, chain: SUB, after: QUERY}}
              SECRET: {{type: export, table: psa, file: "${{env.FROM_SHELL}}.csv", may_fail: true,
                       after: SUB}}
              TELL: {{type: message, to: "json://{at}/x", after: SUB,
                     text: "${{steps.QUERY.rows}} rows ${{steps.TOUCH.n}}"}}
            ---
            chain: SUB
            start: api
            steps:
              UP: {{type: export, table: psa_erp, file: "${{env.UP}}", after: start}}
              OUT: {{type: export, table: psa_erp, file: "${{env.FAR}}/real.csv", after: start}}
            ---
            chain: FOLLOWER
            start: {{after_chain: C}}
            steps: {{A: {{type: sql, sql: drop table psa, after: start}}}}
        """)  # fmt: skip
        pc.write("tests/one.csv", "id\n1\n")
        pc.write("tests/t.yaml", f"""
            test: t
            chain: C
            env: {{FAR: "{tmp_path}", UP: "acme://../../../../../up.csv"}}
            files: {{"acme://a.csv": one.csv}}
            sources: {{QUERY: [{{id: 1}}]}}
            runs:
              - expect:
                  status: success
                  steps: {{SECRET: failed, SUB.UP: success}}
                  outputs: {{ASK: {{by: test}}}}
                  tables: {{psa: [{{id: 1}}]}}
                  files: {{"${{env.FAR}}/real.csv": one.csv, "${{env.UP}}": one.csv}}
                  messages: [oncall, approval at ASK, "1 rows ${{steps.TOUCH.n}}"]
        """)  # fmt: skip
        before = contents(tmp_path)
        assert failures(pc, code=None) == {"t": []}
        assert contents(tmp_path) == before
        (result,) = pc.json("test", "--keep")["tests"]
        assert pc.json("log", "C", "--project", result["kept"])["steps"][7]["items"] == []
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_mocks_steer_a_run_and_real_steps_run_in_the_scratch_project(pc):
    pc.write(
        "make.sh", '#!/bin/sh\nmkdir in; printf "id\\n$1\\n" > in/a.csv; echo "home=$HOME" > "$PC_OUTPUT"'
    ).chmod(0o755)
    pc.write("lib/tools.py", "def twice(n): return {'n': int(n) * 2}")
    pc.write("chains/c.yaml", """
        chain: C
        start: api
        params: [N]
        steps:
          FETCH: {run: exit 9, for_each: {LAND: [DE, FR]}, retry: {times: 2, wait: 1h, on: [75]},
                  after: start}
          COUNT: {run: exit 9, after: FETCH}
          ANY: {type: decision, branches: {some: steps.COUNT.rows > 0}, otherwise: none, after: COUNT}
          ASK: {type: approval, after: {ANY: some}}
          TWICE: {type: python, call: "lib.tools:twice", args: ["${params.N}"], after: ASK}
          MAKE: {run: [./make.sh, "${steps.TWICE.n}"], after: TWICE}
          LOAD: {type: infopackage, file: in/*.csv, target: psa, fields: {id: integer}, after: MAKE}
    """)  # fmt: skip
    pc.write("tests/t.yaml", """
        test: t
        chain: C
        params: {N: 21}
        real: [TWICE, MAKE]
        mock: {COUNT: {outputs: {rows: 2}}}
        runs:
          - mock: {"FETCH[FR]": {exit_code: 75}}
            expect: {status: failed, steps: {"FETCH[DE]": success, "FETCH[FR]": failed, COUNT: not_run}}
          - mock: {ANY: {branch: none}}
            expect: {status: success, steps: {ASK: not_run}}
          - mock: {ASK: failed}
            expect: {steps: {TWICE: not_run}, tables: {psa: []}}
          - expect: {status: success, tables: {psa: [{id: 42}]}}
    """)  # fmt: skip
    (result,) = pc.json("test")["tests"]
    assert result["remarks"] == ["run 3 has failed. ASK: rejected by test"]
    assert not (pc.root / "in").exists()


def test_each_kind_of_difference_fails_and_is_shown_with_its_line(pc):
    pc.write("chains/c.yaml", """
        chain: C
        start: api
        notify: json://127.0.0.1:1/secret-token
        steps:
          OUT: {type: export, table: t, file: out.csv, after: start}
          BAD: {run: "true", after: OUT}
    """)  # fmt: skip
    pc.write("tests/out.csv", "id\n2\n")
    pc.write("tests/t.yaml", """
        test: "all <wrong> \\e"
        chain: C
        mock: {BAD: failed}
        tables: {t: [{id: 1}, {id: 1}]}
        runs:
          - expect:
              status: success
              steps: {BAD: success}
              outputs: {OUT: {rows: 3}}
              tables: {t: [{id: 1}, {id: 7}], misspelt: []}
              files: {out.csv: out.csv}
              messages: []
        ---
        test: expects nothing
        chain: C
    """)  # fmt: skip
    shown = pc("test", "--junit", "reports/r.xml", code=1).stdout
    for line in (
        "t.yaml:7: in run 1, the run has failed. BAD: exit code 1",
        "t.yaml:8: in run 1, BAD is failed, and should be success.",
        "t.yaml:9: in run 1, the output rows of OUT is '2', and should be '3'.",
        "t: 1 row missing, 1 row not expected.\n       id\n    -  7\n    +  1\n",
        "there is no table misspelt.",
        "    -2\n    +1\n    +1\n",
        "t.yaml:12: in run 1, messages: 1 message not expected.",
        "t.yaml:14: in run 1, the run has failed. OUT:",
        "2 of 2 tests failed.",
    ):
        assert line in shown
    assert "secret-token" not in shown
    (suite,) = ElementTree.parse(pc.root / "reports/r.xml").getroot()
    assert (suite.get("tests"), suite.get("failures"), suite[0].get("name")) == (
        "2",
        "2",
        "all <wrong> \\x1b",
    )
    assert "- 7\n+ 1" in suite[0].find("failure").text


def test_a_mistake_in_a_test_names_its_line_and_no_test_is_a_failure(pc):
    pc.write(
        "chains/c.yaml",
        "chain: C\nstart: api\nsteps: {TELL: {type: message, to: a@example.com, after: start}}",
    )
    pc.write(
        "chains/d.yaml",
        "chain: D\nstart: api\nsteps: {A: {type: sql, sql: select 1, connection: x, after: start}}",
    )
    pc.write("tests/fixture.yaml", "chain: no test")
    assert "There are no tests" in pc("test", code=1).stderr
    mistakes = {
        "mocks: {}": "unknown key `mocks` in a test. Did you mean mock?",
        "mock: {TEL: failed}": "no step TEL. Did you mean TELL?",
        "real: TELL": "TELL cannot be real",
        "files: {a.csv: gone.csv}": "there is no file gone.csv",
        "tables: {t: [{amount: 1,5}]}": "`5` has no value",
        "runs: [{date: monday}]": "'monday' is not a date",
        "runs: [{params: {X: 1}}]": "C has no param X",
        "runs: [{chain: E}]": "there is no chain E",
        "sources: {TELL: []}": "TELL is no load",
    }
    for at, mistake in enumerate(mistakes):
        pc.write(f"tests/{at}.yaml", f"test: t\nchain: C\n{mistake}")
    pc.write("tests/z.yaml", "test: broken chain\nchain: D")
    *results, last = pc.json("test", code=1)["tests"]
    for at, (result, words) in enumerate(zip(results, mistakes.values(), strict=True)):
        (failure,) = result["failures"]
        assert failure["place"] == f"tests/{at}.yaml:3" and words in failure["message"]
    assert last["failures"][0]["place"] == "chains/d.yaml:3"
    assert list(failures(pc, "tests/z.yaml")) == ["broken chain"]


def test_an_interrupted_test_ends_its_steps_and_removes_its_project(pc, tmp_path):
    pc.write(
        "chains/c.yaml",
        f"chain: C\nstart: api\nsteps: {{A: {{run: 'echo $$ > {pc.root}/pid; sleep 99', after: start}}}}",
    )
    pc.write("tests/t.yaml", "test: t\nchain: C\nreal: A")
    with pc.background("test") as process:
        (pid,) = wait_until(lambda: pc.lines("pid"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) != 0
    assert not is_alive(int(pid))
    assert not list((tmp_path / "tmp").iterdir())


def test_apis_functions_hosts_and_plug_ins_are_stood_in_for(pc, tmp_path):
    pc.write("../site/x-1.dist-info/METADATA", "Name: x\nVersion: 1")
    pc.write(
        "../site/x-1.dist-info/entry_points.txt",
        "[pcli.process_types]\ncount_lines = pc_count_lines:CountLines",
    )
    pc.env["PYTHONPATH"] = f"{tmp_path}/site:{Path(__file__).parents[1]}/example_plugin"
    pc.write("crm.py", "def contacts():\n    yield {'id': 666}")
    pc.write("pc.yaml", """
        connections:
          shop: {url: "${env.SHOP}", headers: {Authorization: "Bearer ${env.TOKEN}"}}
          etl2: {url: "ssh://etl@127.0.0.1:1", key_file: keys/etl2, host_key: ssh-ed25519 AAAAC3}
    """)  # fmt: skip
    pc.write("chains/night.yaml", """
        steps:
          ORDERS: {type: load, source: shop, path: "/orders?since=${delta.from}&key=${env.KEY}", rows: data,
                   pages: {link: links.next}, delta_by: changed, key: [id], target: psa,
                   fields: {id: integer, changed: date, amount: decimal}}
          MOVE: {type: transfer, source: psa, target: dso, key: id}
          CRM: {type: load, call: "crm:contacts", target: crm, fields: {id: integer}, snapshot: true}
          CLOSE: {run: exit 9, host: etl2}
          HERE: {run: pwd -P | grep project/_root/srv, host: etl2, dir: /srv}
          COUNT: {type: count_lines, file: not_there}
    """)  # fmt: skip
    pc.write("tests/t.yaml", """
        test: t
        chain: night
        real: HERE
        runs:
          - sources: {ORDERS: [{id: 1, changed: 2027-01-04, amount: 1.10}]}
            expect: {steps: {MOVE: success, CRM: failed}}
          - sources: {ORDERS: [{id: 1, changed: 2027-01-05, amount: 2.20}], CRM: [{id: 7}]}
            expect: {status: success, tables: {dso: [{id: 1, amount: 2.2}], crm: [{id: 7}]}}
        ---
        test: real
        chain: night
        real: [CRM, COUNT]
        mock: {ORDERS: success, MOVE: success}
        runs: [{expect: {steps: {COUNT: failed}, tables: {crm: [{id: 666}]}}}]
    """)  # fmt: skip
    assert failures(pc, code=None) == {"t": [], "real": []}


def test_a_kept_project_runs_nothing(pc, tmp_path):
    real = f"sqlite:///{tmp_path}/real.db"
    with connect(real) as db:
        db.execute("create table t as select 1 as a")
    pc.write("chains/c.yaml", f"""
        steps:
          A: {{type: sql, transaction: false, sql: "attach '{tmp_path}/real.db' as e; delete from e.t"}}
    """)  # fmt: skip
    pc.write("tests/t.yaml", "test: t\nchain: c")
    (result,) = pc.json("test", "--keep", code=1)["tests"]
    for start in ("repair 1", "repair 1 --from A", "skip 1 A", "run c", "start c"):
        assert "only `pc test` runs" in pc(*start.split(), "--project", result["kept"], code=2).stderr
    assert pc.json("log", "c", "--project", result["kept"])["steps"][0]["attempts"] == 1
    with connect(real) as db:
        assert db.value("select count(*) from t") == 1


@pytest.fixture
def night(pc):
    """Runs tests of one chain, each given by its keys, and gives their results."""
    pc.write("pc.yaml", "connections: {erp: 'sqlite:///erp.db', crm: 'sqlite:///crm.db'}")
    pc.write("chains/c.yaml", """
        steps:
          LIST: ./list.sh
          USE: {run: ./use.sh, for_each: {C: "${steps.LIST.codes}"}}
          GET: {run: ./get.sh, for_each: {C: [DE, FR]}}
          ASK: {type: approval, to: boss@example.com, text: "Publish ${run.date}?"}
          PULL: {type: load, source: erp, query: select id from customers, target: psa}
          LOAD: {type: load, file: "in/**/sales_${run.date}.csv", target: sales, fields: {id: integer}}
          OUT: {type: export, table: psa, file: out/sales.csv}
    """)  # fmt: skip
    pc.write("tests/day/one.csv", "id\n1\n")

    def run(*tests):
        for at, keys in enumerate(tests):
            pc.write(f"tests/{at:02}.yaml", f"test: t\nchain: c\n{keys}")
        return pc.json("test", "--junit", "r.xml", code=1)["tests"]

    return run


LISTED = "LIST: {outputs: {codes: DE}}"


def test_a_name_that_no_step_has_fails_at_its_line(night):
    mistakes = {
        "mock: {'GET[de]': failed}": "GET has no item de. It has DE",
        "runs: [{expect: {steps: {'GET[IT]': not_run}}}]": "GET has no item IT.",
        f"mock: {{{LISTED}, ASK: failed, 'USE[ED]': failed}}": "USE has no item ED. It has DE.",
        "runs: [{expect: {files: {out/sale.csv: null}}}]": "out/sale.csv. Did you mean out/sales.csv?",
        "files: {in/sale_1.csv: day/one.csv}": "reads or writes in/sale_1.csv.",
        "files: {inn: day}": "reads or writes inn.",
        "tables: {epr.customers: [{id: 1}]}": "epr is no connection",
        "tables: {erp.custmers: [{id: 1}]}": "a table custmers. Did you mean customers?",
        "tables: {crm.customers: [{id: 1}]}": "uses the connection crm.",
    }
    for at, (result, words) in enumerate(zip(night(*mistakes), mistakes.values(), strict=True)):
        failure = result["failures"][0]
        assert failure["place"] == f"tests/{at:02}.yaml:3" and words in failure["message"]


def test_a_name_that_may_be_right_passes_and_a_failed_run_says_why(pc, night):
    right, real, unlisted, no_rows, messages = night(
        "files: {in: day, in/sales_1.csv: day/one.csv, IN/a/b/Sales_2.csv: day/one.csv}\n"
        "tables: {erp.Customers: [{id: 1}], main.psa: [{id: 1}]}\n"
        "mock: {'USE[FR]': failed, ASK: failed}\n"
        f"runs: [{{mock: {{{LISTED}}}, expect: {{files: {{out: null, out/sales.csv: null}}}}}},\n"
        "  {mock: {LIST: {outputs: {codes: FR}}}, expect: {steps: {'USE[DE]': not_run}}}]",
        "real: GET\nfiles: {any.csv: day/one.csv}\ntables: {any: [{id: 1}]}\n"
        "runs: [{expect: {steps: {'USE[IT]': not_run}}}]",
        "runs: [{expect: {status: failed, steps: {OUT: failed}, outputs: {LIST: {n: 1}}, messages: [x]}}]",
        f"mock: {{{LISTED}}}",
        f"mock: {{{LISTED}, ASK: failed}}\n"
        "runs: [{date: 2027-01-04, expect: {messages: ['Publish 2027-01-04?', Sales]}}]",
    )
    assert right["failures"] == real["failures"] == []
    (remark,) = unlisted["remarks"]
    assert remark.startswith("run 1 has failed. USE:") and "LIST was mocked" in remark
    assert "LIST was mocked" in unlisted["failures"][1]["message"]
    assert unlisted["failures"][2]["lines"] == ["No message was sent."]
    assert "erp.db. Give a table's rows under `tables`" in no_rows["failures"][0]["message"]
    (failure,) = messages["failures"]
    assert (failure["missing"], failure["unexpected"]) == ([{"text": "Sales"}], [])
    assert failure["lines"][0].startswith("Sent to boss@example.com: [pc] c waits for approval")
    cases = list(ElementTree.parse(pc.root / "r.xml").iter("testcase"))
    assert "ASK: rejected by test" in cases[0].find("system-out").text
    assert remark in cases[2].find("failure").text
