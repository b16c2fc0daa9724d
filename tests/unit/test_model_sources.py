"""Obtaining and converting models on the host, from a folder served on loopback."""

import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest

from llamatab import ModelError
from llamatab.site.models import convert
from llamatab.site.models.sources import STARTER, obtain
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


class Hub:
    def __init__(self, root):
        self.root, self.requests = root, []
        requests = self.requests

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                requests.append(self.path)

            def send_header(self, name, value):
                cut = name == "Content-Length" and "cut" in self.path
                super().send_header(name, int(value) + 9 if cut else value)

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root))
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def put(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)
        return f"{self.url}/{path}"

    def publish(self, repo, files):
        listed = []
        for name, content in files.items():
            self.put(f"{repo}/resolve/main/{name}", content)
            lfs = {"sha256": hashlib.sha256(content).hexdigest()}
            listed.append({"rfilename": name, "size": len(content), "lfs": lfs})
        card = {"siblings": listed, "tags": ["license:mit"]}
        self.put(f"api/models/{repo}", json.dumps(card).encode())


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    monkeypatch.setenv("LLAMATAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    with hub.server:
        threading.Thread(target=hub.server.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.server.shutdown()
    assert not list(tmp_path.rglob("*.part"))


def test_any_shards_url_brings_all_shards_once(hub):
    urls = [hub.put(f"m-0000{n}-of-00002.gguf", b"GGUF%d" % n) for n in (1, 2)]
    first = obtain(urls[1])
    assert [path.read_bytes() for path in sorted(first.parent.iterdir())] == [b"GGUF1", b"GGUF2"]
    assert obtain(urls[0]) == first and len(hub.requests) == 2


def test_a_failed_download_is_never_kept(hub):
    with pytest.raises(ModelError, match="not a GGUF file"):
        obtain(hub.put("m.gguf", b"<html>"))
    assert obtain(hub.put("m.gguf", b"GGUF")).read_bytes() == b"GGUF"
    with pytest.raises(ModelError, match="closed after 4 of 13"):
        obtain(hub.put("cut.gguf", b"GGUF"))
    with pytest.raises(ModelError, match="404"):
        obtain(f"{hub.url}/none.gguf")


def test_a_repository_gives_the_named_or_a_sensible_quantization(hub):
    names = ["mmproj-Q4_K_M.gguf", "m-Q4_K_M.gguf", "m-IQ4_0.gguf", "m-Q8_0.gguf", "m-F16.gguf"]
    hub.publish("o/m", {name: b"GGUF" + name.encode() for name in names})
    assert obtain("o/m").name == "m-Q4_K_M.gguf"
    assert obtain("hf:o/m:q8_0").name == "m-Q8_0.gguf"
    with pytest.raises(ModelError, match=r"no Q4_0.*Q8_0"):
        obtain("hf:o/m:Q4_0")
    hub.put("o/m/resolve/main/m-F16.gguf", b"GGUF, but flipped")
    with pytest.raises(ModelError, match="SHA-256"):
        obtain("hf:o/m:F16")
    hub.requests.clear()
    assert obtain("o/m").name == "m-Q4_K_M.gguf" and hub.requests == []


def test_without_a_usual_quantization_the_smallest_is_taken_as_in_a_browser(hub):
    hub.publish("o/m", {"m-BF16.gguf": b"GGUF, and large", "m-Q5_K_M.gguf": b"GGUF"})
    assert obtain("o/m").name == "m-Q5_K_M.gguf"


def test_the_starter_is_the_publishers_file_where_there_is_one(hub):
    hub.publish("HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", {f"{STARTER}.gguf": b"GGUF"})
    assert obtain(STARTER).read_bytes() == b"GGUF"


def test_the_starter_is_otherwise_converted_once(hub, checkpoint):
    files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}
    hub.publish("HuggingFaceTB/SmolLM2-360M-Instruct", files)
    path = obtain(STARTER)
    assert path.stem == STARTER
    assert gguf.GGUFReader(path).fields["general.license"].contents() == "mit"
    hub.requests.clear()
    assert obtain(STARTER) == path and hub.requests == []


def test_an_unconvertible_model_is_refused_before_its_weights_come(hub):
    hub.publish("o/m", {"config.json": b'{"model_type": "qwen3"}', "model.safetensors": b"big"})
    with pytest.raises(ModelError, match=r"qwen3.*convert_hf_to_gguf"):
        obtain("o/m")
    assert not [path for path in hub.requests if "safetensors" in path]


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
