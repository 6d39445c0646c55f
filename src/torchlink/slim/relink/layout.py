"""Which bytes of a library go into the object, and where.

Kept pieces are packed side by side, in their old order. Those whose distance matters stay
together, as a *run*: the two ends of a short branch, and data with all that a pointer near it may
mean.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.elf import tables
from torchlink.formats.elf.reader import Section
from torchlink.formats.elf.tables import Flags, Numbers, Rows
from torchlink.slim.analysis import references
from torchlink.slim.library import Library, within
from torchlink.slim.relocations import Kind
from torchlink.slim.x86_64.stubs import FUNCTION_ALIGNMENT, TRAP, WIDEST_ALIGNMENT

_CUT = (".rodata", ".data.rel.ro")
"""Other sections of data are small, and stay whole."""
_HUGE = 1 << 20
"""An object of more bytes is not kept for a pointer that merely lies on the same page."""
_LONG_NAME, _LOCAL_NAME = 128, 32
"""A local type's name of more bytes than the first is cut to the second."""


class Packed(NamedTuple):
    """What is left of one section."""

    original: Section
    data: NDArray[np.uint8]


class Layout(NamedTuple):
    """The arrays are by piece."""

    sections: list[Packed]
    """The code comes first."""
    section: Numbers
    """The index in `sections`, or -1 for a piece that is left out."""
    shift: Numbers
    """What turns an old address into an offset in the new section."""


def lay_out(library: Library, indexed: Numbers, live: Flags, used: Rows) -> Layout:
    """`indexed` are the pieces that an address may overshoot, and `used` the live relocations."""
    follows = _joined(library, indexed, live, used)
    kept = live & ~library.is_mkl | follows | np.roll(follows, -1)
    layout = Layout([], np.full(len(library), -1), np.zeros(len(library), np.int64))
    for section in (library.text, *library.object_sections()):
        inside = within(library.starts, section)
        if section is not library.text and not section.name.startswith(_CUT):
            kept[inside] = True
        pieces = np.flatnonzero(inside & kept)
        if len(pieces) or section is library.text:
            layout.section[pieces] = len(layout.sections)
            data = _pack(library, section, pieces, follows, layout.shift)
            layout.sections.append(Packed(section, data))
    return layout


def _joined(library: Library, indexed: Numbers, live: Flags, used: Rows) -> Flags:
    """The pieces that must follow the one before them."""
    short = used[used["kind"] == Kind.SHORT]
    loose = used.compress(references.may_overshoot(library, used))
    targets, index = np.unique(loose["target"].astype(np.int64), return_index=True)
    homes = loose["piece"][index]
    first, last = homes.copy(), homes.copy()
    for section in library.object_sections():
        near = indexed[within(library.starts[indexed], section)]
        mine = np.flatnonzero(within(library.starts[homes], section))
        is_string = library.is_strings[homes[mine]]
        reach = np.where(is_string, references.SMALL_OVERSHOOT, references.OVERSHOOT)
        a, b = references.nearby(library, near, targets[mine], reach)
        # Only the first and the last in reach can be huge.
        closest = references.nearby(library, near, targets[mine], references.SMALL_OVERSHOOT)
        is_huge = np.append(library.sizes[near] > _HUGE, False)
        a += is_huge[a] & (a < closest[0])
        b -= is_huge[b - 1] & (b > closest[1])
        mine, a, b = mine[a < b], a[a < b], b[a < b]
        first[mine] = np.minimum(homes[mine], near[a])
        last[mine] = np.maximum(homes[mine], near[b - 1])
    runs_on = np.flatnonzero(library.runs_on & live & ~library.is_mkl)
    ends = np.array([short["source"], short["piece"]])
    first = np.concatenate([first, ends.min(axis=0), runs_on])
    last = np.concatenate([last, ends.max(axis=0), runs_on + 1])
    size = len(library) + 1
    open_runs = np.bincount(first + 1, minlength=size) - np.bincount(last + 1, minlength=size)
    return np.asarray(np.cumsum(open_runs)[:-1] > 0)


def _pack(
    library: Library, section: Section, pieces: Numbers, follows: Flags, shift: Numbers
) -> NDArray[np.uint8]:
    """Copy the pieces of one section, and note in `shift` how far each has moved."""
    is_code = section is library.text
    shortened = _long_local_names(library, pieces, follows)
    begins = (np.diff(pieces, prepend=-2) != 1) | np.roll(shortened, 1)
    if is_code:
        begins |= ~follows[pieces]
    first = np.flatnonzero(begins)
    starts = library.starts[pieces[first]]
    ends = np.where(shortened, library.starts[pieces] + _LOCAL_NAME, library.ends[pieces])
    last_bytes = ends[shortened] - 1
    ends = ends[np.append(first[1:], len(pieces))[: len(first)] - 1]
    alignments = np.maximum.reduceat(_alignments(library, section, pieces), first)
    size, places = 0, []
    for start, end, alignment in zip(
        starts.tolist(), ends.tolist(), alignments.tolist(), strict=True
    ):
        size += (start - size) % alignment
        places.append(size)
        size += end - start
    shift[pieces] = (np.array(places, np.int64) - starts)[np.cumsum(begins) - 1]
    packed = np.full(size, TRAP if is_code else 0, np.uint8)
    if section.type != tables.SHT_NOBITS:
        data, file = packed.data, memoryview(library.elf.data)
        to_file = section.offset - section.address
        for place, start, end in zip(places, starts.tolist(), ends.tolist(), strict=True):
            data[place : place + end - start] = file[start + to_file : end + to_file]
    packed[last_bytes + shift[pieces[shortened]]] = 0
    return packed


def _long_local_names(library: Library, pieces: Numbers, follows: Flags) -> Flags:
    """The names of types that only one source file knows, such as a lambda's, where they are long.

    Such a name starts with `*`, which says that its address is compared and not its text.
    """
    found = library.is_class_data[pieces] & (library.sizes[pieces] > _LONG_NAME)
    found &= within(library.starts[pieces], library.sections[".rodata"]) & ~follows[pieces + 1]
    file = np.frombuffer(library.elf.data, np.uint8)
    found[found] = file[library.offset_of(library.starts[pieces[found]])] == ord("*")
    return np.asarray(found)


def _alignments(library: Library, section: Section, pieces: Numbers) -> Numbers:
    """Each piece keeps its old address modulo this."""
    if section is not library.text:
        of_class = 8 if section.flags & tables.SHF_WRITE else 1
        return np.where(library.is_class_data[pieces], of_class, max(section.alignment, 1))
    special = [library.is_assembly[pieces], library.is_cold[pieces]]
    return np.select(special, [WIDEST_ALIGNMENT, 1], FUNCTION_ALIGNMENT)
