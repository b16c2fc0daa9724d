"""Remembers where a chat was last read under each version of a message."""

from llamatab.conversation import Conversation

from . import records

_SETTING = "branches"
"""The ends of the branches that were on show, the latest first."""
_MOST = 50


def remember(chat: Conversation) -> None:
    path = chat.path
    if any(len(chat.siblings(message.id)) > 1 for message in path):
        shown = {message.id for message in path}
        others = [end for end in _ends(chat) if end not in shown]
        chat.settings[_SETTING] = [chat.leaf, *others][:_MOST]


def select(chat: Conversation, message_id: str) -> None:
    """Show the branch through a message that was on show last, or else the newest."""
    remember(chat)
    through = (end for end in _ends(chat) if chat[message_id] in chat.path_to(end))
    chat.select(next(through, message_id))


def _ends(chat: Conversation) -> list[str]:
    return [end for end in records.names(chat.settings.get(_SETTING)) if end in chat]
