"""Browsers with software GPUs, and the same tiny weights in each engine's format."""

import os

import pytest

from tests.support import other_browsers, webllm_fixture
from tests.support.browser import Harness
from tests.support.llama_server import llama_server


@pytest.fixture(scope="session")
def swiftshader(launch, server):
    """A Chromium harness whose WebGPU adapter has no shader-f16."""
    context = launch(args=other_browsers.SWIFTSHADER)
    yield Harness(context.pages[0], server)
    context.close()


@pytest.fixture(scope="session")
def lavapipe(server, tmp_path_factory):
    """A Firefox harness whose WebGPU adapter has shader-f16."""
    with other_browsers.firefox(tmp_path_factory.mktemp("firefox")) as page:
        yield Harness(page, server)


@pytest.fixture(scope="session")
def gpu(request, launch, server):
    """`lavapipe`, or Chromium on the machine's own GPU if LLAMATAB_REAL_GPU is set."""
    if not os.environ.get("LLAMATAB_REAL_GPU"):
        yield request.getfixturevalue("lavapipe")
        return
    with launch(args=other_browsers.HARDWARE) as context:
        harness = Harness(context.pages[0], server)
        assert harness.page.evaluate(other_browsers.REAL_GPU), "No GPU here has shader-f16."
        yield harness


@pytest.fixture(scope="session")
def gguf(server):
    return server.share(webllm_fixture.twin_gguf())


@pytest.fixture(scope="session")
def mlc_folder(tmp_path_factory):
    return webllm_fixture.write_model(tmp_path_factory.mktemp("mlc") / "tiny-mlc")


@pytest.fixture(scope="session")
def mlc(server, mlc_folder):
    server.mounts["/mlc/"] = mlc_folder.parent
    return f"mlc:{server.origin}/mlc/{mlc_folder.name}/"


@pytest.fixture(scope="session")
def twin_server():
    with llama_server(webllm_fixture.twin_gguf()) as process:
        yield f"server:{process.url}"


async def _reference(source):
    from tests.support.twin import reference

    return await reference(source)


@pytest.fixture(scope="session")
def on_cpu(swiftshader, gguf):
    """What llama.cpp's CPU path makes of `twin.CHAT`, which every other path must match."""
    return swiftshader.call(_reference, source=gguf)
