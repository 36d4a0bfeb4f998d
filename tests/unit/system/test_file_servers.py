"""Listing, fetching and sending over SFTP and S3, and what each says when it cannot."""

import io
import os
import random
import subprocess

import pytest
from botocore.exceptions import ClientError

from pcli.errors import StepError
from pcli.system.file_servers.access import open_server
from pcli.system.file_servers.sftp import known_keys
from pcli.system.files import matching, matching_files
from tests.file_servers import connection, on, sftp_folder
from tests.relay import Relay
from tests.ssh_server import SshServer, make_key
from tests.unit.system.test_matching_files import PRESENT

LARGE = random.Random(1).randbytes(9_000_001)  # several windows of SFTP, and two parts of S3


def listed(keys, pattern="*"):
    with open_server(connection(keys)) as opened:
        return [file.name for file in matching(opened, pattern)]


def test_a_pattern_matches_what_it_would_in_a_local_folder(server, tmp_path):
    for name in PRESENT:
        server.put(name, "x")
        (tmp_path / "here" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "here" / name).touch()
    if hasattr(server, "top"):
        (server.top / "in/old/up").symlink_to("..")
        (server.top / "in/broken.csv").symlink_to("nothing")
    patterns = (
        "in/*.csv",
        "IN/south.csv",
        "in/*",
        "in/.*",
        "**/*.csv",
        "*/*/e*",
        "one/b [1].csv",
        "no/*",
        "in",
    )
    with open_server(connection(server.keys)) as opened:
        for pattern in patterns:
            local = {f"acme://{file.name}" for file in matching_files(tmp_path / "here", pattern)}
            assert {file.name for file in matching(opened, pattern)} == local, pattern


def test_a_file_goes_there_and_back_and_replaces_the_one_before(server, tmp_path):
    with open_server(connection(server.keys)) as opened:
        for content in (b"", LARGE):
            (tmp_path / "a").write_bytes(content)
            opened.upload(tmp_path / "a", "new/folder/a.csv")
            opened.download(opened.find("new/folder/a.csv"), copy := io.BytesIO())
            assert copy.getvalue() == content
    assert server.files() == {"new/folder/a.csv": LARGE}


@on("s3")
def test_an_upload_clears_away_the_parts_of_killed_ones_of_that_file_only(server, tmp_path):
    for name in ("a.csv", "a.csv", "a.csv.gz"):
        server.begin_upload(name)
    (tmp_path / "a").write_text("new")
    with open_server(connection(server.keys)) as opened:
        opened.upload(tmp_path / "a", "a.csv")
    assert (server.files(), server.open_uploads()) == ({"a.csv": b"new"}, ["a.csv.gz"])


@on("s3")
def test_an_account_that_may_not_list_uploads_can_still_send(server, tmp_path, monkeypatch):
    def refuse(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "ListMultipartUploads")

    (tmp_path / "a").write_text("new")
    with open_server(connection(server.keys)) as opened:
        monkeypatch.setattr(opened._client, "list_multipart_uploads", refuse)
        opened.upload(tmp_path / "a", "a.csv")
    assert server.files() == {"a.csv": b"new"}


@pytest.mark.parametrize("now", ["1", "124", "1234"])
def test_a_file_that_has_changed_since_its_listing_is_not_fetched(server, now):
    server.put("a", "123")
    with open_server(connection(server.keys)) as opened:
        file = opened.find("a")
        server.put("a", now)
        with pytest.raises(StepError, match="acme://a changed while it was read"):
            opened.download(file, io.BytesIO())


def test_a_missing_folder_or_bucket_is_not_an_empty_one(server):
    with pytest.raises(StepError, match=r"cannot be reached|NoSuchBucket"):
        listed(server.keys | {"url": server.keys["url"].replace("drop", "gone").replace("/out", "/gone")})


@on("sftp", "s3")
def test_a_server_that_is_down_or_silent_is_an_error(server):
    with Relay(server.port) as relay:
        relay.go_silent()
        with pytest.raises(StepError, match="acme cannot be reached: it was silent for 200ms"):
            listed(server.through(relay, timeout=0.2))
    with pytest.raises(StepError, match="acme cannot be reached"):
        listed(server.through(relay))


