"""Reading pc.yaml."""

from pathlib import Path

from pcli.model.problem import Problem
from pcli.model.settings import Settings
from pcli.project import SETTINGS_FILE


def read_settings(root: Path) -> tuple[Settings, list[Problem]]:
    """With problems, the settings are the best that could be read. Warnings are among the problems."""
    path = root / SETTINGS_FILE
    if not path.exists() and not path.is_symlink():
        return Settings(), []
    from pcli.definition.settings_file import read_settings_file

    return read_settings_file(root)
