"""The engines, and the choice among them. Each is imported when first chosen."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..progress import OnProgress
    from .protocol import Engine


class SourceKind(NamedTuple):
    """What a source alone tells about its model, before anything is loaded."""

    prefix: str
    package: str
    in_store: bool
    """Whether its files pass through `llamatab.store`."""
    local: bool
    """False when text leaves the device."""


_KINDS = (
    SourceKind("mlc:", "webllm", in_store=False, local=True),
    SourceKind("server:", "remote", in_store=False, local=False),
    SourceKind("", "llamacpp", in_store=True, local=True),
)


def source_kind(source: object) -> SourceKind:
    text = source if isinstance(source, str) else ""
    return next(kind for kind in _KINDS if text.startswith(kind.prefix))


async def open_engine(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    package = import_module(f"{__name__}.{source_kind(source).package}")
    engine: Engine = await package.open_engine(source, options, on_progress)
    return engine
