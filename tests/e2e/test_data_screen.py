import json
from pathlib import Path

from playwright.sync_api import expect

from llamatab.history import read_export
from tests.support.chat_page import app, app_tab  # noqa: F401

FORMATS = Path(__file__).parent.parent / "formats"


def download(app, name):  # noqa: F811
    with app.page.expect_download() as saved:
        app.button(name).click()
    return saved.value.suggested_filename, Path(saved.value.path()).read_bytes()


def test_import_export_erase_and_import_again(app, tmp_path):  # noqa: F811
    flawed, wrong = tmp_path / "flawed.jsonl", tmp_path / "page.html"
    flawed.write_text((FORMATS / "openai.jsonl").read_text("utf-8") + "{oops\n", "utf-16")
    wrong.write_text("<html>")
    screen = app.open_screen("data")
    picker = screen.locator("input[type=file]")
    picker.set_input_files([FORMATS / "export-1.llamatab.json", flawed, wrong])
    expect(app.chats).to_have_count(3)
    expect(screen).to_contain_text("will not run until you allow it")
    expect(screen.get_by_role("alert")).to_contain_text("page.html: No conversation could be read")
    screen.get_by_text("1 part left out").click()
    expect(screen.get_by_text("line 3: it is not valid JSON")).to_be_visible()
    assert app.serious_violations() == []

    picker.set_input_files(flawed)
    expect(screen).to_contain_text("0 chats added. 2 already here.")

    app.open_chat("Sums")
    app.open_screen("data")
    name, markdown = download(app, "This chat as Markdown")
    assert (name, markdown.startswith(b"# Sums\n")) == ("sums.md", True)
    lines = download(app, "All chats as OpenAI JSONL")[1].splitlines()
    assert [list(json.loads(line)) for line in lines] == [["messages"]] * 3
    name, backup = download(app, "All chats as Backup")
    assert len(read_export(backup)) == 3

    def has_an_engine():
        return any(worker.url.startswith("blob:") for worker in app.page.workers)

    app.python("await models.load(session, session.choices[0].source)\nNone")
    assert has_an_engine()
    app.page.once("dialog", lambda dialog: dialog.accept())
    with app.page.expect_event("load"):
        app.button("Erase everything").click()
    app.wait_until_started()
    assert not has_an_engine()
    assert app.python(
        "[await session.history.summaries(), await session.history.all('preset')]"
    ) == [
        [],
        {},
    ]
    file = {"name": name, "mimeType": "application/json", "buffer": backup}
    app.open_screen("data").locator("input[type=file]").set_input_files(file)
    expect(app.chats).to_have_count(3)
    app.open_chat("Sums")
    expect(app.replies).to_contain_text("Four.")
    assert app.python("[m.text for m in session.conversation][1:]") == ["Four.", "Fünf"]


def test_files_arrive_though_the_page_is_redrawn_behind_the_picker(app):  # noqa: F811
    for _ in range(2):  # The first picker is dismissed.
        with app.page.expect_file_chooser() as picker:
            app.open_screen("data").get_by_text("Choose files").click()
    app.python("places.go(session, 'chat')")
    expect(app.screen).to_be_empty()
    picker.value.set_files(FORMATS / "openai.jsonl")
    expect(app.chats).to_have_count(2)
