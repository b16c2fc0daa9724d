"""The llama.cpp engine on the real model: tokens, processors, streams and recovery."""

import asyncio
import time

import pytest

import llamatab
from tests.support.browser import MODEL, in_browser, shared_model
from tests.support.models import tokenizer_path

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
STORY = [{"role": "user", "content": "Tell me a long story about a fox."}]
GREEDY = {"temperature": 0, "max_tokens": 12}
TEXTS = [
    "The quick brown fox doesn't jump over 1,234 lazy dogs.",
    "def f(x):\n\tif x >= 0:\n        return {'a': x ** 2}  # square\r\n",
    "日本語のテキストと中文，还有한국어。",
    "Family: 👨‍👩‍👧 🎉🎉 é",
    "<|im_start|>user\nHi<|im_end|>",
    "",
]


async def answer(model, messages=QUESTION, **options):
    reply = await model.create_chat_completion(messages, **GREEDY | options)
    return reply["choices"][0]["message"]["content"]


def text_of(chunk):
    choice = chunk["choices"][0]
    return choice["text"] if "text" in choice else choice["delta"].get("content", "")


def forcing(tokens):
    remaining = iter(tokens)

    def force(_ids, scores):
        scores[:] = float("-inf")
        scores[next(remaining)] = 0

    return force


async def tokenize_and_back():
    model = await shared_model()
    ids = [await model.tokenize(text) for text in TEXTS]
    assert [model.detokenize(each) for each in ids] == TEXTS
    assert model.vocab[(await model.tokenize(" Paris"))[0]] == " Paris"
    assert len(await model.tokenize("<|im_end|>", special=False)) > 1
    return ids


def test_token_ids_equal_the_hugging_face_tokenizer(harness):
    from tokenizers import Tokenizer

    reference = Tokenizer.from_file(str(tokenizer_path())).compile()
    expected = [reference.encode(text, add_special_tokens=False).ids for text in TEXTS]
    assert harness.call(tokenize_and_back) == expected


async def whole_vocabulary(build):
    async with await llamatab.load(MODEL, build=build) as model:
        return list(model.vocab)


@pytest.mark.parametrize("build", ["main", "compat"])
def test_the_vocabulary_equals_the_hugging_face_tokenizers(harness, build):
    from tokenizers import Tokenizer

    reference = Tokenizer.from_file(str(tokenizer_path())).compile()
    expected = [reference.decode([token], skip_special_tokens=False) for token in range(49152)]
    assert harness.call(whole_vocabulary, build=build) == expected


@in_browser
async def test_banning_paris_changes_the_answer_and_doing_nothing_does_not():
    model = await shared_model()
    paris = await model.tokenize(" Paris")
    calls = []

    def no_paris(_ids, scores):
        scores[paris] = float("-inf")
        return scores

    def watch(input_ids, scores):
        calls.append((input_ids.tolist(), str(input_ids.dtype), str(scores.dtype), scores.shape))
        return scores

    plain = await model.create_chat_completion(QUESTION, **GREEDY)
    text, usage = plain["choices"][0]["message"]["content"], plain["usage"]
    assert "Paris" in text
    assert " Paris" not in await answer(model, logits_processor=[no_paris])
    assert await answer(model, logits_processor=[watch]) == text

    assert len(calls) == usage["completion_tokens"]
    assert {call[1:] for call in calls} == {("int32", "float32", (len(model.vocab),))}
    assert len(calls[0][0]) == usage["prompt_tokens"] == await model.count_tokens(QUESTION)
    assert model.detokenize(calls[-1][0]).endswith(f"<|im_start|>assistant\n{text}")


@in_browser
async def test_the_least_likely_token_can_be_forced():
    model = await shared_model()
    chosen = []

    def contrary(_ids, scores):
        chosen.append(int(scores.argmin()))
        scores[chosen[-1]] = 1e4

    reply = await model.create_completion("Once upon a", max_tokens=3, logits_processor=contrary)
    assert len(chosen) == 3
    assert reply["choices"][0]["text"] == model.detokenize(chosen, special=False)
    assert await model.forward_tokens_and_sample([504], logits_processor=contrary) == chosen[3]
    await model.reset()


@in_browser
async def test_stepping_equals_a_completion_and_evaluates_one_token_a_step():
    model = await shared_model()
    prompt = await model.tokenize("The history of the printing press begins")
    whole = await model.create_completion(prompt, temperature=0, max_tokens=32, cache_prompt=False)
    assert whole["usage"]["completion_tokens"] == 32

    for _ in range(2):
        await model.reset()
        first = await model.forward_tokens_and_sample(prompt, temperature=0, cache_prompt=False)
        tokens = [first]
        while len(tokens) < 32:
            tokens.append(await model.forward_tokens_and_sample(tokens[-1:], temperature=0))
            assert model.stats["last"]["prompt_n"] == 1
        assert model.detokenize(tokens) == whole["choices"][0]["text"]
    await model.reset()


@in_browser
async def test_token_prompts_are_not_tokenized_again():
    model = await shared_model()
    spelled = [token for letter in "hello" for token in await model.tokenize(letter)]
    seen = []
    reply = await model.create_completion(
        spelled, max_tokens=1, logits_processor=lambda ids, _: seen.extend(ids.tolist())
    )
    assert seen == spelled
    assert reply["usage"]["prompt_tokens"] == 5


