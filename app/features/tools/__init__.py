"""Python functions that a model may call."""

from ...core.feature import Feature, Place
from ...core.session import Session
from ...core.turn import Turn


class Tools(Feature):
    places = (Place("tools", "Tools", "tool", f"{__name__}.panel", "panel"),)

    async def before_turn(self, session: Session, turn: Turn) -> None:
        if turn.conversation.settings.get("tools"):
            from .scripts import toolboxes

            turn.toolboxes += await toolboxes(session, turn.conversation)


FEATURE = Tools()
