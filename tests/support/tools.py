"""Finds or installs the programs that tests and benchmarks drive."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from llamatab.site.cache import cache_dir
from llamatab.site.testing import find_chromium

_NATIVE = cache_dir() / "native"
_CONDA_PACKAGES = {"llama-server": "llama.cpp=9222=cpu*", "geckodriver": "geckodriver=0.37.1"}


def add_to_path():
    """Last, so that the libraries' own programs in that folder hide none of the system's."""
    os.environ["PATH"] += f"{os.pathsep}{_NATIVE / 'bin'}"


def _run(*command):
    print("$", *command, flush=True)
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout[-4000:], done.stderr[-4000:], flush=True)


def apt_install(packages):
    """Returns False where apt cannot be used."""
    if not shutil.which("apt-get") or os.geteuid() != 0:
        return False
    _run("apt-get", "update", "-q")
    _run("apt-get", "install", "-qy", "--no-install-recommends", *packages)
    return True


def install_browsers():
    present = {
        "chromium": find_chromium(),
        "firefox-esr": shutil.which("firefox-esr") or shutil.which("firefox"),
        "mesa-vulkan-drivers": any(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")),
        "webkit2gtk-driver": shutil.which("WebKitWebDriver"),
        "xvfb": shutil.which("Xvfb"),
    }
    missing = [package for package, found in present.items() if not found]
    others = [package for package in missing if package != "chromium"]
    if missing and not apt_install(missing) and others:
        print(f"The tests of other browsers will fail until you install {', '.join(others)}.")
    if not find_chromium():
        _run(sys.executable, "-m", "playwright", "install", "chromium")


def install_native_tools():
    if all(map(shutil.which, _CONDA_PACKAGES)):
        return
    packages = list(_CONDA_PACKAGES.values())
    if conda := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None):
        channel = ["--override-channels", "-c", "conda-forge"]
        _run(conda, "create", "-qy", "-p", str(_NATIVE), *channel, *packages)
    else:
        print("Some tests will fail until llama.cpp and geckodriver, or micromamba, are on PATH.")
