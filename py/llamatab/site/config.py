"""What a publisher chooses for a site."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class SiteConfig:
    title: str = "llamatab"
    system: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """Default request and load options."""
    models: tuple[str, ...] = ()
    """Sources of the models that the site carries."""
    links: tuple[str, ...] = ()
    """Sources that visitors' browsers fetch from elsewhere."""
    processors: tuple[Path, ...] = ()
    max_file_size: int | None = None
