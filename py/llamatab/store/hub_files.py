"""Which files of a Hugging Face repository a source means. The browser and the site builder agree.

The choice follows llama.cpp's `-hf`, so that a source gives the same files in both programs.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

from llamatab.errors import ModelError
from llamatab.formats.gguf import shards

HUB_URL = "https://huggingface.co"

Sizes = Mapping[str, int]
"""A repository's files: bytes by path, in the hub's order."""

_REPO = r"\w[\w.-]*/\w[\w.-]*"
_SHORT_FORM = re.compile(rf"hf:({_REPO})(?::(.+))?", re.ASCII)
_LINK = re.compile(rf"/({_REPO})(?:/(blob|resolve|raw|tree)/([^/]+)(?:/(.+?))?)?/?", re.ASCII)
_QUANTIZATION = re.compile(
    r"(?<![a-z0-9])((?:UD-)?(?:(?:[IT]?Q\d|MXFP4|NVFP4)(?:_[a-z0-9]+)*|BF16|FP?16|FP?32|F8_E4M3))"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
# Projectors and draft heads. Case matters: "MTP" in a file's name marks a whole model that has
# such a head, and only a folder of that name holds heads alone.
_COMPANION = re.compile(r"(?i:mmproj)|(mtp-|dflash-|eagle3-|dspark-)[^/]*$|(^|/)MTP/")
# llama.cpp tries the first two and then takes the first file, which is often the largest.
_PREFERRED = ("Q4_K_M", "Q8_0", "Q4_0")


@dataclass(frozen=True)
class Reference:
    """A place on the hub. `choice` is a quantisation or a file's path."""

    repo: str
    choice: str = ""
    revision: str = "main"


@dataclass(frozen=True)
class Variant:
    """One model in a repository: a file, or a set of shards."""

    source: str
    quantization: str
    path: str
    size: int


def parse(source: str, endpoint: str) -> Reference | None:
    """Where on the hub an `hf:` source or a link points. None for any other source."""
    if source.startswith("hf:"):
        if match := _SHORT_FORM.fullmatch(source):
            return Reference(match[1], match[2] or "")
        raise ModelError(f"{source!r} names no repository. Write hf:owner/repo[:quantisation].")
    if source.startswith(("huggingface.co/", "hf.co/")):
        source = f"https://{source}"
    address, _, query = source.partition("#")[0].partition("?")
    for base in (endpoint, HUB_URL, "https://hf.co"):
        if address.startswith(base + "/") and (match := _LINK.fullmatch(address[len(base) :])):
            if match[1].lower().endswith(".gguf") and not match[2] and base != HUB_URL:
                return None  # a plain file on the mirror's host
            # A repository's page keeps the file that it shows in its query.
            showing = re.search(r"(?:^|&)show_file_info=([^&]+)", query)
            path = showing[1] if showing else match[4] or ""
            return Reference(match[1], unquote(path), unquote(match[3] or "main"))
    return None


def choose(reference: Reference, files: Sizes) -> tuple[list[str], str | None]:
    """The paths of the model's shards, and of its projector unless one file was named."""
    named = is_gguf(reference.choice)
    paths = shards.siblings(reference.choice if named else _model(reference, _models(files)))
    for path in paths:
        if path not in files:
            raise ModelError(f"{path} is missing from {reference.repo}. Check the name.")
    return paths, None if named else _projector(paths[0], files)


def variants(repo: str, files: Sizes) -> list[Variant]:
    """The models in a repository, the smallest first."""
    models = _models(files)
    labels = Counter(map(quantization_of, models))
    found = []
    for path in sorted(models, key=models.__getitem__):
        label = quantization_of(path)
        choice = label if label and labels[label] == 1 else path
        found.append(Variant(f"hf:{repo}:{choice}", label, path, models[path]))
    return found


def is_gguf(path: str) -> bool:
    return path.lower().endswith(".gguf")


def quantization_of(path: str) -> str:
    found = _QUANTIZATION.findall(shards.stem(path))
    return found[-1].upper().replace("FP16", "F16").replace("FP32", "F32") if found else ""


def _models(files: Sizes) -> dict[str, int]:
    """Each model's whole size, by the path of its first shard."""
    sizes: Counter[str] = Counter()
    for path, size in files.items():
        if is_gguf(path) and not _COMPANION.search(path):
            sizes[shards.siblings(path)[0]] += size
    plain = {p: size for p, size in sizes.items() if "imatrix" not in PurePosixPath(p).name.lower()}
    # A few publishers put "imatrix" in the name of every model that was quantised with one.
    return plain or {path: size for path, size in sizes.items() if quantization_of(path)}


def _model(reference: Reference, models: Sizes) -> str:
    if not models:
        raise ModelError(
            f"{reference.repo} holds no GGUF model. Look for a repository whose name ends in -GGUF."
        )
    for wanted in [reference.choice.upper()] if reference.choice else _PREFERRED:
        # As a whole word, Q4_K_XL finds UD-Q4_K_XL, and F16 does not find BF16.
        word = re.compile(rf"(^|[-./]){re.escape(wanted)}[-./]", re.IGNORECASE)
        exact = [path for path in models if quantization_of(path) == wanted]
        if found := exact or [path for path in models if word.search(path)]:
            return found[0]
    by_size = sorted(models, key=models.__getitem__)
    if not reference.choice:
        return by_size[0]
    names = ", ".join(dict.fromkeys(quantization_of(path) or path for path in by_size))
    raise ModelError(f"{reference.repo} has no {reference.choice}. Choose one of: {names}.")


def _projector(model: str, files: Sizes) -> str | None:
    """Of those beside the model or above it, the nearest, and then the closest in bits."""
    folders = PurePosixPath(model).parents

    def distance(path: str) -> tuple[int, int]:
        return folders.index(PurePosixPath(path).parent), abs(_bits(path) - _bits(model))

    projectors = [path for path in files if is_gguf(path) and "mmproj" in path.lower()]
    reachable = [path for path in projectors if PurePosixPath(path).parent in folders]
    return min(reachable, key=distance, default=None)


def _bits(path: str) -> int:
    digits = re.search(r"\d+", quantization_of(path))
    return int(digits[0]) if digits else 0
