"""Recognising a folder that torchlink wrote, and its files, by the manifest in it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torchlink.base.errors import FileError
from torchlink.base.output import finished_in

_Value = TypeVar("_Value")


def sha256_of(path: str) -> str:
    """A file's hash, as a manifest lists it."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(
    path: str, format: str, schema: int, most_bytes: int, parse: Callable[[Any], _Value]
) -> _Value | None:
    """What `parse` makes of its JSON; None if the file is not a manifest of this format."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            content = json.loads(file.read(most_bytes))
        if content["format"] != format:
            return None
        if content["schema"] > schema:
            raise FileError(path, "a newer torchlink wrote it; upgrade, or name another folder")
        return parse(content)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def files_in(folder: str) -> Iterator[str]:
    """Every file and link below a folder, in a fixed order, with forward slashes."""
    for parent, folders, found in os.walk(folder):
        folders[:] = sorted(
            set(folders) & set(finished_in(folder)) if parent == folder else folders
        )
        links = (name for name in folders if os.path.islink(os.path.join(parent, name)))
        place = f"{os.path.relpath(parent, folder)}/".replace(os.sep, "/").removeprefix("./")
        yield from (place + name for name in sorted([*found, *links]))


def changes_lost(folder: str, path: str) -> FileError:
    """The refusal to replace a folder in which this file was edited."""
    return FileError(
        folder,
        f"replacing it would lose the changes made to `{path}`; move or delete that file first",
    )
