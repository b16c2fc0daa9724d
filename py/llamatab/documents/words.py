"""Text in any script as the terms of a search."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, and Korean joins
# particles to them. Pairs of neighbouring characters stand in for their words.
_IDEOGRAPHS = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED = re.compile(
    f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\uac00-\ud7af{_IDEOGRAPHS}]+"
)
_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
# Soft hyphens, and the vowel signs of Hebrew and Arabic, which most writers leave out.
_OPTIONAL = re.compile("[\u00ad\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u0652]")
_BROKEN_WORD = re.compile(r"-\n(?<=\w-\n)(\w+)")

# The words of a question that say nothing of its subject, by language.
_FUNCTION_WORDS = [
    frozenset(words.split())
    for words in (
        "a about an and any are as at be been but by can could did do does for from had has have "
        "he her him his how i if in is it its many me much my of on or our please s she should so "
        "tell that the their them there these they this those to was we were what when where which "
        "who whom whose why will with would you your",
        "als am an auf aus bei das dass dem den der des die dies diese dieser dieses ein eine "
        "einem einen einer eines er es für gibt haben hat hatte ich im in ist kann man mit sich "
        "sie sind und viele vom von wann war waren warum was welche welchem welchen welcher "
        "welches wem wen wer werden wie wird wo wurde wurden zu zum zur",
        "a au aux avec ce ces combien comment d dans de des du elle en est et il je l la le les où "
        "par pour pourquoi qu quand que quel quelle quelles quels qui quoi sont sur un une à",
        "a al con cuál cuáles cuándo cuántos cómo de del dónde el en es fue la las los para por "
        "que quién qué se son su un una y",
    )
]
_ASKING = re.compile("为什么|什么|怎么|如何|哪里|哪个|多少|ですか|ますか|でしょうか")
_PARTICLES = frozenset("的了是在和有吗呢谁哪何")


def indexed(text: str) -> str:
    """The text with a space between any two of its terms."""
    if not text.isascii():
        text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text)).casefold()
        text = _UNSPACED.sub(_pairs, text)
    # A hyphen that ends a line may or may not belong to the word, so both readings count.
    return _BROKEN_WORD.sub(r"\1 \1", text)


def _pairs(found: re.Match[str]) -> str:
    run = found[0]
    pairs = [run[at : at + 2] for at in range(len(run) - 1)]
    return f" {' '.join(pairs + _IDEOGRAPH.findall(run)) or run} "


def terms(query: str) -> list[str]:
    """Every term of a query, each once."""
    spaced = (each if unicodedata.category(each)[0] in "LNM" else " " for each in indexed(query))
    return list(dict.fromkeys("".join(spaced).lower().split()))


def subject(query: str) -> list[str]:
    """The terms that say what a query is about. "Why is that?" has none."""
    found = terms(_ASKING.sub(" ", query))
    # Only one language's are dropped, since the German "die" and "war" are English words too.
    dropped = max(_FUNCTION_WORDS, key=lambda words: len(words.intersection(found))) | _PARTICLES
    return [term for term in found if term not in dropped]
