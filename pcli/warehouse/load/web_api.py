"""Asking a web API. Its credentials go only to the connection's origin, and a passing fault is waited out."""

from __future__ import annotations

import json
import math
import os
import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from http.client import responses
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import requests
from requests import PreparedRequest, Response

from pcli import __version__
from pcli.core.connections import Connection, OAuth2, connection_secrets
from pcli.core.secrets import SHORTEST_SECRET, Masker
from pcli.core.text import harmless
from pcli.core.values import format_duration
from pcli.errors import StepError
from pcli.warehouse.progress import say

PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds before each retry
_LONGEST_PAUSE = 900  # that a server may ask for, since the load's table is locked meanwhile
_MOST_REDIRECTS = 10
_QUOTED_CHARACTERS = 300
_BROKEN = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


class WebApi:
    def __init__(
        self, connection: Connection, secrets: Iterable[str] = (), pauses: Iterable[float] | None = None
    ) -> None:
        self.name, self._connection = connection.name, connection
        self._secrets = {*secrets, *connection_secrets(connection, {})}
        self._pauses = tuple(PAUSES if pauses is None else pauses)
        self._url = urlsplit(connection.url)
        self._headers = {name: value.strip() for name, value in connection.headers.items()}
        if connection.user:
            self._headers["Authorization"] = _basic(connection.user, connection.password or "")
        self._renew_at = -math.inf  # the token, on the steady clock
        self._session = requests.Session()
        self._session.headers.update({"Accept": "application/json", "User-Agent": f"pc/{__version__}"})

    def close(self) -> None:
        self._session.close()

    def url_of(self, path: str) -> str:
        base = self._url._replace(query="", fragment="").geturl()
        return base + path if path[:1] in ("", "?") else f"{base.rstrip('/')}/{path.lstrip('/')}"

    def get(self, url: str, what: str) -> Response:
        """A successful answer. `what` names the request in messages, since its URL may hold a secret."""
        response = self.answer(url, what)
        if not 200 <= response.status_code < 300:
            raise self.refusal(response, what)
        return response

    def answer(self, url: str, what: str) -> Response:
        """Redirects are followed here, since `requests` would send on all headers but one."""
        for _ in range(_MOST_REDIRECTS):
            response = self._signed_get(url, what)
            if response.status_code == 401 and self._connection.oauth2:  # a token may end early
                self._renew_at = -math.inf
                response = self._signed_get(url, what)
            if not (target := self._session.get_redirect_target(response)):
                return response
            url = urljoin(response.url, target)
        raise StepError(f"{self.name} redirects {what} again and again.", sendable=True)

    def refusal(self, response: Response, what: str) -> StepError:
        hint = self.quoted(response)
        if response.status_code in (401, 403) and not self._is_own(response.url):
            where = urlsplit(response.url)
            hint = (
                f"It has sent pc on to {where.scheme}://{where.netloc.rpartition('@')[2]}, and credentials "
                f"go only to the host, port and scheme of the connection's URL. {hint}"
            )
        return StepError(f"{self.name} answers {what} with {status_of(response)}.", hint=hint, sendable=True)

    def quoted(self, response: Response) -> str:
        """It is masked first, since a server may echo a token that only this process knows."""
        text = Masker(self._secrets).text(response.content[:100_000].decode(errors="replace"))
        text = harmless(" ".join(text.split()))
        cut = text[:_QUOTED_CHARACTERS] + "…" * (len(text) > _QUOTED_CHARACTERS)
        return f"It says: {cut}" if cut else ""

    def _signed_get(self, url: str, what: str) -> Response:
        if self._connection.oauth2 and time.monotonic() >= self._renew_at:
            self._get_token(self._connection.oauth2)
        return self._retried(partial(self._session.get, url, auth=self._sign), what)

    def _sign(self, request: PreparedRequest) -> PreparedRequest:
        """It sees the URL as it will be sent. With an `auth`, `requests` takes nothing from ~/.netrc."""
        if not self._is_own(url := request.url or ""):
            request.headers.pop("Cookie", None)  # which would go to any port of the host
            return request
        request.headers.update(self._headers)
        parts = urlsplit(url)
        given = dict(parse_qsl(parts.query, keep_blank_values=True))
        own = [each for each in parse_qsl(self._url.query, keep_blank_values=True) if each[0] not in given]
        request.url = parts._replace(query="&".join(filter(None, (parts.query, urlencode(own))))).geturl()
        return request

    def _is_own(self, url: str) -> bool:
        return _origin(url) == _origin(self._connection.url)

    def _get_token(self, client: OAuth2) -> None:
        what, basic = "the request for a token", _basic(client.client_id, client.client_secret)
        self._secrets.add(basic.split()[1])
        form = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
        post = partial(requests.post, client.token_url, auth=lambda request: request)
        accept = {"Accept": "application/json"}
        response = self._retried(partial(post, form, headers=accept | {"Authorization": basic}), what)
        if response.status_code in (400, 401):  # the standard has two places for the secret
            form |= {"client_id": client.client_id, "client_secret": client.client_secret}
            response = self._retried(partial(post, form, headers=accept), what)
        if not 200 <= response.status_code < 300:
            message = f"{self.name} answers {what} with {status_of(response)}."
            raise StepError(message, hint=self.quoted(response), sendable=True)
        try:
            granted = response.json()
            token, seconds = granted["access_token"].strip(), float(granted.get("expires_in") or math.inf)
        except (ValueError, LookupError, TypeError, AttributeError):
            token = ""
        if not (token and token.isascii() and token.isprintable()):
            raise StepError(f"{self.name} answers {what} with no `access_token`.", sendable=True)
        self._secrets.update([token] * (len(token) >= SHORTEST_SECRET))
        self._headers["Authorization"], self._renew_at = f"Bearer {token}", time.monotonic() + seconds * 0.9

    def _retried(self, send: Callable[..., Response], what: str) -> Response:
        pauses, timeout = list(self._pauses), self._connection.timeout
        while True:
            try:
                response = send(timeout=timeout, allow_redirects=False)
            except (OSError, ValueError) as error:
                cause = _first_cause(error)
                fault = f"{self.name} cannot be reached for {what}: {_in_words(cause, timeout)}"
                is_passing = isinstance(error, _BROKEN) and not isinstance(
                    cause, ssl.SSLCertVerificationError
                )
                if not (is_passing and pauses):
                    raise StepError(f"{fault}.", sendable=True) from None
                pause = pauses.pop(0)
            else:
                if not pauses or (response.status_code != 429 and response.status_code < 500):
                    return response
                fault = f"{self.name} answers {what} with {status_of(response)}"
                pause = max(pauses.pop(0), retry_after(response.headers.get("Retry-After", ""), time.time()))
            if pause > _LONGEST_PAUSE:
                raise StepError(f"{fault}, and asks for a pause of {format_duration(pause)}.", sendable=True)
            say(f"{fault}; trying again in {format_duration(pause)}")
            time.sleep(pause)


