"""An engine with a dozen tokens and greedy sampling, for testing the logic around processors."""

import asyncio
import codecs
from types import SimpleNamespace

import numpy as np

from llamatab.engines.protocol import Delta, Finish, Request
from llamatab.processors.driver import steer
from llamatab.vocab import Vocab

PIECES = [b"<end>", b"The", b" cat", b" dog", b" sat", b" ran", b" down", b" off", b"."]
PIECES += [b"\xc3", b"\xa9", b"!"]  # the first two spell an e with an acute accent
END, THE, CAT, DOG, SAT, RAN, DOWN, OFF, DOT, ACUTE_1, ACUTE_2, BANG = range(len(PIECES))
VOCAB = Vocab(PIECES, ends=[END])
# What follows each token, likeliest first. Unsteered, it says "The cat sat down."
FOLLOWERS = {
    BANG: [THE],
    THE: [CAT, DOG],
    CAT: [SAT, RAN],
    DOG: [RAN, SAT],
    SAT: [DOWN, OFF],
    RAN: [OFF, DOWN],
    DOWN: [DOT],
    OFF: [DOT],
    DOT: [END, THE],
    ACUTE_1: [ACUTE_2],
    ACUTE_2: [DOT],
}


class ToyEngine:
    """Sends `batch` tokens in each delta. A `grammar` option is the set of allowed tokens."""

    vocab = VOCAB
    capabilities = SimpleNamespace(reasoning=False)

    def __init__(self, batch=1):
        self.batch = batch
        self.requests = []
        self.running = False

    async def generate(self, request, hook):
        assert not self.running
        self.requests.append(request)
        self.running = True
        try:
            hook.begin(request.prompt)
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            ids, unsent, count, reason = [*request.prompt, *request.prefix], [], 0, None
            while not reason:
                ids.append(self._sample(ids[-1], request, hook))
                unsent.append(ids[-1])
                count += 1
                if ids[-1] == END:
                    reason = "stop"
                elif count == request.options.get("max_tokens", 50):
                    reason = "length"
                if reason or len(unsent) == self.batch:
                    data = b"".join(PIECES[token] for token in unsent if token != END)
                    yield Delta(content=decoder.decode(data), tokens=unsent)
                    unsent = []
            yield Finish(reason=reason, prompt_tokens=len(ids) - count, completion_tokens=count)
        finally:
            self.running = False

    def _sample(self, last, request, hook):
        scores = np.full(len(PIECES), -5, dtype=np.float32)
        for rank, token in enumerate(FOLLOWERS.get(last, [END])):
            scores[token] = 2 - rank
        hook.apply(scores)
        allowed = sorted(request.options.get("grammar", range(len(PIECES))))
        token = allowed[int(scores[allowed].argmax())]
        hook.accept(token)
        return token


def run(*processors, engine=None, options=None, **steering):
    """The reply's `text`, its `chunks` and `tokens`, and its `finish`."""

    async def collect():
        request = Request(prompt=[BANG], options=options or {})
        events = steer(engine or ToyEngine(), request, processors=processors, **steering)
        return [event async for event in events]

    *deltas, finish = asyncio.run(collect())
    chunks = [delta.content for delta in deltas]
    tokens = [token for delta in deltas for token in delta.tokens]
    return SimpleNamespace(text="".join(chunks), chunks=chunks, tokens=tokens, finish=finish)
