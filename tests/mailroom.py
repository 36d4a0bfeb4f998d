"""A real mail server and a real web server on loopback, which keep what they are sent."""

import asyncio
import email
import email.policy
import json
import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.driver import wait_until

HOST = "127.0.0.1"


def reserved_port():
    """A socket that refuses connections, and keeps its port from other tests until it is closed."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return holder


def certificate(folder):
    """The file of a new self-signed certificate for HOST, and a server's context that uses it."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    options = f"-x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN={HOST}"
    subprocess.run(
        [
            "openssl",
            "req",
            *options.split(),
            "-addext",
            f"subjectAltName=IP:{HOST}",
            "-out",
            cert,
            "-keyout",
            key,
        ],
        check=True,
        capture_output=True,
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(cert, key)
    return cert, context


class MailServer:
    """It has its port from the first, and is down until `start`."""

    def __init__(self):
        self._holder, self._controller = reserved_port(), None
        self.port = self._holder.getsockname()[1]
        self.setting = f"mail: {{host: {HOST}, port: {self.port}, security: none}}"
        self.received = []  # (address, message)
        self.refused = set()
        self.password = None
        self.greetings = []  # the name that each message's sender gave in EHLO
        self.delay = 0  # seconds between taking a message and saying so

    def start(self, **options):
        self._holder.close()
        self._controller = Controller(
            self, HOST, self.port, server_hostname="test", authenticator=self._log_in, **options
        )
        self._controller.start()
        return self

    def close(self):
        self._holder.close()
        if self._controller:
            self._controller.stop()

    def to(self, address):
        return [message for recipient, message in self.received if recipient == address]

    def wait_for(self, address, count=1):
        wait_until(lambda: len(self.to(address)) >= count)
        return self.to(address)

    def _log_in(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() == self.password, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "550 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received += [(address, message) for address in envelope.rcpt_tos]
        self.greetings.append(session.host_name)
        await asyncio.sleep(self.delay)
        return "250 OK"


def text_of(message):
    return message.get_body().get_content().replace("\r\n", "\n")


class WebServer:
    def __init__(self):
        self.received = []  # (path, JSON)
        self.status = 200
        self.answering = threading.Event()  # cleared, the server hangs after it has read a request
        self.answering.set()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = outer.status
                outer.received += [(self.path, body)] if status == 200 else []
                outer.answering.wait()
                self.send_response(status)
                self.send_header("Location", "/moved")
                self.end_headers()
                self.wfile.write(b'{"requestId": "1"}')

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self._server.handle_error = lambda *args: None  # a test may kill the sender
        self.url = f"json://{HOST}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def dead_mail():
    with closing(MailServer()) as server:
        yield server


@pytest.fixture
def mail(dead_mail):
    return dead_mail.start()


@pytest.fixture
def web():
    with closing(WebServer()) as server:
        yield server


@contextmanager
def silent_server():
    """The port of a server that takes connections and never says a word."""
    with socket.create_server((HOST, 0)) as listener:
        yield listener.getsockname()[1]


def senders(pc):
    return [each for each in pc.processes() if "pcli.alerts.messages.sender" in _command_line(each)]


def all_delivered(pc):
    """Waits until no message is on its way, so that a test can say that none came."""
    wait_until(lambda: not senders(pc))


def _command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
