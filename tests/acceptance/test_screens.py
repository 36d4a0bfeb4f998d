"""Situations that differ get different answers, and advice that works."""

from tests.driver import statuses_of, wait_until


def test_a_raise_names_who_keeps_it_who_misses_it_or_a_similar_event(pc):
    pc.activate("""
        chain: KEEPS
        start: api
        steps: {WAIT: {type: interrupt, event: STOCK_READY, after: start}}
        ---
        chain: MISSES
        start: {event: ERP_DONE}
        steps: {A: {run: "true", after: start}}
    """)
    assert "KEEPS.WAIT" in pc("event", "raise", "STOCK_READY").stderr
    assert "`pc schedule MISSES`" in pc("event", "raise", "ERP_DONE").stderr
    assert "STOCK_READY?" in pc("event", "raise", "STOCK_REDY").stderr


def test_a_load_that_failed_in_a_subchain_is_found_from_the_meta_chain(pc):
    pc.write("in.csv", "id\n1\nx\n")
    pc.activate("""
        chain: META
        start: api
        steps: {SUB: {type: chain, chain: INNER, after: start}}
        ---
        chain: INNER
        start: api
        steps: {READ: {type: infopackage, file: in.csv, target: t, fields: {id: integer}, after: start}}
    """)
    assert "in.csv: 1 row" not in pc("run", "META", code=1).stdout
    assert pc.json("monitor", 1, "SUB") == pc.json("monitor", 1, "READ") == pc.json("monitor", 2, "READ")
    assert pc("log", "--yesterday", "--status", "crashed").stderr.startswith("2 runs")


def test_the_repair_of_a_running_step_advises_a_command_that_is_taken(pc):
    pc.activate("{chain: C, start: api, steps: {A: {run: sleep 600, after: start}}}")
    pc.start("C")
    wait_until(lambda: statuses_of(pc.run(1)) == {"A": "running"})
    pc(*pc("repair", 1, "A", code=2).stderr.split("`")[1].split()[1:])
    wait_until(lambda: pc.run(1)["ended"])


def test_the_check_reports_a_pattern_for_a_param_that_is_not_there(pc):
    pc.write("chains/c.yaml", """
        chain: C
        start: api
        params: {PLANT: "1"}
        param_patterns: {plant: "[0-9]+", PLANTS: "[0-9]+"}
        steps: {A: {run: "true", after: start}}
    """)  # fmt: skip
    done = pc("check", code=1)
    assert (done.stdout + done.stderr).count("unknown-param") == 1
