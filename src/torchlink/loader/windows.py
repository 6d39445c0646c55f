"""The Windows loader: which file each DLL name gives, and whether each import is there.

Case does not count, and a loaded DLL serves every later import of its name. The KnownDLLs always
come from `System32`; a program can bring its own copy of any other. The same folders serve all of
a DLL's dependencies, however deep. A DLL for another CPU is skipped, and a damaged one ends the
search. Each import must be in the DLL that it names, or in the one to which that forwards it.
"""

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, raise_if_machine_failed
from torchlink.base.text import file_name
from torchlink.formats.binary import Import
from torchlink.formats.pe.reader import Pe
from torchlink.loader import windows_system as system
from torchlink.loader.facts import (
    LoadFact,
    MissingLibrary,
    MissingSymbol,
    UnusableLibrary,
    WrongArchitecture,
)
from torchlink.loader.foreign import read_for
from torchlink.loader.process import NEARBY_COPY, Load, Module, Process, closure, tidy

MAX_FORWARDS = 32
"""The longest chain of forwarders that is followed. A longer one is taken for a loop."""

SYSTEM_RULE = "system folder"


class Folder(NamedTuple):
    """A place that is searched, and why."""

    path: str
    """Empty for the system folder of a machine other than this one."""
    rule: str


class _Search(NamedTuple):
    """Where one load looks for every DLL that it needs, however deep."""

    folders: list[Folder]
    stage: Literal["load", "call"] = "load"


