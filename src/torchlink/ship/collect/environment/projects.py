"""What a project would install, of the folder to which its editable install leads."""

import os
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchlink.packages.distributions import Distribution
from torchlink.packages.python import names_in, text_of

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_FOR_DEVELOPMENT = (
    *("benchmarks", "build", "conftest", "dist", "doc", "docs", "examples", "node_modules"),
    *("noxfile", "scripts", "setup", "test", "tests"),
)
_STATED_AT = (
    "tool.flit.module.name",
    "tool.hatch.build.packages",
    "tool.hatch.build.only-include",
    "tool.hatch.build.include",
    "tool.hatch.build.targets.wheel.packages",
    "tool.hatch.build.targets.wheel.only-include",
    "tool.hatch.build.targets.wheel.include",
    "tool.maturin.module-name",
    "tool.pdm.build.includes",
    "tool.poetry.packages.include",
    "tool.scikit-build.wheel.packages",
    "tool.uv.build-backend.module-name",
)
"""Where each build backend's settings name the packages."""


class Top(NamedTuple):
    """A file or folder outside the environment, at the top of what `import` reaches."""

    path: str
    installed: bool = True
    stated: bool = True
    """The project names it as a package, so it may hold data although it has no `__init__.py`."""


def entries(folder: str, owner: Distribution | None) -> Iterator[tuple[str, Top]]:
    """All that a folder holds, by name. `owner` is the distribution that put it on the path."""
    names, root = names_in(folder), is_root(folder)
    modules = {name: _module(folder, name) for name in names}
    stated = _stated(folder, owner) & set(modules.values())
    if owner and not stated and root and not _finds_packages(folder):
        stated = {m for m in modules.values() if m.lower() == owner.name.replace("-", "_")}
    for name, module in modules.items():
        likely = bool(module) and not (root and module in _FOR_DEVELOPMENT)
        is_namesake = owner is not None and module.lower() == owner.name.replace("-", "_")
        installed = module in stated if stated else likely
        yield name, Top(os.path.join(folder, name), installed, module in stated or is_namesake)


def is_root(folder: str) -> bool:
    """Whether a project is built from this folder."""
    return any(os.path.isfile(os.path.join(folder, name)) for name in _PROJECT_FILES)


def _module(folder: str, name: str) -> str:
    """The name by which it would be imported; empty if it cannot be."""
    path, module = os.path.join(folder, name), name.partition(".")[0]
    importable = name.endswith((".py", ".so", ".pyd")) if os.path.isfile(path) else module == name
    return module if importable and module.isidentifier() else ""


def _stated(folder: str, owner: Distribution | None) -> set[str]:
    """Names among which are those of the project's top-level packages, if it states them."""
    if not owner:
        return set()
    if tops := owner.read("top_level.txt").split():
        return set(tops)
    settings = _settings(folder if is_root(folder) else os.path.dirname(folder))
    paths = (path for key in _STATED_AT for path in _strings(settings, key.split(".")))
    inner = (path.lstrip("./").removeprefix(f"{os.path.basename(folder)}/") for path in paths)
    return {path.replace(".", "/").partition("/")[0] for path in inner} - {""}


def _finds_packages(folder: str) -> bool:
    """Other backends install only the package that is named like the project."""
    backends = _strings(_settings(folder), ["build-system", "build-backend"])
    return any(backend.startswith("pdm") for backend in backends)


def _settings(folder: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(os.path.join(folder, "pyproject.toml")))
    except tomllib.TOMLDecodeError:
        return {}


def _strings(value: object, keys: list[str]) -> Iterator[str]:
    """The strings under a path of keys, through any lists on the way."""
    if isinstance(value, list):
        for item in value:
            yield from _strings(item, keys)
    elif isinstance(value, dict) and keys:
        yield from _strings(value.get(keys[0]), keys[1:])
    elif isinstance(value, str) and not keys:
        yield value
