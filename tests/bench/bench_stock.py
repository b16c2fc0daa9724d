"""Each of our builds beside unmodified wllama, which is so slow that its prompt must be short."""

from functools import partial

from tests.bench.contenders import Ours, Stock
from tests.bench.rows import Row
from tests.support.kernels import copy_with_kernels_changed, deny_relaxed_simd
from tests.support.native import real_size_model

LENGTH, REPLY = 16, 8
BUILDS = {"main": "wllama", "compat": "wllama-compat"}
# The least ratios of prefill and of decode.
TARGETS = {"relaxed": (5, 2), "standard": (8, 3)}


def run(bench):
    harness, path = bench.harness(), real_size_model()
    for build, folder in BUILDS.items():
        with (
            Ours(harness, path, build=build) as relaxed,
            _without_relaxed_simd(bench, harness, path, build, folder) as standard,
            Stock(harness, path, build=build, n_threads=relaxed.report["threads"]) as stock,
        ):
            yield from _rows(bench, build, [relaxed, standard], stock)


def _without_relaxed_simd(bench, harness, path, build, folder):
    """Chromium has no switch for it, so the site's relaxed kernels are made invalid."""
    base, mounts = f"/runtime/{folder}/", bench.server.mounts
    engine = mounts["/"] / "runtime" / folder
    mounts[base] = copy_with_kernels_changed(engine, bench.folder / folder, deny_relaxed_simd)
    try:
        ours = Ours(harness, path, build=build)
    finally:
        del mounts[base]
    assert ours.report["kernels"]["simd"] == "standard"
    return ours


def _rows(bench, build, ours, stock):
    prompt, everyone = ours[0].prompt_of(LENGTH), [*ours, stock]
    prefills = bench.alternate(*(partial(one.prefill, prompt) for one in everyone))
    decodes = bench.alternate(*(partial(one.decode, REPLY) for one in everyone))
    for one, prefill, decode in zip(ours, prefills, decodes, strict=False):
        simd = one.report["kernels"]["simd"]
        name, targets = f"Q4_0, {build} build, {simd} SIMD", TARGETS[simd]
        work = f"Prefill of {LENGTH}, {name}"
        yield Row(work, "tokens/s", prefill, "wllama", prefills[-1], at_least=targets[0])
        yield Row(f"Decode, {name}", "tokens/s", decode, "wllama", decodes[-1], at_least=targets[1])
    own, peer = [ours[0].peak_megabytes()], [stock.peak_megabytes()]
    yield Row(f"Peak engine memory, {build} build", "MB", own, "wllama", peer, at_most=1.1)
