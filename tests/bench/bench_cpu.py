"""Prefill, decode and memory beside unmodified wllama, then beside the machine's limits."""

from functools import partial

from tests.bench import marks
from tests.bench.contenders import Ours, Stock
from tests.bench.rows import Row
from tests.bench.seeded_model import write_q4_k_m
from tests.support.models import Q4_0, Q8_0, model_path

SPEED = "tokens/s"


def run(bench):
    harness = bench.harness()
    for name, path, decode_target in [
        ("Q8_0", model_path(Q8_0), 1.8),
        ("Q4_0", model_path(Q4_0), 2),
        ("Q4_K_M", write_q4_k_m(bench.folder), 2),
    ]:
        with Ours(harness, path) as ours:
            yield from _rows(bench, ours, name, path, decode_target)
    if not marks.LLAMA_BENCH:
        print("\nllama-bench is not on PATH, so native llama.cpp was not measured.")


def _rows(bench, ours, name, path, decode_target):
    length, reply = (64, 16) if bench.quick else (512, 64)
    threads, prompt = ours.report["threads"], ours.prompt_of(length)
    prefill, decode = f"Prefill of {length}, {name}", f"Decode, {name}"
    wllama = f"wllama, {threads} threads"
    with Stock(ours.harness, path, n_threads=threads) as stock:
        both = (ours, stock)
        prefills, peer = bench.alternate(*(partial(one.prefill, prompt) for one in both))
        yield Row(prefill, SPEED, prefills, wllama, peer, at_least=5)
        decodes, peer = bench.alternate(*(partial(one.decode, reply) for one in both))
        yield Row(decode, SPEED, decodes, wllama, peer, at_least=decode_target)
        own, peer = ([one.peak_megabytes()] for one in both)
        yield Row(f"Peak engine memory, {name}", "MB", own, wllama, peer, at_most=1.1)
    if marks.LLAMA_BENCH:
        native = marks.native_speeds(path, threads, length, reply, bench.rounds)
        yield Row(prefill, SPEED, prefills, "native llama.cpp", native[0])
        yield Row(decode, SPEED, decodes, "native llama.cpp", native[1])
    (bound,) = bench.alternate(partial(marks.reads_per_second, path, threads))
    yield Row(decode, SPEED, decodes, "memory bandwidth bound", bound)
