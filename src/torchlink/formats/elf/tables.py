"""An x86-64 ELF file's large tables as numpy arrays: symbols, relocations, unwind records."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.binary import Bytes
from torchlink.formats.elf.reader import Elf, Section

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[Any]

SHT_PROGBITS, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_RELR = 1, 4, 7, 8, 19
SHT_INIT_ARRAY, SHT_FINI_ARRAY = 14, 15
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS, SHF_X86_64_LARGE = 1, 2, 4, 0x400, 0x10000000
STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE, STT_TLS, STT_IFUNC = 1, 2, 3, 4, 6, 10
STB_LOCAL, STB_GLOBAL, STB_WEAK, STB_UNIQUE = 0, 1, 2, 10

SYMBOL = np.dtype(
    {
        "names": ["name", "info", "other", "section", "address", "size"],
        "formats": ["<u4", "u1", "u1", "<u2", "<i8", "<i8"],
    }
)
RELOCATION = np.dtype([("address", "<i8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])

_RELATIVE_WORD = 0x1B
"""DWARF's `pcrel | sdata4`: how compilers write an address in an unwind record."""
_INDIRECT, _OMITTED = 0x80, 0xFF
_SEARCH_TABLE = b"\x01\x1b\x03\x3b"


class Symbols(NamedTuple):
    """A symbol table."""

    rows: Rows
    names: list[str]


class Frames(NamedTuple):
    """The unwind records (FDEs), by the address of their code. A place is within `.eh_frame`."""

    code: Numbers
    code_size: Numbers
    place: Numbers
    size: Numbers
    common: Numbers
    """The place of the record (CIE) that it shares with others."""
    handlers: Numbers
    """The address of its exception table, or 0."""


class Common(NamedTuple):
    """What must be known of a CIE to move it and its FDEs."""

    size: int
    personality: int
    """Where in the record a relative address stands, or 0."""
    has_handlers: bool


FRAME_CODE, FRAME_HANDLERS = 8, 17
"""Where in an FDE its two relative addresses stand."""


def words(data: Bytes | bytearray | NDArray[np.uint8]) -> NDArray[np.int32]:
    """A view in which item `n` is the 32-bit number that starts at byte `n`."""
    return np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))


def ranges(starts: Numbers, ends: Numbers) -> Numbers:
    """All the ranges from a start to its end, one after another."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)


def contents(elf: Elf, section: Section) -> NDArray[np.uint8]:
    """A section's bytes, not copied."""
    return np.frombuffer(elf.data, np.uint8, section.size, section.offset)


def symbol_rows(elf: Elf, table: Section) -> Rows:
    """A symbol table without its names."""
    return np.frombuffer(elf.data, SYMBOL, table.size // 24, table.offset)


def symbols(elf: Elf, table: Section) -> Symbols:
    """The rows and names of `.symtab` or `.dynsym`."""
    rows = symbol_rows(elf, table)
    strings = elf.sections()[table.link].offset
    return Symbols(rows, [elf.string(strings + name) for name in rows["name"].tolist()])


def relocations(elf: Elf) -> Rows:
    """All that the loader relocates."""
    tables = [s for s in elf.sections() if s.type == SHT_RELA and s.flags & SHF_ALLOC]
    rows = [np.frombuffer(elf.data, RELOCATION, s.size // 24, s.offset) for s in tables]
    return np.concatenate([np.empty(0, RELOCATION), *rows])


def frames(elf: Elf, records: Section, index: Section) -> Frames:
    """Read `.eh_frame` through `.eh_frame_hdr`, as the unwinder does."""
    head = contents(elf, index)
    if head[:4].tobytes() != _SEARCH_TABLE:
        raise ValueError("no search table")
    table = head[12 : 12 + 8 * int(words(head)[8])].view("<i4").reshape(-1, 2).astype(np.int64)
    data = contents(elf, records)
    at = words(data)
    place = table[:, 1] + index.address - records.address
    common = place + 4 - at[place + 4]
    with_handlers = [c for c in np.unique(common).tolist() if read_common(data, c).has_handlers]
    field = (place + FRAME_HANDLERS)[has := np.isin(common, with_handlers)]
    handlers = np.zeros_like(place)
    handlers[has] = np.where(at[field], records.address + field + at[field], 0)
    code_size, size = at[place + 12].astype(np.int64), at[place].astype(np.int64) + 4
    if (size < FRAME_HANDLERS).any() or (place < 0).any() or size.sum() > len(data):
        raise ValueError("unwind records overlap")
    return Frames(table[:, 0] + index.address, code_size, place, size, common, handlers)


def read_common(data: NDArray[np.uint8], place: int) -> Common:
    """Read a CIE. One that writes addresses in another way than compilers do is refused."""
    size = int(words(data)[place]) + 4
    record = data[place : place + size].tobytes()
    end = record.index(0, 9)
    letters = record[9:end].decode()
    at = end + 1
    for _ in range(4):  # two alignments, the return register and a length, each in LEB128
        _, at = _number(record, at)
    personality = 0
    if not letters.startswith("z") or "R" not in letters:
        raise ValueError("absolute addresses in an unwind record")
    for letter in letters[1:].replace("S", ""):
        if letter not in "PLR" or record[at] & ~_INDIRECT != _RELATIVE_WORD:
            raise ValueError("an unusual unwind record")
        personality = at + 1 if letter == "P" else personality
        at += 5 if letter == "P" else 1
    return Common(size, personality, "L" in letters)


def caught_types(table: bytes) -> range:
    """Where a function's exception table holds the relative addresses of the types it catches.

    They lie before a base, as many as the highest index that one of its actions uses.
    """
    if table[:2] == bytes([_OMITTED, _OMITTED]):
        return range(0)
    distance, at = _number(table, 2)
    base = at + distance
    if table[0] != _OMITTED or table[1] & ~_INDIRECT != _RELATIVE_WORD or base > len(table):
        raise ValueError("an unusual exception table")
    call_sites, at = _number(table, at + 1)
    at, count = at + call_sites, 0
    while at + 1 < base - 4 * count:
        index, at = _number(table, at, signed=True)
        _, at = _number(table, at)
        if index < 0 and table[base - index - 1]:
            raise ValueError("a dynamic exception specification")
        count = max(count, index)
    return range(base - 4 * count, base, 4)


def _number(data: bytes, at: int, signed: bool = False) -> tuple[int, int]:
    """A LEB128 number, and the place after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value - (0x80 << shift if signed and byte & 0x40 else 0), at
    raise ValueError("a number has no end")
