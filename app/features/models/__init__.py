"""The Models page, and the suggestion of a first model."""

from ...core.feature import Feature, Place
from ...core.session import Choice, Session
from ...ui.actions import Event
from ...ui.html import Child


class Models(Feature):
    places = (Place("models", "Models", "box", f"{__name__}.screen", "screen"),)

    def first_steps(self, session: Session, chosen: Choice | None) -> Child:
        from . import welcome

        return welcome.view(session, chosen)

    async def take_files(self, session: Session, event: Event) -> bool:
        if not (event.files and all(file.name.lower().endswith(".gguf") for file in event.files)):
            return False
        from .adding import add_files

        await add_files(session, event)
        return True


FEATURE = Models()
