"""A process as a loader would fill it. Each platform's loader is a subclass."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple, Self

from torchlink.base.environment import Environment, Platform
from torchlink.base.errors import TorchlinkError
from torchlink.base.log import debug
from torchlink.formats.binary import Binary, Import
from torchlink.loader.facts import LoadFact

MAX_MODULES = 900
"""The most libraries in one process. CUDA torch loads some 45."""
NEARBY_COPY = "nearby copy"
"""The `rule` of a library that the real loader would miss, and that lies off the search path."""


class Module:
    """A loaded file. Nothing in it changes once its load has ended, so forks share it."""

    def __init__(self, binary: Binary, name: str, rule: str, loaded_by: "Module | None") -> None:
        self.binary = binary
        self.name = name
        """The name by which it was first asked for."""
        self.rule = rule
        """How it was found, as in "found by ...": `RUNPATH of app`, `ld.so.cache`, `path`."""
        self.loaded_by = loaded_by
        self.path = tidy(binary.path)
        self.dependencies: dict[str, Module | None] = {}
        """By needed name. None for a library that is missing, optional or assumed."""
        self.faults: list[LoadFact] = []
        """What went wrong in finding its dependencies. Symbols are left to `Process.bind`."""
        self.assumed: list[str] = []
        """The system libraries that it needs and that cannot be read on this machine."""

    @property
    def is_nearby_copy(self) -> bool:
        """Whether the real loader would miss it. The model loads it to see the next faults."""
        return self.rule == NEARBY_COPY

    def __repr__(self) -> str:
        return f"<Module {self.path}>"


class Load(NamedTuple):
    """The outcome of starting a program or opening a library."""

    root: Module | None
    """None when the file that was asked for is not there."""
    closure: tuple[Module, ...]
    """The root and all that it needs, in load order, those loaded earlier included."""
    added: tuple[Module, ...]
    """The part of the closure that this load brought in."""
    faults: tuple[LoadFact, ...]
    """Those of the request itself, then those of each module of the closure."""


class Process(ABC):
    """Unlike a real loader it goes on after a fault, so that every fault is seen."""

    platform: ClassVar[Platform]
    search_variable: ClassVar[str]
    """The variable that `--library-path` replaces."""

    def __init__(self, environment: Environment, machine: str) -> None:
        self.environment = environment
        self.machine = machine
        self.modules: list[Module] = []
        self.find_nearby_copy: Callable[[str], str | None] = lambda _name: None
        """Asked for a copy of each missing library, so that the faults behind it show too."""

    @abstractmethod
    def start(self, program: str | None) -> Load:
        """Start a program. None is an unknown host that has loaded only the C library."""

    @abstractmethod
    def open(self, name: str, *, make_global: bool = False, caller: Module | None = None) -> Load:
        """Open a library by path or bare name, as Python's `import` and `ctypes` do."""

    @abstractmethod
    def provider(self, module: Module, symbol: Import) -> Module | None:
        """The module to which an import binds."""

    @abstractmethod
    def bind(self, module: Module) -> list[LoadFact]:
        """The symbols and versions that `module` needs and does not get.

        Those that the file expects from a missing or assumed library are left out.
        """

    def versions(self, module: Module) -> list[LoadFact]:
        """The quick part of `bind`: whole symbol versions that are absent. Only ELF has them."""
        return []

    def interposer(self, module: Module, name: str) -> Module | None:
        """The other module that gets `module`'s own uses of a symbol that it exports. ELF only."""
        return None

    def is_system(self, module: Module) -> bool:
        """Whether the operating system supplied it, so that it can be trusted to fit the others."""
        return False

    def fork(self) -> Self:
        """A copy in which more can be opened without changing this one."""
        forked = object.__new__(type(self))
        for name, value in vars(self).items():
            setattr(forked, name, value.copy() if type(value) in (list, dict, set) else value)
        return forked

    def _add(self, module: Module) -> Module:
        if len(self.modules) >= MAX_MODULES:
            raise TorchlinkError(f"{module.path}: more than {MAX_MODULES} libraries, the limit")
        debug("%s is %s, found by %s", module.name, module.path, module.rule)
        self.modules.append(module)
        return module


def closure(roots: Iterable[Module]) -> list[Module]:
    """These modules and all that they need, breadth first."""
    order = list(dict.fromkeys(roots))
    seen = set(order)
    for module in order:
        for dependency in module.dependencies.values():
            if dependency and dependency not in seen:
                seen.add(dependency)
                order.append(dependency)
    return order


def tidy(path: str) -> str:
    """An absolute path without `..`, which still names the same file when links are in the way."""
    short = os.path.abspath(path)
    if ".." not in path:
        return short
    try:
        return short if os.path.samefile(short, path) else os.path.realpath(path)
    except (OSError, ValueError):
        return short
