"""The site on a plain static host: isolation, offline use, and places where it cannot work."""

import gzip

import pytest
from playwright.sync_api import expect

from llamatab.site.testing import Chat
from tests.support.hosting import make_site

QUESTION = "What is the capital of France?"
BRIEF = {"temperature": 0, "max_tokens": 10}
THREADS = "session = app_session; session.model.report['threads']"
STEERED = """
session = app_session

def only_llamas(input_ids, scores):
    import numpy as np
    return np.where(np.arange(len(scores)) == wanted, scores, -np.inf)

wanted = (await session.model.tokenize(" wool"))[0]
reply = await session.model.create_completion("A", logits_processor=[only_llamas], max_tokens=2)
reply["choices"][0]["text"]
"""


@pytest.fixture(scope="module")
def brief_site(tmp_path_factory):
    return make_site(tmp_path_factory.mktemp("brief"), settings=BRIEF)


def count_loads(page):
    """A list that grows each time the tab loads a document."""
    loads = []
    page.on("request", lambda request: request.is_navigation_request() and loads.append(request))
    return loads


def hard_reload(page):
    with page.expect_navigation():
        page.context.new_cdp_session(page).send("Page.reload", {"ignoreCache": True})


def test_a_chat_outlives_the_server_and_the_browser(brief_site, serve, open_browser):
    host = serve(brief_site, base="/repo/", isolated=False)
    browser = open_browser()
    loads = count_loads(browser.pages[0])
    chat = Chat(browser.pages[0], host.url)
    assert chat.page.evaluate("crossOriginIsolated")
    assert len(loads) == 2
    assert "Paris" in chat.ask(QUESTION)
    chat.wait_until_ready_offline()
    assert [path for path in host.requests if "compat" in path or "web-llm" in path] == []
    browser.close()
    host.stop()

    browser = open_browser()
    addresses = []
    browser.on("request", lambda request: addresses.append(request.url))
    loads = count_loads(browser.pages[0])
    chat = Chat(browser.pages[0], host.url)
    assert len(loads) == 1
    chat.page.get_by_role("link", name=QUESTION).click()
    expect(chat.page.locator("article[data-role=assistant]")).to_contain_text("Paris")
    assert "Rome" in chat.ask("And what is the capital of Italy?")
    assert chat.run_python(THREADS) > 1
    assert chat.run_python(STEERED) == " wool wool"
    chat.wait_until_ready_offline()
    assert addresses
    assert [at for at in addresses if not at.removeprefix("blob:").startswith(host.origin)] == []


def test_a_first_visit_is_light_and_a_hard_reload_does_not_loop(brief_site, serve, open_browser):
    host = serve(brief_site, base="/repo/", isolated=False)
    page = open_browser().pages[0]
    # Saving for offline use starts once the app is usable. Held back, it stays out of the count.
    page.add_init_script("ServiceWorker.prototype.postMessage = () => {}")
    chat = Chat(page, host.url)
    fetched = [brief_site / path.removeprefix("/repo/") for path in list(host.requests)]
    compressed = [len(gzip.compress(path.read_bytes(), 6)) for path in fetched if path.is_file()]
    print(f"A first visit fetches {sum(compressed):,} bytes, compressed.")
    assert 5_000_000 < sum(compressed) <= 12_000_000

    session = page.context.new_cdp_session(page)
    assert session.send("Page.getInstallabilityErrors")["installabilityErrors"] == []
    assert session.send("Page.getAppManifest")["errors"] == []

    loads = count_loads(page)
    hard_reload(page)
    chat.wait_for_python()
    assert page.evaluate("crossOriginIsolated")
    assert len(loads) == 2


def test_a_claim_that_is_told_early_still_gains_isolation(brief_site, serve, chromium):
    """Firefox gives this order of events on about one first visit in a hundred."""
    with chromium.new_context() as context:
        context.add_init_script("""
          const { register } = ServiceWorkerContainer.prototype;
          ServiceWorkerContainer.prototype.register = function (script) {
            const claim = () => this.dispatchEvent(new Event("controllerchange"));
            return register.call(this, script).finally(claim);
          };""")
        chat = Chat(context.new_page(), serve(brief_site, isolated=False).url)
        assert chat.page.evaluate("crossOriginIsolated")


def test_a_window_without_service_workers_or_opfs_still_chats(brief_site, serve, chromium):
    host = serve(brief_site, isolated=False)
    with chromium.new_context(service_workers="block") as private:
        private.route("**/boot.js", refuse_opfs)
        private.route("**/storage/worker.js", refuse_opfs)
        loads = count_loads(page := private.new_page())
        chat = Chat(page, host.url)
        assert "Paris" in chat.ask(QUESTION)
        assert chat.run_python(THREADS) == 1
        assert len(loads) == 1
        for notice in ("no service worker", "one thread", "kept in memory"):
            expect(page.locator("#notices")).to_contain_text(notice)
        expect(page.get_by_text("Ready offline")).to_have_count(0)


def refuse_opfs(route):
    """Makes a worker refuse OPFS, as private windows of Firefox and Safari do."""
    refusal = (
        "StorageManager.prototype.getDirectory = () =>"
        " Promise.reject(new DOMException('Not in this window', 'SecurityError'));\n"
    )
    response = route.fetch()
    route.fulfill(response=response, body=refusal + response.text())


def test_a_file_and_plain_http_explain_themselves(site, server, open_browser):
    # The name resolves to this test's own server, but is not one that browsers trust.
    page = open_browser(args=["--host-resolver-rules=MAP office.test 127.0.0.1"]).pages[0]
    page.goto((site / "index.html").as_uri())
    expect(page.get_by_role("heading")).to_have_text("This page needs a web server")
    expect(page.get_by_role("main")).to_contain_text("llamatab serve")
    page.goto(f"http://office.test:{server.port}/")
    expect(page.get_by_role("heading")).to_have_text("This page needs HTTPS")
    expect(page.get_by_role("main")).to_contain_text("localhost")
