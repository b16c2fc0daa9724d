"""The server of a headless tab. It serves a site, and turns the tab's POSTs into messages."""

import queue
import secrets
import select
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from urllib.parse import unquote

from llamatab.site.server import SiteHandler, SiteServer, file_inside

_PAGE = Path(__file__).with_name("page")


@dataclass(frozen=True)
class Message:
    """What the tab asks. It waits until something is put into `answer`."""

    verb: str
    argument: str = ""
    body: bytes = b""
    answer: queue.SimpleQueue[bytes] = field(default_factory=queue.SimpleQueue)


class Channel(SiteServer):
    def __init__(self, site: Path) -> None:
        super().__init__(site)
        self.RequestHandlerClass = _Handler
        # Any program on this machine can reach the port, but only our tab is told this path.
        self.page = f"/{secrets.token_urlsafe()}/"
        self.messages: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def locate(self, path: str) -> Path | None:
        if path.startswith(self.page):
            return file_inside(_PAGE, path.removeprefix(self.page))
        return super().locate(path)


class _Handler(SiteHandler):
    server: Channel

    def do_POST(self) -> None:
        if not self.path.startswith(self.server.page):
            self.close_connection = True
            self.reply(HTTPStatus.NOT_FOUND)
            return
        verb, _, argument = self.path.removeprefix(self.server.page).partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.messages.put(message := Message(verb, unquote(argument), body))
        # The tab sends nothing while it waits, so a readable connection is a closed one.
        while not select.select([self.connection], [], [], 0)[0]:
            try:
                answer = message.answer.get(timeout=0.2)
            except queue.Empty:
                continue
            self.reply(HTTPStatus.OK, length=len(answer))
            self.wfile.write(answer)
            return
        self.server.messages.put(Message("crash", body=b"it may have run out of memory"))
