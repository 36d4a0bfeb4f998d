"""`pc check` on a whole project: pc.yaml, .env and the chains."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from pcli.check.chains import check
from pcli.definition.definitions import read_definitions
from pcli.definition.problems import has_errors
from pcli.definition.settings import read_settings
from pcli.definition.text_files import read_dotenv
from pcli.errors import PcError
from pcli.model.problem import Problem
from pcli.opening import open_state, project_masker
from pcli.store.state import State
from pcli.store.versions import ActiveChains


def check_project(root: Path, patterns: Sequence[str]) -> tuple[list[Problem], int]:
    """The problems, and how many chains were checked."""
    own = settings_problems(root)
    if has_errors(own):
        return own, 0
    state = open_state(root, strict=True)
    definitions = read_definitions(root, state.settings)
    names = definitions.select(patterns)
    found = check(
        root, state.settings, definitions, names if patterns else None, ActiveChains(state), state.clock()
    )
    return masked_problems(state, [*own, *found]), len(names)


def settings_problems(root: Path) -> list[Problem]:
    """Those of pc.yaml and .env. With an error among them, no chain can be judged."""
    problems = list(read_settings(root)[1])
    try:
        read_dotenv(root)
    except PcError as error:
        file, _, line = error.place.partition(":")
        if not any(problem.file == file for problem in problems):
            message = f"{error.message} {error.hint}".strip()
            problems.append(
                Problem(code="syntax", file=file, line=int(line) if line else None, message=message)
            )
    return problems


def masked_problems(state: State, problems: list[Problem]) -> list[Problem]:
    masker = project_masker(state)
    return [replace(problem, message=masker.text(problem.message)) for problem in problems]
