"""Keeps each Python process of a page's examples from every server but the page's own."""

import os
import sys

PORTS = [int(port) for port in os.environ.get("EXAMPLE_PORTS", "").split()]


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
