"""Keeps each Python process of a page's examples from every server but the page's own.

It is copied to `sitecustomize.py`. The ports are in a file, since pc's daemon drops unknown variables.
"""

import sys
from pathlib import Path

PORTS = [int(port) for port in Path(__file__).with_name("ports").read_text().split()]


def refuse_other_servers(event, args):
    if event == "socket.getaddrinfo":
        host, port = args[:2]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host, port = args[1][:2]
    else:
        return
    if host not in ("127.0.0.1", "localhost") or (port and int(port) not in PORTS):
        raise ConnectionRefusedError(f"an example may not reach {host}:{port}")


sys.addaudithook(refuse_other_servers)
