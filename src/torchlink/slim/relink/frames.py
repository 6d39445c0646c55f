"""The unwind records and exception tables of the kept functions, for an object."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.arrays import distinct, gathered
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags, Frames, Numbers
from torchlink.formats.objects.elf_writer import as_bytes
from torchlink.slim.library import Library


class Unwinding(NamedTuple):
    """The two sections, and their relocations. A place is an offset in `records`."""

    records: NDArray[np.uint8]
    handlers: NDArray[np.uint8]
    code_places: Numbers
    code: Numbers
    """The old address of each record's function."""
    handler_places: Numbers
    handler_offsets: Numbers
    personality_places: Numbers
    personalities: Numbers
    """The old address of the pointer to the routine that reads the exception tables."""
    old_tables: Numbers
    table_shifts: Numbers

    def moved(self, addresses: Numbers) -> Numbers:
        """Where these old addresses of exception tables lie in `handlers`."""
        return (
            addresses + self.table_shifts[np.searchsorted(self.old_tables, addresses, "right") - 1]
        )


def personalities(library: Library) -> Numbers:
    """The addresses that the unwind records of any code but MKL's name. Those pieces must stay."""
    own = ~library.is_mkl[library.frame_owners]
    return _commons(library, distinct(library.frames.common[own]))[2]


def _commons(library: Library, places: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """Of these CIEs: the sizes; and the places and targets of their personality pointers."""
    section = library.sections[".eh_frame"]
    data = tables.contents(library.elf, section)
    commons = [tables.read_common(data, place) for place in places.tolist()]
    within = np.array([common.personality for common in commons], np.int64)
    pointers = (places + within)[within != 0]
    sizes = np.array([common.size for common in commons], np.int64)
    return sizes, pointers, section.address + pointers + tables.words(data)[pointers]


def unwinding(library: Library, live: Flags) -> Unwinding:
    """Those of the live code."""
    kept = (live & library.is_code & ~library.is_mkl)[library.frame_owners]
    frames = Frames(*(column[kept] for column in library.frames))
    shared = distinct(frames.common)
    common_sizes, pointers, targets = _commons(library, shared)
    old, sizes = np.concatenate([shared, frames.place]), np.concatenate([common_sizes, frames.size])
    new = np.cumsum(sizes) - sizes
    offsets = library.sections[".eh_frame"].offset + old
    records = as_bytes(gathered(library.elf.data, offsets, offsets + sizes))
    places = new[len(shared) :]
    pointers = pointers + (new - old)[np.searchsorted(shared, pointers, "right") - 1]
    has_table = frames.handlers != 0
    table_places = places[has_table] + tables.FRAME_HANDLERS
    if len(places):
        words = tables.words(records)
        words[places + 4] = places + 4 - new[np.searchsorted(shared, frames.common)]
        words[np.concatenate([pointers, table_places, places + tables.FRAME_CODE])] = 0

    starts, index = np.unique(frames.handlers[has_table], return_index=True)
    table_sizes = library.handler_sizes[kept][has_table][index]
    offsets = library.offset_of(starts)
    handlers = as_bytes(gathered(library.elf.data, offsets, offsets + table_sizes))
    shifts = np.cumsum(table_sizes) - table_sizes - starts
    table_offsets = (starts + shifts)[np.searchsorted(starts, frames.handlers[has_table])]
    return Unwinding(
        records, handlers, places + tables.FRAME_CODE, frames.code, table_places, table_offsets,
        pointers, targets, starts, shifts,
    )  # fmt: skip
