"""Writing a tiny ELF library that takes the place of a large one. It needs no compiler.

It has the other's soname and symbol versions, so all that links the other still loads. Each
function either throws `std::runtime_error` with a message, or gives a fixed answer. No C++
exception can pass through ctypes or cffi, so for those callers it sets Python's exception instead.
"""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchlink.edit import stub_code
from torchlink.edit.stub_code import Answer, Symbol
from torchlink.formats.elf import reader


class _Machine(NamedTuple):
    number: int
    page: int
    """The largest that a kernel may use."""
    glob_dat: int
    function: Callable[[Answer | None, int, int, Sequence[int]], bytes]


MACHINES = {
    "x86_64": _Machine(62, 1 << 12, 6, stub_code.x86_64),
    "aarch64": _Machine(183, 1 << 16, 1025, stub_code.aarch64),
}


class _Section(NamedTuple):
    name: str
    type: int
    flags: int
    link: str = ""
    entry_size: int = 0


_THROW = "_ZSt21__throw_runtime_errorPKc"
_PYTHON = ("PyGILState_Ensure", "PyGILState_Release", "PyErr_SetString", "PyExc_RuntimeError")
"""Weak imports, since the process may have no Python."""
_IMPORTS = (_THROW, *_PYTHON)
_HEADERS = 64 + 4 * 56
_READ, _WRITE, _EXECUTE = 2, 3, 6
_SECTIONS = (
    _Section(".hash", 5, _READ, ".dynsym", 4),
    _Section(".dynsym", 11, _READ, ".dynstr", 24),
    _Section(".dynstr", 3, _READ),
    _Section(".gnu.version", 0x6FFFFFFF, _READ, ".dynsym", 2),
    _Section(".gnu.version_d", 0x6FFFFFFD, _READ, ".dynstr"),
    _Section(".rela.dyn", 4, _READ, ".dynsym", 24),
    _Section(".rodata", 1, _READ),
    _Section(".text", 1, _EXECUTE),
    _Section(".dynamic", 6, _WRITE, ".dynstr", 16),
    _Section(".got", 1, _WRITE),
    _Section(".bss", 8, _WRITE),
    _Section(".shstrtab", 3, 0),
)
_INDEX = {section.name: index for index, section in enumerate(_SECTIONS, 1)}
_GLOBAL_FUNCTION, _GLOBAL_VARIABLE, _WEAK = 0x12, 0x11, 0x20
_DT_RELAENT, _DT_SYMENT, _DT_VERDEFNUM = 9, 11, 0x6FFFFFFD


def stub_library(
    soname: str,
    symbols: Sequence[Symbol],
    versions: Sequence[str],
    message: str,
    machine: str = "x86_64",
) -> bytes:
    """The library's file. `versions` are all that it must define, used by a symbol or not."""
    library = _Library(soname, symbols, versions, message, MACHINES[machine])
    # No section's size depends on an address, so a first pass without them gives the layout.
    addresses, at = {}, _HEADERS
    for name, content in library.contents(dict.fromkeys(_INDEX, 0)).items():
        at += -at % (library.machine.page if name == ".dynamic" else 16)
        addresses[name] = at
        at += len(content)
    return library.file(addresses)


