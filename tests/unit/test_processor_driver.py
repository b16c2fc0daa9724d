"""The processor contract, on a toy engine."""

import json
import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from llamatab import processors
from llamatab.errors import FormatError, OptionError, ProcessorError
from llamatab.processors import Chain, Rewind, Trace, registry
from llamatab.processors.driver import step_hook
from llamatab.processors.recorder import Distribution
from tests.support.toy_engine import (
    ACUTE_1,
    BANG,
    CAT,
    DOG,
    DOT,
    DOWN,
    END,
    SAT,
    THE,
    VOCAB,
    ToyEngine,
    run,
)

EVERY_TOKEN = frozenset(range(len(VOCAB)))


def no_cat(input_ids, scores):
    scores[CAT] = -np.inf
    return scores


class Spy:
    def __init__(self):
        self.calls = []

    def __call__(self, input_ids, scores):
        assert (input_ids.dtype, scores.dtype) == (np.intc, np.float32)
        self.calls.append(input_ids)

    def reset(self):
        self.calls.append("reset")

    def accept(self, token):
        self.calls.append(token)

    @property
    def log(self):
        return [call.tolist() if isinstance(call, np.ndarray) else call for call in self.calls]


def test_a_processor_is_reset_then_sees_each_step_once():
    spy = Spy()
    assert run(spy, options={"max_tokens": 2}).text == "The cat"
    assert spy.log == ["reset", [BANG], THE, [BANG, THE], CAT]


@pytest.mark.parametrize(
    "processor",
    [
        no_cat,
        lambda _, scores: scores.__setitem__(CAT, -np.inf),
        lambda ids, scores: no_cat(ids, scores.astype(np.float64)),
        lambda ids, scores: no_cat(ids, scores.tolist()),
        Chain([Spy(), [no_cat]]),
    ],
)
def test_every_way_of_returning_scores(processor):
    assert run(processor).text == "The dog ran off."


def test_infinity_forces_a_token():
    def force(input_ids, scores):
        scores[DOG] = np.inf

    assert run(force, options={"max_tokens": 2}).text == " dog dog"


async def awaits(input_ids, scores):
    return scores


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (lambda _, scores: scores[:3], r"shape \(3,\)"),
        (lambda _, scores: scores[None], r"shape \(1, 12\)"),
        (lambda _, scores: 4, r"shape \(\)"),
        (lambda _, scores: "text", "returned 'text'"),
        (lambda _, scores: scores > 0, "returned array"),
        (lambda _, scores: scores * np.nan, "NaN for 12"),
        (lambda _, scores: scores - np.inf, "all 12 tokens banned"),
        (lambda _, scores: 1 / 0, r"(?s)ZeroDivisionError.*test_processor_driver.py\", line"),
        (lambda _, scores: sys.exit(), "SystemExit"),
        (awaits, "is async"),
    ],
)
def test_errors_name_the_processor(body, complaint):
    def culprit(input_ids, scores):
        return body(input_ids, scores)

    engine = ToyEngine()
    with pytest.raises(ProcessorError, match=complaint) as caught:
        run(no_cat, culprit, no_cat, engine=engine)
    assert "“culprit”" in str(caught.value)
    assert run(engine=engine).text == "The cat sat down."


def test_a_grammar_that_leaves_only_banned_tokens_is_an_error():
    with pytest.raises(ProcessorError, match=r"no_cat.*grammar"):
        run(no_cat, options={"grammar": {CAT}})


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("options", [{}, {"grammar": EVERY_TOKEN - {END}}])
def test_a_stopping_criterion_ends_the_reply(options, batch):
    trace = Trace()
    reply = run(
        engine=ToyEngine(batch),
        options=options,
        stopping_criteria=lambda ids, _: ids[-1] == CAT,
        trace=trace,
    )
    assert (reply.text, reply.finish.reason) == ("The cat", "stop")
    assert reply.finish.completion_tokens == 2
    assert trace.tokens == [THE, CAT]


def test_an_interrupt_stops_the_reply_and_keeps_its_text():
    def stuck(input_ids, scores):
        if len(input_ids) == 3:
            raise KeyboardInterrupt

    reply = run(stuck)
    assert (reply.text, reply.finish.reason) == ("The cat", "stop")


@pytest.mark.parametrize(("options", "skipped"), [({}, (THE, DOG)), ({"grammar": EVERY_TOKEN}, ())])
def test_a_prefix_starts_the_reply_and_is_free(options, skipped):
    spy, engine = Spy(), ToyEngine()
    options = {"max_tokens": 1, **options}
    reply = run(spy, engine=engine, options=options, prefix_tokens=[THE, DOG])
    assert (reply.text, reply.finish.completion_tokens) == ("The dog ran", 1)
    assert spy.log[:4] == ["reset", THE, DOG, [BANG, THE, DOG]]
    assert engine.requests[0].prefix == skipped


