"""The one model of a program or shared library, whatever its format."""

import functools
import mmap
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from torchlink.base.environment import Platform
from torchlink.base.errors import FileError

Bytes = bytes | mmap.mmap

MAX_NAME = 1 << 16
"""The longest symbol or library name, in bytes. torch's longest has some 3,200."""
MAX_SYMBOLS = 1 << 23
"""The most symbols in one file. `libtorch_cpu.so` exports some 75,000."""
MAX_NEEDED = 1 << 12
"""The most libraries that one file may ask for."""


class Needed(NamedTuple):
    """A library that a file asks for."""

    name: str
    optional: bool = False
    """The load goes on without it: a weak dylib, or an ELF auxiliary filter."""
    delayed: bool = False
    """Loaded at the first call into it: a delay-loaded DLL."""
    reexported: bool = False


class Import(NamedTuple):
    """A symbol that a file takes from another."""

    name: str
    """As a linker spells it, less Mach-O's leading underscore. A PE ordinal reads `#12`."""
    library: str | None = None
    """The needed library that should supply it, where the file says so."""
    version: str | None = None
    weak: bool = False
    """The load goes on without it."""
    lazy: bool = False
    """May be bound at its first call instead of at load."""


class Export(NamedTuple):
    """A symbol that a file offers."""

    name: str
    version: str | None = None
    default: bool = True
    """An import that names no version may bind to it."""
    forward: Import | None = None
    """Where it really lives: a PE forwarder or a Mach-O re-export."""


class NameTable(NamedTuple):
    """A run of names, each ended by a NUL, that can be searched without decoding it."""

    data: Bytes
    start: int
    end: int

    @classmethod
    def of(cls, names: Iterable[str]) -> "NameTable":
        """A table of these names."""
        data = "".join(f"{name}\0" for name in names).encode(errors="surrogateescape")
        return cls(data, 0, len(data))


class Binary(ABC):
    """A mapped file. Headers are read at once; symbols when they are asked for."""

    format: ClassVar[Literal["ELF", "PE", "Mach-O"]]
    platform: ClassVar[Platform]

    machine: str
    """`x86_64`, `aarch64`, `x86`, `arm`, ... under the same names for every format."""
    kind: Literal["program", "library", "object"]
    soname: str | None = None
    """The name that it gives itself: soname, DLL name or install name."""
    needed: tuple[Needed, ...] = ()
    run_paths: tuple[str, ...] = ()
    """Its own search folders, as written."""

    def __init__(self, path: str, data: Bytes) -> None:
        self.path = path
        self.data = data

    @abstractmethod
    def imports(self) -> Sequence[Import]:
        """Every symbol that the loader must find for this file."""

    @abstractmethod
    def exports(self) -> Sequence[Export]:
        """Every symbol that it offers. Slow on a large library: prefer `lookup`."""

    @abstractmethod
    def lookup(self, name: str) -> Sequence[Export]:
        """The exports of that name, found through the file's own index."""

    @functools.cached_property
    def name_table(self) -> NameTable:
        """It has every export's name, perhaps as the tail of a longer one, and may have others."""
        return self._own_name_table() or NameTable.of(export.name for export in self.exports())

    def exports_matching(self, pattern: str) -> list[str]:
        """The names of the exports that fit a regular expression, which must not match a NUL.

        It is tried at every byte of the table, so only bounded repeats keep that linear.
        """
        found = re.compile(f"({pattern})\0".encode(errors="surrogateescape"))
        names = (match[1] for match in found.finditer(*self.name_table))
        spellings = dict.fromkeys(name.decode(errors="surrogateescape") for name in names)
        return list(filter(self.lookup, spellings))

    def _own_name_table(self) -> NameTable | None:
        """The part of the file that is such a table, if there is one."""
        return None

    def mentions(self, *fragments: bytes) -> bool:
        """False only if no symbol's name holds any of these: a quick way to skip reading them."""
        return True

    def string(self, offset: int) -> str:
        """The NUL-terminated string at a file offset."""
        end = self.data.find(b"\0", offset, offset + MAX_NAME)
        if end < 0 or offset < 0:
            raise ValueError("a name has no end")
        return self.data[offset:end].decode(errors="surrogateescape")


_Reader = TypeVar("_Reader", bound=Binary)
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

DAMAGE = (struct.error, ValueError, LookupError, ArithmeticError)
"""What reading raises when a file's offsets and counts do not fit its bytes."""


def reads_file(
    method: Callable[Concatenate[_Reader, _Arguments], _Result],
) -> Callable[Concatenate[_Reader, _Arguments], _Result]:
    """Decorate a reader's method, so that damage in the file becomes a `FileError`."""

    @functools.wraps(method)
    def guarded(self: _Reader, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return method(self, *args, **kwargs)
        except DAMAGE as error:
            raise FileError(self.path, f"truncated or damaged {self.format} file") from error

    return guarded
