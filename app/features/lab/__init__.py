"""The logit lab: processors and links to them, the token view, experiments and the console."""

from llamatab.conversation import Message
from llamatab.errors import ProcessorError

from ...core.feature import Feature, Place
from ...core.session import Session
from ...core.turn import Reply
from ...ui.html import Child, Html


class Lab(Feature):
    places = (
        Place("processors", "Processors", "code", f"{__name__}.panel", "panel"),
        Place("console", "Python console", "terminal", f"{__name__}.console", "panel", True),
        Place("experiments", "Experiments", "flask", f"{__name__}.experiments", "screen"),
        Place("share", "Share", "share", f"{__name__}.sharing", "screen", listed=False),
        Place("link", "A shared link", "share", f"{__name__}.receiving", "screen", listed=False),
    )

    async def before_reply(self, session: Session, reply: Reply) -> None:
        from . import replies

        await replies.prepare(session, reply)

    def after_reply(self, session: Session, reply: Reply) -> None:
        from . import replies

        replies.record(session, reply)

    def after_failure(self, session: Session, error: Exception) -> None:
        if isinstance(error, ProcessorError):
            from . import running

            running.note_failure(session, error)

    def message_body(self, session: Session, message: Message) -> Html | None:
        from . import replies

        return replies.body(session, message)

    def message_buttons(self, session: Session, message: Message) -> Child:
        from . import replies

        return replies.buttons(session, message)

    def covers_thread(self, session: Session) -> bool:
        if session.conversation.leaf is None:
            return False
        from .exploring import Explorer

        opened = session.state(Explorer).opened.items()
        return any(view.selected for owner, view in opened if owner in session.conversation)


FEATURE = Lab()