def test_the_engine_samples_half_a_character_and_half_a_stop_string_itself():
    engine = ToyEngine()
    assert run(engine=engine, prefix_tokens=[THE, ACUTE_1]).text == "Theé."
    run(engine=engine, prefix_tokens=[THE, DOG], options={"stop": ["dog ran"]})
    assert [request.prefix for request in engine.requests] == [(THE,), (THE,)]


def test_a_prefix_outside_the_grammar_is_refused():
    with pytest.raises(OptionError, match="' dog'"):
        run(options={"grammar": EVERY_TOKEN - {DOG}}, prefix_tokens=[THE, DOG])


def test_rewinding_past_what_was_shown_is_refused():
    class Greedy(Spy):
        unsettled = 0

        def accept(self, token):
            if token == SAT:
                raise Rewind(2)

    with pytest.raises(ProcessorError, match="take back 2 tokens, but only 1"):
        run(Greedy())


def test_a_trace_holds_both_distributions():
    trace = Trace(top=2)
    run(no_cat, trace=trace)
    step = trace.steps[1]
    weights = np.exp([2, 1] + [-5] * 10)
    before = weights / weights.sum()
    cat, dog = step.candidates[:2]
    assert (cat.text, cat.after, dog) == (" cat", -math.inf, step.chosen)
    assert math.exp(cat.before) == pytest.approx(before[0])
    assert math.exp(dog.after) == pytest.approx(weights[1] / weights[1:].sum())
    assert step.entropy_before == pytest.approx(-(before * np.log2(before)).sum(), abs=1e-5)
    assert [name for name, _ in trace.costs] == ["no_cat"]


@pytest.mark.parametrize("spread", [0.1, 3, 12])
def test_the_recorders_shortcuts_match_a_plain_softmax(spread):
    logits = np.random.default_rng(0).normal(0, spread, 50_000).astype(np.float32)
    exact = logits.astype(np.float64) - np.logaddexp.reduce(logits.astype(np.float64))
    distribution = Distribution(logits, top=5)
    assert set(distribution.likeliest) == set(np.argsort(logits)[-5:])
    assert distribution.logprob(7) == pytest.approx(exact[7], abs=1e-3)
    assert distribution.entropy == pytest.approx(-(np.exp(exact) @ exact) / np.log(2), abs=5e-3)


def test_a_branch_keeps_the_steps_before_it():
    trace = Trace()
    run(no_cat, trace=trace)
    branch = Trace.from_json(json.loads(json.dumps(trace.to_json(), allow_nan=False))).branch(
        1, CAT
    )
    assert run(no_cat, trace=branch, prefix_tokens=branch.tokens).text == "The cat sat down."
    assert branch.tokens == [THE, CAT, SAT, DOWN, DOT, END]
    assert branch.steps[1].chosen.after == -math.inf


@pytest.mark.parametrize(
    "data",
    [None, [], {"format": 2}, {"format": 1, "top": 8, "steps": [[1]], "costs": [], "rewinds": []}],
)
def test_an_unreadable_trace_is_refused(data):
    with pytest.raises(FormatError):
        Trace.from_json(data)


def test_a_step_hook_keeps_state_until_it_is_reset():
    spy = Spy()
    hook = step_hook([spy])
    hook.begin([THE])
    hook.apply(np.zeros(4, dtype=np.float32))
    hook.accept(CAT)
    hook.reset()
    assert spy.log == [[THE], CAT, "reset"]


def test_names_and_defaults():
    model, other = SimpleNamespace(name="toy"), SimpleNamespace(name="other")
    processors.register("no cat", no_cat)
    processors.register_factory("spy", lambda _model: Spy())
    processors.set_defaults("toy", ["no cat"])
    assert registry.resolve(None, model) == registry.resolve("no cat", other) == [no_cat]
    assert registry.resolve([], model) == registry.resolve(None, other) == []
    assert registry.resolve(["spy"], model) != registry.resolve(["spy"], model)
    processors.unregister("no cat")
    processors.unregister("spy")
    assert registry.resolve(None, model) == []
    for wrong, complaint in [("no cat", "registered: none"), ([3], "not 3"), (Spy, "instance")]:
        with pytest.raises(OptionError, match=complaint):
            registry.resolve(wrong, model)


def test_the_registry_and_traces_load_without_numpy():
    code = "import sys, llamatab.processors; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
