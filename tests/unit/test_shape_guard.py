"""What is withheld, taken back and refused, on an engine that writes a character a token."""

import dataclasses
import json
from types import SimpleNamespace
from typing import TypedDict

import pydantic
import pytest

from llamatab import Model, OptionError, ShapeError
from llamatab.engines.framing import probe_frame
from llamatab.engines.protocol import Capabilities, Delta, Finish, Frame, Request
from llamatab.options import REQUEST_OPTIONS
from llamatab.shapes import gbnf
from llamatab.shapes.grammar import next_chars

HELLO = [{"role": "user", "content": "Hello"}]
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


class Wishful:
    """Writes each wish in turn. Where a grammar forbids that, it takes the first way out."""

    name = "the test engine"
    info = SimpleNamespace(name="wishful")

    def __init__(self, *wishes, grammars=True):
        self.wishes, self.requests = list(wishes), []
        options = frozenset(REQUEST_OPTIONS) - (set() if grammars else {"grammar"})
        self.capabilities = Capabilities(options=options)

    async def frame(self, request):
        return Frame()

    async def generate(self, request, hook):
        self.requests.append(request)
        wish = self.wishes.pop(0) if len(self.wishes) > 1 else self.wishes[0]
        if isinstance(wish, dict):
            yield Delta(content="Let me see.")
            yield Delta(tool_calls=[{"index": 0, "id": "call", "function": wish}])
            yield Finish(reason="tool_calls")
            return
        if "grammar" in request.options:
            wish = nearest(wish, gbnf.read(request.options["grammar"]))
        for char in wish:
            yield Delta(content=char, tokens=[0])
        yield Finish(reason="stop", completion_tokens=len(wish))


def nearest(wish, grammar):
    place, text = grammar.start(), ""
    while len(text) < len(wish) or () not in place:
        if not (allowed := next_chars(place)):
            break
        liked = (char for char in wish[len(text) :][:1] + '"]}123' if ord(char) in allowed)
        text += next(liked, chr(allowed.edges[0]))
        place = grammar.follow(place, text[-1])
    return text


async def pieces(engine, messages=HELLO, **options):
    stream = await Model(engine).create_chat_completion(messages, stream=True, **options)
    deltas = [chunk["choices"][0]["delta"] async for chunk in stream]
    return [delta["content"] for delta in deltas if "content" in delta]


@pytest.mark.parametrize(
    ("schema", "wish", "expected"),
    [
        (UNIQUE, "[5,1,1,7]", "[5,1,2,7]"),
        (UNIQUE, "[1,1,1]", "[1,2,3]"),
        ({"items": {"type": "string"}, "uniqueItems": True}, '["a","a"]', '["a",""]'),
        ({"type": "number", "multipleOf": 0.1}, "0.3", "0.1"),
    ],
)
async def test_only_the_value_at_fault_is_taken_back_and_is_never_shown(schema, wish, expected):
    assert "".join(await pieces(Wishful(wish), json_schema=schema)) == expected


async def test_text_streams_at_once_only_if_the_grammar_holds_every_keyword():
    for schema, early in [({"type": "array"}, True), (UNIQUE, False)]:
        model = Model(Wishful("[1,2]"))
        model._runner.engine.generate = unfinished
        stream = await model.create_chat_completion(HELLO, stream=True, json_schema=schema)
        shown = []
        with pytest.raises(RuntimeError):
            async for chunk in stream:
                shown.append(chunk)
        assert bool(shown) == early


async def unfinished(request, hook):
    yield Delta(content="[1")
    raise RuntimeError


async def test_a_server_is_told_its_fault_and_then_the_error_has_the_keyword_and_the_text():
    assert await pieces(Wishful("maybe", "no", grammars=False), choices=["no"]) == ["n", "o"]
    engine = Wishful("[1, 1]", grammars=False)
    with pytest.raises(ShapeError, match="uniqueItems") as raised:
        await pieces(engine, json_schema=UNIQUE, seed=1)
    assert (raised.value.keyword, raised.value.text) == ("uniqueItems", "[1, 1]")
    assert len({request.options["seed"] for request in engine.requests}) == 3
    assert "non-unique" in engine.requests[1].messages[-1]["content"]


@pytest.mark.parametrize("text", ['{"a": 1', "NaN", "```json\n{}\n```", "[" * 5000, ""])
async def test_what_is_not_json_never_passes(text):
    with pytest.raises(ShapeError, match="not JSON"):
        await pieces(Wishful(text, grammars=False), json_schema={})


