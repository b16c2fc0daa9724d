"""The site's own files, as the library reaches them."""

import pytest

from llamatab.errors import LlamatabError, UnsupportedError
from tests.support.browser import MODEL, in_browser


@in_browser
async def test_every_bundled_package_works_after_require():
    from llamatab.browser.assets import require

    await require("numpy", "markdown-it-py", "pygments", "charset-normalizer", "pypdf", "micropip")
    import charset_normalizer
    import markdown_it
    import micropip
    import numpy as np
    import pypdf
    from pygments.lexers import get_lexer_by_name

    assert np.linalg.norm([3, 4]) == 5
    assert sorted(np.random.default_rng(0).permutation(3)) == [0, 1, 2]
    assert "<em>" in markdown_it.MarkdownIt().render("*x*")
    assert str(charset_normalizer.from_bytes("Grüße".encode()).best()) == "Grüße"
    assert get_lexer_by_name("rust").name == "Rust"
    assert pypdf.PdfWriter().add_blank_page(10, 20).mediabox.height == 20
    assert "numpy" in micropip.list()


@in_browser
async def test_missing_parts_are_named():
    from llamatab.browser import assets

    with pytest.raises(UnsupportedError, match=r"'scipy' is not bundled.*numpy"):
        await assets.require("scipy")
    with pytest.raises(LlamatabError, match=r"Could not load http.*/absent\.js"):
        await assets.import_js("absent.js")


@in_browser
async def test_modules_and_the_config_come_from_the_site():
    from llamatab.browser import assets

    assert await (await assets.import_js("runtime/vendor/hash-wasm.js")).sha256("abc") == (
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    )
    assert [model["name"] for model in (await assets.site_config())["models"]] == [MODEL]
