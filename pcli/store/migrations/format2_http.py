"""The answers to HTTP requests that may be repeated. The columns are explained in store/idempotency.py."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    columns = {"key": str, "request": str, "answer": str, "at": float}
    database.table("idempotency_keys").create(columns, pk="key", not_null=set(columns))
    database.table("idempotency_keys").create_index(["at"])
