"""The real `openai` package in the tab, on the real engine."""

import asyncio
import json

import pytest

import llamatab
from tests.support.browser import MODEL, in_browser, shared_model
from tests.support.puppets import HELLO, script

GREEDY = {"model": "any", "messages": HELLO, "temperature": 0, "max_tokens": 6}


@in_browser
async def test_a_chat_gives_the_models_own_text_whole_or_streamed():
    model = await shared_model()
    client = llamatab.openai_client(model)
    import openai

    assert type(client) is openai.AsyncOpenAI
    text = (await model.create_chat_completion(**GREEDY))["choices"][0]["message"]["content"]
    reply = await client.chat.completions.create(**GREEDY, extra_body={"top_k": 1})
    assert reply.choices[0].message.content == text != ""
    usage = {"stream_options": {"include_usage": True}}
    chunks = [c async for c in await client.chat.completions.create(**GREEDY, stream=True, **usage)]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert len(chunks) > 3 and chunks[-1].usage.completion_tokens == 6
    assert [entry.id async for entry in client.models.list()] == [MODEL]


@in_browser
async def test_processors_steer_and_a_closed_stream_ends_its_reply():
    model, steps = await shared_model(), []
    client = llamatab.openai_client(model, logits_processor=[await script(model, " tea")])
    assert (await client.completions.create(model="", prompt="A")).choices[0].text == " tea"
    client = llamatab.openai_client(model, logits_processor=[lambda *_: steps.append(1)])
    endless = GREEDY | {"max_tokens": 500, "extra_body": {"ignore_eos": True}}
    async with await client.chat.completions.create(**endless, stream=True) as stream:
        await anext(stream)
    await asyncio.wait_for(model.create_completion("A", max_tokens=1), 10)
    assert len(steps) < 50


@in_browser
async def test_parse_and_tools_give_pydantic_objects():
    model = await shared_model()
    client = llamatab.openai_client(model)
    from typing import Literal

    import openai
    import pydantic

    class Fruit(pydantic.BaseModel):
        colour: Literal["red", "green"]
        ripe: bool

    asking = GREEDY | {"max_tokens": 96}
    reply = await client.chat.completions.parse(**asking, response_format=Fruit)
    assert isinstance(reply.choices[0].message.parsed, Fruit)

    tools = [openai.pydantic_function_tool(Fruit)]
    async with client.chat.completions.stream(**asking, tools=tools, tool_choice="required") as s:
        message = (await s.get_final_completion()).choices[0].message
    call = message.tool_calls[0]
    assert call.function.parsed_arguments == Fruit(**json.loads(call.function.arguments))
    result = {"role": "tool", "tool_call_id": call.id, "content": "Picked."}
    after = GREEDY | {"messages": [*HELLO, message, result]}
    reply = await client.chat.completions.create(**after, tools=tools, tool_choice="none")
    assert reply.choices[0].message.content


@in_browser
async def test_embeddings_are_the_models_own():
    async with await llamatab.load(MODEL, embeddings=True, pooling="mean", n_ctx=256) as model:
        own = await model.create_embedding(["tea", "a cat"])
        client = llamatab.openai_client(model)
        reply = await client.embeddings.create(model="any", input=["tea", "a cat"])
    for ours, theirs in zip(own["data"], reply.data, strict=True):
        assert theirs.embedding == pytest.approx(ours["embedding"], abs=1e-4)


@in_browser
async def test_errors_arrive_as_the_packages_own_with_our_message():
    client = llamatab.openai_client(await shared_model())
    import openai

    with pytest.raises(openai.BadRequestError, match="temperature"):
        await client.chat.completions.create(**GREEDY | {"temperature": "hot"})
    with pytest.raises(openai.BadRequestError, match=r"does not serve GET /files"):
        await client.files.list()
    broken = llamatab.openai_client(await shared_model(), logits_processor=[lambda *_: 1 / 0])
    with pytest.raises(openai.APIError, match="ZeroDivisionError"):
        [chunk async for chunk in await broken.chat.completions.create(**GREEDY, stream=True)]
    with pytest.raises(llamatab.OptionError, match=r"llamatab\.load"):
        llamatab.openai_client(MODEL)
