import json
import os
import pty
import subprocess

from tests.driver import PC, Project, statuses_of, wait_until

WAREHOUSE = """
    variants:
      A_OTHER: {run: 'true'}
      DTP_SALES: {type: dtp, source: psa_sales, target: cube_sales}
      Z_USED: {run: echo fetch}
    ---
    chain: SALES
    description: Load yesterday's orders
    start: {event: ERP_DONE}
    env: {API_TOKEN: hunter22}
    steps:
      FETCH: {variant: Z_USED, after: start}
      SUM:
        type: sql
        sql: |
          -- totals
          select sum(amount) from psa_sales
        after: FETCH
    ---
    chain: NIGHT
    start: api
    steps:
      SUB: {type: chain, chain: sales, after: start}
"""


def test_a_chain_built_by_commands_runs(pc):
    pc("create", "Z_NEW", "--start", "daily: 06:00", "--description", "Orders: all")
    pc("add", "z_new", "LOAD", "--run", "echo a: b #c > out; false", "--after", "start")
    pc("add", "z_new", "WAIT", "--type", "interrupt", "--set", "delay=0", "--after", "load")
    pc("connect", "z_new", "load", "wait", "--on", "always")
    pc("copy", "z_new", "Z_COPY")
    pc("activate")
    assert statuses_of(pc.json("run", "Z_COPY")) == {"LOAD": "success", "WAIT": "success"}
    assert "a: b\n" in pc("log", "Z_COPY", "LOAD").stdout
    assert "already" in pc("create", "z_copy", code=2).stderr


def test_a_job_is_made_scheduled_heard_of_read_and_removed(pc, web):
    pc.write("pc.yaml", "autostart: false")
    hook = web.url.replace("json", "http") + "/ops/?token=a%2Fb&method=x"
    pc("create", "backup", "--start", "0 2 * * *", "--run", "echo one", "--run", "echo two", "--notify", hook)
    pc("add", "backup", "LAST", "--run", "echo", "--set", "after=start", code=2)
    pc("add", "backup", "LAST", "--run", "echo three; false")
    steps = ["steps:", "  ECHO: echo one", "  ECHO_2: echo two", "  LAST: echo three; false"]
    assert pc.lines("chains/backup.yaml") == ["start: 0 2 * * *", f"notify: {hook}", *steps]
    assert "`pc run backup --draft`" in pc("run", "backup", code=2).stderr
    done = pc.json("activate", "--schedule")
    assert (done["activated"], [job["chain"] for job in done["jobs"]]) == ({"backup": 1}, ["backup"])
    pc.wait(pc.start("backup"), "failed")
    ((path, message),) = wait_until(lambda: web.received)
    assert (path, message["type"]) == ("/ops/?token=a%2Fb&method=x", "failure")
    assert pc("log", "backup", "--raw").stdout == "one\ntwo\nthree\n"
    advice = pc("remove", "backup", code=2).stderr.split("`")[1::2]
    assert advice == ["pc deactivate backup", "rm chains/backup.yaml"]


def test_the_output_of_a_run_holds_that_of_its_items_and_subchains_once(pc):
    pc.write("chains/inner.yaml", "steps: {EACH: {run: echo $N, for_each: {N: [b, c]}, parallel: 1}}")
    pc.activate("steps: {A: echo a, SUB: {type: chain, chain: inner}, D: echo d}", "chains/outer.yaml")
    run = pc.start("outer")
    assert pc("log", run, "--raw", "--follow").stdout == "a\nb\nc\nd\n"
    assert pc("log", "--yesterday", "--raw").stdout == "a\nb\nc\nd\n"


def test_add_without_a_terminal_lists_the_variants_of_this_chain_first(pc):
    pc.write("chains/all.yaml", WAREHOUSE)
    offer = pc("add", "SALES", "NEW", "--after", "SUM", code=2).stderr
    assert offer.index("Z_USED") < offer.index("A_OTHER") < offer.index("--variant")


def test_add_on_a_terminal_asks_for_the_variant_and_the_default_chain(pc):
    file = pc.write("chains/all.yaml", WAREHOUSE)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"3\ny\n")
    command = [PC, "add", "SALES", "MOVE", "--after", "SUM"]
    subprocess.run(command, cwd=pc.root, env=pc.env, stdin=terminal, stderr=terminal, check=True, timeout=60)
    os.close(terminal)
    os.close(keyboard)
    text = file.read_text()
    assert text.index("drop_index") < text.index("variant: DTP_SALES") < text.index("create_index")


def test_the_suggested_default_chain_can_be_pasted_or_switched_off(pc):
    pc.write("chains/all.yaml", WAREHOUSE)
    said = pc("add", "SALES", "MOVE", "--variant", "dtp_sales", "--after", "SUM").stderr
    commands = [line.split()[1:] for line in said.splitlines() if line.startswith("  pc ")]
    assert len(commands) == 3
    for command in commands:
        pc(*command)
    pc("check")
    pc.write("pc.yaml", "suggest: false")
    assert "drop_index" not in pc("add", "NIGHT", "MOVE", "--variant", "dtp_sales", "--after", "SUB").stderr