async def test_a_begun_reply_is_finished_and_other_words_lead_up_to_the_shape():
    for begun, rest in [("55", "5"), ("It is ", "555")]:
        messages = [*HELLO, {"role": "assistant", "content": begun}]
        assert "".join(await pieces(Wishful("55555"), messages, regex="[0-9]{3}")) == rest


@pytest.mark.parametrize(("parsed", "choice"), [("\nyes", "yes"), ("yes", " yes")])
async def test_white_space_that_a_chat_parser_adds_or_drops_is_put_right(parsed, choice):
    async def generate(request, hook):
        for char in parsed:
            yield Delta(content=char)
        yield Finish(reason="stop")

    (engine := Wishful("")).generate = generate
    assert "".join(await pieces(engine, choices=[choice])) == choice


async def test_a_cancelled_reply_keeps_its_text_and_does_not_claim_to_be_whole():
    model = Model(engine := Wishful(""))

    async def cancelled(request, hook):
        yield Delta(content="[1,")
        model.cancel()
        yield Delta(content="2")
        yield Delta(content="]")

    engine.generate = cancelled
    choice = (await model.create_chat_completion(HELLO, json_schema=UNIQUE))["choices"][0]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("[1,2", "length")


async def test_a_tools_arguments_are_written_again_under_its_schema():
    share = {"type": "object", "properties": {"p": {"maximum": 1}}, "required": ["p"]}
    tools = [{"function": {"name": "rate", "parameters": share}}]
    call = {"name": "rate", "arguments": '{"p": 7}'}
    reply = await Model(Wishful(call, '{"p": 0.7}')).create_chat_completion(HELLO, tools=tools)
    message = reply["choices"][0]["message"]
    assert (message["content"], reply["choices"][0]["finish_reason"]) == (
        "Let me see.",
        "tool_calls",
    )
    assert message["tool_calls"][0]["function"] == {"name": "rate", "arguments": '{"p": 0.7}'}
    stubborn = Model(Wishful(call, '{"p": 7}', grammars=False))
    with pytest.raises(ShapeError, match="maximum"):
        await stubborn.create_chat_completion(HELLO, tools=tools)


class Even(pydantic.BaseModel):
    n: int

    @pydantic.field_validator("n")
    @classmethod
    def is_even(cls, n):
        assert n % 2 == 0, "it is odd"
        return n


@dataclasses.dataclass
class Plain:
    n: int


class Keyed(TypedDict):
    n: int


async def test_parse_gives_each_kind_of_type_and_asks_again_for_a_types_own_validators():
    for kind in (Even, Plain, Keyed):
        assert await Model(Wishful('{"n": 2, "more": 1}')).parse(HELLO, kind) == kind(n=2)
    assert (await Model(Wishful('{"n": 3}', '{"n": 4}')).parse(HELLO, Even)).n == 4
    with pytest.raises(ShapeError, match="it is odd") as raised:
        await Model(Wishful('{"n": 3}')).parse(HELLO, Even)
    assert json.loads(raised.value.text) == {"n": 3}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"regex": "("}, "not valid"),
        ({"choices": []}, "at least one"),
        ({"choices": "yes"}, "own line"),
        ({"choices": ["a"], "regex": "a"}, "only one"),
    ],
)
async def test_a_bad_shape_is_refused_by_the_call_itself(options, cause):
    with pytest.raises(OptionError, match=cause):
        await Model(Wishful("")).create_chat_completion(HELLO, stream=True, **options)


@pytest.mark.parametrize(
    ("plain", "begun", "expected"),
    [
        ("", "{answer}", Frame()),
        ("", "<t>\n{thought}\n</t>\n{answer}", Frame(opening="<t>", closing="</t>\n")),
        ("<t>\n", "<t>{thought}</t>{answer}", Frame(closing="</t>", direct=None)),
        ("<t></t>\n", "<t>{thought}</t>{answer}", Frame()),
        ("", "<a>{thought}</a><b>{answer}", Frame(opening="<a>", closing="</a><b>", direct=None)),
    ],
)
async def test_the_frame_is_found_from_prompts(plain, begun, expected):
    async def render(request):
        last = request.messages[-1]
        thought = last.get("reasoning_content")
        return "AI:" + (begun.format(thought=thought, answer=last["content"]) if thought else plain)

    assert await probe_frame(Request(messages=HELLO), render) == expected
