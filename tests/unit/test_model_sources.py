"""Obtaining and converting models on the host, from an imitation of the hub."""

import json
import shutil

import gguf
import numpy as np
import pytest

from llamatab import ModelError
from llamatab.site.builder import site_files
from llamatab.site.config import SiteConfig
from llamatab.site.models import convert
from llamatab.site.models.sources import STARTER, obtain, obtain_with_projector
from llamatab.store.catalogue import CATALOGUE
from tests.support.gguf_files import write_gguf
from tests.support.model_server import Hub, ModelServer
from tests.support.models import write_tokenizer

WIDTH, N_VOCAB = 32, 300
CONFIG = {
    "model_type": "llama",
    "vocab_size": N_VOCAB,
    "max_position_embeddings": 64,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 8,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
ROWS = np.arange(WIDTH, dtype=np.float32)[:, None].repeat(WIDTH, 1)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Part of a Llama in bfloat16: enough to see types, names and the order of rows."""
    folder = tmp_path_factory.mktemp("checkpoint")
    write_tokenizer(folder, N_VOCAB)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    tensors = {
        "model.embed_tokens.weight": np.ones((N_VOCAB, WIDTH), np.float32),
        "model.norm.weight": ROWS[:, 0].copy(),
        "model.layers.0.self_attn.q_proj.weight": ROWS,
    }
    header, data = {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + values.size * 2]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += (values.view("<u4") >> 16).astype("<u2").tobytes()
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    return folder


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    (tmp_path / "hub").mkdir()
    with ModelServer(tmp_path / "hub") as cdn, Hub(cdn) as hub:
        monkeypatch.setenv("LLAMATAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", hub.TOKEN)
        yield hub
    assert not list(tmp_path.rglob("*.part"))


def put(hub, path, content):
    (hub.folder / path).parent.mkdir(parents=True, exist_ok=True)
    (hub.folder / path).write_bytes(content)
    return f"{hub.cdn.url}/{path}"


def publish(hub, repo, files):
    for name, content in files.items():
        put(hub, f"{repo}/{name}", content)


def test_any_shards_url_brings_all_shards_once_and_no_token(hub):
    urls = [put(hub, f"m-0000{n}-of-00002.gguf", b"GGUF%d" % n) for n in (1, 2)]
    first = obtain(urls[1])
    assert [path.read_bytes() for path in sorted(first.parent.iterdir())] == [b"GGUF1", b"GGUF2"]
    assert obtain(urls[0]) == first
    assert ["authorization" in exchange.headers for exchange in hub.cdn.log] == [False, False]


def test_a_failed_download_is_never_kept_and_a_cut_one_goes_on(hub):
    with pytest.raises(ModelError, match="not a GGUF file"):
        obtain(put(hub, "m.gguf", b"<html>"))
    hub.cdn.behave("m.gguf", drop_at=[6])
    assert obtain(put(hub, "m.gguf", b"GGUF, whole")).read_bytes() == b"GGUF, whole"
    with pytest.raises(ModelError, match="404"):
        obtain(f"{hub.cdn.url}/none.gguf")


def test_a_repository_is_checked_and_then_needs_no_network(hub):
    names = ["mmproj-F16.gguf", "m-Q4_K_M.gguf", "m-IQ4_0.gguf", "sub/m-Q8_0.gguf", "m-F16.gguf"]
    publish(hub, "o/m", {name: b"GGUF" + name.encode() for name in names})
    sources = {
        "o/m": ["m-Q4_K_M.gguf", "mmproj-F16.gguf"],
        "hf:o/m:q8_0": ["m-Q8_0.gguf", "mmproj-F16.gguf"],
        "hf:o/m:sub/m-Q8_0.gguf": ["m-Q8_0.gguf"],
        f"{hub.url}/o/m/blob/main/m-IQ4_0.gguf": ["m-IQ4_0.gguf"],
    }
    for _ in ("fetched", "remembered"):
        hub.log.clear()
        for source, expected in sources.items():
            assert [path.name for path in obtain_with_projector(source) if path] == expected
    assert hub.log == []
    hub.sums["m-F16.gguf"] = "0" * 64
    for source, words in {
        "hf:o/m:Q4_0": r"no Q4_0.*Q8_0",
        "hf:o/m:F16": "SHA-256",
        "hf:o/absent": "401.*HF_TOKEN",
    }.items():
        with pytest.raises(ModelError, match=words):
            obtain(source)


def test_the_token_follows_a_rename_but_not_to_the_cdn_and_a_rate_limit_is_waited_out(hub):
    publish(hub, "o/new", {"m-Q8_0.gguf": b"GGUF"})
    hub.renamed["o/old"], hub.gated, hub.rate_limits = "o/new", {"o/new"}, [0]
    assert obtain("hf:o/old").read_bytes() == b"GGUF"
    assert hub.cdn.log
    assert not any("authorization" in exchange.headers for exchange in hub.cdn.log)


@pytest.mark.parametrize("suggestion", CATALOGUE, ids=lambda suggestion: suggestion.title)
def test_the_builder_takes_every_suggested_model(hub, suggestion):
    repo, choice = suggestion.source.split(":")[1:]
    name = choice if choice.endswith(".gguf") else f"model-{choice}.gguf"
    publish(hub, repo, {name: b"GGUF", "other-Q2_K.gguf": b"GGUF"})
    assert obtain(suggestion.source).name == name


def test_a_site_bundles_the_projector_that_comes_with_a_model(hub, tmp_path):
    write_gguf(hub.folder / "o/m/m-Q8_0.gguf", tensors=1)
    write_gguf(hub.folder / "o/m/mmproj-F16.gguf", tensors=1, architecture="clip")
    manifest = site_files(SiteConfig(models=("hf:o/m",)))["models/m-Q8_0/manifest.json"]
    roles = [file["role"] for file in json.loads(manifest.read_bytes())["files"]]
    assert roles == ["model", "projector"]


def test_the_starter_is_the_publishers_file_where_there_is_one(hub):
    publish(hub, "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", {f"{STARTER}.gguf": b"GGUF"})
    assert obtain(STARTER).read_bytes() == b"GGUF"


def test_the_starter_is_otherwise_converted_once(hub, checkpoint):
    files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}
    publish(hub, "HuggingFaceTB/SmolLM2-360M-Instruct", files)
    path = obtain(STARTER)
    assert path.stem == STARTER
    assert gguf.GGUFReader(path).fields["general.license"].contents() == "mit"
    hub.log.clear()
    assert obtain(STARTER) == path and hub.log == []


def test_an_unconvertible_model_is_refused_before_its_weights_come(hub):
    publish(hub, "o/m", {"config.json": b'{"model_type": "qwen3"}', "model.safetensors": b"big"})
    with pytest.raises(ModelError, match=r"qwen3.*convert_hf_to_gguf"):
        obtain("o/m")
    assert not hub.cdn.gets("safetensors")


def test_local_files(tmp_path):
    (tmp_path / "m-00001-of-00002.gguf").write_bytes(b"GGUF")
    for source, message in [
        (tmp_path / "m-00001-of-00002.gguf", "00002-of-00002.gguf is missing"),
        (tmp_path, "is a folder"),
        ("models/absent.gguf", "no file"),
    ]:
        with pytest.raises(ModelError, match=message):
            obtain(source)


@pytest.mark.parametrize(
    ("quantization", "embedding"), [("Q8_0", "Q8_0"), ("Q4_0", "Q8_0"), ("F16", "F16")]
)
def test_conversion(checkpoint, tmp_path, quantization, embedding):
    reader = gguf.GGUFReader(convert.convert(checkpoint, tmp_path / "m", quantization=quantization))
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    assert {name: tensor.tensor_type.name for name, tensor in tensors.items()} == {
        "token_embd.weight": embedding,
        "output_norm.weight": "F32",
        "blk.0.attn_q.weight": quantization,
    }
    query = tensors["blk.0.attn_q.weight"]
    rows = gguf.dequantize(query.data, query.tensor_type)[:8, 0]
    assert rows == pytest.approx([0, 2, 1, 3, 4, 6, 5, 7], abs=0.01)
    assert reader.fields["tokenizer.ggml.pre"].contents() == "smollm"
    assert "<|im_start|>" in reader.fields["tokenizer.chat_template"].contents()


@pytest.mark.parametrize("length", [0, 5, 100, -10])
def test_cut_weights_leave_no_file(checkpoint, tmp_path, length):
    weights = shutil.copytree(checkpoint, tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:length])
    with pytest.raises(ModelError, match="cut short"):
        convert.convert(weights.parent, tmp_path / "m.gguf")
    assert [path.name for path in tmp_path.iterdir()] == ["cut"]
