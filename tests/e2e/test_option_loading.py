"""Each load option, in the real engine, on seeded models that load in no time."""

import io
import math
import re
import struct
import wave

import pytest
from PIL import Image

import llamatab
from llamatab.errors import LlamatabError, OptionError, UnsupportedError
from tests.support import seeded_models
from tests.support.browser import in_browser, shared_model
from tests.support.models import tiny_model
from tests.support.puppets import HELLO, distance, logits_after, prompt_of

PROMPT = list(range(100, 200))
YARN = {"rope_scaling_type": "yarn", "rope_freq_scale": 0.25}
TOOL = {"type": "function", "function": {"name": "wave"}}


@pytest.fixture(scope="module")
def files(server):
    names = ("llama", "lora", "eyes", "ears", "gemma")
    paths = {name: getattr(seeded_models, f"small_{name}")() for name in names}
    paths["brief"] = seeded_models.small_llama("brief", n_ctx_train=256)
    paths["wordy"] = tiny_model("wordy", n_vocab=1024)
    paths["other_lora"] = seeded_models.smollm2_lora()
    return {name: server.share(path) for name, path in paths.items()}


def load_small(files, name="llama", **options):
    """One thread starts in half the time."""
    return llamatab.load(files[name], **{"n_threads": 1} | options)


async def logits(files, **options):
    async with await load_small(files, **options) as model:
        return await logits_after(model, PROMPT)


def log_of(model):
    return re.sub(" +", " ", "\n".join(model.report["log"]))


@in_browser
async def test_sizes_and_cache_types_show_in_the_report(files):
    sizes = {"n_ctx": 512, "n_batch": 64, "n_ubatch": 32, "n_threads": 1, "n_gpu_layers": 0}
    options = {"cache_type_k": "q8_0", "cache_type_v": "q4_0", "flash_attn": True}
    async with await llamatab.load(files["llama"], device="cpu", **sizes, **options) as model:
        report, log = model.report, log_of(model)
        assert (model.n_ctx, model.device, report["threads"]) == (512, "cpu", 1)
        assert "n_batch = 64" in log and "n_ubatch = 32" in log
        assert "K (q8_0)" in log and "V (q4_0)" in log
        assert await logits_after(model, PROMPT)
    async with await load_small(files, flash_attn=False) as model:
        assert "flash_attn = disabled" in log_of(model)
        assert "K (f16)" in log_of(model)


@in_browser
async def test_warmup_runs_the_model_while_it_loads(files):
    async def operations(**options):
        async with await load_small(files, **options) as model:
            return model.report["kernels"]["operations"]

    assert await operations(warmup=True) > await operations(warmup=False)


@in_browser
async def test_each_rope_and_yarn_option_moves_the_logits(files):
    plain = await logits(files)
    assert distance(plain, await logits(files, rope_freq_base=500)) > 0.1
    linear = await logits(files, rope_scaling_type="linear", rope_freq_scale=0.25)
    yarn = await logits(files, **YARN)
    assert distance(plain, linear) > 0.1 and distance(linear, yarn) > 0.1
    for change in (
        {"yarn_orig_ctx": 128},
        {"yarn_ext_factor": 0.3},
        {"yarn_beta_fast": 200},
        {"yarn_beta_slow": 16},
    ):
        assert distance(yarn, await logits(files, **YARN, **change)) > 0.01, change
    assert distance(plain, await logits(files, yarn_attn_factor=2)) > 0.1
    with pytest.raises(UnsupportedError, match="yarn_attn_factor"):
        await logits(files, **YARN, yarn_attn_factor=2)


@in_browser
async def test_kv_overrides_replace_metadata_of_each_type(files):
    overrides = {
        "llama.context_length": 1024,
        "llama.rope.freq_base": 500.0,
        "tokenizer.ggml.add_bos_token": True,
        "general.name": "renamed",
    }
    async with await load_small(files, kv_overrides=overrides) as model:
        log = log_of(model)
        assert "n_ctx_train = 1024" in log and "freq_base = 500.0" in log and "renamed" in log
        assert len(await model.tokenize("a", add_bos=True)) == 2


