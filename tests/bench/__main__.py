"""`make bench`: runs the parts that are named, or all, and prints the figures for docs/performance.md."""

import os
import platform
import sys
import time
from importlib import import_module

PARTS = [
    "steps",
    "items",
    "step_types",
    "views",
    "pages",
    "daemon",
    "limits",
    "check",
    "forecast",
    "loads",
    "duckdb_loads",
    "deltas",
    "apis",
    "known_files",
    "remote_files",
    "transfers",
    "history",
    "publishing",
    "peers",
]


def number(value):
    return f"{value:,.0f}" if value >= 20 else f"{value:.2f}"


def row(figure):
    bounds = [("at most", figure.at_most), ("at least", figure.at_least)]
    target = ", ".join(f"{word} {bound:g}{figure.unit}" for word, bound in bounds if bound is not None)
    verdict = "" if figure.is_met else " **missed**"
    return f"| {figure.work} | {number(figure.value)}{figure.unit} | {target}{verdict} | {figure.measured} |"


print(
    f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}\n"
)
print("| work | result | target | measured |\n|---|---|---|---|")
for part in sys.argv[1:] or PARTS:
    begin = time.monotonic()
    for figure in import_module(f"tests.bench.{part}").measure():
        print(row(figure), flush=True)
    print(f"{part} took {time.monotonic() - begin:.0f} s", file=sys.stderr)
