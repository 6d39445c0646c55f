"""ELF files, read as the loader reads them: from the program headers, never the sections."""

import functools
import itertools
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.formats.binary import (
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
from torchlink.formats.elf.hash_table import GnuHash

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_TLS, PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
DT_NEEDED, DT_PLTRELSZ, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ = 1, 2, 4, 5, 6, 7, 8
DT_SONAME, DT_RPATH, DT_JMPREL, DT_BIND_NOW, DT_RUNPATH, DT_FLAGS = 14, 15, 23, 24, 29, 30
DT_GNU_HASH, DT_VERSYM, DT_RELACOUNT, DT_FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9, 0x6FFFFFFB
DT_STRSZ, DT_VERDEF, DT_VERNEED = 10, 0x6FFFFFFC, 0x6FFFFFFE
_DT_AUXILIARY, _DT_FILTER, _DF_STATIC_TLS = 0x7FFFFFFD, 0x7FFFFFFF, 0x10
_DF_BIND_NOW, _DF_1_NOW, _DF_1_NODEFLIB, _DF_1_PIE = 0x8, 0x1, 0x800, 0x8000000
_ET_REL, _ET_EXEC, _ET_DYN = 1, 2, 3
_STB_WEAK, _STT_TLS, _SHN_ABS, _VERSION_HIDDEN = 2, 6, 0xFFF1, 0x8000

_MACHINES = {
    3: "x86",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    62: "x86_64",
    183: "aarch64",
    243: "riscv",
}
_COPY_RELOCATION = {"x86_64": 5, "aarch64": 1024}
_FIXED_TLS_RELOCATION = {"x86_64": 18, "aarch64": 1030}
_SYMBOL = struct.Struct("<IBBHQQ")
_WORD = struct.Struct("<I").unpack_from


class Segment(NamedTuple):
    """A program header."""

    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class Section(NamedTuple):
    """A section header."""

    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class VersionNeed(NamedTuple):
    """A symbol version that a needed library must define."""

    library: str
    version: str
    weak: bool


class ThreadBlock(NamedTuple):
    """A file's thread-local data."""

    size: int = 0
    alignment: int = 1


class Elf(Binary):
    """Of a file for another CPU than x86-64 or aarch64, only `machine` and `kind` are read."""

    format = "ELF"
    platform = "linux"

    @reads_file
    def __init__(self, path: str, data: Bytes) -> None:
        super().__init__(path, data)
        self.segments: list[Segment] = []
        self.dynamic: dict[int, int] = {}
        self.interpreter: str | None = None
        self.run_paths_inherited = True
        """True for `DT_RPATH`, which serves the file's dependencies too; false for `DT_RUNPATH`."""
        file_type, machine = struct.unpack_from("<HH" if data[5] == 1 else ">HH", data, 16)
        self.machine = _MACHINES.get(machine, f"machine {machine}")
        if self.machine in _COPY_RELOCATION and data[4:6] != b"\2\1":
            self.machine += " (32-bit)" if data[4] == 1 else " (big-endian)"
        if file_type not in (_ET_REL, _ET_EXEC, _ET_DYN):
            raise FileError(path, "is an ELF file, but no program, library or object")
        self.kind = "object" if file_type == _ET_REL else "library"
        self.supported = self.machine in _COPY_RELOCATION
        if self.supported and self.kind != "object":
            self._read_segments()
        # libc.so.6 has an interpreter too, so one alone does not make a program.
        pie = self.dynamic.get(DT_FLAGS_1, 0) & _DF_1_PIE
        self.refuses_dlopen = file_type == _ET_EXEC or bool(pie)
        if self.refuses_dlopen or (self.interpreter and not self.soname):
            self.kind = "program"

    def _read_segments(self) -> None:
        start, entry_size, number = struct.unpack_from("<Q14xHH", self.data, 32)
        if entry_size != 56:
            raise ValueError("program header size")
        headers = self.table(start, number * 56)
        self.segments = list(map(Segment._make, struct.iter_unpack("<IIQQQQQQ", headers)))
        self._loads = [s for s in self.segments if s.type == PT_LOAD]
        if not self._loads or any(s.offset + s.file_size > len(self.data) for s in self._loads):
            raise ValueError("a segment ends past the file")
        for segment in self.segments:
            if segment.type == PT_INTERP and segment.file_size:
                self.interpreter = self.string(segment.offset)
        dynamic = next((s for s in self.segments if s.type == PT_DYNAMIC), None)
        if dynamic and not dynamic.file_size:
            raise FileError(self.path, "holds only the debug information of another file")
        if dynamic:
            self._read_dynamic(dynamic)

    def _read_dynamic(self, segment: Segment) -> None:
        needed = []
        entries = self.table(self.offset(segment.address), segment.file_size & ~15)
        for tag, value in struct.iter_unpack("<QQ", entries):
            if not tag:
                break
            if tag in (DT_NEEDED, _DT_FILTER, _DT_AUXILIARY):
                needed.append((value, tag == _DT_AUXILIARY))
            self.dynamic[tag] = value
        if len(needed) > MAX_NEEDED:
            raise FileError(self.path, f"needs more than {MAX_NEEDED:,} libraries, the limit")
        self._strings = self._table_offset(DT_STRTAB)
        self._symbols = self._table_offset(DT_SYMTAB)
        self._versym = self._table_offset(DT_VERSYM) if DT_VERSYM in self.dynamic else 0
        self.needed = tuple(Needed(self._name(value), optional) for value, optional in needed)
        if DT_SONAME in self.dynamic:
            self.soname = self._name(self.dynamic[DT_SONAME])
        self.run_paths_inherited = DT_RUNPATH not in self.dynamic
        run_path = self.dynamic.get(DT_RUNPATH, self.dynamic.get(DT_RPATH))
        if run_path is not None and (text := self._name(run_path)):
            self.run_paths = tuple(text.split(":"))

    def table(self, offset: int, size: int) -> bytes:
        """`size` bytes that must lie inside the file."""
        if size < 0 or offset + size > len(self.data):
            raise ValueError("a table ends past the file")
        return self.data[offset : offset + size]

    def offset(self, address: int) -> int:
        """Where a virtual address lies in the file. After patchelf the two differ."""
        for segment in self._loads:
            if 0 <= address - segment.address < segment.file_size:
                return address - segment.address + segment.offset
        raise ValueError("an address lies in no segment")

    def _table_offset(self, tag: int) -> int:
        return self.offset(self.dynamic[tag])

    def _name(self, index: int) -> str:
        return self.string(self._strings + index)

    def _own_name_table(self) -> NameTable:
        start, size = (self._strings, self.dynamic.get(DT_STRSZ, 0)) if self.dynamic else (0, 0)
        return NameTable(self.data, start, min(start + size, len(self.data)))

    def mentions(self, *fragments: bytes) -> bool:
        """Searches the dynamic string table."""
        data, start, end = self.name_table
        return any(data.find(fragment, start, end) >= 0 for fragment in fragments)

    @property
    def executable_stack(self) -> bool:
        """Whether it asks for one. On x86-64, saying nothing is asking."""
        flags = [s.flags for s in self.segments if s.type == PT_GNU_STACK]
        return bool(flags[-1] & 1) if flags else self.machine == "x86_64"

    @property
    def misaligned(self) -> bool:
        """Whether a segment cannot be mapped: its place in a page differs in file and memory."""
        return any((s.address - s.offset) % 4096 for s in self.segments if s.type == PT_LOAD)

    @property
    def thread_block(self) -> ThreadBlock:
        """Empty if it has none."""
        blocks = (
            ThreadBlock(s.memory_size, s.alignment) for s in self.segments if s.type == PT_TLS
        )
        return next(blocks, ThreadBlock())

    @reads_file
    def initial_exec_symbols(self) -> set[str]:
        """The thread-local variables that it reaches at a fixed place; "" for its private ones."""
        # Linkers set the flag for x86-64, but not all do for aarch64.
        if self.machine == "x86_64" and not self.dynamic.get(DT_FLAGS, 0) & _DF_STATIC_TLS:
            return set()
        words = self._relocations(DT_RELA, DT_RELASZ, self.dynamic.get(DT_RELACOUNT, 0))
        fixed = map(_FIXED_TLS_RELOCATION[self.machine].__eq__, words[2::6])
        used = set(itertools.compress(words[3::6], fixed))
        rows = (_SYMBOL.unpack_from(self.data, self._symbols + 24 * index) for index in used)
        return {self._name(name) if info >> 4 else "" for name, info, *_ in rows}

    @property
    def skips_default_folders(self) -> bool:
        """Linked with `-z nodefaultlib`."""
        return bool(self.dynamic.get(DT_FLAGS_1, 0) & _DF_1_NODEFLIB)

    @reads_file
    def sections(self) -> list[Section]:
        """The section headers, which the loader ignores and a file may lack."""
        start, number, names = struct.unpack_from("<Q12xHH", self.data, 40)
        if not start or not self.supported:
            return []
        # With 65,280 sections or more, the real counts are in the first header.
        real_number, real_names = struct.unpack_from("<QI", self.data, start + 32)
        rows = list(
            struct.iter_unpack("<IIQQQQIIQQ", self.table(start, (number or real_number) * 64))
        )
        strings = rows[real_names if names == 0xFFFF else names][4]
        return [Section(self.string(strings + row[0]), *row[1:]) for row in rows]

    @functools.cached_property
    @reads_file
    def version_needs(self) -> dict[int, VersionNeed]:
        """The versions that it needs, by their index in the version table."""
        needs = {}
        steps = iter(range(_VERSION_HIDDEN))
        for entry in (
            self._chain(self._table_offset(DT_VERNEED), 12, steps)
            if DT_VERNEED in self.dynamic
            else ()
        ):
            file, first = struct.unpack_from("<4xII", self.data, entry)
            library = self._name(file)
            for item in self._chain(entry + first, 12, steps):
                flags, index, name = struct.unpack_from("<4xHHI", self.data, item)
                need = VersionNeed(library, self._name(name), bool(flags & 2))
                needs[index & ~_VERSION_HIDDEN] = need
        return needs

    @functools.cached_property
    @reads_file
    def version_definitions(self) -> dict[int, str]:
        """The versions that it defines, by index. Index 1 is the file's own name."""
        if DT_VERDEF not in self.dynamic:
            return {}
        found = {}
        for entry in self._chain(self._table_offset(DT_VERDEF), 16, iter(range(_VERSION_HIDDEN))):
            index, first = struct.unpack_from("<4xH6xI", self.data, entry)
            found[index] = self._name(_WORD(self.data, entry + first)[0])
        return found

    def _chain(self, offset: int, link: int, steps: Iterator[int]) -> Iterator[int]:
        """The offsets of a list whose entries hold, at `link`, the distance to the next."""
        for _ in steps:
            yield offset
            if not (distance := _WORD(self.data, offset + link)[0]):
                return
            offset += distance
        raise ValueError("more versions than a version index can number")

    def imports(self) -> Sequence[Import]:
        """The undefined symbols that a relocation uses: the loader looks up no others."""
        return self._imports

    @functools.cached_property
    @reads_file
    def _imports(self) -> list[Import]:
        return bounded(self._undefined(), self)

    def _undefined(self) -> Iterator[Import]:
        relative = self.dynamic.get(DT_RELACOUNT, 0)
        at_load = self._relocations(DT_RELA, DT_RELASZ, relative)
        immediate = set(at_load[3::6])
        used = immediate.union(self._relocations(DT_JMPREL, DT_PLTRELSZ)[3::6])
        if DT_BIND_NOW in self.dynamic or (
            self.dynamic.get(DT_FLAGS, 0) & _DF_BIND_NOW
            or self.dynamic.get(DT_FLAGS_1, 0) & _DF_1_NOW
        ):
            immediate = used
        # A program holds its own copy of a library's variable, and still needs the original.
        pairs = zip(at_load[2::6], at_load[3::6], strict=True) if self.kind == "program" else ()
        copied = {index for kind, index in pairs if kind == _COPY_RELOCATION[self.machine]}
        for index in sorted(used - {0}):
            name, info, _, section, _, _ = _SYMBOL.unpack_from(
                self.data, self._symbols + 24 * index
            )
            if (not section or index in copied) and info >> 4:
                need = self.version_needs.get(self._version_index(index) & ~_VERSION_HIDDEN)
                library, version, _ = need or (None, None, False)
                weak, lazy = info >> 4 == _STB_WEAK, index not in immediate
                yield Import(self._name(name), library, version, weak, lazy)

    def _relocations(self, table: int, size: int, skip: int = 0) -> "array[int]":
        """A relocation table as 32-bit words: six an entry, the third its type, then its symbol."""
        number = self.dynamic.get(size, 0) // 24 - skip
        if number <= 0:
            return array("I")
        return array("I", self.table(self._table_offset(table) + 24 * skip, 24 * number))

    def _version_index(self, symbol: int) -> int:
        at = self._versym + 2 * symbol
        return self.data[at] | self.data[at + 1] << 8 if self._versym else 0

    def _export(self, index: int) -> Export | None:
        name, info, other, section, value, _ = _SYMBOL.unpack_from(
            self.data, self._symbols + 24 * index
        )
        has_value = value or section == _SHN_ABS or info & 15 == _STT_TLS
        if not (section and info >> 4 and has_value) or other & 3 in (1, 2):
            return None
        entry = self._version_index(index)
        number = entry & ~_VERSION_HIDDEN
        if number < 2:
            return Export(self._name(name))
        need = self.version_needs.get(number)
        version = need.version if need else self.version_definitions.get(number)
        # An import without a version takes the oldest one, even when that is hidden.
        return Export(self._name(name), version, number == 2 or number == entry)

    @reads_file
    def exports(self) -> Sequence[Export]:
        """Every defined, visible dynamic symbol."""
        return bounded(filter(None, map(self._export, range(self.symbol_count()))), self)

    def symbol_count(self) -> int:
        """How many dynamic symbols it has, defined or not."""
        if self._hash:
            return self._hash.symbol_count()
        if DT_HASH not in self.dynamic:
            return 0
        return int(_WORD(self.data, self._table_offset(DT_HASH) + 4)[0])

    @functools.cached_property
    def _hash(self) -> GnuHash | None:
        present = DT_GNU_HASH in self.dynamic
        return GnuHash(self.data, self._table_offset(DT_GNU_HASH)) if present else None

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Export]]:
        found: dict[str, list[Export]] = {}
        for export in self.exports():
            found.setdefault(export.name, []).append(export)
        return found

    @reads_file
    def address_of(self, name: str) -> int | None:
        """That of an export, in a file that has a GNU hash table."""
        for index in (self._hash.candidates(name) if self._hash else None) or ():
            if (export := self._export(index)) and export.name == name:
                return int(_SYMBOL.unpack_from(self.data, self._symbols + 24 * index)[4])
        return None

    @reads_file
    def lookup(self, name: str) -> Sequence[Export]:
        """Through the GNU hash table. The rare file that has only the older table is read whole."""
        numbers = self._hash.candidates(name) if self._hash else None
        if not numbers:
            return self._by_name.get(name, ()) if numbers is None else ()
        return [export for export in map(self._export, numbers) if export and export.name == name]
