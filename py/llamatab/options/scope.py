"""Which options apply to a model, for an application that keeps one set for every kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..formats.sources import source_kind
from .check import LOAD_OPTIONS, REQUEST_OPTIONS

# An option that only refines another, which it follows.
_DECIDED_BY = {"json_schema": "response_format"}


def applicable(
    options: Mapping[str, Any], *, source: object = None, model: Any = None
) -> tuple[dict[str, Any], list[str]]:
    """The options that apply, and the labels of those that are left out.

    Load options are judged by `source`, and request options by a loaded `model`. Other keys stay.
    """
    kind = source_kind(source)

    def applies(name: str, value: object) -> bool:
        if value is None:
            return True
        if source is not None and name in LOAD_OPTIONS:
            return kind.takes(name, value)
        if model is not None and name in REQUEST_OPTIONS:
            return _DECIDED_BY.get(name, name) in model.capabilities.options
        return True

    kept = {name: value for name, value in options.items() if applies(name, value)}
    table = LOAD_OPTIONS | REQUEST_OPTIONS
    return kept, [table[name].label for name in options if name not in kept]
