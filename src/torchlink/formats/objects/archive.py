"""`ar` archives: static libraries of every platform, and Windows' import libraries."""

import functools
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from torchlink.base.errors import FileError
from torchlink.formats.binary import DAMAGE, MAX_SYMBOLS, Bytes
from torchlink.formats.bounded import MAX_GROWTH
from torchlink.formats.files import kind_of, map_file
from torchlink.formats.pe import coff

MAX_MEMBERS = 1 << 20
"""An import library has one for each export: `torch_cpu.lib` has some 60,000."""
MAX_MEMBER_NAME = 4096

_HEADER = struct.Struct("16s32x10s2s")
_INDEXES = {
    b"/": ">I",
    b"/SYM64/": ">Q",
    b"__.SYMDEF": "<I",
    b"__.SYMDEF SORTED": "<I",
    b"__.SYMDEF_64": "<Q",
    b"__.SYMDEF_64 SORTED": "<Q",
}
_OTHER_TABLES = (b"//", b"/<ECSYMBOLS>/", b"/<HYBRIDMAP>/", b"/<XFGHASHMAP>/")


class Member(NamedTuple):
    """One file of an archive. Names may repeat; `header` does not."""

    name: str
    header: int
    """The offset of its header, by which the symbol index refers to it."""
    offset: int
    """Where its bytes start in the archive. In a thin archive they are in another file."""
    size: int
    nested_in: str | None = None
    """The ordinary archive that holds it, where a thin archive refers to that one's members."""


def read_archive(path: str) -> "Archive":
    """The GNU, BSD, COFF or thin archive at `path`."""
    data = map_file(path)
    if kind_of(data) != "archive":
        raise FileError(path, "is not a static or import library")
    return Archive(path, data)


