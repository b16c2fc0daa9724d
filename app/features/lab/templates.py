"""What a new processor can start from: a few examples, and the source of each built-in."""

from importlib import resources
from typing import NamedTuple

BLANK = '''\
import numpy as np

# Runs before each reply. `model` is the loaded model, and await works here.
paris = await model.tokenize(" Paris", exact=True) + await model.tokenize("Paris", exact=True)


def processor(input_ids, scores):
    """Runs before each token, on the logits of the whole vocabulary."""
    scores[paris] = -np.inf
    return scores
'''

_EXAMPLES = {
    "Stop at a full stop": """\
def stopping_criteria(input_ids, scores):
    return model.vocab[input_ids[-1]].endswith(".")
""",
    "Print the favourites": """\
def processor(input_ids, scores):
    best = scores.argpartition(-3)[-3:]
    print({model.vocab[token]: round(float(scores[token]), 1) for token in best})
""",
}


class _Builtin(NamedTuple):
    module: str
    settings: str
    call: str


_BUILTINS = {
    "Ban words": _Builtin("words", 'WORDS = ["Paris", "very"]', "BanWords(model.vocab, WORDS)"),
    "Boost words": _Builtin(
        "words",
        'WORDS = ["llama", "mountain"]\nBOOST = 6.0',
        "BoostWords(model.vocab, WORDS, BOOST)",
    ),
    "Ban phrases": _Builtin(
        "phrases", 'PHRASES = ["is Paris", "as an AI"]', "BanPhrases(model.vocab, PHRASES)"
    ),
    "Ban a pattern": _Builtin("phrases", r'PATTERN = r"\d{4}"', "BanPattern(model.vocab, PATTERN)"),
    "No repeats": _Builtin("ngrams", "N = 3", "NoRepeatNGram(N)"),
    "Minimum length": _Builtin("length", "TOKENS = 50", "MinLength(model.vocab, TOKENS)"),
    "Target length": _Builtin("length", "TOKENS = 40", "TargetLength(model.vocab, TOKENS)"),
    "Multiple choice": _Builtin(
        "choice", 'CHOICES = ["Yes", "No", "Maybe"]', "MultipleChoice(model.vocab, CHOICES)"
    ),
    "Closing phrase": _Builtin(
        "closing", 'PHRASE = " Over and out."', "ClosingPhrase(model.vocab, PHRASE)"
    ),
    "Favour the prompt": _Builtin(
        "prompt_words", "BOOST = 2.0", "FavourPrompt(model.vocab, BOOST)"
    ),
    "Lipogram": _Builtin("lipogram", 'LETTERS = "e"', "Lipogram(model.vocab, LETTERS)"),
    "Top-n-sigma": _Builtin("sigma", "N = 1.0", "TopNSigma(N)"),
    "Watermark": _Builtin("watermark", 'KEY = "change me"', "Watermark(model.vocab, KEY)"),
}

NAMES = [*_BUILTINS, *_EXAMPLES]


def source(name: str) -> str:
    """A script that runs as it stands, with its settings in the first lines."""
    if name in _EXAMPLES:
        return _EXAMPLES[name]
    builtin = _BUILTINS[name]
    module = resources.files("llamatab.processors.builtins") / f"{builtin.module}.py"
    docstring, _, code = module.read_text("utf-8").partition("\n\n")
    return f"{docstring}\n\n{builtin.settings}\n\n{code}\n\nprocessor = {builtin.call}\n"
