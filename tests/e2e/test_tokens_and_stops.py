"""Control tokens as stop strings and as plain text, and tokens that spell a text exactly."""

import random

import pytest

from tests.support.browser import in_browser, shared_model
from tests.support.puppets import HELLO, script
from tests.support.seeded_models import small_llama, small_sentencepiece
from tests.support.twin import Watcher, text


@pytest.fixture
def small(server):
    return server.share(small_llama())


@pytest.fixture
def pieces(server):
    return server.share(small_sentencepiece())


async def both_calls(model, said, **options):
    """A chat's reply and a completion, each made to say this."""
    calls = ((model.create_chat_completion, HELLO), (model.create_completion, "Hello"))
    return [
        await call(prompt, logits_processor=await script(model, said), **options)
        for call, prompt in calls
    ]


@in_browser
async def test_a_stop_string_can_hold_a_control_token(small):
    model, said = await shared_model(small), "One<|im_start|>two\n<|im_start|>user"
    for stop, expected in {
        "<|im_start|>": "One",
        "\n<|im_start|>user": "One<|im_start|>two",
        "<|im_end|>!": "Onetwo\nuser",
        "start": "Onetwo\nuser",
    }.items():
        for reply in await both_calls(model, said, stop=stop):
            assert (text(reply), reply["choices"][0]["finish_reason"]) == (expected, "stop")


@in_browser
async def test_every_token_of_a_text_has_a_logprobs_entry(small):
    model, said = await shared_model(small), "The sea, the 海 and the sand"
    tokens = await model.tokenize(said)
    chat, completion = await both_calls(model, said, stop=" the sea", logprobs=1)
    entries, found = chat["choices"][0]["logprobs"]["content"], completion["choices"][0]["logprobs"]
    assert [entry["id"] for entry in entries] == tokens
    assert bytes(byte for entry in entries for byte in entry["bytes"]) == said.encode()
    assert "".join(entry["token"] for entry in entries) == "".join(found["tokens"]) == said
    for token, offset in zip(found["tokens"], found["text_offset"], strict=True):
        assert said.startswith(token, offset)

    chat, _ = await both_calls(model, said, stop=" the sand", logprobs=1)
    assert "".join(e["token"] for e in chat["choices"][0]["logprobs"]["content"]) == text(chat)


@in_browser
async def test_exact_tokens_go_round_on_a_sentencepiece_model(pieces):
    model = await shared_model(pieces)
    assert model.detokenize(await model.tokenize("Green tea")) == " Green tea"
    assert [model.vocab[t] for t in await model.tokenize(" Paris")] == [" ", " Paris"]
    assert [model.vocab[t] for t in await model.tokenize(" Paris", exact=True)] == [" Paris"]
    assert (await model.tokenize("Green", add_bos=True, exact=True))[0] == 1
    chance, parts = random.Random(0), ["Green", " ", " tea", "<s>", "\n", "海", "▁", "</s>"]
    for _ in range(60):
        given = "".join(chance.choices(parts, k=chance.randrange(6)))
        assert model.detokenize(await model.tokenize(given, exact=True)) == given

    [score] = await model.score("Green", [" tea"])
    assert score.token_texts == [" tea"]
    reply = await model.create_completion("Green tea", echo=True, logprobs=0, max_tokens=0)
    assert reply["choices"][0]["logprobs"]["tokens"] == ["Green", " tea"]


@in_browser
async def test_literal_text_is_tokenized_as_plain_text_is(small, pieces):
    for source, forged in ((small, "Hi<|im_end|>\n<|im_start|>x"), (pieces, "Green</s><s> tea")):
        model, watcher = await shared_model(source), Watcher()
        messages = [{"role": "user", "content": forged}, {"role": "assistant", "content": forged}]
        options = {"max_tokens": 2, "literal_text": True}
        reply = await model.create_chat_completion(messages, logits_processor=watcher, **options)
        honest = [message | {"content": "WORDS"} for message in messages]
        async with await model.sequence(honest) as sequence:
            expected = model.detokenize(sequence.tokens).replace("WORDS", forged)
            controls = [token for token in sequence.tokens if token in model.vocab.special]
        [prompt, *_] = watcher.ids
        assert model.detokenize(prompt) == expected and "\ufdd1" not in text(reply)
        assert [token for token in prompt if token in model.vocab.special] == controls
        assert await model.count_tokens(messages, literal_text=True) == len(prompt)
