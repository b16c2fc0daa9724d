"""Runs the user's Python beside the app's, and lets Stop interrupt the one but not the other."""

import json
import signal
import sys
from types import FrameType
from typing import Any

namespace: dict[str, Any] = vars(sys.modules["__main__"])
"""Shared by `window.llamatab.runPython` and the console."""


async def prepare(source: str) -> None:
    """Load the packages that `source` needs."""
    if sys.platform == "emscripten":
        from llamatab.browser import packages

        await packages.prepare(source)


async def evaluate(
    source: str, scope: dict[str, Any] | None = None, filename: str = "<python>"
) -> object:
    """Run `source`, top-level `await` allowed, and return the value of its last expression."""
    from llamatab.browser import typed_code

    await prepare(source)
    return await typed_code.evaluate(source, namespace if scope is None else scope, filename)


def _plain(value: Any) -> object:
    import dataclasses
    from collections.abc import Mapping

    for converter in ("tolist", "to_py"):
        if hasattr(value, converter) and (converted := getattr(value, converter)()) is not value:
            return converted
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, set | frozenset | bytes | range) else repr(value)


def to_json(value: object) -> str:
    """Strict JSON: arrays become lists, NaN and infinities null, and the rest its `repr`."""
    return json.dumps(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def _interrupt_user_code(_signal: int, frame: FrameType | None) -> None:
    # The page signals whenever Stop goes unanswered, which a slow import also causes. Code that
    # was typed, not imported, is the only kind whose globals have no module spec.
    while frame:
        if frame.f_globals.get("__spec__") is None:
            raise KeyboardInterrupt
        frame = frame.f_back


def handle_interrupts() -> None:
    signal.signal(signal.SIGINT, _interrupt_user_code)
