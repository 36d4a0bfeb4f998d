"""Tokens, signing in, and what the server refuses before any route sees it."""

import os
import pty
import re
import subprocess
import time

import httpx
import pytest

from pcli.api import tokens
from pcli.api.requester import Requester
from pcli.web.address import ServerAddress
from tests.driver import PC, Project, free_port
from tests.serving import Server

CHAIN = "{chain: SALES, start: api, steps: {GO: {after: start, run: 'true'}}}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    pc = Project(tmp_path_factory.mktemp("sign-in").resolve())
    pc.activate(CHAIN)
    try:
        with Server(pc) as running:
            running.operator = running.token("olga", "operator")
            yield running
    finally:
        pc.close()


def test_a_removal_counts_at_once_for_cookies_too_and_nothing_brings_the_token_back(server):
    pc = server.pc
    token = pc("token", "add", "anna", "--role", "viewer", "--chain", "SAL*").stdout.removesuffix("\n")
    program, browser = server.client(token), server.browser(token)
    listed = pc.json("token", "list")[-1]
    assert (listed["name"], listed["role"], listed["chains"]) == ("anna", "viewer", ["SAL*"])
    stored = b"".join(each.read_bytes() for each in (pc.root / ".pc").rglob("*") if each.is_file())
    assert not any(secret.encode() in stored for secret in (token, *browser.cookies.values()))
    assert [each.get("/api/runs").status_code for each in (program, browser)] == [200, 200]
    pc("token", "add", "ANNA", "--role", "operator", code=2)
    pc("backup", "before.zip")
    pc("token", "remove", "ANNA")
    assert [each.get("/api/runs").status_code for each in (program, browser)] == [401, 401]
    pc("restore", "before.zip")
    server.token("anna", "viewer")
    assert [each.get("/api/runs").status_code for each in (program, browser)] == [401, 401]


def test_a_cookie_is_hidden_from_scripts_is_no_token_and_ends_at_sign_out(server):
    browser = server.client()
    assert browser.post("/sign-in", data={"token": "pc_wrong"}).status_code == 401
    answer = browser.post("/sign-in", data={"token": f" {server.operator}\n"})
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["Set-Cookie"].split("; "))
    copy, (cookie,) = server.client(cookies=dict(browser.cookies)), browser.cookies.values()
    assert copy.get("/api/runs").status_code == 200
    assert server.client(cookie).get("/api/runs").status_code == 401
    browser.post("/sign-out", headers={"Origin": server.url})
    assert copy.get("/api/runs").status_code == 401


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("/runs/1?a=b", "/runs/1?a=b"),
        *((each, "/") for each in ("//x.test", "/\\x.test", "/\t/x.test", "http://x")),
    ],
)
def test_signing_in_leads_only_to_an_own_page(server, asked, given):
    answer = server.client().post("/sign-in", data={"token": server.operator, "next": asked})
    assert answer.headers["Location"] == given


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "https://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_a_cookie_acts_only_from_the_servers_own_pages(server, headers):
    browser = server.browser(server.operator)
    assert browser.post("/api/chains/SALES/resume").status_code == 200
    del browser.headers["Origin"]
    assert browser.post("/api/chains/SALES/resume", headers=headers).status_code == 403
    assert browser.post("/sign-in", data={"token": server.operator}, headers=headers).status_code == 403


def test_a_foreign_host_and_a_long_body_are_refused_and_every_answer_has_the_policy(server):
    client = server.client(server.operator)
    answers = [
        client.get("/api/runs", headers={"Host": "localhost:9"}),
        client.get("/api/runs", headers={"Host": "other.test"}),
        client.get("/nothing"),
        server.client().get('/nothing?"><script>'),
        server.client().post("/sign-in", content=iter([b"x" * 40_000] * 2)),
    ]
    assert [each.status_code for each in answers] == [200, 400, 404, 401, 413]
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy and "<script>" not in answer.text


