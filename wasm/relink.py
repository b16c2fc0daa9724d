"""Opens a finished WebAssembly module: exports its functions, and makes them replaceable.

Functions are found by name and signature, never by index. A signature is written
"params:results" with p (pointer or size_t), i (i32), l (i64), f (f32) and d (f64). Where the
builds differ, "|" separates alternatives.
"""

from collections import defaultdict

from wasm import binary
from wasm.binary import Kind, Reader, RelinkError, Section, sized, unsigned, vector

Symbol = tuple[str, str]  # function name, signature
_Type = tuple[bytes, bytes]  # the codes of a function's parameters and results

_I32, _I64 = 0x7F, 0x7E
_VALUE_TYPES = {"i": _I32, "l": _I64, "f": 0x7D, "d": 0x7C}
_LETTERS = {code: letter for letter, code in _VALUE_TYPES.items()}
_FUNCTION_TYPE, _FUNCREF = b"\x60", b"\x70"
_LOCAL_GET, _CALL, _CALL_INDIRECT, _END = b"\x20", b"\x10", b"\x11", b"\x0b"
_I32_CONST, _I64_CONST = b"\x41", b"\x42"
_FUNCTION_NAMES = 1  # a subsection of the name section
_HAS_MAXIMUM, _LIMITS_64 = 1, 4


