"""Links, collectors, retries, timeouts, locks and parallel branches, in real runs."""

import pytest

from tests.driver import is_alive, statuses_of, steps_of, wait_until

NOTE = 'echo "$PC_STEP" >> ledger'


def chain(steps, head=""):
    return f"chain: C\nstart: api\n{head}\nsteps:\n" + "\n".join(f"  {line}" for line in steps)


def test_a_failure_fires_error_and_always_links_and_leaves_the_run_red(pc):
    pc.activate(
        chain([
            "A: {run: 'echo it broke; exit 3', after: start}",
            "NEXT: {run: 'true', after: A}",
            "HANDLER: {run: 'true', after: {A: error}}",
            "ANYWAY: {run: 'true', after: {a: Always}}",
            "BESIDE: {run: 'true', after: start}",
        ])
    )  # fmt: skip
    run = pc.json("run", "c", code=1)
    assert run["status"] == "failed"
    assert statuses_of(run) == {
        "A": "failed", "NEXT": "not_run", "HANDLER": "success", "ANYWAY": "success", "BESIDE": "success",
    }  # fmt: skip
    assert steps_of(run)["A"]["exit_code"] == 3
    screen = pc("status", "C", code=1).stdout
    assert "A failed: exit code 3" in screen
    assert "it broke" in screen
    assert "pc repair 1" in screen


def test_the_three_collectors_fire_once_on_the_first_and_on_each(pc):
    pc.activate(
        chain([
            "A: {run: 'true', after: start}",
            "B: {run: 'true', after: start}",
            "ALL: {type: and, after: [A, B]}",
            "FIRST: {type: exor, after: [A, B]}",
            "EACH: {type: or, after: [A, B]}",
            "TWICE: {run: 'mkdir alone; rmdir alone', after: EACH}",
        ])
    )  # fmt: skip
    steps = steps_of(pc.json("run", "C"))
    assert {name: steps[name]["instances"] for name in ("ALL", "FIRST", "EACH", "TWICE")} == {
        "ALL": 1, "FIRST": 1, "EACH": 2, "TWICE": 2,
    }  # fmt: skip


def test_may_fail_and_skip_keep_the_run_green(pc):
    pc.activate(
        chain([
            "A: {run: 'false', may_fail: true, after: start}",
            "B: {run: 'false', skip: true, after: {A: always}}",
            "D: {run: 'false', after: B}",
            "E: {run: 'exit 4', ok_codes: [0, 4], after: D}",
        ])
    )  # fmt: skip
    run = pc.json("run", "C", "--skip", "d")
    assert statuses_of(run) == {"A": "failed", "B": "skipped", "D": "skipped", "E": "success"}
    assert "no step X" in pc("run", "C", "--skip", "X", code=2).stderr


def test_a_cleanup_runs_last_whatever_happened(pc):
    pc.activate(chain([f"TIDY: {{run: '{NOTE}', after: end}}", f"A: {{run: '{NOTE}; false', after: start}}"]))
    pc("run", "C", code=1)
    assert pc.lines("ledger") == ["A", "TIDY"]


def test_retries_count_attempts_and_stop_at_the_first_success(pc):
    step = "A: {run: 'test $PC_ATTEMPT = 3', retry: {times: 5, wait: 10ms, backoff: 2}, after: start}"
    pc.activate(chain([step]))
    assert steps_of(pc.json("run", "C"))["A"]["attempts"] == 3
    assert [each["status"] for each in pc.json("log", "C", "A")["history"]] == ["failed", "failed", "success"]


@pytest.mark.parametrize(
    "child",
    ["sleep 600", "setsid sleep 600", "setsid env -i sleep 600", 'sh -c "trap \\"\\" TERM; sleep 600"'],
)
def test_a_timeout_ends_the_whole_process_tree(pc, child):
    pc.write("step.sh", f"{child} &\necho $! > pid\nwait\n")
    pc.activate(chain(["A: {run: sh step.sh, timeout: 1s, kill_after: 200ms, after: start}"]))
    step = steps_of(pc.json("run", "C", code=1))["A"]
    assert step["reason"] == "timed out after 1s"
    assert not is_alive(int(pc.lines("pid")[0]))


