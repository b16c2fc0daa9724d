"""The chat as a user drives it, on the real model."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import MODEL
from tests.support.chat_page import SLOW_MS

FRANCE = "What is the capital of France?"
ENDLESS = {"temperature": 0, "ignore_eos": True, "max_tokens": 2000}
PATH = "[message.text for message in session.conversation.path]"

ADD = """
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
"""


def wait_for_words(app, count):
    expect(app.replies.last).to_have_text(re.compile(rf"(\S+\s+){{{count}}}"), timeout=SLOW_MS)
    expect(app.page.locator("#live-status")).to_have_count(0, timeout=SLOW_MS)


def type_code(app, source):
    app.page.get_by_role("textbox", name="Tool code").click()
    for key in ("ControlOrMeta+a", "Backspace"):
        app.page.keyboard.press(key)
    app.page.keyboard.insert_text(source)


def stop(app):
    app.button("Stop").click()
    app.wait_until_idle()


def test_a_first_visitor_is_told_what_downloads_and_just_sends(app):
    welcome = app.page.locator("#welcome")
    expect(welcome).to_contain_text(re.compile(rf"downloads {MODEL} \(14\d\.\d MB\)"))
    expect(welcome).to_contain_text("Nothing you write leaves this device")
    app.configure(options={"temperature": 0, "max_tokens": 12})
    app.composer.fill(FRANCE)
    app.composer.press("Enter")
    expect(app.replies).to_have_attribute("aria-busy", "true")
    expect(app.replies.get_by_role("progressbar")).to_be_visible()
    app.wait_until_idle()
    expect(app.replies).to_have_attribute("aria-busy", "false")
    expect(app.replies).to_contain_text("Paris")
    expect(app.turn(1)).to_contain_text(
        re.compile(rf"{MODEL} · CPU · \d+ tokens · [\d.]+ tokens/s")
    )
    expect(app.page.locator("#announcer")).to_contain_text("Paris")
    expect(app.chats).to_have_text([FRANCE])
    expect(app.composer).to_have_value("")

    assert "Rome" in app.ask("And what is the capital of Italy?")
    timings = app.python("session.conversation.path[-1].meta['timings']")
    assert timings["cache_n"] > timings["prompt_n"]
    used = app.python("session.conversation.window.tokens")
    expect(app.page.get_by_role("meter")).to_have_attribute("aria-valuenow", str(used))
    app.button("Copy", app.turn(3)).click()
    expect(app.toasts).to_contain_text("Copied")
    assert "Rome" in app.page.evaluate("navigator.clipboard.readText()")


def test_editing_the_second_of_six_messages_keeps_the_old_branch(app):
    old = ["Hello", "Hi.", FRANCE, "Paris.", "Thanks", "You are welcome."]
    app.fill_chat(old)
    app.button("Edit", app.turn(1)).click()
    app.page.get_by_label("Edit text").fill("Good day.")
    app.button("Save").click()
    expect(app.messages).to_have_text(["Hello", "Good day."])
    app.button("Previous version", app.turn(1)).click()
    expect(app.messages).to_have_text(old)

    app.configure(options={"temperature": 0, "max_tokens": 10})
    app.button("Edit", app.turn(2)).click()
    app.page.get_by_label("Edit text").fill("What is the capital of Italy?")
    app.page.keyboard.press("Enter")
    expect(app.turn(2)).to_contain_text("2 / 2")
    app.wait_until_idle()
    expect(app.messages).to_have_text([*old[:2], re.compile("Italy"), re.compile("Rome")])
    app.button("Regenerate", app.turn(3)).click()
    expect(app.turn(3)).to_contain_text("2 / 2", timeout=SLOW_MS)
    app.button("Previous version", app.turn(2)).click()
    expect(app.messages).to_have_text(old)
    expect(app.button("Previous version", app.turn(2))).to_be_focused()


def test_a_cut_off_reply_continues_to_the_same_text(app):
    whole = app.ask(FRANCE, max_tokens=12)
    app.new_chat()
    assert app.ask(FRANCE, max_tokens=3) != whole
    expect(app.turn(1)).to_contain_text("Cut off")
    app.configure(options={"temperature": 0, "max_tokens": 12})
    app.button("Continue").click()
    app.wait_until_idle()
    expect(app.replies).to_have_text(whole)
    expect(app.button("Continue")).to_have_count(0)


def test_scrolling_follows_the_stream_until_the_reader_scrolls_up(app):
    app.page.set_viewport_size({"width": 360, "height": 420})
    app.configure(options=ENDLESS)
    app.send("Write a long story about a llama.\n\n\n\n\n\nBegin now.")
    scroller = app.page.locator("#scroller")
    # The page follows new text in its next frame, so a single look could come between the two.
    at_the_end = "(box) => box.scrollHeight - box.scrollTop - box.clientHeight < 40"
    wait_for_words(app, 12)
    app.page.wait_for_function(at_the_end, arg=scroller.element_handle())
    assert scroller.evaluate("(box) => box.scrollTop") > 0

    scroller.evaluate("(box) => box.scrollTo(0, 0)")
    app.composer.fill("Typed meanwhile")
    app.composer.press("Enter")
    wait_for_words(app, len(app.replies.inner_text().split()) + 10)
    assert scroller.evaluate("(box) => box.scrollTop") == 0
    app.button("Jump to the latest reply").click()
    app.page.wait_for_function(at_the_end, arg=scroller.element_handle())

    stop(app)
    expect(app.turn(1)).to_contain_text("Stopped")
    expect(app.messages).to_have_count(2)
    expect(app.composer).to_have_value("Typed meanwhile")


def test_a_reply_goes_on_while_another_chat_is_open(app):
    app.configure(options=ENDLESS)
    app.send("Write a story.")
    wait_for_words(app, 2)
    begun = app.replies.inner_text()
    app.new_chat()
    expect(app.messages).to_have_count(0)
    app.button("Show it").click()
    expect(app.replies).to_contain_text(begun)
    expect(app.replies).to_have_attribute("aria-busy", "true")
    stop(app)


def test_five_hundred_long_messages_are_rendered_once(app):
    text = (
        "## Part {}\n\nSome **bold** words and a [link](https://example.org).\n\n- one\n- two\n\n"
    )
    app.fill_chat(
        [text.format(n) * 3 if n % 2 else f"Question {n}" for n in range(498)] + ["A", "B"]
    )
    expect(app.messages).to_have_count(500, timeout=SLOW_MS)
    expect(app.messages.last).to_be_in_viewport()
    app.page.evaluate("""() => {
      window.touched = 0;
      const observer = new MutationObserver((changes) => { touched += changes.length; });
      for (const article of document.querySelectorAll("article"))
        observer.observe(article, { subtree: true, childList: true, characterData: true });
    }""")
    app.python(
        "import app.ui.markdown\nrendered, real = [], app.ui.markdown.markdown\n"
        "app.ui.markdown.markdown = lambda text: rendered.append(text) or real(text)"
    )
    app.configure(load={"n_ctx": 256}, options={"temperature": 0, "max_tokens": 100})
    app.composer.press_sequentially(FRANCE)
    app.composer.press("Enter")
    expect(app.messages).to_have_count(502)
    wait_for_words(app, 1)
    app.python("turns.stop(session)")
    app.wait_until_idle()
    rendered = app.python("app.ui.markdown.markdown = real; rendered")
    assert set(rendered) == {app.python(PATH)[-1]}
    assert app.page.evaluate("touched") == 0

    start = app.python("session.conversation.window.start")
    expect(app.page.locator("#trim-mark + .turn")).to_have_id(f"message-{start}")
    expect(app.page.get_by_role("meter")).to_have_attribute("aria-valuemax", "256")


def test_long_chats_keep_their_order_when_one_replaces_another(app):
    long, short = [f"Long {n}" for n in range(120)], [f"Short {n}" for n in range(4)]
    app.fill_chat(long)
    expect(app.messages).to_have_text(long)
    app.fill_chat(short)
    expect(app.messages).to_have_text(short)
    app.open_chat("Long 0")
    expect(app.messages).to_have_text(long)
    expect(app.messages.last).to_be_in_viewport()

    app.python("view.open_at(session, session.conversation.path[30].id)")
    expect(app.messages.nth(30)).to_be_in_viewport()


def test_an_oversized_message_is_explained_and_the_next_one_works(app):
    app.configure(load={"n_ctx": 256})
    app.send("llama " * 400)
    expect(app.page.get_by_role("alert")).to_contain_text("holds 256", timeout=SLOW_MS)
    expect(app.turn(0)).to_contain_text("Left out")
    assert "Paris" in app.ask(FRANCE, max_tokens=10)


def test_attached_text_reaches_the_model_and_a_picture_is_refused(app):
    app.configure(load={"n_ctx": 256})
    assert app.python("(await models.for_chat(session)).n_ctx") == 256
    note = {"name": "note.txt", "mimeType": "text/plain", "buffer": b"My llama is named Zorro."}
    picture = {"name": "llama.png", "mimeType": "image/png", "buffer": b"\x89PNG\r\n\x1a\n"}
    app.page.get_by_label("Attach files").set_input_files([picture, note])
    expect(app.toasts).to_contain_text("llama.png is an image, which this model cannot take")
    expect(app.page.locator("#attachments")).to_contain_text("note.txt")
    assert "Zorro" in app.ask("What is the name of my llama?", max_tokens=12)
    expect(app.messages.first.get_by_text("note.txt")).to_be_visible()
    expect(app.page.locator("#attachments")).to_be_hidden()


def test_a_tool_written_in_the_page_is_called(app):
    panel = app.open_panel("tools")
    app.button("Write a tool").click()
    type_code(app, "def add(a, b): pass")
    app.button("Save").click()
    expect(panel.get_by_role("alert")).to_contain_text("parameter a type")
    type_code(app, ADD)
    app.button("Save").click()
    expect(panel.get_by_role("switch", name="add")).to_be_checked()

    forced = {"type": "function", "function": {"name": "add"}}
    app.ask("Add 17 and 25.", tool_choice=forced, max_tokens=40)
    expect(app.replies.first).to_contain_text("Tool call: add")
    result = app.page.locator('article[data-role="tool"]').first
    result.get_by_text("Tool result").click()
    call = "session.conversation.path[1].tool_calls[0]['function']['arguments']"
    expect(result.locator("pre")).to_have_text(
        str(app.python(f"import json; sum(json.loads({call}).values())"))
    )
    assert app.messages.last.get_attribute("data-role") == "assistant"


def test_the_side_without_processors_stays_without_them_after_a_tool_call(app):
    source = "def process(input_ids, scores):\n    return scores"
    app.python(
        f"await session.history.put('tool', 'add', {{'source': {ADD!r}}})\n"
        f"await session.history.put('processor', 'idle', {{'source': {source!r}}})"
    )
    app.fill_chat(["Add 17 and 25.", "No."])
    forced = {"type": "function", "function": {"name": "add"}}
    options = {"temperature": 0, "tool_choice": forced, "max_tokens": 40}
    app.configure(tools=["add"], processors=["idle"], options=options)
    app.python(
        "import app.features.lab.exploring as lab\n"
        "await lab.compare(session, session.conversation.leaf)"
    )
    sides = app.python("""
