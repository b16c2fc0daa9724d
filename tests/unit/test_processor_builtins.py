"""Each built-in on a distribution small enough to work by hand."""

import math
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab import processors as p
from llamatab.errors import FormatError, OptionError, ProcessorError
from llamatab.formats.script import Header, read_header
from llamatab.vocab import Vocab
from tests.support import toy_engine as toy
from tests.support.toy_engine import ToyEngine, run

X = -math.inf


def vocab(*pieces):
    """Token 0 ends a reply; the others count from 1."""
    return Vocab([b"<end>", *(piece.encode() for piece in pieces)], ends=[0])


def after(processor, reply, scores, prompt=(0,)):
    """What `processor` makes of `scores` once `reply` has been written."""
    chain = p.Chain([processor])
    chain.reset()
    for token in reply:
        chain.accept(token)
    return chain(np.array([*prompt, *reply], np.intc), np.array(scores, np.float32)).tolist()


def test_ban_words():
    words = vocab(" Paris", "PARIS", '"paris,', " Par", "is", " is", " Parisian")
    ban = p.BanWords(words, ["Paris"])
    assert after(ban, [], [1] * 8) == [1, X, X, X, 1, 1, 1, 1]
    assert after(ban, [4], [1] * 8) == [1, X, X, X, 1, X, 1, 1]
    short = p.BanWords(words, "is")  # "Par" + "is" is another word
    assert after(short, [4], [1] * 8) == [1, 1, 1, 1, 1, 1, X, 1]


def test_ban_words_in_other_scripts_and_with_symbols():
    words = vocab(" Éa", " éa", " C", "++", "巴", "黎")
    ban = p.BanWords(words, ["éa", "c++", "巴黎"])
    assert after(ban, [3], [1] * 7) == [1, X, X, 1, X, 1, 1]
    assert after(ban, [3, 5], [1] * 7) == [1, X, X, 1, 1, 1, X]


def test_boost_words():
    boost = p.BoostWords(vocab(" l", " Ll", "ama", " dog"), "llama", boost=3)
    assert after(boost, [4], [1] * 5) == [1, 1, 4, 1, 1]
    assert after(boost, [2], [1] * 5) == [1, 1, 1, 4, 1]


def test_no_repeat_ngram():
    assert after(p.NoRepeatNGram(2), [1, 2, 1], [1] * 4) == [1, 1, X, 1]
    assert after(p.NoRepeatNGram(3), [1, 2, 1], [1] * 4) == [1, 1, 1, 1]
    assert after(p.NoRepeatNGram(3), [1, 2, 3, 1, 2], [1] * 4) == [1, 1, 1, X]
    assert after(p.NoRepeatNGram(1), [1, 2], [1] * 4, prompt=[3]) == [1, X, X, 1]


def test_lengths():
    words = vocab("a")
    assert after(p.MinLength(words, 2), [1], [1, 1]) == [X, 1]
    assert after(p.MinLength(words, 2), [1, 1], [1, 1]) == [1, 1]
    assert after(p.TargetLength(words, 4, slope=0.5), [], [1, 1]) == [-1, 1]
    assert after(p.TargetLength(words, 4, slope=0.5), [1] * 6, [1, 1]) == [2, 1]


def test_multiple_choice():
    choice = p.MultipleChoice(vocab("n", "no", "o", "ne", "yes"), ["no", "none"])
    assert after(choice, [], [0, 1, 2, 3, 4, 5]) == [X, 1, 2, X, X, X]
    assert after(choice, [1], [0, 1, 2, 3, 4, 5]) == [X, X, X, 3, X, X]
    assert after(choice, [2], [0, 1, 2, 3, 4, 5]) == [0, 1, X, X, 4, X]


