"""A library cut into *pieces*: functions, data objects and the slots that link them.

A piece runs from its start to the next piece's, so every byte belongs to exactly one, and a piece
is known by its index in address order. Code is kept or removed a piece at a time.
"""

import functools
import mmap
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from torchlink.formats.arrays import distinct
from torchlink.formats.binary import DAMAGE, Bytes
from torchlink.formats.elf import tables
from torchlink.formats.elf.reader import Elf, Section
from torchlink.formats.elf.tables import Flags, Numbers
from torchlink.formats.files import map_file
from torchlink.formats.symbols import shorten
from torchlink.slim.names import Names
from torchlink.slim.strings import string_starts

MAX_SIZE = (1 << 31) - (1 << 26)
"""A 32-bit displacement reaches 2 GiB, and the stubs and the linker add to the library."""

_MKL = r"^mkl_(?:blas|lapack|dft|vml|vsl|serv|spblas|sparse|pds|trans)_"
_MKL_GAP = 1 << 23
"""Functions of MKL that lie further apart than this, in bytes, have other code between them."""
_PADDING = 256
"""The most that a linker leaves between two functions, in bytes."""
_STRETCH = 1 << 23
"""About how many bytes of code are handed out at once."""
_REQUIRED = ".text .rodata .dynamic .dynsym .dynstr .strtab .init_array .eh_frame .eh_frame_hdr"
_UNWIND = (".eh_frame", ".eh_frame_hdr", ".gcc_except_table")
_CONSTRUCTOR = r"^_GLOBAL__sub_I_|^_Z41__static_initialization_and_destruction"
_COLD = re.compile(r"\.cold(\.\d+)?")


class UnsuitableError(Exception):
    """The method's assumptions do not hold for this file. The message says which."""


@contextmanager
def reading() -> Iterator[None]:
    """Around the parsing of the file's own tables, and nothing else: other faults are ours."""
    try:
        yield
    except DAMAGE as error:
        raise UnsuitableError("its tables are damaged, or of an unknown form") from error


