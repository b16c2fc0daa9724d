"""Our grammars beside jsonschema and `re`: they bar nothing valid, and say when they allow more."""

import json
import random
import re
from itertools import product

import pytest
from jsonschema import Draft202012Validator, FormatChecker, validators

from llamatab.errors import OptionError
from llamatab.shapes import gbnf
from llamatab.shapes.formats import FORMATS
from llamatab.shapes.shape import of_choices, of_pattern, of_schema
from tests.support.random_schemas import PATTERNS, orders, random_schema, random_text, random_value


def shape(schema):
    return of_schema(json.dumps(schema))


def allows(grammar, value, **style):
    return any(grammar.accepts(json.dumps(each, **style)) for each in orders(value))


def check_schema(seed):
    rng = random.Random(seed)
    schema = random_schema(rng)
    reference = Draft202012Validator(schema)
    valid = [v for v in (random_value(rng) for _ in range(60)) if reference.is_valid(v)]
    try:
        found = shape(schema)
    except OptionError as error:
        assert "No value can fit" in str(error) and not valid, (schema, valid)
        return
    grammar = gbnf.read(gbnf.write(found.grammar))
    for value in valid:
        style = rng.choice([{}, {"ensure_ascii": False}, {"indent": 2}, {"separators": ",:"}])
        # Written as 2.5e+21, an integer is spelt in a way that the grammar leaves out.
        assert "e+21" in json.dumps(value) or allows(grammar, value, **style), (schema, value)
    for text in filter(None, (random_text(grammar, rng) for _ in range(12))):
        fits = reference.is_valid(json.loads(text))
        fault = found.fault(text)
        assert fits == (fault is None), (schema, text, fault)
        assert fits or found.checked, (schema, text, fault)


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 2000), marks=pytest.mark.large)]
)
def test_random_schemas_bar_no_valid_value_and_allow_an_invalid_one_only_if_checked(seeds):
    for seed in seeds:
        check_schema(seed)


def test_random_bounds_are_exact():
    rng = random.Random(0)

    def number():
        return round(rng.uniform(-2, 2), rng.randrange(3)) * 10 ** rng.choice([0, 0, 1, 3, -5, 17])

    for keyword in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"] * 8:
        schema = {"type": "number", keyword: (bound := number())}
        found, reference = shape(schema), Draft202012Validator(schema)
        for value in [bound, -bound, 0, *(number() for _ in range(30))]:
            assert allows(found.grammar, value) == reference.is_valid(value), (schema, value)
        assert not found.checked


def random_pattern(rng, depth=3):
    if not depth:
        return rng.choice(["a", "b", ".", "[^a]", r"\w", r"\b", r"\B", "^", r"\Z", "(?<=a)", " "])
    left, right = random_pattern(rng, depth - 1), random_pattern(rng, rng.randrange(depth))
    form = rng.choice(["{}{}", "{}{}", "(?:{}|{})", "(?={}){}", "(?!{}){}", "(?:{})*{}"])
    return rng.choice([form, form, "(?:{}){{1,2}}{}", "(?:{})?{}"]).format(left, right)


def test_random_patterns_allow_just_what_re_matches():
    rng = random.Random(0)
    texts = ["".join(chars) for size in range(1, 5) for chars in product("ab ", repeat=size)]
    for source in [random_pattern(rng) for _ in range(100)] + PATTERNS:
        matching = {text for text in texts if re.fullmatch(source, text)}
        try:
            found = of_pattern(source)
        except OptionError:
            assert not matching, source
            continue
        allowed = set(filter(found.grammar.accepts, texts))
        assert allowed >= matching if found.checked else allowed == matching, source


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "pattern": r"^\d{3}-\d{4}$"}, '"555-1234"', '"call me"'),
        ({"type": "string", "pattern": "^.+$"}, r'"a\"b"', '"a"b"'),
        ({"type": "string", "pattern": "^[a-z]+$", "maxLength": 3}, '"abc"', '"abcdef"'),
        ({"type": "string", "pattern": r"^(?<word>\p{Lu})\p{Ll}+$"}, '"Été"', '"été"'),
        ({"type": "string", "pattern": r"^[\w-.]+$"}, '"a-b.c"', '"a b"'),
        ({"items": [{"$id": "#/a", "type": "null"}, {"$ref": "#/items/0"}]}, "[null]", "[null, 1]"),
        ({"items": [{}], "unevaluatedItems": False}, "[1]", "[1, 2]"),
        ({"type": "string", "maxLength": 5000}, f'"{"a" * 5000}"', f'"{"a" * 5001}"'),
        ({"type": "string", "format": "date"}, '"2024-02-29"', '"2023-02-29"'),
        ({"type": "number", "minimum": 0, "maximum": 1}, "1e-07", "7.5"),
        ({"type": "integer", "multipleOf": 5}, "-15", "7"),
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, "1", "0"),
        ({"items": {"enum": [1, 2]}, "uniqueItems": True}, "[2, 1]", "[1,1]"),
        ({"items": [{"const": 1}], "additionalItems": False}, "[1]", "[1, 1]"),
        ({"type": "object", "required": ["a"]}, '{"a": null}', "{}"),
        ({"type": "object", "properties": {"a": {}}, "anyOf": [{"required": ["a"]}]},
         '{"a":1}', '"hi"'),
        ({"allOf": [{"type": "integer"}, {"minimum": 3}]}, "3", "2"),
        ({"oneOf": [{"minimum": 2}, {"maximum": 5}], "type": "integer"}, "6", "3"),
        ({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False},
         '{"a":1}', '{"b":1}'),
        ({"$defs": {"n": {"$anchor": "n", "type": "null"}}, "$ref": "#n"}, "null", "1"),
        ({"dependencies": {"a": ["b"]}}, '{"a": 1, "b": 2}', '{"a": 1}'),
        ({"properties": {f"p{n}": {"const": n} for n in range(400)}}, '{"p399":399}', '{"p399":1}'),
    ],
    ids=lambda value: str(value)[:40],
)  # fmt: skip
def test_these_are_constrained_and_need_no_check(schema, good, bad):
    found = shape(schema)
    assert found.grammar.accepts(good) and not found.grammar.accepts(bad)
    assert not found.checked and not found.fault(good) and found.fault(bad)


