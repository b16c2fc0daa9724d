"""The half of `in_browser` that runs in the tab."""

import ast
import base64
import inspect
import json
import linecache
import pickle
import sys
import traceback
import types

MODEL = "smollm2-135m-instruct-q8_0"
_KEPT_MODELS = 2
_models = {}
_modules = {}


async def shared_model(source=MODEL, **options):
    """A model that stays loaded for later tests that ask for the same one. Do not close it."""
    import llamatab

    key = json.dumps([source, options], sort_keys=True)
    model = _models.pop(key, None)
    if model is None or model.closed:
        if len(_models) >= _KEPT_MODELS:
            await _models.pop(next(iter(_models))).close()
        model = await llamatab.load(source, **options)
    _models[key] = model
    return model


async def close_shared_models():
    while _models:
        await _models.popitem()[1].close()


def _bound_names(statement):
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


class _TestModule:
    """Runs only the statements that a test needs: the rest may import what only the host has."""

    def __init__(self, name, filename, source):
        self.filename, self.source = filename, source
        self.waiting = ast.parse(source).body
        self.module = sys.modules[name] = types.ModuleType(name)
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)

    def function(self, name):
        from _pytest.assertion.rewrite import rewrite_asserts

        needed, wanted = [], {name}
        while found := [s for s in self.waiting if s not in needed and _bound_names(s) & wanted]:
            needed += found
            for statement in found:
                used = ast.walk(statement)
                local = set()
                if getattr(statement, "name", None) == name:
                    statement.decorator_list = []
                    local = {argument.arg for argument in statement.args.args}
                    used = (node for line in statement.body for node in ast.walk(line))
                wanted |= {n.id for n in used if isinstance(n, ast.Name)} - local
            # A local variable may share its name with a fixture, which belongs to the host.
            wanted -= {s.name for s in self.waiting if _is_fixture(s)}
        tree = ast.Module([s for s in self.waiting if s in needed], [])
        rewrite_asserts(tree, self.source.encode(), self.filename)
        exec(compile(tree, self.filename, "exec"), vars(self.module))
        self.waiting = [s for s in self.waiting if s not in needed]
        return getattr(self.module, name)


def _is_fixture(statement):
    return any("fixture" in ast.unparse(d) for d in getattr(statement, "decorator_list", []))


def _compare(operator, left, right):
    return f"{left!r:.2000} {operator} {right!r:.2000}".replace("\n", " ")


async def run_test(module, filename, source, name, pickled_arguments):
    """{"value": ...} when the test passes, and {"failure": traceback} when it does not."""
    from _pytest.assertion import util

    util._reprcompare = _compare
    try:
        if module not in _modules:
            _modules[module] = _TestModule(module, filename, source)
        function = _modules[module].function(name)
        value = function(**pickle.loads(base64.b64decode(pickled_arguments)))
        return {"value": await value if inspect.isawaitable(value) else value}
    except BaseException:  # pytest's own failures do not derive from Exception
        return {"failure": traceback.format_exc()}
