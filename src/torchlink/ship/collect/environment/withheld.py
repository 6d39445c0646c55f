"""The user's own files that stay out of the copy: private ones, and what no install would have."""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.base.text import named, shell_join
from torchlink.ship import private
from torchlink.ship.collect.environment.ignored import Ignored
from torchlink.ship.collect.environment.projects import Top

_NOT_INSTALLED = "is not part of what its project installs"
_BUILT = re.compile(r".+\.(so(\.\d+)*|pyd|dll|dylib)|_{0,2}version_{0,2}\.py|\w+_pb2(_grpc)?\.py")
"""What a build writes into a package. git ignores these, and an install has them."""
_FINDS_ITS_DATA = re.compile(rb"__file__|__path__|resources|pkgutil")
_FOR_TESTS = re.compile(r"(^|/)(tests?/|test_|conftest\.)")


class Withheld(NamedTuple):
    """A file or folder that is left out."""

    path: str
    reason: str
    quiet: bool = False
    """Nobody would expect it in the copy, so no note names it."""


class Withholding:
    """Decides file by file, and remembers what it has left out."""

    def __init__(self, wanted: Iterable[str], output: str) -> None:
        self._wanted = {word.rstrip("/") for word in wanted}
        self._output = os.path.realpath(output)
        self._ignored: dict[str, Ignored] = {}
        self._left_out: dict[str, Withheld] = {}
        self._passed: dict[str, str] = {}
        """The folders that are entered only for a kept file, with why the rest stays out."""
        self.released: set[str] = set()
        """The places that `--keep` names."""

    def admits(self, place: str, path: str, top: Top | None = None, modes: bool = True) -> bool:
        """Whether to copy something that no installer wrote.

        `top` is the project's package in which it lies. `modes`: its mode says who may read it.
        """
        if private.is_version_control(path):
            return False
        if top and (path.endswith("/__pycache__") or os.path.realpath(path) == self._output):
            return False
        is_secret = private.is_secret(path)
        reason = "usually holds secrets" if is_secret else None
        reason = reason or self._passed.get(os.path.dirname(place))
        reason = reason or (self._why_not_installed(place, path, top) if top else None)
        wanted = place in self._wanted
        leads_on = any(word.startswith(f"{place}/") for word in self._wanted)
        if reason and not wanted and not leads_on:
            quiet = bool(top and path == top.path and not top.installed and not is_secret)
            self._left_out[place] = Withheld(path, reason, quiet)
            return False
        if wanted and (reason or "/" in place):
            self.released.add(place)
        elif reason:
            self._passed[place] = reason
        if modes and private.is_private(os.stat(path)):
            is_stated = top and top.stated and path == top.path
            if wanted or leads_on or is_stated or _is_code(path) or _is_package(path):
                raise unreadable(path, "the copy needs it")
            self._left_out[place] = Withheld(path, "is not readable by other users")
            return False
        return True

    def _why_not_installed(self, place: str, path: str, top: Top) -> str | None:
        if any(place.startswith(f"{kept}/") for kept in self.released):
            return None
        if not top.installed or os.path.basename(path).startswith(".") or _is_installation(path):
            return _NOT_INSTALLED
        if not top.stated and not _in_package(path, top) and not any(map(_is_code, _below(path))):
            return _NOT_INSTALLED
        if place.partition("/")[0] == "torch":
            return None  # its build writes much of the package
        folder = os.path.dirname(top.path)
        if folder not in self._ignored:
            self._ignored[folder] = Ignored(folder)
        if path not in self._ignored[folder]:
            return None
        may_be_built = path != top.path or top.stated or os.path.isfile(path)
        return None if may_be_built and any(map(_is_built, _below(path))) else "is ignored by git"

    def refuse_needed(self, sources: Mapping[str, str], is_taken: Callable[[str], bool]) -> None:
        """Stop if one of these modules, whose paths are given by their places, needs one."""
        for place in list(self._left_out):
            if is_taken(place) or (place.endswith(".py") and is_taken(place.removesuffix(".py"))):
                del self._left_out[place]  # another folder supplies it
        for place, path in sources.items() if self._left_out else ():
            for needed, verb in () if _FOR_TESTS.search(place) else self._needs(place, path):
                file = self._left_out[needed]
                if private.is_private(os.stat(file.path)):
                    raise unreadable(file.path, f"{place} {verb} it")
                raise FileError(
                    file.path,
                    f"{file.reason}, but {place} {verb} it; "
                    f"to ship it, add `--keep {shell_join([needed])}`",
                )

    def _needs(self, place: str, path: str) -> Iterator[tuple[str, str]]:
        try:
            text = Path(path).read_bytes()
            tree = ast.parse(text)
        except (OSError, SyntaxError, ValueError, RecursionError):
            return
        modules = {module.replace(".", "/") for module in _imports(tree, place)}
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        texts = [c for c in constants if isinstance(c, str)] if _FINDS_ITS_DATA.search(text) else []
        names = {name for c in texts if not re.search(r"\s", c) for name in c.split("/")}
        for other, file in self._left_out.items():
            name, module = os.path.basename(other), other.partition(".")[0]
            imported = any(f"{m}/".startswith(f"{module}/") for m in modules)
            near = os.path.dirname(path) == os.path.dirname(file.path) or (
                other.partition("/")[0] == place.partition("/")[0]
            )
            # A module of that name may well be the standard library's or another package's.
            is_own = "/" in other or not os.path.isdir(file.path) or _is_package(file.path)
            is_own = is_own and module not in sys.stdlib_module_names
            if imported and is_own and any(map(_is_code, _below(file.path))):
                yield other, "imports"
            # The variables of an `.env` can come from the machine instead.
            elif near and name in names and not re.search(r"\.\w*env", name):
                yield other, "names"

    def notes(self) -> Iterator[str]:
        """One for each reason."""
        shown = {place: file for place, file in self._left_out.items() if not file.quiet}
        for reason in dict.fromkeys(file.reason for file in shown.values()):
            places = [place for place, file in shown.items() if file.reason == reason]
            yield f"left out, since each {reason}: {named(places, 8)}"

    def hint(self, failure: str) -> str:
        """For a run that failed on the copy: the file of which it spoke, if that was left out."""
        words = set(re.split(r"[\s/'\"]+", failure))
        for place, file in self._left_out.items():
            if words & {os.path.basename(place), place.removesuffix(".py").replace("/", ".")}:
                keep = f"--keep {shell_join([place])}"
                return f"; {file.path} {file.reason}, and is shipped only with `{keep}`"
        return ""


