"""The `TORCH_LIBRARY` blocks of a library, and the calls by which they register an operator."""

import re
from typing import NamedTuple

from torchlink.formats.elf.tables import Rows
from torchlink.slim.library import Library
from torchlink.slim.relocations import NOWHERE, Kind
from torchlink.slim.x86_64 import arguments

REGISTERS = re.compile(r"^_ZNR?5torch7Library\d_?(?:(def)|impl|fallback)[EI]")
"""The methods of `torch::Library` that register something. The group is set for a schema."""

_NAME = re.compile(r"L(\d+)(TORCH_LIBRARY_\w+)")
_PARTS = re.compile(
    r"TORCH_LIBRARY_(?:IMPL_(?:static_)?init_(\w+)_([A-Z][A-Za-z0-9]*)_\d+"
    r"|FRAGMENT_(?:static_)?init_(\w+)_\d+|(?:static_)?init_(\w+))"
)


class Block(NamedTuple):
    """What the name of a block says."""

    namespace: str
    key: str | None
    """The dispatch key of a `TORCH_LIBRARY_IMPL`. None for a block that defines operators."""


class Registration(NamedTuple):
    """One call of a method in `REGISTERS`."""

    source: int
    place: int
    method: int
    defines: bool
    operator: str | None
    """Its family, if that is seen for sure, and is in `aten`."""


def block_of(symbol: str) -> Block | None:
    """For a block's function, or the variable whose constructor runs it."""
    name = _NAME.search(symbol)
    parts = name and _PARTS.fullmatch(name[2][: int(name[1])])
    return Block(parts[1] or parts[3] or parts[4], parts[2]) if parts else None


def registrations(
    library: Library, rows: Rows, spelled: dict[int, str], bound: dict[int, str]
) -> list[Registration]:
    """Those of one function, whose relocations are `rows`, in order of place.

    `spelled` is the operator for the address of a name or a schema, and `bound` that for a copy
    of a method into which the compiler has put the name.
    """
    found = []
    names: list[tuple[int, str]] = []
    columns = ["source", "place", "target", "piece", "kind"]
    for source, place, target, piece, kind in rows[columns].tolist():
        if kind == Kind.ADDRESS and target in spelled:
            names.append((place, spelled[target]))
        elif kind in (Kind.BRANCH, Kind.CALL_SLOT):
            if piece != NOWHERE and (method := REGISTERS.match(library.name(piece))):
                passed = (n for at, n in names if arguments.is_second_argument(library, at, place))
                operator = (bound.get(piece) or next(passed, None)) if kind == Kind.BRANCH else None
                found.append(Registration(source, place, piece, bool(method[1]), operator))
            names = []
    return found
