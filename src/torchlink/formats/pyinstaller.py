"""The archive that PyInstaller puts at the end of a program, its launcher."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.base.text import file_name
from torchlink.formats.files import map_file

COOKIE = b"MEI\014\013\012\013\016"
"""It starts the archive's last record."""
_LAST_RECORD = "!8xIII4x64s"
"""The archive's size, the offset and size of its table, and the name of Python's library."""
_ENTRY = "!I13xc"
"""An entry of that table: its size and its type. Its name follows."""
_TAIL = 1 << 17
"""Room for what may follow the archive: a signature, or ELF's section headers."""
_CONTENTS_OPTION = "pyi-contents-directory "
_DAMAGED = "its PyInstaller archive is damaged"


class Launcher(NamedTuple):
    """What a frozen program says of itself."""

    path: str
    contents: str
    """The folder with its libraries and packages: `_internal`, or before PyInstaller 6 its own."""
    python_library: str
    """The name of the file there that it opens first."""
    one_file: bool
    """Whether that folder is in the archive instead, and is unpacked at each start."""
    has_torch: bool
    """Whether torch's Python modules are in the archive."""


def read_launcher(path: str) -> Launcher | None:
    """None for any other file."""
    data = map_file(path)
    record = data.rfind(COOKIE, max(0, len(data) - _TAIL))
    end = record + struct.calcsize(_LAST_RECORD)
    if record < 0 or end > len(data):
        return None
    size, offset, length, library = struct.unpack(_LAST_RECORD, data[record:end])
    start = end - size
    if start < 0 or start + offset + length != record:
        return None  # a file that only mentions those bytes
    entries = list(_entries(path, data[start + offset : record]))
    options = (name for kind, name in entries if kind == b"o")
    stated = next((name for name in options if name.startswith(_CONTENTS_OPTION)), "")
    contents = stated.removeprefix(_CONTENTS_OPTION)
    if contents == os.pardir or file_name(contents) != contents:
        raise FileError(path, _DAMAGED)
    folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path)
    return Launcher(
        path,
        os.path.abspath(os.path.join(folder, contents)),
        _text(library),
        any(kind == b"b" for kind, _ in entries),
        data.find(b"torch.serialization", start) >= 0,
    )


def _entries(path: str, table: bytes) -> Iterator[tuple[bytes, str]]:
    at, header = 0, struct.calcsize(_ENTRY)
    while at + header <= len(table):
        size, kind = struct.unpack_from(_ENTRY, table, at)
        if size < header:
            raise FileError(path, _DAMAGED)
        yield kind, _text(table[at + header : at + size])
        at += size


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")
