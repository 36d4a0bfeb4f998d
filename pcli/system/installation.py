"""The installed pc: telling one build of it from another, and finding it again after a deploy."""

import os
import sys
import zlib
from pathlib import Path

import pcli

_FOLDER = os.path.dirname(pcli.__file__)


def build() -> str:
    """The version, with a checksum of the names and sizes of the modules as they are on disk now."""
    listing = []
    for folder, folders, names in os.walk(_FOLDER):
        folders[:] = set(folders) - {"__pycache__", "examples"}
        for path in (f"{folder}/{name}" for name in names if name.endswith(".py")):
            if facts := _facts(path):
                listing.append(f"{path.removeprefix(_FOLDER)} {facts.st_size}")
    return f"{pcli.__version__}+{zlib.crc32(os.fsencode(' '.join(sorted(listing)))):08x}"


def installed_at() -> float | None:
    """When pc's files were put in place. None while an installer has them removed."""
    facts = _facts(pcli.__file__)
    return facts.st_ctime if facts else None


def follow_link(root: Path) -> None:
    """A Python inside the project is from now on started through `root`, which may be a release's symlink."""
    python, release = Path(sys.executable), root.resolve()
    if python.is_relative_to(release):
        sys.executable = str(root / python.relative_to(release))


def _facts(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
