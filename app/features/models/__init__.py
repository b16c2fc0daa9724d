"""The Models page."""

from ...core.feature import Feature, Place
from ...core.session import Session
from ...ui.actions import Event


class Models(Feature):
    places = (Place("models", "Models", "box", f"{__name__}.screen", "screen"),)

    async def take_files(self, session: Session, event: Event) -> bool:
        if not (event.files and all(file.name.lower().endswith(".gguf") for file in event.files)):
            return False
        from .adding import add_files

        await add_files(session, event)
        return True


FEATURE = Models()
