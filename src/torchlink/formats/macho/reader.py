"""macOS programs, dylibs and bundles, thin or universal."""

import functools
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.formats.binary import (
    MAX_NAME,
    MAX_NEEDED,
    Binary,
    Bytes,
    Export,
    Import,
    NameTable,
    Needed,
    reads_file,
)
from torchlink.formats.bounded import bounded
from torchlink.formats.macho import tables

LC_LOAD_DYLIB, LC_ID_DYLIB, LC_SEGMENT_64, LC_CODE_SIGNATURE = 0xC, 0xD, 0x19, 0x1D
LC_LOAD_WEAK_DYLIB, LC_RPATH, LC_REEXPORT_DYLIB = 0x80000018, 0x8000001C, 0x8000001F
LC_LAZY_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB = 0x20, 0x80000023
_LC_SYMTAB, _LC_DYSYMTAB = 0x2, 0xB
LC_DYLD_INFO, LC_DYLD_INFO_ONLY = 0x22, 0x80000022
LC_DYLD_EXPORTS_TRIE, LC_DYLD_CHAINED_FIXUPS = 0x80000033, 0x80000034
_SDK_FIELD = {0x24: 12, 0x32: 16}
"""Where `LC_VERSION_MIN_MACOSX` and `LC_BUILD_VERSION` hold the SDK's version."""
DYLIB_COMMANDS = frozenset({
    LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, LC_LAZY_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB,
})  # fmt: skip

MAX_COMMANDS = 1 << 14
"""The most load commands in one file. `libtorch_cpu.dylib` has some 30."""

_MACHINES = {7: "x86", 12: "arm", 18: "ppc", 0x1000007: "x86_64", 0x100000C: "aarch64"}
_MH_OBJECT, _MH_EXECUTE, _MH_DYLIB, _MH_BUNDLE, _MH_DSYM = 1, 2, 6, 8, 10
_MH_TWOLEVEL = 0x80
_MAGIC_64, _MAGIC_32 = b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"
_UNIVERSAL = {b"\xca\xfe\xba\xbe": ">I4xII4x", b"\xca\xfe\xba\xbf": ">I4xQQ8x"}
_DYLIB_USE_MARKER = 0x1A741800


class Slice(NamedTuple):
    """The part of a file that is for one CPU."""

    machine: str
    offset: int
    size: int


class Command(NamedTuple):
    """A load command. `offset` counts from the start of the whole file."""

    type: int
    offset: int
    size: int