@on("sftp")
def test_silence_ends_a_session_at_any_point_and_shows_no_half_file(server, tmp_path):
    (tmp_path / "a").write_bytes(LARGE)

    def there_and_back(relay, timeout):
        with open_server(connection(server.through(relay, timeout=timeout))) as opened:
            opened.upload(tmp_path / "a", "a")
            opened.download(opened.find("a"), io.BytesIO())

    for after in (*range(2000, 5000, 500), 100_000, 12_000_000):
        with Relay(server.port) as relay:
            relay.go_silent(after)
            with pytest.raises(StepError, match="it was silent"):
                there_and_back(relay, timeout=3 if after > len(LARGE) else 0.4)  # its upload must succeed
        assert server.files().get("a", LARGE) == LARGE
    assert list(server.files()) == ["a"]  # and the last upload has removed what the others left


def test_the_host_key_is_checked_before_pc_signs_in(sshd, tmp_path):
    keys = sftp_folder(sshd).keys | {"host_key": None}
    other, hosts = make_key(tmp_path / "other"), tmp_path / "known_hosts"
    hosts.write_text(f"[127.0.0.1]:{sshd.port} {other}\n127.0.0.1 {sshd.host_key}\n")
    for trusted in ({"host_key": other}, {"known_hosts": str(hosts)}):
        with pytest.raises(StepError, match=r"has a host key that is not in .* SHA256:"):
            listed(keys | trusted)
    assert "publickey" not in sshd.log.read_text()
    hosts.write_text(sshd.known_hosts_line())
    subprocess.run(["ssh-keygen", "-H", "-f", hosts], check=True, capture_output=True)
    assert listed(keys | {"known_hosts": str(hosts)}) == []
    assert "publickey" in sshd.log.read_text()


def test_a_password_serves_in_place_of_a_key(tmp_path):
    with SshServer(tmp_path / "sshd", with_password=True) as sshd:
        assert listed(sftp_folder(sshd).keys | {"key_file": None, "password": sshd.password}) == []


def test_a_revoked_key_or_one_of_another_host_is_not_known():
    text = (
        "@cert-authority * k ca\n@revoked * k old\nA,b k old\nA,b k new\n#x,a k off\n[a]:2 k far\n|1|x k y\n"
    )
    assert (known_keys(text, "a", 22), known_keys(text, "a", 2)) == ({("k", "new")}, {("k", "far")})


def test_any_of_a_servers_host_keys_will_do(tmp_path):
    rsa = make_key(tmp_path / "rsa", "rsa")
    with SshServer(tmp_path / "sshd", f"HostKey {tmp_path}/rsa") as sshd:
        keys = sftp_folder(sshd).keys
        assert listed(keys | {"host_key": rsa}) == listed(keys) == []


def test_a_locked_key_needs_its_password_and_a_strange_one_is_refused(sshd, tmp_path):
    keys = sshd.connection("sftp", f"/~/{sftp_folder(sshd).top.name}") | {
        "key_file": str(tmp_path / "locked")
    }
    public = make_key(tmp_path / "locked", passphrase="open-sesame")
    with pytest.raises(StepError, match="is locked"):
        listed(keys)
    with pytest.raises(StepError, match="has refused the key of"):
        listed(keys | {"password": "open-sesame"})
    sshd.key_file.with_suffix(".pub").write_text(public)
    assert listed(keys | {"password": "open-sesame"}) == []


def test_a_server_that_cannot_rename_over_a_file_still_gets_the_new_one(tmp_path):
    with SshServer(tmp_path / "sshd", "ForceCommand internal-sftp -P posix-rename") as sshd:
        server = sftp_folder(sshd)
        server.put("a", "old")
        (server.top / "a").chmod(0o600)
        (tmp_path / "a").write_text("new")
        with open_server(connection(server.keys)) as opened:
            opened.upload(tmp_path / "a", "a")
        assert server.files() == {"a": b"new"}
        assert (server.top / "a").stat().st_mode & 0o777 == 0o600


@on("sftp")
def test_a_name_that_is_not_utf8_is_an_error_and_no_empty_folder(server):
    (server.top / os.fsdecode(b"\xff.csv")).touch()
    with pytest.raises(StepError, match="not UTF-8"):
        listed(server.keys)
