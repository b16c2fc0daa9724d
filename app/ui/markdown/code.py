"""Code blocks, highlighted by Pygments."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from .. import wheels
from ..html import Child, Html, h

# Past this many characters, colour is not worth the wait.
_MOST_HIGHLIGHTED = 30_000


def code_block(source: str, language: str = "") -> Html:
    source = source.removesuffix("\n")
    coloured = language and len(source) <= _MOST_HIGHLIGHTED and wheels.ready("pygments")
    return _frame(_highlight(source, language) if coloured else source, language)


def growing_code_block(lines: Iterable[str], language: str) -> Html:
    """Plain, because colouring at each token would slow the reply. Each line is an element."""
    return _frame(
        [line if isinstance(line, Html) else h.span(line, class_="line") for line in lines],
        language,
    )


def _frame(body: Child, language: str) -> Html:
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
