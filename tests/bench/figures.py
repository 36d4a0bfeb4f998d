"""What a benchmark reports, and the tools that all of them share."""

import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.driver import Project


class Figure(NamedTuple):
    work: str
    measured: str  # the absolute numbers, such as "pc 2.1 s, floor 1.5 s"
    value: float  # what the target is about
    unit: str  # as it follows the value
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self):
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory(prefix="pc-bench-") as folder:
        project = Project(Path(folder).resolve() / "project")
        try:
            yield project
        finally:
            project.close()


def seconds_of(argv, **options):
    """The wall time of a whole command, which must succeed."""
    begin = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    return time.perf_counter() - begin


def medians(rounds, *measures):
    """Takes turns, so that a change in the machine's mood hits all alike."""
    taken = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*taken, strict=True)]
