"""Random histories in which no route may show a limited token what was planted in another chain."""

import random
import re
from itertools import product

import pytest

from pcli.web.app import ROUTES
from tests.driver import wait_until
from tests.serving import Server

# Whatever is PAYROLL's own has the mark ZQ.
CHAINS = """
chain: SALES
start: api
deadline: 1s
steps:
  CALL: {type: chain, chain: PAYROLL, after: start}
  MID: {type: chain, chain: SALES_MID, after: start}
  ASK: {type: approval, text: Go on, after: start}
---
chain: SALES_MID
start: {daily: "03:00"}
deadline: 1s
steps:
  CALL: {type: chain, chain: "${params.WHO}", for_each: {WHO: [PAYROLL_WARNS, PAYROLL]}, after: start}
  TRY: {type: chain, chain: PAYROLL_FAILS, may_fail: true, after: start}
---
chain: SALES_LEAF
start: {after_chain: PAYROLL_WARNS}
overlap: allow
steps:
  HEAR: {type: interrupt, event: DONE, after: start}
  WORK: {run: test -e mended, lock: ERP, after: start}
  ASK: {type: approval, text: Go on, after: start}
---
chain: PAYROLL
description: ZQ_description
start: {daily: "03:00"}
overlap: allow
params: {ZQ_PARAM: ZQ_value}
steps:
  ZQ_LOAD:
    run: echo ZQ_output; echo ZQ_key=ZQ_result >> "$PC_OUTPUT"; test -e mended
    for_each: {ZQ_NAME: [ZQ_item]}
    after: start
  ZQ_ASK: {type: approval, text: ZQ_question, after: start}
---
chain: PAYROLL_WARNS
start: api
steps:
  ZQ_WARN: {run: echo ZQ_warning >> "$PC_WARNINGS", after: start}
  ZQ_RAISE: {type: event, event: DONE, after: ZQ_WARN}
---
chain: PAYROLL_FAILS
start: api
steps:
  ZQ_READ: {type: sql, sql: select * from ZQ_cause, after: start}
---
chain: PAYROLL_META
start: api
steps:
  ZQ_CALL: {type: chain, chain: SALES_LEAF, for_each: {ZQ_NAME: [ZQ_item]}, after: start}
  ZQ_HOLD: {run: 'until test -e mended; do sleep 0.2; done', lock: ERP, after: start}
"""
OWN_STEPS = {"SALES": ["CALL", "MID"], "SALES_MID": ["CALL[PAYROLL]", "TRY"], "SALES_LEAF": ["HEAR", "WORK"]}
NAMES = [*OWN_STEPS, "PAYROLL", "PAYROLL_META"]
VERBS = ["start", "raise", "repair", "skip", "cancel", "ack", "pause", "resume", "approve", "reject"]
PLANTED = {
    "ZQ_LOAD",
    "ZQ_output",
    "ZQ_item",
    "ZQ_value",
    "ZQ_question",
    "ZQ_warning",
    "ZQ_cause",
    "ZQ_reason",
}


