"""The app's markup, actions, patches and interpreter, none of which needs a browser."""

import asyncio
import json
import signal
from dataclasses import dataclass
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app import interpreter, main, sidebar, ui
from app.models import settings as model_settings
from app.state import state
from app.tools.examples.calculator import calculate
from app.ui import actions
from app.ui.actions import Event, call
from app.ui.html import Html, h, join
from llamatab.errors import ModelError


class Reader(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def echo(event, *arguments):
    return event.value, arguments


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from([*"<>&\"'/= a\\", "&lt;", "<b>", "<!--", "é"])).map("".join))
def test_any_string_stays_text_in_content_attributes_and_arguments(text):
    read = Reader(h.p([text], title=text, on_click=call(echo, text)))
    ((_, attributes),) = read.tags
    assert read.text == attributes["title"] == text
    assert actions.dispatch(attributes["data-on-click"], Event(value="v")) == ("v", (text,))


def test_markup_that_is_joined_as_a_string_is_escaped_again():
    assert join(h.br(), h.br() + "<i>") == "<br>&lt;br&gt;&lt;i&gt;"


def test_conditions_and_flags():
    markup = h.p(None, False, 0, class_=["a", False], hidden=True, inert=False, aria_busy=False)
    assert markup == '<p class="a" hidden aria-busy="false">0</p>'


def test_a_closure_cannot_be_an_action():
    with pytest.raises(TypeError, match="module-level"):
        h.button(on_click=lambda event: None)


@pytest.fixture
def sent(monkeypatch):
    """The commands that reach the page."""
    commands = []
    monkeypatch.setattr(ui, "_page", ui._Page())
    monkeypatch.setattr(ui, "toasts", [])
    ui._page.post = lambda batch, data: commands.extend(json.loads(batch))
    ui._page.draw = lambda: ui.show("region", Html("same"))
    return commands


async def test_only_changes_are_sent_and_commands_follow_the_draw(sent):
    for _ in range(2):
        ui.focus("box")
        ui.refresh()
        await asyncio.sleep(0)
    assert [command["command"] for command in sent] == ["fill", "focus", "focus"]


async def test_a_list_sends_markup_for_changed_items_alone(sent):
    for items in ({"a": "1", "b": "2"}, {"a": "1", "b": "2"}, {"b": "3", "a": "1"}):
        ui.show_list("list", list(items.items()))
    ui.flush()
    assert [command["items"] for command in sent] == [
        [["a", "1"], ["b", "2"]],
        [["b", "3"], ["a", None]],
    ]


async def test_a_failed_task_becomes_one_toast(sent):
    async def fail():
        raise ModelError("It is missing. Add it.")

    await asyncio.gather(ui.spawn(fail()), ui.spawn(fail()))
    assert [(toast.text, toast.tone) for toast in ui.toasts] == [
        ("It is missing. Add it.", "error")
    ]


async def test_escape_closes_a_chats_menu_before_the_drawer(sent, monkeypatch):
    monkeypatch.setattr(sidebar._sidebar, "menu", "a-chat")
    monkeypatch.setattr(state, "drawer", True)
    main._escape()
    assert (sidebar._sidebar.menu, state.drawer) == (None, True)
    main._escape()
    assert not state.drawer


@pytest.mark.parametrize("record", ["junk", {"load": 7}])
def test_an_imported_model_record_of_another_shape_gives_an_empty_form(record, monkeypatch):
    model = SimpleNamespace(name="m")
    empty = model_settings.form(model, [])
    monkeypatch.setitem(model_settings._records, "m", record)
    assert model_settings.form(model, []) == empty


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("", None),
        ("x = 1", None),
        ("x = 1; x + 1", 2),
        ("import asyncio\nx = await asyncio.sleep(0, 3)\nawait asyncio.sleep(0, x)", 3),
    ],
)
async def test_evaluate_gives_the_last_expression(source, value):
    assert await interpreter.evaluate(source, {}) == value


def test_results_become_strict_json():
    @dataclass
    class Point:
        x: object

    result = [Point(np.array([1, -np.inf])), np.int32(3), b"a", Ellipsis]
    assert interpreter.to_json(result) == '[{"x": [1.0, null]}, 3, [97], "Ellipsis"]'


def test_an_interrupt_reaches_typed_code_and_spares_imported_code():
    def frame(scope, caller=None):
        return type("Frame", (), {"f_globals": scope, "f_back": caller})

    interpreter._interrupt_user_code(signal.SIGINT, frame(vars(json), frame(vars(ui))))
    with pytest.raises(KeyboardInterrupt):
        interpreter._interrupt_user_code(signal.SIGINT, frame(vars(json), frame({})))


def test_the_calculator_does_arithmetic_and_nothing_else():
    assert calculate(" -(2 + 3) * 4^2 / 8") == -10
    with pytest.raises(ValueError, match="only numbers"):
        calculate("__import__('os')")
    with pytest.raises(OverflowError):
        calculate("9 ** 9 ** 9")
