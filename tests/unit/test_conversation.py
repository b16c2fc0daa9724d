import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.conversation import Attachment, Conversation, Message, Stats
from llamatab.engines.protocol import Finish
from llamatab.errors import ContextOverflowError, EngineError, OptionError
from tests.support.scripted_model import ScriptedModel, text_of

CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}


def texts(chat):
    return [message.text for message in chat.path]


def last_prompt(model):
    return [(message["role"], message["content"]) for message in model.requests[-1][0]]


async def test_send_streams_the_reply_and_passes_options_on():
    chat, model = Conversation("Be brief."), ScriptedModel(["Hi", " there"])
    assert [text async for text in chat.send(model, "Hello", seed=1)] == ["Hi", " there"]
    assert chat.messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi there"},
    ]
    assert model.requests[0][1] == {"seed": 1, "cache_key": chat.id, "literal_text": True}
    assert (chat.title, chat.path[-1].status) == ("Hello", "complete")
    assert chat.path[-1].meta["model"] == "scripted"


async def test_editing_message_2_of_6_leaves_the_old_branch_reachable():
    chat, model = Conversation(), ScriptedModel(["a"], ["b"], ["c"], [" on"])
    for question in "123":
        await text_of(chat.send(model, question))
    old = chat.path[1]
    await text_of(chat.edit(model, old.id, "go"))
    assert texts(chat) == ["1", "go on"]
    assert [version.text for version in chat.siblings(old.id)] == ["a", "go on"]
    chat.select(old.id)
    assert texts(chat) == ["1", "a", "2", "b", "3", "c"]
    await text_of(chat.edit(model, chat.path[2].id, "two"))
    assert last_prompt(model) == [("user", "1"), ("assistant", "a"), ("user", "two")]


async def test_regenerate_adds_a_version_and_a_failed_one_leaves_no_trace():
    chat, model = Conversation(), ScriptedModel(["a"], ["b"], [EngineError("gone")])
    await text_of(chat.send(model, "q"))
    await text_of(chat.regenerate(model))
    first, _ = chat.siblings(chat.leaf)
    chat.select(first.id)
    with pytest.raises(EngineError):
        await text_of(chat.regenerate(model))
    assert texts(chat) == ["q", "a"]
    assert len(chat.siblings(chat.leaf)) == 2


async def test_a_stopped_reply_is_kept_and_can_be_resumed():
    chat, model = Conversation(), ScriptedModel(["One", asyncio.Event()], [" two"])
    began = asyncio.Event()
    reply = chat.send(model, "Count", on_update=lambda reply: reply.text and began.set())
    task = asyncio.ensure_future(text_of(reply))
    await began.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (chat.path[-1].text, chat.path[-1].status, model.open_streams) == ("One", "stopped", 0)
    assert await text_of(chat.resume(model)) == " two"
    assert last_prompt(model)[-1] == ("assistant", "One")
    assert (texts(chat), chat.path[-1].status) == (["Count", "One two"], "complete")


async def test_a_failure_keeps_the_partial_reply_with_its_cause():
    chat, model = Conversation(), ScriptedModel(["Half", EngineError("device lost")])
    with pytest.raises(EngineError):
        await text_of(chat.send(model, "q"))
    reply = chat.path[-1]
    assert (reply.text, reply.status, reply.meta["error"]) == ("Half", "error", "device lost")
    await text_of(chat.resume(model))
    assert "error" not in chat.path[-1].meta


async def test_two_user_turns_in_a_row_are_merged_for_the_model_alone():
    chat, model = Conversation(), ScriptedModel([EngineError("gone")])
    with pytest.raises(EngineError):
        await text_of(chat.send(model, "first"))
    await text_of(chat.send(model, "second"))
    assert last_prompt(model) == [("user", "first\n\nsecond")]
    assert texts(chat) == ["first", "second", "Fine."]


