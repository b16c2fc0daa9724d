"""A small static server for trying a site: isolation headers, Range, and nothing outside it."""

import contextlib
import errno
import mimetypes
import os
import re
import socket
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from llamatab.errors import LlamatabError

# The first two give threads. The last keeps the site's address from the hub, which refuses some.
SITE_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Referrer-Policy": "no-referrer",
}
# Browsers refuse these under any other type, and the system's table is wrong on some machines.
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".py": "text/plain; charset=utf-8",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
    ".wasm": "application/wasm",
    ".webmanifest": "application/manifest+json",
}


def requested_range(header: str | None, size: int) -> range | None:
    """The bytes that a Range header asks for: None for all, empty when there are none."""
    match = re.fullmatch(r"bytes=([0-9]{0,20})-([0-9]{0,20})", header or "")
    if not match or match.groups() == ("", ""):
        return None
    first, last = match.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def file_inside(root: Path, relative: str) -> Path | None:
    """The file or folder at that path, unless it is missing or leads out of `root`."""
    try:
        path = (root / relative.lstrip("/")).resolve(strict=True)
    except (OSError, ValueError, RuntimeError):
        return None
    return path if path.is_relative_to(root.resolve()) else None


class SiteServer(ThreadingHTTPServer):
    """Serves `root` from `serve_forever`. Port 0 picks a free one."""

    request_queue_size = 128
    # On Windows this option would let two servers share a port.
    allow_reuse_address = os.name != "nt"

    def __init__(self, root: Path, *, host: str = "127.0.0.1", port: int = 0) -> None:
        self.root = root
        self.extra_headers = dict(SITE_HEADERS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), SiteHandler)
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise LlamatabError(
                    f"Port {port} is in use. Stop the program that holds it, or choose another "
                    "with --port. Browsers keep chats and models apart for each port."
                ) from error
            raise LlamatabError(
                f"Cannot listen on {host}, port {port}: {error}. Check --host and --port."
            ) from error
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.port = self.server_address[1]
        self.origin = f"http://{f'[{shown}]' if ':' in shown else shown}:{self.port}"

    def server_bind(self) -> None:
        # HTTPServer also looks up its own name, which stalls on a machine that is offline.
        socketserver.TCPServer.server_bind(self)

    def locate(self, path: str) -> Path | None:
        """The file or folder behind a decoded URL path."""
        return file_inside(self.root, path)


class SiteHandler(BaseHTTPRequestHandler):
    server: SiteServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Browsers drop connections whenever a tab closes or a download is cancelled.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        address = urlsplit(self.path).path
        path = self.server.locate(unquote(address + "index.html" * address.endswith("/")))
        if path is None:
            self.reply(HTTPStatus.NOT_FOUND)
        elif path.is_dir():
            self.reply(HTTPStatus.FOUND, {"Location": f"./{address.rpartition('/')[2]}/"})
        else:
            self._send_file(path)

    do_HEAD = do_GET

    def _send_file(self, path: Path) -> None:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            size, tag = status.st_size, f'"{status.st_mtime_ns:x}-{status.st_size:x}"'
            kind = _TYPES.get(path.suffix) or mimetypes.guess_type(path)[0]
            headers = {
                "Content-Type": kind or "application/octet-stream",
                "Accept-Ranges": "bytes",
                "ETag": tag,
            }
            unchanged = self.headers.get("If-Range", tag) == tag
            part = requested_range(self.headers["Range"], size) if unchanged else None
            if self.headers["If-None-Match"] == tag:
                self.reply(HTTPStatus.NOT_MODIFIED, headers, size)
                return
            if part is None:
                part = range(size)
                self.reply(HTTPStatus.OK, headers, size)
            elif part:
                headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
                self.reply(HTTPStatus.PARTIAL_CONTENT, headers, len(part))
            else:
                unsatisfiable = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
                self.reply(unsatisfiable, {"Content-Range": f"bytes */{size}"})
            if part and self.command == "GET":
                self.connection.sendfile(file, part.start, len(part))

    def reply(
        self, status: HTTPStatus, headers: dict[str, str] | None = None, length: int = 0
    ) -> None:
        self.send_response(status)
        fixed = {"Content-Length": str(length), "Cache-Control": "no-cache"}
        for name, value in (fixed | self.server.extra_headers | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would bury the address that the user needs."""
