"""Opening a file, and telling by its first bytes what it is."""

import mmap
import os
import stat
import sys
from typing import Literal

from torchlink.base.errors import FileError, raise_if_machine_failed
from torchlink.base.log import debug
from torchlink.formats.binary import Binary, Bytes

Kind = Literal["elf", "pe", "macho", "archive", "zip", "other"]

_MAGIC: dict[bytes, Kind] = {
    b"\x7fELF": "elf",
    b"MZ": "pe",
    b"\xcf\xfa\xed\xfe": "macho",
    b"\xce\xfa\xed\xfe": "macho",
    b"\xca\xfe\xba\xbe\0\0\0": "macho",
    b"\xca\xfe\xba\xbf\0\0\0": "macho",
    b"!<arch>\n": "archive",
    b"!<thin>\n": "archive",
    b"PK\x03\x04": "zip",
}


def map_file(path: str) -> mmap.mmap:
    """A regular file's bytes, mapped read-only. No descriptor stays open: a scan maps thousands."""
    try:
        status = os.stat(path)
        debug("reading %s", path)
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
            raise FileError(path, f"is {what}, not a file")
        if not status.st_size:
            raise FileError(path, "the file is empty")
        with open(path, "rb", buffering=0) as file:
            return _map(file.fileno(), path)
    except OSError as error:
        raise_if_machine_failed(error, path)
        raise FileError.from_os(path, error) from error
    except ValueError as error:
        raise FileError(path, "not a valid file name") from error


def _map(descriptor: int, path: str) -> mmap.mmap:
    if sys.platform == "win32":  # it keeps a handle, of which a process may have millions
        from torchlink.base.mappings import track

        return track(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), path)
    if sys.version_info >= (3, 13):
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ, trackfd=False)
    from torchlink.formats.c_mapping import map_untracked

    return map_untracked(descriptor)


def kind_of(data: Bytes) -> Kind:
    """What the first bytes say."""
    start = data[:8]
    return next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), "other")


def read_binary(path: str, machine: str | None = None) -> Binary:
    """The program or shared library at `path`. `machine` picks a slice of a universal file."""
    data = map_file(path)
    kind = kind_of(data)
    if kind == "elf":
        from torchlink.formats.elf.reader import Elf

        return Elf(path, data)
    if kind == "pe":
        from torchlink.formats.pe.reader import Pe

        return Pe(path, data)
    if kind == "macho":
        from torchlink.formats.macho.reader import MachO

        return MachO(path, data, machine)
    raise FileError(path, what_else(data))


def what_else(data: Bytes) -> str:
    """Why these bytes are not a program or shared library."""
    start = data[:512]
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the file itself; run `git lfs pull`"
    if kind_of(data) == "archive":
        return "is a static or import library, not a program or shared library"
    if kind_of(data) == "zip":
        return "is a zip archive, not a program or shared library"
    if start.startswith(b"#!"):
        return "is a script, not a compiled program or library"
    if b"\0" not in start:
        return "is a text file, not a compiled program or library"
    return "is not an ELF, PE or Mach-O binary"
