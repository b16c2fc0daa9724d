"""Puts the finished runtime into wheels and sdists, so that using them needs no npm or compiler."""

import json
import os
import subprocess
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
        # pip's isolated builds find their requirements through the inherited PYTHONPATH.
        paths = os.pathsep.join(filter(None, [str(sources), os.environ.get("PYTHONPATH")]))
        listed = subprocess.check_output(
            [sys.executable, "-m", "toolchain"],
            cwd=self.root,
            env=os.environ | {"PYTHONPATH": paths},
        )
        prefix = target if self.target_name == "wheel" else f"py/{target}"
        for name, path in json.loads(listed).items():
            build_data["force_include"][path] = f"{prefix}/{name}"