@pytest.mark.parametrize("host", ["", "127.0.0.1.other.test", "other.test@localhost", "localhost/x", "[::1"])
def test_a_host_that_only_looks_like_loopback_is_foreign(host):
    assert not ServerAddress().accepts_host(host)


def test_only_a_terminal_is_shown_the_link_and_it_signs_a_viewer_in_once(pc):
    with Server(pc) as unseen:
        assert "link=" not in unseen.process.stderr.readline()
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [PC, "serve", "--port", "0"], cwd=pc.root, env=pc.env, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    with open(ours) as terminal, httpx.Client(trust_env=False, timeout=60) as browser:
        link = next(found for line in terminal if (found := re.match(r"(http\S+)/sign-in\S+", line)))
        assert browser.get(link[0]).status_code == 303
        assert browser.get(f"{link[1]}/api/runs").status_code == 200
        assert browser.post(f"{link[1]}/api/events/GO", headers={"Origin": link[1]}).status_code == 403
        assert browser.get(link[0]).status_code == 401
        process.terminate()
        process.wait()


def test_links_and_cookies_expire_and_there_is_no_link_once_there_is_a_token(pc, monkeypatch):
    person = Requester(pc.root, "someone", {}, pc.root)
    tokens.prepare_serving(person)
    link, now = tokens.first_link(person), time.time()
    cookie = tokens.sign_in(person, "token", tokens.add(person, "anna", "viewer"))
    monkeypatch.setattr(time, "time", lambda: now + tokens.LINK_LIFE + 1)
    assert tokens.sign_in(person, "link", link) is None
    assert tokens.identify(person, "cookie", cookie)
    assert tokens.first_link(person) is None
    monkeypatch.setattr(time, "time", lambda: now + tokens.COOKIE_LIFE + 600)
    assert tokens.identify(person, "cookie", cookie) is None


@pytest.mark.parametrize(
    "address",
    [
        ServerAddress("0.0.0.0", url="https://pc.test"),
        ServerAddress("", url="https://pc.test"),
        ServerAddress("::", certificate="cert.pem"),
        ServerAddress("::", certificate="cert.pem", url="http://pc.test"),
        ServerAddress(behind_proxy=True),
    ],
)
def test_another_address_than_loopback_needs_tls_or_a_proxy_and_a_url(address):
    from pcli.errors import PcError

    with pytest.raises(PcError):
        address.refuse_unsafe()


def test_behind_a_proxy_the_host_and_the_origin_are_those_of_url(pc):
    pc("serve", "--behind-proxy", "--port", 0, code=2)
    pc.write("pc.yaml", "url: HTTPS://PC.test:443/\n")
    port = free_port()
    with Server(pc, "--behind-proxy", "--port", port) as server:
        token = server.token("anna", "viewer")
        client = server.client(token, base_url=f"http://127.0.0.1:{port}")
        assert [client.get(path).status_code for path in ("/healthz", "/api/runs")] == [200, 400]
        headers = {"Host": "pc.test", "Origin": "https://pc.test"}
        cookie = client.post("/sign-in", data={"token": token}, headers=headers).headers["Set-Cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie
        assert client.post("/sign-in", headers=headers | {"Origin": "http://pc.test"}).status_code == 403


def test_it_serves_tls(pc):
    import ssl

    making = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=pc -addext"
    subprocess.run(
        [*making.split(), "subjectAltName=IP:127.0.0.1"], cwd=pc.root, check=True, capture_output=True
    )
    pc("serve", "--port", 0, "--tls-cert", "cert.pem", code=2)
    with Server(pc, "--tls-cert", "cert.pem", "--tls-key", "key.pem") as server:
        client = server.client(verify=ssl.create_default_context(cafile=pc.root / "cert.pem"))
        assert server.url.startswith("https://") and client.get("/healthz").status_code == 200


def test_an_unused_link_ends_with_the_first_token(pc):
    person = Requester(pc.root, "someone", {}, pc.root)
    tokens.prepare_serving(person)
    link = tokens.first_link(person)
    tokens.add(person, "anna", "viewer")
    assert tokens.sign_in(person, "link", link) is None
