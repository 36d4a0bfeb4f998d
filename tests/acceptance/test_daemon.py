"""The real daemon on the real clock. What needs other days and hours is in unit/runs/."""

import os
import signal

from tests.driver import is_alive, wait_until


def chain(start, run="'true'", name="C", head=""):
    return f"chain: {name}\nstart: {start}\n{head}\nsteps:\n  A:\n    run: {run}\n    after: start\n"


def ended(pc, *args):
    return [run for run in pc.runs(*args) if run["status"] in ("success", "failed")]


def test_the_daemon_starts_a_scheduled_chain_by_itself(pc):
    pc.write(
        "chains/c.yaml",
        chain("{every: 1s}", "test -e flag || { touch flag; false; }", head="job_name: NIGHT"),
    )
    pc("check")
    pc.activate()
    assert "Nobody would hear of a failure of C" in pc("schedule").stderr
    assert [(job["job"], job["chain"], job["start"]) for job in pc.json("jobs")] == [
        ("NIGHT", "C", "every 1s")
    ]
    runs = wait_until(lambda: len(found := ended(pc)) >= 2 and found)
    assert [(run["status"], run["trigger"]) for run in runs[:2]] == [
        ("failed", "clock"),
        ("success", "clock"),
    ]
    pc("unschedule", "C")
    pc("schedule")
    assert pc.json("jobs") == []


def test_immediate_fires_when_scheduled_and_a_second_deploy_does_not_repeat_it(pc):
    pc.activate(chain("immediate"))
    pc("schedule")
    pc.wait("C")
    pc.activate(chain("immediate", "echo changed"))
    pc("schedule")
    assert [run["trigger"] for run in pc.runs()] == ["immediate"]
    pc("daemon", "status", code=1)


def test_clock_starts_see_dotenv_and_not_the_shell_that_scheduled(pc):
    pc.write(".env", "TARGET=prod")
    pc.activate(chain("{every: 1s}", "echo $TARGET >> seen"))
    pc("schedule", env={"TARGET": "test"})
    assert wait_until(lambda: pc.lines("seen"))[0] == "prod"
    pc.write(".env", "TARGET=edited")
    wait_until(lambda: "edited" in pc.lines("seen"))


def test_daemon_stop_holds_and_both_commands_are_safe_to_repeat(pc):
    pc.activate("chain: C\nstart: api\nsteps: {W: {type: interrupt, delay: 1h, after: start}}")
    pc("daemon", "start")
    pid = pc.json("daemon", "status")["pid"]
    pc("daemon", "start")
    assert pc.json("daemon", "status") == {"running": True, "pid": pid}
    assert "already running" in pc("daemon", "run", code=2).stderr
    pc("daemon", "stop")
    pc("daemon", "stop")
    assert not is_alive(pid)
    pc.wait_for(pc.start("C"), "waiting")
    assert pc.json("daemon", "status", code=1) == {"running": False, "pid": None}


def test_a_foreground_daemon_gives_its_environment_also_to_event_starts(pc):
    pc.write("pc.yaml", "autostart: false")
    pc.activate(chain("{event: GO}", "echo $WHO > seen"))
    pc("schedule")
    with pc.background("daemon", "run", env={"WHO": "daemon"}) as daemon:
        wait_until(lambda: pc("daemon", "status", code=None).returncode == 0)
        pc("event", "raise", "GO", env={"WHO": "raiser"})
        pc.wait(1)
        os.kill(daemon.pid, signal.SIGTERM)
        assert daemon.wait() == 0
    assert pc.lines("seen") == ["daemon"]


def test_runs_go_on_with_the_last_good_settings_while_pc_yaml_is_broken(pc):
    pc.write("pc.yaml", "shell: sh -c")
    pc.activate(chain("{every: 1s}", "echo $0 >> seen"))
    pc("schedule")
    pc.write("pc.yaml", "shell: [unclosed")
    before = len(pc.lines("seen"))
    wait_until(lambda: len(pc.lines("seen")) > before + 1)
    assert set(pc.lines("seen")) == {"sh"}
    assert "pc.yaml" in pc("status", code=1).stdout
    assert pc.json("check", code=1)[0]["file"] == "pc.yaml"


