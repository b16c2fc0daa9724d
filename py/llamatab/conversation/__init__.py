"""A chat as a tree of messages, which fits itself into a model's context window."""

from ..stats import Stats
from .chat import Conversation
from .message import Attachment, Message
from .window import Window

__all__ = ["Attachment", "Conversation", "Message", "Stats", "Window"]
