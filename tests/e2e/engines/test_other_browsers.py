"""The main journey beyond Chromium: download, chat, a processor, and a restart with no server."""

import time
from functools import partial

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from tests.support import other_browsers
from tests.support.hosting import make_site

NO_PARIS = """
import numpy as np

banned = np.array([token for token, text in enumerate(model.vocab) if "Par" in text])

def no_paris(input_ids, scores):
    scores[banned] = -np.inf
"""
QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def site_with_processor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("journey")
    (folder / "no_paris.py").write_text(NO_PARIS)
    settings = {"temperature": 0, "max_tokens": 8, "n_ctx": 512}
    chosen = {"processors": (folder / "no_paris.py",), "settings": settings, "system": "Be brief."}
    return make_site(folder / "site", **chosen)


class App:
    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        self.wait("crossOriginIsolated && document.querySelector('#topbar h1')")

    def wait(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                if self.page.evaluate(f"() => Boolean({condition})"):
                    return
            except WebDriverException:
                pass  # The page reloads once, to become isolated.
            time.sleep(0.1)
        pytest.fail(
            f"Never true: {condition}\n{self.page.evaluate('() => document.body.innerText')}"
        )

    def python(self, source):
        source = f"from app.state import state\n{source}"
        return self.page.evaluate("(source) => llamatab.runPython(source)", source)

    def ask_in_a_new_chat(self, *, processor):
        find = partial(self.page.driver.find_element, By.CSS_SELECTOR)
        self.page.evaluate("() => document.querySelector('#new-chat').click()")
        self.wait("!document.querySelector('article')")
        if not processor:
            self.python("state.conversation.settings['processors'] = []")
        find("#message").send_keys(QUESTION)
        self.wait("!document.querySelector('#send').disabled")
        find("#send").click()
        reply = "article[data-role=assistant]"
        self.wait(
            f"document.querySelector('#pending [role=alert]') "
            f"|| document.querySelector('{reply}') && document.querySelector('#send')"
        )
        assert not self.python("state.failures")
        return find(reply).text


def first_visit(app, build):
    assert "Paris" in app.ask_in_a_new_chat(processor=False)
    steered = app.ask_in_a_new_chat(processor=True)
    assert "capital" in steered and "Paris" not in steered
    report = app.python("state.model.report")
    assert report["build"] == build and report["threads"] > 1
    app.wait("document.body.textContent.includes('Ready offline')")
    return steered


@pytest.mark.parametrize(
    ("preferences", "build"),
    [({}, "main"), ({other_browsers.JSPI: False}, "compat")],
    ids=["with JSPI", "without JSPI"],
)
def test_firefox(serve, site_with_processor, tmp_path, preferences, build):
    host = serve(site_with_processor, base="/repo/", isolated=False)
    with other_browsers.firefox(tmp_path, preferences) as page:
        steered = first_visit(App(page, host.url), build)
    host.stop()
    with other_browsers.firefox(tmp_path, preferences) as page:
        app = App(page, host.url)
        app.wait("document.querySelectorAll('#chats a').length === 2")
        assert app.ask_in_a_new_chat(processor=True) == steered


def test_webkit(serve, site_with_processor, tmp_path):
    host = serve(site_with_processor, base="/repo/", isolated=False)
    with other_browsers.webkit(tmp_path) as page:
        app = App(page, host.url)
        first_visit(app, "compat")
        print(app.python("state.model.notices, state.model.report['kernels']"))
        host.stop()
        app = App(page, host.url)
        app.wait("document.querySelectorAll('#chats a').length === 2")
