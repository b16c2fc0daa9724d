"""The first token of a long chat after a restart: restored from disk, beside prefilling it."""

import time

import llamatab
from tests.bench.rows import Row
from tests.support.browser import MODEL

PARAGRAPH = "The ferry left the harbour at dawn, and the gulls followed it out to sea. "
TOKENS = 2000


async def first_token_ms(cache_key, question):
    async with await llamatab.load(MODEL) as model:
        repeats = TOKENS // len(await model.tokenize(PARAGRAPH.rstrip()))
        messages = [
            {"role": "user", "content": PARAGRAPH * repeats},
            {"role": "assistant", "content": "I have read it."},
            {"role": "user", "content": question},
        ]
        started = time.perf_counter()
        reply = await model.create_chat_completion(messages, max_tokens=1, cache_key=cache_key)
        elapsed = time.perf_counter() - started
    assert reply["usage"]["prompt_tokens"] >= TOKENS
    return 1000 * elapsed


def run(bench):
    profile = bench.folder / "kv-profile"
    questions = (f"{number}: when did the ferry leave?" for number in range(100))

    def after_restart(cache_key):
        harness = bench.harness(profile)
        elapsed = harness.call(first_token_ms, 300, cache_key=cache_key, question=next(questions))
        harness.page.context.close()
        return elapsed

    after_restart("chat")
    restored, prefilled = bench.alternate(
        lambda: after_restart("chat"), lambda: after_restart(None)
    )
    work = "First token of a 2,000-token chat after a restart"
    yield Row(work, "ms", restored, "prefilling it", prefilled, at_least=10, inverted=True)
