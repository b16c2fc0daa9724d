"""A model's description, as a line and as a table."""

from llamatab.formats.sizes import format_size
from llamatab.store import ModelInfo

from ...ui.html import Html
from ...ui.widgets import facts

_KINDS = {"model": "Not for chat", "projector": "Projector", "lora": "LoRA adapter"}


def _parameters(info: ModelInfo) -> str:
    for unit, scale in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if info.parameters >= scale:
            return f"{info.parameters / scale:.3g}{unit}"
    return str(info.parameters)


def summary(info: ModelInfo | None, file_size: int) -> str:
    words = []
    if info:
        kind = "" if info.can_chat else _KINDS[info.kind]
        words = [kind, f"{_parameters(info)} parameters", info.quantization]
    return " · ".join(filter(None, [*words, format_size(file_size) if file_size else ""]))


def table(info: ModelInfo) -> Html:
    rows = {
        "Architecture": info.architecture,
        "Context": f"{info.n_ctx_train:,} tokens" if info.n_ctx_train else "",
        "Vocabulary": f"{info.n_vocab:,} tokens" if info.n_vocab else "",
        "Chat template": "Included" if info.chat_template else "None",
        "Memory": f"About {format_size(info.estimate_memory())}",
        "Licence": info.license or "Not stated in the file",
    }
    return facts(rows.items())
