"""Folding identical functions into one. Templates leave many, and not every linker folds them.

Two functions are identical if their bytes and unwind records are, and each pair of their
relocations leads to the same place or to identical functions. A function whose address may be
compared, which is any address held outside a virtual table, keeps its own.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.arrays import distinct, gathered
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags, Numbers, Rows
from torchlink.slim.library import Library
from torchlink.slim.relocations import NOWHERE, Kind

Hashes = NDArray[np.uint64]


def twins(library: Library, live: Flags, used: Rows, by_name: Flags, named: Numbers) -> Numbers:
    """For each piece, the copy that is kept in its place.

    `used` are the live pieces' relocations, `by_name` those that the linker binds, and `named` the
    pieces that other files know.
    """
    kind, source, target = used["kind"], used["source"], used["piece"]
    runs_it = np.isin(kind, (Kind.BRANCH, Kind.CASE, Kind.CALL_SLOT))
    compared = (target != NOWHERE) & ~runs_it & ~library.is_class_data[source]
    is_tied = (target != NOWHERE) & np.isin(kind, (Kind.SHORT, Kind.CASE, Kind.CATCH))
    foldable = live & library.is_code & ~library.is_assembly
    foldable[target[compared]] = foldable[named] = foldable[source[is_tied]] = False
    pieces = np.flatnonzero(foldable)

    # All functions with the same contents start as one kind, which their targets then split.
    identity = np.arange(len(library), dtype=np.uint64)
    identity[pieces] = _mix(_code(library, foldable, used), _unwinding(library, foldable))
    _, kind, alike = np.unique(identity[pieces], return_inverse=True, return_counts=True)
    foldable[pieces] = alike[kind] > 1
    pieces, mine = np.flatnonzero(foldable), foldable[source]
    relocations, by_name = used.compress(mine), by_name[mine]
    inside = (relocations["piece"] != NOWHERE) & ~by_name
    offset = relocations["target"] - np.where(inside, library.starts[relocations["piece"]], 0)
    place = relocations["place"] - library.starts[relocations["source"]]
    fixed = _mix(
        place, relocations["kind"], relocations["in_slot"], offset, relocations["symbol"] * by_name
    )
    kinds = 0
    while (count := len(distinct(identity[pieces]))) != kinds:
        kinds, sums = count, np.zeros(len(library), np.uint64)
        np.add.at(sums, relocations["source"], _mix(fixed, identity[relocations["piece"]] * inside))
        identity[pieces] = _mix(identity[pieces], sums[pieces])
    _, first, kind = np.unique(identity[pieces], return_index=True, return_inverse=True)
    found = np.arange(len(library))
    found[pieces] = pieces[first][kind]
    return found


def _code(library: Library, functions: Flags, used: Rows) -> Hashes:
    """A hash of each function's bytes without the relocated places."""
    starts, sizes = library.starts[functions], (library.ends - library.starts)[functions]
    offsets = library.offset_of(starts)
    code = gathered(library.elf.data, offsets, offsets + sizes)
    code += bytes(4)
    places, shift = np.cumsum(sizes) - sizes, np.zeros(len(library), np.int64)
    shift[functions] = places - starts
    tables.words(code)[(used["place"] + shift[used["source"]])[functions[used["source"]]]] = 0
    view, spans = memoryview(code), zip(places.tolist(), sizes.tolist(), strict=True)
    return _hashes(view[place : place + size] for place, size in spans)


def _unwinding(library: Library, functions: Flags) -> Hashes:
    """A hash of how each function is unwound."""
    data, chosen = library.elf.data, functions[library.frame_owners]
    frames = tables.Frames(*(column[chosen] for column in library.frames))
    owners, table_sizes = library.frame_owners[chosen], library.handler_sizes[chosen]
    record = frames.place + library.sections[".eh_frame"].offset
    # After the function's address come its size, and then the address of its exception table.
    rest = record + np.where(frames.handlers, tables.FRAME_HANDLERS + 4, tables.FRAME_HANDLERS)
    table = library.offset_of(frames.handlers)
    spans = np.stack([rest, record + frames.size, table, table + table_sizes], axis=1).tolist()
    texts = _hashes(data[a:b].rstrip(b"\0") + data[c:d] for a, b, c, d in spans)
    at, sums = frames.code - library.starts[owners], np.zeros(len(library), np.uint64)
    np.add.at(sums, owners, _mix(at, frames.code_size, frames.common, table_sizes, texts))
    return sums[functions]


def _hashes(texts: Iterable[bytes | memoryview]) -> Hashes:
    return np.frombuffer(b"".join([hashlib.sha256(text).digest()[:8] for text in texts]), np.uint64)


def _mix(*columns: Rows) -> Hashes:
    """A 64-bit hash of each row: SplitMix64's last step, after each column is added."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= np.uint64(factor)
    return mixed
