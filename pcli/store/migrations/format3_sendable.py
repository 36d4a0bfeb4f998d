"""What a message says in place of a cause or warning that may quote rows."""

import json

from sqlite_utils import Database

_NOT_SENDABLE = "its text may quote rows, so only `pc log` shows it"


def apply(database: Database) -> None:
    """Nothing tells which stored texts quote rows, so only those of a person's own scripts stay sendable."""
    database.table("instances").add_column("sendable", str)
    query = """SELECT run, instances.number, instances.reason, warnings FROM instances
               JOIN runs ON runs.id = run
               JOIN versions ON versions.chain = runs.chain AND versions.number = version
               WHERE (instances.status = 'failed' OR warnings IS NOT NULL) AND NOT EXISTS (
                   SELECT 1 FROM json_each(steps) WHERE json_extract(value, '$.name') = step
                   AND coalesce(json_extract(value, '$.type'), 'command') IN ('command', 'python'))"""
    for run, number, reason, warnings in database.execute(query).fetchall():
        forms = dict.fromkeys(filter(None, [reason, *json.loads(warnings or "[]")]), _NOT_SENDABLE)
        database.execute(
            "UPDATE instances SET sendable = ? WHERE run = ? AND number = ?", [json.dumps(forms), run, number]
        )
