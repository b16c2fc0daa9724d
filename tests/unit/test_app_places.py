"""Moving between screens while earlier work is still under way."""

from app.core import places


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
