"""Deploys that swap a symlink, copies of a project, and what a run inherits from whoever set it off."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import psutil

import pcli
from tests.driver import PC, wait_until

EVERY_SECOND = "chain: C\nstart: {every: 1s}\nsteps: {S: {run: sh job.sh, after: start}}"


def release(pc, name, chain):
    pc.write(f"releases/{name}/pc.yaml", f"state_dir: {pc.root}/state")
    pc.write(f"releases/{name}/chains/c.yaml", chain)
    pc.write(f"releases/{name}/job.sh", f"echo {name} >> {pc.root}/seen")


def swap(pc, name):
    (pc.root / "next").symlink_to(f"releases/{name}")
    (pc.root / "next").replace(pc.root / "current")


def shell(pc, line):
    done = subprocess.run(["bash", "-c", line], cwd=pc.root, env=pc.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_daemon_and_its_unit_follow_a_symlink_to_a_release_with_a_python_of_its_own(pc):
    for name in ("one", "two"):
        release(pc, name, EVERY_SECOND)
        venv.create(pc.root / f"releases/{name}/venv", symlinks=True)
        (packages,) = pc.root.glob(f"releases/{name}/venv/lib/*/site-packages")
        (packages / "pc.pth").write_text("\n".join([str(Path(pcli.__file__).parents[1]), *sys.path]))
        pc.write(f"releases/{name}/venv/bin/pc", "")
    swap(pc, "one")
    own_pc = f"cd current && {pc.root}/releases/one/venv/bin/python -m pcli"
    shell(pc, f"{own_pc} activate && cd .. && {own_pc} schedule")
    unit = shell(pc, f"{own_pc} daemon install --print")
    assert f'"{pc.root}/current/venv/bin/pc" "--project" "{pc.root}/current"' in unit
    wait_until(lambda: pc.lines("seen"))
    pid = pc.json("daemon", "status", "--project", "current")["pid"]

    swap(pc, "two")
    wait_until(lambda: psutil.Process(pid).cwd() == f"{pc.root}/releases/two")
    wait_until(lambda: "two" in pc.lines("seen"))
    shutil.rmtree(pc.root / "releases/one")
    before = len(pc.lines("seen"))
    wait_until(lambda: len(pc.lines("seen")) > before + 1)
    assert pc.lines("seen") == sorted(pc.lines("seen"))
    assert not {"failed", "crashed"} & {run["status"] for run in pc.runs("--project", "current")}


def test_a_live_run_goes_on_in_the_new_release_when_the_old_one_is_removed(pc):
    chain = f"""
        chain: C
        start: api
        steps:
          WAIT: {{run: 'sh job.sh; until test -e {pc.root}/go; do sleep 0.05; done', after: start}}
          NEXT: {{run: sh job.sh, after: WAIT}}
    """
    release(pc, "one", chain)
    release(pc, "two", chain)
    swap(pc, "one")
    pc.env["PC_PROJECT"] = "current"
    pc("activate")
    pc.start("C")
    wait_until(lambda: pc.lines("seen"))
    swap(pc, "two")
    shutil.rmtree(pc.root / "releases/one")
    pc.write("go", "")
    pc("wait", 1)
    assert pc.lines("seen") == ["one", "two"]


def test_a_run_in_a_copy_leaves_the_step_of_the_original_alone(pc):
    pc.env["PC_PROJECT"] = "prod"
    chain = """
        chain: C
        start: api
        steps: {S: {run: 'touch began; until test -e go; do sleep 0.05; done', after: start}}
    """
    pc.write("prod/chains/c.yaml", chain)
    pc("activate")
    pc.start("C")
    wait_until((pc.root / "prod/began").exists)
    shell(pc, "cp -a prod test && touch test/go")
    pc("run", "C", "--project", "test")
    pc.write("prod/go", "")
    pc("wait", 1)


def test_a_run_does_not_take_the_umask_nice_value_and_limits_of_the_raiser(pc):
    probe = "echo $(umask) $(nice) $(ulimit -n)"
    pc.activate(f"chain: C\nstart: {{event: GO}}\nsteps: {{S: {{run: '{probe} > seen', after: start}}}}")
    pc("schedule")
    pc("daemon", "start")
    shell(pc, f"umask 057; ulimit -n 256; nice {PC} event raise GO")
    pc("wait", 1)
    assert pc.lines("seen") == shell(pc, probe).splitlines()


def test_a_new_release_with_an_empty_pc_yaml_makes_no_second_state(pc):
    current = pc.root / "current"
    for release, settings in (("r1", f"state_dir: {pc.root / 'state'}"), ("r2", "")):
        pc.write(f"{release}/chains/c.yaml", "chain: C\nstart: api\nsteps: {A: {run: 'true', after: start}}")
        pc.write(f"{release}/pc.yaml", settings)
    current.symlink_to("r1")
    pc("--project", current, "activate")
    current.unlink()
    current.symlink_to("r2")

    pc("--project", current, "activate", code=1)
    assert not (current / ".pc/state.db").exists()