class History:
    def __init__(self, server, seed):
        self.pc, self.random = server.pc, random.Random(seed)
        self.operator, self.approver, *self.limited = (
            server.client(server.token(f"{role}{len(chains)}", role, *chains))
            for chains in ((), ("SALES*",))
            for role in ("operator", "approver")
        )

    def runs(self):
        return self.operator.get("/api/runs?limit=500").json()

    def settle(self):
        """Until two looks find the same runs, and no step at work but the one that holds the lock."""
        looks = [None]

        def is_quiet():
            looks.append(self.runs())
            working = [each for each in looks[-1] if each["status"] == "running"]
            return looks[-1] == looks[-2] and all(each["chain"] in NAMES[2::2] for each in working)

        wait_until(is_quiet)

    def move(self):
        verb, run = self.random.choice([*VERBS[1:], "repair", "reject"]), self.random.choice(self.runs())
        # An answer through PAYROLL_META is one to the question of SALES_LEAF.
        is_own = run["chain"] in OWN_STEPS or (run["chain"] == "PAYROLL_META" and verb in VERBS[-2:])
        body = {"reason": "own" if is_own else "ZQ_reason"}
        steps = self.operator.get(f"/api/runs/{run['id']}").json()["steps"]
        body |= {"step": self.random.choice(steps)["name"]} if verb == "skip" else {}
        path = f"chains/{run['chain']}" if verb in ("pause", "resume") else f"runs/{run['id']}"
        client = self.approver if verb in ("approve", "reject") else self.operator
        client.post(f"/api/{path}/{verb}", json=body)

    def requests(self, method):
        """For each route of the server. One with a new kind of placeholder fails until it is listed here."""
        runs = self.runs()
        own = [each for each in runs if each["chain"] in OWN_STEPS]
        chosen = [*own, self.random.choice([each for each in runs if each not in own])]
        for route in (each for each in ROUTES if method in each.methods):
            values = {"id": chosen, "name": [*NAMES, "DONE"], "verb": VERBS}
            names = list(route.param_convertors)
            for found in (
                dict(zip(names, each, strict=True)) for each in product(*map(values.__getitem__, names))
            ):
                run = found.get("id") or self.random.choice(chosen)
                path = route.path.format(**found | {"id": run["id"]})
                step = self.random.choice(OWN_STEPS.get(run["chain"], ["X"]))
                target = run["chain"] if found.get("verb") in ("start", "pause", "resume") else run["id"]
                yield path, step, target

    def read(self, client):
        for path, step, target in self.requests("GET"):
            query = {} if path.startswith("/api/") else {"name": step, "step": step, "target": target}
            yield client.get(path, params=query)
        for path in ("/?status=attention", "/runs?chain=P*", "/actions/raise?target=DONE"):
            yield client.get(path)

    def act(self):
        for (path, step, target), client in product(list(self.requests("POST")), self.limited):
            if path.startswith("/api/"):
                yield client.post(path, json={"step": step} if path.endswith("/skip") else {})
            else:
                yield client.post(path, data={"target": target, "step": step, "reason": "own"})


def assert_clean(replies):
    for reply in replies:
        told = f"{reply.headers} {reply.text}"
        assert reply.status_code < 500, (reply.url, told)
        assert not re.findall(r".{0,80}ZQ_.{0,40}", told, re.I), reply.url
        if reply.url.path.startswith(("/api/", "/metrics")):  # a page draws the own chain's definition
            assert not re.findall(r'.{0,80}(?<!["(\[])(?<!, )PAYROLL.{0,40}', told), reply.url


@pytest.mark.parametrize("seed", range(2))
def test_no_reply_to_a_limited_token_holds_anything_of_another_chain(pc, seed):
    pc.write("pc.yaml", "autostart: false\nmax_runs: 20")
    pc.activate(CHAINS)
    pc("schedule", code=None)
    with Server(pc) as server:
        history = History(server, seed)
        for chain in ("PAYROLL_META", "SALES"):
            history.operator.post(f"/api/chains/{chain}/runs", json={}).raise_for_status()
        history.settle()
        history.operator.post("/api/chains/PAYROLL_FAILS/pause", json={"reason": "ZQ_reason"})
        assert history.limited[0].post("/api/chains/SALES_LEAF/pause").status_code == 403
        pages = ["/", *(f"/runs/{run['id']}" for run in history.runs())]
        shown = {mark for page in pages for mark in re.findall(r"ZQ_\w+", history.operator.get(page).text)}
        assert shown >= PLANTED
        for turn in range(3):
            assert_clean(history.read(history.limited[0]))
            if turn == 1:
                pc.write("mended", "")
            for _ in range(6):
                history.move()
                history.settle()
        assert_clean(history.act())
        history.settle()
        assert_clean(history.read(history.limited[1]))
