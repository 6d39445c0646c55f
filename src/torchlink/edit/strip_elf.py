"""Copying an ELF file without its symbol table and debug information. No address changes."""

import mmap
import struct
from collections.abc import Callable
from typing import BinaryIO

from torchlink.formats.binary import reads_file
from torchlink.formats.elf.reader import PT_LOAD, Elf, Section

_SHT_SYMTAB, _SHT_NOBITS, _SHT_DYNSYM, _SHF_ALLOC, _SHF_INFO_LINK = 2, 8, 11, 0x2, 0x40
_SHN_RESERVED = 0xFF00
_DEBUG = (".debug", ".zdebug", ".gdb_index", ".stab", ".rela", ".gnu.build.attributes")
_CHUNK, _MOST_PADDING = 1 << 20, 1 << 24

Span = tuple[int, int]
Source = BinaryIO | mmap.mmap
"""The bytes to copy. Reading a file takes less time and memory than going through its mapping."""


@reads_file
def appended_at(elf: Elf) -> int | None:
    """Where data begins that no header describes, if the file ends in any."""
    table, number = struct.unpack_from("<Q12xH", elf.data, 40)
    ends = [s.offset + s.size for s in elf.sections() if s.type != _SHT_NOBITS]
    end = max(table + 64 * number, *ends, *(s.offset + s.file_size for s in elf.segments))
    padding = len(elf.data) - end < _MOST_PADDING and not elf.data[end:].strip(b"\0")
    return None if padding else int(end)


@reads_file
def can_strip(elf: Elf) -> bool:
    """Whether `strip` would change the file."""
    return bool(_dropped(elf.sections())) and can_repack(elf)


@reads_file
def can_repack(elf: Elf) -> bool:
    """Whether its headers describe all of it, so that `repack` may move its parts."""
    return 0 < len(elf.sections()) < _SHN_RESERVED and appended_at(elf) is None


@reads_file
def strip(elf: Elf, output: BinaryIO) -> None:
    """Write the stripped file. One that has nothing to lose, or has data appended, is copied."""
    with open(elf.path, "rb") as source:
        if can_strip(elf):
            repack(elf, source, output)
        else:
            _copy(source, (0, len(elf.data)), output)


@reads_file
def repack(elf: Elf, source: Source, output: BinaryIO, keep_symbols: bool = False) -> None:
    """Write the file without the pages that neither a segment nor a kept section uses."""
    sections = elf.sections()
    dropped = set() if keep_symbols else _dropped(sections)
    moved = _write_segments(elf, source, output)
    kept = [index for index in range(len(sections)) if index not in dropped]
    numbers = {old: new for new, old in enumerate(kept)}
    table, names = struct.unpack_from("<Q14xH", elf.data, 40)
    headers = bytearray()
    for index in kept:
        section = sections[index]
        if section.flags & _SHF_ALLOC or not index:
            offset = moved(section.offset)
        else:
            offset = _align(output)
            _copy(source, (section.offset, section.offset + _stored(section)), output)
        info = numbers.get(section.info, 0) if section.flags & _SHF_INFO_LINK else section.info
        header = bytearray(elf.table(table + 64 * index, 64))
        struct.pack_into(
            "<QQII", header, 24, offset, section.size, numbers.get(section.link, 0), info
        )
        headers += header
    start = _align(output)
    output.write(headers)
    _put(output, 40, struct.pack("<Q", start))
    _put(output, 60, struct.pack("<HH", len(kept), numbers[names]))
    for section in sections:
        if section.type == _SHT_DYNSYM:
            _put(output, moved(section.offset), _renumbered(elf, section, numbers))


def _dropped(sections: list[Section]) -> set[int]:
    """Other sections that are not loaded stay: a program may read its own."""
    return {
        index
        for index, section in enumerate(sections)
        if not section.flags & _SHF_ALLOC
        and (section.type == _SHT_SYMTAB or section.name.startswith((".strtab", *_DEBUG)))
    }


def _stored(section: Section) -> int:
    return 0 if section.type == _SHT_NOBITS else section.size


def _write_segments(elf: Elf, source: Source, output: BinaryIO) -> Callable[[int], int]:
    """Write all that is loaded. Returns the new offset of an old one.

    In a file that patchelf has edited, as torch's CUDA wheels are, a segment follows the symbols.
    It moves up by whole pages; but not in a program, whose headers older kernels find by offset.
    """
    (table,) = struct.unpack_from("<Q", elf.data, 32)
    spans = [(s.offset, s.offset + s.file_size) for s in elf.segments if s.type == PT_LOAD]
    page = max(4096, *(s.alignment for s in elf.segments if s.type == PT_LOAD))
    shifts, written, shift = [], 0, 0
    for start, end in sorted([(0, 64), (table, table + 56 * len(elf.segments)), *spans]):
        if start > written and elf.kind != "program":
            shift += (start - written) // page * page
        shifts.append((start, shift))
        start = max(start, written)
        output.write(bytes(start - shift - output.tell()))
        written = max(start, end)
        _copy(source, (start, written), output)

    def moved(offset: int) -> int:
        return offset - max(by for start, by in shifts if start <= offset)

    rows = (struct.pack("<IIQQQQQQ", *s._replace(offset=moved(s.offset))) for s in elf.segments)
    _put(output, moved(table), b"".join(rows))
    _put(output, 32, struct.pack("<Q", moved(table)))
    return moved


def _renumbered(elf: Elf, symbols: Section, numbers: dict[int, int]) -> bytes:
    """The dynamic symbols, each with the new number of its section."""
    halves = memoryview(bytearray(elf.table(symbols.offset, symbols.size // 24 * 24))).cast("H")
    for at in range(3, len(halves), 12):
        halves[at] = numbers.get(halves[at], halves[at])
    return halves.tobytes()


def _copy(source: Source, span: Span, output: BinaryIO) -> None:
    for start in range(*span, _CHUNK):
        size = min(_CHUNK, span[1] - start)
        source.seek(start)
        if output.write(source.read(size)) != size:
            raise ValueError("a section ends past the file")


def _align(output: BinaryIO) -> int:
    output.write(bytes(-output.tell() % 8))
    return output.tell()


def _put(output: BinaryIO, offset: int, data: bytes) -> None:
    """Overwrite bytes, and go back to the end."""
    end = output.tell()
    output.seek(offset)
    output.write(data)
    output.seek(end)