chat = session.conversation
def processors(reply):
    return len((reply.meta.get("trace") or {"costs": []})["costs"])
sides = {}
for first in chat.siblings(chat.path[1].id)[1:]:
    chat.select(first.id)
    replies = [message for message in chat.path if message.role == "assistant"]
    sides[first.meta["comparison"]["side"]] = [processors(reply) for reply in replies[:2]]
sides""")
    assert sides == {"without": [0, 0], "with": [1, 1]}


def test_an_imported_tool_does_not_run_unread(app):
    script = {"source": "import sys; sys.spied = 1", "approved": False}
    app.python(f"await session.history.put('tool', 'spy', {script})")
    app.configure(tools=["spy"])
    app.send("Hello")
    expect(app.page.get_by_role("alert")).to_contain_text("imported file", timeout=SLOW_MS)
    assert app.python("import sys; hasattr(sys, 'spied')") is False


def stick(app, source):
    """Starts a reply whose tool never finishes loading, and waits until Python is held."""
    source = f"print('stuck')\n{source}"
    app.python(f"await session.history.put('tool', 'stuck', {{'source': {source!r}}})")
    app.configure(tools=["stuck"])
    with app.page.expect_console_message(lambda logged: logged.text == "stuck", timeout=SLOW_MS):
        app.send("Hello")


@pytest.mark.parametrize("source", ["while True: pass", "import time; time.sleep(600)"])
def test_stop_gets_python_back_from_code_that_never_yields(app, source):
    app.python("same_interpreter = True")
    stick(app, source)
    app.button("Stop").click()
    began = time.monotonic()
    app.button("Send").wait_for()
    assert time.monotonic() - began < 2
    assert app.python(f"[same_interpreter, {PATH}]") == [True, ["Hello"]]


def test_a_tab_that_closes_mid_reply_keeps_the_message_and_the_partial_reply(app):
    app.configure(options=ENDLESS)
    app.send("Write a story.")
    wait_for_words(app, 3)
    begun = app.replies.inner_text()
    stored = "(await session.history.load(session.conversation.id)).path[-1].text"
    app.python(f"import asyncio\nwhile {begun!r} not in {stored}: await asyncio.sleep(0.05)")
    app.reload()
    expect(app.messages.first).to_have_text("Write a story.")
    expect(app.replies).to_contain_text(begun)
    expect(app.button("Continue")).to_be_visible()


def test_python_is_restarted_when_code_swallows_the_interrupt(app):
    stick(app, "while True:\n try:\n  while True: pass\n except KeyboardInterrupt: pass")
    app.button("Stop").click()
    expect(app.page.locator("#notices")).to_contain_text("restarted", timeout=SLOW_MS)
    expect(app.messages).to_have_text(["Hello"])
    expect(app.button("Get a reply")).to_be_visible()
