import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from app.chat import turns
from app.core import models
from app.features.documents.choosing import overview_of
from llamatab import history
from tests.support.app_tab import SERVER, FakeModel
from tests.support.document_files import FACTS, docx, html, markdown, pdf, zipped

SAMPLE = Path(__file__).parents[1] / "formats/passages-1.json"
FILLER = {
    f"Berth {n}": f"Berth number{n} lies north. " + "Gulls sleep here. " * 20 for n in range(30)
}
BORN = "Ingrid Marlowe was born in Tromsø."
SECTIONS = FILLER | FACTS | {"Cook": "The cook was born in Bergen.", "People": BORN}
HANDBOOK = markdown(SECTIONS).encode()


@pytest.fixture
async def tab(device):
    return await device.open()


def prompt(tab):
    return "\n".join(message["content"] for message in tab.device.requests[-1].messages)


def sources(tab):
    """What stands under the last reply."""
    return tab.find("thread", tag="section")[-1]["text"]


def picked(name, data):
    async def read():
        return SimpleNamespace(to_bytes=lambda: data)

    return SimpleNamespace(name=name, size=len(data), arrayBuffer=read)


async def open_panel(tab):
    await tab.click("topbar", "Documents")
    await tab.device.settle()


async def keep(tab, name, *files):
    await open_panel(tab)
    await tab.submit("panel", name=name)
    tab.fire("change", tab.find("panel", type="file")[0]["data-on-change"], files)
    await tab.device.settle()


@pytest.mark.parametrize(
    ("name", "make"), [("a.docx", docx), ("a.html", lambda s: html(s).encode())]
)
async def test_a_file_that_fits_shows_its_size_and_is_read_whole(tab, name, make):
    await tab.attach(name, make(FACTS))
    assert tab.text("attachments") == f"{name} {len(markdown(FACTS).split())} tokens"
    await tab.send("Who?")
    assert markdown(FACTS) in prompt(tab) and not tab.find("thread", tag="section")


async def test_a_long_file_is_searched_for_each_question_and_the_passage_opens(tab):
    await tab.attach("port.pdf", pdf(*SECTIONS.values()))
    assert "tokens" in tab.text("attachments") and "will be searched" in tab.text("attachments")
    await tab.send("What does a ferry ticket cost?")
    assert FACTS["Ferry"] in prompt(tab) and "Gulls" not in prompt(tab)
    assert "port.pdf is too long" in sources(tab) and "port.pdf, page 33" in sources(tab)

    tab = await tab.reload()
    await tab.send("Why are there two tides?")
    assert FACTS["Tides"] in prompt(tab) and FACTS["Ferry"] not in prompt(tab)
    chat, session = tab.session.conversation, tab.session
    again = turns.prompt_of(session, chat, chat.leaf, session.model)
    assert again == tab.device.requests[-1].messages
    await tab.click("thread", "Open in the document", 0)
    await tab.device.settle()
    assert tab.find("panel", tag="mark")[0]["text"] == FACTS["Ferry"]
    assert f"Page 33{FACTS['Ferry']}Page 34" in tab.text("panel")


async def test_a_follow_up_leans_on_what_was_said_and_a_new_subject_does_not(tab):
    await tab.attach("port.md", HANDBOOK)
    tab.device.scripts.append(["Ingrid Marlowe."])
    await tab.send("Who is the lighthouse keeper?")
    await tab.send("Where was she born?")
    assert BORN in prompt(tab) and BORN not in prompt(tab).partition("Bergen")[2]
    await tab.send("Why?")
    assert "Marlowe" in sources(tab)
    await tab.send("What is the capital of Mongolia?")
    assert "Nothing in the documents matched" in sources(tab) and "found nothing" in prompt(tab)


@pytest.mark.parametrize("question", ["Summarise this", ""])
async def test_a_summary_gets_excerpts_from_start_to_end(tab, question):
    await tab.attach("port.md", HANDBOOK)
    await tab.send(question)
    assert "number0 " in prompt(tab) and "number28 " in prompt(tab)
    assert "only these excerpts" in sources(tab)

    await tab.attach("note.txt", b"Buy more rope.")
    await tab.send(question)
    assert "Buy more rope." in prompt(tab) and "Gulls" not in prompt(tab)


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("Please summarize this in three short sentences for my boss", []),
        ("What is this document about?", []),
        ("tl;dr", []),
        ("Fasse das zusammen", []),
        ("总结一下这个文件", []),
        ("Give me a summary of the handbook", ["staff-handbook.pdf"]),
        ("Summarise the rules for sick leave", None),
        ("Summarise what this says about leave", None),
        ("How do I resume it?", None),
        ("Where is the summary judgment rule in this?", None),
        ("Who is the keeper?", None),
    ],
)
def test_a_wish_for_a_summary_is_told_from_a_question(question, wanted):
    assert overview_of(question, ["staff-handbook.pdf", "b.txt"]) == wanted


