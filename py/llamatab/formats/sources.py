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

    @property
    def load_options(self) -> tuple[str, ...] | None:
        """The only load options that it takes, or None for all but a server's own."""
        return _LOAD_OPTIONS.get(self.package)

    def takes(self, option: str, value: object) -> bool:
        if self.load_options is None:
            return option not in _SERVER_ONLY
        if option == "device":
            return value == "auto" or (self.local and value == "webgpu")
        return option in self.load_options


_SERVER_ONLY = ("api_key", "remote_model", "timeout")
_LOAD_OPTIONS = {"webllm": ("n_ctx",), "remote": (*_SERVER_ONLY, "n_ctx", "embeddings")}
_KINDS = (
    SourceKind("mlc:", "webllm", in_store=False, local=True),
    SourceKind("server:", "remote", in_store=False, local=False),
    SourceKind("", "llamacpp", in_store=True, local=True),
)


def source_kind(source: object) -> SourceKind:
    text = source if isinstance(source, str) else ""
    return next(kind for kind in _KINDS if text.startswith(kind.prefix))
