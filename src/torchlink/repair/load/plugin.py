"""`torchlink.load`: open a plug-in so that the process ends up with one libtorch.

A loader gives a name to the first library that is loaded under it. So torch's libraries are opened
first, by path, and the plug-in's own run path no longer matters.
"""

import ctypes
import importlib.util
import mmap
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import as_opened
from torchlink.base.text import file_name, printable
from torchlink.diagnose.check.stage import Request, host, open_target
from torchlink.diagnose.evidence.context import Context
from torchlink.formats.files import read_binary
from torchlink.libtorch import names
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.importing.startup import import_torch
from torchlink.libtorch.installs.install import Install
from torchlink.loader.facts import MissingSymbol, UnusableLibrary
from torchlink.loader.process import Process
from torchlink.packages.python import Python, python_of
from torchlink.repair.load.running import loaded_libraries


def load(path: str | os.PathLike[str]) -> ctypes.CDLL:
    """Load a library that links libtorch, before or after `import torch`, or with no torch.

    It gets the libtorch that is already loaded; else that of this interpreter's torch, which is
    not imported; else the one that it was shipped with. Raises `OSError` with the diagnosis.
    """
    models = _Models(Environment.current())
    try:
        return _load(os.path.abspath(as_opened(os.fsdecode(path))), models)
    except TorchlinkError as error:
        raise OSError(printable(str(error))) from None
    finally:
        models.close()


class _Models:
    """Models of this process, in which a load is tried before it is done."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.python = python_of(sys.executable, environment) if sys.executable else None
        self._made: list[Process] = []

    def make(self, machine: str, torch: Install | None, after: Iterable[str] = ()) -> Context:
        """The interpreter, with the libraries `after` loaded."""
        platform, request = self.environment.platform, Request(self.environment)
        context = host(platform, machine, torch, self.python, True, tuple(after), request).context
        assert context.process
        self._made.append(context.process)
        return context._replace(imports_torch=torch is not None)

    def close(self) -> None:
        """A file that was only read must not stay mapped, as if a second libtorch were loaded."""
        for module in (module for process in self._made for module in process.modules):
            if isinstance(module.binary.data, mmap.mmap):
                module.binary.data.close()


def _load(path: str, models: _Models) -> ctypes.CDLL:
    environment = models.environment
    binary = read_binary(path)
    if binary.kind != "library" or binary.platform != environment.platform:
        raise FileError(path, f"is not a shared library for {environment.platform}")
    loaded, installed = loaded_libraries(), _installed_torch(models.python)
    torch = _owner(loaded, installed, environment) or installed
    alone = open_target(models.make(binary.machine, torch), path, None)
    torch = torch or _owner((module.path for module in alone.modules), None, environment)
    needed = [other.name for module in alone.modules for other in module.binary.needed]
    first = list(_own_libraries(torch, needed, set(map(names.stem, loaded)))) if torch else []
    first = [each for each in first if _opens_alone(each, models, torch)]
    if torch and first and not any(map(names.is_torch, loaded)):
        first[:0] = _before_libtorch(torch, models.make(binary.machine, torch))
    before = [*_related(loaded, [path, *needed]), *first]
    context = open_target(models.make(binary.machine, torch, before), path, None)
    if danger := _danger(context):
        raise OSError(_diagnosis(context, danger))
    try:
        if sys.platform == "win32" and torch and first:
            os.add_dll_directory(torch.lib_dir)
        for library in first:
            shared = names.stem(library) == "torch_global_deps"
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL if shared else ctypes.RTLD_LOCAL)
        return ctypes.CDLL(path, ctypes.RTLD_LOCAL)
    except OSError as error:
        raise OSError(_diagnosis(context, str(error))) from error


def _installed_torch(python: Python | None) -> Install | None:
    """The torch that `import torch` would give, or has given."""
    try:
        spec = importlib.util.find_spec("torch")
    except (ImportError, ValueError):
        return None  # something has blocked the import
    root = os.path.dirname(spec.origin) if spec and spec.origin else None
    if not root:
        return None
    torch = Install(root, os.path.join(root, "lib"), python)
    return torch if "c10" in torch.libraries else None


def _owner(
    paths: Iterable[str], likely: Install | None, environment: Environment
) -> Install | None:
    """The torch to which the core among these files belongs."""
    core = next((p for p in paths if names.stem(p) in names.CORE and os.path.exists(p)), None)
    if not core:
        return None
    return likely if likely and likely.owns(core) else locate.torch_owning(core, environment)


def _own_libraries(torch: Install, wanted: Iterable[str], seen: set[str]) -> Iterator[str]:
    """torch's part of them, each after all that it needs, so that no search variable has a say."""
    for stem in map(names.stem, wanted):
        if stem in torch.libraries and stem not in seen:
            seen.add(stem)
            needed = read_binary(torch.libraries[stem]).needed
            yield from _own_libraries(torch, (other.name for other in needed), seen)
            yield torch.libraries[stem]


