"""Exporting chats, and importing them into a store."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import history
from llamatab.conversation import Attachment, Conversation
from llamatab.errors import FormatError, OptionError
from llamatab.history import read_export, write_export
from tests.support.chat_files import SAMPLES, json_values, read, sample


async def exported(store, format="llamatab"):
    return b"".join([piece async for piece in history.export(store, format)])


@st.composite
def conversations(draw):
    text = st.text(max_size=12)
    chat = Conversation(draw(text), title=draw(text), settings={"any": draw(json_values)})
    files = st.builds(Attachment, kind=st.sampled_from(["text", "image"]), data=text, name=text)
    for _ in range(draw(st.integers(0, 6))):
        chat.add(
            draw(st.sampled_from(["user", "assistant", "tool", "system"])),
            draw(text),
            parent=draw(st.sampled_from([None, *(message.id for message in chat)])),
            attachments=draw(st.lists(files, max_size=1)),
            reasoning=draw(text),
            meta={"any": draw(json_values)},
        )
    if chat.leaf:
        chat.select(draw(st.sampled_from([message.id for message in chat])))
    return chat


@settings(max_examples=60, derandomize=True, deadline=None)
@given(conversations())
async def test_export_wipe_import_gives_the_same_tree_and_branch(chat):
    store = await history.open()
    await store.save(chat)
    data = await exported(store)
    await store.clear()
    assert (await history.import_file(store, data)).added == 1
    back = await store.load(chat.id)
    assert (list(back), back.leaf) == (list(chat), chat.leaf)
    assert (back.title, back.system, back.settings) == (chat.title, chat.system, chat.settings)


@pytest.mark.parametrize("name", SAMPLES)
async def test_importing_twice_makes_no_duplicates(name):
    store = await history.open()
    first = await history.import_file(store, sample(name))
    before = await exported(store)
    again = await history.import_file(store, sample(name).decode().encode("utf-16"))
    assert again == history.Imported(unchanged=first.added)
    assert await exported(store) == before


async def test_a_later_export_extends_a_chat_and_keeps_local_changes():
    store, chat = await history.open(), Conversation()
    chat.add("user", "q")
    chat.add("assistant", "Half")
    await history.import_file(store, write_export(chat))
    local = await store.load(chat.id)
    local.title = "Mine"
    await local.save()
    chat.update(chat.leaf, text="Half and half")
    chat.add("user", "more")
    assert (await history.import_file(store, write_export(chat))).extended == 1
    merged = await store.load(chat.id)
    assert (merged.title, merged.messages) == ("Mine", chat.messages)


async def test_imported_code_awaits_approval_and_secrets_stay_behind():
    store = await history.open()
    code = {"name": "p", "source": "print(1)", "approved": True}
    chat = store.new(settings={"processors": [code], "tools": [code], "load": {"api_key": "sk-1"}})
    await chat.save()
    await store.put("processor", "p", code)
    await store.put("secret", "server", "sk-2")
    data = await exported(store)
    assert b"sk-" not in data
    await store.clear()
    assert (await history.import_file(store, data)).has_code
    settings = (await store.load(chat.id)).settings
    arrived = [*settings["processors"], *settings["tools"], await store.get("processor", "p")]
    assert [(item["source"], history.may_run(item)) for item in arrived] == [
        ("print(1)", False)
    ] * 3
    assert history.may_run({"source": "typed here"})


def test_settings_that_would_download_a_file_are_dropped_and_reported():
    kept = {"n_ctx": 512, "mmproj": "stored", "chat_template": "</s>"}
    load = {**kept, "lora_path": [["https://example.com/a.gguf", 1]], "draft_model": "hf:a/b"}
    (chat,), problems = read(write_export(Conversation(settings={"load": load})))
    assert chat.settings == {"load": kept}
    assert ["would download" in problem for problem in problems] == [True, True]


async def test_one_chat_is_exported_with_only_the_code_that_it_uses():
    store, elsewhere = await history.open(), await history.open()
    chat = store.new(settings={"processors": ["steer"], "tools": ["add"]})
    await chat.save()
    await store.new().save()
    for kind in ("processor", "tool"):
        for key in ("steer", "add", "unused"):
            await store.put(kind, key, {"source": f"# {kind} {key}", "approved": True})
    data = b"".join([piece async for piece in history.export(store, chat_id=chat.id)])
    result = await history.import_file(elsewhere, data)
    assert (result.added, result.has_code) == (1, True)
    assert (await elsewhere.load(chat.id)).settings == chat.settings
    assert await elsewhere.records() == {
        "processor": {"steer": {"source": "# processor steer", "approved": False}},
        "tool": {"add": {"source": "# tool add", "approved": False}},
    }


async def test_an_import_never_replaces_a_record():
    store = await history.open()
    await store.put("preset", "Calm", "mine")
    (problem,) = (await history.import_file(store, sample("export-1.llamatab.json"))).problems
    assert (await store.get("preset", "Calm"), "yours was kept" in str(problem)) == ("mine", True)


async def test_a_newer_export_is_refused_and_changes_nothing():
    store = await history.open()
    newer = sample("export-1.llamatab.json").replace(b'"version":1', b'"version":2')
    with pytest.raises(FormatError, match=r"version 2.*Update llamatab"):
        await history.import_file(store, newer)
    assert (await store.summaries(), await store.records()) == ([], {})


def test_openai_lines_hold_the_selected_branch_and_read_back():
    chats = read(sample("openai.jsonl"))[0]
    data = write_export(chats, "openai")
    assert [json.loads(line) for line in data.splitlines()] == [
        {"messages": c.messages} for c in chats
    ]
    assert [chat.messages for chat in read(data)[0]] == [chat.messages for chat in chats]


def test_markdown_export():
    chat = Conversation("Be brief.")
    chat.add("user", "Code?", attachments=[Attachment(kind="text", name="a.md", data="```")])
    chat.add("assistant", "```py\nx =", reasoning="Hmm", meta={"model": "m"})
    assert write_export(chat, "markdown").decode() == (
        "# Code?\n\n## System\n\nBe brief.\n\n## User\n\nAttached: a.md\n\n``````\n```\n``````\n\n"
        "Code?\n\n## Assistant (m)\n\n> Hmm\n\n```py\nx =\n```\n"
    )
    with pytest.raises(OptionError, match="llamatab, markdown, openai"):
        write_export(chat, "pdf")


async def test_a_message_with_an_empty_id_does_not_spoil_its_chat_or_the_next_backup():
    messages = [{"id": name, "role": "user", "text": "q"} for name in ("", "kept")]
    data = {"format": "llamatab", "version": 1, "id": "a", "messages": messages}
    store = await history.open()
    result = await history.import_file(store, json.dumps(data).encode())
    assert list(map(str, result.problems)) == ["line 1, message 1: its id is empty."]
    (chat,) = read_export(await exported(store))
    assert [message.id for message in chat] == ["kept"]


async def test_our_own_openai_export_adds_no_chat_twice():
    store = await history.open()
    files = [
        Attachment(kind="text", name="a.txt", data="Notes"),
        Attachment(kind="text", name="b.txt", data="More"),
        Attachment(kind="image", media_type="image/png", data="QUJD", offset=2),
    ]
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    chat = store.new("Be brief.", title="Renamed")
    chat.add("user", "Too long", status="refused")
    question = chat.add("user", "Look", attachments=files)
    chat.add("assistant", "", tool_calls=(call,), reasoning="Hm.")
    chat.add("tool", "4", tool_call_id="c")
    await chat.save()
    data = await exported(store, "openai")

    chat.add("assistant", "It went on after the export,")
    chat.branch(question.id, "and then took another branch.")
    await chat.save()
    result = await history.import_file(store, data)
    assert (result.added, result.unchanged, len(await store.summaries())) == (0, 1, 1)
    assert (await history.import_file(store, data.replace(b'"4"', b'"5"'))).added == 1


@pytest.mark.parametrize("name", SAMPLES)
async def test_any_import_is_recognised_in_its_openai_export(name):
    store = await history.open()
    await history.import_file(store, sample(name))
    assert (await history.import_file(store, await exported(store, "openai"))).added == 0
