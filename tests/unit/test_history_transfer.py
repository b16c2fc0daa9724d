import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import history
from llamatab.conversation import Attachment, Conversation
from llamatab.errors import FormatError, OptionError
from llamatab.history import read_export, write_export
from llamatab.history.readers import detect, scanner

FORMATS = Path(__file__).parent.parent / "formats"
SAMPLES = [
    "export-1.llamatab.json",
    "openai.jsonl",
    "sharegpt.json",
    "llamacpp.jsonl",
    "llamacpp-old.json",
    "chatgpt.json",
]
HELLO = '{"messages": [{"role": "user", "content": "%s"}]}'


def sample(name):
    return (FORMATS / name).read_bytes()


def read(data):
    """The chats, and the problems as text."""
    problems = []
    chats = read_export(
        data.encode() if isinstance(data, str) else data, on_problem=problems.append
    )
    return chats, [str(problem) for problem in problems]


def outline(chats):
    return [(c.id, c.title, c.messages, [(m.id, m.parent, m.text) for m in c]) for c in chats]


def turns(chat):
    return [(message.role, message.text) for message in chat.path]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


async def exported(store, format="llamatab"):
    return b"".join([piece async for piece in history.export(store, format)])


def test_version_1_of_the_export_opens():
    (chat,), problems = read(sample("export-1.llamatab.json"))
    assert turns(chat) == [("user", "What is 2 + 2?"), ("assistant", "Four.")]
    assert [version.text for version in chat.siblings(chat.leaf)] == ["Four.", "Fünf"]
    assert (chat.system, chat.pinned, problems) == ("Be brief.", True, [])


def test_openai():
    (tools, parts), problems = read(sample("openai.jsonl"))
    assert (tools.system, problems) == ("Be brief.", [])
    assert turns(tools) == [
        ("user", "Weather in Zürich?"),
        ("assistant", ""),
        ("tool", "12 °C"),
        ("assistant", "Mild."),
    ]
    assert tools.path[1].tool_calls[0]["id"] == tools.path[2].tool_call_id == "c1"
    assert parts.path[0].text == "What is this?\n[Image: https://example.com/a.png]"
    assert parts.path[0].attachments[0].media_type == "image/png"


def test_sharegpt():
    (chat, plain), problems = read(sample("sharegpt.json"))
    assert (chat.system, plain.system, problems) == ("Use tools.", "Réponds en français.", [])
    assert chat.path[1].tool_calls[0]["function"] == {"name": "add", "arguments": '{"a":2,"b":3}'}
    assert chat.path[2].tool_call_id == chat.path[1].tool_calls[0]["id"]
    assert turns(plain) == [("user", "Hello"), ("assistant", "Salut 👋")]


def test_llamacpp():
    (branched, stale), problems = read(sample("llamacpp.jsonl"))
    assert (branched.title, branched.system, problems) == ("Café", "Be brief.", [])
    assert turns(branched) == [("user", "Hi"), ("assistant", "First")]
    assert branched.path[0].created == 1_700_000_002
    assert branched.path[0].attachments[0].data == "notes"
    assert (branched.path[1].reasoning, branched.stats.decode_per_second) == ("Hmm", 20)
    assert turns(stale) == [("user", "Q"), ("assistant", "Newest")]
    (old,), _ = read(sample("llamacpp-old.json"))
    assert turns(old) == [("user", "Grüß dich"), ("assistant", "Servus")]


def test_chatgpt():
    (chat,), problems = read(sample("chatgpt.json"))
    assert turns(chat) == [
        ("user", "[Image, not imported]\nWhat is this?"),
        ("assistant", "A café."),
    ]
    assert (chat.title, chat.system, chat.created, problems) == ("A photo", "", 1_700_000_000.5, [])
    assert (chat.path[1].reasoning, chat.path[1].meta) == ("It has cups.", {"model": "gpt-x"})
    assert [version.text for version in chat.siblings(chat.leaf)] == ["A café.", "A bar."]


@pytest.mark.parametrize(
    "text",
    [
        '[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]',
        '{"role": "user", "content": "a"}\n{"role": "assistant", "content": "b"}',
        '[[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]]',
        '[{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]',
    ],
)
def test_bare_messages_make_one_conversation(text):
    assert [turns(chat) for chat in read(text)[0]] == [[("user", "a"), ("assistant", "b")]]


