"""The Models page, as a user drives it."""

# ruff: noqa: F401, F811 - fixtures are imported by name

import re
import shutil

import pytest
from playwright.sync_api import expect

from llamatab.site.builder import build_site
from llamatab.site.config import SiteConfig
from llamatab.site.models.pack import pack
from llamatab.store.catalogue import CATALOGUE
from tests.support.chat_page import SLOW_MS, ChatPage, app, app_tab
from tests.support.gguf_files import write_gguf
from tests.support.models import tiny_model
from tests.support.store_tab import files, hub

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_7 like Mac OS X) Version/26.0 Mobile Safari/604.1"
EXPORT = """
from llamatab import history
str([piece async for piece in history.export(session.history, "llamatab")])
"""


@pytest.fixture
def page(app):
    app.page.on("dialog", accept := lambda dialog: dialog.accept())
    yield app.open_screen("models")
    app.page.remove_listener("dialog", accept)


def row(page, name):
    return page.get_by_role("listitem", name=name, exact=True)


def test_a_link_is_inspected_paused_resumed_saved_and_deleted(app, page, files):
    model = write_gguf(files.folder / "<b>linked.gguf")
    held = files.behave(model.name, hold_at=300_000)
    page.get_by_label("Link to a GGUF file").fill(f"{files.url}/nothing.gguf")
    app.button("Inspect").click()
    preview = page.locator("#model-preview")
    expect(preview).to_contain_text("nothing.gguf is missing")
    page.get_by_label("Link to a GGUF file").fill(f"{files.url}/{model.name}")
    app.button("Inspect").click()
    for words in ("150k parameters", "2,048 tokens", "mit", "which fits"):
        expect(preview).to_contain_text(words)
    app.button("Download", preview).click()
    entry = row(page, "<b>linked")
    expect(entry).to_contain_text("300.0 kB of 601.7 kB")
    expect(entry).to_contain_text("s left")
    app.button("Pause", entry).click()
    expect(entry).to_contain_text("Paused")
    held.release()

    app.reload()
    app.open_screen("models")
    app.button("Resume", entry).click()
    entry.get_by_text("Details and settings").click()
    assert files.ranges(model.name)[-1] == "bytes=300000-"
    app.button("Verify", entry).click()
    expect(app.toasts).to_contain_text("is intact")
    with app.page.expect_download() as saved:
        app.button("Save to disk", entry).click()
    assert saved.value.path().read_bytes() == model.read_bytes()
    assert app.serious_violations() == []

    app.python("""
from llamatab.environment import current
await (await current()).disk.remove('models')""")
    app.new_chat()
    app.open_screen("models")
    expect(entry).to_contain_text("Removed by the browser")
    app.button("Download again", entry).click()
    expect(entry).to_contain_text("Stored")
    app.button("Delete", entry).click()
    expect(entry).to_have_count(0)


def test_a_gated_model_is_found_on_a_mirror_and_its_token_is_not_exported(app, page, hub):
    for name in ("a/tiny-1", "b/tiny-2", "c/tiny-3"):
        write_gguf(hub.folder / name / "found-Q4_0.gguf")
    hub.gated.add("c/tiny-3")
    page.get_by_text("Mirror and access token").click()
    page.get_by_label("Mirror", exact=True).fill(hub.url)
    page.get_by_label("Access token").fill(hub.TOKEN)
    app.button("Save", page).click()
    expect(app.button("Forget the token")).to_be_visible()
    page.get_by_label("Model name").fill("tiny")
    app.button("Search", page).click()
    app.button("More results").click()
    app.button("Files of c/tiny-3").click()
    expect(page).to_contain_text("601.7 kB · found-Q4_0.gguf")
    app.button("Get Q4_0").click()
    download = app.button("Download", page.locator("#model-preview"))
    expect(download).to_be_visible()
    assert app.serious_violations() == []
    download.click()
    expect(row(page, "found-Q4_0")).to_contain_text("Stored")
    assert hub.TOKEN not in app.page.content()
    assert hub.TOKEN not in app.python(EXPORT)

    page.get_by_label("Mirror", exact=True).fill(hub.cdn.url)
    app.button("Save", page).click()
    expect(app.button("Forget the token")).to_have_count(0)


def test_picked_shards_get_settings_and_a_benchmark_and_are_remembered(app, page, tmp_path):
    pack(tiny_model(n_vocab=512), tmp_path, max_file_size=60_000, name="picked")
    page.get_by_label("Choose GGUF files").set_input_files(sorted(tmp_path.glob("*.gguf"))[::-1])
    entry = row(page, "picked")
    entry.get_by_text("Details and settings").click()
    entry.get_by_label("Context size").fill("-5")
    app.button("Save settings", entry).click()
    expect(app.toasts).to_contain_text("Context size must be")
    entry.get_by_label("Context size").fill("512")
    entry.get_by_label("CPU threads").fill("1")
    app.button("Save settings", entry).click()
    expect(app.toasts).to_contain_text("for 512 tokens")
    app.button("Benchmark", entry).click()
    expect(entry).to_contain_text("On CPU: reads", timeout=SLOW_MS)
    expect(entry).to_contain_text("The GPU was not timed. The browser found no WebGPU adapter.")
    app.button("Copy the report", entry).click()
    expect(app.toasts).to_contain_text("Copied")
    report = page.evaluate("navigator.clipboard.readText()")
    assert re.match(r"Model: picked .*\nBrowser: .*Chrome.*\nAdapter: .*\nCPU: reads", report)
    assert app.python("models.choice(session).source") != "picked"
    assert app.python("(await models.use(session, 'picked')).n_ctx") == 512

    app.reload()
    app.open_screen("models")
    expect(entry).to_contain_text("Loaded on CPU", timeout=SLOW_MS)
    entry.get_by_text("Details and settings").click()
    expect(entry).to_contain_text("On CPU: reads")
    expect(entry.get_by_label("Context size")).to_have_value("512")
    app.button("Delete", entry).click()
    expect(entry).to_have_count(0)
    assert app.python("session.model is None")


