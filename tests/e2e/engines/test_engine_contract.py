"""One suite for every engine. Capability flags decide what each must do, and what it must refuse.

All run the same weights, so each must also give the tokens of llama.cpp on the CPU. The other
architectures have weights of their own, and must give the tokens of llama.cpp's stock kernels.
"""

import asyncio
import json
import re

import pytest
from tokenizers import Tokenizer

import llamatab
from llamatab.processors import Rewind, Trace
from tests.support.architectures import TINY, tiny
from tests.support.browser import in_browser, shared_model
from tests.support.twin import CHAT, GREEDY, Watcher, farthest, greedy, piece, reference, text

# The tab, the fixture or architecture of the source, the load options, and what must be in use.
SUBJECTS = {
    "cpu": ("swiftshader", "gguf", {"device": "cpu"}, ("cpu", "main")),
    "compat": ("swiftshader", "gguf", {"device": "cpu", "build": "compat"}, ("cpu", "compat")),
    "webgpu": ("gpu", "gguf", {"device": "webgpu"}, ("webgpu", "main")),
    "server": ("swiftshader", "twin_server", {}, ("remote", None)),
    "web-llm": ("swiftshader", "mlc", {}, ("webgpu", None)),
}
ARCHITECTURES = {
    "sliding-window": "gemma3",
    "hybrid": "qwen35",
    "recurrent": "mamba2",
    "experts": "gpt-oss",
}
SUBJECTS |= {
    kind: ("swiftshader", architecture, {"device": "cpu"}, ("cpu", "main"))
    for kind, architecture in ARCHITECTURES.items()
}
# A recurrent state cannot go back one token, only to a checkpoint, 4 before the prompt's end.
READ_AGAIN = {"qwen35": 4, "mamba2": 4}
TEXTS = ["The sea's  edge, 1234.", "def f(x):\n\treturn x  # 海 🌊", "<|im_start|>user"]
SELDOM_SUPPORTED = {
    "mirostat_mode": 2,
    "dry_multiplier": 0.8,
    "tools": [{"type": "function", "function": {"name": "tide"}}],
    "top_k": 3,
}


@pytest.fixture(scope="module", params=SUBJECTS)
def subject(request):
    return SUBJECTS[request.param]


@pytest.fixture(scope="module")
def harness(request, subject):
    return request.getfixturevalue(subject[0])


@pytest.fixture(scope="module")
def load(request, server, subject):
    if subject[1] in TINY:
        return {"source": server.share(tiny(subject[1])), **subject[2]}
    return {"source": request.getfixturevalue(subject[1]), **subject[2]}


@pytest.fixture(scope="module")
def on_cpu(on_cpu, harness, subject, load):
    return harness.call(stock_reference, source=load["source"]) if subject[1] in TINY else on_cpu


async def stock_reference(source):
    return await reference(source, kernels=False)


@pytest.fixture(scope="module")
def hub_ids(mlc_folder):
    tokenizer = Tokenizer.from_file(str(mlc_folder / "tokenizer.json")).compile()
    return [tokenizer.encode(each, add_special_tokens=False).ids for each in TEXTS]


async def can(model, capability, attempt):
    """Whether the model has the capability. If not, `attempt()` must be refused."""
    if getattr(model.capabilities, capability):
        return True
    with pytest.raises(llamatab.UnsupportedError, match="cannot"):
        await attempt()
    return False


async def runs_processors(model):
    return await can(model, "processors", lambda: greedy(model, logits_processor=[least_likely]))


def least_likely(input_ids, scores):
    scores[scores.argmin()] = 1e4
    return scores


def forcing(tokens):
    remaining = list(tokens)

    def force(input_ids, scores):
        scores[remaining.pop(0)] = 1e4

    return force


@in_browser(timeout=120)
async def test_a_reply_matches_the_cpu_streamed_or_not(load, on_cpu):
    model = await shared_model(**load)
    reply = await model.create_chat_completion(CHAT, **GREEDY)
    assert text(reply) == on_cpu["text"]
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["prompt_tokens"] == len(on_cpu["prompt"])
    assert reply["usage"]["completion_tokens"] == 6

    chunks = [c async for c in await model.create_chat_completion(CHAT, stream=True, **GREEDY)]
    assert [each for each in map(piece, chunks) if each] == on_cpu["pieces"]
    timings = chunks[-1]["timings"]
    again = READ_AGAIN.get(model.info.architecture, 1)
    assert (timings["cache_n"], timings["prompt_n"]) == (len(on_cpu["prompt"]) - again, again)
    assert timings["predicted_per_second"] > 0
    assert model.stats["last"] == timings


@in_browser
async def test_one_processor_runs_on_all(load, on_cpu):
    model = await shared_model(**load)
    if await runs_processors(model):
        watcher = Watcher()
        await greedy(model, logits_processor=[watcher, least_likely], max_tokens=3)
        assert watcher.accepted == [each.index(min(each)) for each in watcher.scores]
        assert watcher.ids == [on_cpu["prompt"] + watcher.accepted[:n] for n in range(3)]
        assert farthest(watcher.scores[0], on_cpu["logits"]) < 0.05


@in_browser
async def test_a_processor_that_raises_spoils_nothing(load, on_cpu):
    def broken(input_ids, scores):
        raise ZeroDivisionError

    model = await shared_model(**load)
    if await runs_processors(model):
        with pytest.raises(llamatab.ProcessorError, match="broken"):
            await greedy(model, logits_processor=[broken])
    assert await greedy(model, max_tokens=2) == "".join(on_cpu["pieces"][:2])


@in_browser
async def test_a_character_that_spans_tokens_arrives_whole(load):
    model = await shared_model(**load)
    if await runs_processors(model):
        tokens = await model.tokenize("a🌊")
        assert len(tokens) > 2
        stream = await model.create_chat_completion(
            CHAT, stream=True, logits_processor=[forcing([*tokens, 2])]
        )
        chunks = [chunk async for chunk in stream]
        assert [each for each in map(piece, chunks) if each] == ["a", "🌊"]
        assert chunks[-1]["choices"][0]["finish_reason"] == "stop"


@in_browser
async def test_the_token_view_records_and_branches(load, on_cpu):
    model = await shared_model(**load)
    if await runs_processors(model):
        trace = Trace()
        await greedy(model, trace=trace, max_tokens=3)
        assert trace.tokens == on_cpu["tokens"][:3]
        branch = trace.branch(1, trace.steps[1].candidates[1].token)
        start = branch.tokens
        reply = await greedy(model, trace=branch, prefix_tokens=start, max_tokens=1)
        assert branch.tokens[:2] == start != trace.tokens[:2]
        assert reply.startswith(model.detokenize(start).rstrip("\ufffd"))


class SecondThoughts(Watcher):
    """Takes back its fourth and fifth tokens, once."""

    unsettled, rewound = 2, False

    def accept(self, token):
        super().accept(token)
        if len(self.accepted) == 5:
            raise Rewind(2)

    def rewind(self, count):
        self.rewound = True


@in_browser
async def test_after_backtracking_the_model_is_where_it_was(load, on_cpu):
    model = await shared_model(**load)
    if await runs_processors(model):
        watcher = SecondThoughts()
        assert await greedy(model, logits_processor=[watcher]) == on_cpu["text"]
        assert watcher.rewound and watcher.ids[5:7] == watcher.ids[3:5]
        assert max(map(farthest, watcher.scores[5:7], watcher.scores[3:5])) < 0.05


@pytest.mark.parametrize("name", ["cpu", *ARCHITECTURES])
def test_a_saved_cache_goes_on_and_never_mixes_two_chats(swiftshader, server, gguf, name):
    source = server.share(tiny(ARCHITECTURES[name])) if name in ARCHITECTURES else gguf
    swiftshader.call(switches_between_chats, source=source)


async def switches_between_chats(source):
    async def ask(key, prompt):
        watcher = Watcher()
        options = {"temperature": 0, "max_tokens": 3, "logits_processor": [watcher]}
        reply = await model.create_completion(prompt, cache_key=key, **options)
        return watcher.accepted, watcher.scores, reply["timings"]["prompt_n"]

    async with await llamatab.load(source, device="cpu") as model:
        fox, owl = list(range(300, 600)), list(range(600, 880))
        said, scores, _ = await ask("fox", fox)
        longer = [*fox, *said, 40, 41]
        _, later_scores, _ = await ask(None, longer)

        await ask("owl", owl)
        assert (await ask("fox", longer))[1:] == (later_scores, 3)
        # Going back into a restored chat must not find the checkpoints of the one before.
        await ask("owl", owl)
        assert (await ask("fox", fox))[1] == scores
    for key in ("fox", "owl"):
        await llamatab.drop_kv_cache(key)


