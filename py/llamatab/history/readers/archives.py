"""Finding the files to read inside a ZIP, and inside the ZIPs that it holds."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from ...errors import FormatError
from ...formats.scanner import Report

MAX_INNER_ZIP_BYTES = 20_000_000_000

# Names that start with a dot are macOS's notes on the other files.
_JSON = re.compile(r"(^|/)[^./][^/]*\.(json|jsonl|ndjson)$", re.IGNORECASE)
_ZIP = re.compile(r"(^|/)[^./][^/]*\.zip$", re.IGNORECASE)
# Beside its conversations, ChatGPT's export holds account details, pictures and uploads.
_CHATGPT_JSON = re.compile(r"(^|/)conversations(-\d+)?\.json$", re.IGNORECASE)
_CHATGPT_ZIP = re.compile(r"(^|/)conversations[^/]*\.zip$", re.IGNORECASE)
_ERRORS = (BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)

Member = tuple[ZipFile, ZipInfo]


def json_members(file: IO[bytes], report: Report) -> list[Member]:
    try:
        members = _members(file)
    except _ERRORS:
        raise FormatError("This ZIP is damaged or incomplete. Download it again.") from None
    if not _named(members, _CHATGPT_JSON):
        for archive, inner in _named(members, _CHATGPT_ZIP) or _named(members, _ZIP):
            if inner.file_size > MAX_INNER_ZIP_BYTES:
                limit = f"{MAX_INNER_ZIP_BYTES / 1e9:.0f} GB"
                report(inner.filename, f"it is over {limit}: unpack the ZIP, and import that")
                continue
            with reporting(inner, report):
                members += _members(archive.open(inner))
    return _named(members, _CHATGPT_JSON) or _named(members, _JSON)


@contextmanager
def reporting(member: ZipInfo, report: Report) -> Iterator[None]:
    """Report a member that cannot be unpacked, and go on without it."""
    try:
        yield
    except (*_ERRORS, RuntimeError):
        report(member.filename, "it is damaged or encrypted: unpack the ZIP, and import that")


def _members(file: IO[bytes]) -> list[Member]:
    archive = ZipFile(file)
    return [(archive, member) for member in archive.infolist()]


def _named(members: list[Member], pattern: re.Pattern[str]) -> list[Member]:
    return [(archive, member) for archive, member in members if pattern.search(member.filename)]
