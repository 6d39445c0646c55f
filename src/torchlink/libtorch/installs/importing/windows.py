"""What Python and `import torch` load on Windows, and which folders they add to the search."""

import os
import re
from collections.abc import Iterator

from torchlink.formats.folders import first_binary
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.python_module import extension_module
from torchlink.loader.process import Load, Process
from torchlink.loader.windows import Folder, WindowsProcess
from torchlink.packages.python import Python, names_in, text_of

_OPENS_DLLS = re.compile(r"add_dll_directory|AddDllDirectory|\b(?:Win|C)DLL\b|LoadLibrary")


def start_python(process: Process, python: Python | None) -> Load:
    """Start the interpreter, or an unknown one where its files are not available.

    A virtual environment's `python.exe` only launches that of the base installation.
    """
    assert isinstance(process, WindowsProcess)
    program = process.file_in(python.base_prefix, "python.exe") if python else None
    load = process.start(program)
    # conda's Python adds this folder by itself.
    conda = [os.path.join(python.prefix, "Library", "bin")] if python and python.conda else []
    _add_directories(process, conda)
    return load


def import_torch(process: Process, install: Install) -> list[Load]:
    """torch adds its folders, loads every DLL in `lib`, and then imports `torch._C`.

    When a DLL's dependency is not found it tries again in the standard order, so `PATH` counts.
    """
    assert isinstance(process, WindowsProcess)
    _add_directories(process, _torch_folders(process, install))
    folders = [*process.python_folders(), *process.standard_folders()]
    folders.insert(0, Folder(install.lib_dir, "torch's lib folder"))
    dlls = [name for name in names_in(install.lib_dir) if name.lower().endswith(".dll")]
    if not install.importable:  # a conda prefix's `bin` holds every package's DLLs
        dlls = list(map(os.path.basename, install.libraries.values()))
    paths = [os.path.join(install.lib_dir, name) for name in dlls]
    # All are in before any is called, so one that another delay-loads is never searched for.
    binaries = filter(None, (first_binary([path]) for path in paths))
    delayed = {n.name.lower() for binary in binaries for n in binary.needed if n.delayed}
    paths.sort(key=lambda path: os.path.basename(path).lower() not in delayed)
    loads = [process.load_library(path, folders) for path in paths]
    module = extension_module(install)
    return [*loads, process.open(module)] if module else loads


def enter_package(process: Process, extension: str) -> None:
    """Add the folders that the packages around an extension open to it before they import it.

    Their code is not run. A package whose `__init__.py` loads DLLs, or adds a folder, is trusted
    to find those that it carries, and those in the `.libs` folder that a repair tool gave it.
    """
    assert isinstance(process, WindowsProcess)
    folder, name = os.path.split(os.path.abspath(extension))
    while name:
        files = ("__init__.py", "_distributor_init.py")
        source = "".join(text_of(os.path.join(folder, file)) for file in files)
        if _OPENS_DLLS.search(source):
            site = os.path.dirname(folder)
            beside = [os.path.join(site, n) for n in re.findall(r"[\w-]{1,100}\.libs\b", source)]
            inside = [os.path.join(folder, n) for n in names_in(folder) if n != "__pycache__"]
            _add_directories(process, [*beside, folder, *inside])
        folder, name = os.path.split(folder)


def _add_directories(process: WindowsProcess, folders: list[str]) -> None:
    known = process.dll_directories or []
    process.dll_directories = list(dict.fromkeys([*known, *filter(os.path.isdir, folders)]))


def _user_bases(process: Process, install: Install) -> Iterator[str]:
    """Where `pip install --user` puts things: by the variables, and by where this torch lies."""
    if stated := process.environment.get("PYTHONUSERBASE"):
        yield stated
    elif data := process.environment.get("APPDATA"):
        yield os.path.join(data, "Python")
    base, version = os.path.split(os.path.dirname(os.path.dirname(install.root)))
    if re.fullmatch(r"Python3\d+t?(?:-\w+)?", version):
        yield base


def _torch_folders(process: Process, install: Install) -> list[str]:
    folders, python = [install.lib_dir], install.python
    if python:
        folders += [os.path.join(p, "Library", "bin") for p in (python.prefix, python.base_prefix)]
        folders.append(os.path.join(python.prefix, "bin"))
    folders += [os.path.join(base, "Library", "bin") for base in _user_bases(process, install)]
    variable = process.environment.get
    programs = variable("PROGRAMFILES")
    carried = [name.lower() for folder in folders for name in names_in(folder)]
    if programs and "nvtoolsext64_1.dll" not in carried:
        usual = os.path.join(programs, "NVIDIA Corporation", "NvToolsExt")
        folders.append(os.path.join(variable("NVTOOLSEXT_PATH") or usual, "bin", "x64"))
    if programs and install.cuda and not any(name.startswith("cudart64") for name in carried):
        usual = os.path.join(programs, "NVIDIA GPU Computing Toolkit", "CUDA", f"v{install.cuda}")
        toolkit = variable(f"CUDA_PATH_V{install.cuda.replace('.', '_')}") or usual
        folders.append(os.path.join(toolkit, "bin"))
    return folders
