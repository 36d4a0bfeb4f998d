"""The files that the steps of a run write. The columns are explained in store/step_records.py."""

from sqlite_utils import Database
from sqlite_utils.db import ForeignKey


def apply(database: Database) -> None:
    database.table("reserved_files").create(
        {"run": int, "file": str, "holder": str},
        pk=("run", "file"),
        not_null={"run", "file", "holder"},
        foreign_keys=[ForeignKey("reserved_files", "run", "runs", "id", on_delete="CASCADE")],
    )
    database.table("reserved_files").create_index(["run", "holder"])
