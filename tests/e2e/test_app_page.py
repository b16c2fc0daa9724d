"""Everything in the app that needs no reply: the list of chats, drafts, rendering and access."""

import json
import re

import pytest
from playwright.sync_api import Error, expect

from tests.support.chat_page import ChatPage

RICH = """\
| Animal | Legs |
|---|--:|
| llama | 4 |

```python
def twice(x):
    return 2 * x
```

So $a^2 + b^2 = c^2$.
"""
HOSTILE = """\
<script>window.ran = true</script>

<img src="{0}raw.png" onerror="window.ran = true">

[click](javascript:window.ran=true) ![picture]({0}remote.png)

<div data-on-click='["app.chat.sidebar.new_chat"]'>text</div>
"""


def option(app, title, name):
    row = app.page.locator("#chats li").filter(has_text=title)
    app.button("Chat options", row).click()
    app.button(name, row).click()


def test_run_python_gives_json_and_rejects_with_the_traceback(app):
    source = "import asyncio\nawait asyncio.sleep(0)\n{'a': (1, None), 'b': float('nan')}"
    assert app.python(source) == {"a": [1, None], "b": None}
    assert app.python("kept = 1") is None
    assert app.python("kept") == 1
    with pytest.raises(Error, match="ZeroDivisionError"):
        app.python("1 / 0")


def test_chats_are_renamed_pinned_exported_deleted_and_brought_back(app):
    for title in ("Llamas", "Alpacas"):
        app.fill_chat([title, "They hum."])
    expect(app.chats).to_have_text(["Alpacas", "Llamas"])
    option(app, "Llamas", "Rename")
    expect(app.page.get_by_label("Title", exact=True)).to_be_focused()
    app.page.keyboard.type("<b>Camelids</b>\n")
    option(app, "Camelids", "Pin")
    expect(app.chats).to_have_text(["<b>Camelids</b>", "Alpacas"])

    with app.page.expect_download() as download:
        option(app, "Alpacas", "Export as OpenAI JSONL")
    exported = json.loads(download.value.path().read_text("utf-8"))["messages"]
    assert [message["content"] for message in exported] == ["Alpacas", "They hum."]

    app.composer.fill("Do they spit?")
    option(app, "Alpacas", "Delete")
    expect(app.chats).to_have_count(1)
    expect(app.messages).to_have_count(0)
    expect(app.button("Undo")).to_be_focused()
    app.page.keyboard.press("Enter")
    app.open_chat("Alpacas")
    expect(app.messages).to_have_text(["Alpacas", "They hum."])
    expect(app.composer).to_have_value("Do they spit?")


def test_search_finds_words_on_a_hidden_branch(app):
    app.fill_chat(["Wool", "The Vicuña is wild."])
    app.python("chat = session.conversation; chat.branch(chat.leaf, 'Sheep.'); await chat.save()")
    app.fill_chat(["Other", "Nothing here."])
    search = app.page.get_by_role("searchbox", name="Search chats")
    search.fill("vicuña")
    expect(app.chats.locator("mark")).to_have_text(["Vicuña"])
    app.open_chat("Wool")
    expect(app.page.locator(".found article")).to_have_text("The Vicuña is wild.")
    search.fill("guanaco")
    expect(app.page.locator("#chats")).to_contain_text("No chat holds those words")
    search.fill("")
    expect(app.chats).to_have_count(2)
    app.page.go_back()
    expect(app.messages).to_have_text(["Other", "Nothing here."])


def test_drafts_and_the_theme_survive_a_reload_and_junk_does_not_stop_it(app):
    app.composer.fill("For a new chat")
    app.fill_chat(["Llamas", "They hum."])
    expect(app.composer).to_have_value("")
    app.composer.fill("Why?\nTell me.")
    note = {"name": "note.txt", "mimeType": "text/plain", "buffer": b"Wool"}
    app.page.get_by_label("Attach files").set_input_files(note)
    expect(app.page.locator("#attachments")).to_contain_text("note.txt")
    app.button("Theme: system").click()
    app.python(
        "await session.history.put('app', 'new-chat', {'system': 5})\n"
        "await session.history.put('draft-files', 'new', [1, {'kind': []}])"
    )
    app.reload()
    expect(app.composer).to_have_value("Why?\nTell me.")
    expect(app.page.locator("#attachments")).to_contain_text("note.txt")
    expect(app.page.locator("html")).to_have_css("color-scheme", "light")
    app.new_chat()
    expect(app.composer).to_have_value("For a new chat")
    expect(app.page.locator("#attachments")).to_be_hidden()
    app.button("Theme: light").click()
    app.button("Theme: dark").click()


