"""What only a browser shows of the ways between the main paths."""

import json
import signal

import pytest
from playwright.sync_api import expect

from tests.support.chat_page import RESET, SLOW_MS, ChatPage
from tests.support.hosting import Host, make_site
from tests.support.llama_server import llama_server
from tests.support.models import tiny_model

WRITTEN = "import asyncio; await asyncio.sleep(0.1); await asyncio.gather(*session.page.tasks)"
SMALL_TARGETS = """() => [...document.querySelectorAll("button, a, select, summary, .icon-button")]
  .filter((each) => each.checkVisibility({ visibilityProperty: true }) && each.id !== "skip")
  .filter((each) => Math.min(each.offsetWidth, each.offsetHeight) < 44)
  .map((each) => each.ariaLabel ?? each.textContent)"""


@pytest.fixture(scope="module")
def phone_tab(launch, tmp_path_factory):
    settings = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}
    host = Host(make_site(tmp_path_factory.mktemp("phone"), tiny_model(), settings=settings))
    context = launch(has_touch=True, viewport={"width": 375, "height": 667})
    yield ChatPage(context.pages[0], host.url)
    context.close()
    host.stop()


@pytest.fixture
def phone(phone_tab):
    phone_tab.python(RESET)
    phone_tab.errors.clear()
    yield phone_tab
    assert phone_tab.errors == []


def test_a_double_click_sends_once_and_a_phone_has_room_for_thread_and_fingers(phone):
    phone.composer.fill("Hello")
    phone.button("Send").hover()
    for count, then in ((1, "#stop"), (2, "#send")):
        phone.page.mouse.down(click_count=count)
        phone.page.mouse.up(click_count=count)
        phone.page.locator(then).wait_for(timeout=SLOW_MS)
    assert phone.python("[m.status for m in session.conversation]") == ["complete", "length"]

    expect(phone.page.locator("#notices")).to_contain_text("CPU")
    assert phone.page.locator("#notices").bounding_box()["height"] < 60
    phone.python("session.page.toast('It went wrong. ' * 9, tone='error')")
    toast, composer = (phone.page.locator(part) for part in (".toast", "#composer"))
    expect(toast).to_be_visible()
    assert toast.bounding_box()["y"] >= sum(composer.bounding_box()[key] for key in ("y", "height"))
    assert phone.page.evaluate(SMALL_TARGETS) + phone.overflowing() == []
    phone.open_sidebar()
    phone.button("Chat options").click()
    expect(phone.button("Rename")).to_be_visible()
    assert phone.page.evaluate(SMALL_TARGETS) + phone.serious_violations() == []


def test_each_tab_gets_its_own_drafts_back_after_a_reload(phone):
    phone.fill_chat(["Llamas", "They hum."])
    phone.composer.fill("Mine")
    phone.button("Edit", phone.turn(0)).click()
    phone.page.get_by_label("Edit text").fill("Alpacas")
    phone.python(WRITTEN)
    other = ChatPage(phone.page.context.new_page(), phone.page.url)
    other.composer.fill("Theirs")
    for tab in (other, phone):
        tab.python(WRITTEN)
    for tab, draft in ((phone, "Mine"), (other, "Theirs")):
        tab.reload()
        expect(tab.composer).to_have_value(draft)
    expect(phone.page.get_by_label("Edit text")).to_have_value("Alpacas")
    other.page.close()


def test_a_real_server_gets_what_applies_and_its_silence_is_told(phone):
    with llama_server(tiny_model()) as process:
        # What "Creative" draws differs between processors, and half a character fails the server.
        letters = {"max_tokens": 8, "ignore_eos": True, "grammar": "root ::= [a-z ]+"}
        phone.configure(load={"n_threads": 2, "n_gpu_layers": 9}, options=letters)
        phone.python(f"await models.use(session, 'server:{process.url}')")
        phone.open_panel("settings")
        phone.button("Creative").click()
        phone.button("Close panel").click()
        phone.ask("Hello")
        expect(phone.turn(1)).to_contain_text("do not apply to this model: CPU threads, GPU layers")

        phone.python("live.SECONDS_OF_SILENCE = 0.5")
        process.send_signal(signal.SIGSTOP)
        phone.send("Are you there?")
        expect(phone.replies.last).to_contain_text("is not sending anything")
        process.send_signal(signal.SIGCONT)
        phone.wait_until_idle()
        expect(phone.turn(3)).to_contain_text("server · 8 tokens")


@pytest.mark.large
def test_messages_that_a_full_disk_refuses_are_marked_exported_and_saved_later(phone):
    phone.ask("Stored")
    devtools = phone.page.context.new_cdp_session(phone.page)
    origin = {"origin": phone.page.evaluate("location.origin")}
    devtools.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": 1})
    # Chromium looks at the quota again only after some 30 seconds.
    phone.python("""
import asyncio
for _ in range(200):
    if session.history.failure:
        break
    await session.history.keep_record("test", "filler", str(asyncio.get_event_loop().time()) * 9999)
    await asyncio.sleep(0.2)""")
    phone.ask("Held")
    expect(phone.page.locator("#thread").get_by_text("Not saved")).to_have_count(2)
    phone.button("Export").click()
    with phone.page.expect_download() as download:
        phone.button("All chats as OpenAI JSONL").click()
    assert json.loads(download.value.path().read_text("utf-8"))["messages"][2]["content"] == "Held"

    devtools.send("Storage.overrideQuotaForOrigin", origin)
    expect(phone.page.locator("#notices")).not_to_contain_text("storage is full", timeout=SLOW_MS)
    phone.reload()
    phone.open_chat("Stored")
    expect(phone.messages).to_have_count(4)
