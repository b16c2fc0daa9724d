"""Packs a GGUF model for a static host: shards, and a manifest of SHA-256 sums.

A shard is a whole GGUF file. One that cannot be made small enough, because a single tensor is
over the cap, is served as numbered parts that the browser joins again.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from llamatab.errors import ModelError, OptionError
from llamatab.formats.gguf import shards
from llamatab.formats.gguf.header import Header, read_header
from llamatab.formats.gguf.shards import Piece, Span

MANIFEST_NAME = "manifest.json"
DEFAULT_MAX_FILE_SIZE = 95_000_000  # GitHub refuses files over 100 MB
MIN_FILE_SIZE = 4096
_COPY_SIZE = 4 << 20


def pack(
    gguf: Path,
    out_dir: Path,
    *,
    max_file_size: int | None = None,
    name: str | None = None,
    projector: Path | None = None,
) -> dict[str, Any]:
    """Write the model that `gguf` (any shard) belongs to into `out_dir`; return its manifest.

    No weights file exceeds `max_file_size`, and equal inputs give equal output.
    """
    cap = DEFAULT_MAX_FILE_SIZE if max_file_size is None else max_file_size
    if cap < MIN_FILE_SIZE:
        raise OptionError(f"The largest file size is {cap} bytes. Use at least {MIN_FILE_SIZE}.")
    name = name or shards.stem(gguf.name)
    inputs = [gguf.with_name(sibling) for sibling in shards.siblings(gguf.name)]
    headers = [read_file_header(path) for path in inputs]
    shards.check_set([path.name for path in inputs], headers)
    if projector and read_file_header(projector).kind != "projector":
        raise ModelError(f"{projector} is not a projector. Give the model's mmproj file.")

    layouts = shards.split(headers, cap)
    # llama.cpp reads adapters and projectors only as single files.
    if len(inputs) == 1 and (len(layouts) == 1 or headers[0].kind != "model"):
        layouts = [_whole(gguf)]
    out_dir.mkdir(parents=True, exist_ok=True)
    files = [
        _write_file(out_dir / file_name, "model", inputs, pieces, cap)
        for file_name, pieces in zip(shards.shard_names(name, len(layouts)), layouts, strict=True)
    ]
    if projector:
        target = out_dir / f"mmproj-{name}.gguf"
        files.append(_write_file(target, "projector", [projector], _whole(projector), cap))
    manifest = {"format": 1, "name": name, "size": sum(f["size"] for f in files), "files": files}
    (out_dir / MANIFEST_NAME).write_bytes(json.dumps(manifest, indent=1).encode() + b"\n")
    return manifest


def read_file_header(path: Path) -> Header:
    """The header of a GGUF file on disk. Raises ModelError if it is missing or damaged."""
    try:
        with path.open("rb") as file:

            def read(start: int, stop: int) -> bytes:
                file.seek(start)
                return file.read(stop - start)

            return read_header(path.name, path.stat().st_size, read)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _whole(path: Path) -> list[Piece]:
    return [Span(0, 0, path.stat().st_size)]


def _write_file(
    target: Path, role: str, inputs: Sequence[Path], pieces: list[Piece], cap: int
) -> dict[str, Any]:
    size = shards.length(pieces)
    chunks = _read_pieces(inputs, pieces)
    pending = b""
    parts = []
    for number, start in enumerate(range(0, size, cap), 1):
        path = target if size <= cap else target.with_name(f"{target.name}.part{number}")
        part_size = left = min(cap, size - start)
        digest = hashlib.sha256()
        with path.open("wb") as output:
            while left:
                pending = pending or next(chunks)
                chunk, pending = pending[:left], pending[left:]
                digest.update(chunk)
                left -= output.write(chunk)
        parts.append({"path": path.name, "size": part_size, "sha256": digest.hexdigest()})
    return {"name": target.name, "role": role, "size": size, "parts": parts}


def _read_pieces(inputs: Sequence[Path], pieces: list[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
            continue
        with inputs[piece.file].open("rb") as file:
            file.seek(piece.start)
            for start in range(piece.start, piece.stop, _COPY_SIZE):
                yield file.read(min(_COPY_SIZE, piece.stop - start))
