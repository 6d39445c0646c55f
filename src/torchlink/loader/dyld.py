"""macOS's dyld: which file each install name gives, and where each symbol binds.

A loaded library serves every later request for its install name. A file that is damaged or has no
slice for the process's CPU is skipped. `@rpath` is tried with the run paths of the file that asks,
then of each file that led to it, then of the program. Without `DYLD_FALLBACK_LIBRARY_PATH`, a file
that was built with an SDK before macOS 14 falls back on `/usr/local/lib` and `/usr/lib`.

A file that was built with the SDK of macOS 26 or later is refused if it has the same run path or
dylib twice. (The dyld of macOS 15.4 refused the SDKs from 15 on.)

A symbol must be in the library that the file names for it, or in one that this re-exports. One
left to a flat lookup may be in any loaded file that was not itself opened with `RTLD_LOCAL`.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError
from torchlink.formats.binary import Binary, Import, Needed
from torchlink.formats.macho.reader import MachO
from torchlink.formats.symbols import is_cpython
from torchlink.loader.facts import (
    REPEATED_DYLIB,
    REPEATED_RUN_PATH,
    LoadFact,
    MissingLibrary,
    MissingSymbol,
    UnusableLibrary,
    WrongArchitecture,
)
from torchlink.loader.foreign import read_for
from torchlink.loader.process import NEARBY_COPY, Load, Module, Process, closure, tidy

_CACHED = re.compile(
    r"/usr/lib/(?:swift/libswift\w+|lib(?:System|c|m|dl|pthread|c\+\+|c\+\+abi|objc|z|bz2|lzma"
    r"|iconv|charset|resolv|xml2|expat|sqlite3|curl|edit|ncurses|ffi|compression)(?:\.\w+)*)\.dylib"
)
"""The libraries of the shared cache that a search through `/usr/lib` may come upon."""
_FRAMEWORK = re.compile(r"[^/]+\.framework/(?:Versions/[^/]+/)?[^/]+$")
_PYTHON = re.compile(r"(?:^|/)(?:Python3?T?|libpython3[.\w]*\.dylib)$")
_CPP_RUNTIME = re.compile(
    r"_Z(?:T[VISHW]|GV|Z)?(?:N?K?S[tabsiod]|N?K?10__cxxabiv1|n[wa]|d[la]|P?K?D?[a-z]$)"
)
"""The mangled names of `std::`, of the ABI's own classes, of `new` and `delete`, of basic types."""
_NO_FALLBACK, _NO_REPEATS = (14, 0), (26, 0)
"""From which SDK on a file gets no default folders, and may not repeat a dylib or a run path."""


def is_system(install_name: str) -> bool:
    """Whether macOS itself supplies it. Since macOS 11 these exist only in the shared cache."""
    return install_name.startswith(("/usr/lib/", "/System/"))


def is_python(install_name: str) -> bool:
    """Whether it is CPython's own library or framework."""
    return bool(_PYTHON.search(install_name))