def test_closing_phrase():
    closing = p.ClosingPhrase(vocab("B", "By", "e"), "Bye")
    assert after(closing, [], [1, 2, 0, 0]) == [X, 2, 0, 0]
    assert after(closing, [], [3, 2, 0, 0]) == [X, X, 0, X]
    assert run(p.ClosingPhrase(toy.VOCAB, " off!")).text == "The cat sat down. off!"
    assert run(p.ClosingPhrase(toy.VOCAB, " off!", within=2)).text == "The cat off!"


def test_closing_phrase_keeps_its_place_through_a_rewind():
    class SecondThoughts:
        unsettled, accepted = 1, 0

        def __call__(self, input_ids, scores):
            return scores

        def accept(self, token):
            self.accepted += 1
            if self.accepted == self.at:
                raise p.Rewind(1)

    plain = run(p.ClosingPhrase(toy.VOCAB, " off! off!")).text
    for at in range(1, 12):
        doubter = SecondThoughts()
        doubter.at = at
        assert run(p.ClosingPhrase(toy.VOCAB, " off! off!"), doubter).text == plain


def test_favour_prompt():
    favour = p.FavourPrompt(vocab(" cat", " dog", "user", "."), boost=2)
    assert after(favour, [2], [1] * 5, prompt=[0, 3, 1, 1, 4]) == [1, 3, 1, 1, 1]


def test_lipogram():
    assert after(p.Lipogram(vocab("the", "a", "End"), "e"), [], [1] * 4) == [1, X, 1, X]


def test_top_n_sigma():
    # The mean of 0, 2, 4 and 6 is 3, and their standard deviation √5 = 2.24.
    assert after(p.TopNSigma(1), [], [0, 2, 4, 6, X]) == [X, X, 4, 6, X]
    assert after(p.TopNSigma(2), [], [0, 2, 4, 6, X]) == [X, 2, 4, 6, X]


def test_the_detector_counts_what_the_watermark_boosts():
    mark = p.Watermark(vocab(*"abcdefg"), fraction=0.5, boost=2)
    reply = [0]
    for _ in range(4):
        scores = after(mark, reply[1:], [0] * 8)
        assert set(scores) == {0, 2}
        reply.append(next(t for t, s in enumerate(scores) if s == 2 and t not in reply))
    # Four green pairs where two are expected, with a variance of 4 * 0.5 * 0.5.
    assert mark.detect(reply) == 2
    assert mark.detect([3]) == 0


def test_unmarked_text_scores_like_a_standard_normal():
    words, rng = vocab(*map(str, range(999))), random.Random(1)
    texts = [[rng.randrange(60) for _ in range(200)] for _ in range(300)]
    scores = [p.Watermark(words, key=str(key)).detect(text) for key, text in enumerate(texts)]
    assert abs(np.mean(scores)) < 0.2
    assert 0.85 < np.std(scores) < 1.15
    assert p.Watermark(words).detect([1, 2] * 200) < 4


@pytest.mark.parametrize("batch", [1, 2, 9])
@pytest.mark.parametrize("options", [{}, {"grammar": range(12)}], ids=["skipped", "replayed"])
def test_a_banned_phrase_is_taken_back_from_its_start(options, batch):
    trace, engine = p.Trace(), ToyEngine(batch)
    ban = p.BanPhrases(toy.VOCAB, "CAT sat down")
    reply = run(ban, p.NoRepeatNGram(1), engine=engine, options=options, trace=trace)
    assert reply.text == "The dog ran off."
    assert reply.tokens == trace.tokens
    assert (reply.finish.prompt_tokens, reply.finish.completion_tokens) == (1, 6)
    assert trace.rewinds == [(1, " cat sat down")]
    assert engine.requests[1].prefix == (() if options else (toy.THE,))


def test_a_rewind_repeats_nothing_when_the_engine_trims_its_text():
    class Trimming(ToyEngine):
        async def generate(self, request, hook):
            first = True
            async for event in super().generate(request, hook):
                yield replace(event, content=event.content.lstrip()) if first else event
                first = False

    def start_with_a_space(input_ids, scores):
        scores[toy.CAT] += 20 * (len(input_ids) == 1)

    ban = p.BanPhrases(toy.VOCAB, "sat down")
    assert run(start_with_a_space, ban, engine=Trimming()).text == "cat ran off."


