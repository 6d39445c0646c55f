"""Copying a DLL without some of its GPU code. No address changes.

The fat binaries are packed at their section's start, as for ELF. The section keeps its size in
memory, where Windows fills with zeros what the file no longer has.
"""

import mmap
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from torchlink.base.errors import FileError
from torchlink.edit.prune_fatbins import Choice, is_filled, pack
from torchlink.formats.binary import reads_file
from torchlink.formats.cuda import fatbin
from torchlink.formats.pe.reader import Pe

_NAME = fatbin.SECTION.encode()[:8]
_CERTIFICATE, _RELOCATION, _DEBUG = 4, 5, 6
_DIR64, _DEBUG_ENTRY = 10, 28
_MOST_PADDING = 16


class _Section(NamedTuple):
    header: int
    name: bytes
    memory_size: int
    address: int
    size: int
    offset: int


class _Layout:
    """The headers of a PE32+ file."""

    def __init__(self, dll: Pe) -> None:
        self.data = data = dll.data
        (start,) = struct.unpack_from("<I", data, 0x3C)
        count, self.symbols, size = struct.unpack_from("<6xH4xI4xH", data, start)
        self.optional = start + 24
        self.base, self.alignment = struct.unpack_from("<24xQ4xI", data, self.optional)
        rows = range(self.optional + size, self.optional + size + 40 * count, 40)
        self.sections = [_Section(at, *struct.unpack_from("<8s4I", data, at)) for at in rows]
        self.code = next((s for s in self.sections if s.name == _NAME), None)

    def directory(self, number: int) -> tuple[int, int]:
        address, size = struct.unpack_from("<II", self.data, self.optional + 112 + 8 * number)
        return address, size

    def offset(self, address: int) -> int:
        for section in self.sections:
            if 0 <= address - section.address < section.size:
                return address - section.address + section.offset
        raise ValueError("an address lies in no section")

    def table(self, number: int, step: int = 1) -> range:
        """The file offsets of a directory's rows."""
        address, size = self.directory(number)
        start = self.offset(address) if size else 0
        return range(start, start + size, step)

    def pointers(self, code: _Section) -> Iterator[tuple[int, int]]:
        """The file offsets of each relocated pointer into `code`, and of its target."""
        table = self.table(_RELOCATION)
        at = table.start
        while at < table.stop:
            page, size = struct.unpack_from("<II", self.data, at)
            for (entry,) in struct.iter_unpack("<H", self.data[at + 8 : at + size]):
                if entry >> 12 == _DIR64:
                    place = self.offset(page + (entry & 0xFFF))
                    (target,) = struct.unpack_from("<Q", self.data, place)
                    within = target - self.base - code.address
                    if 0 <= within < code.memory_size:
                        yield place, code.offset + within
            at += max(size, 8)


@reads_file
def obstacle(dll: Pe) -> str | None:
    """Why this DLL's GPU code cannot be moved safely; None if it can."""
    if dll.machine != "x86_64" or not (code := (layout := _Layout(dll)).code):
        return "it is not an x86-64 DLL with a section of GPU code"
    if layout.directory(_CERTIFICATE)[1]:
        return "a change would break its signature"
    if layout.symbols or len(dll.data) > max(s.offset + s.size for s in layout.sections):
        return "it has data after its sections"
    containers = _containers(dll, code)
    if not is_filled(containers, code.offset, min(code.size, code.memory_size), _MOST_PADDING):
        return "its GPU code is in an unknown form"
    if {target for _, target in layout.pointers(code)} != {c.start for c in containers}:
        return "it refers to its GPU code in an unknown way"
    return None


def _containers(dll: Pe, code: _Section) -> list[fatbin.Container]:
    return [c for c in fatbin.containers(dll) if 0 <= c.start - code.offset < code.size]


def write(original: Pe, output: BinaryIO, choose: Choice) -> None:
    """Write the copy. The entries that stay are not changed by a byte."""
    if (reason := obstacle(original)) or not (code := (layout := _Layout(original)).code):
        raise FileError(original.path, f"its GPU code cannot be removed: {reason}")
    with (
        open(original.path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data,
    ):
        moved, end = pack(data, _containers(original, code), choose, code.offset, _MOST_PADDING)
        for place, target in layout.pointers(code):
            address = layout.base + code.address + moved[target] - code.offset
            struct.pack_into("<Q", data, place, address)
        padding = -(end - code.offset) % layout.alignment
        old_end = code.offset + code.size
        freed = old_end - end - padding
        struct.pack_into("<I", data, code.header + 16, code.size - freed)
        fields = [section.header + 20 for section in layout.sections]
        fields += (row + 24 for row in layout.table(_DEBUG, _DEBUG_ENTRY))
        for field in fields:
            if (offset := struct.unpack_from("<I", data, field)[0]) >= old_end:
                struct.pack_into("<I", data, field, offset - freed)
        struct.pack_into("<I", data, layout.optional + 64, 0)  # only a driver needs its checksum
        with memoryview(data) as view:
            output.write(view[:end])
            output.write(bytes(padding))
            output.write(view[old_end:])
