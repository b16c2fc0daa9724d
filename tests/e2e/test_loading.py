"""Loading and closing: bad files, templates, progress, and what is left behind."""

import asyncio

import pytest

import llamatab
from tests.support.browser import MODEL, Harness, in_browser, shared_model
from tests.support.gpu_probes import probing
from tests.support.models import tiny_model

HELLO = [{"role": "user", "content": "Hello"}]
STRICT = (
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}[{{ m.content }}]{% endfor %}"
)


async def prompt_of(model, messages):
    ids = []
    await model.create_chat_completion(
        messages, max_tokens=1, logits_processor=lambda seen, _: ids.extend(seen)
    )
    return model.detokenize(ids)


async def refuses_each(sources):
    for source, problem in sources:
        with pytest.raises(llamatab.LlamatabError, match=problem):
            await llamatab.load(source)
    model = await shared_model()
    reply = await model.create_completion("One, two,", max_tokens=1, temperature=0)
    assert reply["choices"][0]["text"]


def test_bad_models_are_explained_and_the_next_load_works(harness, server, tmp_path):
    whole = tiny_model(n_vocab=512).read_bytes()
    (tmp_path / "cut.gguf").write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "page.gguf").write_text("<!doctype html><p>" + "Not found. " * 20)
    (tmp_path / "alien.gguf").write_bytes(whole.replace(b"llama", b"alien"))
    folder = server.share(tmp_path / "cut.gguf").removesuffix("cut.gguf")
    sources = [
        ("no-such-model", "no-such-model"),
        (folder + "gone.gguf", "404"),
        (folder + "cut.gguf", "truncated|cut short|incomplete"),
        (folder + "page.gguf", "not a GGUF|web page|HTML"),
        (folder + "alien.gguf", "could not load.*architecture"),
    ]
    harness.call(refuses_each, sources=sources)


async def check_templates(strict, bare):
    async with await llamatab.load(strict) as model:
        with pytest.raises(llamatab.EngineError, match="Roles must alternate"):
            await model.create_chat_completion(HELLO * 2)
        assert await prompt_of(model, HELLO) == "[Hello]"
    async with await llamatab.load(bare) as model:
        assert any("ChatML" in notice for notice in model.notices)
        assert await prompt_of(model, HELLO) == (
            "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
        )
        assert (await prompt_of(model, HELLO * 2)).count("Hello") == 2


def test_a_raising_template_is_explained_and_chatml_is_the_fallback(harness, server):
    strict = tiny_model("strict", n_vocab=512, chat_template=STRICT)
    bare = tiny_model("bare", n_vocab=512, chat_template=None)
    harness.call(check_templates, strict=server.share(strict), bare=server.share(bare))


@in_browser
async def test_loading_reports_progress_and_the_truth_about_the_device():
    steps = []
    async with await llamatab.load(MODEL, on_progress=steps.append) as model:
        assert (model.device, model.report["offloaded_layers"]) == ("cpu", 0)
        assert model.report["threads"] > 1
        assert model.report["kernels"]["active"]
    done = [step.done for step in steps if step.stage == "load"]
    assert len(done) > 10
    assert done == sorted(done)
    assert steps[-1].fraction == 1
    with pytest.raises(llamatab.LlamatabError, match="closed"):
        await model.create_completion("a")


async def load_and_close_five_times(source):
    import js

    for attempt in range(5):
        if attempt == 2:
            await cancel_mid_load()
            continue
        model = await llamatab.load(source)
        await model.create_completion("a", max_tokens=1)
        await model.close()
    for _ in range(100):
        held = [lock.name for lock in (await js.navigator.locks.query()).held]
        if not any("engine" in name for name in held):
            return
        await asyncio.sleep(0.1)
    pytest.fail(f"An engine still runs: {held}")


async def cancel_mid_load():
    def cancel(step):
        if step.stage == "load" and step.fraction > 0.3:
            task.cancel()

    task = asyncio.ensure_future(llamatab.load(MODEL, on_progress=cancel))
    with pytest.raises(asyncio.CancelledError):
        await task


