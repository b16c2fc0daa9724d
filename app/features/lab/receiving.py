"""The screen that a link opens. Until the user agrees, it runs, stores and fetches nothing."""

import llamatab
from llamatab.formats.sizes import format_size
from llamatab.history import may_run

from ...chat import opening, turns
from ...core import chats, models, places
from ...core.session import Choice, Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Html, h, join
from . import recipe, recipe_view
from .recipe import Recipe
from .shelf import Shelf


class _Opened:
    recipe: Recipe
    origins: dict[str, str]
    """By source, the name of the stored model that came from it."""
    count = 0
    """Tells this link from one that was on screen before it."""


async def enter(session: Session) -> None:
    opened = session.state(_Opened)
    opened.count += 1
    opened.recipe = recipe.decode(session.detail)
    await models.refresh_choices(session)
    stored = await llamatab.store.available()
    opened.origins = {model.source: model.name for model in stored if model.source}


def _its_model(session: Session) -> Choice:
    opened, offered = session.state(_Opened), {each.source: each for each in session.choices}
    name, source = opened.recipe.model, opened.recipe.source
    # A source that is no address is the name of a model that the sender's site bundles.
    is_address = ":" in source
    known = opened.origins.get(source, source if is_address else name)
    if known in offered:
        return offered[known]
    return Choice(source, needs_download=True) if is_address else Choice(name, missing=True)


def _consequences(made: Recipe, model: Choice) -> list[str]:
    size = f" ({format_size(model.size)})" if model.size else ""
    companions = [name for name in ("mmproj", "lora", "draft_model") if name in made.load]
    deeds = [
        made.processors
        and "runs the code below, which can read all your chats and reach the network",
        model.leaves_device and f"sends the messages below to the server {model.label}",
        model.needs_download and not model.leaves_device and f"downloads {model.source}{size}",
        companions and "downloads the files that the settings below name",
        "starts a new chat with these messages and settings",
    ]
    return [deed for deed in deeds if isinstance(deed, str)]


def view(session: Session) -> Html:
    opened, model = session.state(_Opened), _its_model(session)
    own = models.choice(session, session.blank)
    own = own if own and models.is_at_hand(own) and own != model else None
    deeds = _consequences(opened.recipe, model)
    return join(
        widgets.notice(
            [
                "Someone shared this with you, and nothing has run yet. If you allow it, the app:",
                h.ul(map(h.li, deeds), class_="deeds"),
            ],
            tone="warn",
        ),
        recipe_view.view(opened.recipe),
        model.missing
        and widgets.notice(
            f"The model {model.source} is not on this device, and the link cannot say where to get "
            "it. Add its file on the Models page, or use a model that you have.",
            tone="warn",
        ),
        h.div(
            not model.missing
            and widgets.button(
                "Allow and run", call(_run, opened.count, model.source), kind="primary"
            ),
            own
            and widgets.button(
                f"Allow and run with {own.label}", call(_run, opened.count, own.source)
            ),
            widgets.button("Cancel", call(places.go, "chat"), kind="quiet"),
            class_="row",
        ),
    )


async def _run(session: Session, shown: int, source: str) -> None:
    opened = session.state(_Opened)
    turns.require_idle(session)
    if shown != opened.count:
        return
    opened.count += 1  # A double click makes one chat.
    made = opened.recipe
    keys = [await _adopt(session, script) for script in made.processors]
    settings = {"model": source, "load": made.load, "options": made.options, "processors": keys}
    chat = session.history.new(made.system, settings=settings)
    for message in made.messages:
        chat.add(message["role"], message["content"])
    chat.title = chat.title or "From a link"
    await chats.save(session, chat)
    await opening.show(session, chat.id)
    if session.conversation.id == chat.id:
        await models.use(session, source)
    asked = bool(chat.path) and chat.path[-1].role == "user"
    if asked and session.conversation.id == chat.id and not session.busy:
        turns.answer(session)


async def _adopt(session: Session, script: recipe.Json) -> str:
    """The key of a processor with this code, so that opening a link twice adds it once."""
    shelf = session.state(Shelf)
    await shelf.load(session)
    for key, own in shelf.items():
        if own["source"] == script["source"] and may_run(own):
            return key
    return await shelf.add(session, script["name"], script["source"], approved=True)
