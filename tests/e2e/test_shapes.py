"""Replies of a fixed shape, from llama.cpp in the tab. A seeded model writes whatever it may."""

import dataclasses
import json
import random
import re
from typing import Literal

import pytest

from llamatab.environment import here
from llamatab.errors import OptionError, ShapeError
from llamatab.processors import Trace
from llamatab.shapes.shape import of_schema
from tests.support.browser import in_browser, shared_model
from tests.support.puppets import HELLO, script
from tests.support.random_schemas import orders, random_schema, random_value
from tests.support.seeded_models import small_llama

# The first opens a thought for the model, and the second leaves that to it.
THINKING = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
OPENING{% endif %}"""
TEMPLATES = [THINKING.replace("OPENING", opening) for opening in ("<think>\n", "")]
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


@pytest.fixture(scope="module")
def small(server):
    return server.share(small_llama())


async def ask(model, wish=None, **options):
    if wish:
        options |= {"logits_processor": [await script(model, wish)], "temperature": 0}
    options = {"seed": 1, "max_tokens": 150} | options
    return (await model.create_chat_completion(HELLO, **options))["choices"][0]


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 125), marks=pytest.mark.large)]
)
@in_browser(timeout=300)
async def test_random_schemas_give_valid_replies_and_bar_no_valid_value(small, seeds):
    await here().require("jsonschema")
    from jsonschema import Draft202012Validator

    model, whole, forced = await shared_model(small), 0, 0
    enders = {token: 5 for token, text in enumerate(model.vocab) if text in ('"', "]", "}", ",")}
    hot = {"temperature": 2, "top_k": 0, "logit_bias": enders | dict.fromkeys(model.vocab.ends, 5)}
    for seed in seeds:
        rng = random.Random(seed)
        reference = Draft202012Validator(schema := random_schema(rng))
        valid = [v for v in (random_value(rng) for _ in range(60)) if reference.is_valid(v)]
        try:
            reply = await ask(model, json_schema=schema, seed=seed, max_tokens=60, **hot)
        except OptionError:
            assert not valid, schema
            continue
        except ShapeError as error:
            assert error.keyword in str(error), schema
        else:
            if reply["finish_reason"] == "stop":
                assert reference.is_valid(json.loads(reply["message"]["content"])), (schema, reply)
                whole += 1
        for value in sorted(valid, key=lambda each: -len(str(each)))[:1]:
            texts = [
                json.dumps(each).replace("2.5e+21", str(25 * 10**20)) for each in orders(value)
            ]
            text = max(texts, key=of_schema(json.dumps(schema)).grammar.accepts)
            reply = await ask(model, text, json_schema=schema, max_tokens=400)
            assert (reply["message"]["content"], reply["finish_reason"]) == (text, "stop"), schema
            forced += 1
    print(f"{whole} whole and {forced} forced replies of {len(seeds)}")
    assert min(whole, forced) > len(seeds) / 2


@in_browser
async def test_a_repeat_is_taken_back_unless_a_processor_insists(small):
    model = await shared_model(small)
    stream = await model.create_chat_completion(
        HELLO, json_schema=UNIQUE | {"items": {"type": "integer", "minimum": 0, "maximum": 9}},
        logit_bias={(await model.tokenize(text))[0]: bias for text, bias in [("1", 30), ("]", 20)]},
        temperature=0, stream=True,
    )  # fmt: skip
    items = json.loads("".join([c["choices"][0]["delta"].get("content", "") async for c in stream]))
    assert items[0] == 1 and len(set(items)) == len(items)

    wanted = [*await model.tokenize("[1,1]"), min(model.vocab.ends)]
    start = await model.count_tokens(HELLO)

    def insist(ids, scores):
        scores[:] = -float("inf")
        scores[wanted[len(ids) - start]] = 0

    with pytest.raises(ShapeError, match="uniqueItems") as raised:
        await ask(model, json_schema=UNIQUE, logits_processor=insist)
    assert raised.value.text == "[1,1]"
    assert (await ask(model, choices=["né", "oui"]))["message"]["content"] in ("né", "oui")


@pytest.mark.parametrize("template", TEMPLATES, ids=["opened", "optional"])
@in_browser
async def test_a_model_thinks_freely_and_then_its_answer_has_the_shape(small, template):
    model = await shared_model(small, chat_template=template)
    thought = "" if template.endswith("<think>\n{% endif %}") else "<think>\n"
    for shape in ({"regex": "[0-9]{3}"}, {"grammar": "root ::= [0-9]{3}"}):
        message = (await ask(model, f"{thought}Why not?\n</think>\n\nNo.", **shape))["message"]
        assert message["reasoning_content"].strip() == "Why not?"
        assert re.fullmatch("[0-9]{3}", message["content"])
    brief = await ask(model, f"{thought}a b c d e f", choices=["x", "y"], reasoning_budget=3)
    assert brief["message"]["content"] in ("x", "y")
    bare = await ask(model, choices=["x", "y"], reasoning_format="none")
    assert bare["message"]["content"] in ("x", "y")


@in_browser
async def test_a_tools_arguments_are_neither_barred_nor_left_invalid(small):
    model = await shared_model(small)
    number = {"allOf": [{"type": "integer"}, {"minimum": 10, "maximum": 95, "multipleOf": 5}]}
    parameters = {"type": "object", "properties": {"n": number}, "required": ["n"]}
    tools = [
        {"function": {"name": "f", "parameters": parameters | {"additionalProperties": False}}}
    ]
    for given in (15, 7):
        call = f'<tool_call>\n{{"name": "f", "arguments": {{"n": {given}}}}}\n</tool_call>'
        reply = await ask(model, call, tools=tools, max_tokens=300)
        found = json.loads(reply["message"]["tool_calls"][0]["function"]["arguments"])["n"]
        assert reply["finish_reason"] == "tool_calls"
        assert found == 15 if given == 15 else found in range(10, 100, 5)
    seen = []
    await ask(model, tools=tools, max_tokens=1, logits_processor=lambda ids, _: seen.extend(ids))
    assert "multipleOf" in model.detokenize(seen)


@in_browser
async def test_a_trace_notes_what_the_shape_ruled_out(small):
    model, trace = await shared_model(small), Trace()
    await ask(model, "x", regex="[0-9]", trace=trace)
    first = Trace.from_json(trace.to_json()).steps[0]
    assert (
        {each.text for each in first.candidates if each.token in first.ruled_out}
        == {each.text for each in first.candidates if not re.fullmatch("[0-9]", each.text)}
        >= {"x"}
    )


@in_browser
async def test_parse_fills_a_type_from_a_text():
    @dataclasses.dataclass
    class Person:
        name: str
        age: int
        pet: Literal["cat", "dog"]

    asked = [{"role": "user", "content": "Ada is 36 and has a dog. Give her name, age and pet."}]
    person = await (await shared_model()).parse(asked, Person, temperature=0, max_tokens=60)
    assert person == Person("Ada", 36, "dog")
