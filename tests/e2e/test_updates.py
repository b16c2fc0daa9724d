"""A new release over a cached one, and sites that share an origin."""

import pytest
from playwright.sync_api import expect

from llamatab.site.testing import Chat
from tests.support.hosting import make_site
from tests.support.models import tiny_model

CHECK = "navigator.serviceWorker.ready.then((registration) => registration.update()).then(() => {})"
RELEASE = """async () => {
  const text = async (path) => (await fetch(path)).text();
  return [/<title>(.*?)</.exec(await text("./"))[1], JSON.parse(await text("site.json")).title];
}"""
STORED = "[model.name for model in await llamatab.store.list()]"
CHATS = "session = app_session; [chat.title for chat in await session.history.summaries()]"
ENDLESS = """
session = app_session
session.conversation.settings["options"] |= {"max_tokens": 2000, "ignore_eos": True}
import asyncio

async def stalled(*arguments, **options):
    async for chunk in await create(*arguments, **options):
        yield chunk
        await asyncio.sleep(0.5)

async def create_slowly(*arguments, **options):
    return stalled(*arguments, **options)

create, session.model.create_chat_completion = session.model.create_chat_completion, create_slowly
"""


@pytest.fixture
def deploy(tmp_path):
    def build(title, folder="site"):
        settings = {"max_tokens": 4, "seed": 1}
        return make_site(tmp_path / folder, tiny_model(), title=title, settings=settings)

    return build


def test_an_update_is_whole_and_waits_for_the_user(deploy, serve, open_browser):
    host = serve(deploy("A"), base="/repo/", isolated=False)
    browser = open_browser()
    chat = Chat(page := browser.pages[0], host.url)
    chat.ask("Remember me")
    chat.wait_until_ready_offline()
    page.evaluate("window.neverReloaded = true")

    chat.run_python(ENDLESS)
    page.get_by_role("textbox", name="Message").fill("Go on")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("article[aria-busy=true]")).to_be_visible()
    deploy("B")
    host.requests.clear()
    page.evaluate(CHECK)
    update = page.get_by_role("button", name="Update", exact=True)
    update.click()
    expect(page.get_by_text("Let the reply finish")).to_be_visible()
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    assert page.evaluate(RELEASE) == ["A", "A"]
    assert [path for path in host.requests if "/runtime/" in path] == []

    other_tab = browser.new_page()
    other_tab.goto(f"{host.url}site.json")
    update.click()
    expect(page.get_by_text("Close this site's other tabs")).to_be_visible()
    other_tab.close()
    assert page.evaluate("window.neverReloaded")

    host.stop()  # all of the new release is here already
    with page.expect_navigation():
        update.click()
    chat.wait_for_python()
    assert page.evaluate(RELEASE) == ["B", "B"]
    assert chat.run_python(STORED) == ["tiny"]
    assert chat.run_python(CHATS) == ["Remember me"]
    assert chat.ask("Still there?")
    chat.wait_until_ready_offline()


def test_files_of_another_release_are_never_served(deploy, serve, open_browser):
    site = deploy("A")
    host = serve(site)
    chat = Chat(page := open_browser().pages[0], host.url)
    chat.wait_until_ready_offline()

    # Half an upload: the new service worker is there, and one of its files is not.
    old_config = (site / "site.json").read_bytes()
    deploy("B")
    (site / "site.json").write_bytes(old_config)
    outcome = page.evaluate("""async () => {
      const registration = await navigator.serviceWorker.ready;
      await registration.update();
      const next = registration.installing;
      while (next?.state === "installing") await new Promise((done) => setTimeout(done, 20));
      return next?.state;
    }""")
    assert outcome == "redundant"
    assert page.evaluate(RELEASE) == ["A", "A"]
    status = "(path) => fetch(path).then((response) => response.status)"
    assert page.evaluate(status, "examples/worker.js") == 200  # the same in both releases
    assert page.evaluate(status, "examples/embed.html") == 503

    # With a file that it needs to start gone for good, the old release cannot offer the update.
    deploy("B")
    page.evaluate("""async () => {
      const cache = await caches.open((await caches.keys())[0]);
      await cache.delete("site.json", { ignoreSearch: true });
    }""")
    page.reload()
    expect(page.locator("#brand")).to_have_text("B", timeout=60_000)
    chat.wait_for_python()
    assert page.evaluate(RELEASE) == ["B", "B"]


def test_two_sites_on_one_origin_keep_apart(deploy, serve, open_browser):
    host = serve(deploy("Outer"), isolated=False)
    host.mounts["/inner/"] = deploy("Inner", "inner")
    browser = open_browser()
    outer = Chat(browser.pages[0], host.url)
    outer.ask("For the outer site")
    outer.wait_until_ready_offline()

    inner = Chat(browser.new_page(), f"{host.url}inner/")
    assert inner.page.evaluate("crossOriginIsolated")
    assert (inner.run_python(CHATS), inner.run_python(STORED)) == ([], [])
    inner.ask("For the inner site")
    inner.wait_until_ready_offline()
    inner.run_python("await llamatab.store.delete('tiny')")

    host.stop()
    assert inner.page.evaluate(RELEASE) == ["Inner", "Inner"]
    outer = Chat(outer.page, host.url)
    assert outer.page.title().endswith("Outer")
    assert outer.run_python(CHATS) == ["For the outer site"]
    assert outer.ask("Offline now")
