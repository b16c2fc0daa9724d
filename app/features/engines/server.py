"""Connecting to an OpenAI-compatible server."""

from __future__ import annotations

from ...core import fields, models, places
from ...core.session import Session
from ...ui.actions import Event, call
from ...ui.html import Html, h
from ...ui.widgets import badge, button, field, icon_button, notice, section

_PREFIX = "server:"


def form(session: Session) -> Html:
    address = fields.line(
        session,
        "server/address",
        type="url",
        name="address",
        required=True,
        placeholder="http://127.0.0.1:8080",
    )
    model = fields.line(session, "server/model", name="remote_model")
    known = [_row(session, choice.source) for choice in session.choices if choice.leaves_device]
    return section(
        "A server",
        notice(
            "With a server, your messages and attachments leave this device. "
            "Processors and the token view cannot run there.",
            tone="warn",
        ),
        known and h.ul(known, class_="list", aria_label="Servers"),
        h.form(
            field("Server address", address),
            field(
                "API key",
                h.input(type="password", name="api_key", autocomplete="off"),
                "If the server needs one. It stays in this browser, and no export holds it. "
                "Leave it empty to use the key that you gave this server before.",
            ),
            field("Model on the server", model, "By default, its first."),
            h.div(button("Connect", disabled=session.loading is not None)),
            on_submit=_connect,
            class_="stack",
        ),
        hint="For models that outgrow a tab: llama-server, vLLM or any OpenAI-compatible API.",
    )


def _row(session: Session, source: str) -> Html:
    address = source.removeprefix(_PREFIX)
    return h.li(
        h.div(address, class_="grow truncate"),
        badge("In use", "ok")
        if session.conversation.settings.get("model") == source
        else button("Use", call(_use, source), aria_label=f"Use {address}"),
        icon_button(
            "trash",
            f"Forget {address}",
            call(_forget, source),
            data_confirm=f"Forget {address} and its key?",
            disabled=session.busy,
        ),
    )


async def _connect(session: Session, event: Event) -> None:
    given = {"remote_model": event.form["remote_model"].strip() or None}
    if key := event.form["api_key"].strip():
        given["api_key"] = key
    source = _PREFIX + event.form["address"].strip().rstrip("/")
    go_to_chat = places.way_to_chat(session)
    await models.use(session, source, **given)
    await session.drafts.erase("server")
    go_to_chat()


async def _use(session: Session, source: str) -> None:
    go_to_chat = places.way_to_chat(session)
    await models.use(session, source)
    go_to_chat()


async def _forget(session: Session, source: str) -> None:
    await models.forget(session, source)
