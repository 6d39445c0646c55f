"""Finding the user's torch without importing it."""

import os
import re

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import as_opened, reachable
from torchlink.formats.files import kind_of, map_file
from torchlink.libtorch.installs.install import Install, holds_torch
from torchlink.packages.python import (
    Python,
    active_python,
    project_python,
    python_around,
    python_at,
    python_of,
)

_WHEEL_PARTS = (
    "torch/lib/",
    "torch.libs/",
    "torch/.dylibs/",
    "torch/_C.",
    "torch/share/cmake/Torch/",
)
_WHEEL_FILES = (
    "torch/version.py",
    "torch/__init__.py",
    "torch/include/ATen/ATen.h",
    "torch/include/ATen/RegistrationDeclarations.h",
)


def require_torch(named: str | None, environment: Environment) -> Install:
    """The torch that `--torch` names, or else the active environment's."""
    install = torch_at(named, environment) if named else active_torch(environment)
    if not install:
        raise TorchlinkError(
            "no torch found; activate the environment that has it, or pass --torch PATH"
        )
    return install


def shared_torch(named: str | None, environment: Environment) -> Install:
    """The same, if it is unpacked and has a shared `libtorch_cpu`, which relinking starts from."""
    torch = torch_at(named, environment) if named else active_torch(environment)
    if not torch:
        raise TorchlinkError("no torch was found; pass --torch PATH")
    torch.require_on_disk("building")
    if torch.static or "torch_cpu" not in torch.libraries:
        raise FileError(torch.root, f"{torch.label} has no shared `libtorch_cpu`")
    return torch


def torch_at(path: str, environment: Environment) -> Install:
    """`--torch`: a package folder, a libtorch folder, an environment, its `python`, or a wheel."""
    try:
        os.stat(path)
    except OSError as error:
        raise FileError.from_os(path, error) from error
    full = os.path.abspath(as_opened(os.path.join(path, "") if os.path.isdir(path) else path))
    if os.path.isfile(full) and not os.path.basename(full).startswith("python"):
        if kind_of(map_file(path)) not in ("elf", "pe", "macho", "archive"):
            return _unpack(path)
        full = os.path.dirname(full)  # one of torch's libraries stands for its folder
    python = python_of(full, environment) if os.path.isfile(full) else python_at(full, environment)
    install = torch_in(python) if python else None
    for folder in (full, os.path.join(full, "torch"), os.path.join(full, "libtorch")):
        install = install or _in_folder(folder, environment)
    if not install:
        raise FileError(path, "no torch here; name its folder, its environment or its wheel")
    install.named = True
    return install


def active_torch(environment: Environment) -> Install | None:
    """The torch of the user's environment."""
    python = user_python(environment)
    return torch_in(python) if python else None


def user_python(environment: Environment) -> Python | None:
    """The active environment. With none, and no torch on `PATH`: our own, or a project's."""
    python = active_python(environment)
    activated = environment.get("VIRTUAL_ENV") or environment.get("CONDA_PREFIX")
    if activated or (python and torch_in(python)):
        return python
    own = python_of(environment.own_python, environment) if environment.own_python else None
    project = project_python(environment)
    with_torch = (each for each in (own, project) if each and torch_in(each))
    return next(with_torch, project or python or own)


def torch_in(python: Python) -> Install | None:
    """The torch that this environment would import, or else conda's bare `libtorch`."""
    for site in python.sites:
        root = reachable(python.root, os.path.join(site, "torch"))
        version = os.path.join(root, "version.py")
        if reachable(python.root, version) != version:
            raise FileError(root, "its files are absolute links, which --root cannot judge")
        if os.path.isfile(version):
            return Install(root, reachable(python.root, os.path.join(root, "lib")), python)
    for root, folder in ((python.prefix, "lib"), (os.path.join(python.prefix, "Library"), "bin")):
        if holds_torch(libraries := reachable(python.root, os.path.join(root, folder))):
            return Install(root, libraries, python)
    return None


def torch_beside(path: str, environment: Environment) -> Install | None:
    """The torch of the environment, or unpacked wheels, among which a file lies."""
    if python := python_around(path, environment):
        return torch_in(python)
    folder, name = os.path.split(os.path.abspath(path))
    while name:
        if os.path.isfile(os.path.join(folder, "torch", "version.py")):
            return _in_folder(os.path.join(folder, "torch"), environment)
        if not os.path.isfile(os.path.join(folder, "__init__.py")) and not _below_package(folder):
            break
        folder, name = os.path.split(folder)
    return None


def _below_package(folder: str) -> bool:
    """Whether a folder without `__init__.py` may still be part of a package, as `lib` often is."""
    return os.path.isfile(os.path.join(os.path.dirname(folder), "__init__.py"))


def torch_owning(library: str, environment: Environment) -> Install:
    """The install to which one of torch's libraries belongs."""
    folder = os.path.dirname(os.path.abspath(library))
    python = python_at(os.path.dirname(folder), environment)
    install = torch_in(python) if python else None
    if install and install.owns(library):
        return install
    return _from_libraries(folder, environment)


def _in_folder(folder: str, environment: Environment) -> Install | None:
    inner = (os.path.join(folder, name) for name in ("lib", "lib64", "bin"))
    for libraries in (*inner, folder):
        if holds_torch(libraries):
            return _from_libraries(libraries, environment)
    if os.path.basename(folder) == "torch" and os.path.isfile(os.path.join(folder, "version.py")):
        return _from_libraries(os.path.join(folder, "lib"), environment)
    return None


def _from_libraries(folder: str, environment: Environment) -> Install:
    root = (
        os.path.dirname(folder) if os.path.basename(folder) in ("lib", "lib64", "bin") else folder
    )
    return Install(root, folder, python_around(root, environment))


def _unpack(wheel: str) -> Install:
    import weakref
    from contextlib import ExitStack

    from torchlink.base.output import scratch_folder
    from torchlink.formats.wheel import unpack

    def wanted(name: str) -> bool:
        return name in _WHEEL_FILES or (
            name.startswith(_WHEEL_PARTS) and not name.endswith("dnnl.lib")
        )

    scratch = ExitStack()
    folder = scratch.enter_context(scratch_folder())
    install = Install(os.path.join(folder, "torch"), os.path.join(folder, "torch", "lib"))
    weakref.finalize(install, scratch.close)
    install.wheel, install.named = wheel, True
    unpack(wheel, folder, wanted)
    if not holds_torch(install.lib_dir):
        raise FileError(wheel, "not a wheel of torch")
    return install


def is_release(text: str) -> bool:
    """Whether `--torch` names a release, such as `2.9` or `2.9.1+cu126`, and no file."""
    return bool(re.fullmatch(r"\d\.\d+(?:\.\d+)?(?:\+[\w.]+)?", text)) and not os.path.exists(text)