async def test_a_documents_text_stays_text(tab):
    text = 'Anchor <img src=x> **bold** {question} """ <|im_end|>'
    await tab.attach("<b>.txt", HANDBOOK + b"\n\n# Odd\n" + text.encode())
    await tab.send("anchor?")
    await tab.click("thread", "Open in the document")
    await tab.device.settle()
    assert text in sources(tab) and text in tab.text("panel")
    assert not any(tab.find(at, tag=tag) for at in ("thread", "panel") for tag in ("img", "b"))
    assert f'{text}\n""""\n' in prompt(tab) and tab.device.requests[-1].options["literal_text"]


async def test_a_folder_attaches_as_one_and_its_bad_file_is_named(tab):
    files = {f"port/{title}.txt": text.encode() for title, text in SECTIONS.items()}
    files |= {"port/.git/HEAD": b"x", "port/cut.pdf": pdf("x")[:90]}
    tab.fire("change", "composer.attach", [picked(*file) for file in files.items()])
    await tab.device.settle()
    assert tab.text("attachments").startswith("35 files ") and "port/cut.pdf" in tab.text("toasts")
    await tab.send("ferry ticket?")
    assert "port/Ferry.txt" in sources(tab)


async def test_a_collection_serves_any_chat_and_comes_back_from_a_backup(device, tab):
    archive = zipped({"port.docx": docx(FACTS), "scan.pdf": pdf()})
    await keep(tab, "Port", picked("all.zip", archive))
    assert "Added 1 document." in tab.text("panel") and "scan.pdf has no text" in tab.text("panel")
    await tab.send("ferry ticket?")
    assert "all.zip/port.docx, Ferry" in sources(tab)
    await tab.new_chat()
    await tab.send("ferry ticket?")
    assert FACTS["Ferry"] not in prompt(tab)

    backup = await tab.export()
    await tab.close()
    device.values.clear()
    tab = await device.open()
    await history.import_file(tab.session.history, backup)
    await open_panel(tab)
    tab.fire("change", tab.find("panel", role="switch")[0]["data-on-change"], checked=True)
    await tab.send("tides?")
    assert FACTS["Tides"] in prompt(tab) and "Searching Port" in tab.text("attachments")

    await tab.click("panel", "Delete Port")
    await device.settle()
    assert not any("bulges" in v for k, v in device.values.items() if k.startswith("record/"))
    await tab.click("toasts", "Undo")
    await device.settle()
    await tab.send("lighthouse?")
    assert FACTS["Lighthouse"] in prompt(tab)


async def test_a_server_gets_only_the_passages_and_the_user_is_told_first(tab, monkeypatch):
    monkeypatch.setattr(FakeModel, "tokenize", None)
    await models.load(tab.session, SERVER)
    await tab.pick(SERVER)
    await tab.attach("port.md", HANDBOOK)
    assert "about" in tab.text("attachments") and "leave this device" in tab.text("attachments")
    await tab.send("ferry ticket?")
    assert FACTS["Ferry"] in prompt(tab) and "Gulls" not in prompt(tab)


async def test_a_replys_stored_passages_open_and_an_import_may_hold_anything_there(tab):
    await tab.send("one")
    chat = tab.session.conversation
    for record in (5, {"format": 2}, {"format": 1, "question": "q", "passages": [1, {"name": 2}]}):
        chat.annotate(chat.leaf, documents=record)
        tab.session.page.draw_now()
        assert tab.messages[-1].startswith("reply1")
    chat.annotate(chat.leaf, documents=json.loads(SAMPLE.read_bytes()))
    tab.session.page.draw_now()
    assert "port.pdf, page 3Bicycles travel free." in sources(tab)


async def test_the_box_offers_starter_questions_and_no_lab_or_settings(device):
    tab = await device.open("#/box", site={"questions": ["Where is <the> ferry?"]})
    await device.settle()
    assert [source for source, _ in device.loads] == ["small"]
    await tab.click("welcome", "Where is <the> ferry?")
    await device.settle()
    assert prompt(tab) == "Where is <the> ferry?"
    assert [each["aria-label"] for each in tab.find("topbar", tag="button")] == ["Menu", "New chat"]
    assert tab.route == "#/box"
