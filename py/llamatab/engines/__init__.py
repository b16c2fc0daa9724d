"""The engines, and the choice among them. Each is imported when first chosen."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..errors import OptionError, UnsupportedError
from ..formats.sources import source_kind

if TYPE_CHECKING:
    from ..progress import OnProgress
    from .protocol import Engine


async def open_engine(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    kind = source_kind(source)
    refused = sorted(name for name in options if not kind.takes(name, options[name]))
    if unfit := ", ".join(f'device="{options[n]}"' if n == "device" else n for n in refused):
        if kind.load_options is None:
            raise OptionError(f'{unfit} is only for a "server:" source. Leave it out.')
        raise UnsupportedError(
            f'{unfit} cannot be set for a source that starts with "{kind.prefix}", whose load '
            f"options are {', '.join(kind.load_options)}. Leave it out, or load a GGUF model."
        )
    package = import_module(f"{__name__}.{kind.package}")
    engine: Engine = await package.open_engine(source, options, on_progress)
    return engine
