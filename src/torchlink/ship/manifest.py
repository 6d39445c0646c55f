"""`manifest.json`, by which a later run knows the folder and loses no change made to it."""

import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from torchlink.base.command import thread_pool
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.manifests import changes_lost, files_in, read_manifest, sha256_of

NAME, SCHEMA = "manifest.json", 1
MAX_BYTES = 1 << 27
LARGE = 1 << 22
"""A file of this size is worth a thread, and its hash worth remembering."""


class Format(NamedTuple):
    """One kind of manifest."""

    name: str
    advice: str = "move it out first"
    """What to do with a file that was added to the folder."""
    is_python: bool = False
    """Python may add bytecode to the folder, and every user must be able to read it."""


BUNDLE = Format("torchlink-bundle", "move it out first, and bring it back with --include")
SHRINK = Format("torchlink-shrink", is_python=True)
PACK = Format("torchlink-pack", is_python=True)
STATIC = Format("torchlink-static")


def record(folder: str, path: str) -> dict[str, Any]:
    """The path, size and hash of a file that has been written."""
    file = os.path.join(folder, path)
    return {"path": path, "size": os.path.getsize(file), "sha256": sha256(file)}


def sha256(path: str) -> str:
    """A large file is read again only if it has been touched since."""
    status = os.stat(path)
    if status.st_size < LARGE:
        return sha256_of(path)
    stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _remembered(path, stamp)


@functools.lru_cache(1024)
def _remembered(path: str, _stamp: object) -> str:
    return sha256_of(path)


@contextmanager
def hashing_ahead(paths: Iterable[str]) -> Iterator[None]:
    """Hash these large files beside the block. A failure shows when the hash is asked for."""
    with thread_pool(os.cpu_count() or 1) as pool:
        for path in paths:
            pool.submit(sha256, path)
        yield


def write(folder: str, kind: Format, content: Mapping[str, object]) -> None:
    """It holds no time and no folder of this machine, so the same input gives the same bytes."""
    whole = {"format": kind.name, "schema": SCHEMA, **content}
    text = json.dumps(whole, indent=1 if kind.is_python else 2) + "\n"
    if len(text) > MAX_BYTES:
        raise TorchlinkError(f"the manifest would be larger than {MAX_BYTES >> 20} MiB, the limit")
    with open(os.path.join(folder, NAME), "w", encoding="ascii", newline="\n") as file:
        file.write(text)
    if kind.is_python:
        os.chmod(file.name, 0o644)


def hashes(folder: str, kind: Format) -> dict[str, str | None] | None:
    """The SHA-256 of each listed file, which a link may lack. None without such a manifest."""

    def listed(content: Any) -> dict[str, str | None]:
        files = content["files"]
        return files if isinstance(files, dict) else {f["path"]: f["sha256"] for f in files}

    return read_manifest(os.path.join(folder, NAME), kind.name, SCHEMA, MAX_BYTES, listed)


def is_replaceable(folder: str, kind: Format) -> bool:
    """Whether it has such a manifest. A file that was added or changed is refused, by its name."""
    known = hashes(folder, kind)
    for path in files_in(folder) if known is not None else ():
        if path == NAME or (kind.is_python and "__pycache__/" in path):
            continue
        if not known or path not in known:
            raise FileError(folder, f"replacing it would lose `{path}`; {kind.advice}")
        if _is_changed(os.path.join(folder, path), known[path]):
            raise changes_lost(folder, path)
    return known is not None


def _is_changed(path: str, listed: str | None) -> bool:
    """A link whose file was deleted holds nothing that could be lost."""
    if not listed:
        return not os.path.islink(path)
    if not os.path.isfile(path):
        return os.path.exists(path)
    try:
        return sha256(path) != listed
    except OSError as error:
        raise FileError.from_os(path, error) from error