@in_browser
async def test_tokens_are_those_of_the_hub_tokenizer(load, hub_ids, on_cpu):
    model = await shared_model(**load)
    if await can(model, "tokens", lambda: model.tokenize("a")):
        assert [await model.tokenize(each) for each in TEXTS] == hub_ids
        assert [model.detokenize(ids) for ids in hub_ids] == TEXTS
        as_text = await model.tokenize(TEXTS[-1], special=False)
        assert 1 not in as_text and model.detokenize(as_text) == TEXTS[-1]
        assert len(model.vocab) == 1024 and 2 in model.vocab.ends
        assert await model.count_tokens(CHAT) == len(on_cpu["prompt"])


@in_browser
async def test_stepping_evaluates_one_token_a_step(load, on_cpu):
    model = await shared_model(**load)
    if await can(model, "tokens", lambda: model.forward_tokens_and_sample([1])):
        for steps in (4, 1):
            await model.reset()
            tokens = [await model.forward_tokens_and_sample(on_cpu["prompt"], temperature=0)]
            while len(tokens) < steps:
                tokens.append(await model.forward_tokens_and_sample(tokens[-1:], temperature=0))
                assert model.stats["last"]["prompt_n"] == 1
            assert tokens == on_cpu["tokens"][:steps]


@in_browser
async def test_stop_strings_bias_and_samplers_take_effect(load, on_cpu):
    model = await shared_model(**load)
    first, second, third = on_cpu["pieces"][:3]
    reply = await model.create_chat_completion(CHAT, stop=second[-1] + third[0], **GREEDY)
    assert text(reply) == first + second[:-1]
    assert reply["choices"][0]["finish_reason"] == "stop"
    assert await greedy(model, max_tokens=1, logit_bias={on_cpu["tokens"][2]: 100}) == third

    # Random weights would give broken UTF-8, on which llama-server fails.
    hot = {"temperature": 50, "max_tokens": 3, "top_k": 0, "min_p": 0, "seed": 7}
    hot["grammar"] = "root ::= [ -~]*"
    free = await greedy(model, **hot)
    assert free == await greedy(model, **hot) != first + second + third
    del hot["grammar"]
    assert await greedy(model, **hot | {"top_k": 1}) == first + second + third
    assert await greedy(model, **hot | {"min_p": 1}) == first + second + third


@in_browser
async def test_logprobs_come_from_the_raw_logits(load, on_cpu):
    import math

    model = await shared_model(**load)
    options = GREEDY | {"max_tokens": 1, "logprobs": True, "top_logprobs": 2}
    reply = await model.create_chat_completion(CHAT, **options)
    [entry] = reply["choices"][0]["logprobs"]["content"]
    total = math.log(sum(map(math.exp, on_cpu["logits"])))
    best = [logit - total for logit in sorted(on_cpu["logits"])[:-3:-1]]
    assert entry["token"] == on_cpu["pieces"][0]
    assert [each["logprob"] for each in entry["top_logprobs"]] == pytest.approx(best, abs=0.05)


@in_browser
async def test_output_follows_a_schema_or_a_grammar(load):
    model = await shared_model(**load)
    shape = {"type": "object", "properties": {"a": {"enum": ["x", "y"]}}, "required": ["a"]}
    schema = shape | {"additionalProperties": False}
    wanted = {"type": "json_schema", "json_schema": {"name": "sea", "schema": schema}}
    reply = await model.create_completion(
        "Sea:", response_format=wanted, temperature=0, max_tokens=40, presence_penalty=30
    )
    assert json.loads(text(reply)) in ({"a": "x"}, {"a": "y"})
    assert await greedy(model, grammar='root ::= "no" | "on"') in ("no", "on")
    hot = {"temperature": 2, "seed": 1, "max_tokens": 200}
    for pattern in ("[é-ë海]{2}[0-9]", r"([ab])-\1"):
        assert re.fullmatch(
            pattern, text(await model.create_chat_completion(CHAT, regex=pattern, **hot))
        )
    pair = {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 3}}
    pair |= {"minItems": 3, "maxItems": 3, "uniqueItems": True}
    reply = await model.create_chat_completion(CHAT, json_schema=pair, **hot)
    assert sorted(json.loads(text(reply))) == [1, 2, 3]


