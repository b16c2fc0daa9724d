"""Conversations on the real model, and the history in real IndexedDB."""

import asyncio

import pytest

import llamatab
from llamatab import history
from tests.support.browser import Harness, in_browser, shared_model


@in_browser
async def test_twenty_turns_in_a_256_token_context_then_an_oversized_message():
    model = await shared_model(n_ctx=256)
    assert model.n_ctx == 256
    chat = llamatab.Conversation(system="You are Zed.")
    prompts, starts = [], []

    def watch(input_ids, scores):
        prompts.append(model.detokenize(input_ids.tolist()))

    for turn in range(20):
        options = {"max_tokens": 2, "temperature": 0, "logits_processor": [watch]}
        assert [text async for text in chat.send(model, f"Say {turn}.", **options)]
        assert "You are Zed." in prompts[-1] and f"Say {turn}." in prompts[-1]
        if starts and starts[-1] == chat.window.start:
            assert chat.path[-1].meta["timings"]["prompt_n"] < 25, "it read old turns again"
        starts.append(chat.window.start)
    assert 2 <= len(set(starts)) <= 3
    first_read = chat[chat.window.start]
    assert prompts[-1].split("user\n")[1].startswith(first_read.text)
    assert (first_read.role, len(chat.messages)) == ("user", 41)
    assert chat.stats.cached_tokens > chat.stats.prefill_tokens

    with pytest.raises(llamatab.ContextOverflowError, match="holds 256"):
        await anext(chat.send(model, "word " * 400))
    assert [text async for text in chat.send(model, "Go on.", max_tokens=2, temperature=0)]
    assert len(chat.messages) == 43


@in_browser
async def test_a_reply_that_was_left_or_cut_off_goes_on_as_if_whole():
    model = await shared_model(n_ctx=256)
    question = "What is the capital of France?"
    chat = llamatab.Conversation(system="Be brief.")
    whole = "".join([t async for t in chat.send(model, question, max_tokens=6, temperature=0)])
    await anext(held := chat.regenerate(model, max_tokens=6, temperature=0))
    assert [text async for text in chat.regenerate(model, max_tokens=3, temperature=0)]
    assert chat.path[-1].status == "length"
    assert [text async for text in chat.resume(model, max_tokens=3, temperature=0)]
    await held.aclose()
    assert chat.path[-1].text == whole
    assert [m.status for m in chat.siblings(chat.leaf)] == ["length", "stopped", "length"]


@in_browser
async def test_export_wipe_import_through_blobs():
    from llamatab.browser.blobs import collect_blob, open_blob

    store = await history.open("round-trip")
    chat = store.new("Be brief.")
    for number in range(2100):  # More than a page of a search.
        chat.add("user", f"Zeile\n{number} 👋")
    old = chat.leaf
    chat.branch(old, "needle", attachments=[])
    chat.select(old)
    await chat.save()
    blob = await collect_blob(history.export(store))
    await store.clear()
    assert await store.summaries() == []
    assert (await history.import_file(store, open_blob(blob))).added == 1
    back = await store.load(chat.id)
    assert (list(back), back.leaf, store.persistent) == (list(chat), old, True)
    last = max(chat, key=lambda message: message.id)
    assert [found.message_id for found in await store.search(last.text)] == [last.id]
    store.close()


@in_browser
async def test_deep_nesting_is_refused_without_harming_the_interpreter():
    for data in (b"[" * 1_000_000, b'{"a":' * 1_000_000):
        with pytest.raises(llamatab.FormatError, match="nested"):
            history.read_export(data)


@in_browser
async def test_renderers_load_on_first_need_and_survive_deep_nesting():
    from app.ui import markdown as render

    text = "**a** $x^2$\n```py\npass\n```"
    await render.prepare(text)
    assert all(mark in render.markdown(text) for mark in ("<strong>", "<tex-formula", 'class="k"'))
    for deep in (
        ">" * 2000,
        "[" * 500,
        "*a " * 500 + "b* " * 500,
        "- " * 2000,
        "$" + "\\|(a)" * 1000 + "$",
    ):
        assert render.markdown(deep)


@in_browser
async def test_a_newer_database_is_left_alone_and_chats_fall_back_to_memory():
    import js
    from pyodide.ffi import create_once_callable

    from llamatab.browser.assets import storage_prefix

    request, opened = js.indexedDB.open(storage_prefix() + "newer", 2), asyncio.Event()
    request.onsuccess = create_once_callable(lambda event: opened.set())
    await opened.wait()
    store = await history.open("newer")
    assert not store.persistent and "newer llamatab" in store.notice
    await store.put("draft", "a", 1)
    assert (await store.get("draft", "a"), request.result.objectStoreNames.length) == (1, 0)
    request.result.close()


async def write_many(name):
    """Starts writing, and returns while it goes on."""
    store = await history.open("two-tabs")
    heard = []
    store.subscribe(heard.append)
    chat = await store.load("shared")

    async def write():
        while not await store.get("go", "go"):
            await asyncio.sleep(0.01)
        for number in range(30):
            chat.add("user", f"{name} {number}")
            chat.settings[name] = number
            await chat.save()
        await store.put("done", name, True)

    history.writing = asyncio.ensure_future(write()), heard


async def stream_for_ever():
    from tests.support.scripted_model import ScriptedModel

    store = await history.open("two-tabs")
    chat = llamatab.Conversation(id="killed")
    await store.save(chat)
    history.reply = chat.send(ScriptedModel(["Half a reply", asyncio.Event()]), "Question")
    await anext(history.reply)
    while "Half a reply" not in [message.text for message in await store.load("killed")]:
        await asyncio.sleep(0.02)


async def create_shared():
    await (await history.open("two-tabs")).save(llamatab.Conversation(id="shared"))


async def race():
    store = await history.open("two-tabs")
    await store.put("go", "go", True)
    while len(await store.all("done")) < 2:
        await asyncio.sleep(0.02)
    chat = await store.load("shared")
    return (
        len(list(chat)),
        chat.settings,
        [change.key for change in history.writing[1]].count("shared"),
    )


async def killed_chat():
    chat = await (await history.open("two-tabs")).load("killed")
    return [[message.text, message.status] for message in chat.path]


def test_two_tabs_write_at_once_and_one_is_closed_mid_reply(harness, server):
    other = Harness(harness.page.context.new_page(), server)
    try:
        harness.call(create_shared)
        harness.call(write_many, name="first")
        other.call(write_many, name="second")
        assert harness.call(race) == [60, {"first": 29, "second": 29}, 30]
        other.call(stream_for_ever)
    finally:
        other.page.close()
    assert harness.call(killed_chat) == [["Question", "complete"], ["Half a reply", "stopped"]]
