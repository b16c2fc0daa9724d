"""Scripts of tools: the examples, the user's own, and those that a chat has switched on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llamatab.errors import LlamatabError, OptionError
from llamatab.history import may_run

from .. import interpreter, ui
from ..state import state

if TYPE_CHECKING:
    from llamatab.conversation import Conversation
    from llamatab.tools import Toolbox

KIND = "tool"
EXAMPLES = ("calculator", "clock")

Script = dict[str, Any]
"""Has a "source", and is not "approved" if it came from an import."""


async def all_scripts() -> dict[str, Script]:
    """By name. A stored script takes the place of the example that it was edited from."""
    from importlib.resources import files

    folder = files(f"{__package__}.examples")
    examples = {name: {"source": (folder / f"{name}.py").read_text("utf-8")} for name in EXAMPLES}
    stored = (await state.history.all(KIND)).items()
    return examples | {
        name: script
        for name, script in stored
        if isinstance(script, dict) and isinstance(script.get("source"), str)
    }


def switched_on(conversation: Conversation) -> list[str]:
    names = conversation.settings.get("tools")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


async def load(name: str, source: str) -> Toolbox:
    """Run a script, and describe its public functions."""
    from llamatab.tools import Toolbox

    await interpreter.prepare(source)
    toolbox = Toolbox.from_source(source, f"<tool {name}>")
    if not toolbox.definitions:
        raise OptionError(f"The script {name} defines no function. Add one with `def`.")
    return toolbox


async def toolboxes(conversation: Conversation) -> dict[str, Toolbox]:
    """Each function that the chat's model may call, with the toolbox that runs it."""
    names = switched_on(conversation)
    found: dict[str, Toolbox] = {}
    scripts = await all_scripts() if names else {}
    if missing := [name for name in names if name not in scripts]:
        conversation.settings["tools"] = [name for name in names if name in scripts]
        ui.toast(f"Switched off, because this device does not have them: {', '.join(missing)}.")
    for name, script in scripts.items():
        if name not in names:
            continue
        if not may_run(script):
            raise LlamatabError(
                f"The tool {name} came from an imported file, and has not been run. "
                "Open Tools to read it, then allow it or switch it off."
            )
        toolbox = await load(name, script["source"])
        for function in function_names(toolbox):
            if function in found:
                raise OptionError(f"Two tools define {function}. Rename one, or switch one off.")
            found[function] = toolbox
    return found


def function_names(toolbox: Toolbox) -> list[str]:
    return [definition["function"]["name"] for definition in toolbox.definitions]
