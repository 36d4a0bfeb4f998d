"""Which values are secret, and masking them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import unquote

from pcli.errors import StepError
from pcli.model.placeholders import Scope, fill_url, find_placeholders, percent_encoded
from pcli.model.settings import Settings

MASK = "***"
SHORTEST_SECRET = 6  # characters; masking shorter values would garble ordinary text
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These three are matched against a name's words, in capitals and with a space between them.
_CREDENTIAL = re.compile(
    r"PASS ?(WORD|WD|WORT|PHRASE)|KENNWORT|SECRETS?\b|TOKEN\b|CREDENTIALS?\b|\bCREDS\b|WEB ?HOOK"
    r"|(?<!^OLD)PWD\b|\b(DB|PG|SQL|MYSQL|SSH|S?FTP|SMTP|MAIL|USER|ADMIN|ROOT|KEY|STORE)(PASS|PW)\b"
    r"| (PASS|PW)\b|^(PASS|PW)$|\bAUTHORIZATION$|\b(BASIC|REDISCLI) AUTH$"
    r"|^SENTRY DSN$|^(GITHUB|GH|GITLAB) PAT$"
    r"|(API|ACCESS|PRIVATE|SECRET|AUTH|CRYPT|CRYPTION|SIGNING|LICEN[CS]E|MASTER|\bAPP|SSH|GPG) ?KEYS?\b"
)
_ABOUT_A_CREDENTIAL = re.compile(r" (NAME|TYPE|COUNT|LIMIT|LENGTH|RATE|TTL|TIMEOUT|EXPIRY|ENABLED|USER)$")
_PLACE = re.compile(r"(?<!PRO)FILE$|(PATH|DIR|FOLDER)$")
_PLAIN_VALUE = re.compile(
    r"-?[0-9][0-9.,-]{0,11}|(?=.{1,24}$)(?:(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})(?:[_, ]+|$))+"
)
_PATH = re.compile(r"(~|\.\.?|/[\w.-]+)/[\w./ -]*|[\w./-]+\.(json|pem|p8|p12|pfx|crt|ppk|keytab)")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*[a-z])[A-Za-z0-9/]{12,}")  # a random key may begin with a slash
_PLAIN_KEY = re.compile(r"(?i)(?!.*(?:api|access|private|secret|token|passw))\w*key\w*")
_URL_PASSWORD = r"(?<=://)([^\s:/@]{0,256}:)([^\s/]{1,512})(?=@)"
_KEYWORDS = ("password", "passwd", "pwd", "accountkey", "sharedaccesskey")
_KEYWORD = rf"(?!(?<!;)pwd=/)(?:{'|'.join(_KEYWORDS)})"  # PWD=/srv is the shell's folder
_QUOTED = r"""'(?!\$)(?:\\.|[^'\\\n]){1,512}'|"(?!\$)[^"\n]{1,512}"|\{(?:\}\}|[^}\n]){1,512}\}"""
# Each has two groups: what leads up to a password, and the password. One that begins with $ is yet to come.
_KEYWORD_PASSWORDS = (
    rf"""(?i)([?&]{_KEYWORD}=)(?!\$)([^\s&'"]{{1,512}})""",  # a URL's query
    rf"""(?i)(; ?{_KEYWORD} ?= ?)(?![$ ])({_QUOTED}|[^;\r\n'"]{{1,512}})""",  # ODBC, JDBC and .NET
    rf"""(?i)(?<![\w(?&;])(?<![,;] )({_KEYWORD}=)(?!\$)({_QUOTED}|[^\s;'"]{{1,512}})""",  # libpq
)


@lru_cache(maxsize=4096)
def _suspicion(name: str) -> Literal["none", "unless plain", "certain"]:
    words = " ".join(_WORD.findall(name)).upper()
    if _PLACE.search(words):
        return "none"
    if _CREDENTIAL.search(words):
        return "unless plain" if _ABOUT_A_CREDENTIAL.search(words) else "certain"
    return "unless plain" if "KEY" in words.split() else "none"


def has_secret_name(name: str) -> bool:
    return name != "PWD" and _suspicion(name) != "none"


def is_secret(name: str, value: str) -> bool:
    """By its name, and at any length. `SORT_KEY=amount` is none, and nor is the path of a key file."""
    if not value or not has_secret_name(name) or (_PATH.fullmatch(value) and not _BASE64.fullmatch(value)):
        return False
    return _suspicion(name) == "certain" or not _PLAIN_VALUE.fullmatch(value)


def secrets_in(variables: Mapping[str, str], listed: Iterable[str] = ()) -> set[str]:
    """The secret values among variables, params or outputs. `listed` is the `secrets` setting."""
    listed_names = {name.lower() for name in listed}
    found: set[str] = set()
    for name, value in variables.items():
        if (name.lower() in listed_names and value.strip()) or (
            len(value) >= SHORTEST_SECRET and is_secret(name, value)
        ):
            found.add(value)
        if "://" in value or "=" in value:
            found |= passwords_in(value)
    return found


