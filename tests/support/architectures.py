"""Seeded models of the architectures that people run: tiny ones, and ones of the true sizes."""

import hashlib
import itertools
import math
import tempfile
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from llamatab.site.cache import cache_dir
from llamatab.site.models import convert
from tests.support import blueprints
from tests.support.models import tokenizer_path, write_tokenizer
from tests.support.weights import random_weights

_SMALL = (1024, 64)  # the vocabulary and the width
TINY = {
    "gemma3": blueprints.gemma3(*_SMALL, 128, 6, (2, 1, 32), window=16),
    "gemma4": blueprints.gemma4(*_SMALL, 128, 10, (2, 1, 32), window=16, shared=5, per_layer=32),
    "qwen35": blueprints.qwen35(*_SMALL, 128, 4, (2, 1, 64), delta_heads=(4, 2, 32)),
    "lfm2": blueprints.lfm2(*_SMALL, 128, 3, (2, 1, 32), attending=[1]),
    "mamba2": blueprints.mamba2(*_SMALL, 2, state=16, head=32),
    "gpt-oss": blueprints.gpt_oss(*_SMALL, 128, 2, (4, 2, 32), experts=(4, 2), window=16),
    "deepseek2": blueprints.deepseek2(*_SMALL, 128, 2, (2, 16, 32), experts=(4, 2), rank=64),
}
# The sizes in each model's published config.json, and the number of merges in its tokenizer.
TRUE_SIZE = {
    "llama-3.1-8b": (blueprints.llama(128256, 4096, 14336, 32, (32, 8, 128)).untied(), 280147),
    "gemma-3-4b": (blueprints.gemma3(262144, 2560, 10240, 34, (8, 4, 256), window=1024), 0),
    "gemma-4-e2b": (
        blueprints.gemma4(
            262144, 1536, 6144, 35, (8, 1, 256), window=512, shared=20, per_layer=256
        ),
        514906,
    ),
    "qwen3.5-4b": (
        blueprints.qwen35(248320, 2560, 9216, 32, (16, 4, 256), delta_heads=(32, 16, 128)),
        247587,
    ),
    "lfm2.5-1.2b": (
        blueprints.lfm2(65536, 2048, 8192, 16, (32, 8, 64), attending=[2, 5, 8, 10, 12, 14]),
        63683,
    ),
}
_SMOLLM_TOKENS = 49152
_DISTINCT_ROWS = 61


def tiny(architecture: str) -> Path:
    """An F32 model with the first 1,024 tokens of SmolLM2. Its greedy text is ASCII nonsense."""
    plan = TINY[architecture].untied()
    out = _cached_path(f"tiny-{architecture}")
    if not out.exists():
        random = np.random.default_rng(0)
        with convert.gguf_file(out, architecture) as writer:
            _describe(writer, plan, context=2048)
            for name, shape in plan.shapes.items():
                values = _random_values(name, shape, random)
                if name == "output.weight":
                    values[_unprintable(plan.vocabulary)] = 0
                writer.add_tensor(name, values)
    return out


def true_size(name: str, *, weights: bool = False) -> Path:
    """A Q4_K_M of one of `TRUE_SIZE`.

    Its matrices repeat a few seeded rows if `weights` is set. Otherwise they are zero, and take
    no room on the disk.
    """
    out = _cached_path(name if weights else f"{name}-empty")
    if not out.exists():
        write_large(out, *TRUE_SIZE[name], weights=weights)
    return out


def write_large(out, plan, merges, *, weights):
    out.parent.mkdir(parents=True, exist_ok=True)
    unfinished = out.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, plan.architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    _describe(writer, plan, context=131072, merges=merges)
    tensors = []
    for name, shape in plan.shapes.items():
        kind = _k_type(name, plan)
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = math.prod(shape) // block * block_bytes
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=kind)
        tensors.append((name, shape, kind, size))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    random = np.random.default_rng(0)
    with unfinished.open("r+b") as file:
        end = file.seek(0, 2)
        for name, shape, kind, size in tensors:
            end = file.seek(end + -end % gguf.GGUF_DEFAULT_ALIGNMENT) + size
            if kind == Type.F32:
                file.write(_random_values(name, shape, random))
            elif weights:
                rows = random_weights(kind, (_DISTINCT_ROWS, shape[-1]), random, shape[-1] ** -0.5)
                file.write(np.resize(rows, size))
        file.truncate(end)
    unfinished.rename(out)


def _cached_path(name):
    recipe = b"".join(Path(path).read_bytes() for path in (__file__, blueprints.__file__))
    return cache_dir() / "tiny" / hashlib.sha256(recipe).hexdigest()[:16] / f"{name}.gguf"


def _describe(writer, plan, *, context, merges=0):
    for key, value in (plan.keys | {"context_length": context}).items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else None
        writer.add_key_value(
            f"{plan.architecture}.{key}", value, kind or gguf.GGUFValueType.get_type(value)
        )
    with tempfile.TemporaryDirectory() as folder:
        write_tokenizer(Path(folder), min(plan.vocabulary, _SMOLLM_TOKENS))
        convert.add_tokenizer(writer, Path(folder), n_vocab=plan.vocabulary)
    # Merges take much of a large tokenizer's memory. These never apply.
    listed = writer.kv_data[0][gguf.Keys.Tokenizer.MERGES].value
    listed += itertools.islice((f"{n} §" for n in itertools.count()), max(merges - len(listed), 0))


def _k_type(name, plan):
    """llama-quantize gives six bits to the output, and to two matrices in half of the layers."""
    if plan.shapes[name][-1] % 256 or len(plan.shapes[name]) == 1:
        return Type.F32
    finer = name == ("output.weight" if "output.weight" in plan.shapes else "token_embd.weight")
    if name.endswith(("attn_v.weight", "ffn_down.weight")):
        finer = int(name.split(".")[1]) % 2 == 0
    return Type.Q6_K if finer else Type.Q4_K


def _random_values(name, shape, random):
    if "norm" in name or "rope_freqs" in name:
        return np.ones(shape, np.float32)
    values = random.standard_normal(shape, np.float32)
    if name.endswith("ssm_a"):  # the rate at which a state fades, which is slow here
        return -0.05 * np.abs(values)
    return values * np.float32(1.6 * shape[-1] ** -0.5)


def _unprintable(vocabulary):
    tokenizer = convert.read_json(tokenizer_path())
    special = [added["id"] for added in tokenizer["added_tokens"]]
    pieces = tokenizer["model"]["vocab"].items()
    others = [token for text, token in pieces if not text.lstrip("Ġ").isascii()]
    return [token for token in special + others if token < vocabulary]
