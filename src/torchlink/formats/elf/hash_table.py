"""ELF's GNU hash table, through which a name is found without reading the other symbols."""

import functools
import struct
from array import array

from torchlink.formats.binary import Bytes

_LONGEST_CHAIN = 64
"""Past this, a table is no help, and walking it for each name would be quadratic."""
_WORD = struct.Struct("<I").unpack_from
_QUAD = struct.Struct("<Q").unpack_from
_LONGEST_PART = 256
_POWERS = [33**exponent & 0xFFFFFFFF for exponent in range(_LONGEST_PART // 2 + 1)]


class GnuHash:
    """A Bloom filter, buckets, and a chain of hashes that runs beside the symbol table."""

    def __init__(self, data: Bytes, start: int) -> None:
        self._data = data
        self._buckets, self._first, words, self._shift = struct.unpack_from("<IIII", data, start)
        self._mask, self._bloom_at = words - 1, start + 16
        self._bucket_at = self._bloom_at + 8 * words
        self._chain_at = self._bucket_at + 4 * (self._buckets - self._first)

    def candidates(self, name: str) -> list[int] | None:
        """The numbers of the symbols that have this name's hash. None if the table is no help."""
        data, wanted = self._data, _hash(name)
        word = _QUAD(data, self._bloom_at + 8 * (wanted >> 6 & self._mask))[0]
        found: list[int] = []
        if not word >> (wanted & 63) & word >> (wanted >> self._shift & 63) & 1:
            return found
        if not (first := _WORD(data, self._bucket_at + 4 * (wanted % self._buckets))[0]):
            return found
        for number in range(first, first + _LONGEST_CHAIN):
            entry = _WORD(data, self._chain_at + 4 * number)[0]
            if entry | 1 == wanted | 1:
                found.append(number)
            if entry & 1:
                return found
        return None

    def symbol_count(self) -> int:
        """The length of the symbol table, which ends with the last chain."""
        buckets = self._data[self._bucket_at : self._bucket_at + 4 * self._buckets]
        last = max(array("I", buckets), default=0)
        while last and not _WORD(self._data, self._chain_at + 4 * last)[0] & 1:
            last += 1
        return last + 1 if last else int(self._first)


@functools.lru_cache(maxsize=1 << 16)
def _hash(name: str) -> int:
    """`h = h * 33 + byte` from 5381, which is the bytes read as the digits of a number in base 33.

    `int` reads such a number ten times faster than a loop, given each half of the bytes apart.
    """
    value, halves = 5381, name.encode(errors="surrogateescape").hex()
    for start in range(0, len(halves), _LONGEST_PART):
        part = halves[start : start + _LONGEST_PART]
        value = value * _POWERS[len(part) // 2] + 16 * int(part[::2], 33) + int(part[1::2], 33)
        value &= 0xFFFFFFFF
    return value
