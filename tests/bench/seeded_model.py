"""A Q4_0 model with the shape of SmolLM2-1.7B, for machines that cannot download the real one."""

from pathlib import Path

import gguf
import numpy as np

from llamatab.site.models import convert
from tests.support import blueprints
from tests.support.weights import random_weights

_PLAN = blueprints.llama(49152, 2048, 8192, 24, (32, 32, 64))
_Q4_0 = gguf.GGMLQuantizationType.Q4_0


def write_seeded_model(folder: Path) -> Path:
    out = folder / "seeded-1.7b-q4_0.gguf"
    random, matrices = np.random.default_rng(0), {}
    with convert.gguf_file(out, "llama") as writer:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
        for key, value in (_PLAN.keys | {"context_length": 8192}).items():
            add = writer.add_float32 if isinstance(value, float) else writer.add_uint32
            add(f"llama.{key}", value)
        _add_tokenizer(writer)
        for name, shape in _PLAN.shapes.items():
            if len(shape) == 1:
                writer.add_tensor(name, np.ones(shape, np.float32))
                continue
            if shape not in matrices:
                matrices[shape] = random_weights(_Q4_0, shape, random, shape[-1] ** -0.5)
            writer.add_tensor(name, matrices[shape], raw_dtype=_Q4_0)
    return out


def _add_tokenizer(writer: gguf.GGUFWriter) -> None:
    """It reads text a byte at a time. The other tokens are numbers."""
    kind = gguf.TokenType
    tokens = {"<unk>": kind.UNKNOWN, "<s>": kind.CONTROL, "</s>": kind.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= {f"▁{number}": kind.NORMAL for number in range(len(tokens), _PLAN.vocabulary)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
