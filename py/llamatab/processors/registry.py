"""Processors by name, and each model's default ones. This module does not import NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..errors import OptionError
from .contract import Processor, name_of

_factories: dict[str, Callable[[Any], object]] = {}
_defaults: dict[str, tuple[str, ...]] = {}


def register(name: str, processor: Processor | Iterable[Processor]) -> None:
    """Let `logits_processor=[name]` stand for a processor or a list of them."""
    chain = flatten(processor, "processor")
    register_factory(name, lambda _model: chain)


def register_factory(name: str, factory: Callable[[Any], object]) -> None:
    """Like `register`, but `factory(model)` makes a new processor for each request."""
    if not isinstance(name, str) or not name:
        raise OptionError(f"A processor's name is a non-empty string, not {name!r:.60}.")
    if not callable(factory):
        raise OptionError(f"Expected a function that takes the model, not {factory!r:.60}.")
    _factories[name] = factory


def unregister(name: str) -> None:
    """Forget a name, and drop it from every model's defaults."""
    _factory(name)
    del _factories[name]
    for model_name, names in _defaults.items():
        _defaults[model_name] = tuple(other for other in names if other != name)


def registered() -> list[str]:
    return list(_factories)


def set_defaults(model_name: str, names: Iterable[str]) -> None:
    """Run these on that model whenever a request has no `logits_processor`; `[]` opts out."""
    if not isinstance(model_name, str):
        raise OptionError(f"Expected a model's name (model.name), not {model_name!r:.60}.")
    chosen = (names,) if isinstance(names, str) else tuple(names)
    for name in chosen:
        _factory(name)
    _defaults[model_name] = chosen


def defaults(model_name: str) -> list[str]:
    return list(_defaults.get(model_name, ()))


def resolve(given: object, model: Any) -> list[Processor]:
    """Turn a request's `logits_processor` into a flat list. `None` means the model's defaults."""
    chosen = defaults(model.name) if given is None else given
    return flatten(chosen, "logits_processor", lambda name: _factory(name)(model))


def flatten(
    given: object, option: str, look_up: Callable[[str], object] | None = None
) -> list[Processor]:
    """The callables in one callable or in nested lists of them, in order."""
    if isinstance(given, str) and look_up:
        return flatten(look_up(given), option, look_up)
    if isinstance(given, list | tuple):
        return [each for item in given for each in flatten(item, option, look_up)]
    if isinstance(given, type):
        name = name_of(given)
        raise OptionError(f"{option} got the class {name}. Pass an instance: {name}(...).")
    if not callable(given):
        raise OptionError(
            f"{option} takes functions of (input_ids, scores), or a list of them, "
            f"not {given!r:.60}."
        )
    return [given]


def _factory(name: str) -> Callable[[Any], object]:
    if not isinstance(name, str) or name not in _factories:
        known = ", ".join(_factories) or "none"
        raise OptionError(
            f"No processor is registered as {name!r:.60} (registered: {known}). "
            "Add it with llamatab.processors.register()."
        )
    return _factories[name]
