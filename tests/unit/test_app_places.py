"""The user moves on while earlier work is still under way."""

import pytest

from app.core import places
from tests.support.app_tab import configure
from tests.support.toy_lab import open_lab, press


def submit(tab, form_id, **form):
    (found,) = [f for f in tab.find("panel", tag="form") if f.get("id", "").startswith(form_id)]
    tab.fire("submit", found["data-on-submit"], form=form)


async def test_asking_for_the_screen_on_show_never_blanks_it(tab):
    await tab.device.settle()
    places.go(tab.session, "data")
    tab.session.page.draw_now()
    assert tab.text("screen") == "Opening…"
    await tab.device.settle()
    before = tab.html("screen")
    places.go(tab.session, "data")
    tab.session.page.draw_now()
    assert tab.html("screen") == before
    assert "Erase everything" in before


async def test_a_slow_chat_leaves_the_screen_that_was_opened_after_it(tab):
    await tab.send("first")
    await tab.new_chat()
    async with tab.device.disk:
        await tab.open_chat("first")
        places.go(tab.session, "data")
    await tab.device.settle()
    assert tab.route == "#/data"
    assert tab.session.conversation.path[-2].text == "first"


async def test_a_preset_holds_the_settings_of_the_moment_when_it_was_saved(tab):
    await configure(tab, options={"seed": 7})
    await press(tab, "topbar", "Settings")
    async with tab.device.disk:
        submit(tab, "save-preset", name="Lucky")
        await tab.click("panel", "Reset these settings")
    await tab.device.settle()
    assert (await tab.session.history.get("preset", "Lucky"))["options"] == {"seed": 7}


@pytest.mark.parametrize("panel", ["Processors", "Tools", "Documents"])
async def test_what_is_made_in_one_chat_is_not_switched_on_in_the_next(device, monkeypatch, panel):
    tab = await open_lab(device, monkeypatch)
    await tab.send("first")
    first, session = tab.session.conversation, tab.session
    await press(tab, "topbar", panel)
    if panel == "Tools":
        await press(tab, "panel", "Write a tool")
    async with device.disk:
        if panel == "Processors":
            await tab.click("panel", "New processor")
        else:
            submit(tab, "", name="Made")
            await device.pause()
        session.conversation = session.blank
    await device.settle()
    assert not session.blank.settings.get(panel.lower())
    assert len((await session.history.load(first.id)).settings[panel.lower()]) == 1
