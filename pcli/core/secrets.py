"""Which values are secret, and masking them."""

import json
import re
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import unquote

from pcli.core.placeholders import find_placeholders, percent_encoded

MASK = "***"
SHORTEST_SECRET = 6  # characters; a shorter value is often part of ordinary text
# In a set of secrets, this stands before one that counts only as a whole word. No variable can hold it.
_AS_WORD = "\0"
_BASE64_LINE = 76  # characters
_NO_CAPITALS = bytes([*range(ord("A")), *range(ord("Z") + 1, 256)])
_FLAGS = frozenset({"true", "false", "yes", "no", "on", "off", "none", "null", "auto", "ask", "never"})
_WAY_TO_SIGN_IN = re.compile(  # what a variable like DB_AUTH may hold in place of a credential
    r"(?i)basic|bearer|digest|plain|login|password|token|oauth2?|ldap|kerberos|gssapi|ntlm|iam|sso|trust"
    r"|md5|scram-sha-256|windows|default|required|optional|enabled|disabled"
)
# What may touch a word's start: `mysql -p`, an escape like \n or %3D, and the end of a colour code.
_BEFORE_A_WORD = ("-[pP]", r"\\[nrt]", "%[0-9A-F]{2}", r"[0-9\[]m")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These three are matched against a name's words, in capitals and with a space between them.
_CREDENTIAL = re.compile(
    r"PASS ?(WORD|WD|WORT|PHRASE)|KENNWORT|SECRETS?\b|TOKEN\b|CREDENTIALS?\b|\bCREDS\b|WEB ?HOOK"
    r"|(?<!^OLD)PWD\b|\b(DB|PG|SQL|MYSQL|SSH|S?FTP|SMTP|MAIL|USER|ADMIN|ROOT|KEY|STORE)(PASS|PW)\b"
    r"| (PASS|PW)\b|^(PASS|PW)$|PASSCODE"
    r"|\b(AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|HMAC)( (HEADER|STRING|CODE|VALUE|CONFIG|DATA))?$"
    r"|^SENTRY DSN$| PAT$"
    r"|(API|ACCESS|PRIVATE|SECRET|AUTH|CRYPT|CRYPTION|SIGNING|LICEN[CS]E|MASTER|\bAPP|SSH|GPG) ?KEYS?\b"
)
_ABOUT_A_CREDENTIAL = re.compile(
    r" (NAME|TYPE|COUNT|LIMIT|LENGTH|RATE|TTL|TIMEOUT|EXPIRY|ENABLED|USER"
    r"|MODE|METHOD|PORT|RETRIES|MIN|MAX|AGE|DAYS|HOURS|MINUTES|SECONDS)$"
)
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
_HEADER_TOKEN = r"""(?i)(authorization['"]?: ?['"]?(?:bearer|basic|token) +)([\w.~+/=*-]{6,4096})"""
BEFORE_A_PASSWORD = rf"(?i)://\S*$|(?:{'|'.join(_KEYWORDS)}) ?=|authorization"  # in a line not yet whole
_JSON_PAIR = re.compile(r'"([^"\\]{1,64})"\s*:\s*("(?:\\.|[^"\\])*"|[0-9]+)')
# In a command: NAME=value, Header: value and --option value. Then the programs that have their own ways.
_COMMAND_PAIR = r"""(?=(?<![\w-])(?:([\w-]+)(?:=|: *)|(--[\w-]+) +)['"]?([^\s'"&;$`<@-][^\s'"&;]*))"""
_COMMAND_PASSWORD = (
    r"""\bcurl\b.* (?:-[a-zA-Z]*u|--user)[ =]*['"]?[^\s:]+:[^\s$]"""
    r"""|\b(?:mysql|mariadb)\S* (?:.* )?-p['"]?[^\s$'"]|\bsshpass +-p *['"]?[^\s$'"]"""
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
    if name.lower().endswith("auth") and _WAY_TO_SIGN_IN.fullmatch(value):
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
        elif _could_be_password(value) and _suspicion(name) == "certain" and is_secret(name, value):
            found.add(_AS_WORD + value)
        if ":" in value or "=" in value:
            found |= passwords_in(value) | _json_secrets(value, listed_names)
    return found


def _json_secrets(text: str, listed: set[str]) -> set[str]:
    """The values, at any depth, whose keys would make an output secret."""
    found: set[str] = set()
    for name, typed in _JSON_PAIR.findall(text) if text.lstrip().startswith(("{", "[")) else ():
        if has_secret_name(name) or name.lower() in listed:
            with suppress(ValueError):
                found |= secret_outputs({name: json.loads(typed, parse_int=str)}, listed)
    return found


def has_secret(command: str, listed: Iterable[str] = ()) -> bool:
    """Whether a shell command spells one out."""
    pairs = ({name or option: value} for name, option, value in re.findall(_COMMAND_PAIR, command))
    return bool(
        passwords_in(command)
        or re.search(_COMMAND_PASSWORD, command)
        or any(
            secret_outputs(each, listed) for each in pairs if not _WAY_TO_SIGN_IN.fullmatch(*each.values())
        )
    )


def passwords_in(text: str) -> set[str]:
    """Those of URLs, connection strings and Authorization headers."""
    typed = [password for pattern in _password_patterns(text) for _, password in re.findall(pattern, text)]
    bare = [each[1:-1] if each[0] + each[-1] in ("''", '""', "{}") else each for each in typed]
    forms = {form for each in bare for form in (each, unquote(each), each.replace("}}", "}"))}
    templates = {plain for each, plain in zip(typed, bare, strict=True) if each[0] == "{" or "%s" in each}
    words = {_AS_WORD + form for form in forms - templates if _could_be_password(form)}
    return words | {form for form in forms if len(form) >= SHORTEST_SECRET}


def _could_be_password(value: str) -> bool:
    """Whether it is short, and yet more than a flag like `1` or `true`, or a reference like `$PW`."""
    if not 1 < len(value) < SHORTEST_SECRET or value.lower() in _FLAGS:
        return False
    return any(map(str.isalnum, value)) and not re.fullmatch(r"""["']?\$([0-9]|\{?[A-Z_]+\}?)["']?""", value)


def holds(text: str, secret: str) -> bool:
    """Whether the text has this one of a set of secrets."""
    word = secret.removeprefix(_AS_WORD)
    return word in text and (word == secret or bool(re.search(_word_pattern(word), text)))


def _word_pattern(word: str) -> str:
    """It begins with the word itself, since a search for that is quick."""
    literal = re.escape(word)
    starts = "|".join([rf"(?<!\w{literal})", *(f"(?<={each}{literal})" for each in _BEFORE_A_WORD)])
    return rf"(?a){literal}(?!\w)(?:{starts})"


def _password_patterns(text: str) -> list[str]:
    """Those that could match. Looking for a word first is far quicker than they are."""
    folded = text.lower() if "=" in text else ""
    has_keyword = any(keyword in folded for keyword in _KEYWORDS)
    has_header = "uthorization" in text or "UTHORIZATION" in text
    patterns = [*([_URL_PASSWORD] if "://" in text else ()), *(_KEYWORD_PASSWORDS if has_keyword else ())]
    return [*patterns, _HEADER_TOKEN] if has_header else patterns


def recipient_secrets(recipients: Iterable[str], env: Mapping[str, str]) -> set[str]:
    """Recipient URLs, and the variables that they are made from."""
    found: set[str] = set()
    for recipient in recipients:
        parts = [env.get(each.path, "") for each in find_placeholders(recipient) if each.root == "env"]
        if "://" in recipient:
            found |= {recipient, *(part for part in parts if len(part) >= SHORTEST_SECRET)}
        found |= {part for part in parts if "://" in part}
    return found


def named_arguments(args: object) -> Iterator[dict[str, str]]:
    """A function's `key` or `sort_key` is far more often a column than a secret, unlike its `api_key`."""
    return (each for each in named_texts(args) if not any(map(_PLAIN_KEY.fullmatch, each)))


def secret_outputs(outputs: Mapping[str, str], listed: Iterable[str]) -> set[str]:
    """As with arguments, a step's `last_key` or `tests_pass=12` is data, unless `secrets` lists it."""
    names = {name.lower() for name in listed} if outputs else set()
    return secrets_in({k: v for k, v in outputs.items() if k.lower() in names or not _is_data(k, v)}, names)


def _is_data(name: str, value: str) -> bool:
    is_count = value.isdecimal() and len(value) < SHORTEST_SECRET and name.lower().endswith("pass")
    return is_count or bool(_PLAIN_KEY.fullmatch(name))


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


def _in_base64(secret: str) -> Iterator[str]:
    """The characters that depend only on it, in each of the three ways in which it may follow other bytes."""
    data = secret.encode(errors="replace")
    for before in range(3):
        whole = b2a_base64(bytes(before) + data).decode()
        yield (own := whole[(before * 4 + 2) // 3 : (before + len(data)) * 4 // 3])
        yield own.replace("+", "-").replace("/", "_")  # for URLs
        if not before:  # the lines that `base64` prints
            yield from (own[at : at + _BASE64_LINE] for at in range(0, len(own), _BASE64_LINE))


def _forms(secrets: set[str]) -> set[str]:
    """Logs are shown line by line, so each line of a key file is a secret too."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    forms = secrets | {line for line in lines if len(line) >= SHORTEST_SECRET}
    forms |= {escaped for form in forms for escaped in _escaped(form)}
    forms |= set(map(percent_encoded, secrets))  # as a URL has them
    return forms - {""}


def _longest_first(forms: set[str]) -> list[str]:
    return sorted(forms, key=len, reverse=True)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _capitals(data: bytes) -> bytes:
    return data.translate(None, _NO_CAPITALS)


class Masker:
    """Replaces known secrets, and the password of any URL or connection string, with MASK."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        words = {each[1:] for each in self.secrets if each.startswith(_AS_WORD)}
        others = {each for each in self.secrets if not each.startswith(_AS_WORD)}
        base64 = {
            form for each in words | others for form in _in_base64(each) if len(form) >= SHORTEST_SECRET
        }
        self._forms, self._words = _longest_first(_forms(others) | base64), _longest_first(_forms(words))

    def text(self, text: str) -> str:
        for secret in self._forms:
            text = text.replace(secret, MASK)
        for word in self._words:
            if word in text:
                text = re.sub(_word_pattern(word), MASK, text)
        for pattern in _password_patterns(text):
            text = re.sub(pattern, rf"\1{MASK}", text)
        return text

    def values(self, values: Mapping[str, str]) -> dict[str, str]:
        return {key: self.text(value) for key, value in values.items()}

    def data(self, data: bytes) -> bytes:
        for secret in self._likely_in(data):
            data = data.replace(secret, MASK.encode())
        for word in self._encoded_words:
            data = word.sub(MASK.encode(), data)
        for pattern in _password_patterns(data.decode("latin-1")):
            data = re.sub(pattern.encode(), rf"\1{MASK}".encode(), data)
        return data

    def finds(self, data: bytes) -> bool:
        """Whether one of the known secrets is in it."""
        return any(secret in data for secret in self._likely_in(data)) or any(
            word.search(data) for word in self._encoded_words
        )

    @cached_property
    def encoded(self) -> list[bytes]:
        """Each form of each secret, longest first."""
        return sorted(map(_encoded, [*self._forms, *self._words]), key=len, reverse=True)

    def _likely_in(self, data: bytes) -> list[bytes]:
        """The forms whose capitals follow each other in it. A log has few, so that is quick to tell."""
        capitals = _capitals(data) if self._forms else b""
        return [form for form, own in self._encoded_forms if own in capitals]

    @cached_property
    def _encoded_forms(self) -> list[tuple[bytes, bytes]]:
        return [(form, _capitals(form)) for form in map(_encoded, self._forms)]

    @cached_property
    def _encoded_words(self) -> list[re.Pattern[bytes]]:
        return [re.compile(_encoded(_word_pattern(word))) for word in self._words]