class MachO(Binary):
    """One slice: that for `machine` if the file has it, else arm64, else x86-64, else the first.

    Of a 32-bit slice, only `machine` and `kind` are read.
    """

    format = "Mach-O"
    platform = "macos"

    @reads_file
    def __init__(self, path: str, data: Bytes, machine: str | None = None) -> None:
        super().__init__(path, data)
        self.slices = _slices(data)
        fitting = (s for m in (machine, "aarch64", "x86_64") for s in self.slices if s.machine == m)
        self.slice = next(fitting, self.slices[0])
        self.machine = self.slice.machine
        header = self._part(0, 32)
        if header.startswith(b"!<arch>\n"):
            raise FileError(path, "is a universal static library; `lipo -thin` takes one out")
        magic, file_type, number, size, flags = struct.unpack_from("<4s8x4I", header)
        if magic not in (_MAGIC_64, _MAGIC_32):
            raise ValueError("no Mach-O header")
        if file_type == _MH_DSYM:
            raise FileError(path, "holds only the debug information of another file")
        if file_type not in (_MH_OBJECT, _MH_EXECUTE, _MH_DYLIB, _MH_BUNDLE):
            raise FileError(path, "is a Mach-O file, but no program, library or object")
        if number > MAX_COMMANDS:
            raise FileError(path, f"has more than {MAX_COMMANDS:,} load commands, the limit")
        self.kind = "program" if file_type == _MH_EXECUTE else "library"
        if file_type == _MH_OBJECT:
            self.kind = "object"
        self.is_bundle: bool = file_type == _MH_BUNDLE
        """A plug-in, which can be opened but not linked."""
        self.two_level = bool(flags & _MH_TWOLEVEL)
        self.commands = list(self._read_commands(number, size)) if magic == _MAGIC_64 else []
        self._read_names()
        fields = (c.offset + _SDK_FIELD[c.type] for c in self.commands if c.type in _SDK_FIELD)
        minor, major = next((struct.unpack_from("<xBH", data, at) for at in fields), (0, 0))
        self.sdk: tuple[int, int] = (major, minor)
        """The macOS release whose SDK it was built with. dyld is stricter with newer files."""

    def _part(self, offset: int, size: int) -> bytes:
        """Bytes at an offset in the slice."""
        if offset + size > self.slice.size:
            raise ValueError("a table ends past the file")
        return self.data[self.slice.offset + offset : self.slice.offset + offset + size]

    def _read_commands(self, number: int, total: int) -> Iterator[Command]:
        table, at = self._part(32, total), 0
        for _ in range(number):
            kind, size = struct.unpack_from("<II", table, at)
            if size < 8 or at + size > total:
                raise ValueError("a load command does not fit")
            if (
                kind == LC_SEGMENT_64
                and sum(struct.unpack_from("<40xQQ", table, at)) > self.slice.size
            ):
                raise ValueError("a segment ends past the file")
            yield Command(kind, self.slice.offset + 32 + at, size)
            at += size

    def command_text(self, command: Command) -> str:
        """The path in a command that names a dylib or a run path."""
        (start,) = struct.unpack_from("<8xI", self.data, command.offset)
        if self.data.find(b"\0", command.offset + start, command.offset + command.size) < 0:
            raise ValueError("a path does not end in its command")
        return self.string(command.offset + start)

    def _read_names(self) -> None:
        dylibs = [c for c in self.commands if c.type in DYLIB_COMMANDS]
        if len(dylibs) > MAX_NEEDED:
            raise FileError(self.path, f"needs more than {MAX_NEEDED:,} libraries, the limit")
        self.needed = tuple(map(self._needed, dylibs))
        self.run_paths = tuple(self.command_text(c) for c in self.commands if c.type == LC_RPATH)
        own = (self.command_text(c) for c in self.commands if c.type == LC_ID_DYLIB)
        self.soname = next(own, None)

    def _needed(self, command: Command) -> Needed:
        start, marker = struct.unpack_from("<8xII", self.data, command.offset)
        # From macOS 15, a longer command says in flags what the command's type used to say.
        longer = (start, marker) == (28, _DYLIB_USE_MARKER)
        flags = struct.unpack_from("<24xI", self.data, command.offset)[0] if longer else 0
        return Needed(
            self.command_text(command),
            optional=command.type == LC_LOAD_WEAK_DYLIB or bool(flags & 1),
            delayed=command.type == LC_LAZY_LOAD_DYLIB,
            reexported=command.type == LC_REEXPORT_DYLIB or bool(flags & 2),
        )

    def _table(self, *kinds: int, field: int = 0) -> bytes:
        """The table whose offset and size are the `field`th pair of such a command."""
        for command in self.commands:
            if command.type in kinds:
                pair = struct.unpack_from("<II", self.data, command.offset + 8 + 8 * field)
                return self._part(*pair)
        return b""

    def _old_table(self, field: int) -> bytes:
        return self._table(LC_DYLD_INFO, LC_DYLD_INFO_ONLY, field=field)

    @functools.cached_property
    def _trie(self) -> bytes:
        return self._table(LC_DYLD_EXPORTS_TRIE) or self._old_table(4)

    def imports(self) -> Sequence[Import]:
        """Those that are looked up in every loaded file have no `library`."""
        return self._imports

    @functools.cached_property
    @reads_file
    def _imports(self) -> list[Import]:
        chained = self._table(LC_DYLD_CHAINED_FIXUPS)
        old = tables.opcode_bindings(self._old_table(1), lazy=False)
        at_load = bounded(tables.chained_bindings(chained) if chained else old, self)
        at_call = bounded(tables.opcode_bindings(self._old_table(3), lazy=True), self)
        lazy = set(at_call).difference(at_load)
        # A file that defines a weak or interposable symbol binds to it too, and always finds it.
        return [
            self._import(binding, lazy=binding in lazy)
            for binding in dict.fromkeys([*at_load, *at_call])
            if binding.ordinal > 0 or not self.lookup(binding.name)
        ]

    def _import(self, binding: tables.Binding, *, lazy: bool = False) -> Import:
        named = binding.ordinal > 0 and self.two_level
        library = self.needed[binding.ordinal - 1].name if named else None
        return Import(binding.name, library, weak=binding.weak, lazy=lazy)

    def _export(self, leaf: tables.Leaf) -> Export:
        return Export(leaf.name, forward=self._import(leaf.source) if leaf.source else None)

    @reads_file
    def exports(self) -> Sequence[Export]:
        """The entries of its export trie. Those of a library re-exported whole are not there."""
        return bounded(map(self._export, tables.leaves(self._trie)), self) if self._trie else []

    @reads_file
    def _own_name_table(self) -> NameTable | None:
        """The symbol table's names, unless `strip` has been at them.

        dyld needs none of them. `strip` removes the local symbols, and may remove most exports too.
        """
        at = {command.type: command.offset for command in self.commands}
        if _LC_SYMTAB not in at or _LC_DYSYMTAB not in at:
            return None
        local, first, number = struct.unpack_from("<12xIII", self.data, at[_LC_DYSYMTAB])
        if not 0 < number < local:
            return None
        symbols, strings, size = struct.unpack_from("<8xI4xII", self.data, at[_LC_SYMTAB])
        # The names of local symbols lie apart from these, and take ten times the room.
        offsets = array("I", self._part(symbols + 16 * first, 16 * number))[::4]
        start = self.slice.offset + strings
        return NameTable(
            self.data, start + min(offsets), start + min(max(offsets) + MAX_NAME, size)
        )

    @reads_file
    def lookup(self, name: str) -> Sequence[Export]:
        """Through the export trie."""
        if not self._trie:
            return ()
        spelling = name.encode(errors="surrogateescape")
        leaf = tables.find_leaf(self._trie, b"_" + spelling)
        if not leaf and not name.startswith("_"):
            leaf = tables.find_leaf(self._trie, spelling)
        return (self._export(leaf),) if leaf else ()


def _slices(data: Bytes) -> tuple[Slice, ...]:
    if layout := _UNIVERSAL.get(data[:4]):
        size = struct.calcsize(layout)
        rows = [struct.unpack_from(layout, data, 8 + size * index) for index in range(data[7])]
    else:
        rows = [(*struct.unpack_from("<4xI", data), 0, len(data))]
    if any(offset + size > len(data) for _, offset, size in rows):
        raise ValueError("a slice ends past the file")
    return tuple(Slice(_MACHINES.get(cpu, f"machine {cpu:#x}"), *rest) for cpu, *rest in rows)