def test_search_finds_sql_and_commands_and_shows_no_secret(pc):
    pc.write("chains/all.yaml", WAREHOUSE)
    assert [(hit["step"], hit["variant"], hit["line"]) for hit in pc.json("search", "PSA_sales")] == [
        (None, "DTP_SALES", 3),
        ("SUM", None, 14),
    ]
    assert pc("search", "api_token").stdout.endswith("API_TOKEN: ***\n")


def test_where_used_knows_chains_variants_events_tables_and_active_versions(pc):
    pc.activate(WAREHOUSE)
    assert pc.json("where-used", "Sales") == [{"chain": "NIGHT", "step": "SUB", "how": "runs chain"}]
    for name, step in {"z_used": "FETCH", "erp_*": None, "psa_sales": "SUM"}.items():
        assert [(each["chain"], each["step"]) for each in pc.json("where-used", name)] == [("SALES", step)]
    pc.write("chains/chains.yaml", WAREHOUSE.rpartition("---")[0])
    assert "active version only" in pc("where-used", "SALES").stdout


def test_variants_types_and_schema_describe_what_can_be_written(pc):
    pc.write("chains/all.yaml", WAREHOUSE)
    assert [(row["variant"], row["used_by"]) for row in pc.json("variants", "--type", "command")] == [
        ("A_OTHER", []),
        ("Z_USED", ["SALES"]),
    ]
    assert {each["type"]: each["outcomes"] for each in pc.json("types")}["and"] == ["success"]
    assert "ok_codes" in pc("types", "command").stdout
    schema = json.loads(pc("schema").stdout)
    assert "retry" in schema["definitions"]["step"]["properties"]
    assert "max_runs" in json.loads(pc("schema", "--settings").stdout)["properties"]


def test_an_import_brings_modified_versions(pc, tmp_path):
    pc.write("chains/all.yaml", WAREHOUSE)
    pc("export", "NIGHT", "-o", tmp_path / "night.pc")
    pc("export", "NIGHT", "-o", "chains/all.yaml", code=2)
    other = Project(tmp_path / "other")
    other("import", tmp_path / "night.pc")
    assert {each["chain"]: each["state"] for each in other.json("list")} == {"NIGHT": "new", "SALES": "new"}


def test_a_crontabs_job_runs_at_its_times_in_its_home(pc, tmp_path):
    crontab = "@reboot x\n30 7 * * 4 date +\\%Y > year; cat > input%hello\n"
    assert "line 1" in pc("import", "--crontab", "-", input=crontab).stderr
    pc("activate")
    assert pc.json("next", "CRON_DATE", "--from", "2027-01-01", "--count", 1) == ["2027-01-07T07:30:00+00:00"]
    pc("run", "CRON_DATE", env={"HOME": str(tmp_path)})
    assert (tmp_path / "year").read_text().strip().isdigit()
    assert (tmp_path / "input").read_text() == "hello\n"


def test_a_crontabs_command_with_a_token_runs_from_dotenv(pc, tmp_path):
    crontab = "0 6 * * * echo 'Authorization: Bearer abcDEF123456' | tee header"
    told = pc("import", "--crontab", "-", input=crontab)
    assert "secret" in told.stdout + told.stderr
    assert "abcDEF" not in (pc.root / "chains/crontab/cron_echo.yaml").read_text()
    pc("activate")
    pc("run", "CRON_ECHO", env={"HOME": str(tmp_path)})
    assert (tmp_path / "header").read_text() == "Authorization: Bearer abcDEF123456\n"
    assert "abcDEF" not in pc("log", "CRON_ECHO", "JOB").stdout


def test_create_takes_a_cron_line_as_typed_and_where_used_sees_a_raise_in_a_command(pc):
    pc("create", "OFTEN", "--start", "cron: */5 * * * *")
    pc("add", "OFTEN", "TELL", "--run", "pc event raise TICK", "--after", "start")
    assert "cron */5 * * * *" in pc("list").stdout
    assert [each["step"] for each in pc.json("where-used", "TICK")] == ["TELL"]


def test_where_used_finds_a_name_that_has_a_placeholder(pc):
    load = "type: infopackage, file: in.csv, fields: {id: integer}, after: start"
    chain = f"""
        chain: C
        start: api
        params: {{AREA: north}}
        steps:
          EACH: {{{load}, for_each: {{SHOP: [acme, beta]}}, target: 'stg_${{params.SHOP}}'}}
          ONE: {{{load}, target: 'raw_${{params.AREA}}_x'}}
    """
    pc.write("chains/c.yaml", chain)
    maybe = ["writes table (if its placeholder gives that name)"]
    sure = ["writes table"]
    for name, how in {
        "STG_beta": sure,
        "stg_c": [],
        "raw_north_x": sure,
        "raw_s_x": maybe,
        "raw_s*": maybe,
    }.items():
        assert [each["how"] for each in pc.json("where-used", name, code=None)] == how, name
