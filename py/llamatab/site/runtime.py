"""The files that every site shares: the page, Pyodide, the engines and their licences."""

import json
import os
import subprocess
import sys
from pathlib import Path

from llamatab.errors import LlamatabError
from llamatab.site.cache import files_under

LICENSES = "THIRD-PARTY-LICENSES.txt"
_FINISHED = Path(__file__).with_name("web")
_SOURCES = Path(__file__).resolve().parents[2]


def shared_files() -> dict[str, Path]:
    """Each file by its path in a site. A wheel carries them, and a checkout builds them."""
    if _FINISHED.is_dir():
        return files_under(_FINISHED)
    # The toolchain lies beside the package and is no part of it, so it runs as a program.
    # pip's isolated builds find their requirements through the inherited PYTHONPATH.
    paths = os.pathsep.join(filter(None, [str(_SOURCES), os.environ.get("PYTHONPATH")]))
    built = subprocess.run(
        [sys.executable, "-m", "toolchain"],
        cwd=_SOURCES.parent,
        env=os.environ | {"PYTHONPATH": paths},
        stdout=subprocess.PIPE,
    )
    if built.returncode:
        raise LlamatabError(f"Building the runtime in {_SOURCES.parent} failed, as shown above.")
    return {name: Path(path) for name, path in json.loads(built.stdout).items()}
