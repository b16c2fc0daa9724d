"""LaTeX as MathML, which browsers lay out by themselves."""

from __future__ import annotations

import re
from contextlib import suppress
from html import unescape
from typing import TYPE_CHECKING

from .. import wheels
from ..html import Html, element, h

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_LONGEST_FORMULA = 4000
_DEEPEST = 60
# The converter passes on links, styles and markup from its input, so only these are kept.
_TAGS = re.compile(
    "math|m(enclose|frac|i|n|o|over|padded|phantom|root|row|space|sqrt|style|sub|subsup|sup"
    "|table|td|text|tr|under|underover)"
)
_ATTRIBUTES = re.compile(
    "accent|accentunder|columnalign|display|displaystyle|fence|form|largeop|linethickness|lspace"
    "|mathvariant|maxsize|minsize|movablelimits|notation|rspace|scriptlevel|stretchy|width"
)


def formula(source: str, *, block: bool) -> Html:
    """What cannot be converted is shown as it was written."""
    markup = h.code(source.strip())
    if wheels.ready("latex2mathml") and len(source) <= _LONGEST_FORMULA:
        from latex2mathml.converter import convert_to_element

        with suppress(Exception):  # The converter's errors share no base class.
            markup = _markup(convert_to_element(source, display="block" if block else "inline"))
    return h.span(markup, class_="maths-block", tabindex=0, dir="ltr") if block else markup


def _markup(node: Element, depth: int = 0) -> Html:
    if depth > _DEEPEST:
        raise RecursionError
    attributes = {name: value for name, value in node.attrib.items() if _ATTRIBUTES.fullmatch(name)}
    tag = node.tag if _TAGS.fullmatch(node.tag) else "mrow"
    return element(
        tag, unescape(node.text or ""), [_markup(child, depth + 1) for child in node], **attributes
    )
