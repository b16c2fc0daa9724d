"""The saved processors, and which of them a chat runs."""

from llamatab import Conversation

from ...core import records
from ...core.scripts import Script, Scripts
from ...core.session import Session

MAX_SOURCE_BYTES = 200_000
_DEFAULTS_KIND = "default-processors"


class Shelf(Scripts):
    kind, setting = "processor", "processors"

    def __init__(self) -> None:
        self.defaults: dict[str, list[str]] = {}
        """By model, what a new chat starts with."""

    def built_in(self, session: Session) -> dict[str, Script]:
        return {f"site:{each['name']}": dict(each) for each in session.site.get("processors", ())}

    async def load(self, session: Session) -> None:
        stored = await session.history.all(_DEFAULTS_KIND)
        self.defaults = {model: records.names(keys) for model, keys in stored.items()}
        await super().load(session)

    def switched_on(self, session: Session, chat: Conversation) -> list[str]:
        if self.setting in chat.settings:
            return super().switched_on(session, chat)
        return list(self.defaults.get(model_of(session, chat), self.built_in(session)))

    async def set_defaults(self, session: Session, model: str, keys: list[str]) -> None:
        self.defaults[model] = keys
        await session.history.keep_record(_DEFAULTS_KIND, model, keys)


def model_of(session: Session, chat: Conversation) -> str:
    return str(chat.settings.get("model") or session.source or "")


def file_name(script: Script) -> str:
    words = "".join(c if c.isalnum() else " " for c in script["name"].lower()).split()
    return f"{'_'.join(words) or 'processor'}.py"
