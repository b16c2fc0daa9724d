"""Firefox and WebKitGTK through WebDriver, and Chromium with a software GPU or a real one.

`DrivenPage` has the few calls of a Playwright page that `Harness` makes, so the same tests run.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from selenium import webdriver

SWIFTSHADER = ("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader")
"""Chromium's flags for a WebGPU adapter without shader-f16."""

_VULKAN = (
    "--use-angle=vulkan",
    "--enable-features=Vulkan",
    "--disable-vulkan-surface",
    "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
)
HARDWARE = (
    *("--enable-gpu", "--enable-unsafe-webgpu", "--ignore-gpu-blocklist"),
    *(_VULKAN if sys.platform == "linux" else ()),
)
"""Chromium's flags for the machine's own GPU, with no display."""

# With those flags and no GPU, the request for an adapter may never be answered. With one, the
# first request can fail while Chromium starts its GPU process again.
REAL_GPU = """async () => {
  const late = new Promise((resolve) => setTimeout(resolve, 15_000));
  const ask = () => Promise.race([navigator.gpu?.requestAdapter(), late]);
  const adapter = (await ask()) ?? (await ask()) ?? (await ask());
  if (!adapter?.features.has("shader-f16") || adapter.info.isFallbackAdapter) return null;
  return `${adapter.info.vendor} ${adapter.info.architecture}`;
}"""
"""Gives the name of a GPU that llama.cpp can use, or nothing."""

JSPI = "javascript.options.wasm_js_promise_integration"
_LAVAPIPE = {
    "dom.webgpu.enabled": True,
    "dom.webgpu.workers.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    JSPI: True,
}
_QUIET = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "network.http.http3.enable": False,
    "dom.push.connection.enabled": False,
}


class DrivenPage:
    def __init__(self, driver):
        self.driver = driver
        driver.set_script_timeout(600)
        driver.command_executor.client_config.timeout = 610  # Selenium would give up at 120 s.

    def goto(self, url):
        self.driver.get(url)

    def evaluate(self, function, argument=None):
        """Calls a JavaScript function, given as source, and awaits its result."""
        return self.driver.execute_script(f"return ({function})(arguments[0])", argument)

    def on(self, event, listener):
        """WebDriver does not pass on the console."""


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"{names[0]} is not on PATH. docs/browsers.md lists what these tests need."
    return found


@contextlib.contextmanager
def firefox(profile: Path, preferences=None):
    """Firefox, whose WebGPU adapter is Mesa's lavapipe: software, but with shader-f16."""
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    assert drivers, "Lavapipe is missing. Install mesa-vulkan-drivers."
    profile.mkdir(parents=True, exist_ok=True)
    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox-esr", "firefox")
    for argument in ("-headless", "-profile", str(profile)):
        options.add_argument(argument)
    for name, value in (_QUIET | _LAVAPIPE | (preferences or {})).items():
        options.set_preference(name, value)
    environment = os.environ | {"VK_ICD_FILENAMES": str(drivers[0])}
    service = webdriver.FirefoxService(_program("geckodriver"), env=environment)
    with webdriver.Firefox(options, service) as driver:
        yield DrivenPage(driver)


@contextlib.contextmanager
def webkit(profile: Path):
    """WebKitGTK's MiniBrowser, on a virtual display."""
    browsers = sorted(Path("/usr/lib").glob("*/webkit2gtk-4.*/MiniBrowser"))
    assert browsers, "WebKitGTK is missing. Install webkit2gtk-driver and xvfb."
    command = [_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as display:
        try:
            environment = os.environ | {
                "DISPLAY": f":{display.stdout.readline().strip()}",
                "JSC_useSharedArrayBuffer": "1",  # Safari has it, and WebKitGTK hides it.
                "XDG_DATA_HOME": str(profile / "data"),
                "XDG_CACHE_HOME": str(profile / "cache"),
            }
            options = webdriver.WebKitGTKOptions()
            options.binary_location = str(browsers[-1])
            options.add_argument("--automation")
            service = webdriver.WebKitGTKService(_program("WebKitWebDriver"), env=environment)
            with webdriver.WebKitGTK(options, service) as driver:
                yield DrivenPage(driver)
        finally:
            display.terminate()