class Archive:
    """A mapped archive. The members' headers are read at once; the rest when it is asked for."""

    def __init__(self, path: str, data: Bytes) -> None:
        self.path = path
        self.data = data
        self.thin = data[:8] == b"!<thin>\n"
        self._tables: dict[bytes, bytes] = {}
        self._inner: dict[str, dict[int, Member]] = {}
        with self._reading():
            self.members = list(self._read_members())
            """In order, without the symbol index and the table of long names."""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except DAMAGE as error:
            raise FileError(self.path, "truncated or damaged archive") from error

    def _read_members(self) -> Iterator[Member]:
        data, header, room = self.data, 8, MAX_GROWTH * len(self.data)
        for _ in range(MAX_MEMBERS):
            if header >= len(data):
                return
            name, digits, end = _HEADER.unpack_from(data, header)
            name, offset, size = name.rstrip(), header + _HEADER.size, int(digits)
            if name.startswith(b"#1/") and name[3:].isdigit():
                length = min(int(name[3:]), MAX_MEMBER_NAME)
                name = data[offset : offset + length].rstrip(b"\0")
                offset, size = offset + length, size - length
            is_table = name in _INDEXES or name in _OTHER_TABLES
            after = offset if self.thin and not is_table else offset + size
            if end != b"`\n" or size < 0 or after > len(data):
                raise ValueError("a member does not fit")
            if not is_table:
                reference, _, origin = name.partition(b":") if self.thin else (name, b"", b"")
                member = Member(self._member_name(name), header, offset, size)
                if name.startswith(b"/") and origin:
                    member = self._nested(self._member_name(reference), header, origin)
                if (room := room - len(member.name)) < 0:
                    raise ValueError("names overlap")
                yield member
            elif name not in self._tables:  # COFF has a second index, which repeats the first.
                self._tables[name] = data[offset:after]
            header = after + after % 2
        raise FileError(self.path, f"has more than {MAX_MEMBERS:,} members, the limit")

    def _member_name(self, name: bytes) -> str:
        # GNU ar leaves the `/` of a 15-letter name at the end of a thin archive's reference.
        if name.startswith(b"/") and (digits := name[1:].rstrip(b" /")).isdigit():
            start = int(digits)
            text = self._tables[b"//"][start : start + MAX_MEMBER_NAME]
            name = text.partition(b"\n")[0].partition(b"\0")[0]
        return name.removesuffix(b"/").decode(errors="surrogateescape")

    def _nested(self, name: str, header: int, origin: bytes) -> Member:
        """GNU ar writes `/NAME:OFFSET` for a member of an ordinary archive in a thin one."""
        path = os.path.join(os.path.dirname(self.path), name)
        if path not in self._inner:
            data = map_file(path)
            if data[:8] != b"!<arch>\n":
                raise FileError(
                    self.path, f"refers to members of `{name}`, which is not an archive"
                )
            self._inner[path] = {member.header: member for member in Archive(path, data).members}
        return self._inner[path][int(origin.rstrip(b" /"))]._replace(header=header, nested_in=path)

    def file_of(self, member: Member) -> str:
        """The file in which a member's bytes lie."""
        own = os.path.join(os.path.dirname(self.path), member.name) if self.thin else self.path
        return member.nested_in or own

    def contents(self, member: Member) -> memoryview:
        """A member's bytes, not copied. That of a thin archive holds a file open while it lives."""
        data = map_file(self.file_of(member)) if self.thin else self.data
        if self.thin and not member.nested_in:
            return memoryview(data)
        return memoryview(data)[member.offset : member.offset + member.size]

    @functools.cached_property
    def index(self) -> list[tuple[str, Member]]:
        """The symbol index in its own order, repeats included; empty if `ranlib` never ran.

        The names are as the object files spell them: Mach-O's keep their underscore.
        """
        name = next((name for name in self._tables if name in _INDEXES), None)
        if name is None:
            return []
        by_header = {member.header: member for member in self.members}
        read = _gnu_index if name.startswith(b"/") else _bsd_index
        with self._reading():
            entries = read(self._tables[name], _INDEXES[name])
            return [(s.decode(errors="surrogateescape"), by_header[at]) for s, at in entries]

    @functools.cached_property
    def _import_members(self) -> dict[Member, str]:
        """The members that stand for a DLL or one of its exports, with that DLL's name."""
        if self.thin:
            return {}
        with self._reading():
            names = (coff.imported_dll(self.data, m.offset, m.size) for m in self.members)
            return {m: dll for m, dll in zip(self.members, names, strict=True) if dll is not None}

    @functools.cached_property
    def dlls(self) -> tuple[str, ...]:
        """The DLLs that a program comes to need by linking it."""
        return tuple(filter(None, dict.fromkeys(self._import_members.values())))

    @property
    def kind(self) -> Literal["static", "import"]:
        """`import` when it holds no code of its own. A static library may hold imports too."""
        return (
            "import" if self.dlls and len(self._import_members) == len(self.members) else "static"
        )

    @functools.cached_property
    def symbols(self) -> frozenset[str]:
        """What a program can take from it. Imports read as the DLL exports them, less `__imp_`."""
        if self.kind == "static":
            return frozenset(name.removeprefix("__imp_") for name, _ in self.index)
        return frozenset(name[6:] for name, _ in self.index if name.startswith("__imp_"))


def _gnu_index(table: bytes, word: str) -> Iterator[tuple[bytes, int]]:
    size, (number,) = struct.calcsize(word), struct.unpack_from(word, table)
    if number > MAX_SYMBOLS:
        raise ValueError("too many symbols")
    offsets = struct.unpack_from(f">{number}{word[1]}", table, size)
    return zip(table[size * (number + 1) :].split(b"\0", number)[:number], offsets, strict=True)


def _bsd_index(table: bytes, word: str) -> Iterator[tuple[bytes, int]]:
    size, (length,) = struct.calcsize(word), struct.unpack_from(word, table)
    names, room = table[2 * size + length :], MAX_GROWTH * len(table)
    for start, header in struct.iter_unpack(word + word[1], table[size : size + length]):
        name = names[start : names.index(0, start)]
        if (room := room - len(name)) < 0:
            raise ValueError("names overlap")
        yield name, header
