"""A browser reaches the server under TLS, and under a path behind nginx."""

import contextlib
import os
import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser import signed_in
from tests.driver import PATIENCE, needs, wait_until
from tests.mailroom import certificate, reserved_port
from tests.serving import Server

NGINX = shutil.which("nginx", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /Tools/pc/ {{ proxy_pass {behind}; proxy_set_header Host $host; }}
    location / {{ return 418; }}
  }}
}}
"""
CHAIN = "{{chain: CLOSE, start: api, steps: {{OK: {{type: approval, to: '{}', text: Close, after: start}}}}}}"
expect.set_options(timeout=PATIENCE * 1000)


@contextlib.contextmanager
def nginx(folder, port, behind):
    def listens():
        assert process.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    (folder / "nginx.conf").write_text(CONFIG.format(port=port, behind=behind))
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            yield wait_until(listens)
        finally:
            process.terminate()


def test_a_browser_signs_in_and_out_under_tls(pc, chromium):
    cert, _ = certificate(pc.root)
    with Server(pc, "--tls-cert", cert, "--tls-key", "key.pem") as server:
        page = signed_in(chromium, server.url, server.token("anna", "viewer"), ignore_https_errors=True)
        (cookie,) = page.context.cookies()
        assert cookie["name"].startswith("__Host-") and cookie["secure"]
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert server.client().get("/healthz", headers={"Host": "other.test"}).status_code == 200


@pytest.mark.parametrize("ending", ["", "/"], ids=["path passed on", "path taken off"])
def test_the_link_in_an_approvals_message_leads_through_nginx_to_its_answer(pc, web, chromium, ending):
    needs(NGINX, "nginx")
    certificate(pc.root)
    with reserved_port() as front, reserved_port() as back:
        port, own_port = front.getsockname()[1], back.getsockname()[1]
    url = f"https://127.0.0.1:{port}/Tools/pc"
    pc.write("pc.yaml", f"url: {url}/")
    pc.activate(CHAIN.format(web.url))
    run = pc.start("CLOSE")
    (link,) = set(re.findall(r"https://[\w.:/]+", str(wait_until(lambda: web.received))))
    assert link == f"{url}/runs/{run}"
    with (
        Server(pc, "--behind-proxy", "--port", own_port) as server,
        nginx(pc.root, port, f"http://127.0.0.1:{own_port}{ending}"),
    ):
        page = signed_in(chromium, link, server.token("anna", "approver"), ignore_https_errors=True)
        assert [each["path"] for each in page.context.cookies()] == ["/Tools/pc"]
        page.get_by_role("link", name="Approve").click()
        page.get_by_label("Reason").fill("checked")
        page.keyboard.press("Enter")
        expect(page.locator("#told")).to_contain_text("Approved OK")
        expect(page.locator("h1 .status")).to_have_class("status success")

        client = server.client(server.token("erp", "operator"))
        started = client.post("/api/chains/CLOSE/runs").headers["Location"]
        assert started == f"/Tools/pc/api/runs/{run + 1}"
        assert client.get("/api/runs?limit=1").headers["Link"].startswith("</Tools/pc/api/runs?")
        for path in ("/", "/runs", "/chains/CLOSE", f"/runs/{run}", "/forecast", "/summary", "/nothing"):
            addresses = re.findall(r'(?:href|src|action)="(/[^"]*)', client.get(path).text)
            assert addresses and all(each.startswith("/Tools/pc/") for each in addresses), path
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.url == f"{url}/" and not page.context.cookies()
