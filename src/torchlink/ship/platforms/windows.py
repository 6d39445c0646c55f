"""Windows. A DLL has no run path, and its symbols lie in a `.pdb` that no wheel of torch has."""

import os
from typing import BinaryIO

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.text import file_name, numbers
from torchlink.edit import prune_fatbins_pe, stub_pe
from torchlink.edit.prune_fatbins import Choice
from torchlink.edit.stub_code import Symbol
from torchlink.formats.binary import Binary
from torchlink.formats.files import map_file
from torchlink.formats.pe.reader import Pe
from torchlink.libtorch import names
from torchlink.packages.python import Python
from torchlink.ship.gpu.stub_answers import answers_of
from torchlink.ship.platforms.rules import Rules


class Windows(Rules):
    """PE files, and environments with `Lib` and `Scripts`."""

    name = "Windows"
    scripts = "Scripts"
    gpu_machines = ("x86_64",)

    def pruning_obstacle(self, library: Binary) -> str | None:
        """By its sections and base relocations."""
        assert isinstance(library, Pe)
        return prune_fatbins_pe.obstacle(library)

    def prune(self, path: str, output: BinaryIO, choose: Choice, keep_symbols: bool) -> None:
        """It has no symbols to keep."""
        prune_fatbins_pe.write(Pe(path, map_file(path)), output, choose)

    def stub_library(self, original: Binary, message: str) -> bytes:
        """It has every export of the original, since an import names its own DLL."""
        assert isinstance(original, Pe)
        name = file_name(original.path)
        # cuDNN's version resource has its release. The others' begin with 6.14.11.
        major, stated = numbers(name.partition("64_")[2])[:1], original.file_version
        version = stated if stated[:1] == major else major
        answers, default = answers_of(names.stem(name), version)
        exports = (e.name for e in original.exports() if not e.name.startswith("#"))
        symbols = [Symbol(each, answer=answers.get(each, default)) for each in exports]
        return stub_pe.stub_library(name, symbols, message)

    def is_linked_just_in_time(self, name: str) -> bool:
        """The import libraries of torch's DLLs, and SLEEF."""
        return names.is_torch(name) or names.stem(name) == "sleef"

    def prefix_of(self, site: str) -> str:
        """`Lib/site-packages` has no version in its path."""
        return os.path.normpath(os.path.join(site, "../.."))

    def standard_folders(self, python: Python) -> list[str]:
        """Modules, and extensions."""
        return [os.path.join(python.base_prefix, name) for name in ("Lib", "DLLs")]

    def make_bare(self, prefix: str, python: Python, host: Environment, to_run: bool) -> None:
        """Its `python.exe` is a launcher, which only `venv` knows how to make."""
        if to_run and python.executable:
            command.run_checked([python.executable, "-IBm", "venv", "--without-pip", prefix], host)
        else:
            self._describe(prefix, python, python.base_prefix if python.executable else "")

    def interpreter_in(self, prefix: str) -> str:
        """That of a virtual environment."""
        return os.path.join(prefix, self.scripts, "python.exe")
