"""A web API on loopback, for the tests and the benchmark."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Asked(NamedTuple):
    path: str
    query: dict[str, str]  # of a POST, its form
    headers: dict[str, str]  # by lower-case name


class Answer(NamedTuple):
    body: object = b""  # bytes, or else a value for JSON
    status: int = 200
    headers: dict[str, str] = {}
    stops: str = ""  # half way through the body: "cut" closes the connection, and "silent" keeps it


class ApiServer:
    """`answer` gets each request, and gives an Answer or just its body."""

    def __init__(self, answer=None, tls=None):
        self.answer, self.asked, self._closing = answer, [], threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                url, form = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
                query = dict(parse_qsl(form.decode() or url.query, keep_blank_values=True))
                outer._serve(self, Asked(url.path, query, {k.lower(): v for k, v in self.headers.items()}))

            do_POST = do_GET

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *args: None  # a client may leave at any time
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def gives(self, *answers):
        """One for each request, and the last for all that follow."""
        rest = list(answers)
        self.answer = lambda asked: rest.pop(0) if rest[1:] else rest[0]

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, handler, asked):
        self.asked.append(asked)
        answer = found if isinstance(found := self.answer(asked), Answer) else Answer(found)
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        handler.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": str(len(body))}).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body[: len(body) // 2] if answer.stops else body)
        if answer.stops == "silent":
            self._closing.wait()
        handler.close_connection = bool(answer.stops)
