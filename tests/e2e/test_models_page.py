"""The Models page, as a user drives it."""

# ruff: noqa: F401, F811 - fixtures are imported by name

import pytest
from playwright.sync_api import expect

from llamatab.site.models.pack import pack
from tests.support.chat_page import SLOW_MS, app, app_tab
from tests.support.gguf_files import write_gguf
from tests.support.models import tiny_model
from tests.support.store_tab import files, hub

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
    assert app.python("session.model.n_ctx") == 512
    assert app.python("models.choice(session).source") != "picked"
    app.python("await models.use(session, 'picked')")

    app.reload()
    app.open_screen("models")
    expect(entry).to_contain_text("Loaded on CPU", timeout=SLOW_MS)
    entry.get_by_text("Details and settings").click()
    expect(entry).to_contain_text("On CPU: reads")
    expect(entry.get_by_label("Context size")).to_have_value("512")
    app.button("Delete", entry).click()
    expect(entry).to_have_count(0)
    assert app.python("session.model is None")