class WindowsProcess(Process):
    """A Windows process. The DLLs that are part of Windows are not looked into."""

    platform = "windows"
    search_variable = "PATH"

    def __init__(self, environment: Environment, machine: str) -> None:
        super().__init__(environment, machine)
        self.program: Module | None = None
        self.dll_directories: list[str] | None = None
        """What `os.add_dll_directory` has added. None in a process that is not Python."""
        self.dll_directory: str | None = None
        """What `SetDllDirectory` has set. Every search has it, and none the current folder."""
        self._by_name: dict[str, Module] = {}
        self._by_path: dict[str, Module] = {}
        self._listings: dict[str, dict[str, str]] = {}
        self._delayed: set[Module] = set()

    def start(self, program: str | None) -> Load:
        """The program and what it needs, found in the standard order."""
        if not program:
            return Load(None, (), (), ())
        self.program = self._register(Module(read_for(program, "windows"), program, "path", None))
        return self._load(self.program, 0, self.standard_folders())

    def open(self, name: str, *, make_global: bool = False, caller: Module | None = None) -> Load:
        """In Python, by its rules since 3.8, which leave out `PATH`. Else in the standard order.

        The folder of a library that is named by its path comes first.
        """
        own = [Folder(os.path.dirname(tidy(name)), "library's folder")] if _is_path(name) else []
        others = self.standard_folders() if self.dll_directories is None else self.python_folders()
        return self.load_library(name, [*own, *others])

    def load_library(self, name: str, folders: list[Folder]) -> Load:
        """`LoadLibraryEx`, with flags that make it search these folders."""
        faults: list[LoadFact] = []
        before = len(self.modules)
        root = self._find(name, None, _Search(folders), faults)
        if not root:
            return Load(None, (), (), tuple(faults))
        load = self._load(root, before, folders)
        return load._replace(faults=(*faults, *load.faults))

    def standard_folders(self) -> list[Folder]:
        """Where a program's imports and a plain `LoadLibrary` are looked for."""
        folders = [*self._program_folder(), *self._set_folder(), self._system()]
        if root := self._windows_folder():
            folders.append(Folder(root, "Windows folder"))
        path = (Folder(entry.strip('"'), "PATH") for entry in self.environment.paths("PATH"))
        current = [] if self.dll_directory else [Folder(os.curdir, "current folder")]
        return [*folders, *current, *path]

    def python_folders(self) -> list[Folder]:
        """Where `LOAD_LIBRARY_SEARCH_DEFAULT_DIRS`, which Python uses, looks."""
        added = (Folder(path, "add_dll_directory") for path in self.dll_directories or ())
        return [*self._program_folder(), *added, *self._set_folder(), self._system()]

    def loaded(self, name: str) -> Module | None:
        """The module that an import of this name would get without a search."""
        return self._by_name.get(_key(name))

    def file_in(self, folder: str, name: str) -> str | None:
        """The file of that name in a folder, whatever the case of its letters."""
        if folder not in self._listings:
            try:
                self._listings[folder] = {n.lower(): n for n in sorted(os.listdir(folder))}
            except (OSError, ValueError) as error:
                raise_if_machine_failed(error)
                self._listings[folder] = {}
        found = self._listings[folder].get(_key(name))
        path = found and os.path.join(folder, found)
        return path if path and os.path.isfile(path) else None

    def provider(self, module: Module, symbol: Import) -> Module | None:
        """The DLL that the import names, or the one to which that forwards it."""
        library, last = self._resolve(module, symbol)
        return library if library and library.binary.lookup(last.name) else None

    def bind(self, module: Module) -> list[LoadFact]:
        """Each import must be in the very DLL that it names."""
        faults: list[LoadFact] = []
        for symbol in () if _is_system(module) else module.binary.imports():
            library, last = self._resolve(module, symbol)
            if library and not _is_system(library) and not _defines(library, last.name):
                late = symbol.lazy or module in self._delayed
                fault = MissingSymbol(last.name, module.path, library.path)
                faults.append(fault._replace(stage="call") if late else fault)
        return faults

    def is_system(self, module: Module) -> bool:
        """Whether it is a part of Windows. Other DLLs in `System32` are not."""
        return _is_system(module)

    def _resolve(self, module: Module, symbol: Import) -> tuple[Module | None, Import]:
        """Follow forwarders to the last DLL on the way, and the name that is wanted there."""
        library = module.dependencies.get(symbol.library or "")
        for _ in range(MAX_FORWARDS):
            if not library or not (forward := _forward(library, symbol.name)):
                break
            library, symbol = self.loaded(forward.library or ""), forward
        return library, symbol

    def _program_folder(self) -> list[Folder]:
        if not self.program:
            return []
        return [Folder(os.path.dirname(self.program.path), "program's folder")]

    def _set_folder(self) -> list[Folder]:
        return [Folder(self.dll_directory, "SetDllDirectory")] if self.dll_directory else []

    def _windows_folder(self) -> str:
        native = self.environment.platform == "windows"
        return self.environment.get("SYSTEMROOT") if native else ""

    def _system(self) -> Folder:
        root = self._windows_folder()
        name = "SysWOW64" if self.machine == "x86" else "System32"
        return Folder(root and os.path.join(root, name), SYSTEM_RULE)

    def _load(self, root: Module, before: int, folders: list[Folder]) -> Load:
        """What the modules from number `before` on need: at once, and then at their first calls."""
        done = before
        while done < len(self.modules):
            self._link(self.modules[done], _Search(folders), delayed=False)
            done += 1
        later = _Search(self.standard_folders(), "call")
        at_once = self.modules[before:]
        for module in at_once:
            self._link(module, later, delayed=True)
        while done < len(self.modules):
            self._delayed.add(self.modules[done])
            self._link(self.modules[done], later, delayed=None)
            done += 1
        order = closure([root])
        faults = tuple(fault for module in order for fault in module.faults)
        return Load(root, tuple(order), tuple(self.modules[before:]), faults)

    def _link(self, module: Module, search: _Search, *, delayed: bool | None) -> None:
        """Find a module's delay-loaded DLLs, its others, or with None both."""
        if _is_system(module):
            return
        needed = (n.name for n in module.binary.needed if delayed in (n.delayed, None))
        libraries = {name: self._depend(module, name, search) for name in needed}
        forwarding = {name for name, found in libraries.items() if found and _forwards(found)}
        for symbol in module.binary.imports() if forwarding else ():
            library = libraries[symbol.library] if symbol.library in forwarding else None
            for _ in range(MAX_FORWARDS):
                if not library or not (forward := _forward(library, symbol.name)):
                    break
                library, symbol = self._depend(module, forward.library or "", search), forward

    def _depend(self, module: Module, name: str, search: _Search) -> Module | None:
        if name not in module.dependencies:
            module.dependencies[name] = self._find(name, module, search, module.faults)
        return module.dependencies[name]

    def _find(
        self, name: str, asker: Module | None, search: _Search, faults: list[LoadFact]
    ) -> Module | None:
        """The module that a name gives: one already loaded, or the first file that fits."""
        if not _is_path(name) and (module := self.loaded(name)):
            return module
        refusals: list[LoadFact] = []
        assumed = self._comes_with_python(name)
        for path, rule in self._candidates(name, search.folders):
            if not path:
                assumed, refusals = True, []
                break
            if module := self._try(path, name, rule, asker, refusals):
                return module
            # A DLL for another CPU is skipped; a damaged one ends the search.
            if isinstance(refusals[-1], UnusableLibrary):
                faults.append(refusals[-1])
                return None
        if assumed and not refusals:
            if asker:
                asker.assumed.append(name)
            return None
        copy = self.find_nearby_copy(file_name(name))
        module = self._try(copy, name, NEARBY_COPY, asker, refusals) if copy else None
        tried = () if _is_path(name) else dict.fromkeys(f.path for f in search.folders if f.path)
        missing = MissingLibrary(name, asker.path if asker else None, tuple(tried), search.stage)
        missing = missing._replace(nearby_copy=module.path) if module else missing
        faults.append(refusals[0] if refusals else missing)
        return module

    def _comes_with_python(self, name: str) -> bool:
        """Whether a DLL that is not found may lie beside an interpreter that is not available."""
        if self.dll_directories is not None:
            return not self.program and (system.is_python(name) or system.is_redistributable(name))
        return system.is_python(name) and not (self.program and self._windows_folder())

    def _candidates(self, name: str, folders: list[Folder]) -> Iterator[tuple[str, str]]:
        """Each file of that name, with its rule. An empty path is a file that is assumed."""
        if system.is_api_set(name):
            yield "", SYSTEM_RULE
        elif _is_path(name):
            folders = [Folder(os.path.dirname(name.replace("\\", os.sep)), "path")]
        elif system.is_known(_key(name)):
            folders = [self._system()]
        kinds = (system.is_system, system.is_redistributable, system.is_driver)
        for folder in folders:
            if not folder.path and any(is_kind(_key(name)) for is_kind in kinds):
                yield "", SYSTEM_RULE
            elif folder.path and (path := self.file_in(folder.path, name)):
                yield path, folder.rule

    def _try(
        self, path: str, name: str, rule: str, asker: Module | None, refusals: list[LoadFact]
    ) -> Module | None:
        if module := self._by_path.get(os.path.realpath(path)):
            return module
        needed_by = asker.path if asker else None
        try:
            binary = read_for(path, "windows")
        except FileError as error:
            refusals.append(UnusableLibrary(tidy(path), error.reason, needed_by))
            return None
        # On Windows for Arm, the system's own DLLs serve x86-64 programs too.
        if binary.machine == self.machine or (rule == SYSTEM_RULE and binary.machine == "aarch64"):
            return self._register(Module(binary, name, rule, asker))
        refusals.append(WrongArchitecture(tidy(path), binary.machine, self.machine, needed_by))
        return None

    def _register(self, module: Module) -> Module:
        self._by_name.setdefault(file_name(module.path).lower(), module)
        self._by_path[os.path.realpath(module.path)] = module
        return self._add(module)


def _is_path(name: str) -> bool:
    return file_name(name) != name


def _key(name: str) -> str:
    """Case does not count, and a name without a dot means a `.dll`."""
    name = file_name(name).lower()
    return name if "." in name else f"{name}.dll"


def _is_system(module: Module) -> bool:
    return module.rule == SYSTEM_RULE and system.is_system(file_name(module.path))


def _forwards(library: Module) -> bool:
    return not _is_system(library) and isinstance(library.binary, Pe) and library.binary.forwards


def _forward(library: Module, name: str) -> Import | None:
    exports = library.binary.lookup(name) if _forwards(library) else ()
    return exports[0].forward if exports else None


def _defines(library: Module, name: str) -> bool:
    return any(not export.forward for export in library.binary.lookup(name))
