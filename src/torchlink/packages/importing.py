"""Which compiled files `import PACKAGE` needs, and which it does without, by its source."""

import fnmatch
import functools
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlink.base.environment import Platform
from torchlink.packages.contents import project_around
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import text_of
from torchlink.packages.statements import Source, Step, may_open

_NAMESPACE = r"\b(?:extend_path|declare_namespace)\b"


class _Route(NamedTuple):
    """How the import comes to a step, through all the modules and calls before it."""

    always: bool = True
    caught: frozenset[str] = frozenset()
    may_raise_later: bool = False

    def through(self, step: Step) -> "_Route":
        checked = self.may_raise_later or step.may_raise_later
        # Code that catches an error, and can raise afterwards, may only be putting it off.
        caught = self.caught if checked else self.caught | step.caught
        return _Route(self.always and step.always, caught, checked)


def packages_around(path: str, home: str, package: Distribution | None) -> list[str]:
    """The folders of the Python packages between `home` and a file, outermost first.

    Those that only lend their name are left out: a namespace, an empty package, and one that
    belongs to another distribution.
    """
    found, folder = [], home
    for name in os.path.relpath(path, home).split(os.sep)[:-1]:
        if not name.isidentifier():
            break
        folder = os.path.join(folder, name)
        script = os.path.join(folder, "__init__.py")
        code = re.sub(r'(?s)#[^\n]*|""".*?"""', "", text_of(script))
        own = not package or package.recorded_size(script) is not None
        if own and code.strip() and not re.search(_NAMESPACE, code):
            found.append(folder)
    return found


class Importing:
    """The import of one distribution, whose compiled files are `files`."""

    def __init__(
        self, package: Distribution | None, files: Sequence[str], platform: Platform
    ) -> None:
        self._package, self._files, self._platform = package, files, platform
        self._text = functools.cache(text_of)
        self._source = functools.cache(self._read)
        self._steps = functools.cache(self._steps_of)
        self._routes = functools.cache(self._walk)

    def requires(self, path: str) -> bool:
        """Whether the import fails unless that file loads."""
        if not any(step.always for step in self._opening(path)):
            return False
        return any(r.always and self._opened(s, path) == [path] for s, r in self._of(path))

    def does_without(self, path: str) -> bool:
        """Whether the import opens that file, and goes on wherever that fails."""
        if not any(self._opening(path)):
            return False
        tries = [
            (step.kind in route.caught, path in opened)
            for step, route in self._of(path)
            # A library whose name is worked out may be any.
            if path in (opened := self._opened(step, path))
            or (step.kind == "library" and not opened)
        ]
        return any(named for _, named in tries) and all(caught for caught, _ in tries)

    def operators(self, path: str) -> list[str]:
        """Those that the import of that file's package fails without."""
        return [s.names[0] for s, route in self._of(path) if s.kind == "operator" and route.always]

    def _home(self, path: str) -> str:
        """The folder on Python's path below which a file lies."""
        site = self._package.site if self._package else None
        return site if site and path.startswith(site + os.sep) else project_around(path)

    def _opening(self, path: str) -> Iterator[Step]:
        """The steps that open a file, reached or not. Few sources can, so few are parsed."""
        home, stem = self._home(path), os.path.basename(path).partition(".")[0]
        for script in self._scripts(path):
            if may_open(self._text(script), stem):
                module = _module_at(script, home)
                source = self._source(home, module)
                for function in (None, *source.functions) if source else ():
                    steps = self._steps(home, module, function)
                    yield from (step for step in steps if path in self._opened(step, path))

    def _scripts(self, path: str) -> list[str]:
        home = self._home(path)
        if self._package:
            files = self._package.files()
        else:
            top = os.path.join(home, os.path.relpath(path, home).partition(os.sep)[0])
            files = [os.path.join(f, name) for f, _, names in os.walk(top) for name in names]
        return [file for file in files if file.endswith(".py") and file.startswith(home)]

    def _of(self, path: str) -> list[tuple[Step, _Route]]:
        """All that the import of the package around a file does. For a lone file, of any."""
        home = self._home(path)
        starts = packages_around(path, home, self._package)[:1]
        if not starts and os.path.dirname(path) == home:
            fronts = (packages_around(s, home, self._package)[:1] for s in self._scripts(path))
            starts = sorted({folder for some in fronts for folder in some})
        modules = (_module_at(folder, home) for folder in starts)
        return [found for module in modules for found in self._routes(home, module)]

    def _walk(self, home: str, start: str) -> list[tuple[Step, _Route]]:
        waiting: list[tuple[str, str | None, _Route]] = [(start, None, _Route())]
        seen, found = set(waiting), []
        for module, function, before in waiting:
            for step in self._steps(home, module, function):
                route = before.through(step)
                found.append((step, route))
                for code in self._run_by(step, home, start.partition(".")[0]):
                    # The packages around the running code are under way, and do not run again.
                    running = not code[1] and f"{module}.".startswith(f"{code[0]}.")
                    if not running and (*code, route) not in seen:
                        seen.add((*code, route))
                        waiting.append((*code, route))
        return found

    def _run_by(self, step: Step, home: str, top: str) -> Iterator[tuple[str, str | None]]:
        """The modules, or the function, that a step runs. Other packages are not entered."""
        if step.kind not in ("module", "call") or step.names[0].partition(".")[0] != top:
            return
        name, followed = step.names[0], set[str]()
        if step.kind == "module":
            parts = name.split(".")
            yield from ((".".join(parts[: end + 1]), None) for end in range(len(parts)))
        while step.kind == "call" and name not in followed:
            followed.add(name)
            module, _, function = name.rpartition(".")
            if source := self._source(home, module):
                if function in source.functions:
                    yield module, function
                name = source.imported.get(function, name)

    def _opened(self, step: Step, like: str) -> list[str]:
        """The compiled files that a step may open."""
        if step.kind == "module":
            place = os.path.join(self._home(like), *step.names[0].split("."), "")
            return [f for f in self._files if place.startswith(_less_suffix(f) + os.sep)]
        if step.kind != "library":
            return []
        leaves = [re.split(r"[/\\]", text)[-1] for text in step.names]
        patterns = [p for leaf in leaves if leaf for p in (leaf, f"{leaf}.*")]
        return [
            file
            for file in self._files
            if any(fnmatch.fnmatchcase(os.path.basename(file), p) for p in patterns)
        ]

    def _steps_of(self, home: str, module: str, function: str | None) -> list[Step]:
        source = self._source(home, module)
        try:
            return source.steps(function) if source else []
        except RecursionError:
            return []

    def _read(self, home: str, module: str) -> Source | None:
        place = os.path.join(home, *module.split("."))
        code, package = self._text(os.path.join(place, "__init__.py")), module
        if not code:
            code, package = self._text(f"{place}.py"), module.rpartition(".")[0]
        try:
            with warnings.catch_warnings(action="ignore"):
                code = code.removeprefix("\ufeff")
                return Source(code, module, package, self._platform) if code else None
        except (SyntaxError, ValueError, RecursionError):
            return None  # it may be for a later Python than this


def _less_suffix(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, name.partition(".")[0])


def _module_at(path: str, home: str) -> str:
    name = os.path.relpath(path, home).removesuffix(".py").replace(os.sep, ".")
    return name.removesuffix(".__init__")
