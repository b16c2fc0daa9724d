"""Messages as HTML. The libraries behind it load on first need."""

from .live import Live
from .text import markdown, prepare

__all__ = ["Live", "markdown", "prepare"]
