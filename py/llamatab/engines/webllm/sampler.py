"""Sampling in NumPy, with llama.cpp's order and defaults, so that settings mean the same here."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...vocab import Vocab
from ..protocol import GrammarDeadEnd, Json

Scores = NDArray[np.float32]
Indices = NDArray[np.intp]

DEFAULTS: Json = {
    "temperature": 0.8,
    "seed": None,
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "typical_p": 1.0,
    "top_n_sigma": -1.0,
    "min_keep": 0,
    "xtc_probability": 0.0,
    "xtc_threshold": 0.1,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repeat_last_n": 64,
    "logit_bias": {},
    "ignore_eos": False,
}


class Sampler:
    def __init__(self, options: Mapping[str, Any], vocab: Vocab) -> None:
        self._set = {name: options.get(name, default) for name, default in DEFAULTS.items()}
        self._random = random.Random(self._set["seed"])
        biases = dict(self._set["logit_bias"])
        if self._set["ignore_eos"]:
            biases |= dict.fromkeys(vocab.ends, -np.inf)
        self._biased = np.array(vocab.check(biases), np.intp)
        self._biases = np.array(list(biases.values()), np.float32)

    def sample(self, scores: Scores, history: Sequence[int]) -> int:
        """Choose from `scores` [n_vocab], which it edits. `history` includes the prompt."""
        scores[self._biased] += self._biases
        self._penalize(scores, history)
        best = int(scores.argmax())
        if not scores[best] > -np.inf:
            raise GrammarDeadEnd(
                "No token is left to choose: the processors, logit_bias and the grammar together "
                "ban them all. Loosen one of them."
            )
        temperature = self._set["temperature"]
        if scores[best] == np.inf or (temperature == 0 and not self._may_drop_the_best()):
            return best
        tokens = self._candidates(scores, scores[best])
        if temperature == 0:
            return int(tokens[0])
        sums = np.cumsum(_softmax(scores[tokens], temperature))
        return int(tokens[np.searchsorted(sums[:-1], self._random.random(), side="right")])

    def _may_drop_the_best(self) -> bool:
        return bool(self._set["typical_p"] < 1 or self._set["xtc_probability"])

    def _penalize(self, scores: Scores, history: Sequence[int]) -> None:
        repeat, window = self._set["repeat_penalty"], self._set["repeat_last_n"]
        presence, frequency = self._set["presence_penalty"], self._set["frequency_penalty"]
        if window == 0 or (repeat, presence, frequency) == (1, 0, 0):
            return
        counts = Counter(history[-window:] if window > 0 else history)
        tokens = np.array(list(counts), np.intp)
        recent = scores[tokens]
        recent = np.where(recent > 0, recent / repeat, recent * repeat)
        scores[tokens] = recent - presence - frequency * np.array(list(counts.values()))

    def _candidates(self, scores: Scores, best: np.float32) -> Indices:
        """The tokens that pass the filters, likeliest first."""
        settings, fewest = self._set, max(self._set["min_keep"], 1)
        tokens = _likeliest(scores, settings["top_k"] or len(scores))
        if settings["top_n_sigma"] > 0:
            spread = scores[scores > -np.inf].std(dtype=np.float64)
            tokens = tokens[scores[tokens] >= best - settings["top_n_sigma"] * spread]
        if settings["typical_p"] < 1:
            chances = _softmax(scores[tokens])
            surprise = -np.log(np.maximum(chances, 1e-300))
            order = np.argsort(np.abs(surprise - chances @ surprise), kind="stable")
            kept = np.searchsorted(np.cumsum(chances[order]), settings["typical_p"], "right") + 1
            tokens = tokens[np.sort(order[: max(int(kept), fewest)])]
        if settings["top_p"] < 1:
            kept = np.searchsorted(np.cumsum(_softmax(scores[tokens])), settings["top_p"]) + 1
            tokens = tokens[: max(int(kept), fewest)]
        if settings["min_p"] > 0:
            chances = _softmax(scores[tokens])
            tokens = tokens[: max(int((chances >= chances[0] * settings["min_p"]).sum()), fewest)]
        if settings["xtc_probability"] and self._random.random() < settings["xtc_probability"]:
            obvious = int((_softmax(scores[tokens]) >= settings["xtc_threshold"]).sum())
            if obvious > 1 and len(tokens) - obvious + 1 >= fewest:
                tokens = tokens[obvious - 1 :]
        return tokens


def logprob_entry(raw: Scores, token: int, count: int, vocab: Vocab) -> Json:
    """OpenAI's record of one step, from the model's own logits."""
    shifted = raw - raw.max()
    logprobs = shifted - np.log(np.exp(shifted).sum())

    def entry(token: int) -> Json:
        text, data = vocab[token], list(vocab.piece(token))
        return {"id": token, "token": text, "bytes": data, "logprob": float(logprobs[token])}

    others = _likeliest(raw, count).tolist() if count else []
    return entry(token) | {"top_logprobs": [entry(other) for other in others]}


def _likeliest(scores: Scores, count: int) -> Indices:
    """The `count` best tokens that are not banned, best first."""
    # Partitioning is slow among many equal values, and a grammar bans nearly everything.
    tokens = np.flatnonzero(scores > -np.inf)
    if count < len(tokens):
        tokens = tokens[np.argpartition(scores[tokens], -count)[-count:]]
    return tokens[np.argsort(-scores[tokens], kind="stable")]


def _softmax(scores: Scores, temperature: float = 1.0) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = np.exp((scores.astype(np.float64) - scores.max()) / temperature)
    return weights / float(weights.sum())
