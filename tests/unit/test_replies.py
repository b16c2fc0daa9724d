"""Chunks, whole replies and statistics, from an engine's events."""

import copy
import dataclasses
import json
import random

import pytest

from llamatab.engines.protocol import Delta, Finish
from llamatab.errors import OptionError
from llamatab.replies import Chunker, join_chunks, join_deltas
from llamatab.stats import Stats
from llamatab.vocab import Vocab


def pieces(text, rng):
    cuts = sorted(rng.randrange(len(text) + 1) for _ in range(rng.randrange(6)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@pytest.mark.parametrize("seed", range(30))
def test_any_split_of_a_reply_joins_to_the_same_message(seed):
    rng = random.Random(seed)
    arguments = ['{"city": "Köln"}', '{"n": [1, 2]}']
    deltas = [Delta(reasoning=part) for part in pieces("Let me see.", rng)]
    deltas += [Delta(content=part) for part in pieces("On it 😀", rng)]
    for index, text in enumerate(arguments):
        opening = {"index": index, "id": f"call{index}", "function": {"name": "look"}}
        rest = [{"index": index, "function": {"arguments": part}} for part in pieces(text, rng)]
        deltas += [Delta(tool_calls=[fragment]) for fragment in (opening, *rest)]
    chunker = Chunker("m", chat=True, choices=1)
    chunks = [chunk for delta in deltas if (chunk := chunker.delta(delta))]
    reply = join_chunks([*chunks, chunker.finish(Finish(reason="tool_calls"))])

    assert reply["object"] == "chat.completion"
    assert reply["choices"][0]["message"] == {
        "role": "assistant",
        "content": "On it 😀",
        "reasoning_content": "Let me see.",
        "tool_calls": [
            {"id": f"call{n}", "type": "function", "function": {"name": "look", "arguments": text}}
            for n, text in enumerate(arguments)
        ],
    }


def test_content_is_none_only_beside_tool_calls():
    assert join_deltas([{}])["content"] == ""
    assert join_deltas([{"tool_calls": [{"index": 0, "id": "a"}]}])["content"] is None


def test_choices_are_numbered_and_only_the_last_chunk_has_their_usage():
    chunker, chunks = Chunker("m", chat=False, choices=2), []
    for text in ("one", "two"):
        chunks.append(chunker.delta(Delta(content=text)))
        chunks.append(chunker.finish(Finish(reason="stop", prompt_tokens=4, completion_tokens=1)))
    assert ["usage" in chunk for chunk in chunks] == [False, False, False, True]
    reply = join_chunks(chunks)
    assert [(each["index"], each["text"]) for each in reply["choices"]] == [(0, "one"), (1, "two")]
    assert reply["usage"]["total_tokens"] == 10


def test_speeds_leave_out_cached_tokens_and_each_first_token():
    counts = {"prompt_tokens": 30, "cached_tokens": 10, "completion_tokens": 6}
    stats = Stats.from_finish(Finish(reason="stop", prompt_ms=100, completion_ms=500, **counts))
    stats += stats
    assert (stats["replies"], stats["prompt_n"], stats["last"]["prompt_n"]) == (2, 40, 20)
    assert str(stats) == (
        "prefill: 40 tokens at 200.0 tokens/s (20 reused), decode: 12 tokens at 10.0 tokens/s"
    )
    assert json.loads(json.dumps(stats))["predicted_per_second"] == stats.decode_per_second
    assert copy.deepcopy(stats) == stats == Stats(**dataclasses.asdict(stats))


def test_a_vocabulary_joins_bytes_before_it_decodes():
    vocab = Vocab([b"<end>", b"\xc3", b"\xa9"], ends=[0])
    assert (vocab[1], vocab.decode([1, 2, 0])) == ("\ufffd", "é<end>")
    assert vocab.decode([1, 2, 0], special=False) == "é"
    for bad in ([3], [-1], [True], [1.0], "ab", 5):
        with pytest.raises(OptionError):
            vocab.check(bad)