class _Library:
    def __init__(
        self,
        soname: str,
        symbols: Sequence[Symbol],
        versions: Sequence[str],
        message: str,
        machine: _Machine,
    ) -> None:
        self.symbols, self.message, self.machine = symbols, message, machine
        self.versions = [soname, *versions]
        """The first is the file's own name, under which unversioned symbols stand."""
        self.strings, self.string_at = bytearray(b"\0"), {}
        names = (symbol.name for symbol in symbols)
        for text in dict.fromkeys([*self.versions, *_IMPORTS, "libstdc++.so.6", "$ORIGIN", *names]):
            self.string_at[text] = len(self.strings)
            self.strings += text.encode(errors="surrogateescape") + b"\0"

    def contents(self, at: dict[str, int]) -> dict[str, bytes]:
        """Every section's bytes, for these addresses."""
        code, entries = b"", {}
        slots = [at[".got"] + 8 * number for number in range(len(_IMPORTS))]
        for answer in dict.fromkeys(symbol.answer for symbol in self.symbols):
            entries[answer] = at[".text"] + len(code)
            code += self.machine.function(answer, entries[answer], at[".rodata"], slots)
        rows = [bytes(24), struct.pack("<IB19x", self.string_at[_THROW], _GLOBAL_FUNCTION)]
        rows += [struct.pack("<IB19x", self.string_at[name], _WEAK) for name in _PYTHON]
        variables = 0
        for name, _, answer, size in self.symbols:
            kind, section, address = (_GLOBAL_FUNCTION, ".text", entries[answer])
            if size:
                kind, section, address = (_GLOBAL_VARIABLE, ".bss", at[".bss"] + variables)
                variables += size + -size % 16
            row = (self.string_at[name], kind, _INDEX[section], address, size)
            rows.append(struct.pack("<IBxHQQ", *row))
        numbers = {version: number for number, version in enumerate(self.versions, 1)}
        used = [0, *(1 for _ in _IMPORTS)]
        used += (numbers[s.version] if s.version else 1 for s in self.symbols)
        return {
            ".hash": _hash_table([symbol.name for symbol in self.symbols], first=1 + len(slots)),
            ".dynsym": b"".join(rows),
            ".dynstr": bytes(self.strings),
            ".gnu.version": struct.pack(f"<{len(used)}H", *used),
            ".gnu.version_d": self._version_definitions(),
            ".rela.dyn": b"".join(
                struct.pack("<QII8x", slot, self.machine.glob_dat, number)
                for number, slot in enumerate(slots, 1)
            ),
            ".rodata": self.message.encode(errors="replace") + b"\0",
            ".text": code,
            ".dynamic": self._dynamic(at),
            ".got": bytes(8 * len(slots)),
            ".bss": bytes(variables),
            ".shstrtab": b"".join(b"\0" + name.encode() for name in _INDEX) + b"\0",
        }

    def _version_definitions(self) -> bytes:
        rows = []
        for number, name in enumerate(self.versions, 1):
            is_base, following = number == 1, 28 * (number < len(self.versions))
            head = (1, is_base, number, 1, _hash(name), 20, following)
            rows.append(struct.pack("<HHHHIIII4x", *head, self.string_at[name]))
        return b"".join(rows)

    def _dynamic(self, at: dict[str, int]) -> bytes:
        entries = {
            reader.DT_NEEDED: self.string_at["libstdc++.so.6"],
            reader.DT_SONAME: self.string_at[self.versions[0]],
            reader.DT_RPATH: self.string_at["$ORIGIN"],
            reader.DT_HASH: at[".hash"],
            reader.DT_SYMTAB: at[".dynsym"],
            _DT_SYMENT: 24,
            reader.DT_STRTAB: at[".dynstr"],
            reader.DT_STRSZ: len(self.strings),
            reader.DT_VERSYM: at[".gnu.version"],
            reader.DT_VERDEF: at[".gnu.version_d"],
            _DT_VERDEFNUM: len(self.versions),
            reader.DT_RELA: at[".rela.dyn"],
            reader.DT_RELASZ: 24 * len(_IMPORTS),
            _DT_RELAENT: 24,
            0: 0,
        }
        return b"".join(struct.pack("<QQ", *entry) for entry in entries.items())

    def file(self, at: dict[str, int]) -> bytes:
        """The whole file. Each section's offset is its address."""
        contents = self.contents(at)
        body, headers = bytearray(_HEADERS), [bytes(64)]
        infos = {".dynsym": 1, ".gnu.version_d": len(self.versions)}
        for name, kind, flags, link, entry_size in _SECTIONS:
            body += bytes(at[name] - len(body)) + contents[name]
            label = contents[".shstrtab"].index(name.encode() + b"\0")
            place = (at[name] if flags else 0, at[name], len(contents[name]))
            links = (_INDEX.get(link, 0), infos.get(name, 0))
            headers.append(
                struct.pack("<IIQQQQIIQQ", label, kind, flags, *place, *links, 8, entry_size)
            )
        body += bytes(-len(body) % 8)

        def segment(kind: int, flags: int, start: int, last: str, alignment: int) -> bytes:
            size = at[last] + len(contents[last]) - start
            return struct.pack("<IIQQQQQQ", kind, flags, start, start, start, size, size, alignment)

        counts = (64, 56, 4, 64, len(headers), _INDEX[".shstrtab"])
        identity = (b"\x7fELF\2\1\1", 3, self.machine.number, 1)
        body[:_HEADERS] = (
            struct.pack("<7s9xHHIQQQI6H", *identity, 0, 64, len(body), 0, *counts)
            + segment(reader.PT_LOAD, 5, 0, ".text", self.machine.page)
            + segment(reader.PT_LOAD, 6, at[".dynamic"], ".bss", self.machine.page)
            + segment(reader.PT_DYNAMIC, 6, at[".dynamic"], ".dynamic", 8)
            + struct.pack("<II48x", reader.PT_GNU_STACK, 6)
        )
        return bytes(body) + b"".join(headers)


def _hash_table(names: Sequence[str], first: int) -> bytes:
    """The System V hash table of the symbols that are numbered from `first`."""
    buckets, chain = [0] * (len(names) // 2 + 1), [0] * first
    for number, name in enumerate(names, first):
        bucket = _hash(name) % len(buckets)
        chain.append(buckets[bucket])
        buckets[bucket] = number
    words = [len(buckets), len(chain), *buckets, *chain]
    return struct.pack(f"<{len(words)}I", *words)


def _hash(name: str) -> int:
    value = 0
    for byte in name.encode(errors="surrogateescape"):
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value
