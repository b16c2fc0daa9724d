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

from app.core import interpreter
from app.features.models import settings as model_settings
from app.features.tools.examples.calculator import calculate
from app.ui import actions
from app.ui.actions import Event, call
from app.ui.html import Html, h, join
from app.ui.page import Page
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


def echo(session, event, *arguments):
    return event.value, arguments


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from([*"<>&\"'/= a\\", "&lt;", "<b>", "<!--", "é"])).map("".join))
def test_any_string_stays_text_in_content_attributes_and_arguments(text):
    read = Reader(h.p([text], title=text, on_click=call(echo, text)))
    ((_, attributes),) = read.tags
    assert read.text == attributes["title"] == text
    assert actions.dispatch(attributes["data-on-click"], None, Event(value="v")) == ("v", (text,))


def test_markup_that_is_joined_as_a_string_is_escaped_again():
    assert join(h.br(), h.br() + "<i>") == "<br>&lt;br&gt;&lt;i&gt;"


def test_conditions_and_flags():
    markup = h.p(None, False, 0, class_=["a", False], hidden=True, inert=False, aria_busy=False)
    assert markup == '<p class="a" hidden aria-busy="false">0</p>'


def test_a_closure_cannot_be_an_action():
    with pytest.raises(TypeError, match="module-level"):
        h.button(on_click=lambda event: None)


@pytest.fixture
def sent():
    """The commands that reach the page."""
    return []


@pytest.fixture
async def page(sent):
    page = Page(lambda batch, data: sent.extend(json.loads(batch)))
    page.connect(lambda: None)
    return page


async def test_only_changes_are_sent_and_commands_follow_the_draw(page, sent):
    page.connect(lambda: page.show("region", Html("same")))
    for _ in range(2):
        page.focus("box")
        page.refresh()
        await asyncio.sleep(0)
    assert [command["command"] for command in sent] == ["fill", "focus", "focus"]


async def test_a_list_sends_markup_for_changed_items_alone(page, sent):
    for items in ({"a": "1", "b": "2"}, {"a": "1", "b": "2"}, {"b": "3", "a": "1"}):
        page.show_list("list", list(items.items()))
    page.draw_now()
    assert [command["items"] for command in sent] == [
        [["a", "1"], ["b", "2"]],
        [["b", "3"], ["a", None]],
    ]


async def test_a_failed_task_becomes_one_toast(page):
    async def fail():
        raise ModelError("It is missing. Add it.")

    await asyncio.gather(page.spawn(fail()), page.spawn(fail()))
    assert [(toast.text, toast.tone) for toast in page.toasts.shown.values()] == [
        ("It is missing. Add it.", "error")
    ]


async def test_escape_closes_a_chats_menu_before_the_drawer(device):
    tab = await device.open()
    await tab.send("hello")
    await tab.click("topbar", "Menu")
    await tab.click("chats", "Chat options")
    for drawer in (True, False):
        tab.app.receive('{"type": "escape"}')
        await device.settle()
        assert (tab.buttons("chats", "Rename"), tab.session.drawer) == ([], drawer)


@pytest.mark.parametrize("record", ["junk", {"load": 7}])
async def test_an_imported_model_record_of_another_shape_gives_an_empty_form(device, record):
    session, model = (await device.open()).session, SimpleNamespace(name="m")
    empty = model_settings.form(session, model, [])
    await session.history.put("model", "m", record)
    await model_settings.load(session)
    assert model_settings.form(session, model, []) == empty


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("", None),
        ("x = 1", None),
        ("  x = 1\n  x + 1", 2),
        ("x = 1; x + 1", 2),
        ("import asyncio\nx = await asyncio.sleep(0, 3)\nawait asyncio.sleep(0, x)", 3),
    ],
)
async def test_evaluate_gives_the_last_expression(typed_code, source, value):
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

    interpreter._interrupt_user_code(signal.SIGINT, frame(vars(json), frame(vars(actions))))
    with pytest.raises(KeyboardInterrupt):
        interpreter._interrupt_user_code(signal.SIGINT, frame(vars(json), frame({})))


def test_the_calculator_does_arithmetic_and_nothing_else():
    assert calculate(" -(2 + 3) * 4^2 / 8") == -10
    with pytest.raises(ValueError, match="only numbers"):
        calculate("__import__('os')")
    with pytest.raises(OverflowError):
        calculate("9 ** 9 ** 9")
