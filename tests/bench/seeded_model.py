"""A true Q4_K_M. SmolLM2's widths are no multiple of 256, so its "Q4_K_M" is mostly other types."""

import tempfile
from pathlib import Path

import gguf
import numpy as np

from llamatab.site.models import convert
from tests.support.models import tensor_shapes, tokenizer_path, write_tokenizer
from tests.support.weights import random_weights

VOCABULARY, WIDTH, FEED_FORWARD, LAYERS, HEADS, KEY_HEADS = 49152, 1024, 2816, 8, 16, 4


def weight_type(tensor: str) -> gguf.GGMLQuantizationType:
    """llama-quantize gives six bits to the output and to two matrices in half of the layers."""
    finer = tensor == "token_embd.weight"
    if tensor.endswith(("attn_v.weight", "ffn_down.weight")):
        finer = int(tensor.split(".")[1]) % 2 == 0
    return gguf.GGMLQuantizationType["Q6_K" if finer else "Q4_K"]


def _beyond_ascii() -> list[int]:
    """Tokens that must never win: unmodified wllama crashes on half a character."""
    vocabulary = convert.read_json(tokenizer_path())["model"]["vocab"]
    return [token for text, token in vocabulary.items() if not text.lstrip("Ġ").isascii()]


def write_q4_k_m(folder: Path) -> Path:
    """140 million seeded weights, about the size of the other benchmark models."""
    out = folder / "seeded-q4_k_m.gguf"
    config = {
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 8192,
        "hidden_size": WIDTH,
        "intermediate_size": FEED_FORWARD,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "rms_norm_eps": 1e-5,
    }
    shapes = tensor_shapes(VOCABULARY, WIDTH, FEED_FORWARD, LAYERS, WIDTH // HEADS * KEY_HEADS)
    random = np.random.default_rng(0)
    with convert.gguf_file(out, "llama") as writer, tempfile.TemporaryDirectory() as tokenizer:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
        convert.add_llama_shape(writer, config)
        write_tokenizer(Path(tokenizer), VOCABULARY)
        convert.add_tokenizer(writer, Path(tokenizer), n_vocab=VOCABULARY)
        for name, shape in shapes.items():
            if len(shape) == 1:
                writer.add_tensor(name, np.ones(shape, np.float32))
            else:
                kind = weight_type(name)
                weights = random_weights(kind, shape, random, WIDTH**-0.5)
                if name == "token_embd.weight":
                    weights[_beyond_ascii()] = 0
                writer.add_tensor(name, weights, raw_dtype=kind)
    return out
