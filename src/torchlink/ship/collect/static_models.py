"""The models of a static program, and what lets it open the library in a compiled `.pt2`.

That library needs `libtorch_cpu.so`. The program takes that soname, and exports what it imports.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence

from torchlink.base.command import run_checked
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.build import template
from torchlink.build.static.link_command import LinkCommand
from torchlink.formats.binary import Binary
from torchlink.formats.files import read_binary
from torchlink.formats.symbols import signature
from torchlink.libtorch import names
from torchlink.libtorch.models.reader import Model, compiled_libraries
from torchlink.slim.needs import User
from torchlink.slim.relinking import Linker

_SONAME = "libtorch_cpu.so"
_LOADS_COMPILED = re.compile(
    r"_ZN5torch8inductor\d+AOTIModel(PackageLoader|ContainerRunner\w*?)C[12]E"
)
_LOADS_MODEL = re.compile(
    r"_ZN5torch3jit\d+(load|import_ir_module|_load_for_mobile|load_jit_module_from_[a-z]+"
    r"|load_mobile_module_from_file|parse_and_initialize_\w*?module)E"
    rf"|_ZN5torch8nativert11ModelRunnerC[12]E|{_LOADS_COMPILED.pattern}"
)


def loads_compiled(users: Iterable[User]) -> bool:
    """Whether the program calls one of torch's loaders of compiled models."""
    return any(_LOADS_COMPILED.match(name) for user in users for name in user.imports)


def c_interface(libtorch: Binary) -> list[str]:
    """All that any compiled model may import. One that was not named gets stubs that say so."""
    return libtorch.exports_matching(r"aoti_torch_\w{1,255}")


def refuse_unnamed(users: Iterable[User]) -> None:
    """For a program of which no model or operator is named: any model would fail as it runs."""
    if loaders := sorted(
        name for user in users for name in user.imports if _LOADS_MODEL.match(name)
    ):
        raise TorchlinkError(
            f"the program loads models with `{signature(loaders[0]).name}`, and none is named, so "
            "their operators would be removed; name each with `--model FILE`, or if they are not "
            "known yet, their operators with `--op OPERATOR` or `--ops FILE`"
        )


def libraries(model: Model, command: LinkCommand | None, folder: str) -> list[Binary]:
    """The model's compiled code, if it has any. It is unpacked below `folder`."""
    if model.kind != "aotinductor":
        return []
    pack = "`torchlink pack` makes a library of the model that needs no libtorch"
    if command and command.is_library:
        raise FileError(
            model.path,
            f"its code finds libtorch by name, and a shared library's own is private; {pack}",
        )
    if command and command.is_fully_static:
        raise FileError(
            model.path,
            "holds a shared library, which a program cannot open; link without `-static`",
        )
    binaries = [read_binary(path) for path in compiled_libraries(model, folder)]
    if not binaries:
        raise FileError(model.path, "holds no compiled code; export it without `package_cpp_only`")
    for binary in binaries:
        if (binary.platform, binary.machine) != ("linux", "x86_64"):
            raise FileError(model.path, f"is compiled for {binary.machine} {binary.platform}")
        for name in (needed.name for needed in binary.needed):
            if names.is_torch(name) and names.stem(name) not in names.CORE:
                raise FileError(
                    model.path,
                    f"needs `{name}`, and a static libtorch has only the CPU part; "
                    "compile it for the CPU, with a CPU build of torch",
                )
    return binaries


def link_words(binaries: Sequence[Binary], linker: Linker, folder: str, final: str) -> list[str]:
    """For the program's link. A file that it writes into `folder` will be in `final` by then."""
    libtorch = read_binary(linker.library)
    imports = {each.name for binary in binaries for each in binary.imports() if not each.version}
    words = [f"-Wl,-soname,{_SONAME}"]
    for name in filter(re.compile(r"\w+").fullmatch, sorted({*imports, *c_interface(libtorch)})):
        # MKL's functions come from archives, and only the model may refer to one.
        is_taken = not name.startswith(("aoti_torch_", "_Z")) and libtorch.lookup(name)
        words += [f"-Wl,--undefined={name}"] if is_taken else []
        words.append(f"-Wl,--export-dynamic-symbol={name}")
    needed = {each.name for binary in binaries for each in binary.needed}
    if others := needed & {_SONAME, "libtorch.so", "libc10.so"}:
        words.insert(0, os.path.join(final, _write_other_names(others, linker, folder)))
    return words


def _write_other_names(sonames: Collection[str], linker: Linker, folder: str) -> str:
    """For each soname that the program lacks, it loads an empty library that it holds.

    A file has only one, and gold gives a program none.
    """
    rows = []
    for soname in sorted(sonames):
        path = os.path.join(folder, soname)
        options = ["-shared", "-nostdlib", "-s", f"-Wl,-soname,{soname},-z,noexecstack"]
        run_checked([*linker.compiler, *options, "-xc", os.devnull, "-o", path], linker.environment)
        with open(path, "rb") as file:
            data = file.read()
        os.remove(path)
        text = "".join(f"\\{byte:o}" for byte in data)
        rows.append(f'load("{soname}", "{text}", {len(data)});')
    source, name = os.path.join(folder, "other_names.cpp"), "other_names.o"
    with open(source, "w", encoding="utf-8") as file:
        file.write(template.part("other_names.cpp", {"loads": "\n  ".join(rows)}))
    command = [*linker.compiler, "-O1", "-fPIC", "-c", "other_names.cpp", "-o", name]
    run_checked(command, linker.environment, cwd=folder)
    os.remove(source)
    return name
