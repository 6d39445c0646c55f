"""Linux, on x86-64 and aarch64."""

import os
import re
from typing import BinaryIO

from torchlink.base.errors import FileError
from torchlink.base.text import file_name, numbers
from torchlink.edit import prune_fatbins, strip_elf, stub_elf
from torchlink.edit.changes import Changes
from torchlink.edit.stub_code import Symbol
from torchlink.formats.binary import Binary
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import map_file
from torchlink.libtorch import names
from torchlink.packages.python import text_of
from torchlink.ship.gpu.stub_answers import answers_of
from torchlink.ship.platforms.rules import Rules

RELINKABLE = ("linux", "x86_64")
"""The platform and CPU whose libtorch `--slim` can relink."""
_OWN_NAME = re.compile(r"_*p?(cu|nv|nccl|npp)|_Z.*nvshmem", re.I)
"""Some also export `operator delete` and the like, which must stay the C++ library's."""
_FIRST_USE_OF_A_GPU = "_ZN3c104cuda28device_count_ensure_non_zeroEv"
_VERSION_HEADERS = {"cudnn": "cudnn_version.h", "nccl": "nccl.h"}


class Linux(Rules):
    """ELF files."""

    name = "Linux"
    gpu_machines = tuple(stub_elf.MACHINES)

    def can_strip(self, binary: Binary, changes: Changes) -> bool:
        """A file whose section headers are damaged still loads, so it is copied as it is."""
        try:
            return isinstance(binary, Elf) and strip_elf.can_strip(binary)
        except FileError:
            return False

    def pruning_obstacle(self, library: Binary) -> str | None:
        """By its segments and relocations."""
        assert isinstance(library, Elf)
        return prune_fatbins.obstacle(library)

    def prune(
        self, path: str, output: BinaryIO, choose: prune_fatbins.Choice, keep_symbols: bool
    ) -> None:
        """The same copy strips it."""
        prune_fatbins.write(Elf(path, map_file(path)), output, choose, keep_symbols)

    def stub_library(self, original: Binary, message: str) -> bytes:
        """It has the original's soname and symbol versions, and its functions throw."""
        assert isinstance(original, Elf)
        stem = names.stem(original.path)
        answers, default = answers_of(stem, _version(original.path, stem))
        sizes = _variable_sizes(original)
        symbols = [
            Symbol(e.name, e.version, answers.get(e.name, default), sizes.get(e.name, 0))
            for e in original.exports()
            if _OWN_NAME.match(e.name) and e.default and e.name != e.version
        ]
        if stem == "cudart":
            # torch loads this library first and globally, so this takes the place of its own
            # function, which would only say that there is no GPU.
            symbols.append(Symbol(_FIRST_USE_OF_A_GPU))
        versions = [name for index, name in original.version_definitions.items() if index > 1]
        soname = original.soname or file_name(original.path)
        return stub_elf.stub_library(soname, symbols, versions, message, original.machine)


def _variable_sizes(original: Elf) -> dict[str, int]:
    from torchlink.formats.elf import tables  # it imports numpy, which most runs do without

    table = next((s for s in original.sections() if s.name == ".dynsym"), None)
    if not table:
        return {}
    rows, labels = tables.symbols(original, table)
    return {
        label: size
        for label, info, size in zip(labels, rows["info"], rows["size"].tolist(), strict=True)
        if info & 15 == tables.STT_OBJECT
    }


def _version(path: str, stem: str) -> tuple[int, ...]:
    """From the header that was installed with it, or else from its file's name."""
    real = os.path.realpath(path)
    found = numbers(file_name(real).partition(".so.")[2])
    if stem in _VERSION_HEADERS:
        text = text_of(os.path.join(os.path.dirname(real), "..", "include", _VERSION_HEADERS[stem]))
        stated = re.findall(r"#define \w+_(?:MAJOR|MINOR|PATCH|PATCHLEVEL) (\d{1,3})\b", text)
        found = tuple(map(int, stated)) or found
    return found