def add(page, *paths):
    page.get_by_label("Choose GGUF files").set_input_files(paths)


def test_deleting_a_draft_model_warns_and_takes_all_that_belongs_to_it(app, page):
    small = tiny_model("small", n_vocab=512, n_layer=1)
    for path in (small, tiny_model("large", n_vocab=512)):
        add(page, path)
        row(page, path.stem).get_by_text("Details and settings").click()
    add(page, small)
    expect(app.toasts).to_contain_text("already has these files, as small")
    row(page, "small").get_by_label("Context size").fill("256")
    app.button("Save settings", row(page, "small")).click()
    app.button("Benchmark", row(page, "small")).click()
    expect(row(page, "small")).to_contain_text("On CPU", timeout=SLOW_MS)
    chat_id = app.python("""
await session.history.put("default-processors", "small", ["any"])
load = {"draft_model": "small", "lora": [["small", 1], ["other", 0.5]], "n_ctx": 512}
chat = session.history.new(title="Notes", settings={"load": load})
chat.add("user", "Hello")
await chats.save(session, chat)
chat.id""")
    row(page, "large").get_by_label("Draft model").select_option("small")
    app.button("Save settings", row(page, "large")).click()

    delete = app.button("Delete", row(page, "small"))
    warning = "small is the draft model of large, and the draft model of the chat “Notes”"
    expect(delete).to_have_attribute("data-confirm", re.compile(warning))
    delete.click()
    expect(row(page, "small")).to_have_count(0)
    add(page, small)
    row(page, "small").get_by_text("Details and settings").click()
    expect(row(page, "small").get_by_label("Context size")).to_have_value("")
    expect(row(page, "small")).not_to_contain_text("On CPU")
    assert app.python(f"""[
    await session.history.all("model"),
    await session.history.all("default-processors"),
    (await session.history.load({chat_id!r})).settings["load"],
]""") == [{"large": {"load": {}}}, {}, {"lora": [["other", 0.5]], "n_ctx": 512}]
    for name in ("small", "large"):
        app.button("Delete", row(page, name)).click()
        expect(row(page, name)).to_have_count(0)


def test_an_embedding_model_is_not_offered_for_chat(app, page):
    add(page, tiny_model("embedder", n_vocab=512, metadata={"llama.pooling_type": 1}))
    entry = row(page, "embedder")
    expect(entry).to_contain_text("Not for chat")
    expect(app.button("Use", entry)).to_have_count(0)
    assert "embedder" not in app.python("[choice.source for choice in session.choices]")
    app.button("Delete", entry).click()
    expect(entry).to_have_count(0)


def test_a_phone_is_led_to_a_model_that_fits_and_warned_of_others(
    open_browser, serve, hub, tmp_path
):
    site = tmp_path / "site"
    build_site(SiteConfig(models=()), site, link=True)
    browser = open_browser(user_agent=IPHONE, viewport={"width": 390, "height": 780})
    app = ChatPage(browser.pages[0], serve(site).url)
    welcome = app.page.locator("#welcome")
    expect(welcome).to_contain_text(re.compile(r"LFM2\.5 1\.2B.*731.* MB · about \d+ tokens a sec"))
    assert app.overflowing() == app.serious_violations() == []

    page = app.open_screen("models")
    expect(page.get_by_role("listitem").filter(has_text="Qwen3.5 4B")).to_contain_text("Too large")
    for name, size, words, buttons in [
        ("large", 440_000_000, "may close the tab", ["Download anyway", "Close"]),
        ("huge", 3_000_000_000, "cannot load in this browser", ["Close"]),
    ]:
        write_gguf(hub.folder / f"{name}.gguf", tensor_size=size, sparse=True)
        page.get_by_label("Link to a GGUF file").fill(f"{hub.cdn.url}/{name}.gguf")
        app.button("Inspect").click()
        expect(page.locator("#model-preview")).to_contain_text(words)
        expect(page.locator("#model-preview").get_by_role("button")).to_have_text(buttons)

    # A tiny model stands at the suggested one's address.
    _, repo, name = next(m.source for m in CATALOGUE if m.title == "LFM2.5 1.2B").split(":")
    (hub.folder / repo).mkdir(parents=True)
    shutil.copy(tiny_model(n_vocab=512), hub.folder / repo / name)
    app.python(f"await llamatab.store.configure_hub(mirror='{hub.url}')")
    app.new_chat()
    app.button("Get LFM2.5 1.2B").click()
    app.ask("Hello", max_tokens=2)
    assert app.python("session.conversation.settings['model']") == name.removesuffix(".gguf")
    assert app.errors == []
