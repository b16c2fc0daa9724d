"""What is particular to web-llm. The contract suite covers the rest."""

import asyncio
import json
import shutil

import pytest

import llamatab
from llamatab.engines import webllm
from llamatab.engines.webllm import template
from tests.support.browser import in_browser, shared_model
from tests.support.twin import CHAT, GREEDY, greedy


@pytest.fixture
def harness(swiftshader):
    return swiftshader


@pytest.fixture
def copy(server, mlc_folder, tmp_path):
    """A second model's folder, for a test to damage."""
    folder = shutil.copytree(mlc_folder, tmp_path / "copy")
    return folder, f"mlc:{server.share(tmp_path)}copy"


@in_browser(timeout=120)
async def test_a_conversation_changes_engines_between_turns(gguf, mlc, twin_server):
    async def talk(sources):
        chat = llamatab.Conversation(system="Be brief.")
        for source, words in zip(sources, ["Name a sea", "Another", "One more"], strict=True):
            model = await (shared_model(mlc) if source == mlc else llamatab.load(source))
            async for _ in chat.send(model, words, grammar="root ::= [a-z]{6}", temperature=0):
                pass
            if source != mlc:
                await model.close()
        return chat

    mixed = await talk([gguf, mlc, twin_server])
    assert [m.meta["device"] for m in mixed.path if m.role == "assistant"] == [
        "cpu",
        "webgpu",
        "remote",
    ]
    assert mixed.messages == (await talk([twin_server] * 3)).messages


@in_browser
async def test_the_list_holds_only_what_the_adapter_can_run():
    names = [model.name for model in await webllm.offered()]
    assert "Llama-3.2-1B-Instruct-q4f32_1-MLC" in names and len(names) > 40
    assert not [name for name in names if "f16" in name or "embed" in name]
    with pytest.raises(llamatab.UnsupportedError, match="lacks shader-f16"):
        await llamatab.load("mlc:Llama-3.2-1B-Instruct-q4f16_1-MLC")
    with pytest.raises(llamatab.ModelError, match=r"Did you mean Llama-3\.2-1B"):
        await llamatab.load("mlc:Llama-3.2-1B-Instruct-q4f32")


@in_browser
async def test_load_options_that_it_would_ignore_are_refused(mlc):
    with pytest.raises(llamatab.UnsupportedError, match="n_threads"):
        await llamatab.load(mlc, n_threads=2)
    with pytest.raises(llamatab.UnsupportedError, match='device="cpu"'):
        await llamatab.load(mlc, device="cpu")


@in_browser
async def test_prompts_are_those_that_web_llm_builds(mlc):
    from pyodide.ffi import to_js

    builder = (await shared_model(mlc))._engine.runtime._pipeline.conversation.constructor
    llama_2 = {
        "system_template": "[INST] <<SYS>>\n{system_message}\n<</SYS>>\n\n",
        "system_message": "Help.",
        "roles": {"user": "<s>[INST]", "assistant": "[/INST]"},
        "seps": [" ", " </s>"],
        "role_content_sep": " ",
        "role_empty_sep": " ",
        "add_role_after_system_message": False,
    }
    plain = {
        "system_template": "{system_message}",
        "system_message": "",
        "roles": {"user": "Q", "assistant": "A"},
        "role_templates": {"user": "{function_string}<{user_message}>"},
        "seps": ["\n"],
    }
    turns = [("user", "one"), ("assistant", "two"), ("user", "three")]
    for config in (llama_2, plain):
        theirs = builder.new(to_js(config))
        for role, content in turns:
            theirs.appendMessage(role, content)
        theirs.appendReplyHeader("assistant")
        ours = template.render(config, [{"role": r, "content": c} for r, c in turns])
        assert ours == theirs.getPromptArray().to_py()


@in_browser
async def test_a_long_prompt_shows_progress_and_matches_the_server(mlc, twin_server):
    model, seen = await shared_model(mlc), []
    chat = [CHAT[0], {"role": "user", "content": " ".join(map(str, range(100)))}]
    options = {"temperature": 0, "max_tokens": 1, "logprobs": True, "top_logprobs": 1}
    replies = [await model.create_chat_completion(chat, on_progress=seen.append, **options)]
    async with await llamatab.load(twin_server) as remote:
        replies.append(await remote.create_chat_completion(chat, **options))
    done = [progress.done for progress in seen]
    assert len(done) > 3 and done == sorted(done)
    assert done[-1] == replies[1]["usage"]["prompt_tokens"]
    ours, theirs = (reply["choices"][0]["logprobs"]["content"][0] for reply in replies)
    assert (ours["id"], ours["logprob"]) == (
        theirs["id"],
        pytest.approx(theirs["logprob"], abs=0.05),
    )


