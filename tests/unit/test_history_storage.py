import asyncio
import json
from pathlib import Path

import pytest

from llamatab import history
from llamatab.conversation import Attachment
from llamatab.errors import FormatError, StorageError
from llamatab.options.messages import check_messages
from llamatab.platform.database import MemoryDatabase
from tests.support.scripted_model import ScriptedModel, text_of

FORMATS = Path(__file__).parent.parent / "formats"


@pytest.fixture
def database():
    return MemoryDatabase()


@pytest.fixture
def tab(database):
    return history.History(database)


@pytest.fixture
def other_tab(database):
    return history.History(database)


async def stored_chat(tab, *texts, **fields):
    chat = tab.new(**fields)
    for number, text in enumerate(texts):
        chat.add("assistant" if number % 2 else "user", text)
    await chat.save()
    return chat


async def test_a_record_is_replaced_only_while_it_is_what_was_read(tab, other_tab):
    assert await tab.replace("note", "a", None, [float("nan")])
    assert not await other_tab.replace("note", "a", None, "late")
    assert await other_tab.replace("note", "a", await other_tab.get("note", "a"), "next")
    assert not await tab.replace("note", "a", "stale", None)
    assert await tab.all("note") == {"a": "next"}
    assert await tab.replace("note", "a", "next", None)
    assert await tab.all("note") == {}


async def test_a_chat_comes_back_as_it_was_saved(tab, other_tab):
    chat = await stored_chat(tab, "q", "a\nb 😀", system="s", settings={"options": {"seed": 1}})
    first = chat.leaf
    chat.branch(first, "other")
    chat.select(first)
    chat.annotate(first, trace=[1, 2])
    chat.settings["options"]["seed"] = 2
    await chat.save()
    loaded = await other_tab.load(chat.id)
    assert (list(loaded), loaded.leaf) == (list(chat), first)
    assert (loaded.system, loaded.settings) == ("s", {"options": {"seed": 2}})


async def test_the_question_and_the_partial_reply_are_stored_while_it_streams(tab, other_tab):
    chat, model = tab.new(), ScriptedModel(["Half", asyncio.Event()])
    reply = chat.send(model, "q")
    await anext(reply)
    await asyncio.sleep(0)
    survivor = await other_tab.load(chat.id)
    assert [(m.text, m.status) for m in survivor.path] == [("q", "complete"), ("Half", "stopped")]
    await tab.refresh(chat)
    assert chat.path[-1].status == "streaming"
    await reply.aclose()


async def test_two_tabs_that_change_one_chat_lose_nothing(tab, other_tab):
    ours = await stored_chat(tab, "q", "a", settings={"options": {"seed": 1, "top_k": 5}})
    theirs = await other_tab.load(ours.id)
    untouched = ours.path[0]
    ours.add("user", "ours")
    ours.title = "Renamed"
    del ours.settings["options"]["top_k"]
    theirs.add("user", "theirs")
    theirs.pinned = True
    theirs.settings["options"]["seed"] = 2
    await asyncio.gather(ours.save(), theirs.save())
    ours.system = "not saved yet"
    await tab.refresh(ours)
    assert {message.text for message in ours} == {"q", "a", "ours", "theirs"}
    assert (ours.title, ours.pinned, ours.settings) == ("Renamed", True, {"options": {"seed": 2}})
    assert (ours.system, ours.path[0] is untouched) == ("not saved yet", True)


async def test_delete_erases_everything_and_saving_undoes_it(tab, database):
    chat = await stored_chat(tab, "q", "a")
    deleted = await tab.delete(chat.id)
    await text_of(chat.send(ScriptedModel(), "a late reply does not bring it back"))
    assert database.values == {}
    with pytest.raises(StorageError, match="deleted"):
        await tab.load(chat.id)
    await tab.save(deleted)
    assert [message.text for message in await tab.load(chat.id)] == ["q", "a"]


