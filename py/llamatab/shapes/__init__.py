"""Makes a reply fit a JSON schema, a pattern or a list of choices. See docs/shapes.md.

A shape is compiled to a grammar, which the engine follows, and the finished text is validated.
The modules load on first need, since most requests have no shape.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..errors import UnsupportedError
from ..options import check_request
from ..options.check import SHAPING

__all__ = ["check"]


def is_shaped(options: Mapping[str, Any]) -> bool:
    """Whether a request with these checked options needs a `guard.Guard`."""
    calls_tools = "tools" in options and options.get("tool_choice") != "none"
    return calls_tools or any(name in options for name in SHAPING)


async def check(**options: Any) -> frozenset[str]:
    """Compile a request's shape with no model, and raise `OptionError` if it cannot be used.

    Returns the keywords that no grammar holds, which are checked once the reply is whole.
    """
    from . import gbnf
    from .shape import shape_of

    checked = check_request(options)
    if "grammar" in checked:
        with suppress(UnsupportedError):
            gbnf.read(checked["grammar"])
    shape = await shape_of(checked)
    return shape.checked if shape else frozenset()
