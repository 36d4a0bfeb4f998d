"""Finding the project's folder."""

import os
from pathlib import Path

from pcli.errors import PcError

SETTINGS_FILE = "pc.yaml"
CHAINS_FOLDER = "chains"
TESTS_FOLDER = "tests"
DOTENV_FILE = ".env"
WORKER_COPY_VARIABLE = "PC_WORKER_COPY"  # in a remote step: the folder that has no state of its own


def named_folder(option: Path | None) -> Path | None:
    """The folder that `--project` or PC_PROJECT names, whether or not it exists."""
    if not (name := option or os.environ.get("PC_PROJECT")):
        return None
    folder = Path(name).expanduser()
    folder = folder if folder.is_absolute() else _as_the_shell_names(Path.cwd()) / folder
    if ".." not in folder.parts:
        return folder
    plain = Path(os.path.normpath(folder))
    return plain if plain.resolve() == folder.resolve() else folder.resolve()


def find_project(option: Path | None = None) -> Path:
    """Symlinks stay in the path, so that the daemon and the runs follow a deploy that swaps one."""
    if folder := named_folder(option):
        if not folder.is_dir():
            raise PcError(f"the project folder {folder} does not exist.")
        return folder
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / SETTINGS_FILE).is_file() or (folder / CHAINS_FOLDER).is_dir():
            return _as_the_shell_names(folder)
    raise PcError(
        f"no project here: neither {here} nor a folder above it has {SETTINGS_FILE} or {CHAINS_FOLDER}/.",
        hint="Make one with `pc init`, or name one with --project.",
    )


def _as_the_shell_names(folder: Path) -> Path:
    """The working folder, or one above it, with the symlinks through which `cd` went."""
    typed = Path(os.environ.get("PWD", ""))
    names = (typed, *typed.parents) if typed.is_absolute() and ".." not in typed.parts else ()
    return next((name for name in names if os.path.realpath(name) == str(folder)), folder)
