"""Paragraphs, lists, tables and code blocks as HTML, through markdown-it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from ..html import Html
from . import inline, maths
from .code import code_block

# The page has its own h1 and h2.
_HEADING_SHIFT = 2
_BIDI_BLOCKS = {"p", "ul", "ol", "blockquote", "table", "h3", "h4", "h5", "h6"}


class _Renderer(RendererHTML):
    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        # A blank line between two items would otherwise respace all the items above them.
        token.hidden = False
        if token.type.startswith("heading"):
            token.tag = f"h{min(int(token.tag[1]) + _HEADING_SHIFT, 6)}"
        if token.nesting == 1 and token.tag in _BIDI_BLOCKS and token.level == 0:
            token.attrSet("dir", "auto")
        if alignment := token.attrs.pop("style", None):
            token.attrSet("class", str(alignment).replace("text-align:", "align-"))
        html = super().renderToken(tokens, idx, options, env)
        if token.tag == "table":
            opening = '<div class="table-wrap" tabindex="0">'
            return opening + html if token.nesting == 1 else f"{html}</div>"
        return html

    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if language(token) == "math":
            return maths.formula(maths.restore(token.content), display=True)
        return code_block(maths.restore(token.content), language(token))

    code_block = fence


_markdown = inline.SafeMarkdown(_Renderer).disable(["inline", "text_join"])


def language(fence: Token) -> str:
    return next(iter(fence.info.split()), "")


def parse(protected: str) -> list[Token]:
    """The blocks of a text from `maths.protect`, with their lines already rendered."""
    env: dict[str, Any] = {}
    tokens = _markdown.parse(protected, env)
    for before, token in pairwise(tokens):
        if token.type == "inline":
            in_cell = before.tag in ("th", "td")
            html = inline.render(token.content, in_cell=in_cell, references=env.get("references"))
            token.children = [Token("html_inline", "", 0, content=html)]
    return tokens


def render(tokens: Sequence[Token]) -> Html:
    return Html(maths.restore(_markdown.renderer.render(tokens, _markdown.options, {})))