def test_a_run_that_times_out_fails_fires_no_link_and_cleans_up(pc):
    steps = [
        "A: {run: sleep 600, after: start}",
        "B: {run: 'true', after: {A: always}}",
        "T: {run: 'true', after: end}",
    ]
    pc.activate(chain(steps, "timeout: 500ms"))
    run = pc.json("run", "C", code=1)
    assert (run["status"], statuses_of(run)) == ("failed", {"A": "cancelled", "B": "not_run", "T": "success"})
    assert "timed out" in run["reason"]


def test_a_step_ends_with_its_own_process_though_a_child_lives_on(pc):
    pc.activate(chain(["A: {run: 'sleep 600 & echo $! > pid', after: start}"]))
    pc("run", "C")
    assert is_alive(int(pc.lines("pid")[0]))


def test_branches_run_side_by_side_up_to_parallel(pc):
    pc.write("meet.sh", 'touch "in.$PC_STEP"\nuntil [ -e go ]; do sleep 0.02; done\n')
    pc.activate(chain([f"S{n}: {{run: sh meet.sh, after: start}}" for n in range(3)], "parallel: 2"))
    run = pc.start("C")
    wait_until(lambda: len(list(pc.root.glob("in.*"))) == 2)
    assert sorted(statuses_of(pc.run(run)).values()) == ["queued", "running", "running"]
    pc.write("go", "")
    pc.wait(run)


def test_a_lock_keeps_steps_apart_across_chains(pc):
    pc.activate(
        """
        chain: FIRST
        start: api
        steps: {A: {run: ': >held; until [ -e go ]; do sleep 0.02; done; rm held', lock: ERP, after: start}}
        ---
        chain: SECOND
        start: api
        steps: {A: {run: 'test ! -e held', lock: erp, after: start}}
        """
    )
    pc.start("FIRST")
    wait_until((pc.root / "held").exists)
    second = pc.start("SECOND")
    wait_until(lambda: "for lock" in (done := pc("status", second, code=None)).stdout or done.returncode != 3)
    assert statuses_of(pc.run(second)) == {"A": "queued"}
    pc.write("go", "")
    pc.wait(second)


def test_subchains_that_share_a_lock_all_get_their_turns(pc):
    steps = "".join(
        f"  S{n}: {{run: 'mkdir held && sleep 0.1 && rmdir held', lock: ERP, after: start}}\n"
        for n in range(4)
    )
    pc.activate("---\n".join(f"chain: {name}\nstart: api\nsteps:\n{steps}" for name in "ABD"))
    pc.write("chains/all.yaml", chain([f"{n}: {{type: chain, chain: {n}, after: start}}" for n in "ABD"]))
    pc.activate()
    pc("run", "C")


def test_a_lock_with_two_places_takes_two_holders(pc):
    pc.write("pc.yaml", "locks: {erp: 2}")
    pc.activate(
        chain(
            [
                f"S{n}: {{run: 'until [ -e go ]; do sleep 0.02; done', lock: ERP, after: start}}"
                for n in range(3)
            ]
        )
    )
    run = pc.start("C")
    wait_until(lambda: sorted(statuses_of(pc.run(run)).values()) == ["queued", "running", "running"])
    assert "for lock ERP" in pc("status", run, code=3).stdout
    pc.write("go", "")
    pc.wait(run)


def test_a_run_past_the_limit_of_instances_fails_and_names_it(pc):
    steps = ["L0: {type: or, after: start}"]
    for level in range(17):
        steps += [f"{side}{level}: {{type: or, after: L{level}}}" for side in "AB"]
        steps.append(f"L{level + 1}: {{type: or, after: [A{level}, B{level}]}}")
    pc.write("chains/c.yaml", chain(steps))
    pc.activate()
    run = pc.json("run", "C", code=1)
    assert run["status"] == "failed"
    assert "100,000 instances" in run["reason"]
