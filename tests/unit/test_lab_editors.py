"""Editing processors, tools and settings: what shows is saved, and nobody's work is lost."""

import json

import pytest

from app.core import models
from app.core.scripts import Scripts
from app.features.lab import exploring
from app.features.lab.shelf import Shelf
from llamatab.history import holding
from tests.support.app_tab import SERVER
from tests.support.toy_lab import (
    NO_CAT,
    change,
    editor,
    open_lab,
    picked,
    press,
    sources,
    type_code,
    write_processor,
)

TOOL = 'def shout(word: str) -> str:\n    """Say it {}."""\n    return word.upper()\n'


@pytest.fixture
async def tab(device, monkeypatch):
    return await open_lab(device, monkeypatch)


async def second_tab(tab, panel):
    other = await tab.device.open(tab.route)
    await press(other, "topbar", panel)
    return other


async def write_tool(tab):
    await press(tab, "topbar", "Tools")
    await press(tab, "panel", "Write a tool")
    await type_code(tab, TOOL.format("loudly"))
    await tab.submit("panel", name="")


def switches(tab):
    labels = tab.find("panel", tag="label", **{"class": "switch"})
    boxes = tab.find("panel", role="switch")
    return [label["text"] for label, box in zip(labels, boxes, strict=True) if "checked" in box]


@pytest.mark.parametrize("reload", [False, True])
async def test_the_tool_editor_saves_what_it_shows(tab, reload):
    await write_tool(tab)
    await press(tab, "panel", "Edit shout")
    await type_code(tab, TOOL.format("twice"))
    await tab.fill("panel", "yell", id="tool-name")
    await press(tab, "panel", "Close panel")
    tab = await tab.reload() if reload else tab
    await press(tab, "topbar", "Tools")
    assert editor(tab)["data-value"] == TOOL.format("twice")
    assert tab.find("panel", id="tool-name")[0]["value"] == "yell"
    assert await sources(tab, "tool") == {"shout": TOOL.format("loudly")}
    await press(tab, "panel", "Cancel")
    await press(tab, "toasts", "Undo")
    await tab.submit("panel", name="yell")
    assert await sources(tab, "tool") == {"yell": TOOL.format("twice")}
    assert await tab.session.history.all("draft") == {}


async def test_a_renamed_tool_stays_on_in_other_chats(tab):
    await write_tool(tab)
    await tab.send("first")
    await tab.new_chat()
    await press(tab, "panel", "Edit shout")
    assert "also on in another chat" in tab.text("panel")
    await tab.submit("panel", name="yell")
    await tab.open_chat("first")
    assert switches(tab) == ["yell"]


async def test_a_tool_that_two_tabs_edit_keeps_both_versions(tab):
    await write_tool(tab)
    other = await second_tab(tab, "Tools")
    for each in (tab, other):
        await press(each, "panel", "Edit shout")
    await type_code(tab, TOOL.format("one"))
    await tab.submit("panel", name="shout")
    assert editor(other)["data-value"] == TOOL.format("one")
    await press(tab, "panel", "Edit shout")
    await type_code(tab, TOOL.format("two"))
    await type_code(other, TOOL.format("three"))
    for each in (tab, other):
        await each.submit("panel", name="shout")
    assert await sources(tab, "tool") == {
        "shout": TOOL.format("three"),
        "shout (other version)": TOOL.format("two"),
    }


async def test_a_second_tab_follows_a_processor_and_renames_only_its_name(tab):
    await write_processor(tab, "Mine", "a = 1")
    other = await second_tab(tab, "Processors")
    await type_code(tab, "a = 2")
    assert editor(other)["data-value"] == "a = 2"
    await type_code(other, "a = 23")
    assert editor(tab)["data-value"] == "a = 23"
    other.connection.hear = lambda news: None
    await type_code(tab, "a = 234")
    await other.fill("panel", "Ours", aria_label="Processor name")
    assert await sources(tab) == {"Ours": "a = 234"}


