"""Everything that is decided before the engine starts: files, build, device and sizes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from ... import store
from ...environment import current
from ...errors import ModelError, OptionError, UnsupportedError
from ...formats.gguf.header import DEFAULT_ALIGNMENT
from ...store.info import COMPAT_HEAP, ENGINE_HEAP
from ...store.memory import CPU_BATCH, GPU_BATCH, Footprint, Settings, checkpoints
from .. import device
from .context_size import choose_context
from .load_params import LONGEST_EMBEDDED_TEXT, load_params, past_training

if TYPE_CHECKING:
    from ...platform.engines import Features
    from ...progress import OnProgress
    from ...store.info import Fit, ModelInfo

_VOCABULARY_SLACK = 128  # llama.cpp's allowance for padding
_PROJECTOR_OPTIONS = ("image_min_tokens", "image_max_tokens", "mmproj_offload")


@dataclass(frozen=True, kw_only=True)
class Setup:
    info: ModelInfo
    options: Mapping[str, Any]
    """The caller's options, with the context size and the threads filled in."""
    shards: list[Any]
    projector: Any | None
    loras: list[tuple[Any, float]]
    draft: list[Any]
    is_aligned: bool
    """Whether the weights lie in their files as they must in memory."""
    gpu_layers: int
    compat: bool
    features: Features
    cpu_fit: Fit
    """Whether all of it should fit on the CPU, which is where a load ends up failing."""
    notices: list[str]

    @property
    def suspends(self) -> bool:
        """Whether the sampling hook waits by suspending, for want of shared memory."""
        return not self.features.isolated and not self.compat

    @property
    def maps_files(self) -> bool:
        """Whether the heap gets whole files. On a GPU, that would keep the weights twice."""
        return self.is_aligned and not self.gpu_layers

    def on_cpu(self) -> Setup:
        return replace(self, gpu_layers=0)

    def files(self) -> tuple[list[Any], dict[str, Any]]:
        """The files that wllama names itself, and by name those that it does not know of."""
        blobs = [*self.shards, *([self.projector] if self.projector else [])]
        loras = {f"lora-{index}.gguf": blob for index, (blob, _) in enumerate(self.loras)}
        return blobs, loras | dict(zip(self._draft_names(), self.draft, strict=True))

    def params(self) -> dict[str, Any]:
        options = {**self.options, "n_gpu_layers": self.gpu_layers, "lora": self.loras}
        settings = Settings(**_memory_settings(self.options, self.gpu_layers, self.projector))
        if not (options.get("embeddings") or "n_batch" in options):
            options["n_ubatch"] = settings.batch
        options["n_ctx_checkpoints"], _ = checkpoints(self.info.footprint or Footprint(), settings)
        return load_params(
            options | past_training(options, self.info),
            lora_paths=[f"/models/lora-{index}.gguf" for index in range(len(self.loras))],
            draft_path=f"/models/{self._draft_names()[0]}" if self.draft else None,
            template=self.info.chat_template,
        )

    def _draft_names(self) -> list[str]:
        count = len(self.draft)
        return [f"draft-{index + 1:05}-of-{count:05}.gguf" for index in range(count)]


