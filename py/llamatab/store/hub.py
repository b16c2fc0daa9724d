"""The Hugging Face hub: its settings, its search, and a repository's files with their sums."""

import json
import re
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

from llamatab.environment import current
from llamatab.errors import FormatError, ModelError, OptionError
from llamatab.formats.gguf import shards
from llamatab.platform.storage import Platform
from llamatab.store import hub_files
from llamatab.store.hub_files import HUB_URL, Reference, Variant
from llamatab.store.records import File, Part, Record
from llamatab.store.web import HubSettings, Web

_SETTINGS_FORMAT = 1
_PAGE_SIZE = 20
_MAX_TREE_PAGES = 20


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
    reference = hub_files.parse(f"hf:{repo.removeprefix('hf:')}", web.hub.endpoint)
    assert reference
    return hub_files.variants(reference.repo, _sizes(await _listing(web, reference)))


async def plan(web: Web, reference: Reference, earlier: str = "") -> Record:
    """The files to fetch. Given the origin of an `earlier` plan, they are the same files again."""
    listing = await _listing(web, reference)
    place = f"hf:{reference.repo.lower()}@{reference.revision}/"
    if kept := re.fullmatch(rf"{re.escape(place)}(.+?\.gguf)\+(.*)", earlier, re.IGNORECASE):
        paths, _ = hub_files.choose(replace(reference, choice=kept[1]), _sizes(listing))
        projector = kept[2] if kept[2] in listing else None
    else:
        paths, projector = hub_files.choose(reference, _sizes(listing))
    files = [File(listing[path].name, "model", [listing[path]]) for path in paths]
    if projector:
        files.append(File(listing[projector].name, "projector", [listing[projector]]))
    origin = f"{place}{paths[0]}+{projector or ''}"
    return Record(shards.stem(files[0].name), origin, [], files)


def _sizes(listing: dict[str, Part]) -> dict[str, int]:
    return {path: part.size or 0 for path, part in listing.items()}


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
            if row.get("type") == "file" and hub_files.is_gguf(path):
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
