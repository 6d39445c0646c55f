"""Which files go into a bundle, under which names, and why."""

import os
from collections.abc import Collection, Sequence

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import file_name
from torchlink.diagnose.check.stage import Request, host, open_target, stage
from torchlink.diagnose.evidence.context import Context
from torchlink.formats.binary import Binary, Needed
from torchlink.formats.elf.reader import Elf
from torchlink.libtorch import names, symbols
from torchlink.libtorch.installs.runtime import linux as runtime
from torchlink.libtorch.installs.runtime import windows as runtime_windows
from torchlink.libtorch.installs.runtime.beside import companions
from torchlink.libtorch.models.reader import Model
from torchlink.loader import windows_system
from torchlink.loader.facts import UnusableLibrary, WrongArchitecture
from torchlink.loader.process import Module, closure
from torchlink.loader.windows import SYSTEM_RULE
from torchlink.packages.distributions import owner
from torchlink.packages.python import init_function
from torchlink.ship import system
from torchlink.ship.gpu import parts
from torchlink.ship.plan import Entry, Job, Plan

_TORCH_CUDA = frozenset({*names.CUDA, "torch_nvshmem", "caffe2_nvrtc"})


class Member(Entry):
    """One binary of a bundle."""

    def __init__(self, path: str, module: Module, purpose: str) -> None:
        super().__init__(path, module.path, os.stat(module.path), purpose=purpose)
        self.module = module
        self.aliases: list[str] = []
        """Other names by which the same file is asked for."""

    @property
    def is_executable(self) -> bool:
        """Libraries are too, as a linker makes them."""
        return True

    def binary(self) -> Binary:
        """For any platform."""
        return self.module.binary


