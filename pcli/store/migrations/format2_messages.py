"""A letter says what kind of news it is, and a chain's being red is kept until it is green again."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    outbox = database.table("outbox")
    outbox.add_column("kind", str, not_null_default="failure")
    outbox.add_column("mentions", str, not_null_default="[]")
    # Until now, only failures had a signature or came from a watchdog.
    database.execute("UPDATE outbox SET kind = 'info' WHERE signature IS NULL AND watchdog IS NULL")
    database.table("red_spells").create(
        {"chain": str, "params": str, "first_run": int, "run": int},
        pk=("chain", "params"),
        not_null={"first_run", "run"},
    )
