"""The messages of a conversation, their branches, and the branch that is selected."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..errors import OptionError
from .message import Message


class Tree:
    """Iterates over every message of every branch, each after its parent."""

    def __init__(self) -> None:
        self._nodes: dict[str, Message] = {}
        self._children: dict[str | None, list[str]] = {}
        self.leaf: str | None = None
        """The last message of the selected branch."""

    def __iter__(self) -> Iterator[Message]:
        return self._descendants(None)

    def __contains__(self, message_id: object) -> bool:
        return message_id in self._nodes

    def __getitem__(self, message_id: str) -> Message:
        if message_id not in self._nodes:
            raise OptionError(f"This conversation has no message {message_id!r}. See `chat.path`.")
        return self._nodes[message_id]

    @property
    def path(self) -> list[Message]:
        """The selected branch, oldest first."""
        return self.path_to(self.leaf)

    def path_to(self, message_id: str | None) -> list[Message]:
        path = []
        while message_id is not None:
            path.append(self[message_id])
            message_id = path[-1].parent
        return path[::-1]

    def siblings(self, message_id: str) -> list[Message]:
        """The versions of a message, itself included, oldest first."""
        return [self._nodes[child] for child in self._children[self[message_id].parent]]

    def select(self, message_id: str) -> None:
        """Show the branch through this message: the newest, unless one is already selected."""
        if self[message_id] not in self.path:
            self.leaf = self._newest_leaf(message_id)

    def update(self, message_id: str, **fields: Any) -> Message:
        """Change a message where it stands, making no branch."""
        if fields.keys() & {"id", "parent"}:
            raise OptionError("A message's id and parent cannot change. Add a new message.")
        self._nodes[message_id] = replace(self[message_id], **fields)
        return self._nodes[message_id]

    def annotate(self, message_id: str, **meta: Any) -> Message:
        """Add JSON values to a message's `meta`."""
        return self.update(message_id, meta={**self[message_id].meta, **meta})

    def remove(self, message_id: str) -> None:
        """Delete a message and all that follows it."""
        message = self[message_id]
        for gone in [message, *self._descendants(message_id)]:
            del self._nodes[gone.id]
            self._children.pop(gone.id, None)
        self._children[message.parent].remove(message_id)
        if self.leaf not in self._nodes:
            self.leaf = self._newest_leaf(message.parent)

    def restore(self, messages: Iterable[Message], leaf: str | None = None) -> None:
        """Replace the whole tree. A message whose parent is missing, or that closes a cycle,
        starts a branch at the top. Without a known `leaf`, the newest is selected."""
        self._nodes = {m.id: m for m in sorted(messages, key=lambda message: message.created)}
        rooted: set[str] = set()
        for message in list(self._nodes.values()):
            climbed = {message.id}
            message = self._nodes[message.id]
            while message.parent is not None and message.parent not in rooted:
                if message.parent in climbed or message.parent not in self._nodes:
                    self._nodes[message.id] = replace(message, parent=None)
                    break
                climbed.add(message.parent)
                message = self._nodes[message.parent]
            rooted |= climbed
        self._children = {}
        for message in self._nodes.values():
            self._children.setdefault(message.parent, []).append(message.id)
        self.leaf = self._newest_leaf(leaf if leaf in self._nodes else None)

    def _attach(self, message: Message) -> Message:
        if not message.id or message.id in self._nodes:
            raise OptionError(f"The id {message.id!r} is empty or taken. Leave it out to get one.")
        # Browsers round their clocks, and `created` must order the versions of a message.
        if self._nodes:
            latest = next(reversed(self._nodes.values())).created
            message = replace(message, created=max(message.created, latest + 0.001))
        self._nodes[message.id] = message
        self._children.setdefault(message.parent, []).append(message.id)
        self.leaf = message.id
        return message

    def _descendants(self, message_id: str | None) -> Iterator[Message]:
        pending = self._children.get(message_id, [])[::-1]
        while pending:
            message = self._nodes[pending.pop()]
            yield message
            pending += self._children.get(message.id, [])[::-1]

    def _newest_leaf(self, message_id: str | None) -> str | None:
        leaves = [m for m in self._descendants(message_id) if not self._children.get(m.id)]
        return max(reversed(leaves), key=lambda leaf: leaf.created).id if leaves else message_id
