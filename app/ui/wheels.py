"""Bundled packages that are loaded when a message first needs them."""

import sys

from llamatab.environment import here

_loaded: set[str] = set()


def ready(name: str) -> bool:
    return sys.platform != "emscripten" or name in _loaded


async def load(*names: str) -> bool:
    """Whether any of them had to be loaded."""
    missing = [name for name in names if not ready(name)]
    if missing:
        await here().require(*missing)
        _loaded.update(missing)
    return bool(missing)
