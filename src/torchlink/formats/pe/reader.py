"""Windows programs and DLLs."""

import bisect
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

MACHINES = {0x14C: "x86", 0x1C4: "arm", 0x8664: "x86_64", 0xAA64: "aarch64"}

_EXPORTS, _IMPORTS, _RESOURCES, _DELAY_IMPORTS = 0, 1, 2, 13
_IMAGE_FILE_DLL, _PE32, _PE32_PLUS = 0x2000, 0x10B, 0x20B
_RT_VERSION, _VERSION_SIGNATURE = 16, b"\xbd\x04\xef\xfe"
_MAX_PATH = 260
_WORD = struct.Struct("<I").unpack_from


class _Section(NamedTuple):
    address: int
    size: int
    offset: int
    name: bytes


class _ExportTable(NamedTuple):
    """Counts, and the file offsets of the three arrays."""

    first_ordinal: int = 0
    functions: int = 0
    names: int = 0
    addresses_at: int = 0
    names_at: int = 0
    slots_at: int = 0


class Pe(Binary):
    """A PE32 or PE32+ image. A delay-loaded DLL's imports are `lazy`."""

    format = "PE"
    platform = "windows"

    @reads_file
    def __init__(self, path: str, data: Bytes) -> None:
        super().__init__(path, data)
        if b"\0" not in data[:64]:
            raise FileError(path, "is a text file, not a compiled program or library")
        (header,) = _WORD(data, 0x3C)
        signature, machine, sections, size, flags, magic, major, minor = struct.unpack_from(
            "<4sHH12xHHHBB", data, header
        )
        if signature != b"PE\0\0" or magic not in (_PE32, _PE32_PLUS):
            raise ValueError("no PE header")
        self.machine = MACHINES.get(machine, f"machine {machine:#x}")
        self.kind = "library" if flags & _IMAGE_FILE_DLL else "program"
        self.linker_version: tuple[int, int] = (major, minor)
        """(14, 44) for Visual C++ 14.44. lld-link writes (14, 0), and GNU ld its own (2, N)."""
        self._thunk = struct.Struct("<Q" if magic == _PE32_PLUS else "<I")
        self._read_directories(header + (132 if magic == _PE32_PLUS else 116))
        self._read_sections(header + 24 + size, sections)
        self._table = self._read_export_table()
        self._descriptors = list(itertools.islice(self._read_descriptors(), MAX_NEEDED + 1))
        if len(self._descriptors) > MAX_NEEDED:
            raise FileError(path, f"needs more than {MAX_NEEDED:,} libraries, the limit")
        self.needed = tuple(dict.fromkeys(needed for needed, _ in self._descriptors))

    def _read_directories(self, at: int) -> None:
        number = min(_WORD(self.data, at)[0], 16)
        found = [struct.unpack_from("<II", self.data, at + 4 + 8 * i) for i in range(number)]
        self._directories: list[tuple[int, int]] = found + [(0, 0)] * (16 - number)

    def _read_sections(self, at: int, number: int) -> None:
        rows = (struct.unpack_from("<8s4xIII", self.data, at + 40 * i) for i in range(number))
        self._sections = sorted(_Section(at, size, to, name) for name, at, size, to in rows if size)
        self._starts = [section.address for section in self._sections]
        if any(section.offset + section.size > len(self.data) for section in self._sections):
            raise ValueError("a section ends past the file")

    def _offset(self, address: int) -> int:
        """Where a relative virtual address lies in the file."""
        start, size, offset, _ = self._sections[bisect.bisect_right(self._starts, address) - 1]
        if not 0 <= address - start < size:
            raise ValueError("an address lies in no section")
        return address - start + offset

    def _name(self, address: int) -> str:
        return self.string(self._offset(address))

    def _dll_name(self, address: int) -> str:
        if len(name := self._name(address)) > _MAX_PATH:
            raise ValueError("a DLL's name is longer than Windows allows")
        return name

    def constant(self, start: bytes) -> str | None:
        """The first string constant that begins so. Code and GPU kernels are not searched."""
        for _, size, offset, name in self._sections:
            if name == b".rdata\0\0":
                at = self.data.find(start, offset, offset + size)
                text = self.data[at : at + _MAX_PATH].partition(b"\0")[0]
                return text.decode(errors="surrogateescape") if at >= 0 else None
        return None

    def _read_descriptors(self) -> Iterator[tuple[Needed, int]]:
        """Each DLL, with the address of its table of imported names."""
        if address := self._directories[_IMPORTS][0]:
            for at in itertools.count(self._offset(address), 20):
                names, name, slots = struct.unpack_from("<I8xII", self.data, at)
                if not (name and slots):
                    break
                yield Needed(self._dll_name(name)), names or slots
        if address := self._directories[_DELAY_IMPORTS][0]:
            for at in itertools.count(self._offset(address), 32):
                name, names = struct.unpack_from("<4xI8xI", self.data, at)
                if not name:
                    break
                yield Needed(self._dll_name(name), delayed=True), names

    def imports(self) -> Sequence[Import]:
        """By name or by ordinal, each with its DLL."""
        return self._imports

    @functools.cached_property
    @reads_file
    def _imports(self) -> list[Import]:
        tables = itertools.starmap(self._read_imports, self._descriptors)
        return bounded(itertools.chain.from_iterable(tables), self)

    def _read_imports(self, needed: Needed, table: int) -> Iterator[Import]:
        by_ordinal = 1 << (8 * self._thunk.size - 1)
        for at in itertools.count(self._offset(table), self._thunk.size):
            (entry,) = self._thunk.unpack_from(self.data, at)
            if not entry:
                return
            name = f"#{entry & 0xFFFF}" if entry & by_ordinal else self._name(entry + 2)
            yield Import(name, needed.name, lazy=needed.delayed)

    def _read_export_table(self) -> _ExportTable:
        if not (address := self._directories[_EXPORTS][0]):
            return _ExportTable()
        name, first, functions, names, *arrays = struct.unpack_from(
            "<12x7I", self.data, self._offset(address)
        )
        self.soname = self._name(name) if name else None
        if 4 * max(functions, names) > len(self.data):
            raise ValueError("a table ends past the file")
        sizes = zip(arrays, (functions, names, names), strict=True)
        return _ExportTable(first, functions, names, *(n and self._offset(a) for a, n in sizes))

    def _export_name(self, index: int) -> str:
        return self._name(_WORD(self.data, self._table.names_at + 4 * index)[0])

    @reads_file
    def _own_name_table(self) -> NameTable | None:
        at, (start, size) = self._table.names_at, self._directories[_EXPORTS]
        addresses = array("I", self.data[at : at + 4 * self._table.names])
        if not addresses or min(addresses) < start or max(addresses) >= start + size:
            return None  # linkers put the names into the export directory, but need not
        end = min(self._offset(start) + size, len(self.data))
        return NameTable(self.data, self._offset(min(addresses)), end)

    def _slot(self, index: int) -> int:
        return int(struct.unpack_from("<H", self.data, self._table.slots_at + 2 * index)[0])

    def _export(self, name: str, slot: int) -> Export | None:
        if not 0 <= slot < self._table.functions:
            return None
        (address,) = _WORD(self.data, self._table.addresses_at + 4 * slot)
        start, size = self._directories[_EXPORTS]
        if not start <= address < start + size:
            return Export(name) if address else None
        library, _, symbol = self._name(address).rpartition(".")
        return Export(name, forward=Import(symbol, library if "." in library else f"{library}.dll"))

    @functools.cached_property
    @reads_file
    def forwards(self) -> bool:
        """Whether any export really lives in another DLL."""
        (start, size), at = self._directories[_EXPORTS], self._table.addresses_at
        addresses = array("I", self.data[at : at + 4 * self._table.functions])
        return any(map(range(start, start + size).__contains__, addresses))

    @reads_file
    def exports(self) -> Sequence[Export]:
        """The named exports, then those that have only an ordinal."""
        table = self._table
        slots = [self._slot(index) for index in range(table.names)]
        named = (self._export(self._export_name(i), slot) for i, slot in enumerate(slots))
        others = sorted(set(range(min(table.functions, 1 << 16))).difference(slots))
        unnamed = (self._export(f"#{table.first_ordinal + slot}", slot) for slot in others)
        return bounded(filter(None, itertools.chain(named, unnamed)), self)

    @reads_file
    def lookup(self, name: str) -> Sequence[Export]:
        """By ordinal, or by bisecting the sorted table of names, as Windows does."""
        if name.startswith("#") and name[1:].isdecimal() and len(name) < 7:
            slot = int(name[1:]) - self._table.first_ordinal
        else:
            indexes = range(self._table.names)
            index = bisect.bisect_left(indexes, name, key=self._export_name)
            if index not in indexes or self._export_name(index) != name:
                return ()
            slot = self._slot(index)
        export = self._export(name, slot)
        return (export,) if export else ()

    @functools.cached_property
    @reads_file
    def file_version(self) -> tuple[int, ...]:
        """The four numbers of its version resource; empty when it has none."""
        if not (address := self._directories[_RESOURCES][0]):
            return ()
        root, entry = self._offset(address), 0
        # The tree has three levels: type, name and language.
        for wanted in (_RT_VERSION, None, None):
            number = sum(struct.unpack_from("<12xHH", self.data, root + entry))
            rows = struct.iter_unpack("<II", self.data[(at := root + entry + 16) : at + 8 * number])
            entry = next((to & 0x7FFFFFFF for key, to in rows if wanted in (key, None)), 0)
            if not entry:
                return ()
        start = self._offset(_WORD(self.data, root + entry)[0])
        if (at := self.data.find(_VERSION_SIGNATURE, start, start + 64)) < 0:
            return ()
        minor, major, revision, build = struct.unpack_from("<8x4H", self.data, at)
        return major, minor, build, revision
