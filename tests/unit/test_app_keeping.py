"""No message is lost to a full disk, a second tab or a deletion that is undone."""

import asyncio

from app.chat import composer, opening
from llamatab import history
from llamatab.history import holding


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


async def test_a_message_sent_while_new_chat_opens_stays_on_screen(tab, monkeypatch):
    disk = asyncio.Event()
    monkeypatch.setattr(composer, "read_drafts", lambda session: disk.wait())
    showing = asyncio.ensure_future(opening.show(tab.session, None))
    await asyncio.sleep(0)
    await tab.send("one")
    disk.set()
    await showing
    assert [message.text for message in tab.session.conversation.path][:1] == ["one"]