class DyldProcess(Process):
    """A macOS process. Libraries are opened with `RTLD_NOW`; a program may bind lazily."""

    platform = "macos"
    search_variable = "DYLD_LIBRARY_PATH"

    def __init__(self, environment: Environment, machine: str) -> None:
        super().__init__(environment, machine)
        self.program: Module | None = None
        self.never_system: Callable[[str], bool] = lambda _name: False
        """Asked about a C name that no loaded file has, and that the system might."""
        self._by_name: dict[str, Module] = {}
        self._by_file: dict[str, Module] = {}
        self._callers: dict[Module, Module] = {}
        self._hidden: set[Module] = set()
        self._lazy: set[Module] = set()

    def start(self, program: str | None) -> Load:
        """The program, `DYLD_INSERT_LIBRARIES`, and what they need."""
        faults: list[LoadFact] = []
        if program:
            binary = read_for(os.path.realpath(program), "macos", self.machine)
            self.program = self._register(Module(binary, program, "path", None))
            if reason := _refusal(binary):
                faults.append(UnusableLibrary(self.program.path, reason))
        for name in self._variable("DYLD_INSERT_LIBRARIES"):
            self._find(Needed(name), None, faults)
        roots = list(self.modules)
        for root in roots:
            self._load_dependencies(root)
        order = closure(roots)
        self._lazy = set(order)
        faults += [fault for module in order for fault in module.faults]
        return Load(self.program, tuple(order), tuple(order), tuple(faults))

    def open(self, name: str, *, make_global: bool = False, caller: Module | None = None) -> Load:
        """`dlopen`. `RTLD_LOCAL` hides the library from flat lookups, but not its dependencies."""
        faults: list[LoadFact] = []
        before = len(self.modules)
        root = self._find(Needed(name), caller, faults, opened=True)
        if not root:
            return Load(None, (), (), tuple(faults))
        if root in self.modules[before:]:
            self._hidden.add(root)
            if caller:
                self._callers[root] = caller
            self._load_dependencies(root)
        if make_global:
            self._hidden.discard(root)
        order = closure([root])
        faults += [fault for module in order for fault in module.faults]
        return Load(root, tuple(order), tuple(self.modules[before:]), tuple(faults))

    def provider(self, module: Module, symbol: Import) -> Module | None:
        """The library that the import names, or one that it re-exports; else any that is loaded."""
        if symbol.library:
            return _search(module.dependencies.get(symbol.library), symbol.name)[0]
        own = closure([module])
        visible = [m for m in self.modules if m not in self._hidden or m in own]
        return next((m for m in visible if m.binary.lookup(symbol.name)), None)

    def bind(self, module: Module) -> list[LoadFact]:
        """A symbol that a library of the shared cache may hold is not reported."""
        faults: list[LoadFact] = []
        for symbol in module.binary.imports():
            library = module.dependencies.get(symbol.library or "")
            if symbol.weak:
                continue
            if symbol.library:
                found, complete = _search(library, symbol.name)
                if found or not complete:
                    continue
            elif self._may_be_unseen(symbol.name) or self.provider(module, symbol):
                continue
            fault = MissingSymbol(symbol.name, module.path, library.path if library else None)
            late = symbol.lazy and module in self._lazy
            faults.append(fault._replace(stage="call") if late else fault)
        return faults

    def _may_be_unseen(self, name: str) -> bool:
        """Whether a flat lookup might end in a library that cannot be read."""
        if name.startswith("_Z"):
            return bool(_CPP_RUNTIME.match(name))
        if is_cpython(name):
            return not any(m.binary.lookup("Py_Initialize") for m in self.modules)
        return not self.never_system(name)

    def _load_dependencies(self, root: Module) -> None:
        """As dyld does: all that one file needs, and then each of those in depth."""
        waiting = [root]
        while waiting:
            module, before = waiting.pop(), len(self.modules)
            for needed in module.binary.needed:
                module.dependencies[needed.name] = self._find(needed, module, module.faults)
            waiting += reversed(self.modules[before:])

    def _find(
        self, needed: Needed, asker: Module | None, faults: list[LoadFact], *, opened: bool = False
    ) -> Module | None:
        """The module that a name gives. dyld passes over a file that it cannot use."""
        name, parent = needed.name, None if opened else asker
        as_rpath = f"@rpath/{name}" if opened and "/" not in name else name
        if as_rpath.startswith("@rpath/") and as_rpath in self._by_name:
            return self._by_name[as_rpath]
        searched: list[str] = []
        refusals: list[LoadFact] = []
        assumed = is_python(name) and self.environment.platform != "macos"
        for path, rule in self._candidates(name, asker, opened=opened):
            if module := self._by_name.get(path) or self._try(path, name, rule, parent, refusals):
                return module
            if (path == name and is_system(path)) or _CACHED.fullmatch(path):
                assumed = True
                break
            searched.append(os.path.dirname(path) or os.curdir)
        if assumed and parent:
            parent.assumed.append(name)
        if assumed or needed.optional:
            return None
        copy = self.find_nearby_copy(os.path.basename(name))
        module = self._try(copy, name, NEARBY_COPY, parent, refusals) if copy else None
        tried = tuple(dict.fromkeys(map(os.path.normpath, searched)))
        missing = MissingLibrary(name, parent.path if parent else None, tried)
        missing = missing._replace(nearby_copy=module.path) if module else missing
        faults.append(refusals[0] if refusals else missing)
        return module

    def _try(
        self, path: str, name: str, rule: str, parent: Module | None, refusals: list[LoadFact]
    ) -> Module | None:
        if not os.path.isfile(path):
            return None
        if module := self._by_file.get(os.path.realpath(path)):
            return module
        needed_by = parent.path if parent else None
        try:
            binary = read_for(path, "macos", self.machine)
        except FileError as error:
            refusals.append(UnusableLibrary(tidy(path), error.reason, needed_by))
            return None
        assert isinstance(binary, MachO)
        if binary.machine != self.machine:
            refusals.append(WrongArchitecture(tidy(path), binary.machine, self.machine, needed_by))
        elif binary.kind != "library" or (binary.is_bundle and parent):
            reason = "is a program, bundle or object file, not a dylib"
            refusals.append(UnusableLibrary(tidy(path), reason, needed_by))
        elif refusal := _refusal(binary):
            refusals.append(UnusableLibrary(tidy(path), refusal, needed_by))
        else:
            return self._register(Module(binary, name, rule, parent))
        return None

    def _register(self, module: Module) -> Module:
        if module.binary.soname:
            self._by_name.setdefault(module.binary.soname, module)
        self._by_file[os.path.realpath(module.path)] = module
        return self._add(module)

    def _variable(self, name: str) -> list[str]:
        """Only the variable that `--library-path` sets counts on another platform."""
        counts = self.environment.platform == "macos" or name == self.search_variable
        return self.environment.paths(name) if counts else []

    def _candidates(
        self, name: str, asker: Module | None, *, opened: bool
    ) -> Iterator[tuple[str, str]]:
        """Each path that dyld would try, with the rule that leads to it."""
        framework = _FRAMEWORK.search(name)
        kind, leaf = ("FRAMEWORK", framework[0]) if framework else ("LIBRARY", name.split("/")[-1])
        for folder in () if is_system(name) else self._variable(f"DYLD_{kind}_PATH"):
            yield f"{folder}/{leaf}", f"DYLD_{kind}_PATH"
        if not name.startswith("@rpath/"):
            rule = name.partition("/")[0] if name.startswith("@") else "path"
            yield self._expand(name, asker or self.program), rule
        if name.startswith("@rpath/") or (opened and "/" not in name):
            for module in self._chain(asker):
                rule = f"LC_RPATH of {os.path.basename(module.path)}"
                for folder in module.binary.run_paths:
                    yield f"{self._expand(folder, module)}/{name.removeprefix('@rpath/')}", rule
        if framework or not opened or "/" not in name:
            usual = ["/Library/Frameworks"] if framework else ["/usr/local/lib", "/usr/lib"]
            if (requester := asker or self.program) and _macho(
                requester.binary
            ).sdk >= _NO_FALLBACK:
                usual = ["/usr/lib"] if opened and not framework else []
            for folder in self._variable(f"DYLD_FALLBACK_{kind}_PATH") or usual:
                yield f"{folder}/{leaf}", "fallback folder"

    def _chain(self, module: Module | None) -> list[Module]:
        """The files whose run paths count: this one, those that led to it, and the program."""
        chain = []
        while module:
            chain.append(module)
            module = module.loaded_by or self._callers.get(module)
        return [*chain, self.program] if self.program and self.program not in chain else chain

    def _expand(self, path: str, loader: Module | None) -> str:
        """Replace `@loader_path` and `@executable_path`, which follow symbolic links."""
        token, slash, rest = path.partition("/")
        module = {"@loader_path": loader, "@executable_path": self.program}.get(token)
        return os.path.dirname(os.path.realpath(module.path)) + slash + rest if module else path


