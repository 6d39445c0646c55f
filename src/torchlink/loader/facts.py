"""What goes wrong in a load, as plain values. A log yields the same kinds."""

from typing import Literal, NamedTuple

MISALIGNED = "ELF load command address/offset not page-aligned"
"""The reason of an `UnusableLibrary` whose segments cannot be mapped, in glibc's words."""
FOREIGN_ABI, FOREIGN_ABI_VERSION = "ELF file OS ABI invalid", "ELF file ABI version invalid"
"""Those of one whose header names another operating system."""
REPEATED_RUN_PATH, REPEATED_DYLIB = "duplicate LC_RPATH", "duplicate linked dylib"
"""In dyld's words, which go on with the path in single quotes."""


class MissingLibrary(NamedTuple):
    """A library that was asked for and not found."""

    name: str
    needed_by: str | None = None
    searched: tuple[str, ...] = ()
    """The folders that were tried, in order."""
    stage: Literal["load", "call", "link"] = "load"
    """`call`: opened by name, or delay-loaded, while the program runs."""
    nearby_copy: str | None = None
    """A copy off the search path, which the model loaded in order to go on."""


class MissingSymbol(NamedTuple):
    """A symbol that nothing supplies."""

    name: str
    """Mangled where that is known, spelled as `Import.name` is; else as the linker printed it."""
    needed_by: str | None = None
    library: str | None = None
    """The library that should supply it: a path if it was found, else its name."""
    version: str | None = None
    stage: Literal["load", "call", "link"] = "load"
    """`call`: bound lazily, so the load succeeds and the first call fails."""


class MissingVersion(NamedTuple):
    """A symbol version, such as `GLIBC_2.32`, that the library found does not define."""

    version: str
    library: str
    needed_by: str | None = None


class WrongArchitecture(NamedTuple):
    """A library for another CPU, where no fitting one was found."""

    path: str
    found: str | None = None
    wanted: str | None = None
    needed_by: str | None = None


class UnusableLibrary(NamedTuple):
    """A file that has the right name and is not a library: truncated, text, or a program."""

    path: str
    reason: str
    needed_by: str | None = None


class ExecutableStack(NamedTuple):
    """An opened library that asks for an executable stack."""

    path: str
    refused: bool = True
    """False under a glibc before 2.41, which still grants it."""


class StaticTlsFull(NamedTuple):
    """An opened library whose thread-local data must have a fixed place, and gets none."""

    path: str
    size: int
    taken: int
    """The bytes that other opened libraries want."""
    reserve: int
    optional: int | None
    """The `glibc.rtld.optional_static_tls` that makes room. None where that cannot help."""
    alone: bool
    """It fails even if nothing else was opened before."""


LoadFact = (
    MissingLibrary
    | MissingSymbol
    | MissingVersion
    | WrongArchitecture
    | UnusableLibrary
    | ExecutableStack
    | StaticTlsFull
)
