"""The documents that a chat can draw on, and the tab's one index of them."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from llamatab import documents
from llamatab.conversation import Message
from llamatab.documents import Document
from llamatab.documents.index import WordIndex
from llamatab.documents.stored import from_record
from llamatab.environment import current
from llamatab.errors import StorageError

from ...core.session import Session
from . import room


class Sources:
    def __init__(self) -> None:
        self.index = WordIndex()
        """Of the chat that asked last. One index for all its sources makes their scores compare."""
        self.lock = asyncio.Lock()
        self.published: list[Document] | None = None


def attached(messages: Iterable[Message]) -> list[Document]:
    files = (file for message in messages for file in room.text_files(message))
    return [Document(file.name or "Attached text", file.data, file.media_type) for file in files]


async def kept(session: Session, names: Sequence[str]) -> tuple[list[Document], list[str]]:
    """The documents of these collections, and a sentence on each thing that cannot be read."""
    found: list[Document] = []
    problems: list[str] = []
    stored = await documents.names(history=session.history) if names else []
    for name in names:
        if name in stored:
            collection = await documents.open(name, history=session.history)
            found += collection.documents.values()
            problems += collection.problems
        else:
            problems.append(f"The collection {name} is not in this browser, so it was left out.")
    return found, problems


async def published(session: Session) -> list[Document]:
    """Those that came with the site."""
    sources = session.state(Sources)
    if sources.published is None and (listed := session.site.get("documents")):
        platform = await current()
        address = platform.site_url + listed["path"]
        reply = await platform.request(address, {}, method="GET", limit=listed["size"] + 1)
        if reply.status != 200:
            raise StorageError("This site's documents could not be fetched. Connect and try again.")
        sources.published = [from_record(record) for record in json.loads(reply.start)]
    return sources.published or []


def by_name(found: Iterable[Document]) -> dict[str, Document]:
    """A document counts once, and two that only share a name get different ones."""
    named: dict[str, Document] = {}
    for document in found:
        for number in count(1):
            name = f"{document.name} ({number})" if number > 1 else document.name
            if named.setdefault(name, replace(document, name=name)).text == document.text:
                break
    return named