def test_next_works_on_any_active_chain_from_any_time(pc):
    pc.activate(chain('{cron: "30 * * * *"}', head="timezone: Europe/Berlin"))
    assert pc.json("next", "C", "--from", "2027-10-31 01:00", "--count", 4) == [
        "2027-10-31T01:30:00+02:00",
        "2027-10-31T02:30:00+02:00",
        "2027-10-31T02:30:00+01:00",
        "2027-10-31T03:30:00+01:00",
    ]


def test_each_new_or_changed_file_starts_one_run_once_it_is_still(pc):
    pc.activate("""
        chain: C
        start: {file: "inbox/*.csv", settle: 500ms}
        steps:
          W: {type: interrupt, delay: 10ms, after: start}
          A: {run: cat "$PC_FILE" >> seen, after: W}
    """)
    for name in "abc":
        pc.write(f"inbox/{name}.csv", f"{name}\n")
    pc("schedule")
    wait_until(lambda: len(ended(pc)) == 3)
    pc("daemon", "stop")
    pc.write("inbox/a.csv", "changed\n")
    pc("daemon", "start")
    wait_until(lambda: len(ended(pc)) == 4)
    assert sorted(pc.lines("seen")) == ["a", "b", "c", "changed"]


def test_a_pause_holds_events_outlives_activation_and_lets_people_through(pc):
    pc.activate(chain("{event: GO}", "echo $N >> seen", head="params: {N: hand}"))
    pc("schedule")
    pc("pause", "--wait", "--reason", "upgrade")
    pc("event", "raise", "GO", "-p", "N=1")
    pc.activate(chain("{event: GO}", "echo $N >> seen; true", head="params: {N: hand}"))
    pc("event", "raise", "GO", "-p", "N=2")
    pc("run", "C")
    assert "holding 2 starts" in pc("jobs").stdout
    pc("resume")
    wait_until(lambda: len(ended(pc)) == 3)
    assert pc.lines("seen") == ["hand", "1", "2"]


def test_the_daemon_exits_when_state_dir_changes_but_outlasts_a_wiped_pc_yaml(pc, tmp_path):
    settings = pc.write("pc.yaml", f"state_dir: {tmp_path}/one")
    pc.activate(chain("{every: 1s}", "echo >> seen"))
    pc("schedule")
    pid = pc.json("daemon", "status")["pid"]
    settings.unlink()
    before = len(pc.lines("seen"))
    wait_until(lambda: len(pc.lines("seen")) > before + 1)
    pc.write("pc.yaml", f"state_dir: {tmp_path}/two")
    wait_until(lambda: not is_alive(pid))


def test_the_daemon_follows_a_deploy_into_a_new_folder(pc, tmp_path):
    for release in ("one", "two"):
        pc.write(f"{release}/pc.yaml", f"state_dir: {tmp_path}/state")
        pc.write(f"{release}/chains/c.yaml", chain("{every: 1s}", "touch ran"))
        pc("activate", "--project", release)
        pc("schedule", "--project", release)
    wait_until((pc.root / "two/ran").exists)


def test_a_file_start_whose_pattern_lacks_a_variable_fails_once_and_goes_on_when_it_is_set(pc):
    pc.activate(chain('{file: "${env.INBOX}/*.csv", settle: 0s}'))
    pc.write("in/a.csv", "")
    pc("schedule")
    assert "${env.INBOX} has no value" in wait_until(pc.runs)[0]["reason"]
    assert "pc ack 1" in pc("repair", 1, code=2).stderr
    pc.write(".env", "INBOX=in")
    wait_until(lambda: len(ended(pc)) > 1)
    assert [run["status"] for run in pc.runs()] == ["failed", "success"]
