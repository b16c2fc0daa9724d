"""What a visitor stored with release 0.1.0 opens whole in today's app, at the same addresses.

The sample is a dump of the browser's storage after a visit to that release, with its loopback
addresses renamed. The weights are left out of it, and are made again from their seed.
"""

import base64
import hashlib
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.chat_page import SLOW_MS, ChatPage
from tests.support.models import tiny_model

FORMATS = Path(__file__).parents[1] / "formats"
SAMPLE = json.loads((FORMATS / "browser-0.1.0.json").read_bytes())
BRANCHED, LONG = "809e59616d068a3c", "d56c239556309484"
STORE = "llamatab%2F-store"

WRITE_FILE = """async ([path, data]) => {
  const names = path.split("/");
  let folder = await navigator.storage.getDirectory();
  for (const name of names.slice(0, -1)) {
    folder = await folder.getDirectoryHandle(name, { create: true });
  }
  const handle = await folder.getFileHandle(names.at(-1), { create: true });
  const writer = await handle.createWritable();
  await writer.write(Uint8Array.fromBase64(data));
  await writer.close();
  return (await handle.getFile()).lastModified;
}"""
WRITE_RECORDS = """async ({ databases, caches: kept }) => {
  for (const [name, records] of Object.entries(databases)) {
    const opening = indexedDB.open(name, 1);
    opening.onupgradeneeded = () => {
      const store = opening.result.createObjectStore("records");
      for (const [key, value] of Object.entries(records)) store.put(JSON.stringify(value), key);
    };
    await new Promise((resolve) => (opening.onsuccess = resolve));
    opening.result.close();
  }
  for (const [name, files] of Object.entries(kept)) {
    for (const [path, data] of Object.entries(files)) {
      await (await caches.open(name)).put(path, new Response(Uint8Array.fromBase64(data)));
    }
  }
}"""


def restore(page):
    def write(path, data):
        return page.evaluate(WRITE_FILE, [path, base64.b64encode(data).decode()])

    weights = tiny_model("keepsake", n_embd=32, n_ff=32, n_layer=1, n_vocab=512).read_bytes()
    record = SAMPLE["databases"]["llamatab%2F:models"]["model/keepsake"]
    assert hashlib.sha256(weights).hexdigest() == record["files"][0]["parts"][0]["sha256"]
    page.evaluate(WRITE_RECORDS, SAMPLE)
    write(f"{STORE}/models/notes.bin/notes.bin", b"plain bytes")
    written_at = write(f"{STORE}/models/keepsake/keepsake.gguf", weights)

    # The fingerprint covers the time at which the weights were stored, which no page can set.
    # So it is taken again, over the text that the release hashed.
    text = SAMPLE["kv_cache"]["fingerprint_of"].replace("LAST_MODIFIED", str(written_at))
    state = (FORMATS / "kv-cache-1.bin").read_bytes()
    fingerprint = hashlib.sha256(text.encode()).digest()
    write(SAMPLE["kv_cache"]["path"], state[:8] + fingerprint + state[40:])


@pytest.fixture(scope="module")
def visitor(launch, server):
    context = launch(service_workers="block")
    page = context.pages[0]
    page.goto(f"{server.url}site.json")
    restore(page)
    app = ChatPage(page, server.url)
    yield app
    context.close()
    assert app.errors == []


def visit(app, route):
    app.page.goto(app.url + route)
    return app.page.locator("main")


def python(app, source):
    return app.page.evaluate("(source) => window.llamatab.runPython(source)", source)


def test_the_blank_chat_keeps_its_draft_prompt_preset_and_theme(visitor):
    expect(visitor.composer).to_have_value("For a new chat")
    expect(visitor.page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(visitor.chats).to_contain_text(["First wording", "A long chat"])
    settings = visitor.open_panel("settings")
    expect(settings.get_by_label("System prompt")).to_have_value("Answer in rhyme.")
    expect(settings).to_contain_text("Terse")


def test_a_long_chat_goes_on_from_its_kv_cache(visitor):
    visit(visitor, f"#/chat/{LONG}")
    expect(visitor.messages).to_have_count(2)
    visitor.ask("Go on")
    cached = python(
        visitor,
        f"""
import llamatab
history = await llamatab.history.open()
(await history.load({LONG!r})).path[-1].meta["timings"]["cache_n"]""",
    )
    assert cached >= 335


def test_a_chat_keeps_its_branches_files_draft_scripts_and_kept_wheel(visitor):
    main = visit(visitor, f"#/chat/{BRANCHED}")
    expect(visitor.messages).to_contain_text(["Second wording: café ☕", "zzz"])
    expect(visitor.composer).to_have_value("A half-written thought")
    for name in ("tides.txt", "unsent.txt"):
        expect(main).to_contain_text(name)
    expect(visitor.open_panel("tools").get_by_label("dice").first).to_be_checked()
    processors = visitor.open_panel("processors")
    expect(processors.get_by_role("switch", name="Only z")).to_be_checked()
    expect(processors).to_contain_text("From a stranger")
    # The processor imports the kept wheel, and the chat's max_tokens is 3.
    assert visitor.ask("Once more") == "zzz"
    visitor.button("Previous version").first.click()
    expect(visitor.messages).to_contain_text(["First wording", "zzz"])


def test_models_keep_their_settings_benchmark_and_hub(visitor):
    main = visit(visitor, "#/models")
    entry = main.get_by_role("listitem", name="keepsake", exact=True)
    entry.get_by_text("Details and settings").click(timeout=SLOW_MS)
    expect(entry.get_by_label("Context size")).to_have_value("1024")
    expect(entry).to_contain_text("644.8")
    assert python(
        visitor,
        """
from llamatab import store
await store.verify("keepsake")
hub = await store.hub_settings()
[hub.endpoint, hub.token, await (await store.read("notes.bin")).text()]""",
    ) == ["https://mirror.example", "hf_sample", "plain bytes"]


def test_the_other_routes_the_server_and_its_key(visitor):
    expect(visit(visitor, "#/device")).to_contain_text("https://server.example", timeout=SLOW_MS)
    expect(visit(visitor, "#/data").get_by_role("heading").first).to_have_text("Import and export")
    assert python(
        visitor,
        """
import llamatab.browser.assets
await llamatab.browser.assets.require("numpy")
history = await llamatab.history.open()
exported = str([piece async for piece in llamatab.history.export(history)])
[await history.get("secret", "server:https://server.example"), "sesame" in exported]""",
    ) == ["sesame", False]
