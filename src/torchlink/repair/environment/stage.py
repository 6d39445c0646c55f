"""The stage: a copy of the environment, made of hard links, in which a remedy is tried.

Installers replace files and do not edit them, so the environment itself stays as it is. What
differs afterwards is exactly what `journal.py` moves across.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.lock import WINDOWS_LOCK
from torchlink.base.output import new_file
from torchlink.packages.python import Python, python_at
from torchlink.repair.environment.journal import HOME, Changes

_NOT_LINKED = (HOME, WINDOWS_LOCK, "envs", "pkgs")
"""conda's base environment holds the others, and its cache."""
_PATH_LISTS = (".pth", "._pth", ".egg-link")
"""These name folders to import from, and setuptools edits them in place."""
_SCRIPTS = ("bin", "Scripts")
_SEARCH_PATHS = (
    "PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH",
    "VIRTUAL_ENV", "CONDA_PREFIX",
)  # fmt: skip
_LARGEST_TEXT = 1 << 20
"""A larger `.pth` is a model's weights."""
_OUR_PYTHONPATH = (
    "import os, sys; sys.path[:0] = [folder for folder in "
    "os.environ.get('PYTHONPATH', '').split(os.pathsep) if folder.startswith({work!a})]\n"
)
_PRINT_SITE = "import os, sysconfig; print(os.fsencode(sysconfig.get_path('platlib')).hex())"


