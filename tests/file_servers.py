"""Places for a connection's files: a folder, OpenSSH's SFTP server, and moto as S3. All are on loopback."""

import os
import secrets
from pathlib import Path

import msgspec
import pytest

from pcli.core.connections import ConnectionKeys, resolved
from pcli.core.placeholders import Scope

# So that boto3 reads no file of the account, and asks no cloud for a role.
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def connection(keys, name="acme"):
    return resolved(name, msgspec.convert(keys, ConnectionKeys), Scope({}), Path())


class Folder:
    """`keys` is its entry under `connections`. The methods change it behind pc's back."""

    def __init__(self, top, keys, port=None):
        self.top, self.keys, self.port = top, keys, port
        self._seconds = 1_700_000_000
        top.mkdir(parents=True)

    def put(self, name, content):
        """Each has a time of its own, long ago, as if the server's clock were wrong."""
        (file := self.top / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        self._seconds += 1
        os.utime(file, (self._seconds, self._seconds))

    def remove(self, name):
        (self.top / name).unlink()

    def files(self):
        found = (each for each in self.top.rglob("*") if each.is_file())
        return {str(each.relative_to(self.top)): each.read_bytes() for each in found}

    def through(self, relay, **more):
        """Its keys, by way of a relay to `port`."""
        texts = {key: text.replace(f":{self.port}", f":{relay.port}") for key, text in self.keys.items()}
        return texts | more


class Bucket(Folder):
    def __init__(self, port):
        import boto3

        self.port, self._name, endpoint = port, f"drop-{secrets.token_hex(4)}", f"http://127.0.0.1:{port}"
        self.keys = {
            "url": f"s3://{self._name}/in",
            "endpoint": endpoint,
            "access_key": "dummy-access",
            "secret_key": "dummy-secret",
        }
        session = boto3.Session("dummy-access", "dummy-secret", region_name="us-east-1")
        self._client = session.client("s3", endpoint_url=endpoint)
        self._client.create_bucket(Bucket=self._name)

    def put(self, name, content):
        self._client.put_object(Bucket=self._name, Key=f"in/{name}", Body=content)

    def remove(self, name):
        self._client.delete_object(Bucket=self._name, Key=f"in/{name}")

    def files(self):
        keys = [each["Key"] for each in self._client.list_objects_v2(Bucket=self._name).get("Contents", ())]
        return {key[3:]: self._client.get_object(Bucket=self._name, Key=key)["Body"].read() for key in keys}

    def begin_upload(self, name):
        """It stays as a killed one does."""
        where = {"Bucket": self._name, "Key": f"in/{name}"}
        upload = self._client.create_multipart_upload(**where)["UploadId"]
        self._client.upload_part(**where, UploadId=upload, PartNumber=1, Body=b"part")

    def open_uploads(self):
        found = self._client.list_multipart_uploads(Bucket=self._name).get("Uploads", ())
        return [each["Key"][3:] for each in found]


def sftp_folder(sshd):
    top = sshd.home / "out"
    return Folder(top, sshd.connection("sftp", str(top)), sshd.port)


@pytest.fixture(scope="session")
def moto_port():
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        for name, value in NO_CLOUD.items():
            patch.setenv(name, value)
        moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        moto.start()
        yield moto.get_host_and_port()[1]
        moto.stop()


@pytest.fixture(params=["file", "sftp", "s3"])
def server(request, tmp_path):
    if request.param == "s3":
        return Bucket(request.getfixturevalue("moto_port"))
    if request.param == "sftp":
        return sftp_folder(request.getfixturevalue("sshd"))
    return Folder(tmp_path / "drop", {"url": (tmp_path / "drop").as_uri()})


def on(*schemes):
    return pytest.mark.parametrize("server", schemes, indirect=True)
