"""A publisher's site from its start: their choices, the last model, a crash, and a projector."""

import pytest
from playwright.sync_api import Error, expect

from tests.support.chat_page import SLOW_MS, ChatPage
from tests.support.hosting import make_site
from tests.support.seeded_models import small_eyes, small_llama

LOADED = """
import asyncio
while not session.model:
    await asyncio.sleep(0.05)
[session.source, session.model.n_ctx]
"""
# This load gets as far as asking for the engine, and is then held until the page is gone.
HOLD_A_LOAD = """
import asyncio
held = asyncio.Event()
llamatab.load = lambda *_, **__: held.set() or asyncio.Event().wait()
await models.unload(session)
session.page.spawn(models.for_chat(session))
await held.wait()
"""


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    return make_site(
        tmp_path_factory.mktemp("two-models"),
        small_llama("first"),
        small_llama("second"),
        projector=str(small_eyes()),
        title="Wool & Co",
        system="Be brief.",
        settings={"n_ctx": 512, "temperature": 0, "max_tokens": 3, "ignore_eos": True},
    )


def test_the_last_model_returns_unless_its_loading_killed_the_tab(two_models, serve, open_browser):
    host, browser = serve(two_models), open_browser()
    app = ChatPage(browser.pages[0], host.url)
    expect(app.page).to_have_title("Wool & Co")
    expect(app.page.locator("#brand")).to_have_text("Wool & Co")
    app.page.get_by_label("Model", exact=True).select_option("second")
    app.ask("Hello")
    expect(app.turn(1)).to_contain_text("second · CPU · 3 tokens")
    assert app.python("session.conversation.messages[0]")["content"] == "Be brief."
    app.page.close()

    app = ChatPage(browser.new_page(), host.url)
    assert app.python(LOADED) == ["second", 512]
    assert app.python("session.model.report['started_early']")

    app.python(HOLD_A_LOAD)
    app.reload()
    assert app.python(LOADED) == ["second", 512]
    expect(app.button("Load it")).to_have_count(0)

    app.python(HOLD_A_LOAD)
    survivor = browser.new_page()
    with app.page.expect_event("crash"), pytest.raises(Error):
        app.page.goto("chrome://crash")
    app.page.close()

    app = ChatPage(survivor, host.url)
    expect(app.page.locator("#notices")).to_contain_text("suddenly while second was loading")
    assert app.python("[session.loading, session.model]") == [None, None]
    app.button("Load it").click()
    assert app.python(LOADED) == ["second", 512]
    expect(app.button("Load it")).to_have_count(0)


def test_a_picture_and_a_pdf_reach_a_model_with_a_projector(two_models, serve, open_browser):
    page = open_browser().pages[0]
    page.set_content("<p>Llamas hum.</p>")
    document = {"name": "facts.pdf", "mimeType": "application/pdf", "buffer": page.pdf()}
    corner = page.screenshot(clip={"x": 0, "y": 0, "width": 64, "height": 64})
    picture = {"name": "corner.png", "mimeType": "image/png", "buffer": corner}
    app = ChatPage(page, serve(two_models).url)
    tokens = "session.conversation.path[-1].meta['usage']['prompt_tokens']"
    app.ask("Look.")
    text_alone = app.python(tokens)

    app.new_chat()
    page.get_by_label("Attach files").set_input_files(picture)
    expect(page.locator("#attachments")).to_have_text("corner.png")
    app.ask("Look.")
    assert app.python(tokens) > text_alone
    expect(page.get_by_role("img", name="corner.png")).to_have_js_property("naturalWidth", 64)

    page.get_by_label("Attach files").set_input_files(document)
    expect(page.locator("#attachments")).to_contain_text("facts.pdf", timeout=SLOW_MS)
    app.ask("")
    page.get_by_text("facts.pdf").click()
    expect(page.get_by_text("Llamas hum.")).to_be_visible()
    assert app.errors == []


def test_the_shell_shows_before_python_and_says_when_python_cannot_start(server, chromium):
    with chromium.new_context(service_workers="block") as context:
        held = []
        context.route("**/llamatab.zip", lambda route: held.append(route))
        page = context.new_page()
        page.goto(server.url)
        page.get_by_role("textbox", name="Message").fill("Typed early")
        expect(page.get_by_text("Starting Python")).to_be_visible()
        while not held:
            page.wait_for_timeout(20)
        held[0].fulfill(status=503)
        expect(page.get_by_role("alert")).to_contain_text("could not start", timeout=SLOW_MS)
        assert "503" in page.evaluate("llamatab.runPython('1').catch((error) => error.message)")
        expect(page.get_by_role("textbox", name="Message")).to_have_value("Typed early")
