"""Turns a publisher's choices into a folder for any static host."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from llamatab.site import pack
from llamatab.site.cache import cached, digest, files_under
from llamatab.site.config import SiteConfig
from llamatab.site.sources import cache_dir, obtain

Files = dict[str, Path | bytes]


def _shared_files() -> dict[str, Path]:
    from llamatab.site.runtime.assemble import shared_files

    return shared_files()


def _packed(source: str, max_file_size: int | None) -> Path:
    gguf = obtain(source).resolve()
    status = gguf.stat()
    return cached(
        cache_dir() / "packed" / digest([str(gguf), str(max_file_size)]),
        digest([f"{status.st_size} {status.st_mtime_ns}", Path(pack.__file__)]),
        lambda out: pack.pack(gguf, out, max_file_size=max_file_size),
    )


def site_files(config: SiteConfig) -> Files:
    files: Files = dict(_shared_files())
    models: list[dict[str, Any]] = []
    for source in config.models:
        folder = _packed(source, config.max_file_size)
        manifest = json.loads((folder / pack.MANIFEST_NAME).read_bytes())
        at = f"models/{manifest['name']}/"
        files |= files_under(folder, at)
        entry = {"name": manifest["name"], "size": manifest["size"]}
        models.append(entry | {"manifest": at + pack.MANIFEST_NAME})
    files["site.json"] = json.dumps(
        {
            "format": 1,
            "title": config.title,
            "system": config.system,
            "settings": config.settings,
            "processors": [{"name": p.stem, "source": p.read_text()} for p in config.processors],
            "models": models,
        }
    ).encode()
    return files


def build_site(config: SiteConfig, out: Path, *, link: bool = False) -> Path:
    for name, content in site_files(config).items():
        target = out / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        elif link and content.stat().st_size > 1 << 20:
            os.link(content, target)
        else:
            shutil.copyfile(content, target)
    return out
