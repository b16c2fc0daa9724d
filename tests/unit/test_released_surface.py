"""A program written against a release keeps working: nothing in `tests/releases/` may go."""

import inspect
import re
from pathlib import Path

import pytest

import llamatab
from llamatab.tools import ToolLoopError
from tests.support import surface

RELEASES = sorted((Path(__file__).parents[1] / "releases").glob("*.txt"))
Parameter = inspect.Parameter


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    """A release's record, as the text under each heading."""
    _, *parts = re.split(r"^\[(.+)\]$", request.param.read_text("utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parse(text):
    parameters, _, kind = text[1:].rpartition(")")
    return inspect.signature(eval(f"lambda {parameters}: None")).parameters, kind


def still_callable(then, now):
    """Whether every call that suited the signature `then` suits `now`, and means the same."""
    if not then or not now:
        return not then
    (old, old_kind), (new, new_kind) = parse(then), parse(now)
    for place, was in enumerate(old.values()):
        if was.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            kept = any(parameter.kind == was.kind for parameter in new.values())
        else:
            match = new.get(was.name)
            kept = (
                match is not None
                and match.kind in (was.kind, Parameter.POSITIONAL_OR_KEYWORD)
                and (was.kind == Parameter.KEYWORD_ONLY or list(new).index(was.name) == place)
                and was.default in (Parameter.empty, match.default)
            )
        if not kept:
            return False
    variable = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    added = [p for name, p in new.items() if name not in old and p.kind not in variable]
    return old_kind == new_kind and all(p.default is not Parameter.empty for p in added)


@pytest.mark.parametrize(
    ("now", "kept"),
    [
        ("(a, b=1, c=2, *, d=None, e=0, **rest) async", True),
        ("(a=0, b=1, d=None, **others) async", True),
        ("(a, b=1, *, d=None, **rest)", False),
        ("(a, b=2, *, d=None, **rest) async", False),
        ("(a, *, b=1, d=None, **rest) async", False),
        ("(a, c=0, b=1, *, d=None, **rest) async", False),
        ("(a, b=1, *, d=None, e, **rest) async", False),
        ("(a, b=1, *, d=None) async", False),
        ("", False),
    ],
)
def test_a_signature_may_grow_but_not_change(now, kept):
    assert still_callable("(a, b=1, *, d=None, **rest) async", now) is kept


def test_python_names_keep_their_paths_members_and_signatures(released):
    broken = []
    for line in released["Python"].strip().splitlines():
        names, bracket, rest = line.partition("(")
        if not line.startswith(" "):
            path = names
            call, members = surface.describe(path)
            found = {path: call}
        else:
            found = {name: members.get(name[1:]) for name in names.split()}
        broken += [
            f"{path}: {name}{bracket}{rest} is now {'gone' if now is None else now}"
            for name, now in found.items()
            if now is None or not still_callable(bracket + rest, now)
        ]
    assert broken == []


def test_options_flags_and_addresses_stay(released):
    today = surface.words()
    lost = {
        title: set(text.split()) - today.get(title, set())
        for title, text in released.items()
        if title != "Python"
    }
    assert lost == {title: set() for title in lost}


def test_every_error_is_a_llamatab_error():
    errors = [getattr(llamatab, name) for name in llamatab.__all__ if name.endswith("Error")]
    assert all(issubclass(error, llamatab.LlamatabError) for error in [*errors, ToolLoopError])
