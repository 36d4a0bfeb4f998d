"""Feeds: each request gets the one that its step, tables and `name` stood for, and keeps its params."""

import json
from collections import defaultdict
from collections.abc import Iterator

from pcli.warehouse.db.base import Database

_SCHEMA = (
    """CREATE TABLE _pc_feeds (
        number BIGINT PRIMARY KEY, kind TEXT NOT NULL, source TEXT NOT NULL, target TEXT NOT NULL,
        name TEXT NOT NULL, steps TEXT NOT NULL, items TEXT NOT NULL, definition TEXT NOT NULL)""",
    "CREATE INDEX _pc_feeds_target ON _pc_feeds (target)",
    "ALTER TABLE _pc_requests ADD COLUMN feed BIGINT DEFAULT 0",
    # Empty stands for the definition that was active at the upgrade.
    "ALTER TABLE _pc_requests ADD COLUMN definition TEXT DEFAULT ''",
    "ALTER TABLE _pc_requests ADD COLUMN params TEXT DEFAULT '{}'",
    "ALTER TABLE _pc_requests ADD COLUMN warnings TEXT DEFAULT ''",
    "ALTER TABLE _pc_requests ADD COLUMN is_trial BIGINT DEFAULT 0",
    "CREATE INDEX _pc_requests_feed ON _pc_requests (feed, status, definition)",
)
_Key = tuple[str, ...]


def apply(db: Database) -> None:
    values = _values(db)
    feeds = list(_feeds(db))
    for statement in _SCHEMA:
        db.execute(statement)
    for number, requests in enumerate(feeds, 1):
        last, kind, source, target, name, _ = requests[-1]
        items = [
            key for key, value in values.get(int(last), {}).items() if f"-{value.lower()}-" in f"-{name}-"
        ]
        row = {
            "number": number, "kind": kind, "source": source, "target": target, "name": name,
            "steps": json.dumps(sorted({each[-1] for each in requests})), "items": json.dumps(sorted(items)),
            "definition": "{}",
        }  # fmt: skip
        db.insert("_pc_feeds", row)
        listed = ", ".join(each[0] for each in requests)
        db.execute(f"UPDATE _pc_requests SET feed = {number} WHERE number IN ({listed})")
    by_text = defaultdict(list)
    for request, found in values.items():
        by_text[json.dumps({"values": found})].append(str(request))
    for text, numbers in by_text.items():
        db.execute(
            f"UPDATE _pc_requests SET params = :text WHERE number IN ({', '.join(numbers)})", {"text": text}
        )
    db.execute("DROP TABLE _pc_delta_params")


def _values(db: Database) -> dict[int, dict[str, str]]:
    """Deltas kept the values that their SQL named, and deliveries a hash of each."""
    found: dict[int, dict[str, str]] = {}
    for request, text in db.rows("SELECT DISTINCT request, params FROM _pc_deliveries WHERE params <> ''"):
        found[request] = {key: f"***{value[:6]}" for key, value in json.loads(text).items() if key[0] != ":"}
    for request, text in db.rows("SELECT request, params FROM _pc_delta_params"):
        found[request] = {key: value for key, value in json.loads(text).items() if key != "run_date"}
    return {request: values for request, values in found.items() if values}


def _feeds(db: Database) -> Iterator[list[_Key]]:
    """Transfers and deltas went by their tables. Other loads were one by a shared step, file or query."""
    delivered = defaultdict(list)
    kinds = {}
    for request, kind, name in db.rows("SELECT request, kind, name FROM _pc_deliveries"):
        kinds[request] = kind
        delivered[request].append(name)
    marked = {request for (request,) in db.rows("SELECT request FROM _pc_delta_params")}
    joined: dict[_Key, _Key] = {}

    def root(key: _Key) -> _Key:
        while (above := joined.setdefault(key, key)) != key:
            joined[key] = key = joined[above]
        return key

    requests = []
    for number, kind, source, target, name, chain, step in db.rows(
        "SELECT number, kind, source, target, name, chain, step FROM _pc_requests ORDER BY number"
    ):
        step = f"{chain}/{step}".lower()
        if kind == "dtp" or number in marked or kinds.get(number) == "delta":
            key: _Key = (kind, source, target, name)
        elif number in kinds:
            source = "" if kinds[number] == "file" else source
            key = ("step", source, target, name, step)
            for each in delivered[number]:
                joined[root(("delivery", source, target, name, each))] = root(key)
        else:  # it has brought nothing
            continue
        requests.append((key, (str(number), kind, source, target, name, step)))
    groups: dict[_Key, list[_Key]] = defaultdict(list)
    for key, request in requests:
        groups[root(key)].append(request)
    yield from groups.values()