@in_browser
async def test_context_shift_goes_on_past_the_window_as_n_keep_and_n_discard_say(files):
    async def go_on(model, **options):
        prompt = list(range(100, 350))
        options |= {"max_tokens": 24, "temperature": 0, "ignore_eos": True, "cache_prompt": False}
        reply = await model.create_completion(prompt, **options)
        return reply["usage"]["completion_tokens"], reply["choices"][0]["text"]

    async with await load_small(files, n_ctx=256) as model:
        assert (await go_on(model))[0] <= 6
    shifting = load_small(files, n_ctx=256, context_shift=True)
    async with await shifting as model:
        replies = [await go_on(model, **o) for o in ({}, {"n_keep": 200}, {"n_discard": 20})]
    assert [count for count, _ in replies] == [24] * 3 and len(set(replies)) == 3


@in_browser
async def test_swa_full_lets_a_sliding_window_model_reuse_an_old_prefix(files):
    async def reused(**options):
        async with await load_small(files, "gemma", **options) as model:
            await model.create_completion(PROMPT * 7, max_tokens=1)
            reply = await model.create_completion([*PROMPT, 19], max_tokens=1)
            return reply["timings"]["cache_n"]

    assert (await reused(), await reused(swa_full=True)) == (0, 100)


@pytest.mark.parametrize(
    ("options", "prompt"),
    [
        ({"chat_template": "{{ messages[0].content | upper }}!"}, "HELLO!"),
        ({"chat_template": "zephyr"}, "<|user|>\nHello<|endoftext|>\n<|assistant|>\n"),
        ({"jinja": False}, "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"),
    ],
)
@in_browser
async def test_another_template_makes_the_prompt_and_has_no_tools(files, options, prompt):
    async with await load_small(files, **options) as model:
        assert await prompt_of(model) == prompt
        with pytest.raises(UnsupportedError, match="tools"):
            await model.create_chat_completion(HELLO, tools=[TOOL])


@in_browser
async def test_lora_scales_apply_at_load_and_in_a_request(files):
    plain, half = await logits(files), await logits(files, lora=[(files["lora"], 0.5)])
    assert distance(plain, half) > 0.1
    adapters = [(files["lora"], 0.25)] * 2
    async with await load_small(files, lora=adapters) as model:
        assert distance(half, await logits_after(model, PROMPT)) < 0.1
        assert distance(plain, await logits_after(model, PROMPT, lora_scales=[0, 0])) < 1e-4
        assert distance(half, await logits_after(model, PROMPT, lora_scales=[0, 0.5])) < 1e-4
        with pytest.raises(OptionError, match="lora_scales"):
            await logits_after(model, PROMPT, lora_scales=[1, 1, 1])


@in_browser
async def test_draft_limits_bound_the_guesses(files):
    async def guesses(**options):
        options = {"draft_model": files["llama"], "draft_p_min": 0} | options
        async with await load_small(files, **options) as model:
            reply = await model.create_completion(PROMPT, max_tokens=25, top_k=1, ignore_eos=True)
        return reply["timings"].get("draft_n_accepted", 0)

    assert 0 < await guesses(draft_max=1) <= 12 < await guesses(draft_max=7)
    assert await guesses(draft_p_min=0.99) == 0
    assert await guesses(draft_max=40, draft_min=30) == 0


@in_browser
async def test_a_processor_runs_once_a_token_beside_a_draft(files):
    lengths = []

    def every_third(input_ids, scores):
        lengths.append(len(input_ids))
        scores[300] += 0 if len(input_ids) % 3 else 100

    options = {"max_tokens": 12, "top_k": 1, "ignore_eos": True, "logits_processor": [every_third]}
    alone = await (await shared_model(files["llama"])).create_completion(PROMPT, **options)
    drafting = llamatab.load(files["llama"], draft_model=files["llama"], draft_p_min=0)
    async with await drafting as model:
        drafted = await model.create_completion(PROMPT, **options)
    assert drafted["choices"] == alone["choices"] and drafted["timings"]["draft_n"] > 0
    assert lengths == list(range(100, 112)) * 2


