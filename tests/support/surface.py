"""What programs may rely on, as lines of text. `tests/releases/` keeps them for each release.

At a release, run `python -m tests.support.surface > tests/releases/VERSION.txt`.
"""

import argparse
import ast
import dataclasses
import inspect
import pkgutil
import re
import textwrap
from typing import Protocol

from llamatab import options
from llamatab.engines.protocol import Capabilities
from llamatab.options.command_line import KNOWN_FLAGS, CommandLine
from llamatab.site import cli
from llamatab.site.builder import site_files
from llamatab.site.config import SiteConfig
from llamatab.vocab import Vocab

# Everything in these modules' `__all__` is public.
PACKAGES = ["", "conversation", "engines.webllm", "history", "options", "processors", "store"]
PACKAGES += ["tools", "types"]
# The docs name these, though no `__all__` does.
DOCUMENTED = [
    "site.testing.Chat",
    "site.testing.open_site",
    "store.catalogue.CATALOGUE",
    "store.catalogue.Suggestion",
    *(f"store.cache.{name}" for name in ["Entry", "clear", "delete", "entries", "read", "write"]),
]
# Programs are handed these but do not import them, so only their members are promised.
HANDED_OUT = {
    "model.capabilities": Capabilities,
    "model.vocab": Vocab,
    "command_line": CommandLine,
}
# Only the library makes these.
NOT_CONSTRUCTED = {"History", "Model", "Stream"}
# A built-in processor promises the contract, and not its working state.
CONTRACT = {"__call__", "accept", "detect", "reset", "rewind", "unsettled"}
# What links, install prompts and other people's pages fetch from a site.
ADDRESSES = re.compile(
    r"index\.html|manifest\.webmanifest|site\.json|sw\.js|examples/.*|storage/persist\.js"
    r"|runtime/pyodide/pyodide\.m?js|runtime/python/.*\.whl"
)
PROTOCOLS = re.compile(r"__(a?(enter|exit|iter|next)|call|contains|getitem|len)__")


def resolve(path):
    """The object at a dotted path, reached as `from a.b import c` would reach it."""
    module, _, name = path.rpartition(".")
    return getattr(pkgutil.resolve_name(module), name, None) or pkgutil.resolve_name(path)


def signature(function):
    """Without annotations. A default that is not a plain value reads `...`."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, str | int | float | None):
            default = ...
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    text = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    if inspect.isasyncgenfunction(function):
        return f"{text} async generator"
    return f"{text} async" if inspect.iscoroutinefunction(function) else text


def members(kind):
    """Each public member of a class, with its signature if it is a method."""
    found = {}
    for owner in reversed([base for base in kind.__mro__ if "llamatab" in base.__module__]):
        found |= dict.fromkeys(inspect.get_annotations(owner), "")
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(owner)))):
            match node:
                case ast.Attribute(value=ast.Name("self"), ctx=ast.Store()):
                    found[node.attr] = ""
        for name in vars(owner):
            value = getattr(kind, name, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            found[name] = signature(value) if is_method else ""
    if ".builtins." in kind.__module__:
        return {name: found[name] for name in sorted(found.keys() & CONTRACT)}
    return {n: s for n, s in sorted(found.items()) if n[0] != "_" or PROTOCOLS.fullmatch(n)}


def describe(path):
    """How to call what lies at `path`, if it can be called, and its members."""
    if path in HANDED_OUT:
        return "", members(HANDED_OUT[path])
    value = resolve(path)
    if not inspect.isclass(value):
        return signature(value) if inspect.isfunction(value) else "", {}
    made = inspect.isfunction(value.__init__) and Protocol not in value.__bases__
    made = made and value.__name__ not in NOT_CONSTRUCTED
    return signature(value.__init__) if made else "", members(value)


def words():
    """The names that users type, by where they use them."""
    found = {"llama.cpp flags": KNOWN_FLAGS}
    for title, table in {"load": options.LOAD_OPTIONS, "request": options.REQUEST_OPTIONS}.items():
        spellings = (f"{option.name} {option.aliases}" for option in table.values())
        found[f"{title} options"] = " ".join(spellings).split()
    found["site.toml keys"] = [field.name for field in dataclasses.fields(SiteConfig)]
    (commands,) = (a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        flags = (action.option_strings or [action.dest] for action in command._actions)
        found[f"llamatab {name}"] = [flag for spellings in flags for flag in spellings]
    found["site addresses"] = filter(ADDRESSES.fullmatch, site_files(SiteConfig(models=())))
    return {title: set(names) for title, names in found.items()}


def main():
    packages = [f"llamatab.{name}".rstrip(".") for name in PACKAGES]
    paths = [f"{p}.{name}" for p in packages for name in pkgutil.resolve_name(p).__all__]
    paths += [f"llamatab.{path}" for path in DOCUMENTED]
    print("[Python]")
    for path in [*paths, *HANDED_OUT]:
        call, inside = describe(path)
        print(path + call)
        if not path.endswith("Options"):  # these have sections of their own
            attributes = " ".join(f".{name}" for name, text in inside.items() if not text)
            methods = [f".{name}{text}" for name, text in inside.items() if text]
            for line in textwrap.wrap(attributes, 96) + methods:
                print(f"    {line}")
    for title, names in words().items():
        lines = textwrap.wrap(" ".join(sorted(names)), 100, break_on_hyphens=False)
        print(f"\n[{title}]", *lines, sep="\n")


if __name__ == "__main__":
    main()
