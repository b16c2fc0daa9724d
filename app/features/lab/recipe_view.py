"""A recipe in full, as both the sender and the receiver of a link see it."""

from collections.abc import Iterable

from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS

from ...ui import widgets
from ...ui.html import Child, h
from .recipe import Recipe

_SPEAKERS = {"system": "System prompt", "user": "Prompt", "assistant": "Reply"}


def view(recipe: Recipe) -> Child:
    said = [("system", recipe.system), *((m["role"], m["content"]) for m in recipe.messages)]
    table, given = LOAD_OPTIONS | REQUEST_OPTIONS, recipe.options | recipe.load
    settings = [
        ("Model", recipe.model),
        ("From", recipe.source != recipe.model and recipe.source),
        *((table[name].label, table[name].kind.to_text(value)) for name, value in given.items()),
    ]
    return [
        [
            widgets.section(
                f"Processor: {script['name']}",
                h.pre(_unhidden(script["source"]), class_="output", dir="ltr"),
            )
            for script in recipe.processors
        ],
        any(text for _, text in said)
        and widgets.section("Messages", _facts((_SPEAKERS[role], text) for role, text in said)),
        widgets.section("Settings", _facts(settings)),
    ]


def _facts(rows: Iterable[tuple[str, Child]]) -> Child:
    return widgets.facts((name, text and h.bdi(text, class_="verbatim")) for name, text in rows)


def _unhidden(source: str) -> str:
    """Control characters could make code look other than it runs, so they are spelt out."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in source)
