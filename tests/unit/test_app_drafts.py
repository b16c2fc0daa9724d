"""What was typed and not yet used outlives a reload, and other tabs."""

import json
from pathlib import Path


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
