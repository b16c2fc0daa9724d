"""The Device and engines screen, used as a person would."""

from playwright.sync_api import expect

from tests.support import webllm_fixture
from tests.support.chat_page import SLOW_MS, ChatPage, app, app_tab  # noqa: F401
from tests.support.llama_server import llama_server
from tests.support.other_browsers import SWIFTSHADER

KEY = "sk-only-for-this-test"
COUNT_CACHED_FILES = """async () => {
  const count = async (entry) => entry.kind === "file" ? 1
    : (await Array.fromAsync(entry.values(), count)).reduce((a, b) => a + b, 0);
  const root = await navigator.storage.getDirectory();
  return count(await root.getDirectoryHandle("tvmjs-opfs-store"));
}"""


def ask_the_twin(app):  # noqa: F811
    app.python("session.conversation.system = 'Be brief.'")
    return app.ask("Name a sea", max_tokens=6).strip()


def test_a_server_is_connected_used_and_forgotten(app, on_cpu):  # noqa: F811
    screen = app.open_screen("device")
    expect(screen).to_contain_text("The CPU, because the browser found no WebGPU adapter")
    expect(screen).to_contain_text("web-llm needs WebGPU")
    expect(screen).to_contain_text("Processors and the token view cannot run there")
    with llama_server(webllm_fixture.twin_gguf(), "--api-key", KEY) as process:
        screen.get_by_label("Server address").fill(process.url)
        app.button("Connect").click()
        expect(app.toasts).to_contain_text("needs an API key")
        screen.get_by_label("API key").fill(KEY)
        app.button("Connect").click()
        expect(app.page.get_by_text("What you write here leaves this device")).to_be_visible()
        assert ask_the_twin(app) == on_cpu["text"].strip()

        screen = app.open_screen("device")
        screen.get_by_label("Server address").fill(process.url)
        app.python("await models.unload(session)")
        app.button("Connect").click()  # A blank key means the one from before.
        expect(app.page.get_by_text("What you write here leaves this device")).to_be_visible()

    app.open_screen("data")
    with app.page.expect_download() as saved:
        app.screen.locator(".data-format").first.get_by_text("All chats").click()
    backup = saved.value.path().read_text("utf-8")
    assert process.url in backup and KEY not in backup

    screen = app.open_screen("device")
    expect(screen).to_contain_text("Leaves this device")
    assert app.serious_violations() == []
    app.page.once("dialog", lambda question: question.accept())
    app.button(f"Forget {process.url}").click()
    expect(screen).not_to_contain_text(process.url)
    expect(screen).to_contain_text("No model is loaded")
    assert KEY not in str(app.python("await session.history.all('secret')"))


def test_a_web_llm_model_is_stored_and_chats_offline(open_browser, serve, site, mlc_folder, on_cpu):
    host = serve(site, base="/repo/", isolated=False)
    host.mounts["/mlc/"] = mlc_folder.parent
    url = host.url.replace("127.0.0.1", "localhost")  # web-llm treats this name specially.
    context = open_browser(args=SWIFTSHADER)
    tab = ChatPage(context.pages[0], url)
    tab.page.get_by_text("Ready offline").wait_for(state="attached", timeout=SLOW_MS)
    screen = tab.open_screen("device")
    expect(screen).to_contain_text("lacks shader-f16")
    assert not [path for path in host.requests if "web-llm" in path]

    tab.button("Show the models for this device").click()
    screen.get_by_label("Find a web-llm model").fill("smollm2 135m")
    expect(screen.get_by_role("listitem")).to_have_count(1)
    assert tab.serious_violations() == []
    screen.get_by_label("Address of a self-hosted MLC model").fill("/mlc/tiny-mlc/")
    tab.button("Load this model").click()
    expect(tab.page.get_by_text("adapter is a software one")).to_be_visible(timeout=SLOW_MS)
    expect(tab.button("Cancel")).to_have_count(0)
    assert tab.errors == []
    context.close()
    host.stop()

    tab = ChatPage(open_browser(args=SWIFTSHADER).pages[0], url)
    assert ask_the_twin(tab) == on_cpu["text"].strip()
    assert tab.python("session.model.name, session.model.device") == ["tiny-mlc", "webgpu"]
    screen = tab.open_screen("models")
    tab.page.once("dialog", lambda question: question.accept())
    tab.button("Delete tiny-mlc").click()
    expect(screen).not_to_contain_text("tiny-mlc")
    assert tab.page.evaluate(COUNT_CACHED_FILES) == 0
    assert tab.errors == []


# SwiftShader passes for hardware, and web-llm's real list leads to the tiny model's files.
AS_IF_NVIDIA_ON_LINUX = """
import dataclasses
from llamatab.engines import device
from llamatab.engines.webllm import catalog

async def listed(real=catalog._listed, tiny=catalog.hosted({address!r}, "")):
    local = dict(folder=tiny.folder, library=tiny.library, record={{}})
    return [dataclasses.replace(model, **local) for model in await real()]

device.Adapter.software, catalog._listed = False, listed
await models.use(session, "smollm2-135m-instruct-q8_0")
None"""


def test_without_f16_the_web_llm_model_of_the_family_is_one_click_away(
    open_browser, server, mlc, on_cpu
):
    tab = ChatPage(open_browser(args=SWIFTSHADER).pages[0], server.url)
    tab.python(AS_IF_NVIDIA_ON_LINUX.format(address=mlc.removeprefix("mlc:")))
    offer = tab.page.get_by_text("web-llm can run SmolLM2-135M-Instruct-q0f32-MLC on this GPU")
    expect(offer).to_be_visible(timeout=SLOW_MS)
    tab.button("Download and use").click()
    expect(offer).to_have_count(0, timeout=SLOW_MS)
    assert ask_the_twin(tab) == on_cpu["text"].strip()
    assert tab.python("session.model.device") == "webgpu"
    assert tab.errors == []
