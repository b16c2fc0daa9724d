"""The editor's scripts and the token view's markup, without a browser."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from app.features.lab import exploring, running, templates, token_view
from app.features.lab.shelf import Shelf
from llamatab.errors import ProcessorError
from llamatab.processors import Candidate, Chain, Step, Trace
from llamatab.vocab import Vocab

SAMPLE = Path(__file__).parents[1] / "formats" / "trace-1.json"


async def tokenize(text, exact=False):
    return list(text.encode())


MODEL = SimpleNamespace(vocab=Vocab([bytes([b]) for b in range(256)], ends=[0]), tokenize=tokenize)


@pytest.fixture
async def session(device):
    return (await device.open()).session


@pytest.fixture
def load(session):
    def run(source, **fields):
        session.state(Shelf)["key"] = {"name": "Mine", "source": source, **fields}
        return running.load(session, "key", MODEL)

    return run


@pytest.mark.parametrize("name", [None, *templates.NAMES])
async def test_every_template_runs_as_it_stands(load, name):
    loaded = await load(templates.source(name) if name else templates.BLANK)
    (only,) = loaded.processors + loaded.criteria
    assert only.name == "Mine"
    chain, ids = Chain(loaded.processors), np.array([ord(".")], dtype=np.intc)
    chain.reset()
    assert np.isfinite(chain(ids, np.linspace(0, 9, 256, dtype=np.float32)).max())
    chain.accept(65)
    assert all(stops(ids, None) for stops in loaded.criteria)


async def test_a_script_starts_afresh_each_time(load):
    source = "calls = []\ndef f(a, b): return calls.append(1) or len(calls)\ndef helper(x): ..."
    for _ in range(2):
        (count,) = (await load(source)).processors
        assert count(None, None) == 1


@pytest.mark.parametrize(
    ("source", "complaint", "line"),
    [
        ("x = 1", "defines no processor", 0),
        ("processor = 3", "not 3", 0),
        ("x = 1\nraise SystemExit", "SystemExit", 2),
        ("x = 1\n\nif x", "SyntaxError", 3),
        ("from llamatab.processors import TopNSigma\nprocessor = TopNSigma(-1)", "n is -1", 2),
    ],
)
async def test_a_script_that_cannot_start_says_why_and_where(
    session, load, source, complaint, line
):
    with pytest.raises(ProcessorError, match=f"(?s)“Mine”.*{complaint}"):
        await load(source)
    assert session.state(running.Runs).faults["key"].line == line


async def test_code_that_is_not_allowed_is_not_even_compiled(load):
    with pytest.raises(ProcessorError, match="has not run"):
        await load("not Python", approved=False)


def test_the_first_trace_format_still_opens():
    stored = json.loads(SAMPLE.read_text("utf-8"))
    trace = Trace.from_json(stored)
    assert [step.text for step in trace.steps] == ["The", " dog"]
    assert trace.steps[1].candidates[0] == (2, " cat", -0.3199, -np.inf)
    assert trace.to_json() == stored


@pytest.fixture
def shown(session):
    def show(**meta):
        message = session.conversation.add("assistant", "<i>text", meta=meta)
        session.state(exploring.Explorer).opened[message.id] = exploring.View((message.id, 0))
        return token_view.view(session, message)

    return show


def test_tokens_and_names_stay_text(shown):
    step = Step(1, "<i>", (Candidate(1, "<i>", -1, -1),))
    markup = shown(trace=Trace(steps=[step], costs=[("<i>", 1)], rewinds=[(0, "<i>")]).to_json())
    assert "<i>" not in markup
    assert markup.count("&lt;i&gt;") == 4  # token, rewind, candidate and cost


@pytest.mark.parametrize("trace", ["junk", {"format": 9}])
def test_a_reply_whose_record_is_unreadable_keeps_its_text(shown, trace):
    markup = shown(trace=trace, comparison=7)
    assert "&lt;i&gt;text" in markup
    assert "This token record" in markup


def test_a_token_of_spaces_has_a_name_for_screen_readers(shown):
    assert 'aria-label="␣␣"' in shown(trace=Trace(steps=[Step(1, "  ")]).to_json())
