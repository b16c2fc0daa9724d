#!/usr/bin/env python3
"""Sets up this checkout, then runs one of:

python build.py serve           build the site with the starter model, and serve it
python build.py site --out DIR  write a site for any static host
python build.py test            lint, type-check and test; --quick needs no browser
python build.py bench           compare our engine with stock wllama

Add --help to any of them. Needs Python 3.11 or later, and npm.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each command's dependency group in pyproject.toml, and the module that carries it out.
COMMANDS = {
    "serve": ("build", ["llamatab.site", "serve"]),
    "site": ("build", ["llamatab.site", "site"]),
    "test": ("test", ["tests.run"]),
    "bench": ("test", ["tests.bench"]),
}


def requirements(group: str) -> set[str]:
    import tomllib  # after the version check

    groups = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["dependency-groups"]
    pins: set[str] = set()
    for entry in groups[group]:
        pins |= {entry} if isinstance(entry, str) else requirements(entry["include-group"])
    return pins


def prepare_environment(group: str) -> None:
    """Does nothing, and so needs no network, once .venv holds the group's pins."""
    record = VENV / "installed-pins.txt"
    installed = set(record.read_text().split()) if record.exists() and PYTHON.exists() else set()
    wanted = requirements(group)
    if wanted <= installed:
        return
    print("Installing Python packages into .venv...", flush=True)
    try:
        if not installed:
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        # Compiling would double the time, mostly on modules that are never imported.
        install = [str(PYTHON), "-m", "pip", "install", "--no-compile"]
        subprocess.run([*install, *sorted(wanted)], check=True)
    except subprocess.CalledProcessError:
        sys.exit("Setting up .venv failed. Check the network, and that Python has venv and pip.")
    names = {pin.partition("==")[0] for pin in wanted}
    untouched = {pin for pin in installed if pin.partition("==")[0] not in names}
    record.write_text("\n".join(sorted(untouched | wanted)))


def main(command: str = "", *arguments: str) -> int:
    if sys.hexversion < 0x030B0000:
        sys.exit(f"This is Python {sys.version.split()[0]}. Run build.py with 3.11 or later.")
    if command not in COMMANDS:
        print(__doc__)
        return 0 if command in ("-h", "--help") else 2
    group, module = COMMANDS[command]
    prepare_environment(group)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "py"), str(ROOT)])}
    line = [str(PYTHON), "-m", *module, *arguments]
    if os.name == "nt":
        return subprocess.run(line, env=environment).returncode
    os.execve(PYTHON, line, environment)  # so that signals reach the server itself


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