@in_browser
async def test_a_follow_up_reads_only_what_is_new():
    model = await shared_model()
    first = await answer(model)
    turns = [*QUESTION, {"role": "assistant", "content": first}]
    second = await model.create_chat_completion(
        [*turns, {"role": "user", "content": "And Spain?"}], max_tokens=1
    )
    assert second["timings"]["cache_n"] > await model.count_tokens(QUESTION)
    assert second["timings"]["prompt_n"] < 16
    assert "prefill" in str(model.stats)


@in_browser
async def test_a_raising_processor_is_named_and_the_next_request_works():
    model = await shared_model()

    def broken(_ids, _scores):
        raise KeyError("oops")

    with pytest.raises(llamatab.ProcessorError, match=r"(?s)broken.*oops"):
        await answer(model, logits_processor=[broken])
    assert "Paris" in await answer(model)


@in_browser
async def test_a_slow_reader_gets_the_whole_text_and_holds_up_nobody():
    model = await shared_model()
    expected = await answer(model, STORY)
    stream = await model.create_chat_completion(STORY, stream=True, **GREEDY)
    text = text_of(await anext(stream))
    assert "Paris" in await answer(model)
    async for chunk in stream:
        await asyncio.sleep(0.02)
        text += text_of(chunk)
    assert text == expected


@in_browser
async def test_concurrent_requests_queue_and_never_mix():
    model = await shared_model()
    prompts = ["One, two, three,", "Monday, Tuesday,", "a b c d"]
    options = {"temperature": 0, "max_tokens": 4, "cache_prompt": False}
    together = await asyncio.gather(*(model.create_completion(p, **options) for p in prompts))
    listed = await model.create_completion(prompts, **options)
    texts = [reply["choices"][0]["text"] for reply in together]
    assert texts == [choice["text"] for choice in listed["choices"]]
    assert len(set(texts)) == 3


@in_browser
async def test_every_way_of_stopping_leaves_the_engine_as_new():
    async with await llamatab.load(MODEL) as fresh:
        expected = await answer(fresh, STORY)
    model = await shared_model()
    endless = {"ignore_eos": True, "logits_processor": lambda _ids, scores: scores}

    stages = []
    task = asyncio.ensure_future(
        model.create_completion(
            "word " * 3000, on_progress=lambda step: (stages.append(step), task.cancel())
        )
    )
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(step.stage, step.done < step.total) for step in stages] == [("prefill", True)]
    assert await answer(model, STORY) == expected

    chunks = []
    async for chunk in await model.create_chat_completion(STORY, stream=True, **endless):
        chunks.append(chunk)
        if len(chunks) == 3:
            model.cancel()
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"
    assert len(chunks) < 8
    assert await answer(model, STORY) == expected

    kept = await model.create_chat_completion(STORY, stream=True, **endless)
    async for _ in kept:
        break
    assert await asyncio.wait_for(answer(model, STORY), 20) == expected


@in_browser
async def test_characters_that_span_tokens_arrive_whole():
    model = await shared_model()
    text = "😀語a🎉"
    tokens = await model.tokenize(text)
    assert len(tokens) > len(text)
    calls = [(model.create_chat_completion, QUESTION), (model.create_completion, "a")]
    for call, prompt in calls:
        options = {"max_tokens": len(tokens), "logits_processor": forcing(tokens), "logprobs": 1}
        parts = [text_of(chunk) async for chunk in await call(prompt, stream=True, **options)]
        assert [part for part in parts if part] == list(text)


@in_browser
async def test_a_stray_byte_reads_as_the_replacement_character():
    model = await shared_model()
    tokens = [model.vocab.pieces.index(b"\x80"), *await model.tokenize("The")]
    reply = await model.create_completion("a", max_tokens=2, logits_processor=forcing(tokens))
    assert reply["choices"][0]["text"] == "\ufffdThe"


@in_browser
async def test_bad_prompts_are_explained():
    model = await shared_model()
    with pytest.raises(llamatab.ContextOverflowError, match=r"5,000 tokens.*4,096.*n_ctx"):
        await model.create_completion([5] * 5000)
    for prompt, problem in [([49152], "not a token id"), ("", "empty"), (None, "token ids")]:
        with pytest.raises(llamatab.OptionError, match=problem):
            await model.create_completion(prompt)
    for name, value in {"stream": "no", "on_progress": 3, "max_chunk_delay": -1}.items():
        with pytest.raises(llamatab.OptionError, match=name):
            await model.create_completion("a", **{name: value})
    with pytest.raises(llamatab.UnsupportedError, match="embeddings=True"):
        await model.create_embedding("text")
    assert "Paris" in await answer(model)


@in_browser
async def test_a_dead_worker_is_noticed_and_replaced():
    async with await llamatab.load(MODEL) as model:
        stream = await model.create_chat_completion(STORY, stream=True, ignore_eos=True)
        await anext(stream)
        model._engine.instance.worker.bridge.worker.terminate()
        started = time.monotonic()
        with pytest.raises(llamatab.EngineError, match="worker ended"):
            async for _ in stream:
                assert time.monotonic() - started < 10
        assert "Paris" in await answer(model)
