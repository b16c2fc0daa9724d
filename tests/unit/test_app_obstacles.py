"""What would leave a chat stuck is refused or explained, in plain words."""

import asyncio

import pytest

import llamatab
from app.chat import live
from app.core import models
from app.ui import toasts
from llamatab.store import StoredModel
from tests.support.app_tab import PNG, SERVER, configure, use


@pytest.mark.parametrize(
    ("name", "data", "complaint"),
    [("a.png", PNG, "cannot take"), ("a.txt", b"word " * 1000, "takes 1,000 tokens")],
)
async def test_a_file_that_the_model_cannot_take_is_refused_before_send(
    device, name, data, complaint
):
    tab = await device.open(installed=[])  # No feature searches a long file.
    assert tab.session.model is None
    await tab.attach(name, data)
    assert complaint in tab.text("toasts") and not tab.text("attachments")


async def test_an_image_is_refused_before_a_text_only_model_is_downloaded(tab, monkeypatch):
    async def available():
        return [StoredModel("small", "available", 1, takes_media=False)]

    monkeypatch.setattr(llamatab.store, "available", available)
    await models.refresh_choices(tab.session)
    await tab.attach("a.png", PNG)
    assert "cannot take" in tab.text("toasts") and not tab.text("attachments")
    await configure(tab, load={"mmproj": "eyes"})
    await tab.attach("a.png", PNG)
    assert (tab.text("attachments"), tab.device.loads) == ("a.png", [])


async def test_reading_a_file_shows_its_progress_holds_send_and_can_be_stopped(tab, monkeypatch):
    async def slowly(name, data, on_progress):
        on_progress(3, 90)
        await asyncio.Event().wait()

    monkeypatch.setattr("llamatab.documents.readers.read", slowly)
    attaching = asyncio.ensure_future(tab.attach("a.pdf", b"%PDF-"))
    await tab.device.pause()
    assert "Reading a.pdf 3%" in tab.text("attachments")
    tab.press_send("Too early")
    await tab.click("attachments", "Stop reading")
    await attaching
    assert (tab.text("attachments"), tab.messages, tab.box) == ("", [], "Too early")


async def test_a_server_is_not_shown_a_file_before_send_and_edit_removes_it(device):
    tab = await device.open(installed=[])  # No feature searches a long file.
    await use(tab, SERVER)
    await tab.attach("long.txt", b"word " * 1000)
    await tab.attach("short.txt", b"Wool")
    await tab.send("Read these")
    assert "Left out" in tab.text("thread") and not tab.device.requests
    await tab.click("thread", "Edit")
    await tab.click("thread", "Remove long.txt")
    await tab.submit("thread", text="Read this")
    assert tab.device.requests[0].messages[0]["content"] == "File: short.txt\n\nWool\n\nRead this"


async def test_options_that_do_not_apply_are_left_out_with_a_word(tab):
    await use(tab, SERVER)
    await configure(tab, options={"temperature": 1, "dry_multiplier": 0.8}, load={"n_threads": 2})
    await tab.send("hello")
    (request,) = tab.device.requests
    assert "temperature" in request.options and "dry_multiplier" not in request.options
    assert tab.device.loads == [(SERVER, {})]
    assert "DRY" in tab.text("thread") and "CPU threads" in tab.text("thread")


@pytest.mark.parametrize("begun", [[], ["Some words"]])
async def test_a_silent_server_is_said_to_be_silent(tab, monkeypatch, begun):
    monkeypatch.setattr(live, "SECONDS_OF_SILENCE", 0.01)
    await use(tab, SERVER)
    tab.device.scripts.append([*begun, asyncio.Event()])
    tab.press_send("hello")
    await tab.device.pause()
    await asyncio.sleep(0.05)
    assert "llamas.test is not sending anything" in tab.text("replying")
    await tab.click("composer-bar", "Stop")
    assert not tab.text("replying") and not tab.buttons("thread", "Continue")


async def test_stop_during_a_tool_call_leaves_a_chat_that_goes_on(tab):
    source = "import asyncio\nasync def wait() -> str:\n 'Wait.'\n await asyncio.Event().wait()"
    await tab.session.history.put("tool", "wait", {"source": source})
    await configure(tab, tools=["wait", "clock"])
    calls = [
        {"index": at, "id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        for at, name in enumerate(["current_time", "wait"])
    ]
    tab.device.scripts.append([{"tool_calls": calls}])
    tab.press_send("hello")
    await tab.device.pause()
    assert "Running wait" in tab.text("replying")
    await tab.click("composer-bar", "Stop")
    await tab.send("again")
    sent = tab.device.requests[-1].messages
    asked = [call["id"] for message in sent for call in message.get("tool_calls", [])]
    assert asked == [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    assert tab.messages[-1].startswith("reply2")


async def test_an_error_goes_when_the_user_moves_on_or_its_time_is_up(tab, monkeypatch):
    await tab.attach("a.png", PNG)
    await tab.send("hello")
    assert not tab.text("toasts")
    monkeypatch.setattr(toasts, "ERROR_SECONDS", 0.2)
    await tab.attach("a.png", PNG)
    assert tab.text("toasts")
    await asyncio.sleep(0.25)
    assert not tab.text("toasts")


async def test_errors_show_no_keywords_ids_or_python_names(tab):
    await tab.send("word " * 1000)
    assert "Context size" in tab.text("pending") and "n_ctx" not in tab.text("pending")
    tab.device.scripts.append([KeyError("slot")])
    await tab.send("hello")
    assert "went wrong" in tab.text("pending") and "KeyError" not in tab.text("pending")
    toast = (await tab.device.open("#/chat/0a1b2c")).text("toasts")
    assert "not in this browser" in toast and "0a1b2c" not in toast
