"""Code blocks, highlighted by Pygments."""

from functools import lru_cache
from typing import Any

from .. import wheels
from ..html import Html, h

# Past this many characters, colour is not worth the wait.
_MOST_HIGHLIGHTED = 30_000


def code_block(source: str, language: str = "", *, growing: bool = False) -> Html:
    """A `growing` block stays plain: colouring it at each token would slow the reply."""
    source = source.removesuffix("\n")
    coloured = language and not growing and len(source) <= _MOST_HIGHLIGHTED
    body = _highlight(source, language) if coloured and wheels.ready("pygments") else source
    return h.div(
        h.div(
            h.span(language[:40]),
            h.button("Copy", type="button", data_copy=True, aria_label="Copy code"),
            class_="code-bar",
        ),
        h.pre(h.code(body), tabindex=0),
        class_="code",
        dir="ltr",
    )


@lru_cache(maxsize=16)
def _highlight(source: str, language: str) -> str:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter

    lexer = _lexer(language.lower())
    if lexer is None:
        return source
    return Html(highlight(source + "\n", lexer, HtmlFormatter(nowrap=True)).removesuffix("\n"))


@lru_cache(maxsize=64)
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None
