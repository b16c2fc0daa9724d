"""A Python console on the app's own interpreter."""

import ast
import asyncio
import re
import sys
import textwrap
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass

from ...core import fields, interpreter, models
from ...core.files import text_of
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.html import Html, h
from . import console_files, jobs
from .output import LiveOutput, Output, user_traceback

_MAX_ENTRIES = 100
_INPUT = "console-input"
_DRAFT = "console"
_EXAMPLES = (
    'await model.tokenize("Hello, world")',
    "chat.messages",
    'await model.create_completion("Once upon a time", max_tokens=8)',
)


@dataclass
class _Entry:
    number: int
    source: str
    output: Output
    picture: Html | None = None
    error: str = ""
    running: bool = True


class _Console:
    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        self.provided: dict[str, object] = {}


async def enter(session: Session) -> None:
    session.page.focus(_INPUT)


def view(session: Session) -> Html:
    console = session.state(_Console)
    running = jobs.is_running(session, "console")
    return h.div(
        h.div(
            h.div([_entry(entry) for entry in console.entries] or _welcome(), class_="stack"),
            class_="lab-scroll",
            role="log",
            aria_label="Console output",
            tabindex=0,
        ),
        h.form(
            fields.textarea(
                session,
                _DRAFT,
                id=_INPUT,
                name="source",
                rows=2,
                class_="mono",
                aria_label="Python code",
                placeholder="Enter runs, Shift+Enter adds a line",
                spellcheck=False,
                autocapitalize="off",
                data_enter_submits=True,
            ),
            h.div(
                widgets.button("Run", kind="primary", symbol="play", disabled=running),
                running and jobs.stop_button("console"),
                widgets.file_button("Open files", console_files.take),
                bool(console.entries)
                and not running
                and [
                    widgets.button("Save inputs", save_inputs, symbol="download"),
                    widgets.button("Clear", clear, kind="quiet"),
                ],
                class_="row",
            ),
            id="console-form",
            class_="stack",
            on_submit=submit,
        ),
        console_files.view(edit_file),
        id="console",
        on_drop=console_files.take,
    )


def _welcome() -> list[Html]:
    return [
        h.p(
            "This is the Python that runs the app. ",
            [[h.code(name), ", "] for name in ("llamatab", "chat", "model")],
            "and top-level ",
            h.code("await"),
            " are ready. For example:",
            class_="hint",
        ),
        *map(_source, _EXAMPLES),
    ]


def _source(source: str) -> Html:
    return h.button(
        source, type="button", class_="console-source", title="Edit", on_click=call(recall, source)
    )


def _entry(entry: _Entry) -> Html:
    return h.div(
        _source(entry.source),
        entry.output.text and h.pre(entry.output.text),
        entry.picture and h.div(entry.picture, class_="rich", tabindex=0),
        entry.error and h.pre(entry.error, class_="output lab-error"),
        id=f"console-{entry.number}",
        class_="console-entry",
        aria_busy=entry.running,
    )


def recall(session: Session, source: str) -> None:
    typed = session.drafts.get(_DRAFT, "")
    known = {source, *_EXAMPLES, *(entry.source for entry in session.state(_Console).entries)}
    if typed.strip() and typed not in known:

        async def undo() -> None:
            recall(session, typed)

        session.page.toast("Replaced what you had typed", undo=undo)
    session.drafts.set(_DRAFT, source)
    session.page.set_value(_INPUT, source)
    session.page.focus(_INPUT)


async def edit_file(session: Session, name: str) -> None:
    recall(session, await text_of(name, console_files.read(name)))


def save_inputs(session: Session) -> None:
    inputs = (f"{entry.source}\n" for entry in session.state(_Console).entries)
    session.page.save_file("console.py", "\n".join(inputs), "text/x-python")


def clear(session: Session) -> None:
    session.state(_Console).entries.clear()


async def submit(session: Session, event: Event) -> None:
    console = session.state(_Console)
    if source := _unindented(event.form["source"]):
        session.drafts.set(_DRAFT, None)
        session.page.set_value(_INPUT, "")
        entry = _Entry(
            console.entries[-1].number + 1 if console.entries else 1,
            source,
            LiveOutput(session.page.draw_now),
        )
        console.entries[:] = [*console.entries[-_MAX_ENTRIES + 1 :], entry]
        await jobs.run(session, "console", _run(session, entry))


def _unindented(pasted: str) -> str:
    """Code from inside a block, whether or not its first line was copied with its indent."""
    source = textwrap.dedent(pasted).strip()
    first, _, rest = source.partition("\n")
    for reading in (source, f"{first}\n{textwrap.dedent(rest)}"):
        with suppress(SyntaxError, ValueError):
            compile(reading, "<console>", "exec", ast.PyCF_ONLY_AST)
            return reading
    return source


async def _run(session: Session, entry: _Entry) -> None:
    filename = f"<console {entry.number}>"
    try:
        await _provide_names(session, entry.source)
        with redirect_stdout(entry.output), redirect_stderr(entry.output):
            value = await interpreter.evaluate(entry.source, filename=filename)
            if value is not None:
                interpreter.namespace["_"] = value
                _show(entry, value)
    except (asyncio.CancelledError, KeyboardInterrupt):
        entry.error = "Interrupted"
    except SystemExit as ending:
        status = "" if ending.code in (None, 0) else f" ({ending.code})"
        entry.output.write(f"The code exited{status}. The console stays open, with all its names.")
    except Exception as error:
        entry.error = user_traceback(error, filename)
    finally:
        entry.running = False


def _show(entry: _Entry, value: object) -> None:
    import pprint

    from . import rich

    entry.picture = rich.markup_of(value)
    if entry.picture is None:
        entry.output.write(pprint.pformat(value, width=60, compact=True, sort_dicts=False))


async def _provide_names(session: Session, source: str) -> None:
    """Keep `chat` and `model` current, unless the user has given those names other values."""
    console = session.state(_Console)
    names = interpreter.namespace
    for name in ("exit", "quit"):
        names.setdefault(name, sys.exit)  # The built-in ones close standard input for good.
    ours = [name for name in ("chat", "model") if names.get(name) is console.provided.get(name)]
    if "model" in ours and re.search(r"\bmodel\.", source) and "model =" not in source:
        await models.for_chat(session)
    current = {"chat": session.conversation, "model": session.model}
    for name in ours:
        names[name] = console.provided[name] = current[name]