def test_each_line_of_bare_lists_is_a_conversation():
    chats, problems = read(
        '[{"role":"user","content":"a"}]\n[{"role":\n[{"role":"user","content":"b"}]'
    )
    assert [chat.title for chat in chats] == ["a", "b"]
    assert len(problems) == 1


def values_of(text):
    return (
        json.loads(text)
        if text.startswith("[")
        else [json.loads(line) for line in text.splitlines()]
    )


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-no-bom": lambda text: text.encode("utf-16-le"),
    "blank-lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "json": lambda text: json.dumps(values_of(text), indent=2).encode(),
    "one-line": lambda text: json.dumps(values_of(text), ensure_ascii=False).encode(),
    "sorted-keys": lambda text: json.dumps(values_of(text), sort_keys=True).encode(),
    "json-lines": lambda text: "\n".join(map(json.dumps, values_of(text))).encode(),
    "zip": lambda text: zipped(**{"a/b.json": text.encode("utf-16"), "__MACOSX/a/._b.json": "\0"}),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_files_as_people_save_them_read_like_clean_ones(name, form, monkeypatch):
    clean = outline(read(sample(name))[0])
    monkeypatch.setattr(scanner, "_CHUNK", 7)
    chats, problems = read(SAVED_AS[form](sample(name).decode()))
    assert (outline(chats), problems) == (clean, [])


def test_a_chatgpt_zip_is_read_for_its_conversations_alone():
    members = {
        "user.json": "{}",
        "conversations-000.json": sample("chatgpt.json"),
        "conversations-001.json": "[{]",
    }
    chats, problems = read(zipped(**members))
    assert [chat.title for chat in chats] == ["A photo"]
    assert [problem.split(":")[0] for problem in problems] == [
        "conversations-001.json, line 1, item 1"
    ]


def test_bad_records_are_reported_by_place_and_the_rest_is_kept():
    lines = [
        (HELLO % "a").encode(),
        b'{"messages": [{"role": "user", "content": "cut',
        b"",
        b'{"messages": [{"role": "user", "content": "b"}, {"role": "cat", "content": "x"}, 5]}',
        b'{"unknown": 1}',
        (HELLO % "café").encode("cp1252"),
        b'{"messages": "no"}',
        (HELLO % "c").encode(),
    ]
    chats, problems = read(b"\n".join(lines))
    assert [chat.title for chat in chats] == ["a", "b", "c"]
    assert problems == [
        "line 2: it is not valid JSON (Invalid control character).",
        "line 4, message 2: its role 'cat' is not system, user, assistant or tool.",
        "line 4, message 3: it is 5, and should be an object.",
        "line 5: it is not a conversation in a known format.",
        "line 6: it is not UTF-8 or UTF-16 text: save the file as UTF-8.",
        'line 7: "messages" is "no", and should be a list.',
    ]
    with pytest.warns(UserWarning, match="line 2"):
        read_export(b"\n".join(lines[:2]))


def test_an_indented_file_is_read_past_a_syntax_error():
    text = json.dumps([json.loads(HELLO % name) for name in "abc"], indent=2)
    chats, (problem,) = read(text.replace('"b"', "b"))
    assert [chat.title for chat in chats] == ["a", "c"]
    assert problem.startswith("line 10, item 2: it is not valid JSON")


@pytest.mark.parametrize("cut", [1, 12])
def test_a_truncated_file_gives_what_it_has_and_says_so(cut):
    chats, problems = read(f"[{HELLO % 'a'},{HELLO % 'b'}]"[:-cut])
    assert chats[0].title == "a"
    assert len(problems) == 1


def test_the_replies_to_a_bad_message_stay_in_the_tree():
    (chat, _), (problem,) = read(
        sample("llamacpp.jsonl").replace(b'"content":"Hi"', b'"content":7')
    )
    assert turns(chat) == [("assistant", "First")]
    assert problem.startswith("line 1, message 3")


