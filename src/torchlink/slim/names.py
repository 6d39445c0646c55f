"""The symbols of a library's pieces.

There are half a million, of which a job needs a fraction. So each is kept as its place in the
file, and read when it is asked for.
"""

import functools
import os
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from torchlink.formats.binary import MAX_NAME, Bytes, reads_file
from torchlink.formats.elf import tables
from torchlink.formats.elf.reader import Elf, Section
from torchlink.formats.elf.tables import Flags, Numbers
from torchlink.slim.name_index import NameIndex


class Names:
    """A piece may have several symbols, which are aliases of one another, or none."""

    def __init__(self, elf: Elf, table: Section, owners: Numbers, pieces: int) -> None:
        """`owners` has, for each row of the symbol table, the piece that it names, or -1."""
        self.data = elf.data
        rows, strings = tables.symbol_rows(elf, table), elf.sections()[table.link]
        naming = np.flatnonzero(owners >= 0)
        naming = naming[np.argsort(owners[naming], kind="stable")]
        self.owners: Numbers = owners[naming]
        """The piece of each name. Names are numbered in the order of their pieces."""
        self._first = np.searchsorted(self.owners, np.arange(pieces + 1))
        self.count: Numbers = np.diff(self._first)
        """How many names each piece has."""
        self._starts = strings.offset + rows["name"][naming].astype(np.int64)
        ends = strings.offset + np.flatnonzero(tables.contents(elf, strings) == 0)
        self._ends = ends[np.searchsorted(ends, self._starts)]
        if (self._ends - self._starts >= MAX_NAME).any():
            raise ValueError("a name has no end")

        # A row that names a source file comes before that file's local symbols.
        is_file = rows["info"] & 15 == tables.STT_FILE
        self._files = [
            "",
            *(elf.string(strings.offset + n) for n in rows["name"][is_file].tolist()),
        ]
        file_of_row = np.where(rows["info"] >> 4, 0, np.cumsum(is_file))
        self._file = np.zeros(pieces, np.int32)
        self._file[self.count > 0] = file_of_row[naming[self._first[:-1][self.count > 0]]]

    def __getstate__(self) -> dict[str, object]:
        """It is stored without its file, which the reader gives it again, and what it has read."""
        return {k: v for k, v in vars(self).items() if k not in ("data", "_texts", "_index")}

    def __getitem__(self, piece: int) -> list[str]:
        own = slice(self._first[piece], self._first[piece + 1])
        return self._texts[own] if "_texts" in vars(self) else self._read(own)

    def first(self, pieces: Numbers) -> list[str]:
        """The first name of each of these pieces, all of which have one."""
        return self._read(self._first[pieces])

    def file(self, piece: int) -> str:
        """The source file of a piece whose first symbol is local; else nothing."""
        return self._files[int(self._file[piece])]

    def matching(self, pattern: str) -> Flags:
        """The pieces that have a name in which the pattern is found. The first call is slow."""
        found = np.zeros(len(self.count), bool)
        found[self.owners[self._index.search(pattern)]] = True
        return found

    def first_matching(self, pattern: str) -> Flags:
        """The same, where only a piece's first name counts."""
        numbers = self._index.search(pattern)
        found = np.zeros(len(self.count), bool)
        found[self.owners[numbers[self._first[self.owners[numbers]] == numbers]]] = True
        return found

    def items(self) -> Iterator[tuple[int, str]]:
        """Every name, with its piece."""
        return zip(self.owners.tolist(), self._texts, strict=True)

    def among(self, wanted: Collection[str]) -> Iterator[tuple[int, str]]:
        """Each name that is one of these, with its piece."""
        numbers = _may_spell(self.data, self._starts, wanted)
        pairs = zip(self.owners[numbers].tolist(), self._read(numbers), strict=True)
        return ((piece, name) for piece, name in pairs if name in wanted)

    def _read(self, numbers: Numbers | slice) -> list[str]:
        data = self.data
        spans = zip(self._starts[numbers].tolist(), self._ends[numbers].tolist(), strict=True)
        return [data[start:end].decode("utf-8", "surrogateescape") for start, end in spans]

    @functools.cached_property
    def _texts(self) -> list[str]:
        return self._read(slice(None))

    @functools.cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self._texts)


@reads_file
def symbols_among(elf: Elf, wanted: Collection[str]) -> set[str]:
    """Those of these names that a file has a symbol for, exported or not."""
    found: set[str] = set()
    sections = elf.sections()
    for table in (section for section in sections if section.name in (".dynsym", ".symtab")):
        starts = sections[table.link].offset + tables.symbol_rows(elf, table)["name"].astype(
            np.int64
        )
        found.update(map(elf.string, starts[_may_spell(elf.data, starts, wanted)].tolist()))
    return found.intersection(wanted)


def _may_spell(data: Bytes, starts: Numbers, wanted: Iterable[str]) -> Numbers:
    """The numbers of the strings that start like one of these names, and end where it would."""
    file, found = np.frombuffer(data, np.uint8), np.zeros(len(starts), bool)
    shapes = {(text[0], len(text)) for name in wanted if (text := os.fsencode(name))}
    letters = file.take(starts, mode="clip") if shapes else starts[:0]
    for letter, length in shapes:
        alike = np.flatnonzero(letters == letter)
        found[alike[file.take(starts[alike] + length, mode="clip") == 0]] = True
    return np.flatnonzero(found)
