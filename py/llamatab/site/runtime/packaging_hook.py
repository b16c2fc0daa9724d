"""Puts the finished runtime into wheels and sdists, so that using them needs no npm or compiler."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RuntimeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sources = Path(self.root, "py")
        target = "llamatab/site/web"
        # An editable install builds from its checkout, and an unpacked sdist has the files.
        if version == "editable" or (sources / target).is_dir():
            return
        sys.path.insert(0, str(sources))
        from llamatab.site.runtime.assemble import shared_files

        prefix = target if self.target_name == "wheel" else f"py/{target}"
        for name, path in shared_files().items():
            build_data["force_include"][str(path)] = f"{prefix}/{name}"
