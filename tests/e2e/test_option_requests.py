"""The request options that are not samplers, and the shape of what comes back."""

import asyncio
import json
import re
import time

import pytest
from openai import types as openai
from openai.types import chat

from llamatab.errors import LlamatabError, UnsupportedError
from tests.support.browser import in_browser, shared_model
from tests.support.puppets import HELLO, prompt_of, script
from tests.support.seeded_models import small_coder, small_llama

THINKING_TEMPLATE = r"""
{%- if language %}{{ 'Language: ' + language + '\n' }}{% endif -%}
{%- if reasoning_effort %}{{ 'Effort: ' + reasoning_effort + '\n' }}{% endif -%}
{%- for message in messages -%}
  {{- '<|im_start|>' + message.role + '\n' -}}
  {%- if message.reasoning_content -%}
    {{- '<think>\n' + message.reasoning_content + '\n</think>\n\n' -}}
  {%- endif -%}
  {{- message.content + '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- '<|im_start|>assistant\n' -}}
  {{- '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' -}}
{%- endif -%}"""
THOUGHT = "one two three four five six\n</think>\n\nSeven."
SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green"]}, "ripe": {"type": "boolean"}},
    "required": ["colour", "ripe"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    for name in ("pick", "peel")
]
CALL = '<tool_call>\n{"name": "pick", "arguments": {"colour": "red", "ripe": true}}\n</tool_call>'


@pytest.fixture(scope="module")
def small(server):
    return server.share(small_llama())


@pytest.fixture(scope="module")
def thinker(server):
    return server.share(small_llama("thinker", chat_template=THINKING_TEMPLATE))


@pytest.fixture(scope="module")
def coder(server):
    return server.share(small_coder())


async def answer(model, wish=None, **options):
    if wish:
        options |= {"logits_processor": [await script(model, wish)], "temperature": 0}
    options = {"seed": 1, "max_tokens": 400} | options
    return (await model.create_chat_completion(HELLO, **options))["choices"][0]


def called(choice):
    return [call["function"]["name"] for call in choice["message"].get("tool_calls", ())]


@in_browser
async def test_a_grammar_binds_chat_and_completion(small):
    model, grammar = await shared_model(small), 'root ::= [0-9]{3} "-" ("yes" | "no")'
    completion = await model.create_completion("x", grammar=grammar)
    assert re.fullmatch(r"\d{3}-(yes|no)", completion["choices"][0]["text"])
    reply = await answer(model, grammar=grammar)
    assert re.fullmatch(r"\d{3}-(yes|no)", reply["message"]["content"])


@pytest.mark.parametrize(
    "options",
    [
        {"json_schema": SCHEMA},
        {"response_format": {"type": "json_object", "schema": SCHEMA}},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    ],
)
@in_browser
async def test_a_schema_binds_chat_and_completion(small, options):
    model = await shared_model(small)
    completion = await model.create_completion("x", seed=1, **options)
    reply = await answer(model, **options)
    for fruit in map(json.loads, [completion["choices"][0]["text"], reply["message"]["content"]]):
        assert fruit.keys() == {"colour", "ripe"} and fruit["colour"] in ("red", "green")


@in_browser
async def test_json_mode_lets_json_through_and_nothing_else(small):
    model, mode = await shared_model(small), {"response_format": {"type": "json_object"}}
    assert json.loads((await answer(model, '{"a": [1]}', **mode))["message"]["content"]) == {
        "a": [1]
    }
    wish = [await script(model, "Plain words")]
    refused = await model.create_completion("x", logits_processor=wish, max_tokens=3, **mode)
    assert refused["choices"][0]["text"].startswith("{")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grammar": "root ::= missing"}, "missing"),
        ({"grammar": 'root ::= ("a"'}, "grammar"),
        ({"json_schema": {"type": "colour"}}, "colour"),
    ],
)
@in_browser
async def test_a_bad_constraint_is_explained_and_the_next_request_works(small, options, cause):
    model = await shared_model(small)
    with pytest.raises(LlamatabError, match=cause):
        await answer(model, **options)
    assert (await answer(model, "Fine."))["message"]["content"] == "Fine."


