"""What an installed distribution holds, and what the ones that it requires hold."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from torchlink.base.environment import Platform
from torchlink.base.errors import FileError
from torchlink.formats.binary import Binary
from torchlink.formats.files import read_binary
from torchlink.formats.folders import is_compiled
from torchlink.packages.distributions import Distribution, distributions
from torchlink.packages.python import text_of

_required = WeakKeyDictionary[Distribution, dict[tuple[str, ...], list[Distribution]]]()
"""Each file of a package that lacks a library asks again."""


def name_in(package: Distribution, path: str) -> str:
    """A file's path as its wheel has it. One that is installed as editable lies elsewhere."""
    site = os.path.join(package.site, "")
    if not path.startswith(site):
        site = os.path.join(project_around(path), "")
    return path.removeprefix(site).replace(os.sep, "/")


def project_around(path: str) -> str:
    """The folder above the outermost Python package that holds a file."""
    folder = top = os.path.dirname(path)
    for _ in range(8):
        if os.path.isfile(os.path.join(folder, "__init__.py")):
            top = os.path.dirname(folder)
        folder = os.path.dirname(folder)
    return top


def libraries_of(package: Distribution, platform: Platform, cpu: str | None) -> dict[str, Binary]:
    """Its libraries and extensions that can be read, by `name_in`."""
    found = {}
    for path in filter(is_compiled, package.files()):
        with contextlib.suppress(FileError):
            binary = read_binary(path, cpu)
            if binary.platform == platform and binary.kind == "library":
                found[name_in(package, path)] = binary
    return found


def sources_of(package: Distribution | None) -> Iterator[str]:
    """The text of each of its Python files."""
    return (text_of(path) for path in (package.files() if package else ()) if path.endswith(".py"))


def required_by(package: Distribution, sites: Iterable[str]) -> list[Distribution]:
    """The installed distributions that it requires, directly or not, except through torch."""
    folders, known = tuple(dict.fromkeys([package.site, *sites])), _required.setdefault(package, {})
    if folders not in known:
        known[folders] = _closure(package, distributions(folders))
    return known[folders]


def _closure(package: Distribution, everywhere: list[Distribution]) -> list[Distribution]:
    others = {d.name: d for d in reversed(everywhere) if d.name not in ("torch", package.name)}
    found = [package]
    for asker in found:
        found += filter(None, (others.pop(wanted.name, None) for wanted in asker.requirements))
    return found[1:]
