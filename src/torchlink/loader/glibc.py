"""glibc's dynamic linker: which file each name gives, and where each symbol binds.

Libraries load breadth first. A name that a loaded library has, as its soname or as the name by
which it was asked for, is not searched for, and a loaded file is reused by inode. The default
folders are read from the dynamic linker itself. A file for another CPU is skipped, and one whose
header names another operating system is refused. A filter's library must be found; an auxiliary
filter's may be absent.

A symbol binds to the first definition in the global scope, then in the closure of the library that
was opened. A program binds functions lazily unless it was linked otherwise; Python binds at once.
"""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, raise_if_machine_failed
from torchlink.base.paths import reachable, real_path, rooted
from torchlink.formats.binary import Binary, Import
from torchlink.formats.elf.reader import DT_FLAGS, DT_VERSYM, Elf
from torchlink.loader.facts import (
    FOREIGN_ABI,
    FOREIGN_ABI_VERSION,
    MISALIGNED,
    ExecutableStack,
    LoadFact,
    MissingLibrary,
    MissingSymbol,
    MissingVersion,
    StaticTlsFull,
    UnusableLibrary,
    WrongArchitecture,
)
from torchlink.loader.foreign import read_for
from torchlink.loader.glibc_system import SYSTEM_LIBRARIES, System
from torchlink.loader.process import NEARBY_COPY, Load, Module, Process, closure, tidy
from torchlink.loader.static_tls import Reserve

_SYSTEM_V, _GNU, _GNU_VERSIONS = 0, 3, 4
"""The OS ABIs that glibc loads, and how many versions of the second it knows."""

_DT_SYMBOLIC, _DF_SYMBOLIC = 16, 2


