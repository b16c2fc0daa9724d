"""What the store remembers about each model. The bytes are on the disk; this is in a database."""

import json
from dataclasses import asdict, dataclass
from typing import Literal
from urllib.parse import quote

from llamatab.errors import FormatError
from llamatab.store.info import ModelInfo
from llamatab.store.memory import Footprint

FORMAT = 2  # format 1 had no `info.footprint`

Role = Literal["model", "projector", "lora", "draft"]


@dataclass
class Part:
    """One download, and one file on the disk."""

    name: str
    url: str = ""
    size: int | None = None
    expected: str | None = None
    """The publisher's SHA-256."""
    version: str = ""
    """The server's ETag or date for the bytes that have arrived."""
    sha256: str | None = None
    """Set once the part is whole."""

    def continues(self, earlier: "Part") -> bool:
        """Whether the bytes fetched for `earlier` may be kept for this part."""
        same = (self.expected or self.url) == (earlier.expected or earlier.url)
        return same and self.size in (None, earlier.size)


@dataclass
class File:
    """One GGUF file: its parts joined."""

    name: str
    role: Role
    parts: list[Part]


@dataclass
class Record:
    name: str
    origin: str
    """The same for every way of naming these files. Empty if they cannot be fetched again."""
    sources: list[str]
    files: list[File]
    ready: bool = False
    info: ModelInfo | None = None
    error: str | None = None
    format: int = FORMAT

    @property
    def parts(self) -> list[Part]:
        return [part for file in self.files for part in file.parts]

    @property
    def size(self) -> int:
        return sum(part.size or 0 for part in self.parts)

    @property
    def folder(self) -> str:
        return f"models/{disk_name(self.name)}"

    def path(self, part: Part) -> str:
        return f"{self.folder}/{disk_name(part.name)}"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def name_in(text: str) -> str:
        """The name of a record in any format."""
        return str(json.loads(text)["name"])

    @classmethod
    def from_json(cls, text: str) -> "Record":
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise FormatError(
                f"{fields['name']} was stored by a newer llamatab (format {fields['format']}; "
                f"this one reads {FORMAT}) and is left untouched. Reload to update."
            )
        fields["files"] = [
            File(file["name"], file["role"], [Part(**part) for part in file["parts"]])
            for file in fields["files"]
        ]
        if info := fields["info"]:
            footprint = Footprint(**info["footprint"]) if info.get("footprint") else None
            fields["info"] = ModelInfo(**info | {"footprint": footprint})
        return cls(**fields | {"format": FORMAT})


def disk_name(name: str) -> str:
    """Any text as one harmless file name."""
    escaped = quote(name, safe="")
    return "%2E" + escaped[1:] if escaped.startswith(".") else escaped


def single(name: str, role: Role, url: str = "", size: int | None = None) -> File:
    return File(name, role, [Part(name, url, size)])
