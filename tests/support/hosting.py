"""Builds sites for tests and serves them on loopback, the way various hosts would."""

import itertools
import threading
from pathlib import Path

from llamatab.site.builder import build_site
from llamatab.site.config import SiteConfig
from llamatab.site.server import SiteServer, file_inside
from tests.support.models import model_path

HARNESS = Path(__file__).with_name("harness")


def make_site(out: Path, *models: Path, **config) -> Path:
    """A site that bundles `models` (by default the test model). Keywords are `SiteConfig`'s."""
    sources = tuple(map(str, models or [model_path()]))
    build_site(SiteConfig(**{"models": sources} | config), out, link=True)
    return out


class Host(SiteServer):
    """A running server with the site at `url` and the harness page at `url + "harness/"`."""

    def __init__(self, site: Path, *, base: str = "/", isolated: bool = True, port: int = 0):
        super().__init__(site, port=port)
        if not isolated:
            self.extra_headers = {}
        self.url = self.origin + base
        self.mounts = {base: site, f"{base}harness/": HARNESS}
        self.requests: list[str] = []
        self._numbers = itertools.count()
        self._connections = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def share(self, path: Path) -> str:
        """The URL of any file or folder on this machine. A file's siblings are served too."""
        base = f"/shared/{next(self._numbers)}/"
        self.mounts[base] = path if path.is_dir() else path.parent
        return self.origin + base + ("" if path.is_dir() else path.name)

    def locate(self, path):
        self.requests.append(path)
        base = max((b for b in self.mounts if f"{path}/".startswith(b)), key=len, default=None)
        return file_inside(self.mounts[base], path[len(base) :]) if base else None

    def process_request(self, request, client_address):
        self._connections.append(request)
        super().process_request(request, client_address)

    def stop(self):
        """Also ends kept-alive connections, which would otherwise go on answering."""
        self.shutdown()
        self.server_close()
        for connection in self._connections:
            try:
                connection.shutdown(2)
            except OSError:
                continue