def test_closing_leaves_no_worker_behind(chromium, server):
    """An engine's memory belongs to its workers, so it goes when they do."""
    context = chromium.new_context()
    page = context.new_page()
    tab = Harness(page, server)
    source = server.share(tiny_model(n_vocab=512))
    started = []
    page.on("worker", lambda worker: started.append(worker.url))
    tab.call(load_and_close_five_times, source=source)

    def engines():
        return [worker.url for worker in page.workers if worker.url.startswith("blob:")]

    for _ in range(100):
        if engines():
            page.wait_for_timeout(100)
    assert sum(url.startswith("blob:") for url in started) >= 5
    assert engines() == []
    context.close()


@pytest.fixture
def small(server):
    return server.share(tiny_model(n_vocab=512))


@pytest.mark.parametrize("options", [{}, {"kernels": False}, {"build": "compat"}], ids=str)
@in_browser
async def test_an_engine_has_threads_and_no_children(small, options):
    """Chromium now and then keeps an ended worker that had children, with all its memory."""
    childless = "self.Worker = class { constructor() { throw new Error('It started a child.'); } };"
    with probing(childless):
        model = await llamatab.load(small, n_threads=3, **options)
    async with model:
        reply = await model.create_completion("a", max_tokens=8, temperature=0, ignore_eos=True)
        assert (model.report["threads"], reply["usage"]["completion_tokens"]) == (3, 8)


async def steer_without_shared_memory(source):
    import js

    assert not js.crossOriginIsolated
    async with await llamatab.load(source) as model:
        assert model.report["threads"] == 1
        assert any("one thread" in notice for notice in model.notices)

        def only_300(_ids, scores):
            scores[300] = 1e4

        reply = await model.create_completion("a", max_tokens=3, logits_processor=only_300)
        assert reply["choices"][0]["text"] == model.vocab[300] * 3


def test_processors_run_on_a_page_that_is_not_isolated(chromium, serve, site):
    host = serve(site, isolated=False)
    context = chromium.new_context()
    source = host.share(tiny_model(n_vocab=512))
    Harness(context.new_page(), host).call(steer_without_shared_memory, source=source)
    context.close()


async def restores_kv_state(source, first_visit):
    story = [{"role": "user", "content": "Remember this. " + "The fox ran far away. " * 20}]
    options = {"temperature": 0, "max_tokens": 4, "logprobs": True}
    async with await llamatab.load(source) as model:
        reply = await model.create_chat_completion(story, cache_key="story", **options)
        assert reply["usage"]["prompt_tokens"] > 256
        if first_visit:
            assert reply["timings"]["cache_n"] == 0
            await model.create_chat_completion(HELLO, cache_key="other", **options)
            again = await model.create_chat_completion(story, cache_key="story", **options)
            assert again["timings"]["prompt_n"] == 1
        else:
            assert reply["timings"]["prompt_n"] == 1
    if not first_visit:
        async with await llamatab.load(source, rope_freq_base=500.0) as other:
            foreign = await other.create_chat_completion(story, cache_key="story", **options)
            assert foreign["timings"]["cache_n"] == 0
        await llamatab.drop_kv_cache("story")
        assert await llamatab.store.cache.entries() == []
    return [(e["token"], e["logprob"]) for e in reply["choices"][0]["logprobs"]["content"]]


def test_kv_state_is_restored_on_a_switch_and_after_a_restart(open_browser, server):
    source = server.share(tiny_model(n_vocab=512))
    visits = []
    for first_visit in (True, False):
        context = open_browser()
        tab = Harness(context.new_page(), server)
        visits.append(tab.call(restores_kv_state, source=source, first_visit=first_visit))
        context.close()
    fresh, restored = ([value for _, value in visit] for visit in visits)
    assert restored == pytest.approx(fresh, abs=0.02)
    assert [token for token, _ in visits[0]] == [token for token, _ in visits[1]]
