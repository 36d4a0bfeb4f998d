"""The connections of pc.yaml: their keys, what each scheme is for and takes, and their secrets."""

from __future__ import annotations

import re
import shlex
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from posixpath import normpath
from typing import Annotated, Literal, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Struct

from pcli.core.placeholders import Scope, checked_url, fill, fill_all, fill_url, find_placeholders
from pcli.core.secrets import SHORTEST_SECRET, has_secret_name, secrets_in
from pcli.core.text import listed
from pcli.core.values import Duration, doc
from pcli.errors import StepError

Purpose = Literal["database", "files", "api", "host"]


class OAuth2(Struct, frozen=True, omit_defaults=True):
    token_url: Annotated[str, doc("Where pc asks for a token.")]
    client_id: Annotated[str, doc("The client's id.")]
    client_secret: Annotated[str, doc("The client's secret.")]
    scope: Annotated[str | None, doc("The scopes to ask for, with spaces between them.")] = None


class ConnectionKeys(Struct, frozen=True, omit_defaults=True):
    """As pc.yaml has them."""

    url: Annotated[
        str, doc("A database's URL, or one that begins with sftp://, s3://, file://, https:// or ssh://.")
    ]
    timeout: Annotated[Duration, doc("sftp, s3, https, ssh: a server that is silent this long is lost.")] = (
        30.0
    )
    poll: Annotated[
        Duration, doc("sftp, s3, file: how often a start or an interrupt looks for new files.")
    ] = 15.0
    user: Annotated[str | None, doc("sftp, https, ssh: the login name, if it is not in the URL.")] = None
    password: Annotated[
        str | None, doc("sftp, https: the password. With `key_file`, it unlocks the key.")
    ] = None
    key_file: Annotated[str | None, doc("sftp, ssh: the path of the private key.")] = None
    host_key: Annotated[str | None, doc("sftp, ssh: the server's public key, like `ssh-ed25519 AAAA…`.")] = (
        None
    )
    known_hosts: Annotated[str | None, doc("sftp, ssh: the path of a file that has the server's key.")] = None
    endpoint: Annotated[str | None, doc("s3: the server's URL, if it is not Amazon's.")] = None
    region: Annotated[str | None, doc("s3: the bucket's region.")] = None
    access_key: Annotated[str | None, doc("s3: the access key's id.")] = None
    secret_key: Annotated[str | None, doc("s3: the secret key.")] = None
    session_token: Annotated[str | None, doc("s3: the token that goes with temporary keys.")] = None
    machine_role: Annotated[
        bool, doc("s3: with true, pc uses the machine's own role or AWS profile in place of keys.")
    ] = False
    headers: Annotated[dict[str, str], doc("https: headers to send with each request.")] = {}
    oauth2: Annotated[OAuth2 | None, doc("https: client credentials, with which pc gets a token.")] = None

    @property
    def scheme(self) -> str:
        """Empty if a variable is yet to give it."""
        found = re.match(r"\s*([\w+.-]+)://", self.url)
        return found[1].lower() if found else ""


class Connection(ConnectionKeys, frozen=True, kw_only=True):
    """Ready for use: variables are filled in, and paths are absolute.

    With a scheme of `SCHEMES`, the URL's login has moved to `user` and `password`.
    """

    name: str  # in lower case

    def __repr__(self) -> str:
        """Leaves out the secrets."""
        return f"Connection({self.name})"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int | None:
        return urlsplit(self.url).port

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.url).path)


class Scheme(NamedTuple):
    purpose: Purpose
    keys: tuple[str, ...]  # besides `url`
    extra: str | None = None  # of pc, which installs its library


_SSH_KEYS = ("timeout", "user", "key_file", "host_key", "known_hosts")
_S3_KEYS = ("timeout", "endpoint", "region", "access_key", "secret_key", "session_token", "machine_role")
_WEB = Scheme("api", ("timeout", "user", "password", "headers", "oauth2"))
# Any other scheme is a database's, or a plug-in's.
SCHEMES = {
    "file": Scheme("files", ("poll",)),
    "sftp": Scheme("files", (*_SSH_KEYS, "password", "poll"), "sftp"),
    "s3": Scheme("files", (*_S3_KEYS, "poll"), "s3"),
    "http": _WEB,
    "https": _WEB,
    "ssh": Scheme("host", _SSH_KEYS),
}
_IN_WORDS: dict[Purpose, tuple[str, str]] = {
    "database": ("database", "Use it as a `connection`, or as a `source` with a `query`."),
    "files": ("place for files", 'Name its files like `file: "{}://PATTERN"`.'),
    "api": ("web API", "Load from it with `source` and `path`."),
    "host": ("host for commands", "Use it as a command's `host`."),
}
_REMOTE_FILE = re.compile(r"([\w-]+)://(?![^/]*:[^/]*@)")
_URL = re.compile(r"\s*([a-z][\w+.:-]+):/", re.IGNORECASE)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def purpose_of(scheme: str) -> Purpose:
    return SCHEMES[scheme].purpose if scheme in SCHEMES else "database"