def unreadable(path: str, need: str) -> FileError:
    """Every user may read the copy, so only a private file's owner can let it in."""
    cure = shell_join(
        ["chmod", "-R", "a+rX", path] if os.path.isdir(path) else ["chmod", "a+r", path]
    )
    return FileError(path, f"is private, but {need}; if every user may read it, run `{cure}`")


def _imports(tree: ast.Module, place: str) -> Iterator[str]:
    """The modules that are imported whenever this one is, and names that may be modules."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = place.split("/")[: -node.level] if node.level else []
            module = ".".join([*parts, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _below(path: str) -> Iterator[str]:
    """A file, or all the files below a folder."""
    if not os.path.isdir(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)


def _is_code(path: str) -> bool:
    return bool(re.search(r"\.(py|so(\.\d+)*)$", path))


def _is_built(path: str) -> bool:
    return bool(_BUILT.fullmatch(os.path.basename(path)))


def _is_package(path: str) -> bool:
    return os.path.isfile(os.path.join(path, "__init__.py"))


def _in_package(path: str, top: Top) -> bool:
    """Whether a folder above it has an `__init__.py`."""
    folder = os.path.dirname(path)
    return path != top.path and (_is_package(folder) or _in_package(folder, top))


def _is_installation(path: str) -> bool:
    """Whether it is an environment, or a copy of one such as `shrink` makes."""
    signs = ("pyvenv.cfg", "conda-meta", "torch/version.py")
    return not _is_package(path) and any(os.path.exists(f"{path}/{sign}") for sign in signs)