async def test_reasoning_and_tool_calls_are_assembled_and_sent_back():
    script = [
        {"reasoning_content": "Let me "},
        {"reasoning_content": "add."},
        {
            "tool_calls": [
                {"index": 0, "id": "c1", "function": {"name": "add", "arguments": '{"a"'}}
            ]
        },
        {"tool_calls": [{"index": 0, "function": {"arguments": ":1}"}}]},
    ]
    chat, model = Conversation(), ScriptedModel(script)
    assert await text_of(chat.send(model, "q")) == ""
    chat.add("tool", "1", tool_call_id="c1")
    await text_of(chat.reply(model))
    assert model.requests[-1][0][1:] == [
        {
            "role": "assistant",
            "content": "",
            "reasoning_content": "Let me add.",
            "tool_calls": [CALL],
        },
        {"role": "tool", "content": "1", "tool_call_id": "c1"},
    ]


async def test_calls_without_results_and_results_without_calls_do_not_reach_the_template():
    chat, model = Conversation(), ScriptedModel()
    chat.add("user", "q")
    chat.add("assistant", tool_calls=(CALL,))
    chat.add("user", "never mind")
    chat.add("assistant", "ok")
    chat.add("tool", "42")
    await text_of(chat.reply(model))
    assert last_prompt(model) == [
        ("user", "q\n\nnever mind"),
        ("assistant", "ok"),
        ("user", "Tool result:\n42"),
    ]


def test_parts_keep_their_order_and_documents_become_text():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    sound = {"type": "input_audio", "input_audio": {"data": "BBBB", "format": "mp3"}}
    parts = [{"type": "text", "text": "A"}, image, {"type": "text", "text": "B"}, sound]
    chat = Conversation()
    chat.add("user", parts)
    chat.add("user", "Sum up", attachments=[Attachment(kind="text", name="a.txt", data="words")])
    assert [message["content"] for message in chat.messages] == [
        parts,
        "File: a.txt\n\nwords\n\nSum up",
    ]


async def test_trimming_keeps_the_system_prompt_and_whole_turns_and_seldom_moves():
    chat, model = Conversation("Be brief."), ScriptedModel(n_ctx=200)
    starts = []
    for turn in range(60):
        await text_of(chat.send(model, f"turn {turn} a b c", max_tokens=20))
        sent = model.requests[-1][0]
        assert [message["role"] for message in sent[:2]] == ["system", "user"]
        assert sent[-1]["content"] == f"turn {turn} a b c"
        assert await model.count_tokens(sent) <= 180
        if chat.window.start:
            assert chat[chat.window.start].text == sent[1]["content"]
        starts.append(chat.window.start)
    assert len(chat.path) == 120
    assert 2 <= len(set(starts)) <= 7
    await text_of(chat.send(ScriptedModel(n_ctx=5000), "A larger window reads it all again"))
    assert chat.window.start is None


async def test_an_oversized_message_is_refused_kept_and_left_out_afterwards():
    chat, model = Conversation("Be brief."), ScriptedModel(n_ctx=100)
    await text_of(chat.send(model, "first"))
    before = chat.messages
    with pytest.raises(ContextOverflowError, match=r"206 tokens.*holds 100.*larger n_ctx"):
        await text_of(chat.send(model, "word " * 200))
    assert (chat.messages, chat.path[-1].status) == (before, "refused")
    await text_of(chat.send(model, "next"))
    assert [content for _, content in last_prompt(model)] == ["Be brief.", "first", "Fine.", "next"]


async def test_a_refused_message_is_answered_by_a_larger_model():
    chat = Conversation()
    with pytest.raises(ContextOverflowError):
        await text_of(chat.send(ScriptedModel(n_ctx=50), "word " * 60))
    await text_of(chat.reply(ScriptedModel()))
    assert [message.status for message in chat.path] == ["complete", "complete"]


