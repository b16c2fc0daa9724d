"""Checks shared by the engines that take only a few of the load options."""

from collections.abc import Collection, Mapping
from typing import Any

from ..errors import UnsupportedError


def refuse_other_options(
    options: Mapping[str, Any], taken: Collection[str], *, engine: str, device: str
) -> None:
    """Refuse by name the load options that `engine` would otherwise ignore."""
    if options.get("device", "auto") not in ("auto", device):
        raise UnsupportedError(
            f'device="{options["device"]}" does not apply to {engine}. '
            "Leave it out, or load a GGUF model."
        )
    if others := sorted(options.keys() - {"device", *taken}):
        raise UnsupportedError(
            f"{', '.join(others)} cannot be set for {engine}, whose load options are "
            f"{', '.join(taken)}. Leave the others out, or load a GGUF model."
        )