@in_browser
async def test_stop_and_an_abandoned_stream_leave_nothing_behind(load, on_cpu):
    model = await shared_model(**load)
    endless = {"stream": True, "ignore_eos": True, "max_tokens": 500, "temperature": 0}
    start = "".join(on_cpu["pieces"][:2])

    async for chunk in await model.create_chat_completion(CHAT, **endless):
        if piece(chunk):
            break
    assert await greedy(model, max_tokens=2) == start

    began = asyncio.Event()

    async def read():
        async for _ in await model.create_chat_completion(CHAT, **endless):
            began.set()

    reading = asyncio.ensure_future(read())
    await began.wait()
    reading.cancel()
    assert await greedy(model, max_tokens=2) == start
    assert reading.cancelled()

    long_prompt = [{"role": "user", "content": "sea " * 150}]
    prefilling = asyncio.ensure_future(model.create_chat_completion(long_prompt, max_tokens=500))
    await asyncio.sleep(0.005)
    prefilling.cancel()
    assert await greedy(model, max_tokens=2) == start


@in_browser
async def test_a_reply_is_continued(load, on_cpu):
    model = await shared_model(**load)
    begun = [*CHAT, {"role": "assistant", "content": "The"}]
    prompt = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in CHAT)
    options = {"temperature": 0, "max_tokens": 2}
    rest = await model.create_completion(prompt + "<|im_start|>assistant\nThe", **options)
    assert text(await model.create_chat_completion(begun, **options)) == text(rest) != ""


@in_browser
async def test_what_is_beyond_an_engine_is_refused_by_name(load):
    model = await shared_model(**load)
    for name, value in SELDOM_SUPPORTED.items():
        if name not in model.capabilities.options:
            with pytest.raises(llamatab.UnsupportedError, match=name):
                await greedy(model, **{name: value})
    image = [{"role": "user", "content": [{"type": "image", "data": b"GIF89a"}]}]
    assert not await can(model, "images", lambda: model.create_chat_completion(image))
    assert not await can(model, "embeddings", lambda: model.create_embedding("sea"))
    with pytest.raises(llamatab.ContextOverflowError):
        await model.create_chat_completion([{"role": "user", "content": "1" * model.n_ctx}])


@in_browser
async def test_all_of_that_ran_where_it_was_meant_to(load, subject):
    model = await shared_model(**load)
    assert (model.device, model.report.get("build")) == subject[3]
    assert model.capabilities.local == (model.device != "remote")
    assert not [notice for notice in model.notices if notice.startswith("Running on")]


@in_browser(timeout=120)
async def test_sequences_scores_and_choices_match_the_cpu(load, on_cpu):
    model = await shared_model(**load)
    choices = (await model.create_chat_completion(CHAT, n=2, **GREEDY))["choices"]
    assert [choice["message"]["content"] for choice in choices] == [on_cpu["text"]] * 2
    if not await can(model, "sequences", lambda: model.score("A", ["B"])):
        await can(model, "sequences", lambda: model.create_completion("A", echo=True, logprobs=1))
        return
    async with await model.sequence(CHAT) as sequence:
        assert sequence.tokens == on_cpu["prompt"]
        other = sequence.fork()
        other.append(on_cpu["tokens"][:2])
        later, first = await asyncio.gather(other.logits(), sequence.logits())
        assert farthest(first, on_cpu["logits"]) < 0.05 and later.argmax() == on_cpu["tokens"][2]
        right, wrong = await model.score(CHAT, [on_cpu["tokens"], on_cpu["tokens"][::-1]])
        assert right.greedy and not wrong.greedy

        async def looks_elsewhere(input_ids, scores):
            assert farthest(await other.fork().logits(), later) < 0.05

        assert await greedy(model, logits_processor=looks_elsewhere) == on_cpu["text"]
        other.close()
