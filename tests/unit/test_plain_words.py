"""Text that reaches people who do not program: their files, and the library's advice."""

import pytest

from app.ui.errors import with_labels
from llamatab.errors import FormatError
from llamatab.formats.text import decode


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_unicode_needs_no_byte_order_mark(encoding):
    assert decode("Tides at 25°C, 潮\r\n".encode(encoding), "a.txt") == "Tides at 25°C, 潮\n"


def test_zeros_among_other_bytes_are_no_text():
    with pytest.raises(FormatError, match="not text"):
        decode(b"\x01\0\0\0\0\0\0\0" + bytes(range(256)), "a.bin")


def test_the_app_calls_options_by_their_labels():
    advice = "Use n_ctx=512 or less, or set cache_type_k to q8_0 for my_model."
    assert with_labels(advice) == (
        "Use “Context size” set to 512 or less, or set “Key cache type” to q8_0 for my_model."
    )
