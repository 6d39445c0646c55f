"""What Python and `import torch` load on macOS."""

import os

from torchlink.base.errors import FileError
from torchlink.libtorch import symbols
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.python_module import entry_point
from torchlink.loader.dyld import DyldProcess
from torchlink.loader.process import Load, Process
from torchlink.packages.python import Python


def start_python(process: Process, python: Python | None) -> Load:
    """Start the interpreter, or an unknown one where its files are not available.

    Apple's `/usr/bin/python3` and pyenv's shims only launch another program.
    """
    program = python.executable if python else None
    try:
        trial = process.fork().start(program)
    except FileError:
        return process.start(None)
    whole = not trial.faults and any(m.binary.lookup("Py_Initialize") for m in trial.closure)
    return process.start(program if whole else None)


def import_torch(process: Process, install: Install) -> list[Load]:
    """`libtorch_global_deps.dylib`, then `torch._C`, whose dependencies flat lookups can see."""
    assert isinstance(process, DyldProcess)
    process.never_system = symbols.is_torch
    first = os.path.join(install.lib_dir, "libtorch_global_deps.dylib")
    loads = [process.open(first, make_global=True)] if install.importable else []
    return [*loads, process.open(entry_point(install), make_global=not install.importable)]
