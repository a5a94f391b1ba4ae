"""The HTTP listener. Whatever its clients do, they hold only so many threads for only so long."""

from __future__ import annotations

import contextlib
import errno
import re
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from time import monotonic
from typing import Any

from pmuctl._api.errors import UsageError
from pmuctl._cli.export.address import Address
from pmuctl._cli.export.pages import Pages
from pmuctl._formats.prometheus import CONTENT_TYPE

#: Past this many connections, each new one ends an old one.
MOST_CLIENTS = 128
#: The seconds that a client may stay silent, and that its whole visit may take.
_SILENCE, _VISIT = 10.0, 60.0
_REMEDIES = {
    errno.EADDRINUSE: "stop the program that has it, or choose another port with --listen",
    errno.EADDRNOTAVAIL: "give --listen an address of this machine",
    errno.EACCES: "choose a port from 1024 up",
}
_TAKES_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:,|$|;\s*q=(?:1|0\.0*[1-9]))", re.IGNORECASE)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = _SILENCE
    disable_nagle_algorithm = True
    error_content_type = "text/plain; charset=utf-8"
    error_message_format = "%(code)d: %(explain)s\n"

    def do_GET(self) -> None:
        self.server.note_asked(self.request)
        path = self.path.partition("?")[0]
        if path == "/":
            self._send(b"pmuctl export: the series are at /metrics\n")
        elif path != "/metrics":
            self.send_error(HTTPStatus.NOT_FOUND, explain="the series are at /metrics")
        elif (page := self.server.pages.get()) is None:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain="the exporter is stopping")
        elif _TAKES_GZIP.search(self.headers.get("Accept-Encoding", "")):
            self._send(page.compressed, compressed=True)
        else:
            self._send(page.body)

    do_HEAD = do_GET

    def _send(self, body: bytes, *, compressed: bool = False) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body)))
        if compressed:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "pmuctl"

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    """Unlike `http.server.HTTPServer`, it asks DNS nothing."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: Address, pages: Pages) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self.pages = pages
        self._lock = threading.Lock()
        #: For each connection: whether its request has come, and when it began.
        self._clients: dict[socket.socket, tuple[bool, float]] = {}
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise UsageError(
                f"cannot listen on {address}: {error.strerror}", _REMEDIES.get(error.errno or 0)
            ) from None
        self.address = address._replace(port=self.server_address[1])

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        try:
            threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()
        except RuntimeError:
            raise UsageError("cannot start a thread to serve from", "raise ulimit -u") from None
        try:
            yield
        finally:
            self.shutdown()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            if len(self._clients) >= MOST_CLIENTS:  # the idle go before those being served
                self._hang_up(min(self._clients, key=self._clients.__getitem__))
            self._clients[request] = False, monotonic()
        super().process_request(request, client_address)

    def note_asked(self, request: socket.socket) -> None:
        with self._lock:
            if request in self._clients:
                self._clients[request] = True, self._clients[request][1]

    def service_actions(self) -> None:
        with self._lock:
            oldest = next(iter(self._clients), None)
            if oldest is not None and monotonic() - self._clients[oldest][1] > _VISIT:
                self._hang_up(oldest)

    def _hang_up(self, request: socket.socket) -> None:
        del self._clients[request]
        with contextlib.suppress(OSError):
            request.shutdown(socket.SHUT_RDWR)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._clients.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client may have left, or we may be at the limit on threads.
        if not isinstance(sys.exc_info()[1], (OSError, RuntimeError)):
            super().handle_error(request, client_address)
