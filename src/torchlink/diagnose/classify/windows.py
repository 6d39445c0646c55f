"""Faults of a Windows process in which every DLL and symbol may well be found.

- Debug against release: one file imports the debug runtime and the other does not, and C++ names
  pass between them. Code that uses only torch's C interface may use any runtime.
- `/MT` against `/MD`: the file imports no C runtime, and holds the static runtime's own strings.
- An outdated Visual C++ runtime: the copy that is found lacks an import, or `msvcp140.dll` is older
  than 14.40 and a file that was linked by 14.40 or later uses `std::mutex`.
"""

from collections.abc import Iterator

from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.formats.pe.reader import Pe
from torchlink.libtorch import names
from torchlink.libtorch.installs.runtime.nvrtc_stub import STUB, STUB_FUNCTION
from torchlink.libtorch.installs.runtime.windows import faults_at_first_use, open_all
from torchlink.loader.facts import LoadFact, MissingLibrary
from torchlink.loader.process import Module
from torchlink.loader.windows import WindowsProcess
from torchlink.loader.windows_runtime import runtime_of

_CONSTEXPR_MUTEX = (14, 40)
"""From this toolset on, a `std::mutex` is laid out in a way that older runtimes crash on."""


def other_python_dll(context: Context) -> list[Diagnosis]:
    """With no interpreter available, torch's own Python DLL tells which Python it will be."""
    bindings = context.torch.binary("torch_python") if context.torch else None
    if not context.root or not bindings or not context.imports_torch:
        return []
    mine = next(filter(names.python_version, context.root.assumed), None)
    torchs = next(filter(names.python_version, (needed.name for needed in bindings.needed)), None)
    if not mine or not torchs or mine.lower() == torchs.lower():
        return []
    from torchlink.diagnose.causes.python_version_mismatch import other_dll

    return [other_dll(context, context.root.path, mine, torchs)]


def other_runtime(context: Context) -> Iterator[Diagnosis]:
    """Each file that shares C++ objects with torch must have torch's C runtime."""
    for module in context.load.closure if context.load else ():
        library = None if names.is_torch(module.path) else _torch_library_of(module)
        theirs = runtime_of(library.binary) if library else None
        mine = runtime_of(module.binary) if theirs else None
        if mine and theirs and mine.option != theirs.option:
            from torchlink.diagnose.causes.msvc_runtime_mismatch import two_runtimes

            found = two_runtimes(context, mine, theirs).about(module.path)
            yield found.warning_if(mine.debug == theirs.debug)


def _torch_library_of(module: Module) -> Module | None:
    """A torch DLL from which it takes C++ names. torch's C interface works with any runtime."""
    for symbol in module.binary.imports():
        if symbol.name.startswith("?") and names.is_torch(symbol.library or ""):
            return module.dependencies.get(symbol.library or "")
    return None


def old_runtime(context: Context) -> list[Diagnosis]:
    """An `msvcp140.dll` that has every symbol, and still crashes the code of a newer compiler."""
    for module in context.modules:
        binary, found = module.binary, module.dependencies.items()
        library = next((m for name, m in found if name.lower() == "msvcp140.dll"), None)
        if not isinstance(binary, Pe) or not library or not isinstance(library.binary, Pe):
            continue
        toolset = binary.linker_version
        newer = (
            _CONSTEXPR_MUTEX <= toolset < (15,)
            and () < library.binary.file_version < _CONSTEXPR_MUTEX
        )
        if newer and any(symbol.name == "_Mtx_lock" for symbol in binary.imports()):
            from torchlink.diagnose.causes.msvc_redist_outdated import newer_mutex

            return [newer_mutex(context, module.path, toolset, library.path).about(module.path)]
    return []


def opened_later(context: Context) -> tuple[list[Diagnosis], list[LoadFact]]:
    """Open the DLLs that CUDA builds open on first use. The facts are for the one judge."""
    found: list[Diagnosis] = []
    facts: list[LoadFact] = []
    assert isinstance(context.process, WindowsProcess)
    cuda = context.torch.cuda if context.torch else None
    for opener, name, load in open_all(context.process.fork(), context.modules, cuda):
        failed = list(faults_at_first_use(load, opener))
        stub = load.root if load.root and not load.root.is_nearby_copy and not failed else None
        if name != STUB:
            facts += failed
        elif not stub or not stub.binary.lookup(STUB_FUNCTION):
            from torchlink.diagnose.causes import runtime_loaded_library_missing as cause

            missing = [fact for fact in failed if isinstance(fact, MissingLibrary)]
            fault = cause.stub_fails(context, opener.path, missing)
            fault = cause.stub_is_empty(context, opener.path, stub.path) if stub else fault
            found.append(fault.about(opener.path, [STUB]).warning_if(not context.gpu))
    return found, facts
