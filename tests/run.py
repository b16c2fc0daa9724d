"""`python build.py test`: set-up, linters, type checkers and every test.

With arguments, it runs only pytest, and passes them on.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from llamatab.site.runtime.assemble import shared_files
from llamatab.site.runtime.checkout import ROOT
from tests.support import tools
from tests.support.models import model_path

PYTHON = [sys.executable, "-m"]
NPX = [shutil.which("npx") or "npx", "--no-install"]
CHECKS = {
    "ruff check": [*PYTHON, "ruff", "check"],
    "ruff format": [*PYTHON, "ruff", "format", "--check"],
    "mypy": [*PYTHON, "mypy"],
    "biome": [*NPX, "biome", "check", "--error-on-warnings"],
    "tsc": [*NPX, "tsc"],
}


def set_up():
    tools.add_to_path()
    steps = [tools.install_browsers, tools.install_native_tools, shared_files, model_path]
    with ThreadPoolExecutor(len(steps)) as pool:
        for step in [pool.submit(step) for step in steps]:
            step.result()


def check(command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def main(arguments):
    os.chdir(ROOT)
    set_up()
    checks = {} if arguments else CHECKS
    # The unit tests come first, and leave a core free for these.
    with ThreadPoolExecutor(1) as pool:
        checked = pool.map(check, checks.values())
        tests = subprocess.run([*PYTHON, "pytest", "--durations=10", *arguments])
    results = dict(zip(checks, checked, strict=True))
    for name, result in results.items():
        print(f"== {name}\n{result.stdout}", end="")
    failed = [name for name, result in (results | {"pytest": tests}).items() if result.returncode]
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
