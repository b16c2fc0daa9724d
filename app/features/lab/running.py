"""Turns a saved script into processors, by running it afresh for each reply."""

import traceback
from functools import partial
from inspect import iscoroutinefunction
from types import FunctionType
from typing import Any, NamedTuple

import llamatab
from llamatab import history
from llamatab.errors import LlamatabError, ProcessorError, UnsupportedError
from llamatab.processors import Processor
from llamatab.processors.contract import name_of
from llamatab.processors.registry import flatten
from llamatab.processors.sharing import is_async

from ...core import chats, interpreter, models
from ...core.session import Session
from .output import Output, user_traceback
from .shelf import Shelf, file_name


class Fault(NamedTuple):
    text: str
    line: int
    """The last line of the script that the error passed through, or 0."""


class Runs:
    def __init__(self) -> None:
        self.faults: dict[str, Fault] = {}
        """By key, what went wrong when a script last ran."""
        self.output: Output | None = None


def output(session: Session) -> Output:
    runs = session.state(Runs)
    runs.output = runs.output or Output(session.page.refresh)
    return runs.output


class Loaded(NamedTuple):
    processors: list[Processor]
    criteria: list[Processor]


class _Named(partial[Any]):
    """A callable under the name that the user gave it. Unlike a wrapper, it adds no frame."""

    name = ""
    script_key = ""
    target: object = None

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self.target, attribute)


def _named(key: str, script_name: str, callables: list[Processor]) -> list[Processor]:
    renamed: list[Processor] = []
    for each in callables:
        # `inspect` sees through a partial to an async method, but not to an async object.
        named = _Named(each.__call__ if is_async(each) and not iscoroutinefunction(each) else each)  # type: ignore[operator]
        named.target = each
        named.name = script_name if len(callables) == 1 else f"{script_name}: {name_of(each)}"
        named.script_key = key
        renamed.append(named)
    return renamed


async def local_model(
    session: Session, purpose: str, chat: llamatab.Conversation | None = None
) -> llamatab.Model:
    """The chat's model, for work that needs its logits. A server is refused before it is called."""
    chosen = models.choice(session, chat)
    if not (chosen and chosen.leaves_device):
        model = await models.for_chat(session, chat)
        if model.capabilities.processors:
            return model
    raise UnsupportedError(
        f"This chat's model cannot {purpose} here. Choose a model that runs in this tab."
    )


def chat_options(chat: llamatab.Conversation, model: llamatab.Model) -> dict[str, Any]:
    """The request options that a reply in this chat has."""
    options, _ = llamatab.options.applicable(chats.options_of(chat, "options"), model=model)
    return {"literal_text": True} | options


async def request_options(
    session: Session, keys: list[str], model: llamatab.Model
) -> dict[str, Any]:
    """What makes one reply run these scripts and no others."""
    loaded = [await load(session, key, model) for key in keys]
    options: dict[str, Any] = {"logits_processor": [script.processors for script in loaded]}
    if criteria := [criterion for script in loaded for criterion in script.criteria]:
        options["stopping_criteria"] = criteria
    return options


async def load(session: Session, key: str, model: llamatab.Model) -> Loaded:
    script = session.state(Shelf).get(key)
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
    faults = session.state(Runs).faults
    faults.pop(key, None)
    filename = file_name(script)
    scope = {"__name__": "__main__", "llamatab": llamatab, "model": model}
    scope["print"] = partial(print, file=output(session))
    try:
        await interpreter.evaluate(script["source"], scope, filename)
        processors, criteria = _find(scope, filename)
    except (Exception, SystemExit) as error:
        line = _line(error, filename)
        plain = isinstance(error, LlamatabError) and not line
        faults[key] = Fault(str(error) if plain else user_traceback(error, filename), line)
        raise ProcessorError(
            f"The processor “{script['name']}” could not start.\n\n{faults[key].text}"
        ) from error
    return Loaded(_named(key, script["name"], processors), _named(key, script["name"], criteria))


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


def note_failure(session: Session, error: ProcessorError) -> None:
    """File an error under the script whose processor caused it."""
    shelf = session.state(Shelf)
    if isinstance(error.processor, _Named) and (key := error.processor.script_key) in shelf:
        line = _line(error.__cause__ or error, file_name(shelf[key]))
        session.state(Runs).faults[key] = Fault(str(error), line)


def _line(error: BaseException, filename: str) -> int:
    if isinstance(error, SyntaxError) and error.filename == filename:
        return error.lineno or 0
    frames = traceback.walk_tb(error.__traceback__)
    return [0, *(line for frame, line in frames if frame.f_code.co_filename == filename)][-1]