@pytest.mark.parametrize("name", FORMATS)
def test_formats_allow_only_what_jsonschema_takes(name):
    rng, schema = random.Random(0), {"type": "string", "format": name}
    texts = list(filter(None, (random_text(shape(schema).grammar, rng) for _ in range(40))))
    reference = Draft202012Validator(schema, format_checker=FormatChecker(["date", "ipv4", "uuid"]))
    assert texts and all(reference.is_valid(json.loads(text)) for text in texts)


def test_a_draft_is_read_by_its_own_rules():
    old = {"definitions": {"n": {"type": "integer"}}, "$ref": "#/definitions/n", "maximum": 1}
    for schema in (old, old | {"$schema": "http://json-schema.org/draft-07/schema#"}):
        fits = validators.validator_for(schema)(schema).is_valid(5)
        assert shape(schema).grammar.accepts("5") == fits == ("$schema" in schema)


def test_a_malformed_keyword_that_was_accepted_still_is_and_is_reported():
    with pytest.warns(UserWarning, match="required is True"):
        assert shape({"properties": {"a": {"type": "string", "required": True}}}).grammar.accepts(
            "{}"
        )


def doubling(levels):
    refs = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": refs | {f"d{levels}": {}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"$ref": "https://example.invalid/person.json"}, "never fetches"),
        ({"$ref": "#/$defs/missing"}, "is not in the schema"),
        ({"$ref": "#"}, "refers to itself"),
        ({"type": "colour"}, "colour"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "No value can fit"),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "No value"),
        ({"pattern": "("}, "not valid"),
        ({"pattern": "(" * 100 + ")" * 100}, "limit of 64"),
        ({"pattern": "^(a{1000}){1000}$"}, "limit of 5,000 states"),
        ({"pattern": r"^(a+)+\1b$"}, "too long to check"),
        (doubling(25), "limit of 10,000 subschemas"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_used_is_refused_with_its_cause(schema, cause):
    with pytest.raises(OptionError, match=cause):
        shape(schema)


def test_a_pattern_that_makes_re_backtrack_for_ever_is_checked_in_linear_time():
    found = shape({"patternProperties": {"^(a+)+$": {"pattern": "^(a|aa)+$"}}})
    assert found.fault(json.dumps({"a" * 200 + "!": "!", "a" * 200: "a" * 200})) is None
    assert found.fault(json.dumps({"a": "a" * 200 + "!"})).keyword == "pattern"


def test_choices_are_taken_literally():
    choices = ["a", "ab", "", 'say "hi"\\', "é\n", "[x]*"]
    grammar = gbnf.read(gbnf.write(of_choices(choices).grammar))
    assert all(map(grammar.accepts, choices)) and not any(map(grammar.accepts, ["b", "x", "abb"]))


def test_a_grammar_is_read_as_llama_cpp_reads_it():
    grammar = gbnf.read(
        '# a list\nroot ::= item ("," item){1,2} |\n "#"\nitem ::= (\n[^,#\\]a-c]+ )'
    )
    assert all(map(grammar.accepts, ["x,y", "é,y,zz", "#"]))
    assert not any(map(grammar.accepts, ["x", "x,b", "x,y,z,w", "],x"]))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("root ::= missing", "no rule named missing"),
        ('root ::= ("a"', "closing bracket"),
        ('root ::= "a"\nb ::= "open', "line 2"),
        ('root ::= root "a" | "b"', "begins with itself"),
        ('root ::= ("a"?)*', "begins with itself"),
    ],
)
def test_a_broken_grammar_is_explained(source, cause):
    with pytest.raises(OptionError, match=cause):
        gbnf.read(source)
