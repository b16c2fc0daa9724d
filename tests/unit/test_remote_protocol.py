"""The server engine on scripted answers: the shapes and faults that llama-server never shows."""

import contextlib
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import ContextOverflowError, EngineError, Model, OptionError, UnsupportedError
from llamatab.conversation import Conversation
from llamatab.engines.remote.client import Client, api_url
from llamatab.engines.remote.engine import Remote
from llamatab.engines.remote.events import MAX_EVENT_BYTES, EventReader
from llamatab.errors import LlamatabError
from tests.support.scripted_model import text_of

HELLO = [{"role": "user", "content": "Hello"}]
KEY = "sk-only-for-this-test"
PAGE = "<!DOCTYPE html><style>p {}</style><title>Down &amp; out</title><p>Sorry</p>"


class Answer:
    def __init__(self, body, status=200):
        self.status, self._body = status, body.encode()

    async def read(self):
        piece, self._body = self._body[:7], self._body[7:]
        return piece


def events(*chunks):
    return Answer("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]")


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


async def connect(*answers, listing=None, owner="someone", **options):
    """A model on a server that gives these answers in turn, and the bodies that it is sent."""
    entry = {"id": "org/m", "owned_by": owner, "max_model_len": 4000}
    waiting, sent = [listing or Answer(json.dumps({"data": [entry]})), *answers], []

    @contextlib.asynccontextmanager
    async def send(url, headers, body):
        assert headers["Authorization"] == f"Bearer {KEY}"
        sent.append(body and json.loads(body))
        yield waiting.pop(0)

    client = Client("https://api.test/v1", KEY, send=send, origin="https://site.test")
    return Model(await Remote.connect(client, options)), sent


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.text("a: é\n🌊", max_size=6), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.data(),
)
def test_events_survive_any_line_ending_and_any_cuts(payloads, ending, data):
    lines = [": keep-alive", ""]
    for payload in payloads:
        lines += ["event: x", *(f"data: {line}" for line in payload.split("\n")), ""]
    stream = ("\ufeff" + ending.join(lines) + ending + ":").encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=10)))
    reader = EventReader()
    pieces = (stream[start:end] for start, end in pairwise([0, *cuts, len(stream)]))
    assert [event for piece in pieces for event in reader.feed(piece)] == payloads


def test_an_endless_event_is_refused():
    with pytest.raises(EngineError, match="16 MiB"):
        EventReader().feed(b"x" * (MAX_EVENT_BYTES + 1))


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_every_usual_spelling_of_an_address(path):
    assert api_url(f"server:http://host.test:8080{path}") == "http://host.test:8080/v1"


@pytest.mark.parametrize(
    "address",
    ["", "host.test:8080", "ftp://a", "http://a:x", f"http://u:{KEY}@a", f"http://a?key={KEY}"],
)
def test_a_bad_address_is_refused_and_not_repeated(address):
    with pytest.raises(OptionError) as caught:
        api_url(f"server:{address}")
    assert KEY not in str(caught.value)


async def test_a_filtered_reply_does_not_pass_for_a_whole_one():
    filtered = [events(delta(content="The"), delta("content_filter")) for _ in range(2)]
    model, _ = await connect(*filtered)
    reply = await model.create_chat_completion(HELLO)
    assert reply["choices"][0]["finish_reason"] == "content_filter"
    chat = Conversation()
    assert [text async for text in chat.send(model, "Hello")] == ["The"]
    assert chat.path[-1].status == "length"


async def test_half_a_character_in_a_prompt_is_refused_by_its_place():
    model, _ = await connect()
    with pytest.raises(OptionError, match="Character 2 is half of a surrogate pair"):
        await model.create_completion("ab\ud83d")


