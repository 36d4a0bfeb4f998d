"""Running the project's tests. Its state, its .env and its connections stay closed."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from pcli.api.access import acting_for
from pcli.api.requester import Requester
from pcli.core.text import json_of, matches
from pcli.errors import PcError
from pcli.project import TESTS_FOLDER
from pcli.testing.judging import Failure, Judge, ShownRow, check_items
from pcli.testing.project import ScratchProject
from pcli.testing.reading import Test, TestFile, files_in, read_test_file
from pcli.testing.spelling import Spelling

__all__ = ["Failure", "ShownRow", "TestReport", "TestResult", "run_tests"]


class TestResult(NamedTuple):
    test: str
    file: str
    failures: list[Failure]
    remarks: Sequence[str] = ()  # why runs have failed, where no failure says it
    seconds: float = 0.0
    kept: str | None = None  # the scratch project

    def as_json(self) -> dict[str, Any]:
        own = {key: json_of(value) for key, value in self._asdict().items()}
        return own | {"status": "failed" if self.failures else "passed"}


class TestReport(NamedTuple):
    tests: list[TestResult]

    @property
    def failed(self) -> int:
        return sum(bool(each.failures) for each in self.tests)

    def as_json(self) -> dict[str, Any]:
        return {"passed": len(self.tests) - self.failed, "failed": self.failed, "tests": json_of(self.tests)}


def run_tests(
    requester: Requester,
    chosen: Sequence[str] = (),
    *,
    postgres: str | None = None,
    keep: bool = False,
    tell: Callable[[TestResult], None] = lambda result: None,
) -> TestReport:
    """`chosen` are files, folders, or patterns for the names of tests and chains.

    A file with a mistake counts as a test that has failed. `tell` gets each result as soon as it is known.
    """
    results = []
    with acting_for(requester):
        for file in list(_chosen_files(requester, chosen)):
            if file.errors:
                errors = [Failure(each.place, each.message) for each in file.errors]
                results.append(TestResult("it cannot be read", file.name, errors))
                tell(results[-1])
            for test in file.tests:
                results.append(_run(test, requester.root, postgres, keep))
                tell(results[-1])
    return TestReport(results)


def _chosen_files(requester: Requester, chosen: Sequence[str]) -> Iterator[TestFile]:
    root = requester.root.resolve()

    def read(path: Path) -> list[TestFile]:
        paths = files_in(path) if path.is_dir() else [path] if path.exists() else []
        return [read_test_file(each, os.path.relpath(each, root), date.today()) for each in paths]

    if not chosen:
        yield from read(root / TESTS_FOLDER)
    for typed in dict.fromkeys(chosen):
        found = read((requester.folder / typed).resolve())
        if not any(file.tests or file.errors for file in found):
            found = [_only(file, typed) for file in read(root / TESTS_FOLDER)]
        if not any(file.tests or file.errors for file in found):
            error = PcError(f"there is no test {typed}.", hint="Name a file, a folder, a test or its chain.")
            error.exit_code = 1
            raise error
        yield from found


def _only(file: TestFile, pattern: str) -> TestFile:
    """Its errors stay, since the broken test may be one that is meant."""

    def is_meant(test: Test) -> bool:
        return any(matches(name, [pattern]) for name in (test.name, *(x.chain.value for x in test.nights)))

    return file._replace(tests=list(filter(is_meant, file.tests)))


def _run(test: Test, real: Path, postgres: str | None, keep: bool) -> TestResult:
    began, failures, judges = time.monotonic(), list[Failure](), list[Judge]()
    folder = Path(tempfile.mkdtemp(prefix="pc-test-")).resolve()
    kept = None
    with ExitStack() as cleanup:
        cleanup.callback(lambda: None if kept else shutil.rmtree(folder, ignore_errors=True))
        try:
            project = ScratchProject(test, real, folder, postgres, cleanup)
            Spelling(project).check()
            for number, night in enumerate(test.nights, 1):
                judges.append(Judge(project, night, project.run(night)))
                kept = str(project.root) if keep else None
                if failures := [each._replace(run=number) for each in judges[-1].failures()]:
                    break  # the later runs build on this one
            if len(judges) == len(test.nights):
                check_items(project, judges)
        except PcError as error:
            message = f"{error.message} {error.hint}".strip()
            failures.insert(0, Failure(error.place or f"{test.file}:{test.line}", message))
    remarks = [
        f"run {number} {remark}"
        for number, judge in enumerate(judges, 1)
        if (remark := judge.remark(test_has_failed=bool(failures)))
    ]
    return TestResult(test.name, test.file, failures, remarks, round(time.monotonic() - began, 3), kept)
