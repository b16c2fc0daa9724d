"""The lab as a user meets it: the editor, the token view, dependencies and the console."""

import hashlib
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.chat_page import RESET, SLOW_MS, ChatPage
from tests.support.hosting import Host, make_site
from tests.support.models import tiny_model

NO_PARIS = """\
paris = await model.tokenize(" Paris")
def no_paris(input_ids, scores):
    scores[paris] = -float("inf")
"""
# The tiny model's weights are random, so its replies are whatever a processor dictates.
SAY = """\
token = (await model.tokenize({}))[0]
def processor(input_ids, scores):
    scores[token] = float("inf")
"""


def code_box(app):
    return app.page.get_by_role("textbox", name="Processor code")


def type_code(app, source):
    code_box(app).click()
    app.page.keyboard.press("ControlOrMeta+a")
    app.page.keyboard.insert_text(source)


def write_processor(app, name, source):
    app.open_panel("processors")
    app.button("New processor").click()
    name_box = app.page.get_by_role("textbox", name="Processor name")
    expect(name_box).to_have_value("My processor")
    name_box.fill(name)
    type_code(app, source)
    expect(app.page.get_by_role("switch", name=name)).to_be_checked()


def tokens(scope):
    return scope.get_by_role("listbox", name="Tokens").get_by_role("option")


def candidate(app, text):
    return app.page.get_by_role("button", name=f"Branch from {text.replace(' ', '␣')}")


def wait_until_offline_ready(app):
    app.page.get_by_text("Ready offline").wait_for(state="attached", timeout=SLOW_MS)


def test_type_a_processor_see_its_effect_branch_and_find_it_all_offline(site, serve, open_browser):
    host = serve(site)
    browser = open_browser()
    app = ChatPage(browser.pages[0], host.url)
    write_processor(app, "No Paris", NO_PARIS)
    assert " Paris" not in app.ask("What is the capital of France?", max_tokens=12)

    app.button("Show tokens").click()
    steered = app.page.locator(".tokens .steered").first
    steered.click()
    expect(candidate(app, " Paris")).to_contain_text("banned")
    expect(app.page.get_by_role("region", name="Candidates")).to_contain_text(
        re.compile(r"Token 6 of.*Entropy \d\.\d\d → \d\.\d\d bits")
    )
    expect(app.page.get_by_role("table", name="Processor costs")).to_contain_text(
        re.compile(r"No Paris\d+\.\d\d ms")
    )
    assert app.serious_violations() == []

    for key, place in (("Home", 1), ("ArrowRight", 2), ("ArrowRight", 3), ("ArrowLeft", 2)):
        app.page.keyboard.press(key)
        expect(app.page.get_by_role("heading", name=f"Token {place} of")).to_be_visible()
    steered.click()
    candidate(app, " Paris").click()
    expect(app.page.locator(".branches")).to_have_text("2 / 2", timeout=SLOW_MS)
    expect(tokens(app.page).nth(5)).to_have_text(" Paris")
    branch = tokens(app.page).all_text_contents()
    assert "".join(branch).startswith("The capital of France is Paris")

    app.button("Compare with and without processors").click()
    without = app.page.get_by_role("region", name="Without processors")
    expect(without).to_contain_text("is Paris", timeout=SLOW_MS)
    expect(app.page.get_by_role("region", name="With No Paris")).not_to_contain_text("is Paris")
    expect(app.replies.last).to_contain_text("They part at token 6")
    app.button("Close panel").click()
    tokens(without).nth(5).click()
    expect(candidate(app, " Paris")).not_to_contain_text("banned")
    app.page.emulate_media(color_scheme="dark")
    app.page.set_viewport_size({"width": 380, "height": 760})
    assert app.serious_violations() == []
    wait_until_offline_ready(app)
    assert app.errors == []

    host.stop()
    browser.close()
    app = ChatPage(open_browser().pages[0], host.url)
    app.open_chat("capital of France")
    for version in ("3 / 4", "2 / 4"):
        app.button("Previous version").click()
        expect(app.page.locator(".branches")).to_have_text(version)
    app.button("Show tokens").click()
    expect(tokens(app.page)).to_have_text(branch)
    app.open_panel("processors")
    expect(code_box(app)).to_contain_text("scores[paris]")
    app.button("Answer again").click()
    expect(app.page.locator(".branches")).to_have_text("5 / 5", timeout=SLOW_MS)
    expect(app.replies.last).to_contain_text(re.compile("The capital of France is (?!Paris)"))
    assert app.errors == []


