"""What `import torch` loads, and in which scope."""

import os
from collections.abc import Sequence

from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.python_module import entry_point, extension_module
from torchlink.loader.facts import MissingLibrary
from torchlink.loader.process import Load, Process
from torchlink.packages.python import Python, names_in, text_of


def start_python(process: Process, python: Python | None) -> Load:
    """Start an environment's interpreter, or an unknown one where its files are not available."""
    if process.platform == "windows":
        from torchlink.libtorch.installs.importing import windows as importing_windows

        return importing_windows.start_python(process, python)
    if process.platform == "macos":
        from torchlink.libtorch.installs.importing import macos as importing_macos

        return importing_macos.start_python(process, python)
    return process.start(python.executable if python else None)


def import_torch(process: Process, install: Install) -> list[Load]:
    """Simulate `import torch` in a process. Of a libtorch folder, the libraries are opened."""
    return [*_rocm_libraries(process, install), *_own_libraries(process, install)]


def _own_libraries(process: Process, install: Install) -> list[Load]:
    if process.platform == "windows":
        from torchlink.libtorch.installs.importing import windows as importing_windows

        return importing_windows.import_torch(process, install)
    if process.platform == "macos":
        from torchlink.libtorch.installs.importing import macos as importing_macos

        return importing_macos.import_torch(process, install)
    everything_global = bool(process.environment.get("TORCH_USE_RTLD_GLOBAL"))
    loads = [] if everything_global else _global_dependencies(process, install)
    entry = entry_point(install)
    # A package that has only a few libraries is not known to have lost anything.
    if "torch_python" in install.libraries and install.importable and not extension_module(install):
        loads.append(process.fork().open(os.path.join(install.root, "_C.so")))
    return [*loads, process.open(entry, make_global=everything_global)]


def _global_dependencies(process: Process, install: Install) -> list[Load]:
    """`libtorch_global_deps.so`, and the NVIDIA packages that torch opens by path around it."""
    path = os.path.join(install.lib_dir, "libtorch_global_deps.so")
    script = os.path.join(install.root, "__init__.py")
    if not os.path.exists(path) and "global_deps" not in text_of(script):
        return []
    if not install.has_cuda or not install.importable:
        return [process.open(path, make_global=True)]
    from torchlink.libtorch.installs.importing.preloads import cuda_preloads

    preloads = cuda_preloads(text_of(script))
    if any(isinstance(fault, MissingLibrary) for fault in process.fork().open(path).faults):
        before = _preload(process, install, preloads.on_failure, False)
        return [*before, process.open(path, make_global=True)]
    load = process.open(path, make_global=True)
    if preloads.marker and any(preloads.marker in module.path for module in process.modules):
        # torch swallows a failure here, so these loads have no faults of their own.
        _preload(process, install, preloads.on_success, preloads.stops_at_gap)
    return [load]


def _rocm_libraries(process: Process, install: Install) -> list[Load]:
    """A torch for ROCm's wheels has no run path to them, and opens them before all else."""
    if not install.importable or not os.path.exists(os.path.join(install.root, "_rocm_init.py")):
        return []
    from torchlink.libtorch.installs.importing.preloads import rocm_preloads

    paths = rocm_preloads(install, _sites(install))
    return [process.open(path, make_global=True) for path in paths]


def _sites(install: Install) -> Sequence[str]:
    return install.python.sites if install.python else (os.path.dirname(install.root),)


def _preload(
    process: Process, install: Install, libraries: Sequence[tuple[str, str]], stop_at_gap: bool
) -> list[Load]:
    sites = _sites(install)
    major = (install.cuda or "").partition(".")[0]
    listings: dict[str, list[str]] = {}
    loads = []
    for package, prefix in libraries:
        places = (f"nvidia/{package}", f"nvidia/cu{major}", package)
        paths = (
            f"{folder}/{name}"
            for folder in (f"{site}/{place}/lib" for site in sites for place in places)
            for name in listings.get(folder) or listings.setdefault(folder, names_in(folder))
            if name.startswith(prefix) and name[-1].isdigit()
        )
        if path := next(paths, None):
            loads.append(process.open(path))
        elif stop_at_gap:
            break
    return loads