def _macho(binary: Binary) -> MachO:
    assert isinstance(binary, MachO)
    return binary


def _refusal(binary: Binary) -> str | None:
    """What dyld refuses in the load commands of a file."""
    linked = [needed.name for needed in binary.needed if not needed.delayed]
    for words, paths in ((REPEATED_DYLIB, linked), (REPEATED_RUN_PATH, binary.run_paths)):
        repeated = [path for path, number in Counter(paths).items() if number > 1]
        if repeated and _macho(binary).sdk >= _NO_REPEATS:
            return f"{words} '{repeated[0]}'"
    return None


def _search(start: Module | None, name: str) -> tuple[Module | None, bool]:
    """Where a name is defined, following re-exports; and whether all could be read on the way."""
    waiting = [(start, name)]
    seen = set(waiting)
    for library, wanted in waiting:
        if not library:
            continue
        exports = library.binary.lookup(wanted)
        if exports and not exports[0].forward:
            return library, True
        forwards = [(e.forward.library or "", e.forward.name) for e in exports if e.forward]
        whole = [(needed.name, wanted) for needed in library.binary.needed if needed.reexported]
        for source, renamed in forwards or whole:
            if (step := (library.dependencies.get(source), renamed)) not in seen:
                seen.add(step)
                waiting.append(step)
    return None, all(library for library, _ in waiting)
