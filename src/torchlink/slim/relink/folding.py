"""Folding identical functions into one. Templates leave many, and not every linker folds them.

Two functions are identical if their bytes and unwind records are, and each pair of their
relocations leads to the same place or to identical functions. A function whose address may be
compared, which is any address held outside a virtual table, keeps its own.
"""

import numpy as np

from torchlink.formats.arrays import distinct
from torchlink.formats.elf.tables import Flags, Numbers, Rows
from torchlink.slim.analysis.contents import Hashes, mix
from torchlink.slim.library import Library
from torchlink.slim.relocations import NOWHERE, Kind


def twins(
    library: Library, hashes: Hashes, live: Flags, used: Rows, by_name: Flags, apart: Numbers
) -> Numbers:
    """For each piece, the copy that is kept in its place.

    `used` are the live pieces' relocations, `by_name` those that the linker binds, and `apart` the
    pieces that must keep their own copies.
    """
    kind, source, target = used["kind"], used["source"], used["piece"]
    runs_it = np.isin(kind, (Kind.BRANCH, Kind.CASE, Kind.CALL_SLOT))
    compared = (target != NOWHERE) & ~runs_it & ~library.is_class_data[source]
    is_tied = (target != NOWHERE) & np.isin(kind, (Kind.SHORT, Kind.CASE, Kind.CATCH))
    foldable = live & library.is_code & ~library.is_assembly
    foldable[target[compared]] = foldable[apart] = foldable[source[is_tied]] = False
    pieces = np.flatnonzero(foldable)

    # All functions with the same contents start as one kind, which their targets then split.
    identity = np.arange(len(library), dtype=np.uint64)
    identity[pieces] = hashes[pieces]
    _, kind, alike = np.unique(identity[pieces], return_inverse=True, return_counts=True)
    foldable[pieces] = alike[kind] > 1
    pieces, mine = np.flatnonzero(foldable), foldable[source]
    relocations, by_name = used.compress(mine), by_name[mine]
    inside = (relocations["piece"] != NOWHERE) & ~by_name
    offset = relocations["target"] - np.where(inside, library.starts[relocations["piece"]], 0)
    place = relocations["place"] - library.starts[relocations["source"]]
    fixed = mix(
        place, relocations["kind"], relocations["in_slot"], offset, relocations["symbol"] * by_name
    )
    kinds = 0
    while (count := len(distinct(identity[pieces]))) != kinds:
        kinds, sums = count, np.zeros(len(library), np.uint64)
        np.add.at(sums, relocations["source"], mix(fixed, identity[relocations["piece"]] * inside))
        identity[pieces] = mix(identity[pieces], sums[pieces])
    _, first, kind = np.unique(identity[pieces], return_index=True, return_inverse=True)
    found = np.arange(len(library))
    found[pieces] = pieces[first][kind]
    return found
