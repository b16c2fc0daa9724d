"""Putting a conversation together from a file's messages, some of which may be hidden or bad."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ...conversation import Conversation, Message
from ...conversation.chat import title_for
from ...errors import FormatError, LlamatabError

# Keeps the order of messages that carry one time, or none.
_TICK = 0.0001


class Draft:
    """Nodes by id. One that is never given a message drops out, and its children move up."""

    def __init__(self, report: Callable[[str, str], None]) -> None:
        self.report = report
        """Takes a place inside the conversation, and what is wrong there."""
        self.parents: dict[str, str | None] = {}
        self.messages: dict[str, Message] = {}
        self._skipped_to: dict[str, str | None] = {}

    @contextmanager
    def reading(self, number: int) -> Iterator[None]:
        """Report a bad message, and go on without it."""
        try:
            yield
        except LlamatabError as error:
            self.report(f"message {number}", str(error))

    def link(self, node: str, parent: str | None) -> None:
        if not node:
            raise FormatError("its id is empty")
        if node in self.parents:
            raise FormatError(f"its id {node[:40]!r} is that of an earlier message")
        self.parents[node] = parent

    def append(self, message: Message) -> None:
        """Add to a conversation that has no branches and no ids."""
        node = f"m{len(self.messages)}"
        self.link(node, next(reversed(self.messages), None))
        self.messages[node] = message

    def linked(self) -> list[Message]:
        return [
            replace(message, id=node, parent=self.visible(self.parents[node]))
            for node, message in self.messages.items()
        ]

    def visible(self, node: str | None) -> str | None:
        """The node itself, or else its nearest ancestor that has a message."""
        climbed = []
        while node is not None and node not in self.messages:
            if node in self._skipped_to:
                node = self._skipped_to[node]
                break
            self._skipped_to[node] = None  # Ends the climb if it comes round again.
            climbed.append(node)
            node = self.parents.get(node)
        self._skipped_to.update(dict.fromkeys(climbed, node))
        return node

    def finish(
        self,
        *,
        source_id: object = None,
        title: str = "",
        system: str = "",
        leaf: str | None = None,
        created: float | None = None,
    ) -> Conversation:
        """A conversation whose id is the same whenever this one is read again."""
        if not self.messages:
            raise FormatError("it holds no messages")
        identity = source_id or [title, system, *(m.to_openai() for m in self.messages.values())]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        chat = Conversation(system, id=digest[:24], title=title)
        messages = _in_order(self.linked(), created or time.time())
        roots = [message for message in messages if message.parent is None]
        if len(roots) == 1 and roots[0].role == "system" and not roots[0].attachments:
            chat.system = "\n\n".join(dict.fromkeys(filter(None, [system, roots[0].text])))
            messages.remove(roots[0])
        chat.restore(messages, self.visible(leaf))
        chat.created = created or min((m.created for m in messages), default=chat.created)
        chat.title = title or next((title_for(m) for m in chat.path if m.role == "user"), "")
        return chat


def _in_order(messages: Sequence[Message], start: float) -> list[Message]:
    """With distinct times. A message without one follows the message before it."""
    times, latest = [], start
    for message in messages:
        latest = message.created or latest
        times.append(latest)
    ordered, latest = [], 0.0
    for created, message in sorted(zip(times, messages, strict=True), key=lambda pair: pair[0]):
        latest = max(created, latest + _TICK)
        ordered.append(message if latest == message.created else replace(message, created=latest))
    return ordered