@pytest.mark.parametrize("why", ["the news is late", "the keys are late", "the disk is full"])
async def test_a_processor_that_two_tabs_edit_at_once_keeps_both_versions(tab, why, monkeypatch):
    monkeypatch.setattr(holding, "_SECONDS_BETWEEN_RETRIES", 1000)
    await write_processor(tab, "Mine", "a = 1")
    other = await second_tab(tab, "Processors")
    typing = editor(other)["data-on-input"]
    if why == "the news is late":
        other.connection.hear = lambda news: None
    tab.device.full = why == "the disk is full"
    await type_code(tab, "a = 2")
    for text in ("a = 1; b", "a = 1; b = 3"):
        other.fire("input", typing, value=text)
    await tab.device.settle()
    tab.device.full = False
    for each in (tab, other):
        await each.session.history.retry()
        await tab.device.settle()
    assert await sources(tab) == {"Mine": "a = 1; b = 3", "Mine (other version)": "a = 2"}


async def test_two_tabs_that_write_a_processor_in_the_same_instant_keep_both_versions(tab):
    await write_processor(tab, "Mine", "a = 1")
    other = await second_tab(tab, "Processors")
    tab.fire("input", editor(tab)["data-on-input"], value="a = 2")
    other.fire("input", editor(other)["data-on-input"], value="a = 3")
    await tab.device.settle()
    assert await sources(tab) == {"Mine": "a = 3", "Mine (other version)": "a = 2"}


async def test_a_rename_in_the_same_instant_as_an_edit_keeps_both(tab):
    await write_processor(tab, "Mine", "a = 1")
    other = await second_tab(tab, "Processors")
    tab.fire("input", editor(tab)["data-on-input"], value="a = 2")
    await other.fill("panel", "Ours", aria_label="Processor name")
    assert await sources(tab) == {"Ours": "a = 2"}


async def test_undo_brings_back_an_edit_from_the_same_instant_as_the_deletion(tab):
    await write_processor(tab, "Mine", "a = 1")
    other = await second_tab(tab, "Processors")
    shelf = other.session.state(Shelf)
    tab.fire("input", editor(tab)["data-on-input"], value="a = 2")
    undo = await Scripts.delete(shelf, other.session, *shelf)
    await tab.device.settle()
    await undo()
    assert "a = 2" in (await sources(tab)).values()


async def test_an_edit_that_waited_for_room_keeps_what_another_tab_wrote_first(tab, monkeypatch):
    monkeypatch.setattr(holding, "_SECONDS_BETWEEN_RETRIES", 1000)
    await write_processor(tab, "Mine", "a = 1")
    other = await second_tab(tab, "Processors")
    tab.device.full = True
    await type_code(tab, "a = 2")
    tab.device.full = False
    await type_code(other, "a = 3")
    await tab.session.history.retry()
    await tab.device.settle()
    assert await sources(tab) == {"Mine": "a = 2", "Mine (other version)": "a = 3"}
    assert not tab.guarded


async def test_deleting_a_processor_warns_and_undo_restores_everything(tab):
    for name in ("One", "Two", "Three"):
        await write_processor(tab, name, NO_CAT)
    await tab.send("first")
    await press(tab, "panel", "Make this the model's default")
    await tab.new_chat()
    await tab.send("second")
    await press(tab, "panel", "Edit Two")
    before = await tab.session.history.records(), await tab.session.history.chat_settings()

    await press(tab, "panel", "Delete this processor")
    assert "is on in another chat" in tab.text("panel")
    await press(tab, "panel", "Keep it")
    await press(tab, "panel", "Delete this processor")
    assert len(await sources(tab)) == 3
    await press(tab, "panel", "Delete anyway")
    await tab.open_chat("first")
    await tab.send("It still works")
    assert (switches(tab)[:2], tab.messages[-1]) == (["One", "Three"], "The dog ran off.")
    assert "not in this browser" not in tab.text("panel")

    await press(tab, "toasts", "Undo")
    assert await tab.session.history.records() == before[0]
    for chat_id, settings in (await tab.session.history.chat_settings()).items():
        assert settings["processors"] == before[1][chat_id]["processors"]


