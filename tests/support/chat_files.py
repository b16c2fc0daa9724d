"""The sample export files, and what tests of reading and of transfer both need."""

from pathlib import Path

from hypothesis import strategies as st

from llamatab.history import read_export

FORMATS = Path(__file__).parent.parent / "formats"
SAMPLES = [
    "export-1.llamatab.json",
    "openai.jsonl",
    "sharegpt.json",
    "llamacpp.jsonl",
    "llamacpp-old.json",
    "chatgpt.json",
]

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)


def sample(name):
    return (FORMATS / name).read_bytes()


def read(data):
    """The chats, and the problems as text."""
    problems = []
    chats = read_export(
        data.encode() if isinstance(data, str) else data, on_problem=problems.append
    )
    return chats, [str(problem) for problem in problems]
