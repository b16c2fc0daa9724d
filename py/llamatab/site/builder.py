"""Turns a publisher's choices into a folder for any static host."""

import ast
import html
import json
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from llamatab.errors import OptionError
from llamatab.formats.gguf import shards
from llamatab.formats.sources import source_kind
from llamatab.site import folder, publishing, release
from llamatab.site.cache import cache_dir, cached, digest, files_under
from llamatab.site.config import SiteConfig, checked_settings, read_text
from llamatab.site.models import pack
from llamatab.site.models.sources import STARTER, obtain, obtain_with_projector
from llamatab.site.release import Files
from llamatab.site.runtime import LICENSES, shared_files
from llamatab.site.server import SITE_HEADERS
from llamatab.store.info import describe

# Under its template's own prompt, the starter often greets or apologises instead of answering.
_STARTER_SYSTEM = "You are a helpful assistant."


def _packed(gguf: Path, projector: Path | None, max_file_size: int | None) -> Path:
    def build(out: Path) -> None:
        print(f"Packing {gguf.name}...", file=sys.stderr, flush=True)
        pack.pack(gguf, out, max_file_size=max_file_size, projector=projector)

    inputs = [gguf.with_name(name) for name in shards.siblings(gguf.name)]
    inputs += [projector] if projector else []
    stamps = [f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}" for path in inputs]
    packer = [Path(pack.__file__), Path(shards.__file__)]
    return cached(cache_dir() / "packed", digest([*stamps, *packer, f"{max_file_size}"]), build)


def _linked(source: str) -> dict[str, Any]:
    prefix = source_kind(source).prefix
    if not re.fullmatch(rf"({prefix or 'https?://|hf:'})\S+", source):
        raise OptionError(
            f"Visitors cannot reach the link {source!r}. Give a URL, hf:owner/repo[:quant], "
            "mlc:ID or server:URL, or bundle the file with --model."
        )
    last = unquote(source.partition("?")[0]).rstrip("/").rpartition("/")[2]
    return {"name": shards.stem(last.removeprefix(prefix)), "size": None, "source": source}


def _processor(path: Path) -> dict[str, str]:
    source = read_text(path)
    try:
        ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise OptionError(f"The processor {path} is not valid Python: {error}.") from error
    return {"name": path.stem, "source": source}


def _refuse_twins(kind: str, entries: list[dict[str, Any]]) -> None:
    names = [entry["name"] for entry in entries]
    if twins := [name for name in names if names.count(name) > 1]:
        raise OptionError(f"Two {kind} are named {twins[0]!r}. Rename or drop one of them.")


def _bundle(config: SiteConfig) -> tuple[list[dict[str, Any]], Files, str]:
    """The bundled models' entries for site.json, their files, and a note of their licences."""
    default = () if config.links else (STARTER,)
    sources = default if config.models is None else config.models
    if config.projector and not sources:
        raise OptionError("A projector needs a bundled model. Give one with --model.")
    entries, notes = [], ""
    files: Files = {}
    for index, source in enumerate(sources):
        gguf, projector = obtain_with_projector(source)
        if config.projector and not index:
            projector = obtain(config.projector)
        packed = _packed(gguf.absolute(), projector and projector.absolute(), config.max_file_size)
        manifest = json.loads((packed / pack.MANIFEST_NAME).read_bytes())
        name, at = manifest["name"], f"models/{manifest['name']}/"
        files |= files_under(packed, at)
        address = quote(at + pack.MANIFEST_NAME, safe="/+")
        info = describe(name, [pack.read_file_header(gguf)], manifest["size"])
        abilities = {"can_chat": info.can_chat, "takes_media": projector is not None}
        entries.append({"name": name, "size": info.size, "manifest": address, **abilities})
        terms = info.metadata.get("general.license", "not stated in its file")
        notes += f"\n{'=' * 79}\nThe model {name}\nLicence: {terms}\n"
    return entries, files, notes


def system_prompt(config: SiteConfig, models: list[dict[str, Any]]) -> str:
    if config.system is not None:
        return config.system
    return _STARTER_SYSTEM if models and models[0]["name"] == STARTER else ""


def site_files(config: SiteConfig) -> Files:
    """Every file of the site by its path. Equal inputs give equal files."""
    settings = checked_settings(config.settings)
    processors = [_processor(path) for path in config.processors]
    _refuse_twins("processors", processors)
    links = [_linked(source) for source in config.links]
    documents = publishing.documents_file(config.documents) if config.documents else b""
    bundled, model_files, model_licenses = _bundle(config)
    _refuse_twins("models", bundled + links)

    files: Files = dict(shared_files())
    title = html.escape(config.title).encode()
    files["index.html"] = release.content(files["index.html"]).replace(
        b">llamatab<", b">" + title + b"<"
    )
    extras: dict[str, object] = {"questions": config.questions} if config.questions else {}
    if documents:
        files[publishing.DOCUMENTS] = documents
        extras["documents"] = {"path": publishing.DOCUMENTS, "size": len(documents)}
    web_manifest = json.loads(release.content(files["manifest.webmanifest"]))
    files["manifest.webmanifest"] = _json(web_manifest | {"name": config.title})
    files[LICENSES] = release.content(files[LICENSES]) + model_licenses.encode()
    files["site.json"] = _json(
        {
            "format": 1,
            "title": config.title,
            "system": system_prompt(config, bundled + links),
            "settings": settings,
            "processors": processors,
            "models": bundled + links,
            **extras,
        }
    )
    files["box.html"] = publishing.consent_page(files, config.title, bundled + links)
    files |= {p: f for p, f in model_files.items() if p.endswith(f"/{pack.MANIFEST_NAME}")}
    headers = "".join(f"  {name}: {value}\n" for name, value in SITE_HEADERS.items())
    for_hosts = {"_headers": f"/*\n{headers}".encode(), ".nojekyll": b""}
    return release.bind(files) | model_files | for_hosts


def _json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def build_site(config: SiteConfig, out: Path, *, link: bool = False) -> Files:
    """Writes the site into `out`. With `link`, large files are hard links to the cache."""
    folder.written_earlier(out)  # refuse before any download
    files = site_files(config)
    if config.max_file_size is not None:
        largest = max(files, key=lambda path: release.size(files[path]))
        if (size := release.size(files[largest])) > config.max_file_size:
            raise OptionError(
                f"{largest} has {size:,} bytes and cannot be split, but the largest file size is "
                f"{config.max_file_size:,}. Raise --max-file-size."
            )
    folder.write(files, out, link=link)
    return files
