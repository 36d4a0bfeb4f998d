"""Looking for the files that a start or an interrupt waits for."""

import glob
import os
import stat
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    path: str  # absolute
    name: str  # as the pattern gave it, so that a project can move without its files seeming new
    signature: str  # differs when the content is new
    touched: float  # by ctime, which a copy that keeps the old mtime cannot forge


def matching_files(root: Path, pattern: str) -> list[File]:
    """Oldest first. Hidden files, which programs write before they rename, match only by name."""
    found = []
    for name in glob.iglob(os.path.expanduser(pattern), root_dir=root, recursive=True):
        path = os.path.join(root, name)
        try:
            facts = os.stat(path)
        except OSError:
            continue
        if stat.S_ISREG(facts.st_mode):
            signature = f"{facts.st_size}:{facts.st_mtime_ns}"
            found.append(File(os.path.normpath(path), os.path.normpath(name), signature, facts.st_ctime))
    return sorted(found, key=lambda file: (file.touched, file.name))
