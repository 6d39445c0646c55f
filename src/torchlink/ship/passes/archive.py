"""`--slim`: moving the modules that no run imported into a zip file, where `import` finds them.

A folder in which a run opened or listed anything stays as it is. In any other, a stub of two lines
takes a module's place, and has Python's own `zipimport` run it. So code that lists a folder to find
its plug-ins still finds them all, and data and extensions stay where they were.
"""

import functools
import os
import posixpath
import zipfile
from collections import defaultdict
from pathlib import Path

from torchlink.base.errors import FileError
from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.passes import own_files
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Reason

ARCHIVE = "torchlink-modules.zip"
ARCHIVED = Reason("modules that no run imported")
_STUBBED = Reason(f"its source is in {ARCHIVE}")
_LOADER = "_torchlink_archive"
_STUB = f"from {_LOADER} import run as __torchlink__\n__torchlink__(globals(), {{!a}})\n"
SMALLEST = 1000
"""A module of fewer bytes is not worth a stub."""


def _apply(plan: Packages) -> None:
    if not plan.options.slim:
        return
    folders: dict[str, list[Entry]] = defaultdict(list)
    for file in plan.kept():
        folders[posixpath.dirname(file.path)].append(file)
    modules = [file for file in plan.kept() if file.path.endswith(".py") and not file.write]
    sources = {file.path: _read(file) for file in modules}
    placed = {p: text for p, text in sources.items() if own_files.KNOWS_ITS_PLACE.search(text)}
    searched = {f for path, text in placed.items() for f in own_files.searched_folders(path, text)}
    trees = tuple(folder for folder in searched if folder.endswith("/"))
    named = {(f.owner, n) for f in modules for n in own_files.named_files(placed.get(f.path, b""))}
    sources = {
        file.path: sources[file.path]
        for file in modules
        if file.path not in placed and (file.owner, file.name) not in named
    }
    archived: dict[str, bytes] = {}
    for folder, files in folders.items():
        is_hot = any(plan.is_used(file) or plan.is_kept(file) for file in files)
        is_listed = os.path.realpath(os.path.dirname(files[0].source)) in plan.used().folders
        if folder not in ("", "torch") and not (
            is_hot or is_listed or folder in searched or f"{folder}/".startswith(trees)
        ):
            for file in (f for f in files if _is_movable(f.name, sources.get(f.path, b""))):
                archived[file.path] = sources[file.path]
                plan.put_text(file.path, file, _STUBBED, _STUB.format(file.path))
    if archived:
        like = plan.entries["torch/version.py"]
        plan.put(ARCHIVE, like, ARCHIVED, functools.partial(_write, archived))
        loader = Path(__file__).with_name("archive_loader.py").read_text(encoding="utf-8")
        plan.put_text(f"{_LOADER}.py", like, Reason(f"it runs the modules in {ARCHIVE}"), loader)


def _read(file: Entry) -> bytes:
    try:
        return Path(file.source).read_bytes()
    except OSError as error:
        raise FileError.from_os(file.source, error) from error


def _is_movable(name: str, source: bytes) -> bool:
    """`zipimport` gives `inspect` a source only if it is plain UTF-8."""
    is_plain = source.decode("utf-8-sig", "ignore").encode() == source
    is_module = name != "__init__.py" and name.removesuffix(".py").isidentifier()
    return is_module and is_plain and len(source) >= SMALLEST


def _write(sources: dict[str, bytes], path: str) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)


PASS = Pass(_apply)
