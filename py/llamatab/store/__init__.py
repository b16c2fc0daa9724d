"""Models in the browser's storage: download, inspect, list and delete them."""

from llamatab.platform.storage import Space
from llamatab.store import cache
from llamatab.store.contents import (
    StoredModel,
    available,
    delete,
    list,
    pause,
    read,
    read_files,
    size,
    space,
    verify,
    write,
)
from llamatab.store.getting import MEMORY_NOTICE, download, fetch_files, fit, inspect, start
from llamatab.store.hub import (
    Repository,
    SearchPage,
    configure_hub,
    hub_settings,
    search,
    variants,
)
from llamatab.store.hub_files import HUB_URL, Variant
from llamatab.store.info import Fit, ModelInfo
from llamatab.store.local import ModelFiles
from llamatab.store.web import HubSettings

__all__ = [
    "HUB_URL",
    "MEMORY_NOTICE",
    "Fit",
    "HubSettings",
    "ModelFiles",
    "ModelInfo",
    "Repository",
    "SearchPage",
    "Space",
    "StoredModel",
    "Variant",
    "available",
    "cache",
    "configure_hub",
    "delete",
    "download",
    "fetch_files",
    "fit",
    "hub_settings",
    "inspect",
    "list",
    "pause",
    "read",
    "read_files",
    "search",
    "size",
    "space",
    "start",
    "variants",
    "verify",
    "write",
]
