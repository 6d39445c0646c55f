"""Editing an ELF file with patchelf."""

import dataclasses
import functools
import os
import struct
from collections.abc import Iterator

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.edit.changes import Changes
from torchlink.edit.strip_elf import appended_at
from torchlink.formats.elf.reader import DT_RPATH, DT_RUNPATH, PT_DYNAMIC, Elf
from torchlink.formats.files import map_file

_SMALL_PAGE, _LARGEST_PAGE = 1 << 12, 1 << 16


def apply(changes: Changes, original: Elf, copy: str, environment: Environment) -> None:
    """One run for each kind of edit: patchelf has damaged files when given several at once."""
    if changes.small_pages:
        _align_to_small_pages(copy)
    if _keeps_its_run_path(changes, original):
        _set_kind_of_run_path(copy, changes.inherited)
        changes = dataclasses.replace(changes, run_paths=None)
    for options in _options(changes):
        if not (program := _installed() or environment.which("patchelf")):
            raise TorchlinkError("editing a Linux file needs patchelf: pip install patchelf")
        result = command.run([program, *options, os.path.abspath(copy)], environment)
        if result.returncode:
            said = result.stderr.decode(errors="replace").strip().removeprefix("patchelf: ")
            reason = said or f"status {result.returncode}"
            raise FileError(original.path, f"patchelf could not edit it: {reason}")
    _restore_end(original, copy)


def _align_to_small_pages(path: str) -> None:
    elf = Elf(path, map_file(path))
    (table,) = struct.unpack_from("<Q", elf.data, 32)
    with open(path, "r+b") as file:
        for number, segment in enumerate(elf.segments):
            file.seek(table + 56 * number + 48)
            file.write(struct.pack("<Q", min(segment.alignment, _SMALL_PAGE)))


def _keeps_its_run_path(changes: Changes, original: Elf) -> bool:
    has_one = (DT_RPATH in original.dynamic) != (DT_RUNPATH in original.dynamic)
    return has_one and bool(changes.run_paths) and changes.run_paths == list(original.run_paths)


def _set_kind_of_run_path(path: str, inherited: bool) -> None:
    """To change this one byte, patchelf would read and write all of libtorch's 350 MB."""
    elf = Elf(path, map_file(path))
    segment = next(s for s in elf.segments if s.type == PT_DYNAMIC)
    start = elf.offset(segment.address)
    entries = struct.iter_unpack("<Q8x", elf.table(start, segment.file_size & ~15))
    number = next(n for n, (tag,) in enumerate(entries) if tag in (DT_RPATH, DT_RUNPATH))
    with open(path, "r+b") as file:
        file.seek(start + 16 * number)
        file.write(struct.pack("<Q", DT_RPATH if inherited else DT_RUNPATH))


@functools.cache
def _installed() -> str | None:
    """The one that came with torchlink, whose environment is not on `PATH` under pipx."""
    from importlib import metadata  # slow to import

    try:
        files = metadata.files("patchelf") or ()
    except metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name == "patchelf")
    return next(filter(os.path.isfile, paths), None)


def _options(changes: Changes) -> Iterator[list[str]]:
    if changes.clear_executable_stack:
        yield ["--clear-execstack"]
    if changes.install_name:
        yield ["--set-soname", changes.install_name]
    if changes.removed:
        yield [word for name in changes.removed for word in ("--remove-needed", name)]
    if changes.renamed:
        yield [word for pair in changes.renamed.items() for word in ("--replace-needed", *pair)]
    if changes.added:
        yield [word for name in changes.added for word in ("--add-needed", name)]
    if changes.run_paths:
        text = ":".join(changes.run_paths)
        # patchelf reads an argument that begins with `@` from a file.
        text = f"./{text}" if text.startswith("@") else text
        yield [*["--force-rpath"] * changes.inherited, "--set-rpath", text]
    elif changes.run_paths is not None:
        yield ["--remove-rpath"]


def _restore_end(original: Elf, copy: str) -> None:
    """Data that was appended to the file, such as AOTInductor's weights, is read from its end."""
    start = appended_at(original)
    if start is not None and os.path.getsize(copy) != len(original.data):
        with open(copy, "ab") as file:
            file.write(bytes((start - file.tell()) % _LARGEST_PAGE))
            file.write(memoryview(original.data)[start:])
