"""Reading chats from files: each format, as people save it, damaged, or too large."""

import io
import json
import re
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import history
from llamatab.errors import FormatError, OptionError
from llamatab.formats import scanner
from llamatab.history import read_export, write_export
from llamatab.history.readers import detect
from tests.support.chat_files import SAMPLES, json_values, read, sample

HELLO = '{"messages": [{"role": "user", "content": "%s"}]}'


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
    with pytest.raises(FormatError, match=r"3\.0 MB of JSON, and the limit is 2\.0 MB"):
        read_export(zipped(**{"a.json": " " * 3_000_000}))
    with pytest.raises(OptionError, match="bytes"):
        read_export("chats.json")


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


def chatgpt_reply(text, **metadata):
    message = {"author": {"role": "assistant"}, "content": {"parts": [text]}, "metadata": metadata}
    (chat,), problems = read(json.dumps({"mapping": {"a": {"message": message}}}))
    assert problems == []
    return chat.path[0].text


CITE = "\ue200cite\ue202turn0search1\ue201"
SITE = {"title": "A [site]", "url": "https://example.com/a"}
LINK = "[A site](https://example.com/a)"


@pytest.mark.parametrize(
    ("text", "references", "expected"),
    [
        (f"So. {CITE}", [{"matched_text": CITE, "alt": f"({LINK})"}], f"So. ({LINK})"),
        (f"So. {CITE}", [{"matched_text": CITE, "alt": None, "items": [SITE]}], f"So. ({LINK})"),
        (f"\ue203So.\ue204{CITE}", None, "So."),
        ('In \ue200entity\ue202["city","Paris","in France"]\ue201.', [], "In Paris."),
        ("\ue200url\ue202A site\ue202https://example.com/a\ue201", [7], LINK),
        ("So it is.", [{"matched_text": " ", "alt": "", "sources": [SITE]}],
         f"So it is.\n\nSources: {LINK}"),
        (CITE, [{"matched_text": CITE, "alt": LINK}, {"sources": [SITE]}], LINK),
        ("【注意】", [], "【注意】"),
    ],
)  # fmt: skip
def test_chatgpt_markers_become_their_text_and_links(text, references, expected):
    assert chatgpt_reply(text, content_references=references) == expected


def test_older_chatgpt_citations_become_links():
    citations = [{"start_ix": 4, "end_ix": 14, "metadata": SITE}]
    assert chatgpt_reply("So. 【3†source】", citations=citations) == f"So. ({LINK})"


def test_a_zip_inside_the_zip_is_read():
    conversations = zipped(**{"conversations-000.json": sample("chatgpt.json"), "user.json": "{}"})
    folder = "User Online Activity"
    data = zipped(
        **{
            f"{folder}/Conversations__a-chatgpt-0001.zip": conversations,
            f"{folder}/Conversations__a-chatgpt-0002.zip": conversations[:50],
            f"{folder}/Files__a-files-0001.zip": "never opened",
            "User Profile/profile.json": "{}",
        }
    )
    chats, (problem,) = read(data)
    assert outline(chats) == outline(read(sample("chatgpt.json"))[0])
    assert "chatgpt-0002.zip: it is damaged" in problem
    assert read(zipped(**{"backup.ZIP": zipped(**{"a.jsonl": sample("openai.jsonl")})}))[0]


@pytest.mark.parametrize("name", SAMPLES)
def test_half_an_emoji_in_any_text_is_mended(name):
    fields = "content|text|value|title|name|system|arguments|reasoning\\w*|thinking"
    text = re.sub(rf'("(?:{fields})": ?"|"parts": ?\[\s*")', r"\1\\ud83d", sample(name).decode())
    chats, _ = read(text)
    said = [[chat.title, chat.system, *(m.to_openai() for m in chat)] for chat in chats]
    assert "\ufffd".encode() in json.dumps(said, ensure_ascii=False).encode()
