"""The names in an object: what it offers, and what it leaves to the linker to find.

Code that the loader bound by name is bound at once, unless another file has a use for the name.
Variables keep their names, because every file in the process must mean the same one.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags, Numbers, Rows
from torchlink.slim.library import Library
from torchlink.slim.relocations import NOWHERE


class Exports(NamedTuple):
    """The arrays are by row of `.dynsym`."""

    piece: Numbers
    defined: Flags
    """Whether the object defines it as a global symbol."""
    by_name: Flags
    """Whether references to it are left to the linker."""


def choose_exports(library: Library, live: Flags, used: Rows, wanted: Collection[str]) -> Exports:
    """`wanted` are the names that other files use."""
    rows, names = library.exports
    own = (rows["section"] != 0) & (rows["section"] < 0xFF00) & (rows["info"] >> 4 != 0)
    is_thread_local = rows["info"] & 15 == tables.STT_TLS
    piece = np.where(own & ~is_thread_local, library.piece_at(rows["address"]), NOWHERE)
    in_mkl = library.is_mkl[piece]
    own &= ~in_mkl & (library.is_code[piece] | library.is_data[piece] | is_thread_local)
    is_wanted = own & np.array([name in wanted for name in names], bool)
    is_live = own & (live[piece] | is_thread_local)
    # A variable with a C name that no kept code uses may be MKL's, whose archives define it.
    is_torchs = library.is_code[piece] | [name.startswith("_Z") for name in names]
    is_torchs[used["symbol"][library.is_code[used["source"]]]] = True
    is_live &= is_torchs
    is_variable = ~library.is_code[piece] & ~library.is_class_data[piece]
    is_strong = rows["info"] >> 4 == tables.STB_GLOBAL
    shared = is_wanted | is_live & (is_variable | is_strong & ~library.is_code[piece])
    imported = (rows["section"] == 0) & (np.arange(len(rows)) > 0)
    return Exports(piece, shared | is_live & is_strong, shared | imported | in_mkl)


def mkl_names(library: Library, relocations: Rows) -> list[str]:
    """The name by which each of these relocations calls MKL."""
    return [
        library.exports.names[symbol] if symbol else _usual_name(library.names[piece])
        for symbol, piece in relocations[["symbol", "piece"]].tolist()
    ]


def _usual_name(aliases: list[str]) -> str:
    """`sgemm_` among `SGEMM`, `sgemm` and `sgemm_`; else `vmsErf` among `VMSERF` and `vmserf_`."""
    mixed = [name for name in aliases if name.lower() != name != name.upper()]
    fortran = [name for name in aliases if name.islower() and name.endswith("_")]
    return min(mixed or fortran or aliases, key=lambda name: (len(name), name))


def versions(library: Library) -> list[str]:
    """By row of `.dynsym`: `@VERSION` for an import that names one, else nothing."""
    table = library.sections.get(".gnu.version")
    rows = library.exports.rows
    if not table or table.size != 2 * len(rows):
        return [""] * len(rows)
    needs = library.elf.version_needs
    numbers = tables.contents(library.elf, table).view("<u2").tolist()
    return [f"@{needs[number].version}" if number in needs else "" for number in numbers]
