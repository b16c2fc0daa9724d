"""Decode deep into a conversation, where attention takes as long as the weights."""

from functools import partial

from tests.bench.contenders import Ours, Stock
from tests.bench.rows import Row
from tests.support.models import model_path


def run(bench):
    length, reply = (256, 16) if bench.quick else (2048, 32)
    harness, path = bench.harness(), model_path()
    with (
        Ours(harness, path) as ours,
        Stock(harness, path, n_threads=ours.report["threads"]) as stock,
    ):
        prompt = ours.prompt_of(length)
        own, peer = ([one.prefill(prompt)] for one in (ours, stock))
        yield Row(f"Prefill of {length:,}, Q8_0, once", "tokens/s", own, "wllama", peer)
        own, peer = bench.alternate(*(partial(one.decode, reply, prompt) for one in (ours, stock)))
        yield Row(f"Decode at {length:,}, Q8_0", "tokens/s", own, "wllama", peer, at_least=1.8)
