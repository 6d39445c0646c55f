"""`--slim`: moving the modules that no run imported into a zip file, where `import` finds them.

A folder in which a run opened or listed anything stays as it is. Any other package keeps its data,
its extensions and its `__init__.py`, which gains one line: that adds the package's folder in the
archive to `__path__`. Python's own `zipimport` does the rest.
"""

import ast
import functools
import os
import posixpath
import re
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
_LEADS_THERE = Reason(f"it finds its modules in {ARCHIVE}")
_TYPE_STUBS = "type stubs"
_LINE = '__path__.append(__import__("os").path.normpath(__path__[0] + {!a}))  # by torchlink\n'


def _apply(plan: Packages) -> None:
    if not plan.options.slim:
        return
    _remove_tests(plan)
    folders: dict[str, list[Entry]] = defaultdict(list)
    for file in plan.kept():
        folders[posixpath.dirname(file.path)].append(file)
    modules = [file for file in plan.kept() if file.path.endswith(".py") and not file.write]
    sources = {file.path: _read(file) for file in modules}
    searched = {f for path, text in sources.items() for f in own_files.searched_folders(path, text)}
    trees = tuple(folder for folder in searched if folder.endswith("/"))
    archived: dict[str, bytes] = {}
    for folder, files in folders.items():
        is_hot = any(plan.is_used(file) or plan.is_kept(file) for file in files)
        is_listed = os.path.realpath(os.path.dirname(files[0].source)) in plan.used().folders
        if folder not in ("", "torch") and not (
            is_hot or is_listed or folder in searched or f"{folder}/".startswith(trees)
        ):
            archived |= _archive(folder, files, sources, plan)
    _remove_type_stubs(plan)
    if archived:
        like = plan.entries["torch/version.py"]
        entry = plan.entries[ARCHIVE] = Entry(ARCHIVE, like.source, like.status, is_new=True)
        entry.replace(ARCHIVED, functools.partial(_write, archived))


def _read(file: Entry) -> bytes:
    try:
        return Path(file.source).read_bytes()
    except OSError as error:
        raise FileError.from_os(file.source, error) from error


def _archive(
    folder: str, files: list[Entry], sources: dict[str, bytes], plan: Packages
) -> dict[str, bytes]:
    """Take one package's modules out of the plan. Returns their sources, by their paths."""
    start = sources.get(f"{folder}/__init__.py")
    # A package that replaces itself with another object may not pass `__path__` on.
    if start is None or re.search(rb"__path__|sys\.modules\[__name__\] *=", start):
        return {}
    movable = {
        file.path: sources[file.path]
        for file in files
        if file.path in sources and _is_movable(file.name, sources[file.path])
    }
    way = f"/{'../' * len(folder.split('/'))}{ARCHIVE}/{folder}"
    if not movable or not (changed := _with_line(start, _LINE.format(way).encode())):
        return {}
    plan.entries[f"{folder}/__init__.py"].replace(
        _LEADS_THERE, lambda p: Path(p).write_bytes(changed)
    )
    for path in movable:
        plan.entries[path].remove(ARCHIVED)
    return movable


def _is_movable(name: str, source: bytes) -> bool:
    """`zipimport` gives `inspect` a source only if it is plain UTF-8."""
    is_plain = source.decode("utf-8-sig", "ignore").encode() == source
    is_module = name != "__init__.py" and name.removesuffix(".py").isidentifier()
    return is_plain and is_module and not own_files.KNOWS_ITS_PLACE.search(source)


def _with_line(source: bytes, line: bytes) -> bytes | None:
    """The line goes after the docstring and the imports from `__future__`, which must be first."""
    if not (module := own_files.parse(source)) or source.startswith(b"\xef\xbb\xbf"):
        return None
    count = int(ast.get_docstring(module) is not None)
    count += sum(isinstance(s, ast.ImportFrom) and s.module == "__future__" for s in module.body)
    end = (module.body[count - 1].end_lineno or 0) if count else 0
    if module.body[count:] and module.body[count].lineno == end:
        return None
    lines = (source + b"\n").splitlines(keepends=True)
    return b"".join([*lines[:end], line, *lines[end:]])


def _remove_tests(plan: Packages) -> None:
    """A package's folder `tests` goes whole, with its data, unless a run opened something in it."""
    suites: dict[str, list[Entry]] = defaultdict(list)
    for file in plan.kept():
        above, is_test, _ = file.path.partition("/tests/")
        if is_test and not above.endswith("-info") and above.partition("/")[0] not in plan.editable:
            suites[above].append(file)
    for files in suites.values():
        if not any(plan.is_used(file) or plan.is_kept(file) for file in files):
            for file in files:
                file.remove(Reason("a package's own tests", file.owner or None))


def _remove_type_stubs(plan: Packages) -> None:
    """A package that loads its parts lazily may read their list from its `__init__.pyi`."""
    for file in plan.kept():
        is_stub = file.name.endswith(".pyi") and (
            file.name != "__init__.pyi" or file.owner == "torch"
        )
        if is_stub and not (plan.is_used(file) or plan.is_kept(file)):
            file.remove(Reason(_TYPE_STUBS, file.owner or None))


def _write(sources: dict[str, bytes], path: str) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)


PASS = Pass(_apply)
