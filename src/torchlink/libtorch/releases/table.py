"""A sorted table on disk, compressed in blocks, so that a lookup unpacks only one of them.

A row is `key<TAB>value`. The file is a header, a compressed directory, and the blocks.
"""

import bisect
import lzma
import re
import struct
import sys
import zlib
from array import array
from collections.abc import Iterator

from torchlink.base.errors import FileError
from torchlink.formats.files import map_file

HEADER = struct.Struct("<8sII")
"""The magic, the number of blocks and the size of the directory."""
MAGIC = b"TLINDEX1"
_DAMAGE = (struct.error, zlib.error, lzma.LZMAError, ValueError, LookupError)


class Table:
    """The directory is read at once; a block when it is first needed."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._data = map_file(path)
        self._blocks: dict[int, str] = {}
        try:
            magic, number, size = HEADER.unpack_from(self._data)
            self._start = HEADER.size + size
            directory = zlib.decompress(self._data[HEADER.size : self._start])
            pairs = array("I", directory[: 8 * (number + 1)])
            self._offsets, self._first_rows = pairs[::2], pairs[1::2]
            self._first_keys = directory[8 * (number + 1) :].decode().split("\n")
        except _DAMAGE as error:
            raise damaged(path) from error
        if magic != MAGIC or len(self._first_keys) != number:
            raise damaged(path)

    def get(self, key: str) -> str:
        """The value of a key; empty when there is no such row."""
        block = self._block(bisect.bisect_right(self._first_keys, key) - 1)
        at = block.find(f"\n{key}\t")
        if at < 0:
            return ""
        start = at + len(key) + 2
        return block[start : block.index("\n", start)]

    def keys(self, prefix: str = "") -> list[str]:
        """Those that start so, in order."""
        first = bisect.bisect_right(self._first_keys, prefix) - 1
        last = bisect.bisect_right(self._first_keys, prefix + chr(sys.maxunicode))
        pattern = re.compile(rf"\n({re.escape(prefix)}[^\t]*)\t")
        return [key for index in range(first, last) for key in pattern.findall(self._block(index))]

    def rows(self, numbers: list[int] | None = None) -> Iterator[tuple[str, str]]:
        """The key and value of the rows with these ascending numbers, or else of every row."""
        lines: list[str] = []
        first = 0
        for number in range(self._first_rows[-1]) if numbers is None else numbers:
            if number >= first + len(lines):
                index = bisect.bisect_right(self._first_rows, number) - 1
                first, lines = self._first_rows[index], self._block(index)[1:-1].split("\n")
            key, _, value = lines[number - first].partition("\t")
            yield key, value

    def _block(self, index: int) -> str:
        """Its rows, with a newline before and after each."""
        if index not in self._blocks:
            try:
                start, end = (self._start + at for at in self._offsets[index : index + 2])
                self._blocks[index] = lzma.decompress(self._data[start:end]).decode()
            except _DAMAGE as error:
                raise damaged(self._path) from error
        return self._blocks[index]


def damaged(path: str) -> FileError:
    """The error for a file of the index that cannot be read."""
    return FileError(path, "the release index is damaged; reinstall torchlink")