def _opens_alone(library: str, models: _Models, torch: Install | None) -> bool:
    """Some parts of torch do not link what they use, and load only with the one that needs them."""
    if names.stem(library) in (*names.CORE, *names.CUDA, "torch_python"):
        return True
    context = open_target(models.make(read_binary(library).machine, torch), library, None)
    faults = context.process.bind(context.root) if context.process and context.root else []
    return not any(isinstance(fault, MissingSymbol) for fault in faults)


def _before_libtorch(torch: Install, empty: Context) -> list[str]:
    """What `import torch` opens first: NVIDIA's packages, and conda's MKL in the global scope."""
    if not empty.process or not torch.importable or empty.platform == "windows":
        return []
    loads = import_torch(empty.process, torch)[:-1]
    return [each.root.path for each in loads if each.root and not each.faults]


def _related(loaded: Sequence[str], needed: Sequence[str]) -> Iterator[str]:
    """The loaded libraries that bear on this load: torch's, its users, and those asked for."""
    asked = tuple(map(file_name, needed))
    for path in loaded:
        try:
            binary = read_binary(path)
        except FileError:
            continue  # it has been deleted, or lies only in memory
        of_torch = any(map(names.is_torch, (path, *(other.name for other in binary.needed))))
        if binary.kind == "library" and (of_torch or file_name(path).startswith(asked)):
            yield path


def _danger(context: Context) -> str | None:
    """The faults on which a loader gives no error: the process aborts, or is killed by a signal."""
    torch, load = context.torch, context.load
    assert load
    if any(isinstance(fault, UnusableLibrary) for fault in load.faults):
        return "a library that it needs is damaged"
    added = [module for module in load.added if not module.is_nearby_copy]
    if torch and any(names.is_torch(m.path) and not torch.owns(m.path) for m in added):
        return "it would bring a second libtorch into the process"
    users = [m for m in context.modules if any(map(names.is_torch, m.dependencies))]
    if not added or sum(not names.is_torch(module.path) for module in users) < 2:
        return None
    from torchlink.diagnose.classify.copies import two_registrations

    files = {path for found in two_registrations(context) for path in found.concerns}
    twice = any(module.binary.path in files for module in added)
    return "its operators are registered already" if twice else None


def _diagnosis(context: Context, symptom: str) -> str:
    """What `check` would say of this process; the loader's own words where it finds nothing."""
    from torchlink.diagnose.check.examine import examine
    from torchlink.diagnose.check.gather import Gatherer
    from torchlink.diagnose.diagnosis import findings
    from torchlink.diagnose.lines import lines

    assert context.load
    if context.torch:
        context.torch.named = True  # A pasted command need not run in this interpreter.
    facts, _ = Gatherer(context).facts(context, [context.load])
    found = findings(examine(context, facts))
    shown = (f for f in found if f.severity == "error" or f.code == "duplicate-libtorch")
    text = [f"{label}: {rest}" for f in shown for label, rest in lines(f, context.platform)]
    return "\n".join([printable(f"cannot load {context.target}: {symptom}"), *text])
