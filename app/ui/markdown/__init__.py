"""Messages as HTML. The libraries behind it load on first need."""

from .text import Stream, markdown, prepare

__all__ = ["Stream", "markdown", "prepare"]