class Library:
    """The pieces of a shared library, with their names."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.sections = {section.name: section for section in elf.sections()}
        if ".symtab" not in self.sections:
            raise UnsuitableError("it has no symbol table")
        for name in _REQUIRED.split():
            if name not in self.sections:
                raise UnsuitableError(f"it has no `{name}` section")
        for section in self.sections.values():
            if section.type == tables.SHT_RELR:
                raise UnsuitableError("its relocations are packed")
            if section.address + section.size > MAX_SIZE:
                raise UnsuitableError(f"it is larger than {MAX_SIZE >> 20:,} MiB, the limit")
            if section.type != tables.SHT_NOBITS and section.offset + section.size > len(elf.data):
                raise ValueError("a section ends past the file")
        self.text = self.sections[".text"]
        self.symbols = tables.symbol_rows(elf, self.sections[".symtab"])
        self.exports = tables.symbols(elf, self.sections[".dynsym"])
        self.frames = tables.frames(elf, self.sections[".eh_frame"], self.sections[".eh_frame_hdr"])

        objects = distinct(np.concatenate([*self._code_starts(), *self._data_starts()]))
        strings = self._string_starts()
        self.starts: Numbers = distinct(np.append(objects, strings))
        self.is_strings: Flags = ~np.isin(self.starts, objects, kind="sort", assume_unique=True)
        """Stretches of the pool of string literals."""
        self.frame_owners = self.piece_at(self.frames.code)
        """The piece of each unwind record."""
        self.sizes: Numbers = np.diff(self.starts, append=self.starts[-1])
        self.is_code: Flags = within(self.starts, self.text)
        self.is_data: Flags = within(self.starts, *self.object_sections())
        self.names = Names(elf, self.sections[".symtab"], self._named_pieces(), len(self))
        rows, names = self.exports
        pieces = self.piece_at(rows["address"]).tolist()
        self.exported = {
            names[row]: pieces[row] for row in np.flatnonzero(rows["section"]).tolist()
        }
        """The piece of each symbol that other files can use."""
        self.is_mkl = self._find_mkl()
        self.is_assembly = self._find_assembly()
        self.is_class_data = self.named("^_ZT[VITC]")
        """Virtual tables and type information, which no code indexes from outside."""
        self.is_module_handle = self.named("^__dso_handle$")
        """What stands for the library in `__cxa_atexit`. Only its address is used."""
        self.is_constructor = self.named(_CONSTRUCTOR) & self.is_code
        """The code that initialises the variables of one source file."""
        variables = [s for name, s in self.sections.items() if name in (".data", ".bss")]
        self.is_variable = within(self.starts, *variables)
        cold = [piece for piece, name in self.names.items() if ".cold" in name]
        cold_names = np.bincount(np.array(cold, int), minlength=len(self))
        self.is_cold = (cold_names > 0) & (cold_names == self.names.count)
        """The seldom-run parts that the compiler has split from their functions."""
        self.runs_on = self.is_assembly & np.roll(self.is_code, -1)
        """Assembly after which comes a piece without a name."""
        self.runs_on[self.names.owners - 1] = False
        self.ends, self.is_whole_object = self._measure()
        """Where each piece's padding starts, and whether one data symbol spans the piece."""

    def __getstate__(self) -> dict[str, object]:
        """It is stored without its file, which the reader gives it again, and what made it."""
        left_out = ("elf", "symbols", "_other_parts")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def reopen(self, elf: Elf) -> None:
        """Give a stored library its file."""
        self.elf, self.names.data = elf, elf.data

    def __len__(self) -> int:
        return len(self.starts)

    def piece_at(self, addresses: Numbers) -> Numbers:
        """The pieces in which these addresses lie."""
        return np.searchsorted(self.starts, addresses, "right") - 1

    def name(self, piece: int) -> str:
        """A piece's first symbol, or nothing."""
        return next(iter(self.names[piece]), "")

    def describe(self, piece: int) -> str:
        """A piece for people to read."""
        return shorten(self.name(piece)) or f"the unnamed piece at {self.starts[piece]:#x}"

    def unexplained(self, address: int, what: str) -> UnsuitableError:
        """The error for a place that the method does not understand."""
        piece = int(self.piece_at(np.array([address]))[0])
        inside = f", in `{self.describe(piece)}`," if self.name(piece) else ""
        return UnsuitableError(f"the place {address:#x}{inside} {what}")

    def offset_of(self, addresses: Numbers) -> Numbers:
        """Where these addresses lie in the file."""
        stored = [s for s in self.sections.values() if s.address and s.type != tables.SHT_NOBITS]
        starts, shifts = np.array(
            sorted((s.address, s.offset - s.address) for s in stored if s.size)
        ).T
        return np.asarray(addresses + shifts[np.searchsorted(starts, addresses, "right") - 1])

    def parts_of(self, function: int) -> list[int]:
        """A function, and the other parts into which the compiler has split it."""
        return [function, *self._other_parts.get(function, ())]

    @functools.cached_property
    def _other_parts(self) -> dict[int, list[int]]:
        cold: dict[str, list[int]] = {}
        for piece, name in self.names.items():
            if ".cold" in name:
                cold.setdefault(_COLD.sub("", name), []).append(piece)
        found: dict[int, list[int]] = {}
        file = self.names.file
        for piece, name in self.names.items():
            if parts := cold.get(name):
                if len(parts) > 1:
                    parts = [p for p in parts if file(p) == file(piece)] or parts
                for part in parts:
                    found.setdefault(piece, []).append(part)
                    found.setdefault(part, []).append(piece)
        return found

    @functools.cached_property
    def handler_sizes(self) -> Numbers:
        """For each unwind record, the size of its exception table, which runs up to the next."""
        section = self.sections.get(".gcc_except_table", self.text._replace(size=0))
        starts = self.frames.handlers
        if not within(starts[starts != 0], section).all():
            raise UnsuitableError("it has exception tables outside `.gcc_except_table`")
        bounds = np.append(distinct(starts), section.address + section.size)
        return np.where(starts, bounds[np.searchsorted(bounds, starts, "right")] - starts, 0)

    def named(self, pattern: str) -> Flags:
        """The pieces that have a symbol in which the pattern is found."""
        return self.names.matching(pattern)

    def open_code(self) -> Iterator[tuple[int, bytes]]:
        """Each stretch of code that may be read, with its address. This is the only way to code.

        MKL's licence forbids disassembly, so its bytes are in none of them.
        """
        for section in self.sections.values():
            if section.flags & tables.SHF_EXECINSTR:
                readable = within(self.starts, section) & ~self.is_mkl
                bounds = self.starts[np.flatnonzero(np.diff(readable, prepend=False))]
                shift = section.offset - section.address
                for first, last in bounds.reshape(-1, 2).tolist():
                    cuts = self.starts[self.piece_at(np.arange(first, last, _STRETCH))]
                    for start, end in pairwise([*distinct(cuts).tolist(), last]):
                        yield start, self.elf.data[start + shift : end + shift]
                        release_pages(self.elf.data)

    def slot_tables(self) -> list[Section]:
        """The GOT and the PLT, through which code reaches exported symbols."""
        return [s for name, s in self.sections.items() if name.startswith((".got", ".plt"))]

    def data_sections(self) -> list[Section]:
        """Where addresses can be stored in the file: read-only data has no relocations."""
        wanted = tables.SHF_ALLOC | tables.SHF_WRITE
        return [
            section
            for section in self.sections.values()
            if section.flags & wanted == wanted and section.type != tables.SHT_NOBITS
        ]

    def object_sections(self) -> list[Section]:
        """The constants and variables, without what only the loader and the unwinder read."""
        kinds = (
            tables.SHT_PROGBITS,
            tables.SHT_NOBITS,
            tables.SHT_INIT_ARRAY,
            tables.SHT_FINI_ARRAY,
        )
        flags = tables.SHF_ALLOC | tables.SHF_EXECINSTR | tables.SHF_TLS
        return [
            section
            for name, section in self.sections.items()
            if section.type in kinds and section.flags & flags == tables.SHF_ALLOC and section.size
            if name not in _UNWIND and not name.startswith(".got")
        ]

    def _measure(self) -> tuple[Numbers, Flags]:
        rows = self.symbols
        rows = rows[(rows["section"] != 0) & (rows["info"] & 15 != tables.STT_TLS)]
        starts = np.concatenate([rows["address"], self.frames.code])
        sizes = np.concatenate([rows["size"], self.frames.code_size])
        spanned = self.starts.copy()
        np.maximum.at(spanned, self.piece_at(starts), starts + sizes)
        limits = self.starts + self.sizes
        is_compiled = self.is_code & ~self.is_assembly
        ends = np.where(is_compiled, np.minimum(spanned, limits), limits)
        for piece in np.flatnonzero(self.is_assembly & ~self.is_mkl & (spanned > self.starts)):
            start, end = self.offset_of(np.array([spanned[piece], limits[piece] - 1]))
            if not any(self.elf.data[start : end + 1]):
                ends[piece] = min(spanned[piece], limits[piece])
        is_cut = within(self.starts, *self._cut_sections())
        return ends, is_cut & (spanned == limits)

    def _cut_sections(self) -> list[Section]:
        kinds = (tables.SHT_PROGBITS, tables.SHT_NOBITS)
        return [s for s in self.object_sections() if s.type in kinds]

    def _code_starts(self) -> list[Numbers]:
        """Functions, by symbol or by unwind record. A label inside a function starts nothing."""
        rows = self.symbols
        rows = rows[within(rows["address"], self.text) & _is_entry(rows)]
        starts = np.concatenate([rows["address"], self.frames.code])
        sizes = np.concatenate([rows["size"], self.frames.code_size])
        if rows["size"].sum() < self.text.size // 2:
            raise UnsuitableError("its symbol table lacks the local functions")
        return [_outermost(starts, sizes)]

    def _data_starts(self) -> list[Numbers]:
        """Objects, the unnamed stretches between them, slots, and the sections' bounds."""
        rows = self.symbols
        rows = rows[(rows["info"] & 15 == tables.STT_OBJECT) & (rows["size"] > 0)]
        rows = rows[within(rows["address"], *self._cut_sections())]
        starts = _outermost(rows["address"], rows["size"])
        ends = (rows["address"] + rows["size"])[np.isin(rows["address"], starts)]
        loaded = [s for s in self.sections.values() if s.flags & tables.SHF_ALLOC]
        loaded = [s for s in loaded if s.name != ".tbss"]  # which takes up no addresses
        bounds = np.array([0, *(s.address for s in loaded), *(s.address + s.size for s in loaded)])
        slots = [
            np.arange(s.address, s.address + s.size, s.entry_size or (8 if "got" in s.name else 16))
            for s in self.slot_tables()
        ]
        return [starts, ends, bounds, *slots]

    def _string_starts(self) -> Numbers:
        """None lies inside an object that has a symbol."""
        rodata, rows = self.sections[".rodata"], self.symbols
        cuts = rodata.address + string_starts(tables.contents(self.elf, rodata))
        rows = rows[within(rows["address"], rodata)]
        starts = np.concatenate([rows["address"], cuts])
        return np.intersect1d(cuts, _outermost(starts, np.append(rows["size"], 0 * cuts)))

    def _named_pieces(self) -> Numbers:
        """For each symbol, the piece that it names, or -1."""
        rows = self.symbols
        kinds = rows["info"] & 15
        pieces = self.piece_at(rows["address"])
        begins = (self.starts[pieces] == rows["address"]) & (rows["section"] != 0)
        begins &= _is_entry(rows) | (kinds == tables.STT_OBJECT)
        return np.where(begins, pieces, -1)

    def _find_mkl(self) -> Flags:
        """MKL lies in runs of C and Fortran functions, each bounded by other projects' C++."""
        found = np.zeros(len(self), bool)
        own = np.flatnonzero(self.is_code & self.names.first_matching(_MKL))
        others = np.flatnonzero(self.is_code & self.names.first_matching("^_Z"))
        others = np.append(others, [0, len(self)])
        for run in np.split(own, np.flatnonzero(np.diff(self.starts[own]) > _MKL_GAP) + 1):
            if len(run):
                found[others[others < run[0]].max() + 1 : others[others > run[-1]].min()] = True
        return found & self.is_code

    def _find_assembly(self) -> Flags:
        """Code that is not one compiled function: no symbol spans it, or one starts inside it."""
        rows = self.symbols
        rows = rows[within(rows["address"], self.text) & (rows["info"] & 15 != tables.STT_SECTION)]
        pieces = self.piece_at(rows["address"])
        found = self.is_code.copy()
        found[pieces[(rows["size"] > 0) & (rows["size"] + _PADDING > self.sizes[pieces])]] = False
        # An empty cold part has a symbol too, at the start or in the padding of some function.
        is_label = rows["info"] & 15 != tables.STT_FUNC
        inside = (rows["address"] != self.starts[pieces]) & (rows["size"] > 0)
        found[pieces[inside | is_label & (rows["size"] == 0)]] = True
        return found


