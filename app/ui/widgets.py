"""The pieces that every screen is made of, so that all of them look and behave alike."""

from collections.abc import Iterable
from typing import Literal

from .html import Child, Html, h

Tone = Literal["info", "ok", "warn", "error"]


def icon(name: str) -> Html:
    """A symbol from the sprite in index.html."""
    return h.svg(h.use(href=f"#i-{name}"), class_="icon", aria_hidden=True)


def button(
    label: Child,
    on_click: object = None,
    *,
    kind: Literal["plain", "primary", "quiet", "danger"] = "plain",
    symbol: str | None = None,
    **attributes: object,
) -> Html:
    """Without `on_click`, it submits its form."""
    attributes.setdefault("type", "button" if on_click else "submit")
    return h.button(
        symbol and icon(symbol), label, class_=["button", kind], on_click=on_click, **attributes
    )


def icon_button(
    symbol: str, label: str, on_click: object, *, kind: str = "", **attributes: object
) -> Html:
    attributes.setdefault("type", "button")
    return h.button(
        icon(symbol),
        class_=["icon-button", kind],
        aria_label=label,
        title=label,
        on_click=on_click,
        **attributes,
    )


def file_button(label: str, on_files: object, **attributes: object) -> Html:
    """Opens the file picker. The action finds the choice in `event.files`, and must check it.

    The picker has no `accept`: iOS greys out every file for an extension that it does not know.
    """
    picker = h.input(type="file", class_="sr-only", multiple=True, on_change=on_files, **attributes)
    return h.label(icon("upload"), label, picker, class_="button plain")


def field(label: Child, control: Html, hint: Child = None, *, error: str | None = None) -> Html:
    return h.div(
        h.label(h.span(label, class_="field-label"), control),
        hint and h.p(hint, class_="hint"),
        error and h.p(error, class_="field-error", role="alert"),
        class_="field",
    )


def switch(label: Child, checked: bool, on_change: object) -> Html:
    box = h.input(type="checkbox", role="switch", checked=checked, on_change=on_change)
    return h.label(box, h.span(label), class_="switch")


def badge(text: Child, tone: Tone | None = None) -> Html:
    return h.span(text, class_=["badge", tone])


def notice(text: Child, *buttons: Child, tone: Tone = "info") -> Html:
    return h.div(
        icon({"info": "info", "ok": "check"}.get(tone, "alert")),
        h.div(text, class_="notice-text"),
        any(buttons) and h.div(buttons, class_="row"),
        class_=["notice", tone],
        role="alert" if tone == "error" else "status",
    )


def progress(label: str, fraction: float) -> Html:
    return h.progress(value=f"{fraction:.3f}", max=1, aria_label=label)


def section(title: str, *children: Child, hint: Child = None) -> Html:
    return h.section(h.h2(title), hint and h.p(hint, class_="hint"), children, class_="section")


def facts(rows: Iterable[tuple[Child, Child]]) -> Html:
    """Names beside their values. A row without a value is left out."""
    return h.dl(([h.dt(name), h.dd(value)] for name, value in rows if value), class_="facts")


def empty(title: str, advice: Child, *buttons: Child) -> Html:
    """Stands in for a list with nothing in it, and says what to do next."""
    return h.div(
        h.p(title, class_="empty-title"),
        h.p(advice),
        any(buttons) and h.div(buttons, class_="row"),
        class_="empty",
    )
