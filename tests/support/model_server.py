"""Loopback servers for model files: one that misbehaves on request, and an imitation of the hub."""

import contextlib
import gzip
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

_PATIENCE = 20


@dataclass
class Behaviour:
    """How one file is served."""

    ranges: bool = True
    etag: bool = True
    head: bool = True
    length: bool = True
    exposed: bool = True
    """Whether other origins may read ETag and Content-Range."""
    gzip: bool = False
    """Whether the whole file is sent compressed, whatever the request accepts."""
    drop_at: list[int] = field(default_factory=list)
    """Offsets at which the connection is cut, once each."""
    hold_at: int | None = None
    """The offset at which sending waits for `release`."""
    statuses: list[int] = field(default_factory=list)
    """Answers to the next GET requests, in place of the file."""
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.hold_at = None
        self.released.set()


@dataclass
class Exchange:
    method: str
    path: str
    headers: dict[str, str]
    sent: int = 0


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_OPTIONS(self):
        self.reply(204, {"Access-Control-Allow-Headers": "authorization, range"})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.exchange = Exchange(self.command, path, headers)
        self.server.log.append(self.exchange)
        self.server.answer(self, path)

    do_HEAD = do_GET

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def begin(self, status, headers):
        self.send_response(status)
        cors = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}
        for name, value in (cors | headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()

    def reply(self, status, headers=None, body=b""):
        self.begin(status, {"Content-Length": len(body)} | (headers or {}))
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """Serves `folder` from its own origin, as a download host would."""

    def __init__(self, folder: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.log: list[Exchange] = []
        self._behaviours: dict[str, Behaviour] = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        for behaviour in self._behaviours.values():
            behaviour.release()
        self.shutdown()
        self.server_close()

    def behave(self, name: str, **how) -> Behaviour:
        self._behaviours[name] = Behaviour(**how)
        return self._behaviours[name]

    def gets(self, name: str = "") -> list[Exchange]:
        return [e for e in self.log if e.method == "GET" and e.path.endswith(name)]

    def ranges(self, name: str) -> list[str | None]:
        return [exchange.headers.get("range") for exchange in self.gets(name)]

    def sent(self, name: str = "") -> int:
        return sum(exchange.sent for exchange in self.gets(name))

    def answer(self, handler, path):
        file = (self.folder / path.lstrip("/")).resolve()
        if not file.is_relative_to(self.folder.resolve()) or not file.is_file():
            return handler.reply(404)
        how = self._behaviours.get(file.name) or Behaviour()
        if handler.command == "HEAD" and not how.head:
            return handler.reply(405)
        if handler.command == "GET" and how.statuses:
            return handler.reply(how.statuses.pop(0))
        if how.gzip:
            hidden = {"Content-Encoding": "gzip", "Access-Control-Expose-Headers": None}
            return handler.reply(200, hidden, gzip.compress(file.read_bytes()))
        stat = file.stat()
        start, stop, status = 0, stat.st_size, 200
        headers = {"ETag": f'"{stat.st_mtime_ns}"' if how.etag else None}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", handler.headers.get("Range", ""))
        if asked and how.ranges:
            start, stop, status = int(asked[1]), min(int(asked[2] or stop) + 1, stop), 206
            if start >= stop:
                return handler.reply(416)
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{stat.st_size}"
        if not how.exposed:
            headers["Access-Control-Expose-Headers"] = None
        length = {"Content-Length": stop - start} if how.length else {"Connection": "close"}
        handler.begin(status, headers | length)
        if handler.command == "GET":
            self._send(handler, file, start, stop, how)

    def _send(self, handler, path, at, stop, how):
        with path.open("rb") as file:
            while at < stop:
                marks = [mark for mark in (how.hold_at, *how.drop_at[:1]) if mark is not None]
                end = min([stop, at + (8 << 20), *(mark for mark in marks if mark >= at)])
                if end > at:
                    handler.exchange.sent += handler.connection.sendfile(file, at, end - at)
                at = end
                if at == how.hold_at:
                    how.released.wait(_PATIENCE)
                    how.hold_at = None
                elif how.drop_at[:1] == [at]:
                    how.drop_at.pop(0)
                    handler.close_connection = True
                    return


class Hub(ModelServer):
    """Answers as huggingface_hub's client expects, for the repositories in `cdn.folder`."""

    TOKEN = "hf_test_token"
    PAGE_SIZE = 2

    def __init__(self, cdn: ModelServer):
        super().__init__(cdn.folder)
        self.cdn = cdn
        self.gated: set[str] = set()
        self.renamed: dict[str, str] = {}
        """New names of repositories, to which the hub redirects on its own host."""
        self.rate_limits: list[int] = []
        """Seconds to ask the next requests to wait."""
        self.sums: dict[str, str] = {}
        """Overrides the SHA-256 that is listed for a file name."""

    def answer(self, handler, path):
        if self.rate_limits:
            return handler.reply(429, {"RateLimit": f'"api";r=0;t={self.rate_limits.pop(0)}'})
        query = {key: values[0] for key, values in parse_qs(urlsplit(handler.path).query).items()}
        if path == "/api/models":
            repos = sorted(p.relative_to(self.folder).as_posix() for p in self.folder.glob("*/*"))
            rows = [
                {"id": repo, "downloads": 1200, "likes": 3, "gated": repo in self.gated and "auto"}
                for repo in repos
                if query.get("search", "").lower() in repo.lower() and query["filter"] == "gguf"
            ]
            return self._page(handler, path, query, rows)
        if (repo := path.removeprefix("/api/models/")) != path and (self.folder / repo).is_dir():
            card = {"id": repo, "tags": ["license:mit"]}
            return handler.reply(200, {}, json.dumps(card).encode())
        for old, new in self.renamed.items():
            if f"/{old}/" in path:
                return handler.reply(307, {"Location": handler.path.replace(old, new)})
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(tree|resolve)/([^/]+)/?(.*)", path)
        if not route or not (self.folder / route[1]).is_dir():
            return handler.reply(401, {"X-Error-Message": "Invalid username or password."})
        repo, verb, revision, name = route.groups()
        if revision != "main":
            return handler.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if verb == "tree":
            files = sorted((self.folder / repo).rglob("*"))
            return self._page(handler, path, query, [self._row(repo, file) for file in files])
        if repo in self.gated and handler.headers.get("Authorization") != f"Bearer {self.TOKEN}":
            return handler.reply(401, {"X-Error-Code": "GatedRepo"})
        if not (self.folder / repo / name).is_file():
            return handler.reply(404, {"X-Error-Code": "EntryNotFound"})
        row = self._row(repo, self.folder / repo / name)
        about = {"X-Linked-Etag": row["lfs"]["oid"], "X-Linked-Size": row["size"]}
        link = f"{self.cdn.url}/{repo}/{quote(name)}?signed=1"
        return handler.reply(302, {"Location": link, "X-Repo-Commit": "0" * 40, **about})

    def _row(self, repo, file):
        path = file.relative_to(self.folder / repo).as_posix()
        if file.is_dir():
            return {"type": "directory", "path": path, "size": 0, "oid": "0" * 40}
        size = file.stat().st_size
        digest = self.sums.get(file.name) or hashlib.sha256(file.read_bytes()).hexdigest()
        lfs = {"oid": digest, "size": size, "pointerSize": 134}
        return {"type": "file", "path": path, "size": size, "oid": "0" * 40, "lfs": lfs}

    def _page(self, handler, path, query, rows):
        start = int(query.get("cursor", 0))
        stop = start + self.PAGE_SIZE
        link = f'<{self.url}{path}?{urlencode(query | {"cursor": stop})}>; rel="next"'
        headers = {"Link": link if stop < len(rows) else None}
        handler.reply(200, headers, json.dumps(rows[start:stop]).encode())