async def test_writing_to_a_chat_that_another_tab_deleted_restores_it_whole(tab, other_tab):
    chat = await stored_chat(tab, "q", "a")
    await other_tab.delete(chat.id)
    chat.add("user", "more")
    await chat.save()
    assert [message.text for message in await other_tab.load(chat.id)] == ["q", "a", "more"]


async def test_a_removed_message_leaves_the_database(tab, database):
    chat = await stored_chat(tab, "q", "private")
    chat.annotate(chat.leaf, note="private")
    await chat.save()
    chat.remove(chat.leaf)
    await chat.save()
    assert "private" not in str(database.values)


async def test_a_full_disk_does_not_cut_the_reply_and_the_next_save_catches_up(
    tab, database, monkeypatch
):
    async def full(*arguments):
        raise StorageError("full")

    chat = tab.new()
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="full"):
        patch.setattr(database, "change", full)
        await text_of(chat.send(ScriptedModel(), "q"))
    await chat.save()
    assert [message.text for message in await tab.load(chat.id)] == ["q", "Fine."]


async def test_summaries_put_pinned_first_and_search_reads_every_branch(tab):
    pinned = await stored_chat(tab, "old", title="Recipes")
    pinned.pinned = True
    await pinned.save()
    chat = await stored_chat(tab, "q", 'Die "Straße" ist lang')
    hidden = chat.leaf
    chat.branch(hidden, "another")
    await chat.save()
    assert [summary.id for summary in await tab.summaries()] == [pinned.id, chat.id]
    (found,) = await tab.search('"STRASSE"')
    assert (found.id, found.message_id, found.snippet) == (chat.id, hidden, 'Die "Straße" ist lang')
    assert [summary.id for summary in await tab.search("recipe")] == [pinned.id]
    assert await tab.search("assistant") == []


@pytest.mark.parametrize(
    ("words", "snippet"),
    [
        ("capital France", "What is the capital of France?"),
        ("  FRANCE   capital ", "What is the capital of France?"),
        ("trip paris what capital", "What is the capital of France?"),
        ('"capital of"', "What is the capital of France?"),
        ("seine", "rivers.txt The Seine flows. tower.png"),
        ("tower.png", "rivers.txt The Seine flows. tower.png"),
        ("trip", ""),
        ("capital Italy", None),
        ('"of capital"', None),
        ("QUJD", None),
        ("text/plain", None),
    ],
)
async def test_search_wants_all_words_in_any_order_and_reads_attachments(tab, words, snippet):
    chat = tab.new(title="Trip")
    files = [
        Attachment(kind="text", name="rivers.txt", data="The Seine flows."),
        Attachment(kind="image", name="tower.png", data="QUJD"),
    ]
    chat.add("user", "What is the capital of France?", attachments=files)
    chat.add("assistant", "Paris.")
    await chat.save()
    found = [(each.snippet, each.message_id) for each in await tab.search(words)]
    assert found == ([] if snippet is None else [(snippet, chat.path[0].id if snippet else None)])


async def test_search_opens_at_the_message_where_the_words_stand_together(tab):
    chat = await stored_chat(tab, *(f"Line\n{number} ends" for number in (15, 51, 5, 25, 55)))
    assert (await tab.search("line 5 ends"))[0].message_id == chat.path[2].id


async def test_a_chat_stored_with_half_an_emoji_can_be_continued(tab):
    chat = tab.new("s \ud83d")
    chat.add("user", "a \ud83d 😀", attachments=[Attachment(kind="text", data="\ude00")])
    chat.add("assistant", "b", reasoning="\ud83d")
    await chat.save()
    again = await tab.load(chat.id)
    assert again.path[0].text == "a \ufffd 😀"
    check_messages(again.messages)


