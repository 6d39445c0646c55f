"""Where a library that the loader misses may lie. The model loads such a copy, and goes on."""

import os
from collections.abc import Iterator

from torchlink.libtorch.installs.install import Install
from torchlink.loader.process import Process
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import names_in


def offer_nearby_copies(
    process: Process,
    target: str | None,
    torch: Install | None,
    package: Distribution | None,
    imports_torch: bool,
) -> None:
    """Tell the process where copies lie that are off the search path."""
    index: dict[str, str] = {}

    def key(path: str) -> str:
        name = path.rpartition(os.sep)[2]
        return name.lower() if process.platform == "windows" else name

    def of_requirements(name: str) -> Iterator[str]:
        for supplier in _required(package, torch):
            if process.platform == "windows" or supplier.may_have(name):
                files = _shipped(supplier, None, torch)
                yield from (path for path in files if key(path) == key(name))

    def find(name: str) -> str | None:
        if not index:
            nearby = _folders(process, target, torch, imports_torch)
            files = [os.path.join(folder, n) for folder in nearby for n in names_in(folder)]
            for path in (*_shipped(package, target, torch), *files):  # the likeliest first
                index.setdefault(key(path), path)
        folders = (os.path.dirname(m.path) for m in process.modules if not process.is_system(m))
        beside_loaded = filter(os.path.isfile, (os.path.join(folder, name) for folder in folders))
        return index.get(key(name)) or next(of_requirements(name), "") or next(beside_loaded, None)

    process.find_nearby_copy = find


def _shipped(package: Distribution | None, target: str | None, torch: Install | None) -> list[str]:
    """A package's files, less those for other releases of torch. Those beside `target` lead."""
    from torchlink.formats.folders import is_compiled
    from torchlink.libtorch.variants import for_release
    from torchlink.packages.contents import name_in

    if not package:
        return []
    files, here = package.files(), os.path.dirname(os.path.abspath(target or "."))
    compiled = {name_in(package, path): path for path in filter(is_compiled, files)}
    kept = set(for_release(compiled, torch.version if torch else None))
    others = {path for name, path in compiled.items() if name not in kept}
    beside = [path for path in files if path.startswith(here) and os.path.dirname(path) == here]
    return [*beside, *(path for path in files if path not in others)]


def _required(package: Distribution | None, torch: Install | None) -> list[Distribution]:
    """The packages that it requires, in whichever site folder they lie."""
    from torchlink.packages.contents import required_by

    sites = torch.python.sites if torch and torch.python else ()
    return required_by(package, sites) if package else []


def _folders(
    process: Process, target: str | None, torch: Install | None, imports_torch: bool
) -> list[str]:
    here = os.path.dirname(os.path.abspath(target or "."))
    folders = [here, os.path.join(here, "lib"), os.path.join(os.path.dirname(here), "lib")]
    folders += [os.path.join(up, "libtorch", "lib") for up in (here, os.path.dirname(here))]
    if torch:
        own = list(dict.fromkeys(os.path.dirname(path) for path in torch.libraries.values()))
        folders = [*own, *folders] if imports_torch or torch.named else [*folders, *own]
        sites = [torch.site or torch.root, *(torch.python.sites if torch.python else ())]
        part = "bin" if process.platform == "windows" else "lib"
        for nvidia in (os.path.join(site, "nvidia") for site in dict.fromkeys(sites)):
            folders += [os.path.join(nvidia, name, part) for name in names_in(nvidia)]
    for variable in ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"):
        if root := process.environment.get(variable):
            folders += [os.path.join(root, name) for name in ("lib", "lib64", "bin")]
    return folders + _usual_folders(process, here)


def _usual_folders(process: Process, here: str) -> list[str]:
    """Where people on Windows and macOS keep libraries that the loader does not see."""
    environment = process.environment
    if process.platform == "windows":
        # Visual Studio builds into `build/Release`, and Python does not search `PATH`.
        beside_project = os.path.join(os.path.dirname(os.path.dirname(here)), "libtorch", "lib")
        toolkit = [os.path.join(root, "bin", "x64") for root in environment.paths("CUDA_PATH")]
        return [beside_project, *toolkit, *environment.paths("PATH")]
    if process.platform == environment.platform == "macos":
        roots = ("/opt/homebrew", "/usr/local")
        return [f"{root}/{folder}" for root in roots for folder in ("lib", "opt/libomp/lib")]
    return []
