"""Prefill and decode of SmolLM2-1.7B beside llama.cpp compiled for this machine."""

from functools import partial

from tests.bench.contenders import Native, Ours
from tests.bench.rows import Row
from tests.support.native import real_size_model


def run(bench):
    for name in ("Q4_0", "Q4_K_M", "Q8_0"):
        with Ours(bench.harness(), real_size_model(name.lower())) as ours:
            yield from beside_native(bench, ours, name, at_least=0.8)
            yield from _small_batches(bench, ours, name)
        bench.close_browsers()


def beside_native(bench, ours, name, **target):
    length, reply = (128, 16) if bench.quick else (512, 64)
    native = Native(ours.path, ours.report["threads"])
    prefills = partial(ours.prefill, ours.prompt_of(length)), partial(native.prefill, length)
    decodes = partial(ours.decode, reply), partial(native.decode, reply)
    for work, both, times in ((f"Prefill of {length}", prefills, 2), ("Decode", decodes, 3)):
        own, peer = bench.alternate(*both, times=1 if bench.quick else times)
        yield Row(f"{work}, {name}", "tokens/s", own, native.name, peer, paired=True, **target)


def _small_batches(bench, ours, name):
    """Speculation, and several sequences at once, decode a few tokens in one step."""

    def milliseconds(prompt):
        return ours.timings(prompt, 1)["prompt_ms"]

    steps = (partial(milliseconds, ours.prompt_of(size)) for size in (1, 4, 8))
    one, four, eight = bench.alternate(*steps, times=3)
    for size, own in ((4, four), (8, eight)):
        yield Row(f"A step of {size} tokens, {name}", "ms", own, "one token", one, paired=True)