async def test_reasoning_tool_calls_and_usage():
    start = {"index": 0, "id": "c", "function": {"name": "add", "arguments": '{"a"'}}
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": None}
    model, _ = await connect(
        events(
            delta(role="assistant", content=None),
            delta(reasoning="Hm."),
            delta(tool_calls=[start]),
            delta("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
            {"choices": [], "usage": usage},
        )
    )
    reply = await model.create_chat_completion(HELLO)
    [choice] = reply["choices"]
    assert (model.name, model.n_ctx) == ("m at api.test", 4000)
    assert (choice["finish_reason"], choice["message"]["reasoning_content"]) == (
        "tool_calls",
        "Hm.",
    )
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == '{"a": 1}'
    assert reply["usage"]["total_tokens"] == 13


async def test_vllm_gets_its_own_spellings_and_others_refuse():
    begun = [*HELLO, {"role": "assistant", "content": "Hi"}]
    model, sent = await connect(events(delta("stop", content="!")), owner="vllm")
    await model.create_chat_completion(begun, repeat_penalty=1.2, reasoning=False)
    assert sent[-1] == {
        "model": "org/m",
        "messages": begun,
        "repetition_penalty": 1.2,
        "chat_template_kwargs": {"enable_thinking": False},
        "continue_final_message": True,
        "add_generation_prompt": False,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    model, _ = await connect()
    with pytest.raises(UnsupportedError, match="continue"):
        await model.create_chat_completion(begun)


async def test_the_older_endpoint_has_logprobs_of_its_own():
    lists = {"tokens": ["a"], "token_logprobs": [-1.0], "top_logprobs": [{"b": -0.5}]}
    chunk = {"choices": [{"text": "a", "logprobs": lists, "finish_reason": "length"}]}
    model, sent = await connect(events(chunk))
    reply = await model.create_completion("x", logprobs=1)
    assert sent[-1]["logprobs"] == 1 and "top_logprobs" not in sent[-1]
    assert "-0.5" in json.dumps(reply["choices"][0]["logprobs"])


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (Answer(json.dumps({"error": {"message": f"Bad key {KEY}"}}), 401), EngineError, "Bad key"),
        (Answer('{"detail": "Slow down"}', 429), EngineError, "429: Slow down.*Try again"),
        (Answer("<h1>Bad Gateway</h1>", 502), EngineError, r"\(502: Bad Gateway\)"),
        (Answer(PAGE, 503), EngineError, r"\(503: Down & out\)"),
        (Answer(PAGE), EngineError, "did not stream its answer: 'Down & out'"),
        (Answer(json.dumps({"error": PAGE}), 500), EngineError, r"\(500: Down & out\)"),
        (Answer("<html><style>" + "a{}" * 9000, 502), EngineError, r"\(502: a web page\)"),
        (Answer('[{"error": {"message": "No such"}}]', 400), EngineError, r"\(400: No such\)"),
        (Answer('{"message": "maximum context length is 9"}', 400), ContextOverflowError, "is 9"),
        (events(delta(content="a"), {"error": "Overloaded"}), EngineError, "Overloaded"),
        (events(delta(content="a")), EngineError, "ended before the reply did"),
        (events({"choices": [7]}), EngineError, "not a chunk"),
        (events(delta(content=7)), EngineError, "not a chunk"),
        (Answer("data: " + "[" * 5000), EngineError, "not JSON"),
        (Answer('{"choices": []}'), EngineError, "did not stream"),
    ],
)
async def test_each_fault_is_put_into_words_without_the_key(answer, kind, message):
    model, _ = await connect(answer, events(delta("stop", content="Fine")))
    with pytest.raises(kind, match=message) as caught:
        await model.create_chat_completion(HELLO)
    assert KEY not in str(caught.value)
    assert (await model.create_chat_completion(HELLO))["choices"][0]["message"]["content"] == "Fine"


async def test_tool_calls_without_an_index_are_told_apart_by_their_ids():
    fragments = [
        {"id": "a", "function": {"name": "first", "arguments": "{"}},
        {"function": {"arguments": "}"}},
        {"id": "b", "function": {"name": "second", "arguments": "{}"}},
    ]
    model, _ = await connect(events(*(delta(tool_calls=[f]) for f in fragments), delta("stop")))
    calls = (await model.create_chat_completion(HELLO))["choices"][0]["message"]["tool_calls"]
    assert [(call["id"], *call["function"].values()) for call in calls] == [
        ("a", "first", "{}"),
        ("b", "second", "{}"),
    ]


async def test_llama_servers_probabilities_after_sampling_become_logprobs():
    sure = {"id": 5, "token": "a", "bytes": [97], "prob": 1.0}
    logprobs = {"content": [sure | {"top_probs": [sure]}]}
    answer = events({"choices": [{"text": "a", "logprobs": logprobs, "finish_reason": "stop"}]})
    model, _ = await connect(Answer("{}"), answer, owner="llamacpp")
    reply = await model.create_completion("Hi", logprobs=1, post_sampling_probs=True)
    assert reply["choices"][0]["logprobs"]["top_logprobs"] == [{"a": 0.0}]