def default_threads(cores: int) -> int:
    """Past four, logical cores are mostly second threads or slow cores, which gain little."""
    return min(cores, max(4, cores // 2), 8)


def _batch_size(options: Mapping[str, Any], *, is_large: bool) -> int:
    """How many tokens will be computed at once."""
    if options.get("embeddings"):
        return int(options.get("n_ubatch") or options.get("n_batch") or LONGEST_EMBEDDED_TEXT)
    if "n_batch" in options:
        return int(options.get("n_ubatch") or min(options["n_batch"], GPU_BATCH))
    return int(options.get("n_ubatch") or (GPU_BATCH if is_large else CPU_BATCH))


def _memory_settings(options: Mapping[str, Any], layers: int, projector: object) -> dict[str, Any]:
    """The options that `ModelInfo.fit` takes, as they will be."""
    given = {field.name: options[field.name] for field in fields(Settings) if field.name in options}
    # A projector's image must fit one batch.
    batch = _batch_size(options, is_large=bool(layers) or projector is not None)
    return given | {"n_gpu_layers": layers, "n_ubatch": batch}


async def plan_setup(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Setup:
    from ...browser import wllama

    for name in ("api_key", "remote_model"):
        if name in options:
            raise OptionError(f'{name} is only for a "server:" source. Leave it out.')
    features = await wllama.features()
    compat = _needs_compat(options.get("build", "auto"), features)

    notices: list[str] = []
    infos: list[ModelInfo] = []

    limits: dict[str, Any] = {
        "heap": COMPAT_HEAP if compat else ENGINE_HEAP,
        "device_memory": (await current()).device_memory,
    }

    async def vet(info: ModelInfo) -> None:
        layers = (await device.choose(options, info)).n_gpu_layers
        choose_context(
            info, options.get("n_ctx"), _memory_settings(options, layers, None), **limits
        )

    async def fetch(wanted: Any, kind: str) -> store.ModelFiles:
        found = await store.fetch_files(wanted, on_progress=on_progress, vet=vet, compat=compat)
        if found.info.kind != kind:
            raise ModelError(
                f"{found.name} is a {found.info.kind} file, and a {kind} file is needed here. "
                "A projector goes in mmproj=, and an adapter in lora=."
            )
        notices.extend(notice for notice in found.notices if notice not in notices)
        infos.append(found.info)
        return found

    files = await fetch(source, "model")
    projector, draft = files.projector, files.draft
    loras = [(blob, 1.0) for blob in files.loras]
    if "mmproj" in options:
        projector = (await fetch(options["mmproj"], "projector")).shards[0]
    if "lora" in options:
        loras = [((await fetch(lora, "lora")).shards[0], scale) for lora, scale in options["lora"]]
    if "draft_model" in options:
        drafter = await fetch(options["draft_model"], "model")
        _check_same_vocabulary(files.info, drafter.info)
        draft = drafter.shards
    if projector is not None and options.get("context_shift"):
        raise UnsupportedError("llama.cpp cannot do context_shift with a projector. Drop one.")
    for name in _PROJECTOR_OPTIONS:
        if name in options and projector is None:
            raise OptionError(f"{name} has no effect without a projector. Set mmproj, or drop it.")

    info = files.info
    choice = await device.choose(options, info)
    notices += [choice.notice] if choice.notice else []
    threads = options.get("n_threads") or default_threads(features.cores)
    if not features.isolated and threads > 1:
        threads = 1
        notices.append(
            "Running on one thread: more need shared memory, which the browser gives only to a "
            "cross-origin isolated page."
        )
    whole = replace(info, size=sum(each.size for each in infos))
    settings = _memory_settings(options, choice.n_gpu_layers, projector)
    n_ctx, about_memory = choose_context(whole, options.get("n_ctx"), settings, **limits)
    notices += about_memory + _check_context(n_ctx, options, info)
    if not (info.chat_template or options.get("chat_template") or options.get("embeddings")):
        notices.append(f"{info.name} has no chat template, so chats use ChatML.")
    return Setup(
        info=info,
        options={**options, "n_ctx": n_ctx, "n_threads": threads},
        shards=files.shards,
        projector=projector,
        loras=loras,
        draft=draft,
        is_aligned=all(map(_is_aligned, infos)),
        gpu_layers=choice.n_gpu_layers,
        compat=compat,
        features=features,
        cpu_fit=whole.fit(n_ctx, **limits, **_memory_settings(options, 0, projector)),
        notices=notices,
    )


def _is_aligned(info: ModelInfo) -> bool:
    """GGUF's default alignment is also the one that ggml needs."""
    return int(info.metadata.get("general.alignment", 0)) % DEFAULT_ALIGNMENT == 0


def _check_same_vocabulary(model: ModelInfo, draft: ModelInfo) -> None:
    """llama.cpp would load any draft, and then never use one that fails this."""
    keys = [f"tokenizer.ggml.{key}" for key in ("model", "bos_token_id", "eos_token_id")]
    alike = all(model.metadata.get(key) == draft.metadata.get(key) for key in keys)
    if not alike or abs(model.n_vocab - draft.n_vocab) > _VOCABULARY_SLACK:
        raise ModelError(
            f"{draft.name} cannot draft for {model.name}: it has another vocabulary. "
            "Choose a smaller model of the same family."
        )


def _check_context(n_ctx: int, options: Mapping[str, Any], info: ModelInfo) -> list[str]:
    if not 0 < info.n_ctx_train < n_ctx:
        return []
    trained = f"{info.name} was trained on {info.n_ctx_train:,} tokens"
    if options.get("embeddings"):
        raise OptionError(f"n_ctx={n_ctx} is too large: {trained}. Use that, or less.")
    if any(name.startswith(("rope_", "yarn_")) for name in options):
        return []
    return [f"{trained}, and its replies will degrade past that length."]


def _needs_compat(build: str, features: Features) -> bool:
    capable = features.jspi and features.memory64
    if build == "main" and not capable:
        raise UnsupportedError(
            'build="main" needs WebAssembly JSPI and memory64, which this browser lacks. '
            'Use build="auto".'
        )
    return build == "compat" or not capable
