"""What an object's `_repr_html_` or `_repr_svg_` gives, rebuilt from harmless parts only.

Such markup may quote a model or a file. So it gets no script, link, form, id or class, and SVG is
shown as an image, in which nothing runs or loads.
"""

import base64
import re
from html.parser import HTMLParser

from ...ui.html import Html, element, escape, h, join

MAX_CHARACTERS = 1_000_000
_DEEPEST = 100

_TAG_NAMES = """b blockquote br caption code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i img
ins li mark ol p pre s small span strong sub summary sup table tbody td tfoot th thead tr u ul"""
_TAGS = frozenset(_TAG_NAMES.split())
_EMPTY = frozenset({"br", "hr", "img"})
_UNSEEN = frozenset({"script", "style", "template", "title"})
_ATTRIBUTES = frozenset({"alt", "colspan", "dir", "height", "open", "rowspan", "title", "width"})
# static/css/console.css applies each of these from the variable of that name.
_STYLES = frozenset(
    {"background", "color", "font-style", "font-weight", "text-align", "white-space"}
)
_PLAIN_VALUE = re.compile(r"[\w#-]+|(?:rgb|hsl)a?\([\d\s.,%/]+\)")


def markup_of(value: object) -> Html | None:
    """None for a value that has no such method, or whose method gives no text."""
    for method in ("_repr_html_", "_repr_svg_"):
        if hasattr(type(value), method) and isinstance(text := getattr(value, method)(), str):
            if len(text) > MAX_CHARACTERS:
                return h.p(f"This is over {MAX_CHARACTERS:,} characters. Show a part of it.")
            return rebuilt(text)
    return None


def rebuilt(markup: str) -> Html:
    builder = _Builder()
    builder.feed(_with_svg_as_images(markup))
    return builder.finish()


def _with_svg_as_images(markup: str) -> str:
    """Before parsing, which would lose the letter case that SVG's names need."""
    parts, depth, start = [], 0, 0
    for tag in re.finditer(r"<svg\b[^<>]*(?<!/)>|</svg\s*>", markup):
        opens = not tag[0].startswith("</")
        if opens and depth == 0:
            parts.append(markup[start : tag.start()])
            start = tag.start()
        elif not opens and depth == 1:
            parts.append(_image(markup[start : tag.end()]))
            start = tag.end()
        depth = max(depth + (1 if opens else -1), 0)
    return "".join([*parts, markup[start:]])


def _image(svg: str) -> str:
    if "xmlns=" not in svg.partition(">")[0]:
        svg = svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    data = base64.b64encode(svg.encode(errors="replace")).decode()
    return f'<img src="data:image/svg+xml;base64,{data}">'


def _kept(tag: str, given: dict[str, str]) -> dict[str, object]:
    kept: dict[str, object] = {name: given[name] for name in given if name in _ATTRIBUTES}
    styles = {}
    for rule in given.get("style", "").lower().split(";"):
        name, _, value = (part.strip() for part in rule.partition(":"))
        name = "background" if name == "background-color" else name
        if name in _STYLES and _PLAIN_VALUE.fullmatch(value):
            styles[f"rich-{name}"] = value
    if tag == "img":
        inline = given.get("src", "").startswith("data:image/")
        kept = {"alt": "A picture", **kept, "src": given["src"] if inline else None}
    return kept | {"css_vars": styles or None}


class _Builder(HTMLParser):
    """Writes every tag anew, and closes each one that it opens."""

    def __init__(self) -> None:
        super().__init__()
        self._open: list[tuple[str, dict[str, object], list[Html]]] = [("", {}, [])]
        self._unseen: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen or tag in _UNSEEN:
            self._unseen = self._unseen or tag
        elif tag in _TAGS and len(self._open) < _DEEPEST:
            if self._open[-1][0] == tag and tag in ("li", "p", "td", "th"):
                self._close()
            self._open.append((tag, _kept(tag, {name: value or "" for name, value in attrs}), []))
            if tag in _EMPTY:
                self._close()

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = None if tag == self._unseen else self._unseen
        elif any(name == tag for name, _, _ in self._open):
            while self._close() != tag:
                pass

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._open[-1][2].append(Html(escape(data)))

    def _close(self) -> str:
        tag, attributes, children = self._open.pop()
        # In badly nested markup, a browser would take "</div>" for the end of one of ours.
        safe = "section" if tag == "div" else tag
        self._open[-1][2].append(element(safe, children, **attributes))
        return tag

    def finish(self) -> Html:
        self.close()
        while len(self._open) > 1:
            self._close()
        return join(self._open[0][2])
