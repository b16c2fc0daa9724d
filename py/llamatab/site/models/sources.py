"""Turn what a user names as a model into a GGUF file on this machine.

Downloads and conversions are kept in the user's cache folder, and are reused with no network.
"""

from __future__ import annotations

import hashlib
import http.client
import json
import os
import re
import sys
import time
import urllib.error
import urllib.request
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from llamatab.errors import ModelError
from llamatab.formats.gguf.header import check_magic
from llamatab.formats.gguf.shards import siblings
from llamatab.formats.sizes import format_size
from llamatab.site.cache import cache_dir
from llamatab.store import hub
from llamatab.store.web import HUB_URL

STARTER = "smollm2-360m-instruct-q8_0"
_STARTER_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"

_REPOSITORY = re.compile(r"(?:hf:)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w.-]+))?")
_COMPANION = re.compile("mmproj|imatrix", re.IGNORECASE)
_DESCRIPTION_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)
_TIMEOUT_SECONDS = int(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "60"))


@dataclass(frozen=True)
class _Listing:
    files: dict[str, str | None]
    """Each path, with its SHA-256 where the hub gives one."""
    sizes: dict[str, int]
    license: str | None


def obtain(source: str | Path) -> Path:
    """Return the GGUF file for a path, a URL, `[hf:]owner/repo[:quant]` or `STARTER`.

    For a split model this is the first shard, and the others lie beside it.
    """
    text = str(source)
    if text.startswith(("http://", "https://")):
        return _from_url(text)
    path = Path(text).expanduser()
    if path.is_file():
        return _checked([path.with_name(name) for name in siblings(path.name)])
    if path.is_dir():
        raise ModelError(f"{text} is a folder. Name the .gguf file inside it.")
    if text == STARTER:
        return _starter()
    match = _REPOSITORY.fullmatch(text)
    if match is None or text.lower().endswith(".gguf"):
        raise ModelError(
            f"There is no file {text}. Give the path or URL of a GGUF file, "
            "or a Hugging Face repository as hf:owner/repo[:quant]."
        )
    return _from_repository(match["repo"], match["quant"])


def hub_file(repo: str, name: str, sha256: str | None = None) -> Path:
    """Return one file of a Hugging Face repository. Its other files land in the same folder."""
    if ".." in name.split("/") or name.startswith("/"):
        raise ModelError(f"{repo} lists the file {name!r}, which is not a path inside it.")
    url = f"{_hub()}/{repo}/resolve/main/{quote(name)}"
    return _download(url, _repository_dir(repo) / name, sha256)


def _starter() -> Path:
    published = f"{_STARTER_REPOSITORY}-GGUF"
    for repo in (published, _STARTER_REPOSITORY):
        if cached := _cached(repo, "Q8_0"):
            return cached
    try:
        return _from_repository(published, "Q8_0")
    except ModelError:
        _say(f"{published} cannot be reached, so the starter is converted from its safetensors.")
        return _from_repository(_STARTER_REPOSITORY, "Q8_0")


def _from_url(url: str) -> Path:
    parts = urlsplit(url)
    if parts.hostname == "huggingface.co":  # The address of a file's page, as people copy it.
        parts = parts._replace(path=parts.path.replace("/blob/", "/resolve/", 1))
    directory, _, last = parts.path.rpartition("/")
    urls = [parts._replace(path=f"{directory}/{name}").geturl() for name in siblings(last)]
    folder = cache_dir() / "downloads" / hashlib.sha256(urls[0].encode()).hexdigest()[:16]
    name = re.sub(r"[^\w.+-]", "-", unquote(last)).strip(".") or "model"
    names = siblings(name if name.lower().endswith(".gguf") else f"{name}.gguf")
    return _checked([_download(at, folder / to) for at, to in zip(urls, names, strict=True)])


def _from_repository(repo: str, quantization: str | None) -> Path:
    if cached := _cached(repo, quantization):
        return cached
    listing = _list_repository(repo)
    if ggufs := _model_sizes(listing.sizes):
        names = siblings(_choose(repo, ggufs, quantization))
        path = _checked([hub_file(repo, name, listing.files.get(name)) for name in names])
    else:
        path = _convert(repo, listing, (quantization or "Q8_0").upper())
    folder = _repository_dir(repo)
    _choice_file(repo, quantization).write_text(path.relative_to(folder).as_posix(), "utf-8")
    return path


def _convert(repo: str, listing: _Listing, quantization: str) -> Path:
    from .convert import check_convertible, convert  # NumPy is slow to import.

    weights = [name for name in listing.files if re.fullmatch(r"model[\w-]*\.safetensors", name)]
    if not weights:
        raise ModelError(f"{repo} holds neither GGUF nor safetensors files. Check its name.")
    folder, title = _repository_dir(repo), repo.partition("/")[2]
    for name in _DESCRIPTION_FILES:
        if name in listing.files:
            hub_file(repo, name)
    check_convertible(folder, quantization)
    for name in weights:
        hub_file(repo, name, listing.files[name])
    _say(f"Converting {title} to {quantization}")
    out = folder / f"{title}-{quantization}.gguf".lower()
    return convert(folder, out, quantization=quantization, name=title, license=listing.license)