def test_a_phrase_ban_holds_back_only_what_could_match():
    ban = p.BanPhrases(toy.VOCAB, "cat sat off")
    held = []
    run(ban, lambda _ids, _scores: held.append(ban.unsettled))
    assert held == [0, 0, 1, 2, 0, 0]


def test_rewound_tokens_do_not_count_against_the_limit():
    reply = run(p.BanPattern(toy.VOCAB, r"[cb]at s\w+"), options={"max_tokens": 3})
    assert (reply.text, reply.finish.reason) == ("The dog ran", "length")


def test_a_prefix_is_never_taken_back():
    ban = p.BanPhrases(toy.VOCAB, ["The", "cat sat"])
    assert run(ban, prefix_tokens=[toy.THE, toy.CAT]).text == "The cat ran off."


def test_a_character_in_two_tokens_can_be_banned():
    def accent(input_ids, scores):
        scores[toy.ACUTE_1] += 10 * (input_ids[-1] == toy.THE)

    assert run(accent).text == "Theé."
    assert run(accent, p.BanPhrases(toy.VOCAB, "É")).text == "The cat sat down."


def test_a_ban_on_everything_gives_up():
    with pytest.raises(ProcessorError, match="BanPattern"):
        run(p.MinLength(toy.VOCAB, 1), p.BanPattern(toy.VOCAB, "."))


WORDS = st.lists(
    st.sampled_from([toy.VOCAB[token] for token in range(2, 9)]), min_size=2, max_size=3
)
PHRASES = st.lists(WORDS.map(lambda words: "".join(words)[1:]), min_size=1, max_size=4)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(PHRASES, PHRASES, st.integers(1, 4), st.integers(0, 12), st.integers(0, 99))
def test_bans_hold_for_any_phrases_and_any_batching(phrases, patterns, batch, reach, seed):
    def wander(input_ids, scores):
        scores[2:9] = np.random.default_rng([seed, *input_ids]).random(7) + 5

    def reply(batch):
        pattern = p.BanPattern(toy.VOCAB, "|".join(map(re.escape, patterns)), reach)
        bans = [p.BanPhrases(toy.VOCAB, phrases), pattern]
        return run(wander, bans, engine=ToyEngine(batch), options={"max_tokens": 25})

    batched = reply(batch)
    assert not any(phrase in batched.text for phrase in phrases + patterns)
    assert batched.text == toy.VOCAB.decode(batched.tokens, special=False) == reply(1).text
    assert len(batched.tokens) == batched.finish.completion_tokens


@pytest.mark.parametrize(
    "make",
    [
        lambda: p.BanWords("model", ["a"]),
        lambda: p.BanWords(toy.VOCAB, [" "]),
        lambda: p.BanPhrases(toy.VOCAB, []),
        lambda: p.BanPattern(toy.VOCAB, "("),
        lambda: p.BanPattern(toy.VOCAB, "a*"),
        lambda: p.NoRepeatNGram(0),
        lambda: p.MinLength(toy.VOCAB, 2.5),
        lambda: p.TopNSigma(math.nan),
        lambda: p.Watermark(toy.VOCAB, fraction=1),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(OptionError):
        make()


HEADER = """\
# /// script
# dependencies = [
#   "rhymes>=1",
# ]
#
# [tool.llamatab]
# index-urls = ["https://example.org/simple"]
# ///
import rhymes
"""


def test_a_script_header():
    expected = Header(("rhymes>=1",), ("https://example.org/simple",))
    assert read_header(HEADER) == read_header(HEADER.replace("\n", "\r\n")) == expected
    assert read_header("import rhymes") == Header()
    for broken in (HEADER * 2, HEADER.replace("# ///\n", ""), HEADER.replace('"rhymes>=1"', "1")):
        with pytest.raises(FormatError):
            read_header(broken)