async def test_a_deleted_tool_comes_back_switched_on_and_with_its_draft(tab):
    await write_tool(tab)
    await press(tab, "panel", "Edit shout")
    await type_code(tab, TOOL.format("unsaved"))
    await press(tab, "panel", "Delete")
    assert (switches(tab), await sources(tab, "tool")) == ([], {})
    await press(tab, "toasts", "Undo")
    await press(tab, "panel", "Edit shout")
    assert (switches(tab), editor(tab)["data-value"]) == (["shout"], TOOL.format("unsaved"))


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("def stopping_criteria(ids, scores):\n    return 1 / 0", 2),
        ("async def processor(ids, scores):\n    pass\n    1 / 0", 3),
        ("class P:\n  async def __call__(self, i, s):\n    1 / 0\nprocessor = P()", 3),
        ("def processor(i, s): ...\ndef accept(token):\n  1 / 0\nprocessor.accept = accept", 3),
        ("def f(i, s): ...\nf.reset = lambda: 1 / 0\nstopping_criteria = f", 2),
    ],
)
async def test_check_finds_an_error_in_any_part_at_its_line(tab, source, line):
    await write_processor(tab, "Faulty", source)
    await press(tab, "panel", "Check")
    assert "ZeroDivisionError" in tab.find("panel", role="alert")[0]["text"]
    assert editor(tab)["data-error-line"] == str(line)
    await type_code(tab, NO_CAT + "def stopping_criteria(ids, scores): return False")
    await press(tab, "panel", "Check")
    assert "it banned 1 and adjusted 0 of 12, and let the reply go on." in tab.text("panel")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_an_imported_script_is_read_as_it_was_saved(tab, encoding):
    source = "# Le café est très chaud.\n" + NO_CAT
    await press(tab, "topbar", "Processors")
    file = picked("Gift.PY", source.replace("\n", "\r\n").encode(encoding))
    await change(tab, "panel", files=[file], where={"type": "file"})
    assert await sources(tab) == {"Gift": source}


async def test_a_branch_from_the_column_without_processors_runs_none(tab):
    await write_processor(tab, "Never down", "def processor(ids, scores): scores[6] = -99")
    await tab.send("hello")
    await press(tab, "thread", "Compare with and without processors")
    without = tab.find("thread", role="listbox")[0]
    tab.fire("click", without["data-on-click"], value="1")
    await tab.device.settle()
    tab.fire("click", tab.find("thread", aria_current="true")[0]["data-on-click"])
    await tab.device.settle()
    assert tab.session.conversation.path[-1].text == "The cat sat down."
    await press(tab, "thread", "Regenerate")
    assert tab.session.conversation.path[-1].text == "The cat sat off."


async def test_a_server_is_not_offered_or_asked_for_what_needs_logits(tab):
    await models.use(tab.session, SERVER)
    await tab.send("hello")
    await press(tab, "thread", "Show tokens")
    assert "Only a model that runs in this tab" in tab.text("thread")
    assert not tab.buttons("thread", "Score them") and not tab.text("toasts")
    await write_processor(tab, "Mine", NO_CAT)
    await press(tab, "panel", "Check")
    assert "cannot run processors" in tab.text("toasts")
    assert len(tab.device.requests) == 1
    await tab.pick("small")
    assert exploring.can_score(tab.session)


async def test_an_option_that_was_typed_and_not_left_is_kept(tab):
    await tab.send("hello")
    await press(tab, "topbar", "Settings")
    await tab.fill("panel", "0.25", id="option-temperature")
    await tab.fill("panel", '{"type": ', id="option-logit_bias")
    await tab.fill("panel", "Calm", id="preset-name")
    tab = await tab.reload()
    await press(tab, "topbar", "Settings")
    assert tab.session.conversation.settings["options"] == {"temperature": 0.25}
    assert tab.find("panel", id="option-logit_bias")[0]["text"].strip() == '{"type":'
    (complaint,) = tab.find("panel", role="alert")
    assert "not in effect" in complaint["text"] and "_" not in complaint["text"]
    assert tab.find("panel", id="preset-name")[0]["value"] == "Calm"
    await tab.new_chat()
    assert not tab.find("panel", role="alert")
    await tab.open_chat("hello")
    await change(tab, "panel", where={"id": "option-logit_bias"}, value="")
    assert "option" not in json.dumps(list(await tab.session.history.all("draft")))
