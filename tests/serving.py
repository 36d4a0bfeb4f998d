"""A real `pc serve` on loopback, and clients for it."""

import re
from contextlib import ExitStack

import httpx

from pcli.api import tokens
from tests.driver import PATIENCE


class Server:
    """Use it in a `with`. `url` has the free port that it took."""

    def __init__(self, pc, *options, env=None):
        self.pc, self._clients = pc, ExitStack()
        self.process = pc.background("serve", "--port", 0, *options, env=env)
        first_line = self.process.stderr.readline()
        found = re.search(r" at (http\S+)/$", first_line)
        assert found, first_line + self.process.stderr.read()
        self.url = found[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._clients.close()
        self.process.terminate()
        _, errors = self.process.communicate(timeout=PATIENCE)
        assert "Traceback" not in errors, errors

    def token(self, name, role, *chains):
        return tokens.add(self.pc.requester, name, role, chains)

    def client(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"base_url": self.url, "verify": False, "timeout": PATIENCE, "trust_env": False} | options
        return self._clients.enter_context(httpx.Client(headers=headers, **options))

    def browser(self, token):
        """A client that has signed in, and sends what a browser on one of the server's pages would."""
        client = self.client()
        client.headers["Origin"] = self.url
        assert client.post("/sign-in", data={"token": token}).status_code == 303
        return client
