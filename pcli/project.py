"""Finding the project's folder."""

import os
from pathlib import Path

from pcli.errors import PcError

SETTINGS_FILE = "pc.yaml"
CHAINS_FOLDER = "chains"
DOTENV_FILE = ".env"
WORKER_COPY_VARIABLE = "PC_WORKER_COPY"  # in a remote step: the folder that has no state of its own


def named_folder(option: Path | None) -> Path | None:
    """The folder that `--project` or PC_PROJECT names, whether or not it exists."""
    name = option or os.environ.get("PC_PROJECT")
    return Path(name).expanduser().resolve() if name else None


def find_project(option: Path | None = None) -> Path:
    if folder := named_folder(option):
        if not folder.is_dir():
            raise PcError(f"the project folder {folder} does not exist.")
        return folder
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / SETTINGS_FILE).is_file() or (folder / CHAINS_FOLDER).is_dir():
            return folder
    raise PcError(
        f"no project here: neither {here} nor a folder above it has {SETTINGS_FILE} or {CHAINS_FOLDER}/.",
        hint="Make one with `pc init`, or name one with --project.",
    )
