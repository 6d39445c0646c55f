"""What it takes to write any part of a library, and is the same for every part."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlink.base.environment import Environment
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Numbers, Rows
from torchlink.slim.analysis.references import find_relocations, indexed_pieces
from torchlink.slim.library import Library
from torchlink.slim.relocations import Kind

Hashes = NDArray[np.uint64]


class Contents(NamedTuple):
    """It is worked out once, and stored with the library."""

    relocations: Rows
    hashes: Hashes
    """Of each function's bytes without the relocated places, and of how it is unwound."""
    indexed: Numbers
    """The pieces that an address just outside them may mean."""


def read_contents(library: Library, environment: Environment) -> Contents:
    """Decode a library."""
    relocations = find_relocations(library, environment)
    hashes = mix(_code(library, relocations), _unwinding(library))
    return Contents(relocations, hashes, indexed_pieces(library, relocations))


def _code(library: Library, relocations: Rows) -> Hashes:
    found = np.zeros(len(library), np.uint64)
    places = np.sort(relocations["place"][relocations["kind"] != Kind.SHORT])
    for address, stretch in library.open_code():
        bounds = np.array([address, address + len(stretch)], places.dtype)
        code = bytearray(stretch + bytes(3))
        tables.words(code)[places[slice(*np.searchsorted(places, bounds))] - address] = 0
        pieces, view = slice(*np.searchsorted(library.starts, bounds)), memoryview(code)
        starts, ends = library.starts[pieces] - address, library.ends[pieces] - address
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        found[pieces] = _hashes(view[start:end] for start, end in spans)
    return found


def _unwinding(library: Library) -> Hashes:
    data, chosen = library.elf.data, ~library.is_mkl[library.frame_owners]
    frames = tables.Frames(*(column[chosen] for column in library.frames))
    owners, table_sizes = library.frame_owners[chosen], library.handler_sizes[chosen]
    record = frames.place + library.sections[".eh_frame"].offset
    # After the function's address come its size, and then the address of its exception table.
    rest = record + np.where(frames.handlers, tables.FRAME_HANDLERS + 4, tables.FRAME_HANDLERS)
    table = library.offset_of(frames.handlers)
    columns = (rest, record + frames.size, table, table + table_sizes)
    spans = zip(*(column.tolist() for column in columns), strict=True)
    texts = _hashes(data[a:b].rstrip(b"\0") + data[c:d] for a, b, c, d in spans)
    at, sums = frames.code - library.starts[owners], np.zeros(len(library), np.uint64)
    np.add.at(sums, owners, mix(at, frames.code_size, frames.common, table_sizes, texts))
    return sums


def _hashes(texts: Iterable[bytes | memoryview]) -> Hashes:
    return np.frombuffer(b"".join([hashlib.sha256(text).digest()[:8] for text in texts]), np.uint64)


def mix(*columns: Rows) -> Hashes:
    """A 64-bit hash of each row: SplitMix64's last step, after each column is added."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= np.uint64(factor)
    return mixed