@in_browser
async def test_each_tool_choice(small):
    model = await shared_model(small)
    free = await answer(model, CALL, tools=TOOLS)
    assert (called(free), free["finish_reason"]) == (["pick"], "tool_calls")
    arguments = free["message"]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"colour": "red", "ripe": True}
    prose = await answer(model, "No need.", tools=TOOLS, tool_choice="auto")
    assert (prose["message"]["content"], called(prose)) == ("No need.", [])
    assert not called(await answer(model, CALL, tools=TOOLS, tool_choice="none"))
    # Left to chance, a seeded model pads JSON with spaces for hundreds of tokens.
    blanks = {token: -20 for token, text in enumerate(model.vocab) if text.isspace()}
    for choice, names in [("required", {"pick", "peel"}), (TOOLS[1], {"peel"})]:
        forced = await answer(model, "No need.", tools=TOOLS, tool_choice=choice, logit_bias=blanks)
        assert called(forced) and set(called(forced)) <= names
        assert (forced["message"]["content"], forced["finish_reason"]) == (None, "tool_calls")


@in_browser
async def test_parallel_tool_calls(small):
    model, twice = await shared_model(small), f"{CALL}\n{CALL.replace('pick', 'peel')}"
    both = await answer(model, twice, tools=TOOLS, parallel_tool_calls=True)
    assert called(both) == ["pick", "peel"]
    assert called(await answer(model, twice, tools=TOOLS, parallel_tool_calls=False)) == ["pick"]


@in_browser
async def test_adding_tools_to_a_template_leaves_other_chats_as_they_were(small):
    model = await shared_model(small)
    assert await prompt_of(model) == (
        "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
        "<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    )
    assert '"name": "peel"' in await prompt_of(model, tools=TOOLS)


@in_browser
async def test_n_echo_several_prompts_and_model(small):
    model, options = await shared_model(small), {"grammar": "root ::= [a-z]{12}", "seed": 1}
    reply = await model.create_completion(["1:", "2:"], n=2, echo=True, model="mine", **options)
    texts = [choice["text"] for choice in reply["choices"]]
    assert [text[:2] for text in texts] == ["1:", "1:", "2:", "2:"] and len(set(texts)) == 4
    assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2, 3]
    assert reply["model"] == "mine"


@in_browser
async def test_cache_prompt_and_n_cache_reuse(small):
    model = await shared_model(small)
    head, middle, tail = list(range(20, 30)), list(range(40, 60)), list(range(100, 140))

    async def read_again(**options):
        await model.create_completion(head + middle + tail, max_tokens=1, cache_prompt=False)
        reply = await model.create_completion([*head, *tail, 200], max_tokens=1, **options)
        return reply["timings"]["prompt_n"]

    assert await read_again(cache_prompt=False) == 51
    assert await read_again() == 41
    assert await read_again(n_cache_reuse=16) == 1


@in_browser
async def test_n_indent_and_t_max_predict_ms_end_a_reply_at_a_line(small):
    model, code = await shared_model(small), "  one\n  two\n  three\nfour\nfive"

    async def written(*processors, **options):
        wish = [await script(model, code), *processors]
        reply = await model.create_completion("x", logits_processor=wish, **options)
        return reply["choices"][0]["text"]

    assert await written() == code
    assert (await written(n_indent=2)).startswith("  one\n  two\n  three")
    assert "five" not in await written(n_indent=2)
    assert "two" not in await written(lambda *_: time.sleep(0.005), t_max_predict_ms=1)


@in_browser
async def test_concurrent_requests_never_mix(small):
    model, words = await shared_model(small), ["apple pie", "brown bread", "cold soup"]
    replies = await asyncio.gather(*(answer(model, word) for word in words))
    assert [reply["message"]["content"] for reply in replies] == words


