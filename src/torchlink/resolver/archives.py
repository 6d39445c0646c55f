"""Reading what a published wheel or source archive needs of torch. Nothing in it is run."""

import itertools
import lzma
import os
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, cast

from torchlink.base.errors import FileError
from torchlink.base.output import scratch_folder
from torchlink.base.text import file_name
from torchlink.formats.binary import Binary
from torchlink.formats.files import kind_of, read_binary
from torchlink.formats.folders import is_compiled
from torchlink.formats.wheel import MAX_MEMBERS, MAX_RATIO, MAX_UNPACKED, installed_name
from torchlink.libtorch import names
from torchlink.libtorch.profile import Profile, profile_of
from torchlink.libtorch.releases.package_files import PackageFiles
from torchlink.packages.requirements import Machine
from torchlink.resolver import source_files
from torchlink.resolver.remote_file import FIRST_STEP, Ranges

DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
    OverflowError,
    struct.error,
)
"""What reading a damaged archive raises."""
LARGEST_TEXT = 8 << 20
_VENDORED = re.compile(r"(?:\.libs|\.dylibs)/")
_MOST_SOURCE_FILES = 64


def metadata_in(archive: zipfile.ZipFile) -> str:
    """The text of a wheel's `METADATA`."""
    found = [
        name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
    ]
    if not found:
        raise ValueError("it has no METADATA")
    return text_in(archive, found[0])


def profile_in(archive: zipfile.ZipFile, machine: Machine) -> Profile | None:
    """Only a wheel's own libraries are read: not NVIDIA's, nor a repair tool's copies."""
    members = [member for member in archive.infolist() if is_compiled(member.filename)]
    size = sum(member.file_size for member in members)
    most = max(64 << 20, MAX_RATIO * sum(member.compress_size for member in members))
    if len(archive.infolist()) > MAX_MEMBERS or size > min(most, MAX_UNPACKED):
        raise ValueError("it unpacks to far more than any real wheel does")
    libraries = {}
    with scratch_folder() as folder:
        own = (member for member in members if _is_own(member.filename))
        for number, member in enumerate(_in_turn(archive, own)):
            name = member.filename
            path = os.path.join(
                folder, str(number), re.sub(r"[^\w.+-]", "_", file_name(name))[-200:]
            )
            if binary := _unpacked(archive, member, path, machine):
                libraries[installed_name(name)] = binary
        scripts = [member for member in archive.infolist() if member.filename.endswith(".py")]
        files = PackageFiles(libraries, lambda: _texts_in(archive, scripts))
        return profile_of(files, (file_name(member.filename) for member in members))


def text_in(archive: zipfile.ZipFile, name: str) -> str:
    return next(_texts_in(archive, [archive.getinfo(name)]))


def _texts_in(archive: zipfile.ZipFile, members: Iterable[zipfile.ZipInfo]) -> Iterator[str]:
    for member in _in_turn(archive, members):
        with archive.open(member) as file:
            yield _text(file)


def _is_own(name: str) -> bool:
    return not (_VENDORED.search(name) or names.is_nvidia(name) or names.stem(name) in names.CORE)


def _in_turn(
    archive: zipfile.ZipFile, members: Iterable[zipfile.ZipInfo]
) -> Iterator[zipfile.ZipInfo]:
    """Each, to be read at once. Neighbours share requests, which do not run on past the last."""
    groups: list[list[zipfile.ZipInfo]] = []
    for member in members:
        if not groups or abs(member.header_offset - _end_of(groups[-1][-1])) >= FIRST_STEP:
            groups.append([])
        groups[-1].append(member)
    for group in groups:
        if isinstance(file := cast(object, archive.fp), Ranges):
            file.stop = _end_of(group[-1])
        yield from group


def _end_of(member: zipfile.ZipInfo) -> int:
    """With room for its header."""
    return member.header_offset + member.compress_size + len(member.filename) + 128


def _unpacked(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: str, machine: Machine
) -> Binary | None:
    """An ELF file is unpacked only as far as a loader maps it, without its debug information."""
    os.makedirs(os.path.dirname(path))
    with archive.open(member) as source, open(path, "wb") as target:
        target.write(start := source.read(4096))
        if kind_of(start) not in ("elf", "pe", "macho"):
            return None  # such as a linker script, or a link that was stored as text
        end = min(_mapped_size(start) or member.file_size, member.file_size)
        while target.tell() < end and (piece := source.read(min(end - target.tell(), 1 << 18))):
            target.write(piece)
    try:
        binary = read_binary(path, machine.cpu)
    except FileError as error:
        raise ValueError(f"{member.filename}: {error.reason}") from error
    return binary if (binary.platform, binary.kind) == (machine.platform, "library") else None


def _mapped_size(start: bytes) -> int | None:
    if not start.startswith(b"\x7fELF\2\1") or len(start) < 64:
        return None
    offset, number = struct.unpack_from("<Q16xH", start, 32)
    if offset + 56 * number > len(start):
        return None
    headers = struct.iter_unpack("<8xQ16xQ16x", start[offset : offset + 56 * number])
    return max((at + size for at, size in headers), default=None)


def source_metadata(file: IO[bytes], name: str) -> str:
    """What a source archive states of itself, in the form of a wheel's `METADATA`."""
    return source_files.metadata(source_files_in(file, name))


def builds_with_torch(file: IO[bytes], name: str) -> bool:
    """Whether the build files of a source archive compile something against torch."""
    return source_files.builds_with_torch(source_files_in(file, name))


def source_files_in(file: IO[bytes], name: str) -> dict[str, str]:
    file.seek(0)
    found: dict[str, str] = {}

    def is_wanted(member: str) -> bool:
        has_room = len(found) < _MOST_SOURCE_FILES or "/" not in _below_top(member)
        return has_room and bool(source_files.WANTED.fullmatch(_below_top(member)))

    if name.endswith(".zip"):
        with zipfile.ZipFile(file) as zipped:
            for path in filter(is_wanted, zipped.namelist()[:MAX_MEMBERS]):
                found[_below_top(path)] = text_in(zipped, path)
        return found
    with tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in itertools.islice(archive, MAX_MEMBERS):
            if member.isfile() and is_wanted(member.name) and (text := archive.extractfile(member)):
                found[_below_top(member.name)] = _text(text)
    return found


def _below_top(member: str) -> str:
    return member.removeprefix("./").partition("/")[2]


def _text(file: IO[bytes]) -> str:
    return file.read(LARGEST_TEXT).decode(errors="replace").replace("\r\n", "\n")