@pytest.fixture(scope="module")
def tiny_site(tmp_path_factory):
    """Its publisher has switched on a processor that says "a"."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "house style.py").write_text(SAY.format("'a'"))
    model = tiny_model("lab", n_vocab=512)
    config = {"processors": (folder / "house style.py",), "settings": {"max_tokens": 3}}
    return make_site(folder / "site", model, **config)


def write_index(folder):
    """A package index with `llamaword`, which depends on `llamaletter`."""
    packages = {"llamaword": "from llamaletter import WORD", "llamaletter": "WORD = 'z'"}
    for name, code in packages.items():
        (folder / name).mkdir(parents=True)
        wheel, info = folder / name / f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
        needs = "Requires-Dist: llamaletter\n" * (name == "llamaword")
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{name}.py", code)
            archive.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}"
            )
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            archive.writestr(f"{info}/RECORD", "")
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        link = f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>'
        (folder / name / "index.html").write_text(link)
    return folder


def test_a_wheel_from_an_index_is_kept_for_offline_use(tiny_site, serve, open_browser, tmp_path):
    host = serve(tiny_site)
    index = host.share(write_index(tmp_path / "index"))
    settings = f'[tool.llamatab]\n# index-urls = ["{index}"]'
    header = f'# /// script\n# dependencies = ["NAME"]\n# {settings}\n# ///\n'
    body = "import llamaword\n" + SAY.format("llamaword.WORD")
    browser = open_browser()
    app = ChatPage(browser.pages[0], host.url)
    write_processor(app, "Word", header.replace("NAME", "absent") + body)
    app.button("Check").click()
    expect(app.panel.get_by_role("alert")).to_contain_text(
        "Could not install absent", timeout=SLOW_MS
    )
    type_code(app, header.replace("NAME", "llamaword>=1") + body)
    assert app.ask("Hello") == "zzz"
    wait_until_offline_ready(app)

    host.stop()
    browser.close()
    app = ChatPage(open_browser().pages[0], host.url)
    app.open_chat("Hello")
    assert app.ask("Again") == "zzz"
    app.open_panel("processors").get_by_text("Packages kept for offline use (2)").click()
    app.button("Remove llamaword 1.0").click()
    expect(app.panel).to_contain_text("Packages kept for offline use (1)")
    assert app.errors == []


@pytest.fixture(scope="module")
def lab_tab(launch, tiny_site):
    host, context = Host(tiny_site), launch(has_touch=True)
    yield ChatPage(context.pages[0], host.url)
    context.close()
    host.stop()


@pytest.fixture
def lab(lab_tab):
    """A blank chat, with the publisher's processor and no other."""
    lab_tab.python(RESET)
    lab_tab.errors.clear()
    yield lab_tab
    assert lab_tab.errors == []


def test_processors_run_in_their_order_and_belong_to_one_chat(lab):
    assert lab.ask("One") == "aaa"
    write_processor(lab, "Bees", SAY.format("'b'"))
    assert lab.ask("Two") == "bbb"
    lab.button("Run Bees earlier").click()
    assert lab.ask("Three") == "aaa"
    lab.page.get_by_role("switch", name="house style").click()
    assert lab.ask("Four") == "bbb"
    lab.new_chat()
    assert lab.ask("Five") == "aaa"
    lab.open_chat("One")
    lab.open_panel("processors")
    lab.button("Make this the model's default").click()
    lab.new_chat()
    assert lab.ask("Six") == "bbb"


def test_a_traceback_points_at_the_users_line_and_print_has_a_panel(lab):
    write_processor(
        lab, "Faulty", 'def processor(ids, scores):\n    print("<b>", len(scores))\n    1 / 0\n'
    )
    lab.send("Hello")
    error = lab.panel.get_by_role("alert")
    expect(error).to_contain_text('File "faulty.py", line 3, in processor', timeout=SLOW_MS)
    expect(error).not_to_contain_text("llamatab.zip")
    expect(lab.page.locator(".cm-error")).to_have_text("1 / 0")
    expect(lab.page.get_by_role("region", name="Output")).to_contain_text("<b> 512")
    type_code(lab, "x = 1\ndef broken(:\n")
    lab.button("Check").click()
    expect(error).to_contain_text("SyntaxError")
    expect(lab.page.locator(".cm-error")).to_have_text("def broken(:")
    type_code(lab, SAY.format("'c'"))
    assert lab.ask("Again") == "ccc"


@pytest.mark.parametrize(
    "source",
    [
        "def processor(ids, scores):\n    while True: pass",
        "import time\ndef processor(ids, scores):\n    time.sleep(600)",
        "import time\ntime.sleep(600)",
    ],
)
def test_stop_recovers_from_a_processor_that_never_returns(lab, source):
    assert lab.ask("One") == "aaa"
    lab.python("survivor = session.model")
    write_processor(lab, "Stuck", source)
    lab.send("Two")
    lab.page.wait_for_timeout(500)
    lab.button("Stop").click()
    lab.button("Send").wait_for(timeout=2000)
    assert lab.messages.all_inner_texts() == ["One", "aaa", "Two"]
    assert lab.python("survivor is session.model")
    lab.page.get_by_role("switch", name="Stuck").click()
    assert lab.ask("Three") == "aaa"


