"""Writing a plan's entries into a folder, and looking at what lies there."""

import dataclasses
import functools
import os
import shutil
import stat
from collections.abc import Iterable, Iterator

from torchlink.base.command import thread_pool
from torchlink.base.errors import FileError
from torchlink.base.output import inside, new_file
from torchlink.edit.copy import write_copy
from torchlink.formats.binary import Binary
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import map_file
from torchlink.ship import private
from torchlink.ship.gpu import architectures
from torchlink.ship.manifest import LARGE
from torchlink.ship.plan import Entry, Plan
from torchlink.ship.platforms.choose import RULES

_LARGE_AT_ONCE = 2
"""patchelf holds all of a file in memory."""


def write_entries(plan: Plan, folder: str) -> None:
    """The copy of a private file stays private. Large files are written beside the small ones."""
    entries = list(plan.kept())
    # Only on Windows do `:` and `\` in a name lead elsewhere.
    paths = [
        inside(folder, e.path, e.source) if os.name == "nt" else os.path.join(folder, e.path)
        for e in entries
    ]
    for place in sorted(set(map(os.path.dirname, paths))):
        os.makedirs(place, exist_ok=True)
    for place, allowed in plan.bare_folders.items():
        if os.path.isdir(os.path.dirname(path := os.path.join(folder, place))):
            os.makedirs(path, exist_ok=True)
            os.chmod(path, os.stat(path).st_mode & (allowed | 0o7000))
    done, total = 0, sum(entry.size for entry in entries)
    jobs = sorted(zip(entries, paths, strict=True), key=lambda job: job[0].size >= LARGE)
    with thread_pool(_LARGE_AT_ONCE) as pool:
        begun = {e: pool.submit(_write, e, path, plan) for e, path in jobs if e.size >= LARGE}
        for entry, path in jobs:
            if entry.size > 1 << 16:
                plan.progress(f"copying {entry.name} (MB)", done // 10**6, total // 10**6)
            done += entry.size
            if entry in begun:
                begun[entry].result()
            else:
                _write(entry, path, plan)


def _write(entry: Entry, path: str, plan: Plan) -> None:
    if entry.link:
        os.symlink(entry.link, path)
        return
    if not os.access(entry.source, os.R_OK):
        reason = "permission denied" if os.path.exists(entry.source) else "has been deleted"
        raise FileError(entry.source, reason)
    _write_content(entry, path, plan)
    os.chmod(path, private.mode_of_copy(entry.status, 0o755 if entry.is_executable else 0o644))


def _write_content(entry: Entry, path: str, plan: Plan) -> None:
    changes = entry.changes
    if entry.write:
        entry.write(path)
    elif not (changes or entry.gpus is not None) or not (original := entry.binary()):
        shutil.copyfile(entry.source, path)
        if entry.purpose == "included":
            os.utime(path, ns=(entry.status.st_atime_ns, entry.status.st_mtime_ns))
    elif entry.gpus is not None and not (entry.elf() and dataclasses.replace(changes, strip=False)):
        _prune(entry, original, entry.source, path)  # this strips it too
    else:
        write_copy(original, path, changes, plan.environment)
        if isinstance(original, Elf) and changes.renamed:
            _blank_folders(path, changes.renamed)
        if entry.gpus is not None:
            _prune(entry, original, path, path)


def _prune(entry: Entry, original: Binary, source: str, path: str) -> None:
    choose = functools.partial(architectures.choose, entry.gpus or ())
    with new_file(path) as draft, open(draft, "wb") as output:
        RULES[original.platform].prune(source, output, choose, not entry.changes.strip)


def _blank_folders(path: str, former_names: Iterable[str]) -> None:
    """patchelf leaves a library's former name in the string table, with the builder's folder."""
    tables = [s for s in Elf(path, map_file(path)).sections() if s.name == ".dynstr"]
    with open(path, "r+b") as file:
        for table in tables:
            file.seek(table.offset)
            strings = file.read(table.size)
            for name in map(os.fsencode, sorted(former_names, key=len, reverse=True)):
                # The file name stays, since a linker lets another string share a string's end.
                blanked = os.path.basename(name).rjust(len(name), b"X")
                strings = strings.replace(name + b"\0", blanked + b"\0")
            file.seek(table.offset)
            file.write(strings)


def state_of(folder: str) -> dict[str, tuple[int, int, int]]:
    """The mode, size and time of all that is below a folder, to tell whether it has changed."""
    return {path: (s.st_mode, s.st_size, s.st_mtime_ns) for path, s in walk(folder)}


def walk(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Every file, link and folder below a folder, by its path there. Links are not followed."""
    waiting = [""]
    for place in waiting:
        for name in os.listdir(os.path.join(folder, place)):
            path = os.path.join(folder, place, name)
            yield place + name, (status := os.lstat(path))
            if stat.S_ISDIR(status.st_mode):
                waiting.append(f"{place}{name}/")
