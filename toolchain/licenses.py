"""The notices that must travel with what a site bundles."""

import email
import json
import re
from collections.abc import Iterator
from pathlib import Path

from toolchain import python
from toolchain.bytecode import read_zip
from toolchain.checkout import NPM_LOCK, ROOT, step

_COMPILED_IN = Path(__file__).with_name("compiled-in.txt")
_NOTICE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_NOT_SHIPPED = re.compile(r"node_modules/(@?esbuild|@types/|ws$|commander$)")


def _npm_notices() -> Iterator[str]:
    for location, entry in json.loads(NPM_LOCK.read_bytes())["packages"].items():
        if location and not entry.get("dev") and not _NOT_SHIPPED.match(location):
            files = sorted(path for path in (ROOT / location).iterdir() if _NOTICE.match(path.name))
            name = location.rpartition("node_modules/")[2]
            heading = f"{name} {entry['version']}\nLicence: {entry.get('license', 'as follows')}\n"
            yield "\n".join([heading, *(path.read_text("utf-8") for path in files)])


def _wheel_notices(wheels: list[Path]) -> Iterator[str]:
    for wheel in wheels:
        info = {name: data for name, data in read_zip(wheel).items() if ".dist-info/" in name}
        metadata = email.message_from_bytes(next(info[n] for n in info if n.endswith("/METADATA")))
        terms = metadata["License-Expression"] or "as follows"
        heading = f"{metadata['Name']} {metadata['Version']}\nLicence: {terms}\n"
        texts = (data.decode(errors="replace") for n, data in info.items() if _NOTICE.search(n))
        yield "\n".join([heading, *texts])


def licenses() -> Path:
    wheels = python.bundled_wheels()

    def build(out: Path) -> None:
        notices = [
            f"llamatab\n\n{(ROOT / 'LICENSE').read_text('utf-8')}",
            _COMPILED_IN.read_text("utf-8"),
            *_npm_notices(),
            *_wheel_notices(wheels),
        ]
        (out / "licenses.txt").write_bytes(f"\n{'=' * 79}\n".join(notices).encode())

    inputs: list[Path | str] = [NPM_LOCK, ROOT / "LICENSE", _COMPILED_IN, Path(__file__)]
    inputs += [wheel.name for wheel in wheels]
    return step("licenses", inputs, build, "Collecting licences") / "licenses.txt"