class GlibcProcess(Process):
    """A Linux process. Libraries are opened with `RTLD_NOW`; a program binds lazily."""

    platform = "linux"
    search_variable = "LD_LIBRARY_PATH"

    def __init__(self, environment: Environment, machine: str) -> None:
        super().__init__(environment, machine)
        self._root = environment.root
        self.system = System(machine, None, root=self._root)
        self._read = functools.lru_cache(256)(_read)
        """Forks share it, as the files of one package open the same libraries."""
        self.program: Module | None = None
        self.global_scope: list[Module] = []
        self._by_name: dict[str, Module] = {}
        self._by_file: dict[tuple[int, int], Module] = {}
        self._opened_as: dict[Module, str] = {}
        """The path that gives a library its `$ORIGIN`; in an image it may be read by another."""
        self._scopes: dict[Module, list[Module]] = {}
        self._lazy: set[Module] = set()
        self._stack_executable = False
        self._first: list[Module] = []
        self._fixed_tls: dict[Module, list[Module]] = {}
        """For each opened module, those whose thread-local data it wants at a fixed place."""

    def start(self, program: str | None) -> Load:
        """The program, then `LD_PRELOAD`, then what they need. All of it is global."""
        faults: list[LoadFact] = []
        roots: list[Module | None] = []
        if program:
            # A program's $ORIGIN follows symbolic links; a library's does not.
            elf = _read(real_path(self._root, program))
            self.program = self._add(Module(elf, program, "path", None))
            roots.append(self.program)
            system = elf.interpreter and System(self.machine, elf.interpreter, root=self._root)
            if system and system.linker:
                self.system = system
            elif elf.interpreter and (self.system.linker or self._root):
                faults.append(MissingLibrary(elf.interpreter, self.program.path))
        if linker := self.system.linker:
            self._register(Module(linker, linker.soname or linker.path, "PT_INTERP", None))
        # glibc only warns of a preload that it cannot find.
        roots += [self._find(name, self.program, [], preload=True) for name in self._preloads()]
        if not program:
            roots.append(self._find("libc.so.6", None, []))
        order = self._load_closure([root for root in roots if root], 0)
        self.modules = list(dict.fromkeys([*order, *self.modules]))
        self.global_scope = order
        self._first = list(self.modules)
        self._scopes = dict.fromkeys(self.modules, order)
        self._stack_executable = any(_elf(module).executable_stack for module in order)
        if not self.environment.get("LD_BIND_NOW"):
            self._lazy = set(order)
        faults += [fault for module in order for fault in module.faults]
        return Load(self.program, tuple(order), tuple(order), tuple(faults))

    def open(self, name: str, *, make_global: bool = False, caller: Module | None = None) -> Load:
        """`dlopen`. The caller's run path finds the library itself, but not its dependencies."""
        faults: list[LoadFact] = []
        before = len(self.modules)
        root = self._find(name, caller or self.program, faults, opened=True)
        if not root:
            return Load(None, (), (), tuple(faults))
        order = self._load_closure([root], before)
        added = self.modules[before:]
        self._scopes.update(dict.fromkeys(added, list(dict.fromkeys([*self.global_scope, *order]))))
        if not self._stack_executable:
            refused = self.system.version >= (2, 41) and not self._stack_allowed()
            faults += [ExecutableStack(m.path, refused) for m in added if _elf(m).executable_stack]
        faults += self._reserve_tls(added, order)
        if make_global:
            self.global_scope = list(dict.fromkeys([*self.global_scope, *order]))
        faults += [fault for module in order for fault in module.faults]
        return Load(root, tuple(order), tuple(added), tuple(faults))

    def provider(self, module: Module, symbol: Import) -> Module | None:
        """The first in the global scope, then in the closure that brought `module` in."""
        others = (other for other in self._scopes[module] if other is not module)
        return next((other for other in others if _defines(other, symbol)), None)

    def interposer(self, module: Module, name: str) -> Module | None:
        """The first in its scope that defines the symbol, unless it was linked `-Bsymbolic`."""
        dynamic = _elf(module).dynamic
        if _DT_SYMBOLIC in dynamic or dynamic.get(DT_FLAGS, 0) & _DF_SYMBOLIC:
            return None
        first = next((m for m in self._scopes[module] if m.binary.lookup(name)), module)
        return None if first is module else first

    def is_system(self, module: Module) -> bool:
        """Found with no help from a run path or a variable."""
        return module.rule in ("ld.so.cache", "default folder", "PT_INTERP")

    def versions(self, module: Module) -> list[LoadFact]:
        """A library that defines no versions at all gets only a warning from glibc."""
        faults: list[LoadFact] = []
        for need in _elf(module).version_needs.values():
            library = self._named(module, need.library)
            defined = _elf(library).version_definitions.values() if library else ()
            if library and defined and need.version not in defined and not need.weak:
                faults.append(MissingVersion(need.version, library.path, module.path))
        return faults

    def bind(self, module: Module) -> list[LoadFact]:
        """Versions first, as glibc checks them; a version that is absent stands for its symbols."""
        faults = self.versions(module)
        absent = {(f.library, f.version) for f in faults if isinstance(f, MissingVersion)}
        scope = [other for other in self._scopes[module] if other is not module]
        for symbol in module.binary.imports():
            library = self._named(module, symbol.library) if symbol.library else None
            if symbol.library and (not library or (library.path, symbol.version) in absent):
                continue
            late = symbol.lazy and module in self._lazy
            if library and symbol.version and not late and self._aborts(module, symbol, library):
                faults.append(MissingVersion(symbol.version, library.path, module.path))
            elif not symbol.weak and not _binds(symbol, library, scope):
                path = library.path if library else None
                stage: Literal["load", "call"] = "call" if late else "load"
                faults.append(MissingSymbol(symbol.name, module.path, path, symbol.version, stage))
        return faults

    def _aborts(self, module: Module, symbol: Import, library: Module) -> bool:
        """glibc fails an assertion when the named library has lost its whole version table.

        Releases from 2.40 were not examined, and get the benefit of the doubt.
        """
        bare = DT_VERSYM not in _elf(library).dynamic and self.system.version < (2, 40)
        return bare and self.provider(module, symbol) is library

    def _named(self, module: Module, library: str) -> Module | None:
        return module.dependencies.get(library) or self._by_name.get(library)

    def _reserve_tls(self, added: list[Module], order: list[Module]) -> list[LoadFact]:
        """The program's first files get their place as it starts. Later ones share a reserve."""
        wanted = {module: owners for module in added if (owners := self._tls_owners(module))}
        if not wanted:
            return []
        users = self._fixed_tls | wanted
        blocks = {owner: _elf(owner).thread_block for owners in users.values() for owner in owners}
        first = (_elf(module).thread_block for module in self._first)
        reserve = Reserve(self.environment.get("GLIBC_TUNABLES"), self.system.version, first)
        if reserve.holds(blocks.values()):
            self._fixed_tls = users
            return []
        new = (owner for owners in wanted.values() for owner in owners)
        worst = max(new, key=lambda m: (blocks[m].alignment > reserve.alignment, blocks[m].size))
        size, alignment = blocks[worst]
        taken = sum(block.size for block in blocks.values()) - size
        tunable = alignment <= reserve.alignment and not () < self.system.version < (2, 32)
        optional = reserve.optional + 1024 * -(-(size + taken) // 1024) if tunable else None
        own = {owner: blocks[owner] for module in order for owner in users.get(module, ())}
        alone = not reserve.holds(own.values())
        return [StaticTlsFull(worst.path, size, taken, reserve.size, optional, alone)]

    def _tls_owners(self, module: Module) -> list[Module]:
        owners = (
            next((m for m in self._scopes[module] if name and m.binary.lookup(name)), module)
            for name in sorted(_elf(module).initial_exec_symbols())
        )
        return [owner for owner in owners if owner not in self._first]

    def _stack_allowed(self) -> bool:
        return "glibc.rtld.execstack=2" in self.environment.get("GLIBC_TUNABLES").split(":")

    def _preloads(self) -> list[str]:
        names = self.environment.get("LD_PRELOAD")
        if os.path.isfile(listing := self.system.file("/etc/ld.so.preload")) and os.access(
            listing, os.R_OK
        ):
            with open(listing, "rb") as file:
                names += "".join(
                    f" {os.fsdecode(line.partition(b'#')[0].strip())}" for line in file
                )
        return [self._stated(name) for name in names.replace(":", " ").split(" ") if name]

    def _stated(self, name: str, *, is_folder: bool = False) -> str:
        """A library or folder that a file names. In an image, a path starts at the image's root."""
        is_path = (is_folder or "/" in name) and not name.startswith(("$ORIGIN", "${ORIGIN}"))
        return rooted(self._root, name) if is_path else name

    def _load_closure(self, roots: list[Module], before: int) -> list[Module]:
        """Load, breadth first, what the modules from number `before` on need."""
        settled = set(self.modules[:before])
        order = list(dict.fromkeys(roots))
        queued = set(order)
        for module in order:
            for needed in () if module in settled else module.binary.needed:
                faults = [] if needed.optional else module.faults
                name = self._stated(needed.name)
                found = self._find(name, module, faults, optional=needed.optional)
                module.dependencies[needed.name] = found
                if found and found not in queued:
                    queued.add(found)
                    order.append(found)
        return closure(roots)

    def by_run_path(self, elf: Elf, opened_as: str, name: str) -> tuple[str, str] | None:
        """Which of a file's own run paths finds a library, and the folder. It loads nothing."""
        forked, module = self.fork(), Module(elf, opened_as, "path", None)
        forked._opened_as[module] = opened_as
        for stated, (folder, rule) in zip(
            elf.run_paths, forked._own_folders(module, ""), strict=True
        ):
            with suppress(FileError):
                if isinstance(forked._try(f"{folder}/{name}", name, rule, module), Module):
                    return stated, folder
        return None

    def _find(
        self,
        name: str,
        asker: Module | None,
        faults: list[LoadFact],
        *,
        opened: bool = False,
        preload: bool = False,
        optional: bool = False,
    ) -> Module | None:
        """The module that a name gives: one already loaded, or the first file that fits."""
        wanted = self._expand(name, asker)
        if wanted in self._by_name:
            return self._by_name[wanted]
        parent = None if opened else asker
        needed_by = parent.path if parent else None
        searched: list[str] = []
        skipped: WrongArchitecture | None = None
        for path, rule in self._candidates(wanted, asker, searched):
            try:
                found = self._try(path, wanted, "LD_PRELOAD" if preload else rule, parent)
            except FileError as error:
                faults.append(UnusableLibrary(tidy(path), error.reason, needed_by))
                return None
            if isinstance(found, Module):
                return found
            if found and not skipped:
                skipped = WrongArchitecture(tidy(path), found.machine, self.machine, needed_by)
        if not self.system.linker and wanted in SYSTEM_LIBRARIES:
            if parent:
                parent.assumed.append(wanted)
            return None
        copy = None if preload or optional else self.find_nearby_copy(os.path.basename(wanted))
        try:
            found = self._try(copy, wanted, NEARBY_COPY, parent) if copy else None
        except FileError:
            found = None  # a damaged copy is no more use than none
        module = found if isinstance(found, Module) else None
        tried = tuple(dict.fromkeys(searched))
        faults.append(
            skipped
            or MissingLibrary(name, needed_by, tried, "load", module.path if module else None)
        )
        return module

    def _try(
        self, path: str, name: str, rule: str, parent: Module | None
    ) -> Module | Binary | None:
        """A module if the file fits, its `Binary` if it is for another CPU, else None."""
        opened_as, path = path, reachable(self._root, path)
        try:
            status = os.stat(path)
        except OSError as error:
            raise_if_machine_failed(error)
            return None
        module = self._by_file.get((status.st_dev, status.st_ino))
        if not module:
            if not os.access(path, os.R_OK):
                return None
            elf = self._read(path)
            if elf.machine != self.machine:
                return elf
            if reason := _refusal(elf):
                raise FileError(path, reason)
            module = self._register(Module(elf, name, rule, parent))
            self._by_file[status.st_dev, status.st_ino] = module
            if path != opened_as:
                self._opened_as[module] = opened_as
        self._by_name.setdefault(name, module)
        return module

    def _register(self, module: Module) -> Module:
        for name in (module.binary.path, module.binary.soname):
            if name:
                self._by_name.setdefault(name, module)
        return self._add(module)

    def _candidates(
        self, name: str, asker: Module | None, searched: list[str]
    ) -> Iterator[tuple[str, str]]:
        """Each path that glibc would try, with the rule that leads to it."""
        if "/" in name or os.sep in name:
            yield name, "path"
            return
        for folder, rule in self._folders(asker):
            searched.append(folder)
            yield from ((f"{variant}/{name}", rule) for variant in self.system.variants(folder))
        if not self.system.linker:
            return
        cached = self.system.cached(name)
        # Once a missing library's folder is on the search path, it comes before the system's.
        for other in asker.dependencies.values() if asker and cached else ():
            if other and other.is_nearby_copy:
                yield f"{os.path.dirname(other.path)}/{name}", "beside a missing library"
        if asker and _elf(asker).skips_default_folders:
            if cached and not any(cached.startswith(f"{f}/") for f in self.system.default_folders):
                yield cached, "ld.so.cache"
            return
        if cached:
            yield cached, "ld.so.cache"
        for folder in self.system.default_folders:
            searched.append(folder)
            yield from ((f"{v}/{name}", "default folder") for v in self.system.variants(folder))

    def _folders(self, asker: Module | None) -> Iterator[tuple[str, str]]:
        has_runpath = asker is not None and not _elf(asker).run_paths_inherited
        ancestors = []
        module = asker
        while module:
            ancestors.append(module)
            module = module.loaded_by
        for module in () if has_runpath else dict.fromkeys([*ancestors, self.program]):
            if module and _elf(module).run_paths_inherited:
                yield from self._own_folders(module, "RPATH")
        if variable := self.environment.get("LD_LIBRARY_PATH"):
            for folder in variable.replace(";", ":").split(":"):
                yield self._expand(folder, self.program) or ".", "LD_LIBRARY_PATH"
        if asker and has_runpath:
            yield from self._own_folders(asker, "RUNPATH")

    def _own_folders(self, module: Module, tag: str) -> Iterator[tuple[str, str]]:
        rule = f"{tag} of {os.path.basename(module.path)}"
        folders = (self._stated(folder, is_folder=True) for folder in module.binary.run_paths)
        return ((self._expand(folder, module) or ".", rule) for folder in folders)

    def _expand(self, text: str, module: Module | None) -> str:
        """Replace `$ORIGIN`, `$LIB` and `$PLATFORM`, with or without braces."""
        done, *pieces = text.split("$")
        for piece in pieces:
            for token in ("ORIGIN", "LIB", "PLATFORM"):
                rest = piece.removeprefix(f"{{{token}}}" if piece.startswith("{") else token)
                if rest != piece and (piece[0] == "{" or not f"_{rest[:1] or '/'}".isidentifier()):
                    done += self._token(token, module) + rest
                    break
            else:
                done += "$" + piece
        return done

    def _token(self, token: str, module: Module | None) -> str:
        if token != "ORIGIN":
            return self.system.lib_token if token == "LIB" else self.machine
        path = self._opened_as.get(module, module.binary.path) if module else ""
        return os.path.dirname(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))