async def test_statistics_add_up_and_reset_forgets_the_messages():
    chat, model = Conversation("s"), ScriptedModel()
    await text_of(chat.send(model, "one"))
    await text_of(chat.resume(model))
    assert str(chat.stats) == (
        "prefill: 15 tokens at 75.0 tokens/s (2 reused), decode: 4 tokens at 4.0 tokens/s"
    )
    chat.reset()
    assert (chat.messages, chat.stats.replies) == ([{"role": "system", "content": "s"}], 0)


def test_impossible_figures_in_a_message_are_passed_over():
    timings = {"prompt_n": float("inf"), "predicted_n": "3", "predicted_ms": 10**400}
    chat = Conversation()
    chat.add(
        "assistant",
        "a",
        meta={"timings": timings, "context": {"tokens": 1, "n_ctx": 0, "start": None}},
    )
    assert (chat.stats.prefill_tokens, chat.stats.decode_per_second, chat.window) == (0, 0, None)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda chat, model: chat.regenerate(model), "no reply"),
        (lambda chat, model: chat.resume(model), "no reply"),
        (lambda chat, model: chat.reply(model), "no message to answer"),
        (lambda chat, model: chat.edit(model, "nope", "x"), "no message 'nope'"),
        (lambda chat, model: chat.send(model, None), "NoneType"),
        (lambda chat, model: chat.send(model, [{"type": "video"}]), "'video'"),
        (lambda chat, model: chat.send(model, "x", n=2), "regenerate"),
        (lambda chat, model: chat.add("robot", "x"), "'robot'"),
    ],
)
async def test_misuse_is_explained(misuse, words):
    with pytest.raises(OptionError, match=words):
        await text_of(misuse(Conversation(), ScriptedModel()))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["add", "branch", "select", "remove"]), st.integers(0))))
def test_any_edits_leave_every_message_reachable(steps):
    chat, parents = Conversation(), {}
    for step, number in steps:
        target = list(parents)[number % len(parents)] if parents else None
        if step == "add" or target is None:
            leaf = chat.leaf
            parents[chat.add("user", "x").id] = leaf
        elif step == "branch":
            parents[chat.branch(target, "y").id] = parents[target]
        elif step == "select":
            chat.select(target)
        else:
            chat.remove(target)
            del parents[target]
            for child, parent in list(parents.items()):
                if parent and parent not in parents:
                    del parents[child]
    assert {message.id: message.parent for message in chat} == parents
    assert chat.leaf is None or chat.leaf not in parents.values()
    for target, parent in parents.items():
        chat.select(target)
        assert target in [message.id for message in chat.path]
        assert [m.id for m in chat.siblings(target)] == [k for k in parents if parents[k] == parent]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(0, 9), max_size=8))
def test_restore_makes_a_tree_of_cycles_and_orphans(parents):
    chat = Conversation()
    chat.restore(
        Message(role="user", id=str(i), parent=None if parent is None else str(parent))
        for i, parent in enumerate(parents)
    )
    assert len(list(chat)) == len(parents)


async def test_a_failed_resume_keeps_the_tool_calls():
    chat = Conversation()
    chat.add("user", "q")
    reply = chat.add("assistant", tool_calls=(CALL,))
    with pytest.raises(EngineError):
        await text_of(chat.resume(ScriptedModel([EngineError("gone")])))
    assert (chat.leaf, chat.path[-1].tool_calls) == (reply.id, (CALL,))


@pytest.mark.parametrize("message_id", ["", "first"])
def test_an_empty_or_taken_id_is_refused(message_id):
    chat = Conversation()
    chat.add("user", "q", id="first")
    with pytest.raises(OptionError, match="empty or taken"):
        chat.add("assistant", "a", id=message_id)
    assert texts(chat) == ["q"]


def test_a_chats_speed_is_the_engines_own_even_when_a_reply_is_continued():
    part = Stats.from_finish(Finish(reason="length", completion_tokens=5, completion_ms=100))
    for reported in (part.timings, (Stats.from_timings(part.timings) + part).timings):
        stats = Stats.of([Message(role="assistant", meta={"timings": reported})])
        assert stats.decode_per_second == reported["predicted_per_second"] == 40
