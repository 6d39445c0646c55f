"""Setting up the process in which a target is judged: its torch, its Python, what came before."""

import os
from typing import NamedTuple

from torchlink.base.environment import Environment, Platform
from torchlink.base.errors import FileError
from torchlink.diagnose.evidence.context import Context
from torchlink.formats.binary import Binary
from torchlink.formats.files import read_binary
from torchlink.libtorch.installs.for_target import (
    interpreter_of,
    loaded_torch,
    python_for,
    torch_for,
)
from torchlink.libtorch.installs.importing.startup import import_torch, start_python
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.nearby_copies import offer_nearby_copies
from torchlink.loader.platforms import new_process
from torchlink.loader.process import Load
from torchlink.packages.distributions import Distribution, owner
from torchlink.packages.python import Python, init_function, site_around, standard_extensions

_IMPORTED_BY_TORCH = ("_ctypes", "zlib")
"""The standard modules that `import torch` fails without, and that need a library."""


class Request(NamedTuple):
    """The options of `check` that shape a process."""

    environment: Environment
    torch: Install | None = None
    """The torch that `--torch` names."""
    library_path: str | None = None
    after: tuple[str, ...] | None = None
    gpu: int | None = None


class Stage(NamedTuple):
    """A process, and the loads that filled it before the target was opened."""

    context: Context
    earlier: tuple[Load, ...]


def stage(path: str, request: Request) -> Stage:
    """Load one file as it would really be loaded. `context.load` is its own load."""
    binary = read_target(path, request)
    if binary.kind == "program":
        return _program(path, binary, request)
    extension = bool(binary.lookup(init_function(path)))
    packaged = extension or _in_package(path)
    after = request.after if request.after is not None else ("torch",) if packaged else ()
    in_python = extension or "torch" in after or (packaged and request.after is None)
    torch = request.torch or torch_for(path, binary, request.environment, "torch" in after)
    python = python_for(path, torch, request.environment) if in_python else None
    before = host(binary.platform, binary.machine, torch, python, in_python, after, request)
    context = open_target(before.context, path, owner(path) if packaged else None)
    return before._replace(context=context if context.imports_torch else _resolved(context))


def read_target(path: str, request: Request) -> Binary:
    """The file, if it is one whose load can be modelled."""
    binary = read_binary(path, request.torch.machine if request.torch else None)
    if binary.kind == "object":
        raise FileError(path, "is an object file; check the program or library that it goes into")
    if binary.format == "ELF" and binary.machine not in ("x86_64", "aarch64"):
        raise FileError(path, f"is for {binary.machine}; only x86-64 and aarch64 can be checked")
    return binary


def host(
    platform: Platform,
    machine: str,
    torch: Install | None,
    python: Python | None,
    in_python: bool,
    after: tuple[str, ...],
    request: Request,
) -> Stage:
    """A process that has loaded `after`, in that order."""
    if torch and torch.platform != platform:
        torch = None
    interpreter = interpreter_of(python, platform)
    # The process has its program's CPU, whatever the file that is opened in it has.
    if interpreter and platform == "linux" and (not torch or torch.machine == interpreter.machine):
        machine = interpreter.machine
    elif torch and "torch" in after:
        machine = torch.machine or machine
    if not interpreter or (interpreter.machine != machine and platform != "macos"):
        python = None
    process = new_process(platform, machine, request.environment, request.library_path)
    started = start_python(process, python) if in_python else process.start(None)
    context = Context(
        request.environment,
        platform,
        torch=torch,
        python=python,
        in_python=in_python,
        imports_torch="torch" in after and torch is not None,
        process=process,
        gpu=request.gpu,
    )
    own = _of_interpreter(context, started) if in_python and platform == "linux" else ()
    return Stage(context, (*own, *_load_all(context, after)))


def _of_interpreter(context: Context, started: Load) -> tuple[Load, ...]:
    """What Python itself lacks, to start and to import torch. Nothing, if it is sound."""
    python, process = context.python, context.process
    if not python or not process:
        return ()
    loads, fork = [started], process.fork()
    if context.imports_torch:
        loads += map(fork.open, standard_extensions(python, _IMPORTED_BY_TORCH))
    modules = dict.fromkeys(module for load in loads for module in load.added)
    faults = [fault for load in loads for fault in load.faults]
    faults += (fault for module in modules for fault in fork.versions(module))
    return (Load(None, (), (), tuple(faults)),) if faults else ()


def open_target(context: Context, path: str, package: Distribution | None) -> Context:
    """Open a library in the context's process."""
    context = context._replace(target=path, package=package)
    assert context.process
    offer_nearby_copies(context.process, path, context.torch, package, context.imports_torch)
    if context.platform == "windows" and context.in_python:
        from torchlink.libtorch.installs.importing.windows import enter_package

        enter_package(context.process, path)
    return context._replace(load=context.process.open(os.path.abspath(path)))


def _program(path: str, binary: Binary, request: Request) -> Stage:
    torch = request.torch or torch_for(path, binary, request.environment, False)
    process = new_process(
        binary.platform, binary.machine, request.environment, request.library_path
    )
    # Windows and macOS run programs for two CPUs, so there a torch for the other is the fault.
    other_cpu = torch and binary.platform == "linux" and torch.machine not in (None, binary.machine)
    if torch and (other_cpu or torch.platform != binary.platform):
        torch = None
    context = Context(
        request.environment, binary.platform, path, torch, process=process, gpu=request.gpu
    )
    offer_nearby_copies(process, path, torch, None, False)
    context = context._replace(load=process.start(path))
    # Nothing can come before a program, so `--after` names what it opens once it runs.
    embeds_python = "torch" in (request.after or ()) and any(
        module.binary.lookup("Py_Initialize") for module in process.modules
    )
    if torch and torch.importable and embeds_python:
        context = context._replace(imports_torch=True)
    opened = _load_all(context, request.after or ())
    return Stage(context if context.imports_torch else _resolved(context), opened)


def _load_all(context: Context, after: tuple[str, ...]) -> tuple[Load, ...]:
    process, torch = context.process, context.torch if context.imports_torch else None
    assert process
    loads: list[Load] = []
    for name in after:
        if name == "torch":
            loads += import_torch(process, torch) if torch else []
        elif name != "none":
            earlier = process.find_nearby_copy
            if os.sep in name and not context.target:
                offer_nearby_copies(process, name, context.torch, None, context.imports_torch)
            loads.append(process.open(name))
            process.find_nearby_copy = earlier
    return tuple(loads)


def _in_package(path: str) -> bool:
    folder = os.path.dirname(os.path.abspath(path))
    near = (os.path.join(folder, "__init__.py"), os.path.join(folder, "..", "__init__.py"))
    return bool(site_around(folder)) or any(map(os.path.isfile, near))


def _resolved(context: Context) -> Context:
    """Outside Python, the torch that counts is the one whose libraries are loaded or nearby."""
    assert context.process
    loaded = loaded_torch(context.process, context.environment)
    if not loaded or (context.torch and any(map(context.torch.owns, loaded.libraries.values()))):
        return context
    return context._replace(torch=loaded)
