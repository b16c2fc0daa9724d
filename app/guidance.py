"""What the chat says when it has no reply to show: the first run, a wait, or a failure."""

from . import chat, composer, conversations, live, screens, session, ui
from .state import Choice, state
from .ui import widgets
from .ui.actions import Event, call
from .ui.html import Child, Html, h, join
from .ui.widgets import button, icon, notice


def welcome_view() -> Html:
    if state.conversation.leaf is not None or state.visible_turn:
        return Html()
    chosen = session.choice()
    place = "on a server" if chosen and chosen.leaves_device else "in this browser tab"
    return join(
        h.h2("What is on your mind?"),
        h.p(f"Chat with a language model that runs {place}.", class_="muted"),
        state.choices_known and _first_steps(chosen),
    )


def _first_steps(chosen: Choice | None) -> Child:
    models = call(screens.navigate, "models")
    if chosen is None:
        return widgets.empty(
            "No model yet",
            "Download one, or open a GGUF file that you have.",
            button("Choose a model", models, kind="primary"),
        )
    if not chosen.needs_download:
        return None
    size = f" ({widgets.size(chosen.size)})" if chosen.size else ""
    download = f"Your first message downloads {chosen.source}{size}. This browser then keeps it."
    return [
        h.ul(
            _promise("lock", "Nothing you write leaves this device", "No account, and no server."),
            _promise("download", "One download, then it works offline", download),
            class_="list",
        ),
        not state.loading
        and h.div(
            button("Download now", _load_now, symbol="download"),
            button("Choose another model", models, kind="quiet"),
            class_="row",
        ),
    ]


def _promise(symbol: str, title: str, detail: str) -> Html:
    return h.li(icon(symbol), h.div(h.strong(title), h.p(detail, class_="muted")), class_="promise")


def pending_view() -> Html:
    """What stands between the last message and the composer."""
    return join(_progress_or_failure(), _remote_warning())


def _progress_or_failure() -> Child:
    conversation = state.conversation
    if state.visible_turn:
        return None
    if state.turn:
        show = button("Show it", call(_show, state.turn.conversation.id))
        return notice("A reply is being written in another chat.", show)
    if state.loading:
        cancel = button("Cancel", composer.stop, kind="quiet")
        return h.div(h.div(live.loading_view(state.loading), class_="grow"), cancel, class_="row")
    if conversation.leaf is None:
        return None
    last = conversation[conversation.leaf]
    failure = state.failures.get(conversation.id)
    if failure is None and last.status == "error":
        failure = str(last.meta.get("error", ""))
    if failure:
        models = button("Open Models", call(screens.navigate, "models"))
        retry = button("Try again", _retry, symbol="refresh")
        return notice(failure, state.model is None and models, retry, tone="error")
    if last.role != "assistant":
        return h.div(button("Get a reply", _retry, symbol="play"))
    return None


def _remote_warning() -> Child:
    if (chosen := session.choice()) and chosen.leaves_device:
        address = chosen.source.partition(":")[2]
        warning = f"What you write here leaves this device, for {address}."
        return notice(f"{warning} Processors cannot run there.", tone="warn")
    return None


async def _load_now(_event: Event) -> None:
    ui.focus("message")
    await session.ensure_model()


async def _show(_event: Event, chat_id: str) -> None:
    await conversations.show(chat_id)


async def _retry(_event: Event) -> None:
    last = state.conversation.path[-1]
    ui.focus("message")
    if last.role == "assistant":
        await chat.regenerate(last.id)
    else:
        chat.answer()