def test_two_tabs_stay_in_step(app):
    app.fill_chat(["Llamas", "They hum."])
    other = ChatPage(app.page.context.new_page(), app.page.url)
    add = "session.conversation.add('user', {!r}); await session.conversation.save()"
    app.python(add.format("From the first"))
    expect(other.messages.last).to_have_text("From the first")
    other.python(add.format("From the second"))
    expect(app.messages).to_have_text(["Llamas", "They hum.", "From the first", "From the second"])
    option(other, "Llamas", "Delete")
    expect(app.chats).to_have_count(0)
    expect(app.messages).to_have_count(0)
    other.page.close()


def test_markdown_code_maths_and_reasoning(app):
    app.fill_chat(["Show me", RICH], reasoning="Let me think.")
    reply = app.replies.last
    expect(reply.get_by_role("cell", name="4")).to_have_css("text-align", "right")
    expect(reply.locator("math msup")).to_have_count(3)
    expect(reply.locator("pre .k").first).to_have_text("def")
    app.button("Copy code").click()
    expect(app.button("Copy code")).to_have_attribute("data-copied", "")
    assert app.page.evaluate("navigator.clipboard.readText()") == "def twice(x):\n    return 2 * x"
    expect(reply.get_by_text("Let me think.")).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.get_by_text("Let me think.")).to_be_visible()


def test_markup_in_messages_stays_text_and_fetches_nothing(app, server):
    text = HOSTILE.format(server.url)
    app.fill_chat([text, text], reasoning=text)
    for message in app.messages.all():
        expect(message).to_contain_text("<script>window.ran = true</script>")
    assert app.messages.locator("script, img, [href^=javascript], [data-on-click]").count() == 0
    assert app.page.evaluate("window.ran") is None
    assert [path for path in server.requests if re.search("(raw|remote).png", path)] == []


def test_the_content_security_policy_refuses_inline_scripts(app):
    violated = app.page.evaluate("""() => new Promise((resolve) => {
      addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
      document.body.append(Object.assign(document.createElement("script"), { text: "ran = 1" }));
    })""")
    assert violated == "script-src-elem"
    assert app.page.evaluate("window.ran") is None
    app.errors.clear()


def test_enter_sends_nothing_with_shift_or_during_composition(app):
    app.composer.fill("one")
    app.composer.press("Shift+Enter")
    session = app.page.context.new_cdp_session(app.page)
    session.send("Input.imeSetComposition", {"text": "に", "selectionStart": 1, "selectionEnd": 1})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    session.send("Input.insertText", {"text": "日"})
    assert app.python("session.conversation.leaf") is None
    expect(app.composer).to_have_value("one\n日")


def test_right_to_left_text_starts_at_the_right(app):
    app.fill_chat(["مرحبا", "שלום עולם\n\nHello\n\n- אחת\n- שתיים"])
    expect(app.messages.first.locator(".verbatim")).to_have_css("direction", "rtl")
    blocks = app.replies.locator(".markdown > *")
    directions = blocks.evaluate_all("(all) => all.map((one) => getComputedStyle(one).direction)")
    assert directions == ["rtl", "ltr", "rtl"]


def test_the_keyboard_enters_and_leaves_panels_and_the_drawer(app):
    app.page.set_viewport_size({"width": 360, "height": 640})
    for name, inside in (("Tools", app.panel), ("Menu", app.page.locator("#new-chat"))):
        app.button(name).press("Enter")
        expect(inside).to_be_focused()
        expect(app.composer).to_be_hidden()
        app.page.keyboard.press("Escape")
        expect(app.button(name)).to_be_focused()


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_every_screen_fits_and_passes_axe(app, width, scheme):
    app.page.set_viewport_size({"width": width, "height": 720})
    app.page.emulate_media(color_scheme=scheme)
    views = {
        "first run": lambda: expect(app.button("Download now")).to_be_visible(),
        "chat": lambda: app.fill_chat(["Show me", RICH], reasoning="Hmm.", status="stopped"),
        **{
            n: lambda n=n: app.open_panel(n) for n in ("settings", "tools", "processors", "console")
        },
        **{n: lambda n=n: app.open_screen(n) for n in ("models", "device", "data")},
        "sidebar": lambda: (app.open_sidebar(), app.button("Chat options").click()),
    }
    problems = []
    for name, show in views.items():
        show()
        problems += [f"{name}: {found}" for found in app.serious_violations() + app.overflowing()]
    assert problems == []
