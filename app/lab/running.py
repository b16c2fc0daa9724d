"""Turns a saved script into processors, by running it afresh for each reply."""

import re
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import llamatab
from llamatab import history
from llamatab.errors import LlamatabError, ProcessorError
from llamatab.processors import Processor
from llamatab.processors.contract import name_of
from llamatab.processors.registry import flatten

from .. import interpreter
from . import shelf
from .output import Output, user_traceback

output = Output()
errors: dict[str, str] = {}
"""By key, what went wrong when a script last ran."""
_noted = ""


class Loaded(NamedTuple):
    processors: list[Processor]
    criteria: list[Processor]


class _Named(partial[Any]):
    """A callable under the name that the user gave it. Unlike a wrapper, it adds no frame."""

    name = ""

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self.func, attribute)


def _named(script_name: str, callables: list[Processor]) -> list[Processor]:
    renamed: list[Processor] = []
    for each in callables:
        named = _Named(each)
        named.name = script_name if len(callables) == 1 else f"{script_name}: {name_of(each)}"
        renamed.append(named)
    return renamed


async def load(key: str, model: llamatab.Model) -> Loaded:
    script = shelf.scripts.get(key)
    if script is None:
        raise ProcessorError(
            "This chat uses a processor that is not in this browser. "
            "Open Processors and switch it off."
        )
    if not history.may_run(script):
        raise ProcessorError(
            f"The processor “{script['name']}” came from a file and has not run. "
            "Open Processors, read it, and allow it or switch it off."
        )
    errors.pop(key, None)
    filename = shelf.file_name(script)
    scope = {"__name__": "__main__", "llamatab": llamatab, "model": model}
    scope["print"] = partial(print, file=output)
    try:
        await interpreter.evaluate(script["source"], scope, filename)
        processors, criteria = _find(scope, filename)
    except (Exception, SystemExit) as error:
        details = user_traceback(error, filename)
        plain = isinstance(error, LlamatabError) and f'"{filename}"' not in details
        errors[key] = str(error) if plain else details
        raise ProcessorError(
            f"The processor “{script['name']}” could not start.\n\n{errors[key]}"
        ) from error
    return Loaded(_named(script["name"], processors), _named(script["name"], criteria))


def _find(scope: dict[str, Any], filename: str) -> Loaded:
    """What the script offers: `processor` and `stopping_criteria`, or else its last function."""
    criteria = flatten(scope.get("stopping_criteria", ()), "stopping_criteria")
    if "processor" in scope or criteria:
        return Loaded(flatten(scope.get("processor", ()), "processor"), criteria)
    for value in reversed(scope.values()):
        is_own = isinstance(value, FunctionType) and value.__code__.co_filename == filename
        if is_own and value.__code__.co_argcount - len(value.__defaults__ or ()) == 2:
            return Loaded([value], [])
    raise ProcessorError(
        "It defines no processor. Write a function of (input_ids, scores), "
        "or assign any such callable to the name `processor`."
    )


def note_failure(message: str | None) -> None:
    """File the error that ended a reply, once, under the script that it names."""
    global _noted
    if message and message is not _noted:
        _noted = message
        for key, script in shelf.scripts.items():
            if re.match(f"The [a-z ]+ “{re.escape(script['name'])}[”:]", message):
                errors.setdefault(key, message)


def error_line(key: str) -> int:
    """The last line of the script that its traceback passes through, or 0."""
    filename = re.escape(shelf.file_name(shelf.scripts[key]))
    lines = re.findall(rf'File "{filename}", line (\d+)', errors.get(key, ""))
    return int(lines[-1]) if lines else 0
