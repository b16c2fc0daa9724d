"""One running engine's KV cache, as `lanes.Cache`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .instance import Instance
from .lanes import Move, Run
from .setup import Setup

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A batch's logits are held four times over on their way to Python.
_MOST_LOGITS = 2**23
# llama.cpp's classes of cache. The others hold a recurrent state, or are not known to us.
_PLAIN, _SLIDING = "llama_kv_cache", "llama_kv_cache_iswa"
_FLOAT_TYPES = ("f16", "f32")


class LaneCache:
    def __init__(self, instance: Instance, setup: Setup) -> None:
        self._instance = instance
        self._command = instance.worker.command
        self._n_vocab: int = instance.loaded["n_vocab"]
        report, options = instance.report, setup.options
        self.is_plain: bool = report["cache"]["kind"] == _PLAIN
        """Whether a further sequence takes no memory but its own tokens' cells."""
        self.rewinds: bool = report["cache"]["kind"] in (_PLAIN, _SLIDING)
        self.cells: int = report["cache"]["cells"]
        self.batch_size: int = report["n_ubatch"]
        self.most_outputs = max(_MOST_LOGITS // self._n_vocab, 1)
        self.is_exact: bool = (
            report["kernels"]["active"]
            and not report["offloaded_layers"]
            and options.get("flash_attn", True)
            and all(options.get(f"cache_type_{half}", "f16") in _FLOAT_TYPES for half in "kv")
        )
        """Whether our kernels do all the work, so that a batch does not change the logits."""
        # The server may move the cells of its sequence, or have filled them under other scales.
        self._shares = not (options.get("context_shift") or setup.loras or setup.draft)

    @property
    def failed_on_gpu(self) -> bool:
        return self._instance.failed_on_gpu

    async def arrange(self, moves: Sequence[Move]) -> list[int]:
        return list(await self._command("arrange", [list(move) for move in moves]))

    async def borrow(self, lane: int, tokens: Sequence[int], least: int) -> int:
        if self._instance.at_home or not self._shares:
            return 0
        return int(await self._command("borrow", {"lane": lane, "tokens": tokens, "least": least}))

    async def bequeath(self, lane: int, tokens: Sequence[int]) -> None:
        if self._shares:
            await self._replace_home("bequeath", {"lane": lane, "tokens": tokens})

    async def evict(self) -> None:
        await self._replace_home("evict", None)

    async def _replace_home(self, command: str, value: object) -> None:
        if not self._instance.at_home:
            done = self._command(command, value)
            await self._instance.kv_cache.switch_to(None)
            await done

    async def decode(self, runs: Sequence[Run]) -> NDArray[np.float32] | None:
        import numpy as np

        batch = {"runs": [run._asdict() for run in runs], "vocabSize": self._n_vocab}
        logits = await self._command("decode", batch | {"exact": self.is_exact})
        if logits is None:
            return None
        return np.frombuffer(logits, np.float32).reshape(-1, self._n_vocab)
