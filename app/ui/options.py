"""A form control for a row of the library's option table."""

from typing import Any

from llamatab.options import Option
from llamatab.options.kinds import Choice, Structure, Switch, Text

from .html import Html, h


def text_of(option: Option, values: dict[str, Any]) -> str:
    return option.kind.to_text(values[option.name]) if option.name in values else ""


def read(option: Option, text: str, called: str | None = None) -> Any:
    """What was typed as the option's value, or None for its default."""
    return option.read(text, called or option.label) if text.strip() else None


def control(
    option: Option, text: str, *, choices: list[str] | None = None, **attributes: object
) -> Html:
    """A menu, a line or a box, as the option's kind needs. `choices` makes any option a menu."""
    kind = option.kind
    own = kind.choices if isinstance(kind, Choice | Structure) else ()
    offered = choices or (("on", "off") if isinstance(kind, Switch) else own)
    if offered and text in ("", *offered):
        return h.select(
            h.option(f"Default ({option.default})" if option.default else "Default", value=""),
            [h.option(choice, value=choice, selected=choice == text) for choice in offered],
            **attributes,
        )
    attributes |= {"spellcheck": False, "autocomplete": "off", "autocapitalize": "off"}
    if isinstance(kind, Structure):
        example = f"such as {kind.example}"
        return h.textarea(text, rows=2, class_="mono", placeholder=example, **attributes)
    if isinstance(kind, Text) and kind.multiline:
        return h.textarea(text, rows=4, class_="mono", placeholder=option.default, **attributes)
    return h.input(value=text, placeholder=option.default, **attributes)
