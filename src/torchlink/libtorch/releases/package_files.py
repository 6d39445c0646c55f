"""A package's compiled files as a whole: which a torch would load, and which torches fit them all.

It takes names and binaries, and needs no installed torch, so a wheel serves as well as an install.
"""

import functools
import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.base.grouping import grouped
from torchlink.base.text import file_name
from torchlink.formats.binary import Binary
from torchlink.libtorch import names, symbols, variants
from torchlink.libtorch.releases import index
from torchlink.libtorch.releases.fitting import releases_for
from torchlink.packages.python import init_function

_LOADS_A_FILE = ("load_library", "CDLL", "LoadLibrary", "import_module")
_ASKS_FOR_GPU = ("cuda.is_available", "xpu.is_available", "cuda._is_compiled", "cuda.is_built")


class Choice(NamedTuple):
    """The files, of those that use torch, that a package opens beside one torch."""

    needed: list[str]
    optional: list[str]
    """Those for a GPU, beside files that work without one and do not link them."""
    served: bool
    """False if it has files for several releases and none for this. The nearest are then listed."""


class PackageFiles:
    """`libraries` are by their paths below `site-packages`. `sources` gives the Python code."""

    def __init__(
        self, libraries: Mapping[str, Binary], sources: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self.libraries = libraries
        self._sources = sources
        self.using_torch = [path for path, binary in libraries.items() if _uses_torch(binary)]
        self.named_releases = variants.releases_named(self.using_torch)
        """The releases for which it has separate files, oldest first."""

    def choice(self, release: str | None, accelerator: str | None) -> Choice:
        """What it opens beside that torch. What is not known of the torch rules no file out."""
        paths = variants.for_release(self.using_torch, release)
        named = self.named_releases
        served = not named or not release or any(variants.stands_for(n, release) for n in named)
        for_gpu = [p for p in paths if variants.accelerator_named(p) not in (None, "cpu")]
        if len(for_gpu) == len(paths):
            return Choice(paths, [], served)
        needed, optional = [], []
        for path in paths:
            is_paired = path in for_gpu and variants.has_cpu_counterpart(path, paths)
            if path not in for_gpu or (is_paired and not self._asks_for_gpu):
                needed.append(path)  # of such a pair, a package that does not ask takes the GPU's
            elif accelerator in (None, variants.accelerator_named(path)) or (
                not is_paired and self.offers_something(path)
            ):
                optional.append(path)
        linked = self._with_linked(needed) if for_gpu else needed
        return Choice(
            [p for p in paths if p in linked], [p for p in optional if p not in linked], served
        )

    def _with_linked(self, paths: Iterable[str]) -> list[str]:
        """These files, and those of the package that the loader opens for them.

        Of several files of one name, only one in the same folder is known to be meant.
        """
        by_name, found = grouped(self.libraries, file_name), list(paths)
        for path in found:
            for needed in self.libraries[path].needed:
                name = file_name(needed.name)
                namesakes = by_name.get(name, [])
                beside = posixpath.join(posixpath.dirname(path), name)
                meant = namesakes[0] if len(namesakes) == 1 else beside
                if meant in self.libraries and meant not in found:
                    found.append(meant)
        return found

    def offers_something(self, path: str) -> bool:
        """Whether it is a Python extension or registers with torch, unlike a mere helper."""
        binary = self.libraries[path]
        imported = (symbol.name for symbol in binary.imports())
        registers = ("5torch7Library", "Library@torch@@", "RegisterOperators", "torch_library_")
        return bool(binary.lookup(init_function(path))) or any(
            sign in name for name in imported for sign in registers
        )

    def releases(self, accelerator: str | None = None) -> list[str] | None:
        """The indexed releases that serve all that it needs. None when its files do not say."""
        if not self.using_torch:
            return None
        platform = self.libraries[self.using_torch[0]].platform

        @functools.cache
        def serving(path: str) -> list[str] | None:
            if self.named_releases and variants.release_named(path):
                return None  # its name has decided
            return releases_for(self.libraries[path], self.libraries.values())

        fitting, said = [], bool(self.named_releases)
        for release in index.releases(platform):
            choice = self.choice(release.version, accelerator)
            ranges = [found for found in map(serving, choice.needed) if found is not None]
            said = said or bool(ranges)
            if choice.served and all(release.version in found for found in ranges):
                fitting.append(release.version)
        return fitting if said else None

    @functools.cached_property
    def _asks_for_gpu(self) -> bool:
        loaders = (text for text in self._sources() if any(s in text for s in _LOADS_A_FILE))
        return any(sign in text for text in loaders for sign in _ASKS_FOR_GPU)


def _uses_torch(binary: Binary) -> bool:
    """Cheap enough for every file: its imports are read only if a name of torch's occurs at all."""
    if any(names.is_torch(needed.name) for needed in binary.needed):
        return True
    try:
        return binary.mentions(b"N3c10", b"N2at", b"N5torch") and symbols.uses_torch(binary)
    except FileError:
        return False  # one damaged file says nothing of the others
