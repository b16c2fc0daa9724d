"""Markup as nested calls: `h.p("a < b", class_="muted")`. Every plain string is escaped."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from . import actions

_VOID = frozenset({"br", "col", "hr", "img", "input", "source", "wbr"})


class Html(str):
    """Markup that is already safe. Wrap a string in it only if a renderer has escaped it."""

    __slots__ = ()


Child: TypeAlias = "str | int | float | bool | Iterable[Child] | None"


def escape(text: str) -> str:
    return (
        text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    )


def join(*children: Child) -> Html:
    """Several children as one fragment. `None` and booleans vanish, so `ok and h.p()` works."""
    parts: list[str] = []
    for child in children:
        if isinstance(child, Html):
            parts.append(child)
        elif child is None or isinstance(child, bool):
            continue
        elif isinstance(child, str | int | float):
            parts.append(escape(str(child)))
        else:
            parts.append(join(*child))
    return Html("".join(parts))


def _attribute(name: str, value: object) -> str:
    name = name.rstrip("_").replace("_", "-")
    if value is None:
        return ""
    if name.startswith("on-"):
        name, value = f"data-{name}", actions.encode(value)
    elif name == "css-vars":
        # The Content-Security-Policy forbids style attributes, so the page sets these itself.
        name, value = "data-css-vars", json.dumps(value)
    elif isinstance(value, bool):
        if not name.startswith("aria-") and name != "spellcheck":
            return f" {name}" if value else ""
        value = str(value).lower()
    elif isinstance(value, list | tuple):
        value = " ".join(filter(None, value))
    return f' {name}="{escape(str(value))}"'


def element(tag: str, /, *children: Child, **attributes: object) -> Html:
    opening = f"<{tag}{''.join(_attribute(*pair) for pair in attributes.items())}>"
    if tag in _VOID:
        return Html(opening)
    # A parser drops the first newline in these two, which would otherwise be the user's.
    newline = "\n" if tag in ("pre", "textarea") else ""
    return Html(f"{opening}{newline}{join(*children)}</{tag}>")


class _Tags:
    def __getattr__(self, tag: str) -> Callable[..., Html]:
        build = partial(element, tag.rstrip("_"))
        setattr(self, tag, build)
        return build


h = _Tags()
