"""The Share screen, which makes a link. Its address ends in a chat's and a reply's ids."""

import re
from typing import NamedTuple

import llamatab
from llamatab.conversation import Conversation, Message
from llamatab.environment import current
from llamatab.errors import LlamatabError

from ...chat import opening, turns
from ...core import chats, models, places, records
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html, h, join
from . import exploring, recipe, recipe_view
from .recipe import Json, Recipe
from .replies import fingerprint
from .shelf import Shelf, seed_of


class _Link(NamedTuple):
    recipe: Recipe
    address: str
    stale: tuple[str, str] | None
    """The chat and the reply, if the link will not write that reply."""


class _Made:
    link: _Link


async def enter(session: Session) -> None:
    chat_id, _, message_id = session.detail.partition("/")
    chat = await chats.find(session, chat_id) if chat_id else session.conversation
    if message_id and message_id not in chat:
        raise LlamatabError("That reply is no longer in its chat.")
    last = next((each for each in chat.path[-1:] if each.role == "assistant"), None)
    reply, shelf = chat[message_id] if message_id else last, session.state(Shelf)
    await shelf.load(session)
    await models.refresh_choices(session)
    plain = reply and exploring.side_of(reply) == "without"
    keys = [] if plain else shelf.switched_on(session, chat)
    if not all(key in shelf for key in keys):
        raise LlamatabError("One of this chat's processors is not in this browser. Switch it off.")
    made = await _recipe(session, chat, reply, keys)
    same = reply and reply.meta.get("made_with") == fingerprint(session, chat, keys)
    address = f"{(await current()).site_url}#/link/{recipe.encode(made)}"
    stale = (chat.id, reply.id) if reply and not same else None
    session.state(_Made).link = _Link(made, address, stale)


async def _recipe(
    session: Session, chat: Conversation, reply: Message | None, keys: list[str]
) -> Recipe:
    if not (chosen := models.choice(session, chat)):
        raise LlamatabError("This chat has no model yet. Choose one, and share it then.")
    stored = {model.name: model.source or "" for model in await llamatab.store.available()}
    stored |= {m["name"]: m.get("source", m["name"]) for m in session.site.get("models", [])}
    own = records.table(await records.read(session, "model", chosen.source, Json()), "load")
    seed = reply.meta.get("seed") if reply else None
    options = _travelling(chats.options_of(chat, "options"))
    scripts = (session.state(Shelf)[key] for key in keys)
    return Recipe(
        model=_without_secrets(chosen.source),
        source=_without_secrets(stored.get(chosen.source, chosen.source)),
        load=_travelling(own | chats.options_of(chat, "load")),
        options=options | {"seed": seed if isinstance(seed, int) else seed_of(chat)},
        system=chat.system,
        messages=_messages(session, chat, reply),
        processors=[{"name": script["name"], "source": script["source"]} for script in scripts],
    )


def _messages(session: Session, chat: Conversation, reply: Message | None) -> list[Json]:
    """What came before the reply. A chat that has not begun shares what its box holds."""
    path = [m for m in chat.path_to(reply.parent if reply else chat.leaf) if m.status != "refused"]
    # What a panel adds to a chat is in the setting of the panel's name.
    panels = (place for place in places.offered(session).values() if place.name != Shelf.setting)
    extras = [place.title.lower() for place in panels if chat.settings.get(place.name)]
    extras += ["files"] * any(message.attachments for message in path)
    extras += ["tools"] * any(message.role == "tool" for message in path)
    if extras:
        raise LlamatabError(
            f"A link holds only text and processors, and this chat uses {extras[0]}. "
            "Export the chat from its menu instead."
        )
    if chat.leaf is None:
        typed = session.drafts.get(session.scope, "").strip("\n")
        return [{"role": "user", "content": typed}] if typed.strip() else []
    return [{"role": message.role, "content": message.text} for message in path]


def _travelling(options: Json) -> Json:
    return {name: value for name, value in options.items() if recipe.may_travel(name)}


def _without_secrets(source: str) -> str:
    """An address may hold a password, or a token in its query."""
    return re.sub(r"(?<=://)(?:[^/]*@)?([^?#]*).*", r"\1", source, flags=re.DOTALL)


def view(session: Session) -> Html:
    link = session.state(_Made).link
    box = h.input(value=link.address, readonly=True, id="share-link", aria_label="Link")
    return join(
        h.p(
            "The link holds all that you see below, and anyone who has it can read that. "
            "Whoever opens it sees the same, and is asked before anything runs."
        ),
        _caveats(link),
        h.div(box, widgets.button("Copy link", _copy, kind="primary", symbol="copy"), class_="row"),
        recipe_view.view(link.recipe),
    )


def _caveats(link: _Link) -> Child:
    if not llamatab.source_kind(link.recipe.source).local:
        return widgets.notice(
            "The link names your server, but holds no key. A server may not repeat a reply.",
            tone="warn",
        )
    return [
        link.stale
        and widgets.notice(
            "This link may give another reply than yours, which was not written in one go with "
            "the settings and the code below.",
            widgets.button("Answer again", call(_answer_again, *link.stale)),
            tone="warn",
        ),
        not link.recipe.source
        and widgets.notice(
            f"{link.recipe.model} came from a file, so others need that file too.", tone="warn"
        ),
    ]


def _copy(session: Session) -> None:
    session.page.command("copy", text=session.state(_Made).link.address)
    session.page.toast("Copied", seconds=2)


async def _answer_again(session: Session, chat_id: str, message_id: str) -> None:
    await opening.show(session, chat_id, message_id)
    await turns.regenerate(session, message_id)
