"""Copying an ELF library without some of its GPU code. No other address changes.

nvcc puts each source file's fat binary into one section, and points at it from a small record that
the loader relocates. The fat binaries are packed at the section's start and the records corrected.
The segment is then split in two around the space that this has freed.
"""

import mmap
import struct
from collections.abc import Callable, Sequence
from typing import BinaryIO

from torchlink.base.errors import FileError
from torchlink.edit import strip_elf
from torchlink.formats.cuda import fatbin
from torchlink.formats.elf.reader import PT_LOAD, Elf, Section, Segment

Choice = Callable[[Sequence[fatbin.Entry]], Sequence[fatbin.Entry]]
"""Given the entries of one fat binary, returns those that stay."""

_PT_NOTE, _SHT_RELA, _SHF_ALLOC = 4, 4, 0x2
_RELATIVE = {"x86_64": 8, "aarch64": 1027}
"""The type of the relocation that adds the load address."""


def obstacle(elf: Elf) -> str | None:
    """Why this library's GPU code cannot be moved safely; None if it can."""
    section = _section(elf)
    if elf.machine not in _RELATIVE or elf.kind != "library" or not section:
        return "it is not an x86-64 or aarch64 library with a section of GPU code"
    if not strip_elf.can_repack(elf) or all(s.type != _PT_NOTE for s in elf.segments):
        return "its headers leave no room for the change"
    containers = fatbin.containers(elf)
    if not is_filled(containers, section.offset, section.size, _alignment(section)):
        return "its GPU code is in an unknown form"
    targets = {target for _, _, target in _pointers(elf, section)}
    if targets != {each.start - section.offset + section.address for each in containers}:
        return "it refers to its GPU code in an unknown way"
    return None


def write(original: Elf, output: BinaryIO, choose: Choice, keep_symbols: bool = False) -> None:
    """Write the copy, stripped. The entries that stay are not changed by a byte."""
    section = _section(original)
    if (reason := obstacle(original)) or not section:
        raise FileError(original.path, f"its GPU code cannot be removed: {reason}")
    with (
        open(original.path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data,
    ):
        to_address = section.address - section.offset
        containers = fatbin.containers(original)
        moved, at = pack(data, containers, choose, section.offset, _alignment(section))
        for addend, place, target in _pointers(original, section):
            address = moved[target - to_address] + to_address
            struct.pack_into("<Q", data, addend, address)
            struct.pack_into("<Q", data, original.offset(place), address)
        _shorten(original, data, section, at)
        strip_elf.repack(Elf(original.path, data), data, output, keep_symbols)


def is_filled(containers: Sequence[fatbin.Container], start: int, size: int, padding: int) -> bool:
    """Whether a section holds only these, with gaps that are smaller than `padding`."""
    ends = [start, *(container.end for container in containers)]
    starts = [*(container.start for container in containers), start + size]
    return all(after - end < padding for after, end in zip(starts, ends, strict=True))


def pack(
    data: mmap.mmap, containers: Sequence[fatbin.Container], choose: Choice, at: int, alignment: int
) -> tuple[dict[int, int], int]:
    """Move the chosen entries down to `at`. Returns each container's new offset, and their end."""
    moved = {}
    for container in containers:
        entries = sorted(choose(container.entries))
        start = min(at + -at % alignment, container.start)
        data[at:start] = bytes(start - at)
        moved[container.start] = start
        data[start : start + 16] = fatbin.container_header(sum(e.end - e.start for e in entries))
        at = start + 16
        for entry in entries:
            data.move(at, entry.start, entry.end - entry.start)
            at += entry.end - entry.start
    return moved, at


def _alignment(section: Section) -> int:
    """nvcc aligns to 8 bytes for x86-64, and to 256 for aarch64."""
    return max(section.alignment, 8)


def _section(elf: Elf) -> Section | None:
    return next((s for s in elf.sections() if s.name == fatbin.SECTION), None)


def _pointers(elf: Elf, code: Section) -> list[tuple[int, int, int]]:
    """Each relocation into `code`: its addend's file offset, the address it fills, its target."""
    found = []
    for table in elf.sections():
        if table.type == _SHT_RELA and table.flags & _SHF_ALLOC:
            rows = struct.iter_unpack("<QQQ", elf.table(table.offset, table.size // 24 * 24))
            found += [
                (table.offset + 24 * number + 16, place, target)
                for number, (place, kind, target) in enumerate(rows)
                if kind == _RELATIVE[elf.machine] and 0 <= target - code.address < code.size
            ]
    return found


def _shorten(elf: Elf, data: mmap.mmap, section: Section, new_end: int) -> None:
    """Make the section end at this file offset, and take the rest of it out of its segment."""
    segments_at, sections_at = struct.unpack_from("<QQ", data, 32)
    header = sections_at + 64 * elf.sections().index(section)
    struct.pack_into("<Q", data, header + 32, new_end - section.offset)
    old_end = section.offset + section.size
    page = max(4096, *(s.alignment for s in elf.segments if s.type == PT_LOAD))
    if old_end - new_end < 2 * min(page, 1 << 16):
        return
    # The table has no room to grow. The second half takes the row of a note, which only repeats
    # what the note's section says.
    segments = list(elf.segments)
    segments.remove([s for s in segments if s.type == _PT_NOTE][-1])
    index, whole = next(
        (index, s)
        for index, s in enumerate(segments)
        if s.type == PT_LOAD and 0 <= section.offset - s.offset < s.file_size
    )
    size = new_end - whole.offset
    halves = [whole._replace(file_size=size, memory_size=size), _rest(whole, old_end)]
    if not halves[1].memory_size:
        segments = list(elf.segments)
        index, halves = segments.index(whole), halves[:1]
    segments[index : index + 1] = halves
    rows = b"".join(struct.pack("<IIQQQQQQ", *segment) for segment in segments)
    data[segments_at : segments_at + len(rows)] = rows


def _rest(segment: Segment, offset: int) -> Segment:
    """The part of a segment from a file offset on."""
    skipped = offset - segment.offset
    return segment._replace(
        offset=offset,
        address=segment.address + skipped,
        physical_address=segment.physical_address + skipped,
        file_size=segment.file_size - skipped,
        memory_size=segment.memory_size - skipped,
    )
