"""Opening a project: its settings, its state and its environment."""

import atexit
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from pcli.definition.dotenv import read_dotenv
from pcli.errors import PcError
from pcli.model.secrets import Masker, project_secrets
from pcli.model.settings import Settings
from pcli.project import SETTINGS_FILE, WORKER_COPY_VARIABLE
from pcli.store.state import State

_LAST_GOOD = "settings.json"


def open_state(root: Path, *, strict: bool = False) -> State:
    """While pc.yaml is broken the last good one serves, unless `strict`; `settings_problem` tells."""
    if os.environ.get(WORKER_COPY_VARIABLE) == str(root):
        raise PcError(
            "a step with a `queue` cannot use the project's state, which is on the scheduler.",
            hint="Follow it with an `event` step, a `chain` step, or a command with no `queue`.",
        )
    settings, problem = _read(root)
    folder = state_folder(root, settings)
    if problem:
        last_good = None if strict else _last_good(folder)
        if last_good is None:
            raise PcError(problem)
        settings = last_good
    state = State(root, folder, settings)
    atexit.register(state.db.close)  # the last to close empties the write-ahead log, and old secrets with it
    state.settings_problem = problem
    if not problem:
        _remember(state)
    return state


def state_folder(root: Path, settings: Settings) -> Path:
    return (root / Path(settings.state_dir).expanduser()).resolve()


def reopen_state(root: Path, folder: Path) -> State:
    """For a background process: whoever started it has just read the settings, and left them there."""
    return State(root, folder, _last_good(folder) or _read(root)[0])


def catch_up_settings(state: State) -> None:
    """For a runner, which may have lived through a change of pc.yaml."""
    state.settings = _last_good(state.folder) or state.settings


def reread_settings(state: State) -> None:
    """If `state_dir` has changed, `state.settings` tells, and the state is no longer the project's."""
    settings, state.settings_problem = _read(state.root)
    has_moved = state_folder(state.root, settings) != state.folder
    if has_moved and not (state.root / SETTINGS_FILE).exists():
        state.settings_problem = f"{SETTINGS_FILE} is gone."  # as in the middle of a deploy
    if not state.settings_problem:
        state.settings = settings
        if not has_moved:
            _remember(state)


def environment(root: Path) -> dict[str, str]:
    """.env, under this process's variables."""
    return read_dotenv(root) | dict(os.environ)


def project_masker(state: State) -> Masker:
    """For what is shown outside any run. It knows a secret of .env also where the caller overrides it."""
    secrets = project_secrets(state.settings, os.environ)
    with suppress(PcError):
        secrets |= project_secrets(state.settings, read_dotenv(state.root))
    return Masker(secrets)


def _read(root: Path) -> tuple[Settings, str | None]:
    if not (root / SETTINGS_FILE).exists():
        return Settings(), None
    from pcli.definition.settings import read_settings

    settings, problems = read_settings(root)
    errors = [f"{each.place}: {each.message}" for each in problems if each.severity == "error"]
    return settings, "\n".join(errors) or None


def _last_good(folder: Path) -> Settings | None:
    try:
        return msgspec.json.decode((folder / _LAST_GOOD).read_bytes(), type=Settings)
    except (OSError, msgspec.DecodeError):
        return None


def _remember(state: State) -> None:
    path, text = state.folder / _LAST_GOOD, msgspec.json.encode(state.settings)
    with suppress(OSError):  # on a full disk, looking at the state must still work
        if not path.exists() or path.read_bytes() != text:
            fresh = path.with_suffix(f".{os.getpid()}")
            fresh.write_bytes(text)
            fresh.replace(path)
