"""Recognising a chat by what was said in it, for the formats that give it no id."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from ..conversation import Conversation, Message
from ..conversation.message import as_parts
from ..errors import FormatError
from . import records
from .storage import History


class StoredBranches:
    """Every branch of some stored chats, and every beginning of one. Read on first need."""

    def __init__(self, history: History, chat_ids: set[str]) -> None:
        self._history = history
        self._unread = set(chat_ids)
        self._digests: set[bytes] = set()

    async def hold(self, chat: Conversation) -> bool:
        """Whether the selected branch of `chat` is among them."""
        while self._unread:
            stored = Conversation(id=self._unread.pop())
            with suppress(FormatError):  # A chat that cannot be opened is no copy to rely on.
                await self._history.refresh(stored)
            self._digests.update(_digests(stored).values())
        return _digests(chat)[chat.leaf] in self._digests


def _digests(chat: Conversation) -> dict[str | None, bytes]:
    """For each message, a digest of the branch that ends with it, as an export would hold it."""
    start = _after(b"", Message(role="system", text=chat.system)) if chat.system else b""
    digests: dict[str | None, bytes] = {None: start}
    for message in chat:
        before = digests[message.parent]
        digests[message.id] = before if message.status == "refused" else _after(before, message)
    return digests


def _after(digest: bytes, message: Message) -> bytes:
    said = f"{message.role}:{''.join(_contents(message))}"
    # Reading an export joins neighbouring parts with a line end, so white space does not count.
    return hashlib.sha256(digest + "".join(said.split()).encode(errors="replace")).digest()


def _contents(message: Message) -> Iterator[str]:
    yield message.reasoning
    for part in as_parts(message.to_openai()["content"]):
        yield part["text"] if part["type"] == "text" else records.dumps(part)
    for call in message.tool_calls:
        yield from (call["function"]["name"], call["function"]["arguments"])
