"""Every file of the environment, with its place in the copy."""

import csv
import os
import stat

from torchlink.base.errors import FileError
from torchlink.base.paths import is_within
from torchlink.packages.distributions import Distribution
from torchlink.packages.installed import installed
from torchlink.ship import private
from torchlink.ship.collect.environment import path_files
from torchlink.ship.collect.environment.projects import Top
from torchlink.ship.collect.environment.source import Source
from torchlink.ship.collect.environment.withheld import Withholding, unreadable
from torchlink.ship.plan import Entry, Job, Plan, Reason

_INSTALLED = (".py", ".pth", ".so", ".pyd", ".egg-info")


class Contents(Plan):
    """The files that `import` reaches: one in an earlier folder hides its namesakes."""

    is_python = True

    def __init__(self, source: Source, job: Job) -> None:
        super().__init__(job, source.torch)
        self.source = source
        self._built_for = source.torch.platform, source.torch.machine
        self.withholding = Withholding(job.options.keep, job.options.output)
        self.folders: dict[str, str] = {}
        """The place in the copy of each folder that was read, by its real path."""
        self.packages = {package.name: package for package in installed(source.sites)}
        self.editable: dict[str, str] = {}
        """The packages that lie outside the environment: their paths, by their places."""
        self.moved: dict[tuple[str, str], str] = {}
        """The place of each file from outside `site-packages`, by its owner and listed name."""
        self._listed = {row[0]: p for p in self.packages.values() for row in records(p)}
        self._listed_folders = {p[:i] for p in self._listed for i, c in enumerate(p) if c == "/"}
        self._own_modules: dict[str, str] = {}
        """The paths of those that no installer wrote, by their places."""
        for site in source.sites:
            found = path_files.read(site, source.sites, list(self.packages.values()))
            self._add_site(site)
            for place, entry in found.entries:
                if not self._is_taken(place) and self._add(place, entry.path, (), entry):
                    self.editable.setdefault(place, entry.path)
            self.notes += found.notes
            for name, text in found.rewritten.items():
                if file := self.entries.get(name):
                    self.put_text(name, file, Reason("its paths lead into the copy"), text)
            for file in filter(None, map(self.entries.get, found.resolved)):
                file.remove(Reason("the packages to which it led are copied in"))
        self.withholding.refuse_needed(self._own_modules, self._is_taken)
        self.notes += self.withholding.notes()
        self._find_owners()

    def add(self, place: str, path: str) -> None:
        """A file that the copy needs."""
        if status := _status(path):
            entry = Entry(place, path, status, _alias_of(path), built_for=self._built_for)
            self.entries.setdefault(place, entry)

    def add_installed(self, place: str, path: str, package: Distribution) -> None:
        """A file that an installer wrote. A mode that came from the umask makes nothing private."""
        self.add(place, path)
        metadata = (os.path.join(package.info, name) for name in ("METADATA", "RECORD"))
        if private.is_private(self.entries[place].status) and all(map(_is_open, metadata)):
            raise unreadable(path, f"{package.name} installs it")

    def _add(self, place: str, path: str, above: tuple[str, ...], top: Top | None) -> bool:
        """A file or folder; returns whether it is taken. `top` is the project's package, if any.

        Links are followed, since their targets may not be in the copy.
        """
        status = _status(path)
        if not status or not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            return False
        is_folder = stat.S_ISDIR(status.st_mode)
        if not top and not is_folder and place in self._listed:
            self.add_installed(place, path, self._listed[place])
            return True
        is_installers = not top and (place in self._listed_folders or "__pycache__" in place)
        if not is_installers:
            # Some installers leave no RECORD, and venv's own files are in none.
            by_installer = place.partition("/")[0] not in self._listed_folders and (
                is_folder or "/" in place or place.endswith(_INSTALLED)
            )
            modes = bool(top) or not by_installer or _is_open(above[0])
            if not self.withholding.admits(place, path, top, modes):
                return False
        if not is_folder:
            self.add(place, path)
            if place.endswith(".py"):
                self._own_modules.setdefault(place, path)
            return True
        real = os.path.realpath(path)
        if any(is_within(folder, real) for folder in above):
            self.notes.append(f"{place} links to a folder above itself, and is left out")
            return False
        self.folders.setdefault(real, place)
        inside = [name for name in _names(path) if name != ".git"]
        taken = [self._add(f"{place}/{n}", f"{path}/{n}", (*above, real), top) for n in inside]
        if inside and not any(taken) and "/" not in place:
            return False
        if not any(taken) and not place.endswith("__pycache__"):
            self.bare_folders[place] = 0o777
        return True

    def move(self, file: Entry, place: str) -> None:
        """Give it another place in the copy."""
        self.entries[place] = self.entries.pop(file.path)
        file.path = place

    def _add_site(self, site: str) -> None:
        real = os.path.realpath(site)
        self.folders.setdefault(real, "")
        visible = {package.info for package in self.packages.values()}
        for name in _names(site):
            path = os.path.join(site, name)
            hidden = name.endswith((".dist-info", ".egg-info")) and path not in visible
            if not hidden and not self._is_taken(name):
                self._add(name, path, (real,), None)

    def _is_taken(self, place: str) -> bool:
        """Only a namespace package is put together from several folders."""
        return place in self.entries or f"{place}/__init__.py" in self.entries

    def _find_owners(self) -> None:
        by_top: dict[str, str] = {}
        for name, package in self.packages.items():
            for row in records(package):
                if file := self.entries.get(row[0]):
                    file.owner = name
                    by_top.setdefault(row[0].partition("/")[0], name)
            tops = package.read("top_level.txt").split() or [name.replace("-", "_")]
            for top in (os.path.basename(package.info), *tops):
                by_top.setdefault(top, name)
        by_top["torch"] = "torch"
        for file in self.entries.values():
            file.owner = file.owner or by_top.get(file.path.partition("/")[0], "")

    def is_opened(self, library: Entry) -> bool:
        """Whether a package requires it by itself."""
        return bool(self.required_by(library.owner))

    def required_by(self, name: str) -> list[str]:
        """The distributions that ask for one, apart from torch and what it brings for the GPU."""
        return [
            other
            for other, package in self.packages.items()
            if not other.startswith(("nvidia-", "cuda-"))
            and other not in ("torch", "triton", "pytorch-triton")
            and any(r.name == name and "extra" not in r.marker for r in package.requirements)
        ]


def records(package: Distribution) -> list[list[str]]:
    """The rows of a distribution's `RECORD`: path, hash and size."""
    try:
        rows = [row for row in csv.reader(package.read("RECORD").splitlines()) if row]
    except csv.Error:
        return []
    if os.path.basename(os.path.dirname(package.site)) != "Lib":
        return rows
    return [[path.replace("\\", "/"), *rest] for path, *rest in rows]  # Windows allows either


def _status(path: str) -> os.stat_result | None:
    """None for a broken link."""
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FileError.from_os(path, error) from error


def _is_open(path: str) -> bool:
    """Whether the umask under which it was made lets other users read."""
    status = _status(path)
    return not (status and private.is_private(status))


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise FileError.from_os(folder, error) from error


def _alias_of(path: str) -> str | None:
    """For a library's link to its neighbour, as from `libz.so.1` to `libz.so.1.3`: that name."""
    if not (".so" in path or path.endswith(".dylib")) or not os.path.islink(path):
        return None
    folder, name = os.path.split(os.path.realpath(path))
    return name if folder == os.path.realpath(os.path.dirname(path)) else None
