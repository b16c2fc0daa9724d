"""Processors that decide what a model says, so that a test can work out the result by hand."""

import math

HELLO = [{"role": "user", "content": "Hello"}]


def fixed_odds(odds):
    """Only these tokens can come next, with these probabilities."""

    def processor(input_ids, scores):
        scores[:] = -math.inf
        for token, probability in odds.items():
            scores[token] = math.log(probability)

    return processor


async def script(model, text):
    """The model much prefers to say `text` and end. Grammars and budgets still overrule it."""
    tokens = [*await model.tokenize(text, special=True), min(model.vocab.ends)]
    said = []

    def processor(input_ids, scores):
        scores[tokens[min(len(said), len(tokens) - 1)]] += 50
        said.append(input_ids[-1])

    return processor


async def prompt_of(model, messages=HELLO, **options):
    """The text that the chat template makes of `messages`."""
    seen = []
    await model.create_chat_completion(
        messages, max_tokens=1, logits_processor=[lambda ids, _: seen.extend(ids)], **options
    )
    return model.detokenize(seen)


async def logits_after(model, prompt="The quick brown fox jumps over the lazy dog", **options):
    """The raw logits after a text, token ids or chat messages."""
    seen = []
    is_chat = isinstance(prompt[0], dict)
    ask = model.create_chat_completion if is_chat else model.create_completion
    watch = [lambda _, scores: seen.extend(scores.tolist())]
    await ask(prompt, max_tokens=1, logits_processor=watch, cache_prompt=False, **options)
    return seen


def distance(first, second):
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


def count_batches(model):
    """A list that gains the lengths of the runs in each batch from now on."""
    cache, batches = model._engine._lane_cache, []

    def decode(runs):
        batches.append([len(run.tokens) for run in runs])
        return type(cache).decode(cache, runs)

    cache.decode = decode
    return batches
