"""Where the server listens, and under which names it may be reached."""

from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from pcli.errors import PcError


class ServerAddress(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8420
    certificate: Path | None = None
    key: Path | None = None
    behind_proxy: bool = False
    url: str | None = None  # of pc.yaml

    @property
    def is_public(self) -> bool:
        return self.behind_proxy or not is_loopback(self.host)

    @property
    def is_encrypted(self) -> bool:
        """Whether browsers come by HTTPS."""
        return self.base.startswith("https:")

    @property
    def base(self) -> str:
        """What a browser is pointed at, with no slash at the end."""
        if self.is_public and self.url:
            return self.url
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{self.port}"

    @property
    def root(self) -> str:
        """The path under which it serves, such as /pc, or nothing."""
        return urlsplit(self.base).path

    def refuse_unsafe(self) -> None:
        if self.key and not self.certificate:
            raise PcError("--tls-key goes only with --tls-cert.")
        if self.is_public and not (self.certificate or self.behind_proxy):
            raise PcError(
                f"on {self.host or 'every address'}, tokens would cross the network unencrypted.",
                hint="Give --tls-cert and --tls-key, or --behind-proxy if a proxy in front does the TLS.",
            )
        if self.is_public and not self.url:
            hint = "Add a line like `url: https://pc.example.com`."
            raise PcError("pc.yaml has no `url`, so the server does not know its host name.", hint=hint)
        if self.certificate and not self.is_encrypted:
            raise PcError(f"the server has TLS, but `url` in pc.yaml is {self.url}.", hint="Use https://.")

    def accepts_host(self, header: str) -> bool:
        """Any port will do, since a tunnel or a proxy may change it."""
        name = _host_name(f"//{header}") if not set(header) & set("@/?#\\") else ""
        if self.is_public:
            return name == _host_name(self.base)
        return is_loopback(name) or bool(self.certificate and self.url and name == _host_name(self.url))

    def own_origin(self, host_header: str) -> str:
        """The `Origin` that a browser sends from this server's own pages."""
        base = urlsplit(self.base)
        return f"{base.scheme}://{base.netloc if self.is_public else host_header.lower()}"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
