"""A Python application that PyInstaller froze into a folder.

Its launcher makes that folder's `_internal` a place where every library is sought, by
`SetDllDirectory` or `LD_LIBRARY_PATH`, and opens Python's library there. Then torch is imported as
ever. The folder is for other machines, so this one's search variable does not count.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from torchlink.base.grouping import grouped
from torchlink.diagnose.check.examine import Checked, describe, examine
from torchlink.diagnose.check.gather import ASSUMED, Gatherer, less_consequences
from torchlink.diagnose.check.scan import Scan
from torchlink.diagnose.check.stage import Request, read_target
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.findings import Target
from torchlink.formats.folders import files_below, is_compiled
from torchlink.formats.pyinstaller import Launcher
from torchlink.libtorch import names
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.frozen import frozen_torch, originals
from torchlink.libtorch.installs.importing.startup import import_torch
from torchlink.libtorch.installs.python_module import extension_module
from torchlink.loader.platforms import new_process
from torchlink.loader.process import Load, Process
from torchlink.loader.windows import SYSTEM_RULE, WindowsProcess
from torchlink.loader.windows_system import is_redistributable

if TYPE_CHECKING:
    from torchlink.libtorch.models.reader import Model

_LACKS_A_LIBRARY = ("library-not-found", "runtime-loaded-library-missing")
_STANDARD_MODULES = "lib-dynload"


def why_unread(launcher: Launcher, request: Request) -> str | None:
    """Why only the launcher itself can be checked, if that is so."""
    if launcher.one_file:
        return "the libraries that PyInstaller packed into it; to check them, freeze with --onedir"
    if request.environment.root or read_target(launcher.path, request).platform == "macos":
        return "the libraries that PyInstaller put beside it: not read on macOS or with --root"
    return None


def check_frozen(launcher: Launcher, request: Request, models: Sequence["Model"]) -> Checked:
    """The launcher, Python, `import torch`, and then the other packages' extensions."""
    binary, torch = read_target(launcher.path, request), frozen_torch(launcher)
    environment, platform = request.environment, binary.platform
    if not os.path.isdir(launcher.contents):
        from torchlink.diagnose.causes.library_not_found import launcher_alone

        alone = launcher_alone(Context(environment, platform, launcher.path), launcher.contents)
        return Checked([alone], [Target(launcher.path)])
    folders = [launcher.contents] if platform == "linux" else []
    search = os.pathsep.join(filter(None, [*folders, request.library_path]))
    process = new_process(platform, binary.machine, environment, search)
    python = request.torch.python if request.torch else locate.user_python(environment)
    source = request.torch or locate.active_torch(environment)
    at_hand = originals(torch, source, python, platform)
    process.find_nearby_copy = lambda name: at_hand.get(name.lower())
    files = [path for path in files_below(launcher.contents) if is_compiled(path)]

    context = Context(environment, platform, launcher.path, torch, process=process, gpu=request.gpu)
    context = context._replace(in_python=True, imports_torch=torch is not None)
    loads = _start(process, launcher)
    if torch:
        loads += (process.open(path) for path in files if _module_name(path) == "_ctypes")
        loads += import_torch(process, torch)
        if not extension_module(torch) and platform == "windows":
            loads.append(process.open(os.path.join(torch.root, "_C.pyd")))
    everything = tuple(process.modules)
    context = context._replace(load=Load(loads[0].root, everything, everything, ()))
    facts, unchecked = Gatherer(context).facts(context, loads)
    found = examine(context, less_consequences(facts, context), models)

    scan = Scan(context._replace(target=None, load=None), with_releases=False)
    scan.skip(facts, found)
    others = _other_packages(scan, process, launcher.contents, files)
    found = _each_library_once([*found, *(d for checked in others for d in checked.diagnoses)])
    targets = [describe(context, unchecked, False)]
    targets += (_less_assumptions(target) for checked in others for target in checked.targets)
    found += _runtime_left_out(context, targets)
    return Checked([_for_freezer(each, launcher.contents, at_hand) for each in found], targets)


def _start(process: Process, launcher: Launcher) -> list[Load]:
    started = process.start(launcher.path)
    if isinstance(process, WindowsProcess):
        process.dll_directory, process.dll_directories = launcher.contents, []
    library = os.path.join(launcher.contents, launcher.python_library)
    return [started, process.open(library, make_global=True)]


def _module_name(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def _runtime_left_out(context: Context, targets: Sequence[Target]) -> list[Diagnosis]:
    """The parts of the Visual C++ runtime that only an installed redistributable would supply."""
    users = {
        library.name.lower(): library.needed_by or ""
        for library in reversed([each for target in targets for each in target.libraries])
        if is_redistributable(library.name)
        and (library.found_by or "").endswith(("assumed", SYSTEM_RULE))
    }
    if not users:
        return []
    from torchlink.diagnose.causes.library_not_found import runtime_not_shipped

    return [runtime_not_shipped(context, users).about(users[min(users)], sorted(users))]


def _other_packages(scan: Scan, process: Process, contents: str, files: list[str]) -> list[Checked]:
    """A package's code is in the launcher, so it is trusted to find any DLL that was shipped."""
    if isinstance(process, WindowsProcess):
        shipped = (os.path.dirname(path) for path in files if path.lower().endswith(".dll"))
        process.dll_directories = list(dict.fromkeys([*(process.dll_directories or ()), *shipped]))
    loaded = {module.path for module in process.modules}

    def package(path: str) -> str:
        """A module outside any package stands for itself."""
        parts = os.path.relpath(path, contents).split(os.sep)
        return path if len(parts) == 1 or _STANDARD_MODULES in parts else parts[0]

    reports = []
    rest = (path for path in files if path not in loaded and not names.is_torch(path))
    for name, own in grouped(rest, package).items():
        if name not in ("torch", "nvidia"):
            checked = scan.distribution(None, own)
            # PyInstaller takes many of Python's own modules that are only ever tried.
            weighed = [found.warning_if(name in own) for found in checked.diagnoses]
            reports.append(checked._replace(diagnoses=weighed))
    return reports


def _each_library_once(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """Many files may lack the same one. An error speaks for it, if there is one."""
    kept, named = [], set[str]()
    for found in sorted(diagnoses, key=lambda found: not found.is_error):
        lacked = set(map(str.lower, found.concerns)) if found.code in _LACKS_A_LIBRARY else set()
        if not lacked or not lacked <= named:
            kept.append(found)
        named |= lacked
    return kept


def _less_assumptions(target: Target) -> Target:
    """That Windows has its own DLLs is said once, of the launcher."""
    kept = (line for line in target.unchecked if not line.startswith(ASSUMED))
    return target._replace(unchecked=tuple(kept))


def _for_freezer(found: Diagnosis, contents: str, at_hand: Mapping[str, str]) -> Diagnosis:
    """Nothing is installed into such a folder, and its users set no variable."""
    if found.code not in _LACKS_A_LIBRARY or not found.concerns:
        return found.noting("it is a frozen copy: mend the environment, then freeze it again")
    from torchlink.diagnose.advice.freezing import ship

    return found.adding(lambda text: text._replace(cures=ship(found, contents, at_hand)))