async def test_closing_the_model_ends_the_reply_under_way():
    class Closing(Answer):
        async def read(self):
            await model.close()
            return await super().read()

    body = "".join(f"data: {json.dumps(each)}\n\n" for each in (delta(content="a"), delta("stop")))
    model, _ = await connect(Closing(body))
    with pytest.raises(LlamatabError, match="is closed"):
        await model.create_chat_completion(HELLO)


async def test_a_server_without_a_list_needs_a_model_name():
    with pytest.raises(EngineError, match="not found"):
        await connect(listing=Answer("", 404))
    with pytest.raises(EngineError, match="not JSON"):
        await connect(listing=Answer("<!doctype html>"))
    model, _ = await connect(listing=Answer("", 404), remote_model="mine")
    assert model.name == "mine at api.test"


def answer(**fields):
    return Answer(json.dumps(fields))


async def test_a_strict_server_gets_back_only_what_it_sent_and_needs():
    signed = {"index": 0, "id": "c", "function": {"name": "add"}, "extra_content": {"google": {}}}
    model, sent = await connect(
        events(delta("stop", reasoning="Hm.", content="Hi")),
        events(delta(reasoning="Add."), delta("tool_calls", tool_calls=[signed])),
        events(delta("stop", content="2")),
    )
    chat = Conversation()
    chat.add("user", "Earlier")
    chat.add("assistant", "Yes", reasoning="Another model's thought")
    await text_of(chat.send(model, "Hello"))
    assert "thought" not in json.dumps(sent[-1])
    await text_of(chat.send(model, "Add"))
    chat.add("tool", "2", tool_call_id="c")
    await text_of(chat.reply(model))
    *_, greeting, _, calling, _ = sent[-1]["messages"]
    assert greeting == {"role": "assistant", "content": "Hi"}
    assert (calling["reasoning"], "reasoning_content" in calling) == ("Add.", False)
    assert calling["tool_calls"][0]["extra_content"] == {"google": {}}
    assert "literal_text" not in sent[-1]


async def test_a_server_that_wants_the_newer_name_for_the_limit_is_asked_only_once():
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    refusals = [Answer(json.dumps({"error": {"message": message}}), 400) for _ in range(2)]
    model, sent = await connect(refusals[0], events(delta("stop")), refusals[1])
    await model.create_chat_completion(HELLO, max_completion_tokens=5)
    with pytest.raises(EngineError, match="Unsupported parameter"):
        await model.create_chat_completion(HELLO, max_tokens=6)
    limits = [(body.get("max_tokens"), body.get("max_completion_tokens")) for body in sent[1:]]
    assert limits == [(5, None), (None, 5), (None, 6)]


async def test_vllm_is_given_the_room_that_is_left_for_a_raw_completion():
    done = events({"choices": [{"text": "a", "finish_reason": "stop"}]})
    model, sent = await connect(answer(count=7), done, owner="vllm")
    await model.create_completion("Once")
    assert sent[-1]["max_tokens"] == 3993


@pytest.mark.parametrize("owner", ["library", "somebody"])
async def test_ollama_is_found_by_its_short_name_with_its_true_context(owner):
    listing = answer(data=[{"id": name, "owned_by": owner} for name in ("a:7b", "b:latest")])
    idle = [answer(models=[]) for _ in range(1 if owner == "library" else 2)]
    running = answer(models=[{"name": "b:latest", "context_length": 32768}])
    model, sent = await connect(
        *idle, answer(done=True), running, events(delta("stop")), listing=listing, remote_model="b"
    )
    assert (model.report["server"], model.n_ctx, model.notices) == ("ollama", 32768, [])
    tools = [{"type": "function", "function": {"name": "add"}}]
    for unheeded in ({"logit_bias": {1: 5}}, {"tools": tools, "tool_choice": "required"}):
        with pytest.raises(UnsupportedError):
            await model.create_chat_completion(HELLO, **unheeded)
    await model.create_chat_completion(HELLO, tools=tools, tool_choice="none")
    assert sent[-1]["model"] == "b:latest" and not sent[-1].keys() & {"tools", "tool_choice"}


async def test_an_ollama_that_does_not_say_is_taken_at_its_least_default():
    model, _ = await connect(Answer("", 404), owner="library")
    assert model.n_ctx == 4096 and "4,096" in model.notices[0]
