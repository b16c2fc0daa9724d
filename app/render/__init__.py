"""Messages as HTML, and files as attachments. The libraries behind both load on first need."""

from .files import attachment, check_size
from .text import Stream, markdown, prepare

__all__ = ["Stream", "attachment", "check_size", "markdown", "prepare"]
