"""A connection's files load by the rules of local ones, and are fetched only when they must be."""

import gzip
import io

import pyarrow.parquet
import pytest

from pcli.errors import StepError
from pcli.system.file_servers import access
from pcli.warehouse.load import inbox
from tests.file_servers import connection, on
from tests.unit.warehouse.load.test_archives import ID, of_ids, on_sqlite

pytestmark = on_sqlite


@pytest.fixture
def load(warehouse, server, monkeypatch):
    """Gives the names that the load has fetched."""
    acme = connection(server.keys)
    with access.open_server(acme) as opened:
        kind, fetched = type(opened), []

    def download(self, file, copy, real=kind.download):
        fetched.append(file.name.removeprefix("acme://"))
        real(self, file, copy)

    def load(pattern="*", **keys):
        fetched.clear()
        caller = warehouse.caller(file_connections={"acme": acme})
        warehouse.load(f"ACME://{pattern}", ID, caller=caller, **keys)
        return sorted(fetched)

    monkeypatch.setattr(kind, "download", download)
    return load


def ids(warehouse):
    return sorted(map(int, warehouse.column("select id from psa")))


def test_every_format_loads_and_a_known_file_is_not_fetched_again(warehouse, server, load):
    pyarrow.parquet.write_table(pyarrow.table({"id": [5]}), parquet := io.BytesIO())
    files = {
        "a.csv": "id\n1\n",
        "b.jsonl.gz": gzip.compress(b'{"id": 2}\n'),
        "c.zip": of_ids(x=3, y=4),
        "d.parquet": parquet.getvalue(),
    }
    for name, content in files.items():
        server.put(name, content)
    assert (load(), ids(warehouse)) == (list(files), [1, 2, 3, 4, 5])
    server.put("e.csv", "id\n6\n")
    assert (load(), load(), ids(warehouse)) == (["e.csv"], [], [1, 2, 3, 4, 5, 6])


@on("sftp")
def test_a_file_that_is_sent_again_is_fetched_once_more_and_does_not_load(warehouse, server, load):
    for archive in (of_ids(x=2), of_ids(x=2, y=3)):
        server.put("a.csv", "id\n1\n")
        server.put("b.zip", archive)
        assert load() == ["a.csv", "b.zip"]
    assert (load(), ids(warehouse)) == ([], [1, 2, 3])


@on("sftp")
def test_an_archive_whose_new_file_failed_is_opened_again(warehouse, server, load):
    server.put("b.zip", of_ids(x=2))
    load()
    server.put("b.zip", of_ids(x=2, y="bad"))
    for _ in range(2):
        with pytest.raises(StepError, match=r"acme://b\.zip/y\.csv:2"):
            load()


def test_a_correction_replaces_and_a_growing_file_adds(warehouse, server, load):
    for content, changed, expected in [
        ("1\n2", None, [1, 2]),
        ("1\n3", "replace", [1, 3]),
        ("1\n3\n4", "add", [1, 3, 4]),
    ]:
        server.put("a.csv", f"id\n{content}\n")
        load("a.csv", changed=changed)
        assert ids(warehouse) == expected


@on("sftp")
def test_a_file_that_is_being_written_waits_whatever_the_servers_clock_says(
    warehouse, server, load, monkeypatch
):
    parts = ["id\n1\n2\n3\n", "id\n1\n2\n"]

    def sleep(seconds, real=inbox.time.sleep):
        if parts:
            server.put("a.csv", parts.pop())
        real(seconds)

    server.put("a.csv", "id\n1\n")
    monkeypatch.setattr(inbox, "time", type("Time", (), {"sleep": sleep, "monotonic": inbox.time.monotonic}))
    assert (load(settle=0.2), ids(warehouse)) == (["a.csv"], [1, 2, 3])


@on("sftp")
def test_a_file_that_is_rewritten_right_after_it_was_fetched_is_new(warehouse, server, load):
    for content in ("id\n1\n", "id\n2\n"):
        (server.top / "a.csv").write_text(content)  # dated now, and SFTP tells only the second
        assert load(settle=0, changed="replace") == ["a.csv"]
    assert (load(settle=0, changed="replace"), ids(warehouse)) == ([], [2])


@on("sftp")
def test_a_server_that_is_down_fails_an_optional_load(warehouse, load, sshd):
    load(optional=True)
    sshd.kill()
    with pytest.raises(StepError, match="acme cannot be reached"):
        load(optional=True)
