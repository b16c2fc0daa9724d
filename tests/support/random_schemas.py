"""Seeded random schemas and values, from small pools so that they often meet."""

from itertools import permutations, product

from llamatab.shapes.chars import Chars
from llamatab.shapes.grammar import first_chars

NAMES = ["a", "b", "ab", "é"]
TEXTS = ["", "a", "b", "ab", "aab", "abc", "é", "😀", 'a"b', "a\\", "a\tb", "12", "555-1234", "a b"]
NUMBERS = [0, 1, -1, 2, 5, 7, 10, 15, -20, 100, 0.5, -0.25, 1.5, 7.5, 1e-07, 2.5e21, 0.1]
PATTERNS = [
    *(r"^\d{3}-\d{4}$", "^.+$", "a", "^a", "b$", r"^\w+$", r"\s", "^(?=.*b)[a-c]{2,3}$"),
    *("^(?!a)", r"\bb", "^(a|ab)*$", r"^(.)\1", "[^a]", "(?i)^AB?$", "(?<!a)b"),
]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng, depth=2):
    kind = rng.randrange(5 if depth else 3)
    if kind == 3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 4:
        return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(4))}
    return rng.choice([[None, True, False], NUMBERS, TEXTS][kind])


def orders(value):
    """The value, with its keys in every order."""
    if isinstance(value, list):
        return map(list, product(*map(orders, value)))
    if isinstance(value, dict):
        each = product(*map(orders, value.values()))
        return (dict(p) for parts in each for p in permutations(zip(value, parts, strict=True)))
    return [value]


def random_schema(rng, depth=2):
    def inner():
        if not depth or rng.random() < 0.1:
            return rng.choice([True, False, {"type": rng.choice(TYPES)}, {"const": 1}])
        return random_schema(rng, depth - 1)

    def part():
        return {"$ref": "#"} if rng.random() < 0.08 else inner()

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    def counts(*keywords):
        return dict.fromkeys(keywords, lambda: rng.randrange(4))

    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    numeric = dict.fromkeys(bounds, lambda: rng.choice(NUMBERS))
    numeric["multipleOf"] = lambda: rng.choice([2, 5, 0.5, 0.25, 0.1])
    by_type = {
        "integer": numeric,
        "number": numeric,
        "string": counts("minLength", "maxLength") | {"pattern": lambda: rng.choice(PATTERNS)},
        "array": counts("minItems", "maxItems", "minContains", "maxContains")
        | dict.fromkeys(("items", "contains", "unevaluatedItems"), part)
        | {"prefixItems": several, "uniqueItems": lambda: True},
        "object": counts("minProperties", "maxProperties")
        | dict.fromkeys(("additionalProperties", "propertyNames", "unevaluatedProperties"), part)
        | {
            "properties": lambda: {name: part() for name in names()},
            "patternProperties": lambda: {rng.choice(PATTERNS[2:6]): part()},
            "required": names,
            "dependentRequired": lambda: {rng.choice(NAMES): names()},
            "dependentSchemas": lambda: {rng.choice(NAMES): inner()},
        },
    }
    logic = dict.fromkeys(("allOf", "anyOf", "oneOf"), several) | {
        "not": inner,
        "if": inner,
        "enum": lambda: [random_value(rng, 1) for _ in range(4)],
        "const": lambda: random_value(rng, 1),
    }
    kind = rng.choice(list(by_type))
    schema = {"type": kind} if rng.random() < 0.7 else {}
    for keyword in rng.sample(list(by_type[kind]), rng.randint(0, 3)):
        schema[keyword] = by_type[kind][keyword]()
    if rng.random() < 0.45:
        keyword = rng.choice(list(logic))
        schema[keyword] = logic[keyword]()
    if "if" in schema:
        schema |= {"then": inner(), "else": inner()}
    return schema


def random_text(grammar, rng, longest=80):
    """A random walk through the grammar, or None if it has not ended in time."""
    place, text = grammar.start(), ""
    while len(text) < longest:
        sets = sorted((first_chars(way) for way in place if way), key=lambda chars: chars.edges)
        if () in place and (not sets or rng.random() < 0.4):
            return text
        chars = rng.choice(sets)
        likely = chars & Chars.of('ab1"]}') if rng.random() < 0.7 else chars
        text += chr(rng.randint(*rng.choice(list(likely or chars))))
        place = grammar.follow(place, text[-1])
    return None
