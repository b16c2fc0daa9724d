"""The main journey beyond Chromium: download, chat, a processor, and a restart with no server."""

import time
from functools import partial

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from tests.support import other_browsers
from tests.support.hosting import make_site
from tests.support.models import model_path
from tests.support.twin import CHAT
from tests.support.webllm_fixture import twin_gguf

PROCESSOR = """
import numpy as np

banned = np.array([token for token, text in enumerate(model.vocab) if {word!r} in text])

def ban(input_ids, scores):
    scores[banned] = -np.inf
"""


class Journey:
    """A site whose processor bans a word that its model's answer to the question would hold."""

    def __init__(self, folder, model, question, word):
        self.question, self.word = question, word
        (folder / "ban.py").write_text(PROCESSOR.format(word=word))
        settings = {"temperature": 0, "max_tokens": 8, "n_ctx": 512}
        chosen = {"processors": (folder / "ban.py",), "settings": settings, "system": "Be brief."}
        self.site = make_site(folder / "site", model, **chosen)

    def first_visit(self, app, build):
        assert self.word in app.ask_in_a_new_chat(self.question, processor=False)
        steered = app.ask_in_a_new_chat(self.question, processor=True)
        assert steered and self.word not in steered
        report = app.python("session.model.report")
        assert report["build"] == build and report["threads"] > 1
        assert report["kernels"]["active"], report["kernels"]["reason"]
        print("The kernels use", report["kernels"]["simd"], "SIMD.")
        app.wait("document.body.textContent.includes('Ready offline')")
        return steered


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    return Journey(folder, model_path(), "What is the capital of France?", "Paris")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, on_cpu):
    folder = tmp_path_factory.mktemp("tiny")
    return Journey(folder, twin_gguf(), CHAT[1]["content"], on_cpu["pieces"][0])


class App:
    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        self.wait("crossOriginIsolated && document.querySelector('#topbar h1')")

    def wait(self, condition, seconds=60):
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
        source = f"session = app_session\n{source}"
        return self.page.evaluate("(source) => llamatab.runPython(source)", source)

    def ask_in_a_new_chat(self, question, *, processor):
        find = partial(self.page.driver.find_element, By.CSS_SELECTOR)
        self.page.evaluate("() => document.querySelector('#new-chat').click()")
        self.wait("!document.querySelector('article')")
        if not processor:
            self.python("session.conversation.settings['processors'] = []")
        find("#message").send_keys(question)
        self.wait("!document.querySelector('#send').disabled")
        find("#send").click()
        reply = "article[data-role=assistant]"
        self.wait(
            f"document.querySelector('#pending [role=alert]') "
            f"|| document.querySelector('{reply}') && document.querySelector('#send')"
        )
        assert not self.python("session.failures")
        return find(reply).text


@pytest.mark.parametrize(
    ("model", "preferences", "build"),
    [("real", {}, "main"), ("tiny", {other_browsers.JSPI: False}, "compat")],
    ids=["with JSPI", "without JSPI"],
)
def test_firefox(request, serve, tmp_path, model, preferences, build):
    journey = request.getfixturevalue(model)
    host = serve(journey.site, base="/repo/", isolated=False)
    with other_browsers.firefox(tmp_path, preferences) as page:
        steered = journey.first_visit(App(page, host.url), build)
    host.stop()
    with other_browsers.firefox(tmp_path, preferences) as page:
        app = App(page, host.url)
        app.wait("document.querySelectorAll('#chats a').length === 2")
        assert app.ask_in_a_new_chat(journey.question, processor=True) == steered


def test_webkit(serve, tiny, tmp_path):
    """Under WebDriver it keeps nothing across a restart and has no OPFS, so this only reloads."""
    host = serve(tiny.site, base="/repo/", isolated=False)
    with other_browsers.webkit(tmp_path) as page:
        app = App(page, host.url)
        tiny.first_visit(app, "compat")
        assert "kept in memory" in app.python("session.model.notices")[0]
        host.stop()
        App(page, host.url).wait("document.querySelectorAll('#chats a').length === 2")
