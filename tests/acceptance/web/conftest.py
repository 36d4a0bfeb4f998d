import contextlib
from types import SimpleNamespace

import pytest

from tests.browser import CHROMIUM, driven_chromium, signed_in
from tests.driver import Project, needs
from tests.serving import Server


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    """A server for the module's `CHAINS`, with a token and a client for each role."""
    with contextlib.closing(Project(tmp_path_factory.mktemp("site").resolve())) as pc:
        pc.activate(request.module.CHAINS)
        with Server(pc) as server:
            tokens = {role: server.token(role, role) for role in ("viewer", "approver", "operator")}
            clients = {role: server.client(token) for role, token in tokens.items()}
            yield SimpleNamespace(pc=pc, server=server, tokens=tokens, **clients)


@pytest.fixture(scope="module")
def chromium():
    needs(CHROMIUM, "Chromium")
    with driven_chromium() as browser:
        yield browser


@pytest.fixture
def visit(site, chromium):
    """Opens a page with a token. No page may break the policy, throw, or fetch from elsewhere."""
    pages, faults = [], []

    def opened(token, path="/", **looks):
        page = signed_in(chromium, site.server.url + path, token, **looks)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(site.server.url) or faults.append(sent.url))
        page.reload()
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.context.close()
    assert not faults
