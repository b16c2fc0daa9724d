"""What the chat says when it has no reply to show: the first run, a wait, or a failure."""

from llamatab.formats.sizes import format_size

from ..core import models, places
from ..core.feature import features
from ..core.session import Choice, Session
from ..ui.actions import call
from ..ui.html import Child, Html, h, join
from ..ui.widgets import button, empty, icon, notice
from . import live, opening, turns


def welcome_view(session: Session) -> Html:
    if session.conversation.leaf is not None or session.visible_turn:
        return Html()
    chosen = models.choice(session)
    place = "on a server" if chosen and chosen.leaves_device else "in this browser tab"
    return join(
        h.h2("What is on your mind?"),
        h.p(f"Chat with a language model that runs {place}.", class_="muted"),
        [feature.welcome(session) for feature in features(session)],
        session.choices_known and _first_steps(session, chosen),
    )


def _first_steps(session: Session, chosen: Choice | None) -> Child:
    if chosen and not chosen.needs_download:
        return None
    more = not session.in_box and [each.first_steps(session, chosen) for each in features(session)]
    if chosen is None:
        choose = places.link(session, "models", "Choose a model")
        nothing = empty(
            "No model yet",
            "Download one, or open a GGUF file that you have.",
            choose and button(*choose, kind="primary"),
            [
                button(f"Use the server {server.label}", call(models.pick, server.source))
                for server in session.choices
            ],
        )
        return [more, nothing]
    size = f" ({format_size(chosen.size)})" if chosen.size else ""
    download = f"Your first message downloads {chosen.source}{size}. This browser then keeps it."
    other = places.link(session, "models", "Choose another model")
    return [
        h.ul(
            _promise("lock", "Nothing you write leaves this device", "No account, and no server."),
            _promise("download", "One download, then it works offline", download),
            class_="list",
        ),
        not session.loading
        and h.div(
            button("Download now", _load_now, symbol="download"),
            other and button(*other, kind="quiet"),
            class_="row",
        ),
        not session.loading and more,
    ]


def _promise(symbol: str, title: str, detail: str) -> Html:
    return h.li(icon(symbol), h.div(h.strong(title), h.p(detail, class_="muted")), class_="promise")


def pending_view(session: Session) -> Html:
    """What stands between the last message and the composer."""
    chosen = models.choice(session)
    return join(_progress_or_failure(session, chosen), _remote_warning(session, chosen))


def _progress_or_failure(session: Session, chosen: Choice | None) -> Child:
    chat = session.conversation
    if session.visible_turn:
        return None
    if session.turn:
        show = button("Show it", call(_show, session.turn.conversation.id))
        return notice("A reply is being written in another chat.", show)
    if session.loading:
        cancel = button("Cancel", turns.stop, kind="quiet")
        return h.div(h.div(live.loading_view(session.loading), class_="grow"), cancel, class_="row")
    if chosen and chosen.missing:
        where = ("device", "Connect") if chosen.leaves_device else ("models", "Open Models")
        link = places.link(session, *where)
        return notice(models.describe_missing(chosen), link and button(*link), tone="error")
    if chat.leaf is None:
        return None
    last = chat[chat.leaf]
    failure = session.failures.get(chat.id)
    if failure is None and last.status == "error":
        failure = str(last.meta.get("error", ""))
    if failure:
        link = None if session.model else places.link(session, "models", "Open Models")
        retry = button("Try again", _retry, symbol="refresh")
        return notice(failure, link and button(*link), retry, tone="error")
    if last.role != "assistant":
        return h.div(button("Get a reply", _retry, symbol="play"))
    return None


def _remote_warning(session: Session, chosen: Choice | None) -> Child:
    if not chosen or not chosen.leaves_device or chosen.missing:
        return None
    replies = [message for message in session.conversation.path if message.role == "assistant"]
    was_private = replies and replies[-1].meta.get("device") != "remote"
    return notice(
        f"What you write here leaves this device, for {chosen.label}."
        + " Your next message takes the earlier ones with it." * bool(was_private),
        tone="warn",
    )


async def _load_now(session: Session) -> None:
    session.page.focus("message")
    await models.for_chat(session)


async def _show(session: Session, chat_id: str) -> None:
    await opening.show(session, chat_id)


async def _retry(session: Session) -> None:
    last = session.conversation.path[-1]
    session.page.focus("message")
    if last.role == "assistant":
        await turns.regenerate(session, last.id)
    else:
        turns.answer(session)