class Program(Plan):
    """The target's closure, which grows by what its models and sample runs need."""

    target: Member

    def __init__(self, target: str, request: Request, job: Job) -> None:
        self.context = stage(target, request).context
        root = self.context.root
        if not root:
            raise FileError(target, "cannot be loaded; `torchlink check` says why")
        self.platform = root.binary.platform
        super().__init__(job, request.torch or self.context.torch)
        if request.torch and request.torch.platform != self.platform:
            raise FileError(target, f"is for {self.platform}, and {request.torch.label} is not")
        self.is_extension = bool(root.binary.lookup(init_function(target)))
        self.members: list[Member] = []
        self._is_program = root.binary.kind == "program"
        self.target = self._new_member(os.path.basename(target), root, "the target")
        self.opened: list[Member] = []
        """Those that the user's own code opens while it runs."""
        self.left_out: set[str] = set()
        """The libraries that the machine must supply."""
        self._request, self._device = request, job.options.device
        self._alone: Context | None = None
        self._not_found: list[tuple[Member, str]] = []
        self._walked = 0
        self._walk()
        if self._device == "cuda":
            self._load_cuda()

    def is_opened(self, library: Entry) -> bool:
        """Whether the user's own code opens it."""
        return library in self.opened

    def leave_unchanged(self, library: Entry) -> None:
        """Its own run path leads out of the bundle, so the target loads what it links."""
        changes, binary = library.changes, library.binary()
        if changes.added or changes.removed or changes.renamed:
            self.warn(
                f"{library.name} is proprietary, and its links were edited so that it loads from "
                "the bundle; see whether its licence allows that"
            )
            return
        super().leave_unchanged(library)
        if not isinstance(binary, Elf) or binary.run_paths[:1] in ((), ("$ORIGIN",)):
            return
        added = self.target.changes.added
        loaded = {*added, *(needed.name for needed in self.target.binary().needed)}
        linked = (needed.name for needed in binary.needed if needed.name not in loaded)
        added += [n for n in linked if self.entries.get(f"lib/{n}") not in (None, self.target)]

    def has(self, stem: str) -> bool:
        """Whether a library such as `torch_cuda` is in it."""
        return any(names.stem(member.name) == stem for member in self.members)

    def add_compiled(self, model: Model, library: str) -> None:
        """What a library inside a model links. It is unpacked far from the bundle when it runs."""
        module = self.open(library)
        own = self.target.module.binary
        has_libtorch_inside = own.kind == "program" and own.soname == "libtorch_cpu.so"
        for name in (needed.name for needed in module.binary.needed):
            if has_libtorch_inside and names.stem(name) in names.CORE:
                continue
            found = self._resolve(module, name)
            if self._device == "cpu" and names.stem(name) in _TORCH_CUDA:
                raise FileError(model.path, "was compiled for CUDA; drop `--device cpu`")
            if self._is_left_out(name, found):
                self.left_out.add(name)
            else:
                reason = f"needed by the code in {file_name(model.path)}"
                self.preload(name, found or self._refuse(module, name), reason)

    def add_included(self, library: str, included: Collection[str]) -> None:
        """What an included library links, but for the `included` names.

        Its copy is unchanged and cannot find the bundle's libraries, so the target loads them.
        """
        module = self.open(library)
        for needed in module.binary.needed:
            name = needed.name
            if file_name(name) in included or self._is_unwanted(name):
                continue
            found = self._resolve(module, name)
            if self._is_left_out(name, found) or (
                not found and (needed.optional or needed.delayed)
            ):
                self.left_out.add(name)
                continue
            # Windows looks beside the program by itself.
            add = self._add if self.platform == "windows" else self.preload
            reason = f"needed by the included {file_name(library)}"
            add(name, found or self._refuse(module, name), reason)
        self._walk()

    def add_opened(self, name: str, path: str, opener: Member) -> None:
        """A library that a sample run saw a member open."""
        if not system.is_system(name, self.platform) and not self._is_cuda_to_drop(name):
            reason = f"opened by {opener.name} in a sample run"
            self.opened.append(self._add(name, self.open(path), reason))
            self._walk()

    def keep_links(self, member: Member) -> None:
        """Bring back the libraries that a member links and does not use."""
        for name in member.changes.removed:
            found = self._resolve(member.module, name) or self._refuse(member.module, name)
            self._add(name, found, f"needed by {member.name}")
        member.changes.removed.clear()
        self._walk()

    def _walk(self) -> None:
        while self._walked < len(self.members):
            member = self.members[self._walked]
            self._walked += 1
            linked = {needed.name: needed for needed in member.module.binary.needed}
            # A DLL's forwarders lead to libraries that its importer does not name.
            for name in dict.fromkeys([*linked, *member.module.dependencies]):
                self._follow(member, linked.get(name) or Needed(name))
            self._add_unlinked(member)
            self._add_opened_by_name(member)

    def _follow(self, member: Member, needed: Needed) -> None:
        name = needed.name
        found = self._resolve(member.module, name)
        if self._is_left_out(name, found) or (not found and (needed.optional or needed.delayed)):
            self.left_out.add(name)
            if self.platform == "linux" and name != file_name(name):  # a path on this machine
                member.changes.renamed[name] = file_name(name)
        elif self._can_drop(member, name, found):
            member.changes.removed.append(name)
        else:
            module = found or self._refuse(member.module, name)
            other = self._add(name, module, f"needed by {member.name}")
            spelled = self._spelling(other.name if self.platform == "macos" else file_name(name))
            if spelled != name:
                member.changes.renamed[name] = spelled

    def _spelling(self, name: str) -> str:
        return f"@rpath/{name}" if self.platform == "macos" else name

    def _resolve(self, asker: Module, name: str) -> Module | None:
        """The module that the original gets; but all of torch comes from the one install."""
        found = asker.dependencies.get(name)
        if self.torch and names.is_torch(name) and not (found and self.torch.owns(found.path)):
            own = self.torch.libraries.get(names.stem(name))
            return self.open(own, alone=True) if own else None
        if not found and windows_system.is_redistributable(name):
            assert self.context.process
            copy = self.context.process.find_nearby_copy(name)
            return self.open(copy) if copy else None
        return found

    def _is_left_out(self, name: str, found: Module | None) -> bool:
        assert self.context.process
        if file_name(name) in system.REPLACEABLE and found:
            return self.context.process.is_system(found) or found.is_nearby_copy
        if system.is_python(name):
            return self.is_extension or not found
        if windows_system.is_redistributable(name):
            return not found
        if self.platform == "windows" and found and self._is_brought_along(found):
            return False
        return system.is_system(name, self.platform)

    def _is_brought_along(self, dll: Module) -> bool:
        """Whether it lies with the program's or torch's files. Windows looks there first."""
        owners = [self.target.module, *([dll.loaded_by] if dll.loaded_by else [])]
        beside = os.path.dirname(dll.path) in {os.path.dirname(module.path) for module in owners}
        return (
            beside and dll.rule != SYSTEM_RULE and not windows_system.is_known(file_name(dll.path))
        )

    def _is_cuda_to_drop(self, name: str) -> bool:
        return self._device == "cpu" and (names.stem(name) in _TORCH_CUDA or names.is_nvidia(name))

    def _is_unwanted(self, name: str) -> bool:
        """Operator libraries link `libtorch_python` from habit, and only Python can load it."""
        no_python = names.stem(name) == "torch_python" and not self.is_extension
        return no_python or self._is_cuda_to_drop(name)

    def _can_drop(self, member: Member, name: str, found: Module | None) -> bool:
        """Whether a link is unwanted and unused. Only ELF files can lose one."""
        if not self._is_unwanted(name):
            return False
        found = found or member.module.dependencies.get(name)
        if self.platform == "linux" and not self._uses(member.module, name, found):
            return True
        if self._device == "cpu" and names.stem(name) in _TORCH_CUDA:
            raise TorchlinkError(
                f"`{member.name}` calls into `{file_name(name)}`, so `--device cpu` cannot leave "
                "that out; build against a CPU torch, or drop the option"
            )
        if names.is_nvidia(name):
            self.notes.append(f"{file_name(name)} stays, as {member.name} calls into it")
        return False

    def _uses(self, module: Module, name: str, found: Module | None) -> bool:
        """CUDA libraries also export bits of libstdc++ and c10, which others supply as well."""
        others = [m.binary for m in closure([module])[1:] if not self._is_unwanted(m.path)]
        for symbol in module.binary.imports():
            offered = found and not symbol.weak and found.binary.lookup(symbol.name)
            if symbol.library == name or (offered and not _exported(symbol.name, others)):
                return True
        return False

    def _add_unlinked(self, member: Member) -> None:
        """An extension may count on `import torch` for a library that it does not link."""
        if not self.torch or self.platform != "linux" or names.is_torch(member.name):
            return
        linked = [m.binary for m in closure([member.module, self.target.module])]
        for symbol in member.module.binary.imports():
            if symbol.weak or _exported(symbol.name, linked) or not symbols.is_torch(symbol.name):
                continue
            for stem in self.torch.exporters(symbol.name)[:1]:
                path = self.torch.libraries[stem]
                if not self._is_unwanted(path):
                    module = self.open(path, alone=True)
                    linked.append(module.binary)
                    other = self._add(file_name(path), module, f"used by {member.name}")
                    member.changes.added.append(other.name)

    def _add_opened_by_name(self, member: Member) -> None:
        binary, process = member.module.binary, self.context.process
        assert process
        cuda = self.torch.cuda if self.torch else None
        if self.platform == "windows":
            wanted = runtime_windows.opened_by_name(binary, cuda)
        elif self.platform == "linux":
            wanted = [*runtime.opened_by_name(binary), *runtime.nvrtc_for(binary, cuda)]
        else:
            wanted = []
        for name in dict.fromkeys([*wanted, *companions(binary)]):
            beside = os.path.join(os.path.dirname(member.module.path), name)
            asked = beside if os.path.isfile(beside) else name
            if found := process.fork().open(asked, caller=member.module).root:
                other = self._add(name, found, f"opened by name by {member.name}")
                if self._cannot_search(member):
                    self.target.changes.added.append(other.name)
            else:
                self._not_found.append((member, name))

    def refuse_incomplete(self) -> None:
        """Stop if a library that stays cannot find one that it opens by name."""
        for member, name in self._not_found:
            if not parts.removed_by(member.name, self.without):
                raise TorchlinkError(
                    f"`{member.name}` opens `{name}` on first use, and it cannot be found; "
                    "install the package that has it, or for the CPU alone, give `--device cpu`"
                )

    def _cannot_search(self, member: Member) -> bool:
        """NVIDIA's libraries get no run path, and only a program's own serves their `dlopen`."""
        in_plugin = self.platform == "linux" and not self._is_program
        beside = {"$ORIGIN", "$ORIGIN/", "${ORIGIN}"} & set(member.module.binary.run_paths)
        return in_plugin and names.is_nvidia(member.name) and not beside

    def _load_cuda(self) -> None:
        if self.has("torch_cuda"):
            return
        if not self.torch or "torch_cuda" not in self.torch.libraries:
            label = self.torch.label if self.torch else "this torch"
            raise TorchlinkError(f"`--device cuda` needs a CUDA build, and {label} is none")
        path = self.torch.libraries["torch_cuda"]
        self.preload(file_name(path), self.open(path, alone=True), "asked for by --device cuda")

    def preload(self, name: str, module: Module, reason: str) -> None:
        """Add a library that nothing links, and make the target load it."""
        known = len(self.members)
        member = self._add(name, module, reason)
        self._walk()
        if len(self.members) == known:
            return
        if self.platform == "windows":
            self.opened.append(member)
            self.notes.append(f"the target must open {member.name} itself, with LoadLibrary")
        else:
            self.target.changes.added.append(self._spelling(member.name))

    def _add(self, asked: str, module: Module, reason: str) -> Member:
        """Each file goes in once: a second copy under another name would be loaded twice."""
        name = file_name(asked)
        if name in ("", ".", ".."):
            raise FileError(module.path, f"is asked for as `{asked}`, which is not a file name")
        for member in self.members:
            same_file = os.path.samefile(member.module.path, module.path)
            if self._key(name) in map(self._key, (member.name, *member.aliases)):
                # A loader takes a bare name to mean the library that it has under that name.
                if same_file or asked == self._spelling(name):
                    return member
                raise FileError(module.path, f"has the same name as {member.module.path}")
            if same_file:
                if self.platform == "linux":
                    member.aliases.append(name)
                    purpose = f"a link: another name for {member.name}"
                    link = Entry(f"lib/{name}", member.source, member.status, purpose=purpose)
                    link.link, self.entries[link.path] = member.name, link
                return member
        return self._new_member(name, module, reason)

    def _new_member(self, name: str, module: Module, reason: str) -> Member:
        """Windows looks for DLLs beside the program."""
        in_bin = self._is_program and (not self.members or self.platform == "windows")
        member = Member(f"{'bin' if in_bin else 'lib'}/{name}", module, reason)
        if package := owner(module.path):
            member.owner, self.packages[package.name] = package.name, package
        self.members.append(member)
        self.entries[member.path], self.licensed[member.source] = member, None
        return member

    def _key(self, name: str) -> str:
        return name if self.platform == "linux" else name.lower()

    def open(self, path: str, *, alone: bool = False) -> Module:
        """A library as the target's process would load it; `alone`, as an empty one would."""
        if alone and not self._alone:
            machine = self.target.module.binary.machine
            self._alone = host(self.platform, machine, self.torch, None, False, (), self._request)[
                0
            ]
        context = self._alone if alone and self._alone else self.context
        root = open_target(context._replace(torch=self.torch), path, owner(path)).root
        if not root:
            raise FileError(path, f"cannot be loaded with `{self.target.name}`")
        return root

    def _refuse(self, asker: Module, name: str) -> Module:
        reason = "which cannot be found"
        for fault in asker.faults:
            unfit = isinstance(fault, UnusableLibrary | WrongArchitecture)
            if unfit and file_name(fault[0]) == file_name(name):
                reason = f"and {fault[0]} cannot be loaded"
        advice = (
            "name its torch with --torch" if names.is_torch(name) else "`torchlink check` says more"
        )
        raise TorchlinkError(f"`{file_name(asker.path)}` needs `{name}`, {reason}; {advice}")


def _exported(symbol: str, binaries: Sequence[Binary]) -> bool:
    return any(binary.lookup(symbol) for binary in binaries)
