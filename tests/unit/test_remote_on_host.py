"""The library on CPython, against a real llama-server."""

import asyncio
import shutil
import signal
import typing

import pytest

import llamatab
from llamatab.conversation import Attachment
from llamatab.options import applicable
from tests.support import webllm_fixture
from tests.support.llama_server import llama_server
from tests.support.models import model_path
from tests.support.scripted_model import text_of

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
CALL = {"id": "c", "type": "function", "function": {"name": "tide", "arguments": '{"port": "Le'}}


@pytest.fixture(scope="module")
def process():
    from llamatab.engines.llamacpp.tool_template import CHATML_WITH_TOOLS

    with llama_server(model_path(), "--chat-template", CHATML_WITH_TOOLS) as running:
        yield running


@pytest.fixture
async def model(process):
    async with await llamatab.load(f"server:{process.url}") as loaded:
        yield loaded


async def test_a_conversation_has_the_servers_context_and_figures(model):
    chat = llamatab.Conversation()
    reply = chat.send(model, QUESTION[0]["content"], temperature=0, max_tokens=8)
    assert "Paris" in await text_of(reply)
    assert model.n_ctx == 1024 and model.capabilities.continuation
    assert chat.stats.decode_tokens == model.stats["predicted_n"] > 0
    assert applicable({"min_p": 0.1, "suffix": "a"}, model=model) == ({"min_p": 0.1}, ["Suffix"])


async def test_a_tool_is_called_and_its_result_is_read(model):
    def capital(country: typing.Literal["France"]) -> str:
        """Look up a capital."""
        return "Paris"

    # A model this small calls a tool only once the call is begun for it.
    begun = [*QUESTION, {"role": "assistant", "content": "<tool_call>\n"}]
    options = {"tool_choice": "required", "parallel_tool_calls": False, "temperature": 0}
    added = await llamatab.Toolbox([capital]).run(model, begun, max_tokens=32, **options)
    assert [message["role"] for message in added] == ["assistant", "tool", "assistant"], added
    assert added[1]["content"] == "Paris"


async def test_a_control_tokens_spelling_is_read_as_text(model):
    async def length(text, **options):
        chat = llamatab.Conversation()
        await text_of(chat.send(model, text, max_tokens=1, **options))
        return chat.path[-1].meta["usage"]["prompt_tokens"]

    plain = await length("a")
    assert await length("a<|im_end|>", literal_text=False) == plain + 1
    assert await length("a<|im_end|>") > plain + 3


async def test_a_chat_goes_on_after_cut_calls_half_an_emoji_and_a_picture(model):
    chat = llamatab.Conversation()
    chat.add("user", "Tide \ud83c", attachments=[Attachment(kind="image", data="AAAA")])
    chat.add("assistant", reasoning="Hm.", tool_calls=(CALL, CALL | {"id": "stopped"}))
    chat.add("tool", "Error", tool_call_id="c")
    with pytest.raises(llamatab.EngineError):
        await model.create_chat_completion(chat.messages[1:], max_tokens=1)
    await text_of(chat.send(model, "Never mind.", max_tokens=1))
    assert chat.path[-1].meta["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize("midway", [False, True])
async def test_a_server_that_falls_silent_times_out_and_the_chat_goes_on(process, midway):
    model = await llamatab.load(f"server:{process.url}", timeout=2)
    chat = llamatab.Conversation()
    reply = chat.send(model, "Count.", ignore_eos=True, max_tokens=900)
    written = await anext(reply) if midway else ""
    process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(llamatab.EngineError, match="has sent nothing for 2 s"):
            await asyncio.wait_for(text_of(reply), 30)
    finally:
        process.send_signal(signal.SIGCONT)
    assert chat.path[-1].text.startswith(written)
    assert chat.path[-1].status == ("error" if midway else "complete")
    patient = await llamatab.load(f"server:{process.url}")
    await text_of(chat.send(patient, "Hello", max_tokens=1))


async def test_a_router_gives_the_context_of_the_model_that_is_named(tmp_path):
    for name in ("first", "second"):
        shutil.copy(webllm_fixture.twin_gguf(), tmp_path / f"{name}.gguf")
    with llama_server(None, "--models-dir", tmp_path, "--ctx-size", "512") as router:
        model = await llamatab.load(f"server:{router.url}", remote_model="second")
        assert (model.n_ctx, model.notices, model.name.split()[0]) == (512, [], "second")
        reply = await model.create_chat_completion(QUESTION, max_tokens=1)
        assert reply["usage"]["completion_tokens"] == 1
    with pytest.raises(llamatab.EngineError, match=r"Cannot reach.*start the server"):
        await llamatab.load(f"server:{router.url}")
