"""The facts of a load, less those that prove nothing."""

import os
from collections.abc import Iterable

from torchlink.base.text import count, file_name, listed
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch import names, symbols
from torchlink.libtorch.installs.pins import own_distribution, pins_hold
from torchlink.loader.facts import LoadFact, MissingLibrary, MissingSymbol, UnusableLibrary
from torchlink.loader.process import Load, Module, closure
from torchlink.packages.python import init_function

ASSUMED = "assumed present, as they cannot be read here"


class Gatherer:
    """Binds the symbols of the modules in one process and its forks, each module once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._bound: dict[Module, list[LoadFact]] = {}
        self._intact: dict[Module, bool] = {}
        torch = context.torch
        self._record = own_distribution(torch) if torch and torch.kind == "wheel" else None
        self._pins_hold = bool(torch and self._record and torch.has_cuda and pins_hold(torch))

    def facts(self, context: Context, loads: Iterable[Load]) -> tuple[list[LoadFact], list[str]]:
        """What goes wrong in these loads, and what could not be judged."""
        facts: list[LoadFact] = []
        unchecked: list[str] = []
        modules: dict[Module, None] = {}
        assumed: list[str] = []
        for load in loads:
            facts += load.faults
            modules.update(dict.fromkeys(load.closure))
            assumed += (name for module in load.added for name in module.assumed)
        for module in modules:
            found = self._bind(module, context)
            unsure = _unprovable(module, found, context) if found else set()
            facts += [fact for fact in found if fact not in unsure]
            if unsure and module is context.root and not module.faults:
                unchecked.append(f"{count(len(unsure), 'symbol')} that an unread file may define")
        if facts and context.root and context.root.binary.kind == "library":
            facts, of_host = _less_the_hosts(facts, context.root, context)
            unchecked += of_host
        if shown := _worth_naming(assumed, context):
            unchecked.append(f"{ASSUMED}: {listed(shown, 60)}")
        return list(dict.fromkeys(facts)), unchecked

    def _bind(self, module: Module, context: Context) -> list[LoadFact]:
        assert context.process
        if module not in self._bound:
            linked = [
                module,
                *(m for n, m in module.dependencies.items() if n not in module.assumed),
            ]
            settled = module is not context.root and all(m and self._is_intact(m) for m in linked)
            self._bound[module] = (context.process.versions if settled else context.process.bind)(
                module
            )
        return self._bound[module]

    def _is_intact(self, module: Module) -> bool:
        """Whether a file is as the system or torch's wheel shipped it.

        Such files were linked against each other, and binding their 20,000 symbols would take
        most of the run.
        """
        if module not in self._intact:
            self._intact[module] = self._as_shipped(module)
        return self._intact[module]

    def _as_shipped(self, module: Module) -> bool:
        process, record = self._context.process, self._record
        if process and process.is_system(module):
            return not (names.is_torch(module.path) or names.is_nvidia(module.path))
        if record and module.path.startswith(os.path.join(record.site, "nvidia", "")):
            return self._pins_hold
        # In `torch` or `torch.libs`. Looking for any other file would read all of a long list.
        if not record or not module.path.startswith(os.path.join(record.site, "torch")):
            return False
        return record.recorded_size(module.path) == str(len(module.binary.data))


def _less_the_hosts(
    facts: list[LoadFact], root: Module, context: Context
) -> tuple[list[LoadFact], list[str]]:
    """A plug-in leaves its host's symbols undefined. A Python extension's host is Python."""
    lacking = {f: f.name for f in facts if isinstance(f, MissingSymbol) and not f.library}
    if not lacking or root.binary.lookup(init_function(root.path)):
        return facts, []
    from torchlink.diagnose.check.hosts import supplied_by_host

    host, supplied = supplied_by_host(root.binary, lacking.values(), context.in_python)
    theirs = {fact for fact, name in lacking.items() if name in supplied}
    notes = [f"{count(len(supplied), 'symbol')} that {host} defines"] if supplied else []
    return [fact for fact in facts if fact not in theirs], notes


def _worth_naming(assumed: list[str], context: Context) -> list[str]:
    """Each once, and briefly. On their own platform, API sets and the shared cache are a given."""
    if context.platform == context.environment.platform != "linux":
        assumed = [name for name in assumed if "python" in name.lower()]
    short = ("api-ms-*" if name.lower().startswith("api-ms-") else name for name in assumed)
    return [name for _, name in sorted({n.lower(): n for n in map(file_name, short)}.items())]


def _unprovable(module: Module, facts: list[LoadFact], context: Context) -> set[LoadFact]:
    """The missing symbols that a library which is itself missing, or assumed, may supply."""
    around = closure([module])
    # dyld's model already leaves out the names that the shared cache may hold.
    cached = ("/usr/lib/", "/System/") if context.platform == "macos" else ()
    absent = {
        names.stem(name)
        for other in around
        for name, found in other.dependencies.items()
        if not found and not name.startswith(cached)
    }
    # A host program that is not known may be Python.
    no_python = not context.python and not (context.root and context.root.binary.kind == "program")

    def unprovable(fact: MissingSymbol) -> bool:
        if symbols.is_python(fact.name):
            return no_python or any(stem.startswith("python") for stem in absent)
        if fact.library or not absent:
            return False
        if not symbols.is_torch(fact.name):
            return True
        from torchlink.libtorch.releases import index as releases

        homes = set(releases.providers(fact.name, context.platform).values())
        if homes:
            return bool(homes & absent) or (
                homes <= set(names.CUDA) and bool(absent & set(names.CUDA))
            )
        return bool(absent & names.TORCH)

    return {fact for fact in facts if isinstance(fact, MissingSymbol) and unprovable(fact)}


def less_consequences(facts: list[LoadFact], context: Context) -> list[LoadFact]:
    """Where `import torch` breaks off, the libraries that it would have brought are not missed."""
    torch = context.torch
    lost = [
        fact
        for fact in facts
        if isinstance(fact, UnusableLibrary | MissingLibrary) and names.is_torch(fact[0])
    ]
    own = [fact for fact in lost if torch and torch.ships(fact.needed_by or fact[0])]
    return [fact for fact in facts if fact in own or fact not in lost] if own else facts
