"""What was typed and not yet used outlives a reload, and other tabs."""

import json
from pathlib import Path

import pytest

from app.core import drafts
from llamatab.history import History
from tests.support.app_tab import Connection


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


@pytest.mark.parametrize("use", ["type", "press_send"])
async def test_a_tab_that_was_reloading_gets_back_a_draft_that_another_took_over(
    tab, monkeypatch, use
):
    tab.type("mine")
    await tab.device.settle()
    other = await tab.device.open()
    await tab.close()
    getattr(other, use)("theirs")
    await tab.device.settle()
    other = await other.reload()
    tab = await tab.device.open(name=tab.name)
    assert (tab.box, other.box) == ("mine", "theirs" if use == "type" else "")

    await tab.close()
    monkeypatch.setattr(drafts, "_SECONDS_TO_COME_BACK", 0)
    await other.reload()
    assert (await tab.device.open(name=tab.name)).box == "mine"


async def test_taking_over_a_draft_spares_what_its_tab_typed_at_that_moment(tab, monkeypatch):
    monkeypatch.setattr(drafts, "_SECONDS_TO_COME_BACK", 0)
    tab.type("mine")
    await tab.device.settle()
    other = await tab.device.open()
    await tab.close()
    change, last_write = other.connection.change, History(Connection(tab.device))

    async def overtaken(selectors, decide):
        if tab.name in selectors[0]:  # The closing tab's last write lands just before this one.
            await last_write.put("draft", f"new@{tab.name}", "mine too")
        await change(selectors, decide)

    other.connection.change = overtaken
    other.type("theirs")
    await tab.device.settle()
    await other.reload()
    assert (await tab.device.open(name=tab.name)).box == "mine too"


async def test_a_closed_tabs_draft_that_was_used_is_not_shown_again_and_is_erased_later(
    tab, monkeypatch
):
    tab.type("once")
    await tab.device.settle()
    await tab.close()
    other = await tab.device.open()
    await other.send()
    assert (await tab.device.open()).box == ""
    monkeypatch.setattr(drafts, "_SECONDS_TO_COME_BACK", 0)
    await other.new_chat()
    assert await other.session.history.all("draft") == {}
