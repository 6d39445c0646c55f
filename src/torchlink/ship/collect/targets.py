"""Targets of which a bundle cannot be made, and what to do with them instead."""

import os
import re

from torchlink.base.environment import Platform
from torchlink.base.errors import FileError
from torchlink.base.paths import as_argument
from torchlink.base.text import shell_join
from torchlink.formats import pyinstaller
from torchlink.formats.binary import Binary
from torchlink.formats.files import map_file

_INTERPRETER = re.compile(r"(python|pypy)(\d(\.\d+)?)?[dmtw]?(\.exe)?", re.IGNORECASE)
_PYTHON_SCRIPT = re.compile(rb"#!(/bin/sh\n'{3}exec')?.*[/ ](python|pypy)[\d.]*(?![\w./-])")
_INTERPRETER_MAIN = ("Py_BytesMain", "Py_Main")
_STARTS_PYTHON = ("Py_Initialize", "Py_InitializeEx", "Py_InitializeFromConfig")
"""It starts the last record of the archive that PyInstaller puts into each launcher."""
_NOT_ON_WINDOWS = re.compile(r'[<>:"\\|?*\x00-\x1f]')


def refuse_python(target: str, output: str, platform: Platform) -> None:
    """An interpreter, its environment or a script. What they load shows in no binary's headers."""
    name, environment = os.path.basename(target), []
    if os.path.isdir(target):
        if not _is_environment(target):
            return
        what, environment = "a Python environment", [as_argument(target)]
    elif not os.path.isfile(target):
        return
    elif _INTERPRETER.fullmatch(name):
        folder = os.path.dirname(os.path.abspath(target))
        what = "a Python interpreter"
        environment = [*filter(_is_environment, (os.path.dirname(folder), folder))][:1]
    elif name.endswith(".py") or _starts_with_python(target):
        what = "a Python script"
    else:
        return
    raise FileError(target, _use_shrink(what, environment, output, platform))


def refuse_binary(binary: Binary, output: str, platform: Platform) -> None:
    """A launcher or a renamed interpreter, or a name that the target's platform forbids."""
    name = os.path.basename(binary.path)
    if binary.platform == "windows" and (found := _NOT_ON_WINDOWS.search(name)):
        raise FileError(binary.path, f"a file on Windows cannot have `{found[0]}` in its name")
    if binary.kind != "program":
        return
    if binary.data.rfind(pyinstaller.COOKIE) >= 0:
        advice = _use_shrink("a PyInstaller launcher", [], output, platform)
        raise FileError(binary.path, f"{advice}, and freeze it again from that copy")
    imported = {symbol.name for symbol in binary.imports()}
    named = _INTERPRETER.fullmatch(os.path.basename(os.path.realpath(binary.path)))
    # An application that embeds Python may offer Python's command line too, beside its own start.
    if named or (imported.intersection(_INTERPRETER_MAIN) and imported.isdisjoint(_STARTS_PYTHON)):
        raise FileError(binary.path, _use_shrink("a Python interpreter", [], output, platform))


def embeds_python(binary: Binary) -> bool:
    """Whether it starts an interpreter, or is a program with one linked in."""
    linked_in = binary.kind == "program" and any(map(binary.lookup, _STARTS_PYTHON))
    return linked_in or any(symbol.name in _STARTS_PYTHON for symbol in binary.imports())


def _starts_with_python(path: str) -> bool:
    """pip starts a script through `sh` where the interpreter's path is long or has a space."""
    return bool(_PYTHON_SCRIPT.match(map_file(path)[:4096]))


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, n)) for n in ("pyvenv.cfg", "conda-meta"))


def _use_shrink(what: str, environment: list[str], output: str, platform: Platform) -> str:
    command = shell_join(["torchlink", "shrink", *environment, "-o", as_argument(output)], platform)
    where = "" if environment else " in its environment"
    return (
        f"is {what}, and a bundle cannot hold what Python imports; "
        f"for a smaller copy of the packages, run `{command}`{where}"
    )
