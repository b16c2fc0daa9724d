"""The source checkout: its pins, its npm packages and its build cache."""

import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from llamatab.errors import LlamatabError
from llamatab.site.cache import cached, digest

ROOT = Path(__file__).resolve().parents[1]
NODE_MODULES = ROOT / "node_modules"
NPM_LOCK = ROOT / "package-lock.json"


def project() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def pins(*groups: str) -> list[str]:
    return [pin for group in groups for pin in project()["dependency-groups"][group]]


def step(
    name: str, inputs: Iterable[Path | bytes | str], build: Callable[[Path], object], doing: str
) -> Path:
    """The output folder of a build step, which runs only when its inputs are new."""

    def announced(out: Path) -> None:
        print(f"{doing}...", file=sys.stderr, flush=True)
        build(out)

    return cached(ROOT / "out" / "cache" / name, digest(inputs), announced)


def run(program: str, *arguments: str | Path, stdin: str | None = None) -> None:
    found = shutil.which(program)
    if found is None:
        raise LlamatabError(
            f"Building from source needs `{program}`, which is not on PATH. "
            "Install Node.js 20 or later, or install a built llamatab wheel."
        )
    done = subprocess.run(
        [found, *arguments], cwd=ROOT, input=stdin, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        command = " ".join(map(str, [program, *arguments]))
        raise LlamatabError(f"`{command}` failed:\n{done.stdout}{done.stderr}")


def install_npm_packages() -> None:
    stamp = NODE_MODULES / ".llamatab-lock"
    wanted = digest([NPM_LOCK])
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Installing npm packages...", file=sys.stderr, flush=True)
        run("npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts")
        stamp.write_text(wanted)