def asking_about(kind, data):
    return [{"role": "user", "content": [{"type": kind, "data": data}, "What is it?"]}]


@pytest.fixture
def pictures():
    def square(colour):
        Image.new("RGB", (128, 128), colour).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    return [square("red"), square("blue")]


@in_browser
async def test_image_limits_set_how_many_tokens_a_picture_takes(files, pictures):
    red, blue = (asking_about("image", picture) for picture in pictures)
    with pytest.raises(UnsupportedError, match="mmproj"):
        await (await shared_model(files["llama"])).create_chat_completion(red)

    async def prompt_tokens(model):
        return (await model.create_chat_completion(red, max_tokens=1))["usage"]["prompt_tokens"]

    async with await load_small(files, mmproj=files["eyes"]) as model:
        assert distance(await logits_after(model, red), await logits_after(model, blue)) > 0.1
        with pytest.raises(LlamatabError, match="image"):
            await model.create_chat_completion(asking_about("image", pictures[0][:40]))
        natural = await prompt_tokens(model)
        assert await model.count_tokens(red) == natural
    for limit, sign in (({"image_max_tokens": 16}, -1), ({"image_min_tokens": 144}, 1)):
        async with await load_small(files, mmproj=files["eyes"], **limit) as model:
            assert (await prompt_tokens(model) - natural) * sign > 40


def samples(pitch):
    return [int(20_000 * math.sin(step * pitch)) for step in range(16_000)]


def tone(pitch):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(struct.pack("<16000h", *samples(pitch)))
    return asking_about("audio", file.getvalue())


def with_crc(data, polynomial, bits):
    crc = 0
    for byte in data:
        crc ^= byte << bits - 8
        for _ in range(8):
            crc = (crc << 1) ^ (polynomial | 1 << bits) * (crc >> bits - 1)
    return data + crc.to_bytes(bits // 8)


def flac_tone(pitch):
    """The same second of sound as FLAC, in one frame that is not compressed."""
    layout = 16_000 << 44 | 15 << 36 | 16_000  # rate, one channel, 16 bits, length
    info = b"fLaC\x80\0\0\x22" + struct.pack(">2H6xQ16x", 16_000, 16_000, layout)
    header = with_crc(b"\xff\xf8\x70\x08\0" + struct.pack(">H", 15_999), 0x07, 8)
    frame = with_crc(header + b"\x02" + struct.pack(">16000h", *samples(pitch)), 0x8005, 16)
    return asking_about("audio", info + frame)


@in_browser
async def test_sound_reaches_the_model_through_its_projector(files):
    async with await load_small(files, mmproj=files["ears"]) as model:
        assert model.capabilities.audio and not model.capabilities.images
        low, high = await logits_after(model, tone(0.1)), await logits_after(model, tone(1))
        assert distance(low, high) > 0.01
        assert distance(low, await logits_after(model, flac_tone(0.1))) < 0.001


@in_browser
async def test_yarn_reaches_past_the_trained_context(files):
    async with await load_small(files, "brief", n_ctx=1024, **YARN) as model:
        reply = await model.create_completion(PROMPT * 6, max_tokens=2, ignore_eos=True)
        assert (model.n_ctx, reply["usage"]["total_tokens"]) == (1024, 602)


@in_browser
async def test_a_companion_made_for_another_model_is_refused(files):
    with pytest.raises(LlamatabError, match="vocabulary"):
        await load_small(files, draft_model=files["wordy"])
    with pytest.raises(LlamatabError, match=r"(?i)lora"):
        await load_small(files, lora=files["other_lora"])
