"""The edits that cure what `check` finds in an ELF or Mach-O file."""

import os
from collections.abc import Collection, Iterable, Iterator

from torchlink.base.errors import FileError
from torchlink.base.text import file_name
from torchlink.diagnose.check.gather import Gatherer
from torchlink.diagnose.check.stage import Request, stage
from torchlink.diagnose.classify.facts import cause_of
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.sources import Files
from torchlink.edit.changes import Changes
from torchlink.formats.binary import Binary
from torchlink.formats.elf.reader import Elf
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import holds_torch
from torchlink.loader.facts import MissingLibrary, MissingSymbol
from torchlink.packages.python import site_around

_UNLINKED = ("missing-libtorch-python", "missing-link-library")
_ORIGINS = ("$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path")


def plan(
    path: str, request: Request, homes: Iterable[str], changes: Changes, codes: Collection[str]
) -> None:
    """Add to `changes` what one state of the file still lacks. `codes` are those of its findings.

    `request.torch` is the torch that it is to use, and `homes` the folders from which it will be
    opened: its own, and that of a link to it. No edit helps a file that its process refuses.
    """
    context = stage(path, request).context
    if context.root:
        _Edits(path, request, context, homes, changes).plan(codes)


class _Edits:
    def __init__(
        self, path: str, request: Request, context: Context, homes: Iterable[str], changes: Changes
    ) -> None:
        self._path, self._request, self._changes = path, request, changes
        self._homes = set(map(os.path.realpath, homes))
        self._context = context
        assert self._context.root
        self._root = self._context.root
        self._binary = self._root.binary
        self._torch = request.torch
        self._run_paths = list(self._binary.run_paths)

    def plan(self, codes: Collection[str]) -> None:
        """Without a finding, only a second torch is worth an edit."""
        context, binary = self._context, self._binary
        assert context.load
        if isinstance(binary, Elf) and binary.kind == "library" and binary.executable_stack:
            self._changes.clear_executable_stack = True
        if names.is_torch(self._path):
            return  # its links are right, whatever has gone missing around it
        facts, _ = Gatherer(context).facts(context, [context.load])
        self._leave_second_torch()
        evidence = Files(context)
        for fact in facts:
            if isinstance(fact, MissingSymbol) and any(code in codes for code in _UNLINKED):
                verdict = cause_of(fact, evidence)
                if verdict.code in _UNLINKED and verdict.library:
                    self._link_torch(names.stem(verdict.library))
        if "cuda-library-dropped" in codes:
            self._link_torch("torch_cuda")
        if "library-not-found" in codes:
            for fact in facts:
                if isinstance(fact, MissingLibrary) and fact.stage == "load":
                    self._reach(fact.name, fact.needed_by, fact.nearby_copy)
        folder = os.path.realpath(self._folder())
        edited = self._changes or self._run_paths != list(self._binary.run_paths)
        if folder not in self._homes or (edited and len(self._homes) > 1):
            self._keep_neighbours()
        if self._run_paths != list(self._binary.run_paths):
            self._changes.run_paths = self._run_paths

    def _folder(self) -> str:
        return os.path.dirname(self._root.path)

    def _leave_second_torch(self) -> None:
        """Judged alone, since after `import torch` a run path to another copy does not show."""
        torch = self._torch
        if not torch:
            return
        alone = stage(self._path, self._request._replace(after=(), library_path="")).context
        for asker in alone.load.closure if alone.load else ():
            for name, found in () if names.is_torch(asker.path) else asker.dependencies.items():
                is_foreign = found and not found.is_nearby_copy and not torch.owns(found.path)
                if is_foreign and names.stem(name) in torch.libraries:
                    self._reach(name, asker.path, None)
                    self._run_paths = [e for e in self._run_paths if not self._is_stale(e)]

    def _is_stale(self, entry: str) -> bool:
        """Whether a run path leads to another torch, and to nothing else that the file needs."""
        assert self._torch
        folder = self._expanded(entry)
        own = {os.path.realpath(os.path.dirname(p)) for p in self._torch.libraries.values()}
        if folder in own or not holds_torch(folder):
            return False
        others = (file_name(n.name) for n in self._binary.needed if not names.is_torch(n.name))
        return not any(
            os.path.exists(os.path.join(folder, name))
            and not os.path.exists(os.path.join(self._torch.lib_dir, name))
            for name in others
        )

    def _link_torch(self, stem: str) -> None:
        if self._torch and stem in self._torch.libraries:
            self._reach(self._spelling(self._torch.libraries[stem]), None, None)

    def _reach(self, name: str, asker: str | None, copy: str | None) -> None:
        """Make the library that `asker` calls `name` be found. torch's come from the one torch."""
        own = self._torch.libraries.get(names.stem(name)) if self._torch else None
        if not (copy := own or copy):
            return
        wanted, changes = self._spelling(copy), self._changes
        if any(needed.name == name for needed in self._binary.needed):
            changes.renamed.update({name: wanted} if wanted != name else {})
        elif wanted != name:
            return  # only an edit of the asker could change the name that it asks for
        elif wanted not in changes.added and (not asker or isinstance(self._binary, Elf)):
            # A run path need not serve a dependency's own needs, but a library loaded first does.
            changes.added.append(wanted)
        self._search(os.path.dirname(copy), first=bool(own))

    def _spelling(self, library: str) -> str:
        return (
            file_name(library) if isinstance(self._binary, Elf) else f"@rpath/{file_name(library)}"
        )

    def _keep_neighbours(self) -> None:
        """A copy in another folder must still find what lay beside the original."""
        assert self._context.load
        relative = {self._expanded(e) for e in self._run_paths if e.startswith(_ORIGINS)}
        for module in self._context.load.closure[1:]:
            if os.path.realpath(os.path.dirname(module.path)) in relative:
                self._search(os.path.dirname(module.path), first=False)
        for name, found in self._root.dependencies.items():
            if found and name.startswith(_ORIGINS):
                self._reach(name, self._root.path, found.path)

    def _search(self, folder: str, *, first: bool) -> None:
        folder = os.path.realpath(folder)
        same = [
            entry
            for entry in self._run_paths
            if all(self._expanded(entry, home) == folder for home in self._homes)
        ]
        before = self._run_paths[: self._run_paths.index(same[0])] if same else []
        if same and not (first and any(holds_torch(self._expanded(e)) for e in before)):
            return
        entry = same[0] if same else self._entry(folder)
        others = [e for e in self._run_paths if e != entry]
        self._run_paths = [entry, *others] if first else [*others, entry]

    def _entry(self, folder: str) -> str:
        """Relative where the two move together: side by side, or in one `site-packages`."""
        home, *others = self._homes
        relative = os.path.relpath(folder, home).replace(os.sep, "/")
        elf = isinstance(self._binary, Elf)
        site = site_around(home)
        together = relative in (".", "lib", "../lib") or (site and site == site_around(folder))
        near = together and not others
        text = relative if near else folder
        if elf and any(token in text for token in (":", "$ORIGIN", "$LIB", "$PLATFORM", "${")):
            raise FileError(folder, "a run path cannot hold this name, as `:` and `$` are special")
        origin = "$ORIGIN" if elf else "@loader_path"
        return f"{origin}/{relative}".removesuffix("/.") if near else folder

    def _expanded(self, entry: str, origin: str | None = None) -> str:
        token, slash, rest = entry.partition("/")
        start = (origin or self._folder()) if token in _ORIGINS else token
        return os.path.realpath(start + slash + rest)


def no_changes(binary: Binary) -> Changes:
    """A `DT_RUNPATH` stays one. A file without one gets `DT_RPATH`, which hides no host's."""
    return Changes(inherited=isinstance(binary, Elf) and binary.run_paths_inherited)


def describe(changes: Changes, original: Binary) -> Iterator[str]:
    """Each edit as a clause, such as "link libc10.so"."""
    yield from (f"link {name}" for name in changes.added)
    yield from (f"link {new} instead of {old}" for old, new in changes.renamed.items())
    old, new = original.run_paths, changes.run_paths
    if new is not None:
        yield from (f"remove the run path {entry}" for entry in old if entry not in new)
        yield from (f"add the run path {entry}" for entry in new if entry not in old)
        if new[0] in old and new[0] != next(entry for entry in old if entry in new):
            yield f"search {new[0]} first"
    if changes.clear_executable_stack:
        yield "clear the executable stack"
    if changes and original.format == "Mach-O":
        yield "sign it ad hoc"
