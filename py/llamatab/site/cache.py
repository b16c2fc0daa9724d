"""Folders of build results, named by what went into them, so that no step runs twice."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from platformdirs import user_cache_dir

_STALE_SECONDS = 3600


def cache_dir() -> Path:
    """`LLAMATAB_CACHE`, or llamatab's folder in the user's cache."""
    return Path(os.environ.get("LLAMATAB_CACHE") or user_cache_dir("llamatab", appauthor=False))


def digest(parts: Iterable[Path | bytes | str]) -> str:
    """A short name for these inputs. A path counts by its content."""
    total = hashlib.sha256()
    for part in parts:
        data = part.read_bytes() if isinstance(part, Path) else part
        total.update(hashlib.sha256(data.encode() if isinstance(data, str) else data).digest())
    return total.hexdigest()[:16]


def cached(parent: Path, key: str, build: Callable[[Path], object]) -> Path:
    """The folder `parent/key`, which `build` fills unless it exists already.

    The folder appears whole or not at all, so builds may be interrupted or run side by side.
    Siblings are results for older inputs, and go once nothing has used them for a while.
    """
    result = parent / key
    if result.is_dir():
        os.utime(result)
        return result
    parent.mkdir(parents=True, exist_ok=True)
    for sibling in parent.iterdir():
        if sibling.exists() and time.time() - sibling.stat().st_mtime > _STALE_SECONDS:
            shutil.rmtree(sibling, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        draft = Path(scratch, key)
        draft.mkdir()
        build(draft)
        try:
            draft.rename(result)
        except OSError:
            if not result.is_dir():
                raise
    return result


def files_under(folder: Path, prefix: str = "") -> dict[str, Path]:
    """Every file below `folder` by its relative POSIX path, without Python's caches."""
    return {
        prefix + path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(folder).parts
    }
