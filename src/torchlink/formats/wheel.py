"""Wheels and other zip archives, opened with limits and unpacked only inside a given folder."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

from torchlink.base.errors import FileError, raise_if_machine_failed
from torchlink.base.output import inside
from torchlink.formats.files import map_file, what_else

MAX_MEMBERS = 200_000
"""torch's own wheel has some 12,000."""
MAX_UNPACKED = 32 << 30
MAX_RATIO = 200
"""The most that an archive may grow, once it passes 64 MB. torch's wheels grow 4 times."""

DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError
)  # fmt: skip
"""What the decompressors raise. The `OSError` of gzip and bzip2 has no number."""
with suppress(ImportError):  # Python can be built without it
    import lzma

    DAMAGE += (lzma.LZMAError,)


@contextmanager
def open_zip(path: str) -> Iterator[zipfile.ZipFile]:
    """Open an archive. Damage met inside the block becomes a `FileError` too."""
    data = map_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > MAX_MEMBERS:
                raise FileError(path, f"has more than {MAX_MEMBERS:,} members, the limit")
            if not all(archive.namelist()):
                raise ValueError("a member has no name")
            yield archive
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise_if_machine_failed(error, path)
            raise FileError.from_os(path, error) from error
        if data[:2] != b"PK":
            raise FileError(path, f"not a zip archive: it {what_else(data)}") from error
        raise FileError(path, f"truncated or damaged zip archive ({error})") from error


def refuse_bomb(path: str, members: list[zipfile.ZipInfo]) -> None:
    """Refuse to read members that unpack to far more than any real file does."""
    size = sum(member.file_size for member in members)
    if size > min(MAX_UNPACKED, max(64 << 20, MAX_RATIO * os.path.getsize(path))):
        raise FileError(path, f"unpacks to {size // 10**6:,} MB, past the limit for its size")


def unpack(path: str, folder: str, wanted: Callable[[str], bool]) -> list[str]:
    """Lay the wanted members of a wheel out in `folder`, as in `site-packages`."""
    with open_zip(path) as archive:
        members = [m for m in archive.infolist() if not m.is_dir() and wanted(m.filename)]
        refuse_bomb(path, members)
        files = [inside(folder, installed_name(member.filename), path) for member in members]
        for member, file in zip(members, files, strict=True):
            os.makedirs(os.path.dirname(file), exist_ok=True)
            with archive.open(member) as source, open(file, "wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)
    return files


def installed_name(member: str) -> str:
    """A member's path below `site-packages`."""
    parts = member.split("/", 2)
    moved = len(parts) == 3 and parts[0].endswith(".data") and parts[1] in ("platlib", "purelib")
    return parts[2] if moved else member


def repack(path: str, output: str, replaced: Mapping[str, str], removed: Collection[str]) -> None:
    """Rewrite a wheel, with a true `RECORD`. Members are named as by `installed_name`.

    `replaced` gives the file that takes a member's place. Signatures of the old `RECORD` go.
    """
    import base64
    import csv
    import hashlib
    import io
    import re

    record = re.compile(r"([^/]+\.dist-info)/(?:RECORD(?:\.jws|\.p7s)?|(WHEEL|METADATA))")
    rows, info = [], None
    with open_zip(path) as archive, zipfile.ZipFile(output, "w") as written:
        refuse_bomb(path, archive.infolist())
        for member in archive.infolist():
            name, found = installed_name(member.filename), record.fullmatch(member.filename)
            info = _like(member, f"{found[1]}/RECORD") if found else info
            if member.is_dir() or name in removed or (found and not found[2]):
                continue
            entry, digest = _like(member, member.filename), hashlib.sha256()
            entry.file_size = (
                os.path.getsize(replaced[name]) if name in replaced else member.file_size
            )
            with (
                open(replaced[name], "rb") if name in replaced else archive.open(member) as source,
                written.open(entry, "w") as target,
            ):
                while piece := source.read(1 << 20):
                    digest.update(piece)
                    target.write(piece)
            text = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
            rows.append((entry.filename, f"sha256={text}", str(entry.file_size)))
        if not info:
            raise FileError(path, "not a wheel: it has no METADATA")
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows([*rows, (info.filename, "", "")])
        written.writestr(info, table.getvalue())


def _like(member: zipfile.ZipInfo, name: str) -> zipfile.ZipInfo:
    """A new entry with a member's date and mode."""
    entry = zipfile.ZipInfo(name, member.date_time)
    entry.create_system, entry.external_attr = member.create_system, member.external_attr
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry
