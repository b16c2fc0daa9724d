"""Turns a source into a plan: a record that lists the files to fetch."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from llamatab.errors import FormatError, LlamatabError, ModelError
from llamatab.formats.gguf import shards
from llamatab.formats.sources import source_kind
from llamatab.platform.storage import Platform
from llamatab.store import hub, hub_files
from llamatab.store.records import File, Part, Record, single
from llamatab.store.web import Web, file_name, shown

_MANIFEST_FORMAT = 1
_PACKED_SHARD = re.compile(r"/models/([^/]+)/\1(-\d{5}-of-\d{5})?\.gguf$")


async def bundled(platform: Platform) -> dict[str, dict[str, Any]]:
    """The site's GGUF models, by name."""
    models = (await platform.site_config()).get("models", [])
    return {entry["name"]: entry for entry in models if source_kind(entry.get("source")).in_store}


def is_address(source: str) -> bool:
    return source.startswith("hf:") or "/" in source


async def plan(platform: Platform, web: Web, source: str, origin: str = "") -> Record:
    """`origin` is that of an earlier plan, whose choice among a repository's files is kept."""
    entry = (await bundled(platform)).get(source)
    if entry is None:
        record = await _plan_address(platform, web, source, origin)
    elif "manifest" in entry:
        record = await _plan_manifest(web, urljoin(platform.site_url, entry["manifest"]))
    else:
        record = await _plan_address(platform, web, entry["source"])
    if entry:
        record.name, record.origin = source, _site_origin(entry)
    record.sources = [source]
    return record


def _site_origin(entry: dict[str, Any]) -> str:
    return f"site:{entry['name']}:{entry.get('source', '')}"


async def is_current(platform: Platform, record: Record) -> bool:
    """False if the site now bundles other files under this name. True when offline."""
    entry = (await bundled(platform)).get(record.name, {})
    if not record.origin.startswith("site:"):
        return True  # The user's own model had the name first, and may be their only copy.
    if entry and record.origin != _site_origin(entry):
        return False
    if "manifest" in entry:
        url = urljoin(platform.site_url, entry["manifest"])
        with suppress(LlamatabError, ValueError):
            # One try only: a stored model must open at once without a network.
            reply = await platform.request(url, {}, method="GET", limit=4 << 20)
            sums = [part.expected for part in parse_manifest(url, json.loads(reply.start)).parts]
            return sums == [part.sha256 for part in record.parts]
    return True


async def _plan_address(platform: Platform, web: Web, source: str, origin: str = "") -> Record:
    if reference := hub_files.parse(source, web.hub.endpoint):
        return await hub.plan(web, reference, origin)
    try:
        url = urljoin(platform.site_url, source).partition("#")[0]
        address = urlsplit(url)
    except ValueError as error:
        raise ModelError(f"{source!r} is not a valid address ({error}). Check it.") from None
    if address.scheme not in ("http", "https", "blob"):
        raise ModelError(
            f"A page cannot read {source!r}. Give an http(s) address, or pick the file itself."
        )
    if address.path.endswith(".json"):
        return await _plan_manifest(web, url)
    if _PACKED_SHARD.search(address.path):
        # Laid out as another llamatab site is, so there may be sums beside it.
        with suppress(ModelError):
            packed = await _plan_manifest(web, urljoin(url, "manifest.json"))
            if file_name(url) in [file.name for file in packed.files]:
                return packed
    urls = [address._replace(path=path).geturl() for path in shards.siblings(address.path)]
    sizes = await asyncio.gather(*map(web.size, urls), return_exceptions=True)
    files = []
    for shard_url, size in zip(urls, sizes, strict=True):
        if isinstance(size, BaseException):
            raise size
        files.append(single(file_name(shard_url) or "model.gguf", "model", shard_url, size))
    return Record(shards.stem(files[0].name), urls[0], [], files)


async def _plan_manifest(web: Web, url: str) -> Record:
    manifest, _ = await web.json(url)
    return parse_manifest(url, manifest)


def parse_manifest(url: str, manifest: Any) -> Record:
    try:
        if manifest["format"] > _MANIFEST_FORMAT:
            raise FormatError(
                f"{shown(url)} has format {manifest['format']}, and this llamatab reads "
                f"{_MANIFEST_FORMAT}. Reload to update."
            )
        files = [
            File(
                str(file["name"]),
                "projector" if file["role"] == "projector" else "model",
                [_manifest_part(url, part) for part in file["parts"]],
            )
            for file in manifest["files"]
        ]
        if files[0].role != "model" or not all(file.parts for file in files):
            raise ValueError
        # An empty name would make the record's key the prefix of every model's.
        return Record(str(manifest["name"]) or "model", url, [], files)
    except (LookupError, TypeError, ValueError):
        raise ModelError(
            f"{shown(url)} is not a llamatab manifest. Give the address of a .gguf file."
        ) from None


def _manifest_part(url: str, part: dict[str, Any]) -> Part:
    link = urljoin(url, quote(part["path"]))
    return Part(part["path"], link, int(part["size"]), str(part["sha256"]))