@in_browser
async def test_json_mode_and_a_broken_grammar(mlc, on_cpu):
    model = await shared_model(mlc)
    with pytest.raises(llamatab.OptionError, match="cannot use this grammar"):
        await greedy(model, grammar="root ::= missing")
    [close] = await model.tokenize("}")
    reply = await greedy(model, response_format={"type": "json_object"}, logit_bias={close: 50})
    assert json.loads(reply) == {}
    assert await greedy(model) == on_cpu["text"]


@in_browser(timeout=120)
async def test_a_lost_device_keeps_the_partial_reply_and_loads_again(mlc, on_cpu):
    model = await shared_model(mlc)
    chat = llamatab.Conversation(system=CHAT[0]["content"])
    with pytest.raises(llamatab.EngineError, match=r"device was lost.*CPU"):
        async for _ in chat.send(model, CHAT[1]["content"], **GREEDY):
            model._engine.runtime.gpu_device.destroy()
    assert chat.path[-1].text == on_cpu["pieces"][0]
    assert await greedy(model) == on_cpu["text"]
    assert "loaded again" in model.notices[-1]


async def fail_to_load(source, kind, message):
    with pytest.raises(getattr(llamatab, kind), match=message):
        await llamatab.load(source)
    return [(each.ready, each.stored) for each in await webllm.stored() if each.source == source]


async def cancel_the_download(source):
    def cancel(progress):
        if progress.done:
            loading.cancel()

    loading = asyncio.ensure_future(llamatab.load(source, on_progress=cancel))
    await asyncio.wait([loading])
    assert loading.cancelled()


async def meet_nan_then_delete(source):
    seen = []
    async with await llamatab.load(source, n_ctx=64, on_progress=seen.append) as model:
        assert model.n_ctx == 64
        assert [progress.stage for progress in (seen[0], seen[-1])] == ["download", "load"]
        assert seen[-1].done == seen[-1].total == model.info.size
        with pytest.raises(llamatab.EngineError, match=r"not numbers.*CPU"):
            await greedy(model)
    assert [each.ready for each in await webllm.stored() if each.source == source] == [True]
    await webllm.delete(source)
    assert source not in [each.source for each in await webllm.stored()]


def test_damaged_files_are_named_and_a_retry_needs_no_clearing(harness, copy):
    folder, source = copy

    def fails(kind, message):
        return harness.call(fail_to_load, source=source, kind=kind, message=message)

    def replaced(name, content):
        original = (folder / name).read_bytes()
        (folder / name).write_bytes(content)
        return lambda: (folder / name).write_bytes(original)

    harness.call(fail_to_load, source=source + "-not", kind="ModelError", message="answered 404")
    restore = replaced("mlc-chat-config.json", b"<html>")
    assert fails("ModelError", "not JSON") == []
    restore()
    restore = replaced("model.wasm", b"<html>")
    fails("ModelError", "could not load copy")
    restore()
    harness.call(cancel_the_download, source=source)
    harness.run(f"from llamatab.engines import webllm; await webllm.delete({source!r})")
    (folder / "params_shard_0.bin").write_bytes(b"cut short")
    [(ready, stored)] = fails("ModelError", r"params_shard_0\.bin")
    assert stored and not ready
    (folder / "params_shard_0.bin").unlink()
    fails("StorageError", "could not be downloaded")
    (folder / "params_shard_0.bin").write_bytes(b"\xff" * (1024 * 64 * 4))  # NaN throughout
    harness.call(meet_nan_then_delete, timeout=120, source=source)


async def think_then_answer(source):
    async with await llamatab.load(source) as model:

        async def parts(text, **options):
            messages = [{"role": "user", "content": "Name a sea"}]
            grammar = f'root ::= "{text}"'
            reply = await model.create_chat_completion(messages, grammar=grammar, **options)
            message = reply["choices"][0]["message"]
            return message.get("reasoning_content"), message["content"]

        assert await parts("Hm</think> Red") == ("Hm", "Red")
        assert await parts("Red", reasoning=False) == (None, "Red")
    await webllm.delete(source)


def test_a_thought_that_the_template_opens_is_told_from_the_answer(harness, copy):
    folder, source = copy
    config = json.loads((folder / "mlc-chat-config.json").read_text())
    config["conv_template"]["roles"]["assistant"] += "\n<think>"
    (folder / "mlc-chat-config.json").write_text(json.dumps(config))
    harness.call(think_then_answer, timeout=90, source=source)
