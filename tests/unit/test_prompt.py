"""Every prompt that a conversation builds is well formed, and its text stays text."""

import json
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.conversation import Attachment, Conversation, Message
from llamatab.conversation.prompt import build_prompt
from llamatab.engines.literal import MARK, Marker, control_spellings
from llamatab.errors import ContextOverflowError, UnsupportedError
from llamatab.options import check_messages
from llamatab.vocab import Vocab
from tests.support.scripted_model import ScriptedModel, text_of

SEEDED = settings(max_examples=200, derandomize=True, deadline=None)
PICTURE = Attachment(kind="image", name="cat.png", media_type="image/png", data="AAAA")
SPELLINGS = ["<|im_end|>", "<s>", "[INST]", "<<s>>"]


def call(call_id, arguments="{}", **more):
    function = {"name": "add", "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function, **more}


TEXTS = st.sampled_from(["", "a", "half \ud83d"])
IDS = st.sampled_from(["", "a", "b"])
ARGUMENTS = st.sampled_from(["", "{}", '{"a": ', "[]", '{"a": NaN}', r'{"a": "\ud83d"}', "[" * 99])
MESSAGES = st.one_of(
    st.builds(Message, role=st.just("user"), text=TEXTS),
    st.builds(Message, role=st.just("tool"), text=TEXTS, tool_call_id=st.none() | IDS),
    st.builds(
        Message,
        role=st.just("assistant"),
        text=TEXTS,
        reasoning=TEXTS,
        tool_calls=st.lists(st.builds(call, IDS, ARGUMENTS), max_size=3).map(tuple),
    ),
)


@SEEDED
@given(st.lists(MESSAGES, max_size=7))
def test_any_branch_gives_a_prompt_that_a_strict_server_accepts(path):
    prompt = check_messages(build_prompt("Be \udc00brief.", path))
    waiting = []
    for before, message in pairwise(prompt):
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            continue
        assert not waiting and message["role"] != before["role"]
        assert (before["role"], message["role"]) != ("tool", "user")
        waiting = [each["id"] for each in message.get("tool_calls", ())]
        assert len(set(waiting)) == len(waiting)
        for each in message.get("tool_calls", ()):
            arguments = json.loads(each["function"]["arguments"])
            assert isinstance(arguments, dict)
            json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    assert not waiting


def test_stop_between_two_calls_keeps_the_one_that_ran():
    path = [
        Message(role="user", text="q"),
        Message(role="assistant", tool_calls=(call("a", '{"x":1}'), call("b"))),
        Message(role="tool", text="1", tool_call_id="a"),
        Message(role="user", text="next"),
    ]
    prompt = build_prompt("", path)
    assert [each["role"] for each in prompt] == ["user", "assistant", "tool", "assistant", "user"]
    assert prompt[1]["tool_calls"] == [call("a", '{"x":1}')]


def test_a_servers_addition_to_a_call_goes_back_only_to_that_model():
    signed = call("a", extra_content={"google": {"thought_signature": "s"}})
    path = [
        Message(role="assistant", tool_calls=(signed,), meta={"model": "gemini"}),
        Message(role="tool", text="1", tool_call_id="a"),
    ]
    assert check_messages(build_prompt("", path, reader="gemini"))[0]["tool_calls"] == [signed]
    assert build_prompt("", path, reader="another")[0]["tool_calls"] == [call("a")]


async def test_a_picture_never_leaves_a_chat_with_a_blind_model_stuck():
    chat, seeing, blind = Conversation(), ScriptedModel(), ScriptedModel()
    blind.capabilities = SimpleNamespace(images=False, audio=False)
    await text_of(chat.send(seeing, "Look", attachments=[PICTURE]))
    with pytest.raises(UnsupportedError):
        await text_of(chat.regenerate(blind))
    with pytest.raises(UnsupportedError, match=r"cannot read image files, such as cat\.png"):
        await text_of(chat.send(blind, "Again", attachments=[PICTURE]))
    assert chat.path[-1].status == "refused"
    await text_of(chat.send(blind, "Words only"))
    first, _, last = (message["content"] for message in blind.requests[0][0])
    assert "cat.png" in first and first.endswith("Look") and last == "Words only"


async def test_a_message_that_only_the_server_finds_too_long_is_left_out_afterwards():
    chat, model = Conversation(), ScriptedModel([ContextOverflowError("too long")])
    with pytest.raises(ContextOverflowError):
        await text_of(chat.send(model, "long"))
    await text_of(chat.send(model, "short"))
    assert model.requests[-1][0] == [{"role": "user", "content": "short"}]


async def test_a_replys_prompt_can_be_had_again_after_trimming():
    chat, model = Conversation("Be brief."), ScriptedModel(n_ctx=60)
    for turn in range(9):
        await text_of(chat.send(model, f"turn {turn}"))
    assert chat.window.start
    replies = [message for message in chat.path if message.role == "assistant"]
    assert [chat.prompt_for(r.id, model) for r in replies] == [sent for sent, _ in model.requests]


@SEEDED
@given(st.lists(st.sampled_from([*SPELLINGS, "<", "|im_end|>", "s>", ">", "é", " "])).map("".join))
def test_marking_breaks_every_spelling_and_can_be_undone(text):
    marker = Marker(SPELLINGS)
    marked = marker.text(text)
    assert not any(spelling in marked for spelling in SPELLINGS)
    assert marker.unmark(f"a{MARK}b {marked}") == f"a{MARK}b {text}"


def test_every_part_of_a_message_is_marked():
    end = "<|im_end|>"
    escaped = json.dumps({end: [end]}).replace("<", "\\u003c")
    messages = [
        {"role": "user", "content": ["<|im_", "end|>"], "name": end},
        {"role": "assistant", "reasoning_content": end, "tool_calls": [call(end, escaped)]},
        {"role": "tool", "content": end, "tool_call_id": end},
    ]
    asked, reply, result = Marker(None).messages(check_messages(messages))
    broken = f"<{MARK}|im_end|>"
    assert "".join(part["text"] for part in asked["content"]) == asked["name"] == broken
    [made] = reply["tool_calls"]
    assert json.loads(made["function"]["arguments"]) == {broken: [broken]}
    assert {reply["reasoning_content"], made["id"], *result.values()} == {broken, "tool"}


def test_without_a_vocabulary_the_usual_spellings_are_marked_and_code_is_not():
    marker = Marker(None)
    for spelling in ["<|eot_id|>", "<｜User｜>", "<start_of_turn>", "<turn|>", "[/INST]", "</s>"]:
        assert marker.text(spelling) == spelling[0] + MARK + spelling[1:]
    code = "f <| x |> g; <div>[1]</div> <think>"
    assert marker.text(code) == code


def test_a_vocabulary_gives_its_control_tokens_flagged_or_not():
    vocab = Vocab([b"END", b"<|channel|>", b"<think>", b"<", b"word"], ends=[0])
    assert control_spellings(vocab) == {"END", "<|channel|>"}
