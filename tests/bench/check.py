"""How long `pc check` takes, against the time that PyYAML's C loader needs to read the same files."""

import sys

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.driver import PC

_READ_ALL = """
import pathlib, yaml
for file in pathlib.Path("chains").iterdir():
    yaml.load(file.read_bytes(), yaml.CSafeLoader)
"""
# Ten steps that only the solver can prove sound: two branches that meet again, a handler, and joins.
_BLOCK = """\
  CHOOSE{n}: {{type: decision, branches: {{full: run.day == 1}}, otherwise: delta, after: {after}}}
  FULL{n}: {{run: echo full, after: {{CHOOSE{n}: full}}}}
  DELTA{n}: {{run: echo delta, after: {{CHOOSE{n}: delta}}}}
  EITHER{n}: {{type: or, after: [FULL{n}, DELTA{n}]}}
  ROLL_UP{n}: {{run: echo roll up, after: EITHER{n}, retry: 2}}
  MASTER{n}: {{run: echo master data, after: {after}}}
  BROKE{n}: {{type: or, after: {{FULL{n}: error, DELTA{n}: error}}}}
  TICKET{n}: {{run: echo ticket, after: BROKE{n}}}
  BOTH{n}: {{type: and, after: [ROLL_UP{n}, MASTER{n}]}}
  REPORT{n}: {{run: echo report, after: BOTH{n}}}
"""


def measure():
    many, reading = _seconds(chains=1000, steps=50, rounds=3)
    (large, _), (small, _) = _seconds(chains=1, steps=200, rounds=5), _seconds(chains=1, steps=10, rounds=5)
    return [
        Figure(
            "`pc check` on 1,000 chains of 50 steps, against PyYAML's C loader",
            f"pc {many:.1f} s, loader {reading:.1f} s",
            many / reading,
            "×",
            at_most=10,
        ),
        Figure(
            "`pc check` on one chain of 200 steps with error links and decisions",
            f"{large:.2f} s; with 10 steps {small:.2f} s",
            large,
            " s",
            at_most=2,
        ),
    ]


def _seconds(chains, steps, rounds):
    """With --strict, a chain that could not be proved fails the benchmark."""
    body = "".join(_BLOCK.format(n=n, after=f"REPORT{n - 1}" if n else "start") for n in range(steps // 10))
    with scratch_project() as project:
        for number in range(chains):
            start = f"{{daily: '{number % 24:02}:{number % 60:02}'}}"
            project.write(f"chains/c{number}.yaml", f"chain: C{number}\nstart: {start}\nsteps:\n{body}")
        place = {"cwd": project.root, "env": project.env}
        return medians(
            rounds,
            lambda: seconds_of([PC, "check", "--strict"], **place),
            lambda: seconds_of([sys.executable, "-c", _READ_ALL], **place),
        )
