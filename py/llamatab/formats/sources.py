"""The kinds of source that `llamatab.load` takes, told apart by their prefix."""

from typing import NamedTuple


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
