"""Tool calls. Their syntax differs by template, so llama.cpp makes their grammar, and we check."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from ..engines.protocol import Delta, Engine, Json, Request
from .blame import json_fault
from .cases import KINDS, Case, Cases, gather, item_nodes, kinds_of, property_nodes
from .fault import Fault
from .limits import Budget
from .rules import Rule
from .schema import Node, Schema
from .validation import Validator

_MISREAD = {"pattern", "patternProperties", "prefixItems"}
_OUTLINE_DEPTH = 4


class Calls(Rule):
    def __init__(self, request: Request, engine: Engine) -> None:
        super().__init__(request)
        tools = request.options["tools"]
        functions = [tool["function"] for tool in tools]
        self._parameters = {f["name"]: _parameters(json.dumps(f["parameters"])) for f in functions}
        outlines = {name: each.outline for name, each in self._parameters.items() if each.misread}
        if outlines and "grammar" in engine.capabilities.options:
            # llama.cpp makes its grammar from `tools`, and the template still shows the true ones.
            choice = request.options.get("tool_choice")
            only = choice["function"]["name"] if isinstance(choice, dict) else None
            shown = [tool for tool in tools if only in (None, tool["function"]["name"])]
            variables = {"tools": shown, **request.options.get("chat_template_kwargs", {})}
            functions = [
                f | {"parameters": outlines.get(f["name"], f["parameters"])} for f in functions
            ]
            loosened = [{"type": "function", "function": function} for function in functions]
            self._set(tools=loosened, chat_template_kwargs=variables)

    def withholds(self, delta: Delta) -> bool:
        return bool(delta.tool_calls)

    def fault_in(self, function: Json) -> Fault | None:
        """A call of an unknown tool has no schema. Whoever runs the calls answers it."""
        known = self._parameters.get(function["name"])
        fault = known and json_fault(function["arguments"] or "{}", known.validator)
        about = f"in the arguments for {function['name']}"
        return replace(fault, message=f"{about}, {fault.message}") if fault else None


class _Parameters:
    def __init__(self, text: str) -> None:
        self._budget = Budget()
        self._schema = Schema(text, self._budget)
        self.validator = Validator(self._schema)
        self._cases = Cases(self.validator, self._budget)
        self.misread = any(map(_is_misread, self._schema.nodes))

    @cached_property
    def outline(self) -> Json:
        """A looser schema, with only the keywords that llama.cpp gets right."""
        return self._outline(self._cases.of([self._schema.root, Node(type=["object"])]), 0)

    def _outline(self, cases: Sequence[Case], depth: int) -> Json:
        self._budget.spend(10)
        lists = [self._cases.listed(case) for case in cases]
        if depth and any(lists) and None not in lists:
            return {"enum": [value for values in lists for value in values or ()]}
        kinds = {kind for case in cases for kind in kinds_of(case)}
        if not kinds or kinds == KINDS or depth > _OUTLINE_DEPTH:
            return {}
        if "fraction" in kinds:
            kinds = kinds - {"fraction", "integer"} | {"number"}
        outline: Json = {"type": sorted(kinds) if len(kinds) > 1 else min(kinds)}
        if kinds == {"array"} and not any(gather(case, "prefixItems") for case in cases):
            items = [each for case in cases for each in self._cases.of(item_nodes(case, 0))]
            outline["items"] = self._outline(items, depth + 1)
        if kinds == {"object"}:
            outline |= self._members(cases, depth)
        return outline

    def _members(self, cases: Sequence[Case], depth: int) -> Json:
        def values(name: str) -> list[Case]:
            nodes = (
                [] if gather(c, "patternProperties") else property_nodes(c, name, set())
                for c in cases
            )
            return [case for each in nodes for case in self._cases.of(each)]

        required = [{name for names in gather(c, "required") for name in names} for c in cases]
        named = (gather(case, key) for key in ("properties", "required") for case in cases)
        names = dict.fromkeys(name for lists in named for each in lists for name in each)
        extras = [each for case in cases for each in gather(case, "additionalProperties")]
        is_open = not names or any("never" not in each for each in extras)
        is_open |= any(gather(case, "patternProperties") for case in cases)
        return {
            "properties": {name: self._outline(values(name), depth + 1) for name in names},
            "required": [name for name in names if all(name in each for each in required)],
            "additionalProperties": is_open,
        }


_parameters = lru_cache(maxsize=256)(_Parameters)


def _is_misread(node: Node) -> bool:
    """Whether llama.cpp's grammar for it could bar valid arguments, or not be JSON."""
    combines = node.keys() & {"allOf", "anyOf", "oneOf", "if", "dependentSchemas"}
    is_mere_reference = node.keys() == {"allOf"} and len(node["allOf"]) == 1
    unnamed = set(node.get("required", ())) - node.get("properties", {}).keys()
    return bool(
        node.keys() & _MISREAD
        or unnamed
        or ("allOf" in node and not is_mere_reference)
        or (combines and "properties" in node)
    )
