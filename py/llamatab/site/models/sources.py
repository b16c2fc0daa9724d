"""Turns what a publisher names as a model into GGUF files on this machine.

Downloads and conversions are kept in the user's cache folder, and are reused with no network.
"""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from llamatab.errors import ModelError
from llamatab.formats.gguf.header import check_magic
from llamatab.formats.gguf.shards import siblings
from llamatab.site.cache import cache_dir
from llamatab.store import hub_files
from llamatab.store.hub_files import HUB_URL, Reference

STARTER = "smollm2-360m-instruct-q8_0"
_STARTER_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
_BARE_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)(:.+)?", re.IGNORECASE)
_DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


class Obtained(NamedTuple):
    model: Path
    """For a split model this is the first shard, and the others lie beside it."""
    projector: Path | None = None


def obtain(source: str | Path) -> Path:
    return obtain_with_projector(source).model


def obtain_with_projector(source: str | Path) -> Obtained:
    """The files for a path, a URL, `STARTER`, or a place on the hub as a browser reads it."""
    text = str(source)
    path = Path(text).expanduser()
    if "://" not in text and path.is_file():
        return Obtained(_checked([path.with_name(name) for name in siblings(path.name)]))
    if "://" not in text and path.is_dir():
        raise ModelError(f"{text} is a folder. Name the .gguf file inside it.")
    if text == STARTER:
        return _starter()
    reference = hub_files.parse(text, _endpoint())
    if reference is None and _BARE_REPOSITORY.fullmatch(text):
        reference = hub_files.parse(f"hf:{text}", _endpoint())
    if reference:
        return _remembered(reference) or _from_repository(reference)
    if text.startswith(("http://", "https://")):
        return Obtained(_from_url(text))
    raise ModelError(
        f"There is no file {text}. Give the path or URL of a GGUF file, "
        "or a Hugging Face repository as hf:owner/repo[:quant]."
    )


def hub_file(repo: str, name: str, sha256: str | None = None, revision: str = "main") -> Path:
    """One file of a Hugging Face repository. Its other files land in the same folder."""
    folder = _folder(Reference(repo, revision=revision))
    if Path(name).anchor or ".." in Path(name).parts:
        raise ModelError(f"{repo} lists the file {name!r}, which is not a path inside it.")
    if not (folder / name).is_file():
        from llamatab.site.models import download  # huggingface_hub is slow to import

        download.from_hub(_endpoint(), Reference(repo, name, revision), folder / name, sha256)
    return folder / name


def _starter() -> Obtained:
    published = Reference(f"{_STARTER_REPOSITORY}-GGUF", "Q8_0")
    original = Reference(_STARTER_REPOSITORY, "Q8_0")
    try:
        return _remembered(published) or _remembered(original) or _from_repository(published)
    except ModelError:
        _say(f"{published.repo} cannot be reached, so the starter is converted from safetensors.")
        return _from_repository(original)


def _from_url(url: str) -> Path:
    parts = urlsplit(url)
    directory, _, last = parts.path.rpartition("/")
    urls = [parts._replace(path=f"{directory}/{name}").geturl() for name in siblings(last)]
    folder = cache_dir() / "downloads" / hashlib.sha256(urls[0].encode()).hexdigest()[:16]
    name = re.sub(r"[^\w.+-]", "-", unquote(last)).strip(".") or "model"
    paths = [folder / n for n in siblings(name if hub_files.is_gguf(name) else f"{name}.gguf")]
    for address, path in zip(urls, paths, strict=True):
        if not path.is_file():
            from llamatab.site.models import download

            download.from_url(_endpoint(), address, path)
    return paths[0]


def _from_repository(reference: Reference) -> Obtained:
    from llamatab.site.models import download

    sizes, sums = download.listing(_endpoint(), reference)

    def fetch(name: str) -> Path:
        return hub_file(reference.repo, name, sums[name], reference.revision)

    weights = [name for name in sizes if re.fullmatch(r"model[\w-]*\.safetensors", name)]
    if weights and not any(map(hub_files.is_gguf, [*sizes, reference.choice])):
        from llamatab.site.models import convert  # NumPy is slow to import

        quantization, title = (reference.choice or "Q8_0").upper(), reference.repo.split("/")[1]
        for name in sizes.keys() & _DESCRIPTION:
            fetch(name)
        convert.check_convertible(folder := _folder(reference), quantization)
        for name in weights:
            fetch(name)
        terms = download.license_of(_endpoint(), reference)
        _say(f"Converting {title} to {quantization}")
        out = folder / f"{title}-{quantization}.gguf".lower()
        convert.convert(folder, out, quantization=quantization, name=title, license=terms)
        chosen = [out.name]
    else:
        shards, projector = hub_files.choose(reference, sizes)
        for name in filter(None, [*shards, projector]):
            fetch(name)
        chosen = [shards[0], *filter(None, [projector])]
    _choice_file(reference).write_text("\n".join(chosen), "utf-8")
    return Obtained(*(_folder(reference) / name for name in chosen))


def _endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", HUB_URL).rstrip("/")


def _folder(reference: Reference) -> Path:
    revision = "" if reference.revision == "main" else f"@{quote(reference.revision, safe='')}"
    return cache_dir() / "hub" / (reference.repo.lower() + revision)


def _choice_file(reference: Reference) -> Path:
    """Names the files that a source led to, so that the same source needs no listing again."""
    return _folder(reference) / f"{quote(reference.choice or 'default', safe='')}.choice".lower()


def _remembered(reference: Reference) -> Obtained | None:
    choice = _choice_file(reference)
    names = choice.read_text("utf-8").splitlines() if choice.exists() else []
    if names and all((choice.parent / s).is_file() for name in names for s in siblings(name)):
        return Obtained(*(choice.parent / name for name in names))
    return None


def _checked(shards: list[Path]) -> Path:
    for path in shards:
        if not path.is_file():
            raise ModelError(f"The shard {path} is missing. Put all shards in one folder.")
        with path.open("rb") as file:
            check_magic(str(path), file.read(64))
    return shards[0]


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
