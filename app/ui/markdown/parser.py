"""markdown-it, set up for text that nobody vouches for: no raw HTML, no images, few links."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

from .. import wheels
from ..html import Html, escape, h
from .code import code_block
from .maths import formula

_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_BARE_LINK = re.compile(r"""(https?://(?:[^\s<>"()]|\([^\s<>"()]*\))+(?<![.,;:!?'\]]))""")
_BRACKET_MATHS = re.compile(r"\\\((.{1,4000}?)\\\)|\\\[(.{1,4000}?)\\\]", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n")
_LINK_ATTRIBUTES = {"target": "_blank", "rel": "noopener noreferrer"}
# The page has its own h1 and h2.
_HEADING_SHIFT = 2
_BIDI_BLOCKS = {"p", "ul", "ol", "blockquote", "table", "h3", "h4", "h5", "h6"}


class _Renderer(RendererHTML):
    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if token.type.startswith("heading"):
            token.tag = f"h{min(int(token.tag[1]) + _HEADING_SHIFT, 6)}"
        if token.nesting == 1 and token.tag in _BIDI_BLOCKS and token.level == 0:
            token.attrSet("dir", "auto")
        if alignment := token.attrs.pop("style", None):
            token.attrSet("class", str(alignment).replace("text-align:", "align-"))
        if token.tag == "a":
            env["in_link"] = token.nesting == 1
            token.attrs = {**token.attrs, **_LINK_ATTRIBUTES} if token.attrs.get("href") else {}
        html = super().renderToken(tokens, idx, options, env)
        if token.tag == "table":
            opening = '<div class="table-wrap" tabindex="0">'
            return opening + html if token.nesting == 1 else f"{html}</div>"
        return html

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

    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        language = next(iter(token.info.split()), "")
        growing = env.get("growing") and all(later.nesting < 0 for later in tokens[idx + 1 :])
        return code_block(token.content, language, growing=bool(growing))

    code_block = fence


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return _SAFE_LINK.match(url.strip()) is not None


def _bracket_maths(state: StateInline, silent: bool) -> bool:
    found = _BRACKET_MATHS.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("math_inline" if found[1] else "math_inline_double", "math", 0)
        token.content = found[1] or found[2]
    state.pos = found.end()
    return True


def _render_maths(renderer: object, tokens: Sequence[Token], idx: int, *_: object) -> str:
    return formula(tokens[idx].content, block=tokens[idx].type != "math_inline")


def _configured() -> MarkdownIt:
    parser = _Markdown("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)
    # Without spaces or digits beside the dollar signs, "$5 or $10" stays a price.
    parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )
    parser.inline.ruler.before("escape", "bracket_maths", _bracket_maths)
    for kind in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(kind, _render_maths)
    return parser


# Two passes, so that the finished lines of a growing list or table come from a cache.
_inlines = _configured()
_blocks = _configured().disable(["inline", "text_join"])


@lru_cache(maxsize=256)
def _inline(source: str, maths_ready: bool) -> str:
    return str(_inlines.renderInline(source))


def render(text: str, *, growing: bool = False) -> Html:
    env: dict[str, object] = {"growing": growing}
    tokens = _blocks.parse(text, env)
    for token in tokens:
        if token.type == "inline":
            if "references" in env:
                html = _inlines.renderInline(token.content, env)
            else:
                html = _inline(token.content, wheels.ready("latex2mathml"))
            token.children = [Token("html_inline", "", 0, content=html)]
    return Html(_blocks.renderer.render(tokens, _blocks.options, env))


def last_block_start(text: str) -> int:
    """The offset of the last top-level block."""
    starts = [token.map[0] for token in _blocks.parse(text) if token.level == 0 and token.map]
    if len(starts) < 2:
        return 0
    return [line_end.end() for line_end in _LINE_END.finditer(text)][starts[-1] - 1]
