"""However a model's bytes reach the engine, and on however many threads, they are the same."""

import gguf
import pytest

import llamatab
from tests.support.browser import MODEL, in_browser, shared_model
from tests.support.gpu_probes import injecting
from tests.support.seeded_models import small_llama, small_unaligned

SMALL = {"n_ctx": 256, "device": "cpu"}
# Each of these stands in for the read of a stored file, `read`.
REPLACE_READ = """{{
  const {{ prototype }} = FileSystemSyncAccessHandle, {{ read }} = prototype;
  const isThread = self.name === "em-pthread";
  const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  prototype.read = function (out, place) {{ {}; return read.call(this, out, place); }};
}}"""
SLOW_THREADS = "if (isThread) pause(1500)"
FAILING_THREADS = "if (isThread) { pause(1500); out.fill(255); throw new Error('no luck'); }"
ONLY_THREADS = "if (!isThread) { if (out.length > 2 ** 20) throw new Error('idle'); pause(500); }"
FAILING_DISK = "if (place.at > 2 ** 25) throw new Error('the disk is gone')"


async def logits_of(model):
    seen = []
    await model.create_completion(
        "The capital of France is",
        max_tokens=1,
        cache_prompt=False,
        logits_processor=lambda _, scores: seen.append(scores.tobytes()),
    )
    return seen[0]


async def logits_from(source, **options):
    async with await llamatab.load(source, **SMALL, **options) as model:
        return await logits_of(model)


@in_browser
async def test_a_load_repacks_the_weights_where_they_lie_and_computes_nothing():
    async with await llamatab.load(MODEL, **SMALL) as model:
        log, kernels = "\n".join(model.report["log"]), model.report["kernels"]
        assert "CPU_Mapped model buffer" in log
        assert "failed" not in log.replace("Failed to get an adapter", "")
        assert kernels["repacked"] > 0.98 * model.info.size
        assert kernels["operations"] == 0


@pytest.mark.parametrize(
    ("threads", "trouble"),
    [(1, ""), (5, ""), (3, ONLY_THREADS), (3, SLOW_THREADS), (3, FAILING_THREADS)],
    ids=["one thread", "five threads", "only threads", "slow threads", "failing threads"],
)
@in_browser
async def test_threads_share_the_read_of_a_stored_file(threads, trouble):
    expected = await logits_of(await shared_model())
    with injecting(REPLACE_READ.format(trouble)):
        assert await logits_from(MODEL, n_threads=threads) == expected


@pytest.mark.parametrize("build", ["main", "compat"])
@in_browser
async def test_threads_share_the_read_of_a_picked_file(build):
    import js
    from pyodide.ffi import to_js

    shards = (await llamatab.store.fetch_files(MODEL)).shards
    picked = [js.File.new(to_js([shard]), shard.name) for shard in shards]
    expected = await logits_from(MODEL, build=build, n_threads=1)
    assert await logits_from(picked, build=build, n_threads=3) == expected


@in_browser
async def test_a_read_that_fails_is_explained_and_the_next_load_works():
    expected = await logits_of(await shared_model())
    with (
        injecting(REPLACE_READ.format(FAILING_DISK)),
        pytest.raises(llamatab.ModelError, match="the disk is gone"),
    ):
        await llamatab.load(MODEL, n_threads=3, **SMALL)
    assert await logits_from(MODEL) == expected


async def check_unaligned(aligned, unaligned):
    expected = await logits_from(aligned)
    assert await logits_from(unaligned) == expected
    assert await logits_from(aligned, draft_model=unaligned) == expected


def test_tensors_that_are_not_aligned_in_their_file_load(harness, server):
    assert gguf.GGUFReader(small_unaligned()).data_offset % 32
    sources = {"aligned": small_llama(), "unaligned": small_unaligned()}
    harness.call(check_unaligned, **{name: server.share(path) for name, path in sources.items()})


async def delete_while_loaded(source):
    slow_to_open = """if (self.name === "em-pthread") {
      const { prototype } = FileSystemFileHandle, open = prototype.createSyncAccessHandle;
      prototype.createSyncAccessHandle = async function (options) {
        const opened = await open.call(this, options);
        return new Promise((resolve) => setTimeout(resolve, 1000, opened));
      };
    }"""
    with injecting(slow_to_open):
        model = await llamatab.load(source, n_threads=4, **SMALL)
    async with model:
        before = await logits_of(model)
        await llamatab.store.delete(model.name)
        assert await logits_of(model) == before


def test_no_thread_keeps_a_file_open(harness, server):
    harness.call(delete_while_loaded, source=server.share(small_llama("short-lived")))
