"""What activations have found out about loads and transfers. See store/step_records.py."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    database.table("load_steps").create(
        {"name": str, "id": str, "decision": str, "decided": float}, pk="name"
    )