async def test_records_take_any_key(tab):
    for key in ("a", "a/", "a/b", "", "hf:o/r", "日本\n"):
        await tab.put("draft", key, [key])
    await tab.remove("draft", "a/")
    assert await tab.all("draft") == {key: [key] for key in ("a", "a/b", "", "hf:o/r", "日本\n")}
    assert (await tab.get("draft", "a"), await tab.get("draft", "x", 7)) == (["a"], 7)
    with pytest.raises(FormatError, match="JSON"):
        await tab.put("draft", "a", {1, 2})


async def test_newer_data_is_refused_and_left_untouched(tab, database):
    chat = await stored_chat(tab, "q")
    await tab.put("preset", "a", 1)
    newer = {k: v.replace('"version":1', '"version":2') for k, v in database.values.items()}
    database.values = dict(newer)
    chat.add("assistant", "a")
    for attempt in (
        tab.load(chat.id),
        chat.save(),
        tab.get("preset", "a"),
        tab.put("preset", "a", 2),
        tab.delete(chat.id),
    ):
        with pytest.raises(FormatError, match=r"version 2.*Update llamatab"):
            await attempt
    assert database.values == newer


async def test_a_damaged_chat_is_named_spares_the_others_and_can_be_deleted(tab, database):
    damaged, whole = await stored_chat(tab, "find me"), await stored_chat(tab, "find me too")
    database.values[f"message/{damaged.id}/{damaged.leaf}"] = '{"text":"find me'
    with pytest.raises(FormatError, match="damaged"):
        await tab.load(damaged.id)
    assert whole.id in [summary.id for summary in await tab.search("find me")]
    skipped = []
    backup = b"".join([piece async for piece in history.export(tab, on_skip=skipped.append)])
    assert ([chat.id for chat in history.read_export(backup)], len(skipped)) == ([whole.id], 1)
    await tab.delete(damaged.id)
    assert [summary.id for summary in await tab.summaries()] == [whole.id]


async def test_version_1_of_the_database_opens(tab, database):
    sample = json.loads((FORMATS / "history-database-1.json").read_text(encoding="utf-8"))
    database.values = {key: json.dumps(value) for key, value in sample.items()}
    chat = await tab.load("sample")
    assert [message.text for message in chat.path] == ["What is 2 + 2?", "Four."]
    assert (chat.path[0].attachments[0].name, chat.stats.decode_tokens) == ("notes.txt", 3)
    assert await tab.all("preset") == {"Calm": {"options": {"temperature": 0.2}}}


async def test_without_indexeddb_the_history_says_that_it_will_not_last():
    opened = await history.open()
    assert not opened.persistent
    assert "memory" in opened.notice


@pytest.mark.parametrize("record", ['{"role":"user","version":1}', '{"id":"m","version":1}'])
async def test_a_chat_with_a_malformed_message_can_be_deleted(tab, database, record):
    chat = await stored_chat(tab, "q")
    database.values[f"message/{chat.id}/{chat.leaf}"] = record
    with pytest.raises(FormatError, match="is missing"):
        await tab.load(chat.id)
    await tab.delete(chat.id)
    assert database.values == {}


@pytest.mark.parametrize("name", ["", "/"])
async def test_an_empty_id_kind_or_key_matches_nothing_else(tab, database, name):
    await stored_chat(tab, "q")
    await tab.put("draft", "a", 1)
    before = dict(database.values)
    for attempt in (tab.delete(name), tab.remove(name, "a"), tab.remove(name, ""), tab.all(name)):
        with pytest.raises((FormatError, StorageError)):
            await attempt
    assert await tab.get("draft", name) is None
    await tab.remove("draft", name)
    assert database.values == before


async def test_a_backup_reports_a_record_it_cannot_read_and_keeps_the_rest():
    store = await history.open()
    await store.put("preset", "kept", {"servers": [{"url": "u", "api_key": "hush"}]})
    await store._database.change([], lambda: {"record/preset/newer": '{"version": 99}'})
    skipped = []
    data = b"".join([piece async for piece in history.export(store, on_skip=skipped.append)])
    assert len(skipped) == 1
    assert b'"servers":[{"url":"u"}]' in data