def wrong_purpose(name: str, actual: Purpose, wanted: Purpose) -> StepError:
    what, advice = _IN_WORDS[actual]
    return StepError(f"{name} is no {_IN_WORDS[wanted][0]}, but a {what}.", hint=advice.format(name))


def take_back_command(request: int, connection: str) -> str:
    option = f" --connection {shlex.quote(connection)}" * (connection.lower() != "warehouse")
    return f"pc requests delete {request}{option}"


def connection_of(file: str) -> str | None:
    """The one that a file like `acme://sales_*.csv` names, in lower case."""
    named = _REMOTE_FILE.match(file)
    return named[1].lower() if named else None


def split_file(file: str) -> tuple[str | None, str]:
    """A file's connection, and its path from that connection's folder. A local file stays as it is.

    Raises StepError for a URL, which would name a local folder like `s3:`. A URL may hold a password.
    """
    if connection := connection_of(file):
        parts = [part for part in file.partition("://")[2].split("/") if part not in ("", ".")]
        if ".." in parts or not parts:
            raise StepError(f"{connection}:// must be followed by a path that has no `..` in it.")
        return connection, "/".join(parts)
    if url := _URL.match(file):
        raise StepError(
            f"a `file` is a path or CONNECTION://PATH, and this one is a URL ({url[1]}://…).",
            hint="Give the URL a name under `connections` in pc.yaml.",
        )
    return None, file


def resolved(name: str, typed: ConnectionKeys, scope: Scope, root: Path) -> Connection:
    """Raises StepError if a variable has no value, or the keys cannot work. It does not connect."""
    url = checked_url(fill_url(typed.url, scope), f"the connection {name}").strip()
    keys = msgspec.convert(fill_all(msgspec.to_builtins(typed), scope) | {"url": url}, ConnectionKeys)
    if mistake := key_mistake(keys):
        raise StepError(f"the connection {name} {mistake}")
    values = msgspec.to_builtins(_with_login_apart(keys)) | {"name": name.lower()}
    for key in values.keys() & {"key_file", "known_hosts"}:
        values[key] = str(root / Path(values[key]).expanduser())
    return msgspec.convert(values, Connection)


def normal_file(file: str) -> str:
    """Equal for the spellings of one file. Raises StepError as `split_file` does."""
    connection, path = split_file(file)
    return f"{connection}://{path}" if connection else normpath(path)


def _with_login_apart(keys: ConnectionKeys) -> ConnectionKeys:
    if keys.scheme not in SCHEMES or "@" not in (parts := urlsplit(keys.url)).netloc:
        return keys
    return msgspec.structs.replace(
        keys,
        url=parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
        user=keys.user or unquote(parts.username or "") or None,
        password=keys.password or unquote(parts.password or "") or None,
    )


def key_mistake(keys: ConnectionKeys) -> str:
    """The words that follow the connection's name, or nothing. A value with a placeholder passes."""
    scheme = keys.scheme
    if not scheme and "${" in keys.url:
        return ""
    try:
        keys = _with_login_apart(keys)
        if scheme in SCHEMES and "${" not in keys.url:
            _ = urlsplit(keys.url).port
    except ValueError:
        return "has a URL whose host or port cannot be read."
    allowed = SCHEMES[scheme].keys if scheme in SCHEMES else ()
    for key in msgspec.to_builtins(keys):
        if key not in ("url", *allowed):
            takers = listed((f"{name}://" for name, each in SCHEMES.items() if key in each.keys), "or")
            return f"has `{key}`, which goes only with {takers}."
    return next(_value_mistakes(keys), "") if scheme in SCHEMES else ""


