"""Models in Blobs: files that were picked or dropped, and files read back from the store."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from llamatab.errors import ModelError
from llamatab.formats.gguf import shards
from llamatab.formats.gguf.header import Header, fetch_header
from llamatab.platform.storage import Blob, Platform
from llamatab.store.info import ModelInfo, describe
from llamatab.store.records import Role

MAX_COMPAT_FILE = 2**31 - 1
_RESHARD_SIZE = 1 << 30


@dataclass(frozen=True)
class ModelFiles:
    """A model as the engine takes it. `notices` are things that the user should be told."""

    name: str
    info: ModelInfo
    shards: list[Blob]
    projector: Blob | None = None
    loras: list[Blob] = field(default_factory=list)
    draft: list[Blob] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Member:
    """One file of a model."""

    name: str
    role: Role
    blob: Blob


@dataclass(frozen=True)
class _Parsed:
    name: str
    blob: Blob
    header: Header


async def blob_header(platform: Platform, name: str, blob: Blob) -> Header:
    return await fetch_header(name, int(blob.size), functools.partial(platform.blobs.read, blob))


async def arrange(platform: Platform, blobs: Sequence[Blob]) -> tuple[ModelInfo, list[Member]]:
    """Work out from their headers what each file is. Of two models, the smaller is the draft."""
    if not blobs:
        raise ModelError("No files were given. Pick a .gguf file, or all the shards of one.")
    groups: dict[tuple[str, int], list[_Parsed]] = {}
    for number, blob in enumerate(blobs, 1):
        name = getattr(blob, "name", None) or (
            "model.gguf" if len(blobs) == 1 else f"{number}.gguf"
        )
        header = await blob_header(platform, name, blob)
        # Shards are matched by their headers, as browsers rename downloads to "name (1).gguf".
        tensors = header.number("split.tensors.count")
        key = ("", tensors) if header.shard_count > 1 else (name, -number)
        groups.setdefault(key, []).append(_Parsed(name, blob, header))
    sets = sorted(map(_in_order, groups.values()), key=_size, reverse=True)
    main = next((files for files in sets if files[0].header.kind == "model"), sets[0])
    members = [Member(file.name, "model", file.blob) for file in main]
    for files in sets:
        if files is main:
            continue
        kind = files[0].header.kind
        role: Role = "draft" if kind == "model" else kind
        if role != "lora" and any(member.role == role for member in members):
            raise ModelError(
                f"{files[0].name} is one too many. Give one model, with at most one projector "
                "and one smaller draft model."
            )
        members += [Member(file.name, role, file.blob) for file in files]
    if len({member.name for member in members}) < len(members):
        raise ModelError("Two of these files have the same name. Give each file once.")
    name = shards.stem(main[0].name)
    return describe(name, [file.header for file in main], sum(map(_size, sets))), members


async def assemble(
    platform: Platform,
    info: ModelInfo,
    members: Sequence[Member],
    notices: Sequence[str] = (),
    *,
    compat: bool,
) -> ModelFiles:
    def with_role(role: Role) -> list[Member]:
        return [member for member in members if member.role == role]

    return ModelFiles(
        name=info.name,
        info=info,
        shards=await _engine_shards(platform, with_role("model"), compat=compat),
        projector=next((member.blob for member in with_role("projector")), None),
        loras=[member.blob for member in with_role("lora")],
        draft=await _engine_shards(platform, with_role("draft"), compat=compat),
        notices=list(notices),
    )


async def _engine_shards(platform: Platform, files: list[Member], *, compat: bool) -> list[Blob]:
    """Slices of a file that is too large for the compat build make shards without a copy.

    They are several times slower to read than the file, so the main build is given that.
    """
    if not compat or all(file.blob.size <= MAX_COMPAT_FILE for file in files):
        return [file.blob for file in files]
    headers = [await blob_header(platform, file.name, file.blob) for file in files]
    return [
        platform.blobs.join(
            [
                piece
                if isinstance(piece, bytes)
                else files[piece.file].blob.slice(piece.start, piece.stop)
                for piece in pieces
            ]
        )
        for pieces in shards.split(headers, _RESHARD_SIZE)
    ]


def _in_order(files: list[_Parsed]) -> list[_Parsed]:
    by_number = {file.header.number("split.no"): file for file in files}
    count = min(files[0].header.shard_count, shards.MAX_SHARDS)
    names = shards.shard_names(shards.stem(files[0].name), count)
    if missing := [name for number, name in enumerate(names) if number not in by_number]:
        raise ModelError(f"Missing: {', '.join(missing[:5])}. Pick all {count} shards together.")
    if len(by_number) < len(files):
        raise ModelError(f"A shard of {files[0].name} was given twice. Give each shard once.")
    ordered = [by_number[number] for number in sorted(by_number)]
    shards.check_set([file.name for file in ordered], [file.header for file in ordered])
    return ordered


def _size(files: list[_Parsed]) -> int:
    return sum(int(file.blob.size) for file in files)
