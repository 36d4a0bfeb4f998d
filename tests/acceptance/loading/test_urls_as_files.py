"""A `file` that looks like a URL is never taken for a local path."""

STEPS = """
  LOAD: {type: infopackage, file: "URL", target: psa, fields: {id: text}, optional: true, after: start}
  OUT: {type: export, query: select 1 as id, file: "URL", after: start}
  WAIT: {type: interrupt, file: "URL", after: start}
  EACH: {run: "true", for_each: {F: {file: "URL"}}, may_be_empty: true, after: start}
"""
URL = "sftp://ann:hunter22@127.0.0.1/a.csv"


def test_the_check_refuses_it_wherever_it_stands(pc):
    pc.write("chains/c.yaml", f'chain: C\nstart: {{file: "URL"}}\nsteps:{STEPS}'.replace("URL", URL))
    problems = pc.json("check", code=1)
    assert [each["line"] for each in problems if "is a URL (sftp://…)" in each["message"]] == [2, 4, 5, 6, 7]
    assert "fixed-file" not in [each["code"] for each in problems]


def test_a_step_fails_if_a_param_brings_it(pc):
    pc.activate(f"chain: C\nstart: api\nparams: {{P: a.csv}}\nsteps:{STEPS}".replace("URL", "${params.P}"))
    steps = pc.json("run", "C", "-p", f"P={URL}", code=1)["steps"]
    assert ["is a URL" in step["reason"] for step in steps] == [True] * 4
    assert not list(pc.root.glob("sftp*"))
