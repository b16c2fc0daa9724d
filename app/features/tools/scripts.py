"""Scripts of tools: the examples, the user's own, and those that a chat has switched on."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

import llamatab
from llamatab.errors import LlamatabError, OptionError
from llamatab.history import may_run

from ...core import interpreter
from ...core.scripts import Script, Scripts
from ...core.session import Session

if TYPE_CHECKING:
    from llamatab.conversation import Conversation
    from llamatab.tools import Toolbox

EXAMPLES = ("calculator", "clock")


@dataclass
class Editor:
    is_open: bool = False
    key: str | None = None
    """None for a script that is not saved yet."""
    source: str = ""
    """The code on show, which is what Save stores."""
    replacing: str = ""
    """The saved code that `source` began from."""
    openings: int = 0
    other_users: int = 0
    error: str = ""


class Shelf(Scripts):
    kind, setting = "tool", "tools"

    def built_in(self, session: Session) -> dict[str, Script]:
        folder = files(f"{__package__}.examples")
        sources = {name: (folder / f"{name}.py").read_text("utf-8") for name in EXAMPLES}
        return {name: {"name": name, "source": source} for name, source in sources.items()}

    def changed_elsewhere(self, session: Session) -> None:
        editor = session.state(Editor)
        script = self.get(editor.key or "")
        if script and editor.source == editor.replacing != script["source"]:
            editor.source = editor.replacing = script["source"]
            editor.openings += 1


async def load(name: str, source: str) -> Toolbox:
    """Run a script, and describe its public functions."""
    await interpreter.prepare(source)
    await llamatab.tools.prepare()
    toolbox = llamatab.Toolbox.from_source(source, f"<tool {name}>")
    if not toolbox.definitions:
        raise OptionError(f"The script “{name}” defines no function. Add one with `def`.")
    return toolbox


async def toolboxes(session: Session, chat: Conversation) -> list[Toolbox]:
    """One for each script that the chat has switched on."""
    shelf = session.state(Shelf)
    await shelf.load(session)
    keys = shelf.switched_on(session, chat)
    if any(key not in shelf for key in keys):
        session.page.toast("This chat uses a tool that is not in this browser. It was left out.")
    scripts = [shelf[key] for key in keys if key in shelf]
    for script in scripts:
        if not may_run(script):
            raise LlamatabError(
                f"The tool “{script['name']}” came from an imported file, and has not been run. "
                "Open Tools to read it, then allow it or switch it off."
            )
    return [await load(script["name"], script["source"]) for script in scripts]
