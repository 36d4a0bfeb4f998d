"""Secrets that a run finds or carries, and messages of warnings and recoveries."""

from tests.mailroom import all_delivered


def test_an_output_named_token_is_masked_everywhere_also_after_a_repair(pc, web):
    pc.activate(f"""
        chain: API
        start: api
        notify: {web.url}
        steps:
          LOGIN:
            run: printf 'token=t0k-%s\\nlast_key=A-1002\\n' 12345 | tee "$PC_OUTPUT"
            after: start
          FETCH:
            run: [sh, -c, 'echo "$0" is refused; echo "$0" >> seen; exit 1', "${{steps.LOGIN.token}}"]
            after: LOGIN
    """)
    pc("run", "API", code=1)
    all_delivered(pc)
    pc("repair", "API", code=1)
    all_delivered(pc)

    shown = [pc("log", 1, *more, code=None).stdout for more in (["--json"], ["LOGIN"], ["FETCH"])]
    assert pc.lines("seen") == ["t0k-12345"] * 2
    assert "A-1002" in shown[0]
    assert "*** is refused" in web.received[1][1]["message"]
    assert "t0k-12345" not in str([shown, web.received])
    assert (pc.root / ".pc/state.db").stat().st_mode & 0o077 == 0


def test_warnings_and_a_recovery_reach_those_who_ask_and_failures_still_reach_the_default(pc, web):
    pc.write("pc.yaml", f"autostart: false\nchain_defaults: {{notify: '{web.url}/ops'}}")
    pc.activate(f"""
        chain: SALES
        start: api
        notify: [{{when: warning, to: "{web.url}/data"}}, {{when: recovery, to: "{web.url}/ops"}}]
        steps:
          LOAD:
            run: test -e ok && echo 3 rows rejected >> "$PC_WARNINGS"
            notify: {{when: warning, to: "{web.url}/step"}}
            after: start
    """)
    pc("run", "SALES", code=1)
    all_delivered(pc)
    pc.write("ok", "")
    pc("repair", "SALES")
    all_delivered(pc)
    pc("run", "SALES")
    all_delivered(pc)

    told = sorted((path, body["type"], "3 rows" in body["message"]) for path, body in web.received)
    assert told == [
        ("/data", "warning", True),
        ("/ops", "failure", False),
        ("/ops", "success", True),
        ("/step", "warning", True),
    ]


def test_init_keeps_dotenv_and_the_warehouse_out_of_git(pc):
    pc.write(".gitignore", "*.log")
    pc("init")
    pc("init")
    assert pc.lines(".gitignore") == ["*.log", ".env", "warehouse.db*"]


def test_an_export_names_the_chains_that_carry_a_secret(pc):
    steps = {
        "IN_ENV": "run: load, env: {DB_PASS: hunter2hunter2}",
        "IN_COMMAND": "run: psql 'host=db password=hunter2hunter2'",
        "CLEAN": "run: psql postgresql://etl:$DB_PASS@db, env: {API_KEY: '${env.KEY}', SORT_KEY: amount}",
    }
    for name, keys in steps.items():
        pc.write(f"chains/{name}.yaml", f"chain: {name}\nstart: api\nsteps: {{A: {{{keys}, after: start}}}}")

    notes = pc("export", "-o", "-").stderr

    assert [name for name in steps if name in notes] == ["IN_ENV", "IN_COMMAND"]
    assert "hunter2" not in notes


def test_a_short_password_is_masked_in_logs_params_and_messages_and_stops_an_attachment(pc, web):
    pc.write(".env", "DB_PASSWORD=tiger\nUSE_PASSWORD=1\n")
    pc.activate(f"""
        chain: ZOO
        start: api
        params: [API_KEY]
        notify: {web.url}
        steps:
          LOGIN:
            run: echo "scott/$DB_PASSWORD with $API_KEY fed 1 of the tigers" | tee login.txt; false
            after: start
          SEND: {{type: message, to: "{web.url}", text: See, attach: login.txt, after: {{LOGIN: error}}}}
    """)
    pc("run", "ZOO", "-p", "API_KEY=k9x", code=1)
    all_delivered(pc)
    pc.write(".env", "")

    line, run = "scott/*** with *** fed 1 of the tigers", pc.run(1)
    assert pc("log", 1, "LOGIN", "--raw", code=None).stdout == f"{line}\n"
    assert run["params"] == {"API_KEY": "***"}
    assert "login.txt holds the secret from" in run["steps"][1]["reason"]
    assert line in web.received[0][1]["message"]


def test_the_rows_of_a_gate_and_of_a_load_stay_in_the_log(pc, web):
    pc.write("in.csv", "name,amount\nKim-Lee,-5\nAnn,DE02-1203\n")
    pc.activate(f"""
        chain: PAY
        start: api
        notify: {web.url}
        steps:
          LOAD:
            type: infopackage
            file: in.csv
            target: psa
            fields: {{name: text, amount: integer}}
            max_errors: 1
            notify: {{when: warning, to: "{web.url}"}}
            after: start
          GATE: {{type: quality, table: psa, expect: {{require: {{positive: amount > 0}}}}, after: LOAD}}
    """)
    pc("run", "PAY", code=1)
    all_delivered(pc)
    sent = str(web.received)
    assert "rejected 1 row" in sent and "require positive: 1 row" in sent
    assert "Kim-Lee" not in sent and "DE02" not in sent
    assert "Kim-Lee" in pc("log", "PAY", "GATE", "--raw").stdout


def test_a_databases_error_stays_in_the_log_whichever_message_tells_of_it(pc, web):
    pc.activate(f"""
        chain: META
        start: api
        notify: {{when: always, to: "{web.url}"}}
        steps: {{SUB: {{type: chain, chain: "${{params.NAME}}", after: start}}}}
        params: {{NAME: RED}}
        ---
        chain: RED
        start: api
        steps:
          A: {{type: sql, sql: CREATE TABLE t AS SELECT kim4711, after: start}}
          B: {{type: interrupt, sql: SELECT kim4711, after: {{A: error}}}}
        ---
        chain: TOLERANT
        start: api
        steps: {{A: {{type: chain, chain: RED, may_fail: true, after: start}}}}
    """)
    pc("run", "META", code=1)
    pc("run", "META", "-p", "NAME=TOLERANT")
    all_delivered(pc)
    sent = str(web.received)
    assert "step A failed: " in sent and "`may_fail`: run 5 of RED" in sent and "4711" not in sent
    assert "4711" in pc.json("log", "3")["warnings"][0]["message"]


def test_a_password_inside_an_item_is_masked_also_after_a_repair(pc):
    pc.activate("""
        chain: COPY
        start: api
        steps:
          EACH:
            run: echo "$DB" | cut -c 13-; exit 1
            for_each: {DB: ['{"password": "hunter2hunter2"}']}
            after: start
    """)
    told = [pc("run", "COPY", code=1), pc("repair", "COPY", code=1), pc("status", code=1)]
    assert not any("hunter2" in each.stdout + each.stderr for each in told)
