"""The library under Pyodide's Python, which is newer than the host's and has 32-bit integers."""

import pytest

from tests.support.browser import MODEL


def test_a_failed_assertion_fails_here(selenium):
    with pytest.raises(selenium.JavascriptException, match="AssertionError"):
        selenium.run_async("import sys; assert sys.platform != 'emscripten'")


def test_importing_the_library_leaves_heavy_packages_for_later(selenium):
    loaded = selenium.run("import sys, llamatab, app.main; list(sys.modules)")
    assert "app.main" in loaded
    assert not {"numpy", "markdown_it", "pygments", "pypdf", "micropip", "pydantic"} & set(loaded)


def test_starting_and_loading_compile_no_dataclass(selenium):
    compiled, control = selenium.run("""
        import dataclasses, sys

        def count(event, values):
            if event == "compile" and type(values[0]) is bytes and b"__create_fn__" in values[0]:
                sources.append(values[0].decode())

        assert "llamatab.model" not in sys.modules
        sources = []
        sys.addaudithook(count)
        import app.main, llamatab.model, llamatab.engines.llamacpp.engine, llamatab.browser.opfs
        ours = list(sources)
        Pair = dataclasses.make_dataclass("Pair", ["left", "right"], frozen=True)
        [ours, [len(sources), repr(Pair(1, 2))]]
    """)
    assert compiled == []
    assert control == [1, "Pair(left=1, right=2)"]


def test_every_module_imports_from_bytecode_and_keeps_its_source(selenium):
    origins = selenium.run_async("""
        import asyncio, importlib, inspect, zipfile
        from llamatab.browser.assets import require, url
        from pyodide.http import pyfetch

        lock = await (await pyfetch(url("runtime/pyodide/pyodide-lock.json"))).json()
        await require(*lock["packages"])
        modules = [
            importlib.import_module(name[:-3].removesuffix("/__init__").replace("/", "."))
            for name in zipfile.ZipFile("/llamatab.zip").namelist()
            if name.endswith(".py")
        ]
        assert "def require(" in inspect.getsource(require)
        [module.__spec__.origin for module in [asyncio, *modules]]
    """)
    assert len(origins) > 100
    assert [origin for origin in origins if not origin.endswith(".pyc")] == []


def test_the_store_keeps_a_file(selenium):
    assert selenium.run_async("""
        from llamatab import store

        await store.write("note.bin", b"\\x00\\xffllama")
        kept = (await (await store.read("note.bin")).arrayBuffer()).to_bytes()
        size = await store.size("note.bin")
        await store.delete("note.bin")
        [kept.hex(), size]
    """) == [b"\x00\xffllama".hex(), 7]


def test_a_processor_steers_the_real_model(selenium):
    free, steered, types = selenium.run_async(f"""
        import llamatab

        types = set()

        def no_paris(input_ids, scores):
            types.add(f"{{input_ids.dtype}} {{scores.dtype}} {{scores.shape}}")
            scores[paris] = -float("inf")

        async def complete(**options):
            prompt = "Q: What is the capital of France?\\nA: The capital of France is"
            reply = await model.create_completion(prompt, max_tokens=2, temperature=0, **options)
            return reply["choices"][0]["text"]

        async with await llamatab.load({MODEL!r}) as model:
            paris = await model.tokenize(" Paris")
            outcome = [await complete(), await complete(logits_processor=[no_paris]), list(types)]
        outcome
    """)
    assert free.startswith(" Paris")
    assert steered and not steered.startswith(" Paris")
    assert types == ["int32 float32 (49152,)"]
