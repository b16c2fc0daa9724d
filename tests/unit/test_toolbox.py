"""Python functions as tools. The real model's part is in tests/e2e/test_real_tasks.py."""

import enum
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pydantic
import pytest

from llamatab.errors import OptionError
from llamatab.tools import Toolbox, ToolLoopError


class Unit(enum.Enum):
    METRIC = "metric"
    IMPERIAL = "imperial"


@dataclass
class Place:
    city: str
    height: float = 0


class Filter(TypedDict):
    kind: Literal["rain", "wind"]
    days: NotRequired[list[int]]


@dataclass
class Tree:
    children: "list[Tree]"


async def weather(
    place: Place, unit: Unit, only: Filter | None = None, hours: Annotated[int, "Ahead."] = 1
):
    """Look up the
    weather.

    Args:
        place: Where to look.
        unit (Unit): How to measure.
    """
    return {"place": place, "metric": unit is Unit.METRIC, "only": only, "hours": hours}


def divide(a: float, b: float):
    """Divide.

    :param b: Not zero.
    """
    return a / b


def calling(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": text}}


def test_a_signature_and_a_docstring_become_a_definition():
    described, simple = (tool["function"] for tool in Toolbox([weather, divide]).definitions)
    assert (described["name"], described["description"]) == ("weather", "Look up the weather.")
    assert described["parameters"]["required"] == ["place", "unit"]
    place, unit, only, hours = described["parameters"]["properties"].values()
    assert (place["required"], place["description"]) == (["city"], "Where to look.")
    assert unit == {
        "type": "string",
        "enum": ["metric", "imperial"],
        "description": "How to measure.",
    }
    assert only["anyOf"][0]["properties"]["days"] == {"type": "array", "items": {"type": "integer"}}
    assert only["anyOf"][0]["required"] == ["kind"]
    assert hours == {"type": "integer", "description": "Ahead."}
    assert simple["parameters"]["properties"]["b"] == {"type": "number", "description": "Not zero."}


async def test_arguments_arrive_as_the_annotated_types():
    arguments = {"place": {"city": "Oslo"}, "unit": "metric", "only": {"kind": "rain"}}
    message = await Toolbox([weather]).call(calling("weather", arguments))
    assert (message["role"], message["tool_call_id"]) == ("tool", "c1")
    assert json.loads(message["content"]) == {
        "place": {"city": "Oslo", "height": 0},
        "metric": True,
        "only": {"kind": "rain"},
        "hours": 1,
    }


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("divide", {"a": 1, "b": 0}, "ZeroDivisionError"),
        ("divide", {"a": 1}, "b: Field required"),
        ("divide", {"a": 1, "b": "2"}, "b: Input should be a valid number"),
        ("divide", {"a": 1, "b": 2, "c": 3}, "c: Extra inputs"),
        ("divide", '{"a": 1', "JSONDecodeError"),
        ("divide", "[" * 100, "nested more than"),
        ("divide", "[]", "should be an object"),
        ("weather", {"place": {"city": "Oslo"}, "unit": "si"}, "unit: Input should be 'metric'"),
        ("weather", {"place": {"city": "Oslo", "x": 1}, "unit": "metric"}, "place.x: Extra"),
        ("eval", {}, "use one of: divide, weather"),
    ],
)
async def test_a_wrong_call_is_answered_so_that_the_model_can_try_again(name, arguments, complaint):
    content = (await Toolbox([divide, weather]).call(calling(name, arguments)))["content"]
    assert content.startswith("Error: ") and complaint in content