def _model_sizes(files: dict[str, int]) -> dict[str, int]:
    """Each model's whole size, by the path of its first shard."""
    sizes: Counter[str] = Counter()
    for name, size in files.items():
        if name.lower().endswith(".gguf") and not _COMPANION.search(name):
            sizes[siblings(name)[0]] += size
    return sizes


def _choose(repo: str, sizes: dict[str, int], quantization: str | None) -> str:
    """The file that a browser would take for the same source."""
    names = sorted(sizes, key=lambda name: (sizes[name], name))
    offered = [hub.Variant(repo, hub.quantization_of(name), name, sizes[name]) for name in names]
    return hub.choose(hub.Reference(repo, quantization or ""), offered).path


def _list_repository(repo: str) -> _Listing:
    url = f"{_hub()}/api/models/{repo}?blobs=true"
    try:
        with _open(url) as response:
            card = json.load(response)
        files = {f["rfilename"]: (f.get("lfs") or {}).get("sha256") for f in card["siblings"]}
        sizes = {f["rfilename"]: int(f.get("size") or 0) for f in card["siblings"]}
    except (OSError, ValueError, KeyError, TypeError, http.client.HTTPException):
        raise ModelError(f"{url} did not answer with a list of files. Try again.") from None
    licenses = [tag.partition(":")[2] for tag in card.get("tags", []) if tag.startswith("license:")]
    return _Listing(files, sizes, licenses[0] if licenses else None)


def _hub() -> str:
    return os.environ.get("HF_ENDPOINT", HUB_URL).rstrip("/")


def _repository_dir(repo: str) -> Path:
    return cache_dir() / "hub" / repo.lower()


def _choice_file(repo: str, quantization: str | None) -> Path:
    """Names the file that a request led to, so that the same request needs no listing again."""
    return _repository_dir(repo) / f"{quantization or 'default'}.choice".lower()


def _cached(repo: str, quantization: str | None) -> Path | None:
    choice = _choice_file(repo, quantization)
    if not choice.exists():
        return None
    paths = [choice.parent / name for name in siblings(choice.read_text("utf-8"))]
    return paths[0] if all(path.is_file() for path in paths) else None


def _checked(shards: list[Path]) -> Path:
    for path in shards:
        if not path.is_file():
            raise ModelError(f"The shard {path} is missing. Put all shards in one folder.")
        _check_magic(path, str(path))
    return shards[0]


def _check_magic(path: Path, origin: str) -> None:
    with path.open("rb") as file:
        check_magic(origin, file.read(64))


def _open(url: str) -> http.client.HTTPResponse:
    request = urllib.request.Request(url, headers={"User-Agent": "llamatab"})
    if (token := os.environ.get("HF_TOKEN")) and url.startswith(f"{_hub()}/"):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        response: http.client.HTTPResponse = urllib.request.urlopen(request, None, _TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        error.close()
        gated = error.code in (401, 403)
        remedy = "Check the name, and set HF_TOKEN for a gated model" if gated else "Check the name"
        raise ModelError(f"{url} answered {error.code} {error.reason}. {remedy}.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise ModelError(f"Cannot reach {url}: {reason}. Check the address and network.") from None
    return response


def _download(url: str, path: Path, sha256: str | None = None) -> Path:
    if path.is_file():
        return path
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with _open(url) as response:
            path.parent.mkdir(parents=True, exist_ok=True)
            digest = _save(response, partial, path.name)
        if sha256 not in (None, digest):
            raise ModelError(f"{url} arrived damaged: its SHA-256 is wrong. Try again.")
        if path.suffix.lower() == ".gguf":
            _check_magic(partial, url)
        return partial.replace(path)
    except (OSError, http.client.HTTPException) as error:
        raise ModelError(f"The download of {url} failed: {error}. Try again.") from None
    finally:
        partial.unlink(missing_ok=True)


def _save(response: http.client.HTTPResponse, path: Path, label: str) -> str:
    """Copy the response to `path` while showing progress, and return its SHA-256."""
    total, done, digest = int(response.headers.get("Content-Length", 0)), 0, hashlib.sha256()
    terminal = sys.stderr.isatty()
    shown = float("-inf")
    with path.open("wb") as file:
        while block := response.read(1 << 20):
            done += file.write(block)
            digest.update(block)
            if time.monotonic() - shown > (0.2 if terminal else 5) or done == total:
                shown = time.monotonic()
                size = format_size(done) + (f" of {format_size(total)}" if total else "")
                _say(f"Downloading {label}: {size:<20}", "\r" if terminal else "\n")
    if terminal:
        _say("")
    if done < total:
        raise ConnectionError(f"the connection closed after {done:,} of {total:,} bytes")
    return digest.hexdigest()


def _say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