def test_a_lost_session_line_does_not_join_two_chats():
    chats, _ = read(sample("llamacpp.jsonl").replace(b'{"type":"session","id":"two"', b"{oops"))
    assert [chat.title for chat in chats] == ["Café", "Q"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"<html></html>", "line 1: it is not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0\xff", "No conversation"),
        (b"[" * 200_000, "nested more than 64"),
        (b'{"a":' * 200_000, "nested more than 64"),
        (b"{}\n" * 2_000_000, "known format"),
        (zipped(**{"a.txt": "x"}), "no .json"),
        (zipped(**{"a.json": HELLO})[:-30], "damaged or incomplete"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_without_conversations_is_refused(data, words):
    with pytest.raises(FormatError, match=words):
        read_export(data)


def test_the_nesting_limit_is_exact_and_ignores_brackets_in_text():
    def nested(depth):
        text = '"\\"' + "[" * 99 + '"'
        return (HELLO % "a")[:-1] + ', "x": ' + "[" * (depth - 1) + text + "]" * (depth - 1) + "}"

    chats, problems = read(nested(65) + "\n" + nested(64))
    assert (len(chats), problems) == (1, ["line 1: it is nested more than 64 levels deep."])


def test_limits_are_above_a_real_export_and_are_stated(monkeypatch):
    assert detect.MAX_JSON_BYTES > 200e6
    monkeypatch.setattr(scanner, "_CHUNK", 64)
    monkeypatch.setattr(scanner, "MAX_RECORD_CHARACTERS", 500)
    chats, (problem,) = read(HELLO % ("x" * 2000) + "\n" + HELLO % "a")
    assert ([chat.title for chat in chats], "longer than 500" in problem) == (["a"], True)
    monkeypatch.setattr(detect, "MAX_JSON_BYTES", 2_000_000)
    with pytest.raises(FormatError, match="3 MB of JSON, and the limit is 2 MB"):
        read_export(zipped(**{"a.json": " " * 3_000_000}))
    with pytest.raises(OptionError, match="bytes"):
        read_export("chats.json")


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [slot for key in keys for slot in [(value, key), *slots(value[key])]]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=True), json_values)
def test_any_wrong_value_is_read_or_reported(name, random, wrong):
    values = values_of(sample(name).decode())
    holder, key = random.choice(slots(values))
    holder[key] = wrong
    try:
        chats, _ = read(json.dumps(values))
    except FormatError as error:
        assert "line 1" in str(error)
    else:
        for format in history.FORMATS:
            assert write_export(chats, format)


@st.composite
def conversations(draw):
    text = st.text(max_size=12)
    chat = Conversation(draw(text), title=draw(text), settings={"any": draw(json_values)})
    files = st.builds(Attachment, kind=st.sampled_from(["text", "image"]), data=text, name=text)
    for _ in range(draw(st.integers(0, 6))):
        chat.add(
            draw(st.sampled_from(["user", "assistant", "tool", "system"])),
            draw(text),
            parent=draw(st.sampled_from([None, *(message.id for message in chat)])),
            attachments=draw(st.lists(files, max_size=1)),
            reasoning=draw(text),
            meta={"any": draw(json_values)},
        )
    if chat.leaf:
        chat.select(draw(st.sampled_from([message.id for message in chat])))
    return chat


@settings(max_examples=60, derandomize=True, deadline=None)
@given(conversations())
async def test_export_wipe_import_gives_the_same_tree_and_branch(chat):
    store = await history.open()
    await store.save(chat)
    data = await exported(store)
    await store.clear()
    assert (await history.import_file(store, data)).added == 1
    back = await store.load(chat.id)
    assert (list(back), back.leaf) == (list(chat), chat.leaf)
    assert (back.title, back.system, back.settings) == (chat.title, chat.system, chat.settings)


@pytest.mark.parametrize("name", SAMPLES)
async def test_importing_twice_makes_no_duplicates(name):
    store = await history.open()
    first = await history.import_file(store, sample(name))
    before = await exported(store)
    again = await history.import_file(store, sample(name).decode().encode("utf-16"))
    assert again == history.Imported(unchanged=first.added)
    assert await exported(store) == before


async def test_a_later_export_extends_a_chat_and_keeps_local_changes():
    store, chat = await history.open(), Conversation()
    chat.add("user", "q")
    chat.add("assistant", "Half")
    await history.import_file(store, write_export(chat))
    local = await store.load(chat.id)
    local.title = "Mine"
    await local.save()
    chat.update(chat.leaf, text="Half and half")
    chat.add("user", "more")
    assert (await history.import_file(store, write_export(chat))).extended == 1
    merged = await store.load(chat.id)
    assert (merged.title, merged.messages) == ("Mine", chat.messages)