def probe(connection: Connection) -> tuple[Literal[True] | None, str]:
    """Whether the connection's own URL shows that it works, and its answer. Raises StepError at a fault."""
    api = WebApi(connection, pauses=())
    try:
        response = api.answer(api.url_of(""), "its URL")
    finally:
        api.close()
    if response.status_code in (401, 403) or response.status_code >= 500:
        raise api.refusal(response, "its URL")
    said = f"{'it gives a token, and ' * bool(connection.oauth2)}its URL answers {status_of(response)}"
    if 200 <= response.status_code < 300:
        with suppress(ValueError, RecursionError):
            json.loads(response.content)
            return True, f"{said}, with JSON"
        said += ", with no JSON"
    return None, f"{said}. To try a path: pc fields /PATH --source {connection.name}"


def status_of(response: Response) -> str:
    return f"{response.status_code} {responses.get(response.status_code, '')}".strip()


def retry_after(header: str, now: float) -> float:
    """The seconds to wait. It holds a number of them, or a date."""
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(header)) else 0
    with suppress(ValueError, OverflowError):
        return mktime_tz(date) - now if (date := parsedate_tz(header)) else 0
    return 0


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode(errors="replace")).decode()


def _origin(url: str) -> tuple[str, bytes, int]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, (parts.hostname or "").encode("idna"), port


def _first_cause(error: BaseException) -> BaseException:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error


def _in_words(cause: BaseException, timeout: float) -> str:
    """Never the text of a library's error, which quotes the URL."""
    if isinstance(cause, TimeoutError):
        return f"it was silent for {format_duration(timeout)}"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message})"
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    if (
        type(cause) is OSError
        and (bundle := os.environ.get("REQUESTS_CA_BUNDLE"))
        and not os.path.exists(bundle)
    ):
        return f"there is no {bundle}, which REQUESTS_CA_BUNDLE names"
    return f"the exchange broke off ({type(cause).__name__})"