def untyped(a): ...
def variadic(*numbers: int): ...
def binary(data: bytes): ...
def endless(tree: Tree): ...


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([untyped], "`a: str`"),
        ([variadic], "called by keyword"),
        ([binary], "no JSON form"),
        ([endless], "contain itself"),
        ([divide, divide], "Two are named"),
        (["divide"], "must be a function"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused(functions, message):
    with pytest.raises(OptionError, match=message):
        Toolbox(functions)


async def test_source_gives_its_own_public_functions():
    box = Toolbox.from_source(
        "from json import dumps\ndef _two(): return 2\ndef double(n: int): return n * _two()"
    )
    assert [tool["function"]["name"] for tool in box.definitions] == ["double"]
    assert (await box.call(calling("double", {"n": 4})))["content"] == "8"
    with pytest.raises(OptionError, match=r"SyntaxError.*line 2"):
        Toolbox.from_source("\ndef (")


async def test_a_model_that_never_stops_calling_is_cut_off_with_nothing_lost():
    choices = []

    class Insistent:
        async def create_chat_completion(self, messages, **options):
            choices.append(options.get("tool_choice"))
            calls = [calling("divide", {"a": len(messages), "b": 1})]
            return {"choices": [{"message": {"role": "assistant", "tool_calls": calls}}]}

    with pytest.raises(ToolLoopError, match="max_rounds=2") as raised:
        await Toolbox([divide]).run(Insistent(), [{}], max_rounds=2, tool_choice="required")
    assert [message.get("content") for message in raised.value.messages] == [
        None,
        "1.0",
        None,
        "3.0",
    ]
    assert choices == ["required", "auto"]


async def test_a_call_that_was_cut_off_is_answered_and_sent_back_well_formed():
    sent = []

    class Hasty:
        async def create_chat_completion(self, messages, **options):
            sent.append(messages)
            calls = [calling("divide", '{"a": 1, "b')] if len(sent) == 1 else []
            return {"choices": [{"message": {"role": "assistant", "tool_calls": calls}}]}

    await Toolbox([divide]).run(Hasty(), [{}])
    _, reply, result = sent[1]
    assert reply["tool_calls"] == [calling("divide", {})] and result["content"].startswith("Error")


def test_toolboxes_merge_unless_a_name_is_doubled():
    assert Toolbox.merge([Toolbox([divide]), Toolbox([weather])]).names == ["divide", "weather"]
    with pytest.raises(OptionError, match="Two are named"):
        Toolbox.merge([Toolbox([divide])] * 2)


class Book(pydantic.BaseModel):
    title: Annotated[str, pydantic.Field(max_length=5)]


async def test_every_documented_annotation_gives_its_own_kind_of_value():
    def keep(
        book: Book,
        count: int,
        share: float,
        tags: set[str],
        row: tuple[int, ...],
        places: Sequence[Place],
        table: dict[str, Annotated[int, "Cells."]],
        model_config: Any,
    ):
        """Keep them.

        Parameters
        ----------
        count : int
            How many.
        """
        return repr((book, count, share, tags, row, places, table, model_config))

    box = Toolbox([keep])
    described = box.definitions[0]["function"]["parameters"]["properties"]
    assert described["book"]["properties"] == {"title": {"type": "string", "maxLength": 5}}
    assert described["count"]["description"] == "How many."
    assert described["table"]["additionalProperties"]["description"] == "Cells."
    given = {"book": {"title": "Emma"}, "count": 2.0, "share": 1, "tags": ["a"], "row": [1]}
    given |= {"places": [{"city": "Oslo"}], "table": {"a": 1}, "model_config": None}
    assert (await box.call(calling("keep", given)))["content"] == (
        "(Book(title='Emma'), 2, 1.0, {'a'}, (1,), [Place(city='Oslo', height=0)], {'a': 1}, None)"
    )


@pytest.mark.parametrize(
    "text", ["", "Note: be kind.", "Add.\n\nArgs:\n    oops", ":oops", "A\n\n@x"]
)
def test_any_docstring_will_do(text):
    def tool(): ...

    tool.__doc__ = text
    described = Toolbox([tool]).definitions[0]["function"]
    assert described.get("description", "").startswith(text.partition("\n")[0])
    assert (described["parameters"]["properties"], described["parameters"]["required"]) == ({}, [])