def _value_mistakes(keys: ConnectionKeys) -> Iterator[str]:
    parts, purpose = urlsplit(keys.url), purpose_of(keys.scheme)
    if keys.scheme == "file":
        if parts.netloc and "${" not in parts.netloc:
            yield "needs a full path, like file:///srv/drop."
    elif not parts.hostname:
        yield f"has no {'bucket' if keys.scheme == 's3' else 'host'} in its URL."
    if purpose != "api" and (parts.query or parts.fragment):
        yield "has a ? or # in its URL. In a folder's name, write them as %3F and %23."
    if keys.timeout <= 0:
        yield "needs a `timeout` of more than 0."
    if keys.scheme in ("sftp", "ssh"):
        yield from _ssh_mistakes(keys)
    elif keys.scheme == "s3":
        yield from _s3_mistakes(keys)
    elif purpose == "api":
        yield from _web_mistakes(keys)


def _ssh_mistakes(keys: ConnectionKeys) -> Iterator[str]:
    if keys.host_key is not None and keys.known_hosts is not None:
        yield "takes `host_key` or `known_hosts`, not both."
    if keys.host_key is not None and not re.fullmatch(
        r".*\$\{.*|(ssh|ecdsa|sk)-\S+ +AAAA[\w+/]+=*( .*)?", keys.host_key.strip()
    ):
        yield 'needs a `host_key` like "ssh-ed25519 AAAA…": a line of `ssh-keyscan`, without the host.'
    if keys.scheme == "ssh":  # the system's ssh has its own settings for all the rest
        if urlsplit(keys.url).path.strip("/"):
            yield "has a folder in its URL. Give that to the step, as its `dir`."
        return
    if not (keys.host_key or keys.known_hosts):
        yield "needs `host_key` or `known_hosts`, so that pc can tell the server from an impostor."
    if not keys.user:
        yield "needs a login name, like sftp://etl@HOST/FOLDER."
    if not (keys.key_file or keys.password):
        yield "needs `key_file` or `password`."


def _s3_mistakes(keys: ConnectionKeys) -> Iterator[str]:
    if keys.machine_role and (keys.access_key or keys.secret_key or keys.session_token):
        yield "takes keys or `machine_role`, not both."
    if not keys.machine_role and not (keys.access_key and keys.secret_key):
        yield "needs `access_key` and `secret_key`, or else `machine_role: true`."
    if keys.endpoint is not None and not _is_web_url(keys.endpoint):
        yield "needs an `endpoint` that begins with https:// or http://."


def _web_mistakes(keys: ConnectionKeys) -> Iterator[str]:
    if keys.password and not keys.user:
        yield "has a `password`, but no `user`."
    if sum(map(bool, (keys.user, keys.oauth2, "authorization" in map(str.lower, keys.headers)))) > 1:
        yield "takes only one of `user`, `oauth2` and an Authorization header."
    if keys.oauth2 and not _is_web_url(keys.oauth2.token_url):
        yield "needs a `token_url` that begins with https:// or http://."
    for name, value in keys.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            yield f"has the header {name!r}, which is no header's name."
        elif not (value.strip().isascii() and value.strip().isprintable()):
            yield f"has a line break or a character beyond ASCII in its header {name}."


def _is_web_url(text: str) -> bool:
    return text.lower().startswith(("https://", "http://", "${"))


def connection_secrets(typed: ConnectionKeys, env: Mapping[str, str]) -> set[str]:
    """Its credentials are secret, whatever their variables are called."""
    scope = Scope(env)

    def filled(text: str | None) -> str:
        with suppress(StepError):
            return fill(text or "", scope)
        return ""

    url, user, password = typed.url, filled(typed.user), filled(typed.password)
    with suppress(StepError):
        url = fill_url(url, scope)
    found = [password, *map(filled, (typed.access_key, typed.secret_key, typed.session_token))]
    found.append(filled(typed.oauth2.client_secret if typed.oauth2 else None))
    for name, text in typed.headers.items():
        if has_secret_name(name) or "${" in text:
            value = filled(text).strip()
            found.append(value.partition(" ")[2] or value if name.lower() == "authorization" else value)
            found += [filled(str(each)) for each in find_placeholders(text)]
    with suppress(ValueError):
        if url.lower().startswith("http"):
            parts = urlsplit(url)
            found += [value for name, value in parse_qsl(parts.query) if has_secret_name(name)]
            if user := user or unquote(parts.username or ""):
                password = password or unquote(parts.password or "")
                found.append(b64encode(f"{user}:{password}".encode(errors="replace")).decode())
                found.append("" if password else user)  # some APIs take their key as the user
    short = (secrets_in({"password": each}) for each in found)
    return secrets_in({"url": url}).union(*short, (each for each in found if len(each) >= SHORTEST_SECRET))
