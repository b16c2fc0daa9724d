"""Decode deep into a conversation, where attention reads nearly half as much as the weights."""

from functools import partial

from tests.bench.contenders import Native, Ours
from tests.bench.rows import Row
from tests.support.native import real_size_model


def run(bench):
    length, reply = (512, 16) if bench.quick else (2048, 32)
    path = real_size_model()
    with Ours(bench.harness(), path) as ours:
        native, prompt = Native(path, ours.report["threads"]), ours.prompt_of(length)
        ours.decode(reply, prompt)  # Later rounds find the prompt in the cache.
        own, peer = bench.alternate(
            partial(ours.decode, reply, prompt), partial(native.decode, reply, length)
        )
        work = f"Decode at {length:,} tokens of context, Q4_0"
        yield Row(work, "tokens/s", own, native.name, peer, at_least=0.7, paired=True)
