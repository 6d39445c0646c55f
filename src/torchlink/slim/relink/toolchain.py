"""The user's compiler, and all else that relinking libtorch takes besides the library."""

import os
import shlex
import shutil
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from torchlink.base.command import run, run_checked
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import c_string
from torchlink.edit.changes import Changes
from torchlink.edit.copy import write_copy
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import read_binary
from torchlink.loader.platforms import new_process
from torchlink.slim.blas.choice import choose
from torchlink.slim.blas.mkl import MissingMklError
from torchlink.slim.blas.supply import Blas
from torchlink.slim.needs import LEVELS, UnsuitableLibraryError
from torchlink.slim.relink.system_packages import install_command
from torchlink.slim.x86_64 import levels

CORE = "libc10.so"
_RUNTIME = os.path.join(os.path.dirname(__file__), "runtime.cpp")
_FROM_COMPILER = (
    "libc.so",
    "libm.so",
    "libdl.so",
    "librt.so",
    "libpthread.so",
    "ld-linux",
    "libstdc++.so",
    "libgcc_s.so",
)
_SYSTEM = ("-lm", "-ldl", "-lrt", "-lpthread")


class Linker(NamedTuple):
    """A library, and the tools with which it will be relinked."""

    library: str
    dependencies: dict[str, str]
    """The path of each library that it needs, but for those that every C++ program gets."""
    blas: Blas
    cpu: str | None
    compiler: Sequence[str]
    environment: Environment


def prepare(
    library: str,
    blas: str,
    cpu: str | None,
    environment: Environment,
    found: Mapping[str, str] = {},
) -> Linker:
    """Refuse at once what would fail after a minute's work.

    `found` are the paths of libraries that the caller has found already, by name.
    """
    if cpu not in (None, *LEVELS):
        raise TorchlinkError(f"`--cpu {cpu}` is not a level; choose {', '.join(LEVELS)}")
    binary = read_binary(library)
    if (binary.platform, binary.machine) != ("linux", "x86_64"):
        raise FileError(
            library, f"is for {binary.machine} {binary.platform}; only x86-64 Linux is relinked"
        )
    if not (isinstance(binary, Elf) and any(s.name == ".symtab" for s in binary.sections())):
        raise UnsuitableLibraryError(library, "cannot be relinked: it has no symbol table")
    try:
        compiler = shlex.split(environment.get("CXX")) or ["c++"]
    except ValueError as error:
        raise TorchlinkError(f"`CXX` cannot be split into words: {error}") from error
    if os.sep in compiler[0]:  # It may be run in another folder.
        compiler[0] = os.path.abspath(compiler[0])
    if environment.platform != "linux":
        raise TorchlinkError("libtorch can be relinked only on Linux; run this in a container")
    if not environment.which(compiler[0]):
        raise _no_compiler(library, blas, compiler, environment)
    supplier = choose(blas, library, compiler, environment)
    dependencies = _dependencies(library, environment, found)
    if CORE not in dependencies:
        raise FileError(library, f"does not link `{CORE}`, as every libtorch does")
    return Linker(library, dependencies, supplier, cpu, compiler, environment)


def _no_compiler(
    library: str, blas: str, compiler: Sequence[str], environment: Environment
) -> TorchlinkError:
    """The error ends in one command, which also installs MKL's archives if they are missing."""
    lacking = f"relinking needs a C++ compiler, and `{compiler[0]}` was not found"
    steps = [] if environment.which("c++") else [install_command("c++", environment)]
    if environment.get("CXX"):
        steps.append("unset CXX")
    try:
        choose(blas, library, compiler, environment)
    except MissingMklError as error:
        _, is_known, install_mkl = str(error).partition(", or run: ")
        if is_known:
            lacking += ", nor were Intel's archives of MKL"
            steps.append(install_mkl)
    return TorchlinkError(f"{lacking}; run: {' && '.join(steps)}")


def _dependencies(
    library: str, environment: Environment, found: Mapping[str, str]
) -> dict[str, str]:
    process = new_process("linux", "x86_64", environment)
    process.start(None)
    root = process.open(os.path.abspath(library)).root
    paths = {}
    for name, module in root.dependencies.items() if root else ():
        if not name.startswith(_FROM_COMPILER):
            beside = os.path.join(os.path.dirname(library), name)
            paths[name] = found.get(name) or (module.path if module else beside)
            if not os.path.isfile(paths[name]):
                raise FileError(library, f"needs `{name}`, which was not found")
    return paths


def for_linker(options: Sequence[str]) -> list[str]:
    """The compiler's words that pass these on. Unlike with `-Wl`, they may hold commas."""
    return [word for option in options for word in ("-Xlinker", option)]


def link_shared(linker: Linker, inputs: Sequence[str], options: Sequence[str], output: str) -> None:
    """Link a library that needs the same libraries as the original, and has a build ID."""
    needed = ["-Wl,--no-as-needed", *linker.dependencies.values(), "-Wl,--as-needed", *_SYSTEM]
    options = [*options, "--gc-sections", "--hash-style=gnu", "--no-undefined"]
    options += ["--build-id=sha1", "--strip-debug"]
    command = [*linker.compiler, "-shared", "-o", output, *inputs, *needed, *for_linker(options)]
    if (result := run(command, linker.environment)).returncode:
        # The compiler's last line says only that the linker failed.
        lines = result.stderr.decode(errors="replace").splitlines()
        raise TorchlinkError(f"relinking libtorch failed: {' '.join(lines[:2])[:600]}")


def write_stripped(linker: Linker, linked: str, output: str) -> None:
    """Copy a linked library without its symbol table, naming its dependencies as the original does.

    A linker records a library's soname, or else its path. Some wheels rename only the file.
    """
    recorded = {read_binary(path).soname or path: n for n, path in linker.dependencies.items()}
    renamed = {old: name for old, name in recorded.items() if old != name}
    changes = Changes(renamed=renamed, strip=True)
    write_copy(read_binary(linked), output, changes, linker.environment)
    shutil.copymode(linked, output)


def libraries_for_program(linker: Linker, imports: Collection[str]) -> list[str]:
    """The last words of a program's link: the libraries that offer any of these symbols."""
    words = []
    of_core = _dependencies(linker.dependencies[CORE], linker.environment, {})
    for name, path in (linker.dependencies | of_core).items():
        if name.startswith("libgomp"):  # The compiler's own has an archive, for `-static`.
            words.append("-lgomp")
        elif name != CORE and any(map(read_binary(path).lookup, imports)):
            if {",", ":"} & set(folder := os.path.dirname(path)):
                raise FileError(folder, "a run path cannot hold a comma or a colon; rename it")
            words += [path, f"-Wl,-rpath,{folder}"]
    return [*words, *_SYSTEM]


def compile_runtime(
    linker: Linker, folder: str, message: str, for_program: bool, announce: bool
) -> str:
    """Build `runtime.cpp` in `folder`. Returns the object's path.

    With `announce`, a removed function writes a line to standard error before it throws.
    """
    path = os.path.join(folder, "runtime.o")
    macros = [f"-DMESSAGE={c_string(message)}", *(["-DFOR_PROGRAM"] if for_program else [])]
    macros += ["-DANNOUNCE"] if announce else []
    if linker.cpu:
        macros += [f'-DLEVEL="{linker.cpu}"', f"-DHAS_LEVEL={levels.condition(linker.cpu)}"]
    options = ["-O1", "-fPIC", "-fvisibility=hidden", *macros, "-c", _RUNTIME, "-o", path]
    run_checked([*linker.compiler, *options], linker.environment)
    return path
