"""What happens within a line: links, emphasis, formulas and line breaks in cells."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline.state_inline import Scanned, StateInline
from markdown_it.token import Token

from ..html import escape, h
from . import maths

_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
# Chinese and Japanese put no space after an address, so their punctuation ends one.
_IN_ADDRESS = r'[^\s<>"()\u3000-\u303f\uff00-\uff65]'
_BARE_LINK = re.compile(rf"(https?://(?:{_IN_ADDRESS}|\({_IN_ADDRESS}*\))+(?<![.,;:!?'\]]))")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_LINK_ATTRIBUTES = {"target": "_blank", "rel": "noopener noreferrer"}


class SafeMarkdown(MarkdownIt):
    """For text that nobody vouches for: no raw HTML, and few kinds of link."""

    def __init__(self, renderer: type[RendererHTML]) -> None:
        super().__init__("js-default", {"html": False, "breaks": True}, renderer_cls=renderer)

    def validateLink(self, url: str) -> bool:
        return _SAFE_LINK.match(url.strip()) is not None

    def normalizeLink(self, url: str) -> str:
        return super().normalizeLink(maths.restore(url))


class _Renderer(RendererHTML):
    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if token.tag == "a":
            env["in_link"] = token.nesting == 1
            token.attrs = {**token.attrs, **_LINK_ATTRIBUTES} if token.attrs.get("href") else {}
        return super().renderToken(tokens, idx, options, env)

    def text(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        content = tokens[idx].content
        if env.get("in_link"):
            return escape(content)
        pieces = enumerate(_BARE_LINK.split(content))
        return "".join(
            h.a(p, href=p, **_LINK_ATTRIBUTES) if i % 2 else escape(p) for i, p in pieces
        )

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A link, because fetching an image would tell its host what the chat says."""
        label = f"Image: {tokens[idx].content or tokens[idx].attrs['src']}"
        if env.get("in_link") or not tokens[idx].attrs["src"]:
            return escape(label)
        return h.a(label, href=tokens[idx].attrs["src"], **_LINK_ATTRIBUTES)

    def softbreak(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A displayed formula ends its line by itself, so a break would leave an empty one."""
        before = tokens[max(idx - 1, 0)]
        return "\n" if before.type == "formula" and maths.is_displayed(before.content) else "<br>\n"

    hardbreak = softbreak

    def formula(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return maths.protected_formula(tokens[idx].content)


class _State(StateInline):
    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        """CommonMark wants a space beside `**` at punctuation, and CJK text has no spaces."""
        scanned = super().scanDelims(start, canSplitWord)
        end = start + scanned.length
        before = self.src[start - 1] if start else " "
        after = self.src[end] if end < self.posMax else " "
        if canSplitWord and any(east_asian_width(side) in "WFH" for side in (before, after)):
            return Scanned(not after.isspace(), not before.isspace(), scanned.length)
        return scanned


class _Parser(ParserInline):
    def parse(self, src: str, md: MarkdownIt, env: Any, tokens: list[Token]) -> list[Token]:
        state = _State(src, md, env, tokens)
        self.tokenize(state)
        for rule in self.ruler2.getRules(""):
            rule(state)
        return state.tokens


def _formula(state: StateInline, silent: bool) -> bool:
    found = maths.PROTECTED.match(state.src, state.pos, state.posMax)
    if found:
        state.pos = found.end()
        if not silent:
            state.push("formula", "", 0).content = found[1]
    return found is not None


def _break_in_cell(state: StateInline, silent: bool) -> bool:
    """A cell has no other way to hold two lines. Elsewhere, `<br>` is text like any tag."""
    found = state.env["in_cell"] and _LINE_BREAK.match(state.src, state.pos, state.posMax)
    if found:
        state.pos = found.end()
        if not silent:
            state.push("hardbreak", "br", 0)
    return bool(found)


_markdown = SafeMarkdown(_Renderer)
_markdown.inline = _Parser()
_markdown.inline.add_terminator_char(maths.OPEN)
_markdown.inline.ruler.push("formula", _formula)
_markdown.inline.ruler.push("break_in_cell", _break_in_cell)


def render(source: str, *, in_cell: bool, references: dict[str, Any] | None) -> str:
    """`source` is protected text, and `references` are the links that its message defines."""
    if references:
        return str(_markdown.renderInline(source, {"in_cell": in_cell, "references": references}))
    return _cached(source, in_cell)


@lru_cache(maxsize=256)
def _cached(source: str, in_cell: bool) -> str:
    return str(_markdown.renderInline(source, {"in_cell": in_cell}))