def _binds(symbol: Import, library: Module | None, scope: list[Module]) -> bool:
    """Whether it binds does not depend on the order, so the likeliest libraries are tried first.

    Those are the one that it names, and the latest suppliers, which move to the front of `scope`.
    """
    if library and _defines(library, symbol):
        return True
    for place, other in enumerate(scope):
        if _defines(other, symbol):
            scope.insert(0, scope.pop(place))
            return True
    return False


def _defines(module: Module, symbol: Import) -> bool:
    for export in module.binary.lookup(symbol.name):
        if export.version in (symbol.version, None) if symbol.version else export.default:
            return True
    return False


def _refusal(elf: Elf) -> str | None:
    """Why glibc does not load a file for its own CPU as a library."""
    system, version = elf.data[7:9]
    if system not in (_SYSTEM_V, _GNU):
        return FOREIGN_ABI
    if version >= (_GNU_VERSIONS if system == _GNU else 1):
        return FOREIGN_ABI_VERSION
    if elf.kind == "object" or elf.refuses_dlopen or not elf.dynamic:
        return "is a program or object file, not a shared library"
    return MISALIGNED if elf.misaligned else None


def _read(path: str) -> Elf:
    binary = read_for(path, "linux")
    assert isinstance(binary, Elf)
    return binary


def _elf(module: Module) -> Elf:
    assert isinstance(module.binary, Elf)
    return module.binary
