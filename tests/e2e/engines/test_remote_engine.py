"""What is particular to the server engine, against a real llama-server."""

import asyncio

import pytest

import llamatab
from tests.support import webllm_fixture
from tests.support.llama_server import llama_server, relay
from tests.support.models import model_path
from tests.support.twin import greedy

KEY = "sk-only-for-this-test"
STATE = {}


async def refused(source, message, kind="EngineError", **options):
    with pytest.raises(getattr(llamatab, kind), match=message) as caught:
        await llamatab.load(source, **options)
    return str(caught.value)


async def begin_a_long_reply(source):
    model = await llamatab.load(source, api_key=KEY)
    chat, began = llamatab.Conversation(), asyncio.Event()
    question = chat.send(model, "What is the capital of France?", temperature=0, max_tokens=8)
    assert "Paris" in "".join([text async for text in question])

    async def read():
        async for _ in chat.send(model, "Tell me more.", ignore_eos=True, max_tokens=900):
            began.set()

    STATE.update(chat=chat, reading=asyncio.ensure_future(read()))
    await began.wait()


async def find_it_cut_short():
    with pytest.raises(llamatab.EngineError, match="ended before the reply did"):
        await STATE["reading"]
    last = STATE["chat"].path[-1]
    assert (last.role, last.status) == ("assistant", "error") and last.text


def test_keys_and_a_dropped_stream(harness):
    with llama_server(model_path(), "--api-key", KEY) as process:
        source = f"server:{process.url}"
        harness.call(refused, source=source, message="401.*needs an API key")
        harness.call(refused, source=source, message="401.*Check the API key", api_key="wrong")
        harness.call(begin_a_long_reply, source=source)
    harness.call(find_it_cut_short)
    harness.call(refused, source=source, message="Cannot reach")


def test_a_cors_refusal_names_the_origin_to_allow(harness, server, twin_server):
    with relay(twin_server.removeprefix("server:"), cors=False) as url:
        assert server.origin in harness.call(refused, source=f"server:{url}", message="CORS")


async def chat_with_an_unknown_server(source, on_cpu):
    async with await llamatab.load(source) as model:
        assert model.report["server"] == "openai" and "context size" in model.notices[0]
        assert await greedy(model) == on_cpu["text"]
        favoured = await greedy(model, logit_bias={on_cpu["tokens"][1]: 1e6}, max_tokens=1)
        assert favoured == on_cpu["pieces"][1]
        with pytest.raises(llamatab.UnsupportedError, match="top_k"):
            await greedy(model, top_k=1)


def test_an_unknown_server_gets_only_standard_fields(harness, twin_server, on_cpu):
    with relay(twin_server.removeprefix("server:"), cors=True) as url:
        harness.call(chat_with_an_unknown_server, source=f"server:{url}/v1/", on_cpu=on_cpu)


def test_a_wrong_model_or_option_is_named(harness, twin_server):
    wrong_model = {"kind": "ModelError", "message": "offers tiny-twin", "remote_model": "big"}
    harness.call(refused, source=twin_server, **wrong_model)
    harness.call(refused, source=twin_server, kind="UnsupportedError", message="lora", lora="a")


async def embed(source):
    async with await llamatab.load(source, embeddings=True) as model:
        return await model.create_embedding(["sea", "sea", "land"])


def test_embeddings(harness):
    with llama_server(webllm_fixture.twin_gguf(), "--embeddings", "--pooling", "mean") as process:
        reply = harness.call(embed, source=f"server:{process.url}")
    sea, again, land = (entry["embedding"] for entry in reply["data"])
    assert sea == pytest.approx(again, abs=1e-3) and sea != pytest.approx(land, abs=1e-3)
    assert len(sea) == 64 and sum(value**2 for value in sea) == pytest.approx(1)
