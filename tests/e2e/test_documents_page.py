import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.chat_page import SLOW_MS, ChatPage
from tests.support.document_files import FACTS, docx, markdown, pdf
from tests.support.hosting import make_site

BERTHS = [f"Berth {n} lies to the north. " + "Gulls sleep here at night. " * 30 for n in range(12)]
SETTINGS = {"temperature": 0, "max_tokens": 24, "n_ctx": 1024}


def drop(page, path):
    """As the system would, so that a folder arrives as a folder."""
    box = page.locator("#scroller").bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        at = {"x": box["x"] + 50, "y": box["y"] + 50}
        devtools.send("Input.dispatchDragEvent", {"type": kind, "data": data, **at})


def test_a_dropped_folder_is_searched_and_kept_offline(open_browser, serve, tmp_path):
    (folder := tmp_path / "port/old").mkdir(parents=True)
    (folder / "cut.pdf").write_bytes(pdf("x")[:90])
    (folder.parent / "handbook.pdf").write_bytes(pdf(*BERTHS[:8], FACTS["Ferry"], *BERTHS[8:]))
    (folder.parent / "staff.docx").write_bytes(docx({"Lighthouse": FACTS["Lighthouse"]}))
    host = serve(make_site(tmp_path / "site", settings=SETTINGS))
    app = ChatPage(page := open_browser().pages[0], host.url)
    page.set_viewport_size({"width": 1280, "height": 720})
    app.python("await models.for_chat(session)\nNone")
    expect(page.get_by_text("Ready offline")).to_be_visible(timeout=SLOW_MS)
    host.stop()

    drop(page, folder.parent)
    expect(page.locator("#attachments")).to_contain_text("will be searched", timeout=SLOW_MS)
    expect(app.toasts).to_contain_text("port/old/cut.pdf is a damaged PDF")
    assert "14" in app.ask("How much does a ferry ticket cost?")
    page.get_by_text("port/handbook.pdf, page 9").click()
    app.button("Open in the document").click()
    expect(page.locator("mark")).to_have_text(FACTS["Ferry"])
    expect(page.locator("mark")).to_be_in_viewport()

    panel = app.open_panel("documents")
    panel.get_by_label("New collection").fill("Port")
    app.button("Create").click()
    panel.get_by_label("Add a folder").set_input_files(folder.parent)
    expect(panel).to_contain_text("Added 2 documents.")
    panel.locator("summary").click()
    assert app.serious_violations() == []

    app.reload()
    app.new_chat()
    page.set_viewport_size({"width": 375, "height": 667})
    app.open_panel("documents").get_by_role("switch", name="Port").click()
    app.button("Close panel").click()
    assert "Marlowe" in app.ask("What is the lighthouse keeper's name?")
    page.get_by_text("port/staff.docx, Lighthouse").click()
    assert app.overflowing() == [] and app.errors == []


def test_stop_gets_through_while_a_long_pdf_is_read(app):
    pages = ["Gulls sleep here at night. " * 200] * 1500
    file = {"name": "long.pdf", "mimeType": "application/pdf", "buffer": pdf(*pages)}
    app.page.locator("form input[type=file]").first.set_input_files(file)
    attachments = app.page.locator("#attachments")
    expect(attachments).to_contain_text(re.compile(r"long.pdf [1-9]\d?%"), timeout=SLOW_MS)
    app.button("Stop reading").click()
    expect(attachments).to_have_text("")


def test_the_box_answers_with_its_source_on_a_page_of_another_origin(open_browser, serve, tmp_path):
    for folder in ("documents", "shop"):
        (tmp_path / folder).mkdir()
    (tmp_path / "documents/port.md").write_text(markdown(FACTS))
    question = "How much does a ferry ticket cost?"
    config = {"documents": tmp_path / "documents", "questions": (question,), "settings": SETTINGS}
    site = serve(make_site(tmp_path / "site", title="Ask the port", **config), isolated=False)
    tag = f'<script src="{site.url}box.js" defer></script>'
    (tmp_path / "shop/index.html").write_text(
        f"<!doctype html><title>Shop</title><h1>Shop</h1>{tag}"
    )
    shop = serve(tmp_path / "shop", isolated=False)

    page = open_browser().pages[0]
    page.set_default_timeout(SLOW_MS)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"http://localhost:{urlsplit(shop.url).port}/")  # Another site too, as users' are.
    assert not page.evaluate("crossOriginIsolated") and site.requests == ["/box.js"]
    page.get_by_role("button", name="Ask a question").click()
    box = page.frame_locator("iframe")
    expect(box.get_by_text("Starting downloads about")).to_be_visible()
    fetched = filter(None, map(site.locate, site.requests[:]))
    assert sum(path.stat().st_size for path in fetched) < 50_000

    box.get_by_role("button", name="Download and start").click()
    box.get_by_role("button", name=question).wait_for()
    box.get_by_role("button", name=question).click()
    box.get_by_text("port.md, Ferry").click()
    expect(box.locator("article[data-role=assistant]")).to_contain_text("14")
    expect(box.get_by_role("button", name="Settings")).to_have_count(0)
    expect(box.locator("#sidebar")).to_be_hidden()
    expect(box.locator("#notices")).to_be_hidden()
    box.get_by_role("button", name="Open in the document").click()
    expect(box.locator("mark")).to_contain_text(FACTS["Ferry"])
    assert page.evaluate("history.length") <= 2
