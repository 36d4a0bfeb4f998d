"""The files in an S3 bucket. A folder is what stands before a / in their keys."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectTimeoutError, ReadTimeoutError

from pcli.core.connections import Connection, connection_secrets
from pcli.core.secrets import Masker
from pcli.core.values import format_duration
from pcli.system.files import Entry, Facts, File, FileServer, changed_while_read

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_TRIES = 3
_CHUNK_BYTES = 2**18


class S3Bucket(FileServer):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._bucket = connection.url.split("/")[2]
        self._top = f"{connection.path.strip('/')}/".lstrip("/")

    def entries(self, folder: str) -> list[Entry]:
        start = self._top + (folder and f"{folder}/")
        found = ((key[len(start) :], facts) for key, facts in self._listed(start))
        return [Entry(name, facts.is_folder, facts) for name, facts in found if name]

    def facts(self, path: str) -> Facts | None:
        """From a listing, too: a HEAD cannot tell a missing bucket from a missing file."""
        key = self._top + path
        return next((facts for each, facts in self._listed(key) if each == key), None)

    def real_folder(self, folder: str) -> str:
        return folder

    def download(self, file: File, copy: IO[bytes]) -> None:
        with self._errors(f"{file.name} cannot be read"):
            key = self._top + file.name.removeprefix(self.prefix)
            answer = self._client.get_object(Bucket=self._bucket, Key=key)
            with closing(answer["Body"]) as body:
                if answer["ETag"].strip('"') != file.version:
                    raise changed_while_read(file.name)
                copy.writelines(body.iter_chunks(_CHUNK_BYTES))

    def upload(self, source: Path, path: str) -> None:
        bucket, key = self._bucket, self._top + path
        with self._errors(f"{self.prefix}{path} cannot be written"), open(source, "rb") as file:
            with suppress(ClientError):  # the account may be allowed only to write
                for each in self._client.list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads", ()):
                    if each["Key"] == key:  # it was cut off, and S3 would keep its parts for good
                        self._client.abort_multipart_upload(Bucket=bucket, Key=key, UploadId=each["UploadId"])
            self._client.upload_fileobj(file, bucket, key, Config=TransferConfig(use_threads=False))

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    def _listed(self, start: str) -> Iterator[tuple[str, Facts]]:
        """The files and folders whose keys begin so, down to the next /."""
        with self._errors(f"the files of {self.connection.name} cannot be listed"):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=start, Delimiter="/"):
                for each in page.get("Contents", ()):
                    modified = int(each["LastModified"].timestamp()) * 10**9
                    yield each["Key"], Facts(each["Size"], modified, modified, each["ETag"].strip('"'))
                for folder in page.get("CommonPrefixes", ()):
                    yield folder["Prefix"][:-1], Facts(is_file=False, is_folder=True)

    @cached_property
    def _client(self) -> S3Client:
        """With keys, boto3 looks for no others. A connection has none only with `machine_role`."""
        keys = self.connection
        session = boto3.Session(keys.access_key, keys.secret_key, keys.session_token, keys.region)
        config = Config(
            connect_timeout=keys.timeout,
            read_timeout=keys.timeout,
            retries={"mode": "standard", "total_max_attempts": _TRIES},
            # Many servers that are not Amazon's refuse its newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return session.client("s3", endpoint_url=keys.endpoint, config=config)

    @contextmanager
    def _errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ConnectTimeoutError, ReadTimeoutError) as error:
            raise self.unreachable(f"it was silent for {format_duration(self.connection.timeout)}") from error
        except ClientError as error:
            said = error.response.get("Error", {})
            raise self.error(self._masked(f"{what}: {said.get('Message')} ({said.get('Code')}).")) from error
        except (BotoCoreError, Boto3Error, ValueError) as error:
            raise self.unreachable(self._masked(str(error)).rstrip(".")) from error
        except OSError as error:
            raise self.error(f"{what}: {error.strerror or error}.") from error

    def _masked(self, text: str) -> str:
        return Masker(connection_secrets(self.connection, {})).text(text)
