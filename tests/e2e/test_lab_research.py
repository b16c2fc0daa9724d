"""Continuations, experiments and links, with the real engine and real weights."""

import csv
import math
import re

import pytest
from playwright.sync_api import expect

from tests.support.chat_page import SLOW_MS, ChatPage, app, app_tab  # noqa: F401

NO_PARIS = """\
import sys
sys.shared_code_ran = True
paris = await model.tokenize(" Paris", exact=True)
def processor(input_ids, scores):
    scores[paris] = -float("inf")
"""


@pytest.fixture
def lab(app):  # noqa: F811
    script = {"name": "No Paris", "source": NO_PARIS}
    app.python(f"await session.history.put('processor', 'mine', {script!r})")
    app.configure(processors=["mine"])
    return app


def saved_table(lab, button):
    with lab.page.expect_download() as download:
        lab.button(button).click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_continuations_stand_side_by_side_and_one_becomes_a_version(lab):
    lab.ask("What is the capital of France?", max_tokens=8)
    lab.button("Show tokens").click()
    expect(lab.page.get_by_role("img", name="Surprise and entropy")).to_be_visible()
    lab.page.get_by_role("option").filter(has_text=" is").first.click()
    lab.page.keyboard.press("ArrowRight")
    expect(lab.page.get_by_role("heading", name="Token 6 of")).to_be_visible()
    lab.button("Compare continuations").click()
    lab.button("Keep continuation 2").wait_for(timeout=SLOW_MS)
    columns = lab.page.get_by_role("region", name=re.compile(r"Continuation \d"))
    firsts = [column.locator(".token").first.inner_text() for column in columns.all()]
    assert len(set(firsts)) == 4 and " Paris" not in firsts
    assert columns.nth(0).bounding_box()["y"] == columns.nth(1).bounding_box()["y"]
    assert lab.serious_violations() == []
    lab.button("Keep continuation 2").click()
    expect(lab.page.locator(".branches")).to_have_text("2 / 2", timeout=SLOW_MS)
    assert lab.python("session.conversation.path[-1].text").startswith(
        f"The capital of France is{firsts[1]}"
    )


def test_experiments_score_a_text_and_compare_prompts(lab):
    text = "The capital of France is cheese."
    lab.page.get_by_role("link", name="Experiments").click()
    lab.page.get_by_label("Text to score").fill(text)
    lab.button("Score the text").click()
    lab.page.get_by_role("region", name="Scored text").wait_for(timeout=SLOW_MS)
    tokens = saved_table(lab, "Save tokens as CSV")
    assert "".join(row["token"] for row in tokens) == text
    logprobs = {row["token"]: float(row["logprob"]) for row in tokens if row["logprob"]}
    assert logprobs[" cheese"] < logprobs[" is"] - 5
    perplexity = math.exp(-sum(logprobs.values()) / len(logprobs))
    assert perplexity == pytest.approx(lab.python(f"await session.model.perplexity({text!r})"))

    lab.configure(options={"temperature": 0})
    lab.page.get_by_label("Prompts, one on each line").fill(
        "What is the capital of France?\nWhat is the capital of Italy?"
    )
    lab.page.get_by_label("Longest reply").fill("7")
    lab.button("Run the prompts").click()
    lab.button("Save table as CSV").wait_for(timeout=SLOW_MS)
    france, italy = saved_table(lab, "Save table as CSV")
    assert " Paris" in france["reply_without"] and " Paris" not in france["reply_with"]
    assert " Rome" in italy["reply_with"] == italy["reply_without"]
    assert (france["first_difference"], italy["first_difference"]) == ("6", "")
    lab.page.set_viewport_size({"width": 380, "height": 760})
    assert lab.overflowing() + lab.serious_violations() == []


def test_a_link_repeats_the_reply_in_a_fresh_profile_after_consent(lab, open_browser):
    reply = lab.ask("Invent a name for a city.", temperature=1.5, top_k=0, max_tokens=16)
    lab.button("Share").click()
    lab.button("Copy link").click()
    expect(lab.toasts).to_contain_text("Copied")
    link = lab.page.evaluate("navigator.clipboard.readText()")

    browser, asked = open_browser(), []
    browser.on("request", lambda request: asked.append(request.url))
    other = ChatPage(browser.pages[0], link)
    expect(other.screen).to_contain_text("scores[paris]", timeout=SLOW_MS)
    expect(other.screen).to_contain_text("downloads")
    other.page.get_by_text("Ready offline").wait_for(state="attached", timeout=SLOW_MS)
    state = """import sys
[hasattr(sys, "shared_code_ran"), bool(session.model or session.loading),
 len(await llamatab.store.list()), len(await session.history.all("processor"))]"""
    assert other.python(state) == [False, False, 0, 0]
    assert [url for url in asked if ".gguf" in url or not url.startswith((lab.url, "blob:"))] == []
    assert other.serious_violations() == []

    other.button("Allow and run").click()
    other.replies.last.wait_for(timeout=SLOW_MS)
    other.wait_until_idle()
    assert other.replies.last.inner_text() == reply
    assert other.python(state) == [True, True, 1, 1]
    assert any(".gguf" in url for url in asked)

    other.page.goto(link[:-20])
    expect(other.screen.get_by_role("alert")).to_contain_text("This link is damaged")
    assert other.errors == []
