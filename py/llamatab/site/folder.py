"""Writes a site into a folder, touching only what an earlier build put there."""

import contextlib
import json
import os
import shutil
from pathlib import Path

from llamatab.errors import FormatError, LlamatabError
from llamatab.site.release import SERVICE_WORKER, Files

RECORD = ".llamatab-site.json"
_FORMAT = 1


def written_earlier(out: Path) -> set[str]:
    """The files that the last build wrote into `out`. Raises if the folder is someone else's."""
    record = out / RECORD
    if not record.is_file():
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise LlamatabError(
                f"{out} exists, and llamatab did not make it. Choose a new or empty folder."
            )
        return set()
    try:
        stored = json.loads(record.read_bytes())
        if stored["format"] > _FORMAT:
            raise FormatError(f"A newer llamatab made {out}. Upgrade, or choose another folder.")
        return {name for name in stored["files"] if _lies_inside(out, name)}
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{record} is damaged. Choose a new or empty folder.") from error


def _lies_inside(out: Path, name: str) -> bool:
    return (out / name).parent.resolve().is_relative_to(out.resolve())


def _note(out: Path, names: set[str]) -> None:
    record = {"format": _FORMAT, "files": sorted(names)}
    (out / RECORD).write_bytes(json.dumps(record, indent=1).encode() + b"\n")


def _place(file: Path | bytes, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # writing through a hard link would change its source
    if isinstance(file, bytes):
        target.write_bytes(file)
        return
    if link and file.stat().st_size > 1 << 20:
        with contextlib.suppress(OSError):  # not across file systems
            os.link(file, target)
            return
    shutil.copyfile(file, target)


def write(files: Files, out: Path, *, link: bool = False) -> None:
    """Files that the publisher added, such as CNAME or .git, stay. `link` saves copying."""
    earlier = written_earlier(out)
    if foreign := [name for name in files.keys() - earlier if os.path.lexists(out / name)]:
        raise LlamatabError(
            f"{out / min(foreign)} is in the way, and llamatab did not make it. Move it elsewhere."
        )
    out.mkdir(parents=True, exist_ok=True)
    _note(out, earlier | files.keys())  # an interrupted build stays ours to finish
    # Browsers look for a new release when the service worker changes, so it comes last.
    for name in sorted(files, key=lambda name: name == SERVICE_WORKER):
        _place(files[name], out / name, link)
    for name in earlier - files.keys():
        (out / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the folder is not empty
            os.removedirs((out / name).parent)
    _note(out, set(files))
