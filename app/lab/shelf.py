"""The saved processors, and which of them a chat runs.

Each is a record {"name", "source"}. A chat's settings list the keys that are on, in order.
"""

import os
from typing import Any

from llamatab import Conversation

from ..state import state

KIND = "processor"
DEFAULTS_KIND = "default-processors"
MAX_SOURCE_BYTES = 200_000
_SITE = "site:"

Script = dict[str, Any]

scripts: dict[str, Script] = {}
"""By key. The site's own come first, and an edit of one is stored under the same key."""
defaults: dict[str, list[str]] = {}
"""By model, what a new chat starts with."""
_changes = 0


def _from_site() -> dict[str, Script]:
    return {_SITE + script["name"]: dict(script) for script in state.site.get("processors", ())}


def is_from_site(key: str) -> bool:
    return key in _from_site()


async def load() -> None:
    """Read everything again: another tab or an import may have changed it."""
    changes = None
    while changes != _changes:  # What was typed during a read is not in it.
        changes = _changes
        stored = await state.history.all(KIND)
        stored_defaults = await state.history.all(DEFAULTS_KIND)
    scripts.clear()
    scripts.update(_from_site())
    for key, script in stored.items():
        if isinstance(script, dict) and isinstance(script.get("source"), str):
            scripts[key] = {**script, "name": str(script.get("name") or "Unnamed")}
    defaults.clear()
    defaults.update({model: _keys(keys) for model, keys in stored_defaults.items()})


def _keys(value: object) -> list[str]:
    listed = value if isinstance(value, list) else []
    return list(dict.fromkeys(key for key in listed if isinstance(key, str)))


def model_of(chat: Conversation) -> str:
    return str(chat.settings.get("model") or state.source or "")


def switched_on(chat: Conversation) -> list[str]:
    """The keys in running order. One may be missing from `scripts`, if the chat was imported."""
    if "processors" in chat.settings:
        return _keys(chat.settings["processors"])
    return list(defaults.get(model_of(chat), _from_site()))


async def add(name: str, source: str, *, approved: bool) -> str:
    """Store a new one, under a name that no other has. Returns its key."""
    taken = {script["name"] for script in scripts.values()}
    names = (name if n == 1 else f"{name} {n}" for n in range(1, len(taken) + 2))
    key = os.urandom(6).hex()
    await change(
        key, name=next(n for n in names if n not in taken), source=source, approved=approved
    )
    return key


async def change(key: str, **fields: object) -> None:
    global _changes
    _changes += 1
    scripts[key] = {**scripts.get(key, {}), **fields}
    await state.history.put(KIND, key, scripts[key])


async def remove(key: str) -> None:
    await state.history.remove(KIND, key)
    await load()


async def set_defaults(model: str, keys: list[str]) -> None:
    defaults[model] = keys
    await state.history.put(DEFAULTS_KIND, model, keys)


def file_name(script: Script) -> str:
    words = "".join(c if c.isalnum() else " " for c in script["name"].lower()).split()
    return f"{'_'.join(words) or 'processor'}.py"
