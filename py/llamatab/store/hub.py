"""The Hugging Face hub: search, a repository's quantisations, and their files and SHA-256 sums."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote, unquote, urlencode, urljoin, urlsplit

from llamatab.environment import current
from llamatab.errors import FormatError, ModelError, OptionError
from llamatab.formats.gguf import shards
from llamatab.platform.storage import Platform
from llamatab.store.records import File, Part, Record, Role
from llamatab.store.web import HUB_URL, HubSettings, Web

_SETTINGS_FORMAT = 1
_PAGE_SIZE = 20
_MAX_TREE_PAGES = 20
_REPO = r"\w[\w.-]*/\w[\w.-]*"
_SHORT_FORM = re.compile(rf"hf:({_REPO})(?::(.+))?", re.ASCII)
_LINK = re.compile(rf"/({_REPO})(?:/(blob|resolve|raw|tree)/([^/]+)(?:/(.+?))?)?/?", re.ASCII)
_QUANTIZATION = re.compile(
    r"(?<![a-z0-9])((?:UD-)?(?:[IT]?Q\d(?:_[a-z0-9]+)*|BF16|FP?16|FP?32|MXFP4))(?![a-z0-9])", re.I
)
# Q4_K_M is also llama.cpp's default.
_PREFERRED = ("Q4_K_M", "Q4_0", "Q8_0")
_PREFERRED_PROJECTORS = ("Q8_0", "F16", "BF16")


@dataclass(frozen=True)
class Repository:
    name: str
    downloads: int
    likes: int
    gated: bool


@dataclass(frozen=True)
class SearchPage:
    repositories: list[Repository]
    next_page: str | None
    """Pass it to `search` as `page` for more."""


@dataclass(frozen=True)
class Variant:
    """One model in a repository: a file, or a set of shards."""

    source: str
    quantization: str
    path: str
    size: int


@dataclass(frozen=True)
class Reference:
    """A place on the hub. `choice` is a quantisation or a file's path."""

    repo: str
    choice: str = ""
    revision: str = "main"


async def hub_settings() -> HubSettings:
    """The hub's address and the access token, as `configure_hub` left them."""
    return await _settings(await current())


async def configure_hub(*, mirror: str | None = None, token: str | None = None) -> None:
    """Set both the mirror and the access token for this site. One that is left out is cleared.

    The token goes only to the mirror given with it, or to the hub if there is no mirror.
    """
    endpoint = (mirror or "").strip().rstrip("/") or HUB_URL
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", endpoint):
        raise OptionError(f"The mirror {mirror!r} is not an address. Give one like {HUB_URL}.")
    token = (token or "").strip() or None
    if token and not re.fullmatch(r"[!-~]+", token):
        raise OptionError("The access token holds spaces or other stray characters. Copy it again.")
    text = json.dumps({"format": _SETTINGS_FORMAT, **asdict(HubSettings(endpoint, token))})
    await (await current()).database.change([], lambda: {"hub": text})


async def connect(platform: Platform) -> Web:
    return Web(platform, await _settings(platform))


async def _settings(platform: Platform) -> HubSettings:
    (texts,) = await platform.database.read("hub")
    if not texts:
        return HubSettings()
    fields = json.loads(texts[0])
    if fields.pop("format") > _SETTINGS_FORMAT:
        raise FormatError("The hub's settings were saved by a newer llamatab. Reload to update.")
    return HubSettings(**fields)


async def search(query: str, *, page: str | None = None) -> SearchPage:
    """Repositories with GGUF files whose name holds `query`, the most downloaded first."""
    web = await connect(await current())
    terms = {"search": query, "filter": "gguf", "sort": "downloads", "limit": _PAGE_SIZE}
    columns = {"expand": ["downloads", "likes", "gated"]}
    first_page = f"{web.hub.endpoint}/api/models?{urlencode(terms | columns, doseq=True)}"
    rows, next_page = await _page(web, page or first_page)
    repositories = [
        Repository(
            row["id"], _count(row, "downloads"), _count(row, "likes"), bool(row.get("gated"))
        )
        for row in rows
        if isinstance(row.get("id"), str)
    ]
    return SearchPage(repositories, next_page)


async def variants(repo: str) -> list[Variant]:
    """The models in a repository (`owner/name`), the smallest first."""
    web = await connect(await current())
    reference = parse(f"hf:{repo.removeprefix('hf:')}", web.hub.endpoint)
    assert reference
    return _variants(reference.repo, await _listing(web, reference))


def parse(source: str, endpoint: str) -> Reference | None:
    """Where on the hub an `hf:` source or a link points. None for any other source."""
    if source.startswith("hf:"):
        if match := _SHORT_FORM.fullmatch(source):
            return Reference(match[1], match[2] or "")
        raise ModelError(f"{source!r} names no repository. Write hf:owner/repo[:quantisation].")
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