class Stage:
    """`work` is an empty folder inside the environment, and so on its file system."""

    def __init__(self, original: Python, work: str, environment: Environment) -> None:
        self.work, self.prefix = work, os.path.join(work, "env")
        self.original = original
        self.replacements: dict[str, str] = {}
        """New files for those of editable checkouts, by the path that each is to get."""
        self.first_on_path: list[str] = []
        """The folders in which those can be imported until then."""
        self._environment, self._home = environment, os.path.realpath(original.prefix)
        self._sites = [os.path.join(s, "") for s in original.sites if self.staged(s) != s]
        self._link_tree(original.prefix, self.prefix, {self._home})
        site = self._staged_site()
        if any(Path(self.prefix).glob("*._pth")):  # a portable Python, which ignores PYTHONPATH
            Path(site, "torchlink-stage.pth").write_text(_OUR_PYTHONPATH.format(work=work))
        self._before = _listing(self.prefix)

    @property
    def environment(self) -> Environment:
        """The user's, with the stage active in place of the original."""
        variables = dict(self._environment.variables)
        paths = [*self.first_on_path, *self._environment.paths("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(paths)
        for name in _SEARCH_PATHS:
            if name in variables:
                variables[name] = os.pathsep.join(
                    map(self.staged, variables[name].split(os.pathsep))
                )
        return self._environment._replace(variables=variables)

    @property
    def python(self) -> Python:
        """The stage, as it is now."""
        python = python_at(self.prefix, self.environment, self.original.version)
        if not python or not python.executable:
            raise TorchlinkError(f"{self.original.prefix} has no Python that can be run")
        return python

    def staged(self, path: str) -> str:
        """The stage's counterpart of a path. One that lies outside the environment has none."""
        for home in (self.original.prefix, self._home):
            if Path(path).is_relative_to(home) and not Path(path).is_relative_to(self.work):
                return str(self.prefix / Path(path).relative_to(home))
        return path

    def make_own(self, path: str) -> bool:
        """Whether a file is the stage's to edit. A link, as into uv's cache, becomes a copy."""
        if not Path(path).parent.resolve().is_relative_to(Path(self.prefix).resolve()):
            return False
        if os.path.islink(path):
            with new_file(path) as draft:
                shutil.copy2(path, draft)
        return True

    def as_original(self, text: str) -> str:
        """Text in which the stage's paths read as the environment's."""
        return text.replace(self.prefix, self.original.prefix)

    def changes(self, compiled_here: Iterable[str]) -> Changes:
        """What now differs. Scripts and `compiled_here` name the stage, and are pointed back."""
        after = _listing(self.prefix)
        new = [name for name, file in after.items() if file and file != self._before.get(name)]
        texts = (n for n in new if os.path.dirname(n) in _SCRIPTS or n.endswith(_PATH_LISTS))
        for path in {
            *(os.path.join(self.prefix, name) for name in texts),
            *compiled_here,
            *self.replacements.values(),
        }:
            self._point_back(path)
        gone = [
            n for n, old in self._before.items() if n not in after or bool(old) != bool(after[n])
        ]
        return Changes(
            {self._real(name): os.path.join(self.prefix, name) for name in new} | self.replacements,
            [self._real(name) for name in gone if self._before[name]],
            [self._real(name) for name in gone if not self._before[name]],
        )

    def _real(self, name: str) -> str:
        return os.path.join(self.original.prefix, name)

    def require_own(self, changes: Changes) -> None:
        """A package that is a link to elsewhere may serve other environments too."""
        homes = tuple(os.path.join(os.path.realpath(f), "") for f in (self._home, *self._sites))
        paths = (*(path for path in changes.new if path not in self.replacements), *changes.removed)
        for folder in set(map(os.path.dirname, paths)):
            if not os.path.join(os.path.realpath(folder), "").startswith(homes):
                raise FileError(folder, "is a link to a folder outside the environment")

    def _staged_site(self) -> str:
        """Where its Python installs. A wrapper script, for one, would run the original."""
        program = self.python.executable or ""
        printed = command.run_checked([program, "-B", "-c", _PRINT_SITE], self.environment)
        site = os.fsdecode(bytes.fromhex(printed.split()[-1]))
        if not Path(site).resolve().is_relative_to(Path(self.prefix).resolve()):
            reason = f"a copy of it still installs into {site}, so no change can be tried safely"
            raise FileError(self.as_original(program), reason)
        return site

    def _link_tree(self, source: str, staged: str, above: set[str]) -> None:
        """There are tens of thousands of files, so what is done for each is kept small."""
        os.mkdir(staged)
        in_bin = os.path.basename(source) == "bin"
        for entry in os.scandir(source):
            path = staged + os.sep + entry.name
            if source == self.original.prefix and entry.name in _NOT_LINKED:
                continue
            if entry.is_symlink():
                self._link_symlink(entry, path, above)
            elif entry.is_dir():
                self._link_tree(entry.path, path, above)
            elif entry.is_file():
                may_lead_back = in_bin or entry.name.endswith(_PATH_LISTS)
                if may_lead_back and (text := self._staged_text(entry)) is not None:
                    Path(path).write_bytes(text)
                    shutil.copymode(entry.path, path)
                else:
                    _link_file(entry, path)

    def _staged_text(self, entry: os.DirEntry[str]) -> bytes | None:
        """Of a file that would lead back to the original: a list of paths, or a script like pip."""
        if entry.stat().st_size > _LARGEST_TEXT:
            return None
        if b"\0" in (text := Path(entry.path).read_bytes()):
            return None
        if entry.name.endswith(_PATH_LISTS):
            folder = os.path.dirname(entry.path)
            return re.sub(rb"[^\r\n]+", lambda line: self._listed_path(folder, line[0]), text)
        for home in (self.original.prefix, self._home):
            if text.startswith(b"#!") and (old := os.fsencode(f"{home}/bin/")) in text:
                return text.replace(old, os.fsencode(f"{self.prefix}/bin/"))
        return None

    def _listed_path(self, folder: str, line: bytes) -> bytes:
        """A relative path that leads out of the environment would not be found from the stage."""
        listed = line.decode(errors="replace")
        path = os.path.normpath(os.path.join(folder, listed))
        is_inside = self.staged(path) != path
        if os.path.isabs(listed):
            return os.fsencode(self.staged(path)) if is_inside else line
        if is_inside or not os.path.exists(path):
            return line
        # It stays relative: Windows reads the file in a code page that may not hold the whole path.
        return os.fsencode(os.path.relpath(path, self.staged(folder)))

    def _link_symlink(self, entry: os.DirEntry[str], path: str, above: set[str]) -> None:
        """No link may let an installer write through to the original."""
        real, folder = os.path.realpath(entry.path), os.path.join(entry.path, "")
        holds_packages = any(s.startswith(folder) or folder.startswith(s) for s in self._sites)
        if Path(real).is_relative_to(self._home):
            target = os.path.relpath(self.staged(real), os.path.dirname(path))
        elif entry.is_dir() and holds_packages and real not in above:
            self._link_tree(entry.path, path, {*above, real})
            return
        else:
            target = real
        # `python -> python3` stays as it is: a virtual environment is known by the links' folder.
        text = os.readlink(entry.path)
        is_kept = os.sep not in text or (os.path.isabs(text) and target == real)
        os.symlink(text if is_kept and text != os.pardir else target, path, entry.is_dir())

    def _point_back(self, path: str) -> None:
        """In a binary the path must keep its length, so it is padded with `/.`."""
        if os.path.islink(path) or not os.path.isfile(path):
            return
        data, staged = Path(path).read_bytes(), os.fsencode(self.prefix)
        if staged not in data:
            return
        home, separator = os.fsencode(self.original.prefix), os.fsencode(os.sep)
        if b"\0" in data:
            spare = len(staged) - len(home)
            home += separator * (spare % 2) + (separator + b".") * (spare // 2)
        with new_file(path) as draft:
            Path(draft).write_bytes(data.replace(staged, home))
            shutil.copymode(path, draft)


def _link_file(entry: os.DirEntry[str], path: str) -> None:
    with suppress(OSError):  # a memory stick has no hard links
        if not _is_in_use(entry):
            os.link(entry.path, path)
            return
    shutil.copy2(entry.path, path)


def _is_in_use(entry: os.DirEntry[str]) -> bool:
    """Windows removes no link to a file that a program has open or loaded, as torchlink has."""
    name = entry.name.lower()
    if sys.platform == "win32" and name.endswith((".exe", ".dll", ".pyd")):
        try:
            open(entry.path, "r+b").close()
        except PermissionError:
            return True
    return name.startswith("python3") and name.endswith(".zip")


def _listing(top: str) -> dict[str, tuple[int, int, int] | None]:
    """Each relative path, with a file's inode, size and time, or None for a folder."""
    found: dict[str, tuple[int, int, int] | None] = {}
    folders = [top]
    for folder in folders:
        for entry in os.scandir(folder):
            name = entry.path[len(top) + 1 :]
            if entry.is_dir(follow_symlinks=False):
                found[name] = None
                folders.append(entry.path)
            else:
                status = os.lstat(entry.path)
                found[name] = status.st_ino, status.st_size, status.st_mtime_ns
    return found
