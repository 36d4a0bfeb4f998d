from base64 import b64encode
from pathlib import Path

import msgspec
import pytest

from pcli.core.connections import split_file
from pcli.core.placeholders import Scope
from pcli.core.secrets import Masker
from pcli.core.settings import Settings, project_secrets
from pcli.errors import StepError

HOST_KEY = "ssh-ed25519 AAAAC3Nz"
SFTP = {"url": "sftp://etl@h/out", "key_file": "k", "host_key": HOST_KEY}


def settings(**connections):
    return msgspec.convert({"connections": connections}, Settings)


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ({"url": "sftp://etl@h/out", "key_file": "k"}, "needs `host_key` or `known_hosts`"),
        (SFTP | {"host_key": f"h {HOST_KEY}"}, "without the host"),
        (SFTP | {"key_file": None}, "needs `key_file` or `password`"),
        (SFTP | {"url": "sftp://h/out"}, "needs a login name"),
        (SFTP | {"url": "sftp://etl@h:out"}, "host or port cannot be read"),
        (SFTP | {"region": "eu"}, "`region`, which goes only with s3://"),
        ("s3://drop/in", "or else `machine_role: true`"),
        (
            {"url": "s3://drop", "access_key": "${env.EMPTY}", "secret_key": "${env.EMPTY}"},
            "needs `access_key`",
        ),
        ({"url": "https://h", "user": "u", "headers": {"authorization": "x"}}, "takes only one of"),
        ({"url": "https://h", "headers": {"X-A": "a\nX-B: b"}}, "has a line break"),
        ({"url": "sqlite:///a.db", "timeout": 5}, "`timeout`, which goes only with"),
        ("file://drop", "needs a full path"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, mistake):
    with pytest.raises(StepError, match=mistake):
        settings(a=keys).connection("A", Scope({"EMPTY": ""}), Path())


def test_a_step_gets_the_login_apart_and_full_paths():
    typed = settings(Acme=SFTP | {"url": "sftp://e%40x:${env.P}@h:2/my%20out"})
    found = typed.connection("acme", Scope({"P": "a@/b"}), Path("/project"), "files")
    assert (found.url, found.user, found.password) == ("sftp://h:2/my%20out", "e@x", "a@/b")
    assert (found.name, found.port, found.path, found.key_file) == ("acme", 2, "/my out", "/project/k")
    with pytest.raises(StepError, match="acme is no database, but a place for files"):
        typed.connection("acme", Scope({"P": "x"}), Path(), "database")


def test_credentials_are_masked_whatever_their_variables_are_called():
    env = {name: f"value-of-{name}" for name in "ABCDEFGHI"}
    oauth2 = {"token_url": "https://h", "client_id": "me", "client_secret": "${env.E}"}
    typed = settings(
        a=SFTP | {"password": "${env.A}"},
        b={"url": "s3://b", "access_key": "${env.B}", "secret_key": "${env.C}", "session_token": "${env.D}"},
        c={"url": "https://h?api_key=${env.H}", "oauth2": oauth2, "headers": {"Accept": "text/plain"}},
        d={"url": "https://h", "headers": {"Authorization": "Bearer ${env.F}", "X-Api-Key": "typed-out"}},
        e={"url": "https://h", "user": "ann", "password": "${env.G}", "headers": {"Cookie": "s=${env.I}"}},
    )
    secrets = [*env.values(), "typed-out", b64encode(b"ann:value-of-G").decode()]
    masked = Masker(project_secrets(typed, env)).text(" ".join([*secrets, "text/plain ann"]))
    assert masked == "*** " * len(secrets) + "text/plain ann"


def test_a_path_stays_within_its_connections_folder():
    assert split_file("Acme:///in/./a*.csv") == ("acme", "in/a*.csv")
    for file in ("acme://in/../../a.csv", "acme://"):
        with pytest.raises(StepError, match="must be followed by a path"):
            split_file(file)