def read_library(path: str) -> Library:
    """The library at `path`."""
    return library_of(Elf(path, map_file(path)))


def library_of(elf: Elf) -> Library:
    """The same, for a file that is open."""
    with reading():
        return Library(elf)


def release_pages(data: Bytes) -> None:
    """The pages of a mapped file count as the process's memory from when they are first read."""
    if sys.platform == "linux" and isinstance(data, mmap.mmap):
        data.madvise(mmap.MADV_DONTNEED)


def _is_entry(rows: tables.Rows) -> Flags:
    """Functions, and global labels: assembly often leaves out a symbol's type."""
    is_global_label = (rows["info"] & 15 == 0) & (rows["info"] >> 4 != 0)
    return np.asarray((rows["info"] & 15 == tables.STT_FUNC) | is_global_label)


def within(addresses: Numbers, *sections: Section) -> Flags:
    """Which addresses lie in one of the sections."""
    found = np.zeros(len(addresses), bool)
    for section in sections:
        found |= (addresses >= section.address) & (addresses < section.address + section.size)
    return found


def _outermost(starts: Numbers, sizes: Numbers) -> Numbers:
    """The starts of those ranges that do not begin inside another."""
    order = np.lexsort((sizes, starts))
    starts, ends = starts[order], np.maximum.accumulate((starts + sizes)[order])
    return starts[starts >= np.concatenate([[0], ends])[:-1]]
