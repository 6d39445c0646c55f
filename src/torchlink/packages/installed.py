"""Everything that an environment has installed, also where no `RECORD` lists the files.

An extension under development is installed as editable: its compiled files lie in the project's
folder. `setup.py`, Debian and older conda packages leave an `egg-info` folder.
"""

import os
from collections.abc import Iterable, Iterator

from torchlink.base.errors import raise_if_machine_failed
from torchlink.base.paths import reachable, rooted
from torchlink.packages.distributions import Distribution
from torchlink.packages.editable import mapped_modules, paths_in
from torchlink.packages.python import names_in, text_of


class _InPlace(Distribution):
    """A distribution whose files are found by looking into the packages that it provides."""

    def __init__(self, site: str, folder: str, root: str) -> None:
        super().__init__(site, folder)
        self._root = root

    def may_have(self, name: str) -> bool:
        return True

    def _find_files(self) -> list[str]:
        listed = super()._find_files()
        return [*listed, *(path for top in self._tops(listed) for path in _below(top))]

    def recorded_size(self, path: str) -> str | None:
        return super().recorded_size(path) or ("" if path in self._files else None)

    def _stated(self, path: str) -> str:
        return reachable(self._root, rooted(self._root, path))

    def _tops(self, listed: list[str]) -> list[str]:
        """Its top-level packages and modules, as paths without a suffix."""
        folders = [self.site] if self.info.endswith(".egg-info") else []
        tops: list[str] = []
        for path in listed:
            if path.endswith(".pth"):
                folders += map(self._stated, filter(os.path.isabs, paths_in(text_of(path))))
            elif path.endswith(".py") and os.path.dirname(path) == os.path.normpath(self.site):
                tops += map(self._stated, mapped_modules(text_of(path)).values())
        provided = self.read("top_level.txt").split() or [self.name.replace("-", "_")]
        tops += (os.path.join(f, name) for f in folders for name in provided if name.isidentifier())
        return list(dict.fromkeys(tops))


def installed(sites: Iterable[str], root: str = "") -> list[Distribution]:
    """The distributions that `import` reaches: one in an earlier folder hides its namesakes."""
    found: list[Distribution] = []
    homes: dict[str, str] = {}
    for site in sites:
        for folder in names_in(site):
            if folder.endswith((".dist-info", ".egg-info")):
                package = Distribution(site, folder)
                if package.is_editable or folder.endswith(".egg-info"):
                    package = _InPlace(site, folder, root)
                if homes.setdefault(package.name, site) == site:
                    found.append(package)
    return found


def installed_in_place(path: str, sites: Iterable[str]) -> Distribution | None:
    """The distribution to which a file belongs although no `RECORD` lists it."""
    unlisted = (package for package in installed(sites) if isinstance(package, _InPlace))
    return next((package for package in unlisted if path in package.files()), None)


def _below(top: str) -> Iterator[str]:
    folder, name = os.path.split(top)
    yield from (os.path.join(folder, n) for n in names_in(folder) if n.startswith(f"{name}."))
    for parent, folders, files in os.walk(top, onerror=raise_if_machine_failed):
        folders[:] = sorted(n for n in folders if n.isidentifier() and n != "build")
        yield from (os.path.join(parent, file) for file in sorted(files))