class Relinker:
    """Collects changes to one module; `write` gives the result."""

    def __init__(self, module: bytes) -> None:
        self._sections = binary.read_sections(module)
        self._types = self._read_types()
        self._imported, self._memory_limits = self._read_imports()
        self.is64 = bool(self._reader(Section.IMPORT).rest()[self._memory_limits][0] & _LIMITS_64)
        reader = self._reader(Section.FUNCTION)
        self._type_indices = [reader.unsigned() for _ in range(reader.unsigned())]
        reader = self._reader(Section.CODE)
        self._bodies = [reader.sized() for _ in range(reader.unsigned())]
        reader = self._reader(Section.TABLE)
        if reader.take(2) != b"\x01" + _FUNCREF:
            raise RelinkError("The module must define exactly one function table.")
        self._table_flags, self._first_slot, _ = reader.limits()
        self._names = self._read_names()
        self._indices = defaultdict(list)
        for index, name in self._names.items():
            self._indices[name].append(index)
        self._exports: list[bytes] = []
        self._changed: dict[int, bytes] = {}
        self._stock_copies: dict[int, int] = {}  # hooked function -> its copy, in slot order

    def export(self, alias: str, symbol: Symbol) -> None:
        """Exports the function as it is called, so with its hook if it has one."""
        self._export(alias, Kind.FUNCTION, self._find(symbol))

    def export_table(self, alias: str) -> None:
        self._export(alias, Kind.TABLE, 0)

    def export_stack_pointer(self, alias: str) -> None:
        """Exports the first global, which is where wasm-ld puts the stack pointer."""
        reader = self._reader(Section.GLOBAL)
        if not reader.unsigned() or reader.take(2) != bytes([_I64 if self.is64 else _I32, 1]):
            raise RelinkError("The module's first global is not a stack pointer.")
        self._export(alias, Kind.GLOBAL, 0)

    def allow_largest_memory(self) -> None:
        """Lets the imported memory grow as far as a browser allows."""
        imports = self._reader(Section.IMPORT).rest()
        at = self._memory_limits
        flags, initial, _ = Reader(imports[at]).limits()
        pages = binary.LARGEST_MEMORY[64 if self.is64 else 32] // binary.PAGE
        limits = bytes([flags | _HAS_MAXIMUM]) + unsigned(initial) + unsigned(pages)
        self._changed[Section.IMPORT] = imports[: at.start] + limits + imports[at.stop :]

    def hook(self, alias: str, symbol: Symbol) -> int:
        """Routes every call, direct or not, through a new table slot, and returns the slot.

        The slot starts out holding a copy of the function, which is exported as `alias`.
        """
        index = self._find(symbol)
        if index in self._stock_copies:
            raise RelinkError(f"{symbol[0]} is hooked twice.")
        slot = self._first_slot + len(self._stock_copies)
        own = index - self._imported
        copy = self._imported + len(self._bodies)
        self._stock_copies[index] = copy
        self._names[copy] = f"{symbol[0]} (stock)"
        self._bodies.append(self._bodies[own])
        self._type_indices.append(self._type_indices[own])
        call = self._table_index(slot) + _CALL_INDIRECT + unsigned(self._type_indices[own]) + b"\0"
        self._bodies[own] = _forwarding_body(self._type_of(index), call)
        self._export(alias, Kind.FUNCTION, copy)
        return slot

    def adapter(self, symbol: Symbol) -> bytes:
        """A module that exports `call`, which calls its import `hook.call`.

        A table holds only WebAssembly functions, so a JavaScript hook needs one of these.
        """
        type_ = self._type_of(self._find(symbol))
        parts = b"".join(sized(part) for part in type_)
        return binary.write_sections(
            [
                (Section.TYPE, vector([_FUNCTION_TYPE + parts])),
                (Section.IMPORT, vector([sized(b"hook") + sized(b"call") + b"\0\0"])),
                (Section.FUNCTION, vector([b"\0"])),
                (Section.EXPORT, vector([sized(b"call") + b"\0\x01"])),
                (Section.CODE, vector([sized(_forwarding_body(type_, _CALL + b"\0"))])),
            ]
        )

    def write(self) -> bytes:
        size = unsigned(self._first_slot + len(self._stock_copies))
        limits = bytes([self._table_flags]) + size * (2 if self._table_flags & _HAS_MAXIMUM else 1)
        copies = vector(unsigned(copy) for copy in self._stock_copies.values())
        segment = b"\0" + self._table_index(self._first_slot) + _END + copies
        names = vector(unsigned(i) + sized(name.encode()) for i, name in self._names.items())
        changed: dict[int, bytes] = {
            **self._changed,
            Section.FUNCTION: vector(map(unsigned, self._type_indices)),
            Section.TABLE: vector([_FUNCREF + limits]),
            Section.EXPORT: binary.extended(self._reader(Section.EXPORT).rest(), self._exports),
            Section.ELEMENT: binary.extended(self._reader(Section.ELEMENT).rest(), [segment]),
            Section.CODE: vector(map(sized, self._bodies)),
        }
        # Other custom sections (a source map's address) describe the old code, so they go.
        kept = [(kind, changed.get(kind, body)) for kind, body in self._sections if kind]
        name_section = sized(b"name") + bytes([_FUNCTION_NAMES]) + sized(names)
        return binary.write_sections([*kept, (Section.CUSTOM, name_section)])

    def _find(self, symbol: Symbol) -> int:
        name, signature = symbol
        wanted = [self._encode(alternative) for alternative in signature.split("|")]
        found = {i: self._type_of(i) for i in self._indices.get(name, []) if i >= self._imported}
        matches = [index for index, type_ in found.items() if type_ in wanted]
        if len(matches) == 1:
            return matches[0]
        seen = ", ".join(map(_describe, found.values())) or "none"
        raise RelinkError(
            f"Expected one function {name} with signature {signature}; found {seen}. "
            "See docs/kernels.md on moving to a new wllama."
        )

    def _type_of(self, index: int) -> _Type:
        return self._types[self._type_indices[index - self._imported]]

    def _encode(self, signature: str) -> _Type:
        codes = {**_VALUE_TYPES, "p": _I64 if self.is64 else _I32}
        params, colon, results = signature.partition(":")
        if not colon or not set(params + results) <= codes.keys():
            raise RelinkError(f"{signature!r} is not a signature such as 'pip:i'.")
        return bytes(codes[c] for c in params), bytes(codes[c] for c in results)

    def _export(self, alias: str, kind: Kind, index: int) -> None:
        name = sized(alias.encode())
        if any(export.startswith(name) for export in self._exports):
            raise RelinkError(f"The alias {alias} is used twice.")
        self._exports.append(name + bytes([kind]) + unsigned(index))

    def _table_index(self, slot: int) -> bytes:
        return (_I64_CONST if self._table_flags & _LIMITS_64 else _I32_CONST) + binary.signed(slot)

    def _reader(self, section: Section) -> Reader:
        for kind, body in self._sections:
            if kind == section:
                return Reader(body)
        raise RelinkError(f"The module has no {section.name.lower()} section.")

    def _read_types(self) -> list[_Type]:
        reader = self._reader(Section.TYPE)
        types = []
        for _ in range(reader.unsigned()):
            if reader.take(1) != _FUNCTION_TYPE:
                raise RelinkError("The module has types other than function types.")
            types.append((reader.sized(), reader.sized()))
        return types

    def _read_imports(self) -> tuple[int, slice]:
        """The number of imported functions, and where the section has the memory's limits."""
        reader = self._reader(Section.IMPORT)
        functions, limits = 0, None
        for _ in range(reader.unsigned()):
            name = f"{reader.sized().decode()}.{reader.sized().decode()}"
            kind = reader.byte()
            if kind == Kind.FUNCTION:
                reader.unsigned()
                functions += 1
            elif kind == Kind.MEMORY:
                start = reader.position
                reader.limits()
                limits = slice(start, reader.position)
            else:
                raise RelinkError(f"The import {name} is neither a function nor a memory.")
        if limits is None:
            raise RelinkError("The module imports no memory.")
        return functions, limits

    def _read_names(self) -> dict[int, str]:
        for kind, body in self._sections:
            reader = Reader(body)
            if kind != Section.CUSTOM or reader.sized() != b"name":
                continue
            while not reader.done:
                subsection, names = reader.byte(), Reader(reader.sized())
                if subsection == _FUNCTION_NAMES:
                    count = names.unsigned()
                    return {names.unsigned(): names.sized().decode() for _ in range(count)}
        raise RelinkError("The module has no function names. Use a build that keeps them.")


def _forwarding_body(type_: _Type, call: bytes) -> bytes:
    arguments = b"".join(_LOCAL_GET + unsigned(i) for i in range(len(type_[0])))
    return vector([]) + arguments + call + _END


def _describe(type_: _Type) -> str:
    return ":".join("".join(_LETTERS.get(code, "?") for code in part) for part in type_)
