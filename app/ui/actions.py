"""Actions: functions that markup names as `on_click=save` or `on_click=call(delete, name)`.

An action is a module-level function, plain or async. It takes the session, then the `Event` if
its second parameter is named `event`, then the arguments given to `call`, which must be JSON.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, overload

P = ParamSpec("P")

NO_REDRAW = object()
"""A plain action returns this when it changed nothing that is on screen."""

_registry: dict[str, Callable[..., object]] = {}


class Event(NamedTuple):
    """What the page knows about a DOM event."""

    value: str = ""
    """The control's value. For a submit, that of the button that was pressed."""
    checked: bool = False
    form: dict[str, Any] = {}  # noqa: RUF012 - never mutated
    """The enclosing form's named controls: strings, and booleans for checkboxes."""
    key: str = ""
    files: Sequence[Any] = ()
    """JavaScript `File` objects that were picked, dropped or pasted."""


class Call(NamedTuple):
    name: str
    arguments: tuple[object, ...]


def register(action: Callable[..., object]) -> str:
    """Make an action known by name. Markup built with `h` does this by itself."""
    name = f"{action.__module__}.{action.__qualname__}"
    if "<" in name:
        raise TypeError(f"{name} cannot be an action: use a module-level function with call().")
    _registry[name] = action
    return name


@overload
def call(
    action: Callable[Concatenate[Any, Event, P], object],
    /,
    *arguments: P.args,
    **keywords: P.kwargs,
) -> Call: ...
@overload
def call(
    action: Callable[Concatenate[Any, P], object], /, *arguments: P.args, **keywords: P.kwargs
) -> Call: ...
def call(action: Callable[..., object], /, *arguments: object, **keywords: object) -> Call:
    if keywords:
        raise TypeError("Pass an action's arguments by position.")
    return Call(register(action), arguments)


def encode(binding: object) -> str:
    """The value of a `data-on-*` attribute."""
    if isinstance(binding, Call):
        return json.dumps([binding.name, *binding.arguments], separators=(",", ":"))
    if callable(binding):
        return json.dumps([register(binding)])
    raise TypeError(f"{binding!r} is neither an action nor a call().")


def dispatch(binding: str, session: object, event: Event) -> object:
    """Run the action that `encode` named. Returns a coroutine if the action is async."""
    name, *arguments = json.loads(binding)
    action = _registry[name]
    parameters = action.__code__.co_varnames[: action.__code__.co_argcount]
    if parameters[1:2] == ("event",):
        arguments.insert(0, event)
    return action(session, *arguments)
