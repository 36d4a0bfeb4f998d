"""Commands on another host, which here is OpenSSH's server on loopback with dash as its shell."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.driver import PC, is_alive, statuses_of, steps_of, wait_until
from tests.relay import Relay
from tests.ssh_server import SshServer, make_key

# Notes which of its earlier selves still live. The first one holds until the file `go` exists.
JOB = """
for pid in $(cat pids 2>/dev/null); do
    grep -qs '^State:.[^Z]' /proc/$pid/status && echo $pid >> overlaps
done
[ "$1" = deaf ] && trap '' TERM
[ "$1" = tidy ] && trap 'echo tidying; echo done >> tidied; exit 0' TERM
echo $$ >> pids
[ "$PC_RUN_ID $PC_ATTEMPT" = "1 1" ] || exit 0
until [ -e go ]; do sleep 0.1; done
"""
RETRY = "retry: {times: 1, wait: 0s}"


@pytest.fixture
def relay(sshd):
    with Relay(sshd.port) as relay:
        yield relay


def connect(pc, connection, **keys):
    pc.write("pc.yaml", f"autostart: false\nconnections: {json.dumps({'far': connection | keys})}")


def use_config(pc, config):
    """In place of the real account's."""
    pc.write("bin/ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"').chmod(0o700)
    pc.env["PATH"] = f"{pc.root}/bin:{pc.env['PATH']}"


def activate(pc, sshd, keys, more="", header=""):
    (sshd.home / "job.sh").write_text(JOB)
    pc.activate(f"chain: C\nstart: api\n{header}\nsteps:\n  A: {{host: far, after: start, {keys}}}\n  {more}")


def lines(sshd, name):
    file = sshd.home / name
    return file.read_text().split() if file.exists() else []


def begun(sshd, count=1):
    wait_until(lambda: len(lines(sshd, "pids")) >= count)
    return [int(pid) for pid in lines(sshd, "pids")]


def process_of(pc, word):
    return next(each for each in pc.processes() if word in each.cmdline())


def log_of(pc, run, attempt=1):
    return (pc.root / f".pc/logs/{run}/1.{attempt}.log").read_bytes()


def assert_nothing_is_left(pc, sshd):
    wait_until(lambda: not sshd.processes())
    assert not list(sshd.tmp.iterdir())
    assert not list(pc.root.glob(".pc/hosts/*.json")) + list(pc.root.glob(".pc/logs/*/*.log.*"))


def test_a_command_has_its_log_outputs_warnings_variables_and_folder(pc, sshd):
    odd = 'it\'s "$HOME" `id` \\ é\nand a second line'
    (sshd.home / "a b").mkdir()
    pc.write(".env", "STAYS_HERE=yes")
    connect(pc, sshd.connection())
    script = r"""
        printf '%s\n' "${PWD##*/} $REGION $CHAIN_WIDE $PC_CHAIN $PC_STEP $PC_ATTEMPT ${STAYS_HERE-unset}"
        echo to errors >&2; cat; printf 'no line end \377\036'
        printf 'odd<<END\n%s\nEND\n' "$ODD" >> "$PC_OUTPUT"
        echo look >> "$PC_WARNINGS"
        exit 3"""
    keys = f"run: {json.dumps(script)}, dir: ~/a b, ok_codes: 3, env: {json.dumps({'ODD': odd})}"
    activate(pc, sshd, keys, header="params: {REGION: emea}\nenv: {CHAIN_WIDE: wide}")
    ended = pc.wait(run := pc.start("C"))
    step = steps_of(ended)["A"]
    assert log_of(pc, run) == b"a b emea wide C A 1 unset\nto errors\nno line end \xff\x1e"
    assert (step["outputs"], step["exit_code"]) == ({"odd": odd}, 3)
    assert ended["warnings"] == [{"step": "A", "message": "look"}]
    assert_nothing_is_left(pc, sshd)


def test_a_commands_own_exit_code_is_never_taken_for_that_of_ssh_or_the_reverse(pc, sshd):
    connect(pc, sshd.connection())
    others = """B: {host: far, after: start, run: [no-such-program, "a'b"]}
  C: {host: far, after: start, run: "true", dir: nowhere, ok_codes: [0, 1, 2, 255]}
  D: {host: far, after: start, run: "false; true"}"""
    activate(pc, sshd, "run: exit 255", others)
    ended = steps_of(pc.wait(pc.start("C"), "failed"))
    assert {name: (step["exit_code"], step["reason"]) for name, step in ended.items()} == {
        "A": (255, "exit code 255"),
        "B": (127, "exit code 127: a command was not found"),
        "C": (None, "not started on far: the folder nowhere cannot be entered."),
        "D": (1, "exit code 1"),
    }


def test_a_long_log_arrives_whole_and_a_background_child_neither_holds_the_step_nor_is_ended(pc, sshd):
    connect(pc, sshd.connection())
    activate(pc, sshd, "run: 'sh job.sh & seq 600000'")
    pc.wait(run := pc.start("C"))
    assert log_of(pc, run).split() == [b"%d" % number for number in range(1, 600_001)]
    assert is_alive(*begun(sshd))


def test_a_secret_stands_on_no_command_line_on_either_side_and_is_masked(pc, sshd):
    pc.write(".env", "ERP_PASSWORD=correct-horse-9")
    connect(pc, sshd.connection())
    activate(pc, sshd, "run: 'echo it is $WORD; exec sh job.sh', env: {WORD: '${env.ERP_PASSWORD}'}")
    run = pc.start("C")
    assert psutil.Process(*begun(sshd)).environ()["WORD"] == "correct-horse-9"
    for process in pc.processes() + sshd.processes():
        with suppress(psutil.NoSuchProcess):
            assert "correct-horse" not in " ".join(process.cmdline())
    assert not list(pc.root.glob(".pc/logs/*/*.call"))
    (sshd.home / "go").touch()
    pc.wait(run)
    assert log_of(pc, run).startswith(b"it is ") and b"correct-horse" not in log_of(pc, run)


def test_a_timeout_ends_a_deaf_command_before_its_retry_starts(pc, sshd):
    connect(pc, sshd.connection())
    activate(pc, sshd, f"run: sh job.sh deaf, timeout: 4s, kill_after: 1s, {RETRY}")
    pc.wait(run := pc.start("C"))
    assert [each["reason"] for each in pc.attempts(run, "A")] == ["timed out after 4s", None]
    assert (len(begun(sshd)), lines(sshd, "overlaps")) == (2, [])
    assert_nothing_is_left(pc, sshd)


def test_a_cancel_lets_the_command_clean_up_and_ends_children_outside_its_group(pc, sshd):
    connect(pc, sshd.connection())
    run_text = "setsid sh job.sh & timeout 1h sh job.sh & exec sh job.sh tidy"
    activate(pc, sshd, f"run: '{run_text}', kill_after: 1h")
    run = pc.start("C")
    pids = begun(sshd, 3)
    assert statuses_of(pc.json("cancel", run)) == {"A": "cancelled"}
    assert not any(map(is_alive, pids))
    assert lines(sshd, "tidied") == ["done"] and b"tidying" in log_of(pc, run)
    assert_nothing_is_left(pc, sshd)


def test_a_killed_runner_ends_the_command_with_nobody_else_at_work(pc, sshd):
    connect(pc, sshd.connection())
    activate(pc, sshd, "run: sh job.sh")
    pc.start("C")
    (pid,) = begun(sshd)
    process_of(pc, "pcli.runner").kill()
    wait_until(lambda: not is_alive(pid))


def test_after_a_power_cut_a_step_here_gets_the_lock_only_once_the_command_has_ended(pc, sshd):
    connect(pc, sshd.connection())
    here = f"{{run: [sh, job.sh], dir: {sshd.home}, lock: L, after: start}}"
    other = f"\n---\nchain: NEXT\nstart: api\nsteps: {{B: {here}}}"
    activate(pc, sshd, "run: sh job.sh deaf, lock: L, kill_after: 3s", other)
    pc.start("C")
    begun(sshd)
    pc.close()
    pc.wait(pc.start("NEXT"))
    assert (len(begun(sshd)), lines(sshd, "overlaps")) == (2, [])
    assert_nothing_is_left(pc, sshd)


@pytest.mark.parametrize("broken", ["connection", "session", "watcher"])
def test_whatever_breaks_the_attempt_fails_and_its_retry_waits_for_the_commands_end(pc, sshd, relay, broken):
    connect(pc, sshd.connection(port=relay.port))
    activate(pc, sshd, f"run: exec sh job.sh tidy, kill_after: 1s, ok_codes: [0, 137, 255], {RETRY}")
    run = pc.start("C")
    (pid,) = begun(sshd)
    if broken == "watcher":
        for process in sshd.processes():
            with suppress(psutil.NoSuchProcess):
                if process.cmdline() == ["sh"] and process.ppid() != pid:
                    process.kill()
    if broken == "session":
        process_of(pc, "pcli.runner.host_session").kill()
    else:
        relay.cut()
    pc.wait(run)
    cause = "pc's own process for far died" if broken == "session" else "the connection to far was lost"
    assert pc.attempts(run, "A")[0]["reason"].startswith(cause)
    assert (len(begun(sshd)), lines(sshd, "overlaps")) == (2, [])
    assert lines(sshd, "tidied") == ["done"] * (broken != "watcher")
    assert_nothing_is_left(pc, sshd)


def test_a_silent_network_ends_the_command_and_nothing_starts_until_the_host_confirms_it(pc, sshd, relay):
    connect(pc, sshd.connection(port=relay.port), timeout="2s")
    activate(pc, sshd, f"run: sh job.sh deaf, kill_after: 1s, {RETRY}")
    run = pc.start("C")
    (pid,) = begun(sshd)
    relay.go_silent()
    pc.wait(run, "failed")
    assert not is_alive(pid)
    first, second = (each["reason"] for each in pc.attempts(run, "A"))
    assert first.startswith("the connection to far was lost") and "far has not confirmed" in first
    assert second.startswith("not started, since an earlier command may still run on far")
    connect(pc, sshd.connection(port=relay.port))
    relay.resume()
    pc("repair", run)
    assert len(begun(sshd)) == 2
    assert_nothing_is_left(pc, sshd)


def test_heartbeats_keep_a_quiet_command_alive_past_the_connections_timeout(pc, sshd):
    connect(pc, sshd.connection(), timeout="2s")
    activate(pc, sshd, "run: sleep 4")
    pc.wait(pc.start("C"))


def test_a_copy_of_the_project_leaves_the_originals_command_alone(pc, sshd):
    connect(pc, sshd.connection())
    activate(pc, sshd, "run: sh job.sh")
    run = pc.start("C")
    (pid,) = begun(sshd)
    copy = shutil.copytree(pc.root, pc.root / "copy", ignore=shutil.ignore_patterns("*bell", "copy"))
    pc("--project", copy, "run", "C")
    assert is_alive(pid)
    (sshd.home / "go").touch()
    pc.wait(run)


def test_only_the_right_host_key_lets_a_command_run_and_the_probe_says_what_is_wrong(pc, sshd, tmp_path):
    stranger, right = make_key(tmp_path / "stranger"), sshd.connection()
    bare = {"url": right["url"], "key_file": str(shutil.copy(sshd.key_file, pc.root / 'a "key" 100%'))}
    pc.write("known hosts", sshd.known_hosts_line())
    pc.write("nobody", "")
    connections = {
        "by_key": right,
        "by_file": bare | {"known_hosts": "known hosts"},
        "far": right | {"host_key": stranger},
        "unknown": bare | {"known_hosts": "nobody"},
        "wrong_login": right | {"key_file": str(tmp_path / "stranger")},
        "no_key": right | {"key_file": "keys/none"},
    }
    pc.write("pc.yaml", f"connections: {json.dumps(connections)}")
    tried = {each["name"]: each for each in pc.json("connections", *connections, code=1)}
    assert [name for name in tried if tried[name]["works"]] == ["by_key", "by_file"]
    assert all("its host key is not" in tried[name]["detail"] for name in ("far", "unknown"))
    assert "Permission denied" in tried["wrong_login"]["detail"]
    assert "keys/none, is missing" in tried["no_key"]["detail"]
    activate(pc, sshd, "run: touch ran")
    reason = steps_of(pc.wait(pc.start("C"), "failed"))["A"]["reason"]
    assert reason.startswith("not started on far: its host key is not")
    assert not (sshd.home / "ran").exists()
    assert_nothing_is_left(pc, sshd)


def test_a_bare_url_takes_the_accounts_config_which_cannot_turn_the_key_check_off(pc, sshd):
    config = sshd.client_config()
    config.write_text(config.read_text() + "StrictHostKeyChecking no\nRequestTTY force\n")
    use_config(pc, config)
    connect(pc, {"url": "ssh://127.0.0.1"})
    pc("connections", "far")
    config.with_name("known_hosts").write_text("")
    assert "its host key is not" in pc.json("connections", "far", code=1)[0]["detail"]


@pytest.fixture
def jump(pc, sshd, tmp_path):
    """A second server, through which the connection `far` leads."""
    with SshServer(tmp_path / "jump", f"DisableForwarding no\nPermitOpen 127.0.0.1:{sshd.port}") as jump:
        config = pc.write(
            "ssh_config",
            f"""
            HostName 127.0.0.1
            IdentityAgent none
            Host gate
              Include {jump.client_config()}
            Host inner
              Include {sshd.client_config()}
              ProxyJump gate
            """,
        )
        use_config(pc, config)
        connect(pc, {"url": "ssh://inner"})
        yield jump


def test_a_command_runs_and_is_cancelled_through_a_jump_host(pc, sshd, jump):
    activate(pc, sshd, "run: 'echo n=1 >> $PC_OUTPUT; exec sh job.sh tidy', kill_after: 1h")
    run = pc.start("C")
    (pid,) = begun(sshd)
    pc("cancel", run)
    assert not is_alive(pid) and b"tidying" in log_of(pc, run)
    assert steps_of(pc.wait(pc.start("C")))["A"]["outputs"] == {"n": "1"}
    assert jump.log.read_text().count("Accepted publickey") == sshd.log.read_text().count(
        "Accepted publickey"
    )
    assert_nothing_is_left(pc, sshd)
    wait_until(lambda: not jump.processes())


def test_an_unknown_jump_host_is_refused_and_nobody_at_the_terminal_is_asked(pc, sshd, jump):
    jump.client_config().with_name("known_hosts").write_text("")
    screen, terminal = os.openpty()
    with open(screen, "rb"), open(terminal, "rb"):
        argv = ["setsid", "--ctty", "--wait", PC, "connections", "far", "--json"]
        done = subprocess.run(argv, cwd=pc.root, env=pc.env, stdin=terminal, capture_output=True)
    assert "its host key is not" in json.loads(done.stdout)[0]["detail"]


def test_a_silent_jump_host_leaves_no_ssh_behind(pc, sshd, jump):
    with Relay(jump.port) as relay:
        relay.go_silent()
        config = jump.client_config()
        config.write_text(f"Port {relay.port}\n{config.read_text()}")
        connect(pc, {"url": "ssh://inner"}, timeout="1s")
        activate(pc, sshd, "run: touch ran")
        pc("connections", "far", code=1)
        assert steps_of(pc.wait(pc.start("C"), "failed"))["A"]["reason"].startswith("not started on far")
        wait_until(lambda: not [each for each in pc.processes() if "gate" in each.cmdline()])


def test_check_finds_mistakes_without_connecting(pc, sshd):
    connect(pc, sshd.connection())
    pc.write(
        "chains/c.yaml",
        """
        chain: C
        start: api
        steps:
          FINE: {run: ./only-there.sh, host: far, after: start}
          UNKNOWN: {run: "true", host: fra, after: start}
          DATABASE: {run: "true", host: warehouse, after: start}
          BOTH: {run: "true", host: far, queue: heavy, after: start}
          NAME: {run: "true", host: far, env: {a-b: c}, after: start}
        """,
    )
    found = {(each["step"], each["code"]) for each in pc.json("check", code=1)}
    assert found - {("BOTH", "missing-setting")} == {
        ("UNKNOWN", "unknown-connection"), ("DATABASE", "bad-value"), ("BOTH", "bad-value"),
        ("NAME", "bad-value"),
    }  # fmt: skip
    assert "Connection from" not in sshd.log.read_text()
