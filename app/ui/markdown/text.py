"""A whole message as safe HTML."""

import re

from .. import wheels
from ..html import Html, h, join

# Text without any of these reads the same as Markdown, so a plain chat never loads the parser.
_MARKUP = re.compile(
    r"[*_`~|\\$\[<&\r\0]|://|^[^\S\n]|[^\S\n]\n|^(?:[-+=#>]|\d+[.)])", re.MULTILINE
)


async def prepare(text: str) -> bool:
    """Load what `text` needs. True if something was loaded, so earlier HTML may be plainer."""
    if not _MARKUP.search(text):
        return False
    has_code = "```" in text or "~~~" in text
    return await wheels.load("markdown-it-py", *["pygments"] * has_code)


def markdown(text: str) -> Html:
    """Never fails: what `prepare` has not loaded yet stays plain text."""
    if not needs_parser(text):
        return join(paragraphs(text))
    from . import blocks, maths

    return blocks.render(blocks.parse(maths.protect(with_unix_lines(text))))


def needs_parser(text: str) -> bool:
    return wheels.ready("markdown-it-py") and _MARKUP.search(text) is not None


def with_unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def paragraphs(text: str) -> list[Html]:
    split = [lines.split("\n") for lines in re.split(r"\n{2,}", text.strip()) if lines]
    return [
        join(h.p(first, [[h.br(), "\n", line] for line in rest], dir="auto"), "\n")
        for first, *rest in split
    ]