async def every_kind_of_reply(source):
    model, found = await shared_model(source), []
    for chat_call, wish, options in [
        (True, "Hi there", {"logprobs": True, "top_logprobs": 2, "n": 2}),
        (True, CALL, {"tools": TOOLS, "logprobs": True}),
        (False, "Hi there", {"logprobs": 2}),
    ]:
        ask = model.create_chat_completion if chat_call else model.create_completion
        given = HELLO if chat_call else "x"
        whole = await ask(given, logits_processor=[await script(model, wish)], **options)
        steer = [await script(model, wish)]
        chunks = [
            each async for each in await ask(given, stream=True, logits_processor=steer, **options)
        ]
        found.append((whole, chunks))
    return found


def test_replies_and_chunks_validate_as_openai_types(harness, small):
    plain, tool, raw = harness.call(every_kind_of_reply, source=small)
    for whole, chunks in (plain, tool):
        reply = chat.ChatCompletion.model_validate(whole, strict=True)
        parts = [chat.ChatCompletionChunk.model_validate(each, strict=True) for each in chunks]
        assert parts[-1].usage.completion_tokens == reply.usage.completion_tokens > 0
        assert len({part.id for part in parts}) == 1
    fragments = [call for part in parts for call in part.choices[0].delta.tool_calls or ()]
    [call] = reply.choices[0].message.tool_calls
    assert len(fragments) > 1 and fragments[0].id and fragments[0].function.name == "pick"
    assert "".join(each.function.arguments or "" for each in fragments) == call.function.arguments

    whole, chunks = raw
    completion = openai.Completion.model_validate(whole, strict=True)
    assert "".join(completion.choices[0].logprobs.tokens) == "Hi there"
    openai.Completion.model_validate(chunks[-1], strict=True)
    for chunk in chunks[:-1]:
        # The package's type has no room for the null that OpenAI's own streams carry here.
        assert chunk["choices"][0]["finish_reason"] is None
        chunk["choices"][0]["finish_reason"] = "stop"
        openai.Completion.model_validate(chunk, strict=True)


@in_browser
async def test_suffix_fills_the_middle_where_the_model_can(small, coder):
    with pytest.raises(UnsupportedError, match="suffix"):
        await (await shared_model(small)).create_completion("a", suffix="b")
    model, seen = await shared_model(coder), []
    watch = [lambda ids, _: seen.extend(ids)]
    await model.create_completion("a", suffix="b", max_tokens=1, logits_processor=watch)
    assert seen == [3, *await model.tokenize("a"), 4, *await model.tokenize("b"), 5]


@in_browser
async def test_thinking_comes_apart_from_the_answer_unless_reasoning_format_is_none(thinker):
    model = await shared_model(thinker)
    message = (await answer(model, THOUGHT))["message"]
    assert message["reasoning_content"].strip() == "one two three four five six"
    assert message["content"] == "Seven."
    raw = (await answer(model, THOUGHT, reasoning_format="none"))["message"]
    assert raw["content"].endswith(THOUGHT) and "reasoning_content" not in raw


@in_browser
async def test_reasoning_budget_cuts_thinking_short_with_its_message(thinker):
    model = await shared_model(thinker)
    options = {"reasoning_budget": 4, "reasoning_budget_message": " Enough."}
    thought = (await answer(model, THOUGHT, **options))["message"]["reasoning_content"].strip()
    assert thought.startswith("one") and thought.endswith(" Enough.") and "four" not in thought


@in_browser
async def test_template_variables_reach_the_prompt(thinker):
    model = await shared_model(thinker)
    assert (await prompt_of(model, reasoning=True)).endswith("<think>\n")
    assert (await prompt_of(model, reasoning=False)).endswith("</think>\n\n")
    assert (await prompt_of(model, reasoning_effort="none")).endswith("</think>\n\n")
    assert "Effort: high" in await prompt_of(model, reasoning_effort="high")
    assert "Language: fr" in await prompt_of(model, chat_template_kwargs={"language": "fr"})


@in_browser
async def test_skip_chat_parsing_leaves_thinking_in_the_text(thinker):
    model = await shared_model(thinker, skip_chat_parsing=True)
    assert (await answer(model, THOUGHT))["message"]["content"].endswith(THOUGHT)
