"""Exporting, importing and erasing chats."""

from ...chat import sidebar
from ...core.feature import Feature, Place
from ...core.session import Session
from ...ui.actions import call

_EXPORTS = {
    "llamatab": "Export with all branches",
    "markdown": "Export as Markdown",
    "openai": "Export as OpenAI JSONL",
}


class Data(Feature):
    places = (Place("data", "Import and export", "database", f"{__name__}.screen", "screen"),)

    def chat_menu(self, chat_id: str) -> list[tuple[str, str, object]]:
        return [("download", label, call(_export, to, chat_id)) for to, label in _EXPORTS.items()]


async def _export(session: Session, format: str, chat_id: str) -> None:
    from .transfer import export

    await export(session, format, chat_id)
    sidebar.close_menu(session, chat_id)


FEATURE = Data()
