"""Which values are secret, and masking them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from urllib.parse import unquote

from pcli.errors import StepError
from pcli.model.chain import Chain
from pcli.model.placeholders import Scope, find_placeholders
from pcli.model.settings import Settings
from pcli.model.urls import fill_url, percent_encoded

MASK = "***"
SHORTEST_SECRET = 6  # characters; masking shorter values would garble ordinary text
_SECRET_WORDS = frozenset({"PASSWORD", "PASSWD", "SECRET", "TOKEN", "KEY"})
_SECRET_NAMES = frozenset({"PGPASSWORD", "MYSQL_PWD", "SSHPASS"})  # well known, and with none of those words
_PLAIN_KEY = re.compile(r"(?i)(?!.*(?:api|access|private|secret|token|passw))\w*key\w*")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_URL_PASSWORD = r"(?<=://)([^\s:/@]{0,256}:)([^\s/]{1,512})(?=@)"
_QUERY_PASSWORD = r"(?i)[?&]password=([^\s&]+)"


@lru_cache(maxsize=4096)
def has_secret_name(name: str) -> bool:
    return name in _SECRET_NAMES or any(word.upper() in _SECRET_WORDS for word in _WORD.findall(name))


def secrets_in(variables: Mapping[str, str], listed: Iterable[str] = ()) -> set[str]:
    """The secret values among variables or params. `listed` is the `secrets` setting."""
    listed_names = {name.lower() for name in listed}
    found: set[str] = set()
    for name, value in variables.items():
        if (name.lower() in listed_names and value.strip()) or (
            has_secret_name(name) and len(value) >= SHORTEST_SECRET
        ):
            found.add(value)
        if "://" in value:
            found |= url_passwords(value)
    return found


def url_passwords(text: str) -> set[str]:
    passwords = [password for _, password in re.findall(_URL_PASSWORD, text)]
    passwords += re.findall(_QUERY_PASSWORD, text)
    forms = {form for password in passwords for form in (password, unquote(password))}
    return {form for form in forms if len(form) >= SHORTEST_SECRET}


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
    return secrets_in(env, settings.secrets) | secrets_in(values) | recipient_secrets(recipients, env)


def named_arguments(args: object) -> Iterator[dict[str, str]]:
    """A function's `key` or `sort_key` is far more often a column than a secret, unlike its `api_key`."""
    return (each for each in named_texts(args) if not any(map(_PLAIN_KEY.fullmatch, each)))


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


def chain_secrets(chain: Chain, listed: Iterable[str]) -> set[str]:
    """The secrets that are written into a chain's own text."""
    groups = [
        chain.env,
        chain.params,
        *(step.params.get(key) for step in chain.steps for key in ("env", "params")),
        *(each for step in chain.steps for each in named_arguments(step.params.get("args"))),
    ]
    found = {secret for values in groups for secret in written_secrets(values, listed)}
    notifies = [*chain.notify, *(notify for step in chain.steps for notify in step.notify)]
    recipients = [to for notify in notifies for to in notify.to]
    recipients += [to for step in chain.steps if step.type == "message" for to in step.params.get("to", ())]
    return found | recipient_secrets(recipients, {})


def _escaped(secret: str) -> Iterator[str]:
    """As a traceback, JSON or `set -x` would print it."""
    yield repr(secret)[1:-1]
    yield repr(secret + '"')[1:-2]  # beside a double quote, Python escapes a single one
    yield json.dumps(secret)[1:-1]
    yield secret.replace("'", "'\\''")


class Masker:
    """Replaces known secrets, and the password of any URL, with MASK."""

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
        return re.sub(_URL_PASSWORD, rf"\1{MASK}", text) if "://" in text else text

    def values(self, values: Mapping[str, str]) -> dict[str, str]:
        return {key: self.text(value) for key, value in values.items()}

    def data(self, data: bytes) -> bytes:
        for secret in self.encoded:
            data = data.replace(secret, MASK.encode())
        return re.sub(_URL_PASSWORD.encode(), rf"\1{MASK}".encode(), data) if b"://" in data else data

    @cached_property
    def encoded(self) -> list[bytes]:
        """Longest first."""
        return [secret.encode(errors="surrogateescape") for secret in self._forms]
