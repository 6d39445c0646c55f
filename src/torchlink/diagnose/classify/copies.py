"""Two copies in one process: of torch, of an OpenMP runtime, or of a library's operators."""

import itertools
import os

from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import torch_owning
from torchlink.loader.facts import LoadFact, MissingSymbol
from torchlink.loader.process import Module
from torchlink.packages.python import text_of

_TOLERATE = "KMP_DUPLICATE_LIB_OK"
_OPENMP_CALLS = ("__kmpc", "GOMP_", "omp_", "_vcomp", "#")
_REGISTRIES = (
    "_ZN3c1016C10FlagsRegistryB5cxx11Ev",
    "_ZN3c1016C10FlagsRegistryEv",
    "_ZN3c1010Dispatcher13realSingletonEv",
)
"""Every copy of libtorch fills these as it starts: its flags, in either ABI, and its operators."""


def two_torches(context: Context, facts: list[LoadFact]) -> tuple[list[Diagnosis], list[LoadFact]]:
    """`duplicate-libtorch`, and the facts that it does not account for."""
    torch = context.torch
    modules = [m for m in context.modules if names.is_torch(m.path) and not m.is_nearby_copy]
    foreign = [module for module in modules if torch and not _belongs(module.path, torch)]
    if not torch or not foreign:
        return [], facts
    from torchlink.diagnose.causes.duplicate_libtorch import two_installs

    stems = [names.stem(module.path) for module in modules]
    twice = [m for m in foreign if stems.count(names.stem(m.path)) > 1]
    broken = [
        f for f in facts if isinstance(f, MissingSymbol) and names.comes_with_torch(f.needed_by)
    ]
    if not (twice or broken or context.imports_torch or _namesakes_differ(modules, context)):
        return [], facts  # one torch, whose files lie in several folders
    found = two_installs(context, foreign, twice, broken)
    asker = foreign[0].loaded_by
    found = found.about(foreign[0].path, [asker.path] if asker else [])
    copies = (_same_bytes(m.path, torch.libraries.get(names.stem(m.path))) for m in foreign)
    if not twice and not broken and all(copies):
        note = "the copies are identical, so this works until one of them is upgraded"
        found = found.noting(note).warning_if()
    return [found], [fact for fact in facts if fact not in broken]


def _namesakes_differ(modules: list[Module], context: Context) -> bool:
    """Whether a folder that supplies one library holds another build of one that is loaded."""
    owners = (torch_owning(module.path, context.environment) for module in modules)
    installs = {torch.lib_dir: torch for torch in owners}.values()
    pairs = ((m.path, t.libraries.get(names.stem(m.path))) for m in modules for t in installs)
    return any(
        other and not os.path.samefile(path, other) and not _same_bytes(path, other)
        for path, other in pairs
    )


def static_beside_another(context: Context, whole_process: bool) -> list[Diagnosis]:
    """A file with libtorch inside it, whose symbols meet those of another copy."""
    process, load = context.process, context.load
    if not process or not load or context.platform != "linux":
        return []
    for holder in context.modules if whole_process else load.added:
        if process.is_system(holder) or names.is_torch(holder.path):
            continue
        for name in filter(holder.binary.lookup, _REGISTRIES):
            taken = (m for m in context.modules if m.binary.lookup(name))
            other = process.interposer(holder, name) or next(
                (m for m in taken if process.interposer(m, name) is holder), None
            )
            if other:
                from torchlink.diagnose.causes.duplicate_libtorch import static_and_another

                found = static_and_another(context, holder.path, other.path)
                return [found.about(holder.path, [other.path])]
    return []


def _belongs(path: str, torch: Install) -> bool:
    """A repair tool's renamed copy is a second torch; a versioned name beside torch is not."""
    if torch.owns(path):
        return True
    return os.path.dirname(os.path.realpath(path)) == os.path.realpath(torch.lib_dir)


def _same_bytes(first: str, second: str | None) -> bool:
    import filecmp

    return second is not None and filecmp.cmp(first, second, shallow=False)


def two_openmp(context: Context) -> list[Diagnosis]:
    """Intel's and LLVM's runtimes abort when a second of either kind starts.

    GNU's never does, and healthy wheels often carry two.
    """
    process, modules = context.process, context.modules
    runtimes = [
        m for m in modules if names.openmp_family(m.path) and m.binary.lookup("__kmpc_fork_call")
    ]
    if not process or len(runtimes) < 2:
        return []
    users: dict[Module, Module] = {}
    for module in modules:
        if module not in runtimes and any(m in runtimes for m in module.dependencies.values()):
            calls = (s for s in module.binary.imports() if s.name.startswith(_OPENMP_CALLS))
            used = (process.provider(module, symbol) for symbol in calls)
            if runtime := next((m for m in used if m and m in runtimes), None):
                users.setdefault(runtime, module)
    if len(users) < 2:
        return []
    from torchlink.diagnose.causes.duplicate_openmp import two_runtimes

    kept, extra = [runtime for runtime in runtimes if runtime in users][:2]
    hidden_by = _hides_the_abort(context)
    found = two_runtimes(context, {m.path: users[m].path for m in (kept, extra)}, hidden_by)
    return [found.about(users[extra].path).warning_if(hidden_by)]


def _hides_the_abort(context: Context) -> str | None:
    """Who tells the runtimes to go on regardless, as some packages do when they are imported."""
    if context.environment.get(_TOLERATE).lower() in ("true", "1", "yes", "on"):
        return "your environment"
    package = context.package
    if not package or not context.root:
        return None
    top = os.path.relpath(context.root.path, package.site).partition(os.sep)[0]
    source = text_of(os.path.join(package.site, top, "__init__.py"))
    return package.name if _TOLERATE in source else None


def two_registrations(context: Context) -> list[Diagnosis]:
    """Two files beside torch's own that surely define the same operators."""
    ships = context.torch.ships if context.torch else names.is_torch
    users = [m for m in context.modules if any(map(names.is_torch, m.dependencies))]
    if sum(not ships(module.path) for module in users) < 2:
        return []
    from torchlink.diagnose.causes.duplicate_registration import loaded_twice, one_namespace
    from torchlink.libtorch.operators.registrations.reader import Registrations

    files = (Registrations(module.binary) for module in users if not names.is_torch(module.path))
    owned = {file: file.owned_namespaces() for file in files if file.defines_operators}
    found: dict[str, Diagnosis] = {}
    for first, second in itertools.combinations(owned, 2):
        shared, paths = (
            sorted(owned[first] & owned[second]),
            (first.binary.path, second.binary.path),
        )
        if _same_bytes(*paths) and (shared or (not first.ignores_refusals and first.schemas())):
            found.setdefault(paths[1], loaded_twice(context, *paths).about(paths[1], paths))
        elif shared:
            same_operators = bool(first.schemas() & second.schemas())
            clash = one_namespace(context, paths, shared, same_operators)
            found.setdefault(paths[1], clash.about(paths[1], paths))
    return list(found.values())
