"""Real models at work: vision, embeddings, reranking, an adapter, a draft model and a tool."""

import base64
import io
import json
import math
import struct
import subprocess
from typing import Literal

import pytest
from openai.types import CreateEmbeddingResponse
from PIL import Image, ImageDraw

import llamatab
from llamatab.errors import LlamatabError
from llamatab.tools import Toolbox
from tests.support import task_models
from tests.support.browser import MODEL, in_browser, shared_model
from tests.support.models import STARTER, model_path
from tests.support.puppets import distance, logits_after
from tests.support.seeded_models import smollm2_lora

TEXTS = ["A cat sleeps on the sofa.", "The kitten is napping.", "Taxes rose by 3% in Zürich."]


@pytest.fixture(scope="module")
def embedder(server):
    return server.share(task_models.minilm_embedder())


@pytest.fixture
def reranker(server):
    return server.share(task_models.minilm_reranker())


@pytest.fixture
def vision(server):
    return server.share(task_models.smolvlm()), server.share(task_models.smolvlm_projector())


@pytest.fixture
def adapter(server):
    return server.share(smollm2_lora())


@pytest.fixture
def larger(server):
    return server.share(model_path(STARTER))


@pytest.fixture
def red_circle():
    picture = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(picture).ellipse((48, 48, 208, 208), fill="red")
    picture.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def vectors(reply):
    return [entry["embedding"] for entry in reply["data"]]


async def embed(source, texts):
    return await (await shared_model(source, embeddings=True)).create_embedding(texts)


def test_embeddings_match_native_llama_cpp(harness, embedder):
    command = ["llama-embedding", "-m", task_models.minilm_embedder(), "-p", "\n".join(TEXTS)]
    command += ["--embd-output-format", "array", "-t", "1"]
    native = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    reply = harness.call(embed, source=embedder, texts=TEXTS)
    CreateEmbeddingResponse.model_validate(reply, strict=True)
    cat, kitten, taxes = ours = vectors(reply)
    assert min(cosine(a, b) for a, b in zip(ours, native, strict=True)) >= 0.99
    assert cosine(cat, kitten) > 0.4 > 0.2 > cosine(cat, taxes)


@in_browser
async def test_base64_normalisation_and_a_text_that_is_too_long(embedder):
    model = await shared_model(embedder, embeddings=True)
    with pytest.raises(LlamatabError, match="512"):
        await model.create_embedding("word " * 600)
    [floats] = vectors(await model.create_embedding(TEXTS[0]))
    [packed] = vectors(await model.create_embedding(TEXTS[0], encoding_format="base64"))
    assert struct.unpack("<384f", base64.b64decode(packed)) == pytest.approx(floats, abs=1e-6)
    [raw] = vectors(await model.create_embedding(TEXTS[0], normalize=False))
    assert math.hypot(*floats) == pytest.approx(1, abs=1e-4) and math.hypot(*raw) > 2


@in_browser
async def test_each_pooling_type_is_what_its_name_says(embedder):
    async def pooled(pooling):
        async with await llamatab.load(embedder, pooling_type=pooling, n_threads=1) as model:
            return vectors(await model.create_embedding(TEXTS[0], normalize=False))[0]

    tokens = await pooled("none")
    mean = [sum(column) / len(tokens) for column in zip(*tokens, strict=True)]
    for pooling, expected in {"mean": mean, "cls": tokens[0], "last": tokens[-1]}.items():
        assert await pooled(pooling) == pytest.approx(expected, abs=1e-3), pooling


@in_browser
async def test_rerank_puts_the_answer_first(reranker):
    documents = [
        "Bananas are rich in potassium.",
        "Berlin is well known for its museums.",
        "Berlin has a population of about 3.7 million people.",
    ]
    async with await llamatab.load(reranker, pooling_type="rank") as model:
        query = "How many people live in Berlin?"
        ranked = (await model.rerank(query, documents))["results"]
        assert [result["index"] for result in ranked] == [2, 1, 0]
        assert (await model.rerank(query, documents, top_n=1))["results"] == ranked[:1]


@in_browser(timeout=180)
async def test_smolvlm_describes_a_drawn_picture(vision, red_circle):
    picture = {"type": "image_url", "image_url": {"url": red_circle}}
    async with await llamatab.load(vision[0], mmproj=vision[1], n_ctx=512) as model:
        for question, word in [("Describe the shape.", "circle"), ("What color is it?", "red")]:
            messages = [{"role": "user", "content": [picture, {"type": "text", "text": question}]}]
            reply = await model.create_chat_completion(messages, max_tokens=12, temperature=0)
            assert word in reply["choices"][0]["message"]["content"].lower()
    assert reply["timings"]["cache_n"] > 64, "the picture was encoded twice"


@in_browser
async def test_a_lora_changes_the_logits_and_at_scale_zero_does_not(adapter):
    plain = await logits_after(await shared_model())
    async with await llamatab.load(MODEL, lora=[(adapter, 0)], n_ctx=256) as model:
        assert distance(plain, await logits_after(model)) < 1e-4
        assert distance(plain, await logits_after(model, lora_scales=[1])) > 0.5


@in_browser(timeout=120)
async def test_the_135m_model_drafts_for_the_360m(larger):
    async with await llamatab.load(larger, draft_model=MODEL, n_ctx=256) as model:
        reply = await model.create_completion("Monday, Tuesday,", max_tokens=10, temperature=0)
    assert reply["choices"][0]["text"].startswith(" Wednesday, Thursday, Friday, Saturday")
    assert 3 < reply["timings"]["draft_n_accepted"] <= reply["timings"]["draft_n"]


@in_browser
async def test_a_forced_call_runs_a_function_and_its_result_reaches_the_next_turn():
    asked = []

    def get_password(door: Literal["front", "back"]) -> str:
        """Look up a door's password."""
        asked.append(door)
        return "The password is pineapple."

    model = await shared_model()
    question = [{"role": "user", "content": "What is the password of the front door?"}]
    forced = {"type": "function", "function": {"name": "get_password"}}
    call, result, answer = await Toolbox([get_password]).run(
        model, question, tool_choice=forced, temperature=0, max_tokens=48
    )
    assert asked == ["front"] and result["tool_call_id"] == call["tool_calls"][0]["id"]
    assert "pineapple" in answer["content"]
