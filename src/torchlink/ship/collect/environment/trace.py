"""Watching the runs: which files, operators and functions of libtorch they use.

Nothing is changed in how torch computes. The loader's own log (`LD_DEBUG=bindings`) names each
function of libtorch that another library calls, in every thread and process; `sitecustomize.py`
adds what Python opens, and the operators that are called by name.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from torchlink.base import command
from torchlink.packages.python import names_in
from torchlink.ship.runs import Setting

_BINDING = re.compile(rb"\tbinding file (.+?) \[\d+\] to (.+?) \[\d+\]: \w+ symbol `([^']+)'")
"""The loader writes the end of the line separately, so two threads can share a line."""


@dataclass
class Trace:
    """What all the runs used."""

    files: set[str] = field(default_factory=set)
    """The real paths of those that were opened or loaded."""
    modules: set[str] = field(default_factory=set)
    """Those among them that were imported, and not just read."""
    folders: set[str] = field(default_factory=set)
    """The real paths of those that were listed."""
    operators: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    """The paths of the TorchScript files that were loaded."""
    bound: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The symbols of `libtorch_cpu.so` that each other library was bound to, by its name."""


def watched(setting: Setting, folder: str, with_operators: bool = True) -> Setting:
    """The same setting, but the runs leave their trace in `folder`."""
    os.makedirs(folder, exist_ok=True)
    script = os.path.join(os.path.dirname(__file__), "sitecustomize.py")
    shutil.copy(script, folder)
    paths = os.pathsep.join([folder, *setting.environment.paths("PYTHONPATH")])
    environment = setting.environment.with_variables(PYTHONPATH=paths)
    if with_operators:
        log = os.path.join(folder, "loader")
        environment = environment.with_variables(
            LD_DEBUG="bindings", LD_DEBUG_OUTPUT=log, LD_BIND_NOW=""
        )
    return setting._replace(environment=environment)


def import_modules(modules: Iterable[str], setting: Setting, emulator: Iterable[str] = ()) -> None:
    """Trace the import of each, so that `--keep MODULE` brings back what that needs too."""
    for module in sorted(modules):
        command.run([*emulator, setting.subject, "-c", f"import {module}"], setting.environment)


def read(folder: str) -> Trace:
    """The trace that the runs left."""
    trace = Trace()
    for name in names_in(folder):
        if name.startswith("loader."):
            _read_bindings(os.path.join(folder, name), trace)
        elif name.startswith("notes."):
            kinds = {
                "file": trace.files,
                "module": trace.modules,
                "folder": trace.folders,
                "operator": trace.operators,
                "model": trace.models,
            }
            with open(os.path.join(folder, name), "rb") as file:
                for note in os.fsdecode(file.read()).split("\0")[:-1]:
                    kind, _, text = note.partition(" ")
                    kinds[kind].add(text)
    trace.files = {os.path.realpath(_source_of(path)) for path in trace.files}
    trace.modules = set(map(os.path.realpath, trace.modules))
    trace.folders = set(map(os.path.realpath, trace.folders))
    return trace


def _read_bindings(path: str, trace: Trace) -> None:
    loaded = set()
    with open(path, "rb") as log:
        for found in (found for line in log for found in _BINDING.finditer(line)):
            user, library, symbol = found.groups()
            loaded.add(user)
            if user != library and library.endswith(b"/libtorch_cpu.so"):
                trace.bound[os.fsdecode(os.path.basename(user))].add(os.fsdecode(symbol))
    trace.files.update(map(os.fsdecode, loaded))


def _source_of(path: str) -> str:
    """Python opens a module's bytecode instead of its source, where there is any."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) != "__pycache__":
        return path
    return os.path.join(os.path.dirname(folder), f"{name.partition('.')[0]}.py")
