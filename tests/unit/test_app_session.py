"""The ways between the app's main paths: no text goes astray, none is lost, no chat sticks."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

import llamatab
from app import features
from app.chat import composer, live, opening
from app.core import chats, models
from app.features.engines import server
from app.ui import toasts
from app.ui.actions import encode
from llamatab import history
from llamatab.history import holding
from llamatab.store import StoredModel
from tests.support.app_tab import SERVER

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
async def tab(device):
    return await device.open()


async def use(tab, source, **options):
    tab.session.page.spawn(models.use(tab.session, source, **options))
    await tab.device.pause()


async def configure(tab, **settings):
    tab.session.conversation.settings |= settings
    await chats.save(tab.session)


def answered_by(tab):
    return [request.source for request in tab.device.requests]


# Where text goes


async def test_a_chat_whose_model_is_gone_names_it_and_sends_nothing(tab):
    await tab.send("private")
    await tab.new_chat()
    await use(tab, SERVER)
    await tab.send("public")
    tab.device.stored.remove("small")
    tab = await tab.reload()
    await tab.open_chat("private")
    assert "This chat uses small, which is not on this device" in tab.text("pending")
    await tab.send("more")
    assert answered_by(tab) == ["small", SERVER]
    await tab.pick("large")
    await tab.click("pending", "Get a reply")
    assert answered_by(tab)[2:] == ["large"]


@pytest.mark.parametrize(("stored", "expected"), [(["small"], ["small"]), ([], [])])
async def test_a_chat_that_names_no_model_never_gets_the_last_server(tab, stored, expected):
    tab.device.stored[:] = stored
    await use(tab, SERVER)
    await tab.send("public")
    await tab.new_chat()
    await tab.send("private")
    assert answered_by(tab)[1:] == expected


async def test_a_publishers_server_is_shown_for_an_empty_chat_alone(tab, monkeypatch):
    tab.device.stored.clear()
    await use(tab, SERVER)
    await tab.send("connect")
    imported = tab.session.history.new()
    imported.add("user", "imported")
    await imported.save()
    tab = await tab.device.open(site={"models": [{"name": "ours", "source": SERVER}]})
    assert "leaves this device" in tab.text("pending")
    await tab.send("new")
    await tab.open_chat("imported")
    await tab.send("more")
    assert len(tab.device.requests) == 2
    assert "no model yet" in tab.text("pending")


@pytest.mark.parametrize(("before", "after"), [(SERVER, "large"), ("small", SERVER)])
async def test_a_message_sent_while_a_model_loads_goes_to_that_model(tab, before, after):
    await use(tab, before)
    tab.device.loadable.clear()
    await use(tab, after, **({"api_key": "key"} if after == SERVER else {}))
    tab.press_send("hello")
    await tab.device.pause()
    tab.device.loadable.set()
    await tab.device.settle()
    assert answered_by(tab) == [after]
    assert [source for source, _ in tab.device.loads] == [before, after]
    assert models.choice((await tab.reload()).session).source == after


@pytest.mark.parametrize(("before", "expected"), [(SERVER, []), ("small", ["small"])])
async def test_a_load_that_fails_falls_back_only_to_this_device(tab, before, expected):
    await use(tab, before)
    tab.device.unreachable.add("large")
    await use(tab, "large")
    await tab.send("hello")
    assert answered_by(tab) == expected


async def test_moving_a_private_chat_to_a_server_warns_that_its_past_goes_too(tab):
    await tab.send("private")
    await use(tab, SERVER)
    assert "takes the earlier ones with it" in tab.text("pending")


async def test_a_server_that_another_tab_forgot_gets_nothing_more(tab):
    await use(tab, SERVER)
    await tab.send("one")
    await models.forget((await tab.device.open()).session, SERVER)
    await tab.send("two")
    assert answered_by(tab) == [SERVER]
    assert "not connected" in tab.text("pending")


async def test_connecting_again_uses_the_saved_key(tab):
    for key in ("secret", ""):
        await models.unload(tab.session)
        form = {"address": "http://llamas.test/", "api_key": key, "remote_model": ""}
        tab.fire("submit", encode(server._connect), form=form)
        await tab.device.settle()
    assert tab.device.loads == [(SERVER, {"api_key": "secret"})] * 2


async def test_loading_a_model_for_other_work_changes_no_chat(tab):
    await tab.send("one")
    await models.load(tab.session, "large")
    await tab.send("two")
    await models.load(tab.session, "large")
    await tab.new_chat()
    await tab.send("three")
    assert answered_by(tab) == ["small"] * 3


# Work that is not saved yet


async def test_a_full_disk_loses_nothing(tab, monkeypatch):
    monkeypatch.setattr(holding, "_SECONDS_BETWEEN_RETRIES", 0.01)
    await tab.send("stored")
    tab.device.full = True
    await tab.send("second")
    await tab.new_chat()
    await tab.send("fresh")
    tab.type("typed")
    await tab.open_chat("stored")
    assert tab.messages[2] == "second"
    assert [mark["in"][0] for mark in tab.find("thread", tag="span", text="Not saved")] == [
        f"message-{message.id}" for message in tab.session.conversation.path[2:]
    ]
    assert "storage is full" in tab.text("notices") and tab.guarded
    assert not tab.text("pending") and not tab.text("toasts")
    for format in history.FORMATS:
        exported = await tab.export(format)
        assert all(word in exported for word in (b"second", b"reply2", b"fresh", b"reply3"))
    assert b"typed" in await tab.export()

    tab.device.full = False
    await asyncio.sleep(0.05)
    await tab.device.pause()
    assert "Not saved" not in tab.text("thread") + tab.text("chats")
    assert not tab.text("notices") and not tab.guarded
    tab = await tab.reload()
    assert len(tab.messages) == 4
    await tab.open_chat("fresh")
    assert (len(tab.messages), tab.box) == (2, "typed")


async def test_everything_typed_outlives_a_reload(tab):
    await tab.send("first")
    await tab.click("thread", "Edit", 0)
    await tab.fill("thread", "edited", aria_label="Edit text")
    await tab.click("topbar", "Settings")
    await tab.fill("panel", "Rhyme.", id="system-prompt")
    await tab.fill("panel", "llama-cli", id="command-line")
    await tab.click("links", "Python console")
    await tab.fill("panel", "1 + 1", id="console-input")
    tab.type("unsent")
    await tab.attach("note.txt", b"Wool")
    await tab.new_chat()
    assert (tab.box, tab.text("attachments")) == ("", "")
    tab = await tab.reload()
    await tab.open_chat("first")
    await tab.click("topbar", "Settings")
    assert {"Rhyme.", "llama-cli"} <= {e["text"].strip() for e in tab.find("panel", tag="textarea")}
    await tab.click("links", "Python console")
    assert tab.find("panel", tag="textarea")[0]["text"].strip() == "1 + 1"
    assert tab.find("thread", tag="textarea")[0]["text"].strip() == "edited"
    assert (tab.box, tab.text("attachments")) == ("unsent", "note.txt about 2 tokens")

    await tab.click("thread", "Cancel")
    await tab.click("toasts", "Undo")
    assert tab.find("thread", tag="textarea")[0]["text"].strip() == "edited"


async def test_a_draft_of_the_first_release_opens_and_is_gone_once_sent(tab):
    file = {"kind": "text", "data": "Wool", "name": "note.txt", "media_type": "text/plain"}
    await tab.session.history.put("draft", "new", "from before")
    await tab.session.history.put("draft-files", "new", [file])
    tab = await tab.reload()
    assert (tab.box, tab.text("attachments")) == ("from before", "note.txt about 2 tokens")
    await tab.send()
    assert "Wool" in tab.device.requests[0].messages[0]["content"]
    assert not {"draft", "draft-files"} & (await tab.session.history.records()).keys()


async def test_the_drafts_sample_opens(tab):
    sample = Path(__file__).parents[1] / "formats" / "drafts-1.json"
    tab.device.values.update({k: json.dumps(v) for k, v in json.loads(sample.read_text()).items()})
    tab = await tab.reload()
    assert (tab.box, tab.text("attachments")) == ("Do they spit?", "note.txt about 2 tokens")


async def test_each_tab_keeps_its_own_draft(tab):
    await tab.send("shared")
    tab.type("mine")
    await tab.device.settle()
    other = await tab.device.open(tab.route)
    assert other.box == "mine"
    other.type("theirs")
    await tab.device.settle()
    tab, other = await tab.reload(), await other.reload()
    assert (tab.box, other.box) == ("mine", "theirs")
    await other.close()
    await tab.send()
    assert (await tab.reload()).box == "theirs"


async def test_a_draft_that_was_sent_does_not_return_from_another_tab(tab):
    tab.type("once")
    await tab.device.settle()
    other = await tab.device.open()
    await other.send()
    await other.new_chat()
    assert (tab.box, other.box) == ("once", "")


async def test_two_tabs_that_send_at_once_stay_on_their_branches(tab):
    await tab.send("shared")
    other = await tab.device.open(tab.route)
    tab.press_send("left")
    other.press_send("right")
    await tab.device.settle()
    await tab.send("left again")
    assert (tab.messages[::2], other.messages[::2]) == (
        ["shared", "left", "left again"],
        ["shared", "right"],
    )
    assert not tab.text("pending") + other.text("pending")


async def test_a_tab_answers_its_own_message_though_another_went_on_from_it(tab):
    other = await tab.device.open()
    await other.send("loads the model")
    tab.device.loadable.clear()
    tab.press_send("left")
    await tab.device.pause()
    await other.open_chat("left")
    other.press_send("right")
    await tab.device.pause()
    tab.device.loadable.set()
    await tab.device.settle()
    assert tab.messages == ["left", "reply3 goes on and ends"]
    assert other.messages == ["left", "right", "reply2 goes on and ends"]


async def test_every_undo_lasts_its_time_and_restores_everything(tab):
    titles = ["a", "b", "c", "d", "e"]
    for title in titles:
        await tab.new_chat()
        await tab.send(title)
        tab.type(f"draft {title}")
    for title in titles:
        await tab.choose_in_menu(title, "Delete")
        tab.session.page.toast(f"News {title}")
    assert (tab.chats, tab.box) == ([], "")
    assert b"draft" not in await tab.export()
    for _ in titles:
        await tab.click("toasts", "Undo")
    assert (tab.messages[0], tab.box) == ("e", "draft e")
    for title in titles:
        await tab.open_chat(title)
        assert (len(tab.messages), tab.box) == (2, f"draft {title}")


async def test_a_deleted_chat_comes_back_with_what_was_not_saved(tab):
    await tab.send("stored")
    tab.device.full = True
    await tab.send("held")
    await tab.choose_in_menu("stored", "Delete")
    assert tab.chats == []
    await tab.click("toasts", "Undo")
    assert tab.messages[::2] == ["stored", "held"]


async def test_the_choice_of_a_version_is_kept(tab):
    await tab.send("one")
    await tab.send("two")
    await tab.click("thread", "Regenerate")
    await tab.click("thread", "Previous version")
    chosen = tab.messages
    await tab.click("thread", "Regenerate", 0)
    tab = await tab.reload()
    await tab.click("thread", "Previous version", 0)
    assert tab.messages == chosen

    tab.fire("input", "sidebar.search", value="reply3")
    await tab.device.settle()
    await tab.open_chat("one")
    assert (await tab.reload()).messages[-1].startswith("reply3")


# Chats that would stick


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
    assert "Reading a.pdf (3%)" in tab.text("attachments")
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


# Messages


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


# Features


@pytest.mark.parametrize("gone", [*([name] for name in features.NAMES), features.NAMES])
async def test_the_chat_works_without_a_feature(device, monkeypatch, gone):
    """With None in `sys.modules`, an import fails as it would if the folder were deleted."""
    monkeypatch.setattr(features, "NAMES", [name for name in features.NAMES if name not in gone])
    for module in [*sys.modules, *(f"app.features.{name}" for name in gone)]:
        if any(f"{module}.".startswith(f"app.features.{name}.") for name in gone):
            monkeypatch.setitem(sys.modules, module, None)
    tab = await device.open()
    await tab.send("hello")
    await tab.click("thread", "Regenerate")
    await tab.choose_in_menu("hello", "Pin")
    assert tab.messages == ["hello", "reply2 goes on and ends"]
    assert not tab.text("toasts") + tab.text("pending")


def test_starting_imports_no_more_of_a_feature_than_its_entry():
    probe = "import sys, app.main; app.main.features.load(); print(*sys.modules)"
    root = Path(__file__).parents[2]
    path = {"PYTHONPATH": f"{root}:{root / 'py'}"}
    loaded = subprocess.check_output([sys.executable, "-c", probe], env=path, text=True).split()
    assert [
        name for name in loaded if name.startswith("app.features.") and name.count(".") > 2
    ] == []
    assert not {"numpy", "llamatab.store", "llamatab.options", "markdown_it"} & {*loaded}


async def test_a_message_sent_while_new_chat_opens_stays_on_screen(tab, monkeypatch):
    disk = asyncio.Event()
    monkeypatch.setattr(composer, "read_drafts", lambda session: disk.wait())
    showing = asyncio.ensure_future(opening.show(tab.session, None))
    await asyncio.sleep(0)
    await tab.send("one")
    disk.set()
    await showing
    assert [message.text for message in tab.session.conversation.path][:1] == ["one"]
