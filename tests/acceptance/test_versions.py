"""Modified and active versions."""

import os

import pytest

CHAIN = """chain: {name}
component: Sales/Orders
start: {start}
steps:
  A: {{run: echo {word} > said, after: start}}
"""


def text(word="one", name="C", start="api"):
    return CHAIN.format(name=name, word=word, start=start)


def states(pc):
    return {each["chain"]: (each["state"], each["version"]) for each in pc.json("list")}


def test_only_the_active_version_runs_and_run_says_when_the_file_differs(pc):
    pc.write("chains/chains.yaml", text())
    assert states(pc) == {"C": ("new", None)}
    assert "pc activate C" in pc("run", "C", code=2).stderr
    pc("activate")
    pc.write("chains/chains.yaml", "# only a comment\n" + text())
    assert "modified" not in pc("run", "chains/chains.yaml").stderr
    pc.write("chains/chains.yaml", text("two"))
    assert "modified" in pc("run", "C").stderr
    assert (pc.lines("said"), states(pc)) == (["one"], {"C": ("modified", 1)})
    changes = [line for line in pc("diff").stdout.splitlines() if "echo" in line]
    assert [(line[0], "one" in line) for line in changes] == [("-", True), ("+", False)]
    pc.write("chains/chains.yaml", "steps: [broken")
    pc("run", "C")


def test_rollback_makes_an_earlier_version_active_and_is_recorded(pc):
    pc.activate(text())
    assert "no version before" in pc("rollback", "C", code=2).stderr
    pc.activate(text("two"))
    pc("rollback", "C", "--reason", "two is wrong")
    assert pc.json("run", "C")["version"] == 1
    assert [(each["version"], each["active"]) for each in pc.json("versions", "C")] == [(1, True), (2, False)]
    assert states(pc) == {"C": ("modified", 1)}
    assert "two is wrong" in pc("log", "--journal").stdout


def test_activation_is_all_or_none_but_a_broken_file_spares_chains_named_apart(pc):
    pc.write("chains/good.yaml", text())
    pc.write("chains/bad.yaml", "chain: BAD\nstart: api\nsteps:\n  A: {run: x, after: NOBODY}\n")
    assert "chains/bad.yaml:4" in pc("activate", code=1).stdout
    assert states(pc)["C"] == ("new", None)
    pc("activate", "C")
    assert states(pc) == {"BAD": ("new", None), "C": ("active", 1)}


def test_after_a_rename_and_a_deploy_only_the_new_name_runs_and_the_old_log_stays(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate(text(name="OLD", start="{daily: 06:00}"))
    pc("schedule")
    pc("run", "OLD")
    pc.write("chains/chains.yaml", text(name="NEW", start="{daily: 06:00}"))
    assert states(pc) == {"NEW": ("new", None), "OLD": ("deleted", 1)}
    pc("activate")
    pc("schedule")
    assert [job["chain"] for job in pc.json("jobs")] == ["NEW"]
    pc("run", "OLD", code=2)
    assert pc.run("OLD")["status"] == "success"


def test_a_version_holds_its_variants_and_the_chain_defaults(pc):
    pc.write("chains/variants.yaml", "variants: {V: {run: echo $WORD one > said}}")
    pc.write("pc.yaml", "chain_defaults: {env: {WORD: first}}")
    pc.activate("chain: C\nstart: api\nsteps: {A: {variant: V, after: start}}")
    pc.write("chains/variants.yaml", "variants: {V: {run: echo $WORD two > said}}")
    pc.write("pc.yaml", "chain_defaults: {env: {WORD: second}}")
    assert "modified" in pc("run", "C").stderr
    assert pc.lines("said") == ["first one"]


def test_a_live_run_keeps_the_version_that_it_started_with(pc):
    waiting = "chain: C\nstart: api\nsteps:\n  W: {type: interrupt, event: GO, after: start}\n"
    pc.activate(waiting + "  A: {run: echo one > said, after: W}")
    run = pc.start("C")
    pc.activate(waiting + "  A: {run: echo two > said, after: W}")
    pc("deactivate", "C")
    pc("event", "raise", "GO")
    pc.wait(run)
    assert pc.lines("said") == ["one"]


def test_list_is_a_tree_by_component_and_can_put_subchains_under_their_meta_chain(pc):
    pc.write(
        "chains/c.yaml",
        text() + "---\nchain: META\nstart: api\nsteps: {S: {type: chain, chain: C, after: start}}",
    )
    pc("activate", "META")

    def tree(*args):
        return [line[:14].rstrip(" ✔a") for line in pc("list", *args).stdout.splitlines()[1:]]

    assert tree() == ["Sales", "  Orders", "    C", "Not assigned", "  META"]
    assert tree("--tree") == ["Not assigned", "  META", "  └ C"]


def test_reordering_a_decisions_branches_is_a_change(pc):
    decides = (
        "chain: C\nstart: api\nsteps: {{D: {{type: decision, branches: {{{}, {}}}, after: start}}}}".format
    )
    branches = "one: run.year > 2000", "two: run.year > 2001"
    pc.activate(decides(*branches))
    pc.activate(decides(*reversed(branches)))
    assert pc.json("run", "C")["steps"][0]["branch"] == "two"


def test_diff_masks_secrets(pc):
    pc.activate(text() + "env: {DB_PASSWORD: correct-horse}")
    pc.write("chains/chains.yaml", text("two") + "env: {DB_PASSWORD: battery-staple}")
    shown = pc("diff").stdout
    assert "two" in shown
    assert "correct-horse" not in shown and "battery-staple" not in shown


def test_the_state_is_private_ignores_itself_and_can_lie_elsewhere(pc, tmp_path):
    pc.write("pc.yaml", f"state_dir: {tmp_path}/state")
    pc.activate(text())
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o700
    assert (tmp_path / "state/.gitignore").read_text() == "*\n"
    assert not (pc.root / ".pc/state.db").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
@pytest.mark.parametrize("has_state", [True, False])
def test_root_is_refused_on_another_accounts_project(pc, has_state):
    pc.write("chains/c.yaml", text())
    if has_state:
        pc("activate")
    for path in (pc.root, *pc.root.rglob("*")):
        os.chown(path, 65534, 65534)
    assert "sudo -u nobody pc run C" in pc("run", "C", code=2).stderr
    assert all(path.stat().st_uid == 65534 for path in pc.root.rglob("*"))