def passwords_in(text: str) -> set[str]:
    """Those of URLs and connection strings."""
    typed = [password for pattern in _password_patterns(text) for _, password in re.findall(pattern, text)]
    bare = [each[1:-1] if each[0] + each[-1] in ("''", '""', "{}") else each for each in typed]
    forms = {form for each in bare for form in (each, unquote(each), each.replace("}}", "}"))}
    return {form for form in forms if len(form) >= SHORTEST_SECRET}


def _password_patterns(text: str) -> list[str]:
    """Those that could match. Looking for a word first is far quicker than they are."""
    folded = text.lower() if "=" in text else ""
    has_keyword = any(keyword in folded for keyword in _KEYWORDS)
    return [*([_URL_PASSWORD] if "://" in text else ()), *(_KEYWORD_PASSWORDS if has_keyword else ())]


def recipient_secrets(recipients: Iterable[str], env: Mapping[str, str]) -> set[str]:
    """Recipient URLs, and the variables that they are made from."""
    found: set[str] = set()
    for recipient in recipients:
        parts = [env.get(each.path, "") for each in find_placeholders(recipient) if each.root == "env"]
        if "://" in recipient:
            found |= {recipient, *(part for part in parts if len(part) >= SHORTEST_SECRET)}
        found |= {part for part in parts if "://" in part}
    return found


def project_secrets(settings: Settings, env: Mapping[str, str]) -> set[str]:
    """The secrets in an environment and in pc.yaml."""
    values = {f"connection {name}": url for name, url in settings.connections.items()}
    values["broker"] = settings.broker or ""
    for name, url in values.items():
        with suppress(StepError):  # a URL's password is secret, whatever its variable is called
            values[name] = fill_url(url, Scope(env))
    if settings.mail and (password := settings.mail.password):
        names = [each.path for each in find_placeholders(password)]
        values["password"] = env.get(names[0], "") if names else password
    groups = [*settings.recipients.values(), *(watchdog.to for watchdog in settings.watchdogs.values())]
    recipients = [recipient for group in groups for recipient in group]
    recipients += [settings.ping] if settings.ping else []  # whoever knows that URL can silence the alarm
    return secrets_in(env, settings.secrets) | secrets_in(values) | recipient_secrets(recipients, env)


def named_arguments(args: object) -> Iterator[dict[str, str]]:
    """A function's `key` or `sort_key` is far more often a column than a secret, unlike its `api_key`."""
    return (each for each in named_texts(args) if not any(map(_PLAIN_KEY.fullmatch, each)))


def secret_outputs(outputs: Mapping[str, str], listed: Iterable[str]) -> set[str]:
    """As with arguments, a step's `last_key` is data, unless `secrets` lists it."""
    names = {name.lower() for name in listed} if outputs else set()
    return secrets_in(
        {k: v for k, v in outputs.items() if k.lower() in names or not _PLAIN_KEY.fullmatch(k)}, names
    )


def named_texts(value: object, name: str = "") -> Iterator[dict[str, str]]:
    """Each text or number at any depth, as a variable with the name of its key."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from named_texts(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from named_texts(item)
    elif isinstance(value, str | int | float):
        yield {name: str(value)}


def written_secrets(values: object, listed: Iterable[str]) -> set[str]:
    """In an `env`, `params` or `args` as a file has them, where placeholders are only names."""
    typed = (each for each in named_texts(values) if not any("${" in text for text in each.values()))
    return {secret for each in typed for secret in secrets_in(each, listed)}


def _escaped(secret: str) -> Iterator[str]:
    """As a traceback, JSON or `set -x` would print it."""
    yield repr(secret)[1:-1]
    yield repr(secret + '"')[1:-2]  # beside a double quote, Python escapes a single one
    yield json.dumps(secret)[1:-1]
    yield secret.replace("'", "'\\''")


class Masker:
    """Replaces known secrets, and the password of any URL or connection string, with MASK."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        # Logs are shown line by line, so each line of a key file is a secret too.
        lines = {line.strip() for secret in self.secrets for line in secret.splitlines()}
        forms = self.secrets | {line for line in lines if len(line) >= SHORTEST_SECRET}
        forms |= {escaped for form in forms for escaped in _escaped(form)}
        forms |= set(map(percent_encoded, self.secrets))  # as a URL has them
        self._forms = sorted(filter(None, forms), key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._forms:
            text = text.replace(secret, MASK)
        for pattern in _password_patterns(text):
            text = re.sub(pattern, rf"\1{MASK}", text)
        return text

    def values(self, values: Mapping[str, str]) -> dict[str, str]:
        return {key: self.text(value) for key, value in values.items()}

    def data(self, data: bytes) -> bytes:
        for secret in self.encoded:
            data = data.replace(secret, MASK.encode())
        for pattern in _password_patterns(data.decode("latin-1")):
            data = re.sub(pattern.encode(), rf"\1{MASK}".encode(), data)
        return data

    @cached_property
    def encoded(self) -> list[bytes]:
        """Longest first."""
        return [secret.encode(errors="surrogateescape") for secret in self._forms]
