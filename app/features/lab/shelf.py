"""The saved processors, and which of them a chat runs."""

import os
from dataclasses import dataclass, field

from llamatab import Conversation

from ...core import records
from ...core.scripts import Script, Scripts
from ...core.session import Session
from ...ui.toasts import Undo

_DEFAULTS_KIND = "default-processors"


@dataclass
class Editor:
    key: str | None = None
    opened_with: str = ""
    """The text that CodeMirror starts from. From then on, it owns the text."""
    texts: dict[int, str] = field(default_factory=dict)
    """What it holds, by opening. Keys typed into an earlier opening may still be on their way."""
    unsaved_edits: int = 0
    openings: int = 0
    other_users: int = 0
    passed: str = ""
    """What the last check found, if it found no fault."""
    wheels: list[str] = field(default_factory=list)

    def show(self, key: str | None, source: str) -> None:
        self.key, self.passed = key, ""
        self.texts = dict([*self.texts.items()][-2:]) | {self.openings + 1: source}
        self.opened_with = source
        self.openings += 1


class Shelf(Scripts):
    kind, setting = "processor", "processors"

    def __init__(self) -> None:
        super().__init__()
        self.defaults: dict[str, list[str]] = {}
        """By model, what a new chat starts with."""

    def built_in(self, session: Session) -> dict[str, Script]:
        return {f"site:{each['name']}": dict(each) for each in session.site.get("processors", ())}

    async def load(self, session: Session) -> None:
        stored = await session.history.all(_DEFAULTS_KIND)
        self.defaults = {model: records.names(keys) for model, keys in stored.items()}
        await super().load(session)

    def changed_elsewhere(self, session: Session) -> None:
        editor = session.state(Editor)
        script = self.get(editor.key or "")
        if (
            script
            and not editor.unsaved_edits
            and script["source"] != editor.texts.get(editor.openings)
        ):
            editor.show(editor.key, script["source"])

    async def delete(self, session: Session, key: str) -> Undo:
        await self.load(session)
        restore = await super().delete(session, key)
        defaults = {m: keys for m, keys in self.defaults.items() if key in keys and key not in self}
        for model, keys in defaults.items():
            await self.set_defaults(session, model, [other for other in keys if other != key])

        async def undo() -> None:
            await restore()
            for model, keys in defaults.items():
                await self.set_defaults(session, model, keys)

        return undo

    def switched_on(self, session: Session, chat: Conversation) -> list[str]:
        if self.setting in chat.settings:
            return super().switched_on(session, chat)
        return list(self.defaults.get(model_of(session, chat), self.built_in(session)))

    async def set_defaults(self, session: Session, model: str, keys: list[str]) -> None:
        self.defaults[model] = keys
        await session.history.keep_record(_DEFAULTS_KIND, model, keys)


def model_of(session: Session, chat: Conversation) -> str:
    return str(chat.settings.get("model") or session.source or "")


def seed_of(chat: Conversation | None) -> int:
    """The seed that the chat's settings fix, or else a new one."""
    seed = records.table(chat.settings, "options").get("seed") if chat else None
    return seed if isinstance(seed, int) and seed >= 0 else int.from_bytes(os.urandom(3))


def file_name(script: Script) -> str:
    words = "".join(c if c.isalnum() else " " for c in script["name"].lower()).split()
    return f"{'_'.join(words) or 'processor'}.py"
