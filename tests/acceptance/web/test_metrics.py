"""`pc metrics` and /metrics, and the docs' alert rules under Prometheus's own promtool."""

import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from tests.driver import needs
from tests.serving import Server

PAGE = (Path(__file__).parents[3] / "docs/going-live.md").read_text()
CHAINS = """
chain: SALES
start: {at: 2099-01-01 00:00}
steps:
  LOAD: {after: start, type: infopackage, file: 'in/*.csv', target: psa, fields: {a: integer}}
  CHECK: {after: LOAD, run: 'test -e mended; echo rows=500 >> "$PC_OUTPUT"'}
---
chain: WAITER
start: api
steps:
  WAIT: {after: start, type: interrupt, event: NEVER}
"""


def values(text):
    return {name: float(value) for name, value in re.findall(r"^(pc_\S+) (\S+)$", text, re.M)}


def of_sales(text):
    return {name[9:-15]: value for name, value in values(text).items() if name.endswith('{chain="SALES"}')}


def promtool(*args, **options):
    program = needs(shutil.which("promtool"), "promtool")
    done = subprocess.run([program, *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_numbers_follow_a_failure_and_its_repair_and_outlast_a_prune(pc):
    pc.activate(CHAINS)
    pc("schedule")
    pc.write("in/1.csv", "a\n1\n2\n3\n")
    pc("run", "SALES", code=1)
    pc.wait_for(pc.start("WAITER"), "waiting")
    pc.start("WAITER", "--date", "2026-01-01")
    red = pc("metrics").stdout
    project = {"healthy": 1, "open_findings": 1, "live_runs": 2, "queued_runs": 1}
    assert {name: values(red)[f"pc_{name}"] for name in project} == project
    assert of_sales(red).items() >= {"failures_total": 1, "rows_loaded_total": 3, "open_findings": 1}.items()
    assert of_sales(red)["next_start_timestamp_seconds"] == 4070908800
    assert "last_success_timestamp_seconds" not in of_sales(red)

    pc.write("mended", "")
    pc("repair", "SALES")
    pc.write("in/2.csv", "a\n4\n5\n")
    last = pc.json("run", "SALES")
    started, ended = (datetime.fromisoformat(last[key]).timestamp() for key in ("started", "ended"))
    green = of_sales(pc("metrics").stdout)
    counts = {"successes_total": 2, "failures_total": 1, "rows_loaded_total": 5, "open_findings": 0}
    assert green.items() >= counts.items()
    assert green["last_success_timestamp_seconds"] == pytest.approx(ended, abs=0.01)
    assert green["last_duration_seconds"] == pytest.approx(ended - started, abs=0.01)

    pc.write("in/3.csv", "a\n6\n")
    assert pc.json("run", "SALES", "--draft", "--write")["trial"]
    pc("prune", "--older-than", "0s")
    pc("log", 1, code=2)
    text = pc("metrics").stdout
    assert of_sales(text) == green
    assert set(re.findall(r"^# TYPE (\S+)", text, re.M)) >= set(re.findall(r"\bpc_\w+", PAGE))
    promtool("check", "metrics", input=text)
    with Server(pc) as server:
        assert server.client(server.token("all", "viewer")).get("/metrics").text == text
        limited = server.client(server.token("some", "viewer", "SALES")).get("/metrics").text
    assert of_sales(limited) == green and "WAITER" not in limited and values(limited)["pc_live_runs"] == 0


def test_a_fault_is_a_number_and_no_error(pc):
    pc.write("pc.yaml", "timezone: [")
    assert values(pc("metrics").stdout) == {"pc_healthy": 0}
    pc.write("pc.yaml", "")
    pc.activate(CHAINS)
    with Server(pc) as server:
        client = server.client(server.token("prometheus", "viewer"))
        pc.write(".pc/state.db", "damaged" * 1000)
        assert values(pc("metrics").stdout) == values(client.get("/metrics").text) == {"pc_healthy": 0}
        assert client.get("/api/status").json()["ok"] is False
        assert client.get("/api/runs").status_code == 503


@pytest.mark.parametrize(
    ("alert", "series", "samples", "labels"),
    [
        ("PcUnhealthy", "pc_healthy", "1x1500 0x200", {}),
        ("PcSilent", "pc_healthy", "1x1500", {}),
        ("PcSilent", "node_textfile_mtime_seconds", "0+60x1500 90000x200", {"file": "/x/pc.prom"}),
        ("PcChainNeedsAttention", "pc_chain_open_findings", "0x1500 1x200", {"chain": "SALES"}),
        ("PcChainIsStale", "pc_chain_last_success_timestamp_seconds", "0x1700", {"chain": "SALES"}),
    ],
)
def test_each_alert_of_the_docs_is_quiet_at_first_and_fires_when_it_should(
    tmp_path, alert, series, samples, labels
):
    rules = re.search(r"^groups:.*?(?=^```)", PAGE, re.M | re.S)[0]
    (rule,) = (each for each in yaml.safe_load(rules)["groups"][0]["rules"] if each["alert"] == alert)
    summary = rule["annotations"]["summary"].replace("{{ $labels.chain }}", "SALES")
    firing = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
    series += "".join(f'{{{name}="{value}"}}' for name, value in labels.items())
    inputs = {"pc_healthy": "1x1700", series: samples}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": each} for name, each in inputs.items()],
        "alert_rule_test": [
            {"eval_time": "25h", "alertname": alert, "exp_alerts": []},
            {"eval_time": "27h", "alertname": alert, "exp_alerts": firing},
        ],
    }
    (tmp_path / "rules.yaml").write_text(rules)
    whole = {"rule_files": ["rules.yaml"], "evaluation_interval": "5m", "tests": [test]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(whole))
    promtool("test", "rules", "test.yaml", cwd=tmp_path)