def test_imported_code_waits_for_consent_and_exports_unchanged(lab):
    source = "import sys\nsys.imported_code_ran = True\n" + SAY.format("'d'")
    has_run = "import sys; hasattr(sys, 'imported_code_ran')"
    file = {"name": "gift.py", "mimeType": "text/x-python", "buffer": source.encode("utf-8-sig")}
    lab.open_panel("processors").locator("input[type=file]").set_input_files(file)
    expect(code_box(lab)).to_contain_text("imported_code_ran")
    lab.page.get_by_role("switch", name="gift").click()
    assert lab.ask("One") == "aaa"
    # As when an imported chat arrives with the processor switched on.
    lab.configure(processors=lab.python("list(await session.history.all('processor'))"))
    lab.send("Two")
    expect(lab.page.locator("#pending")).to_contain_text("has not run")
    assert not lab.python(has_run)
    lab.button("Allow and switch on").click()
    expect(lab.button("Check")).to_be_visible()
    assert lab.ask("Three") == "ddd"
    with lab.page.expect_download() as download:
        lab.button("Export as a .py file").click()
    assert download.value.suggested_filename == "gift.py"
    assert download.value.path().read_text() == source


def test_a_template_runs_as_it_stands(lab):
    lab.open_panel("processors").get_by_role("switch", name="house style").click()
    lab.panel.get_by_role("combobox", name="Template").select_option("Multiple choice")
    expect(code_box(lab)).to_contain_text("class MultipleChoice")
    assert lab.ask("Well?", max_tokens=9) in ("Yes", "No", "Maybe")


def test_a_reply_without_a_record_is_scored_afterwards_and_takes_a_tap(lab):
    text = (
        "A café stands at the end of the road.\n" * 3
        + "It is open on some days and not others. " * 3
    )
    lab.python(
        f"session.conversation.add('user', 'Hi'); session.conversation.add('assistant', {text!r})\n"
        "await chats.save(session)"
    )
    lab.button("Show tokens").tap()
    expect(lab.replies.last).to_contain_text("Scored afterwards", timeout=SLOW_MS)
    assert re.sub("[·↵]", "", "".join(tokens(lab.page).all_text_contents())) == text
    tokens(lab.page).nth(1).tap()
    expect(lab.page.get_by_role("heading", name="Token 2 of")).to_be_in_viewport()
    expect(tokens(lab.page).nth(1)).to_be_in_viewport()


def test_the_console_shares_the_interpreter_and_can_be_interrupted(lab):
    console = lab.open_panel("console")

    def enter(source, expected):
        console.get_by_role("textbox", name="Python code").fill(source)
        lab.button("Run").click()
        expect(console.locator(".console-entry").last).to_contain_text(expected, timeout=15_000)

    enter("shared = 6 * 7; print('<i>'); len(model.vocab)", "<i>\n512")
    assert lab.python("shared") == 42
    enter("from llamatab.processors import TopNSigma; TopNSigma(2).n", "2.0")
    enter("{}['key']", "KeyError")
    enter("while True: pass", "while True")
    lab.button("Interrupt").click()
    expect(console).to_contain_text("Interrupted", timeout=2000)
    enter("exit()", "The console stays open")
    enter("    for n in range(3): print('step', n)\n    while True: pass", "step 2")
    lab.button("Interrupt").click()

    file = {"name": "in.txt", "mimeType": "text/plain", "buffer": "café".encode()}
    console.locator("input[type=file]").set_input_files(file)
    expect(console.get_by_role("region", name="Files").get_by_role("listitem")).to_have_count(1)
    enter("with open('out.txt', 'w') as out: print(out.write(open('in.txt').read() * 30))", "120")
    with lab.page.expect_download() as download:
        lab.button("Save out.txt").click()
    assert download.value.path().read_text("utf-8") == "café" * 30

    html = '<b style="color:red" onclick="x">bold</b><svg width="9" height="9"></svg><script>x()'
    enter(f"type('T', (), dict(_repr_html_=lambda _: {html!r}))()", "")
    expect(console.locator(".rich b")).to_have_css("color", "rgb(255, 0, 0)")
    expect(console.locator(".rich img")).to_have_js_property("naturalWidth", 9)
    lab.button("Clear").click()
    enter("await model.score('a', ['b c', 'd'])", "Log probability")
    assert lab.serious_violations() == []


def test_the_editor_is_in_view_under_16_processors_and_follows_another_tab(lab):
    lab.python(
        "for n in range(16):\n"
        "    await session.history.put('processor', str(n), dict(name=f'P{n}', source=f'n = {n}'))"
    )
    other = ChatPage(lab.page.context.new_page(), lab.url)
    for app in (other, lab):
        app.open_panel("processors")
        app.button("Edit P9").click()
        expect(code_box(app)).to_have_text("n = 9")
        expect(code_box(app)).to_be_in_viewport(ratio=1)
    type_code(lab, "first = 1")
    expect(code_box(other)).to_have_text("first = 1")
    code_box(other).press("End")
    other.page.keyboard.type("; second = 2")
    expect(code_box(lab)).to_have_text("first = 1; second = 2")
    assert len(lab.python("await session.history.all('processor')")) == 16
    other.page.close()