async def test_imported_code_awaits_approval_and_secrets_stay_behind():
    store = await history.open()
    code = {"name": "p", "source": "print(1)", "approved": True}
    chat = store.new(settings={"processors": [code], "tools": [code], "load": {"api_key": "sk-1"}})
    await chat.save()
    await store.put("processor", "p", code)
    await store.put("secret", "server", "sk-2")
    data = await exported(store)
    assert b"sk-" not in data
    await store.clear()
    assert (await history.import_file(store, data)).has_code
    settings = (await store.load(chat.id)).settings
    arrived = [*settings["processors"], *settings["tools"], await store.get("processor", "p")]
    assert [(item["source"], history.may_run(item)) for item in arrived] == [
        ("print(1)", False)
    ] * 3
    assert history.may_run({"source": "typed here"})


def test_settings_that_would_download_a_file_are_dropped_and_reported():
    kept = {"n_ctx": 512, "mmproj": "stored", "chat_template": "</s>"}
    load = {**kept, "lora_path": [["https://example.com/a.gguf", 1]], "draft_model": "hf:a/b"}
    (chat,), problems = read(write_export(Conversation(settings={"load": load})))
    assert chat.settings == {"load": kept}
    assert ["would download" in problem for problem in problems] == [True, True]


async def test_one_chat_is_exported_with_only_the_code_that_it_uses():
    store, elsewhere = await history.open(), await history.open()
    chat = store.new(settings={"processors": ["steer"], "tools": ["add"]})
    await chat.save()
    await store.new().save()
    for kind in ("processor", "tool"):
        for key in ("steer", "add", "unused"):
            await store.put(kind, key, {"source": f"# {kind} {key}", "approved": True})
    data = b"".join([piece async for piece in history.export(store, chat_id=chat.id)])
    result = await history.import_file(elsewhere, data)
    assert (result.added, result.has_code) == (1, True)
    assert (await elsewhere.load(chat.id)).settings == chat.settings
    assert await elsewhere.records() == {
        "processor": {"steer": {"source": "# processor steer", "approved": False}},
        "tool": {"add": {"source": "# tool add", "approved": False}},
    }


async def test_an_import_never_replaces_a_record():
    store = await history.open()
    await store.put("preset", "Calm", "mine")
    (problem,) = (await history.import_file(store, sample("export-1.llamatab.json"))).problems
    assert (await store.get("preset", "Calm"), "yours was kept" in str(problem)) == ("mine", True)


async def test_a_newer_export_is_refused_and_changes_nothing():
    store = await history.open()
    newer = sample("export-1.llamatab.json").replace(b'"version":1', b'"version":2')
    with pytest.raises(FormatError, match=r"version 2.*Update llamatab"):
        await history.import_file(store, newer)
    assert (await store.summaries(), await store.records()) == ([], {})


def test_openai_lines_hold_the_selected_branch_and_read_back():
    chats = read(sample("openai.jsonl"))[0]
    data = write_export(chats, "openai")
    assert [json.loads(line) for line in data.splitlines()] == [
        {"messages": c.messages} for c in chats
    ]
    assert [chat.messages for chat in read(data)[0]] == [chat.messages for chat in chats]


def test_markdown_export():
    chat = Conversation("Be brief.")
    chat.add("user", "Code?", attachments=[Attachment(kind="text", name="a.md", data="```")])
    chat.add("assistant", "```py\nx =", reasoning="Hmm", meta={"model": "m"})
    assert write_export(chat, "markdown").decode() == (
        "# Code?\n\n## System\n\nBe brief.\n\n## User\n\nAttached: a.md\n\n``````\n```\n``````\n\n"
        "Code?\n\n## Assistant (m)\n\n> Hmm\n\n```py\nx =\n```\n"
    )
    with pytest.raises(OptionError, match="llamatab, markdown, openai"):
        write_export(chat, "pdf")


async def test_a_message_with_an_empty_id_does_not_spoil_its_chat_or_the_next_backup():
    messages = [{"id": name, "role": "user", "text": "q"} for name in ("", "kept")]
    data = {"format": "llamatab", "version": 1, "id": "a", "messages": messages}
    store = await history.open()
    result = await history.import_file(store, json.dumps(data).encode())
    assert list(map(str, result.problems)) == ["line 1, message 1: its id is empty."]
    (chat,) = read_export(await exported(store))
    assert [message.id for message in chat] == ["kept"]