async def plan(web: Web, reference: Reference) -> Record:
    """The files to fetch. A vision model's projector comes with it, unless one file is named."""
    listing = await _listing(web, reference)
    if reference.choice.lower().endswith(".gguf"):
        path, projector = reference.choice, None
    else:
        path = choose(reference, _variants(reference.repo, listing)).path
        projector = _projector(listing)
    paths: list[tuple[str, Role]] = [(shard, "model") for shard in shards.siblings(path)]
    if projector:
        paths.append((projector, "projector"))
    files = []
    for path, role in paths:
        if path not in listing:
            raise ModelError(f"{path} is missing from {reference.repo}. Check the name.")
        files.append(File(listing[path].name, role, [listing[path]]))
    origin = f"hf:{reference.repo.lower()}@{reference.revision}/{paths[0][0]}+{projector or ''}"
    return Record(shards.stem(files[0].name), origin, [], files)


def choose(reference: Reference, offered: list[Variant]) -> Variant:
    if not offered:
        raise ModelError(
            f"{reference.repo} holds no GGUF model. Look for a repository whose name ends in "
            f"-GGUF, or convert this one with: llamatab site --model {reference.repo}"
        )
    for wanted in [reference.choice.upper()] if reference.choice else _PREFERRED:
        for variant in offered:
            if variant.quantization == wanted or variant.path.upper().startswith(f"{wanted}/"):
                return variant
    if not reference.choice:
        return offered[0]
    names = ", ".join(dict.fromkeys(variant.quantization or variant.path for variant in offered))
    raise ModelError(f"{reference.repo} has no {reference.choice}. Choose one of: {names}.")


def quantization_of(path: str) -> str:
    found = _QUANTIZATION.findall(shards.stem(path))
    return found[-1].upper().replace("FP16", "F16").replace("FP32", "F32") if found else ""


def _variants(repo: str, listing: dict[str, Part]) -> list[Variant]:
    sizes: dict[str, int] = {}
    for path, part in listing.items():
        if not re.search(r"mmproj|imatrix\.gguf$", path, re.I):
            first = shards.siblings(path)[0]
            sizes[first] = sizes.get(first, 0) + (part.size or 0)
    labels = [quantization_of(path) for path in sizes]
    found = [
        Variant(
            f"hf:{repo}:{label if label and labels.count(label) == 1 else path}", label, path, size
        )
        for label, (path, size) in zip(labels, sizes.items(), strict=True)
    ]
    return sorted(found, key=lambda variant: variant.size)


def _projector(listing: dict[str, Part]) -> str | None:
    paths = [path for path in listing if "mmproj" in path.lower()]
    best = (p for wanted in _PREFERRED_PROJECTORS for p in paths if quantization_of(p) == wanted)
    return next(best, paths[0] if paths else None)


async def _listing(web: Web, reference: Reference) -> dict[str, Part]:
    """The repository's GGUF files, by path."""
    endpoint, revision = web.hub.endpoint, quote(reference.revision, safe="")
    url: str | None = f"{endpoint}/api/models/{reference.repo}/tree/{revision}?recursive=true"
    listing: dict[str, Part] = {}
    for _ in range(_MAX_TREE_PAGES):
        if url is None:
            return listing
        rows, url = await _page(web, url)
        for row in rows:
            path, lfs = str(row.get("path")), row.get("lfs")
            if row.get("type") == "file" and path.lower().endswith(".gguf"):
                link = f"{endpoint}/{reference.repo}/resolve/{revision}/{quote(path)}"
                # The hub masks the sums of a gated repository's files until access is granted.
                digest = str(lfs.get("oid")) if isinstance(lfs, dict) else ""
                expected = digest if re.fullmatch(r"[0-9a-f]{64}", digest) else None
                listing[path] = Part(path.rpartition("/")[2], link, _count(row, "size"), expected)
    raise ModelError(
        f"{reference.repo} lists too many files. Download the one you want and add it."
    )


async def _page(web: Web, url: str) -> tuple[list[dict[str, Any]], str | None]:
    rows, reply = await web.json(url)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ModelError(f"{web.hub.endpoint} does not answer as the hub does. Check the mirror.")
    link = re.search(r'<([^>]+)>\s*;\s*rel="?next', reply.headers.get("link", ""))
    if not link:
        return rows, None
    # A mirror may pass on the hub's own links, so only the query is taken from them.
    return rows, urljoin(url, f"?{urlsplit(link[1]).query}")


def _count(row: dict[str, Any], key: str) -> int:
    value = row.get(key)
    return value if isinstance(value, int) else 0
